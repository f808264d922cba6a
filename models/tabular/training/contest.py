"""Candidates compete on validation within the training rows, and are then scored once on the held-out rows."""

import itertools
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.models.metrics import rmse
from platevision.models.tabular.training.cleaning import Scaling, choose_sigmas, pauta_distances
from platevision.models.tabular.training.dataset import Choices, Dataset
from platevision.models.tabular.training.validation import folds

MEAN, LINEAR, TREES, AVERAGE = "Mean", "Linear", "Trees", "Average"
TREE_COUNT, MAX_DEPTH, MAX_LEAVES, MAX_FEATURES_TRIED = 80, 20, 1500, 30
MAX_AVERAGED = 3
INTERRUPTED = "Training interrupted by user"
RIDGE_PENALTIES = np.logspace(-4, 4, 17)
MIN_KEPT_ROWS = 12
SKILL_STANDARD_ERRORS = 2.0
MIN_SKILL = 0.02  # the share of the mean's squared error that a model must save

Progress = Callable[[str, float], None]
# Takes standardised training rows, and gives an unfitted estimator with its settings chosen.
Tuner = Callable[[Array, Array], Any]


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    estimators: list[Any]  # fitted to the training rows; the entry predicts their mean
    validated: Array  # standardised predictions for the validation rows
    validation_error: float  # RMSE, in standard deviations of the targets
    predicted: Array  # for the held-out rows, in the user's units
    seconds: float  # to tune and to fit
    members: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Contest:
    data: Dataset
    sigmas: float
    kept: Array  # numbers of the training rows that are no outliers
    scaling: Scaling
    judged_y: Array  # the validation rows' standardised targets
    entries: list[Entry]
    winner: Entry

    @property
    def truth(self) -> Array:
        return np.asarray(self.data.y[self.data.held_out])

    def entry(self, name: str) -> Entry:
        return next(entry for entry in self.entries if entry.name == name)

    def unskilled_targets(self) -> list[str]:
        """Those on which the winner does not beat the mean on held-out rows, or does so only by chance.

        A few dozen held-out rows prove little alone, so the validation rows help to rule out chance.
        """
        mean, winner, scaling = self.entry(MEAN), self.winner, self.scaling
        # A wild true value would drown the others, so it counts as the most extreme one in training.
        training = self.data.y[self.kept]
        truth = np.clip(self.truth, training.min(axis=0), training.max(axis=0))
        mean_errors = ((mean.predicted - truth) / scaling.target_scale) ** 2
        gains = mean_errors - ((winner.predicted - truth) / scaling.target_scale) ** 2
        pooled = np.vstack([gains, (mean.validated - self.judged_y) ** 2 - (winner.validated - self.judged_y) ** 2])
        is_no_chance = pooled.mean(axis=0) > SKILL_STANDARD_ERRORS * pooled.std(axis=0) / np.sqrt(len(pooled))
        skilled = is_no_chance & (gains.mean(axis=0) > MIN_SKILL * mean_errors.mean(axis=0))
        return [name for name, has_skill in zip(self.data.targets, skilled, strict=True) if not has_skill]


def hold_contest(data: Dataset, tuners: Mapping[str, Tuner], choices: Choices, progress: Progress) -> Contest:
    baselines: dict[str, Tuner] = {MEAN: lambda x, y: DummyRegressor(), LINEAR: lambda x, y: RidgeCV(RIDGE_PENALTIES)}
    tuners = {**baselines, **tuners, TREES: lambda x, y: _trees(x.shape[1], choices.seed)}
    if choices.model and choices.model.casefold() not in map(str.casefold, [*tuners, AVERAGE]):
        raise InputError(f"--model {choices.model}: is none of {', '.join([*tuners, AVERAGE])}")
    progress("Looking for outliers", 0.05)
    training = np.flatnonzero(~data.held_out)
    sigmas = choices.sigmas or choose_sigmas(data.x[training], data.y[training])
    kept = training[pauta_distances(data.x[training], data.y[training]) <= sigmas]
    if len(kept) < MIN_KEPT_ROWS:
        raise InputError(f"{data.path}: only {len(kept)} rows lie within {sigmas:g} deviations; raise --sigmas")
    scaling = Scaling.fit(data.x[kept], data.y[kept])
    x, y = scaling.standardise(data.x[kept], data.y[kept])
    held_out_x = scaling.inputs.standardise(data.x[data.held_out])
    splits = folds(len(x))
    judged_y = np.concatenate([y[judged] for _, judged in splits])

    entries = []
    for position, (name, tune) in enumerate(tuners.items()):
        progress(f"Training {name}", 0.1 + 0.75 * max(position - len(baselines), 0) / (len(tuners) - len(baselines)))
        start = time.perf_counter()
        model = fitted(tune(x, y), x, y)
        seconds = time.perf_counter() - start
        validated = np.concatenate([predict([fitted(model, x[fit], y[fit])], x[judged]) for fit, judged in splits])
        predicted = scaling.in_target_units(model.predict(held_out_x))
        entries.append(Entry(name, [model], validated, rmse(judged_y, validated), predicted, seconds))
    entries.append(_best_average(entries, judged_y))
    allowed = [entry for entry in entries if (choices.model or entry.name).casefold() == entry.name.casefold()]
    winner = min(allowed, key=lambda entry: entry.validation_error)
    return Contest(data, sigmas, kept, scaling, judged_y, entries, winner)


def fitted(estimator: Any, x: Array, y: Array) -> Any:
    """A fresh copy, fitted. A network's budget of steps is deliberate, so running out of it is no news."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # scikit-learn's network swallows Ctrl-C, and only warns that it is half trained.
        warnings.filterwarnings("error", INTERRUPTED)
        try:
            return clone(estimator).fit(x, y[:, 0] if y.shape[1:] == (1,) else y)
        except UserWarning as warning:
            raise KeyboardInterrupt if str(warning).startswith(INTERRUPTED) else warning from None


def predict(estimators: list[Any], x: Array) -> Array:
    """Their mean prediction, of shape (rows, outputs)."""
    return np.asarray(np.mean([estimator.predict(x).reshape(len(x), -1) for estimator in estimators], axis=0))


def _trees(inputs: int, seed: int) -> ExtraTreesRegressor:
    """Extremely randomised trees need no tuning, and catch the steps that set-up tables leave in plant data."""
    tried = min(-(-inputs // 2), MAX_FEATURES_TRIED)
    return ExtraTreesRegressor(
        TREE_COUNT, max_depth=MAX_DEPTH, max_features=tried, max_leaf_nodes=MAX_LEAVES, random_state=seed % 2**32
    )


def _best_average(entries: list[Entry], judged_y: Array) -> Entry:
    """The best entry, averaged with the one or two that help it most: models that err differently do well together."""

    def average(members: tuple[Entry, ...]) -> Entry:
        validated = np.mean([member.validated for member in members], axis=0)
        return Entry(
            AVERAGE,
            [member.estimators[0] for member in members],
            validated,
            rmse(judged_y, validated),
            np.mean([member.predicted for member in members], axis=0),
            sum(member.seconds for member in members),
            tuple(member.name for member in members),
        )

    best, *others = sorted((entry for entry in entries if entry.name != MEAN), key=lambda entry: entry.validation_error)
    teams = ((best, *helpers) for size in range(1, MAX_AVERAGED) for helpers in itertools.combinations(others, size))
    return min(map(average, teams), key=lambda entry: entry.validation_error)
