"""The grid search for one part's model: an SVR or an MLP, on standardised values."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

from platevision.core.arrays import Array
from platevision.models.metrics import mse
from platevision.models.tabular.training.contest import fitted
from platevision.models.tabular.training.projections import Projection, SlopeMetric
from platevision.models.tabular.training.svr import MultiOutputSVR, TubeLoss
from platevision.models.tabular.training.validation import Fold, SvrJudge, search_folds

Family = Literal["best", "svr", "mlp"]
Cell = tuple[int, ...]  # a place in a grid

# Each grid's axes, and the published values on them, where the search starts.
SVR_AXES = (
    (0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000),  # C
    (0.18, 0.35, 0.71, 1.4, 2.8, 5.6, 11),  # kernel width, in units of the rows' spread
    (0.003, 0.03, 0.1, 0.3),  # ε
)
PUBLISHED_SVR = ((0.1, 0.3, 1), (0.71,), (0.03, 0.1, 0.3))  # 0.71 is scikit-learn's default width
MLP_AXES = ((3, 10, 30, 90), (0.003, 0.03, 0.1, 0.3, 1, 3))  # hidden neurons, and the weights' penalty
PUBLISHED_MLP = ((10, 30, 90), (0.03, 0.1, 0.3))

LINEAR_BEYOND = 0.3  # the SVR's loss is a straight line from here, so a mistyped heat pulls little
SVR_RANK = 500
MLP_LEARNING_RATE, MLP_EPOCHS, MLP_BATCH_ROWS = 0.01, 300, 200
MLP_PATIENCE_EPOCHS = 40  # Adam's first overshoot outlasts scikit-learn's 10 when an epoch is a single step
MLP_STEPS, MLP_TRIAL_STEPS = 1500, 150
MLP_TRIAL_MARGIN = 1.15  # a network this much worse than the SVR after a short trial is not trained in full
MIN_GAIN = 0.003
MIN_SEARCH_ROWS = 8


def search_part(x: Array, y: Array, family: Family, widen: bool, seed: int | None) -> Any:
    """The unfitted estimator with the least cross-validated error on these rows."""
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
    if trial_error > MLP_TRIAL_MARGIN * _error(svr, x, y, splits[:1]):
        return svr
    return mlp if _error(mlp, x, y, splits) < svr_error else svr


def describe_model(model: Any) -> str:
    if isinstance(model, DummyRegressor):
        return "mean"
    if isinstance(model, MLPRegressor):
        return f"MLP: {model.hidden_layer_sizes[0]} neurons, alpha {model.alpha:g}"
    projection, svr = model
    metric = ", slope metric" if isinstance(projection, SlopeMetric) else ""
    return f"SVR: C {svr.penalty:g}, width {svr.width:g}, epsilon {svr.epsilon:g}{metric}"


def climb(
    axes: Sequence[Sequence[float]], first: Sequence[Sequence[float]], cost: Callable[..., float], widen: bool
) -> tuple[list[float], float]:
    """Try every mix of the `first` values; then step to neighbouring cells while that gains. Returns values and cost.

    A step may raise or lower the first two axes together, since a wider kernel needs a larger C to bend as much.
    """

    def values(cell: Cell) -> list[float]:
        return [axis[index] for axis, index in zip(axes, cell, strict=True)]

    @cache
    def cost_of(cell: Cell) -> float:
        inside = all(0 <= index < len(axis) for axis, index in zip(axes, cell, strict=True))
        return cost(*values(cell)) if inside else np.inf

    indices = [[axis.index(value) for value in some] for axis, some in zip(axes, first, strict=True)]
    best = min(itertools.product(*indices), key=cost_of)
    steps = np.eye(len(axes), dtype=int)
    steps = np.vstack([2 * steps[0] + steps[1], steps])
    while widen:
        neighbours = (tuple((best + sign * step).tolist()) for sign in (1, -1) for step in steps)
        better = next((cell for cell in neighbours if cost_of(cell) < (1 - MIN_GAIN) * cost_of(best)), None)
        if better is None:
            break
        best = better
    return values(best), cost_of(best)


def _search_svr(x: Array, y: Array, widen: bool, seed: int | None) -> tuple[Any, float]:
    found = []
    first: Sequence[Sequence[float]] = PUBLISHED_SVR
    for projection in [Projection(), SlopeMetric()] if widen else [Projection()]:
        judge = SvrJudge(projection, x, y)

        def cost(penalty: float, width: float, epsilon: float, judge: SvrJudge = judge) -> float:
            return judge.error(width, TubeLoss(penalty, epsilon, LINEAR_BEYOND))

        (penalty, width, epsilon), error = climb(SVR_AXES, first, cost, widen)
        svr = MultiOutputSVR(penalty, width, epsilon, LINEAR_BEYOND, rank=SVR_RANK, tol=1e-3, random_state=seed)
        found.append((make_pipeline(projection, svr), error))
        first = [[penalty], [width], [epsilon]]
    return min(found, key=lambda pair: pair[1])


def _search_mlp(x: Array, y: Array, fold: Fold, widen: bool, seed: int | None) -> tuple[list[float], float]:
    def cost(*settings: float) -> float:
        return _error(_mlp(settings, len(fold[0]), MLP_TRIAL_STEPS, seed), x, y, [fold])

    return climb(MLP_AXES, PUBLISHED_MLP, cost, widen)


def _mlp(settings: Sequence[float], rows: int, steps: int, seed: int | None) -> MLPRegressor:
    neurons, alpha = settings
    epochs = int(np.clip(steps // -(-rows // MLP_BATCH_ROWS), 1, MLP_EPOCHS))
    return MLPRegressor(
        hidden_layer_sizes=(int(neurons),),
        alpha=alpha,
        learning_rate_init=MLP_LEARNING_RATE,
        max_iter=epochs,
        n_iter_no_change=MLP_PATIENCE_EPOCHS,
        random_state=seed,
    )


def _error(model: Any, x: Array, y: Array, splits: list[Fold]) -> float:
    return float(np.mean([mse(y[judged], fitted(model, x[fit], y[fit]).predict(x[judged])) for fit, judged in splits]))
