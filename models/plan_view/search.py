"""Finding, for many slabs at once, the allowed settings of least cost. The work for each slab is fixed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.profiles import HEIGHT, PLATEAU, RAMP, ROUNDING_MM, Limits, per_setting
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.details import Support
from platevision.models.plan_view.familiarity import Familiarity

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
    half_width_mm: Array
    max_slope: float

    @classmethod
    def within(cls, all_limits: Sequence[Limits], batch: Batch) -> Self:
        own = batch.settings[:, None]
        boxes = np.array([limits.box(own) for limits in all_limits])
        slope = min(limits.max_slope for limits in all_limits)
        return cls(own, boxes[:, 0].max(axis=0), boxes[:, 1].min(axis=0), batch.plate_width_mm[:, None] / 2, slope)

    def narrowed(self, low: Array, high: Array) -> "AllowedRegion":
        low, high = np.maximum(self.low, low), np.minimum(self.high, high)
        return AllowedRegion(self.own, low, high, self.half_width_mm, self.max_slope)

    def nearest(self, settings: Array) -> tuple[Array, Array]:
        """Rounded settings close to `settings`, (slabs, candidates, 4), and whether each lies in the region."""
        settings = np.minimum(np.maximum(rounded(settings), self.low), self.high)
        plateau, ramp, height = settings[..., PLATEAU], settings[..., RAMP], settings[..., HEIGHT]
        np.minimum(ramp, np.floor(self.half_width_mm - plateau), out=ramp)
        tallest = np.floor(self.max_slope * ramp * STEPS_PER_MM[HEIGHT] + ROUNDING_MM) / STEPS_PER_MM[HEIGHT]
        np.clip(height, -tallest, tallest, out=height)
        inside = (settings >= self.low - ROUNDING_MM) & (settings <= self.high + ROUNDING_MM)
        return settings, np.asarray(inside.all(axis=-1))


class SupportedRegion:
    """The part of a region that history has explored."""

    def __init__(self, region: AllowedRegion, support: Support, familiarity: Familiarity) -> None:
        own, (seen_low, seen_high) = region.own, familiarity.settings_seen()
        self._familiarity = familiarity
        low = rounded(np.maximum(own - support.below_mm, seen_low))
        high = rounded(np.minimum(own + support.above_mm, seen_high))
        self.region = region.narrowed(
            np.where(support.varied, np.minimum(low, own), own), np.where(support.varied, np.maximum(high, own), own)
        )
        self._to_axes, self._from_axes = np.array(support.to_axes), np.array(support.from_axes)
        self._reach = np.array(support.axis_reach)

    def nearest(self, settings: Array) -> tuple[Array, Array]:
        along_axes = ((settings - self.region.own) @ self._to_axes).clip(-self._reach, self._reach)
        settings, inside = self.region.nearest(self.region.own + along_axes @ self._from_axes)
        if (too_small := self._familiarity.too_small(settings)).any():
            settings, inside = self.region.nearest(np.where(too_small, 0, settings))
        return settings, inside & ~self._familiarity.too_small(settings).any(axis=-1)


def rounded(settings: Array) -> Array:
    return np.asarray(np.rint(settings * STEPS_PER_MM) / STEPS_PER_MM)


def least_cost(cost: Callable[[Array], Array], supported: SupportedRegion) -> Array:
    """The best settings found, (slabs, 1, 4). `cost` takes (slabs, candidates, 4).

    A cross-entropy search: each round draws around the best so far, with the spread of the few best.
    """
    region = supported.region
    span, slabs = region.high - region.low, np.arange(len(region.own))[:, None]
    elite, elite_costs = region.own[:, :0], np.empty((len(slabs), 0))
    proposals = np.concatenate([region.own, region.low + span * _SPREAD_OUT], axis=1)
    for done in range(ROUNDS):
        if done:
            proposals = elite[:, :1] + _MIXES[done - 1] @ (elite - elite[:, :1]) + span * _JITTERS[done - 1]
        candidates, inside = supported.nearest(proposals)
        costs = np.concatenate([elite_costs, np.where(inside, cost(candidates), np.inf)], axis=1)
        best = costs.argsort(axis=1, kind="stable")[:, :ELITE]
        elite, elite_costs = np.concatenate([elite, candidates], axis=1)[slabs, best], costs[slabs, best]
    return elite[:, :1]
