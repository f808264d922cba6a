"""What is known of the lens before the surveyed points are seen.

The points then correct the lens as far as they can, and no further: a few points leave it near an ordinary
lens, many points find its true distortion, and the uncertainty that remains is known either way.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.calibration.lens.model import Lens
from platevision.core.arrays import Array

# Standard deviations among machine-vision lenses, by our own judgement.
FOCAL_STD = 0.35  # of the focal length guessed from the points
CENTRE_STD = 0.01  # of the frame's longer side
RADIAL_STDS = np.array([0.2, 0.15, 0.1])  # k1, k2, k3
CORNER_SHIFT_LIMITS = np.array([[0.005, 0.0005, 0.0], [0.08, 0.03, 0.01]])  # each term's share of the corner's radius
TANGENTIAL_STD = 7e-4
ASPECT_STD = 0.002  # with four points: lets the camera reproduce their perspective transform


@dataclass(frozen=True, eq=False)
class LensPrior:
    """A Gaussian prior on the intrinsics, split into the directions that are fitted and those that are not.

    In a fit the intrinsics are `mean + fitted @ w`. The true ones may also be off by `unfitted @ v`.
    Both w and v are standard normal.
    """

    mean: Array  # (m,): fx, fy, cx, cy and the distortion coefficients
    fitted: Array  # (m, k)
    unfitted: Array  # (m, j)
    calibrated: bool

    @classmethod
    def from_lens(cls, lens: Lens) -> Self:
        """The prior that a lens file gives. A lens with no covariance is taken as exact."""
        nothing = np.zeros((len(lens.intrinsics), 0))
        if lens.covariance is None:
            return cls(lens.intrinsics, nothing, nothing, calibrated=True)
        # Factorised as correlations, because the variances span twelve orders of magnitude.
        stds = np.sqrt(np.abs(np.diag(lens.covariance))) + 1e-30
        variances, directions = np.linalg.eigh(lens.covariance / np.outer(stds, stds))
        fitted = stds[:, None] * directions * np.sqrt(variances.clip(0))
        return cls(lens.intrinsics, fitted, nothing, calibrated=True)

    @classmethod
    def ordinary(cls, image_size: tuple[int, int], focal_px: float, point_count: int, fit_focal: bool = True) -> Self:
        """The prior for an uncalibrated lens of about this focal length. Four points do not fit its distortion."""
        width, height = image_size
        radius_powers = (np.hypot(width, height) / 2 / focal_px) ** np.array([2, 4, 6])
        k1, k2, k3 = np.clip(RADIAL_STDS * radius_powers, *CORNER_SHIFT_LIMITS) / radius_powers
        centre = CENTRE_STD * max(image_size)
        stds = np.diag([0, ASPECT_STD * focal_px, centre, centre, k1, k2, TANGENTIAL_STD, TANGENTIAL_STD, k3])
        stds[:2, 0] = FOCAL_STD * focal_px
        mean = np.array([focal_px, focal_px, (width - 1) / 2, (height - 1) / 2, 0, 0, 0, 0, 0])
        many = point_count > 4
        # In the order of the columns of `stds`: focal length, aspect, cx, cy, and the five distortion terms.
        is_fitted = np.array([fit_focal, not many, True, True, *[many] * 5])
        is_unfitted = np.array([not fit_focal, False, False, False, *[not many] * 5])
        return cls(mean, stds[:, is_fitted], stds[:, is_unfitted], calibrated=False)
