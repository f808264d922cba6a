"""Model selection: candidates and baselines are compared by cross-validation, then scored once on held-out rows."""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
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
from platevision.models.tabular.training.cleaning import Preprocessing, choose_sigmas, pauta_distances
from platevision.models.tabular.training.dataset import Dataset, TrainingOptions
from platevision.models.tabular.training.validation import folds

MEAN, LINEAR, TREES, AVERAGE = "Mean", "Linear", "Trees", "Average"
TREE_COUNT, MAX_DEPTH, MAX_LEAVES, MAX_FEATURES_TRIED = 80, 20, 1500, 30
MAX_AVERAGED = 3
INTERRUPTED = "Training interrupted by user"
LINEAR_PENALTIES = np.logspace(-4, 4, 17)
MIN_KEPT_ROWS = 12
SKILL_STANDARD_ERRORS = 2.0
MIN_SKILL = 0.02  # the share of the mean's squared error that a model must save

ProgressCallback = Callable[[str, float], None]  # takes the step's name, and the share of all work done
# Takes standardised training rows, and gives an unfitted estimator with its settings chosen.
Tuner = Callable[[Array, Array], Any]

_validation_error = attrgetter("validation_error")


@dataclass(frozen=True, eq=False)
class Candidate:
    """One model in the comparison, with its cross-validated and held-out predictions, each (rows, targets)."""

    name: str
    estimators: list[Any]  # fitted to the training rows; the candidate predicts their mean
    cv_predicted: Array  # standardised predictions for the validation rows
    validation_error: float  # RMSE, in standard deviations of the targets
    predicted: Array  # for the held-out rows, in the user's units
    seconds: float  # to tune and to fit
    members: tuple[str, ...] = ()  # the candidates that an average is made of


@dataclass(frozen=True, eq=False)
class ModelSelection:
    """The result of model selection: the data and its preprocessing, every candidate, and the one chosen."""

    data: Dataset
    sigmas: float  # the outlier limit, in standard deviations
    kept: Array  # numbers of the training rows that are not outliers
    preprocessing: Preprocessing
    validation_y: Array  # the validation rows' standardised targets
    candidates: list[Candidate]
    chosen: Candidate

    @property
    def truth(self) -> Array:
        """The held-out rows' targets, (rows, targets), in the user's units."""
        return np.asarray(self.data.y[self.data.held_out])

    def candidate(self, name: str) -> Candidate:
        """Look up a candidate by name."""
        return next(candidate for candidate in self.candidates if candidate.name == name)

    def unskilled_targets(self) -> list[str]:
        """Name the targets on which the chosen model beats the mean on held-out rows by too little, or by chance.

        A few dozen held-out rows prove little alone, so the test of significance pools them with the validation rows.
        """
        mean, chosen, scale = self.candidate(MEAN), self.chosen, self.preprocessing.targets.scale
        # A gross outlier in the truth would outweigh the other rows, so clip it to the training range.
        training = self.data.y[self.kept]
        truth = np.clip(self.truth, training.min(axis=0), training.max(axis=0))
        mean_errors = ((mean.predicted - truth) / scale) ** 2
        gains = mean_errors - ((chosen.predicted - truth) / scale) ** 2
        cv_gains = (mean.cv_predicted - self.validation_y) ** 2 - (chosen.cv_predicted - self.validation_y) ** 2
        pooled = np.vstack([gains, cv_gains])
        is_significant = pooled.mean(axis=0) > SKILL_STANDARD_ERRORS * pooled.std(axis=0) / np.sqrt(len(pooled))
        skilled = is_significant & (gains.mean(axis=0) > MIN_SKILL * mean_errors.mean(axis=0))
        return [name for name, has_skill in zip(self.data.targets, skilled, strict=True) if not has_skill]


def select_model(
    data: Dataset, tuners: Mapping[str, Tuner], options: TrainingOptions, progress: ProgressCallback
) -> ModelSelection:
    """Remove outliers, fit the `tuners`' models and the baselines, and choose the one with the least validation error.

    The baselines are the mean, ridge regression and a forest; an average of the best models is a candidate too.
    `options.model` overrides the choice. The held-out rows affect neither fitting nor choice.
    """
    baselines: dict[str, Tuner] = {MEAN: lambda x, y: DummyRegressor(), LINEAR: lambda x, y: RidgeCV(LINEAR_PENALTIES)}
    tuners = {**baselines, **tuners, TREES: lambda x, y: _trees(x.shape[1], options.seed)}
    if options.model and options.model.casefold() not in map(str.casefold, [*tuners, AVERAGE]):
        raise InputError(f"--model {options.model}: is none of {', '.join([*tuners, AVERAGE])}")
    progress("Looking for outliers", 0.05)
    training = np.flatnonzero(~data.held_out)
    sigmas = options.sigmas or choose_sigmas(data.x[training], data.y[training])
    kept = training[pauta_distances(data.x[training], data.y[training]) <= sigmas]
    if len(kept) < MIN_KEPT_ROWS:
        raise InputError(f"{data.path}: only {len(kept)} rows lie within {sigmas:g} deviations; raise --sigmas")
    preprocessing = Preprocessing.fit(data.x[kept], data.y[kept])
    x, y = preprocessing.standardise(data.x[kept], data.y[kept])
    held_out_x = preprocessing.inputs.standardise(data.x[data.held_out])
    splits = folds(len(x))
    validation_y = np.concatenate([y[validation] for _, validation in splits])

    candidates = []
    for position, (name, tune) in enumerate(tuners.items()):
        progress(f"Training {name}", 0.1 + 0.75 * max(position - len(baselines), 0) / (len(tuners) - len(baselines)))
        start = time.perf_counter()
        model = fit_clone(tune(x, y), x, y)
        seconds = time.perf_counter() - start
        by_fold = [predict_mean([fit_clone(model, x[train], y[train])], x[validation]) for train, validation in splits]
        cv_predicted = np.concatenate(by_fold)
        predicted = preprocessing.targets.inverse_transform(predict_mean([model], held_out_x))
        candidates.append(Candidate(name, [model], cv_predicted, rmse(validation_y, cv_predicted), predicted, seconds))
    candidates.append(_best_average(candidates, validation_y))
    named = (each for each in candidates if options.model and each.name.casefold() == options.model.casefold())
    chosen = next(named, min(candidates, key=_validation_error))
    return ModelSelection(data, sigmas, kept, preprocessing, validation_y, candidates, chosen)


def fit_clone(estimator: Any, x: Array, y: Array) -> Any:
    """Fit a fresh copy of the estimator. A network's budget of steps is deliberate, so running out gives no warning."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # scikit-learn's network swallows Ctrl-C, and only warns that it is half trained.
        warnings.filterwarnings("error", INTERRUPTED)
        try:
            return clone(estimator).fit(x, y[:, 0] if y.shape[1:] == (1,) else y)
        except UserWarning as warning:
            raise KeyboardInterrupt if str(warning).startswith(INTERRUPTED) else warning from None


def predict_mean(estimators: list[Any], x: Array) -> Array:
    """Average the estimators' predictions. Returns (rows, outputs)."""
    return np.asarray(np.mean([estimator.predict(x).reshape(len(x), -1) for estimator in estimators], axis=0))


def _trees(inputs: int, seed: int) -> ExtraTreesRegressor:
    """Extremely randomised trees need no tuning, and catch the steps that set-up tables leave in plant data."""
    tried = min(math.ceil(inputs / 2), MAX_FEATURES_TRIED)
    return ExtraTreesRegressor(
        TREE_COUNT, max_depth=MAX_DEPTH, max_features=tried, max_leaf_nodes=MAX_LEAVES, random_state=seed % 2**32
    )


def _best_average(candidates: list[Candidate], validation_y: Array) -> Candidate:
    """Average the best candidate with the one or two that help it most, since unlike errors partly cancel."""

    def average(members: tuple[Candidate, ...]) -> Candidate:
        cv_predicted = np.mean([member.cv_predicted for member in members], axis=0)
        return Candidate(
            AVERAGE,
            [member.estimators[0] for member in members],
            cv_predicted,
            rmse(validation_y, cv_predicted),
            np.mean([member.predicted for member in members], axis=0),
            sum(member.seconds for member in members),
            tuple(member.name for member in members),
        )

    best, *others = sorted((each for each in candidates if each.name != MEAN), key=_validation_error)
    ensembles = ((best, *extra) for size in range(1, MAX_AVERAGED) for extra in itertools.combinations(others, size))
    return min(map(average, ensembles), key=_validation_error)
