"""One reader for every table, as Excel and plant historians save them. docs/files.md has the rules."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.dtypes import StringDType

from platevision.core.arrays import Array
from platevision.core.errors import InputError, errors_at, refused_as
from platevision.tables.cell_numbers import AMBIGUOUS_NUMBER, MISSING, normalised, parse_number, possible_marks
from platevision.tables.layout import Layout, choose_sheet, find_layout
from platevision.tables.rows import MAX_BYTES, RawSheet, without_formula_guard
from platevision.tables.totals import summary_label, summary_rows
from platevision.tables.units import column_key, split_suffix, unit_in_brackets, usual_spelling

MAX_CELLS = 200_000_000
CELLS_PER_BLOCK = 200_000
SAMPLE_CELLS = 20_000
MIN_SAMPLE_WIDTH = 50  # keeps the sample short where columns are read one by one

Column = str | int  # a name, or a position for a column whose name is repeated


class MarkEvidence(NamedTuple):
    """What one number with a point or a comma shows about the file's decimal mark."""

    proven: str  # the only decimal mark that it can have, or ""
    has_comma: bool


@dataclass(frozen=True, eq=False)
class Table:
    """A table that has been read, with its cells as text.

    Columns are found whatever their letter case, spacing or trailing '(unit)'.
    """

    path: Path
    columns: list[str]
    cells: Array  # (rows, columns)
    lines: list[int]  # where each row stands in the file
    units: list[list[str]]  # the rows of units
    separator: str | None  # None in a workbook
    number_columns: tuple[int, ...] = ()  # see `with_numbers_in`

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self._indices

    def place(self, row: int, column: Column | None = None) -> str:
        """Where a cell stands, to open an error message with."""
        name = self.columns[column] if isinstance(column, int) else column
        return f"{self.path}, line {self.lines[row]}" + (f", column {name}" if name else "")

    def indices(self, column: str) -> list[int]:
        """The position of every column of this name: of those spelt exactly so, if there are any."""
        found = self._indices.get(column_key(column), [])
        return [index for index in found if self.columns[index] == column] or found

    def index(self, column: Column) -> int:
        """The position of a column. Raises InputError if no column, or more than one, has this name."""
        if isinstance(column, int):
            return column
        if not (found := self.indices(column)):
            raise self.missing(column)
        if len(found) > 1:
            raise InputError(f"{self.path}: has {len(found)} columns named {column}")
        return found[0]

    def missing(self, column: str) -> InputError:
        """The error for a column that is not there, which lists the first of those that are."""
        shown = ", ".join(self.columns[:12]) + (", ..." if len(self.columns) > 12 else "")
        return InputError(f"{self.path}: has no column {column}; its columns are {shown}")

    def unit(self, column: Column) -> str:
        """The unit in brackets after the column's name or in a row of units; all of them, if they differ."""
        index = self.index(column)
        in_rows = (row[index].strip("()[] ") for row in self.units if index < len(row))
        stated = [unit_in_brackets(self.columns[index]), *in_rows]
        return ", ".join({usual_spelling(unit): unit for unit in stated if usual_spelling(unit)}.values())

    def text(self, column: Column) -> list[str]:
        """A column's cells, without surrounding spaces or the quote that `write_table` puts before a formula."""
        return [without_formula_guard(cell.strip()) for cell in self.cells[:, self.index(column)].tolist()]

    def with_numbers_in(self, names: Iterable[str]) -> Self:
        """A copy that knows which columns the command reads as numbers. Together they settle the decimal mark.

        No other column has a say: the material number 1.0038 and the point 1.1 only look like fractions.
        """
        stems = {split_suffix(name)[0] for name in names}
        chosen = (index for index, column in enumerate(self.columns) if split_suffix(column)[0] in stems)
        return replace(self, number_columns=tuple(chosen))

    def numbers(self, columns: Sequence[Column], allow_gaps: bool = False, allow_text: bool = False) -> Array:
        """Read columns as floats (rows, columns). Gaps and text are NaN where allowed, and else raise InputError."""
        values = np.empty((len(self), len(columns)), order="F")
        others = set(map(self.index, columns)) - set(self.number_columns)
        mark = self._decimal_mark(self._marks_of_number_columns | self._marks(others))
        for position, column in enumerate(columns):
            values[:, position] = self._column_numbers(column, mark, allow_text)
            if not allow_gaps and (gaps := np.flatnonzero(np.isnan(values[:, position]))).size:
                raise InputError(f"{self.place(gaps[0], column)}: a number is missing{self._summary_hint(gaps[0])}")
        return np.ascontiguousarray(values)

    def likely_numbers(self, column: Column) -> Array:
        """Read a column as floats (rows,) with a guessed decimal mark, and NaN for gaps and text.

        It refuses nothing, so use it only to tell what a column is.
        """
        mark = self._decimal_mark(self._marks([self.index(column)])) or self._mark_of_all_columns or "."
        return self._column_numbers(column, mark, allow_text=True)

    @cached_property
    def columns_by_stem(self) -> dict[str, list[str]]:
        """The names by their keys, without any unit that ends them."""
        groups: dict[str, list[str]] = {}
        for column in self.columns:
            groups.setdefault(split_suffix(column)[0], []).append(column)
        return groups

    def _column_numbers(self, column: Column, mark: str | None, allow_text: bool) -> Array:
        cells = self.cells[:, self.index(column)]
        # Most columns convert in one call. The others are read cell by cell below.
        # NumPy would read the lot number 1_25 as 125, and take a point for a decimal mark in any file.
        if not any((np.strings.find(cells, sign) >= 0).any() for sign in ("_" if mark == "." else "_.")):
            try:
                plain = np.strings.replace(cells, ",", ".") if mark == "," else cells
                gaps = plain == ""
                values = (np.where(gaps, "nan", plain) if gaps.any() else plain).astype(float)
                if not np.isinf(values).any():
                    return values
            except ValueError:
                pass
        return np.array([self._number(cell, row, column, mark, allow_text) for row, cell in enumerate(cells.tolist())])

    def _number(self, cell: str, row: int, column: Column, mark: str | None, allow_text: bool) -> float:
        text = normalised(cell)
        if text.lower() in MISSING:
            return np.nan
        if mark is None and AMBIGUOUS_NUMBER.fullmatch(text):
            raise InputError(
                f"{self.place(row, column)}: '{cell}' could be a fraction or thousands; "
                "save the file with one kind of decimal mark and no thousands separators, or as a workbook"
            )
        for value in (parse_number(text, each) for each in mark or ".,"):
            if value is not None and np.isfinite(value):
                return value
        if allow_text:
            return np.nan
        raise InputError(f"{self.place(row, column)}: '{cell[:40]}' is not a number{self._summary_hint(row)}")

    def _summary_hint(self, row: int) -> str:
        if not (label := summary_label(self.cells[row].tolist())):
            return ""
        return f"; the row is labelled '{label}', but is not the sum or mean of the others: delete it if it is no data"

    def _decimal_mark(self, marks: set[MarkEvidence]) -> str | None:
        """The mark that these numbers prove, or None if they prove neither or both."""
        # Numbers between commas, and a workbook's true numbers, have points. Between semicolons, 2.065 may be 2065.
        if self.separator in (",", None) and not any(each.has_comma for each in marks):
            return "."
        proven = {each.proven for each in marks if each.proven}
        return proven.pop() if len(proven) == 1 and (self.separator or proven == {"."}) else None

    def _marks(self, indices: Collection[int]) -> set[MarkEvidence]:
        """What the numbers of these columns show: those of a sample of rows, if that proves a mark."""
        step = max(1, len(self) * max(len(indices), MIN_SAMPLE_WIDTH) // SAMPLE_CELLS)
        marks = _marks_in(self.cells[::step, index] for index in indices)
        return marks if any(each.proven for each in marks) else _marks_in(self.cells[:, index] for index in indices)

    @cached_property
    def _marks_of_number_columns(self) -> set[MarkEvidence]:
        return self._marks(self.number_columns)

    @cached_property
    def _mark_of_all_columns(self) -> str | None:
        return self._decimal_mark(self._marks(range(len(self.columns))))

    @cached_property
    def _indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, column in enumerate(self.columns):
            indices.setdefault(column_key(column), []).append(index)
        return indices


def read_table(
    path: Path,
    encoding: str = "utf-8",
    expected: Sequence[str] = (),
    sheet: str | None = None,
    sheet_option: str = "--sheet",
) -> Table:
    """Read CSV, TSV or a workbook, and log each row that is passed over.

    Naming some `expected` columns makes the sheet and the header certain to be found. Where several sheets fit, the
    error asks for `sheet_option`.
    """
    too_large = f"{path}: is too large for this computer's free memory; split it"
    with errors_at(path, OSError), refused_as(too_large, MemoryError):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_BYTES // 10**9} GB")
        source = choose_sheet(path, encoding, expected, sheet, sheet_option)
        layout = find_layout(path, source, expected)
        table = _without_summaries(_read_cells(source, layout), layout)
    layout.log_skipped()
    if not len(table):
        raise InputError(f"{path}: has column names but no rows")
    return table


def _read_cells(source: RawSheet, layout: Layout) -> Table:
    path, width = layout.path, len(layout.header)
    if source.max_rows * width > MAX_CELLS:
        raise InputError(
            f"{path}: {source.max_rows:,} rows of {width:,} columns are more than {MAX_CELLS:,} cells; split it"
        )
    cells = np.empty((source.max_rows, width), dtype=StringDType())
    lines: list[int] = []
    rows = layout.data_rows()
    while block := list(itertools.islice(rows, CELLS_PER_BLOCK // width)):
        if len(lines) + len(block) > source.max_rows:
            raise InputError(f"{path}: grew while it was being read; try again when it is complete")
        longest = max(len(row) for _, row in block)
        cells[len(lines) : len(lines) + len(block), :longest] = [row + [""] * (longest - len(row)) for _, row in block]
        lines += [line for line, _ in block]
    names = [without_formula_guard(name.strip()) or f"column {index + 1}" for index, name in enumerate(layout.header)]
    return Table(path, names, cells[: len(lines)], lines, layout.units, source.separator)


def _without_summaries(table: Table, layout: Layout) -> Table:
    if not (rows := summary_rows(table.cells, table.likely_numbers)):
        return table
    for row in rows:
        layout.skip(table.lines[row], "a total or mean of other rows")
    return replace(table, cells=np.delete(table.cells, rows, axis=0), lines=np.delete(table.lines, rows).tolist())


def _marks_in(columns: Iterable[Array]) -> set[MarkEvidence]:
    marked = (column[(np.strings.find(column, ".") >= 0) | (np.strings.find(column, ",") >= 0)] for column in columns)
    possible = {cell: possible_marks(cell) for cell in {cell for column in marked for cell in column.tolist()}}
    return {
        MarkEvidence(min(marks) if len(marks) == 1 else "", "," in cell) for cell, marks in possible.items() if marks
    }
