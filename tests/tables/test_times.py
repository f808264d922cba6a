import time
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from platevision import InputError
from platevision.tables.reading import read_table
from platevision.tables.rows import write_table
from platevision.tables.time_order import oldest_first
from platevision.tables.times import read_times
from tests.tables.workbooks import save_workbook

# Out of order, over noon, midnight and the end of a month.
MOMENTS = [datetime(2025, 1, 30, 6, 5) + timedelta(hours=9 * step) for step in (3, 0, 7, 2, 5, 1, 6, 4)]
LOCAL = timezone(timedelta(hours=3))
SECONDS = [moment.replace(tzinfo=LOCAL).timestamp() for moment in MOMENTS]
SERIALS = [(moment - datetime(1899, 12, 30)) / timedelta(days=1) for moment in MOMENTS]


@pytest.fixture(autouse=True, scope="module")
def _away_from_greenwich():
    """In UTC, a zone that was ignored would go unnoticed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EAST-3")
        time.tzset()
        yield
    time.tzset()


def written(pattern, moments=MOMENTS):
    return [moment.strftime(pattern) for moment in moments]


def zoned(pattern, hours):
    return written(pattern, [datetime.fromtimestamp(each, timezone(timedelta(hours=hours))) for each in SECONDS])


def seconds(tmp_path, columns):
    count = len(next(iter(columns.values())))
    write_table(tmp_path / "t.csv", ["width", *columns], zip([950.5] * count, *columns.values(), strict=True))
    times = read_times(read_table(tmp_path / "t.csv", expected=["width"]))
    return times and times.seconds.tolist()


ISO = written("%Y-%m-%d %H:%M:%S")
PARTS = ("Year", "Month", "Day", "Hour", "Minute")
NIGHT = [datetime(2026, 12, 14, 19) + timedelta(minutes=47 * row) for row in range(12)]
RUNNING = written("%F %R", NIGHT)
SHUFFLE = (3, 0, 7, 11, 2, 5, 9, 1, 6, 10, 4, 8)


def stamps(moments):
    return [moment.timestamp() for moment in moments]


@pytest.mark.parametrize(
    "cells",
    [
        *map(written, ["%Y-%m-%dT%H:%M:%S.%f", "%Y/%-m/%-d %-H:%M", "%Y%m%dT%H%M%S", "%Y年%-m月%-d日 %H:%M"]),
        *map(written, ["%d.%m.%Y %H:%M", "%d.%m.%y %H.%M.%S", "%d/%m/%Y, %H:%M", "%d-%m-%y %H:%M", "%H:%M %d.%m.%Y"]),
        *map(written, ["%-m/%-d/%Y %-I:%M:%S %p", "%m/%d/%y %I:%M%p", "%y/%m/%d %H:%M"]),
        *map(written, ["%d-%b-%y %I.%M.%S %p", "%a, %d %B %Y %H:%M", "%b %-d, %Y %-I:%M %p"]),
        *map(written, ["%Y%m%d%H%M%S", "%Y%m%d%H%M", "%y%m%d%H%M%S"]),
        *map(written, ["%a %b %d %H:%M:%S %Y", "%d%b%Y:%H:%M:%S", "%Y-%m-%d-%H.%M.%S.000000", "%Y-%b-%d %H:%M"]),
        *map(written, ["DT#%Y-%m-%d-%H:%M:%S", "%d. %b %Y %H:%M", "%Y%m%d-%H%M%S"]),
        zoned("%Y-%m-%dT%H:%M:%SZ", 0),
        zoned("%Y-%m-%d %H:%M:%S UTC", 0),
        zoned("%Y-%m-%d %H:%M:%S %z", -5),
        zoned("%Y-%m-%d %H:%M UTC+8", 8),
        zoned("%d.%m.%Y %H:%M CET", 1),
        SERIALS,
        SECONDS,
        [1000 * int(each) for each in SECONDS],
    ],
    ids=lambda cells: str(cells[0]),
)
def test_times_are_read_however_they_are_written(tmp_path, cells):
    assert seconds(tmp_path, {"time": cells}) == SECONDS
    newest_first = [cells[row] for row in np.argsort(SECONDS)[::-1]]
    assert seconds(tmp_path, {"exit_time": newest_first}) == sorted(SECONDS, reverse=True)


@pytest.mark.parametrize(
    "columns",
    [
        *({name: ISO} for name in ("Timestamp", "DATE", "DateTime", "rolled_at", "Zeit", "轧制时间")),
        {"time_s": SECONDS},
        {"Time (UTC)": zoned("%Y-%m-%d %H:%M", 0)},
        {"date": written("%Y%m%d"), "time": list(map(int, written("%H%M%S")))},
        {"Date": written("%d.%m.%Y"), "Time": written("%H:%M")},
        {"Time": written("%I:%M %p"), "Date": written("%m/%d/%Y")},
        {"roll_date": written("%Y%m%d"), "roll_time": written("%H:%M:%S"), "blow_time": ["00:15:20"] * 8},
        {"Date": [int(each) for each in SERIALS], "Time": [each % 1 for each in SERIALS]},
        {"date": written("%Y-%m-%d"), "rolled_at": ISO, "blow_time_s": list(range(900, 908))},
        {name: written(f"%-{letter}") for name, letter in zip(PARTS, "YmdHM", strict=True)},
        {"time": [""] * 8, "rolled_at": ISO},
        {"created_at": ISO[::-1], "due_date": ISO[::-1], "rolled_at": ISO},
        {"start_time": ISO[::-1], "time": ISO},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_the_rows_own_time_is_found(tmp_path, columns):
    assert seconds(tmp_path, columns) == SECONDS


def test_a_workbooks_dates_are_read(tmp_path):
    apart = [["Date", "Time"], *([moment.date(), moment.time()] for moment in MOMENTS)]
    for rows in (apart, [["time", "n"], *([moment, 1] for moment in MOMENTS)]):
        table = read_table(save_workbook(tmp_path / "b.xlsx", {"Heats": rows}))
        assert read_times(table).seconds.tolist() == SECONDS


@pytest.mark.parametrize(
    "columns",
    [
        {"blow_time_s": [990, 980, 970, 960, 950, 940]},
        {"time": [910, 880, 975, 930, 890, 1010]},
        {"weight_at_tap": [45_100.5, 52_000, 44_000], "TS": [58_000, 61_000, 59_000]},
        {"heat_time": ["2:35", "2:10", "1:55"]},
        {"rolling_time": [45_100, 44_000, 52_000]},
        {"time (ms)": [45_100.5, 44_000, 52_000]},
        {"blow_time": ["00:15:20", "00:14:05", "00:13:00"]},
        {"time": ["23:50", "23:55", "00:02"]},
        *({name: ISO} for name in ("charge_time", "slab_date", "furnace_in", "promised", "heat_date", "created_at")),
        {"TS": ["470-630", "360-510"]},
        {"slab_date": ["02/01/2025", "01/02/2025", "03/03/2025", "01/01/2025", "KW 12"]},
        {"due_date": ISO, "bay": ["12-3-45"] * 8},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_durations_and_other_dates_are_not_the_rows_time(tmp_path, columns):
    assert seconds(tmp_path, columns) is None


@pytest.mark.parametrize("name", ["Walzung", "last_pass_time", "update_time", "modified_at"])
@pytest.mark.parametrize("beside", [{}, {"date": ["2026-12-14"] * 12}])
def test_any_column_counts_if_the_rows_run_by_it(tmp_path, name, beside):
    assert seconds(tmp_path, beside | {name: RUNNING[::-1]}) == stamps(NIGHT[::-1])


@pytest.mark.parametrize("name", ["heat_date", "tap_time", "planned_date", "sample_date", "created_at"])
@pytest.mark.parametrize("days", [[1 + row for row in SHUFFLE], [10] * 8 + [3] * 4])
def test_another_events_date_does_not_reorder_a_sound_table(tmp_path, name, days):
    columns = {name: [f"2026-12-{day:02}" for day in days], "RM_exit_time": RUNNING}
    assert seconds(tmp_path, columns) == stamps(NIGHT)


def test_a_column_that_nearly_runs_one_way_moves_no_row(tmp_path):
    assert seconds(tmp_path, {"charge_time": [RUNNING[1], RUNNING[0], *RUNNING[2:]]}) == stamps(NIGHT)


def test_two_dates_do_not_outweigh_ids_that_count_up(tmp_path):
    write_table(tmp_path / "t.csv", ["made"], [["2026-12-10"]] * 3 + [["2026-12-03"]] * 3)
    table = read_table(tmp_path / "t.csv")
    assert read_times(table, ids="abcdef") is None and read_times(table, ids="fedcba").columns == ["made"]


@pytest.mark.parametrize(
    "duration",
    [
        {"Time (s)": [110 + 4 * row for row in range(12)]},
        {"Time [min]": [12 + row for row in SHUFFLE]},
        {"Time": [f"00:02:{10 + row}" for row in SHUFFLE]},
        {"roll_time": [f"02:{10 + row}" for row in SHUFFLE]},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_a_duration_is_not_joined_to_the_date(tmp_path, duration):
    days = stamps(moment.replace(hour=0, minute=0) for moment in NIGHT)
    assert seconds(tmp_path, {"Date": written("%F", NIGHT)} | duration) == days


@pytest.mark.parametrize("name", ["Date", "production_date"])
@pytest.mark.parametrize("way", [1, -1])
def test_a_date_that_turns_with_the_shift_keeps_the_small_hours_last(tmp_path, name, way):
    columns = {name: ["2026-12-14"] * 12, "Time": written("%R", NIGHT)[::way]}
    assert seconds(tmp_path, columns) == stamps(NIGHT)[::way]


def test_a_month_may_be_in_german(tmp_path):
    assert seconds(tmp_path, {"Datum": written("%d. Dez %Y %R", NIGHT)}) == stamps(NIGHT)


def test_day_or_month_first_does_not_matter_if_both_give_one_order(tmp_path):
    days = [datetime(2025, 2, day).timestamp() for day in (3, 2, 1)]
    assert seconds(tmp_path, {"date": ["03/02/2025", "02/02/2025", "01/02/2025"]}) == days
    assert seconds(tmp_path, {"date": ["02/03/2025", "02/02/2025", "02/01/2025"]}) == days


def test_blanks_words_and_placeholders_are_gaps(tmp_path):
    found = seconds(tmp_path, {"time": ["2025-01-30T00:00Z", "", "Bad", "1970-01-01 00:00:00", "9999-12-31"]})
    np.testing.assert_array_equal(found, [datetime(2025, 1, 30, tzinfo=UTC).timestamp(), *[np.nan] * 4])


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [
        ({"date": ["02/01/2025", "01/02/2025"]}, "line 2, column date: '02/01/2025' could have the day or the month"),
        ({"date": ["13/01/2025", "01/14/2025"]}, "line 3, column date: '01/14/2025' is not a date"),
        ({"date": ["2025-12-01", "13/01/2025"]}, "line 3, column date: .* is not written like '2025-12-01'"),
        ({"time": [*ISO[:3], "week 5"]}, "line 5, column time: 'week 5' is not a date"),
        ({"time": ["week 5", "week 4"]}, "line 2, column time: 'week 5' is not a date"),
        ({"time": [*SECONDS[:3], 12.5]}, "line 5, column time: '12.5' is not a date like the others"),
        ({"time": [ISO[0] + "Z", ISO[1]]}, "line 3, column time: .* has no time zone"),
        ({"time": [ISO[0] + " CST"]}, "has no time of day that can be read"),
        ({"time": ["2025-01-31 14:05 +25:00"]}, "line 2, column time: .* has no time of day that can be read"),
        ({"time": ["14:09", "14:06", "14:03"]}, "has no dates, and does not run oldest first"),
        ({"time": [900, 720, 540, 360, 180, 0]}, "has no dates, and does not run oldest first"),
        ({"start_time": ISO, "end_time": ISO[::-1]}, "start_time and end_time put the rows in different orders"),
        ({"exit_time": RUNNING, "promised": RUNNING[::-1]}, "exit_time and promised put the rows in different"),
        ({"exit_time": written("%m/%d %R", NIGHT)}, "line 2, column exit_time: '12/14 19:00' is not a date"),
        ({"exit_time": written("%T", NIGHT)[::-1]}, "exit_time has no dates, and does not run oldest first"),
        ({"Date": ["2026-12-14"] * 12, "Time": [f"02:{10 + row}" for row in SHUFFLE]}, "time of day or a duration"),
    ],
)
def test_times_that_leave_the_order_in_doubt_are_refused(tmp_path, columns, complaint):
    with pytest.raises(InputError, match=complaint):
        seconds(tmp_path, columns)


@pytest.mark.parametrize(
    ("times", "ids", "expected"),
    [
        ([1, 1, 2, 2], "bdac", "bdac"),
        ([2, 2, 1, 1], "cdab", "abcd"),  # sorted by the date alone, which left each day oldest first
        ([2, 2, 1, 1], "dcba", "abcd"),
        ([2, 2, 1, 1], "adcb", "bcda"),
        ([1, 1, 1, 1], "dcba", "abcd"),
        ([1, 1, 1, 1], "bdac", "bdac"),
        ([3, 1, 4, 2], "abcd", "bdac"),
        ([4, None, 2, 1], "dcba", "abcd"),
        ([None, 2, None, 3], "abcd", "abcd"),
        ([None] * 4, "dcba", "dcba"),
    ],
)
def test_ties_and_gaps_follow_the_way_that_the_table_runs(times, ids, expected):
    assert "".join(ids[row] for row in oldest_first(np.array(times, dtype=float), ids, ids)) == expected


def test_a_row_with_no_time_has_no_place_among_unsorted_ones():
    with pytest.raises(InputError, match=r"^c: has no time"):
        oldest_first(np.array([3, 1, np.nan, 4, 2]), "abcde")
