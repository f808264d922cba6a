"""Telling faults in the training rows from rare but real values."""

from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.models.scaling import Scaling
from platevision.models.tabular.inputs import FAULT_SPANS
from platevision.models.tabular.training.cleaning import MAX_SAMPLE_ROWS, Preprocessing
from platevision.models.tabular.training.kernels import fit_kernel_ridge, sample_rows
from platevision.models.tabular.training.validation import folds

PAUTA_SIGMAS = 3.0
PAUTA_PASSES = 3
TARGET_FAULT_SPANS = 1.0  # nearer than an input's limit, since a wrong target does more harm
SPANS_TOWARDS_ZERO = 0.5  # no long tail lies that way, but a dead sensor and a lost digit do
# How many distinct values on one side of a column may be faults. More are a product of their own.
FEW_VALUES, FEW_SHARE_OF_ROWS, MAX_SHARE_OF_VALUES = 4, 0.02, 1 / 6
MIN_KEPT_SHARE = 0.6
CHANCE_STANDARD_ERRORS = 3.0
MIN_LOSS = 0.02  # as a share of the least squared error


class OutlierRule(NamedTuple):
    """What training leaves out: rows beyond `sigmas` standard deviations (Pauta's rule), and isolated values."""

    sigmas: float = np.inf
    isolated: bool = True

    def apply(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Clean `x`, (rows, inputs), and `y`, (rows, targets). Returns `x` with gaps for faults, and the rows' flags.

        A flag is true for a row that is kept. A faulty input costs only its cell, and a faulty target its row.
        """
        kept = pauta_distances(x, y) <= self.sigmas if np.isfinite(self.sigmas) else np.ones(len(x), dtype=bool)
        if not self.isolated:
            return x, kept
        kept &= ~isolated_values(y, TARGET_FAULT_SPANS).any(axis=1)
        return np.where(isolated_values(x, FAULT_SPANS), np.nan, x), kept


# In order of preference. The second saves a rare product whose set-point looks like a code for "no reading".
RULES = (OutlierRule(), OutlierRule(isolated=False), *map(OutlierRule, (10.0, 5.0, PAUTA_SIGMAS)))


def isolated_values(values: Array, spans: float) -> Array:
    """Flag the few values of each column of (rows, columns) that lie over `spans` times its span beyond all others.

    These are typing errors, and codes such as -9999. A long tail has no such gap, however far it reaches.
    """
    isolated = np.zeros(values.shape, dtype=bool)
    for index, column in enumerate(values.T):
        present = column[~np.isnan(column)]
        distinct = np.unique(present)
        few = max(FEW_VALUES, FEW_SHARE_OF_ROWS * len(present))
        if count := int(min(few, MAX_SHARE_OF_VALUES * len(distinct))):
            core = [*np.percentile(present, [25, 75], method="nearest"), distinct[count], distinct[-1 - count]]
            low, high = _reach(distinct, min(core), max(core), spans)
            isolated[:, index] = (column < low) | (column > high)
    return isolated


def _reach(rising: Array, low: float, high: float, spans: float) -> tuple[float, float]:
    """Widen the range from `low` to `high` over the sorted values, until only wide gaps lie beyond it."""
    while True:
        below, above = (high - low) * np.where([low > 0, high < 0], SPANS_TOWARDS_ZERO, spans)
        near = rising[(rising >= low - below) & (rising <= high + above)]
        if (near[0], near[-1]) == (low, high):
            return low, high
        low, high = near[0], near[-1]


def pauta_distances(x: Array, y: Array) -> Array:
    """Each row's largest absolute z-score over inputs and targets, (rows,), for the Pauta (three-sigma) rule.

    Mean and deviation are taken again without the values beyond 3 deviations, which would otherwise mask each other.
    Columns that mostly hold one value, such as flags and rare additions, have no such scale and are skipped.
    """
    values = np.hstack([x, y])
    values = values[:, ~np.isnan(values).all(axis=0)]
    lower, upper = np.nanpercentile(values, [25, 75], axis=0)
    values = inliers = values[:, upper > lower]
    for _ in range(PAUTA_PASSES):
        distances = np.abs(Scaling.standard(inliers, constant_within=0).transform(values))
        inliers = np.where(distances > PAUTA_SIGMAS, np.nan, values)
    return np.asarray(np.nan_to_num(distances).max(axis=1, initial=0))


def choose_rule(x: Array, y: Array) -> OutlierRule:
    """Choose the first of RULES that cross-validation does not prove worse than another."""
    rows = sample_rows(len(x), MAX_SAMPLE_ROWS)
    distinct: dict[bytes, tuple[OutlierRule, Array, Array]] = {}  # rules that leave out the same need only one trial
    for rule in RULES:
        cleaned, kept = (each[rows] for each in rule.apply(x, y))
        if kept.mean() >= MIN_KEPT_SHARE:
            distinct.setdefault(kept.tobytes() + np.isnan(cleaned[kept]).tobytes(), (rule, cleaned, kept))
    rules = [rule for rule, _, _ in distinct.values()]
    trials = [(cleaned, kept) for _, cleaned, kept in distinct.values()]
    if len(rules) == 1:
        return rules[0]
    y = y[rows]
    residuals = np.array([_validation_residuals(*trial, y) for trial in trials])
    _, kept = trials[0]
    errors = ((residuals / Scaling.standard(y[kept], constant_within=0).scale) ** 2).mean(axis=2)
    # Faulty targets must not decide, so skip the rows that no rule's model comes near.
    return rules[first_not_worse(errors[:, errors.min(axis=0) < PAUTA_SIGMAS**2])]


def first_not_worse(errors: Array) -> int:
    """The first row of squared errors, (rules, rows), that exceeds the best by little, or by no more than chance."""
    best = errors[errors.sum(axis=1).argmin()]
    losses = errors - best
    by_chance = CHANCE_STANDARD_ERRORS * losses.std(axis=1) / np.sqrt(len(best))
    return int(np.argmax(losses.mean(axis=1) <= np.maximum(by_chance, MIN_LOSS * best.mean())))


def _validation_residuals(x: Array, kept: Array, y: Array) -> Array:
    """Cross-validated residuals, (rows, targets), of kernel ridge regression trained on the `kept` rows alone."""
    preprocessing, predicted = Preprocessing.fit(x[kept], y[kept]), np.empty_like(y)
    inputs, targets = preprocessing.standardise(x, y)
    for train, validation in folds(len(x), min_validated=len(x), long_table_folds=2):
        model = fit_kernel_ridge(inputs[train[kept[train]]], targets[train[kept[train]]])
        predicted[validation] = model.predict(inputs[validation])
    return np.asarray(preprocessing.targets.inverse_transform(predicted) - y)
