"""Merges what several frames showed of one end, so that each part need only be seen in some of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.lanes import NODES, EndEdge
from platevision.edge.gauge.picture import median
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.sides import Sides

LEAST_OVERLAP = 12  # nodes that a frame must share with the others to be lined up with them
FIRST_CHOICES = 4  # of the clearest frames, for the one that the others are lined up with
AGREEMENT = 1.5  # pixels
LEAST_AGREEING = 0.6  # share of the frames
SKEW_DISTRUST = 1.5  # of its standard error: a frame that shows little of its sides may be turned further than it says
SHARED_ERROR = 0.5  # of the best frame's: scale and walls travel with the plate, so their errors never average out


def merge(frames: Sequence[EndEdge]) -> EndEdge | Refusal:
    """The result stands where the clearest frame saw the end."""
    frames = sorted(frames, key=lambda frame: -np.isfinite(frame.errors_mm).sum())
    tolerance_mm, usual_width_mm = (
        AGREEMENT * frames[0].pixel_mm,
        median(np.array([each.sides.width_mm for each in frames])),
    )
    same_width = [frame for frame in frames if abs(frame.sides.width_mm - usual_width_mm) < 2 * tolerance_mm]
    # The clearest frame may be the odd one out, as where a beam hid the end.
    first = max(
        same_width[:FIRST_CHOICES], key=lambda first: sum(_agree(first, each, tolerance_mm) for each in same_width)
    )
    agreeing, reaches_mm, other_shapes = _lined_up(
        [first, *(each for each in same_width if each is not first)], tolerance_mm
    )
    if len(same_width) - other_shapes < LEAST_AGREEING * len(frames):
        return Refusal(frames[0].sides.axes.end, "implausible", "its frames disagree about its width or its shape")

    all_sides = np.array([frame.sides[1:] for frame in agreeing])
    widths_mm, width_errors_mm, centre_errors_mm, skew_errors_rad, wobbles_mm = all_sides.T
    # A frame that is unsure of the sides is unsure of the end too, wherever that is steep.
    slopes = np.array([frame.slopes for frame in agreeing])
    sideways_mm = np.hypot(centre_errors_mm, wobbles_mm)[:, None]
    errors_mm = np.hypot([frame.errors_mm for frame in agreeing], (0.5 + slopes.clip(max=3)) * sideways_mm)
    across_mm = agreeing[0].node_mm * (np.arange(NODES) - NODES // 2)
    errors_mm = np.hypot(errors_mm, SKEW_DISTRUST * skew_errors_rad[:, None] * across_mm)
    reach_mm, error_mm = _robust_mean(reaches_mm, errors_mm, tolerance_mm)
    (width_mm,), (width_error_mm,) = _robust_mean(widths_mm[:, None], width_errors_mm[:, None], tolerance_mm)
    if width_error_mm == np.inf:
        return Refusal(frames[0].sides.axes.end, "implausible", "its frames disagree about its width")
    share = max(len(agreeing) ** -0.5, SHARED_ERROR)
    errors = (share * median(each) for each in (centre_errors_mm, skew_errors_rad, wobbles_mm))
    qualities = np.array([frame.edge_quality for frame in agreeing])
    return replace(
        agreeing[0],
        sides=Sides(agreeing[0].sides.axes, float(width_mm), float(width_error_mm), *errors),
        reach_mm=reach_mm,
        errors_mm=error_mm,
        slopes=np.take_along_axis(slopes, errors_mm.argmin(axis=0)[None], 0)[0],
        edge_quality=np.where(
            error_mm < np.inf, qualities.min(axis=0), np.sort(qualities, axis=0)[len(qualities) // 2]
        ),
    )


def _agree(one: EndEdge, other: EndEdge, tolerance_mm: float) -> bool:
    ahead_mm = (one.reach_mm - other.reach_mm)[np.isfinite(one.errors_mm + other.errors_mm)]
    return len(ahead_mm) >= LEAST_OVERLAP and median(np.abs(ahead_mm - median(ahead_mm))) <= tolerance_mm


def _lined_up(frames: list[EndEdge], tolerance_mm: float) -> tuple[list[EndEdge], Array, int]:
    """Take the plate's travel out of each frame's reach. Also counts the frames that show another shape."""
    placed, waiting, other_shapes = frames[:1], frames[1:], 0
    reaches_mm = [frames[0].reach_mm]
    known_mm, known_errors_mm = frames[0].reach_mm, frames[0].errors_mm
    while waiting:
        overlaps = [np.isfinite(frame.errors_mm + known_errors_mm) for frame in waiting]
        best = int(np.argmax([np.count_nonzero(overlap) for overlap in overlaps]))
        frame, overlap = waiting.pop(best), overlaps[best]
        if np.count_nonzero(overlap) < LEAST_OVERLAP:
            break
        ahead_mm = (frame.reach_mm - known_mm)[overlap]
        travel_mm = median(ahead_mm)
        if median(np.abs(ahead_mm - travel_mm)) > tolerance_mm:
            other_shapes += 1
            continue
        placed.append(frame)
        reaches_mm.append(frame.reach_mm - travel_mm)
        known_mm = np.where(frame.errors_mm < known_errors_mm, reaches_mm[-1], known_mm)
        known_errors_mm = np.minimum(frame.errors_mm, known_errors_mm)
    return placed, np.array(reaches_mm), other_shapes


def _robust_mean(values_mm: Array, errors_mm: Array, tolerance_mm: float) -> tuple[Array, Array]:
    """Down each column: the weighted mean of the values near the weighted median, and its error.

    The error is infinite where nothing was seen, or where under two thirds of the weight agrees.
    """
    order = values_mm.argsort(axis=0)
    values_mm, errors_mm = np.take_along_axis(values_mm, order, 0), np.take_along_axis(errors_mm, order, 0)
    votes = 1 / np.maximum(errors_mm, 0.1 * tolerance_mm)
    middle = (votes.cumsum(axis=0) >= votes.sum(axis=0) / 2).argmax(axis=0)
    middle_mm = np.take_along_axis(values_mm, middle[None], 0)
    agrees = np.abs(values_mm - middle_mm) < 3 * errors_mm + 0.3 * tolerance_mm
    weights = agrees / errors_mm**2
    total = weights.sum(axis=0) + 1e-12
    mean_mm = middle_mm[0] + (weights * (values_mm - middle_mm)).sum(axis=0) / total
    error_mm = np.maximum(total**-0.5, SHARED_ERROR * errors_mm.min(axis=0))
    return mean_mm, np.where((votes * agrees).sum(axis=0) > votes.sum(axis=0) * 2 / 3, error_mm, np.inf)
