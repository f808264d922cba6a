"""Range checks on input values, and imputation of missing ones from the rest of their row."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.models.scaling import Scaling

# Distances beyond the training range, as shares of its span.
OUT_OF_RANGE_SPANS = 0.05  # an ordinary row lies a little beyond one of dozens of ranges quite often
FAULT_SPANS = 2.0  # a dead sensor's 0 or -9999, or a wrong unit

MIN_USABLE_SHARE = 0.5  # of a row's inputs
IMPUTATION_DRAWS = 24


@dataclass(frozen=True, eq=False)
class InputStatistics:
    """Each input's range and scaling in the training rows, in the user's units, and the inputs' inverse covariance.

    Methods take `x` of shape (rows, inputs), with NaN for gaps.
    """

    low: Array
    high: Array
    scaling: Scaling
    precision: Array  # (inputs, inputs): the inverse covariance of the standardised inputs

    def out_of_range(self, x: Array, spans: float) -> Array:
        """Flag values beyond the training range by over `spans` times its span, or its scale if that is larger."""
        margin = spans * np.maximum(self.high - self.low, self.scaling.scale)
        return np.asarray((x < self.low - margin) | (x > self.high + margin))

    def unusable(self, x: Array) -> Array:
        """Flag values that are missing, or so far out of range that they must be faults."""
        return np.asarray(np.isnan(x) | self.out_of_range(x, FAULT_SPANS))

    def standardise(self, x: Array) -> Array:
        """Convert to z-scores, and impute the unusable values."""
        return fill_gaps(self.scaling.transform(np.where(self.unusable(x), np.nan, x)), self.precision)

    def imputation_errors(self, gaps: Array) -> Array:
        """Draw errors such as imputation makes, (draws, inputs), in z-scores, for a row with the flags `gaps`.

        Their covariance is that of the missing values, given the rest. The same gaps always get the same draws, and
        few gaps need few: one needs only a standard deviation each way.
        """
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (IMPUTATION_DRAWS // 2, gaps.sum()))
        signs = np.unique(np.vstack([signs, -signs]), axis=0)
        errors = np.zeros((len(signs), len(gaps)))
        errors[:, gaps] = signs @ np.linalg.cholesky(np.linalg.inv(self.precision[np.ix_(gaps, gaps)])).T
        return errors


def too_few_usable(unusable: Array) -> Array:
    """From flags of shape (rows, inputs), flag the rows that have too few usable inputs to estimate the others from."""
    return np.asarray(unusable.mean(axis=1) > 1 - MIN_USABLE_SHARE)


def rows_by_pattern(flags: Array) -> Iterator[tuple[Array, Array]]:
    """Group equal rows of a (rows, columns) mask. Yields each distinct row, with the numbers of those that equal it."""
    groups: dict[bytes, list[int]] = defaultdict(list)
    for row, pattern in enumerate(np.packbits(flags, axis=1)):
        groups[pattern.tobytes()].append(row)
    return ((flags[rows[0]], np.array(rows)) for rows in groups.values())


def fill_gaps(standardised: Array, precision: Array) -> Array:
    """Replace each NaN in (rows, columns) by its conditional mean, for multivariate normal columns of mean 0.

    `precision` is the inverse P of the columns' covariance; the missing part m of a row is -P_mm⁻¹ P_mo x_o, from its
    observed part o. Mill variables move together, so a column's mean or median would describe a coil that cannot be
    rolled.
    """
    missing = np.isnan(standardised)
    filled = np.where(missing, 0.0, standardised)
    incomplete = np.flatnonzero(missing.any(axis=1))
    for gaps, members in rows_by_pattern(missing[incomplete]):
        rows = incomplete[members]
        coupling = precision[gaps] @ filled[rows].T
        filled[np.ix_(rows, gaps)] = -np.linalg.solve(precision[np.ix_(gaps, gaps)], coupling).T
    return filled
