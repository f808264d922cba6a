"""What one pass of the simulated mill does to the steel. The figures are plausible, but fitted to no real mill.

The stock is cut at mid-length into a head half and a tail half, and each half into strips that run along the plate.
A pass sets each strip's thickness and length, and its width follows from its volume.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.profiles import AdditionMeaning

STRIPS = 51  # one for every second lane; the outer ones then have their middles about a side trim from the sides
STRIP_POSITIONS = (2 * np.arange(STRIPS) + 1) / STRIPS - 1  # of their middles, in half widths from -y to +y
FROM_SIDE = (1 - np.abs(STRIP_POSITIONS)) / 2  # from the nearer side, in widths
RIPPLES = np.array([np.cos(wave * np.pi * (STRIP_POSITIONS + 1) / 2) / wave for wave in range(1, 9)])  # (8, STRIPS)

ROLL_RADIUS_MM = 550.0
BROADSIDING_SPEED_MM_S = 800.0
CYLINDER_LAG_S = 0.01
CYLINDER_RATE_MM_S = 14.0
STAND_SPRING = 0.1  # the usual steel's plastic modulus over the stand's stiffness, for stock 3 m wide
ROLL_FLATTENING = 0.25  # the same, for the rolls' give under a single strip

FREE_LENGTH_WIDTHS = 1.8  # the strips' freedom to slide past each other falls by 1/e this far from an end
# Pairs are for the head, then the tail.
SIDE_ZONE_THICKNESSES = np.array([[1.8], [2.25]])  # how far in from a side the steel spreads, in slab thicknesses
CORNER_FLARE = np.array([[0.8], [1.0]])  # the corners' extra spread in broadsiding, over the middle's

_MEAN = np.full((STRIPS, 1), 1 / STRIPS)  # as a product, a mean over the strips takes a fraction of the time
_NEIGHBOURS = np.exp(-np.abs(STRIP_POSITIONS[:, None] - STRIP_POSITIONS) / 0.05)
_SIDEWAYS_FLOW = _NEIGHBOURS / _NEIGHBOURS.sum(axis=0)  # shares each strip's elongation with those beside it


@dataclass(frozen=True, eq=False)
class Steel:
    """How a slab flows. Its stress and spreads are factors on those of the commonest grade at the usual temperature."""

    flow_stress: float = 1.0
    lengthwise_spread: float | Array = 1.0  # an array is (..., 2, 1)
    broadsiding_spread: float | Array = 1.0
    corner_zone_thicknesses: float = 0.8  # how far the corners' extra spread reaches, in slab thicknesses


@dataclass(frozen=True, eq=False)
class Stock:
    """A piece between two passes. The strips' arrays broadcast to (..., 2, STRIPS): head half, then tail half."""

    slab_thickness_mm: float
    gauge_mm: float  # the thickness that the last pass aimed at
    span_mm: float  # the whole piece's width, but for spread
    thickness_mm: Array
    length_mm: Array  # from mid-length to the end
    width_mm: Array
    is_turned: bool = False  # by a quarter, for broadsiding

    @classmethod
    def cut(cls, thickness_mm: float, width_mm: float, half_lengths_mm: Array) -> Self:
        """A slab whose strips have these lengths."""
        strips = np.ones(STRIPS)
        return cls(
            thickness_mm, thickness_mm, width_mm, thickness_mm * strips, half_lengths_mm, width_mm / STRIPS * strips
        )

    def rolled_to(self, gauge_mm: float, span_mm: float, thickness_mm: Array, elongation: Array) -> "Stock":
        """The same steel with new thicknesses, and with its lengths multiplied by exp(`elongation`)."""
        stretch = np.exp(elongation)
        width_mm = self.width_mm * self.thickness_mm / (thickness_mm * stretch)
        return Stock(self.slab_thickness_mm, gauge_mm, span_mm, thickness_mm, self.length_mm * stretch, width_mm)


def spread_coefficient(thickness_mm: float, width_mm: float | Array, draft_mm: float) -> float | Array:
    """The share of a pass's strain that goes into width, ln(w1 / w0) / ln(h0 / h1), by Beese's formula for slabs.

    S = 0.61 (h0 / w0)^1.3 exp(-0.32 h0 / sqrt(R draft))
    """
    contact_mm = math.sqrt(ROLL_RADIUS_MM * draft_mm)
    return 0.61 * math.exp(-0.32 * thickness_mm / contact_mm) * (thickness_mm / width_mm) ** 1.3


@lru_cache(maxsize=16)  # a piece keeps its width through a dozen passes
def _side_zone(slab_thickness_mm: float, span_mm: float) -> Array:
    """How far each strip takes part in the spread, (2, STRIPS): 1 at a side, and falling to 0 inwards."""
    zone_mm = SIDE_ZONE_THICKNESSES * slab_thickness_mm
    near_side = np.exp(-(((STRIP_POSITIONS + 1) * (span_mm / 2 / zone_mm)) ** 2))
    return np.asarray(near_side + near_side[:, ::-1])


def lengthwise_pass(stock: Stock, gauge_mm: float, steel: Steel) -> Stock:
    """Roll the strips side by side. Those near a side spread and fall behind, and thicker ones run ahead."""
    give = ROLL_FLATTENING * steel.flow_stress
    left_over = give / (1 + give) * gauge_mm / stock.gauge_mm  # of a strip's extra thickness, for the next pass
    thickness_mm = gauge_mm + left_over * (stock.thickness_mm - stock.thickness_mm @ _MEAN)
    side_zone = _side_zone(stock.slab_thickness_mm, stock.span_mm)
    mean_spread = spread_coefficient(stock.gauge_mm, stock.span_mm, stock.gauge_mm - gauge_mm)
    spread = mean_spread * steel.lengthwise_spread * side_zone / (side_zone @ _MEAN)
    unhindered = (np.log(stock.thickness_mm / thickness_mm) * (1 - spread)) @ _SIDEWAYS_FLOW
    # In the body the strips are tied together and lengthen alike. This is the mean of exp(-distance / free length).
    free_lengths = stock.length_mm @ _MEAN / (FREE_LENGTH_WIDTHS * stock.span_mm)
    freedom = -np.expm1(-free_lengths) / free_lengths
    elongation = freedom * unhindered + (1 - freedom) * (unhindered @ _MEAN)
    return stock.rolled_to(gauge_mm, stock.span_mm, thickness_mm, elongation)


def broadsiding_pass(
    stock: Stock, gauge_mm: float, steel: Steel, settings: Array | None = None, addition: AdditionMeaning = "centre_dip"
) -> Stock:
    """Roll the turned stock, strip after strip from -y, with the profiles of `settings`, (..., 4), if there are any.

    Spread then goes along the plate. It is greatest in the first and last strips, which leaves ears.
    """
    span_mm = stock.span_mm * stock.gauge_mm / gauge_mm
    across_rolls_mm = 2 * stock.length_mm @ _MEAN
    thickness_mm = np.full(STRIPS, gauge_mm)
    if settings is not None:
        # Where the gap opens the force falls, so the stand springs back and closes part of it.
        spring = STAND_SPRING * steel.flow_stress * across_rolls_mm / 3000
        opening_mm = cylinder_travel_mm(settings, span_mm, addition)[..., None, :] / (1 + spring)
        thickness_mm = np.minimum(gauge_mm + opening_mm, stock.thickness_mm)
    corner_zone_mm = steel.corner_zone_thicknesses * stock.slab_thickness_mm
    flare = 1 + CORNER_FLARE * np.exp(-FROM_SIDE * stock.span_mm / corner_zone_mm)
    spread = steel.broadsiding_spread * spread_coefficient(stock.gauge_mm, across_rolls_mm, stock.gauge_mm - gauge_mm)
    elongation = spread * flare * np.log(stock.thickness_mm / thickness_mm)
    return replace(stock.rolled_to(gauge_mm, span_mm, thickness_mm, elongation), is_turned=True)


def cylinder_travel_mm(settings: Array, span_mm: float, addition: AdditionMeaning = "centre_dip") -> Array:
    """How far the gap cylinders have opened at each strip, (..., STRIPS), when sent the profiles (..., 4).

    They are in place when the stock enters, and then follow with a first-order lag and a rate limit.
    `addition` is what this stand makes of G_b.
    """
    plateau_mm, ramp_mm, height_mm, addition_mm = np.moveaxis(settings, -1, 0)[..., None]
    past_ramp_mm = FROM_SIDE * span_mm - plateau_mm - ramp_mm
    up_ramp = np.clip(-past_ramp_mm / np.maximum(ramp_mm, 1), 0, 1)
    to_centre = np.clip(past_ramp_mm / np.maximum(span_mm / 2 - plateau_mm - ramp_mm, 1), 0, 1)
    added = {"centre_dip": -to_centre, "added_at_ends": up_ramp, "unused": 0.0}[addition]
    sent_mm = np.moveaxis(height_mm * up_ramp + addition_mm * added, -1, 0)

    step_s = span_mm / STRIPS / BROADSIDING_SPEED_MM_S
    caught_up, most_mm = -math.expm1(-step_s / CYLINDER_LAG_S), CYLINDER_RATE_MM_S * step_s
    # With these targets each step is exact for a command that runs straight from one strip to the next.
    targets_mm = sent_mm[:-1] + np.diff(sent_mm, axis=0) * (1 / caught_up - CYLINDER_LAG_S / step_s)
    travel_mm = [sent_mm[0]]
    for target_mm in targets_mm:
        move_mm = caught_up * (target_mm - travel_mm[-1])
        travel_mm.append(travel_mm[-1] + np.minimum(np.maximum(move_mm, -most_mm), most_mm))
    return np.moveaxis(np.array(travel_mm), 0, -1)
