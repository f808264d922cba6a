"""One lens model fitted to views of a board by OpenCV, with its covariance."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from platevision.calibration.lens.boards import Corners
from platevision.calibration.lens.distortion import DistortionModel
from platevision.core.arrays import Array
from platevision.core.errors import refused_as

STD_INFLATION = 2.0  # corner errors are not independent (boards bend), so the formal uncertainty is too small
TRIAL_FOCALS = np.geomspace(0.2, 2.0, 12)  # in lengths of the frame's longer side
GUESS_VIEWS = 8
TOO_SIMILAR = (
    "the views are too similar to fix the focal length; "
    "tilt the board by 30 to 45 degrees, in a different direction in each photo"
)


@dataclass(frozen=True, eq=False)
class LensSolution:
    """The intrinsics that cv2.calibrateCamera found for these views with this model."""

    views: list[Corners]
    model: DistortionModel
    camera_matrix: Array
    dist_coeffs: Array

    def pose(self, corners: Corners) -> tuple[Array, Array]:
        """The board's pose under this lens, by PnP: rvec and tvec in mm, from board to camera."""
        given = corners.board_mm, corners.pixels, self.camera_matrix, self.dist_coeffs
        _, rvec, tvec = cv2.solvePnP(*given, flags=cv2.SOLVEPNP_ITERATIVE)
        return rvec, tvec

    def project(self, corners: Corners) -> tuple[Array, Array]:
        """Reproject the corners at the board's best pose.

        Returns the residuals in px, (n, 2), and the projection's Jacobian by pose and lens, (2n, 6 + terms).
        """
        rvec, tvec = self.pose(corners)
        pixels, jacobian = cv2.projectPoints(corners.board_mm, rvec, tvec, self.camera_matrix, self.dist_coeffs)
        return corners.pixels - pixels.reshape(-1, 2), jacobian

    @cached_property
    def residuals_px(self) -> list[Array]:
        """The reprojection residuals of each view, (n, 2)."""
        return [self.project(view)[0] for view in self.views]

    @property
    def rms_px(self) -> float:
        """The RMS reprojection error over all corners."""
        return rms_length(np.vstack(self.residuals_px))

    @property
    def high_error_px(self) -> float:
        """The reprojection error that a tenth of the corners exceed. It shows a poor fit at the edges, but no stray."""
        return float(np.percentile(np.hypot(*np.vstack(self.residuals_px).T), 90))

    @cached_property
    def covariance(self) -> Array:
        """The covariance of fx, fy, cx, cy and the distortion terms, with the boards' poses marginalised out."""
        free = np.eye(4 + len(self.dist_coeffs))[:, : 9 if self.model.fits_k3 else 8]
        if self.model.square_pixels:
            free = free[:, 1:]
            free[0, 0] = 1  # fx moves with fy
        information = np.zeros((free.shape[1], free.shape[1]))
        for view in self.views:
            jacobian = self.project(view)[1]
            by_pose, by_lens = jacobian[:, :6], jacobian[:, 6:] @ free
            unabsorbed = by_lens - by_pose @ np.linalg.lstsq(by_pose, by_lens)[0]
            information += unabsorbed.T @ unabsorbed
        residuals = np.vstack(self.residuals_px)
        variance = (residuals**2).sum() / (residuals.size - 6 * len(self.views) - len(information))
        return np.asarray(STD_INFLATION**2 * variance * free @ np.linalg.inv(information) @ free.T)

    @property
    def focal_relative_std(self) -> float:
        """The focal length's standard deviation over its value."""
        return float(np.sqrt(abs(self.covariance[0, 0])) / abs(self.camera_matrix[0, 0]))


def solve(views: list[Corners], image_size: tuple[int, int], model: DistortionModel) -> LensSolution:
    """Fit a lens to the views with cv2.calibrateCamera."""
    on_board = [view.board_mm.astype(np.float32) for view in views]
    pixels = [view.pixels.astype(np.float32) for view in views]
    with refused_as(TOO_SIMILAR, cv2.error):
        # OpenCV's own first guess assumes that straight lines stay straight.
        start = _wide_guess(views, image_size, model) if model.is_wide else np.eye(3)
        flags = model.flags | (cv2.CALIB_USE_INTRINSIC_GUESS if model.is_wide else 0)
        _, matrix, distortion, _, _ = cv2.calibrateCamera(
            on_board, pixels, image_size, start, np.array(model.start), flags=flags
        )
    return LensSolution(views, model, matrix, distortion.ravel()[: len(model.start)])


def _wide_guess(views: list[Corners], image_size: tuple[int, int], model: DistortionModel) -> Array:
    """The camera matrix, (3, 3), of the centred, ideal wide lens that fits the views best."""
    cx, cy = (np.array(image_size) - 1) / 2
    matrices = (np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]]) for focal in TRIAL_FOCALS * max(image_size))
    trials = (LensSolution(views[:GUESS_VIEWS], model, matrix, np.array(model.start)) for matrix in matrices)
    return min(trials, key=lambda trial: trial.rms_px).camera_matrix


def rms_length(vectors: Array) -> float:
    """The root mean square length of vectors (n, 2)."""
    return float(np.sqrt((vectors**2).sum(axis=1).mean()))
