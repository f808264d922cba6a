"""Carries a trace through the calibration: the plate's axis and width, and how far its steel reaches on each lane."""

import math
from dataclasses import dataclass

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import LANES
from platevision.edge.gauge.axes import PlateAxes, median
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.traces import SIDE_NAMES, SIDE_SCANS, Trace

NODES_PER_LANE = 3
NODES = NODES_PER_LANE * (LANES - 1) + 1
NODE_POSITIONS = np.linspace(-1, 1, NODES)  # in half usable widths
LEAST_SIDE_POINTS = 5
LEAST_SIDE_LENGTH = 0.08  # of the width
_ON_LEFT = np.repeat([0, 1], SIDE_SCANS)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one frame, or several, showed of an end."""

    axes: PlateAxes
    width_mm: float
    side_error_mm: float  # of a side's place, at the rim
    reach_mm: Array  # (NODES,), along the plate
    errors_mm: Array  # (NODES,): infinite where no edge showed
    pixel_mm: float
    is_cut_off: bool
    outline_px: Array


def evidence_from(trace: Trace, calibration: Calibration, thickness_mm: float, trim_mm: float) -> Evidence | Refusal:
    camera_mm, height_mm = calibration.position_mm[:2], calibration.position_mm[2]
    slopes = calibration.ray_slopes(trace.points_px)
    tops, feet = camera_mm + slopes * (height_mm - thickness_mm), camera_mm + slopes * height_mm
    pixel_mm = math.dist(tops[0], tops[SIDE_SCANS]) / math.dist(trace.points_px[0], trace.points_px[SIDE_SCANS])
    errors_mm, count = trace.errors_px * pixel_mm, 2 * SIDE_SCANS

    # A ray that grazes the plate touches its top edge or its foot: whichever lies further in.
    top_is_inner = (tops[:count, 1] < feet[:count, 1]) == _ON_LEFT
    sides = _fit_sides(trace, np.where(top_is_inner[:, None], tops[:count], feet[:count]), errors_mm[:count], pixel_mm)
    if isinstance(sides, Refusal):
        return sides
    axes, width_mm, side_error_mm = sides
    if width_mm < 2.2 * trim_mm:
        return Refusal(trace.end, "implausible", f"a width of {width_mm:.0f} mm leaves nothing after the side trim")

    nodes_mm = NODE_POSITIONS * (width_mm / 2 - trim_mm)
    seen = count + np.flatnonzero(errors_mm[count:] < np.inf)
    if len(seen) < 4 * NODES_PER_LANE:
        return Refusal(trace.end, "hidden", "the end shows no sharp edge")
    top, top_errors = _reach(*axes.plate_from_table(tops[seen]), errors_mm[seen], nodes_mm)
    foot, foot_errors = _reach(*axes.plate_from_table(feet[seen]), errors_mm[seen], nodes_mm)
    reach_mm, errors_mm = np.minimum(top, foot), np.where(top < foot, top_errors, foot_errors)
    return Evidence(axes, width_mm, side_error_mm, reach_mm, errors_mm, pixel_mm, trace.is_cut_off, trace.outline_px)


def _fit_sides(
    trace: Trace, points_mm: Array, errors_mm: Array, pixel_mm: float
) -> tuple[PlateAxes, float, float] | Refusal:
    """Two parallel lines, with little weight on what strays from them, as sides do near a corner."""
    x, y = points_mm.T.reshape(2, 2, SIDE_SCANS)
    variances = (errors_mm**2 + (0.03 * pixel_mm) ** 2).reshape(2, SIDE_SCANS)
    seen = variances < np.inf
    for side, count in enumerate(seen.sum(axis=1).tolist()):
        if count < LEAST_SIDE_POINTS:
            return Refusal(trace.end, "hidden", f"the {SIDE_NAMES[side]} side shows no sharp edge")
    weights = 1 / (variances + pixel_mm**2)
    for _ in range(4):
        totals = weights.sum(axis=1, keepdims=True)
        dx = x - (weights * x).sum(axis=1, keepdims=True) / totals
        weighted_dx = weights * dx
        slope = np.vdot(weighted_dx, y) / np.vdot(weighted_dx, dx)
        level = y - slope * x
        offsets = (weights * level).sum(axis=1, keepdims=True) / totals
        misses = (level - offsets) ** 2
        typical = median(misses[seen])
        weights = 1 / (variances + typical) / (1 + misses / (4 * (variances + typical))) ** 2

    cos = 1 / math.hypot(1, slope)
    right_mm, left_mm = (offsets.ravel() * cos).tolist()
    width_mm = left_mm - right_mm
    spread_mm = math.sqrt(np.vdot(weights * dx, dx) / weights.sum())
    if spread_mm * math.sqrt(12) < LEAST_SIDE_LENGTH * width_mm:
        return Refusal(trace.end, "clipped" if trace.is_cut_off else "hidden", "too little of the sides shows")
    if typical > (2 * pixel_mm) ** 2 + (0.002 * width_mm) ** 2:
        return Refusal(trace.end, "implausible", "the sides are not straight and parallel")
    lever = float(np.abs(dx[:, -1]).max()) / spread_mm
    error_mm = math.sqrt((1 + lever**2 / 2) / weights.sum(axis=1).min())
    return PlateAxes(trace.end, math.atan(slope), (left_mm + right_mm) / 2), width_mm, error_mm


def _reach(along_mm: Array, across_mm: Array, errors_mm: Array, nodes_mm: Array) -> tuple[Array, Array]:
    """The rim's reach and its error at each node. A node between points over a lane apart is not seen."""
    order = across_mm.argsort()
    along_mm, across_mm, errors_mm = along_mm[order], across_mm[order], errors_mm[order]
    after = across_mm.searchsorted(nodes_mm).clip(1, len(across_mm) - 1)
    before = after - 1
    gap_mm = across_mm[after] - across_mm[before] + 1e-9
    share = (nodes_mm - across_mm[before]) / gap_mm
    rise_mm = along_mm[after] - along_mm[before]
    node_mm = nodes_mm[1] - nodes_mm[0]
    is_seen = (gap_mm < 1.1 * NODES_PER_LANE * node_mm) & (
        np.abs(share - 0.5) < 0.5 + node_mm / 2 / np.maximum(gap_mm, node_mm)
    )
    stretch = np.hypot(1, rise_mm / np.maximum(gap_mm, node_mm / 3))  # errors are square to the rim, lanes are not
    errors = np.maximum(errors_mm[before], errors_mm[after]) * stretch
    return along_mm[before] + share.clip(-0.5, 1.5) * rise_mm, np.where(is_seen, errors, np.inf)
