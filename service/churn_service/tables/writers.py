"""Writing a table in the format that its name asks for."""

import gzip
import io
import re
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from pydantic_core import to_json

from churn_service.errors import ChurnError, LimitError
from churn_service.tables.columns import as_text, cell_text, text_offsets, whole
from churn_service.tables.destination import Destination
from churn_service.tables.files import Location

MAX_SHEET_ROWS = 1_048_575
# A spreadsheet runs text that starts like this, unless it is a plain number such as +447900.
_FORMULA = r"^[\t\r]|^\s*[-+=@]"
_PLAIN_NUMBER = r"^ *[-+][\d., ]*([eE][-+]?\d+)?$"
_SUSPECT = np.isin(np.arange(256), list(b"\t\r\n -+=@"))
_UNITS = np.frombuffer(b"0.1.", np.uint16)  # Text is copied faster as whole numbers of its size.
_DIGITS = (np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10 + ord("0")).astype(np.uint8).view("u4")[:, 0]
_PERCENTAGE = re.compile(r"probability|reason_\d+_effect")

# Like `map`, in order; the batch job passes one that uses its threads.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


def write_table(table: Any, destination: Location) -> None:
    """Write an Arrow table, or an iterable of them as one, whole or not at all."""
    write_tables([table] if isinstance(table, pa.Table) else table, Destination(destination))


def write_tables(tables: Iterable[Any], destination: Destination, mapper: Mapper = map) -> None:
    """Write one table or more as one. If `tables` raises, nothing is published."""
    with destination.publishing() as file:
        rest = iter(tables)
        first = next(rest)
        tables = chain([first], rest)
        if destination.format == "parquet":
            _write_parquet(tables, first.schema, file)
        elif destination.format == "xlsx":
            _write_workbook(tables, first.column_names, file)
        else:
            is_csv, delimiter = destination.format == "csv", destination.delimiter
            lines = partial(csv_rows, delimiter=delimiter) if is_csv else _json_lines
            pack: Callable[[bytes], bytes] = partial(gzip.compress, compresslevel=3)
            pack = pack if destination.gzipped else lambda data: data
            if is_csv:
                file.write(pack(csv_header(first.column_names, delimiter)))
            for data in mapper(lambda table: pack(lines(table)), tables):
                file.write(data)


def csv_header(names: list[str], delimiter: str = ",") -> bytes:
    cells = _quoted(_defused(pa.array(names, pa.string())), delimiter)
    return f"{delimiter.join(cells.to_pylist())}\n".encode()


def csv_rows(table: Any, delimiter: str = ",") -> Any:
    columns = list(map(_for_csv, table.column_names, map(whole, table.columns)))
    sink = pa.BufferOutputStream()
    options = arrow_csv.WriteOptions(
        include_header=False, batch_size=8192, delimiter=delimiter, quoting_style="none"
    )
    try:
        arrow_csv.write_csv(pa.table(columns, table.column_names), sink, options)
    except pa.ArrowInvalid:  # A cell needs quotes. Arrow's writer would put them round all text.
        cells = [_quoted(as_text(column), delimiter) for column in columns]
        cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "", null_handling="replace")
        return _content(pc.binary_join_element_wise(*cells, delimiter, null_handling="replace"))
    return sink.getvalue()


def _for_csv(name: str, column: Any) -> Any:
    if pa.types.is_floating(column.type):
        return _decimals(column) if name == "probability" else as_text(column)
    return column if pa.types.is_primitive(column.type) else _defused(as_text(column))


def _content(text: Any) -> Any:
    """All the cells' bytes, end to end."""
    ends, data = text_offsets(text), text.buffers()[2]
    return data[ends[0] : ends[-1]].to_pybytes() if data else b""


def _quoted(text: Any, delimiter: str) -> Any:
    special, content = f'"\r\n{delimiter}', _content(text)
    if not any(byte in content for byte in special.encode()):
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)


def _decimals(column: Any) -> Any:
    """A probability's eight decimals by look-up, which is ten times faster than formatting a float."""
    if column.type != pa.float64() or not len(column):
        return column
    values = column.fill_null(0.0).to_numpy()
    scaled = np.rint(values.clip(0, 1) * 1e8)
    if not (scaled / 1e8 == values).all():
        return column
    digits = scaled.astype(np.int32)
    high = digits // 10_000
    text = np.empty(len(values), "u2,u4,u4")
    text["f0"] = _UNITS.take(high // 10_000)
    text["f1"], text["f2"] = _DIGITS.take(high, mode="wrap"), _DIGITS.take(digits - high * 10_000)
    valid = column.is_valid().buffers()[1] if column.null_count else None
    offsets = np.arange(0, 10 * len(text) + 1, 10, dtype=np.int32)
    return pa.StringArray.from_buffers(len(text), pa.py_buffer(offsets), pa.py_buffer(text), valid)


def _defused(text: Any) -> Any:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    data = text.buffers()[2]
    if text.null_count == len(text) or not data:
        return text
    starts = text_offsets(text)[:-1]
    if not _SUSPECT.take(np.frombuffer(data, np.uint8).take(starts, mode="clip")).any():
        return text  # Looking at first bytes is many times faster than the patterns.
    runs = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _PLAIN_NUMBER))
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)


def _json_lines(table: Any) -> bytes:
    return b"".join(to_json(row, inf_nan_mode="null", bytes_mode="hex") + b"\n" for row in table.to_pylist())


def _write_parquet(tables: Iterable[Any], schema: Any, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    # Ids and probabilities seldom repeat, and trying a dictionary on them is most of the cost of writing.
    repeating = [name for name in schema.names[1:] if schema.field(name).type == pa.string()]
    with pq.ParquetWriter(
        file, schema, use_dictionary=repeating, write_statistics=schema.names[:2]
    ) as writer:
        for table in tables:
            try:
                writer.write_table(table if table.schema == schema else table.cast(schema))
            except pa.ArrowInvalid as error:
                raise ChurnError(f"A column's type differs between the input's files: {error}") from None


def _write_workbook(tables: Iterable[Any], names: list[str], file: BinaryIO) -> None:
    import xlsxwriter

    held = []
    for table in tables:  # Rows are slow to write, so know first that they fit and will be published.
        held.append(table)
        if sum(map(len, held)) > MAX_SHEET_ROWS:
            raise LimitError(f"A sheet holds {MAX_SHEET_ROWS:,} rows. Write CSV or Parquet, or use --top.")
    content = io.BytesIO()
    options = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with tempfile.TemporaryDirectory() as scratch:
        more = {"tmpdir": scratch, "default_date_format": "yyyy-mm-dd"}
        try:
            with xlsxwriter.Workbook(content, options | more) as book:
                _fill_sheet(book, held, names)
        except xlsxwriter.exceptions.FileCreateError as error:
            traceback.clear_frames(
                error.args[0].__traceback__
            )  # Its unfinished zip must close before `content`.
            raise OSError(error) from None
    file.write(content.getbuffer())


def _fill_sheet(book: Any, tables: list[Any], names: list[str]) -> None:
    sheet, bold = book.add_worksheet("Customers"), book.add_format({"bold": True})
    percent, money = book.add_format({"num_format": "0.0%"}), book.add_format({"num_format": "#,##0.00"})
    styles = [percent if _PERCENTAGE.fullmatch(n) else money if n == "expected_loss" else None for n in names]
    for j, name in enumerate(names):
        cells = [] if styles[j] else as_text(whole(tables[0][j][:1000])).drop_null().to_pylist()
        sheet.set_column(j, j, min(60, max(map(len, [name, *cells])) + 4))
        sheet.write_string(0, j, name, bold)
    row = 0
    for table in tables:
        for values in zip(*(column.to_pylist() for column in table.columns), strict=True):
            row += 1
            for j, value in enumerate(values):
                if value is not None and _write_cell(sheet, row, j, value, styles[j]):
                    raise LimitError(f"A cell of {names[j]!r} is too long for a workbook.")
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, row, len(names) - 1)


def _write_cell(sheet: Any, row: int, column: int, value: object, style: Any) -> Any:
    """Text is never a formula or a link, and a spreadsheet keeps only 15 digits of a number."""
    if isinstance(value, float | date | datetime) or (isinstance(value, int) and abs(value) < 10**15):
        return sheet.write(row, column, value, style)
    return sheet.write_string(row, column, cell_text(value))
