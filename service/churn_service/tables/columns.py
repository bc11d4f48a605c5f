"""Arrow columns as the model's cells, and as text."""

import json
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churn_service.model.values import Cells, Coded
from churn_service.tables.source import RawColumn

_TEXT = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def whole(column: Any) -> Any:
    """One array, without the copy that combining a single chunk would make."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def holds_text(column: RawColumn) -> bool:
    if isinstance(column, list):
        return any(issubclass(kind, str) for kind in set(map(type, column)))
    return (column.type.value_type if pa.types.is_dictionary(column.type) else column.type) in _TEXT


def longest(column: RawColumn) -> int:
    """The size in bytes of the longest text."""
    if not holds_text(column):
        return 0
    if isinstance(column, list):
        return max(len(cell.encode()) for cell in column if isinstance(cell, str))
    values = column.dictionary if pa.types.is_dictionary(column.type) else column
    return int(text_sizes(values).max(initial=0))


def text_sizes(text: Any) -> Any:
    if text.type in (pa.string_view(), pa.binary_view()):  # Each view is four int32s, its size first.
        views = np.frombuffer(text.buffers()[1] or b"", np.int32, 4 * (text.offset + len(text)))
        return views[4 * text.offset :: 4] * text.is_valid().to_numpy(zero_copy_only=False)
    if text.type == pa.string() and len(text):
        return np.diff(text_offsets(text))
    return pc.binary_length(text).fill_null(0).to_numpy()


def text_offsets(text: Any) -> Any:
    """Where each cell of a string array starts in its data, and where the last one ends."""
    return np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)


def decoded(column: Any) -> Any:
    """Plain values in place of a dictionary's codes, and one type for all text."""
    if pa.types.is_dictionary(column.type):
        return decoded(column.dictionary).take(column.indices)
    return column.cast(pa.string()) if column.type in _TEXT[1:3] else column


def to_cells(column: Any) -> Cells:
    """An Arrow column in the form that the encoder reads fastest. Numbers are not copied."""
    column = whole(column)
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        local = pc.local_timestamp(column) if getattr(kind, "tz", None) else column
        days: Cells = local.to_numpy(zero_copy_only=False).astype("datetime64[D]")
        return days
    if pa.types.is_decimal(kind):  # Through text, since Arrow's direct cast is off in the last digit.
        return to_cells(column.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        if not column.null_count:
            values: Cells = column.to_numpy(zero_copy_only=False)
            return values
        filled = column.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False)
        return np.ma.MaskedArray(filled, column.is_null().to_numpy(zero_copy_only=False))
    if kind in _TEXT:
        column = column.cast(pa.string()).dictionary_encode()
    if not pa.types.is_dictionary(column.type):
        return list(column.to_pylist())
    distinct, codes = column.dictionary, column.indices
    if len(distinct) > len(column):  # Categories that no row of this slice has would cost the most.
        return to_cells(decoded(column))
    codes = codes.cast(pa.int64()).fill_null(len(distinct)) if codes.null_count else codes
    return Coded(
        [*(distinct.cast(pa.string()) if holds_text(distinct) else distinct).to_pylist(), None],
        codes.to_numpy(),
    )


def as_text(column: RawColumn) -> Any:
    """Any column as an Arrow array of strings."""
    if not isinstance(column, list):
        column = decoded(column)
        if column.type == pa.float64() and (abs(column.to_numpy(zero_copy_only=False)) >= 1e10).any():
            return as_text(column.to_pylist())  # Arrow would write such an id as 1.2345678901e+10.
        try:
            return column.cast(pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, structs and raw bytes.
            column = column.to_pylist()
    return pa.array(list(map(cell_text, column)), pa.string())


def as_categories(column: RawColumn) -> RawColumn:
    """Times, durations and the like become the text that training knew them by."""
    if isinstance(column, list):
        return [cell_text(cell) if isinstance(cell, date | time | timedelta) else cell for cell in column]
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return as_text(column) if pa.types.is_temporal(kind) or kind == pa.float32() else column


def as_given(column: RawColumn) -> Any:
    """A column that is passed through to the output. A typed one keeps its type."""
    return as_text(column) if isinstance(column, list) else decoded(column)


def cell_text(cell: object) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e21:  # A workbook's 7 is 7.0.
        return str(int(cell))
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return json.dumps(cell, default=str) if isinstance(cell, bool | list | dict) else str(cell)
