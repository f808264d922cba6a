"""Edges that are sharp, but not the plate's: those of beams in front of it, of lit guides and of dark streaks."""

import math

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.edge.gauge.dark_faces import CLEAR_OF_BLUR_PX
from platevision.edge.gauge.lanes import NODES, NODES_PER_LANE, EndEdge
from platevision.edge.gauge.looks import Look
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import as_complex, median

_FROM_THE_MIDDLE = np.arange(NODES) - NODES // 2
_SPREAD = np.linspace(0.1, 0.9, 9)
# `false_side` reads profiles across each side, at three places behind its corner and three beyond it.
_SIDE, _PAST, _OUTWARDS = np.meshgrid([-1.0, 1], [-5.0, -3.5, -2, 1, 1.5, 2], [0.0, 1], indexing="ij")
STRIDE_PX, _STRIDES = 3.0, np.arange(-1, 48)


def is_dead_straight(edge: EndEdge) -> bool:
    """No rolled end is, but the edge of a beam or a pipe in front of a plate is."""
    seen = np.flatnonzero(edge.errors_mm < np.inf)
    if len(seen) < NODES / 2:
        return False
    across, reach_mm = (each - each.sum() / len(seen) for each in (seen, edge.reach_mm[seen]))
    misses_mm = reach_mm - across * (across @ reach_mm) / (across @ across)
    return median(np.abs(misses_mm)) < P.dead_straight_px * edge.pixel_mm + edge.sides.wobble_mm


def false_side(look: Look, edge: EndEdge, calibration: Calibration, thickness_mm: float) -> str | None:
    """Why one of these sides is not a plate's. That stops at its corner, and has no second edge beside it that does."""
    along_mm = np.where(_SIDE < 0, edge.reach_mm[0], edge.reach_mm[-1]) + P.past_the_corner_mm * _PAST
    across_mm = _SIDE * (edge.sides.width_mm / 2 + STRIDE_PX * edge.pixel_mm * _OUTWARDS)
    table_mm = edge.sides.axes.table_from_plate(along_mm, across_mm).ravel()
    # The silhouette is a side's foot if the camera stands beyond that side, and its top edge if not.
    z_mm = np.where(_SIDE.ravel() * (calibration.position_mm[1] - table_mm.imag) > 0, 0.0, thickness_mm)
    points = as_complex(calibration.pixels_from_table(np.array([table_mm.real, table_mm.imag, z_mm]).T))
    levels = (
        look.picture.profiles(points[::2], points[1::2] - points[::2], _STRIDES).reshape(4, 3, -1) / look.lighting.top
    )
    falls = (levels[..., :-2] - levels[..., 2:]).min(axis=1)  # that all three places show
    beside, beyond = falls[::2], falls[1::2]
    if ((beside[:, 0] > P.least_guide_share) & (beyond[:, 0] > beside[:, 0] / 2)).any():
        return "light runs on past a corner, so that side may be a lit guide"
    if (is_an_edge := (beside[:, 3:] > P.least_guide_share) & (beyond[:, 3:] < beside[:, 3:] / 4)).any():
        # A guide mirrors the plate too, but dimly, and with the table between them.
        between = levels[::2, 0, 2:-2]
        is_steel = (between > P.least_steel_share) | (np.minimum.accumulate(between, axis=1) > 0.8 * between)
        if (is_an_edge & is_steel[:, 1:]).any():
            return "steel seems to go on beside the plate, so that side may be a dark streak"
    return None


def cut_off_tip(edge: EndEdge, reach_mm: Array) -> str | None:
    """Why the end's tip seems to lie under a beam: it is flat and square to the table, for long or up to a kink."""
    axes = edge.sides.axes
    ahead_mm = reach_mm - axes.outward * math.tan(axes.skew_rad) * edge.node_mm * _FROM_THE_MIDDLE
    behind_mm, tip = ahead_mm.max() - ahead_mm, ahead_mm.argmax()
    within_mm = 2 * P.dead_straight_px * edge.pixel_mm + 2 * edge.sides.wobble_mm
    (off,) = (behind_mm > within_mm).nonzero()
    last_before, first_after = off[off < tip].max(initial=-1), off[off > tip].min(initial=NODES)
    if (lanes := (first_after - last_before - 1) / NODES_PER_LANE) < P.least_cut_off_lanes:
        return None
    beyond = np.array([last_before - 2 * NODES_PER_LANE, first_after + 2 * NODES_PER_LANE])
    drops_mm = behind_mm[beyond[(beyond >= 0) & (beyond < NODES)]]
    # Two lanes further on, a round tip that is flat for so long has fallen back by a few times as much.
    kink = (drops_mm - within_mm * (1 + 4.7 / lanes) ** 2 - within_mm) / (2 * NODES_PER_LANE * edge.node_mm)
    is_cut = len(kink) and kink.min() * lanes > P.least_cut_off_kink_lanes
    return "its tip is dead straight: something in front may hide it" if is_cut else None


def is_uncooled(look: Look, edge: EndEdge, calibration: Calibration, thickness_mm: float) -> bool:
    """Whether a straight end stays bright right up to its edge, though the sides do not."""
    ends_mm, middle_mm = edge.reach_mm[[0, -1]], edge.reach_mm[NODES // 2]
    axes, half_mm = edge.sides.axes, edge.sides.width_mm / 2
    depths_mm = edge.pixel_mm * (CLEAR_OF_BLUR_PX + look.cell_px * np.array([[0.2], [4]]))
    across_mm = half_mm * (2 * _SPREAD - 1)
    at_end = axes.table_from_plate(np.interp(across_mm, [-half_mm, half_mm], ends_mm) - depths_mm, across_mm)
    at_sides = axes.table_from_plate(middle_mm - half_mm * _SPREAD, (half_mm - depths_mm) * (-1) ** np.arange(9))
    table_mm = np.concatenate([at_end, at_sides]).ravel()
    points = calibration.pixels_from_table(np.c_[table_mm.real, table_mm.imag, np.full(len(table_mm), thickness_mm)])
    edges, bodies = look.picture.levels(as_complex(points).reshape(4, -1)).reshape(2, 2, -1).swapaxes(0, 1)
    at_end, at_sides = np.sort(1 - edges / np.maximum(bodies, 1), axis=1)
    side_cooling = at_sides[len(at_sides) // 4]  # scale may darken a few
    return bool(side_cooling > P.least_cooling_share and median(np.abs(at_end)) < side_cooling / 3)
