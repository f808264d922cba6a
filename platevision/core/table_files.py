"""The rows of CSV, TSV and xlsx files, in and out. tables.py gives them meaning."""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from platevision.core.errors import InputError
from platevision.core.files import atomic_path

MAX_BYTES = 2_000_000_000
SEPARATORS = ("\t", ";", "|", ",")  # commas last: they may be decimal commas
SAMPLE_LINES = 60
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Cell = str | int | float | None
NumberedRow = tuple[int, list[str]]


def read_rows(path: Path, encoding: str) -> Iterator[NumberedRow]:
    """Each row that holds anything, with its line number."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_BYTES // 10**9} GB")
        rows = _sheet_rows(path) if is_workbook(path) else _text_rows(path, encoding)
        yield from ((line, cells) for line, cells in rows if any(cell.strip() for cell in cells))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except UnicodeError as error:
        raise InputError(
            f"{path}: is not {encoding} text; name its encoding, as in --encoding cp1252, gbk or utf-16"
        ) from error
    except LookupError as error:
        raise InputError(f"{path}: '{encoding}' is not a known encoding") from error


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Write CSV, or a workbook if the name ends in .xlsx. None and NaN become empty cells; text stays text."""
    with atomic_path(path) as draft:
        if path.suffix.lower() == ".xlsx":
            _write_sheet(draft, itertools.chain([header], rows))
            return
        with draft.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
            writer.writerows([_csv_cell(cell) for cell in row] for row in itertools.chain([header], rows))


def without_formula_guard(text: str) -> str:
    """Undo what `write_table` does to text that a spreadsheet would run."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def _csv_cell(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell
    return None if cell != cell else cell


def _write_sheet(path: Path, rows: Iterable[Sequence[Cell]]) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            for column, cell in enumerate(row):
                if isinstance(cell, str):
                    sheet.write_string(index, column, cell)
                elif cell is not None and math.isfinite(cell):
                    sheet.write_number(index, column, cell)


def _sheet_rows(path: Path) -> Iterator[NumberedRow]:
    """The fullest sheet: a workbook often opens with a cover or a sheet of notes."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
        sheet = max(sheets, key=lambda each: each.height * each.width)
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{path}: is not a readable workbook: {error}") from error
    for line, row in enumerate(rows, start=1):
        yield line, [repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]


def _text_rows(path: Path, encoding: str) -> Iterator[NumberedRow]:
    with path.open(newline="", encoding="utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding) as file:
        reader = csv.reader(file, delimiter=_separator(file), skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if reader.line_num == 1 and any("\0" in cell for cell in cells):
                    raise UnicodeError  # UTF-16 read as if it were one byte a letter
                yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: badly quoted text: {error}") from error


def _separator(file: TextIO) -> str:
    """The separator that cuts most of the first lines into the same number of cells."""
    sample = [re.sub(r'"[^"]*"', "", line) for line in itertools.islice(file, SAMPLE_LINES)]
    file.seek(0)

    def agreeing_lines(separator: str) -> int:
        counts = Counter(line.count(separator) for line in sample if separator in line)
        return max(counts.values(), default=0)

    return max(SEPARATORS, key=agreeing_lines)
