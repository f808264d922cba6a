"""Carries a silhouette through the calibration: the plate's axis and width, and how far it reaches on each lane."""

import math
from dataclasses import dataclass

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import LANES, EndName, from_shear_line
from platevision.edge.gauge.nodes import Nodes, Points, at_nodes
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import as_complex
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.scores import DARK, DOUBTFUL
from platevision.edge.gauge.sides import Sides, fit_sides
from platevision.edge.gauge.silhouette import Silhouette
from platevision.edge.gauge.smoothing import spikes

NODES_PER_LANE = 3
NODES = NODES_PER_LANE * (LANES - 1) + 1
_NODE_NUMBERS = np.arange(NODES) - NODES // 2
_INNER_NODES, _IS_OUTER = NODES // 2 + _NODE_NUMBERS - np.sign(_NODE_NUMBERS), np.abs(_NODE_NUMBERS) > 0.425 * NODES


@dataclass(frozen=True, eq=False)
class EndEdge:
    """What one frame, or several, showed of an end. Its nodes lie evenly across the usable width, three to a lane."""

    sides: Sides
    node_mm: float
    reach_mm: Array  # (NODES,), along the plate
    errors_mm: Array  # (NODES,): infinite where no edge showed
    slopes: Array  # (NODES,): how steeply the edge runs there, as mm along for each mm across, without a sign
    edge_quality: Array  # (NODES,): as in a Silhouette
    pixel_mm: float
    shared_errors_mm: tuple[float, float]  # on the end, and on the sides
    outline_px: Array  # (n, 2): the points that were found
    frame_count: int = 1

    @property
    def seen_reach_mm(self) -> Array:
        """`reach_mm`, with NaN where no edge showed."""
        return np.where(self.errors_mm < np.inf, self.reach_mm, np.nan)


def end_edge(
    silhouette: Silhouette,
    end: EndName,
    calibration: Calibration,
    thickness_mm: float,
    trim_mm: float,
    width_mm: float | None = None,
) -> EndEdge | Refusal:
    """One end of a plate's silhouette. `width_mm` places the lanes, if other frames have shown it better."""
    if silhouette.shared_errors_px.max() == np.inf:
        return Refusal(end, "hidden", "the plate is so overexposed that its edge has spread")
    (seen,) = (silhouette.errors_px < np.inf).nonzero()
    if len(seen) < P.least_points:
        return Refusal(end, "hidden", "the end shows no sharp edge")
    points_px = silhouette.points_px.take(seen, axis=0)
    tops, feet = faces = silhouette.on_table(seen, calibration, thickness_mm)
    pixel_mm = _length(tops) / _length(as_complex(points_px))
    errors_mm, shared_mm = silhouette.errors_px[seen] * pixel_mm, silhouette.shared_errors_px * pixel_mm
    if isinstance(sides := fit_sides(end, tops, feet, errors_mm), Refusal):
        return sides
    if (width_px := sides.width_mm / pixel_mm) < P.least_width_px:
        return Refusal(end, "implausible", f"only {width_px:.0f} pixels wide: too few for {LANES} lanes")
    if sides.width_mm < 2.2 * trim_mm:
        return Refusal(end, "implausible", f"a width of {sides.width_mm:.0f} mm leaves nothing after the side trim")

    # With no trim the outer lanes would run along the sides themselves, where no end can be told.
    width_mm = width_mm or sides.width_mm
    node_mm, outermost_mm = (width_mm - 2 * trim_mm) / (NODES - 1), width_mm / 2 - 3 * pixel_mm
    nodes_mm, order = (_NODE_NUMBERS * node_mm).clip(-outermost_mm, outermost_mm), slice(None, None, sides.axes.outward)
    points = Points(
        *sides.axes.plate_from_table(faces[:, order]), errors_mm[order], shared_mm[seen[order]], seen[order]
    )
    if not (nodes := at_nodes(nodes_mm, points)):
        return Refusal(end, "hidden", "the end shows no sharp edge")
    quality = silhouette.edge_quality[nodes.nearest]
    quality[_hidden_by_a_face(nodes, node_mm)] = DARK
    has_gaps = len(seen) + P.least_points / 2 < len(silhouette.errors_px)
    if not all(
        _settle_corner(corner, nodes_mm[corner], nodes, quality, points, trim_mm, has_gaps) for corner in (0, -1)
    ):
        return Refusal(end, "implausible", "light runs on past a corner, and cannot be told from the steel")
    for corner in (0, -1):  # where the edge is in doubt just round a corner, it may have cut that corner off
        around = silhouette.edge_quality[max(nodes.nearest[corner] - 2, 0) : nodes.nearest[corner] + 3]
        quality[corner] = max(quality[corner], DOUBTFUL * around.any())
    mark_gaps(nodes.reach_mm, nodes.errors_mm, nodes.slopes, quality, pixel_mm)
    shared_errors_mm = _shared_errors_mm(shared_mm, nodes, points, sides.width_mm)
    if silhouette.face_edge == "either":
        on_end_mm, on_sides_mm = map(max, shared_errors_mm, _if_on_top_edges_mm(nodes, points, sides.width_mm))
        shared_errors_mm = on_end_mm, on_sides_mm
    return EndEdge(
        sides, node_mm, nodes.reach_mm, nodes.errors_mm, nodes.slopes, quality, pixel_mm, shared_errors_mm, points_px
    )


def on_a_side(reach_mm: Array, slopes: Array) -> Array:
    """Which nodes end on a side that necks: outer ones, where the edge falls back steeply."""
    return np.asarray((slopes >= P.steepest_end) & (reach_mm < reach_mm[_INNER_NODES]) & _IS_OUTER)


def _length(points: Array) -> float:
    return float(np.abs(points[1:] - points[:-1]).sum())


def _settle_corner(
    corner: int, lane_mm: float, nodes: Nodes, quality: Array, points: Points, trim_mm: float, has_gaps: bool
) -> bool:
    """Check the first or the last nodes against the side, and change them to suit. False if the edge runs past it."""
    face, outer = (
        int(nodes.foot_ahead_mm[corner] <= 0),
        slice(-3 * NODES_PER_LANE, None) if corner else slice(3 * NODES_PER_LANE),
    )
    outside_mm = (points.across_mm[face] - lane_mm) * (1 if corner else -1)
    past_mm = points.along_mm[face] - nodes.reach_mm[corner]
    flare_mm = P.doubtful_flare_mm if quality[corner] else P.past_the_corner_mm
    if np.count_nonzero((outside_mm > trim_mm + flare_mm) & (np.abs(past_mm) < P.corner_reach_mm)) > P.least_points / 3:
        return False
    crossing = int(np.abs(points.numbers - nodes.nearest[corner]).argmin())
    onward = (
        slice(crossing + 1, crossing + P.least_points) if corner else slice(max(crossing - P.least_points, 0), crossing)
    )
    if (outside_mm[onward] < -P.least_comeback_errors * (points.errors_mm[onward] + 0.1)).any():
        nodes.errors_mm[outer] = np.inf  # what crossed the lane was a spark on a side that necks, and not that side
    elif nodes.slopes[corner] >= P.steepest_end:
        fitted = _on_a_neck(past_mm, outside_mm, points.errors_mm, 1.3 * P.neck_fit_mm * nodes.slopes[corner])
        error_mm, further_mm = min(fitted, (1.2 * nodes.errors_mm[corner], 0.0))
        # An error that all of the side shares moves the lane with it. One that changes along the side does not.
        uneven_mm = points.shared_errors_mm[outside_mm > min(outside_mm.max(), 0) - P.neck_fit_mm / 2].std()
        nodes.errors_mm[corner] = math.hypot(error_mm, uneven_mm * nodes.slopes[corner])
        nodes.reach_mm[corner] += further_mm
    is_doubtful = quality[corner] > 0 and nodes.slopes[corner] < P.steepest_end
    if has_gaps or is_doubtful or nodes.errors_mm[corner] == np.inf:
        is_behind = (past_mm < -P.past_the_corner_mm) & (past_mm > -P.side_behind_mm)
        side_mm = outside_mm[is_behind & (np.abs(outside_mm) < trim_mm + P.neck_fit_mm)]
        if len(side_mm) < (3 if quality[outer].any() else 1):
            quality[outer] = DARK  # an edge that no side comes up to meet may be a roll's, or the sun's
        elif (is_doubtful or nodes.errors_mm[corner] == np.inf) and side_mm.min() < min(trim_mm, P.neck_fit_mm) / 3:
            nodes.errors_mm[outer] = np.inf  # a lane cannot follow its neighbours if the side may have crossed it
    return True


def mark_gaps(reach_mm: Array, errors_mm: Array, slopes: Array, quality: Array, pixel_mm: float) -> None:
    """Make gaps of the spikes too, in `errors_mm` and `quality`. What hides an edge also pulls at the nodes beside."""
    if len(off := spikes(reach_mm, quality > 0, pixel_mm)):
        errors_mm[off[~on_a_side(reach_mm, slopes)[off]]] = np.inf
    if (is_gap := errors_mm == np.inf).any():
        quality[is_gap & (quality < DOUBTFUL)] = DOUBTFUL
        errors_mm[6:-6] += pixel_mm * (np.convolve(is_gap, np.ones(5))[8:-8] > 0)


def _shared_errors_mm(shared_mm: Array, nodes: Nodes, points: Points, width_mm: float) -> tuple[float, float]:
    """From each point's: those on the end, where the lane that sets the shear line counts most, and on the sides."""
    shear, on_sides_mm = (
        nodes.reach_mm.argmin(),
        shared_mm[points.numbers[np.abs(points.across_mm[0]) > 0.48 * width_mm]],
    )
    at_shear_mm = shared_mm[nodes.nearest[shear]] * math.hypot(1, min(nodes.slopes[shear], P.steepest_end))
    on_end_mm = max(shared_mm[nodes.nearest].sum() / NODES, 0.6 * at_shear_mm)
    return float(on_end_mm), float(on_sides_mm.sum() / max(len(on_sides_mm), 1))


def _if_on_top_edges_mm(nodes: Nodes, points: Points, width_mm: float) -> tuple[float, float]:
    """Shared errors that cover what would change if the points were top edges, and not feet."""
    at_top_mm = nodes.reach_mm + np.maximum(-nodes.foot_ahead_mm, 0)
    changes_mm = np.abs(from_shear_line(at_top_mm) - from_shear_line(nodes.reach_mm))
    wider_mm = np.abs(points.across_mm[0]) - np.abs(points.across_mm[1])
    on_sides_mm = wider_mm[np.abs(points.across_mm[0]) > 0.48 * width_mm].max(initial=0)
    slid_mm = on_sides_mm * min(nodes.slopes[nodes.reach_mm.argmin()], P.steepest_end)  # the lanes move with that side
    return float(max(2 * (changes_mm.mean() + slid_mm / 2), changes_mm.max() / 2)), float(on_sides_mm / 3)


def _on_a_neck(past_mm: Array, outside_mm: Array, errors_mm: Array, reach_mm: float) -> tuple[float, float]:
    """The error of where a side crosses a lane, and that place. It crosses at a shallow angle, so many points must say.

    The points are given by how far they lie past the rough crossing, and outside the lane.
    """
    is_lengthwise = P.steepest_end * np.abs(np.diff(outside_mm)) < 2 * np.abs(np.diff(past_mm))
    past_mm, outside_mm, errors_mm = past_mm[1:-1], outside_mm[1:-1], errors_mm[1:-1]
    is_near = (past_mm > -reach_mm) & (past_mm < reach_mm / 3)  # further on, a neck may flatten out to its corner
    rows = is_lengthwise[1:] & is_lengthwise[:-1] & is_near & (np.abs(outside_mm) < 2 * P.neck_fit_mm)
    if np.count_nonzero(rows) <= P.least_points / 2 or not past_mm[rows].min() < 0 < past_mm[rows].max():
        return np.inf, 0.0
    weights = 1 / (errors_mm[rows] * (1 + (past_mm[rows] / reach_mm) ** 2))
    (_, slope, off_mm), covariance = np.polyfit(past_mm[rows], outside_mm[rows], 2, w=weights, cov=True)
    return 1.5 * covariance[2, 2] ** 0.5 / abs(slope), -off_mm / slope


def _hidden_by_a_face(nodes: Nodes, node_mm: float) -> list[int]:
    """Nodes in a notch so narrow that one face hides its bottom: there the top edge and the foot cross steeply."""
    span, reach_mm, ahead_mm = 3 * NODES_PER_LANE, nodes.reach_mm, nodes.foot_ahead_mm
    crossings = (span + (ahead_mm[1:] * ahead_mm[:-1] < 0)[span:-span].nonzero()[0]).tolist()
    steep = [node for node in crossings if abs(ahead_mm[node + 1] - ahead_mm[node]) > node_mm]
    in_notch = [node for node in steep if min(reach_mm[node - span], reach_mm[node + span]) > reach_mm[node]]
    deep = [node for node in in_notch if min(abs(ahead_mm[node - 4]), abs(ahead_mm[node + 4])) > 2.5 * node_mm]
    return [node + step for node in deep for step in range(-span // 2, span // 2 + 1)]
