"""Chooses which steps are the plate's edge, among those of scale, water, reflections, sparks and the table."""

import math
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.axes import median
from platevision.edge.gauge.scans import Steps

# The merit of taking a step as the edge.
CERTAIN = 9.0  # nothing else explains it: worth more than two sharp bends, but not the three of a lone spike
LIKELY = 2.0
POSSIBLE = 0.3

SHARPEST_BEND_COST = 4.0
BEND_SCALE_RAD = 0.3  # a bend of this much costs 1
HEADING_MEMORY = 5.0  # strides: over less than this, a change of heading is mostly noise
SIDE_TOLERANCE = 1.5  # strides
_SHUFFLE = 0.01 * (np.arange(4096) * 0.618 % 1)  # spreads equally good picks along a side


class _Path(NamedTuple):
    score: float
    step: int
    across: float
    along: float
    heading: float | None
    before: "_Path | None"


_START = _Path(0.0, -1, 0.0, 0.0, None, None)


def merits(steps: Steps, wall_strides: float, darkest_patch: float | None) -> Array:
    is_stair, is_wall_top = steps.stair_width < np.inf, steps.stair_width < wall_strides
    merit = np.where(is_stair, POSSIBLE, POSSIBLE + 0.2 * steps.strength)
    merit[is_wall_top] = 0.05  # the silhouette is the wall's foot
    merit[steps.is_past_gap] = 0.1  # a guide, a spark or the next plate

    claim = steps.strength * ~is_wall_top
    claim[1:] += (steps.strength - claim)[:-1]
    unrivalled = (claim > 0.65 * np.bincount(steps.scan, claim)[steps.scan]) & ~is_stair & ~steps.is_past_gap
    if darkest_patch is not None:
        # Beyond it must be too dark to be scale, with no further step that could end the scale.
        unrivalled &= steps.outside < 0.65 * darkest_patch * steps.inside
        unrivalled[:-1] &= (steps.scan[1:] != steps.scan[:-1]) | steps.is_past_gap[1:]
    if unrivalled.any():
        brightness = steps.inside / median(steps.inside[unrivalled])
        merit[unrivalled & (brightness < 1.6)] = LIKELY
        merit[unrivalled & (np.abs(brightness - 1) < 0.2)] = CERTAIN
    return merit


def straightest_edge(scan: Array, offset: Array, merit: Array) -> tuple[float, float] | None:
    """The line through two steps that the most merit agrees with: its offset on scan 0, and its slope a scan."""
    merit = np.minimum(merit, 0.6)
    picks = np.argsort(-merit - _SHUFFLE[: len(merit)])[:12]
    picked_scan, picked_offset = scan[picks], offset[picks]
    run = picked_scan[:, None] - picked_scan
    first, second = np.nonzero(run >= 3)
    if not len(first):
        return None
    slopes = (picked_offset[first] - picked_offset[second]) / run[first, second]
    starts = picked_offset[first] - slopes * picked_scan[first]
    misses = starts[:, None] + slopes[:, None] * scan - offset
    best = (np.maximum(SIDE_TOLERANCE**2 - misses**2, 0) @ merit).argmax()
    return float(starts[best]), float(slopes[best])


def smoothest_edge(scan: Array, across: Array, along: Array, merit: Array) -> Array:
    """The indices of the steps, at most one a scan, with the most merit less the cost of the bends between them.

    A beam search, over positions in strides. It keeps a real notch, whose steps are certain, and passes by a bite
    of scale, whose steps are not.
    """
    likely = np.flatnonzero(merit >= LIKELY)
    if len(likely) > np.count_nonzero(scan[1:] != scan[:-1]):
        headings = np.arctan2(np.diff(along[likely]), np.diff(across[likely]))
        if (np.abs(np.diff(headings)) < 0.5).all():
            return likely  # one on every scan, and no kink: nothing to choose
    beam = [_START]
    grown: list[_Path] = []
    last_on_scan = np.append(scan[1:] != scan[:-1], True)[: len(scan)].tolist()
    steps = zip(across.tolist(), along.tolist(), merit.tolist(), last_on_scan, strict=True)
    for step, (x, y, worth, is_last) in enumerate(steps):
        score, heading, before = _best_way_to(x, y, beam)
        grown.append(_Path(score + worth, step, x, y, heading, before))
        if is_last:
            beam, grown = sorted(beam[:3] + grown, reverse=True), []
    chosen, path = [], beam[0]
    while path.before:
        chosen.append(path.step)
        path = path.before
    return np.array(chosen[::-1], int)


def _best_way_to(x: float, y: float, beam: list[_Path]) -> tuple[float, float | None, _Path]:
    best_score, best_heading, best = 0.0, None, _START
    for path in beam:
        score, _, across, along, old_heading, before = path
        if score <= best_score:
            break
        heading = math.atan2(y - along, x - across) if before else None
        if heading is not None and old_heading is not None:
            length = math.hypot(y - along, x - across)
            bend = (heading - old_heading) * length / (length + HEADING_MEMORY)
            score, heading = score - min((bend / BEND_SCALE_RAD) ** 2, SHARPEST_BEND_COST), old_heading + bend
        if score > best_score:
            best_score, best_heading, best = score, heading, path
    return best_score, best_heading, best
