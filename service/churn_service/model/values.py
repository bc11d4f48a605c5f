"""What one cell means. Every interface reads values through here.

A reader turns a cell into a float: the number, the day or the category's position; `BLANK` for
nothing; and NaN or infinity for something that cannot be used.
"""

import math
import re
import sys
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churn_service.model.schema import CategoryColumn, Column

BLANK = -sys.float_info.max
INVALID = math.nan
FEW = 8  # Up to this many cells are read quicker one by one than as a column.
FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("0", "false", "f", "no", "n"), 0.0),
}
_UNLABELLED = {"nan", "na", "n/a", "#n/a", "null", "unknown", "?"}
_EPOCH = date(1970, 1, 1).toordinal()
_DECIMAL = re.compile(r"(-?\d+)(?:\.(\d+)|,(\d\d?))")  # 1,000 is not 1.
_COMMA_ZEROS = re.compile(r"(?<=^[01]),0+$")  # A flag saved with a decimal comma, as 1,00.
_BOOLEANS = (bool, np.bool_)
_NUMBERS = (int, float, Decimal, np.integer, np.floating)


@dataclass(frozen=True)
class Coded:
    """A column given as its distinct values and each row's position among them."""

    values: Sequence[object]
    codes: NDArray[np.integer[Any]]

    def __len__(self) -> int:
        return len(self.codes)


# An array holds numbers, booleans or datetime64. Blanks are masked (numpy.ma) or NaT; NaN is invalid.
Cells = Sequence[object] | NDArray[Any] | Coded


def name_key(name: str) -> str:
    """A column's name as files are matched by it: case, spaces and underscores don't matter."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def category_key(value: object) -> str:
    """A category as matched: case and spacing don't matter, 1.0 is 1 and 1,5 is 1.5. A blank is empty."""
    text = "" if value is None else " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    if number := _DECIMAL.fullmatch(text):
        whole, fraction = number[1], number[2] or number[3]
        return f"{whole}.{fraction}" if fraction.strip("0") else whole
    return text


def label_key(label: object) -> str:
    """A churn label as it is matched: 1, true and yes are the same. Empty for a row that has none."""
    key = category_key(label)
    return f"{FLAGS[key]:.0f}" if key in FLAGS else "" if key in _UNLABELLED else key


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def read_number(value: object) -> float:
    try:
        if isinstance(value, _NUMBERS):
            return INVALID if type(value) is bool else float(value)
        if isinstance(value, str) and "_" not in value:  # float() would take 1_000.
            return float(value)
    except (ValueError, OverflowError):
        pass
    return BLANK if is_blank(value) else INVALID


def read_boolean(value: object) -> float:
    if isinstance(value, str):
        return read_number(FLAGS.get(_COMMA_ZEROS.sub("", value.strip().lower()), value))
    return float(value) if isinstance(value, _BOOLEANS) else read_number(value)


def read_date(value: object) -> float:
    """Days since 1970 of a date, a timestamp or their ISO 8601 text."""
    if is_blank(value):
        return BLANK
    try:
        day = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        return day.toordinal() - _EPOCH if isinstance(day, date) else INVALID
    except ValueError:
        return INVALID


def category_reader(column: CategoryColumn) -> Callable[[object], float]:
    exact = {category: float(code) for code, category in enumerate(column.categories)}
    loose = {category_key(category): code for category, code in exact.items()}
    flags = {FLAGS.get(key): code for key, code in loose.items()}
    if len(loose) == 2 and flags.keys() == {0.0, 1.0}:  # A Yes/No column also takes true and 1.
        loose = {word: flags[flag] for word, flag in FLAGS.items()}
    loose[""] = BLANK
    unknown = float(column.unknown_code)

    def read(value: object) -> float:
        if isinstance(value, str):
            if value in exact:
                return exact[value]
        elif isinstance(value, float | np.floating):
            if not math.isfinite(value):
                return INVALID
        elif not (value is None or isinstance(value, (*_NUMBERS, np.bool_, date))):
            return INVALID
        return loose.get(category_key(value), unknown)

    return read


class Reader:
    """Reads a whole column by its cell rule, and skips the rule where the type already settles it."""

    def __init__(self, rule: Callable[[object], float], types: set[type], dtypes: str) -> None:
        self.rule, self._types, self._dtypes = rule, types, dtypes

    def __call__(self, cells: Cells) -> Sequence[float] | NDArray[Any]:
        if isinstance(cells, Coded):
            return np.array(self(cells.values), np.float64).take(cells.codes)
        if isinstance(cells, np.ndarray):
            return self._array(cells)
        if len(cells) > FEW:
            types = set(map(type, cells))
            if types <= self._types:
                with suppress(OverflowError):  # A whole number too large for a float is left to the rule.
                    return np.fromiter(cells, np.float64, len(cells))
            if types <= {str, type(None)}:
                distinct = {value: self.rule(value) for value in set(cells)}
                return np.fromiter(map(distinct.__getitem__, cells), np.float64, len(cells))
        return list(map(self.rule, cells))

    def _array(self, cells: NDArray[Any]) -> NDArray[Any]:
        values, blank = np.asarray(cells), getattr(cells, "mask", None)
        if values.dtype.kind == "M":
            values = values.astype("datetime64[D]")
        if values.dtype.kind not in self._dtypes:
            distinct, codes = np.unique(values, return_inverse=True)
            values = np.asarray(self(Coded(distinct.tolist(), codes)))
        elif values.dtype.kind == "M":
            values = np.where(np.isnat(values), BLANK, values.view(np.int64))
        return values if blank is None else np.where(blank, np.float64(BLANK), values)


READERS = {
    "number": Reader(read_number, {int, float}, "iuf"),
    "boolean": Reader(read_boolean, {int, float, bool}, "iufb"),
    "date": Reader(read_date, set(), "M"),
}


def reader_for(column: Column) -> Reader:
    if isinstance(column, CategoryColumn):
        return Reader(category_reader(column), set(), "")
    return READERS[column.kind]
