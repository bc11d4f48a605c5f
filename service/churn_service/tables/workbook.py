"""Reading an xlsx workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from churn_service.errors import ChurnError, LimitError
from churn_service.model.problems import Finding
from churn_service.tables.columns import cell_text
from churn_service.tables.files import File
from churn_service.tables.header import (
    HEAD_ROWS,
    TOTALS,
    Header,
    check_header,
    find_header,
    holds_totals,
    repeated_header,
)
from churn_service.tables.source import Block, ReadOptions, Wanted, check_width

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_SHEET_CELLS = 10_000_000
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br\s*=\s*["']([A-Za-z]+)(\d+)["'][^<>]*(?<!/)>""")


class Workbook:
    def __init__(self, file: File, options: ReadOptions, expected: Collection[str]) -> None:
        _check_size(file.size)
        with file.open() as stream:
            content = io.BytesIO(stream.read())
        try:
            _check_contents(content)
            header, rows = _choose_sheet(CalamineWorkbook.from_filelike(content), options, expected)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, CalamineError) as error:
            raise ChurnError(f"This is not a readable xlsx workbook: {error}") from None
        check_header(header, options.header_row)
        self.names = header.names
        self._rows = [row for row in rows[header.row + 1 :] if any(str(cell).strip() for cell in row)]
        if rows[header.row] in self._rows:
            if not options.header_row:
                raise repeated_header(header.row)
            self._rows = [row for row in self._rows if row != rows[header.row]]

    def pieces(self, wanted: Wanted, decimal: str | None = None) -> Iterator[Callable[[], Block]]:
        columns = {j: [None if row[j] == "" else row[j] for row in self._rows] for j in wanted}
        totals = self._rows and holds_totals(list(map(str, self._rows[-1])))
        yield partial(Block, columns, [Finding(TOTALS, np.array([len(self._rows) - 1]))] if totals else [], 1)


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES // 2**20
        raise LimitError(f"The workbook is past the limit of {limit} MiB unpacked. Save it as CSV.")


def _check_contents(content: io.BytesIO) -> None:
    """The parser allocates a sheet's whole rectangle, so one cell in a far corner would exhaust memory."""
    with zipfile.ZipFile(content) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            letters, rows = set(), set()
            for letter, row in map(re.Match.groups, _FILLED_CELL.finditer(archive.read(member))):
                letters.add(letter)
                rows.add(row)
            height = max(map(float, rows), default=0)
            last = max(letters, key=lambda name: (len(name), name.upper()), default=b"").upper()[:4]
            width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
            check_width(width)
            if width * height > MAX_SHEET_CELLS:
                raise LimitError(f"A sheet spans more than the limit of {MAX_SHEET_CELLS:,} cells.")
    content.seek(0)


def _choose_sheet(book: Any, options: ReadOptions, expected: Collection[str]) -> tuple[Header, list[Any]]:
    """The sheet with most of the expected names; or, when none are expected, the only sizeable table."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if options.sheet is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [sheet.name for sheet in sheets if sheet.name.casefold() == options.sheet.casefold()]
    if not names:
        listed = ", ".join(repr(sheet.name) for sheet in sheets)
        raise ChurnError(f"--sheet must name one of the workbook's sheets: {listed}.")
    headers, sizes = {}, {}
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        head = sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS + (options.header_row or 0))
        text = [[cell_text(cell) or "" for cell in row] for row in head]
        headers[name] = header = find_header(text, expected, options.header_row)
        sizes[name] = sheet.height * (sum(map(bool, header.names)) > 1)  # One column is notes.
    if most := max(header.matches for header in headers.values()):
        fitting = [name for name in names if headers[name].matches == most]
    else:
        fitting = [name for name in names if sizes[name] * 10 > max(sizes.values())] or names[:1]
    if len(fitting) > 1:
        listed = " and ".join(map(repr, fitting))
        raise ChurnError(f"The table could be on the sheets {listed}. Choose one with --sheet.")
    if fitting[0] != name:
        sheet = book.get_sheet_by_name(fitting[0], load_merged_cells=False)
    return headers[fitting[0]], sheet.to_python(skip_empty_area=False)
