"""Whether a piece is like those that a model learned from."""

from collections.abc import Mapping

import numpy as np

from platevision.core.arrays import Array

# A value may lie past the end of the history's range by these two together.
SHARE_OF_RANGE = 0.1
SHARE_OF_VALUE = 0.03

Ranges = Mapping[str, tuple[float, float]]


def with_slack(low: Array, high: Array) -> tuple[Array, Array]:
    slack = SHARE_OF_RANGE * (high - low)
    # On a wide range, such as 8 to 80 mm, a tenth of it would be a long way down from the low end.
    return low - np.where(low > 0, np.minimum(slack, 0.2 * low), slack), high + slack


def unfamiliar(columns: Mapping[str, Array], ranges: Ranges) -> list[str]:
    """For each piece, the first of its values that lies outside `ranges`, in words; empty if none does."""
    names, values = list(columns), np.column_stack(list(columns.values()))
    low, high = np.array([ranges[name] for name in names]).T
    floor, ceiling = with_slack(low, high)
    inside = (values >= floor - SHARE_OF_VALUE * np.abs(low)) & (values <= ceiling + SHARE_OF_VALUE * np.abs(high))
    reasons = [""] * len(values)
    for row in np.flatnonzero(~inside.all(axis=1)):
        at = inside[row].argmin()
        reasons[row] = f"{names[at]} is {values[row, at]:.4g}, but history holds {low[at]:.4g} to {high[at]:.4g}"
    return reasons
