"""The plate unrolled: the mean of all its strips so far, against which each new strip is placed.

What travels with the plate adds up in that mean, while steam, which has its own speed, is smeared out. Rows count along
the plate from where it was first seen, and lanes across it. Both are a cell apart.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from platevision.core.arrays import Array

BLOCK_ROWS = 32  # each block is one landmark
CELLS_A_FEATURE = 25  # so many neighbouring cells count as one in a chance match
LEAST_SIGNIFICANCE = 6.0  # of a match, in standard deviations of a chance one
MOST_RIVAL_SHARE = 0.6  # of its significance, for any other match
LONGEST_PITCH_VIEWS = 1.5  # of a roll's marks, and the step
ROWS_A_FEATURE = 4
LEAST_OFFSET_ERROR = 0.005  # rows
FIRST_SIGHT_ERROR = 0.05  # rows, of a landmark in the frame that first shows most of it
UNMATCHED_ERROR = 5.0  # rows, of a landmark whose texture says nothing


class Offsets(NamedTuple):
    """How far each block of a strip lies ahead of the mosaic's, with its standard error; in rows."""

    rows: Array
    errors: Array
    is_new: Array  # the mosaic had little of that block, so this strip will define its landmark

    @property
    def mean(self) -> float:
        return float(np.average(self.rows, weights=self.errors**-2))

    def once_added(self, by_rows: float) -> "Offsets":
        """The same, once the strip has been moved back by so much and added to the mosaic."""
        rows, errors = np.where(self.is_new, by_rows, self.rows), np.where(self.is_new, FIRST_SIGHT_ERROR, self.errors)
        return Offsets(rows, errors, self.is_new)


class Mosaic:
    """Keeps a sum and its weight in each cell. It grows with the length of the plate, and not with time."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self._blocks: dict[int, Array] = {}
        self._nothing = np.zeros((2, BLOCK_ROWS, lanes), np.float32)

    @property
    def blocks(self) -> range:
        return range(min(self._blocks, default=0), max(self._blocks, default=-1) + 1)

    def add(self, strips: Sequence[Array], first_block: int) -> None:
        """Add two strips of whole blocks, (rows, lanes): one of weighted values, and one of their weights."""
        for number, block in enumerate(np.reshape(strips, (2, -1, BLOCK_ROWS, self.lanes)).swapaxes(0, 1), first_block):
            self._blocks[number] = self._blocks.get(number, self._nothing) + block

    def mean(self, first_row: int, rows: int, prior_weight: float = 0.5) -> Array:
        """(rows, lanes). It is drawn towards 0 where little has been seen."""
        first_block, skipped = divmod(first_row, BLOCK_ROWS)
        numbers = range(first_block, math.ceil((first_row + rows) / BLOCK_ROWS))
        sums, weights = np.concatenate([self._blocks.get(number, self._nothing) for number in numbers], axis=1)
        return np.asarray(sums / (weights + np.float32(prior_weight)))[skipped : skipped + rows]

    def find(self, texture: Array, first_row: int, reach: int) -> float | None:
        """How many rows past `first_row` a strip's texture, (rows, lanes), belongs; None if that is in doubt.

        A roll prints its marks again with each turn. After a long step, the right match may lie where there is too
        little overlap to see it. So then a second match counts against the best one even if it lies out of reach.
        """
        is_long_step = reach > len(texture) / 8
        searched = max(reach, round(LONGEST_PITCH_VIEWS * len(texture))) if is_long_step else reach
        known = self.mean(first_row - searched, len(texture) + 2 * searched)
        shifted = sliding_window_view(known.ravel(), texture.size)[:: self.lanes]
        significance = _significance(np.vecdot(shifted, texture.ravel()), texture, known)
        best = int(significance.argmax())
        if abs(best - searched) >= reach or significance[best] < LEAST_SIGNIFICANCE:
            return None
        is_peak = (significance[1:-1] > significance[:-2]) & (significance[1:-1] >= significance[2:])
        if np.count_nonzero(significance[1:-1][is_peak] > MOST_RIVAL_SHARE * significance[best]) > 1:
            return None
        before, peak, after = significance[best - 1 : best + 2]
        return best - searched + float((after - before) / (4 * peak - 2 * (before + after)))

    def offsets(self, texture: Array, first_block: int) -> Offsets:
        """For a strip of whole blocks that lies within about half a row of its place: a Newton step for each block."""
        known = self.mean(first_block * BLOCK_ROWS, len(texture))
        rises, known_rises = (np.diff(each, axis=0, prepend=each[:1]) for each in (texture, known))
        # This form gives nothing for a mere difference in contrast, as under steam.
        pulls = (np.vecdot(rises, known) - np.vecdot(known_rises, texture)).reshape(-1, BLOCK_ROWS).astype(float)
        stiffness = np.vecdot(rises, known_rises).reshape(-1, BLOCK_ROWS).sum(axis=1)
        chance = np.sqrt(np.vecdot(rises**2, known_rises**2).reshape(-1, BLOCK_ROWS).sum(axis=1) * ROWS_A_FEATURE)
        is_matched = stiffness > chance * LEAST_SIGNIFICANCE / 2
        stiffness = np.where(is_matched, stiffness, np.inf)
        errors = np.hypot(pulls.std(axis=1) * math.sqrt(BLOCK_ROWS * ROWS_A_FEATURE) / stiffness, LEAST_OFFSET_ERROR)
        cells, known_cells = ((each != 0).reshape(len(pulls), -1).sum(axis=1) for each in (texture, known))
        is_new = ~is_matched & (cells > 2 * known_cells)
        return Offsets(-pulls.sum(axis=1) / stiffness, np.where(is_matched, errors, UNMATCHED_ERROR), is_new)


def _significance(products: Array, texture: Array, known: Array) -> Array:
    """At each shift, the correlation where the two overlap, over the standard deviation of a chance one."""
    energy, known_energy = np.vecdot(texture, texture).astype(float), np.vecdot(known, known).astype(float)
    variances = np.correlate(known_energy / np.maximum((known != 0).sum(axis=1), 1), energy)
    return np.asarray(products / np.sqrt(CELLS_A_FEATURE * variances + 1e-12))
