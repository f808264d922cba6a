"""The columns of a table that may hold dates or times of day, each read on its own."""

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
from platevision.tables import written_times
from platevision.tables.cell_numbers import is_number
from platevision.tables.reading import Table
from platevision.tables.time_order import direction
from platevision.tables.units import column_key, split_suffix, usual_spelling
from platevision.tables.written_times import Moments, UnreadableTimeError, has_date

ROLLING = ("roll", "rolled", "rolling", "\u8f67\u5236")
SAMPLE_ROWS = 20
MAX_SPAN_DAYS = 3650

_DATE_WORD = re.compile("date|datetime|timestamp|stamp|epoch|datum|zeitstempel|fecha|\u65e5\u671f")
_TIME_WORD = re.compile(f"{_DATE_WORD.pattern}|time|ts|dt|utc|zeit|uhrzeit|hour|hora|heure|\u65f6\u95f4|\u65f6\u523b")
_FILLER = re.compile("at|of|on|and|day|start|end|local|gmt|unix|iso|excel|serial|t|s|ms|us|ns")


@dataclass(frozen=True, eq=False)
class TimeColumn:
    table: Table
    indices: list[int]  # several, if the parts of a date or a time have columns of their own
    words: frozenset[str]  # of its name
    subject: frozenset[str]  # what it is the time of: nothing for `Date`, and `roll` for `roll_time`
    is_named_as_time: bool
    is_plain: bool  # named as the time of the row's own making
    pattern: str = "{}"  # puts the parts together

    @property
    def names(self) -> list[str]:
        return [self.table.columns[index] for index in self.indices]

    @property
    def is_utc(self) -> bool:
        heading = f"{self.names[0]} {self.table.unit(self.indices[0])}"
        return bool(re.search(r"(?<![a-z])(utc|gmt)(?![a-z]| ?[+-])", heading.lower()))

    @cached_property
    def values(self) -> Array | None:
        """Shape (rows,), if the column holds numbers."""
        return self.table.likely_numbers(self.indices[0]) if self._mostly(is_number) else None

    @cached_property
    def clocks(self) -> dict[int, time]:
        """The times of day by row, if the column holds those."""
        cells = {row: cell for row, cell in enumerate(self._cells) if cell}
        if self._is_duration or self._mostly(has_date):
            return {}
        if self.values is not None:
            return written_times.clocks_of_numbers(cells, self.values) if self.is_named_as_time else {}
        try:
            return written_times.clocks_of(cells) if self._mostly(written_times.is_clock) else {}
        except UnreadableTimeError as error:
            if self.is_plain and not self.subject:
                raise self.refusal(error.row, str(error)) from error
            return {}  # a duration, such as 45:10

    def dates(self) -> list[Moments]:
        """Every way to read the column as moments; none if it holds something else, such as durations."""
        with self._placed():
            if self._mostly(has_date):
                return written_times.readings_of_text([c if self.is_plain or has_date(c) else "" for c in self._cells])
            if self.values is None:
                if self._mostly(written_times.is_like_date):
                    raise UnreadableTimeError(self._cells.index(self._sample[0]), "is not a date")
                return []
            moments = None if self._may_be_measured(self.values) else written_times.moments_of_numbers(self.values)
            for row in (row for row, cell in enumerate(self._cells) if moments and cell and np.isnan(self.values[row])):
                raise UnreadableTimeError(row, "is not a number like the other times")
            return [moments] if moments else []

    def seconds(self, moments: Moments, is_utc: bool) -> Array:
        with self._placed():
            return written_times.seconds_since_1970(moments, UTC if is_utc else None)

    def refusal(self, row: int, cause: str) -> InputError:
        place = self.table.place(row, self.indices[0])
        return InputError(f"{place}: '{self._cells[row][:40]}' {cause}; write times as in 2025-01-31 14:05")

    @cached_property
    def _cells(self) -> list[str]:
        """A cell with no digit, such as 'Bad', is a gap."""
        cells = (self.pattern.format(*parts) for parts in zip(*map(self.table.text, self.indices), strict=True))
        return [" ".join(cell.split()) if re.search(r"\d", cell) else "" for cell in cells]

    @cached_property
    def _sample(self) -> list[str]:
        filled = [cell for cell in self._cells if cell]
        return filled[:: max(1, len(filled) // SAMPLE_ROWS)]

    @property
    def _is_duration(self) -> bool:
        units = {usual_spelling(self.table.unit(self.indices[0])), split_suffix(self.names[0])[1]}
        return bool(units & {"ms", "s", "min", "h", "mm:ss", "min:s"})

    def _mostly(self, test: Callable[[str], bool]) -> bool:
        return sum(map(test, self._sample)) > len(self._sample) / 2

    def _may_be_measured(self, values: Array) -> bool:
        """A pass of 45,000 ms has the size of a spreadsheet's date."""
        given = values[values > 0]
        if not len(given) or np.median(given) > written_times.SPREADSHEET_DAYS[1]:
            return False
        is_like_moments = (given != given.round()).any() and np.ptp(np.percentile(given, [5, 95])) < MAX_SPAN_DAYS
        return self._is_duration or not (is_like_moments or any(map(_DATE_WORD.fullmatch, self.words)))

    @contextmanager
    def _placed(self) -> Iterator[None]:
        try:
            yield
        except UnreadableTimeError as error:
            raise self.refusal(error.row, str(error)) from error


def time_columns(table: Table, skipped: Collection[str], event: Collection[str]) -> list[TimeColumn]:
    """Those that are named as times, or whose text is dates or times of day."""
    columns = {index: _column(table, index, event) for index, name in enumerate(table.columns) if name not in skipped}
    keys = {column_key(table.columns[index]): index for index in columns}
    found = []
    for word, parts, gap, least in (("date", "year month day", "-", 3), ("hour", "hour minute second", ":", 1)):
        indices = [keys[part] for part in takewhile(keys.__contains__, parts.split())]
        if len(indices) >= least and columns[indices[0]].values is not None:
            pattern = gap.join(["{:0>2}"] * len(indices)) + (":00" if len(indices) == 1 else "")
            found.append(TimeColumn(table, indices, frozenset({word}), frozenset(), True, True, pattern))
            columns = {index: column for index, column in columns.items() if index not in indices}
    return found + [column for index, column in columns.items() if column.is_named_as_time or _is_written(table, index)]


def holds_times(table: Table, name: str, numbers: Array) -> bool:
    """Whether a column is dates or a clock, of any event. 'Time' alone proves nothing: a blowing time is measured."""
    index = table.index(name)
    column = _column(table, index, ())
    if not len(numbers):
        return _is_written(table, index)
    runs_on = len(numbers) >= SAMPLE_ROWS and bool(direction(numbers))
    signs = runs_on + column.is_named_as_time + written_times.has_size_of_dates(numbers)
    return signs >= 2 or bool(_DATE_WORD.fullmatch(column_key(name).split("_")[-1]))


def _column(table: Table, index: int, event: Collection[str]) -> TimeColumn:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?=\u65f6\u95f4|\u65e5\u671f)", " ", table.columns[index])  # as in RolledAt
    words = re.findall(r"[^\W\d_]+", column_key(spaced))
    subject = frozenset(word for word in words if not (_TIME_WORD.fullmatch(word) or _FILLER.fullmatch(word)))
    is_named = any(map(_TIME_WORD.fullmatch, words)) or words[-1:] == ["at"]
    is_plain = subject <= set(event) and (is_named or (bool(subject) and _is_written(table, index)))
    return TimeColumn(table, [index], frozenset(words), subject, is_named, is_plain)


def _is_written(table: Table, index: int) -> bool:
    """With no hint from the name, a code such as 12-3-45 is not taken for a date."""
    sample = table.cells[:: max(1, len(table) // SAMPLE_ROWS), index].tolist()
    return any(re.search(r"\d:\d\d", cell) or (re.search(r"\d{4}", cell) and has_date(cell)) for cell in sample)
