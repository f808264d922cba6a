"""Scaling and imputation. Everything here is fitted to the rows that it is given, and to no others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.models.scaling import Scaling
from platevision.models.tabular.inputs import InputStatistics, fill_gaps
from platevision.models.tabular.training.kernels import sample_rows

FLAG_SCALE = 0.5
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
        low, high = value_range(x)
        # By its own deviation, a rare category or flag would put its rows far from all others.
        is_flag = ((x == 0) | (x == 1) | np.isnan(x)).all(axis=0) & (high > low)
        inputs = Scaling(inputs.mean, np.where(is_flag, FLAG_SCALE, inputs.scale))
        return cls(InputStatistics(low, high, inputs, _precision(inputs.transform(x))), targets)

    def standardise(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Convert inputs and targets to z-scores, and impute unusable inputs."""
        return self.inputs.standardise(x), self.targets.transform(y)


def value_range(x: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value, skipping NaN; 0 for a column of NaN alone."""
    return np.nan_to_num(np.fmin.reduce(x)), np.nan_to_num(np.fmax.reduce(x))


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
