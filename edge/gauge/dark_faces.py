"""Tells the foot of a bright side face from the top edge of one that is as dark as the table.

Both are one plain step. But the table's own pattern, of rolls and grime, reaches right up to a foot, and stops a
face's width short of a top edge.
"""

import math

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.edge_model import Guesses
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import Picture, median, smoothed

CLEAR_OF_BLUR_PX, EVEN_WITHIN_PX = 3.0, 0.7
SMOOTHED_OVER = 21  # points: the pattern itself moves each point a little


def is_a_top_edge(picture: Picture, edge: Guesses, is_found: Array) -> bool:
    """Whether the fitted points lie on the top edge, where their side face shows."""
    is_wide = is_found & (edge.faces_px > P.least_dark_face_px)
    if np.count_nonzero(is_wide) < 2 * P.least_points:
        return False
    points = smoothed(edge.points, SMOOTHED_OVER)
    rows = np.flatnonzero(is_wide & (np.abs(((points - edge.points) / edge.normals).real) < EVEN_WITHIN_PX))
    if len(rows) < 2 * P.least_points:
        return False
    # Read the level inside the steel, half way across where the face would be, and twice more at equal steps.
    half_px = edge.faces_px[rows] / 2
    step_px = half_px + CLEAR_OF_BLUR_PX
    offsets_px = np.array([-step_px, half_px, half_px + step_px, half_px + 2 * step_px])
    steel, near, table, far = picture.levels(points[rows] + offsets_px * edge.normals[rows]).astype(float)
    # Regress the near and the far level on the table's between them, and on whatever else they share.
    design, targets = (
        np.array([table, steel, np.ones(len(rows)), 1 / half_px, half_px, edge.ahead[rows]]),
        np.array([near, far]).T,
    )
    used = design
    for _ in range(2):  # the second time, without sparks and scale
        solver = cv2.invert(used @ design.T, flags=cv2.DECOMP_SVD)[1] @ used
        terms = solver @ targets
        misses = near - terms[:, 0] @ design
        used = design * (np.abs(misses) <= 5 * median(np.abs(misses)))
    near_share, far_share = terms[0]
    # A roll's edge may run beside many points in a row, and then they say no more than one.
    pulls = np.convolve(solver[0] * misses, np.ones(SMOOTHED_OVER))
    error = math.sqrt(pulls @ pulls / SMOOTHED_OVER)
    return bool(near_share + 3 * error < P.most_dark_face_pattern * min(far_share, 1))
