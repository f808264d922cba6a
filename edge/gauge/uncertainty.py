"""How far an end's contour and width may be out. The factors were set on simulated ends."""

import math

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.lanes import NODES, NODES_PER_LANE, EndEdge
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.scores import INNER

Gap = tuple[int, int]  # its first node, and the one after its last
_CORNERS = np.r_[:NODES_PER_LANE, -NODES_PER_LANE:0]


def width_uncertainty_mm(edge: EndEdge) -> float:
    """A bound on the width's error."""
    return 2.2 * math.hypot(edge.sides.width_error_mm, 1.5 * edge.shared_errors_mm[1], P.least_error_px * edge.pixel_mm)


def most_width_uncertainty_mm(pixel_mm: float) -> float:
    """Past this, a width is refused."""
    return max(P.most_width_uncertainty_mm, P.most_width_uncertainty_px * pixel_mm)


def contour_uncertainty_mm(edge: EndEdge, reach_mm: Array, contour_mm: Array, gaps: list[Gap]) -> tuple[float, float]:
    """Bounds on the errors of the contour's mean and of its shear line. `reach_mm` is the edge after smoothing."""
    sides, errors_mm, slopes = edge.sides, _smoothed_errors_mm(edge, reach_mm), edge.slopes.copy()
    for start, stop in gaps:
        slopes[start:stop] = np.abs(np.diff(reach_mm[max(start - 1, 0) : stop + 1])).max() / edge.node_mm
        errors_mm[start:stop] = 0.2 * edge.pixel_mm + _bridge_error_mm(reach_mm, start, stop, edge.node_mm)
    for corner in (0, -1):
        errors_mm[corner] = _corner_error_mm(edge, reach_mm, corner, errors_mm[corner])

    # Where the edge is steep, a lane that lies too far sideways ends at the wrong place. An error that all of a side
    # shares hardly moves the place where its own neck crosses a lane.
    slopes, shared_mm = slopes[::NODES_PER_LANE], edge.shared_errors_mm[1]
    sideways_mm = math.hypot(sides.centre_error_mm, sides.width_error_mm / 2)
    on_end_mm, on_neck_mm = math.hypot(sideways_mm, shared_mm / 2), math.hypot(1.25 * sideways_mm, shared_mm / 5)
    slid_mm = slopes * np.where(slopes < P.steepest_end, on_end_mm, on_neck_mm)
    lanes_mm = np.sqrt(
        errors_mm[::NODES_PER_LANE] ** 2 + slid_mm**2 + (P.wobble_share * sides.wobble_mm) ** 2 * (1 + slopes**2)
    )
    # An error on the lane that sets the shear line moves every lane. Any within 3.5 errors of that line might set it.
    shear_error_mm = 2 * (lanes_mm - contour_mm / 3.5).max()
    common_mm = (max(edge.shared_errors_mm) + sides.skew_error_rad * sides.width_mm) / 2
    mean_mm = P.least_error_px * edge.pixel_mm + common_mm + lanes_mm.sum() / len(lanes_mm) + shear_error_mm
    return float(max(mean_mm, 0.7 * lanes_mm.max())), float(shear_error_mm)


def _corner_error_mm(edge: EndEdge, reach_mm: Array, corner: int, error_mm: float) -> float:
    """The standard error of the first or the last node, from what its own points say. It often sets the shear line."""
    past_mm, quality = reach_mm[corner] - edge.reach_mm[corner], edge.edge_quality[corner]
    # A corner may round off unseen, or be the horn that was taken for a spike.
    error_mm = max(error_mm, past_mm / 3, -past_mm / 2)
    if quality and edge.slopes[corner] < P.steepest_end:  # water may have cut it off, or a spark have drawn it out
        lanes_mm = reach_mm[:: -NODES_PER_LANE if corner else NODES_PER_LANE]
        cut_mm, (bend_mm, inner_bend_mm) = np.diff(lanes_mm[:4], 3)[0], np.diff(lanes_mm[:10:3], 2)
        drawn_mm = bend_mm - max(inner_bend_mm, 0)  # a bell-shaped tongue bends alike further in
        error_mm = max(error_mm, abs(cut_mm) / (4 if quality >= INNER else 8), drawn_mm / 3)
    return float(error_mm)


def _smoothed_errors_mm(edge: EndEdge, reach_mm: Array) -> Array:
    """Smoothing averages a lane's nodes, and lets good neighbours carry a poor one, unless they disagree with it."""
    drift_mm = P.drift_share * edge.node_mm * np.arange(NODES)
    from_before_mm = np.minimum.accumulate(edge.errors_mm - drift_mm) + drift_mm
    from_after_mm = np.minimum.accumulate((edge.errors_mm + drift_mm)[::-1])[::-1] - drift_mm
    averaged = np.where(edge.edge_quality > 0, 0.8, NODES_PER_LANE**-0.5)  # the errors of doubtful nodes are alike
    carried_mm = averaged * np.minimum(from_before_mm, from_after_mm)
    # Towards a cold corner the edge fades. Its errors there are all alike, and it has neighbours on one side only.
    carried_mm[_CORNERS] = np.maximum(carried_mm, P.corner_error_share * edge.errors_mm)[_CORNERS]
    errors_mm = np.where(edge.slopes < P.steepest_end, carried_mm, edge.errors_mm)
    return np.asarray(np.maximum(errors_mm, np.abs(reach_mm - edge.reach_mm) / 1.5))


def _bridge_error_mm(reach_mm: Array, start: int, stop: int, node_mm: float) -> float:
    """The standard error of the nodes in a gap: it grows with the gap, and with how the edge turns across it."""
    if start < 2 or stop > NODES - 2:  # with one foot, a bridge is as doubtful as it is curved and steep
        inwards_mm, count = (reach_mm, stop) if start < 2 else (reach_mm[::-1], NODES - start)
        spans_mm = inwards_mm[: 4 * (count + 1) : count + 1]  # at its tip, at its foot, and twice as far again
        (bend_mm, inner_bend_mm), rise_mm = np.diff(spans_mm, 2), spans_mm[0] - spans_mm[1]
        flare_mm = max(bend_mm - max(inner_bend_mm, 0), 0)  # what hides the corner may have drawn its foot out
        return float(0.02 * count * node_mm + 0.15 * abs(bend_mm) + 0.04 * abs(rise_mm) + flare_mm / 2)
    count, before, after = (
        stop - start,
        max(start - 1 - 2 * NODES_PER_LANE, 0),
        min(stop + 2 * NODES_PER_LANE, NODES - 1),
    )
    before_mm, first_mm, last_mm, after_mm = reach_mm[[before, start - 1, stop, after]].tolist()
    # How far the edge would rise over the gap, if it ran on as it went in, or as it came out.
    into_mm = (count + 1) * (first_mm - before_mm) / (start - 1 - before)
    out_mm = (count + 1) * (after_mm - last_mm) / (after - stop)
    sidestep_mm, hollow_mm = abs((into_mm + out_mm) / 2 - (last_mm - first_mm)), out_mm - into_mm
    return float(0.008 * count * node_mm + sidestep_mm / 3 + max(hollow_mm / 4, -hollow_mm / 12))  # a notch may go deep
