"""Numbers and dates as people write them. Each column is read by one convention for the whole file.

Like the model's own readers, these give floats: `BLANK` for nothing, and NaN for text that cannot be read.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churn_service.errors import ChurnError
from churn_service.model.values import BLANK, INVALID, READERS, read_date
from churn_service.tables.columns import as_text, holds_text, to_cells
from churn_service.tables.source import RawColumn

Floats = NDArray[np.float64]

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN|kr\.?|zł)"
_SPACE = r"\s\x{a0}\x{202f}\x{2009}"
# What is rewritten before a number is parsed: currency signs, accountants' negatives, percentages.
_TIDYING = [
    ("\N{MINUS SIGN}", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (rf"^([-+]?){_CURRENCY}[{_SPACE}]*([-+(]?[\d.,])", r"\1\2"),
    (rf"(\d)[{_SPACE}]*{_CURRENCY}$", r"\1"),
    (r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2"),
    (rf"(\d)[{_SPACE}]*%$", r"\1e-2"),
]
_TIME = r"(?i)(?:T|,? +)\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?$"
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]+)(?:st|nd|rd|th)?([-/., ]+)(\d{1,2}|[a-z]+)(?:st|nd|rd|th)?[-/., ]+(\d{1,4})",
    re.ASCII,
)
_CONTESTED_PER_ROW = 20
_YEARS_AHEAD = 20  # A two-digit year is at most this far in the future.


def _numbers(text: Any, mark: str) -> Floats:
    if mark == "." and (plain := cast_all(text, pa.float64())) is not text:
        return _floats(plain)
    is_plain = pc.match_substring_regex(text, rf"^-?\d+(?:[{mark}]\d+)?$").fill_null(True)
    values = _floats(pc.replace_substring(pc.if_else(is_plain, text, None), ",", ".").cast(pa.float64()))
    others = pc.invert(is_plain)
    values[others.to_numpy(zero_copy_only=False)] = _dressed_numbers(text.filter(others), mark)
    return values


def cast_all(text: Any, kind: Any) -> Any:
    """The column in that type if Arrow can read every cell as it stands; otherwise as it was."""
    try:
        text[:100].cast(kind)  # A cast that fails in every cell is slow, so try a few first.
        return text.cast(kind)
    except pa.ArrowInvalid:
        return text


def _dressed_numbers(text: Any, mark: str) -> Floats:
    if any_match(text, r"[^-+\d.,]|-$"):
        for pattern, replacement in _TIDYING:
            text = pc.replace_substring_regex(text, pattern, replacement)
    point, group = re.escape(mark), rf"[{',' if mark == '.' else '.'}'\x{{2019}}{_SPACE}]"
    digits = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    valid = pc.match_substring_regex(text, rf"^[-+]?(?:{digits}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?$")
    plain = pc.replace_substring(pc.replace_substring_regex(text, group, ""), ",", ".")
    return _floats(pc.if_else(valid, plain, "nan").cast(pa.float64()))


def _floats(numbers: Any) -> Floats:
    values: Floats = numbers.fill_null(BLANK).to_numpy(zero_copy_only=False, writable=True)
    return values


def _dates(text: Any, order: str) -> Floats:
    if not re.search("%[HIMSTXc]", order):
        text = pc.replace_substring_regex(text, _TIME, "")
    coded = text.dictionary_encode(null_encoding="encode")
    days = [BLANK if cell is None else _day(cell, order) for cell in coded.dictionary.to_pylist()]
    values: Floats = np.array(days, np.float64).take(coded.indices.to_numpy())
    return values


@lru_cache(2**17)
def _day(text: str, order: str) -> float:
    """`order` is a strptime format, or says how three small numbers are ordered: dmy, mdy or ymd."""
    if "%" in order:
        try:
            return read_date(datetime.strptime(text, order))
        except ValueError:  # One file may hold ISO dates in other columns.
            return read_date(text)
    if not (found := _DATE.fullmatch(text.lower())):
        return read_date(text)
    first, separator, second, third = found.groups()
    if first.isalpha():
        order = "mdy"
    elif len(first) == 4:
        order = "ymd"
    elif second.isalpha():
        order = "dmy"
    elif order == "ymd" and (separator != "-" or len(third) > 2):
        return INVALID
    parts = dict(zip(order, (first, second, third), strict=True))
    try:
        year = int(parts["y"])
        if len(parts["y"]) == 2:
            latest = date.today().year + _YEARS_AHEAD
            year = latest - (latest - year) % 100
        day = date(year, _MONTH.get(parts["m"]) or int(parts["m"]), int(parts["d"]))
    except ValueError:
        return INVALID
    return read_date(day) if len(parts["y"]) in (2, 4) else INVALID


class Evidence(NamedTuple):
    convention: str  # The one under which most rows can be read.
    lead: int  # How many more rows than under the next best.
    contested: int  # Distinct cells whose value depends on the convention.

    @property
    def verdict(self) -> str | None:
        """One mistyped cell must not decide the meaning of hundreds."""
        return self.convention if self.lead and self.lead * _CONTESTED_PER_ROW >= self.contested else None


@dataclass(frozen=True)
class Spelling:
    kind: str
    conventions: tuple[str, ...]
    parse: Callable[[Any, str], Floats]
    matters: str  # A pattern for the cells whose reading depends on the convention.
    doubt: str

    def evidence(self, column: RawColumn) -> Evidence:
        cells, rows = pc.value_counts(written(column)).flatten()
        readings = np.array([self.parse(cells, convention) for convention in self.conventions])
        readable = np.isfinite(readings) @ rows.to_numpy()
        second, best = np.sort(readable)[-2:]
        contested = np.count_nonzero(np.fmin.reduce(readings) < np.fmax.reduce(readings))
        return Evidence(self.conventions[readable.argmax()], int(best - second), int(contested))

    def settle(self, columns: Mapping[Any, RawColumn]) -> dict[Any, str | None]:
        """A column that shows no convention of its own takes the one that the others agree on."""
        own = {key: self.evidence(column) for key, column in columns.items()}
        shown = {found.convention for found in own.values() if found.lead}
        lead = sum(found.lead for found in own.values()) if len(shown) == 1 else 0
        return {
            key: found.verdict or Evidence(min(shown, default=""), lead, found.contested).verdict
            for key, found in own.items()
        }

    def read(
        self, column: RawColumn, name: str, told: str | None, look: Callable[[], str | None], commas: bool
    ) -> Floats:
        """`look` finds the file's convention, if the cells need it. `commas`: 1.234 might be a thousand."""
        if not holds_text(column):
            cells = column if isinstance(column, list) else to_cells(column)
            return np.array(READERS[self.kind](cells), np.float64)
        text = written(column)
        matters = told or any_match(text[:100], self.matters) or any_match(text, self.matters)
        convention = (told or look()) if matters else self.conventions[0]
        values = self.parse(text, convention) if convention else self._agreed(text, name, commas)
        if isinstance(column, list):  # Cells that came as numbers or dates need no reading.
            typed = np.asarray(READERS[self.kind]([None if isinstance(c, str) else c for c in column]))
            values = np.where(typed == BLANK, values, typed)
        return values

    def _agreed(self, text: Any, name: str, commas: bool) -> Floats:
        readings = np.array([self.parse(text, convention) for convention in self.conventions])
        low: Floats = np.fmin.reduce(readings)
        for row in np.flatnonzero(low < np.fmax.reduce(readings)).tolist():
            cell = text[row].as_py()
            if commas or self.kind == "date" or "," in cell:
                raise ChurnError(f"Column {name!r} is ambiguous: {cell!r} {self.doubt}")
            low[row] = readings[0, row]
        return low


def any_match(text: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def written(column: RawColumn) -> Any:
    """The cells that are text, trimmed. Blanks and all other cells are null."""
    if isinstance(column, list):
        column = [cell if isinstance(cell, str) else None for cell in column]
    elif not holds_text(column):
        return pa.nulls(len(column), pa.string())
    text = pc.utf8_trim_whitespace(as_text(column))
    return pc.if_else(pc.equal(text, ""), None, text)


NUMBERS = Spelling(
    "number",
    (".", ","),
    _numbers,
    "[.,]",
    "may hold a decimal mark or a thousands separator. Name the decimal mark: --decimal . or --decimal ,",
)
DATES = Spelling(
    "date",
    ("dmy", "mdy", "ymd"),
    _dates,
    r"^\D*\d{1,2}[a-zA-Z]{0,2}[-/., ]+\d{1,2}\D",
    "may have the day or the month first. Say which with --date-format, such as %d/%m/%Y or %m/%d/%Y.",
)
