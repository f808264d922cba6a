"""The Gaussian kernel as explicit features, and the quick ridge fit that steers the searches."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from platevision.core.arrays import Array

JITTER = 1e-8  # keeps the landmarks' kernel positive definite when rows repeat
ROWS_PER_BLOCK = 2048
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


@dataclass(frozen=True, eq=False)
class KernelModel:
    """y = gaussian_kernel(x, landmarks, width) @ weights + x @ slopes + bias"""

    landmarks: Array
    width: float
    weights: Array  # (landmarks, outputs)
    slopes: Array  # (inputs, outputs)
    bias: Array

    def predict(self, x: Array) -> Array:
        return np.asarray(gaussian_kernel(x, self.landmarks, self.width) @ self.weights + x @ self.slopes + self.bias)

    def gradients(self, x: Array) -> Array:
        """The slope of each output along each input, of shape (outputs, rows, inputs)."""
        kernel = gaussian_kernel(x, self.landmarks, self.width)
        pulls = (kernel * weights for weights in self.weights.T)
        bends = np.array([pull @ self.landmarks - pull.sum(axis=1)[:, None] * x for pull in pulls])
        return np.asarray(bends / self.width**2 + self.slopes.T[:, None])


class KernelFeatures:
    """Nyström features, whose dot products approximate the kernel. They are exact if every row is a landmark.

    `linear` adds x · x' to the kernel. Away from its landmarks the model then follows the trend, not the mean.
    """

    def __init__(self, landmarks: Array, width: float, linear: bool = True) -> None:
        self._landmarks, self._width, self._linear = landmarks, width, linear
        among_landmarks = gaussian_kernel(landmarks, landmarks, width) + JITTER * np.eye(len(landmarks))
        self._factor = cholesky(among_landmarks, lower=True, check_finite=False)

    def __call__(self, x: Array) -> Array:
        count = len(self._landmarks)
        features = np.empty((len(x), count + self._linear * x.shape[1]))
        for first in range(0, len(x), ROWS_PER_BLOCK):
            rows = slice(first, first + ROWS_PER_BLOCK)
            kernel = gaussian_kernel(x[rows], self._landmarks, self._width).T
            features[rows, :count] = solve_triangular(self._factor, kernel, lower=True, check_finite=False).T
        if self._linear:
            features[:, count:] = x
        return features

    def model(self, feature_weights: Array, bias: Array) -> KernelModel:
        """The function that these weights on the features describe."""
        on_kernel, on_inputs = np.vsplit(feature_weights, [len(self._landmarks)])
        weights = solve_triangular(self._factor, on_kernel, lower=True, trans="T", check_finite=False)
        slopes = on_inputs if self._linear else np.zeros((self._landmarks.shape[1], len(bias)))
        return KernelModel(self._landmarks, self._width, weights, slopes, bias)


def quick_fit(x: Array, y: Array) -> KernelModel:
    """Kernel ridge regression on a sample of the rows, tuned by its leave-one-out error. `y` is (rows, outputs)."""
    rows = some_rows(len(x), QUICK_ROWS)
    size = spread(x[rows])
    x, y = x[rows] / size, y[rows]
    landmarks = x[some_rows(len(x), QUICK_RANK)]
    fits = (_best_ridge(KernelFeatures(landmarks, width), x, y) for width in QUICK_WIDTHS)
    best, _ = min(fits, key=lambda fit: fit[1])
    return replace(best, landmarks=best.landmarks * size, width=best.width * size, slopes=best.slopes / size)


def _best_ridge(kernel: KernelFeatures, x: Array, y: Array) -> tuple[KernelModel, float]:
    """One decomposition gives every penalty's fit and leverages."""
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
    return kernel.model(weights, y.mean(axis=0) - mean_feature @ weights), float(errors.min())
