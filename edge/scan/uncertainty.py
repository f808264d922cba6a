"""How far a plate's length, widths and camber may be out, and how much of that is too much."""

import math

import numpy as np

from platevision.core.outlines import PlateShape
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import median
from platevision.edge.gauge.uncertainty import most_width_uncertainty_mm
from platevision.edge.scan.ends import PassedEnd
from platevision.edge.scan.passages import Passage
from platevision.edge.scan.poses import JointFit, Points

# Errors that all frames share, and that the fit cannot see. They were set on simulated plates.
SCALE_ERROR = 8e-5
TIP_ERROR_PX = 0.4
BOW_ERROR_PX = 0.016  # of a straight side, over the view
WIDTH_ERROR_PX = 0.07
CORRELATED = 1.5  # by how much the fit's own standard errors fall short
UNSEEN_STRETCH_ERRORS = 0.7  # the noisier the landmarks, the more stretch they may hide

# Each may be uncertain by so many mm, or by this share of the length if that is more.
MOST_LENGTH_MM, MOST_LENGTH_SHARE = 24.0, 0.0007
MOST_CAMBER_MM, MOST_CAMBER_SHARE = 12.0, 0.0005


def uncertainties_mm(
    passage: Passage,
    fit: JointFit,
    ends: list[PassedEnd],
    sides: Points,
    gap_mm: float,
    slid_mm: float,
    pixel_mm: float,
) -> tuple[float, float, float]:
    """Bounds on the errors of the length, of a width and of the camber.

    A side showed in no frame for `gap_mm`, and the surface seems to have slid by `slid_mm` against the ends.
    """
    tail_mm, head_mm = (end.shear_point_mm(fit).real for end in ends)
    view_mm = float(np.ptp(sides.points_mm.real))
    stretch, stretch_error = fit.stretch()
    stretch = math.hypot(max(abs(stretch) - stretch_error, 0), UNSEEN_STRETCH_ERRORS * stretch_error)
    length_errors_mm = [
        stretch * max(head_mm - tail_mm - view_mm, 0),
        CORRELATED * fit.distance_std_mm(0, 1),
        slid_mm,
        SCALE_ERROR * (head_mm - tail_mm),
        *(
            math.hypot(TIP_ERROR_PX * pixel_mm * (1 + 2 * end.tip_slope), end.measured.uncertainty_mm / 2)
            for end in ends
        ),
    ]
    shared_px = median(np.array([each.silhouette.shared_errors_px.mean() for each in passage.keyframes]))
    points_a_knot = len(sides.frames) / fit.sides_mm.size
    width_errors_mm = [
        CORRELATED * fit.across.misfit * median(sides.errors_mm) * math.sqrt(2 / points_a_knot),
        pixel_mm * math.hypot(WIDTH_ERROR_PX, 1.5 * shared_px),
        P.steepest_taper * gap_mm / 2,
    ]
    camber_errors_mm = [
        CORRELATED * fit.bow_std_mm(tail_mm, head_mm),
        BOW_ERROR_PX * pixel_mm * ((head_mm - tail_mm) / view_mm) ** 2,
        WIDTH_ERROR_PX * pixel_mm,
    ]
    return 2 * math.hypot(*length_errors_mm), 2 * math.hypot(*width_errors_mm), 2 * math.hypot(*camber_errors_mm)


def too_uncertain(shape: PlateShape, pixel_mm: float) -> str:
    """Why this shape must be refused; else nothing."""
    limits_mm = {
        "length": (shape.length_uncertainty_mm, max(MOST_LENGTH_MM, MOST_LENGTH_SHARE * shape.length_mm)),
        "camber": (shape.camber_uncertainty_mm, max(MOST_CAMBER_MM, MOST_CAMBER_SHARE * shape.length_mm)),
        "width": (shape.width_uncertainty_mm, most_width_uncertainty_mm(pixel_mm)),
    }
    reasons = (f"its {name} is uncertain by {own:.0f} mm" for name, (own, most) in limits_mm.items() if not own < most)
    return next(reasons, "")
