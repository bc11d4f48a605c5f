"""Named columns in; the network's input and each customer's problems out."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churn_service.errors import ChurnError, Problem
from churn_service.model import problems
from churn_service.model.problems import Finding
from churn_service.model.schema import CategoryColumn, Column
from churn_service.model.values import BLANK, FEW, READERS, Cells, read_date, reader_for

# Dates count from a day, from each customer's own date in the named column, or from today.
AsOf = date | str | None
NOT_AN_OBJECT = Problem("invalid", None, "a customer must be an object of column names and values")


def parse_as_of(text: str | None) -> AsOf:
    """An ISO date is that day. Any other text names a column."""
    try:
        return datetime.fromisoformat(text).date() if text and text != "today" else None
    except ValueError:
        if re.fullmatch(r"[\d ./-]+", str(text)):
            raise ChurnError(f"the as-of date must be written like 2026-01-31, not {text}") from None
        return text


@dataclass(slots=True)
class Encoded:
    x: NDArray[np.float32]  # [columns, rows], always finite
    findings: list[Finding]


class Encoder:
    """Holds only figures fitted in training, so no customer's encoding depends on another's."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = list(columns)
        self.names = [column.name for column in columns]
        self._readers = [reader_for(column) for column in columns]
        self._rules = [(name, reader.rule) for name, reader in zip(self.names, self._readers, strict=True)]
        self._dates = [j for j, column in enumerate(columns) if column.kind == "date"]
        figures = np.array([_figures(column) for column in columns], np.float64).T[:, :, None]
        self._low, self._high, self._usual_low, self._usual_high, self._center, self._scale = figures

    def needs(self, as_of: AsOf) -> list[str]:
        """The names that a customer must have."""
        return [*self.names, as_of] if isinstance(as_of, str) and as_of not in self.names else self.names

    # A binary tensor may hold a signalling NaN, which is reported like any other.
    @np.errstate(invalid="ignore")
    def encode(self, cells: Mapping[str, Cells], as_of: AsOf = None) -> Encoded:
        """Encode equally long columns. The caller has checked that each name in `needs` is there."""
        raw = np.empty((len(self.names), len(cells[self.names[0]])))
        for j, (name, read) in enumerate(zip(self.names, self._readers, strict=True)):
            raw[j] = read(cells[name])
        return self._finish(raw, cells, as_of)

    def _finish(self, raw: NDArray[np.float64], cells: Mapping[str, Cells], as_of: AsOf) -> Encoded:
        findings = self._count_days(raw, cells, as_of) if self._dates else []
        usual = (raw >= self._usual_low) & (raw <= self._usual_high)
        x = self._scaled(raw)
        if np.count_nonzero(usual) < usual.size:
            findings += self._examine(raw, usual, x)
        return Encoded(x, findings)

    def encode_customers(self, customers: Sequence[Any], as_of: AsOf = None) -> Encoded:
        """Encode one mapping for each customer."""
        names = self.needs(as_of)
        try:
            if len(customers) <= FEW and not isinstance(as_of, str):
                values = [rule(customer[name]) for name, rule in self._rules for customer in customers]
                return self._finish(np.array(values, np.float64).reshape(len(names), -1), {}, as_of)
            cells = {name: list(map(itemgetter(name), customers)) for name in names}
        except (KeyError, TypeError):
            return self._encode_incomplete(customers, names, as_of)
        return self.encode(cells, as_of)

    def _scaled(self, raw: NDArray[np.float64]) -> NDArray[np.float32]:
        """Hold values [columns, rows] within the training range, and standardise them."""
        x: NDArray[np.float64] = raw.clip(self._low, self._high)
        x -= self._center
        x /= self._scale
        return x.astype(np.float32)

    def _count_days(self, raw: NDArray[np.float64], cells: Mapping[str, Cells], as_of: AsOf) -> list[Finding]:
        start: NDArray[np.float64] | float
        findings = []
        if isinstance(as_of, str):
            start = np.asarray(READERS["date"](cells[as_of]), np.float64)
            undated = ~(start > BLANK)
            if undated.any():
                findings.append(Finding(problems.invalid(as_of, "date"), np.flatnonzero(undated)))
                start = np.where(undated, 0, start)
        else:
            start = read_date(as_of or date.today())
        raw[self._dates] -= start  # BLANK is so large that this leaves it as it is.
        return findings

    def _examine(
        self, raw: NDArray[np.float64], usual: NDArray[np.bool_], x: NDArray[np.float32]
    ) -> list[Finding]:
        """Name what is wrong with each unusual cell, and code those with no value as blank in `x`."""
        found: list[tuple[Problem, NDArray[np.intp]]] = []
        blanks = np.zeros(raw.shape[1], np.int16)
        for j in np.flatnonzero(~usual.all(axis=1)).tolist():
            column, rows = self.columns[j], np.flatnonzero(~usual[j])
            values = raw[j, rows]
            blank, finite = values == BLANK, np.isfinite(values)
            x[j, rows[blank | ~finite]] = column.blank_code
            blanks[rows[blank]] += 1
            found.append((problems.invalid(column.name, column.kind), rows[~finite]))
            found.append((problems.unfamiliar(column), rows[finite & ~blank]))
            if not column.blank_share:
                found.append((problems.missing(column), rows[blank]))
        found.append((problems.EMPTY, np.flatnonzero(blanks == len(self.columns))))
        return [Finding(problem, rows) for problem, rows in found if len(rows)]

    def _encode_incomplete(self, customers: Sequence[Any], names: list[str], as_of: AsOf) -> Encoded:
        """Some customers lack a column. They get that error alone, and the others are unaffected."""
        needed, complete = set(names), []
        absent_from = problems.Absences(names)
        rows_with: defaultdict[Problem, list[int]] = defaultdict(list)
        for row, customer in enumerate(customers):
            is_object = type(customer) is dict or isinstance(customer, Mapping)
            if is_object and customer.keys() >= needed:
                complete.append(row)
                continue
            for problem in absent_from(customer) if is_object else [NOT_AN_OBJECT]:
                rows_with[problem].append(row)
        rest = self.encode({name: [customers[row][name] for row in complete] for name in names}, as_of)
        positions = np.array(complete, np.intp)
        x = np.zeros((len(self.names), len(customers)), np.float32)
        x[:, positions] = rest.x
        findings = [Finding(problem, positions[rows]) for problem, rows in rest.findings]
        findings += [Finding(problem, np.array(rows, np.intp)) for problem, rows in rows_with.items()]
        return Encoded(x, findings)


def _figures(column: Column) -> tuple[float, ...]:
    """The range a value is held within, the range that raises no warning, and the scaler."""
    if isinstance(column, CategoryColumn):
        return 0, column.unknown_code, 0, column.unknown_code - 1, 0, 1
    margin = (column.high - column.low) / 10
    return column.low, column.high, column.low - margin, column.high + margin, column.center, column.scale
