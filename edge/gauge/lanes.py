"""Carries a trace through the calibration: the plate's axis and width, and how far its steel reaches on each lane."""

import math
from dataclasses import dataclass

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import LANES
from platevision.edge.gauge.axes import PlateAxes
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.rims import DARK, DOUBTFUL
from platevision.edge.gauge.side_fits import fit_sides
from platevision.edge.gauge.sides import SIDE_SCANS
from platevision.edge.gauge.small_arrays import as_complex, as_points, indices
from platevision.edge.gauge.smoothing import without_spikes
from platevision.edge.gauge.traces import Trace

NODES_PER_LANE = 3
NODES_IN_TRIM = 2  # on each side, to steady the outermost lanes
NODES = NODES_PER_LANE * (LANES - 1) + 1 + 2 * NODES_IN_TRIM
USABLE_NODES = slice(NODES_IN_TRIM, -NODES_IN_TRIM)
LANE_NODES = slice(NODES_IN_TRIM, -NODES_IN_TRIM, NODES_PER_LANE)
LEAST_WIDTH_PX = 150
_NODE_NUMBERS = np.arange(NODES) - NODES // 2
_ON_LEFT = np.repeat([False, True], SIDE_SCANS)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one frame, or several, showed of an end. Its nodes lie evenly across the plate, three to a lane."""

    axes: PlateAxes
    width_mm: float
    side_error_mm: float  # of a side's place, at the rim
    node_mm: float
    reach_mm: Array  # (NODES,), along the plate
    errors_mm: Array  # (NODES,): infinite where no edge showed
    doubt: Array  # (NODES,): rims.SURE, DOUBTFUL or DARK
    pixel_mm: float
    shared_error_mm: float
    is_cut_off: bool
    outline_px: Array


def evidence_from(trace: Trace, calibration: Calibration, thickness_mm: float, trim_mm: float) -> Evidence | Refusal:
    width_px = math.dist(trace.points_px[SIDE_SCANS // 2], trace.points_px[SIDE_SCANS + SIDE_SCANS // 2])
    if width_px < LEAST_WIDTH_PX:
        return Refusal(trace.end, "implausible", f"only {width_px:.0f} pixels wide: too few for {LANES} lanes")
    x_mm, y_mm, height_mm = calibration.position_mm.tolist()
    slopes = as_complex(calibration.ray_slopes(trace.points_px))
    tops, feet = (as_points(complex(x_mm, y_mm) + slopes * (height_mm - z_mm)) for z_mm in (thickness_mm, 0))
    pixel_mm = math.dist(tops[SIDE_SCANS // 2], tops[SIDE_SCANS + SIDE_SCANS // 2]) / width_px
    errors_mm, count = trace.errors_px * pixel_mm, 2 * SIDE_SCANS

    # A ray that grazes the plate touches its top edge or its foot: whichever lies further in.
    top_is_inner = (tops[:count, 1] < feet[:count, 1]) == _ON_LEFT
    xs_mm, ys_mm = np.where(top_is_inner[:, None], tops[:count], feet[:count]).T.reshape(2, 2, SIDE_SCANS)
    sides = fit_sides(trace.end, xs_mm, ys_mm, errors_mm[:count].reshape(2, SIDE_SCANS), pixel_mm)
    if isinstance(sides, Refusal):
        return sides
    axes, width_mm, side_error_mm, neck_mm = sides
    if width_mm < 2.2 * trim_mm:
        return Refusal(trace.end, "implausible", f"a width of {width_mm:.0f} mm leaves nothing after the side trim")

    seen = indices(errors_mm[count:] < np.inf)
    if len(seen) < 4 * NODES_PER_LANE:
        return Refusal(trace.end, "hidden", "the end shows no sharp edge")
    node_mm = (width_mm - 2 * trim_mm) / (NODES_PER_LANE * (LANES - 1))
    rim, corner_mm = np.array([seen, errors_mm[count + seen]]), width_mm / 2 - neck_mm - 2 * pixel_mm
    along_mm, across_mm = axes.plate_from_table(tops[count:])
    doubt = np.interp(_NODE_NUMBERS * node_mm, np.maximum.accumulate(across_mm), trace.doubt).round()
    top, foot = (along_mm[seen], across_mm[seen]), axes.plate_from_table(feet.take(count + seen, axis=0))
    faces_camera = _faces_camera(top, foot)
    if np.count_nonzero(faces_camera) in (0, len(faces_camera)):
        reach_mm, errors_mm = _at_nodes(*(foot if faces_camera[0] else top), rim, node_mm, corner_mm)
    else:
        at_top, at_foot = _at_nodes(*top, rim, node_mm, corner_mm), _at_nodes(*foot, rim, node_mm, corner_mm)
        reach_mm, errors_mm = np.where(at_top[0] < at_foot[0], at_top, at_foot)
        doubt[_hidden_by_a_wall(at_top[0], at_foot[0], node_mm)] = DARK
    errors_mm = without_spikes(reach_mm, errors_mm, pixel_mm)
    return Evidence(
        axes=axes,
        width_mm=width_mm,
        side_error_mm=side_error_mm,
        node_mm=node_mm,
        reach_mm=reach_mm,
        errors_mm=errors_mm,
        doubt=np.maximum(doubt, DOUBTFUL * (errors_mm == np.inf)),
        pixel_mm=pixel_mm,
        shared_error_mm=trace.shared_error_px * pixel_mm,
        is_cut_off=trace.is_cut_off,
        outline_px=trace.outline_px,
    )


def _faces_camera(top: tuple[Array, Array], foot: tuple[Array, Array]) -> Array:
    """Whether the foot lies inside the top edge, along the rim. Each is where the rays meet that level."""
    (along_mm, across_mm), ahead_mm, aside_mm = top, foot[0] - top[0], foot[1] - top[1]
    return np.asarray(
        ahead_mm[1:-1] * (across_mm[2:] - across_mm[:-2]) < aside_mm[1:-1] * (along_mm[2:] - along_mm[:-2])
    )


def _at_nodes(along_mm: Array, across_mm: Array, rim: Array, node_mm: float, corner_mm: float) -> Array:
    """The rim's reach and its error at each node, (2, NODES). `rim` has each point's number and error."""
    order = across_mm.argsort()
    points = np.array([along_mm, across_mm, *rim]).take(order, axis=1)
    nodes_mm = _NODE_NUMBERS * node_mm
    after = points[1, 1:-1].searchsorted(nodes_mm) + 1
    before, after = points.take(after - 1, axis=1), points.take(after, axis=1)
    rise_mm, gap_mm, points_apart = after[:3] - before[:3]
    past_mm = nodes_mm - before[1]
    is_seen = (np.abs(points_apart) < 2.5) | (np.hypot(gap_mm, rise_mm) < NODES_PER_LANE * node_mm)
    is_seen &= (np.abs(past_mm - gap_mm / 2) < (gap_mm + 0.3 * node_mm) / 2) & (np.abs(nodes_mm) < corner_mm)
    slope = rise_mm / np.maximum(gap_mm, 0.05 * node_mm)
    # Errors lie square to the rim, and lanes do not.
    errors_mm = np.maximum(before[3], after[3]) * np.hypot(1, rise_mm / np.maximum(gap_mm, 0.5 * node_mm))
    reach_mm = before[0] + slope * past_mm.clip(-node_mm, gap_mm + node_mm)
    return np.array([reach_mm, np.where(is_seen, errors_mm, np.inf)])


def _hidden_by_a_wall(top_mm: Array, foot_mm: Array, node_mm: float) -> list[int]:
    """Nodes in a notch so narrow that one wall hides its bottom: there the top edge and the foot cross steeply."""
    ahead_mm, reach_mm, span = top_mm - foot_mm, np.minimum(top_mm, foot_mm), 3 * NODES_PER_LANE
    crosses = (ahead_mm[1:] * ahead_mm[:-1] < 0) & (np.abs(ahead_mm[1:] - ahead_mm[:-1]) > node_mm)
    nodes = (span + indices(crosses[span:-span])).tolist()
    in_notch = [node for node in nodes if min(reach_mm[node - span], reach_mm[node + span]) > reach_mm[node]]
    deep = [node for node in in_notch if min(abs(ahead_mm[node - 4]), abs(ahead_mm[node + 4])) > 2.5 * node_mm]
    return [node + step for node in deep for step in range(-span // 2, span // 2 + 1)]
