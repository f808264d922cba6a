"""Faults of a survey that show before any camera is fitted."""

import numpy as np

from platevision.calibration.table.survey import Survey, nearest_direction
from platevision.core.arrays import Array
from platevision.core.errors import InputError

MIN_POINTS = 4
MIN_SPAN_MM = 30.0  # a table typed in metres spans less
MIN_ASPECT_RATIO = 0.03  # the points' spread across their main direction, over that along it
EDGES = {"up": "top", "down": "bottom", "left": "left", "right": "right"}


def require_enough_in_frame(survey: Survey, image_size: tuple[int, int]) -> None:
    """Refuse a survey with too few points, or with more than a few outside the frame."""
    if len(survey) < MIN_POINTS:
        raise InputError(f"{survey.source}: has {len(survey)} points; {MIN_POINTS} is the least, and 20 to 30 are best")
    outside = ~survey.in_frame(image_size)
    if outside.sum() > len(survey) / 10 + 1 or (~outside).sum() < MIN_POINTS:
        raise InputError(
            f"{survey.source}: {outside.sum()} points lie outside a frame of {image_size[0]}x{image_size[1]}, such as "
            f"{survey.names[outside][0]}; are they from a frame of another size, or are u and v swapped?"
        )


def require_valid_layout(survey: Survey) -> None:
    """Refuse points that are collinear, typed in metres, or a mirror image of the frame."""
    flat_mm = survey.points_mm[:, :2]
    spans_mm = np.ptp(flat_mm, axis=0)
    if _aspect_ratio(survey.pixels) < MIN_ASPECT_RATIO or _all_but_one_in_line(survey.pixels):
        raise InputError(
            f"{survey.source}: the points lie on one line (collinear), or all but one do; spread them over the table"
        )
    if spans_mm.min() < MIN_SPAN_MM:
        raise InputError(
            f"{survey.source}: the points span only {spans_mm[0]:g} in x and {spans_mm[1]:g} in y; "
            "were metres typed for millimetres?"
        )
    levels_mm = np.unique(survey.points_mm[:, 2])
    # True heights under a millimetre come from an instrument, and so are all different.
    if len(levels_mm) <= 3 and levels_mm[0] >= 0 and 0 < levels_mm[-1] < 1:
        raise InputError(
            f"{survey.source}: z_mm is at most {levels_mm[-1]:g}; were metres typed for millimetres? If not, type 0"
        )
    if _aspect_ratio(flat_mm) < MIN_ASPECT_RATIO / 10:
        raise InputError(f"{survey.source}: x_mm and y_mm lie on one line (collinear), although u and v do not")
    axes_px = np.linalg.lstsq(flat_mm - flat_mm.mean(axis=0), survey.pixels - survey.pixels.mean(axis=0))[0]
    if np.linalg.det(axes_px) > 0:
        raise InputError(
            f"{survey.source}: the points are a mirror image of the frame. As given, x grows towards the "
            f"frame's {EDGES[nearest_direction(axes_px[0])]} edge. If that is downstream, change the sign of y; if it "
            "is upstream, change the sign of x; if it is neither, two columns are swapped. If x and y are right, "
            "turn off the camera's ReverseX and ReverseY"
        )


def _aspect_ratio(points: Array) -> float:
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return float(spreads[1] / max(spreads[0], 1e-12))


def _all_but_one_in_line(points: Array) -> bool:
    """Whether only one point is off the line. The others cannot check it, and it fixes no perspective."""
    leverages = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0] ** 2
    suspects = np.argsort(leverages.sum(axis=1))[-MIN_POINTS:]
    return any(_aspect_ratio(np.delete(points, index, axis=0)) < MIN_ASPECT_RATIO for index in suspects)
