"""Jumps, notches, kinks and bumps in an end's edge that scale, water or light are likelier to have made than a mill."""

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANES
from platevision.edge.gauge.lanes import NODES, NODES_PER_LANE, EndEdge
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.scores import DARK, DOUBTFUL, INNER

LANE = NODES_PER_LANE
# Each node of the outer lanes, with those two lanes before and after it.
_FLARE_NODES = (np.arange(LANE, 9 * LANE) + 2 * LANE * np.array([[-1], [0], [1]])).clip(0)
_FLARE_CHORDS = np.diff(_FLARE_NODES, axis=0)


def false_shape(edge: EndEdge, end_mm: Array, is_on_side: Array) -> str | None:
    """Why this shape is not the steel's. `end_mm` is the smoothed reach, and `is_on_side` marks a neck: (NODES,)."""
    if edge.edge_quality.any() and (reason := _jump(edge, end_mm, is_on_side) or _notch(edge, end_mm)):
        return reason
    if edge.frame_count >= P.least_outvoting_frames:
        return None
    return _junction(edge, end_mm) or _flare(edge, end_mm) or _bump(edge, end_mm)


def lanes_within(lanes: int, is_marked: Array) -> Array:
    """At each node, how many lanes' worth of nodes are marked within so many lanes either way."""
    return np.convolve(is_marked, np.full(2 * lanes * LANE + 1, 1 / LANE), "same")


def _jump(edge: EndEdge, end_mm: Array, is_on_side: Array) -> str | None:
    """Steel may run steeply, but where the edge is doubtful it has more likely jumped to that of something else."""
    quality, reason = edge.edge_quality, "the edge jumps at lane {}, where scale, water or light may lie on it"
    for corner in (0, -1):  # a sliver of scale on a side looks like a slight neck
        if is_on_side[corner] and quality[corner] >= DOUBTFUL:
            return reason.format(corner % LANES + 1)
    is_side, is_seen = is_on_side[1:] | is_on_side[:-1], edge.errors_mm[1:] + edge.errors_mm[:-1] < np.inf
    rises_mm = np.where(is_seen, edge.reach_mm[1:] - edge.reach_mm[:-1], end_mm[1:] - end_mm[:-1])
    steepest = P.steepest_jump + np.where(is_side, np.maximum(edge.slopes[1:], edge.slopes[:-1]), P.steepest_end)
    is_jump = (np.abs(rises_mm) > steepest * edge.node_mm) & (quality[1:] + quality[:-1] > 0)
    return reason.format(is_jump.argmax() // LANE + 1) if is_jump.any() else None


def _notch(edge: EndEdge, end_mm: Array) -> str | None:
    """Steel may have a notch or a kink, but where scale or water could have made it, that is the likelier cause."""
    quality, lane_mm = edge.edge_quality, LANE * edge.node_mm
    if np.count_nonzero(quality) <= P.least_doubtful_lanes * LANE and quality.max() < DARK:
        return None
    headings = _headings(edge, end_mm)
    darkest = int((dark_lanes := lanes_within(2, quality == DARK)).argmax())
    has_two_sides = quality[0 if darkest < NODES / 2 else -1] < DARK
    around = headings[max(darkest - 5 * LANE, 0) : darkest + 4 * LANE]
    runs_evenly = has_two_sides and np.ptp(around - np.linspace(around[0], around[-1], len(around))) < P.even_within_rad
    if dark_lanes[darkest] > P.widest_dark_bridge_lanes / (1 if runs_evenly else 2):
        return f"a dark notch near lane {darkest // LANE + 1} could be scale, or too narrow to see into"

    bends = _doubtful_kinks(edge, end_mm)
    # A slight dent matters less away from the corners, which usually set the shear line.
    bends[8 * LANE : -8 * LANE] /= 2
    if abs(bends[sharpest := np.abs(bends).argmax()]) > P.sharpest_doubtful_kink_rad:
        return f"the edge breaks at lane {sharpest // LANE + 2}, where scale, water or light may lie on it"

    doubtful_lanes = lanes_within(3, np.minimum(quality, INNER))[3 * LANE : -3 * LANE] / INNER
    hollows_mm = _hollows_mm(end_mm) * _suspicion(doubtful_lanes)
    if hollows_mm.max() > P.deepest_doubtful_hollow_lanes * lane_mm:
        return f"a notch at lane {hollows_mm.argmax() // LANE + 4} could be scale or water, or have light in it"
    return None


def _junction(edge: EndEdge, end_mm: Array) -> str | None:
    """Where a patch of light meets the end, the silhouette kinks outwards."""
    if edge.edge_quality.any() and (kinks := _doubtful_kinks(edge, end_mm)).max() > P.sharpest_doubtful_junction_rad:
        return f"the edge breaks at lane {kinks.argmax() // LANE + 2}, where scale, water or light may lie on it"
    return None


def _flare(edge: EndEdge, end_mm: Array) -> str | None:
    """Rolled steel rounds off towards a corner. Where it turns outwards there, light has drawn the corner out."""
    for lane, inwards in ((1, slice(None)), (LANES, slice(None, None, -1))):
        nodes_mm = end_mm[inwards][_FLARE_NODES]
        into, out = np.arctan2(nodes_mm[1:] - nodes_mm[:-1], _FLARE_CHORDS * edge.node_mm)
        is_doubtful, is_necked = (
            edge.edge_quality[inwards][_FLARE_NODES].any(),
            edge.slopes[inwards][0] >= P.steepest_end,
        )
        if (out - into).max() > P.sharpest_flares_rad[bool(is_doubtful)] and (is_doubtful or not is_necked):
            return f"the edge flares out towards lane {lane}, where light may lie on the table"
    return None


def _bump(edge: EndEdge, end_mm: Array) -> str | None:
    """A narrow bump has a hollow close by on both sides, which a tongue or an ear has not. Light makes such bumps."""
    hollows_mm, highest_mm = _hollows_mm(end_mm), P.highest_bumps_mm[bool(edge.edge_quality.any())]
    is_hollow = hollows_mm > highest_mm
    if not is_hollow.any():
        return None
    reach = P.bump_within_lanes * LANE
    has_one = np.convolve(is_hollow, np.ones(reach)) > 0  # within the reach that ends at each node
    is_bump = (hollows_mm < -highest_mm) & has_one[: 1 - reach] & has_one[reach - 1 :]
    return f"a bump at lane {is_bump.argmax() // LANE + 4} could be light on the table" if is_bump.any() else None


def _headings(edge: EndEdge, end_mm: Array) -> Array:
    """The edge's direction over each lane's width, in radians."""
    return np.asarray(np.arctan((end_mm[LANE:] - end_mm[:-LANE]) / (LANE * edge.node_mm)))


def _doubtful_kinks(edge: EndEdge, end_mm: Array) -> Array:
    """By how many radians the edge turns outwards at each node but those of the outer lanes; 0 where it is sure."""
    headings = _headings(edge, end_mm)
    bends = headings[LANE:] - headings[:-LANE]
    bends[LANE:-LANE] -= (bends[: -2 * LANE] + bends[2 * LANE :]) / 2  # an ear bends gradually; a kink all at once
    return np.asarray(bends * _suspicion(lanes_within(2, edge.edge_quality > 0)[LANE:-LANE]))


def _suspicion(doubtful_lanes: Array) -> Array:
    """How much a kink or a hollow counts, from 0 to 1. The fewer lanes near it are doubtful, the larger it may be."""
    return np.asarray(np.minimum(doubtful_lanes / P.least_doubtful_lanes, 1) ** 2)


def _hollows_mm(end_mm: Array) -> Array:
    """How far each node but those of the three outer lanes lies below the chord over six lanes."""
    return np.asarray((end_mm[: -6 * LANE] + end_mm[6 * LANE :]) / 2 - end_mm[3 * LANE : -3 * LANE])
