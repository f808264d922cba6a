"""The 101-point contour of a plate end, and what follows from it. docs/measurement.md has the definitions.

Each function takes contours in mm of shape (..., 101), with lanes running from -y to +y.
"""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from platevision.core.arrays import Array
from platevision.core.errors import InputError

EndName = Literal["head", "tail"]
EndRefusalCode = Literal["hidden", "clipped", "implausible"]  # why an end that was seen is not measured
END_NAMES: tuple[EndName, EndName] = ("head", "tail")

LANES = 101
LANE_POSITIONS = np.linspace(-1.0, 1.0, LANES)  # in half usable widths
DEFAULT_TRIM_MM = 25.0
LEAST_LENGTH_MM = 1.0  # a trim or a thickness between 0 and this was given in metres
TOO_SQUARE_MM = 2.0  # below this mean crop length, a ratio of two areas is a ratio of noise
LEAST_CONTINUED_LANES = 8  # a contour is extrapolated from at least this many of its outermost lanes
_TRAPEZOIDS = np.r_[0.5, np.ones(LANES - 2), 0.5]  # each lane's weight in an integral
_LEFT_TRAPEZOIDS = _TRAPEZOIDS * (1 + np.sign(np.arange(LANES) - LANES // 2)) / 2


def require_trim_mm(trim_mm: float) -> float:
    """Return the side trim if it is 0, or finite and at least LEAST_LENGTH_MM. Raises InputError otherwise."""
    if not (trim_mm == 0 or LEAST_LENGTH_MM <= trim_mm < math.inf):
        raise InputError(
            f"the side trim must be 0, or {LEAST_LENGTH_MM:g} mm or more, not {trim_mm:g}; give mm, not metres"
        )
    return trim_mm


def from_shear_line(reach_mm: Array) -> Array:
    """Shift so that the least value, where the shear line lies, is 0."""
    return np.asarray(reach_mm - reach_mm.min(axis=-1, keepdims=True))


def symmetric(contour_mm: Array) -> Array:
    """The mean of a contour and its mirror image about the plate's axis, from its own shear line."""
    return from_shear_line((contour_mm + contour_mm[..., ::-1]) / 2)


def shape_distance_mm(contour_mm: ArrayLike, other_mm: ArrayLike) -> float:
    """The mean difference between two contours, each (101,), wherever their shear lines fell."""
    difference_mm = np.subtract(contour_mm, other_mm)
    return float(np.abs(difference_mm - difference_mm.mean()).mean())


def usable_width_mm(width_mm: float | Array, trim_mm: float | Array = DEFAULT_TRIM_MM) -> Array:
    """The width that is left once `trim_mm` is cut from each side. The lanes span it."""
    return np.asarray(width_mm - 2 * trim_mm)


@lru_cache(16)
def resampling(span: float) -> Array:
    """The matrix, (101, 101), that moves a contour onto lanes of another trim: contour @ resampling(span).

    The new lanes span `span` times the width of the old. Between old lanes the contour is straight. Beyond them it
    follows the parabola through the outermost, of which the further it must reach, the more are taken.
    """
    wanted = span * LANE_POSITIONS
    apart = np.abs(LANE_POSITIONS[:, None] - wanted.clip(-1, 1)) * (LANES - 1) / 2
    weights = np.maximum(1 - apart, 0)
    if span > 1:
        count = int(np.clip((span - 1) * LANES, LEAST_CONTINUED_LANES, LANES // 2))
        slope_and_bend = np.linalg.pinv(np.vander(LANE_POSITIONS[-count:] - 1, 3, increasing=True))[1:]
        beyond = np.maximum(wanted - 1, 0)
        continued = slope_and_bend.T @ np.array([beyond, beyond**2])
        weights[-count:] += continued
        weights[:count] += continued[::-1, ::-1]
    return np.asarray(weights)


def irregular_area_mm2(contour_mm: Array, width_mm: float | Array, trim_mm: float | Array = DEFAULT_TRIM_MM) -> Array:
    """The contour's integral over the usable width of a plate that is `width_mm` wide."""
    return np.asarray(contour_mm @ _TRAPEZOIDS * usable_width_mm(width_mm, trim_mm) / (LANES - 1))


def symmetry_ratio(contour_mm: Array) -> Array:
    """The area on the +y side over that on the -y side; 1 for an end too square to tell."""
    left, right = contour_mm @ _LEFT_TRAPEZOIDS, contour_mm @ _LEFT_TRAPEZOIDS[::-1]
    return np.where(left + right < TOO_SQUARE_MM * (LANES - 1), 1.0, left / np.maximum(right, 1e-3))
