"""Distribution-free tolerance limits for two needs at once: allowances that all but a given share of plates get by on.

They are order statistics (Wilks; Tukey's equivalent blocks), so they assume nothing about the tails, nor about how the
two needs go together. Needs are (plates, 2), for length and width, in rolling order.
"""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincinv

from platevision.core.arrays import Array

CONFIDENCE = 0.95
PLATES_A_STRETCH, MOST_STRETCHES = 200, 12
LEVEL_QUANTILE = 0.9  # of a stretch's needs: high enough to follow their spread, and low enough to be steady
NEIGHBOURS = 20  # plates that follow so closely may be of one batch
TAIL_RISKS = 4  # clustering is judged among the neediest plates: this many times the risk's share of them


class Tolerance(NamedTuple):
    """The allowances, or None if there are fewer than `least_plates`."""

    limits: Array | None  # (2,)
    least_plates: int


def tolerance_limits(needs: Array, risk: float) -> Tolerance:
    """With CONFIDENCE, at most the share `risk` of plates need more than these limits, in length or in width."""
    cluster, least_independent = 1.0, gammaincinv(2, CONFIDENCE) / risk
    if len(needs) >= min(PLATES_A_STRETCH, least_independent):
        needs = _as_in_the_worst_stretch(needs)
        cluster = max(_cluster_size(each, TAIL_RISKS * risk) for each in needs.T)
    least_plates = ceil(cluster * least_independent)
    if len(needs) < least_plates:
        return Tolerance(None, least_plates)
    # Cutting off k of n independent plates leaves out at most `risk` if Poisson(n risk) would reach k.
    expected = len(needs) / cluster * risk
    blocks = 2 + int(np.count_nonzero(gammainc(np.arange(3, expected + 1), expected) >= CONFIDENCE))
    length_rank, width_rank = (int((share - 1) * cluster) + 1 for share in (blocks // 2, blocks - blocks // 2))
    by_length = needs[needs[:, 0].argsort()]
    others = np.sort(by_length[:-length_rank, 1])
    return Tolerance(np.array([by_length[-length_rank, 0], others[-width_rank]]), least_plates)


def _as_in_the_worst_stretch(needs: Array) -> Array:
    """Raise each stretch of time to the level of the neediest, as the mill may drift there again and stay."""
    stretches = np.array_split(needs, min(max(len(needs) // PLATES_A_STRETCH, 1), MOST_STRETCHES))
    levels = np.array([np.quantile(each, LEVEL_QUANTILE, axis=0) for each in stretches])
    raised = np.repeat(levels.max(axis=0) - levels, [len(each) for each in stretches], axis=0)
    return np.asarray(needs + raised)


def _cluster_size(needs: Array, share: float) -> float:
    """How many plates tell as much as one independent plate, since the neediest come in batches: the design effect."""
    neediest = np.flatnonzero(needs > np.quantile(needs, 1 - share))
    if not len(neediest):
        return 1.0
    followers = neediest.searchsorted(neediest + NEIGHBOURS, side="right") - np.arange(1, len(neediest) + 1)
    by_chance = NEIGHBOURS * len(neediest) / len(needs)
    return max(1.0, 1 + 2 * float(followers.mean() - by_chance))
