"""Finds a survey's blunders: the outliers that were mistyped or misclicked."""

from dataclasses import replace

import cv2
import numpy as np

from platevision.calibration.table.adjustment import Adjustment, project
from platevision.calibration.table.survey import Survey
from platevision.core.arrays import Array

FALSE_ALARM_RATE = 0.002  # the probability that a survey with no blunder loses a point
MAX_BLUNDER_SHARE = 1 / 3
ROUGH_TOLERANCE = 0.03  # of the frame's diagonal: room for distortion and for heights
LOOK_AHEAD = 8  # blunders mask each other, so this many more points are tried after the last clear one


def homography_inliers(survey: Survey, image_size: tuple[int, int]) -> Array:
    """The mask, (n,), of points that fit one RANSAC homography. It keeps wild ones out of the first fit."""
    inside = survey.in_frame(image_size)
    if inside.sum() < 6:
        return inside
    flat_mm = survey.points_mm[inside, :2] - np.median(survey.points_mm[inside, :2], axis=0)
    tolerance_px = ROUGH_TOLERANCE * float(np.hypot(*image_size))
    _, agrees = cv2.findHomography(flat_mm, survey.pixels[inside], cv2.RANSAC, tolerance_px)
    if agrees is not None and agrees.sum() >= 5:
        inside[inside] = agrees.ravel() > 0
    return inside


def without_blunders(survey: Survey, used: Array, fit: Adjustment) -> tuple[Array, Adjustment]:
    """Remove blunders by Rosner's test (generalised ESD). Returns the mask of good points, (n,), and the fit to them.

    `fit` is a fit to the `used` points. The worst point is taken out, again and again, and the last one
    that was significantly off when its turn came marks how many were blunders.
    """
    used, fit = _readmit_inliers(survey, used, fit)
    fewest = max(4 if fit.problem.prior.calibrated else 5, len(survey) * (1 - MAX_BLUNDER_SHARE) - 1)
    trial, trial_fit, since_last = used, fit, 0
    while trial.sum() - 1 >= fewest and since_last < LOOK_AHEAD:
        p_values = _leave_one_out_p_values(trial_fit)
        trial = trial.copy()
        trial[np.flatnonzero(trial)[p_values.argmin()]] = False
        trial_fit, since_last = _refit(survey, trial, trial_fit), since_last + 1
        if p_values.min() < FALSE_ALARM_RATE / len(survey):
            used, fit, since_last = trial, trial_fit, 0
    return _readmit_inliers(survey, used, fit)


def _refit(survey: Survey, used: Array, fit: Adjustment) -> Adjustment:
    return replace(fit.problem, survey=survey.subset(used)).adjust(fit.unknowns)


def _readmit_inliers(survey: Survey, used: Array, fit: Adjustment) -> tuple[Array, Adjustment]:
    """Take back the excluded points that the fit predicts well, and refit, until there are no more."""
    while True:
        residuals_px = project(fit.camera, survey.points_mm)[0] - survey.pixels
        # Far outside the view the prediction is so uncertain that any point would pass.
        near = np.hypot(*residuals_px.T) < ROUGH_TOLERANCE * np.hypot(*np.ptp(survey.pixels[used], axis=0))
        excess = _mahalanobis_squared(residuals_px[near], np.eye(2) + fit.leverage(survey.points_mm)[near])
        fitting = near.copy()
        fitting[near] = _p_value(excess, *fit.sum_of_squares) >= FALSE_ALARM_RATE / len(survey)
        if not (fitting & ~used).any():
            return used, fit
        used = used | fitting
        fit = _refit(survey, used, fit)


def _leave_one_out_p_values(fit: Adjustment) -> Array:
    """For each fitted point, the probability of lying this far from what all the others predict."""
    excess = _mahalanobis_squared(fit.residuals_px, (1 + 1e-9) * np.eye(2) - fit.leverage(fit.problem.survey.points_mm))
    squares, dof = fit.sum_of_squares
    # A blunder also pulls the lens from its prior, and that part of its cost is not in the residuals.
    prior_cost = (fit.unknowns[6:] ** 2).sum() * fit.problem.noise_px**2
    return _p_value(excess, np.maximum(squares + prior_cost - excess, 1e-6), dof - 2)


def _mahalanobis_squared(residuals_px: Array, covariances: Array) -> Array:
    return np.asarray((residuals_px * np.linalg.solve(covariances, residuals_px[..., None])[..., 0]).sum(axis=1))


def _p_value(excess: Array, squares: float | Array, dof: float) -> Array:
    """The tail of the F distribution with 2 and `dof` degrees of freedom."""
    return np.asarray((1 + excess / squares) ** (-dof / 2))
