"""Parsing dates and times of day from a column's text or numbers. Cells and results are dicts by row, without gaps."""

import re
from collections.abc import Callable, Hashable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
from dateutil import parser

from platevision.core.arrays import Array

YEARS = range(1980, 2100)  # any other date stands for "no date", as 1970-01-01 and 9999-12-31 do
SPREADSHEET_DAYS = (32_874, 73_051)  # 1990 to 2100
UNIX_SECONDS = (631_152_000, 4_102_444_800)  # the same years
ZONE_HOURS = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
HOUR_S, DAY_S = 3600, 86_400

Datetimes = dict[int, datetime]  # by row
_Raw = TypeVar("_Raw", bound=Hashable)
_Parsed = TypeVar("_Parsed")

_GERMAN_MONTHS = {"m\u00e4r": "mar", "mrz": "mar", "mai": "may", "okt": "oct", "dez": "dec"}
_MONTH = rf"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|{'|'.join(_GERMAN_MONTHS)})[a-z]*\.?"
_DATE_FORMATS = (
    r"\d{4}[-/.\u5e74] ?\d\d?[-/.\u6708] ?\d\d?\u65e5?",  # 2025-01-31, also with the Chinese year, month and day
    r"(?:19|20)\d{6}(?=[T _]\d|-\d{6})",  # 20250131, before a time of day
    r"\d\d?(?P<separator>[-/.]) ?\d\d?(?P=separator) ?(?:\d{4}|\d\d)",  # 31.01.2025, 1/31/25
    rf"\d\d?[-./ ]*{_MONTH}[-/, ]*(?:\d{{4}}|\d\d)",  # 31-Jan-2025
    rf"{_MONTH} \d\d?,? \d{{4}}|\d{{4}}-{_MONTH}-\d\d?",  # Jan 31, 2025 or 2025-Jan-31
)
_DATE = re.compile(rf"(?<![\w:./-])(?:{'|'.join(_DATE_FORMATS)})(?=$|[\sT_,]|[-:]\d\d[:.]?\d\d)", re.IGNORECASE)
_YEAR_LAST = re.compile(r"( \d\d?:\d\d.*)( \d{4})$")  # Mon Dec 14 16:37:00 2026
_LIKE_DATE = re.compile(r"\d\W+\d+\W+\d|\d/\d|\d{4}\D+\d+\D+\d|\d\W*[^\W\d]{3,}\W*\d{4}|^week", re.IGNORECASE)
_HOLDS_TIME = re.compile(r"\d\d?:\d\d|\d ?[ap]\.?m|^\d{4}(\d\d)?(Z|[+-]\d+)?$", re.IGNORECASE)
_DOTTED_TIME = re.compile(r"^(\d\d?)\.(\d\d)\.(\d\d)|^(\d\d?)\.(\d\d)$")  # 14.05.00 or 14.05


class UnreadableTimeError(ValueError):
    """A cell that cannot be parsed. `cause` continues a sentence that starts with the cell's text."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def has_date(cell: str) -> bool:
    """Whether the text holds a date in a known format. The date need not exist."""
    return bool(_find_date(cell))


def is_time_of_day(cell: str) -> bool:
    """Whether the text is a time of day alone, such as `14:05`, `2 pm` or `14.05 CET`."""
    return bool(re.fullmatch(r"T?\d\d?([:.]\d\d[\d:.,]*| ?[ap]\.?m\.?) ?[a-z. ]*([+-][\d:]+)?", cell, re.IGNORECASE))


def looks_like_date(cell: str) -> bool:
    """Whether text in no known format is still meant as a date, as `12/14 16:37` is and `470-630` is not."""
    return bool(_LIKE_DATE.search(cell)) and not is_time_of_day(cell) and not re.fullmatch(r"[\d:.]*:[\d:.]*", cell)


def in_range_of_dates(numbers: Array) -> bool:
    """Whether the numbers vary, and all lie within the range of one numeric date format."""
    return any(low <= numbers.min() < numbers.max() < high for low, high, _ in _NUMBER_FORMATS)


def seconds_of_day(clock: time | datetime) -> int:
    """Whole seconds since midnight."""
    return HOUR_S * clock.hour + 60 * clock.minute + clock.second


def parse_dates(cells: dict[int, str]) -> list[Datetimes]:
    """Parse dates, each with any time of day, in every order that fits the whole column: day, month or year first."""
    matches = {row: match for row, cell in cells.items() if (match := _find_date(cell))}
    if undated := cells.keys() - matches.keys():
        raise UnreadableTimeError(min(undated), "is not a date")
    first = next(iter(matches.values()))
    for row, match in matches.items():
        # A spreadsheet that converts only some cells has swapped the day and the month in those.
        if match["separator"] != first["separator"]:
            raise UnreadableTimeError(row, f"is not written like '{first.string}' above it")
    clocks = parse_times_of_day({row: match.string.replace(match[0], " ", 1) for row, match in matches.items()})
    readings = _date_readings({row: match[0] for row, match in matches.items()}, first["separator"])
    return [{row: datetime.combine(dates[row], clocks[row]) for row in cells} for dates in readings]


def parse_date_numbers(values: Array) -> Datetimes:
    """Parse numbers (rows,) as spreadsheet days, digits such as 20250106, or s, ms, us or ns since 1970.

    The result is empty if most numbers are none of these, as with durations. NaN and values up to 0 are gaps.
    """
    given = {row: value for row, value in enumerate(values.tolist()) if value > 0}
    for each in _NUMBER_FORMATS:
        if ((values >= each.low) & (values < each.high)).sum() > len(given) / 2:
            return _parse_each(each.parse, given, "is not a date like the others")
    return {}


def parse_times_of_day(cells: dict[int, str]) -> dict[int, time]:
    """Parse times of day, with their zones if they have any. An empty cell is midnight."""
    return _parse_each(_parse_time_of_day, cells, "has no time of day that can be read, such as 14:05+01:00")


def parse_time_numbers(cells: dict[int, str], values: Array) -> dict[int, time]:
    """Parse times of day from fractions of a day, or from digits such as 1405. Other numbers give an empty result.

    `values` (rows,) are the same cells as numbers.
    """
    if all(0 <= values[row] < 1 for row in cells):
        seconds = {row: min(round(values[row] * DAY_S), DAY_S - 1) for row in cells}
        return {row: (datetime.min + timedelta(seconds=each)).time() for row, each in seconds.items()}
    digits = 4 if np.fmax.reduce(values) < 2400 else 6
    padded = {row: cell.zfill(digits) for row, cell in cells.items()}
    are_times = all(re.fullmatch(r"([01]\d|2[0-3])([0-5]\d){1,2}", cell) for cell in padded.values())
    return parse_times_of_day(padded) if are_times else {}


def join_dates_and_times(dates: Datetimes, clocks: dict[int, time], day_start_h: int) -> Datetimes:
    """Join each date with its row's time of day. A day that starts at 06:00 runs to 06:00 on the next calendar day."""
    return {
        row: datetime.combine(day - timedelta(days=(clocks[row].hour - day_start_h) // 24), clocks[row])
        for row, day in dates.items()
        if day.year in YEARS and row in clocks
    }


def unix_seconds(datetimes: Datetimes, row_count: int, zone: tzinfo | None) -> Array:
    """Seconds since 1970, (row_count,), with NaN for gaps. A time with no zone is in `zone`, or else in local time."""
    real = {row: each.replace(tzinfo=each.tzinfo or zone) for row, each in datetimes.items() if each.year in YEARS}
    naive_rows = [row for row, each in real.items() if each.tzinfo is None]
    if 0 < len(naive_rows) < len(real):
        raise UnreadableTimeError(naive_rows[0], "has no time zone, though other rows have one")
    return np.array([real[row].timestamp() if row in real else np.nan for row in range(row_count)])


def _parse_each(parse: Callable[[_Raw], _Parsed], cells: dict[int, _Raw], cause: str) -> dict[int, _Parsed]:
    """Parse each distinct cell once. The first that fails raises UnreadableTimeError with its row and `cause`."""
    parse_once, parsed = cache(parse), {}
    for row, cell in cells.items():
        try:
            parsed[row] = parse_once(cell)
        except (ValueError, OverflowError) as error:
            raise UnreadableTimeError(row, cause) from error
    return parsed


def _find_date(cell: str) -> re.Match[str] | None:
    return _DATE.search(cell) or _DATE.search(_YEAR_LAST.sub(r"\2\1", cell))


def _date_readings(texts: dict[int, str], separator: str | None) -> list[dict[int, date]]:
    """The dates under each order of day, month and year that fits them all. `separator` is the / of 1/2/25."""
    # Nobody puts the month first between points. The year comes first only if it has two digits like the rest.
    orders = ["dmy"] if not separator else ["dmy", "ymd"] if separator == "." else ["dmy", "mdy", "ymd"]
    readings, errors, cause = [], [], "is not a date, if it is read like the rows above it"
    for order in orders:
        try:
            readings.append(_parse_each(partial(_parse_date, order), texts, cause))
        except UnreadableTimeError as error:
            errors.append(error)
    if not readings:
        raise max(errors, key=lambda error: error.row)
    # Of the three numbers, the year is the one that changes least.
    year_counts = [len({each.year for each in dates.values()}) for dates in readings]
    return [dates for dates, count in zip(readings, year_counts, strict=True) if count == min(year_counts)]


def _parse_date(order: str, text: str) -> date:
    """`order`, such as "dmy", counts only where neither a month's name nor a leading four-digit year settles it."""
    numbers = re.findall(r"\d+", text)
    is_year_first = len(numbers[0]) >= 4
    if name := re.search(r"[^\W\d]{3}", text.lower()):
        day, year = numbers[::-1] if is_year_first else numbers
        return parser.parse(f"{day} {_GERMAN_MONTHS.get(name[0], name[0])} {year}", dayfirst=True).date()
    if is_year_first:
        return date(*map(int, numbers)) if len(numbers) == 3 else date.fromisoformat(text)
    letters = order.replace("y", "Y") if len(numbers[order.index("y")]) == 4 else order
    return datetime.strptime(" ".join(numbers), " ".join(f"%{letter}" for letter in letters)).date()


def _parse_time_of_day(cell: str) -> time:
    text = re.sub(r"^(L?DT#)? ?[-:T]?(?=\d)", "", cell.strip(" _,"))  # what stood round a date, as in a PLC's DT#
    if not text:
        return time()
    text = _DOTTED_TIME.sub(lambda parts: ":".join(filter(None, parts.groups())), text)
    if not _HOLDS_TIME.search(text):
        raise ValueError(text)
    try:
        return time.fromisoformat(text)
    except ValueError:
        # dateutil takes UTC+8 for eight hours behind, as POSIX does. It reads a time of day best after a date.
        text = re.sub(r"(UTC|GMT) ?(?=[+-])", "", text)
        parsed = parser.parse(f"2000-01-01 {text}", tzinfos=_zone_offset_s)
        parsed.utcoffset()  # raises for an offset of a day or more, which dateutil lets through
        return parsed.timetz()


def _zone_offset_s(name: str | None, offset_s: int | None) -> int | None:
    """Names such as CST and IST stand for several zones each, and are refused."""
    if offset_s is not None or name is None:
        return offset_s
    if name not in ZONE_HOURS:
        raise ValueError(name)
    return HOUR_S * ZONE_HOURS[name]


class _NumberFormat(NamedTuple):
    """One way to write a date as a number, and the range of numbers that it gives."""

    low: float
    high: float
    convert: Callable[[float], datetime]

    def parse(self, number: float) -> datetime:
        if not self.low <= number < self.high:
            raise ValueError(number)
        return self.convert(number)


def _from_spreadsheet(days: float) -> datetime:
    return datetime(1899, 12, 30) + timedelta(milliseconds=round(days * 86_400_000))


def _from_digits(number: float) -> datetime:
    return datetime.strptime(f"{number:.0f}".ljust(14, "0"), "%Y%m%d%H%M%S")


def _unix_format(per_s: int) -> _NumberFormat:
    low_s, high_s = UNIX_SECONDS
    return _NumberFormat(low_s * per_s, high_s * per_s, lambda ticks: datetime.fromtimestamp(ticks / per_s, UTC))


_NUMBER_FORMATS = [
    _NumberFormat(*SPREADSHEET_DAYS, _from_spreadsheet),
    *(_NumberFormat(19_900_101 * scale, 21_000_000 * scale, _from_digits) for scale in (1, 10**4, 10**6)),
    _NumberFormat(210_101 * 10**6, 600_000 * 10**6, lambda short_year: _from_digits(2e13 + short_year)),
    *map(_unix_format, (1, 10**3, 10**6, 10**9)),
]
