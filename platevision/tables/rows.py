"""Reading the rows of CSV and TSV files as text, and writing tables as CSV, TSV or xlsx."""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from platevision.core.errors import InputError, errors_at, refused_as
from platevision.files.atomic import atomic_path
from platevision.files.text import text_lines
from platevision.tables.cell_numbers import AMBIGUOUS_NUMBER

MAX_BYTES = 2_000_000_000
SEPARATORS = ("\t", ";", "|", ",")  # commas last: they may be decimal commas
SAMPLE_LINES = 60
MAX_SHEET_ROWS = 2**20  # Excel's limit; XlsxWriter drops further rows without an error
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Cell = str | int | float | None
NumberedRow = tuple[int, list[str]]


@dataclass(frozen=True)
class RawSheet:
    """The rows of a workbook's sheet, or of a whole text file, before the header is found."""

    name: str
    max_rows: int  # known before they are read, so that too large a table can be refused in time
    rows: Callable[[], Iterator[NumberedRow]]  # each row that holds anything, with its line number
    separator: str | None  # None in a workbook


def read_text_sheet(path: Path, encoding: str) -> RawSheet:
    """Open a CSV or TSV file: detect its separator and count its filled lines."""
    other_text = f"{path}: is not {encoding} text; name its encoding, as in --encoding cp1252, gbk or utf-16-le"
    unknown = f"{path}: '{encoding}' is not a known encoding"
    with refused_as(other_text, UnicodeError), refused_as(unknown, LookupError):
        separator = _separator(itertools.islice(text_lines(path, encoding), SAMPLE_LINES))
        filled_lines = sum(bool(line.strip(f"{separator} \r\n")) for line in text_lines(path, encoding))
    return RawSheet(path.name, filled_lines, partial(_text_rows, path, encoding, separator), separator)


def is_workbook(path: Path) -> bool:
    """Whether the file's suffix is that of an Excel or OpenDocument workbook."""
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]], encoding: str = "utf-8") -> None:
    """Write CSV, or a workbook if the name ends in .xlsx. None and NaN become empty cells; text stays text."""
    with atomic_path(path) as draft:
        if path.suffix.lower() == ".xlsx":
            _write_sheet(draft, itertools.chain([header], rows), path)
            return
        is_tsv = path.suffix.lower() == ".tsv"
        written = _tsv_cell if is_tsv else _csv_cell
        with draft.open("w", newline="", encoding=encoding) as file:
            writer = csv.writer(file, delimiter="\t" if is_tsv else ",")
            writer.writerows([written(cell) for cell in row] for row in itertools.chain([header], rows))


def without_formula_guard(text: str) -> str:
    """Undo what `write_table` does to text that a spreadsheet would run."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def _csv_cell(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell
    return None if cell != cell else cell


def _tsv_cell(cell: Cell) -> Cell:
    """1.125 as 1.1250: between tabs, only a fourth decimal proves that the point is a decimal mark."""
    return f"{cell}0" if isinstance(cell, float) and AMBIGUOUS_NUMBER.fullmatch(str(cell)) else _csv_cell(cell)


def _write_sheet(draft: Path, rows: Iterable[Sequence[Cell]], path: Path) -> None:
    """Write the workbook to `draft`. Errors name `path`, whose place it will take."""
    import xlsxwriter
    from xlsxwriter.exceptions import XlsxFileError

    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with errors_at(path, XlsxFileError), xlsxwriter.Workbook(draft, options) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            if index == MAX_SHEET_ROWS:
                raise InputError(f"{path}: a sheet holds only {MAX_SHEET_ROWS:,} rows; write a .csv file")
            for column, cell in enumerate(row):
                if isinstance(cell, str):
                    sheet.write_string(index, column, cell)
                elif cell is not None and math.isfinite(cell):
                    sheet.write_number(index, column, cell)


def _text_rows(path: Path, encoding: str, separator: str) -> Iterator[NumberedRow]:
    reader = csv.reader(text_lines(path, encoding), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: badly quoted text: {error}") from error


def _separator(lines: Iterable[str]) -> str:
    """The separator that cuts most of the first lines into the same number of cells."""
    sample = [re.sub(r'"[^"]*"', "", line) for line in lines]

    def agreeing_lines(separator: str) -> int:
        counts = Counter(line.count(separator) for line in sample if separator in line)
        return max(counts.values(), default=0)

    return max(SEPARATORS, key=agreeing_lines)
