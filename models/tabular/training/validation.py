"""Cross-validation within the training rows."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.base import clone

from platevision.core.arrays import Array
from platevision.models.metrics import mse
from platevision.models.tabular.training.kernels import KernelFeatures, some_rows
from platevision.models.tabular.training.projections import Projection
from platevision.models.tabular.training.svr import TubeLoss, apply_solution, solve_tube

MAX_RUN_ROWS = 10
FEW_ROWS = 600  # below this, five folds; else four
SEARCH_RANK = 250
SEARCH_FIT_ROWS = 2400
SEARCH_JUDGED_ROWS = 600
SEARCH_TOL = 2e-3
WIDTHS_REMEMBERED = 3

Fold = tuple[Array, Array]  # the rows to fit to, and the rows to judge by


def folds(count: int, enough_judged: int = 1500) -> list[Fold]:
    """Folds until `enough_judged` rows are judged, so that a long table needs only one.

    Neighbouring rows are often alike, so they are dealt to the folds in short runs.
    """
    fold_count = min(count, 5 if count < FEW_ROWS else 4)
    fold_of_row = np.arange(count) // int(np.clip(count // 100, 1, MAX_RUN_ROWS)) % fold_count
    needed = min(fold_count, -(-enough_judged * fold_count // count))
    return [(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(needed)]


def search_folds(count: int) -> list[Fold]:
    """Folds small enough to be fitted a hundred times."""
    return [
        (fit[some_rows(len(fit), SEARCH_FIT_ROWS)], judged[some_rows(len(judged), SEARCH_FIT_ROWS)])
        for fit, judged in folds(count, SEARCH_JUDGED_ROWS)
    ]


class SvrJudge:
    """The cross-validated error of a projection followed by an SVR, for one SVR setting after another."""

    def __init__(self, projection: Projection, x: Array, y: Array) -> None:
        self._folds = []
        for fit, judged in search_folds(len(x)):
            # The projection sees the targets, so each fold needs its own.
            project = clone(projection).fit(x[fit], y[fit]).transform
            self._folds.append(_SvrFold(project(x[fit]), y[fit], project(x[judged]), y[judged]))

    def error(self, width: float, loss: TubeLoss) -> float:
        return float(np.mean([fold.error(width, loss) for fold in self._folds]))


@dataclass
class _SvrFold:
    x: Array
    y: Array
    judged_x: Array
    judged_y: Array
    # For the latest widths: the features of both sets of rows, and the last solution, to start the next from.
    recent: dict[float, tuple[Array, Array, Array | None]] = field(default_factory=dict)

    def error(self, width: float, loss: TubeLoss) -> float:
        if width not in self.recent:
            kernel = KernelFeatures(self.x[some_rows(len(self.x), SEARCH_RANK)], width)
            self.recent[width] = kernel(self.x), kernel(self.judged_x), None
        features, judged_features, start = self.recent.pop(width)
        solution = solve_tube(features, self.y, loss, SEARCH_TOL, start)
        self.recent[width] = features, judged_features, solution
        if len(self.recent) > WIDTHS_REMEMBERED:
            del self.recent[next(iter(self.recent))]
        return mse(self.judged_y, apply_solution(judged_features, solution))
