"""Weighted ridge regression."""

import numpy as np
from sklearn.linear_model import RidgeCV

from platevision.core.arrays import Array
from platevision.models.scaling import Scaling

PENALTIES = np.logspace(-4, 3, 8)


def ridge(inputs: Array, targets: Array, trust: Array | None = None) -> tuple[Array, Array]:
    """Weights and bias on the raw inputs, under the penalty with the least leave-one-out error."""
    scaling = Scaling.standard(inputs)
    fitted = RidgeCV(PENALTIES).fit(scaling.transform(inputs), targets, sample_weight=trust)
    weights = fitted.coef_.T / scaling.scale[:, None]
    return weights, fitted.intercept_ - scaling.mean @ weights
