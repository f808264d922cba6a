"""The Gaussian kernel as explicit features, and the quick ridge fit that steers the searches."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from platevision.core.arrays import Array

JITTER = 1e-8  # keeps the landmarks' kernel positive definite when rows repeat
QUICK_ROWS = 2000
QUICK_RANK = 200
QUICK_WIDTHS = (0.5, 1.2, 3.0)  # in units of the rows' spread
QUICK_PENALTIES = np.logspace(-5, 1.5, 14)


def some_rows(count: int, limit: int, seed: int | None = 0) -> Array:
    """At most `limit` of the row numbers below `count`, at random but in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:limit])


def spread(x: Array) -> float:
    """The root mean square distance of the rows from their mean, or 1 if they are all alike."""
    return float(np.sqrt(x.var(axis=0).sum())) or 1.0


def gaussian_kernel(x: Array, landmarks: Array, width: float) -> Array:
    """exp(-|x - landmark|² / (2 width²)), of shape (rows, landmarks)."""
    kernel: Array = x @ (landmarks.T / width**2)
    kernel -= (x**2).sum(axis=1)[:, None] / (2 * width**2)
    kernel -= (landmarks**2).sum(axis=1) / (2 * width**2)
    return np.exp(kernel, out=kernel)


class KernelFeatures:
    """Nyström features, whose dot products approximate the kernel. They are exact if every row is a landmark."""

    def __init__(self, landmarks: Array, width: float) -> None:
        self.landmarks, self.width = landmarks, width
        among_landmarks = gaussian_kernel(landmarks, landmarks, width) + JITTER * np.eye(len(landmarks))
        self._factor = cholesky(among_landmarks, lower=True, check_finite=False)

    def __call__(self, x: Array) -> Array:
        kernel = gaussian_kernel(x, self.landmarks, self.width)
        return solve_triangular(self._factor, kernel.T, lower=True, overwrite_b=True, check_finite=False).T

    def landmark_weights(self, feature_weights: Array) -> Array:
        """Weights on the kernel's values that give the same function."""
        return solve_triangular(self._factor, feature_weights, lower=True, trans="T", check_finite=False)


@dataclass(frozen=True)
class QuickFit:
    """Kernel ridge regression on a sample of the rows, tuned by its leave-one-out error."""

    landmarks: Array
    width: float
    weights: Array  # (landmarks, outputs)
    bias: Array
    error: float

    def predict(self, x: Array) -> Array:
        return np.asarray(gaussian_kernel(x, self.landmarks, self.width) @ self.weights + self.bias)

    def gradients(self, x: Array) -> Array:
        """The slope of each output along each input, of shape (outputs, rows, inputs)."""
        kernel = gaussian_kernel(x, self.landmarks, self.width)
        pulls = (kernel * weights for weights in self.weights.T)
        return np.array([pull @ self.landmarks - pull.sum(axis=1)[:, None] * x for pull in pulls]) / self.width**2


def quick_fit(x: Array, y: Array) -> QuickFit:
    """Fit (rows, inputs) to (rows, outputs) in a time that does not grow with the rows."""
    rows = some_rows(len(x), QUICK_ROWS)
    x, y = x[rows], y[rows]
    landmarks = x[some_rows(len(x), QUICK_RANK)]
    fits = (_best_ridge(KernelFeatures(landmarks, width * spread(x)), x, y) for width in QUICK_WIDTHS)
    return min(fits, key=lambda fit: fit.error)


def _best_ridge(kernel: KernelFeatures, x: Array, y: Array) -> QuickFit:
    """One eigendecomposition gives every penalty's fit and leverages."""
    features = kernel(x)
    mean_feature, centred_y = features.mean(axis=0), y - y.mean(axis=0)
    features -= mean_feature
    strengths, axes = np.linalg.eigh(features.T @ features)
    rotated = features @ axes
    gains = 1 / (strengths[:, None] + QUICK_PENALTIES)
    freedoms = np.maximum(1 - 1 / len(x) - rotated**2 @ gains, 1e-9)
    solutions = gains.T[:, :, None] * (rotated.T @ centred_y)
    errors = (((centred_y - rotated @ solutions) / freedoms.T[:, :, None]) ** 2).mean(axis=(1, 2))
    weights = axes @ solutions[errors.argmin()]
    bias = y.mean(axis=0) - mean_feature @ weights
    return QuickFit(kernel.landmarks, kernel.width, kernel.landmark_weights(weights), bias, float(errors.min()))
