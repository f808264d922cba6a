"""Outlier removal and scaling. Everything here is fitted to the rows that it is given, and to no others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.models.scaling import Scaling
from platevision.models.tabular.inputs import InputStatistics, fill_gaps
from platevision.models.tabular.training.kernels import fit_kernel_ridge, sample_rows
from platevision.models.tabular.training.validation import folds

PAUTA_SIGMAS = 3.0
PAUTA_PASSES = 3
WIDER_SIGMAS = (5.0, 10.0, 30.0, np.inf)
FAULT_SIGMAS = 30.0
MIN_GAIN_TO_WIDEN = 0.01
CHANCE_STANDARD_ERRORS = 2.0
MIN_KEPT_SHARE = 0.6
MAX_SAMPLE_ROWS = 4000
FILLING_PASSES = 4
SHRINKAGE = 1e-4


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The standardisation of inputs and targets, and the imputation of inputs, as fitted to training rows."""

    inputs: InputStatistics
    targets: Scaling

    @classmethod
    def fit(cls, x: Array, y: Array) -> Self:
        """Fit to `x`, (rows, inputs) with NaN for gaps, and `y`, (rows, targets)."""
        # A plant's units may be tiny, so any variation counts. Range checks need a finite scale.
        inputs, targets = (Scaling.standard(values, constant_within=0, constant_scale=1) for values in (x, y))
        return cls(InputStatistics(*value_range(x), inputs, _precision(inputs.transform(x))), targets)

    def standardise(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Convert inputs and targets to z-scores, and impute unusable inputs."""
        return self.inputs.standardise(x), self.targets.transform(y)


def value_range(x: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value, skipping NaN; 0 for a column of NaN alone."""
    return np.nan_to_num(np.fmin.reduce(x)), np.nan_to_num(np.fmax.reduce(x))


def pauta_distances(x: Array, y: Array) -> Array:
    """Each row's largest absolute z-score over inputs and targets, (rows,), for the Pauta (three-sigma) rule.

    Mean and deviation are taken again without the values beyond 3 deviations, which would otherwise mask each other.
    Columns that mostly hold one value, such as flags and rare additions, have no such scale and are skipped.
    """
    values = np.hstack([x, y])
    values = values[:, ~np.isnan(values).all(axis=0)]
    lower, upper = np.nanpercentile(values, [25, 75], axis=0)
    values = inliers = values[:, upper > lower]
    for _ in range(PAUTA_PASSES):
        distances = np.abs(Scaling.standard(inliers, constant_within=0).transform(values))
        inliers = np.where(distances > PAUTA_SIGMAS, np.nan, values)
    return np.asarray(np.nan_to_num(distances).max(axis=1, initial=0))


def choose_sigmas(x: Array, y: Array) -> float:
    """Choose the outlier limit in standard deviations: 3, or more if validation shows that 3 drops real products."""
    distances = pauta_distances(x, y)
    limits: dict[int, float] = {}  # by the number of rows kept: the narrowest limit that keeps them
    for sigmas in (PAUTA_SIGMAS, *WIDER_SIGMAS):
        if (distances <= sigmas).mean() >= MIN_KEPT_SHARE:
            limits.setdefault((distances <= sigmas).sum(), sigmas)
    candidates = list(limits.values())
    rows = sample_rows(len(x), MAX_SAMPLE_ROWS)
    x, y, distances = x[rows], y[rows], distances[rows]
    target_std = Scaling.standard(y[distances <= candidates[0]], constant_within=0).scale
    residuals = np.array([_validation_residuals(x, y, distances <= sigmas) for sigmas in candidates])
    errors = ((residuals / target_std) ** 2).mean(axis=2)
    # Faults must not decide the limit: skip rows that are very far out, and those that no limit's model comes near.
    inliers = (distances <= max(FAULT_SIGMAS, np.percentile(distances, 90))) & (errors.min(axis=0) < PAUTA_SIGMAS**2)
    return best_limit(candidates, errors[:, inliers])


def best_limit(limits: list[float], errors: Array) -> float:
    """Choose among rising outlier `limits` by their squared validation errors, (limits, rows).

    Takes the narrowest whose total is near the least. If that is not the first, rare rows have proved real, so it
    widens to any limit below FAULT_SIGMAS that is not significantly worse.
    """
    totals = errors.sum(axis=1)
    chosen = int(np.argmax(totals <= (1 + MIN_GAIN_TO_WIDEN) * totals.min()))
    if chosen == 0:
        return limits[0]
    losses = errors - errors[chosen]
    no_worse = losses.mean(axis=1) <= CHANCE_STANDARD_ERRORS * losses.std(axis=1) / np.sqrt(errors.shape[1])
    return float(np.max(limits, where=no_worse & (np.array(limits) < FAULT_SIGMAS), initial=limits[chosen]))


def _validation_residuals(x: Array, y: Array, kept: Array) -> Array:
    """Cross-validated residuals, (rows, targets), of kernel ridge regression trained on the `kept` rows alone."""
    preprocessing, predicted = Preprocessing.fit(x[kept], y[kept]), np.empty_like(y)
    inputs, targets = preprocessing.standardise(x, y)
    for train, validation in folds(len(x), min_validated=len(x)):
        model = fit_kernel_ridge(inputs[train[kept[train]]], targets[train[kept[train]]])
        predicted[validation] = model.predict(inputs[validation])
    return np.asarray(preprocessing.targets.inverse_transform(predicted) - y)


def _precision(standardised: Array) -> Array:
    """The inverse covariance of columns with gaps. Gaps and covariance are estimated from each other in turn."""
    sample = standardised[sample_rows(len(standardised), MAX_SAMPLE_ROWS)]
    count, columns = sample.shape
    precision = np.eye(columns)
    ridge = (SHRINKAGE + (columns / count) ** 2 / 10) * np.eye(columns)  # few rows prove no tight relation
    for _ in range(FILLING_PASSES if np.isnan(sample).any() else 1):
        filled = fill_gaps(sample, precision)
        precision = np.linalg.inv(filled.T @ filled / count + ridge)
    return precision
