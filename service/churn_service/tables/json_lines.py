"""JSON Lines: one object a line. A key that a line leaves out is a blank, as warehouses write it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from churn_service.errors import ChurnError, Problem
from churn_service.model.problems import Finding
from churn_service.model.values import name_key
from churn_service.tables.columns import as_text, whole
from churn_service.tables.files import File
from churn_service.tables.source import Block, ReadOptions, Wanted, check_width
from churn_service.tables.text import line_end, runs

_NOT_AN_OBJECT = Problem("invalid", None, "the line is not a JSON object")
_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


class JsonLines:
    def __init__(self, file: File, options: ReadOptions, expected: Collection[str]) -> None:
        self._runs = partial(runs, file, options.encoding, line_end)
        names: dict[str, Any] = {}
        awaited = set(map(name_key, expected))
        for data, _ in self._runs():
            if names and expected and not _may_hold(data, awaited):
                continue
            for record in filter(None, _records(data)):
                names |= record
            check_width(len(names))
            awaited -= set(map(name_key, names))
            if expected and not awaited:
                break
        if not names:
            raise ChurnError("No line is a JSON object. JSON Lines holds one object on each line.")
        self.names = list(names)

    def pieces(self, wanted: Wanted, decimal: str | None = None) -> Iterator[Callable[[], Block]]:
        for data, share in self._runs():
            yield partial(_block, data, {j: self.names[j] for j in wanted}, wanted, share)


def _may_hold(data: bytes, keys: set[str]) -> bool:
    """Searching is far quicker than parsing. Names with other signs may be escaped, so they always may."""
    text = data.lower().translate(None, b" _")
    return any(not (key.isascii() and key.isalnum()) or key.encode() in text for key in keys)


def _typed_columns(data: bytes, names: dict[int, str], wanted: Wanted) -> dict[int, Any]:
    """Most blocks keep the types of their first line, and parse straight into columns. Empty for the rest."""
    import pyarrow.json as arrow_json

    data = data.strip()
    lines, first = data.count(b"\n") + 1, _record(data[: data.find(b"\n")])
    if not first or data.count(b"\n{") != lines - 1:
        return {}
    types = {name: _TYPES.get(type(first.get(name)), pa.string()) for name in names.values()}
    types |= {
        name: pa.float64()
        for j, name in names.items()
        if wanted[j] == "number" and not isinstance(first.get(name), str)
    }
    if any(
        wanted[j] not in ("number", "boolean") and types[name] == pa.float64() for j, name in names.items()
    ):
        return {}  # As a float, a long id or code would lose digits.
    options = arrow_json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore")
    with suppress(pa.ArrowInvalid):
        table = arrow_json.read_json(
            pa.BufferReader(data), arrow_json.ReadOptions(False, len(data) + 1), options
        )
        if len(table) == lines:
            columns = {j: whole(table[name]) for j, name in names.items()}
            return {j: as_text(column) if wanted[j] is None else column for j, column in columns.items()}
    return {}


def _block(data: bytes, names: dict[int, str], wanted: Wanted, share: float) -> Block:
    if any(wanted.values()) and (typed := _typed_columns(data, names, wanted)):
        return Block(typed, share=share)
    records = _records(data)
    columns = {j: [record.get(name) if record else None for record in records] for j, name in names.items()}
    broken = np.flatnonzero([record is None for record in records])
    return Block(columns, [Finding(_NOT_AN_OBJECT, broken)] if len(broken) else [], share)


def _records(data: bytes) -> list[dict[str, Any] | None]:
    return [_record(line) for line in data.splitlines() if line.strip()]


def _record(line: bytes) -> dict[str, Any] | None:
    try:
        record = from_json(line)
    except ValueError:
        return None
    return record if isinstance(record, dict) else None
