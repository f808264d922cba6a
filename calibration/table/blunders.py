"""Finding the points that were mistyped or misclicked."""

from dataclasses import replace

import cv2
import numpy as np

from platevision.calibration.table.adjustment import Adjustment, adjust, project
from platevision.calibration.table.survey import Survey
from platevision.core.arrays import Array

FALSE_ALARM_CHANCE = 0.002  # that a survey with no blunder loses a point
MAX_BLUNDER_SHARE = 1 / 3
ROUGH_TOLERANCE = 0.03  # of the frame's diagonal: room for distortion and for heights
LOOK_AHEAD = 8  # blunders hide each other, so this many more points are tried after the last clear one


def roughly_consistent(survey: Survey, image_size: tuple[int, int]) -> Array:
    """Which points agree with one perspective transform. It keeps wild ones out of the first fit."""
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
    """From a fit to the `used` points: which points deserve to be used, and the fit to those.

    This is Rosner's test. The worst point is taken out, again and again, and the last one that was
    significantly off when its turn came marks how many were blunders.
    """
    used, fit = _with_wrongly_excluded(survey, used, fit)
    fewest = max(4 if fit.problem.prior.calibrated else 5, len(survey) * (1 - MAX_BLUNDER_SHARE) - 1)
    trial, trial_fit, since_last = used, fit, 0
    while trial.sum() - 1 >= fewest and since_last < LOOK_AHEAD:
        chances = _chances_of_used(trial_fit)
        trial = trial.copy()
        trial[np.flatnonzero(trial)[chances.argmin()]] = False
        trial_fit, since_last = _refit(survey, trial, trial_fit), since_last + 1
        if chances.min() < FALSE_ALARM_CHANCE / len(survey):
            used, fit, since_last = trial, trial_fit, 0
    return _with_wrongly_excluded(survey, used, fit)


def _refit(survey: Survey, used: Array, fit: Adjustment) -> Adjustment:
    return adjust(replace(fit.problem, survey=survey.only(used)), fit.unknowns)


def _with_wrongly_excluded(survey: Survey, used: Array, fit: Adjustment) -> tuple[Array, Adjustment]:
    while True:
        residuals_px = project(fit.camera, survey.points_mm)[0] - survey.pixels
        # Far outside the view the prediction is so vague that it would excuse anything.
        near = np.hypot(*residuals_px.T) < ROUGH_TOLERANCE * np.hypot(*np.ptp(survey.pixels[used], axis=0))
        excess = _weighed_squares(residuals_px[near], np.eye(2) + fit.leverage(survey.points_mm)[near])
        fitting = near.copy()
        fitting[near] = _chance(excess, *fit.scatter) >= FALSE_ALARM_CHANCE / len(survey)
        if not (fitting & ~used).any():
            return used, fit
        used = used | fitting
        fit = _refit(survey, used, fit)


def _chances_of_used(fit: Adjustment) -> Array:
    """For each point, the chance of lying this far from what all the others predict."""
    excess = _weighed_squares(fit.residuals_px, (1 + 1e-9) * np.eye(2) - fit.leverage(fit.problem.survey.points_mm))
    squares, freedom = fit.scatter
    # A blunder also strains the lens, and that part of its cost is not in the residuals.
    strain = (fit.unknowns[6:] ** 2).sum() * fit.problem.noise_px**2
    return _chance(excess, np.maximum(squares + strain - excess, 1e-6), freedom - 2)


def _weighed_squares(residuals_px: Array, covariances: Array) -> Array:
    return np.asarray((residuals_px * np.linalg.solve(covariances, residuals_px[..., None])[..., 0]).sum(axis=1))


def _chance(excess: Array, squares: float | Array, freedom: float) -> Array:
    """The tail of the F distribution with 2 and `freedom` degrees of freedom."""
    return np.asarray((1 + excess / squares) ** (-freedom / 2))
