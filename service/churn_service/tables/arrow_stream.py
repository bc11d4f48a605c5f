"""An Arrow IPC stream from a stranger: measured before it is decoded, and validated before it is used."""

import struct
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from churn_service.errors import ChurnError, LimitError, check_rows
from churn_service.tables.columns import holds_text, text_sizes, whole
from churn_service.tables.header import match_names
from churn_service.tables.source import check_width

MAX_DECODED_BYTES = 128 * 2**20
MAX_MESSAGES = 10_000


def read_stream(body: bytes, wanted: Collection[str], max_rows: int) -> Any:
    """The wanted columns; the others keep their names, for hints, but not their contents."""
    try:
        _measure(body, max_rows)
    except (struct.error, IndexError):
        raise ChurnError("The Arrow stream is damaged.") from None
    options = pa.ipc.IpcReadOptions(use_threads=False, ensure_alignment=pa.ipc.Alignment.DataTypeSpecific)
    reader = pa.ipc.open_stream(body, options=options)
    names = reader.schema.names
    check_width(len(names))
    positions = sorted(set(match_names(wanted, names).values()))
    for position in positions:
        if not _is_plain(reader.schema.field(position).type):
            raise ChurnError(f"Column {names[position][:100]!r} must hold numbers, text, booleans or dates.")
    table = reader.read_all()
    used = table.select(positions)
    used.validate()
    size = 0
    for chunk in (chunk for column in used.columns for chunk in column.chunks):
        size += len(chunk.dictionary) * 8 if pa.types.is_dictionary(chunk.type) else 0
        _check_size(size)
        size += _text_size(chunk) if holds_text(chunk) else 0
        _check_size(size)
    used.validate(full=True)
    columns = dict(zip(positions, map(whole, used.columns), strict=True))
    blank = pa.nulls(len(table))
    return pa.table([columns.get(j, blank) for j in range(len(names))], names)


def _is_plain(kind: Any) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if kind == pa.uuid():
        return True
    if pa.types.is_fixed_size_binary(kind):
        return bool(kind.byte_width <= 64)
    return not (kind.num_fields or isinstance(kind, pa.BaseExtensionType | pa.DictionaryType))


def _check_size(size: int) -> None:
    if size > MAX_DECODED_BYTES:
        raise LimitError(f"The Arrow stream decodes to more than {MAX_DECODED_BYTES // 2**20} MiB.")


def _text_size(text: Any) -> int:
    """Dictionaries and views can repeat one long value in every row."""
    if not pa.types.is_dictionary(text.type):
        return int(abs(text_sizes(text).astype("int64")).sum())
    sizes = abs(text_sizes(text.dictionary).astype("int64"))
    text.indices.validate(full=True)
    return int(sizes.sum() + pa.array(sizes).take(text.indices).drop_null().to_numpy().sum())


def _measure(body: bytes, max_rows: int) -> None:
    """Arrow allocates whatever size a compressed buffer claims, so add the claims up first.

    The field numbers are those of Message.fbs in the Arrow format.
    """
    rows = size = dictionaries = 0
    for count, message in enumerate(pa.ipc.MessageReader.open_stream(body)):
        if count > MAX_MESSAGES:
            raise LimitError(f"The Arrow stream has more than {MAX_MESSAGES:,} batches. Send larger ones.")
        if message.type not in ("record batch", "dictionary"):
            continue
        meta, content = message.metadata.to_pybytes(), message.body or b""
        if b"ARROW:experimental_compression" in meta:
            raise ChurnError("The Arrow stream is compressed in a way that predates Arrow 1.0.")
        header = _follow(meta, _field(meta, _follow(meta, 0), 2))
        batch = header if message.type == "record batch" else _follow(meta, _field(meta, header, 1))
        buffers, compressed, decoded = _follow(meta, _field(meta, batch, 2)), _field(meta, batch, 3), 0
        spans = meta[buffers + 4 : buffers + 4 + 16 * struct.unpack_from("<I", meta, buffers)[0]]
        for offset, length in struct.iter_unpack("<QQ", spans):
            claim = struct.unpack_from("<q", content, offset)[0] if compressed and length else 0
            decoded += max(length, claim) + 64
        size += decoded
        if message.type == "dictionary":  # Each addition to a dictionary copies all of it.
            dictionaries += decoded
            size += dictionaries if (delta := _field(meta, header, 2)) and meta[delta] else 0
        elif length_at := _field(meta, batch, 0):
            rows += struct.unpack_from("<Q", meta, length_at)[0]
        check_rows(rows, max_rows)
        _check_size(size)


def _field(meta: bytes, table: int, number: int) -> int:
    """Where a FlatBuffers table keeps a field, or 0 if it is not set."""
    slots = table - struct.unpack_from("<i", meta, table)[0]
    if 4 + 2 * number >= struct.unpack_from("<H", meta, slots)[0]:
        return 0
    offset: int = struct.unpack_from("<H", meta, slots + 4 + 2 * number)[0]
    return table + offset if offset else 0


def _follow(meta: bytes, position: int) -> int:
    return position + int(struct.unpack_from("<I", meta, position)[0])
