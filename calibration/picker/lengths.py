"""Lengths as people type them: with a unit, a decimal comma, or spaces between thousands."""

import re

from platevision.calibration.table.survey import MAX_COORDINATE
from platevision.core.errors import InputError
from platevision.tables.cell_numbers import AMBIGUOUS_NUMBER, normalised, parse_number
from platevision.tables.quantities import DECIMALS_KEPT
from platevision.tables.units import MM_PER_UNIT, usual_spelling

_LENGTH = re.compile(r"(?P<sign>[+\-\u2013]?) *(?P<number>[\d.,](?:.*\d)?[.,]?) *(?P<unit>\D*)")


def typed_mm(text: str) -> float:
    """The length in mm that a text such as "-1 535,7" or "1.5298 m" means. Raises InputError if that is not certain."""
    typed, parts = f"'{text.strip()[:40]}'", _LENGTH.fullmatch(normalised(text))
    readings = {parse_number(parts["number"], mark) for mark in ".,"} if parts else set()
    if not parts or not (values := sorted(value for value in readings if value is not None)):
        raise InputError(f"{typed} is not a number; type one such as -1250.5")
    if (unit := usual_spelling(parts["unit"] or "mm")) not in MM_PER_UNIT:
        raise InputError(f"{typed} does not end in a unit of length, such as mm, cm or m")
    # 1.250 could mean 1250, but not in metres: no roller table is a kilometre long.
    if len(values) > 1 and unit != "m":
        raise InputError(f"{typed} could be {' or '.join(map(length_text, values))}; type the one that you mean")
    if (size_mm := values[0] * MM_PER_UNIT[unit]) > MAX_COORDINATE:
        raise InputError(f"{typed} is far too large")
    return round(size_mm if parts["sign"] in "+" else -size_mm, DECIMALS_KEPT)


def length_text(length_mm: float) -> str:
    """A length as `typed_mm` reads it back. 1.125 gets a fourth decimal, which shows that it is not 1125."""
    text = f"{length_mm + 0.0:.15g}"
    return f"{text}0" if AMBIGUOUS_NUMBER.fullmatch(text) else text
