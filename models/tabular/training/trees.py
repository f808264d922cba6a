"""Extremely randomised trees. They need no tuning, and catch the steps that set-up tables leave in plant data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import ExtraTreeRegressor

from platevision.core.arrays import Array
from platevision.models.tabular.training.validation import FEW_ROWS

MAX_DEPTH, MAX_LEAVES = 20, 1500
MIN_TREES, MAX_TREES = 8, 80  # for one target
# The trees of all the targets together, and the inputs tried at a split. A short table can afford more of both.
LONG_TABLE_BUDGET, SHORT_TABLE_BUDGET = (80, 20), (200, 400)


@dataclass(eq=False, repr=False)  # scikit-learn supplies the repr
class Forests(BaseEstimator):  # type: ignore[misc]
    """A forest for each target, since splits that several targets share suit none of them well.

    Each is the forest of scikit-learn's ExtraTreesRegressor, which takes twice as long on a short table. The targets
    numbered in `skipped` get no trees, and are predicted as 0.
    """

    trees: int
    inputs_tried: int
    random_state: int = 0
    skipped: tuple[int, ...] = ()

    @classmethod
    def sized_for(cls, x: Array, y: Array, seed: int) -> Self:
        """Unfitted forests that take a few seconds at most on `x`, (rows, inputs), and `y`, (rows, targets)."""
        total, tried = SHORT_TABLE_BUDGET if len(x) < FEW_ROWS else LONG_TABLE_BUDGET
        return cls(int(np.clip(total // y.shape[1], MIN_TREES, MAX_TREES)), min(tried, x.shape[1]), seed % 2**32)

    def fit(self, x: Array, y: Array) -> Self:
        """Fit to `x`, (rows, inputs), and `y`, (rows,) or (rows, targets)."""
        limits = {"max_depth": MAX_DEPTH, "max_leaf_nodes": MAX_LEAVES, "max_features": self.inputs_tried}
        seeds = np.random.RandomState(self.random_state).randint(np.iinfo(np.int32).max, size=self.trees)
        self.n_features_in_, x = x.shape[1], x.astype(np.float32)

        def forest(target: Array) -> list[ExtraTreeRegressor]:
            return [ExtraTreeRegressor(random_state=seed, **limits).fit(x, target, check_input=False) for seed in seeds]

        targets = enumerate(y.reshape(len(y), -1).T)
        self.forests_ = [[] if index in self.skipped else forest(target) for index, target in targets]
        return self

    def predict(self, x: Array) -> Array:
        """Predict (rows, targets)."""
        x, sums = x.astype(np.float32), np.zeros((len(self.forests_), len(x)))
        for total, forest in zip(sums, self.forests_, strict=True):
            for tree in forest:
                total += tree.predict(x, check_input=False)
        return sums.T / self.trees
