"""One lens model fitted to views of a board by OpenCV, and how well the views fix it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from platevision.calibration.lens.boards import Corners
from platevision.core.arrays import Array
from platevision.core.errors import InputError

DOUBT_FACTOR = 2.0  # corner errors are not independent (boards bend), so the formal uncertainty is too small
TOO_SIMILAR = (
    "the views are too similar to fix the focal length; "
    "tilt the board by 30 to 45 degrees, in a different direction in each photo"
)


@dataclass(frozen=True, eq=False)
class Solution:
    views: list[Corners]
    flags: int  # OpenCV's, for the terms that were held fixed
    camera_matrix: Array
    dist_coeffs: Array

    def pose(self, corners: Corners) -> tuple[Array, Array]:
        given = corners.board_mm, corners.pixels, self.camera_matrix, self.dist_coeffs
        _, rvec, tvec = cv2.solvePnP(*given, flags=cv2.SOLVEPNP_ITERATIVE)
        return rvec, tvec

    def project(self, corners: Corners) -> tuple[Array, Array]:
        """The residuals, (n, 2), at the board's best pose, and their derivatives by pose and lens, (2n, 15)."""
        pixels, slopes = cv2.projectPoints(corners.board_mm, *self.pose(corners), self.camera_matrix, self.dist_coeffs)
        return corners.pixels - pixels.reshape(-1, 2), slopes

    @cached_property
    def residuals_px(self) -> list[Array]:
        return [self.project(view)[0] for view in self.views]

    @property
    def rms_px(self) -> float:
        return rms_length(np.vstack(self.residuals_px))

    @cached_property
    def covariance(self) -> Array:
        """Of fx, fy, cx, cy, k1, k2, p1, p2 and k3, from what the poses of the boards cannot absorb."""
        free = np.eye(9)[:, : 8 if self.flags & cv2.CALIB_FIX_K3 else 9]
        if self.flags & cv2.CALIB_FIX_ASPECT_RATIO:
            free = free[:, 1:]
            free[0, 0] = 1  # fx moves with fy
        information = np.zeros((free.shape[1], free.shape[1]))
        for view in self.views:
            slopes = self.project(view)[1]
            by_pose, by_lens = slopes[:, :6], slopes[:, 6:] @ free
            unabsorbed = by_lens - by_pose @ np.linalg.lstsq(by_pose, by_lens)[0]
            information += unabsorbed.T @ unabsorbed
        residuals = np.vstack(self.residuals_px)
        variance = (residuals**2).sum() / (residuals.size - 6 * len(self.views) - len(information))
        return np.asarray(DOUBT_FACTOR**2 * variance * free @ np.linalg.inv(information) @ free.T)

    @property
    def focal_doubt(self) -> float:
        """The focal length's standard deviation over its value."""
        return float(np.sqrt(abs(self.covariance[0, 0])) / abs(self.camera_matrix[0, 0]))


def solve(views: list[Corners], image_size: tuple[int, int], flags: int) -> Solution:
    on_board = [view.board_mm.astype(np.float32) for view in views]
    pixels = [view.pixels.astype(np.float32) for view in views]
    try:
        _, matrix, distortion, _, _ = cv2.calibrateCamera(on_board, pixels, image_size, np.eye(3), None, flags=flags)
    except cv2.error as error:
        raise InputError(TOO_SIMILAR) from error
    return Solution(views, flags, matrix, distortion.ravel())


def rms_length(vectors: Array) -> float:
    return float(np.sqrt((vectors**2).sum(axis=1).mean()))
