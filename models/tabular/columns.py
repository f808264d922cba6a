"""Finding columns of a plant table by name, and telling its labels from its measurements."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.tables.cell_numbers import MISSING
from platevision.tables.reading import Column, Table
from platevision.tables.time_columns import holds_times
from platevision.tables.units import folded

ID, TIME, TEXT = "an id", "a date or time", "text"
NAMES_SHOWN = 6
LARGEST_NUMBER = 1e30  # historians write the largest float for "no value", and its square overflows
MAX_MALFORMED_SHARE = 0.03
MIN_ROWS_FOR_COUNTER = 20  # fewer whole numbers may well rise by chance
MAX_CODES, MAX_CODE_SHARE = 100, 0.2  # more distinct numbers than this, or this share of the rows, are measurements

_ID_WORDS = frozenset({"id", "no", "nr", "num", "number", "index", "idx", "key", "serial", "seq", "#"})
_ID_NAMES = frozenset({"coil", "heat", "slab", "strip", "batch", "lot", "order", "row", "sample"})
_CATEGORY_WORDS = frozenset({"grade", "material", "werkstoff", "code"})
_CODE_WORDS = _CATEGORY_WORDS | {"steel", "version", "point"}
_MALFORMED_NUMBER = re.compile(r"[(<>]? ?[+-]?\d+([.,]\d+)?\D{0,8}")
_NUMBERED_GRADE = re.compile(r"\d+[A-Za-z#]+")  # 316L, 16Mn or 20#


def listed(names: Sequence[object]) -> str:
    """Join the first few names with commas for a message, and count the rest."""
    more = len(names) - NAMES_SHOWN
    return ", ".join(map(str, names[:NAMES_SHOWN])) + (f" and {more:,} more" if more > 0 else "")


def match_columns(table: Table, patterns: str) -> list[str]:
    """Find the columns named by a list with commas, in its order. Each entry is a name or a pattern such as flat_*."""
    found: list[str] = []
    for pattern in [patterns] if patterns in table else filter(None, map(str.strip, patterns.split(","))):
        matches = [name for name in table.columns if fnmatchcase(folded(name), folded(pattern))]
        named = {table.columns[index] for index in table.indices(pattern)}
        if len(named) > 1:
            raise InputError(f"{table.path}: '{pattern}' could be any of {listed(sorted(named))}")
        if not (named or matches):
            raise table.missing(pattern)
        found += named or matches
    if not found:
        raise InputError(f"{table.path}: '{patterns}' names no column")
    return list(dict.fromkeys(found))


def read_numbers(table: Table, names: Sequence[Column]) -> Array:
    """Read columns as numbers, (rows, names), with NaN for gaps and for a historian's words such as 'Bad'."""
    values = table.numbers(names, allow_gaps=True, allow_text=True)
    values[np.abs(values) >= LARGEST_NUMBER] = np.nan
    return values


def text_cells(table: Table, name: str, values: Array) -> list[str]:
    """The cells of a column that are neither numbers nor gaps."""
    cells = table.cells[np.isnan(values), table.index(name)].tolist()
    return [cell.strip() for cell in cells if cell.strip().lower() not in MISSING]


def malformed_number(table: Table, name: str, values: Array) -> str:
    """Return an example, if many of the column's cells are like '1.5-', '(1.5)' or '12 mm'; else "".

    Such cells are not missing at random. Reading them as gaps could drop, say, every negative value.
    """
    found = [word for word in text_cells(table, name, values) if _MALFORMED_NUMBER.fullmatch(word)]
    return found[0] if len(found) > MAX_MALFORMED_SHARE * len(values) else ""


def required_numbers(table: Table, names: Sequence[str]) -> Array:
    """Read columns as `read_numbers` does, but raise InputError for one with many malformed numbers."""
    values = read_numbers(table, names)
    for name, column in zip(names, values.T, strict=True):
        if example := malformed_number(table, name, column):
            place = table.place(table.text(name).index(example), name)
            raise InputError(f"{place}: '{example}' is not a plain number, such as -1.5")
    return values


def label_kind(table: Table, name: str, values: Array) -> str:
    """Classify a column as ID, TIME or TEXT if it names its row and measures nothing; else return "".

    `values`, (rows,), is the column read as numbers. A model that is given a counter or a clock learns when a row was
    made, which says nothing of the next one.
    """
    numbers, words = values[~np.isnan(values)], text_cells(table, name, values)
    named_as_id, is_text = _is_named_as_id(name), len(words) > len(numbers)
    if holds_times(table, name, numbers[:0] if is_text else numbers):
        return TIME
    if is_text:
        return ID if named_as_id or len(set(words)) > max(0.9 * len(words), 1) else TEXT
    if not len(numbers) or (numbers != numbers.round()).any():
        return ""
    # A few repeated numbers, such as a furnace's, may matter. Many, or one for each row, cannot.
    distinct = len(np.unique(numbers))
    if named_as_id and distinct > min(MIN_ROWS_FOR_COUNTER, len(numbers) / 2):
        return ID
    counts_rows = distinct > 0.95 * len(numbers) and (_in_order(numbers) or np.ptp(numbers) < 1.5 * distinct)
    return ID if counts_rows and distinct >= MIN_ROWS_FOR_COUNTER else ""


def holds_categories(table: Table, name: str, values: Array) -> bool:
    """Whether a column's cells are names, such as Q235 or 304, and not measurements with some words among them.

    `values`, (rows,), is the column read as numbers.
    """
    numbers, words = values[~np.isnan(values)], text_cells(table, name, values)
    most = min(MAX_CODES, MAX_CODE_SHARE * len(values))
    if len(np.unique(numbers)) > most:
        return False
    grades = [word.casefold() for word in words if _NUMBERED_GRADE.fullmatch(word)]
    # Measurements with their unit typed in, such as 1250mm, take many more values than grades do.
    has_grades = len(grades) > MAX_MALFORMED_SHARE * len(values) and len(set(grades)) <= most
    plain_words = sum(not _MALFORMED_NUMBER.fullmatch(word) for word in words)
    return _name_parts(name)[-1] in _CATEGORY_WORDS or has_grades or plain_words > max(len(numbers), 0.1 * len(words))


def is_named_as_code(name: str) -> bool:
    """Whether the column's numbers may be names, such as the grade 1.0038."""
    return _is_named_as_id(name) or _name_parts(name)[-1] in _CODE_WORDS


def _is_named_as_id(name: str) -> bool:
    parts = _name_parts(name)
    return parts[-1] in _ID_WORDS or parts[0] == "id" or "".join(parts) in _ID_NAMES


def _name_parts(name: str) -> list[str]:
    return re.findall(r"[a-z]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def _in_order(numbers: Array) -> bool:
    steps = np.diff(numbers)
    return bool(steps.any() and min((steps < 0).sum(), (steps > 0).sum()) <= 0.02 * np.count_nonzero(steps))
