"""How the simulated mill shapes a plate's sides. The figures are plausible, but fitted to no real mill.

The sides are the ends of broadsiding, so they follow from the same passes as the ends, with the stock turned by a
quarter: its strips run across the plate, from the tail's to the head's. Broadsiding then leaves a tongue on each side,
which is a barrel, and lengthwise passes leave ears, which flare the ends into a spool. Extra thickness rolled into a
strip in the last sizing pass is flattened in broadsiding, and most of it comes out as width.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Slab
from platevision.core.profiles import PLATEAU, RAMP, AdditionMeaning, per_setting, ramp_rise_mm
from platevision.simulator.deformation import FROM_SIDE, RIPPLES, STRIP_POSITIONS, Steel, Stock
from platevision.simulator.deformation import broadsiding_pass as pass_across_strips
from platevision.simulator.deformation import lengthwise_pass as pass_along_strips
from platevision.simulator.passes import RolledPass, Stocks, lanes_from_strips
from platevision.simulator.search import Settings

BARREL, FLARE = 1.1, 1.35  # factors on the spread that makes each: an end is freer to spread than a side
FLARE_THICKNESSES = 2.5  # how far in from an end the flare reaches, in slab thicknesses

# Standard deviations between like slabs.
WIDTH_MISS_MM = 4.0  # of the mean width from the plan
AREA_MISS = 0.004  # of the plate's area from the plan, through the slab's weight and the plate's thickness
CAMBER_MM_AT_20_M = 6.0
TAPER_MM, RIPPLE_MM = 1.0, 0.8  # of a slab that was cast or heated unevenly

# Each profile moves some steel the other way, too.
EDGE_SPREAD_SHARE = 0.4  # of the broadsiding profile's steel, which goes to width where the body holds it back
HELD_BACK_THICKNESSES = 2.5  # the body does so from about this far in from an end, in slab thicknesses
CORNER_FLOW_SHARE = 0.4  # of the sizing profile's steel, which goes to length at the corners
CORNER_THICKNESSES = 1.5  # how far in from a side a corner reaches

_STATIONS_FROM_STRIPS = lanes_from_strips(1.0)  # as many as lanes, from the first strip to the last


@dataclass(frozen=True, eq=False)
class SideLuck:
    """What sets a plate's sides and sizes apart from those of a like slab, as standard normal values, (..., SIZE)."""

    SIZE: ClassVar[int] = 4 + len(RIPPLES)
    values: Array

    @property
    def width_miss_mm(self) -> Array:
        return WIDTH_MISS_MM * self.values[..., 0]

    @property
    def area_share(self) -> Array:
        """The plate's area over the plan's."""
        return 1 + AREA_MISS * self.values[..., 1]

    def camber_mm(self, length_mm: float) -> Array:
        """The same bend gives a longer piece more camber."""
        return CAMBER_MM_AT_20_M * self.values[..., 2] * (length_mm / 20_000) ** 2

    @property
    def uneven_mm(self) -> Array:
        """The extra width of each strip, (..., STRIPS), as on the finished plate."""
        return np.asarray(
            TAPER_MM * self.values[..., 3:4] * STRIP_POSITIONS + RIPPLE_MM * self.values[..., 4:] @ RIPPLES
        )


@dataclass(frozen=True, eq=False)
class Sides:
    """A piece's sides after each of its passes. The mill aims at the finished plate's mean width."""

    strips_mm: list[Array]  # their widths, each (..., STRIPS)
    planned_width_mm: float
    luck: SideLuck

    @classmethod
    def roll(cls, slab: Slab, stocks: Stocks, settings: Settings, luck: SideLuck, addition: AdditionMeaning) -> Self:
        """Through the same passes as gave `stocks`."""
        return cls(list(_strip_widths_mm(slab, stocks, settings, luck, addition)), slab.plate_width_mm, luck)

    def widths_mm(self, index: int) -> Array:
        """The widths, (..., STATIONS), after a pass that follows broadsiding."""
        widths_mm, finished_mm = (self.strips_mm[each] @ _STATIONS_FROM_STRIPS for each in (index, -1))
        aimed_mm = self.planned_width_mm + self.luck.width_miss_mm - finished_mm.mean(axis=-1)
        return np.asarray(widths_mm + aimed_mm[..., None])

    def length_mm(self, index: int, area_mm2: float) -> Array:
        """The length, (...), after a pass that was to give this area."""
        return np.asarray(area_mm2 * self.luck.area_share / self.widths_mm(index).mean(axis=-1))

    def after(self, index: int, plain: RolledPass) -> RolledPass:
        """One piece after this pass, which is `plain` with straight sides. The plan allows for the spread to come."""
        widths_mm = self.widths_mm(index)
        return replace(
            plain,
            width_mm=float(widths_mm.mean() - self.luck.width_miss_mm),
            length_mm=float(self.length_mm(index, plain.width_mm * plain.length_mm)),
            widths_mm=widths_mm,
            camber_mm=float(self.luck.camber_mm(plain.length_mm)),
        )


def corner_flow_mm(slab: Slab, sizing: Array, addition: AdditionMeaning) -> Array:
    """The length of slab, (..., 1, STRIPS), that the sizing profiles, (..., 4), add to the strips at either end."""
    near_corner = np.exp(-FROM_SIDE * slab.width_mm / (CORNER_THICKNESSES * slab.thickness_mm))
    return np.asarray(CORNER_FLOW_SHARE * _extra_mm2(sizing, addition)[..., None] / slab.thickness_mm * near_corner)


def _strip_widths_mm(
    slab: Slab, stocks: Stocks, settings: Settings, luck: SideLuck, addition: AdditionMeaning
) -> Iterator[Array]:
    turned, steel = stocks.turned, stocks.steel
    entry_mm = stocks.passes[0].span_mm
    halves_mm = entry_mm / 2 * (1 + luck.uneven_mm[..., None, :] / slab.plate_width_mm) * np.ones((2, 1))
    stock = Stock.cut(slab.thickness_mm, slab.volume_mm3 / (slab.thickness_mm * entry_mm), halves_mm)
    steel = Steel(
        steel.flow_stress, BARREL * steel.broadsiding_spread, FLARE * steel.lengthwise_spread, FLARE_THICKNESSES
    )
    edge_spread_mm: Array | float = 0.0
    for number, after in enumerate(stocks.passes):
        if after.is_turned:
            stock = pass_along_strips(stock, after.gauge_mm, steel)
        elif "sizing" in settings and turned and number == turned[0] - 1:
            stretched = settings["sizing"] * per_setting(lengths=slab.thickness_mm / after.gauge_mm, thicknesses=1)
            stock = pass_across_strips(stock, after.gauge_mm, steel, stretched, addition)
        elif after.gauge_mm < stock.gauge_mm:  # roughing may have left nothing to finish
            stock = pass_across_strips(stock, after.gauge_mm, steel)
        yield stock.length_mm.sum(axis=-2) + edge_spread_mm
        if turned and number == turned[-1]:
            edge_spread_mm = _edge_spread_mm(settings["broadsiding"], stock, addition)


def _edge_spread_mm(broadsiding: Array, stock: Stock, addition: AdditionMeaning) -> Array:
    """The width, (..., STRIPS), that both thick edges add as they are flattened. Near an end they run out as length."""
    held_back = -np.expm1(-FROM_SIDE * stock.span_mm / (HELD_BACK_THICKNESSES * stock.slab_thickness_mm))
    return np.asarray(EDGE_SPREAD_SHARE * 2 * _extra_mm2(broadsiding, addition) / stock.gauge_mm * held_back)


def _extra_mm2(settings: Array, addition: AdditionMeaning) -> Array:
    """The extra section, (..., 1), that profiles, (..., 4), leave at one edge."""
    return np.asarray(ramp_rise_mm(settings, addition) * (settings[..., PLATEAU] + settings[..., RAMP] / 2))[..., None]
