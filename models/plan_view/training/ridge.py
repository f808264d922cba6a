"""Weighted ridge regression.

scikit-learn's RidgeCV finds the same, but importing it takes longer than learning from a few hundred pieces.
"""

import numpy as np

from platevision.core.arrays import Array
from platevision.models.scaling import Scaling

PENALTIES = np.logspace(-4, 3, 8)


def ridge(inputs: Array, targets: Array, trust: Array | None = None) -> tuple[Array, Array]:
    """Weights and bias on the raw inputs, under the penalty with the least leave-one-out error.

    `inputs` is (rows, inputs), `targets` is (rows, outputs), and `trust`, (rows,), weighs each row's squared error.
    """
    scaling, trust = Scaling.standard(inputs), np.ones(len(inputs)) if trust is None else trust
    x, shares, roots = scaling.transform(inputs), trust / trust.sum(), np.sqrt(trust)[:, None]
    mean_x, mean_y = shares @ x, shares @ targets
    x, y = roots * (x - mean_x), roots * (targets - mean_y)
    # One decomposition gives every penalty's fit, and each row's leverage on its own prediction.
    left, sizes, right = np.linalg.svd(x, full_matrices=False)
    rotated = left.T @ y

    def leave_one_out_error(penalty: float) -> float:
        kept = sizes**2 / (sizes**2 + penalty)
        leverages = shares + left**2 @ kept
        return float((((y - (left * kept) @ rotated) / (1 - leverages)[:, None]) ** 2).mean())

    weights = (right.T * sizes / (sizes**2 + min(PENALTIES, key=leave_one_out_error))) @ rotated
    raw_weights = weights / scaling.scale[:, None]
    return raw_weights, mean_y - mean_x @ weights - scaling.mean @ raw_weights
