"""Judges an end from its edge: a contour with its uncertainty, or a refusal with its reason."""

import math
from dataclasses import replace

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANES, from_shear_line
from platevision.edge.gauge.false_shapes import false_shape, lanes_within
from platevision.edge.gauge.lanes import NODES_PER_LANE, EndEdge, on_a_side
from platevision.edge.gauge.obstructions import cut_off_tip
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.readings import EndMeasurement, Refusal
from platevision.edge.gauge.smoothing import smooth
from platevision.edge.gauge.uncertainty import (
    Gap,
    contour_uncertainty_mm,
    most_width_uncertainty_mm,
    width_uncertainty_mm,
)

LANE = NODES_PER_LANE


def judge(edge: EndEdge, trim_mm: float) -> EndMeasurement | Refusal:
    edge = _without_lone_corners(edge) if edge.edge_quality.any() else edge
    end, is_seen = edge.sides.axes.end, edge.errors_mm < np.inf
    gaps = [] if is_seen.all() else _gaps(is_seen)
    if gaps and (reason := _too_hidden(is_seen)):
        return Refusal(end, "hidden", reason)
    if edge.sides.may_be_necked:
        return Refusal(end, "hidden", "the width is still changing where the sides are last seen")

    is_on_side = is_seen & on_a_side(edge.reach_mm, edge.slopes)
    end_mm = smooth(edge.reach_mm, np.where(is_on_side, np.inf, edge.errors_mm), edge.node_mm)
    reach_mm = np.where(is_on_side, edge.reach_mm, end_mm)
    contour_mm = from_shear_line(reach_mm[::LANE])
    within_mm, shear_within_mm = contour_uncertainty_mm(edge, reach_mm, contour_mm, gaps)
    width_within_mm = width_uncertainty_mm(edge)
    allowance = max(1, P.most_uncertainty_px * edge.pixel_mm / P.most_uncertainty_mm)  # for coarse pixels
    is_sure = (
        within_mm < allowance * P.most_uncertainty_mm and shear_within_mm < allowance * P.most_shear_uncertainty_mm
    )
    if not (is_sure and width_within_mm < most_width_uncertainty_mm(edge.pixel_mm)):
        worst_mm = max(within_mm, width_within_mm)
        return Refusal(end, "hidden", f"the edge is too faint, broken or overexposed: uncertain by {worst_mm:.1f} mm")
    if contour_mm.max() > edge.sides.width_mm:
        return Refusal(end, "implausible", f"a crop {contour_mm.max():.0f} mm long is more than the plate's width")
    if reason := false_shape(edge, end_mm, is_on_side) or cut_off_tip(edge, reach_mm):
        return Refusal(end, "implausible", reason)

    shear = edge.sides.axes.table_from_plate(reach_mm[::LANE].min(), 0.0)
    return EndMeasurement(
        end=end,
        width_mm=edge.sides.width_mm,
        contour_mm=contour_mm,
        trim_mm=trim_mm,
        skew_deg=math.degrees(edge.sides.axes.skew_rad),
        shear_point_mm=(float(shear.real), float(shear.imag)),
        uncertainty_mm=within_mm,
        width_uncertainty_mm=width_within_mm,
        bridged_lanes=tuple((~is_seen[::LANE]).nonzero()[0].tolist()),
        outline_px=edge.outline_px,
    )


def _without_lone_corners(edge: EndEdge) -> EndEdge:
    """A doubtful corner is no surer than the worst node of its lane: one such point is too little to rest on."""
    errors_mm = edge.errors_mm.copy()
    for corner, lane, beside in ((0, slice(LANE), LANE), (-1, slice(-LANE, None), -1 - LANE)):
        if (edge.edge_quality[lane].any() or edge.edge_quality[beside]) and edge.slopes[corner] < P.steepest_end:
            errors_mm[lane] = errors_mm[lane].max()
    return replace(edge, errors_mm=errors_mm)


def _gaps(is_seen: Array) -> list[Gap]:
    padded = np.concatenate([[True], is_seen, [True]])
    changes = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))


def _too_hidden(is_seen: Array) -> str | None:
    if (hidden_lanes := np.count_nonzero(~is_seen) / LANE) > P.most_bridged_lanes:
        return f"{hidden_lanes:.0f} of {LANES} lanes show no sharp edge"
    for side, outer in (("-y", is_seen[: 5 * LANE]), ("+y", is_seen[::-1][: 5 * LANE])):
        if not outer[0] and np.count_nonzero(~outer) > P.widest_overhang_lanes * LANE:
            return f"the {side} corner shows no sharp edge"
    # A few points between two gaps are too little to rest two bridges on.
    if (close_together := lanes_within(10, ~is_seen).max()) > P.widest_bridge_lanes:
        return f"{close_together:.0f} lanes close together show no sharp edge"
    return None
