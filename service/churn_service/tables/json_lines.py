"""JSON Lines: one object a line. A key that a line leaves out is a blank, as warehouses write it."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
from pydantic_core import from_json

from churn_service.errors import ChurnError, Problem
from churn_service.model.problems import Finding
from churn_service.model.values import name_key
from churn_service.tables.files import File
from churn_service.tables.source import Block, ReadOptions, Wanted, check_width
from churn_service.tables.text import line_end, runs

_NOT_AN_OBJECT = Problem("invalid", None, "the line is not a JSON object")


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
            yield partial(_block, data, {j: self.names[j] for j in wanted}, share)


def _may_hold(data: bytes, keys: set[str]) -> bool:
    """Searching is far quicker than parsing. Names with other signs may be escaped, so they always may."""
    text = data.lower().translate(None, b" _")
    return any(not (key.isascii() and key.isalnum()) or key.encode() in text for key in keys)


def _block(data: bytes, names: dict[int, str], share: float) -> Block:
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
