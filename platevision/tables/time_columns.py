"""Finding the columns of a table that may hold dates or times of day, and reading each on its own."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, time
from functools import cached_property
from itertools import takewhile

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.tables import time_formats
from platevision.tables.cell_numbers import is_number
from platevision.tables.reading import Table
from platevision.tables.time_formats import Datetimes, UnreadableTimeError, has_date
from platevision.tables.time_order import direction
from platevision.tables.units import column_key, split_suffix, usual_spelling

ROLLING = ("roll", "rolled", "rolling", "\u8f67\u5236")  # the words for the event that makes a piece
SAMPLE_ROWS = 20
MAX_SPAN_DAYS = 3650

_DATE_WORD = re.compile("date|datetime|timestamp|stamp|epoch|datum|zeitstempel|fecha|\u65e5\u671f")
_TIME_WORD = re.compile(f"{_DATE_WORD.pattern}|time|ts|dt|utc|zeit|uhrzeit|hour|hora|heure|\u65f6\u95f4|\u65f6\u523b")
_FILLER = re.compile("at|of|on|and|day|start|end|local|gmt|unix|iso|excel|serial|t|s|ms|us|ns")


@dataclass(frozen=True, eq=False)
class TimeColumn:
    """A column that may hold dates or times of day, with what its name says about it."""

    table: Table
    indices: list[int]  # several, if the parts of a date or a time have columns of their own
    words: frozenset[str]  # of its name
    subject: frozenset[str]  # what it is the time of: nothing for `Date`, and `roll` for `roll_time`
    is_named_as_time: bool
    has_plain_name: bool  # it names the row's own event or none, unlike `due_date`
    pattern: str = "{}"  # puts the parts together

    @property
    def names(self) -> list[str]:
        """The heading of each of its parts."""
        return [self.table.columns[index] for index in self.indices]

    @property
    def has_bare_name(self) -> bool:
        """Whether the name says only that this is a time, as `Time` does and `roll_time` does not."""
        return self.has_plain_name and not self.subject

    @property
    def is_utc(self) -> bool:
        """Whether the name or the unit says UTC or GMT, with no offset."""
        heading = f"{self.names[0]} {self.table.unit(self.indices[0])}"
        return bool(re.search(r"(?<![a-z])(utc|gmt)(?![a-z]| ?[+-])", heading.lower()))

    @cached_property
    def numbers(self) -> Array | None:
        """The cells as numbers (rows,), with NaN for gaps and text. None if most are not numbers."""
        return self.table.likely_numbers(self.indices[0]) if self._mostly(is_number) else None

    @cached_property
    def times_of_day(self) -> dict[int, time]:
        """The times of day by row. Empty if the column holds dates, durations or anything else."""
        if self._has_duration_unit or self._mostly(has_date):
            return {}
        if self.numbers is not None:
            return time_formats.parse_time_numbers(self._cells, self.numbers) if self.is_named_as_time else {}
        try:
            return time_formats.parse_times_of_day(self._cells) if self._mostly(time_formats.is_time_of_day) else {}
        except UnreadableTimeError as error:
            if self.has_bare_name:
                raise self.error_at(error.row, str(error)) from error
            return {}  # a duration, such as 45:10

    def date_readings(self) -> list[Datetimes]:
        """Every way to read the column as dates; none if it holds something else, such as durations."""
        with self._naming_bad_cells():
            if self._mostly(has_date):
                cells = {row: cell for row, cell in self._cells.items() if self.has_plain_name or has_date(cell)}
                return time_formats.parse_dates(cells)
            if self.numbers is None:
                if self._mostly(time_formats.looks_like_date):
                    raise UnreadableTimeError(min(self._cells), "is not a date")
                return []
            if self._may_be_measurements(self.numbers) or not (dates := time_formats.parse_date_numbers(self.numbers)):
                return []
            if text_rows := [row for row in self._cells if np.isnan(self.numbers[row])]:
                raise UnreadableTimeError(text_rows[0], "is not a number like the other times")
            return [dates]

    def unix_seconds(self, dates: Datetimes, is_utc: bool) -> Array:
        """One reading of this column as seconds since 1970, (rows,), with NaN for gaps."""
        with self._naming_bad_cells():
            return time_formats.unix_seconds(dates, len(self.table), UTC if is_utc else None)

    def error_at(self, row: int, cause: str) -> InputError:
        """The error for one cell, with its file, line, column and text."""
        place = self.table.place(row, self.indices[0])
        return InputError(f"{place}: '{self._cells.get(row, '')[:40]}' {cause}; write times as in 2025-01-31 14:05")

    @cached_property
    def _cells(self) -> dict[int, str]:
        """The text by row, without gaps. A cell with no digit, such as 'Bad', is a gap."""
        cells = (self.pattern.format(*parts) for parts in zip(*map(self.table.text, self.indices), strict=True))
        return {row: " ".join(cell.split()) for row, cell in enumerate(cells) if re.search(r"\d", cell)}

    @property
    def _has_duration_unit(self) -> bool:
        units = {usual_spelling(self.table.unit(self.indices[0])), split_suffix(self.names[0])[1]}
        return bool(units & {"ms", "s", "min", "h", "mm:ss", "min:s"})

    def _mostly(self, test: Callable[[str], bool]) -> bool:
        """Whether over half of an evenly spaced sample of the cells pass `test`."""
        sample = list(self._cells.values())[:: max(1, len(self._cells) // SAMPLE_ROWS)]
        return sum(map(test, sample)) > len(sample) / 2

    def _may_be_measurements(self, numbers: Array) -> bool:
        """Whether numbers as small as a spreadsheet's dates may be something else, such as a pass of 45,000 ms."""
        given = numbers[numbers > 0]
        if not len(given) or np.median(given) > time_formats.SPREADSHEET_DAYS[1]:
            return False
        are_like_dates = (given != given.round()).any() and np.ptp(np.percentile(given, [5, 95])) < MAX_SPAN_DAYS
        return self._has_duration_unit or not (are_like_dates or any(map(_DATE_WORD.fullmatch, self.words)))

    @contextmanager
    def _naming_bad_cells(self) -> Iterator[None]:
        try:
            yield
        except UnreadableTimeError as error:
            raise self.error_at(error.row, str(error)) from error


def time_columns(table: Table, skipped: Collection[str], event: Collection[str]) -> list[TimeColumn]:
    """Find the columns that are named as times, or whose text is dates or times of day.

    `Year`, `Month` and `Day` count as one column, and so do `Hour`, `Minute` and `Second`.
    """
    columns = {index: _column(table, index, event) for index, name in enumerate(table.columns) if name not in skipped}
    keys = {column_key(table.columns[index]): index for index in columns}
    joined = []
    for word, parts, joint, min_parts in (("date", "year month day", "-", 3), ("hour", "hour minute second", ":", 1)):
        indices = [keys[part] for part in takewhile(keys.__contains__, parts.split())]
        if len(indices) >= min_parts and columns[indices[0]].numbers is not None:
            pattern = joint.join(["{:0>2}"] * len(indices)) + (":00" if len(indices) == 1 else "")
            joined.append(TimeColumn(table, indices, frozenset({word}), frozenset(), True, True, pattern))
            columns = {index: column for index, column in columns.items() if index not in indices}
    return joined + [each for index, each in columns.items() if each.is_named_as_time or _has_time_text(table, index)]


def holds_times(table: Table, name: str, numbers: Array) -> bool:
    """Whether a column holds dates or clock times, of any event. `numbers` are its values; none for a column of text.

    The word 'time' alone proves nothing: a blowing time is a measurement.
    """
    index = table.index(name)
    if not len(numbers):
        return _has_time_text(table, index)
    is_monotonic = len(numbers) >= SAMPLE_ROWS and bool(direction(numbers))
    signs = is_monotonic + _column(table, index, ()).is_named_as_time + time_formats.in_range_of_dates(numbers)
    return signs >= 2 or bool(_DATE_WORD.fullmatch(column_key(name).split("_")[-1]))


def _column(table: Table, index: int, event: Collection[str]) -> TimeColumn:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?=\u65f6\u95f4|\u65e5\u671f)", " ", table.columns[index])  # as in RolledAt
    words = re.findall(r"[^\W\d_]+", column_key(spaced))
    subject = frozenset(word for word in words if not (_TIME_WORD.fullmatch(word) or _FILLER.fullmatch(word)))
    is_named = any(map(_TIME_WORD.fullmatch, words)) or words[-1:] == ["at"]
    is_plain = subject <= set(event) and (is_named or (bool(subject) and _has_time_text(table, index)))
    return TimeColumn(table, [index], frozenset(words), subject, is_named, is_plain)


def _has_time_text(table: Table, index: int) -> bool:
    """Whether a sampled cell has a time of day, or a date with four digits in a row: 12-3-45 may be a code."""
    sample = table.cells[:: max(1, len(table) // SAMPLE_ROWS), index].tolist()
    return any(re.search(r"\d:\d\d", cell) or (re.search(r"\d{4}", cell) and has_date(cell)) for cell in sample)
