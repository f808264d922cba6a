"""The schemas of lens and calibration files, with checks for values that no real camera has.

The field names of these models are the files' keys, so renaming one changes the format.
"""

from datetime import UTC, datetime
from typing import Annotated, Any, Self

import cv2
import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, model_validator

from platevision.calibration.readout import Readout
from platevision.core.arrays import Array

FORMAT_VERSION = 1
DISTORTION_LENGTHS = (4, 5, 8, 12, 14)  # OpenCV's pinhole models
FOCAL_RANGE = (0.2, 100.0)  # in frame widths: from 136 degrees of view to half a degree
MAX_PIXEL_ASPECT = 4.5  # binning along one axis gives up to 4
HEIGHT_RANGE_MM = (50.0, 100_000.0)
MAX_TILT_DEG = 80.0
MAX_SIDE_PX = 100_000
# To 0.001 px. An ordinary lens gets there in a few steps, but the corners of a wide one need many.
UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-3)


def creation_time() -> str:
    """The present time in UTC, as a file's `created` key holds it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def lens_problem(image_size: tuple[int, int], camera_matrix: Array, dist_coeffs: Array) -> str | None:
    """Check that the intrinsics could be a real lens's. Returns the reason if not, else None."""
    (fx, skew, cx), (below, fy, cy), last_row = camera_matrix
    width, height = image_size
    if skew or below or last_row.tolist() != [0, 0, 1]:
        return "camera_matrix must have the form [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]"
    if not all(FOCAL_RANGE[0] <= focal / max(image_size) <= FOCAL_RANGE[1] for focal in (fx, fy)):
        return f"camera_matrix has focal lengths of {fx:g} and {fy:g}; they must be in pixels, and of a real lens"
    if max(fx / fy, fy / fx) > MAX_PIXEL_ASPECT:
        return f"camera_matrix has focal lengths of {fx:g} and {fy:g}, which should be nearly equal"
    if not (0 < cx < width and 0 < cy < height):
        return f"camera_matrix puts the lens's centre at ({cx:g}, {cy:g}), outside the image_size of {width}x{height}"
    pixels = np.mgrid[0.05:0.95:5j, 0.05:0.95:5j].reshape(2, -1).T * image_size
    normalised = cv2.undistortPoints(pixels[:, None], camera_matrix, dist_coeffs, criteria=UNDISTORT_CRITERIA)
    rays = np.c_[normalised.reshape(-1, 2), np.ones(len(pixels))]
    back = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), camera_matrix, dist_coeffs)[0].reshape(-1, 2)
    if not np.abs(back - pixels).max() < 0.1:
        return "dist_coeffs bend the frame so far that it folds over; calibrate with the board out to the corners"
    return None


def pose_problem(rvec: Array, tvec_mm: Array) -> str | None:
    """Check that the pose is that of a camera looking down on the table. Returns the reason if not, else None."""
    camera_from_table = cv2.Rodrigues(rvec)[0]
    height_mm = -camera_from_table[:, 2] @ tvec_mm
    if height_mm <= 0:
        return "rvec and tvec_mm put the camera under the table; z must point up, and they lead from table to camera"
    if not HEIGHT_RANGE_MM[0] <= height_mm <= HEIGHT_RANGE_MM[1]:
        return f"the camera would stand {height_mm:.4g} mm above the table; lengths must be in millimetres, not metres"
    if -camera_from_table[2, 2] < np.cos(np.radians(MAX_TILT_DEG)):
        return f"rvec turns the camera more than {MAX_TILT_DEG:g} degrees from straight down, away from the table"
    return None


def _known_version(version: int) -> int:
    if version > FORMAT_VERSION:
        raise ValueError(f"is {version}, but this platevision reads up to {FORMAT_VERSION}; upgrade platevision")
    return version


def _flattened(value: Any) -> Any:
    """Flatten numbers that come as a list, as rows, or as the {rows, cols, data} of ROS."""
    if isinstance(value, dict) and "data" in value:
        value = value["data"]
    if isinstance(value, list) and value and all(isinstance(row, list) for row in value):
        if len(set(map(len, value))) > 1:
            raise ValueError("its rows differ in length; is there a decimal comma?")
        if len(value) * len(value[0]) > 1000:
            raise ValueError("holds far too many numbers")
        return [number for row in value for number in row]
    return value


def _numbers(*lengths: int) -> AfterValidator:
    def check(numbers: list[float]) -> list[float]:
        if len(numbers) not in lengths:
            raise ValueError(f"needs {' or '.join(map(str, lengths))} numbers, but has {len(numbers)}")
        return numbers

    return AfterValidator(check)


Numbers = Annotated[list[float], BeforeValidator(_flattened)]
FormatVersion = Annotated[PositiveInt, AfterValidator(_known_version)]
Side = Annotated[int, Field(gt=0, le=MAX_SIDE_PX)]


class OpticsFile(BaseModel):
    """The keys that lens files and calibration files share."""

    model_config = ConfigDict(allow_inf_nan=False)

    format_version: FormatVersion = FORMAT_VERSION
    image_size: tuple[Side, Side]
    camera_matrix: Annotated[Numbers, _numbers(9)]
    dist_coeffs: Annotated[Numbers, _numbers(*DISTORTION_LENGTHS)]
    readout: Readout | None = None
    created: Annotated[str, BeforeValidator(str)] | None = None
    quality: dict[str, Any] | None = None
    inputs: dict[str, Any] | None = None

    def optics(self) -> tuple[tuple[int, int], Array, Array]:
        """The image size (width, height), the camera matrix (3, 3) and the distortion coefficients."""
        return self.image_size, np.reshape(self.camera_matrix, (3, 3)), np.array(self.dist_coeffs)

    def metadata(self) -> dict[str, Any]:
        """The sections that tell how the file was made, without those that are missing or empty."""
        return {key: value for key in ("readout", "created", "quality", "inputs") if (value := getattr(self, key))}

    @model_validator(mode="after")
    def _lens_is_plausible(self) -> Self:
        if problem := lens_problem(*self.optics()):
            raise ValueError(problem)
        return self


class CalibrationFile(OpticsFile):
    """The keys of a calibration file: a lens and a pose."""

    rvec: Annotated[Numbers, _numbers(3)]
    tvec_mm: Annotated[Numbers, _numbers(3)]
    only_level_mm: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_not_a_lens_file(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "camera_matrix" in fields and not {"rvec", "tvec_mm"} & fields.keys():
            raise ValueError("has no rvec and tvec_mm: it describes only a lens; run `platevision calibrate table`")
        return fields

    @model_validator(mode="after")
    def _pose_is_plausible(self) -> Self:
        if problem := pose_problem(np.array(self.rvec), np.array(self.tvec_mm)):
            raise ValueError(problem)
        return self
