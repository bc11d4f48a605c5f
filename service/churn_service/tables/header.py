"""Finding the header among a table's first rows, and the model's columns in the header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from churn_service.errors import ChurnError, Problem
from churn_service.model.values import name_key

HEAD_ROWS = 100
TOTALS = Problem("invalid", None, "the row holds totals, not a customer")
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")
_NUMBER = re.compile(r"[-+]?[\d.,]+")


class Header(NamedTuple):
    matches: int  # How many of the expected names it has.
    row: int  # From 0.
    names: list[str]


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str], given: int | None) -> Header:
    """The row that was `given`, from 1; or the one with most expected names; or the first full one."""
    keys = set(map(name_key, expected))

    def header(row: int) -> Header:
        names = [name.strip() for name in rows[row]] if row < len(rows) else []
        return Header(len(keys.intersection(map(name_key, names))) if keys else 0, row, names)

    if given:
        return header(given - 1)
    best = Header(0, 0, [])
    for row in range(len(rows) if keys else 0):
        if (found := header(row)).matches > best.matches:
            best = found
        if best.matches == len(keys):
            break
    return best if best.matches else header(_first_full_row(rows))


def _first_full_row(rows: Sequence[Sequence[str]]) -> int:
    """Title rows fill a cell or two, whether or not they are padded to the table's width."""
    widths = Counter(width for row in rows if (width := extent(row)) > 1)
    usual = max(widths, key=lambda width: (widths[width], width), default=1)
    full = (extent(row) >= usual and sum(bool(cell.strip()) for cell in row) > usual / 2 for row in rows)
    return next((index for index, is_full in enumerate(full) if is_full), 0)


def extent(row: Sequence[str]) -> int:
    """A row's width without its trailing blanks."""
    return next((width for width in range(len(row), 0, -1) if row[width - 1].strip()), 0)


def holds_totals(row: Sequence[str]) -> bool:
    """Whether a table's last row is a report's bottom line, which must not be scored as a customer."""
    cells = [cell.strip() for cell in row]
    return bool(_TOTAL.fullmatch(next(filter(None, cells), ""))) and not all(cells)


def check_header(header: Header, given: int | None) -> None:
    if not any(header.names):
        raise ChurnError(f"Row {given}, given as --header-row, is empty." if given else "The table is empty.")
    numbers = sum(bool(_NUMBER.fullmatch(name)) for name in header.names)
    if not (given or header.matches) and numbers > extent(header.names) / 2:
        raise ChurnError(
            f"Row {header.row + 1} holds numbers where column names were expected. "
            "Add a header, or name its row with --header-row."
        )


def repeated_header(row: int) -> ChurnError:
    return ChurnError(
        f"The header in row {row + 1} is repeated further down, so this may be two tables. "
        f"To read them as one, pass --header-row {row + 1}; to start at the later one, pass its row."
    )


def match_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """The position of each wanted name that is there. Case, spaces and underscores don't matter."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name_key(name), []).append(position)
    found = {}
    for name in wanted:
        match positions.get(name_key(name)):
            case [position]:
                found[name] = position
            case [first, second, *_]:
                raise ChurnError(
                    f"The header repeats a name: column {first + 1} is {names[first]!r} and column "
                    f"{second + 1} is {names[second]!r}. Rename or remove one, or pass --header-row if "
                    "that row is not the header."
                )
    return found
