"""Refuses a table that cannot be in millimetres, or whose side trim is unclear, whatever any model has seen."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, require_trim_mm
from platevision.core.errors import InputError
from platevision.core.pieces import POSSIBLE_SLABS, VOLUME_RATIO, Piece, Slab
from platevision.core.profiles import ADDITION, SETTING_COLUMNS, Limits
from platevision.models.plan_view.batches import Batch
from platevision.tables.pieces import SLAB_COLUMNS

_COLUMN_OF_FIELD = dict(zip((field.name for field in fields(Slab)), SLAB_COLUMNS, strict=True))
POSSIBLE: dict[str, tuple[float, float]] = {
    _COLUMN_OF_FIELD.get(name, VOLUME_RATIO): bounds for name, bounds in POSSIBLE_SLABS.items()
}
# Of the largest value that the limits allow. A mill may well use little of G_b's range.
LEAST_SHARES_OF_LIMIT = np.where(np.arange(4) == ADDITION, 1 / 25, 1 / 14)
MOST_SHARE_OF_LIMIT = 2.5
LEAST_SHARE_OF_USUAL = 1 / 6


def require_plausible(pieces: Sequence[Piece], source: str) -> None:
    """Judges each column by its median, since a single wrong row is left out or declined on its own."""
    with np.errstate(all="ignore"):
        columns = Batch.of(pieces).slab_columns()
    for name, (low, high) in POSSIBLE.items():
        known = columns[name][np.isfinite(columns[name])]
        if known.size and not low <= (usual := np.median(known)) <= high:
            raise InputError(
                f"{source}: {name} is usually {usual:.4g}, where a plate mill has {low:g} to {high:g}; "
                "give Tar_thk and the slab's sizes in mm, and ratios as plain numbers"
            )


def require_near_limits(pieces: Sequence[Piece], limits: Limits, source: str, may_exceed: bool = False) -> None:
    """The usual settings and their limits must be of one size. Past practice `may_exceed` today's limits."""
    largest_mm = limits.largest_mm()
    for name, usual, largest, least in zip(
        SETTING_COLUMNS, _usual_mm(Batch.of(pieces)), largest_mm, LEAST_SHARES_OF_LIMIT, strict=True
    ):
        if (
            usual
            and largest
            and (usual < least * largest or (usual > MOST_SHARE_OF_LIMIT * largest and not may_exceed))
        ):
            raise InputError(f"{source}: {name} is usually {usual:.4g}, but its limit is {largest:g}; give both in mm")


def far_below_usual(batch: Batch, share: float = LEAST_SHARE_OF_USUAL) -> Array:
    """For each piece, whether a setting that is not 0 is so small beside the others' that it may be in cm."""
    too_small = np.abs(batch.settings) < share * _usual_mm(batch)
    return np.asarray((too_small & (batch.settings != 0)).any(axis=1))


def slipped_rows(pieces: Sequence[Piece]) -> Array:
    """For each piece, whether a size is impossible or a setting is far below the others'."""
    batch = Batch.of(pieces)
    columns = batch.slab_columns()
    impossible = [(columns[name] < low) | (columns[name] > high) for name, (low, high) in POSSIBLE.items()]
    return np.asarray(np.any(impossible, axis=0) | far_below_usual(batch))


def impossibilities(batch: Batch, limits: Limits, is_rolled: bool = False) -> list[str]:
    """For each piece, the first thing that no plate mill with these limits would have, in words; empty if none."""
    columns, ranges, (lowest_mm, _) = batch.slab_columns(), dict(POSSIBLE), limits.ranges_mm()
    for name, values_mm, low_mm, most_mm in zip(
        SETTING_COLUMNS, batch.settings.T, lowest_mm, limits.largest_mm(), strict=True
    ):
        # A setting of 0 is no profile, and one whose limits are 0 has no scale to be judged by.
        least_mm, most_mm = (
            (low_mm / MOST_SHARE_OF_LIMIT if low_mm > 0 else -most_mm),
            MOST_SHARE_OF_LIMIT * most_mm or np.inf,
        )
        columns[name], ranges[name] = np.where(values_mm == 0, most_mm, values_mm), (least_mm or -np.inf, most_mm)
    if is_rolled:
        columns["Mid_thk over Tar_thk"], ranges["Mid_thk over Tar_thk"] = batch.stretch, (1, 30)
    reasons = [""] * len(batch)
    for name, (low, high) in reversed(ranges.items()):
        for row in np.flatnonzero(~((columns[name] >= low) & (columns[name] <= high))):
            reasons[row] = f"{name} is {columns[name][row]:.4g}, where {low:g} to {high:g} is possible; is it in mm?"
    return reasons


def _usual_mm(batch: Batch) -> Array:
    """The median size of each setting, zeros and gaps aside; 0 if it has no other."""
    sizes_mm = (each[each > 0] for each in np.abs(batch.settings.T))
    return np.array([np.median(each) if each.size else 0.0 for each in sizes_mm])


def shared_trim_mm(pieces: Sequence[Piece], source: str, needed_mm: float | None) -> float:
    """The side trim of all their contours. Those of another trim lie on other lanes, and cannot be mixed in."""
    recorded_mm = sorted({piece.trim_mm for piece in pieces if piece.trim_mm is not None})
    if len(recorded_mm) > 1:
        raise InputError(f"{source}: mixes side trims of {recorded_mm[0]:g} and {recorded_mm[-1]:g} mm; keep one")
    if recorded_mm and needed_mm is not None and recorded_mm[0] != needed_mm:
        raise InputError(f"{source}: was measured with a side trim of {recorded_mm[0]:g} mm, not {needed_mm:g} mm")
    return require_trim_mm(next((mm for mm in (*recorded_mm, needed_mm) if mm is not None), DEFAULT_TRIM_MM))
