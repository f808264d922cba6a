"""How far history explored the settings, beyond what the mill's table does anyway."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from platevision.core.arrays import Array
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.details import Support
from platevision.models.plan_view.training.ridge import PENALTIES

LEAST_CHANGE_MM = np.array([5, 10, 0.12, 0.04])  # smaller departures from the table are rounding
LEAST_CHANGED_PIECES = 12
LEAST_STEPS = 4  # fewer distinct values show no rounding: they may be one product and its trials
ROUNDING_SHARE = 0.6  # of a step
STRETCH = 1.5  # recommendations may go this many times as far as history did
SAMPLE_PIECES = 4000


def find_support(batch: Batch) -> Support:
    sizes = np.column_stack([batch.slabs, batch.plate_width_mm, batch.leverage])
    smooth = np.column_stack([np.ones(len(batch)), sizes / sizes.mean(axis=0), np.log(sizes)])
    changes = batch.settings - smooth @ np.linalg.lstsq(smooth, batch.settings, rcond=1e-6)[0]
    varied = np.array(
        [_varied(sizes, *each) for each in zip(batch.settings.T, changes.T, LEAST_CHANGE_MM, strict=True)]
    )
    changes *= varied

    # The few most extreme pieces are not enough to learn from.
    tail = min(0.005, LEAST_CHANGED_PIECES / len(batch))
    below_mm, above_mm = STRETCH * np.abs(np.quantile(changes, [tail, 1 - tail], axis=0))
    units_mm = np.where(varied, changes.std(axis=0), 1)
    axes = np.linalg.eigh(np.cov(changes / units_mm, rowvar=False))[1]
    reach = STRETCH * np.quantile(np.abs(changes / units_mm @ axes), 1 - tail, axis=0)
    return Support(
        varied=varied.tolist(),
        below_mm=below_mm.tolist(),
        above_mm=above_mm.tolist(),
        to_axes=(axes / units_mm[:, None]).tolist(),
        from_axes=(axes.T * units_mm).tolist(),
        axis_reach=reach.tolist(),
    )


def _varied(sizes: Array, setting: Array, off_formula: Array, least_change_mm: float) -> bool:
    """Whether enough pieces lie above, or below, all that a mill's table might be: formula, classes or a blend."""
    rows = slice(None, None, 1 + len(setting) // SAMPLE_PIECES)
    sizes, setting, departures = sizes[rows], setting[rows], [off_formula[rows]]
    # Any model misplaces a few pieces at the borders of classes, and a few more in a longer history.
    enough = max(LEAST_CHANGED_PIECES, np.sqrt(len(setting)))
    # A table that rounds to coarse steps departs from its own formula by up to half a step.
    if len(steps_mm := np.diff(np.unique(setting))) >= LEAST_STEPS:
        least_change_mm = max(least_change_mm, ROUNDING_SHARE * steps_mm.min())
    tables = (
        DecisionTreeRegressor(random_state=0),
        make_pipeline(StandardScaler(), PolynomialFeatures(2), RidgeCV(PENALTIES)),
        ExtraTreesRegressor(10, max_leaf_nodes=200, random_state=0),
    )
    for table in tables:
        departures.append(setting - cross_val_predict(table, sizes, setting, cv=KFold(5, shuffle=True, random_state=0)))
        beyond_mm = np.maximum(np.min(departures, axis=0), -np.max(departures, axis=0))
        if (beyond_mm > least_change_mm).sum() < enough:
            return False
    return True
