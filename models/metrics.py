"""Regression metrics. Each function takes two arrays of the same shape, (rows,) or (rows, outputs)."""

import numpy as np

from platevision.core.arrays import Array


def mae(truth: Array, predicted: Array) -> float:
    """Mean absolute error, in the values' unit."""
    return float(np.mean(np.abs(predicted - truth)))


def mse(truth: Array, predicted: Array) -> float:
    """Mean squared error, in the square of the values' unit."""
    return float(np.mean((predicted - truth) ** 2))


def rmse(truth: Array, predicted: Array) -> float:
    """Root mean squared error, in the values' unit."""
    return float(np.sqrt(mse(truth, predicted)))


def r_squared(truth: Array, predicted: Array) -> float:
    """Coefficient of determination, R² = 1 - MSE / variance, averaged over the outputs that vary; NaN if none does."""
    spread = np.atleast_1d(truth.var(axis=0))
    error = np.atleast_1d(np.mean((predicted - truth) ** 2, axis=0))
    varies = np.atleast_1d(np.ptp(truth, axis=0)) > 0
    return float(np.mean(1 - error[varies] / spread[varies])) if varies.any() else np.nan


def mape_percent(truth: Array, predicted: Array) -> float:
    """Mean absolute percentage error, over the true values that are not 0; NaN if all are."""
    usable = truth != 0
    return float(100 * np.mean(np.abs(predicted[usable] / truth[usable] - 1))) if usable.any() else np.nan


def share_within(truth: Array, predicted: Array, tolerance: float | Array) -> float:
    """The share, from 0 to 1, of absolute errors that are at most `tolerance`."""
    return float(np.mean(np.abs(predicted - truth) <= tolerance))
