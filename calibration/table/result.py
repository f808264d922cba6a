"""The result of a table calibration: the camera, its errors, and the warnings for the user."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from platevision.calibration.camera import Calibration
from platevision.calibration.file_format import creation_time
from platevision.calibration.lens.model import Lens
from platevision.calibration.table.adjustment import Adjustment, as_calibration
from platevision.calibration.table.survey import COLUMNS, DIRECTIONS, FrameDirection, Survey, nearest_direction
from platevision.calibration.table.uncertainty import expected_error_mm, points_seen, rms, view_grid
from platevision.core.arrays import Array
from platevision.core.errors import InputError

MAX_HEIGHT_STD = 0.1  # relative; beyond this, the parallax of a thick plate would be a guess
REPORTED_LEVELS_MM = (0.0, 100.0)
GOOD_COVERAGE = 0.4
GOOD_POINT_COUNT = 12
GOOD_ERROR_MM = 1.0
LOW_CAMERA_MM = 1500.0
DOWNSTREAM_COSINE = 0.5  # 60 degrees: where plates run diagonally, either of two directions is right


@dataclass(frozen=True, eq=False)
class TableFit:
    """A camera fitted to a survey, with its figures of quality."""

    survey: Survey
    used: Array  # (n,) of bool; the others are blunders
    adjustment: Adjustment
    image_size: tuple[int, int]
    lens: Lens | None

    @cached_property
    def camera(self) -> Calibration:
        """The calibration without its metadata. If the camera's height is too uncertain, it holds at one level only."""
        height_known = self.adjustment.height_relative_std <= MAX_HEIGHT_STD
        level_mm = None if height_known else float(np.median(self.survey.points_mm[self.used, 2]))
        return replace(as_calibration(self.adjustment.camera, self.image_size), only_level_mm=level_mm)

    @cached_property
    def calibration(self) -> Calibration:
        """The calibration as it is saved, with its `created`, `quality` and `inputs` sections."""
        quality = {
            "rms_px": round(self.rms_px, 3),
            "expected_error_mm": {f"at z = {z:g}": round(self.view_error_mm(z), 3) for z in self.levels_mm},
            "notes": self.notes,
        }
        return replace(self.camera, metadata={"created": creation_time(), "quality": quality, "inputs": self._inputs()})

    @property
    def levels_mm(self) -> tuple[float, ...]:
        """The heights above the rollers for which errors are reported."""
        return REPORTED_LEVELS_MM if self.camera.only_level_mm is None else (self.camera.only_level_mm,)

    @property
    def rms_px(self) -> float:
        """The RMS reprojection error of the used points."""
        return rms(self.errors_px[self.used])

    @cached_property
    def errors_px(self) -> Array:
        """The reprojection error of every point, blunders included, (n,)."""
        return np.asarray(np.hypot(*(self.camera.pixels_from_table(self.survey.points_mm) - self.survey.pixels).T))

    @cached_property
    def errors_mm(self) -> Array:
        """Where each point's pixel lies on the table, less where it was said to lie, (n, 2)."""
        points_mm = self.survey.points_mm
        return np.asarray(self.camera.table_from_pixels(self.survey.pixels, points_mm[:, 2]) - points_mm[:, :2])

    @cached_property
    def view_px(self) -> Array:
        """A grid of pixels over the part of the frame that sees the table, (n, 2)."""
        return view_grid(self.camera)

    def view_error_mm(self, z_mm: float) -> float:
        """The expected position error at the height `z_mm`, as RMS over the whole view."""
        return rms(expected_error_mm(self.adjustment, points_seen(self.camera, self.view_px, z_mm)))

    @property
    def coverage(self) -> float:
        """The share of the view that lies in the convex hull of the used points."""
        hull = cv2.convexHull(self.survey.pixels[self.used].astype(np.float32))
        return float(np.mean([cv2.pointPolygonTest(hull, pixel, False) >= 0 for pixel in self.view_px.tolist()]))

    @cached_property
    def downstream_arrow_px(self) -> Array:
        """The foot and the tip, (2, 2), of an arrow along +x through the middle of the points."""
        points_mm = self.survey.points_mm[self.used]
        reach_mm = np.ptp(points_mm[:, 0]) / 4
        return self.camera.pixels_from_table(points_mm.mean(axis=0) + np.outer([-1, 1], [reach_mm, 0, 0]))

    @property
    def downstream(self) -> FrameDirection:
        """The side of the frame that +x points to."""
        foot, tip = self.downstream_arrow_px
        return nearest_direction(tip - foot)

    def require_downstream(self, stated: FrameDirection) -> None:
        """Refuse a survey whose x does not grow towards the side of the frame that the user says is downstream."""
        foot, tip = self.downstream_arrow_px
        if (tip - foot) @ DIRECTIONS[stated] < DOWNSTREAM_COSINE * np.linalg.norm(tip - foot):
            raise InputError(
                f"{self.survey.source}: by these points downstream is {self.downstream} in the frame, not {stated}. "
                "x must grow downstream and y to the left; if both run the other way, change the sign of both"
            )

    @property
    def pose_summary(self) -> str:
        """The camera's height, tilt, scale and downstream direction in words, for the user to check against the mill.

        No fit can reveal that x points upstream, or that centimetres were typed.
        """
        middle_mm = self.survey.points_mm[self.used].mean(axis=0)
        here, ahead = self.camera.pixels_from_table(middle_mm + np.array([[0, 0, 0], [1, 0, 0]]))
        tilt_deg = np.degrees(np.arccos(min(1.0, -self.camera.camera_from_table[2, 2])))
        place = f"The camera is {self.camera.position_mm[2]:.0f} mm up, tilted by {tilt_deg:.0f} degrees. "
        scale = (
            f"A pixel is {1 / np.linalg.norm(ahead - here):.2f} mm, and downstream is {self.downstream} in the frame."
        )
        return place + scale if self.camera.only_level_mm is None else scale

    @property
    def blunders(self) -> list[str]:
        """A message for each point that was left out, with where its pixel really lies."""
        rows = zip(self.survey.names, self.survey.points_mm, self.errors_mm, self.used, strict=True)
        return [
            f"Left out {name}: it is given as x = {x:.1f}, y = {y:.1f}, "
            f"but its pixel lies at x = {x + dx:.1f}, y = {y + dy:.1f}, {np.hypot(dx, dy):.1f} mm away."
            for name, (x, y, _), (dx, dy), used in rows
            if not used
        ]

    @cached_property
    def notes(self) -> list[str]:
        """Warnings of what this calibration cannot do, and how to mend that."""
        count, level_mm = int(self.used.sum()), self.camera.only_level_mm
        error_mm = self.view_error_mm(self.levels_mm[-1])
        found = []
        if count == 4 and not self.lens:
            found.append(
                "Four points give only a perspective transform: it cannot correct lens distortion, and a misplaced "
                "pixel may pass unnoticed. Give --lens, or survey 20 points or more."
            )
        elif count < GOOD_POINT_COUNT:
            guess = "" if self.lens else ", and the lens distortion is partly a guess"
            found.append(f"With only {count} points a small slip may pass unnoticed{guess}.")
        if level_mm is not None:
            found.append(
                "The points do not show how high the camera is, so plate thickness cannot be corrected: it will "
                f"measure only {level_mm:g} mm above the rollers. Give --camera-height or --lens."
            )
        elif self.camera.position_mm[2] < LOW_CAMERA_MM:
            found.append("The camera is very low for a mill. Were centimetres or inches typed for millimetres?")
        if self.coverage < GOOD_COVERAGE:
            found.append(f"The points span only {self.coverage:.0%} of the frame; the error grows outside them.")
        if error_mm > GOOD_ERROR_MM:
            found.append(f"Expect errors of about {error_mm:.1f} mm. More points, spread wider, bring that down.")
        return found

    def _inputs(self) -> dict[str, Any]:
        """The `inputs` section of the calibration file."""
        marks = ["used" if used else "left out" for used in self.used]
        rows = zip(self.survey.rows(), marks, self.survey.names.tolist(), strict=True)
        return {
            "source": self.survey.source,
            "lens": self.lens and {"created": self.lens.metadata.get("created"), **self.lens.stored_fields()},
            "camera_height_mm": self.adjustment.problem.taped_height_mm,
            # Each point is one string, which keeps even a large survey quick to load.
            "columns": ", ".join([*COLUMNS, "use", "name"]),
            "points": [", ".join(row) for row in rows],
        }


def recorded_points(calibration: Calibration) -> set[str]:
    """The points that a calibration's file lists as used, each as `Survey.rows` writes it."""
    listed = calibration.metadata.get("inputs", {}).get("points")  # no schema checks this section of the file
    rows = (str(row).partition(", used, ") for row in (listed if isinstance(listed, list) else []))
    return {point for point, used, _ in rows if used}
