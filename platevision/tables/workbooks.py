"""The sheets of a workbook, as rows of text."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from platevision.core.errors import InputError, errors_at
from platevision.files.archives import ZIP_ERRORS
from platevision.tables.rows import MAX_BYTES, NumberedRow, RawSheet

MAX_SHEET_CELLS = 50_000_000
BYTES_PER_CELL = 80  # what calamine takes at its peak
CHUNK_BYTES = 1 << 22

_DECLARED_CORNER = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'[<:]c [^>]*?\br="([A-Z]+)(\d+)"[^>/]*>')


def read_sheets(path: Path, only: str | None) -> Iterator[RawSheet]:
    """Each sheet that holds anything, or `only` the one of that name."""
    with errors_at(f"{path}: is not a readable workbook", CalamineError, *ZIP_ERRORS):
        _check_size(path)
        book = CalamineWorkbook.from_path(path)
        names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        chosen = [name for name in names if only is None or name.strip().casefold() == only.strip().casefold()]
        if only is not None and not chosen:
            raise InputError(f"{path}: has no sheet '{only}'; its sheets are {', '.join(map(repr, names))}")
        for name in chosen:
            if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height:
                yield RawSheet(name, sheet.height, partial(_rows, sheet), separator=None)


def _rows(sheet: CalamineSheet) -> Iterator[NumberedRow]:
    for line, row in enumerate(sheet.iter_rows(), start=1):
        cells = [repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        if any(map(str.strip, cells)):
            yield line, cells


def _check_size(path: Path) -> None:
    """Calamine fills the whole rectangle out to a sheet's last cell, and ends the process if memory runs out."""
    if not zipfile.is_zipfile(path):
        return  # the old .xls format holds 17 million cells at most
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path}: unpacks to more than the limit of {MAX_BYTES // 10**9} GB; split it")
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                with archive.open(name) as xml:
                    rows, columns = _extent(xml)
                if rows * columns > MAX_SHEET_CELLS:
                    raise InputError(
                        f"{path}: a sheet reaches to row {rows:,} and column {columns:,}, which is more than "
                        f"{MAX_SHEET_CELLS:,} cells; delete any stray cells, or save the table as CSV"
                    )
                np.empty(rows * columns * BYTES_PER_CELL, np.uint8)  # takes no memory, but raises if there is none


def _extent(xml: IO[bytes]) -> tuple[int, int]:
    """Rows and columns. The declared size is quick to read, but optional, and counts cells that only have a format."""
    text = xml.read(CHUNK_BYTES)
    rows, columns = _last_row_and_column(_DECLARED_CORNER.findall(text))
    if 0 < rows * columns <= MAX_SHEET_CELLS:
        return rows, columns
    rows = columns = 0
    while text:
        last_row, last_column = _last_row_and_column(_FILLED_CELL.findall(text))
        rows, columns = max(rows, last_row), max(columns, last_column)
        more = xml.read(CHUNK_BYTES)
        text = more and text[-200:] + more  # a tag may straddle two chunks
    return rows, columns


def _last_row_and_column(cells: list[tuple[bytes, bytes]]) -> tuple[int, int]:
    """The last row and column among cells such as (b"AB", b"12")."""
    letters = max({column for column, _ in cells}, key=lambda column: (len(column), column), default=b"")
    column = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
    return max((int(row) for _, row in cells), default=0), column
