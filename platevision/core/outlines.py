"""The whole plate's outline, and what follows from it. docs/whole-plate.md has the definitions.

Everything is in the plate's own axes: x runs along the chord of its centre line from the tip of the tail, and y to the
left of that chord. An uncertainty is a bound that should hold for 95% of plates.
"""

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.core.rectangles import best_angle_rad, best_strips

STATIONS = 101
DEFAULT_SHRINKAGE_PERCENT = 1.2  # from about 900 °C
MOST_SHRINKAGE_PERCENT = 3.0
PICTURE_MARGIN_MM = 200.0  # a plate's picture reaches so far beyond each tip
SHRINKAGE_UNCERTAINTY = 0.001  # of each size: 80 K, or another steel, changes the shrinkage by as much
_DERIVED = (
    *("width_mm", "camber_mm", "yield_share"),
    *("rectangle_width_uncertainty_mm", "side_loss_uncertainty_mm2", "yield_uncertainty"),
)


@dataclass(frozen=True)
class PlateShape:
    """A whole plate, hot as it was seen unless it comes from `cooled`."""

    length_mm: float  # from tip to tip
    length_uncertainty_mm: float
    shear_lines_mm: tuple[float, float]  # the tail's and the head's x. The stations lie evenly between them.
    widths_mm: list[float]  # (101,)
    width_uncertainty_mm: float
    centres_mm: list[float]  # (101,): the centre line's y
    camber_uncertainty_mm: float
    area_mm2: float
    side_loss_mm2: float
    rectangle_length_mm: float  # of the largest that fits
    rectangle_width_mm: float
    trim_mm: float

    @property
    def stations_mm(self) -> Array:
        return np.linspace(*self.shear_lines_mm, STATIONS)

    @property
    def width_mm(self) -> float:
        """The mean of the widths."""
        return float(np.mean(self.widths_mm))

    @property
    def camber_mm(self) -> float:
        """The centre line's greatest distance from its chord; positive to the left."""
        return max(self.centres_mm, key=abs)

    @property
    def uneven_width_mm2(self) -> float:
        """The side loss that a sizing profile can cure: the mean width less the least, between the shear lines."""
        return (self.width_mm - min(self.widths_mm)) * (self.shear_lines_mm[1] - self.shear_lines_mm[0])

    @property
    def yield_share(self) -> float:
        """The largest rectangle, less the trim, over the outline's area."""
        return self.rectangle_length_mm * (self.rectangle_width_mm - 2 * self.trim_mm) / self.area_mm2

    @property
    def rectangle_width_uncertainty_mm(self) -> float:
        """That of any straight strip along the plate."""
        return math.hypot(self.width_uncertainty_mm, self.camber_uncertainty_mm)

    @property
    def side_loss_uncertainty_mm2(self) -> float:
        return self.rectangle_width_uncertainty_mm * self.length_mm

    @property
    def yield_uncertainty(self) -> float:
        shares = self.rectangle_width_uncertainty_mm / self.width_mm, self.length_uncertainty_mm / self.length_mm
        return math.hypot(*shares)

    def figures(self) -> dict[str, Any]:
        """Its fields and all that follows from them, by name, for JSON."""
        return asdict(self) | {name: round(getattr(self, name), 5) for name in _DERIVED}

    def cooled(self, shrinkage_percent: float) -> Self:
        """The cold plate. Its uncertainties take in that of the shrinkage. The trim is a cold size already."""
        scale = cold_over_hot(shrinkage_percent)
        sizes = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "trim_mm"}
        cold: dict[str, Any] = {
            name: type(size)(np.multiply(size, scale ** (1 + name.endswith("mm2"))).round(2).tolist())
            for name, size in sizes.items()
        }
        for name, size_mm in (("length_uncertainty_mm", self.length_mm), ("width_uncertainty_mm", self.width_mm)):
            cold[name] = round(math.hypot(cold[name], SHRINKAGE_UNCERTAINTY * size_mm), 2)
        return replace(self, **cold)


def require_shrinkage_percent(shrinkage_percent: float) -> float:
    """Return the shrinkage on cooling, unless no steel has it. Raises InputError otherwise."""
    if not (shrinkage_percent == 0 or 0.1 <= shrinkage_percent <= MOST_SHRINKAGE_PERCENT):
        raise InputError(
            f"the shrinkage must be 0, or 0.1 to {MOST_SHRINKAGE_PERCENT:g} per cent, not {shrinkage_percent:g}"
        )
    return shrinkage_percent


def cold_over_hot(shrinkage_percent: float) -> float:
    """The ratio of a cold length to the hot one."""
    return 1 - shrinkage_percent / 100


def describe(
    outline_mm: Array, rights_mm: Array, lefts_mm: Array, trim_mm: float, uncertainties_mm: tuple[float, float, float]
) -> PlateShape:
    """From an anticlockwise outline and its sides at the stations, all as x + iy.

    The uncertainties are those of the length, the widths and the camber.
    """
    centres_mm = (rights_mm + lefts_mm) / 2
    stations_mm, spans_mm = centres_mm.real, (lefts_mm - rights_mm).imag
    widths_mm = spans_mm * np.cos(np.angle(np.gradient(centres_mm)))  # square to the centre line

    def strip_mm(angle_rad: float) -> float:
        return float((lefts_mm.imag - angle_rad * stations_mm).min() - (rights_mm.imag - angle_rad * stations_mm).max())

    side_loss_mm2 = np.trapezoid(spans_mm - strip_mm(best_angle_rad(strip_mm)), stations_mm)
    largest = best_strips(outline_mm, centres_mm[STATIONS // 2], np.multiply).best(np.multiply)
    length_within_mm, width_within_mm, camber_within_mm = (round(each, 2) for each in uncertainties_mm)
    return PlateShape(
        length_mm=round(float(np.ptp(outline_mm.real)), 1),
        length_uncertainty_mm=length_within_mm,
        shear_lines_mm=(round(float(stations_mm[0]), 1), round(float(stations_mm[-1]), 1)),
        widths_mm=widths_mm.round(2).tolist(),
        width_uncertainty_mm=width_within_mm,
        centres_mm=centres_mm.imag.round(2).tolist(),
        camber_uncertainty_mm=camber_within_mm,
        area_mm2=round(float((outline_mm.conj() * np.roll(outline_mm, -1)).imag.sum() / 2), 0),
        side_loss_mm2=round(float(side_loss_mm2), 0),
        rectangle_length_mm=round(largest.length_mm, 1),
        rectangle_width_mm=round(largest.width_mm, 1),
        trim_mm=trim_mm,
    )
