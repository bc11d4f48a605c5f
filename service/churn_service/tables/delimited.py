"""CSV and its relatives."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from churn_service.errors import ChurnError, LimitError, Problem
from churn_service.model.problems import Finding
from churn_service.tables.columns import longest, whole
from churn_service.tables.files import File
from churn_service.tables.header import (
    HEAD_ROWS,
    TOTALS,
    check_header,
    extent,
    find_header,
    holds_totals,
    repeated_header,
)
from churn_service.tables.source import MAX_CELL_BYTES, Block, ReadOptions, Wanted, check_cell, check_width
from churn_service.tables.text import line_end, row_end, runs

_SPILT = Problem("ragged", None, "the row has a value beyond the last named column")
_DELIMITERS = "\t;|,"  # On a tie the comma loses, being the likeliest to be part of the text.
_NOT_MARKS = bytes(range(256)).translate(None, b'",')
_CODED = pa.dictionary(pa.int32(), pa.string())
_TYPES = {"number": pa.float64(), "boolean": _CODED, "category": _CODED}


class Delimited:
    def __init__(self, file: File, options: ReadOptions, expected: Collection[str]) -> None:
        self._file, self._options = file, options
        head, share = next(runs(file, options.encoding, line_end))
        lines = list(islice(_lines(head), HEAD_ROWS + (options.header_row or 0)))
        # The delimiter is the one under which the header is found. Sniffers go by the rows, and are
        # misled by titles, decimal commas and a single ragged row.
        tried = {d: _head_rows(lines, d) for d in _DELIMITERS if any(d in line for line in lines)}
        tried = tried or {",": _head_rows(lines, ",")}
        headers = {d: find_header(rows, expected, options.header_row) for d, (rows, _) in tried.items()}
        self.delimiter = max(headers, key=lambda d: (headers[d].matches, _fit(tried[d][0], headers[d].row)))
        header, (rows, ends) = headers[self.delimiter], tried[self.delimiter]
        if not header.names:
            check_cell(max(map(len, lines), default=0), "header")
        check_width(extent(header.names))
        check_header(header, options.header_row)
        self.names = _fitted(header.names, rows[header.row + 1 :])
        check_width(len(self.names))
        # Whether no cell at all holds a comma. In a file of commas, only a quoted cell could.
        text = head if share == 1 else file.store if isinstance(file.store, bytes) else None
        self.has_no_commas = self.delimiter == "," and text is not None and not _quotes_a_comma(text)
        self._spaced = {name[:1] for name in rows[header.row][1:]} == {" "}  # As in "id, age".
        # A file that is padded with empty columns hides a row with too many fields: it spills into the first.
        after, body = extent(self.names), rows[header.row + 1 :]
        is_padded = after < len(self.names) and sum(extent(row) > after for row in body) <= len(body) / 2
        self._padding = after if is_padded else None
        self._header_row = header.row
        self._start = len("".join(lines[: ends[header.row]]).encode())

    def pieces(self, wanted: Wanted, decimal: str | None = None) -> Iterator[Callable[[], Block]]:
        start = self._start
        wanted = wanted if self._padding is None else {**wanted, self._padding: "text"}
        cut = partial(row_end, delimiter=self.delimiter)
        for data, share in runs(self._file, self._options.encoding, cut):
            yield partial(self._block, data[start:], wanted, decimal, share)
            start = max(0, start - len(data))

    def _block(self, data: bytes, wanted: Wanted, decimal: str | None, share: float) -> Block:
        columns = self._typed_columns(data, wanted, decimal)
        block = Block(columns, share=share) if columns else self._text_block(data, wanted, share)
        if self._spaced:
            for j in (j for j, kind in wanted.items() if kind is None):
                block.columns[j] = pc.ascii_ltrim(block.columns[j], " ")
        if self._padding is not None and len(spilt := _filled_rows(block.columns.pop(self._padding))):
            block.broken.append(Finding(_SPILT, spilt))
        tail = data[-MAX_CELL_BYTES:].rstrip(b"\r\n " + self.delimiter.encode())
        last = tail[line_end(tail) :].decode(errors="replace").replace("\r", " ")
        if len(block) and holds_totals(next(csv.reader([last], delimiter=self.delimiter))):
            block.broken.append(Finding(TOTALS, np.array([len(block) - 1])))
        return block

    def _typed_columns(self, data: bytes, wanted: Wanted, decimal: str | None) -> dict[int, Any]:
        """Most blocks parse straight into types. Empty for one that holds anything irregular."""
        types = {str(j): _TYPES.get(kind or "", pa.string()) for j, kind in wanted.items()}
        if decimal and "number" in wanted.values() and not _has_long_line(data):
            with suppress(pa.ArrowInvalid):
                table = self._parse(data, types, decimal)
                if not (_spans_lines(data, len(table)) or _blank_rows(table.columns).any()):
                    return {int(j): whole(table[j]) for j in types}
        return {}

    def _text_block(self, data: bytes, wanted: Wanted, share: float) -> Block:
        ragged: dict[int, str] = {}

        def set_aside(row: Any) -> str:
            ragged[row.number - 1] = row.text
            return "skip"

        table = self._parse(data, {str(j): pa.string() for j in range(len(self.names))}, ".", set_aside)
        columns = list(map(whole, table.columns))
        for name, column in zip(self.names, columns, strict=True):
            check_cell(longest(column), name)
        total = len(table) + len(ragged)
        if _spans_lines(data, total):
            self._check_quotes(data)
        if max(map(len, ragged.values()), default=0) > MAX_CELL_BYTES:
            raise LimitError(
                f"A row with the wrong number of fields is over {MAX_CELL_BYTES // 1024} KiB long."
            )
        fields = list(csv.reader(ragged.values(), delimiter=self.delimiter))
        dropped = _blank_rows(columns) | self._header_rows(columns)
        if not (ragged or dropped.any()):
            return Block({j: columns[j] for j in wanted}, share=share)
        # Put each ragged row back in its place, with whatever stands where its id should be.
        is_ragged = np.zeros(total, bool)
        is_ragged[list(ragged)] = True
        order = np.empty(total, np.int64)
        order[~is_ragged], order[is_ragged] = np.arange(len(table)), np.arange(len(table), total)
        order = order[np.append(~dropped, [extent(row) > 0 for row in fields]).astype(bool)[order]]
        block = Block({}, share=share)
        for j, kind in wanted.items():
            extra = [row[j] if kind is None and j < len(row) else None for row in fields]
            block.columns[j] = pa.concat_arrays([columns[j], pa.array(extra, pa.string())]).take(order)
        widths = np.append(np.full(len(table), len(self.names)), list(map(len, fields)))[order]
        for words, rows in (("few", widths < len(self.names)), ("many", widths > len(self.names))):
            if rows.any():
                message = f"the row has too {words} fields; the header has {len(self.names)}"
                block.broken.append(Finding(Problem("ragged", None, message), np.flatnonzero(rows)))
        return block

    def _parse(self, data: bytes, types: dict[str, Any], decimal: str, on_ragged: Any = None) -> Any:
        names = list(map(str, range(len(self.names))))
        return arrow_csv.read_csv(
            pa.BufferReader(data or b"\n"),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
                decimal_point=decimal,
            ),
        )

    def _check_quotes(self, data: bytes) -> None:
        """Arrow lets a stray quote swallow the rows after it, up to the next quote or the end."""
        lines = list(_lines(data))
        reader, start = csv.reader(lines, delimiter=self.delimiter, strict=True), 0
        while start < len(lines):
            try:
                next(reader)
            except csv.Error:
                if reader.line_num > start + 1:
                    row = lines[start][:40].strip()
                    raise ChurnError(f"A quote is never closed in the row that begins {row!r}.") from None
            start = reader.line_num

    def _header_rows(self, columns: list[Any]) -> Any:
        """Exports that were joined end to end repeat their header."""
        repeats = np.ones(len(columns[0]), bool)
        for name, column in zip(self.names, columns, strict=True):
            if name and repeats.any():
                cells = pc.utf8_trim(column, ' \ufeff"')
                repeats &= pc.equal(cells, name).fill_null(False).to_numpy(zero_copy_only=False)
        if repeats.any() and not self._options.header_row:
            raise repeated_header(self._header_row)
        return repeats


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _head_rows(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and how many lines had been read at the end of each."""
    reader, rows, ends = csv.reader(lines, delimiter=delimiter), [], []
    with suppress(csv.Error):  # Under the wrong delimiter, a wide row is one overlong field.
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _fit(rows: list[list[str]], header: int) -> tuple[int, int]:
    """Rows as wide as the header count for a delimiter, and rows that it does not split count against it."""
    widths = [len(row) for row in rows[header:] if extent(row)] or [0]
    return sum(-5 if width == 1 else abs(width - widths[0]) <= 1 for width in widths), widths[0]


def _fitted(names: list[str], rows: list[list[str]]) -> list[str]:
    """Some programs end the header with a delimiter and not the rows, or the rows and not the header."""
    named = extent(names)
    widths = Counter(len(row) for row in rows if 0 < extent(row) <= len(names) and len(row) >= named)
    width = max(widths, key=lambda width: (widths[width], width == len(names)), default=len(names))
    return (names + [""] * width)[:width]


def _quotes_a_comma(text: bytes) -> bool:
    """With only quotes and commas left and pairs of quotes gone, an open quote stands before such a comma."""
    return b'",' in text.translate(None, _NOT_MARKS).replace(b'""', b"")


def _has_long_line(data: bytes) -> bool:
    step = MAX_CELL_BYTES // 2
    return not all(line_end(data, start, start + step) for start in range(0, len(data) - step, step))


def _spans_lines(data: bytes, rows: int) -> bool:
    """Whether a quoted cell may hold a line end."""
    if b'"' not in data:
        return False
    line_ends = np.frombuffer(data, np.uint8)[:-1] == ord("\n" if b"\n" in data else "\r")
    return bool(np.count_nonzero(line_ends) >= rows)


def _filled_rows(column: Any) -> Any:
    return np.flatnonzero(~_blank_rows([column]))


def _blank_rows(columns: list[Any]) -> Any:
    blank = np.ones(len(columns[0]), bool)
    for column in sorted(columns, key=lambda column: (column.null_count, column.type == pa.string())):
        if column.type == pa.string():
            blank &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
        else:
            blank &= column.null_count > 0 and column.is_null().to_numpy(zero_copy_only=False)
        if not blank.any():
            break
    return blank
