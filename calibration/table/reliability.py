"""Whether a survey can check itself: a slip in a point shows only if the other points say where it should be."""

import cv2
import numpy as np

from platevision.calibration.table.adjustment import Adjustment
from platevision.core.arrays import Array
from platevision.core.errors import InputError

MAX_LEAVE_ONE_OUT_STD_PX = 5.0
RECTANGLE_CLOSURE_MM = 5.0
LEAST_REDUNDANCY = 1e-12


def require_self_checking(fit: Adjustment, left_out: Array) -> None:
    """Refuse a fit that would follow one of its points wherever a slip put it, and then show that point as perfect.

    `left_out` has the names of the blunders, which are the first place to look.
    """
    survey = fit.problem.survey
    stds_px = np.where(_rectangle_corners(survey.points_mm), 0, _leave_one_out_stds_px(fit))
    if len(unchecked := survey.names[~(stds_px <= MAX_LEAVE_ONE_OUT_STD_PX)]):
        advice = f"Mend {', '.join(left_out[:8])}, which did not fit, or" if len(left_out) else "Look for one, and"
        raise InputError(
            f"{survey.source}: the other points cannot check {', '.join(unchecked[:8])}, so a slip there would pass "
            f"unnoticed. {advice} survey more points, spread evenly"
            f"{'' if fit.problem.prior.calibrated else ', or give --lens'}"
        )


def _leave_one_out_stds_px(fit: Adjustment) -> Array:
    """How closely the other points predict each point's pixel, in the direction in which they do worst, (n,)."""
    redundancies = 1 - np.linalg.eigvalsh(fit.leverage(fit.problem.survey.points_mm))[:, -1]
    return np.asarray(fit.noise_px / np.sqrt(redundancies.clip(LEAST_REDUNDANCY)))


def _rectangle_corners(points_mm: Array) -> Array:
    """The mask, (n,), of four outermost points whose opposite sides are equal. A mistyped corner would break that."""
    corners = cv2.convexHull((points_mm - points_mm[0])[:, :2].astype(np.float32), returnPoints=False).ravel()
    closes = len(corners) == 4 and np.linalg.norm([1, -1, 1, -1] @ points_mm[corners]) <= RECTANGLE_CLOSURE_MM
    return np.isin(np.arange(len(points_mm)), corners if closes else [])
