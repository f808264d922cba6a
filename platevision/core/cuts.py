"""Whether a plate makes its order, and where to cut it. Sizes are cold, as the order's are and as the shears see it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.core.outlines import STATIONS, PlateShape, cold_over_hot
from platevision.core.rectangles import best_strips

Fit = Literal["fits", "marginal", "short"]  # marginal: within the uncertainty, either way
FIT_WORDS: dict[Fit, str] = {
    "fits": "It makes its order",
    "marginal": "It is too close to tell whether it makes its order",
    "short": "It does not make its order",
}
MOST_ORDERS_A_PLATE = 30
LEAST_ORDERED_MM = 100.0
SAFE_UNCERTAINTIES = 3.0
DEFAULT_RISK, LEAST_RISK, MOST_RISK = 1 / 200, 1 / 10_000, 1 / 20  # that a plate misses its order


@dataclass(frozen=True)
class Cuts:
    """The cuts lie in the cold plate's own axes, turned anticlockwise by `angle_deg` about the origin of these.

    They put the order in the middle of the room that there is, even if that is too little.
    """

    fit: Fit
    length_margin_mm: float  # by how much the order could be longer at this angle; below 0, how much it lacks
    width_margin_mm: float  # likewise, beyond the trim
    length_uncertainty_mm: float  # of these margins
    width_uncertainty_mm: float
    angle_deg: float
    tail_mm: float  # the end cuts' x
    head_mm: float
    right_mm: float  # the side cuts' y
    left_mm: float
    dividing_mm: tuple[float, ...]  # the x between one ordered plate and the next, from the head on

    def ordered_plates_mm(self, shrinkage_percent: float) -> Array:
        """The corners of each ordered plate, (plates, 4), as x + iy on the hot outline."""
        across_mm = np.array([self.head_mm, *self.dividing_mm, self.tail_mm])
        sides_mm = 1j * np.array([self.right_mm, self.left_mm, self.left_mm, self.right_mm])
        corners_mm = np.c_[across_mm[:-1], across_mm[:-1], across_mm[1:], across_mm[1:]] + sides_mm
        return np.asarray(corners_mm * np.exp(1j * math.radians(self.angle_deg)) / cold_over_hot(shrinkage_percent))


def plan_cuts(
    outline_mm: Array, hot: PlateShape, shrinkage_percent: float, width_mm: float, lengths_mm: Sequence[float]
) -> Cuts:
    """For a hot outline, as x + iy, and a cold order: its width, and each plate's length from the head on."""
    require_order(width_mm, lengths_mm)
    cold, length_mm = hot.cooled(shrinkage_percent), sum(lengths_mm)
    untrimmed_mm = width_mm + 2 * cold.trim_mm
    length_within_mm, width_within_mm = cold.length_uncertainty_mm, cold.rectangle_width_uncertainty_mm

    def spare(strip_lengths_mm: Array, strip_widths_mm: Array) -> Array:
        """The lesser margin, in uncertainties."""
        spare_lengths = (strip_lengths_mm - length_mm) / length_within_mm
        return np.minimum(spare_lengths, (strip_widths_mm - untrimmed_mm) / width_within_mm)

    def room(strip_lengths_mm: Array, strip_widths_mm: Array) -> Array:
        """Of the strips that are safe, the largest is best."""
        share = strip_lengths_mm * strip_widths_mm / cold.area_mm2
        return np.asarray(np.minimum(spare(strip_lengths_mm, strip_widths_mm), SAFE_UNCERTAINTIES) + share / 10)

    # Strips are sought through a few stations, close enough together that the order covers one wherever it lies.
    count = min(math.ceil(cold.length_mm / length_mm / 2) * 2 - 1, MOST_ORDERS_A_PLATE)
    stations = np.linspace(0, STATIONS - 1, count + 2)[1:-1].round().astype(int)
    cold_outline_mm = outline_mm * cold_over_hot(shrinkage_percent)
    through_mm = (cold.stations_mm + 1j * np.array(cold.centres_mm))[stations]
    strips = max(
        (best_strips(cold_outline_mm, point_mm, room) for point_mm in through_mm.tolist()),
        key=lambda each: room(each.lengths_mm, each.widths_mm).max(),
    )
    best = strips.best(room)
    least = float(spare(np.array(best.length_mm), np.array(best.width_mm)))
    # Each margin is taken with the other size as ordered. A plate that is short has its largest rectangle's instead,
    # where that is less, so that only the size which it lacks is blamed.
    at = best if least >= 0 else strips.best(np.multiply)
    longest_mm = strips.lengths_mm[strips.widths_mm >= min(untrimmed_mm, at.width_mm - 0.01)].max()
    widest_mm = strips.widths_mm[strips.lengths_mm >= min(length_mm, at.length_mm - 0.01)].max()
    head_mm, left_mm = (best.tail_mm + best.head_mm + length_mm) / 2, (best.right_mm + best.left_mm + width_mm) / 2
    return Cuts(
        fit="fits" if least >= 1 else "marginal" if least > -1 else "short",
        length_margin_mm=round(float(longest_mm - length_mm), 1),
        width_margin_mm=round(float(widest_mm - untrimmed_mm), 1),
        length_uncertainty_mm=round(length_within_mm, 1),
        width_uncertainty_mm=round(width_within_mm, 1),
        angle_deg=round(math.degrees(best.angle_rad), 4),
        tail_mm=round(head_mm - length_mm, 1),
        head_mm=round(head_mm, 1),
        right_mm=round(left_mm - width_mm, 1),
        left_mm=round(left_mm, 1),
        dividing_mm=tuple((head_mm - np.cumsum(lengths_mm[:-1])).round(1).tolist()),
    )


def require_risk(risk: float) -> float:
    """Return the risk of a missed order, unless it cannot be meant. Raises InputError otherwise."""
    if not LEAST_RISK <= risk <= MOST_RISK:
        raise InputError(f"the risk must be {LEAST_RISK:g} to {MOST_RISK:g}, not {risk:g}; write 1 in 200 as 0.005")
    return risk


def require_order(width_mm: float, lengths_mm: Sequence[float]) -> None:
    """Raise InputError for sizes that no customer orders."""
    if not 1 <= len(lengths_mm) <= MOST_ORDERS_A_PLATE:
        raise InputError(f"an order has 1 to {MOST_ORDERS_A_PLATE} lengths, not {len(lengths_mm)}")
    for size_mm in (width_mm, *lengths_mm):
        if not LEAST_ORDERED_MM <= size_mm < math.inf:
            raise InputError(f"an ordered size must be {LEAST_ORDERED_MM:g} mm or more, not {size_mm:g}; is it in mm?")
