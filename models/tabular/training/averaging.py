"""Weighted averages of models (stacking). On few rows, an average errs less than the model that happened to win."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls

from platevision.core.arrays import Array

PRIOR_ROWS = 5.0  # the strength of the pull towards the prior weights, against the number of validation rows
MIN_WEIGHT = 0.05  # a lighter member only makes the saved model larger and slower


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Fitted estimators, and each one's weight for each target, (estimators, targets). A target's weights sum to 1."""

    estimators: list[Any]
    weights: Array

    def predict(self, x: Array) -> Array:
        """Predict (rows, targets) from (rows, columns)."""
        return weighted([estimator.predict(x).reshape(len(x), -1) for estimator in self.estimators], self.weights)


def weighted(predictions: list[Array], weights: Array) -> Array:
    """Average predictions, each (rows, targets), with `weights` of shape (predictions, targets)."""
    return np.asarray((np.array(predictions) * weights[:, None]).sum(axis=0))


def stacking_weights(errors: Array, prior: Array) -> Array:
    """Find the weights, (models, targets), with the least squared validation `errors`, (models, rows, targets).

    Weights are not negative and sum to 1. Where the rows are too few to tell, a ridge penalty draws them towards
    `prior`, (models,).
    """
    models, rows, targets = errors.shape
    weights = np.empty((models, targets))
    for target in range(targets):
        own = errors[:, :, target].T
        own = own / (np.linalg.norm(own, axis=0).min() or 1.0)
        # The last equation asks for a sum of 1. Falling short of it scales all the weights alike.
        system = np.vstack([own, np.diag(np.sqrt(PRIOR_ROWS / (rows * prior))), np.ones(models)])
        found = nnls(system, np.append(np.zeros(rows + models), 1.0))[0]
        found[found < MIN_WEIGHT * found.sum()] = 0
        weights[:, target] = found / found.sum()
    return weights
