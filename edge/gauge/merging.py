"""Merges what several frames showed of one end, so that each part need only be seen in some of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import EndName
from platevision.edge.gauge.dark_faces import FaceEdge
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.lanes import NODES, EndEdge, end_edge, mark_gaps
from platevision.edge.gauge.picture import median
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.sides import Sides
from platevision.edge.gauge.silhouette import Silhouette

LEAST_OVERLAP = 12  # nodes that a frame must share with the others to be lined up with them
FIRST_CHOICES = 4  # of the clearest frames, for the one that the others are lined up with
AGREEMENT = 1.5  # pixels
SAME_LANES = 0.3  # pixels, between two widths
TELLING_SHARE = 0.9  # of the most that any frame shows of the sides
LEAST_AGREEING = 0.6  # share of the frames
SKEW_DISTRUST = 3.0  # of its standard error: a frame that shows little of its sides may be turned further than it says
SHARED_ERROR = 0.5  # of the best frame's: scale and side faces travel with the plate, so their errors never average out


def edges_on_common_lanes(
    silhouettes: Sequence[Silhouette], end: EndName, gauge: Gauge, thickness_mm: float
) -> dict[Silhouette, EndEdge]:
    """One end's edge in each silhouette that shows it."""
    # A plate's faces are as dark in one frame as in the next, but not every frame can tell.
    told = Counter(each.face_edge for each in silhouettes)
    face_edge: FaceEdge = "top" if 4 * told["top"] > told.total() else max("foot", "either", key=told.__getitem__)

    def edge_in(silhouette: Silhouette, width_mm: float | None = None) -> EndEdge | Refusal:
        return end_edge(
            replace(silhouette, face_edge=face_edge), end, gauge.calibration, thickness_mm, gauge.trim_mm, width_mm
        )

    edges = {each: edge for each in silhouettes if isinstance(edge := edge_in(each), EndEdge)}
    if edges:
        usual_width_mm, _ = _usual_width(list(edges.values()))
        for silhouette in [each for each, edge in edges.items() if _is_off(edge, usual_width_mm)]:
            if isinstance(edge := edge_in(silhouette, usual_width_mm), EndEdge):
                edges[silhouette] = edge
    return edges


def merge(frames: Sequence[EndEdge]) -> EndEdge | Refusal:
    """The result stands where the clearest frame saw the end."""
    frames = sorted(frames, key=lambda frame: (-np.isfinite(frame.errors_mm).sum(), -frame.sides.seen_share))
    tolerance_mm, (usual_width_mm, telling) = AGREEMENT * frames[0].pixel_mm, _usual_width(frames)
    same_width = [frame for frame in frames if abs(frame.sides.width_mm - usual_width_mm) < 2 * tolerance_mm]
    # The clearest frame may be the odd one out, as where a beam hid the end.
    first = max(same_width[:FIRST_CHOICES], key=lambda first: sum(_agree(first, each) for each in same_width))
    agreeing, reaches_mm, other_shapes = _lined_up(
        [first, *(each for each in same_width if each is not first)], tolerance_mm
    )
    if len(same_width) - other_shapes < LEAST_AGREEING * len({*telling, *same_width}):
        return Refusal(frames[0].sides.axes.end, "implausible", "its frames disagree about its width or its shape")

    all_sides = np.array([frame.sides[3:] for frame in agreeing])
    corner_widths_mm, widths_mm, width_errors_mm, centre_errors_mm, skew_errors_rad, wobbles_mm = all_sides.T
    # On a barrel each frame may give another width. They differ by so little that the usual one is as good as any.
    width_errors_mm = np.hypot(width_errors_mm, widths_mm - usual_width_mm)
    # A frame that is unsure of the sides is unsure of the end too, wherever that is steep.
    slopes = np.array([frame.slopes for frame in agreeing])
    sideways_mm = np.hypot(centre_errors_mm, wobbles_mm)[:, None]
    errors_mm = np.hypot([frame.errors_mm for frame in agreeing], (0.5 + slopes.clip(max=3)) * sideways_mm)
    across_mm = agreeing[0].node_mm * (np.arange(NODES) - NODES // 2)
    errors_mm = np.hypot(errors_mm, SKEW_DISTRUST * skew_errors_rad[:, None] * across_mm)
    reach_mm, error_mm = _robust_mean(reaches_mm, errors_mm, tolerance_mm)
    (width_mm,), (width_error_mm,) = _robust_mean(widths_mm[:, None], width_errors_mm[:, None], tolerance_mm)
    share = max(len(agreeing) ** -0.5, SHARED_ERROR)
    errors = (share * median(each) for each in (centre_errors_mm, skew_errors_rad, wobbles_mm))
    qualities = np.array([frame.edge_quality for frame in agreeing])
    quality = np.where(error_mm < np.inf, qualities.min(axis=0), np.sort(qualities, axis=0)[len(qualities) // 2])
    if len(agreeing) > 2:  # a doubtful edge may be a flake's, if one frame alone shows it, or most run on outside it
        is_alone = np.isfinite(errors_mm).sum(axis=0) == 1
        is_inside = np.mean(reaches_mm > reach_mm + tolerance_mm, axis=0) >= 0.5
        error_mm[(is_alone | is_inside) & (qualities.min(axis=0) > 0)] = np.inf
    slopes = np.take_along_axis(slopes, errors_mm.argmin(axis=0)[None], 0)[0]
    mark_gaps(reach_mm, error_mm, slopes, quality, frames[0].pixel_mm)  # a frame may have missed a flake of scale
    seen = telling[0].sides.seen_share, 2 * sum(frame.sides.may_be_necked for frame in telling) > len(telling)
    sides = Sides(
        agreeing[0].sides.axes, *seen, median(corner_widths_mm), float(width_mm), float(width_error_mm), *errors
    )
    fused = replace(agreeing[0], sides=sides, reach_mm=reach_mm, errors_mm=error_mm, slopes=slopes)
    return replace(fused, edge_quality=quality, frame_count=len(agreeing))


def shift_mm(reach_mm: Array, other_mm: Array, pixel_mm: float) -> float | None:
    """How far one sighting of an end lies past another, or None if their shapes differ. NaN marks an unseen node."""
    ahead_mm = reach_mm - other_mm
    if len(ahead_mm := ahead_mm[~np.isnan(ahead_mm)]) < LEAST_OVERLAP:
        return None
    misses_mm = ahead_mm - (usual_mm := median(ahead_mm))
    return usual_mm if median(np.abs(misses_mm)) <= AGREEMENT * pixel_mm else None


def _is_off(edge: EndEdge, width_mm: float) -> bool:
    return abs(edge.sides.width_mm - width_mm) > SAME_LANES * edge.pixel_mm


def _agree(one: EndEdge, other: EndEdge) -> bool:
    return shift_mm(one.seen_reach_mm, other.seen_reach_mm, one.pixel_mm) is not None


def _usual_width(frames: Sequence[EndEdge]) -> tuple[float, list[EndEdge]]:
    """The width, and the frames that tell it. On a barrel, those that show less of the sides give another."""
    shares, widths_mm, errors_mm = np.array(
        [(each.sides.seen_share, each.sides.width_mm, each.sides.width_error_mm) for each in frames]
    ).T
    votes = (shares**4 / errors_mm)[order := widths_mm.argsort()].cumsum()
    usual_mm = float(widths_mm[order[votes.searchsorted(votes[-1] / 2)]])
    return usual_mm, [frame for frame in frames if frame.sides.seen_share > TELLING_SHARE * shares.max()]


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
