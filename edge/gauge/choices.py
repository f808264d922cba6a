"""Chooses which steps are the plate's edge, among those of scale, water, reflections, sparks and the table."""

import math
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.scans import Picture, Steps
from platevision.edge.gauge.small_arrays import indices, median

# The merit of taking a step as the edge.
CERTAIN = 9.0  # nothing else explains it: worth more than two sharp bends, but not the three of a lone spike
LIKELY = 2.0
POSSIBLE = 0.3
PAST_A_GAP = 0.1  # a guide, a spark or the next plate
WALL_TOP = 0.05  # the silhouette is the wall's foot
_SETTLED = 100.0

SHARPEST_BEND_COST = 4.0
BEND_SCALE_RAD = 0.3  # a bend of this much costs 1
HEADING_MEMORY = 5.0  # strides: over less than this, a change of heading is mostly noise
BEAM_WIDTH = 8
CORNER_SCANS = 15
SIDE_TOLERANCE = 1.5  # strides
_SCORE = attrgetter("score")
_SHUFFLE = 0.01 * (np.arange(4096) * 0.618 % 1)  # spreads equally good picks along a side


class _Path(NamedTuple):
    score: float
    step: int
    across: float
    along: float
    heading: float | None
    before: "_Path | None"


def merits(steps: Steps, is_wall_top: Array, picture: Picture) -> Array:
    """`is_wall_top`: for each step, whether another follows it within about the wall's width."""
    darkest_patch = picture.darkest_patch
    is_stair = steps.stair_width < np.inf
    merit = np.where(is_stair, POSSIBLE, POSSIBLE + 0.2 * steps.strength)
    merit[is_wall_top] = WALL_TOP
    merit[steps.is_past_gap] = PAST_A_GAP

    if darkest_patch is None and np.count_nonzero(is_stair):
        # A lit roll's edge can carry on smoothly where a corner turns away. With no scale about, it is not steel.
        near_corner = (steps.scan < CORNER_SCANS) | (steps.scan > steps.scan[-1] - CORNER_SCANS)
        merit[1:][(is_stair & ~is_wall_top & near_corner)[:-1]] = 0.0

    claim = steps.strength * ~is_wall_top
    claim[1:] += (steps.strength - claim)[:-1]
    unrivalled = (claim > 0.65 * np.bincount(steps.scan, claim)[steps.scan]) & ~is_stair & (merit >= POSSIBLE)
    unrivalled &= steps.inside > picture.least_steel
    if darkest_patch is None:
        # A step from well below the steel's level is a wall's foot, or else the edge of a patch of light.
        is_foot = np.concatenate([[False], is_wall_top])[:-1]
        unrivalled &= is_foot | (steps.inside > 0.7 * _steel_levels(steps, picture))
    else:
        # Beyond it must be too dark to be scale, with no further step that could end the scale.
        unrivalled &= lands_dark(steps, picture)
        unrivalled[:-1] &= (steps.scan[1:] != steps.scan[:-1]) | steps.is_past_gap[1:]
    if np.count_nonzero(unrivalled):
        merit = np.where(
            unrivalled, _by_brightness(steps.inside, median(steps.inside[unrivalled]), picture, merit), merit
        )
    return merit


def lone_merits(steps: Steps, picture: Picture) -> Array:
    return _by_brightness(steps.inside, median(steps.inside), picture, POSSIBLE)


def _by_brightness(inside: Array, usual: float, picture: Picture, of_a_spark: Array | float) -> Array:
    """The merit of steps that have no rival."""
    is_steel = inside < max(1.6 * usual, picture.lighting.top)
    return np.where(np.abs(inside - usual) < 0.2 * usual, CERTAIN, np.where(is_steel, LIKELY, of_a_spark))


def lands_dark(steps: Steps, picture: Picture) -> Array:
    """Which steps on a patchy plate fall to a level too dark for one of its patches."""
    return np.asarray(steps.outside < 0.65 * (picture.darkest_patch or 1) * _steel_levels(steps, picture))


def _steel_levels(steps: Steps, picture: Picture) -> Array:
    """For each step, the highest level that any on its scan falls from, sparks aside."""
    steel = np.zeros(steps.scan[-1] + 1 if len(steps.scan) else 0, np.float32)
    np.maximum.at(steel, steps.scan, steps.inside * (steps.inside < picture.lighting.top))
    return np.asarray(steel[steps.scan])


def straightest_edge(scan: Array, offset: Array, merit: Array) -> tuple[float, float] | None:
    """The line through two steps that the most merit agrees with: its offset on scan 0, and its slope a scan."""
    if len(scan) > 5 and np.count_nonzero(scan[1:] == scan[:-1]) == 0:
        # With one step a scan, the line through two near its ends mostly fits them all.
        slope = float(offset[-3] - offset[2]) / max(int(scan[-3] - scan[2]), 1)
        start = float(offset[2]) - slope * int(scan[2])
        if np.count_nonzero(np.abs(start + slope * scan - offset) > SIDE_TOLERANCE / 2) <= 2:
            return start, slope
    merit = np.minimum(merit, 0.6)
    picks = np.argsort(-merit - _SHUFFLE[: len(merit)])[:9]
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

    Positions are in strides. A real notch is kept, as its steps are certain; a bite of scale is passed by.
    """
    # Most of a rim is likely steps on every scan, with no kink. Only the stretches between those need searching.
    likely = indices(merit >= LIKELY)
    points = across[likely] + 1j * along[likely]
    forward, scans = points[1:] - points[:-1], scan[likely]
    is_smooth = (np.abs(np.angle(forward[1:] * forward[:-1].conj())) < 0.5) & (scans[2:] - scans[:-2] == 2)
    settled = likely[1:-1][is_smooth]
    if len(settled) < 2:
        return _beam_search(scan, across, along, merit)
    chosen = [settled]
    bounds = np.concatenate([[-2], scan[settled], [scan[-1] + 2]])
    for gap in indices(bounds[1:] - bounds[:-1] > 1).tolist():
        first, last = int(bounds[gap]), int(bounds[gap + 1])
        between = np.arange(*scan.searchsorted([first + 1, last]))
        if len(between) <= 1 and (merit[between] >= LIKELY).all():
            chosen.append(between)  # the first or the last scan
            continue
        before, after = settled[max(gap - 2, 0) : gap], settled[gap : gap + 2]
        stretch = np.concatenate([before, between, after])
        worth = np.concatenate([np.full(len(before), _SETTLED), merit[between], np.full(len(after), _SETTLED)])
        chosen.append(stretch[_beam_search(scan[stretch], across[stretch], along[stretch], worth)])
    is_chosen = np.zeros(len(scan), bool)
    is_chosen[np.concatenate(chosen)] = True
    return indices(is_chosen)


def _beam_search(scan: Array, across: Array, along: Array, merit: Array) -> Array:
    beam: list[_Path] = []
    grown: list[_Path] = []
    last_on_scan = np.append(scan[1:] != scan[:-1], True)[: len(scan)].tolist()
    steps = zip(across.tolist(), along.tolist(), merit.tolist(), last_on_scan, strict=True)
    for step, (x, y, worth, is_last) in enumerate(steps):
        grown += _ways_to(step, x, y, worth, beam)
        if is_last:
            # The best older paths stay, so that one can pass over scans that show only scale.
            beam, grown = sorted(beam[:2] + grown, key=_SCORE, reverse=True)[:BEAM_WIDTH], []
    chosen, path = [], beam[0] if beam else None
    while path:
        chosen.append(path.step)
        path = path.before
    return np.array(chosen[::-1], int)


def _ways_to(step: int, x: float, y: float, worth: float, beam: list[_Path]) -> list[_Path]:
    """The best path to a step, and the best that arrives on another heading: the next bend may favour that one."""
    best = other = None
    floor = 0.0
    for path in beam:
        score, _, across, along, old_heading, _ = path
        if score < floor:
            break
        heading = math.atan2(y - along, x - across)
        if old_heading is not None:
            length = math.hypot(y - along, x - across)
            bend = (heading - old_heading) * length / (length + HEADING_MEMORY)
            score, heading = score - min((bend / BEND_SCALE_RAD) ** 2, SHARPEST_BEND_COST), old_heading + bend
        way = (score, heading, path)
        if best is None or score > best[0]:
            best, way, floor = way, best or way, max(score - SHARPEST_BEND_COST, 0)
        if abs(way[1] - best[1]) > BEND_SCALE_RAD and way[0] > floor and (other is None or way[0] > other[0]):
            other = way
    if best is None or best[0] < 0:
        return [_Path(worth, step, x, y, None, None)]
    return [_Path(way[0] + worth, step, x, y, way[1], way[2]) for way in (best, other) if way]
