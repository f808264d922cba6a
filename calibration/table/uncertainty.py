"""The expected error of a calibration in mm, by linear propagation and by Monte Carlo."""

from dataclasses import replace

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.calibration.table.adjustment import HEIGHT, TAPE_RELATIVE_STD, Adjustment, as_calibration, project
from platevision.core.arrays import Array

MONTE_CARLO_RUNS = 200
MAX_RAY_SLOPE = 4.0  # flatter rays, 76 degrees from straight down, meet the table too far away to matter


def view_grid(calibration: Calibration, side: int = 21) -> Array:
    """Pixels spread evenly over as much of the frame as sees the table, (n, 2)."""
    steps = np.linspace(0, 1, side)
    pixels = np.reshape(np.meshgrid(steps, steps), (2, -1)).T * (np.array(calibration.image_size) - 1)
    slopes = calibration.ray_slopes(pixels)
    ahead = np.c_[slopes, -np.ones(len(slopes))] @ calibration.camera_from_table[2] > 0
    return np.asarray(pixels[ahead & (np.hypot(*slopes.T) < MAX_RAY_SLOPE)])


def points_seen(calibration: Calibration, pixels: Array, z_mm: float) -> Array:
    """The table points, (n, 3), that pixels (n, 2) see at the height `z_mm`."""
    return np.column_stack([calibration.table_from_pixels(pixels, z_mm), np.full(len(pixels), z_mm)])


def expected_error_mm(fit: Adjustment, points_mm: Array) -> Array:
    """The RMS error with which each table point (n, 3) would be measured, (n,), by propagating the covariance."""
    jacobian = project(fit.camera, points_mm)[1]
    # Moving a point is the same as moving the camera the other way.
    mm_by_camera = np.linalg.solve(jacobian[:, :, 3:5], jacobian)
    return np.asarray(np.sqrt(np.einsum("nij,jk,nik->n", mm_by_camera, fit.covariance, mm_by_camera)))


def simulated_error_mm(
    fit: Adjustment, image_size: tuple[int, int], points_mm: Array, rng: np.random.Generator
) -> Array:
    """Estimate `expected_error_mm` by Monte Carlo, (n,).

    Each run draws a camera that might be the true one, simulates its survey, fits that, and measures the points.
    """
    problem, prior = fit.problem, fit.problem.prior
    factors = np.hstack([prior.fitted, prior.unfitted])
    lens = prior.mean.copy()
    if not prior.calibrated:  # its focal length is no random draw: the points have fixed it
        factors, lens[:2] = factors[:, factors[0] == 0], fit.camera[6]
    squares = np.zeros(len(points_mm))
    for _ in range(MONTE_CARLO_RUNS):
        truth = np.concatenate([fit.camera[:6], lens + factors @ rng.standard_normal(factors.shape[1])])
        pixels = rng.normal(project(truth, problem.survey.points_mm)[0], problem.noise_px)
        taped_mm = problem.taped_height_mm and truth[HEIGHT] * rng.normal(1, TAPE_RELATIVE_STD)
        again = replace(problem, survey=replace(problem.survey, pixels=pixels), taped_height_mm=taped_mm)
        calibration = as_calibration(again.solve(fit.unknowns).camera, image_size)
        measured_mm = calibration.table_from_pixels(project(truth, points_mm)[0], points_mm[:, 2])
        squares += ((measured_mm - points_mm[:, :2]) ** 2).sum(axis=1)
    return np.sqrt(squares / MONTE_CARLO_RUNS)


def rms(values: Array) -> float:
    """The root mean square of all the values."""
    return float(np.sqrt(np.mean(values**2)))
