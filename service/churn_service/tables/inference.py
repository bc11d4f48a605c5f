"""A whole table for training, where no model says what the columns are."""

from collections.abc import Collection
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn_service.errors import ChurnError
from churn_service.model.values import BLANK, name_key
from churn_service.tables.columns import as_text, decoded, holds_text, longest, whole
from churn_service.tables.files import File
from churn_service.tables.header import match_names
from churn_service.tables.reader import may_use_decimal_commas, naming, open_source, tables_at
from churn_service.tables.source import DEFAULTS, RawColumn, ReadOptions, check_cell
from churn_service.tables.spelling import DATES, NUMBERS, Floats, Spelling, any_match, written

_PLACEHOLDER = r"(?i)^(?:#?n[./]?a\.?|nan|nat|null|none|nil|missing|unknown|\\N|[-?.\x{2013}\x{2014}]+|#.+!)$"
_ID_LIKE = r"^(?:[0+]\d{5,}|0\d+|\d{16,})$"
_COMPACT_DATE = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])$"
_SAMPLE = 2_000
# Other words count as strays only when they are this rare, among this many distinct values:
# 1, 2, 3 and "4+" are categories.
_STRAY_SHARE, _STRAY_DISTINCT = 0.05, 20


def read_table(source: Any, options: ReadOptions = DEFAULTS, *, text: Collection[str] = ()) -> Any:
    """Read a file, a folder or a frame into an Arrow table of float64, bool, date32 and string columns.

    Blanks are null. Stray words such as "n/a" are NaN among numbers, and null among dates; the
    table's metadata counts them by column. Columns named in `text` stay as they are written.
    """
    with tables_at(source) as tables:
        parts = [_read(table, options) for table in tables]
    columns, commas = _joined([part for part, _ in parts]), parts[0][1]
    as_written = set(map(name_key, text))
    rest = {name: column for name, column in columns.items() if name_key(name) not in as_written}
    typed = {name: flags for name, column in rest.items() if (flags := _flags(column)) is not None}
    strays: dict[str, str] = {}
    for spelling, told in ((DATES, options.date_format), (NUMBERS, options.decimal)):
        likely = {n: c for n, c in rest.items() if n not in typed and _resembles(c, spelling, told)}
        for name, values in _converted(likely, spelling, told, commas).items():
            typed[name], strays[name] = _array(values, spelling), str(np.count_nonzero(np.isnan(values)))
    arrays = {name: typed[name] if name in typed else _strings(column) for name, column in columns.items()}
    return pa.table(arrays, metadata=strays)


def _converted(
    columns: dict[str, RawColumn], spelling: Spelling, told: str | None, commas: bool
) -> dict[str, Any]:
    sampled = spelling.settle({name: _sample(column) for name, column in columns.items()})

    def convention(name: str) -> str | None:
        return sampled[name] or settled()[name]

    settled = cache(partial(spelling.settle, columns))
    read = {
        n: spelling.read(column, n, told, partial(convention, n), commas) for n, column in columns.items()
    }
    return {name: values for name, values in read.items() if _fits(columns[name], values)}


def _read(table: Any, options: ReadOptions) -> tuple[dict[str, RawColumn], bool]:
    with naming(table.path if isinstance(table, File) else ""):
        source = open_source(table, options, ())
        match_names(filter(None, source.names), source.names)  # Refuses a repeated name.
        blocks, rows = [], 0
        for piece in source.pieces(dict.fromkeys(range(len(source.names)))):
            block = piece()
            if block.broken:
                problem, where = min(block.broken, key=lambda finding: finding.rows[0])
                raise ChurnError(f"Row {rows + where[0] + 1:,} of the data: {problem.message}.")
            # A column with no name, such as the index that pandas writes, could never be matched again.
            blocks.append({source.names[j]: cells for j, cells in block.columns.items() if source.names[j]})
            for name, column in blocks[-1].items():
                check_cell(longest(column), name)
            rows += len(block)
        partition = table.partition if isinstance(table, File) else {}
        outside = {name: [value] * rows for name, value in partition.items() if name not in source.names}
        return _joined(blocks) | outside, may_use_decimal_commas(source)


def _joined(parts: list[dict[str, RawColumn]]) -> dict[str, RawColumn]:
    if odd := set().union(*parts).difference(set(parts[0]).intersection(*parts)):
        raise ChurnError(f"Only some of the folder's files have the column {min(odd)!r}.")
    joined = {}
    for name in parts[0]:
        chunks = [part[name] if isinstance(part[name], list) else decoded(part[name]) for part in parts]
        if len({getattr(chunk, "type", None) for chunk in chunks}) == 1 and not isinstance(chunks[0], list):
            joined[name] = whole(pa.chunked_array(chunks))
        else:
            joined[name] = [cell for c in chunks for cell in (c if isinstance(c, list) else c.to_pylist())]
    return joined


def _sample(column: RawColumn) -> RawColumn:
    """Cells from all over the column, none of them null."""
    filled = [c for c in column if c is not None] if isinstance(column, list) else column.drop_null()
    return filled[:: max(1, len(filled) // _SAMPLE)]


def _flags(column: RawColumn) -> Any:
    """The column as booleans, if it holds only the words true and false."""
    for cells in (_sample(column), column):
        words = pc.utf8_lower(written(as_text(cells)))
        if not {None} < {None, *pc.unique(words).to_pylist()} <= {None, "true", "false"}:
            return None
    return pc.equal(words, "true")


def _resembles(column: RawColumn, spelling: Spelling, told: str | None) -> bool:
    sample = _sample(column)
    if not (isinstance(sample, list) or holds_text(sample)):
        if pa.types.is_integer(sample.type) and len(sample):
            return spelling is NUMBERS and max(map(abs, pc.min_max(column).as_py().values())) < 10**15
        return bool(np.isfinite(spelling.read(sample, "", None, lambda: None, False)).any())
    text = written(as_text(sample))
    text = text.filter(pc.invert(pc.match_substring_regex(text, _PLACEHOLDER)))
    if spelling is NUMBERS and any_match(written(as_text(column)), _ID_LIKE):
        return False
    if spelling is DATES and not told and any_match(text, r"^\d+$"):  # A date only if all are like 20240131.
        return bool(pc.all(pc.match_substring_regex(text, _COMPACT_DATE)).as_py())
    conventions = [*filter(None, [told]), *spelling.conventions]
    return any(np.isfinite(spelling.parse(text, c)).sum() > len(text) / 2 for c in conventions)


def _fits(column: RawColumn, values: Floats) -> bool:
    unread = np.isnan(values)
    if not unread.any():
        return True
    words = written(column).filter(unread)
    strays = pc.sum(pc.invert(pc.match_substring_regex(words, _PLACEHOLDER))).as_py()
    filled = values[values > BLANK]
    return not strays or (strays <= _STRAY_SHARE * len(filled) and len(np.unique(filled)) > _STRAY_DISTINCT)


def _array(values: Floats, spelling: Spelling) -> Any:
    if spelling is NUMBERS:
        return pa.array(values, mask=values == BLANK)
    known = values > BLANK
    return pa.array(np.where(known, values, 0).astype(np.int32), pa.date32(), mask=~known)


def _strings(column: RawColumn) -> Any:
    text = as_text(column)
    return pc.if_else(written(text).is_null(), None, text)
