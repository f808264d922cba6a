"""Chooses which steps are the plate's edge, among those of scale, water, reflections, sparks and the table."""

import math
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.scans import Steps

CERTAIN = 5.0  # a step's merit when nothing else explains it: more than the sharpest bend costs
SHARPEST_BEND_COST = 4.0
BEND_SCALE_RAD = 0.45  # a bend of this much between neighbouring scans costs 1
BEAM_WIDTH = 5
SIDE_TOLERANCE = 1.5  # strides
_SHUFFLE = 0.01 * (np.arange(4096) * 0.618 % 1)  # spreads equally good picks along the side


class _Path(NamedTuple):
    score: float
    step: int
    across: float
    along: float
    heading: float | None
    before: "_Path | None"


def merits(steps: Steps, wall_strides: float, darkest_patch: float | None) -> Array:
    """How much it is worth to take each step as the edge."""
    merit = 0.25 + 0.15 * steps.strength
    merit[steps.stair_width < np.inf] = 0.25
    merit[steps.stair_width < wall_strides] = 0.05  # the top of a dark wall; the silhouette is its foot
    rivals = np.bincount(steps.scan, steps.strength)[steps.scan] - steps.strength
    certain = (steps.strength == 1) & (steps.stair_width == np.inf)
    if darkest_patch is None:
        certain &= rivals < 0.5
    else:
        certain &= (steps.fall < 0.75 * darkest_patch) & (rivals < 0.7)
    return np.where(certain, CERTAIN, merit)


def straightest_edge(scan: Array, offset: Array, merit: Array) -> tuple[float, float] | None:
    """The line through two steps that the most merit agrees with: its offset on scan 0, and its slope a scan."""
    merit = np.minimum(merit, 0.5)
    picks = np.argsort(-merit - _SHUFFLE[: len(merit)])[:12]
    run = scan[picks, None] - scan[picks]
    first, second = np.nonzero(run >= 3)
    if not len(first):
        return None
    slopes = (offset[picks[first]] - offset[picks[second]]) / run[first, second]
    starts = offset[picks[first]] - slopes * scan[picks[first]]
    misses = starts[:, None] + slopes[:, None] * scan - offset
    best = (np.maximum(1 - (misses / SIDE_TOLERANCE) ** 2, 0) @ merit).argmax()
    return float(starts[best]), float(slopes[best])


def smoothest_edge(scan: Array, across: Array, along: Array, merit: Array) -> Array:
    """The indices of the steps, at most one a scan, with the most merit less the cost of the bends between them.

    A beam search. It keeps a real notch, whose steps are certain, and passes by a bite of scale, whose are not.
    """
    if (merit == CERTAIN).all():
        return np.arange(len(merit))
    beam = [_Path(0.0, -1, 0.0, 0.0, None, None)]
    grown: list[_Path] = []
    last_on_scan = np.append(scan[1:] != scan[:-1], True).tolist()
    for step, (x, y, worth, is_last) in enumerate(
        zip(across.tolist(), along.tolist(), merit.tolist(), last_on_scan, strict=True)
    ):
        best_score, best_heading, best = -math.inf, None, beam[0]
        for path in beam:
            score = path.score
            if score <= best_score:
                break
            heading = math.atan2(y - path.along, x - path.across) if path.before else None
            if heading is not None and path.heading is not None:
                score -= min(((heading - path.heading) / BEND_SCALE_RAD) ** 2, SHARPEST_BEND_COST)
            if score > best_score:
                best_score, best_heading, best = score, heading, path
        grown.append(_Path(best_score + worth, step, x, y, best_heading, best))
        if is_last:
            beam, grown = sorted(beam + grown, reverse=True)[:BEAM_WIDTH], []
    chosen, path = [], beam[0]
    while path.before:
        chosen.append(path.step)
        path = path.before
    return np.array(chosen[::-1], int)
