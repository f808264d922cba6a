"""Standardisation, for every model. It is not scikit-learn's, which the running service does not import."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Scaling:
    """The z-score (values - mean) / scale, along the last axis. `mean` and `scale` have shape (columns,)."""

    mean: Array
    scale: Array

    @classmethod
    def standard(cls, values: Array, constant_within: float = 1e-6, constant_scale: float = np.inf) -> Self:
        """Fit each column's mean and standard deviation to `values`, (..., columns), skipping NaN.

        A column whose range is at most `constant_within` gets `constant_scale`. With an infinite scale, a new value
        in that column changes nothing. A column of NaN alone counts as constant at 0.
        """
        rows = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
        rows = np.where(np.isnan(rows).all(axis=0), 0, rows)
        varies = np.nanmax(rows, axis=0) - np.nanmin(rows, axis=0) > constant_within
        return cls(np.nanmean(rows, axis=0, dtype=float), np.where(varies, np.nanstd(rows, axis=0), constant_scale))

    def transform(self, values: Array) -> Array:
        """Convert values in their own units to z-scores."""
        return np.asarray((values - self.mean) / self.scale)

    def inverse_transform(self, standardised: Array) -> Array:
        """Convert z-scores back to the values' own units."""
        return np.asarray(standardised * self.scale + self.mean)

    def __call__(self, values: Array) -> Array:
        """`transform`, in the single precision that the networks work in."""
        return self.transform(values).astype(np.float32)
