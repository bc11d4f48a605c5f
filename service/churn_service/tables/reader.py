"""A table in batches of cells under the model's names. Scoring and evaluation both read through here."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from churn_service.errors import ChurnError, RefusedError
from churn_service.model.encoder import AsOf, Encoder
from churn_service.model.problems import Finding, all_absent
from churn_service.model.schema import Kind
from churn_service.model.scorer import Scorer
from churn_service.model.scores import Scores
from churn_service.model.values import BLANK, Cells, Coded
from churn_service.tables.columnar import Frame, Parquet
from churn_service.tables.columns import as_categories, as_given, as_text, holds_text, longest, to_cells
from churn_service.tables.delimited import Delimited
from churn_service.tables.files import File, input_files
from churn_service.tables.header import match_names
from churn_service.tables.json_lines import JsonLines
from churn_service.tables.source import DEFAULTS, Block, RawColumn, ReadOptions, Source, Wanted, check_cell
from churn_service.tables.spelling import DATES, NUMBERS, Floats, Spelling, cast_all

_FIRST_ROWS = 2_000
_NO_MARK = "\x01"  # With this as the decimal mark, only whole numbers parse.


@dataclass(frozen=True)
class Request:
    """The columns to read."""

    kinds: Mapping[str, Kind]  # Read as cells.
    given: Sequence[str] = ()  # Passed on as they are.
    optional: Sequence[str] = ()  # The same, if the table has them.
    settled: bool = False  # By an earlier file of the same folder, which later ones must match.


@dataclass
class Batch:
    cells: dict[str, Cells]
    raw: dict[str, RawColumn]  # The other columns that were asked for.
    broken: list[Finding]
    share: float  # Of the file that it came from.

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    @cached_property
    def given(self) -> dict[str, Any]:
        """Those other columns as Arrow arrays."""
        return {name: as_given(column) for name, column in self.raw.items()}

    def score(self, scorer: Scorer, as_of: AsOf = None, reasons: int = 0) -> Scores:
        """A row that could not be split into its columns gets that error alone."""
        encoded = scorer.encoder.encode(self.cells, as_of)
        if self.broken:
            intact = np.ones(len(self), bool)
            intact[np.concatenate([rows for _, rows in self.broken])] = False
            others = [Finding(problem, rows[intact[rows]]) for problem, rows in encoded.findings]
            encoded.findings = self.broken + [finding for finding in others if len(finding.rows)]
        return scorer.score_encoded(encoded, reasons)


def model_kinds(encoder: Encoder, as_of: AsOf) -> dict[str, Kind]:
    """What each column that the model needs is read as. The only one not its own is the as-of date."""
    own = {column.name: column.kind for column in encoder.columns}
    return {name: own.get(name, "date") for name in encoder.needs(as_of)}


def open_source(
    table: Any, options: ReadOptions, expected: Collection[str], optional: Collection[str] = ()
) -> Source:
    if not isinstance(table, File):
        return Frame(table)
    if table.format == "parquet":
        return Parquet(table)
    if table.format == "xlsx":
        from churn_service.tables.workbook import Workbook

        return Workbook(table, options, expected)
    if table.format == "jsonl":
        return JsonLines(table, options, expected and [*expected, *optional])
    return Delimited(table, options, expected)


@contextmanager
def tables_at(source: Any) -> Iterator[list[Any]]:
    """The files at a location, or a frame alone in a list."""
    if isinstance(source, str | os.PathLike):
        with input_files(source) as files:
            yield files
    else:
        yield [source]


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Whatever goes wrong in reading becomes one message, which names the file if there is one."""
    prefix = f"{path}: " if path else ""
    try:
        yield
    except RefusedError:
        raise
    except ChurnError as error:
        raise type(error)(f"{prefix}{error}") from None
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        raise ChurnError(f"{prefix}The table cannot be read: {error}") from None


def may_use_decimal_commas(source: Source) -> bool:
    """Where commas are not the delimiter, that is often because they are the decimal mark."""
    return isinstance(source, Delimited) and source.delimiter != ","


class Reader:
    """Reads one file or frame."""

    def __init__(self, table: Any, request: Request, options: ReadOptions = DEFAULTS) -> None:
        self._path, partition = (table.path, table.partition) if isinstance(table, File) else ("", {})
        needed = list(dict.fromkeys([*request.kinds, *request.given]))
        with naming(self._path):
            in_file = set(needed) - match_names(needed, list(partition)).keys()
            self._source = open_source(table, options, in_file, request.optional)
            names = self._source.names
            outside = [name for name in partition if not match_names([name], names)]
            self._constants = {len(names) + j: partition[name] for j, name in enumerate(outside)}
            self._names = [*names, *outside]
            self._positions = match_names([*needed, *request.optional], self._names)
        if not self._positions.keys() >= set(needed):
            used = set(self._positions.values())
            spare = [name for j, name in enumerate(self._names) if j not in used]
            absent = RefusedError(all_absent(needed, [*self._positions, *spare]))
            raise ChurnError(f"{self._path}: {absent}") if request.settled else absent
        present = [name for name in request.optional if name in self._positions]
        if present and request.settled:
            raise ChurnError(
                f"{self._path}: it has the column {present[0]!r}, and the folder's first file does not."
            )
        lacking = [name for name in request.optional if name not in present]
        self.request = Request(request.kinds, [*request.given, *present], lacking, settled=True)
        self._told = {"number": options.decimal, "date": options.date_format}
        self._settled: dict[str, dict[int, str | None]] = {}
        with naming(self._path):
            self._decimal = self._common_decimal()

    def __iter__(self) -> Iterator[Batch]:
        return (piece() for piece in self.pieces())

    def pieces(self) -> Iterator[Callable[[], Batch]]:
        """Calling a piece does most of the work, on any thread or in any process."""
        wanted: dict[int, Kind | None] = {self._positions[n]: kind for n, kind in self.request.kinds.items()}
        wanted |= {self._positions[name]: None for name in self.request.given}
        with naming(self._path):
            for piece in self._blocks(wanted, self._decimal):
                yield partial(self._batch, piece)

    def _blocks(self, wanted: Wanted, decimal: str | None = None) -> Iterator[Callable[[], Block]]:
        inside = {j: kind for j, kind in wanted.items() if j not in self._constants}
        return self._source.pieces(inside or {0: None}, decimal)

    def _common_decimal(self) -> str | None:
        """The mark that lets the CSV parser convert every number column itself."""
        if not isinstance(self._source, Delimited):
            return None
        if self._told["number"] or self._source.has_no_commas:
            return self._told["number"] or "."
        marks = set(self._settle(NUMBERS, blocks=1).values())
        return None if len(marks) != 1 else marks.pop() or _NO_MARK

    def _settle(self, spelling: Spelling, blocks: int | None = None) -> dict[int, str | None]:
        """Read from the top until the file shows its convention, which is usually in the first rows."""
        if spelling.kind in self._settled:
            return self._settled[spelling.kind]
        positions = [self._positions[n] for n, kind in self.request.kinds.items() if kind == spelling.kind]
        found: dict[int, str | None] = dict.fromkeys(positions)
        for piece in islice(self._blocks(dict.fromkeys(positions, "text")), blocks if positions else 0):
            columns = piece().columns
            for rows in (_FIRST_ROWS, None):
                found = spelling.settle({j: column[:rows] for j, column in columns.items()})
                if any(found.values()):
                    return self._settled.setdefault(spelling.kind, found)
        return found if blocks else self._settled.setdefault(spelling.kind, found)

    def _batch(self, piece: Callable[[], Block]) -> Batch:
        with naming(self._path):
            block = piece()
            if not isinstance(self._source, Delimited):  # Which checks its own, read or not.
                for j, column in block.columns.items():
                    check_cell(longest(column), self._names[j])
            columns = block.columns | {j: pa.repeat(_text(v), len(block)) for j, v in self._constants.items()}
            cells = {
                name: self._cells(columns[self._positions[name]], self._positions[name], kind)
                for name, kind in self.request.kinds.items()
            }
            raw = {name: columns[self._positions[name]] for name in self.request.given}
        return Batch(cells, raw, block.broken, block.share)

    def _cells(self, column: RawColumn, position: int, kind: Kind) -> Cells:
        is_list = isinstance(column, list)
        if kind == "date" and not is_list and pa.types.is_integer(column.type):  # As 20240131.
            column = as_text(column)
        if not is_list and column.type == pa.string():  # Most columns need no reading by hand.
            if kind == "date" and not self._told[kind]:
                column = cast_all(column, pa.date32())
            elif kind == "number" and self._decimal == ".":
                column = cast_all(column, pa.float64())
        if kind in ("number", "date") and holds_text(column):
            spelling = NUMBERS if kind == "number" else DATES
            values = spelling.read(
                column,
                self._names[position],
                self._told[kind],
                lambda: self._settle(spelling).get(position),
                may_use_decimal_commas(self._source),
            )
            return values if kind == "number" else _date_cells(values)
        if kind == "category":
            column = as_categories(column)
        return column if is_list else to_cells(column)


def _text(value: str | None) -> Any:
    return pa.scalar(value, pa.string())


def _date_cells(days: Floats) -> Cells:
    dates = np.where(days > BLANK, days, np.nan).astype("datetime64[D]")
    if not (invalid := np.isnan(days)).any():
        return dates
    distinct, codes = np.unique(dates, return_inverse=True)
    return Coded([*distinct.tolist(), np.nan], np.where(invalid, len(distinct), codes))


def read_batches(
    source: Any,
    encoder: Encoder,
    options: ReadOptions = DEFAULTS,
    *,
    as_of: AsOf = None,
    given: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> Iterator[Batch]:
    """Read a file, a folder or a frame for a model, with the other named columns as they are."""
    request = Request(model_kinds(encoder, as_of), given, optional)
    with tables_at(source) as tables:
        for table in tables:
            reader = Reader(table, request, options)
            request = reader.request
            yield from reader
