"""Finding, for many slabs at once, the allowed settings of least cost. The work for each slab is fixed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.profiles import ADDITION, HEIGHT, PLATEAU, RAMP, ROUNDING_MM, AdditionMeaning, Limits, per_setting
from platevision.models.plan_view.batches import Batch

STEPS_PER_MM = per_setting(lengths=1, thicknesses=100)  # settings are given to 1 mm and to 0.01 mm
ROUNDS = 6
CANDIDATES = 32
ELITE = 6

# The same draws serve every slab, so an answer does not depend on the rest of the batch.
_RNG = np.random.default_rng(0)
_SPREAD_OUT = (np.array([_RNG.permutation(CANDIDATES) for _ in range(4)]).T + 0.5) / CANDIDATES
_MIXES = _RNG.normal(0, ELITE**-0.5, (ROUNDS - 1, CANDIDATES, ELITE))
_JITTERS = _RNG.normal(0, 1, (ROUNDS - 1, CANDIDATES, 4)) * np.geomspace(0.15, 0.02, ROUNDS - 1)[:, None, None]


@dataclass(frozen=True, eq=False)
class AllowedRegion:
    """Where each slab's settings may lie. The arrays are (slabs, 1, ...), to broadcast over candidates."""

    own: Array
    low: Array
    high: Array
    half_span_mm: Array
    max_slope: float
    addition: AdditionMeaning
    range_mm: Array  # (4,): how far each setting may range, whatever the mill's own
    least_mm: Array  # (4,): a setting that is not 0 but under this would come back looking like a slip of the unit

    @classmethod
    def within(cls, all_limits: Sequence[Limits], batch: Batch, least_mm: Array | float = 0.0) -> Self:
        """The settings that meet all these limits, around each slab's own."""
        own, ranges_mm = batch.settings[:, None], np.array([limits.ranges_mm() for limits in all_limits])
        boxes = np.array([limits.box(own) for limits in all_limits])
        bounds = boxes[:, 0].max(axis=0), boxes[:, 1].min(axis=0), batch.span_mm[:, None] / 2
        range_mm = ranges_mm[:, 1].min(axis=0) - ranges_mm[:, 0].max(axis=0)
        max_slope = min(limits.max_slope for limits in all_limits)
        return cls(own, *bounds, max_slope, all_limits[-1].addition, range_mm, np.asarray(least_mm))

    def nearest(self, settings: Array) -> tuple[Array, Array]:
        """Rounded settings close to `settings`, (slabs, candidates, 4), and whether each lies in the region."""
        settings = np.minimum(np.maximum(rounded(settings), self.low), self.high)
        plateau, ramp, height = settings[..., PLATEAU], settings[..., RAMP], settings[..., HEIGHT]
        np.minimum(ramp, np.floor(self.half_span_mm - plateau), out=ramp)
        tallest = np.floor(self.max_slope * ramp * STEPS_PER_MM[HEIGHT] + ROUNDING_MM) / STEPS_PER_MM[HEIGHT]
        added = settings[..., ADDITION] if self.addition == "added_at_ends" else 0.0  # the ramp rises by both
        np.minimum(np.maximum(height, -tallest - added), tallest - added, out=height)
        settings[np.abs(settings) < self.least_mm] = 0
        inside = (settings >= self.low - ROUNDING_MM) & (settings <= self.high + ROUNDING_MM)
        return settings, np.asarray(inside.all(axis=-1))


def rounded(settings: Array) -> Array:
    """Settings, (..., 4), with lengths rounded to 1 mm and thicknesses to 0.01 mm."""
    return np.asarray(np.rint(settings * STEPS_PER_MM) / STEPS_PER_MM)


def least_cost(cost: Callable[[Array], Array], region: AllowedRegion) -> Array:
    """The best settings found, (slabs, 1, 4). `cost` takes (slabs, candidates, 4).

    A cross-entropy search: each round draws around the best so far, with the spread of the few best.
    """
    span, slabs = region.high - region.low, np.arange(len(region.own))[:, None]
    elite, elite_costs = region.own[:, :0], np.empty((len(slabs), 0))
    proposals = np.concatenate([region.own, region.low + span * _SPREAD_OUT], axis=1)
    for done in range(ROUNDS):
        if done:
            proposals = elite[:, :1] + _MIXES[done - 1] @ (elite - elite[:, :1]) + span * _JITTERS[done - 1]
        candidates, inside = region.nearest(proposals)
        costs = np.concatenate([elite_costs, np.where(inside, cost(candidates), np.inf)], axis=1)
        best = costs.argsort(axis=1, kind="stable")[:, :ELITE]
        elite, elite_costs = np.concatenate([elite, candidates], axis=1)[slabs, best], costs[slabs, best]
    return elite[:, :1]
