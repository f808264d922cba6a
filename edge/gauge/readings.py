"""What the gauge says about a frame. docs/measurement.md has the definitions."""

from dataclasses import dataclass

from platevision.core import contours
from platevision.core.arrays import Array
from platevision.core.contours import EndName, EndRefusalCode


@dataclass(frozen=True, eq=False)
class EndMeasurement:
    end: EndName
    width_mm: float
    contour_mm: Array  # (101,)
    trim_mm: float
    skew_deg: float
    shear_point_mm: tuple[float, float]  # where the shear line crosses the plate's axis, in the table frame
    uncertainty_mm: float  # the contour's mean error lies below this for 95% of ends
    width_uncertainty_mm: float  # likewise, for the width
    bridged_lanes: tuple[int, ...]  # counted from 0: lanes that showed no edge and follow their neighbours
    outline_px: Array  # (n, 2): along one side, round the end and back along the other

    @property
    def symmetric_contour_mm(self) -> Array:
        return contours.symmetric(self.contour_mm)

    @property
    def area_mm2(self) -> float:
        return float(contours.irregular_area_mm2(self.contour_mm, self.width_mm, self.trim_mm))

    @property
    def symmetry_ratio(self) -> float:
        return float(contours.symmetry_ratio(self.contour_mm))


@dataclass(frozen=True)
class Refusal:
    """An end that was seen but is not trusted."""

    end: EndName
    code: EndRefusalCode  # for counting
    reason: str  # for people


@dataclass(frozen=True, eq=False)
class Reading:
    ends: tuple[EndMeasurement, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    outlines_px: tuple[Array, ...] = ()  # the rough outline, (n, 2), of each plate in view
