"""Refuses a table that cannot be in millimetres, and a piece that no mill could roll, whatever any model has seen."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.core.pieces import POSSIBLE_SLABS, POSSIBLE_THICKNESS_SHARES, VOLUME_RATIO, Piece, Slab
from platevision.core.profiles import ADDITION, HEIGHT, Limits, PassLimits, ProfiledPass
from platevision.models.plan_view.batches import Batch
from platevision.tables.pieces import SLAB_COLUMNS, THICKNESS_COLUMN

_COLUMN_OF_FIELD = dict(zip((field.name for field in fields(Slab)), SLAB_COLUMNS, strict=True))
POSSIBLE: dict[str, tuple[float, float]] = {
    _COLUMN_OF_FIELD.get(name, VOLUME_RATIO): bounds for name, bounds in POSSIBLE_SLABS.items()
}
# Of the largest value that the limits allow. A mill may well use little of G_b's range.
LEAST_SHARES_OF_LIMIT = np.where(np.arange(4) == ADDITION, 1 / 25, 1 / 14)
MOST_SHARE_OF_LIMIT = 2.5
LEAST_SHARE_OF_USUAL = 1 / 6
MOST_TRIM_SHARE = 0.25  # of the plate's width, on each side
POSSIBLE_STRETCHES = (1, 30)  # Mid_thk over Tar_thk
POSSIBLE_WIDTH_SHARES = (0.75, 1.25)  # of the plate's planned width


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
    batch, largest_mm = Batch.of(pieces, limits.profiled_pass), limits.largest_mm()
    for name, usual, largest, least in zip(
        limits.columns, _usual_mm(batch), largest_mm, LEAST_SHARES_OF_LIMIT * has_least_size(batch), strict=True
    ):
        if (
            usual
            and largest
            and (usual < least * largest or (usual > MOST_SHARE_OF_LIMIT * largest and not may_exceed))
        ):
            raise InputError(f"{source}: {name} is usually {usual:.4g}, but its limit is {largest:g}; give both in mm")


def has_least_size(batch: Batch) -> Array:
    """Whether each setting, (4,), can be too small to be in mm. The sizing height passes through 0 between products."""
    return np.asarray((np.arange(4) != HEIGHT) | (batch.profiled_pass != "sizing"))


def far_below_usual(batch: Batch, share: float = LEAST_SHARE_OF_USUAL) -> Array:
    """For each piece, whether a setting that is not 0 is so small beside the others' that it may be in cm."""
    too_small = np.abs(batch.settings) < share * _usual_mm(batch) * has_least_size(batch)
    return np.asarray((too_small & (batch.settings != 0)).any(axis=1))


def slipped_rows(pieces: Sequence[Piece], profiled_pass: ProfiledPass) -> Array:
    """For each piece, whether a size is impossible or a setting is far below the others'."""
    batch = Batch.of(pieces, profiled_pass)
    columns = batch.slab_columns()
    impossible = [(columns[name] < low) | (columns[name] > high) for name, (low, high) in POSSIBLE.items()]
    return np.asarray(np.any(impossible, axis=0) | far_below_usual(batch))


def impossibilities(batch: Batch, limits: Limits, is_rolled: bool = False) -> list[str]:
    """For each piece, the first thing that no plate mill with these limits would have, in words; empty if none."""
    columns, ranges = batch.slab_columns(), dict(POSSIBLE)
    for name, values_mm, least_mm, most_mm in zip(limits.columns, batch.settings.T, *_possible_mm(limits), strict=True):
        columns[name] = np.where(values_mm == 0, most_mm, values_mm)  # 0 is no profile
        ranges[name] = least_mm, most_mm
    if is_rolled:
        columns["Mid_thk over Tar_thk"], ranges["Mid_thk over Tar_thk"] = batch.stretch, POSSIBLE_STRETCHES
    reasons, names = [""] * len(batch), list(ranges)
    values, (low, high) = np.array([columns[name] for name in names]).T, np.array(list(ranges.values())).T
    for row, at in np.argwhere(~((values >= low) & (values <= high)))[::-1]:
        reasons[row] = _impossible(names[at], values[row, at], low[at], high[at])
    return reasons


def impossible_profile(piece: Piece, limits: Limits) -> str:
    """Like `impossibilities`, for one piece's settings alone. Empty too if it has none for the pass of the limits."""
    profile = piece.profiles.get(limits.profiled_pass)
    values_mm = profile.as_array() if profile else np.zeros(4)
    if limits.addition == "unused":
        values_mm[ADDITION] = 0
    for name, value_mm, least_mm, most_mm in zip(limits.columns, values_mm, *_possible_mm(limits), strict=True):
        if value_mm and not least_mm <= value_mm <= most_mm:
            return _impossible(name, value_mm, least_mm, most_mm)
    return ""


def impossible_widths(piece: Piece) -> str:
    """Why the piece's widths cannot be used; empty if they can, or if it has none."""
    low_mm, high_mm = (round(share * piece.slab.plate_width_mm, 0) for share in POSSIBLE_WIDTH_SHARES)
    for name, widths_mm in (("mid_width_*", piece.mid_widths_mm), ("width_*", piece.widths_mm)):
        for width_mm in () if widths_mm is None else (widths_mm.min(), widths_mm.max()):
            if not low_mm <= width_mm <= high_mm:
                return _impossible(f"one of {name}", width_mm, low_mm, high_mm)
    least, most = POSSIBLE_STRETCHES
    if (
        piece.mid_widths_mm is not None
        and not least <= (piece.mid_thickness_mm or 0) / piece.slab.target_thickness_mm <= most
    ):
        return "has intermediate widths, but no usable Mid_thk"
    return ""


def with_usable_sides(piece: Piece, limits: PassLimits) -> Piece:
    """The piece without a sizing profile or widths that are impossible, or that a mill with these limits ignores."""
    if "sizing" not in limits or impossible_profile(piece, limits["sizing"]):
        return piece.without_sides()
    return replace(piece, mid_widths_mm=None, widths_mm=None) if impossible_widths(piece) else piece


def impossible_order(piece: Piece) -> str:
    """Why the broadsiding thickness or the side trim that the piece states cannot be its own; empty if they can."""
    slab = piece.slab
    if piece.broadsiding_thickness_mm is not None and piece.thickness_share is None:
        low_mm, high_mm = (
            round(share * slab.thickness_mm / slab.width_ratio, 1) for share in POSSIBLE_THICKNESS_SHARES
        )
        return _impossible(THICKNESS_COLUMN, piece.broadsiding_thickness_mm, low_mm, high_mm)
    if piece.trim_mm and piece.trim_mm > MOST_TRIM_SHARE * slab.plate_width_mm:
        return _impossible("trim_mm", piece.trim_mm, 0, round(MOST_TRIM_SHARE * slab.plate_width_mm))
    return ""


def _possible_mm(limits: Limits) -> tuple[Array, Array]:
    """The least and the most that each setting could be, each (4,). One whose limits are 0 has no scale to judge by."""
    lowest_mm, largest_mm = limits.ranges_mm()[0], np.where(limits.largest_mm(), limits.largest_mm(), np.inf)
    return np.where(lowest_mm > 0, lowest_mm / MOST_SHARE_OF_LIMIT, -largest_mm), MOST_SHARE_OF_LIMIT * largest_mm


def _impossible(name: str, value: float, low: float, high: float) -> str:
    return f"{name} is {value:.4g}, where {low:g} to {high:g} is possible; is it in mm?"


def _usual_mm(batch: Batch) -> Array:
    """The median size of each setting, zeros and gaps aside; 0 if it has no other."""
    sizes_mm = (each[each > 0] for each in np.abs(batch.settings.T))
    return np.array([np.median(each) if each.size else 0.0 for each in sizes_mm])
