"""Which sheet holds a table, and which of its rows are names, units and data."""

import fnmatch
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from platevision.core.errors import InputError
from platevision.tables.cell_numbers import MISSING, count_filled, is_number
from platevision.tables.rows import SAMPLE_LINES, NumberedRow, RawSheet, is_workbook, read_text_sheet
from platevision.tables.units import MM_PER_UNIT, column_key, folded, is_unit, split_suffix, usual_spelling

MAX_COLUMNS = 16_384
MIN_FITTING_SHARE = 0.5  # of the expected columns: a sheet with a misspelt name must not lose to another unasked

_UNITS_LABEL = re.compile(r"\W*((eng\w*\W*)?units?|uom|einheit(en)?|\u5355\u4f4d)\W*", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass
class Layout:
    """A table's header and units, and an iterator over the rows below them.

    `skipped_lines` holds line numbers by reason, and grows as `data_rows` is read.
    """

    path: Path
    header: list[str]
    units: list[list[str]]  # each row that states any
    below: Iterator[NumberedRow]
    skipped_lines: dict[str, list[int]] = field(default_factory=dict)

    def skip(self, line: int, reason: str) -> None:
        """Record that a line is not data, and why."""
        self.skipped_lines.setdefault(reason, []).append(line)

    def data_rows(self) -> Iterator[NumberedRow]:
        """Yield the rows of data, cut to the header's width. Comments and repeats of the header are skipped."""
        width, keys = len(self.header), set(map(column_key, self.header)) - {""}
        for line, cells in self.below:
            if cells in (self.header, *self.units):
                self.skip(line, "the column names or units again")
            elif cells[0].startswith("#") and count_filled(cells) == 1 < width:
                self.skip(line, "a comment")
            elif count_filled(cells[width:]):
                raise InputError(
                    f"{self.path}, line {line}: has {len(cells)} cells but the header has {width}; "
                    "is a separator or a decimal comma in the wrong place?"
                )
            elif _has_names(cells, keys) or (self.units and not any(map(is_number, cells)) and _has_units(cells)):
                raise InputError(
                    f"{self.path}, line {line}: starts a table with other columns or units; split the file"
                )
            else:
                yield line, cells[:width]

    def log_skipped(self) -> None:
        """Log a warning for each reason for which lines were skipped."""
        for reason, lines in self.skipped_lines.items():
            log.warning("note: %s: passed over %s (%s)", self.path, named_lines(lines), reason)


def named_lines(lines: Iterable[int]) -> str:
    """List line numbers for a message, with runs as ranges: 'lines 2, 7-9'."""
    numbers = sorted(lines)
    runs = [[line for _, line in run] for _, run in itertools.groupby(enumerate(numbers), lambda at: at[1] - at[0])]
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"line{'s' if len(numbers) > 1 else ''} {listed}"


def choose_sheet(path: Path, encoding: str, expected: Sequence[str], name: str | None, option: str) -> RawSheet:
    """Open the sheet called `name`, or else the only one with at least half of the `expected` columns.

    A text file, or a workbook with one filled sheet, needs no choice. `option` is how the user would name a sheet.
    """
    if not is_workbook(path):
        if name is not None:
            raise InputError(f"{path}: is not a workbook, so it has no sheet '{name}'; leave out {option}")
        return read_text_sheet(path, encoding)
    from platevision.tables.workbooks import read_sheets

    names, fitting, chosen = [], [], None
    for sheet in read_sheets(path, name):
        names.append(sheet.name)
        if _fits(sheet, expected):
            fitting.append(sheet.name)
        if chosen is None or fitting == [sheet.name]:
            chosen = sheet
    if chosen is None:
        raise InputError(f"{path}: is empty")
    if len(names) > 1:
        if len(fitting) != 1:
            cause = "several sheets fit" if fitting else f"no sheet has the columns {', '.join(expected[:6])}"
            raise InputError(f"{path}: {cause}; name one with {option}: {', '.join(map(repr, fitting or names))}")
        log.warning("note: %s: read the sheet '%s', the only one with the columns needed", path, chosen.name)
    return chosen


def find_layout(path: Path, sheet: RawSheet, expected: Sequence[str]) -> Layout:
    """Find the header and any rows of units among a sheet's first rows. `expected` names help to find the header."""
    rows = sheet.rows()
    top = list(itertools.islice(rows, SAMPLE_LINES))
    if not top:
        raise InputError(f"{path}: is empty")
    start = _header_position(top, expected)
    above, (header_line, header), below = top[:start], top[start], top[start + 1 :]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path}, line {header_line}: has more than {MAX_COLUMNS:,} columns")
    for line, cells in top[: start + 1]:
        if sum(map(is_number, cells)) > max(count_filled(header), count_filled(cells)) / 2:
            raise InputError(f"{path}, line {line}: holds numbers where a row of column names should be")
    # Only a row with nothing in it but units is taken for them. Any other is data, and is read or refused as such.
    leading = list(itertools.takewhile(lambda row: _is_units_row(row[1]), below))
    units = leading or [row for row in below[1:2] if _is_units_row(row[1])]
    below = [row for row in below if row not in units]
    if len(below) > 1 and not below[0][1][0].startswith("#"):
        _refuse_unknown_units(path, *below[:2])
    stated = {line: cells for line, row in above if any(cells := _units_above(path, line, row, header))} | dict(units)
    layout = Layout(path, header, list(stated.values()), itertools.chain(below, rows))
    for line, _ in (row for row in above if row[0] not in stated):
        layout.skip(line, "above the column names")
    for line in stated:
        layout.skip(line, "taken as the columns' units")
    return layout


def _fits(sheet: RawSheet, expected: Sequence[str]) -> bool:
    top = list(itertools.islice(sheet.rows(), SAMPLE_LINES))
    if not top:
        return False
    header = top[_header_position(top, expected)][1]
    stems, keys = _stems(header), [column_key(cell) for cell in header]
    found = [_stems([name]) <= stems or bool(fnmatch.filter(keys, folded(name.strip()))) for name in expected]
    return sum(found) >= MIN_FITTING_SHARE * len(found)


def _header_position(top: list[NumberedRow], expected: Sequence[str]) -> int:
    """The index of the row with most of the expected names, or else of the first that is nearly the widest."""
    wanted = _stems(expected)
    matches = [(len(wanted & _stems(cells)), count_filled(cells)) for _, cells in top]  # a title may be a name too
    if max(matches)[0]:
        return matches.index(max(matches))
    # Titles and notes fill fewer cells than the header.
    widest = max(count_filled(cells) for _, cells in top)
    wide = [index for index, (_, cells) in enumerate(top) if count_filled(cells) > 0.7 * widest]
    return wide[0]


def _stems(names: Iterable[str]) -> set[str]:
    return {split_suffix(name)[0] for name in names if name.strip()}


def _has_names(cells: list[str], keys: set[str]) -> bool:
    return column_key(cells[0]) in keys and len(keys & set(map(column_key, cells))) > max(1, len(keys) / 2)


def _units_above(path: Path, line: int, cells: list[str], header: list[str]) -> list[str]:
    """Each column's unit in a row above the names: all the cells of a row of units, else only known units."""
    label, *others = (cell.strip() for cell in cells)
    is_labelled = bool(_UNITS_LABEL.fullmatch(label))
    is_note = bool(label) and count_filled(cells) <= 2  # a title, or a key with its value
    if is_labelled or (_has_units(cells) and not is_note):
        stated = ["" if is_labelled else label, *others]
    else:
        # A letter on its own is more likely a grade or a crew.
        stated = [cell if is_unit(cell) and (len(cell) > 1 or cell in 'm"') else "" for cell in (label, *others)]
    if is_note and len(header) > 2 and any(usual_spelling(cell) in MM_PER_UNIT.keys() - {"mm"} for cell in stated[:2]):
        raise InputError(
            f"{path}, line {line}: states a unit that could be meant for one column or for all; "
            "put it in brackets after each column's name"
        )
    return stated


def _is_units_row(cells: list[str]) -> bool:
    """Whether the row has units, or else nothing but dashes, which say that a column has none."""
    return _has_units(cells) or not any(usual_spelling(cell) or is_number(cell) for cell in cells)


def _has_units(cells: list[str]) -> bool:
    """Whether the row has no reading, id or time, and known units in a third of its cells or more."""
    words = [cell.strip() for cell in cells if usual_spelling(cell)]
    if not words or any(map(is_number, words)) or re.search(r"\d\d", cells[0]):
        return False
    known = [word for word in words if is_unit(word) or word.startswith(("(", "["))]
    if all(len(word) == 1 and word.isalpha() for word in known):
        return known == words  # a letter among other words is more likely a grade or a crew
    return 3 * len(known) >= len(words)


def _refuse_unknown_units(path: Path, first: NumberedRow, second: NumberedRow) -> None:
    """Words above numbers, in a row with no id or time, may be units. As data, they would leave those unread."""
    pairs = zip(first[1], second[1], strict=False)
    words = [word for word, below in pairs if is_number(below) and word.strip().lower() not in MISSING]
    if words and not re.search(r"\d\d", " ".join(first[1])) and not any(map(is_number, first[1])):
        raise InputError(
            f"{path}, line {first[0]}: '{words[-1][:40]}' is not a number or a known unit; "
            "put units in brackets, or delete the row"
        )
