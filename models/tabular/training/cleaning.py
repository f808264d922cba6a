"""Outlier removal and scaling. Everything here is fitted to the rows that it is given, and to no others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.models.tabular.inputs import InputStatistics, fill_gaps
from platevision.models.tabular.training.kernels import quick_fit, some_rows
from platevision.models.tabular.training.validation import folds

PAUTA_SIGMAS = 3.0
PAUTA_PASSES = 3
WIDER_SIGMAS = (5.0, 10.0, 30.0, np.inf)
FAULT_SIGMAS = 30.0
MIN_GAIN_TO_WIDEN = 0.01
CHANCE_STANDARD_ERRORS = 2.0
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
    """Pauta's limit of 3 deviations, or a wider one if validation shows that it would throw away real products."""
    distances = pauta_distances(x, y)
    limits: dict[int, float] = {}  # by the number of rows kept: the narrowest limit that keeps them
    for sigmas in (PAUTA_SIGMAS, *WIDER_SIGMAS):
        if (distances <= sigmas).mean() >= MIN_KEPT_SHARE:
            limits.setdefault((distances <= sigmas).sum(), sigmas)
    candidates = list(limits.values())
    rows = some_rows(len(x), MAX_JUDGING_ROWS)
    x, y, distances = x[rows], y[rows], distances[rows]
    typical = _mean_and_deviation(y[distances <= candidates[0]])[1]
    misses = np.array([_validation_misses(x, y, distances <= sigmas) for sigmas in candidates])
    errors = ((misses / np.where(typical > 0, typical, np.inf)) ** 2).mean(axis=2)
    # Faults may not judge: rows that are absurdly far out, and those that no limit's model comes near.
    sound = (distances <= max(FAULT_SIGMAS, np.percentile(distances, 90))) & (errors.min(axis=0) < PAUTA_SIGMAS**2)
    return best_limit(candidates, errors[:, sound])


def best_limit(limits: list[float], errors: Array) -> float:
    """For `errors` of shape (limits, rows). Once rare rows have proved real, chance alone must not cut them off."""
    totals = errors.sum(axis=1)
    chosen = int(np.argmax(totals <= (1 + MIN_GAIN_TO_WIDEN) * totals.min()))
    if chosen == 0:
        return limits[0]
    losses = errors - errors[chosen]
    no_worse = losses.mean(axis=1) <= CHANCE_STANDARD_ERRORS * losses.std(axis=1) / np.sqrt(errors.shape[1])
    return float(np.max(limits, where=no_worse & (np.array(limits) < FAULT_SIGMAS), initial=limits[chosen]))


def _validation_misses(x: Array, y: Array, kept: Array) -> Array:
    """Each row's error under a quick model of the kept rows in the other folds."""
    scaling, misses = Scaling.fit(x[kept], y[kept]), np.empty_like(y)
    inputs, targets = scaling.standardise(x, y)
    for fit, judged in folds(len(x), enough_judged=len(x)):
        model = quick_fit(inputs[fit[kept[fit]]], targets[fit[kept[fit]]])
        misses[judged] = scaling.in_target_units(model.predict(inputs[judged])) - y[judged]
    return misses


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
