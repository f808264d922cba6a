"""A flatness gauge's channels in a table."""

import re
from collections import defaultdict

import numpy as np

from platevision.core.errors import InputError
from platevision.models.tabular.columns import label_kind, listed, match_columns, required_numbers
from platevision.models.tabular.legendre import DESCRIPTORS, FlatnessGauge
from platevision.tables.reading import Table
from platevision.tables.rows import Cell
from platevision.tables.units import usual_spelling

_NUMBERED = re.compile(r"(.*?)((?<=[_ ])-\d+|\d+)(\D*|\s*[(\[].*)")  # flat_3, flat_-400, Zone 3 (I)


def numbered_families(names: list[str]) -> list[dict[str, int]]:
    """Group names that differ only in their last number. Each group maps name to number, in rising order."""
    families: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for name in names:
        if parts := _NUMBERED.fullmatch(name):
            families[parts[1].casefold(), parts[3].casefold()][name] = int(parts[2])
    return [dict(sorted(family.items(), key=lambda item: item[1])) for family in families.values()]


def find_channels(table: Table, patterns: str) -> dict[str, float]:
    """Find the channels' columns, from one edge to the other, with their positions from -1 to +1.

    Numbered channels lie where their numbers say, so flat_10 follows flat_9, and a column that is not there leaves
    a gap. Others are evenly spaced, in the order given.
    """
    names = match_columns(table, patterns)
    if len(names) == 1:
        raise InputError(f"{table.path}: '{patterns}' names only {names[0]}; a profile needs several channels")
    units = {unit: name for name in names if (unit := usual_spelling(table.unit(name)))}
    if len(units) > 1:
        stated = listed([f"{name} in {unit}" for unit, name in units.items()])
        raise InputError(f"{table.path}: the channels have different units: {stated}; give them all in one")
    family = max(numbered_families(names), key=len, default={})
    is_list = "," in patterns
    unnumbered = [name for name in names if name not in family]
    if unnumbered and len(family) > len(names) / 2 and not is_list:
        raise InputError(
            f"{table.path}: '{patterns}' matches numbered channels and also {listed(unnumbered)}; "
            "use a narrower pattern, such as 'flat_[0-9]*', or list the channels with commas"
        )
    by_number = not unnumbered and len(set(family.values())) == len(names)
    places = family if by_number else {name: index for index, name in enumerate(names)}
    positions = np.interp(list(places.values()), (min(places.values()), max(places.values())), (-1, 1))
    return dict(zip(places, positions.tolist(), strict=True))


def describe_table(table: Table, channels: list[str], gauge: FlatnessGauge) -> dict[str, list[Cell]]:
    """Describe each row's flatness. Returns columns by name: ids, times and text, c1..c4, PLA, defect and note."""
    readings = required_numbers(table, channels)
    described = gauge.describe(readings)
    if np.isnan(described).all():
        raise InputError(f"{table.path}: no row has enough numbers in {listed(channels)}")
    others = [name for name in table.columns if name not in channels and table.columns.count(name) == 1]
    labels = [name for name in others if label_kind(table, name, table.likely_numbers(name))]
    columns: dict[str, list[Cell]] = {name: [*table.text(name)] for name in labels}
    columns |= {name: [None] * len(table) for name in DESCRIPTORS}
    columns |= zip(gauge.descriptors, (described.round(12) + 0.0).T.tolist(), strict=True)
    columns["defect"] = [*gauge.defects(described[:, :-1])]
    columns["note"] = [
        f"{'too few channels; ' if refused else ''}no reading from {listed(np.extract(gaps, channels).tolist())}"
        if gaps.any()
        else ""
        for gaps, refused in zip(np.isnan(readings), np.isnan(described[:, 0]), strict=True)
    ]
    return columns
