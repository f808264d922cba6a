"""How far off a calibration's millimetres are expected to be, and a Monte Carlo check of that."""

from dataclasses import replace

import cv2
import numpy as np

from platevision.calibration.camera import Calibration
from platevision.calibration.table.adjustment import TAPE_DOUBT, Adjustment, as_calibration, project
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
    return np.column_stack([calibration.table_from_pixels(pixels, z_mm), np.full(len(pixels), z_mm)])


def among(pixels: Array, surveyed_px: Array) -> Array:
    """Which pixels lie within the outline of the surveyed ones."""
    hull = cv2.convexHull(surveyed_px.astype(np.float32))
    return np.array([cv2.pointPolygonTest(hull, pixel, False) >= 0 for pixel in pixels.tolist()])


def expected_error_mm(fit: Adjustment, points_mm: Array) -> Array:
    """The RMS distance between each point and where the calibration would measure it, by linear propagation."""
    slopes = project(fit.camera, points_mm)[1]
    # Moving a point is the same as moving the camera the other way.
    mm_by_camera = np.linalg.solve(slopes[:, :, 3:5], slopes)
    return np.asarray(np.sqrt(np.einsum("nij,jk,nik->n", mm_by_camera, fit.covariance, mm_by_camera)))


def simulated_error_mm(
    fit: Adjustment, image_size: tuple[int, int], points_mm: Array, rng: np.random.Generator
) -> Array:
    """The same by trial: survey a camera that might be the true one, fit it afresh, and measure the points."""
    problem, prior = fit.problem, fit.problem.prior
    doubts = np.hstack([prior.free, prior.unseen])
    lens = prior.mean.copy()
    if not prior.calibrated:  # its focal length is no random draw: the points have fixed it
        doubts, lens[:2] = doubts[:, doubts[0] == 0], fit.camera[6]
    squares = np.zeros(len(points_mm))
    for _ in range(MONTE_CARLO_RUNS):
        truth = np.concatenate([fit.camera[:6], lens + doubts @ rng.standard_normal(doubts.shape[1])])
        pixels = rng.normal(project(truth, problem.survey.points_mm)[0], problem.noise_px)
        taped_mm = problem.taped_height_mm and truth[5] * rng.normal(1, TAPE_DOUBT)
        again = replace(problem, survey=replace(problem.survey, pixels=pixels), taped_height_mm=taped_mm)
        calibration = as_calibration(again.solve(fit.unknowns).camera, image_size)
        measured_mm = calibration.table_from_pixels(project(truth, points_mm)[0], points_mm[:, 2])
        squares += ((measured_mm - points_mm[:, :2]) ** 2).sum(axis=1)
    return np.sqrt(squares / MONTE_CARLO_RUNS)


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
