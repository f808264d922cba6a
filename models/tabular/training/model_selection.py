"""Model selection: candidates and baselines are cross-validated and averaged, then scored once on held-out rows."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import RidgeCV

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.models.metrics import rmse
from platevision.models.tabular.training.averaging import Ensemble, stacking_weights, weighted
from platevision.models.tabular.training.cleaning import Preprocessing
from platevision.models.tabular.training.dataset import Dataset, TrainingOptions
from platevision.models.tabular.training.interval_sizing import half_width
from platevision.models.tabular.training.outliers import TARGET_FAULT_SPANS, OutlierRule, choose_rule, isolated_values
from platevision.models.tabular.training.trees import Forests
from platevision.models.tabular.training.validation import folds

MEAN, LINEAR, TREES, AVERAGE = "Mean", "Linear", "Trees", "Average"
LINEAR_PENALTIES = np.logspace(-4, 4, 17)
MIN_KEPT_ROWS = 12
SKILL_STANDARD_ERRORS = 2.0
MIN_SKILL = 0.02  # the share of the mean's squared error that a model must save
MIN_COMPLETE_ROWS = 30
MIN_HALF_WIDTH = 1e-6  # in standard deviations of the target

ProgressCallback = Callable[[str, float], None]  # takes the step's name, and the share of all work done
# Takes standardised training rows, and gives an unfitted estimator with its settings chosen.
Tuner = Callable[[Array, Array], Any]


@dataclass(frozen=True, eq=False)
class Candidate:
    """One model in the comparison, with its cross-validated and held-out predictions, each (rows, targets)."""

    name: str
    model: Ensemble  # fitted to the training rows; all but the average have one member
    cv_predicted: Array  # standardised predictions for the validation rows
    validation_error: float  # RMSE, in standard deviations of the targets
    predicted: Array  # for the held-out rows, in the user's units
    seconds: float  # to tune and to fit
    members: tuple[str, ...] = ()  # the candidates that an average is made of

    @property
    def estimator(self) -> Any:
        """The fitted estimator of a candidate that is no average."""
        (estimator,) = self.model.estimators
        return estimator


@dataclass(frozen=True, eq=False)
class ModelSelection:
    """The result of model selection: the data and its preprocessing, every candidate, and the one chosen."""

    data: Dataset
    outlier_rule: OutlierRule
    kept: Array  # numbers of the training rows that are not outliers
    kept_x: Array  # their inputs, with gaps in place of faults
    preprocessing: Preprocessing
    validated: Array  # numbers of the validation rows
    candidates: list[Candidate]
    chosen: Candidate

    @property
    def truth(self) -> Array:
        """The held-out rows' targets, (rows, targets), in the user's units."""
        return np.asarray(self.data.y[self.data.held_out])

    @property
    def validation_y(self) -> Array:
        """The validation rows' standardised targets, (rows, targets)."""
        return self.preprocessing.targets.transform(self.data.y[self.validated])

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

    @cached_property
    def half_widths(self) -> Array:
        """Half the width of each target's interval for the chosen model, (targets,), in the user's units."""
        data, scale = self.data, self.preprocessing.targets.scale
        errors = np.full(data.y.shape, np.nan)
        errors[self.validated] = np.abs(self.chosen.cv_predicted - self.validation_y) * scale
        errors[data.held_out] = np.abs(self.chosen.predicted - self.truth)
        usable = ~np.isnan(errors[:, 0]) & ~(data.held_out & isolated_values(data.y, TARGET_FAULT_SPANS).any(axis=1))
        # A category that begins in the held-out rows was unknown to the scored model, but the saved one learns it.
        indicators = slice(len(data.layout.numbers), None)
        usable &= ~(data.x[:, indicators] > self.preprocessing.inputs.high[indicators]).any(axis=1)
        # Prediction widens the interval of a row with gaps, so they must not widen every row's.
        complete = usable & ~self.preprocessing.inputs.unusable(data.x).any(axis=1)
        rows = complete if complete.sum() >= MIN_COMPLETE_ROWS else usable
        widths = [half_width(each[rows & ~data.held_out], each[rows & data.held_out]) for each in errors.T]
        return np.asarray(np.maximum(widths, MIN_HALF_WIDTH * scale))


def select_model(
    data: Dataset, tuners: Mapping[str, Tuner], options: TrainingOptions, progress: ProgressCallback
) -> ModelSelection:
    """Remove outliers, fit the `tuners`' models and the baselines, and average them by their validation errors.

    The baselines are the mean, ridge regression and forests. The average is chosen, unless `options.model` names
    another. The held-out rows affect neither fitting nor weights.
    """
    baselines: dict[str, Tuner] = {MEAN: lambda x, y: DummyRegressor(), LINEAR: lambda x, y: RidgeCV(LINEAR_PENALTIES)}
    tuners = {**baselines, **tuners, TREES: lambda x, y: Forests.sized_for(x, y, options.seed)}
    if options.model and options.model.casefold() not in map(str.casefold, [*tuners, AVERAGE]):
        raise InputError(f"--model {options.model}: is none of {', '.join([*tuners, AVERAGE])}")
    progress("Looking for outliers", 0.05)
    training = np.flatnonzero(~data.held_out)
    x, y = data.x[training], data.y[training]
    rule = OutlierRule(options.sigmas, isolated=False) if options.sigmas else choose_rule(x, y)
    x, is_kept = rule.apply(x, y)
    if len(kept := training[is_kept]) < MIN_KEPT_ROWS:
        raise InputError(f"{data.path}: only {len(kept)} rows lie within {rule.sigmas:g} deviations; raise --sigmas")
    kept_x = x[is_kept]
    preprocessing = Preprocessing.fit(kept_x, data.y[kept])
    x, y = preprocessing.standardise(kept_x, data.y[kept])
    held_out_x = preprocessing.inputs.standardise(data.x[data.held_out])
    splits = folds(len(x))
    validated = np.concatenate([validation for _, validation in splits])

    candidates = []
    for position, (name, tune) in enumerate(tuners.items()):
        progress(f"Training {name}", 0.1 + 0.75 * max(position - len(baselines), 0) / (len(tuners) - len(baselines)))
        start = time.perf_counter()
        estimator = fit_clone(tune(x, y), x, y)
        seconds = time.perf_counter() - start
        by_fold = [fit_clone(estimator, x[train], y[train]).predict(x[validation]) for train, validation in splits]
        cv_predicted = np.concatenate(by_fold).reshape(-1, y.shape[1])
        model = Ensemble([estimator], np.ones((1, y.shape[1])))
        predicted = preprocessing.targets.inverse_transform(model.predict(held_out_x))
        candidates.append(Candidate(name, model, cv_predicted, rmse(y[validated], cv_predicted), predicted, seconds))
    candidates.append(_average([each for each in candidates if each.name != MEAN], y[validated]))
    chosen = next(each for each in candidates if each.name.casefold() == (options.model or AVERAGE).casefold())
    return ModelSelection(data, rule, kept, kept_x, preprocessing, kept[validated], candidates, chosen)


def fit_clone(estimator: Any, x: Array, y: Array) -> Any:
    """Fit a fresh copy of the estimator. A single target is given to it as (rows,)."""
    return clone(estimator).fit(x, y[:, 0] if y.shape[1:] == (1,) else y)


def _average(candidates: list[Candidate], validation_y: Array) -> Candidate:
    """Weight the candidates for each target, so that unlike errors partly cancel."""
    # The smooth models err alike, so all of them together start with no more weight than the trees.
    prior = np.array([0.5 if each.name == TREES else 0.5 / (len(candidates) - 1) for each in candidates])
    weights = stacking_weights(np.array([each.cv_predicted - validation_y for each in candidates]), prior)
    members = [each for each, own in zip(candidates, weights, strict=True) if own.any()]
    weights = weights[weights.any(axis=1)]
    cv_predicted = weighted([member.cv_predicted for member in members], weights)
    return Candidate(
        AVERAGE,
        Ensemble([member.estimator for member in members], weights),
        cv_predicted,
        rmse(validation_y, cv_predicted),
        weighted([member.predicted for member in members], weights),
        sum(member.seconds for member in members),
        tuple(member.name for member in members),
    )
