"""A calibrated lens, and its file: ours, OpenCV's or ROS's."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from pydantic import NonNegativeFloat, model_validator

from platevision.calibration.file_format import FORMAT_VERSION, Numbers, OpticsFile
from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.files.yaml_files import MAX_BYTES, parse_yaml, read_yaml, write_yaml

# What OpenCV's samples and ROS call our keys.
KEY_ALIASES = {
    "cameraMatrix": "camera_matrix",
    "distortion_coefficients": "dist_coeffs",
    "distCoeffs": "dist_coeffs",
    "cameraResolution": "image_size",
    "avg_reprojection_error": "rms_px",
}
OPENCV_KEYS = (*KEY_ALIASES, *KEY_ALIASES.values(), "image_width", "image_height", "fisheye_model")
PINHOLE_MODELS = ("plumb_bob", "rational_polynomial")


class LensFile(OpticsFile):
    """The keys of a lens file. OpenCV's and ROS's names for them are accepted too."""

    rms_px: NonNegativeFloat | None = None
    covariance: Numbers | None = None

    @model_validator(mode="before")
    @classmethod
    def _resolve_aliases(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("fisheye_model") or given.get("distortion_model", PINHOLE_MODELS[0]) not in PINHOLE_MODELS:
            raise ValueError("describes a fisheye or unknown lens model; only OpenCV's pinhole models are supported")
        fields = {KEY_ALIASES.get(key, key): value for key, value in given.items()}
        if "image_width" in fields and "image_height" in fields:
            fields.setdefault("image_size", [fields["image_width"], fields["image_height"]])
        return fields

    @model_validator(mode="after")
    def _covariance_fits(self) -> Self:
        count = 4 + len(self.dist_coeffs)
        if self.covariance is not None and len(self.covariance) != count**2:
            raise ValueError(f"covariance needs {count} rows of {count} numbers, to match dist_coeffs")
        return self


@dataclass(frozen=True, eq=False)
class Lens:
    """A camera's intrinsics: OpenCV's pinhole model with distortion."""

    image_size: tuple[int, int]  # width, height
    camera_matrix: Array
    dist_coeffs: Array
    rms_px: float | None = None
    covariance: Array | None = None  # of `intrinsics`; None if the file does not say
    metadata: dict[str, Any] = field(default_factory=dict)  # how it was made: readout, created, quality, inputs

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a lens file of ours, OpenCV's or ROS's. Raises InputError if it describes no real pinhole lens."""
        file = _read_opencv_storage(path) or read_yaml(path, LensFile)
        covariance = None if file.covariance is None else np.reshape(file.covariance, (4 + len(file.dist_coeffs), -1))
        return cls(*file.optics(), file.rms_px, covariance, file.metadata())

    def save(self, path: Path) -> None:
        """Write the lens as YAML, atomically."""
        covariance = {} if self.covariance is None else {"covariance": self.covariance.tolist()}
        write_yaml(path, {"format_version": FORMAT_VERSION, **self.stored_fields(), **covariance, **self.metadata})

    def stored_fields(self) -> dict[str, Any]:
        """The main keys of a lens file. A calibration repeats them under `inputs`."""
        return {
            "image_size": list(self.image_size),
            "camera_matrix": self.camera_matrix.tolist(),
            "dist_coeffs": self.dist_coeffs.tolist(),
            "rms_px": self.rms_px,
        }

    @property
    def intrinsics(self) -> Array:
        """The vector of fx, fy, cx, cy and the distortion coefficients, in the order of OpenCV's Jacobian."""
        return np.concatenate([np.diag(self.camera_matrix)[:2], self.camera_matrix[:2, 2], self.dist_coeffs])


def camera_matrix_of(intrinsics: Array) -> Array:
    """The camera matrix, (3, 3), of a vector that starts with fx, fy, cx and cy."""
    fx, fy, cx, cy = intrinsics[:4]
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def _read_opencv_storage(path: Path) -> LensFile | None:
    """Read a file written by cv2.FileStorage, whose YAML no other parser reads. Returns None for any other file."""
    if not (path.is_file() and path.stat().st_size <= MAX_BYTES and b"opencv-matrix" in path.read_bytes()):
        return None
    try:
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
        nodes = {key: storage.getNode(key) for key in OPENCV_KEYS}
        fields = {key: _plain(node) for key, node in nodes.items() if not node.empty()}
    except (cv2.error, SystemError) as error:
        raise InputError(f"{path}: looks like an OpenCV file, but OpenCV cannot read it; is it cut short?") from error
    return parse_yaml(json.dumps(fields), str(path), LensFile)


def _plain(node: cv2.FileNode) -> Any:
    if node.isSeq():
        return [_plain(node.at(index)) for index in range(node.size())]
    if node.isMap():
        return _plain(node.getNode("data"))
    return node.string() if node.isString() else node.real()
