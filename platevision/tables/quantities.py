"""Columns of a table in the unit that the program needs. A stated unit is converted or refused, never ignored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.tables.reading import Table
from platevision.tables.units import MM_PER_UNIT, column_key, is_unit, split_suffix, usual_spelling

DECIMALS_KEPT = 9  # so that 1.001 m is exactly 1001 mm


@dataclass(frozen=True)
class Quantity:
    """A column and its unit, in the usual spelling; "" if the table states none."""

    column: str
    unit: str


def find_quantity(table: Table, name: str) -> Quantity | None:
    """Find the column for `name`, perhaps in another unit: `Plt_thk_cm` for `Plt_thk`, or `x / m` for `x_mm`."""
    stem, own_unit = split_suffix(name)
    if name in table:
        found = [table.columns[table.index(name)]]
    else:
        # A bare `x` is not `x_mm`: nothing says what it is in.
        alike = table.columns_by_stem.get(stem, [])
        found = [column for column in alike if not own_unit or split_suffix(column)[1] or table.unit(column)]
    if len(found) > 1:
        raise InputError(f"{table.path}: both {found[0]} and {found[1]} could be {name}; remove or rename one")
    if not found:
        return None
    stated, suffix = usual_spelling(table.unit(found[0])), split_suffix(found[0])[1]
    if stated and suffix and stated != suffix:
        raise InputError(f"{table.path}: column {found[0]} is named as {suffix}, but marked as {stated}")
    return Quantity(found[0], stated or suffix)


def require_quantity(table: Table, name: str) -> Quantity:
    """Like `find_quantity`, but raises InputError if there is no such column."""
    if quantity := find_quantity(table, name):
        return quantity
    if alike := columns_starting(table, split_suffix(name)[0]):
        raise InputError(f"{table.path}: has no column {name}, and {alike[0]} does not end in a known unit")
    raise table.missing(name)


def columns_starting(table: Table, stem: str) -> list[str]:
    """The columns whose name is `stem`, alone or with more words after it."""
    keys = zip(table.columns, map(column_key, table.columns), strict=True)
    return [column for column, key in keys if key.startswith(stem) and not key[len(stem) :][:1].isalnum()]


def conversion(given: str, wanted: str) -> float | None:
    """The factor from one unit to another, if they are the same or both are lengths. No unit counts as the same."""
    if given in ("", wanted):
        return 1.0
    return MM_PER_UNIT[given] / MM_PER_UNIT[wanted] if {given, wanted} <= MM_PER_UNIT.keys() else None


def converted(values: Array, factors: Sequence[float]) -> Array:
    """Multiply each column of `values` (rows, columns) in place by its factor, and return them."""
    for column, factor in enumerate(factors):
        if factor != 1:
            values[:, column] = np.round(values[:, column] * factor, DECIMALS_KEPT)
    return values


def numbers_in(unit: str, table: Table, names: Sequence[str], allow_gaps: bool = False) -> Array:
    """Read the named columns as floats (rows, names), converted to `unit`: "mm", "px", or "" for plain numbers."""
    quantities, factors = [require_quantity(table, name) for name in names], []
    for name, quantity in zip(names, quantities, strict=True):
        if (factor := conversion(quantity.unit, unit)) is None:
            wanted = f"one of {', '.join(MM_PER_UNIT)}" if unit in MM_PER_UNIT else unit or "plain numbers"
            hint = ". Brackets and rows of units are read as units: take any remark out"
            remark = "" if is_unit(quantity.unit) else hint
            raise InputError(f"{table.path}: {name} is in '{quantity.unit}'; give it in {wanted}{remark}")
        factors.append(factor)
    return converted(table.numbers([quantity.column for quantity in quantities], allow_gaps), factors)
