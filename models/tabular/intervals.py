"""Prediction intervals, and the rounding of predictions to what they can tell."""

from statistics import NormalDist

import numpy as np

from platevision.core.arrays import Array

COVERAGE = 0.9
_SIGMAS = NormalDist().inv_cdf((1 + COVERAGE) / 2)


def bound_names(targets: list[str]) -> list[str]:
    """Name the intervals' bounds: the low and then the high of each target."""
    return [f"{target}_{side}" for target in targets for side in ("low", "high")]


def bounds(predicted: Array, half_widths: Array, extra_std: Array, floors: Array) -> Array:
    """The intervals round `predicted`, (rows, targets), as (rows, 2 x targets) in the order of `bound_names`.

    `half_widths`, (targets,), suit a complete row, and `extra_std`, (rows, targets), is what its gaps add to the
    error. No bound is below its target's value in `floors`.
    """
    reach = np.hypot(half_widths, _SIGMAS * extra_std)
    return np.stack([np.maximum(predicted - reach, floors), predicted + reach], axis=2).reshape(len(predicted), -1)


def rounded(values: Array, half_widths: Array) -> Array:
    """Round each column of (rows, columns) to the second digit of its half-width: to 10 for ±430, 0.01 for ±0.85."""
    decimals = 1 - np.floor(np.log10(half_widths))
    # Only whole powers of ten are exact, so that 0.3 does not come out as 0.30000000000000004.
    up, down = 10 ** np.maximum(decimals, 0), 10 ** np.maximum(-decimals, 0)
    return np.asarray(np.rint(values * up / down) * down / up + 0.0)
