"""The camera model: where on the roller table each pixel looks."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import yaml

from platevision.calibration.file_format import FORMAT_VERSION, UNDISTORT_CRITERIA, CalibrationFile
from platevision.calibration.readout import Readout, differences, readout_of_picture
from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.files.atomic import write_file
from platevision.files.yaml_files import read_yaml

LEVEL_TOLERANCE_MM = 5.0  # this far from a known level, parallax is under 0.1% for a camera 5 m up


@dataclass(frozen=True, eq=False)
class Calibration:
    """A calibrated camera: its lens and its pose over the roller table, in OpenCV's conventions.

    The table frame is in mm: x downstream, y left, z up from the roller tops.
    """

    image_size: tuple[int, int]  # width, height
    camera_matrix: Array
    dist_coeffs: Array
    rvec: Array  # with tvec_mm: table to camera
    tvec_mm: Array
    only_level_mm: float | None = None  # set if the camera's height is unknown, so that only this z measures true
    metadata: dict[str, Any] = field(default_factory=dict)  # how it was made: readout, created, quality, inputs

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a calibration file. Raises InputError if it is malformed or describes no real camera."""
        file = read_yaml(Path(path), CalibrationFile)
        return cls(*file.optics(), np.array(file.rvec), np.array(file.tvec_mm), file.only_level_mm, file.metadata())

    def save(self, path: str | Path) -> None:
        """Write the calibration as YAML, atomically."""
        write_file(Path(path), self.to_text())

    def to_text(self) -> str:
        """The YAML that `save` writes. It reads back to the last bit."""
        geometry = {"format_version": FORMAT_VERSION, **self._geometry()}
        tail = yaml.safe_dump(self.metadata, sort_keys=False, allow_unicode=True, width=120) if self.metadata else ""
        return yaml.safe_dump(geometry, sort_keys=False, default_flow_style=None, width=120) + tail

    @property
    def readout(self) -> Readout:
        """The camera's mirroring, binning and region, if the pictures that it was made from recorded them."""
        return dict(self.metadata.get("readout", {}))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the geometry, in twelve hex digits. The file's date, comments and layout do not affect it."""
        numbers = np.concatenate([np.ravel(values) for values in self._geometry().values()]) + 0.0  # -0.0 becomes 0.0
        return hashlib.sha256(numbers.astype("<f8").tobytes()).hexdigest()[:12]

    @property
    def view_fingerprint(self) -> str:
        """The fingerprint of the first calibration made from the same clicked pixels. A background is tied to this."""
        return str(self.metadata.get("inputs", {}).get("same_view_as", self.fingerprint))

    def _geometry(self) -> dict[str, Any]:
        """The file's keys for the lens and the pose. The fingerprint depends on their order."""
        return {
            "image_size": [int(side) for side in self.image_size],
            "camera_matrix": self.camera_matrix.tolist(),
            "dist_coeffs": np.ravel(self.dist_coeffs).tolist(),
            "rvec": np.ravel(self.rvec).tolist(),
            "tvec_mm": np.ravel(self.tvec_mm).tolist(),
            **({} if self.only_level_mm is None else {"only_level_mm": float(self.only_level_mm)}),
        }

    def require_size(self, frame: Array) -> None:
        """Refuse a frame that this calibration was not made for."""
        (height, width), (own_width, own_height) = frame.shape[:2], self.image_size
        if (width, height) != (own_width, own_height):
            raise InputError(
                f"the frame is {width}x{height} but the calibration is for {own_width}x{own_height}; "
                "restore the camera's size, binning and region, or calibrate again"
            )

    def require_readout(self, picture: Path) -> None:
        """Refuse a snapshot that was taken with other mirroring, binning or offsets."""
        if self.readout and (taken := readout_of_picture(picture)) and (changes := differences(self.readout, taken)):
            raise InputError(f"{changes} at the calibration; restore that, or calibrate again")

    def require_level(self, z_mm: float) -> None:
        """Refuse a height above the rollers at which this calibration cannot measure."""
        if self.only_level_mm is not None and abs(z_mm - self.only_level_mm) > LEVEL_TOLERANCE_MM:
            raise InputError(
                f"the calibration holds only {self.only_level_mm:g} mm above the rollers, not at {z_mm:g} mm, "
                "as the camera's height is unknown; calibrate again with --camera-height or --lens"
            )

    @cached_property
    def camera_from_table(self) -> Array:
        """The rotation matrix from table axes to camera axes, (3, 3)."""
        return np.asarray(cv2.Rodrigues(self.rvec)[0])

    @cached_property
    def _table_from_camera(self) -> Array:
        return self.camera_from_table.T.copy()

    @cached_property
    def position_mm(self) -> Array:
        """The camera's position in the table frame, (3,)."""
        return np.asarray(-self.camera_from_table.T @ self.tvec_mm)

    def ray_slopes(self, pixels: Array) -> Array:
        """For pixels (n, 2), how far each ray moves in x and y for each mm that it descends, (n, 2)."""
        points = np.ascontiguousarray(pixels, dtype=float).reshape(-1, 1, 2)
        optics = (self.camera_matrix, self.dist_coeffs)
        per_mm_up = cv2.undistortPoints(points, *optics, R=self._table_from_camera, criteria=UNDISTORT_CRITERIA)
        return np.asarray(-per_mm_up.reshape(-1, 2))

    def table_from_pixels(self, pixels: Array, z_mm: float | Array = 0.0) -> Array:
        """Back-project pixels (n, 2) onto the height `z_mm`, one for all or one each. Returns x and y in mm, (n, 2)."""
        drop_mm = np.reshape(self.position_mm[2] - z_mm, (-1, 1))
        return np.asarray(self.position_mm[:2] + self.ray_slopes(pixels) * drop_mm)

    def pixels_from_table(self, points_mm: Array) -> Array:
        """Project table points (n, 3) to pixels (n, 2)."""
        return self.pixels_and_gradients(points_mm)[0]

    def pixels_and_gradients(self, points_mm: Array) -> tuple[Array, Array]:
        """Project table points (n, 3) to pixels (n, 2), with their derivatives by x, y and z in px/mm, (3, n, 2)."""
        points = np.ascontiguousarray(points_mm, dtype=float).reshape(-1, 1, 3)
        pixels, jacobian = cv2.projectPoints(points, self.rvec, self.tvec_mm, self.camera_matrix, self.dist_coeffs)
        by_tvec = jacobian[:, 3:6]
        return np.asarray(pixels.reshape(-1, 2)), (self._table_from_camera @ by_tvec.T).reshape(3, -1, 2)
