"""Whether a piece is like those that a model learned from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.core.profiles import SETTING_COLUMNS
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.plausibility import has_least_size

# A value may lie past the end of the history's range by these two together.
SHARE_OF_RANGE = 0.1
SHARE_OF_VALUE = 0.03

Ranges = Mapping[str, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Its methods give, for each piece, the first thing that is unfamiliar about it in words; empty if nothing is."""

    ranges: Ranges
    # A range that starts near 0 also holds its setting given in cm. So each setting must be 0, or at least this.
    least_settings_mm: Array

    def of_slabs(self, batch: Batch) -> list[str]:
        """By the slab's sizes and its settings."""
        reasons = _outside(batch.slab_and_setting_columns(), self.ranges)
        for row, column in np.argwhere((batch.settings != 0) & (np.abs(batch.settings) < self.least_settings_mm)):
            name, value = SETTING_COLUMNS[batch.profiled_pass][column], batch.settings[row, column]
            reasons[row] = reasons[row] or f"{name} is {value:.3g}, far less than is usual in history; is it in mm?"
        return reasons

    def of_roughed(self, batch: Batch, intermediate_mm: Array) -> list[str]:
        """By the slab's sizes, its intermediate thickness and its intermediate contours, (pieces, 2, 101)."""
        return _outside(batch.slab_columns() | batch.roughed_columns(intermediate_mm), self.ranges)


def ranges_of(columns: Mapping[str, Array]) -> dict[str, tuple[float, float]]:
    """The least and the greatest value of each column."""
    return {name: (float(values.min()), float(values.max())) for name, values in columns.items()}


def least_settings_mm(batch: Batch) -> list[float]:
    """For each setting of a history that has a least size, a third of its 5th percentile in size, zeros aside."""
    sizes_mm = (np.abs(setting[setting != 0]) for setting in (batch.settings * has_least_size(batch)).T)
    return [float(np.quantile(each, 0.05)) / 3 if each.size else 0.0 for each in sizes_mm]


def _with_slack(low: Array, high: Array) -> tuple[Array, Array]:
    slack = SHARE_OF_RANGE * (high - low)
    # On a wide range, such as 8 to 80 mm, a tenth of it would be a long way down from the low end.
    return low - np.where(low > 0, np.minimum(slack, 0.2 * low), slack), high + slack


def _outside(columns: Mapping[str, Array], ranges: Ranges) -> list[str]:
    names, values = list(columns), np.column_stack(list(columns.values()))
    low, high = np.array([ranges[name] for name in names]).T
    floor, ceiling = _with_slack(low, high)
    inside = (values >= floor - SHARE_OF_VALUE * np.abs(low)) & (values <= ceiling + SHARE_OF_VALUE * np.abs(high))
    reasons = [""] * len(values)
    for row in np.flatnonzero(~inside.all(axis=1)):
        at = inside[row].argmin()
        reasons[row] = f"{names[at]} is {values[row, at]:.4g}, but history holds {low[at]:.4g} to {high[at]:.4g}"
    return reasons
