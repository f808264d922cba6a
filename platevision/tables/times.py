"""Finding when each row was made. docs/files.md has the rules."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.tables.reading import Table
from platevision.tables.time_columns import ROLLING, TimeColumn, time_columns
from platevision.tables.time_order import counts_up, direction
from platevision.tables.written_times import DAY_S, HOUR_S, Moments, on_their_days, seconds_of_day

MIN_STEPS = 4  # fewer may well go one way by chance
DAY_STARTS_H = (0, 1, 2, 3, 4, 5, 6, 7, 8, -1, -2, -3)  # a production day may turn with a shift
MIN_CLOCK_SPAN_S = 6 * HOUR_S  # minutes and seconds, read as hours and minutes, spread less


@dataclass(frozen=True, eq=False)
class Times:
    columns: list[str]
    seconds: Array  # (rows,) since 1970, NaN for gaps

    @property
    def steps(self) -> int:
        return len(np.unique(self.seconds[~np.isnan(self.seconds)])) - 1


def read_times(
    table: Table, skipped: Collection[str] = (), event: Collection[str] = ROLLING, ids: Sequence[str] = ()
) -> Times | None:
    """When each row was made; None if the table does not say. `event` holds the words for the making of a row."""
    columns = time_columns(table, skipped, event)
    plain = [column for column in columns if column.is_plain]
    own = _sorting(table, [each for each in plain if each.words == {"time"}], columns) or _sorting(
        table, plain, columns
    )
    running, unreadable = [], []
    for column in (column for column in columns if not column.is_plain):
        try:
            running += _running(column, columns)
        except InputError as error:
            unreadable += [error] if column.is_named_as_time else []
    proven = [times for times in running if times.steps >= min(MIN_STEPS, len(table) - 1)]
    if own:
        # Another column may tell apart the rows of one day.
        near = [times for times in proven if np.fmax.reduce(np.abs(times.seconds - own.seconds)) < 2 * DAY_S]
        return max([own, *(times for times in near if _agree(times, own))], key=lambda times: times.steps)
    if unreadable and not proven:
        raise unreadable[0]
    if found := _finest(table, proven or ([] if counts_up(ids) else running)):
        return found
    for column in columns:
        _require_file_order(table, column)
    return None


def _sorting(table: Table, plain: list[TimeColumn], columns: list[TimeColumn]) -> Times | None:
    """Columns with a plain name may stand in any order, but each must give just one."""
    found = []
    for column in plain:
        if readings := _readings(column, columns):
            first, *others = (np.argsort(times.seconds, kind="stable") for times in readings)
            for order in (order for order in others if (order != first).any()):
                cause = "could have the day or the month first, and the rows' order depends on it"
                raise column.refusal(int(first[(order != first).argmax()]), cause)
            found.append(readings[0])
    return _finest(table, found)


def _running(column: TimeColumn, columns: list[TimeColumn]) -> list[Times]:
    """The column's times, if it runs one way. They are dealt out in that direction, so that they move no row."""
    for times in _readings(column, columns):
        if way := direction(times.seconds):
            timed = ~np.isnan(times.seconds)
            times.seconds[timed] = np.sort(times.seconds[timed])[::way]
            return [times]
    return []


def _readings(column: TimeColumn, columns: list[TimeColumn]) -> list[Times]:
    """Each way to read the column's dates, with the shortest span first."""
    readings, used = column.dates(), [column]
    if readings and not any(moment and seconds_of_day(moment) for moment in readings[0]):
        for partner in sorted(columns, key=lambda each: each.subject != column.subject):
            if partner is not column and (start_h := _day_start_h(column, readings[0], partner)) is not None:
                readings, used = [on_their_days(days, partner.clocks, start_h) for days in readings], [column, partner]
                break
    names, is_utc = [name for each in used for name in each.names], any(each.is_utc for each in used)
    found = [Times(names, column.seconds(moments, is_utc)) for moments in readings]
    found = [times for times in found if times.steps >= 0]
    return sorted(found, key=lambda times: np.nanmax(times.seconds) - np.nanmin(times.seconds))


def _day_start_h(column: TimeColumn, days: Moments, partner: TimeColumn) -> int | None:
    """The hour at which the date turns, if `partner` holds its times of day. A duration can look just like those."""
    dated = {
        row: (day.toordinal(), seconds_of_day(clock)) for row, clock in partner.clocks.items() if (day := days[row])
    }
    if not dated:
        return None
    day_numbers, clocks_s = np.array(list(dated.values()), dtype=float).T
    in_order = bool(direction(day_numbers)) or not np.ptp(day_numbers)
    same_day = np.diff(day_numbers) == 0
    steps = {hour: np.diff((clocks_s - hour * HOUR_S) % DAY_S)[same_day] for hour in DAY_STARTS_H}
    start_h = min(steps, key=lambda hour: min((steps[hour] > 0).sum(), (steps[hour] < 0).sum()))
    if in_order and np.count_nonzero(steps[0]) >= MIN_STEPS and direction(np.cumsum(np.r_[0, steps[start_h]])):
        return start_h
    if not (column.is_plain and partner.is_plain) or clocks_s.max() < HOUR_S:
        return None
    if not in_order or np.ptp(clocks_s) >= MIN_CLOCK_SPAN_S or (steps[0] >= 0).all() or (steps[0] <= 0).all():
        return 0
    if partner.subject == column.subject:
        raise InputError(
            f"{column.table.path}: column {partner.names[0]} is in no order, and could be a time of day or a duration; "
            "write the date and the time in one column, or end the name with the duration's unit, as in (min)"
        )
    return None


def _agree(finer: Times, other: Times) -> bool:
    order = np.argsort(finer.seconds, kind="stable")[: np.isfinite(finer.seconds).sum()]
    return other.steps == 0 or direction(other.seconds[order]) > 0


def _finest(table: Table, found: list[Times]) -> Times | None:
    """The column that tells most rows apart, if the others agree with it."""
    finest = max(found, key=lambda times: times.steps, default=None)
    for other in found:
        if finest and other is not finest and not _agree(finest, other) and not _agree(other, finest):
            raise InputError(
                f"{table.path}: columns {finest.columns[0]} and {other.columns[0]} put the rows in different orders; "
                "give the name time to the one that says when each was made"
            )
    return finest


def _require_file_order(table: Table, column: TimeColumn) -> None:
    """Times with no date cannot sort the rows, but can show that they do not run oldest first."""
    is_bare = column.is_plain and not column.subject
    if column.clocks and column.values is None:
        steps = (np.diff([seconds_of_day(clock) for clock in column.clocks.values()]) + DAY_S / 2) % DAY_S - DAY_S / 2
        way = direction(np.cumsum(np.r_[0, steps]))  # across midnight too
        is_wrong = way <= 0 and steps.any() if is_bare else way < 0 and np.count_nonzero(steps) >= MIN_STEPS
    else:
        values = column.values
        is_wrong = is_bare and values is not None and len(values) > MIN_STEPS and direction(values) < 0
    if is_wrong:
        raise InputError(
            f"{table.path}: column {column.names[0]} has no dates, and does not run oldest first; "
            "write times as in 2025-01-31 14:05, or rename it if it is a duration"
        )
