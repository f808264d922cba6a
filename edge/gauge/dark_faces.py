"""Tells the foot of a bright side face from the top edge of one that is as dark as the table.

Both are one plain step. But the table's own pattern, of rolls and grime, reaches right up to a foot, and stops a
face's width short of a top edge. And the face's other edge often makes a slight step, inside a foot or outside a top.
"""

import math
from typing import Literal

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.edge_model import EdgeShape, Guesses, step_down
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import Picture, median, smoothed

FaceEdge = Literal["foot", "top", "either"]

CLEAR_OF_BLUR_PX, EVEN_WITHIN_PX = 3.0, 0.7
SMOOTHED_OVER = 21  # points: the pattern itself moves each point a little


def which_edge(picture: Picture, edge: Guesses, is_found: Array, shape: EdgeShape) -> FaceEdge:
    """On which edge of the side face the fitted points lie, where that face shows."""
    is_wide = is_found & (edge.faces_px > P.least_dark_face_px)
    if np.count_nonzero(is_wide) < 2 * P.least_points:
        return "foot"  # the top edge is hardly a pixel away
    points = smoothed(edge.points, SMOOTHED_OVER)
    rows = np.flatnonzero(is_wide & (np.abs(((points - edge.points) / edge.normals).real) < EVEN_WITHIN_PX))
    if len(rows) < 2 * P.least_points:
        return "either"
    edge = edge._replace(points=points).at(rows)
    if (by_pattern := _by_the_pattern(picture, edge, shape.blur_px(edge.ahead))) == "foot":
        return "foot"
    told: set[FaceEdge] = {by_pattern, _by_a_second_step(picture, edge, shape.lens_px)} - {"either"}
    return told.pop() if len(told) == 1 else "either"


def _by_a_second_step(picture: Picture, edge: Guesses, blur_px: float) -> FaceEdge:
    """Look a face's width inside the edge and outside it, in the mean of many points."""
    edge = edge.at(edge.faces_px > 5 * blur_px)
    if len(edge.points) < 2 * P.least_points:
        return "either"
    # In units of the blur: four samples, of which the nearest is clear of the edge's own step.
    offsets_px = edge.faces_px + blur_px * np.array([[-2.0], [-0.8], [0.8], [2.0]])
    levels = picture.levels(edge.points + np.concatenate([-offsets_px, offsets_px]) * edge.normals)
    steps = np.array([-0.4, 1, -1, 0.4]) @ levels.reshape(2, 4, -1)  # it gives nothing on an even slope
    inner, outer = np.abs(np.median(steps, axis=1)) * math.sqrt(len(edge.points) / 4) / (steps.std(axis=1) + 1e-6)
    if inner > max(P.least_inner_step_errors, outer):
        return "foot"
    return "top" if outer > max(P.least_outer_step_errors, 3 * inner) else "either"


def _by_the_pattern(picture: Picture, edge: Guesses, blur_px: Array) -> FaceEdge:
    # Read the level inside the steel; where the face would be, as clear of the steel's blur as may be; and twice more.
    near_px = np.clip(3 * blur_px, edge.faces_px / 2, 0.8 * edge.faces_px)
    table_px = edge.faces_px + 2 * blur_px
    offsets_px = np.array([-edge.faces_px / 2 - CLEAR_OF_BLUR_PX, near_px, table_px, 2 * table_px - near_px])
    steel, near, table, far = cv2.blur(picture.levels(edge.points + offsets_px * edge.normals), (5, 1)).astype(float)
    # Regress the near and the far level on the table's between them, and on whatever else they share.
    design = np.array([table, steel, np.ones(len(steel)), steel * step_down(near_px / blur_px)])
    targets, used = np.array([near, far]).T, design
    for _ in range(3):  # after the first time, sparks and the edges of rolls count for little
        solver = cv2.invert(used @ design.T, flags=cv2.DECOMP_SVD)[1] @ used
        terms = solver @ targets
        misses = near - terms[:, 0] @ design
        used = design / (1 + (misses / (2 * median(np.abs(misses)) + 1e-6)) ** 2)
    near_share, far_share = terms[0]
    # A roll's edge may run beside many points in a row, and then they say no more than one.
    pulls = np.convolve(solver[0] * misses, np.ones(SMOOTHED_OVER))
    error = math.sqrt(pulls @ pulls / SMOOTHED_OVER)
    dark_share = P.most_dark_face_pattern * min(far_share, 1)
    if near_share + 3 * error < dark_share:
        return "top"
    # The lens blurs some of the table's pattern on to a narrow face.
    leaked_share = float(step_down(np.array(median((edge.faces_px - near_px) / blur_px))))
    return "foot" if near_share - error / 2 > max(1.15 * dark_share, leaked_share + P.least_pattern_gain) else "either"
