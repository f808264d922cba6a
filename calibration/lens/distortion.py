"""The distortion models that a lens may be fitted with. All are OpenCV's, so its functions read every lens file.

A ray at the angle a from the axis, with r = tan(a), lands at this distance from the centre, in focal lengths:

    r (1 + k1 r^2 + k2 r^4 + k3 r^6) / (1 + k4 r^2 + k5 r^4 + k6 r^6)

An ordinary lens needs no denominator. For a wide one the numerator alone swings back, and folds the frame's corners
over. A fitted denominator follows the boards well, but may reach zero just beyond them. So the wide models fix it at
that of the ideal wide lens, for which the distance is a itself, and fit the numerator's departure from that lens.
"""

from dataclasses import dataclass

import cv2

NO_DISTORTION = (0.0,) * 5
# k1, k2, p1, p2, k3, k4, k5, k6 of the ideal wide lens: a least-squares fit, true to 0.0003 rad up to 80 degrees.
EQUIDISTANT = (0.608637, 0.053012, 0.0, 0.0, 0.000334, 0.94091, 0.17098, 0.004308)
FIXED_DENOMINATOR = cv2.CALIB_RATIONAL_MODEL | cv2.CALIB_FIX_K4 | cv2.CALIB_FIX_K5 | cv2.CALIB_FIX_K6


@dataclass(frozen=True)
class DistortionModel:
    """Which terms are fitted. k1, k2, p1 and p2 always are."""

    is_wide: bool
    fits_k3: bool
    square_pixels: bool = False

    @property
    def start(self) -> tuple[float, ...]:
        """The coefficients that a fit starts from. Those that are not fitted keep these values."""
        return EQUIDISTANT if self.is_wide else NO_DISTORTION

    @property
    def flags(self) -> int:
        """The flags for cv2.calibrateCamera."""
        return (
            (FIXED_DENOMINATOR if self.is_wide else 0)
            | (0 if self.fits_k3 else cv2.CALIB_FIX_K3)
            | (cv2.CALIB_FIX_ASPECT_RATIO if self.square_pixels else 0)
        )
