"""The Gaussian kernel as Nyström features, and the fast kernel ridge regression that guides the searches."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.blas import dtrsm

from platevision.core.arrays import Array

JITTER = 1e-8  # keeps the landmarks' kernel positive definite when rows repeat
RIDGE_ROWS = 2000
RIDGE_RANK = 200
RIDGE_WIDTHS = (0.5, 1.2, 3.0)  # in units of the rows' RMS radius
RIDGE_PENALTIES = np.logspace(-5, 1.5, 14)


def sample_rows(count: int, limit: int, seed: int | None = 0) -> Array:
    """Draw at most `limit` of the row numbers below `count`, at random and without repeats, and sort them."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:limit])


def rms_radius(x: Array) -> float:
    """The root mean square distance of the rows from their mean, or 1 if they are all alike."""
    return float(np.sqrt(x.var(axis=0).sum())) or 1.0


def gaussian_kernel(x: Array, landmarks: Array, width: float, out: Array | None = None) -> Array:
    """The Gaussian (RBF) kernel exp(-|x - landmark|² / (2 width²)), of shape (rows, landmarks), in `out` if given."""
    # Two more columns let one product give the whole exponent: x · landmark - |x|² / 2 - |landmark|² / 2.
    left = np.column_stack([x, (x**2).sum(axis=1) / -2, np.ones(len(x))])
    right = np.column_stack([landmarks, np.ones(len(landmarks)), (landmarks**2).sum(axis=1) / -2])
    kernel: Array = np.matmul(left, right.T / width**2, out=out)
    return np.exp(kernel, out=kernel)


@dataclass(frozen=True, eq=False)
class KernelModel:
    """A fitted kernel regression: y = gaussian_kernel(x, landmarks, width) @ weights + x @ slopes + bias."""

    landmarks: Array
    width: float
    weights: Array  # (landmarks, outputs)
    slopes: Array  # (inputs, outputs)
    bias: Array

    def predict(self, x: Array) -> Array:
        """Predict (rows, outputs) from (rows, inputs)."""
        return np.asarray(gaussian_kernel(x, self.landmarks, self.width) @ self.weights + x @ self.slopes + self.bias)

    def gradients(self, x: Array) -> Array:
        """The slope of each output along each input, of shape (outputs, rows, inputs)."""
        kernel = gaussian_kernel(x, self.landmarks, self.width)
        weighted = (kernel * weights for weights in self.weights.T)
        kernel_part = np.array([terms @ self.landmarks - terms.sum(axis=1)[:, None] * x for terms in weighted])
        return np.asarray(kernel_part / self.width**2 + self.slopes.T[:, None])


class NystroemFeatures:
    """Nyström features, whose dot products approximate the kernel. They are exact if every row is a landmark.

    A call maps (rows, inputs) to (rows, features). `linear` appends the inputs, which adds x · x' to the kernel. Away
    from its landmarks the model then follows the trend, not the mean.
    """

    def __init__(self, landmarks: Array, width: float, linear: bool = True) -> None:
        self._landmarks, self._width, self._linear = landmarks, width, linear
        # scikit-learn's Nystroem is as accurate, but its SVD here makes training take 1.2 to 2.3 times as long.
        among_landmarks = gaussian_kernel(landmarks, landmarks, width) + JITTER * np.eye(len(landmarks))
        self._factor = cholesky(among_landmarks, lower=True, check_finite=False)

    def __call__(self, x: Array) -> Array:
        count = len(self._landmarks)
        # Stored by column, the kernel's part is one piece of memory, which is filled and solved with no copy.
        features = np.empty((len(x), count + self._linear * x.shape[1]), order="F")
        gaussian_kernel(self._landmarks, x, self._width, out=features[:, :count].T)
        dtrsm(1.0, self._factor, features[:, :count], side=1, lower=True, trans_a=True, overwrite_b=True)
        if self._linear:
            features[:, count:] = x
        return features

    def model(self, feature_weights: Array, bias: Array) -> KernelModel:
        """Turn a linear model on the features, with weights (features, outputs), into a model on the inputs."""
        on_kernel, on_inputs = np.vsplit(feature_weights, [len(self._landmarks)])
        weights = solve_triangular(self._factor, on_kernel, lower=True, trans="T", check_finite=False)
        slopes = on_inputs if self._linear else np.zeros((self._landmarks.shape[1], len(bias)))
        return KernelModel(self._landmarks, self._width, weights, slopes, bias)


def fit_kernel_ridge(x: Array, y: Array) -> KernelModel:
    """Fit kernel ridge regression to a sample of `x`, (rows, inputs), and `y`, (rows, outputs).

    The kernel's width and the penalty are those with the least leave-one-out error.
    """
    rows = sample_rows(len(x), RIDGE_ROWS)
    size = rms_radius(x[rows])
    x, y = x[rows] / size, y[rows]
    landmarks = x[sample_rows(len(x), RIDGE_RANK)]
    fits = (_best_ridge(NystroemFeatures(landmarks, width), x, y) for width in RIDGE_WIDTHS)
    best, _ = min(fits, key=lambda fit: fit[1])
    return replace(best, landmarks=best.landmarks * size, width=best.width * size, slopes=best.slopes / size)


def _best_ridge(kernel: NystroemFeatures, x: Array, y: Array) -> tuple[KernelModel, float]:
    """Fit ridge regression under the best penalty. Returns the model and its leave-one-out mean squared error."""
    # One decomposition gives every penalty's fit and leverages. RidgeCV finds the same, but takes 3 to 6 times as long.
    features = kernel(x)
    mean_feature, centred_y = features.mean(axis=0), y - y.mean(axis=0)
    features -= mean_feature
    eigenvalues, eigenvectors = np.linalg.eigh(features.T @ features)
    rotated = features @ eigenvectors
    inverses = 1 / (eigenvalues[:, None] + RIDGE_PENALTIES)
    one_less_leverage = np.maximum(1 - 1 / len(x) - rotated**2 @ inverses, 1e-9)
    solutions = inverses[:, :, None] * (rotated.T @ centred_y)[:, None]  # (features, penalties, outputs)
    residuals = centred_y[:, None] - np.tensordot(rotated, solutions, axes=1)
    errors = ((residuals**2).mean(axis=2) / one_less_leverage**2).mean(axis=0)
    weights = eigenvectors @ solutions[:, errors.argmin()]
    return kernel.model(weights, y.mean(axis=0) - mean_feature @ weights), float(errors.min())
