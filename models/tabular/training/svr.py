"""Multi-output support vector regression (MSVR), solved by iteratively reweighted least squares.

    minimise  |W|² / 2 + C * sum over rows of L(u),   u = |y - W'φ(x) - b|,   L(u) = max(u - ε, 0)²

The tube is a sphere around all the outputs together, so they share their support vectors.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dsyrk
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from platevision.core.arrays import Array
from platevision.models.tabular.training.kernels import NystroemFeatures, sample_rows

MAX_REWEIGHTINGS = 100
STEPS_PER_FACTOR = 5
MAX_HALVINGS = 30
ROWS_PER_BLOCK = 512


@dataclass(frozen=True)
class TubeLoss:
    """The squared ε-insensitive loss C * L(u).

    From `linear_beyond` outside the tube it grows in a straight line, as Huber's does, so that outliers weigh less.
    """

    penalty: float
    epsilon: float
    linear_beyond: float = np.inf

    def total(self, errors: Array) -> float:
        """Sum the loss over `errors`, (rows, outputs)."""
        excess = np.maximum(np.linalg.norm(errors, axis=1) - self.epsilon, 0)
        quadratic = np.minimum(excess, self.linear_beyond)
        return float(self.penalty * quadratic @ (2 * excess - quadratic))

    def row_weights(self, errors: Array) -> Array:
        """The weights C * L'(u) / u, (rows,), that give least squares this loss's gradient; 0 inside the tube."""
        distances = np.maximum(np.linalg.norm(errors, axis=1), 1e-300)
        return np.asarray(2 * self.penalty * np.clip(distances - self.epsilon, 0, self.linear_beyond) / distances)


def solve_msvr(features: Array, y: Array, loss: TubeLoss, tol: float, start: Array | None = None) -> Array:
    """Solve MSVR for `features`, (rows, features), and `y`, (rows, outputs), from the solution `start` if given.

    Returns W with b as a last row, (features + 1, outputs). It stops when the first step on a fresh factor saves at
    most the share `tol` of the objective. Factoring a weighted least-squares problem costs as much as dozens of steps,
    so each factor serves several.
    """
    solution = np.vstack([np.zeros((features.shape[1], y.shape[1])), y.mean(axis=0)]) if start is None else start
    errors = y - apply_solution(features, solution)
    for _ in range(MAX_REWEIGHTINGS):
        factor = _factor_normal_equations(features, loss.row_weights(errors))
        for step in range(STEPS_PER_FACTOR):
            weighted_errors = errors * loss.row_weights(errors)[:, None]
            descent = np.vstack([features.T @ weighted_errors - solution[:-1], weighted_errors.sum(axis=0)])
            direction = cho_solve(factor, descent, check_finite=False)
            solution, errors, gain = _backtrack(solution, errors, direction, apply_solution(features, direction), loss)
            if gain <= tol and step == 0:
                return solution
            if gain <= tol:
                break
    return solution


def apply_solution(features: Array, solution: Array) -> Array:
    """Predict (rows, outputs) as features @ W + b, for a solution from `solve_msvr`."""
    return np.asarray(features @ solution[:-1] + solution[-1])


def _factor_normal_equations(features: Array, row_weights: Array) -> Any:
    # The bias should have no penalty, but a tiny one keeps the system solvable when every row is inside the tube.
    normal = np.diag(np.append(np.ones(features.shape[1]), 1e-6)).T
    support = np.flatnonzero(row_weights)
    for first in range(0, len(support), ROWS_PER_BLOCK):
        rows = support[first : first + ROWS_PER_BLOCK]
        block = np.ones((len(normal), len(rows)))
        np.take(features.T, rows, axis=1, out=block[:-1], mode="clip")  # the default mode would make a copy
        block *= np.sqrt(row_weights[rows])
        # This adds block @ block.T in place, to the upper triangle alone, which is all that the factoring reads.
        normal = dsyrk(1.0, block.T, beta=1.0, c=normal, trans=True, overwrite_c=True)
    return cho_factor(normal, overwrite_a=True, check_finite=False)


def _backtrack(
    solution: Array, errors: Array, direction: Array, change: Array, loss: TubeLoss
) -> tuple[Array, Array, float]:
    """Halve the step while that helps. Returns the new solution, its errors and the share of the objective saved."""

    def objective(step: float) -> float:
        return float(((solution + step * direction)[:-1] ** 2).sum()) / 2 + loss.total(errors - step * change)

    before = least = objective(0.0)
    best_step = 0.0
    for step in 2 * 0.5 ** np.arange(MAX_HALVINGS):
        if (value := objective(step)) < least:
            least, best_step = value, step
        elif best_step:
            break
    return solution + best_step * direction, errors - best_step * change, (before - least) / (before or 1.0)


@dataclass(eq=False, repr=False)  # scikit-learn supplies the repr
class MultiOutputSVR(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """MSVR with a Gaussian kernel, plus a linear one. `penalty` is C and `width` is the Gaussian's δ.

    With up to `rank` rows the solution is exact. With more, the kernel is spanned by `rank` of them, so that a fit
    costs rows * rank² in place of rows³.
    """

    penalty: float = 1.0
    width: float = 1.0
    epsilon: float = 0.1
    linear_beyond: float = np.inf
    linear_kernel: bool = True
    rank: int = 600
    tol: float = 1e-4
    random_state: int | None = 0

    def fit(self, x: Array, y: Array) -> Self:
        """Fit to `x`, (rows, inputs), and `y`, (rows,) or (rows, outputs)."""
        x, y = validate_data(self, x, y, dtype=np.float64, multi_output=True, y_numeric=True)
        if not (min(self.penalty, self.width, self.linear_beyond, self.rank) > 0 and self.epsilon >= 0):
            raise ValueError("penalty, width, linear_beyond and rank must be above 0, and epsilon at least 0")
        kernel = NystroemFeatures(x[sample_rows(len(x), self.rank, self.random_state)], self.width, self.linear_kernel)
        loss = TubeLoss(self.penalty, self.epsilon, self.linear_beyond)
        solution = solve_msvr(kernel(x), y.reshape(len(y), -1).astype(float), loss, self.tol)
        self.model_ = kernel.model(solution[:-1], solution[-1])
        self.output_shape_ = y.shape[1:]
        return self

    def predict(self, x: Array) -> Array:
        """Predict (rows,) or (rows, outputs), like the `y` of `fit`."""
        check_is_fitted(self)
        x = validate_data(self, x, dtype=np.float64, reset=False)
        return self.model_.predict(x).reshape(len(x), *self.output_shape_)
