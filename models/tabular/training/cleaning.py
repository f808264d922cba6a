"""Outlier removal and scaling. Everything here is fitted to the rows that it is given, and to no others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.models.metrics import mae
from platevision.models.tabular.inputs import InputStatistics, fill_gaps
from platevision.models.tabular.training.kernels import quick_fit, some_rows
from platevision.models.tabular.training.validation import folds

PAUTA_SIGMAS = 3.0
PAUTA_PASSES = 3
WIDER_SIGMAS = (5.0, 10.0, 30.0, np.inf)
MIN_GAIN_TO_WIDEN = 0.01
MIN_KEPT_SHARE = 0.6
MAX_JUDGING_ROWS = 4000
FILLING_PASSES = 4
SHRINKAGE = 1e-4


@dataclass(frozen=True, eq=False)
class Scaling:
    inputs: InputStatistics
    target_mean: Array
    target_scale: Array

    @classmethod
    def fit(cls, x: Array, y: Array) -> Self:
        mean, scale = _mean_and_deviation(x)
        scale = np.where(scale > 0, scale, 1.0)
        precision = _precision((x - mean) / scale)
        target_mean, target_scale = _mean_and_deviation(y)
        inputs = InputStatistics(*value_range(x), mean, scale, precision)
        return cls(inputs, target_mean, np.where(target_scale > 0, target_scale, 1.0))

    def standardise(self, x: Array, y: Array) -> tuple[Array, Array]:
        return self.inputs.standardise(x), (y - self.target_mean) / self.target_scale

    def in_target_units(self, standardised: Array) -> Array:
        return np.asarray(standardised.reshape(len(standardised), -1) * self.target_scale + self.target_mean)


def value_range(x: Array) -> tuple[Array, Array]:
    return np.nan_to_num(np.fmin.reduce(x)), np.nan_to_num(np.fmax.reduce(x))


def pauta_distances(x: Array, y: Array) -> Array:
    """For each row, how many standard deviations its most unusual value lies from that column's mean.

    Mean and deviation are taken again without the values beyond 3 deviations, which would otherwise hide each other.
    Columns that mostly hold one value, such as flags and rare additions, have no such scale and are not judged.
    """
    values = np.hstack([x, y])
    values = values[:, ~np.isnan(values).all(axis=0)]
    lower, upper = np.nanpercentile(values, [25, 75], axis=0)
    values = ordinary = values[:, upper > lower]
    for _ in range(PAUTA_PASSES):
        mean, deviation = _mean_and_deviation(ordinary)
        distances = np.abs(values - mean) / np.where(deviation > 0, deviation, np.inf)
        ordinary = np.where(distances > PAUTA_SIGMAS, np.nan, values)
    return np.asarray(np.nan_to_num(distances).max(axis=1, initial=0))


def choose_sigmas(x: Array, y: Array) -> float:
    """Pauta's limit of 3 deviations, or a wider one if validation shows that it would throw away real products.

    The judge is the absolute error over all validation rows, in which the true outliers weigh alike for each limit.
    """
    distances = pauta_distances(x, y)
    # Wild targets would add so much to every limit's error that no gain could be told.
    low, high = np.percentile(y, [5, 95], axis=0)
    truth = np.clip(y, 2 * low - high, 2 * high - low)
    weights = 1 / np.where(np.ptp(truth, axis=0) > 0, truth.std(axis=0), np.inf)
    rows = some_rows(len(x), MAX_JUDGING_ROWS)
    best_sigmas, least_error, last_kept = np.inf, np.inf, 0
    for sigmas in (PAUTA_SIGMAS, *WIDER_SIGMAS):
        kept = distances <= sigmas
        if kept.mean() < MIN_KEPT_SHARE or kept.sum() == last_kept:
            continue
        scaling, last_kept, error = Scaling.fit(x[kept], y[kept]), kept.sum(), 0.0
        inputs, targets = scaling.standardise(x[rows], y[rows])
        for fit, judged in folds(len(rows)):
            fit = fit[kept[rows][fit]]
            predicted = scaling.in_target_units(quick_fit(inputs[fit], targets[fit]).predict(inputs[judged]))
            error += mae(weights * truth[rows[judged]], weights * predicted)
        if error < (1 - MIN_GAIN_TO_WIDEN) * least_error:
            best_sigmas, least_error = sigmas, error
    return best_sigmas


def _mean_and_deviation(values: Array) -> tuple[Array, Array]:
    """By column, without the gaps. A constant column's deviation is exactly 0, whatever the rounding."""
    counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    mean = np.nansum(values, axis=0) / counts
    low, high = value_range(values)
    return mean, np.sqrt(np.nansum((values - mean) ** 2, axis=0) / counts) * (high > low)


def _precision(standardised: Array) -> Array:
    """The inverse covariance of columns with gaps: estimate the gaps and the covariance from each other in turn."""
    sample = standardised[some_rows(len(standardised), MAX_JUDGING_ROWS)]
    count, columns = sample.shape
    precision = np.eye(columns)
    ridge = (SHRINKAGE + (columns / count) ** 2 / 10) * np.eye(columns)  # few rows prove no tight relation
    for _ in range(FILLING_PASSES if np.isnan(sample).any() else 1):
        filled = fill_gaps(sample, precision)
        precision = np.linalg.inv(filled.T @ filled / count + ridge)
    return precision
