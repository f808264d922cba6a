"""Linear maps of the inputs, learnt from the outputs, that go in front of a kernel."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cross_decomposition import PLSRegression
from sklearn.utils.validation import check_is_fitted, validate_data

from platevision.core.arrays import Array
from platevision.models.tabular.training.kernels import RIDGE_ROWS, fit_kernel_ridge, rms_radius, sample_rows

MAX_PLS_ROWS = 6000
SLOPE_ROUNDS = 2
NEGLIGIBLE_SLOPE = 1e-3  # as a share of the steepest direction's


class Projection(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A linear map (x - mean_) @ matrix_, scaled so that the rows' RMS radius is 1. This base class only scales."""

    def fit(self, x: Array, y: Array) -> Self:
        """Learn the map from `x`, (rows, inputs), and `y`, (rows,) or (rows, outputs)."""
        x, y = validate_data(self, x, y, dtype=np.float64, multi_output=True, y_numeric=True, ensure_min_samples=2)
        self.mean_ = x.mean(axis=0)
        matrix = self._directions(x - self.mean_, y.reshape(len(y), -1).astype(float))
        self.matrix_ = matrix / rms_radius(x @ matrix)
        return self

    def transform(self, x: Array) -> Array:
        """Map (rows, inputs) to (rows, dimensions)."""
        check_is_fitted(self)
        return np.asarray((validate_data(self, x, dtype=np.float64, reset=False) - self.mean_) @ self.matrix_)

    def _directions(self, x: Array, y: Array) -> Array:
        return np.eye(x.shape[1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class PlsScores(Projection):
    """Projects onto the first partial least squares (PLS) components, each scaled to the same variance."""

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def _directions(self, x: Array, y: Array) -> Array:
        rows = sample_rows(len(x), MAX_PLS_ROWS)
        count = max(1, min(self.n_components, int(np.linalg.matrix_rank(x[rows])), len(rows) - 1))
        with warnings.catch_warnings(action="ignore"):  # it warns when nothing is left to explain, which does no harm
            rotations = PLSRegression(count, scale=False, max_iter=50).fit(x[rows], y[rows]).x_rotations_
        deviations = (x @ rotations).std(axis=0)
        return np.asarray(rotations / np.where(deviations > 0, deviations, 1.0))


class SlopeMetric(Projection):
    """Stretches the inputs along the directions in which the outputs change, and shrinks the others.

    Each round fits a kernel model and takes the average gradient outer product (AGOP) as the next metric. Unlike PLS,
    this also finds inputs that act only through a curve or together with others.
    """

    def _directions(self, x: Array, y: Array) -> Array:
        rows = sample_rows(len(x), RIDGE_ROWS)
        x, y, matrix = x[rows], y[rows], np.eye(x.shape[1])
        for _ in range(SLOPE_ROUNDS):
            projected = x @ matrix
            slopes = fit_kernel_ridge(projected, y).gradients(projected).reshape(-1, matrix.shape[1])
            eigenvalues, eigenvectors = np.linalg.eigh(matrix @ (slopes.T @ slopes) @ matrix.T)
            if eigenvalues[-1] <= 0:
                break
            kept = eigenvalues > eigenvalues[-1] * NEGLIGIBLE_SLOPE**2
            matrix = eigenvectors[:, kept] * np.sqrt(eigenvalues[kept] / eigenvalues[-1])
        return matrix
