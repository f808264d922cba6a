"""The camera model: where on the roller table each pixel looks."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import yaml

from platevision.core.arrays import Array
from platevision.core.yaml_files import write_yaml

_UNDISTORT_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-3)  # 30 steps, or 0.001 px


@dataclass(frozen=True, eq=False)
class Calibration:
    """A lens and a pose in OpenCV's conventions. The table frame is in mm: x downstream, y left, z up."""

    image_size: tuple[int, int]  # width, height
    camera_matrix: Array
    dist_coeffs: Array
    rvec: Array  # with tvec_mm: table to camera
    tvec_mm: Array

    @classmethod
    def load(cls, path: str | Path) -> Self:
        fields = yaml.safe_load(Path(path).read_text())
        arrays = (np.array(fields[key], float) for key in ("camera_matrix", "dist_coeffs", "rvec", "tvec_mm"))
        return cls((fields["image_size"][0], fields["image_size"][1]), *arrays)

    def save(self, path: str | Path) -> None:
        names = ("image_size", "camera_matrix", "dist_coeffs", "rvec", "tvec_mm")
        write_yaml(Path(path), {name: np.asarray(getattr(self, name)).tolist() for name in names})

    @cached_property
    def camera_from_table(self) -> Array:
        """The rotation, (3, 3)."""
        return np.asarray(cv2.Rodrigues(self.rvec)[0])

    @cached_property
    def position_mm(self) -> Array:
        """Where the camera stands, in the table frame."""
        return np.asarray(-self.camera_from_table.T @ self.tvec_mm)

    def ray_slopes(self, pixels: Array) -> Array:
        """For pixels (n, 2), how far each ray moves in x and y for each mm that it descends, (n, 2)."""
        points = np.ascontiguousarray(pixels, dtype=float).reshape(-1, 1, 2)
        flat = cv2.undistortPoints(points, self.camera_matrix, self.dist_coeffs, criteria=_UNDISTORT_UNTIL)
        rays = flat.reshape(-1, 2) @ self.camera_from_table[:2] + self.camera_from_table[2]
        return np.asarray(rays[:, :2] / -rays[:, 2:])

    def table_from_pixels(self, pixels: Array, z_mm: float | Array = 0.0) -> Array:
        """Where pixels (n, 2) meet the level `z_mm`, one for all or one each: x and y in mm, (n, 2)."""
        drop_mm = np.reshape(self.position_mm[2] - z_mm, (-1, 1))
        return np.asarray(self.position_mm[:2] + self.ray_slopes(pixels) * drop_mm)

    def pixels_from_table(self, points_mm: Array) -> Array:
        """The pixels, (n, 2), that see table points (n, 3)."""
        points = np.ascontiguousarray(points_mm, dtype=float).reshape(-1, 1, 3)
        pixels, _ = cv2.projectPoints(points, self.rvec, self.tvec_mm, self.camera_matrix, self.dist_coeffs)
        return np.asarray(pixels.reshape(-1, 2))
