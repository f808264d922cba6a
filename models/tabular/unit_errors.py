"""Detection of unit errors: values ten or a thousand times out, which a wide training range would let through."""

from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.models.tabular.details import TableDetails
from platevision.models.tabular.inputs import OUT_OF_RANGE_SPANS, InputStatistics

FACTORS = (1e-3, 1e-2, 0.1, 10.0, 100.0, 1e3)
SMALL_SHARE = 0.95  # of the least size in training: a value below this is out of range
TINY_SHARES = (0.1, 0.5)  # and below this, a fault; the further the least lies under the median, the lower the share
CENTILE_SHARE = 0.2
MIN_ODD_SIGMAS = 6.0
CONSISTENT_SIGMAS = 4.0
RESIDUAL_MARGIN = 1.25  # over the largest residual in training
MIN_COLUMN_ROWS = 5
MIN_COLUMN_DECADES = np.log10(4)
CHANCE_STANDARD_ERRORS = 4.0
MIN_GAP_DECADES = 0.3
MIN_PART_SHARE = 0.02  # fewer rows are left out as outliers
MAX_MISMATCH_DECADES = 0.15


def fit_sizes(x: Array, with_outliers: Array, statistics: InputStatistics) -> TableDetails.Sizes:
    """Measure each input's usual size and its residuals' limit. `x` is (rows, inputs), with NaN for gaps and faults.

    Outlier removal cuts a long tail off `x`, so the tail is measured on all the rows, `with_outliers`. It is extended
    as a power law, from the residuals that 1 row in 10 and 1 in 100 exceed to that of 1 in 10,000.
    """
    sizes = [np.abs(column[np.abs(column) > 0]) if np.nan_to_num(column).any() else np.ones(1) for column in x.T]
    # An input that reaches down to 0 has its least size by chance, but seldom lies far below its first centile.
    floors = np.array([CENTILE_SHARE * np.percentile(each, 1) for each in sizes])
    least = np.where((x == 0).any(axis=0), floors, np.maximum(floors, [each.min() for each in sizes]))
    largest_sigmas = np.abs(_conditional_residuals(x, statistics)).max(axis=0)
    p90, p99 = np.percentile(np.abs(_conditional_residuals(with_outliers, statistics)), [90, 99], axis=0).clip(min=1)
    return TableDetails.Sizes(
        least=np.where((x < 0).any(axis=0) & (x > 0).any(axis=0), 0.0, least).tolist(),
        median_decades=[float(np.median(np.log10(each))) for each in sizes],
        std_decades=[float(np.log10(each).std()) for each in sizes],
        odd_sigmas=np.maximum(RESIDUAL_MARGIN * largest_sigmas, p99 * (p99 / p90) ** 2).clip(MIN_ODD_SIGMAS).tolist(),
    )


@dataclass(frozen=True, eq=False)
class UnitErrorDetector:
    """Finds inputs that are out by a power of ten. For a model saved without `sizes`, only its range is used.

    Methods take `x` of shape (rows, inputs), with NaN for gaps. A value's size is its absolute value.
    """

    statistics: InputStatistics
    sizes: TableDetails.Sizes | None

    def too_small(self, x: Array) -> Array:
        """Flag values whose size is below the least in training: 0.005 is not near a range of 0.5 to 50."""
        least = np.array(self.sizes.least) if self.sizes else self._distance_from_zero()
        return np.asarray((np.abs(x) < SMALL_SHARE * least) & ((x != 0) | (self._distance_from_zero() > 0)))

    def misscaled(self, x: Array) -> Array:
        """Flag values far too small, or inconsistent with their row, that a power of ten would put right."""
        sigmas = _conditional_residuals(x, self.statistics)
        is_inconsistent = np.abs(sigmas) > (np.array(self.sizes.odd_sigmas) if self.sizes else np.inf)
        least = self._distance_from_zero()
        least_over_median = least / np.power(10, self.sizes.median_decades) if self.sizes else 1.0
        is_tiny = np.abs(x) < least * np.clip(least_over_median, *TINY_SHARES)
        sigmas_per_unit = np.sqrt(np.diag(self.statistics.precision)) / self.statistics.scaling.scale
        misscaled = np.zeros(x.shape, dtype=bool)
        for factor in FACTORS:
            corrected = factor * x
            in_range = ~self.statistics.out_of_range(corrected, OUT_OF_RANGE_SPANS) & ~self.too_small(corrected)
            is_consistent = np.abs(sigmas + (corrected - x) * sigmas_per_unit) < CONSISTENT_SIGMAS
            misscaled |= in_range & (is_tiny | (is_inconsistent & is_consistent))
        return misscaled

    def column_factors(self, x: Array) -> Array:
        """Each column's median size over that in training, where that is far from 1; else 1. Shape (inputs,)."""
        factors = np.ones(x.shape[1])
        if self.sizes is None:
            return factors
        for index, column in enumerate(x.T):
            if len(sizes := np.abs(column[np.abs(column) > 0])) >= MIN_COLUMN_ROWS:
                decades = np.median(np.log10(sizes)) - self.sizes.median_decades[index]
                by_chance = CHANCE_STANDARD_ERRORS * self.sizes.std_decades[index] / np.sqrt(len(sizes))
                if abs(decades) > max(MIN_COLUMN_DECADES, by_chance):
                    factors[index] = 10**decades
        return factors

    def _distance_from_zero(self) -> Array:
        return np.asarray(np.maximum(0, np.maximum(self.statistics.low, -self.statistics.high)))


def part_in_another_unit(values: Array, y: Array) -> tuple[Array, float] | None:
    """Find a part of a column, (rows,), that a power of ten would make just like the rest.

    Returns a flag for each row of the smaller part and its factor, or None. Two products may truly differ tenfold, but
    then their targets `y`, (rows, targets), differ too.
    """
    rows = np.flatnonzero(np.abs(values) > 0)
    rows = rows[np.argsort(np.abs(values[rows]))]
    decades, least = np.log10(np.abs(values[rows])), max(MIN_COLUMN_ROWS, round(MIN_PART_SHARE * len(rows)))
    for cut in np.flatnonzero(np.diff(decades) > MIN_GAP_DECADES) + 1:
        low, high = decades[:cut], decades[cut:]
        if min(len(low), len(high)) < least or not (_is_varied(low) and _is_varied(high)):
            continue  # a stray value, a code for 'no reading', or small counts, which lie far apart in decades
        shifts = np.percentile(high, [25, 50, 75]) - np.percentile(low, [25, 50, 75])
        power = round(shifts[1])
        targets_differ = (np.abs(y[rows[:cut]].mean(axis=0) - y[rows[cut:]].mean(axis=0)) > y.std(axis=0)).any()
        if power >= (2 if targets_differ else 1) and np.abs(shifts - power).max() < MAX_MISMATCH_DECADES:
            part, sign = (rows[:cut], -1) if len(low) < len(high) else (rows[cut:], 1)
            return np.isin(np.arange(len(values)), part), 10.0 ** (sign * power)
    return None


def _is_varied(rising: Array) -> bool:
    """Whether sorted values, and their middle half too, hold enough distinct ones to show a distribution's shape."""
    quarter = len(rising) // 4
    return len(np.unique(rising)) >= MIN_COLUMN_ROWS and len(np.unique(rising[quarter:-quarter])) > 2


def _conditional_residuals(x: Array, statistics: InputStatistics) -> Array:
    """Each value's distance from what the rest of its row predicts, in standard deviations of that prediction."""
    return np.asarray(statistics.standardise(x) @ statistics.precision / np.sqrt(np.diag(statistics.precision)))
