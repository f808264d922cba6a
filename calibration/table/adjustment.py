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
TAPE_RELATIVE_STD = 0.005  # of a camera height taken with a tape, to a lens centre that nobody can see
# With few points the residuals say little about the noise, so this much is assumed, with the weight of a few residuals.
PRIOR_NOISE_PX, PRIOR_NOISE_DOF = 0.5, 3.0


def project(camera: Array, points_mm: Array) -> tuple[Array, Array]:
    """Project table points (n, 3) through a camera vector.

    Returns the pixels, (n, 2), and their Jacobian by the camera, (n, 2, len(camera)).
    """
    matrix = camera_matrix_of(camera[6:])
    pixels, jacobian = cv2.projectPoints(points_mm - camera[3:6], camera[:3], np.zeros(3), matrix, camera[10:])
    jacobian[:, 3:6] = -jacobian[:, 3:6] @ cv2.Rodrigues(camera[:3])[0]
    return pixels.reshape(-1, 2), jacobian.reshape(len(points_mm), 2, -1)


def as_calibration(camera: Array, image_size: tuple[int, int]) -> Calibration:
    """Convert a camera vector to a Calibration."""
    tvec_mm = -cv2.Rodrigues(camera[:3])[0] @ camera[3:6]
    return Calibration(image_size, camera_matrix_of(camera[6:]), camera[10:], camera[:3], tvec_mm)


@dataclass(frozen=True, eq=False)
class Resection:
    """The least-squares problem of fitting a camera to a survey, with a Gaussian prior on the lens.

    It minimises |pixel residuals / noise|^2 + |w|^2 over the unknowns: rvec, position, and the prior's w.
    A camera height taken with a tape is one more observation.
    """

    survey: Survey
    prior: LensPrior
    noise_px: float = PRIOR_NOISE_PX  # of one coordinate
    taped_height_mm: float | None = None

    @cached_property
    def camera_by_unknowns(self) -> Array:
        """The Jacobian of the camera vector by the unknowns, (len(camera), len(unknowns))."""
        return np.asarray(block_diag(np.eye(6), self.prior.fitted))

    def camera(self, unknowns: Array) -> Array:
        """The camera vector for these unknowns."""
        return np.concatenate([unknowns[:6], self.prior.mean + self.prior.fitted @ unknowns[6:]])

    def residuals(self, unknowns: Array) -> tuple[Array, Array]:
        """The residuals in standard deviations, (m,), and their Jacobian, (m, len(unknowns)).

        The pixels come first, then w, then any taped height.
        """
        pixels, jacobian = project(self.camera(unknowns), self.survey.points_mm)
        identity = np.eye(len(unknowns))
        residuals = [(pixels - self.survey.pixels).ravel() / self.noise_px, unknowns[6:]]
        rows = [jacobian.reshape(pixels.size, -1) @ self.camera_by_unknowns / self.noise_px, identity[6:]]
        if taped_mm := self.taped_height_mm:
            residuals.append((unknowns[[HEIGHT]] - taped_mm) / (TAPE_RELATIVE_STD * taped_mm))
            rows.append(identity[[HEIGHT]] / (TAPE_RELATIVE_STD * taped_mm))
        return np.concatenate(residuals), np.vstack(rows)

    def solve(self, start: Array) -> "Adjustment":
        """Solve by Levenberg-Marquardt. `start` holds all the unknowns, or only the pose."""
        start = np.pad(start, (0, 6 + self.prior.fitted.shape[1] - len(start)))

        @lru_cache(1)  # SciPy asks for the residuals and for their Jacobian separately
        def evaluate(*unknowns: float) -> tuple[Array, Array]:
            return self.residuals(np.array(unknowns))

        def residuals(unknowns: Array) -> Array:
            return evaluate(*unknowns)[0]

        def jacobian(unknowns: Array) -> Array:
            return evaluate(*unknowns)[1]

        best = least_squares(residuals, start, jacobian, method="lm", x_scale="jac", max_nfev=200).x
        return Adjustment(self, best, *evaluate(*best))

    def adjust(self, start: Array) -> "Adjustment":
        """Solve up to six times, re-estimating the noise that weighs points against prior, until it settles."""
        problem = self
        for _ in range(6):
            fit = problem.solve(start)
            if abs(fit.noise_px / problem.noise_px - 1) < 0.02:
                break
            problem, start = replace(problem, noise_px=fit.noise_px), fit.unknowns
        return fit


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The solution of a Resection, with the residuals (in standard deviations) and the Jacobian there."""

    problem: Resection
    unknowns: Array
    residuals: Array
    jacobian: Array

    @cached_property
    def camera(self) -> Array:
        """The fitted camera vector."""
        return self.problem.camera(self.unknowns)

    @cached_property
    def residuals_px(self) -> Array:
        """Predicted less given pixels, (n, 2)."""
        return self.residuals[: self.problem.survey.pixels.size].reshape(-1, 2) * self.problem.noise_px

    @cached_property
    def sensitivity(self) -> Array:
        """How far the camera moves for one standard deviation of each residual, (len(camera), len(residuals))."""
        scales = np.linalg.norm(self.jacobian, axis=0) + 1e-30
        return np.asarray(self.problem.camera_by_unknowns / scales @ np.linalg.pinv(self.jacobian / scales))

    @cached_property
    def fitted_covariance(self) -> Array:
        """The camera vector's covariance, without the effect of the lens terms that were not fitted."""
        return np.asarray(self.sensitivity @ self.sensitivity.T)

    @cached_property
    def covariance(self) -> Array:
        """The camera vector's full covariance, with unfitted lens terms as consider parameters.

        Such a term is wrong in itself, and also biases the terms that were fitted.
        """
        survey = self.problem.survey
        unfitted = np.pad(self.problem.prior.unfitted, ((6, 0), (0, 0)))
        jacobian = project(self.camera, survey.points_mm)[1].reshape(survey.pixels.size, -1)
        errors = self.sensitivity[:, : len(jacobian)] @ jacobian @ unfitted / self.problem.noise_px - unfitted
        return np.asarray(self.fitted_covariance + errors @ errors.T)

    def leverage(self, points_mm: Array) -> Array:
        """The covariance of each point's predicted pixel over the noise's variance, (n, 2, 2)."""
        jacobian = project(self.camera, points_mm)[1] / self.problem.noise_px
        return np.asarray(jacobian @ self.fitted_covariance @ jacobian.transpose(0, 2, 1))

    @cached_property
    def sum_of_squares(self) -> tuple[float, float]:
        """The residuals' sum of squares in px^2 and its degrees of freedom, both with the prior noise counted in."""
        # Not from `leverage`, whose rounding errors can exceed the count of residuals if the camera is a wild one.
        basis = np.linalg.qr(self.jacobian)[0]
        absorbed = (basis[: self.residuals_px.size] ** 2).sum()
        squares = (self.residuals_px**2).sum() + PRIOR_NOISE_DOF * PRIOR_NOISE_PX**2
        return float(squares), float(self.residuals_px.size - absorbed + PRIOR_NOISE_DOF)

    @property
    def noise_px(self) -> float:
        """The standard deviation of one pixel coordinate, as estimated from the residuals."""
        squares, dof = self.sum_of_squares
        return float(np.sqrt(squares / dof))

    @property
    def height_relative_std(self) -> float:
        """The standard deviation of the camera's height above the points, over that height."""
        drop_mm = abs(self.camera[HEIGHT] - self.problem.survey.points_mm[:, 2].mean())
        return float(np.sqrt(self.covariance[HEIGHT, HEIGHT]) / drop_mm)
