"""The search for the simulated mill's best settings, by which advice is scored."""

import itertools
from collections.abc import Callable, Mapping

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Slab
from platevision.core.profiles import ADDITION, HEIGHT, PLATEAU, RAMP, PassLimits, ProfiledPass

Settings = Mapping[ProfiledPass, Array]  # each (..., 4)

REACHES = (0.3, 0.2, 0.13, 0.09, 0.05, 0.025)  # of each setting's range
_NEIGHBOURS = np.array(list(itertools.product((-1, 0, 1), repeat=4)))


def least_settings(loss_of: Callable[[Settings], Array], own: Settings, limits: PassLimits, slab: Slab) -> Settings:
    """The settings of least loss that `limits` allow around `own`, on ever finer grids, for each pass in turn."""
    best = {**own, **{name: sum(each.box(own[name]), np.zeros(4)) / 2 for name, each in limits.items()}}
    for reach, (name, each) in itertools.product(REACHES, limits.items()):
        low, high = each.box(own[name])
        steps = _NEIGHBOURS * (high - low)
        # A longer plateau does much the same as a longer ramp, and so does more addition as more height.
        steps[:, [RAMP, HEIGHT]] -= steps[:, [PLATEAU, ADDITION]] * [2.0, 0.7]
        grid = np.clip(best[name] + reach * steps, low, high)
        grid[:, HEIGHT] = np.clip(grid[:, HEIGHT], -each.max_slope * grid[:, RAMP], each.max_slope * grid[:, RAMP])
        grid = np.unique(np.vstack([own[name], grid[each.allows(grid, own[name], slab.span_mm(name))]]), axis=0)
        best[name] = grid[loss_of(best | {name: grid}).argmin()]
    return best
