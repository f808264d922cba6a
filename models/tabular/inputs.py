"""Judging input values against the training rows, and estimating the missing ones from the rest of their row."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array

# Distances beyond the training range, as shares of its span.
OUT_OF_RANGE_SPANS = 0.05  # an ordinary row lies a little beyond one of dozens of ranges quite often
FAULT_SPANS = 2.0  # a dead sensor's 0 or -9999, or a wrong unit


@dataclass(frozen=True, eq=False)
class InputStatistics:
    """What the training rows say of each input, in the user's units. Methods take (rows, inputs), NaN for gaps."""

    low: Array
    high: Array
    mean: Array
    scale: Array
    precision: Array  # of the standardised inputs

    def beyond(self, x: Array, spans: float) -> Array:
        margin = spans * np.maximum(self.high - self.low, self.scale)
        return np.asarray((x < self.low - margin) | (x > self.high + margin))

    def unusable(self, x: Array) -> Array:
        return np.asarray(np.isnan(x) | self.beyond(x, FAULT_SPANS))

    def standardise(self, x: Array) -> Array:
        """Scaled to mean 0 and deviation 1, with estimates in place of unusable values."""
        return fill_gaps((np.where(self.unusable(x), np.nan, x) - self.mean) / self.scale, self.precision)


def rows_by_pattern(flags: Array) -> Iterator[tuple[Array, Array]]:
    """Each distinct row of a (rows, columns) mask, with the numbers of the rows that equal it."""
    groups: dict[bytes, list[int]] = defaultdict(list)
    for row, pattern in enumerate(np.packbits(flags, axis=1)):
        groups[pattern.tobytes()].append(row)
    return ((flags[rows[0]], np.array(rows)) for rows in groups.values())


def fill_gaps(standardised: Array, precision: Array) -> Array:
    """Replace each NaN by its expected value given the row's other values, for normal columns of mean 0.

    `precision` is the inverse of the columns' covariance. Mill variables move together, so a column's mean or median
    would describe a coil that cannot be rolled.
    """
    missing = np.isnan(standardised)
    filled = np.where(missing, 0.0, standardised)
    incomplete = np.flatnonzero(missing.any(axis=1))
    for gaps, members in rows_by_pattern(missing[incomplete]):
        rows = incomplete[members]
        pull = precision[gaps] @ filled[rows].T
        filled[np.ix_(rows, gaps)] = -np.linalg.solve(precision[np.ix_(gaps, gaps)], pull).T
    return filled
