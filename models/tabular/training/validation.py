"""Cross-validation within the training rows."""

import math
from dataclasses import dataclass, field

import numpy as np
from sklearn.base import clone

from platevision.core.arrays import Array
from platevision.models.metrics import mse
from platevision.models.tabular.training.kernels import NystroemFeatures, sample_rows
from platevision.models.tabular.training.projections import Projection
from platevision.models.tabular.training.svr import TubeLoss, apply_solution, solve_msvr

MAX_RUN_ROWS = 10
FEW_ROWS = 600  # a shorter table gets five folds
SEARCH_RANK = 250
SEARCH_FIT_ROWS = 2400
SEARCH_VALIDATED_ROWS = 400
SEARCH_TOL = 2e-3
CACHED_WIDTHS = 3

Fold = tuple[Array, Array]  # row numbers: the training rows, and the validation rows


def folds(count: int, min_validated: int = 1200, long_table_folds: int = 4) -> list[Fold]:
    """Split `count` rows for k-fold cross-validation, with only as many folds as validate `min_validated` rows.

    A long table thus needs only one. Neighbouring rows are often alike, so they are dealt to the folds in short runs.
    """
    fold_count = min(count, 5 if count < FEW_ROWS else long_table_folds)
    fold_of_row = np.arange(count) // int(np.clip(count // 100, 1, MAX_RUN_ROWS)) % fold_count
    needed = min(fold_count, math.ceil(min_validated * fold_count / count))
    return [(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(needed)]


def search_folds(count: int) -> list[Fold]:
    """Split as `folds` does, but subsample, so that a search can fit each fold a hundred times."""
    return [
        (train[sample_rows(len(train), SEARCH_FIT_ROWS)], validation[sample_rows(len(validation), SEARCH_FIT_ROWS)])
        for train, validation in folds(count, SEARCH_VALIDATED_ROWS)
    ]


class SvrValidator:
    """Cross-validates a projection followed by an SVR, for one SVR setting after another, with warm starts."""

    def __init__(self, projection: Projection, x: Array, y: Array) -> None:
        self._folds = []
        for train, validation in search_folds(len(x)):
            # The projection sees the targets, so each fold needs its own.
            project = clone(projection).fit(x[train], y[train]).transform
            self._folds.append(_SvrFold(project(x[train]), y[train], project(x[validation]), y[validation]))

    def error(self, width: float, loss: TubeLoss) -> float:
        """The mean squared validation error for this kernel width and loss, averaged over the folds."""
        return float(np.mean([fold.error(width, loss) for fold in self._folds]))


@dataclass
class _SvrFold:
    x: Array
    y: Array
    validation_x: Array
    validation_y: Array
    # For the latest widths: the features of both sets of rows, and the last solution, to start the next from.
    recent: dict[float, tuple[Array, Array, Array | None]] = field(default_factory=dict)

    def error(self, width: float, loss: TubeLoss) -> float:
        if width not in self.recent:
            kernel = NystroemFeatures(self.x[sample_rows(len(self.x), SEARCH_RANK)], width)
            self.recent[width] = kernel(self.x), kernel(self.validation_x), None
        features, validation_features, start = self.recent.pop(width)
        solution = solve_msvr(features, self.y, loss, SEARCH_TOL, start)
        self.recent[width] = features, validation_features, solution
        if len(self.recent) > CACHED_WIDTHS:
            del self.recent[next(iter(self.recent))]
        return mse(self.validation_y, apply_solution(validation_features, solution))
