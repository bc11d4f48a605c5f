"""What every format's reader gives, and the limits that all of them keep."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from churn_service.errors import LimitError
from churn_service.model.problems import Finding
from churn_service.model.schema import Kind

MAX_COLUMNS = 2_000
MAX_CELL_BYTES = 64 * 1024
MAX_ROW_BYTES = 4 * 2**20

# An Arrow array; or a list, where cells have types of their own, as in a workbook or in JSON.
RawColumn = Any
# The columns to read, by position, and what each will be used as. None asks for it as it is written.
Wanted = Mapping[int, Kind | None]


@dataclass(frozen=True)
class ReadOptions:
    """What a user can say to settle an ambiguous file."""

    sheet: str | None = None
    header_row: int | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_format: str | None = None


DEFAULTS = ReadOptions()


@dataclass(slots=True)
class Block:
    """Some consecutive rows."""

    columns: dict[int, RawColumn]
    broken: list[Finding] = field(default_factory=list)  # Rows that could not be split into the columns.
    share: float = 0  # Of the whole file.

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


class Source(Protocol):
    @property
    def names(self) -> list[str]: ...

    def pieces(self, wanted: Wanted, decimal: str | None = None) -> Iterator[Callable[[], Block]]:
        """At least one piece. Calling a piece does the parsing, on any thread or in any process.

        Given the file's `decimal` mark, a source may parse plain numbers itself.
        """


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def check_cell(size: int | None, name: str) -> None:
    if size and size > MAX_CELL_BYTES:
        limit = MAX_CELL_BYTES // 1024
        raise LimitError(f"A cell of column {name[:100]!r} has {size:,} bytes, and the limit is {limit} KiB.")
