"""Merges what several frames showed of one end, so that each part need only be seen in some of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.lanes import Evidence
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.small_arrays import median

LEAST_OVERLAP = 12  # nodes that a frame must share with the others to be lined up with them
AGREEMENT = 1.5  # pixels
LEAST_AGREEING = 0.6  # share of the frames
SHARED_ERROR = 0.5  # of the best frame's: scale and walls travel with the plate, so their errors never average out


def merge(frames: Sequence[Evidence]) -> Evidence | Refusal:
    """The result stands where the clearest frame saw the end."""
    frames = sorted(frames, key=lambda frame: -np.isfinite(frame.errors_mm).sum())
    tolerance_mm, usual_width_mm = AGREEMENT * frames[0].pixel_mm, median(np.array([each.width_mm for each in frames]))
    same_width = [frame for frame in frames if abs(frame.width_mm - usual_width_mm) < 2 * tolerance_mm]
    agreeing, reaches_mm, other_shapes = _lined_up(same_width, tolerance_mm)
    if len(same_width) - other_shapes < LEAST_AGREEING * len(frames):
        return Refusal(frames[0].axes.end, "implausible", "its frames disagree about its width or its shape")

    side_errors_mm = np.array([frame.side_error_mm for frame in agreeing])
    # A frame that is unsure of the sides is unsure of the rim too, wherever the rim is steep.
    slopes = np.abs(np.gradient(reaches_mm, agreeing[0].node_mm, axis=1)).clip(max=3)
    errors_mm = np.hypot([frame.errors_mm for frame in agreeing], (0.5 + slopes) * side_errors_mm[:, None])
    reach_mm, error_mm = _robust_mean(reaches_mm, errors_mm, tolerance_mm)
    widths_mm = np.array([[frame.width_mm] for frame in agreeing])
    width_mm, side_error_mm = _robust_mean(widths_mm, side_errors_mm[:, None], tolerance_mm)
    if not np.isfinite(side_error_mm[0]):
        return Refusal(frames[0].axes.end, "implausible", "its frames disagree about its width")
    doubts = np.array([frame.doubt for frame in agreeing])
    return replace(
        agreeing[0],
        width_mm=float(width_mm[0]),
        side_error_mm=float(side_error_mm[0]),
        reach_mm=reach_mm,
        errors_mm=error_mm,
        doubt=np.where(error_mm < np.inf, doubts.min(axis=0), doubts.max(axis=0)),
        is_cut_off=all(frame.is_cut_off for frame in agreeing),
    )


def _lined_up(frames: list[Evidence], tolerance_mm: float) -> tuple[list[Evidence], Array, int]:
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
