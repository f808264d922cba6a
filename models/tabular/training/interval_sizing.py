"""Sizing prediction intervals from errors on rows that a model was not fitted to (conformal prediction)."""

import math

import numpy as np
from scipy.special import bdtr

from platevision.core.arrays import Array
from platevision.models.tabular.intervals import COVERAGE

DRIFT_CHANCE = 0.02


def half_width(validation_errors: Array, held_out_errors: Array) -> float:
    """The error that COVERAGE of new rows stay within, from one target's absolute errors, each (rows,).

    A few dozen held-out rows size it badly, so the validation rows count too. But if more held-out rows then fall
    outside than chance explains, the plant has drifted, and only they show what to expect of later rows.
    """
    pooled = _conformal_quantile(np.concatenate([validation_errors, held_out_errors]))
    has_drifted = bdtr((held_out_errors <= pooled).sum(), len(held_out_errors), COVERAGE) < DRIFT_CHANCE
    return _conformal_quantile(held_out_errors) if has_drifted else pooled


def _conformal_quantile(errors: Array) -> float:
    rank = min(math.ceil(COVERAGE * (len(errors) + 1)), len(errors))
    return float(np.sort(errors)[rank - 1])
