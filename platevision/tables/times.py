"""Choosing the column that says when each row was made. docs/files.md has the rules."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.tables.reading import Table
from platevision.tables.time_columns import ROLLING, TimeColumn, time_columns
from platevision.tables.time_formats import DAY_S, HOUR_S, Datetimes, join_dates_and_times, seconds_of_day
from platevision.tables.time_order import counts_up, direction, direction_of_steps

MIN_STEPS = 4  # fewer may well go one way by chance
DAY_STARTS_H = (0, 1, 2, 3, 4, 5, 6, 7, 8, -1, -2, -3)  # a production day may turn with a shift
MIN_CLOCK_SPAN_S = 6 * HOUR_S  # minutes and seconds, read as hours and minutes, spread less


@dataclass(frozen=True, eq=False)
class Times:
    """Each row's time, and the names of the columns that it was read from."""

    columns: list[str]
    seconds: Array  # (rows,) since 1970, NaN for gaps

    def distinct_count(self) -> int:
        """How many different times there are. The more, the finer the column."""
        return len(np.unique(self.seconds[~np.isnan(self.seconds)]))


def read_times(
    table: Table, skipped: Collection[str] = (), event: Collection[str] = ROLLING, ids: Sequence[str] = ()
) -> Times | None:
    """Read when each row was made; None if the table does not say. Raises InputError if the order is ambiguous.

    A column with a plain name (`time`, or `roll_date` if `event` holds "roll") may stand in any order. Any other
    counts only if it is nearly monotonic. If it also has few different times, `ids` that count up outweigh it.
    """
    columns = time_columns(table, skipped, event)
    plain = [column for column in columns if column.has_plain_name]
    named_time = [column for column in plain if column.words == {"time"}]
    own = _plain_times(table, named_time, columns) or _plain_times(table, plain, columns)
    monotonic, errors = _monotonic_times(columns)
    reliable = [times for times in monotonic if times.distinct_count() >= min(MIN_STEPS + 1, len(table))]
    if own:
        # Another column may tell apart the rows of one day.
        near = [times for times in reliable if np.fmax.reduce(np.abs(times.seconds - own.seconds)) < 2 * DAY_S]
        return max([own, *(times for times in near if _sorts(times, own))], key=Times.distinct_count)
    if reliable:
        return _finest(table, reliable)
    if errors:
        raise errors[0]
    if monotonic and not counts_up(ids):
        return _finest(table, monotonic)
    for column in columns:
        _require_oldest_first(column)
    return None


def _plain_times(table: Table, plain: list[TimeColumn], columns: list[TimeColumn]) -> Times | None:
    """The finest times among the `plain` columns. All readings of one column must put the rows in the same order."""
    found = []
    for column in plain:
        readings = _readings(column, columns)
        orders = [np.argsort(times.seconds, kind="stable") for times in readings]
        for order in orders[1:]:
            if (moved_rows := orders[0][order != orders[0]]).size:
                cause = "could have the day or the month first, and the rows' order depends on it"
                raise column.error_at(int(moved_rows[0]), cause)
        found += readings[:1]
    return _finest(table, found) if found else None


def _monotonic_times(columns: list[TimeColumn]) -> tuple[list[Times], list[InputError]]:
    """The times of nearly monotonic columns with no plain name, and the errors of those named as times."""
    found, errors = [], []
    for column in (each for each in columns if not each.has_plain_name):
        try:
            found += [times for times in _readings(column, columns) if direction(times.seconds)][:1]
        except InputError as error:
            if column.is_named_as_time:
                errors.append(error)
    for times in found:  # made wholly monotonic, so that they move no row
        timed = ~np.isnan(times.seconds)
        times.seconds[timed] = np.sort(times.seconds[timed])[:: direction(times.seconds)]
    return found, errors


def _readings(column: TimeColumn, columns: list[TimeColumn]) -> list[Times]:
    """Each way to read the column's dates, shortest span first. Dates alone take times of day from another column."""
    readings, names, is_utc = column.date_readings(), column.names, column.is_utc
    if readings and not any(map(seconds_of_day, readings[0].values())):
        for clock in sorted(columns, key=lambda each: each.subject != column.subject):
            if clock is not column and (start_h := _day_start_h(column, readings[0], clock)) is not None:
                readings = [join_dates_and_times(dates, clock.times_of_day, start_h) for dates in readings]
                names, is_utc = names + clock.names, is_utc or clock.is_utc
                break
    found = [Times(names, column.unix_seconds(dates, is_utc)) for dates in readings]
    found = [times for times in found if times.distinct_count()]
    return sorted(found, key=lambda times: np.nanmax(times.seconds) - np.nanmin(times.seconds))


def _day_start_h(column: TimeColumn, dates: Datetimes, clock: TimeColumn) -> int | None:
    """The hour at which `column`'s date turns, if `clock` holds its times of day. None if those may be durations."""
    rows = [row for row in clock.times_of_day if row in dates]
    if not rows:
        return None
    days = np.array([dates[row].toordinal() for row in rows])
    clock_s = np.array([seconds_of_day(clock.times_of_day[row]) for row in rows])
    days_in_order = bool(direction(days)) or not np.ptp(days)
    # Under the true start of the day, the steps between rows of one day all go the same way.
    steps = {hour: np.diff((clock_s - hour * HOUR_S) % DAY_S)[np.diff(days) == 0] for hour in DAY_STARTS_H}
    reversals = {hour: min((each > 0).sum(), (each < 0).sum()) for hour, each in steps.items()}
    start_h = min(DAY_STARTS_H, key=reversals.__getitem__)
    if days_in_order and np.count_nonzero(steps[0]) >= MIN_STEPS and direction_of_steps(steps[start_h]):
        return start_h
    # The order proves nothing, so the names and the size of the values must.
    if not (column.has_plain_name and clock.has_plain_name) or clock_s.max() < HOUR_S:
        return None
    if not days_in_order or np.ptp(clock_s) >= MIN_CLOCK_SPAN_S or not reversals[0]:
        return 0
    if clock.subject == column.subject:
        raise InputError(
            f"{column.table.path}: column {clock.names[0]} is in no order, and could be a time of day or a duration; "
            "write the date and the time in one column, or end the name with the duration's unit, as in (min)"
        )
    return None


def _sorts(key: Times, other: Times) -> bool:
    """Whether sorting the rows by `key` leaves `other` constant, or rising in nearly every step."""
    order = np.argsort(key.seconds, kind="stable")[: np.isfinite(key.seconds).sum()]
    return other.distinct_count() == 1 or direction(other.seconds[order]) > 0


def _finest(table: Table, found: list[Times]) -> Times:
    """The times that tell most rows apart. Raises InputError if any of the others give another order."""
    finest = max(found, key=Times.distinct_count)
    for other in found:
        if not (_sorts(finest, other) or _sorts(other, finest)):
            raise InputError(
                f"{table.path}: columns {finest.columns[0]} and {other.columns[0]} put the rows in different orders; "
                "give the name time to the one that says when each was made"
            )
    return finest


def _require_oldest_first(column: TimeColumn) -> None:
    """Refuse a table whose times without dates show that it does not run oldest first. They cannot sort it."""
    numbers = column.numbers
    if column.times_of_day and numbers is None:
        steps = np.diff([seconds_of_day(each) for each in column.times_of_day.values()])
        steps = (steps + DAY_S / 2) % DAY_S - DAY_S / 2  # the shorter way, which may cross midnight
        way, step_count = direction_of_steps(steps), int(np.count_nonzero(steps))
        is_wrong = (way <= 0 and step_count > 0) if column.has_bare_name else (way < 0 and step_count >= MIN_STEPS)
    else:
        is_wrong = column.has_bare_name and numbers is not None and len(numbers) > MIN_STEPS and direction(numbers) < 0
    if is_wrong:
        raise InputError(
            f"{column.table.path}: column {column.names[0]} has no dates, and does not run oldest first; "
            "write times as in 2025-01-31 14:05, or rename it if it is a duration"
        )
