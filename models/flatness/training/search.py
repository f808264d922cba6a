"""Choosing the number of PLS components, and MSVR's settings by particle swarm."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline

from platevision.core.arrays import Array
from platevision.models.metrics import mse
from platevision.models.optimisers.swarm import ParticleSwarm
from platevision.models.tabular.training.kernels import fit_kernel_ridge, sample_rows
from platevision.models.tabular.training.model_selection import Tuner
from platevision.models.tabular.training.projections import PlsScores, Projection, SlopeMetric
from platevision.models.tabular.training.svr import MultiOutputSVR, TubeLoss
from platevision.models.tabular.training.validation import SvrValidator, folds, search_folds

ComponentRule = Literal["validation", "q2", "variance"]

COMPONENT_COUNTS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36)
COUNTING_ROWS = 800  # enough to compare the counts
MIN_Q_SQUARED = 0.0975  # 1 - 0.95²: a component must cut the error by 5%
EXPLAINED_SHARE = 0.95
SWARM = ParticleSwarm(particles=6, iterations=5)
# Decimal logarithms of C, of δ in units of the rows' RMS radius, and of ε for each standardised target.
LOW, START, HIGH = np.log10([[0.05, 0.15, 0.003], [10, 1.5, 0.05], [1e4, 10, 0.5]])
LONG_TABLE_ROWS = 6000
RANK, LONG_TABLE_RANK = 600, 1000


@dataclass
class FlatnessSearch:
    """The hyperparameter searches for the MSVR candidates. It keeps each swarm's cost history, for the report."""

    rule: ComponentRule
    seed: int
    fitness_curves: dict[str, list[float]] = field(default_factory=dict)

    def tuners(self) -> dict[str, Tuner]:
        """A tuner for each MSVR candidate, by its name in the comparison."""
        return {
            "MSVR": lambda x, y: make_pipeline(Projection(), self._svr(len(x), penalty=1.0, width=1.0, epsilon=0.1)),
            "PSO-MSVR": lambda x, y: self._tune("PSO-MSVR", Projection(), x, y),
            "PLS-PSO-MSVR": lambda x, y: self._tune("PLS-PSO-MSVR", PlsScores(count_components(x, y, self.rule)), x, y),
            "Slope-PSO-MSVR": lambda x, y: self._tune("Slope-PSO-MSVR", SlopeMetric(), x, y),
        }

    def _tune(self, name: str, projection: Projection, x: Array, y: Array) -> Pipeline:
        validator = SvrValidator(projection, x, y)

        def settings(position: Array) -> tuple[float, float, float]:
            penalty, width, epsilon = 10**position
            return penalty, width, epsilon * np.sqrt(y.shape[1])

        def cost(position: Array) -> float:
            penalty, width, epsilon = settings(position)
            return validator.error(width, TubeLoss(penalty, epsilon))

        search = SWARM.minimise(cost, LOW, HIGH, np.random.default_rng(self.seed), START)
        self.fitness_curves[name] = search.costs
        return make_pipeline(projection, self._svr(len(x), *settings(search.best)))

    def _svr(self, rows: int, penalty: float, width: float, epsilon: float) -> MultiOutputSVR:
        rank = RANK if rows < LONG_TABLE_ROWS else LONG_TABLE_RANK
        return MultiOutputSVR(penalty, width, epsilon, rank=rank, random_state=self.seed)


def count_components(x: Array, y: Array, rule: ComponentRule) -> int:
    """Choose the number of PLS components for standardised `x`, (rows, inputs), and `y`, (rows, targets).

    The rules are: the least validation error of a kernel model, Q² of at least 0.0975 for each component, or 95% of the
    inputs' variance explained.
    """
    if rule == "variance":
        shares = explained_shares(x, y)
        return min(int(np.searchsorted(shares, EXPLAINED_SHARE)) + 1, len(shares))
    return _by_q_squared(x, y) if rule == "q2" else _by_kernel_validation(x, y)


def explained_shares(x: Array, y: Array) -> Array:
    """The share of the inputs' variance that the first 1, 2, ... components explain."""
    scores = PlsScores(COMPONENT_COUNTS[-1]).fit_transform(x, y)
    explained = ((np.linalg.qr(scores)[0].T @ (x - x.mean(axis=0))) ** 2).sum(axis=1)
    return np.asarray(explained.cumsum() / (len(x) * x.var(axis=0).sum() or 1.0))


def _by_kernel_validation(x: Array, y: Array) -> int:
    """Validate each count with a kernel model, like the one to follow: a component may matter only through a curve."""
    counts = sorted({min(count, x.shape[1]) for count in COMPONENT_COUNTS})
    errors = np.zeros(len(counts))
    for train, validation in search_folds(len(x)):
        scores = PlsScores(counts[-1]).fit(x[train], y[train]).transform(x)
        sample = train[sample_rows(len(train), COUNTING_ROWS)]
        for index, count in enumerate(counts):
            model = fit_kernel_ridge(scores[sample, :count], y[sample])
            errors[index] += mse(y[validation], model.predict(scores[validation, :count]))
    return counts[errors.argmin()]


def _by_q_squared(x: Array, y: Array) -> int:
    """Add components while Q² = 1 - PRESS(h) / SS(h - 1) is high enough."""
    rows = np.arange(len(x))
    fitted_errors = _linear_errors(x, y, rows, rows)
    predicted_errors = np.mean([_linear_errors(x, y, *fold) for fold in folds(len(x))], axis=0)
    is_useful = predicted_errors[1:] <= (1 - MIN_Q_SQUARED) * fitted_errors[:-1]
    return max(1, int(np.cumprod(is_useful).sum()))


def _linear_errors(x: Array, y: Array, train: Array, validation: Array) -> Array:
    """The mean squared error of PLS regression with 0, 1, 2, ... components."""
    scores, centred = PlsScores(COMPONENT_COUNTS[-1]).fit(x[train], y[train]).transform(x), y - y[train].mean(axis=0)
    subsets = (scores[:, :count] for count in range(min(COMPONENT_COUNTS[-1], x.shape[1]) + 1))
    predictions = (subset[validation] @ np.linalg.lstsq(subset[train], centred[train])[0] for subset in subsets)
    return np.array([mse(centred[validation], predicted) for predicted in predictions])
