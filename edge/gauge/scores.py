"""Scores each edge candidate by how likely it is to be the silhouette, and not the edge of scale, water or light."""

from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.candidates import Candidates
from platevision.edge.gauge.outlines import Lighting
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import median

# What is known of a place on an edge, from best to worst.
SURE = 0.0
DOUBTFUL = 1.0  # scale, water or light could have made its step, or it showed none
INNER = 2.0  # another step lies beyond it, so it may be the inner edge of scale or water
DARK = 3.0  # there is no bright steel just inside it, or it does not join up with the plate as its edge would


class Scores(NamedTuple):
    """One of each for each candidate."""

    score: Array  # higher is more likely the silhouette
    edge_quality: Array
    could_be_a_roll: Array  # it is dim, lies beyond another step, and runs square to the table
    is_dimmed: Array  # it is dim, and lies beyond another step
    is_lit_beyond: Array  # it does not go down to the table's level


def score_candidates(candidates: Candidates, lighting: Lighting, downstream: complex) -> Scores:
    """`downstream` is the table's +x in the frame."""
    (deeper, inside, just_inside, outside), is_highest = candidates.roots, candidates.is_highest
    is_spark = np.maximum(inside, just_inside) ** 2 > P.spark_ratio * lighting.top
    height = np.where(is_spark, P.least_step_share, candidates.height)
    is_to_table = outside < median(outside[is_highest]) + P.least_patch_share * candidates.usual_height
    least_bright = P.sure_level_share**0.5 * median(inside[is_highest])

    # Pairs of steps on one profile: scale or water lies between the two, or light on the table.
    is_inner, is_outer, is_dimmed = np.zeros((3, len(height)), bool)
    is_inner[:-1] = candidates.is_followed[:-1] & (height[1:] > P.faintest_patch_share)
    is_outer[1:] = candidates.is_followed[:-1] & (height[:-1] > P.faintest_patch_share)
    is_dimmed[1:] = is_outer[1:] & (inside[1:] < np.maximum(least_bright, P.cold_rise * outside[:-1]))
    patch_height = _patch_height(height[candidates.is_followed & ~is_to_table])

    # Only bare steel makes a high step from a bright level. A cold edge is dim, but brightens inwards without a step.
    is_high = height >= max(P.sure_share, 1.2 * patch_height)
    is_cold = is_highest & is_to_table & ~is_outer & (deeper > P.cold_rise * inside)
    is_sure = np.where((inside > least_bright) & ~is_dimmed, is_high, is_cold)
    doubtful_score = P.doubtful_score * np.minimum(height / P.faint_share, 1)
    score = np.where(is_sure, P.full_score * np.minimum(1.2 * height, 1), doubtful_score)

    # Of two steps, the edge is more likely the outer, unless the inner goes down to the table, as before a lit guide.
    is_gap = is_sure & is_to_table
    gaps = is_gap.cumsum() - is_gap
    is_past_a_gap = gaps > gaps[candidates.profile.searchsorted(candidates.profile)]
    is_inner &= ~is_gap
    is_like_table = inside**2 < P.table_ratio * lighting.table  # so faint a step has a noisy normal
    off_square_rad = np.abs((candidates.normals / downstream).imag)
    could_be_a_roll = is_dimmed & (off_square_rad < P.roll_within_rad * (1 + is_like_table))
    score[could_be_a_roll & is_like_table] *= P.table_share
    score[is_inner] = P.inner_share * np.minimum(score[is_inner], P.doubtful_score)
    score[could_be_a_roll | is_past_a_gap] *= P.lit_share

    quality = np.where(is_sure | ~(is_outer | bool(patch_height)), SURE, DOUBTFUL)
    quality[is_inner], quality[is_past_a_gap & ~is_sure] = INNER, DARK
    return Scores(score, quality, could_be_a_roll, is_dimmed, ~is_to_table)


def _patch_height(inner_heights: Array) -> float:
    """How high a step this plate's scale and water make, from the steps inside its edge; 0 if it has next to none."""
    patches = np.sort(inner_heights[inner_heights > P.least_patch_share])
    return float(patches[len(patches) * 3 // 4]) if len(patches) > P.least_points / 2 else 0.0
