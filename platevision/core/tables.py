"""One reader for every table, as Excel and plant historians save them."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.dtypes import StringDType

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.core.table_files import SAMPLE_LINES, NumberedRow, is_workbook, read_rows, without_formula_guard

MAX_CELLS = 200_000_000
MAX_COLUMNS = 16_384
ROWS_PER_BLOCK = 1000
MISSING = frozenset({"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none"})
SUMMARY_LABELS = frozenset({"total", "totals", "subtotal", "grand total", "sum", "average", "mean"})

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 2.065: a fraction, or two thousand and sixty-five
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3}(?!\d))")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_LABEL = re.compile(r"\d\d|^\d+$")  # a unit has one digit at most, as in mm2 or 1/s
_SUPERSCRIPT = re.compile(r"[\u00b2\u00b3\u00b9\u2070-\u2079]")
_UNIT_SUFFIX = re.compile(r"\s*(\(.*\)|\[.*\])$")


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as text. Columns are found whatever their letter case, spacing or trailing '(unit)'."""

    path: Path
    columns: list[str]
    cells: Array  # (rows, columns)
    lines: list[int]  # where each row stands in the file
    units: list[str]  # one per column if the file has a row of units, else empty

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self.columns or _key(column) in self._indices

    def place(self, row: int, column: str | None = None) -> str:
        """Where a cell stands, to open an error message with."""
        return f"{self.path}, line {self.lines[row]}" + (f", column {column}" if column else "")

    def index(self, column: str) -> int:
        found = self._indices.get(_key(column), [])
        if len(found) > 1:
            found = [index for index in found if self.columns[index] == column] or found
        if not found:
            shown = ", ".join(self.columns[:12]) + (", ..." if len(self.columns) > 12 else "")
            raise InputError(f"{self.path}: has no column {column}; its columns are {shown}")
        if len(found) > 1:
            raise InputError(f"{self.path}: has {len(found)} columns named {column}")
        return found[0]

    def unit(self, column: str) -> str:
        """The unit given below the column's name or in brackets after it, if any."""
        index = self.index(column)
        suffix = _UNIT_SUFFIX.search(self.columns[index])
        return (suffix[1] if suffix else self.units[index] if self.units else "").strip("()[] ")

    def text(self, column: str) -> list[str]:
        return [without_formula_guard(cell.strip()) for cell in self.cells[:, self.index(column)].tolist()]

    def numbers(self, columns: Sequence[str], allow_gaps: bool = False, allow_text: bool = False) -> Array:
        """Floats of shape (rows, len(columns)). Where allowed, gaps and cells of text come back as NaN."""
        values = np.empty((len(self), len(columns)), order="F")
        for position, column in enumerate(columns):
            values[:, position] = self._column_numbers(column, allow_text)
            if not allow_gaps and (gaps := np.flatnonzero(np.isnan(values[:, position]))).size:
                raise InputError(f"{self.place(gaps[0], column)}: a number is missing")
        return np.ascontiguousarray(values)

    def _column_numbers(self, column: str, allow_text: bool) -> Array:
        cells = self.cells[:, self.index(column)]
        # Most columns convert in one call. The others are read cell by cell below.
        mark = self._decimal_mark
        # NumPy would read the lot number 1_25 as 125, and take a point for a decimal mark in any file.
        if not any((np.strings.find(cells, sign) >= 0).any() for sign in ("_" if mark == "." else "_.")):
            try:
                plain = np.strings.replace(cells, ",", ".") if mark == "," else cells
                values = np.where(plain == "", "nan", plain).astype(float)
                if not np.isinf(values).any():
                    return values
            except ValueError:
                pass
        return np.array([self._number(cell, row, column, allow_text) for row, cell in enumerate(cells.tolist())])

    def _number(self, cell: str, row: int, column: str, allow_text: bool) -> float:
        text = _tidied(cell)
        if text.lower() in MISSING:
            return np.nan
        if self._decimal_mark is None and _EITHER_WAY.fullmatch(text):
            raise InputError(
                f"{self.place(row, column)}: '{cell}' could be a fraction or thousands; "
                "save the file with one kind of decimal mark and no thousands separators"
            )
        marks = [self._decimal_mark] if self._decimal_mark else ".,"
        for value in (_parse(text, mark) for mark in marks):
            if value is not None and np.isfinite(value):
                return value
        if allow_text:
            return np.nan
        raise InputError(f"{self.place(row, column)}: '{cell[:40]}' is not a number")

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the file's numbers prove, or None if they prove neither or both."""
        sample = self.cells[:: max(1, self.cells.size // 20_000)].ravel().tolist()
        marked = {_tidied(cell) for cell in sample if "," in cell or "." in cell}
        with_commas = [text for text in marked if "," in text and _is_number(text)]
        if not with_commas:
            return "."
        proven = {mark for mark, other in (".,", ",.") for text in marked if _only_with(text, mark, other)}
        # A workbook's true numbers always have points, whatever its cells of text have.
        if len(proven) == 1 and not (is_workbook(self.path) and proven == {","}):
            return proven.pop()
        return None

    @cached_property
    def _indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, column in enumerate(self.columns):
            indices.setdefault(_key(column), []).append(index)
        return indices


def read_table(path: Path, encoding: str = "utf-8", expected: Sequence[str] = ()) -> Table:
    """Read CSV, TSV or xlsx. Naming some `expected` columns makes the header certain to be found."""
    rows = read_rows(path, encoding)
    top = list(itertools.islice(rows, SAMPLE_LINES))
    if not top:
        raise InputError(f"{path}: is empty")
    start = _header_position([cells for _, cells in top], expected)
    (header_line, header), below = top[start], top[start + 1 :]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path}, line {header_line}: has more than {MAX_COLUMNS:,} columns")
    if _count_numbers(header) > _count_filled(header) / 2:
        raise InputError(f"{path}, line {header_line}: holds numbers where a row of column names should be")
    units = below.pop(0)[1] if _starts_with_units([cells for _, cells in below]) else []

    lines, blocks = [], []
    body = _full_rows(path, header, itertools.chain(below, rows))
    while block := list(itertools.islice(body, ROWS_PER_BLOCK)):
        lines += [line for line, _ in block]
        blocks.append(np.array([cells for _, cells in block], dtype=StringDType()))
        if len(lines) * len(header) > MAX_CELLS:
            raise InputError(f"{path}: has more than {MAX_CELLS:,} cells; split it")
    if not lines:
        raise InputError(f"{path}: has column names but no rows")
    names = [without_formula_guard(name.strip()) or f"column {index + 1}" for index, name in enumerate(header)]
    return Table(path, names, np.concatenate(blocks), lines, units and (units + [""] * len(header))[: len(header)])


def _header_position(rows: list[list[str]], expected: Sequence[str]) -> int:
    """Titles and notes above the header fill fewer cells than it does, or stand above another row of names."""
    wanted = set(map(_key, expected))
    matches = [len(wanted & set(map(_key, cells))) for cells in rows]
    if max(matches):
        return matches.index(max(matches))
    widest = max(map(_count_filled, rows))
    return next(index for index, cells in enumerate(rows) if _count_filled(cells) > 0.7 * widest)


def _starts_with_units(rows: list[list[str]]) -> bool:
    """Whether the first row has words, and hardly a number, where the next rows have numbers."""
    if len(rows) < 2:
        return False
    numeric = {index for cells in rows[1:6] for index, cell in enumerate(cells) if _is_number(_tidied(cell))}
    above = [cell for index, cell in enumerate(rows[0]) if index in numeric]
    words = [cell for cell in above if cell.strip().lower() not in MISSING - {"-"} and not _is_number(_tidied(cell))]
    # A piece whose readings all say 'Bad' has words there too, but opens with an id or a time, as the next row does.
    has_label = all(_LABEL.search(cells[0].strip()) for cells in rows[:2])
    return bool(words) and not has_label and _count_numbers([cell for cell in above if cell.strip() != "1"]) == 0


def _full_rows(path: Path, header: list[str], rows: Iterator[NumberedRow]) -> Iterator[NumberedRow]:
    """Rows cut or padded to the header's length. Comments, totals and repeats of the header are left out."""
    width = len(header)
    for line, cells in rows:
        is_comment = cells[0].startswith("#") and _count_filled(cells) == 1 < width
        if cells == header or is_comment or cells[0].strip(" :").lower() in SUMMARY_LABELS:
            continue
        if len(cells) > width and _count_filled(cells[width:]):
            raise InputError(
                f"{path}, line {line}: has {len(cells)} cells but the header has {width}; "
                "is a separator or a decimal comma in the wrong place?"
            )
        yield line, cells if len(cells) == width else (cells + [""] * width)[:width]


def _key(column: str) -> str:
    return re.sub(r"[\s_]+", "_", _UNIT_SUFFIX.sub("", column.strip()).casefold())


def _tidied(cell: str) -> str:
    if _SUPERSCRIPT.search(cell):
        return cell  # normalising would turn a power or a footnote mark into one more digit
    return _SPACED_THOUSANDS.sub("", unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-"))


def _parse(text: str, decimal_mark: str) -> float | None:
    thousands_mark = "," if decimal_mark == "." else "."
    if _GROUPED[decimal_mark].fullmatch(text):
        text = text.replace(thousands_mark, "")
    if thousands_mark in text:
        return None
    text = text.replace(decimal_mark, ".")
    return float(text) if _PLAIN.fullmatch(text) else None


def _only_with(text: str, mark: str, other: str) -> bool:
    return _parse(text, mark) is not None and _parse(text, other) is None


def _is_number(text: str) -> bool:
    return _parse(text, ".") is not None or _parse(text, ",") is not None


def _count_numbers(cells: list[str]) -> int:
    return sum(_is_number(_tidied(cell)) for cell in cells)


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
