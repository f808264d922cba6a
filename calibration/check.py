"""Checks a calibration against points and lengths that it was not fitted to."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.calibration.table.result import recorded_points
from platevision.calibration.table.survey import Survey
from platevision.core.errors import InputError


@dataclass(frozen=True)
class Comparison:
    """One known position or length beside its measurement, both as text for the printed table."""

    name: str
    known: str
    measured: str
    error_mm: float  # NaN for something that could not be measured

    @classmethod
    def of_length(cls, name: str, known_mm: float, measured_mm: float) -> Self:
        return cls(name, f"{known_mm:.1f}", f"{measured_mm:.1f}", abs(measured_mm - known_mm))

    def passes(self, tolerance_mm: float) -> bool:
        """Whether the error is within the tolerance. Something that could not be measured fails."""
        return self.error_mm <= tolerance_mm

    def row(self, tolerance_mm: float) -> list[str]:
        """The cells of the printed table: name, known, measured, error and result."""
        error = "" if np.isnan(self.error_mm) else f"{self.error_mm:.2f}"
        return [self.name, self.known, self.measured, error, "ok" if self.passes(tolerance_mm) else "FAIL"]


def independent_points(calibration: Calibration, survey: Survey) -> Survey:
    """The survey without the points that the calibration's file lists as used. Raises InputError if none is left."""
    fitted = recorded_points(calibration)
    independent = np.array([row not in fitted for row in survey.rows()])
    if not independent.any():
        raise InputError(f"{survey.source}: the calibration was made from these very points; check it with others")
    return survey.subset(independent)


def compare_points(calibration: Calibration, survey: Survey) -> list[Comparison]:
    """Measure each point's pixel at its surveyed height, and compare the result with its surveyed x and y."""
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
