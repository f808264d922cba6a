"""Dates and times of day, as people and programs write them."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo

import numpy as np
from dateutil import parser

from platevision.core.arrays import Array

YEARS = range(1980, 2100)  # any other date stands for "no date", as 1970-01-01 and 9999-12-31 do
SPREADSHEET_DAYS = (32_874, 73_051)  # 1990 to 2100
UNIX_SECONDS = (631_152_000, 4_102_444_800)  # the same years
ZONE_HOURS = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
HOUR_S, DAY_S = 3600, 86_400

Moments = list[datetime | None]

_GERMAN_MONTHS = {"m\u00e4r": "mar", "mrz": "mar", "mai": "may", "okt": "oct", "dez": "dec"}
_MONTH = rf"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|{'|'.join(_GERMAN_MONTHS)})[a-z]*\.?"
_DATE = re.compile(
    r"(?<![\w:./-])(?:(?P<year_first>\d{4}[-/.\u5e74] ?\d\d?[-/.\u6708] ?\d\d?\u65e5?|(?:19|20)\d{6}(?=[T _]\d|-\d{6}))"
    r"|(?P<short>\d\d?(?P<mark>[-/.]) ?\d\d?(?P=mark) ?(?:\d{4}|\d\d))"
    rf"|(?P<named>\d\d?[-./ ]*{_MONTH}[-/, ]*(?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}|\d{{4}}-{_MONTH}-\d\d?))"
    r"(?=$|[\sT_,]|[-:]\d\d[:.]?\d\d)",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"( \d\d?:\d\d.*)( \d{4})$")  # Mon Dec 14 16:37:00 2026
_LIKE_DATE = re.compile(r"\d\W+\d+\W+\d|\d/\d|\d{4}\D+\d+\D+\d|\d\W*[^\W\d]{3,}\W*\d{4}|^week", re.IGNORECASE)
_CLOCK = re.compile(r"\d\d?:\d\d|\d ?[ap]\.?m|^\d{4}(\d\d)?(Z|[+-]\d+)?$", re.IGNORECASE)


class UnreadableTimeError(ValueError):
    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def has_date(cell: str) -> bool:
    return bool(_find_date(cell))


def is_clock(cell: str) -> bool:
    return bool(re.fullmatch(r"T?\d\d?([:.]\d\d[\d:.,]*| ?[ap]\.?m\.?) ?[a-z. ]*([+-][\d:]+)?", cell, re.IGNORECASE))


def is_like_date(cell: str) -> bool:
    """Whether text that cannot be read is yet meant as a date, as `12/14 16:37` is and `470-630` is not."""
    return bool(_LIKE_DATE.search(cell)) and not is_clock(cell) and not re.fullmatch(r"[\d:.]*:[\d:.]*", cell)


def has_size_of_dates(numbers: Array) -> bool:
    return any(low <= numbers.min() < numbers.max() < high for low, high, _ in _NUMBER_FORMS)


def seconds_of_day(clock: time | datetime) -> int:
    return HOUR_S * clock.hour + 60 * clock.minute + clock.second


def on_their_days(days: Moments, clocks: dict[int, time], start_h: int) -> Moments:
    """Dates joined with times of day. A date that turns at 06:00 also covers the small hours of the next day."""
    later = {row: timedelta(-((clock.hour - start_h) // 24)) for row, clock in clocks.items()}
    return [
        datetime.combine(day + later[row], clocks[row]) if day and day.year in YEARS and row in clocks else None
        for row, day in enumerate(days)
    ]


def readings_of_text(cells: Sequence[str]) -> list[Moments]:
    """Each way in which a whole column can be read: day first, month first, year first. "" is a gap."""
    found = {row: _find_date(cell) for row, cell in enumerate(cells) if cell}
    dates = {row: match for row, match in found.items() if match}
    for row in sorted(found.keys() - dates.keys())[:1]:
        raise UnreadableTimeError(row, "is not a date")
    first = next(iter(dates.values()))
    for row, match in dates.items():
        # A spreadsheet that converts only some cells has swapped the day and the month in those.
        if match["mark"] != first["mark"]:
            raise UnreadableTimeError(row, f"is not written like '{first.string}' above it")
    clocks = clocks_of({row: match.string.replace(match[0], " ", 1) for row, match in dates.items()})
    return [
        [datetime.combine(days[dates[row][0]], clocks[row]) if row in dates else None for row in range(len(cells))]
        for days in _readings_of_days(dates)
    ]


def clocks_of(cells: dict[int, str]) -> dict[int, time]:
    """Times of day by row, with their zones if they have any. An empty cell is midnight."""
    known: dict[str, time] = {}
    for row, cell in cells.items():
        if cell not in known:
            try:
                known[cell] = _clock(re.sub(r"^(L?DT#)? ?[-:T]?(?=\d)", "", cell.strip(" _,")))
            except (ValueError, OverflowError) as error:
                raise UnreadableTimeError(row, "has no time of day that can be read, such as 14:05+01:00") from error
    return {row: known[cell] for row, cell in cells.items()}


def clocks_of_numbers(cells: dict[int, str], values: Array) -> dict[int, time]:
    """Times of day by row, from shares of a day or from digits such as 1405. Other numbers give none."""
    if all(0 <= values[row] < 1 for row in cells):
        return {
            row: (datetime.min + timedelta(seconds=min(round(values[row] * DAY_S), DAY_S - 1))).time() for row in cells
        }
    digits = 4 if np.fmax.reduce(values) < 2400 else 6
    written = {row: cell.zfill(digits) for row, cell in cells.items()}
    are_clocks = all(re.fullmatch(r"([01]\d|2[0-3])([0-5]\d){1,2}", cell) for cell in written.values())
    return clocks_of(written) if are_clocks else {}


def moments_of_numbers(values: Array) -> Moments | None:
    """Spreadsheet days, digits such as 20250106, or seconds (also ms, us or ns) since 1970.

    None if the column is none of these, as durations are not. Values up to 0, and NaN, are gaps.
    """
    given = values > 0
    if not given.any():
        return None
    for low, high, convert in _NUMBER_FORMS:
        inside = (values >= low) & (values < high)
        if inside.sum() > given.sum() / 2:
            moments: Moments = [None] * len(values)
            for row in np.flatnonzero(given).tolist():
                try:
                    if not inside[row]:
                        raise ValueError
                    moments[row] = convert(float(values[row]))
                except ValueError as error:
                    raise UnreadableTimeError(row, "is not a date like the others") from error
            return moments
    return None


def seconds_since_1970(moments: Moments, zone: tzinfo | None) -> Array:
    """Shape (rows,), with NaN for gaps. A time with no zone is in `zone`, or else in this computer's."""
    real = {row: moment for row, moment in enumerate(moments) if moment and moment.year in YEARS}
    if zone:
        real = {row: moment.replace(tzinfo=moment.tzinfo or zone) for row, moment in real.items()}
    zoned = {moment.tzinfo is not None: row for row, moment in reversed(real.items())}
    if len(zoned) > 1:
        raise UnreadableTimeError(zoned[False], "has no time zone, though other rows have one")
    return np.array([real[row].timestamp() if row in real else np.nan for row in range(len(moments))])


def _find_date(cell: str) -> re.Match[str] | None:
    return _DATE.search(cell) or _DATE.search(_YEAR_LAST.sub(r"\2\1", cell))


def _readings_of_days(dates: dict[int, re.Match[str]]) -> list[dict[str, date]]:
    distinct = {match[0]: (row, match) for row, match in reversed(dates.items())}
    mark = next(iter(dates.values()))["mark"]
    # Nobody puts the month first between points. The year comes first only if it has two digits like the rest.
    orders = ["dmy"] if not mark else ["dmy", "ymd"] if mark == "." else ["dmy", "mdy", "ymd"]
    readings, failed_rows = [], []
    for order in orders:
        days = {text: _day(match, order) for text, (_, match) in distinct.items()}
        if bad := [distinct[text][0] for text, day in days.items() if day is None]:
            failed_rows.append(min(bad))
        else:
            readings.append({text: day for text, day in days.items() if day})
    if not readings:
        raise UnreadableTimeError(max(failed_rows), "is not a date, if it is read like the rows above it")
    # Of the three numbers, the year is the one that changes least.
    years = [len({day.year for day in days.values()}) for days in readings]
    return [days for days, count in zip(readings, years, strict=True) if count == min(years)]


def _day(match: re.Match[str], order: str) -> date | None:
    numbers = re.findall(r"\d+", match[0])
    try:
        if match["named"]:
            month = re.findall(r"[^\W\d]{3}", match[0].lower())[0]
            numbers = numbers[::-1] if len(numbers[0]) == 4 else numbers
            return parser.parse(f" {_GERMAN_MONTHS.get(month, month)} ".join(numbers), dayfirst=True).date()
        if match["year_first"]:
            return date(*map(int, numbers)) if len(numbers) == 3 else date.fromisoformat(match[0])
        pattern = " ".join(f"%{letter}" for letter in order)
        long_year = len(numbers[order.index("y")]) == 4
        return datetime.strptime(" ".join(numbers), pattern.replace("y", "Y") if long_year else pattern).date()
    except ValueError:
        return None


def _clock(text: str) -> time:
    if not text:
        return time()
    text = re.sub(
        r"^(\d\d?)\.(\d\d)\.(\d\d)|^(\d\d?)\.(\d\d)$", lambda dots: ":".join(filter(None, dots.groups())), text
    )
    if not _CLOCK.search(text):
        raise ValueError(text)
    try:
        return time.fromisoformat(text)
    except ValueError:
        # dateutil takes UTC+8 for eight hours behind, as POSIX does. It reads a time of day best after a date.
        text = re.sub(r"(UTC|GMT) ?(?=[+-])", "", text)
        return parser.parse(f"2000-01-01 {text}", tzinfos=_zone_offset_s).timetz()


def _zone_offset_s(name: str | None, offset_s: int | None) -> int | None:
    """Names such as CST and IST stand for several zones each, and are refused."""
    if offset_s is not None or name is None:
        return offset_s
    if name not in ZONE_HOURS:
        raise ValueError(name)
    return HOUR_S * ZONE_HOURS[name]


def _from_spreadsheet(days: float) -> datetime:
    return datetime(1899, 12, 30) + timedelta(milliseconds=round(days * 86_400_000))


def _from_digits(number: float) -> datetime:
    return datetime.strptime(f"{number:.0f}".ljust(14, "0"), "%Y%m%d%H%M%S")


def _from_unix(per_second: int) -> Callable[[float], datetime]:
    return lambda ticks: datetime.fromtimestamp(ticks / per_second, UTC)


_NUMBER_FORMS: list[tuple[float, float, Callable[[float], datetime]]] = [
    (*SPREADSHEET_DAYS, _from_spreadsheet),
    *((19_900_101 * digits, 21_000_000 * digits, _from_digits) for digits in (1, 10**4, 10**6)),
    (210_101 * 10**6, 600_000 * 10**6, lambda short_year: _from_digits(2e13 + short_year)),
    *((UNIX_SECONDS[0] * ticks, UNIX_SECONDS[1] * ticks, _from_unix(ticks)) for ticks in (1, 10**3, 10**6, 10**9)),
]
