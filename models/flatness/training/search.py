"""Choosing the number of PLS components, and MSVR's settings by particle swarm."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline

from platevision.core.arrays import Array
from platevision.models.metrics import mse
from platevision.models.optimisers.swarm import ParticleSwarm
from platevision.models.tabular.training.contest import Tuner
from platevision.models.tabular.training.kernels import quick_fit
from platevision.models.tabular.training.projections import PlsScores, Projection, SlopeMetric
from platevision.models.tabular.training.svr import MultiOutputSVR, TubeLoss
from platevision.models.tabular.training.validation import SvrJudge, folds, search_folds

ComponentRule = Literal["validation", "q2", "variance"]

COMPONENT_COUNTS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36)
MIN_Q_SQUARED = 0.0975  # 1 - 0.95²: a component must cut the error by 5%
EXPLAINED_SHARE = 0.95
SWARM = ParticleSwarm(particles=7, iterations=7)
# Decimal logarithms of C, of δ in units of the rows' spread, and of ε for each standardised target.
LOW, START, HIGH = np.log10([[0.05, 0.15, 0.003], [10, 1.5, 0.05], [1e4, 10, 0.5]])
LONG_TABLE_ROWS = 6000
RANK, LONG_TABLE_RANK = 600, 1000


@dataclass
class FlatnessSearch:
    """The candidates' tuners, and what they saw on the way, for the report."""

    rule: ComponentRule
    seed: int
    fitness_curves: dict[str, list[float]] = field(default_factory=dict)

    def tuners(self) -> dict[str, Tuner]:
        return {
            "MSVR": lambda x, y: make_pipeline(Projection(), self._svr(len(x), penalty=1.0, width=1.0, epsilon=0.1)),
            "PSO-MSVR": lambda x, y: self._tune("PSO-MSVR", Projection(), x, y),
            "PLS-PSO-MSVR": lambda x, y: self._tune("PLS-PSO-MSVR", PlsScores(count_components(x, y, self.rule)), x, y),
            "Slope-PSO-MSVR": lambda x, y: self._tune("Slope-PSO-MSVR", SlopeMetric(), x, y),
        }

    def _tune(self, name: str, projection: Projection, x: Array, y: Array) -> Pipeline:
        judge = SvrJudge(projection, x, y)

        def settings(place: Array) -> tuple[float, float, float]:
            penalty, width, epsilon = 10**place
            return penalty, width, epsilon * np.sqrt(y.shape[1])

        def cost(place: Array) -> float:
            penalty, width, epsilon = settings(place)
            return judge.error(width, TubeLoss(penalty, epsilon))

        search = SWARM.minimise(cost, LOW, HIGH, np.random.default_rng(self.seed), START)
        self.fitness_curves[name] = search.costs
        return make_pipeline(projection, self._svr(len(x), *settings(search.best)))

    def _svr(self, rows: int, penalty: float, width: float, epsilon: float) -> MultiOutputSVR:
        rank = RANK if rows < LONG_TABLE_ROWS else LONG_TABLE_RANK
        return MultiOutputSVR(penalty, width, epsilon, rank=rank, random_state=self.seed)


def count_components(x: Array, y: Array, rule: ComponentRule) -> int:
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
    """Judge each count by the kind of model that will use it: a component may matter only through a curve."""
    counts = sorted({min(count, x.shape[1]) for count in COMPONENT_COUNTS})
    errors = np.zeros(len(counts))
    for fit, judged in search_folds(len(x)):
        scores = PlsScores(counts[-1]).fit(x[fit], y[fit]).transform
        own, other = scores(x[fit]), scores(x[judged])
        errors += [mse(y[judged], quick_fit(own[:, :count], y[fit]).predict(other[:, :count])) for count in counts]
    return counts[errors.argmin()]


def _by_q_squared(x: Array, y: Array) -> int:
    """Add components while Q² = 1 - PRESS(h) / SS(h - 1) is high enough."""
    rows = np.arange(len(x))
    fitted_errors = _linear_errors(x, y, rows, rows)
    predicted_errors = np.mean([_linear_errors(x, y, *fold) for fold in folds(len(x))], axis=0)
    is_useful = predicted_errors[1:] <= (1 - MIN_Q_SQUARED) * fitted_errors[:-1]
    return max(1, int(np.cumprod(is_useful).sum()))


def _linear_errors(x: Array, y: Array, fit: Array, judged: Array) -> Array:
    """The mean squared error of PLS regression with 0, 1, 2, ... components."""
    scores = PlsScores(COMPONENT_COUNTS[-1]).fit(x[fit], y[fit]).transform
    own, other, centred = scores(x[fit]), scores(x[judged]), y - y[fit].mean(axis=0)
    counts = range(min(COMPONENT_COUNTS[-1], x.shape[1]) + 1)
    predictions = (other[:, :count] @ np.linalg.lstsq(own[:, :count], centred[fit])[0] for count in counts)
    return np.array([mse(centred[judged], predicted) for predicted in predictions])
