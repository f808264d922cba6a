"""The grid search for one part's model: an SVR or an MLP, on standardised values."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline

from platevision.core.arrays import Array
from platevision.models.metrics import mse
from platevision.models.oxygen.training.mlp import BATCH_ROWS, Mlp
from platevision.models.tabular.training.model_selection import fit_clone
from platevision.models.tabular.training.projections import Projection, SlopeMetric
from platevision.models.tabular.training.svr import MultiOutputSVR, TubeLoss
from platevision.models.tabular.training.validation import Fold, SvrValidator, search_folds

Family = Literal["best", "svr", "mlp"]
GridPoint = tuple[int, ...]  # an index on each axis

# Each grid's axes, and the published values on them, where the search starts.
SVR_AXES = (
    (0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000),  # C
    (0.18, 0.35, 0.71, 1.4, 2.8, 5.6, 11),  # kernel width, in units of the rows' RMS radius
    (0.003, 0.03, 0.1, 0.3),  # ε
)
PUBLISHED_SVR = ((0.1, 0.3, 1), (0.71,), (0.03, 0.1, 0.3))  # 0.71 is scikit-learn's default width
MLP_AXES = ((3, 10, 30, 90), (0.003, 0.03, 0.1, 0.3, 1, 3))  # hidden neurons, and the weights' penalty
PUBLISHED_MLP = ((10, 30, 90), (0.03, 0.1, 0.3))

LINEAR_BEYOND = 0.3  # the SVR's loss is a straight line from here, so a mistyped heat has little influence
SVR_RANK = 500
MLP_EPOCHS, MLP_STEPS, MLP_TRIAL_STEPS = 300, 1500, 150  # the most epochs; Adam's steps in a full fit, and in a trial
MLP_TRIAL_MARGIN = 1.15  # a network this much worse than the SVR after a short trial is not trained in full
MIN_GAIN = 0.003  # the share of the error that a step on the grid must save
MIN_SEARCH_ROWS = 8


def search_part(x: Array, y: Array, family: Family, widen: bool, seed: int | None) -> Any:
    """Grid-search a model for `x`, (rows, inputs), and `y`, (rows,), by cross-validation, and return it unfitted.

    `widen` lets the search leave the published grids. With too few rows, the model is the mean.
    """
    if len(x) < MIN_SEARCH_ROWS:
        return DummyRegressor()
    svr, svr_error = (None, np.inf) if family == "mlp" else _search_svr(x, y[:, None], widen, seed)
    if family == "svr":
        return svr
    splits = search_folds(len(x))
    settings, trial_error = _search_mlp(x, y, splits[0], widen, seed)
    mlp = _mlp(settings, len(x), MLP_STEPS, seed)
    if svr is None:
        return mlp
    svr_first_error = _error(svr, x, y, splits[:1])
    if trial_error > MLP_TRIAL_MARGIN * svr_first_error:
        return svr
    errors = [_error(mlp, x, y, splits[:1])]
    if errors[0] > svr_first_error:  # the other folds would take seconds, and seldom give it a clear lead
        return svr
    errors += [_error(mlp, x, y, [fold]) for fold in splits[1:]]
    return mlp if np.mean(errors) < svr_error else svr


def describe_model(model: Any) -> str:
    """Name a part's model and its settings, for the report."""
    if isinstance(model, DummyRegressor):
        return "mean"
    if isinstance(model, Mlp):
        return f"MLP: {model.neurons} neurons, alpha {model.alpha:g}"
    projection, svr = model
    metric = ", slope metric" if isinstance(projection, SlopeMetric) else ""
    return f"SVR: C {svr.penalty:g}, width {svr.width:g}, epsilon {svr.epsilon:g}{metric}"


def hill_climb(
    axes: Sequence[Sequence[float]], first: Sequence[Sequence[float]], cost: Callable[..., float], widen: bool
) -> tuple[list[float], float]:
    """Minimise `cost` on a grid: try every mix of the `first` values, then, with `widen`, climb from the best.

    Returns a value for each axis, and their cost. A step may raise or lower the first two axes together, since a wider
    kernel needs a larger C to bend as much.
    """

    def values(point: GridPoint) -> list[float]:
        return [axis[index] for axis, index in zip(axes, point, strict=True)]

    @cache
    def cost_of(point: GridPoint) -> float:
        inside = all(0 <= index < len(axis) for axis, index in zip(axes, point, strict=True))
        return cost(*values(point)) if inside else np.inf

    indices = [[axis.index(value) for value in some] for axis, some in zip(axes, first, strict=True)]
    best = min(itertools.product(*indices), key=cost_of)
    steps = np.eye(len(axes), dtype=int)
    steps = np.vstack([2 * steps[0] + steps[1], steps])
    while widen:
        neighbours = (tuple((best + sign * step).tolist()) for sign in (1, -1) for step in steps)
        better = next((point for point in neighbours if cost_of(point) < (1 - MIN_GAIN) * cost_of(best)), None)
        if better is None:
            break
        best = better
    return values(best), cost_of(best)


def _search_svr(x: Array, y: Array, widen: bool, seed: int | None) -> tuple[Any, float]:
    """The best SVR, unfitted, and its validation error. `widen` searches again behind a SlopeMetric, from the best."""
    found = []
    first: Sequence[Sequence[float]] = PUBLISHED_SVR
    for projection in [Projection(), SlopeMetric()] if widen else [Projection()]:
        validator = SvrValidator(projection, x, y)

        def cost(penalty: float, width: float, epsilon: float, validator: SvrValidator = validator) -> float:
            return validator.error(width, TubeLoss(penalty, epsilon, LINEAR_BEYOND))

        (penalty, width, epsilon), error = hill_climb(SVR_AXES, first, cost, widen)
        svr = MultiOutputSVR(penalty, width, epsilon, LINEAR_BEYOND, rank=SVR_RANK, tol=1e-3, random_state=seed)
        found.append((make_pipeline(projection, svr), error))
        first = [[penalty], [width], [epsilon]]
    return min(found, key=lambda pair: pair[1])


def _search_mlp(x: Array, y: Array, fold: Fold, widen: bool, seed: int | None) -> tuple[list[float], float]:
    """The best number of neurons and penalty, and their error, from short trials on one fold."""

    def cost(*settings: float) -> float:
        return _error(_mlp(settings, len(fold[0]), MLP_TRIAL_STEPS, seed), x, y, [fold])

    return hill_climb(MLP_AXES, PUBLISHED_MLP, cost, widen)


def _mlp(settings: Sequence[float], rows: int, steps: int, seed: int | None) -> Mlp:
    neurons, alpha = settings
    epochs = int(np.clip(steps // math.ceil(rows / BATCH_ROWS), 1, MLP_EPOCHS))
    return Mlp(int(neurons), alpha, epochs, seed)


def _error(model: Any, x: Array, y: Array, splits: list[Fold]) -> float:
    errors = [mse(y[rows], fit_clone(model, x[train], y[train]).predict(x[rows])) for train, rows in splits]
    return float(np.mean(errors))
