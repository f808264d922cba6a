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
FOCAL_DOUBT = 0.35  # of the focal length guessed from the points
CENTRE_DOUBT = 0.01  # of the frame's longer side
RADIAL_DOUBTS = np.array([0.2, 0.15, 0.1])  # k1, k2, k3
CORNER_BEND_LIMITS = np.array([[0.005, 0.0005, 0.0], [0.08, 0.03, 0.01]])  # each term's share of the corner's radius
TANGENTIAL_DOUBT = 7e-4
ASPECT_SLACK = 0.002  # with four points: lets the camera reproduce their perspective transform


@dataclass(frozen=True, eq=False)
class LensPrior:
    """The intrinsics are `mean + free @ w` in a fit, and in truth may also be off by `unseen @ w`, with w ~ N(0, 1)."""

    mean: Array  # (m,): fx, fy, cx, cy and the distortion coefficients
    free: Array  # (m, k)
    unseen: Array  # (m, j)
    calibrated: bool

    @classmethod
    def of(cls, lens: Lens) -> Self:
        nothing = np.zeros((len(lens.intrinsics), 0))
        if lens.covariance is None:
            return cls(lens.intrinsics, nothing, nothing, calibrated=True)
        # Factorised as correlations, because the variances span twelve orders of magnitude.
        doubts = np.sqrt(np.abs(np.diag(lens.covariance))) + 1e-30
        variances, directions = np.linalg.eigh(lens.covariance / np.outer(doubts, doubts))
        free = doubts[:, None] * directions * np.sqrt(variances.clip(0))
        return cls(lens.intrinsics, free, nothing, calibrated=True)

    @classmethod
    def ordinary(cls, image_size: tuple[int, int], focal_px: float, point_count: int, fit_focal: bool = True) -> Self:
        """Any ordinary lens with about this focal length."""
        width, height = image_size
        reach = (np.hypot(width, height) / 2 / focal_px) ** np.array([2, 4, 6])
        k1, k2, k3 = np.clip(RADIAL_DOUBTS * reach, *CORNER_BEND_LIMITS) / reach
        centre = CENTRE_DOUBT * max(image_size)
        doubts = np.diag([0, ASPECT_SLACK * focal_px, centre, centre, k1, k2, TANGENTIAL_DOUBT, TANGENTIAL_DOUBT, k3])
        doubts[:2, 0] = FOCAL_DOUBT * focal_px
        mean = np.array([focal_px, focal_px, (width - 1) / 2, (height - 1) / 2, 0, 0, 0, 0, 0])
        many = point_count > 4
        fitted = np.array([fit_focal, not many, True, True, *[many] * 5])
        unseen = np.array([not fit_focal, False, False, False, *[not many] * 5])
        return cls(mean, doubts[:, fitted], doubts[:, unseen], calibrated=False)
