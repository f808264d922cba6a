"""Finished plates as they really are, what they lose, and whether they make their order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import irregular_area_mm2
from platevision.core.outlines import DEFAULT_SHRINKAGE_PERCENT, STATIONS, cold_over_hot
from platevision.simulator.passes import RolledPass

_SHARES = np.linspace(0, 1, STATIONS)  # of the way from the tail's shear line to the head's
_PLACES = np.linspace(0, 1, 5)  # where an order is tried, from the tail's shear line to the head's
_TILTS_MM = np.linspace(-3, 3, 5)[:, None]  # and how far each shear line's middle is moved to turn it


@dataclass(frozen=True, eq=False)
class TruePlates:
    """One plate or, with leading axes (...), many. All sizes are hot."""

    ends_mm: Array  # (..., 2, LANES): the head's contour and the tail's
    widths_mm: Array  # (..., STATIONS), from the tail's shear line to the head's
    length_mm: Array  # (...), between the shear lines
    camber_mm: Array  # (...); the centre line is a parabola
    trim_mm: float

    @classmethod
    def of(cls, ends_mm: Array, widths_mm: Array, mean_length_mm: Array, camber_mm: Array, trim_mm: float) -> Self:
        """From the length on average over the lanes, which is what a plate's volume sets."""
        return cls(ends_mm, widths_mm, mean_length_mm - ends_mm.mean(axis=-1).sum(axis=-1), camber_mm, trim_mm)

    @classmethod
    def after(cls, last: RolledPass, trim_mm: float) -> Self:
        """The plate that a pass leaves."""
        widths_mm = np.full(STATIONS, last.width_mm) if last.widths_mm is None else last.widths_mm
        ends_mm = np.array([last.ends.head_mm, last.ends.tail_mm])
        return cls.of(ends_mm, widths_mm, np.array(last.length_mm), np.array(last.camber_mm), trim_mm)

    @property
    def crop_mm2(self) -> Array:
        """The irregular area of both ends, (...)."""
        head_and_tail_mm = self.widths_mm[..., [-1, 0]]
        return np.asarray(irregular_area_mm2(self.ends_mm, head_and_tail_mm, self.trim_mm).sum(axis=-1))

    @property
    def side_loss_mm2(self) -> Array:
        """The steel outside the least width, (...). Camber, which no profile cures, is left out."""
        return uneven_area_mm2(self.widths_mm, self.length_mm)

    @property
    def area_mm2(self) -> Array:
        """The body and the irregular areas, (...)."""
        return np.asarray(self.widths_mm.mean(axis=-1) * self.length_mm + self.crop_mm2)

    @property
    def usable_mm2(self) -> Array:
        """The widest straight strip between the shear lines, less the trim, (...)."""
        whole = np.ones_like(self.length_mm)[..., None]
        return np.asarray((self._strip_mm(0 * whole, whole) - 2 * self.trim_mm) * self.length_mm)

    def margins_mm(self, width_mm: float, length_mm: float) -> tuple[Array, Array]:
        """By how much a cold order could be longer, and wider beyond its trim, each (...). Below 0, a plate misses it.

        `length_mm` is that of all the ordered plates together, which are cut in one line between the shear lines.
        """
        cold = cold_over_hot(DEFAULT_SHRINKAGE_PERCENT)
        share = np.minimum(length_mm / (cold * self.length_mm), 1)[..., None]
        widest_mm = [self._strip_mm(place * (1 - share), share) for place in _PLACES]
        return cold * self.length_mm - length_mm, cold * np.max(widest_mm, axis=0) - 2 * self.trim_mm - width_mm

    def _strip_mm(self, start: Array, share: Array) -> Array:
        """The widest straight strip, (...), over a `share` of the length from `start`, both (..., 1)."""
        reached = np.clip(_SHARES, start, start + share)  # stations beyond the strip are moved to its ends
        below = np.minimum((reached * (STATIONS - 1)).astype(int), STATIONS - 2)
        low_mm, high_mm = (np.take_along_axis(self.widths_mm, below + step, axis=-1) for step in (0, 1))
        halves_mm = (low_mm + (high_mm - low_mm) * (reached * (STATIONS - 1) - below))[..., None, :] / 2
        bow_mm = 4 * np.asarray(self.camber_mm)[..., None] * (reached - start) * (start + share - reached)
        centres_mm = bow_mm[..., None, :] + _TILTS_MM * (1 - 2 * reached[..., None, :])
        return np.asarray(((centres_mm + halves_mm).min(axis=-1) - (centres_mm - halves_mm).max(axis=-1)).max(axis=-1))


def uneven_area_mm2(widths_mm: Array, length_mm: Array | float) -> Array:
    """The mean width less the least, times the length, (...), for widths of shape (..., STATIONS)."""
    return np.asarray((widths_mm.mean(axis=-1) - widths_mm.min(axis=-1)) * length_mm)
