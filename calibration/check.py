"""Checking a calibration against things that it was not made from."""

from dataclasses import dataclass

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.calibration.table.survey import Survey
from platevision.core.errors import InputError


@dataclass(frozen=True)
class Comparison:
    name: str
    known: str
    measured: str
    error_mm: float  # NaN for something that could not be measured

    @classmethod
    def of_length(cls, name: str, known_mm: float, measured_mm: float) -> "Comparison":
        return cls(name, f"{known_mm:.1f}", f"{measured_mm:.1f}", abs(measured_mm - known_mm))

    def passes(self, tolerance_mm: float) -> bool:
        return self.error_mm <= tolerance_mm

    def row(self, tolerance_mm: float) -> list[str]:
        error = "" if np.isnan(self.error_mm) else f"{self.error_mm:.2f}"
        return [self.name, self.known, self.measured, error, "ok" if self.passes(tolerance_mm) else "FAIL"]


def independent_points(calibration: Calibration, survey: Survey) -> Survey:
    """Those points that the calibration was not fitted to, as far as its file tells."""
    recorded = calibration.record.get("inputs", {}).get("points", [])
    fitted = {str(row).partition(", used, ")[0] for row in recorded}
    fresh = np.array([row not in fitted for row in survey.rows()])
    if not fresh.any():
        raise InputError(f"{survey.source}: the calibration was made from these very points; check it with others")
    return survey.only(fresh)


def compare_points(calibration: Calibration, survey: Survey) -> list[Comparison]:
    if not (inside := survey.in_frame(calibration.image_size)).all():
        width, height = calibration.image_size
        raise InputError(f"{survey.source}: {survey.names[~inside][0]} lies outside the frame of {width}x{height}")
    for z_mm in survey.points_mm[:, 2]:
        calibration.require_level(z_mm)
    measured_mm = calibration.table_from_pixels(survey.pixels, survey.points_mm[:, 2])
    return [
        Comparison(name, f"{x:.1f}, {y:.1f}", f"{seen_x:.1f}, {seen_y:.1f}", float(np.hypot(seen_x - x, seen_y - y)))
        for name, (x, y, _), (seen_x, seen_y) in zip(survey.names, survey.points_mm, measured_mm, strict=True)
    ]
