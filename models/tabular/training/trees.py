"""Extremely randomised trees. They need no tuning, and catch the steps that set-up tables leave in plant data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesRegressor

from platevision.core.arrays import Array
from platevision.models.tabular.training.validation import FEW_ROWS

MAX_DEPTH, MAX_LEAVES = 20, 1500
MIN_TREES, MAX_TREES = 8, 80  # for one target
# The trees of all the targets together, and the inputs tried at a split. A short table can afford more of both.
LONG_TABLE_BUDGET, SHORT_TABLE_BUDGET = (80, 20), (200, 400)


@dataclass(eq=False, repr=False)  # scikit-learn supplies the repr
class Forests(BaseEstimator):  # type: ignore[misc]
    """A forest for each target, since splits that several targets share suit none of them well."""

    trees: int
    inputs_tried: int
    random_state: int = 0

    @classmethod
    def sized_for(cls, x: Array, y: Array, seed: int) -> Self:
        """Unfitted forests that take a few seconds at most on `x`, (rows, inputs), and `y`, (rows, targets)."""
        total, tried = SHORT_TABLE_BUDGET if len(x) < FEW_ROWS else LONG_TABLE_BUDGET
        return cls(int(np.clip(total // y.shape[1], MIN_TREES, MAX_TREES)), min(tried, x.shape[1]), seed % 2**32)

    def fit(self, x: Array, y: Array) -> Self:
        """Fit to `x`, (rows, inputs), and `y`, (rows,) or (rows, targets)."""
        limits = {"max_depth": MAX_DEPTH, "max_leaf_nodes": MAX_LEAVES, "max_features": self.inputs_tried}
        self.n_features_in_ = x.shape[1]
        self.forests_ = [
            ExtraTreesRegressor(self.trees, random_state=self.random_state, **limits).fit(x, target)
            for target in y.reshape(len(y), -1).T
        ]
        return self

    def predict(self, x: Array) -> Array:
        """Predict (rows, targets)."""
        return np.column_stack([forest.predict(x) for forest in self.forests_])
