"""Fits a calibration to surveyed points, or explains why they give none."""

import cv2
import numpy as np

from platevision.calibration.file_format import HEIGHT_RANGE_MM, lens_problem, pose_problem
from platevision.calibration.lens.model import Lens, camera_matrix_of
from platevision.calibration.table.adjustment import HEIGHT, PRIOR_NOISE_PX, Adjustment, Resection, as_calibration
from platevision.calibration.table.blunders import MAX_BLUNDER_SHARE, homography_inliers, without_blunders
from platevision.calibration.table.layout import require_enough_in_frame, require_valid_layout
from platevision.calibration.table.lens_priors import LensPrior
from platevision.calibration.table.reliability import require_self_checking
from platevision.calibration.table.result import TableFit
from platevision.calibration.table.survey import Survey
from platevision.calibration.table.uncertainty import points_seen, view_grid
from platevision.core.arrays import Array
from platevision.core.errors import InputError

TRIAL_FOCALS = np.geomspace(0.4, 20, 25)  # in frame widths
TYPICAL_FOCAL = 1.5
UNOBSERVED_HEIGHT_STD = 0.25  # relative; this near the prior's own spread, the points have added little
MAX_NOISE_PX = 2.5
MAX_LENS_Z_SCORE = 6.0  # standard deviations from what the lens was thought to be
MAX_PREDICTION_STD_PX = 15.0  # RMS over the view
POINTS_TO_JUDGE_LENS = 10


def fit_table(
    survey: Survey, image_size: tuple[int, int], lens: Lens | None = None, camera_height_mm: float | None = None
) -> TableFit:
    """Fit the camera's pose to a survey, leaving out blunders. Raises InputError if the points give no usable camera.

    Without a `lens`, focal length and distortion are fitted from the points too.
    `camera_height_mm` is the lens's height above the rollers, as taken with a tape.
    """
    require_enough_in_frame(survey, image_size)
    used, fit = _robust_fit(survey, image_size, lens)
    if lens and len(survey) >= POINTS_TO_JUDGE_LENS:
        _require_right_lens(survey, lens, used, fit)
    _require_agreement(survey, used, fit)
    if camera_height_mm is not None:
        fit = _with_taped_height(fit, image_size, camera_height_mm)
    require_self_checking(fit, survey.names[~used])
    _require_plausible(fit, image_size)
    return TableFit(survey, used, fit, image_size, lens)


def _robust_fit(survey: Survey, image_size: tuple[int, int], lens: Lens | None) -> tuple[Array, Adjustment]:
    used = homography_inliers(survey, image_size)
    require_valid_layout(survey.subset(used))
    used, fit = without_blunders(survey, used, _first_fit(survey.subset(used), image_size, lens))
    require_valid_layout(survey.subset(used))
    if not lens:  # blunders may have spoilt the first guess at the focal length
        fit = _first_fit(survey.subset(used), image_size, lens)
    return used, fit


def _first_fit(survey: Survey, image_size: tuple[int, int], lens: Lens | None) -> Adjustment:
    if lens:
        return _fit_from_pnp(survey, LensPrior.from_lens(lens))
    priors = [LensPrior.ordinary(image_size, focal * max(image_size), len(survey)) for focal in TRIAL_FOCALS]
    squares = np.array([_solve_pnp(survey, prior)[1] for prior in priors])
    noise_variance = squares.min() / len(survey) + PRIOR_NOISE_PX**2
    fit = _fit_from_pnp(survey, priors[np.argmin(squares / noise_variance + np.log(TRIAL_FOCALS / TYPICAL_FOCAL) ** 2)])
    # Seen from straight above, a near camera and a far one give the same picture: then any focal length will do.
    is_observable = fit.height_relative_std < UNOBSERVED_HEIGHT_STD
    focal_px = abs(fit.camera[6]) if is_observable else TYPICAL_FOCAL * max(image_size)
    return _fit_from_pnp(survey, LensPrior.ordinary(image_size, focal_px, len(survey), fit_focal=is_observable))


def _fit_from_pnp(survey: Survey, prior: LensPrior, taped_height_mm: float | None = None) -> Adjustment:
    return Resection(survey, prior, taped_height_mm=taped_height_mm).adjust(_solve_pnp(survey, prior)[0])


def _solve_pnp(survey: Survey, prior: LensPrior) -> tuple[Array, float]:
    """The best rvec and position for the prior's mean lens, and the sum of squared residuals there."""
    middle_mm = survey.points_mm.mean(axis=0)
    given = survey.points_mm - middle_mm, survey.pixels, camera_matrix_of(prior.mean), prior.mean[4:]
    try:
        _, rvecs, tvecs, errors = cv2.solvePnPGeneric(*given, flags=cv2.SOLVEPNP_SQPNP)
        rvec, tvec, error_px = rvecs[0].ravel(), tvecs[0].ravel(), float(errors.ravel()[0])
    except (cv2.error, IndexError) as error:
        raise InputError(f"{survey.source}: the points cover too little of the frame; spread them wider") from error
    return np.r_[rvec, middle_mm - cv2.Rodrigues(rvec)[0].T @ tvec], survey.pixels.size * error_px**2


def _require_right_lens(survey: Survey, lens: Lens, used: Array, fit: Adjustment) -> None:
    """Refuse a lens file that does not fit. It would otherwise pass for noise, or make outer points look mistyped."""
    if used.all() and fit.noise_px < PRIOR_NOISE_PX and _lens_z_score(fit) < MAX_LENS_Z_SCORE:
        return
    used_without, without = _robust_fit(survey, lens.image_size, None)
    forced = _fit_from_pnp(survey.subset(used_without), fit.problem.prior)
    fits_worse = forced.noise_px > max(2 * without.noise_px, PRIOR_NOISE_PX) or _lens_z_score(forced) > MAX_LENS_Z_SCORE
    if fits_worse and without.noise_px < MAX_NOISE_PX and _lens_z_score(without) < MAX_LENS_Z_SCORE:
        raise InputError(
            f"{survey.source}: the lens file does not fit these points, which agree to {without.noise_px:.2f} px "
            "without it; is it from another camera, or was the lens refocused? Calibrate it again, or leave out --lens"
        )


def _require_agreement(survey: Survey, used: Array, fit: Adjustment) -> None:
    if (~used).mean() > MAX_BLUNDER_SHARE:
        raise InputError(
            f"{survey.source}: {(~used).sum()} of {len(survey)} points disagree with the rest, too many to be slips: "
            f"{', '.join(survey.names[~used][:8])}; are rows shifted, or units mixed?"
        )
    if not (fit.noise_px <= MAX_NOISE_PX and _lens_z_score(fit) <= MAX_LENS_Z_SCORE):
        errors_px = np.hypot(*fit.residuals_px.T)
        worst = f"the worst is {survey.names[used][errors_px.argmax()]}, {errors_px.max():.1f} px off"
        raise InputError(
            f"{survey.source}: no ordinary camera sees the points like this; "
            f"{worst if used.sum() > 5 else 'with so few, the wrong one cannot be told'}. "
            "Check their order, signs, heights and units"
        )


def _with_taped_height(fit: Adjustment, image_size: tuple[int, int], height_mm: float) -> Adjustment:
    survey, prior = fit.problem.survey, fit.problem.prior
    level_mm = survey.points_mm[:, 2].mean()
    if not HEIGHT_RANGE_MM[0] <= height_mm - level_mm <= HEIGHT_RANGE_MM[1]:
        raise InputError(f"--camera-height {height_mm:g}: give the lens's height above the rollers in millimetres")
    ratio = (height_mm - level_mm) / (fit.camera[HEIGHT] - level_mm)
    if fit.height_relative_std < UNOBSERVED_HEIGHT_STD and abs(ratio - 1) > 4 * fit.height_relative_std + 0.02:
        raise InputError(
            f"{survey.source}: the points put the camera {fit.camera[HEIGHT]:.0f} mm above the rollers, "
            f"not {height_mm:g} mm; check the units of both"
        )
    if not prior.calibrated:
        prior = LensPrior.ordinary(image_size, fit.camera[6] * ratio, len(survey))
    return _fit_from_pnp(survey, prior, height_mm)


def _require_plausible(fit: Adjustment, image_size: tuple[int, int]) -> None:
    survey, camera = fit.problem.survey, as_calibration(fit.camera, image_size)
    problem = pose_problem(camera.rvec, camera.tvec_mm)
    if problem := problem or lens_problem(image_size, camera.camera_matrix, camera.dist_coeffs):
        raise InputError(f"{survey.source}: the points give no usable camera; check their signs and units ({problem})")
    view_mm = points_seen(camera, view_grid(camera, 7), survey.points_mm[:, 2].mean())
    std_px = fit.noise_px * np.sqrt(np.trace(fit.leverage(view_mm), axis1=1, axis2=2).mean())
    if not std_px <= MAX_PREDICTION_STD_PX:
        raise InputError(
            f"{survey.source}: the points cover too little of the frame; the rest would be some {std_px:.0f} px "
            f"off. Spread them wider{'' if fit.problem.prior.calibrated else ', or give --lens'}"
        )


def _lens_z_score(fit: Adjustment) -> float:
    """How far the fit has moved the lens from its prior: the largest |w|, in standard deviations."""
    return float(np.abs(fit.unknowns[6:]).max(initial=0))
