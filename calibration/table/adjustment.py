"""The least-squares fit of a camera to surveyed points, and its uncertainty.

A camera is a vector: rvec, position in mm, then fx, fy, cx, cy and the distortion coefficients.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import least_squares

from platevision.calibration.camera import Calibration
from platevision.calibration.lens.model import camera_matrix_of
from platevision.calibration.table.lens_priors import LensPrior
from platevision.calibration.table.survey import Survey
from platevision.core.arrays import Array

HEIGHT = 5  # the camera's height is this element of its vector
TAPE_DOUBT = 0.005  # of a camera height taken with a tape, to a lens centre that nobody can see
# With few points the residuals say little about the noise, so this much is assumed, with the weight of a few residuals.
USUAL_NOISE_PX, USUAL_NOISE_WEIGHT = 0.5, 3.0


def project(camera: Array, points_mm: Array) -> tuple[Array, Array]:
    """The pixels, (n, 2), that see `points_mm`, and their derivatives by the camera, (n, 2, len(camera))."""
    matrix = camera_matrix_of(camera[6:])
    pixels, slopes = cv2.projectPoints(points_mm - camera[3:6], camera[:3], np.zeros(3), matrix, camera[10:])
    slopes[:, 3:6] = -slopes[:, 3:6] @ cv2.Rodrigues(camera[:3])[0]
    return pixels.reshape(-1, 2), slopes.reshape(len(points_mm), 2, -1)


def as_calibration(camera: Array, image_size: tuple[int, int]) -> Calibration:
    tvec_mm = -cv2.Rodrigues(camera[:3])[0] @ camera[3:6]
    return Calibration(image_size, camera_matrix_of(camera[6:]), camera[10:], camera[:3], tvec_mm)


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise |pixel residuals / noise|^2 + |w|^2 over the unknowns: rvec, position, and the prior's w."""

    survey: Survey
    prior: LensPrior
    noise_px: float = USUAL_NOISE_PX  # of one coordinate
    taped_height_mm: float | None = None

    @cached_property
    def camera_by_unknowns(self) -> Array:
        return np.asarray(block_diag(np.eye(6), self.prior.free))

    def camera(self, unknowns: Array) -> Array:
        return np.concatenate([unknowns[:6], self.prior.mean + self.prior.free @ unknowns[6:]])

    def misfits(self, unknowns: Array) -> tuple[Array, Array]:
        """In standard deviations: the pixels, then w, then any taped height; and their derivatives."""
        pixels, slopes = project(self.camera(unknowns), self.survey.points_mm)
        each = np.eye(len(unknowns))
        misfits = [(pixels - self.survey.pixels).ravel() / self.noise_px, unknowns[6:]]
        rows = [slopes.reshape(pixels.size, -1) @ self.camera_by_unknowns / self.noise_px, each[6:]]
        if taped_mm := self.taped_height_mm:
            misfits.append((unknowns[[HEIGHT]] - taped_mm) / (TAPE_DOUBT * taped_mm))
            rows.append(each[[HEIGHT]] / (TAPE_DOUBT * taped_mm))
        return np.concatenate(misfits), np.vstack(rows)

    def solve(self, start: Array) -> "Adjustment":
        """`start` holds the unknowns, or only the pose."""
        start = np.pad(start, (0, 6 + self.prior.free.shape[1] - len(start)))

        @lru_cache(1)  # SciPy asks for the misfits and for their derivatives separately
        def evaluate(*unknowns: float) -> tuple[Array, Array]:
            return self.misfits(np.array(unknowns))

        def misfits(unknowns: Array) -> Array:
            return evaluate(*unknowns)[0]

        def slopes(unknowns: Array) -> Array:
            return evaluate(*unknowns)[1]

        best = least_squares(misfits, start, slopes, method="lm", x_scale="jac", max_nfev=200).x
        return Adjustment(self, best, *evaluate(*best))


@dataclass(frozen=True, eq=False)
class Adjustment:
    problem: Problem
    unknowns: Array
    misfits: Array
    slopes: Array

    @cached_property
    def camera(self) -> Array:
        return self.problem.camera(self.unknowns)

    @cached_property
    def residuals_px(self) -> Array:
        """Predicted less given pixels, (n, 2)."""
        return self.misfits[: self.problem.survey.pixels.size].reshape(-1, 2) * self.problem.noise_px

    @cached_property
    def gain(self) -> Array:
        """How far the camera moves for one standard deviation of each misfit, (len(camera), len(misfits))."""
        scales = np.linalg.norm(self.slopes, axis=0) + 1e-30
        return np.asarray(self.problem.camera_by_unknowns / scales @ np.linalg.pinv(self.slopes / scales))

    @cached_property
    def fitted_covariance(self) -> Array:
        """Of the camera, leaving aside whatever of the lens was not fitted."""
        return np.asarray(self.gain @ self.gain.T)

    @cached_property
    def covariance(self) -> Array:
        """Of the camera. What was not fitted is wrong in itself, and also pulls on all that was."""
        survey = self.problem.survey
        unseen = np.pad(self.problem.prior.unseen, ((6, 0), (0, 0)))
        slopes = project(self.camera, survey.points_mm)[1].reshape(survey.pixels.size, -1)
        errors = self.gain[:, : len(slopes)] @ slopes @ unseen / self.problem.noise_px - unseen
        return np.asarray(self.fitted_covariance + errors @ errors.T)

    def leverage(self, points_mm: Array) -> Array:
        """The covariance of each point's predicted pixel over the noise's variance, (n, 2, 2)."""
        slopes = project(self.camera, points_mm)[1] / self.problem.noise_px
        return np.asarray(slopes @ self.fitted_covariance @ slopes.transpose(0, 2, 1))

    @cached_property
    def scatter(self) -> tuple[float, float]:
        """The residuals' sum of squares in px^2 and its degrees of freedom, with the usual noise counted in."""
        absorbed = np.trace(self.leverage(self.problem.survey.points_mm), axis1=1, axis2=2).sum()
        squares = (self.residuals_px**2).sum() + USUAL_NOISE_WEIGHT * USUAL_NOISE_PX**2
        return float(squares), float(self.residuals_px.size - absorbed + USUAL_NOISE_WEIGHT)

    @property
    def noise_px(self) -> float:
        """The noise of one coordinate, as the residuals show it."""
        return float(np.sqrt(self.scatter[0] / self.scatter[1]))

    @property
    def height_doubt(self) -> float:
        """The standard deviation of the camera's height above the points, over that height."""
        drop_mm = abs(self.camera[HEIGHT] - self.problem.survey.points_mm[:, 2].mean())
        return float(np.sqrt(self.covariance[HEIGHT, HEIGHT]) / drop_mm)


def adjust(problem: Problem, start: Array) -> Adjustment:
    """Solve, and again until the noise that weighs the points against the prior is the noise that they show."""
    for _ in range(6):
        fit = problem.solve(start)
        if abs(fit.noise_px / problem.noise_px - 1) < 0.02:
            break
        problem, start = replace(problem, noise_px=fit.noise_px), fit.unknowns
    return fit
