"""Edge candidates: the sharp steps down on long profiles across a rough outline, each with its direction."""

from typing import NamedTuple

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.looks import Look
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.perspective import Perspective
from platevision.edge.gauge.picture import Picture, median, unit

STRIDES_A_CELL, LEAST_STRIDE_PX = 6, 1.5
# The height of a step down. It gives nothing on an even slope, as of cooling, glow or steam.
_STEP = np.array([[-1, 0, 3, 0, -3, 0, 1]], np.float32) / 2
_SPARK, _PEAK = np.ones((1, 3), np.uint8), np.ones((1, 5), np.uint8)
_RING = np.exp(2j * np.pi * np.arange(8) / 8)
_EITHER_SIDE, _INSIDE_AND_OUT = np.array([[-1], [0], [1]]), np.array([[-9], [-3], [-1], [2]])


class Candidates(NamedTuple):
    """Places where the silhouette may run, in the order of their profiles. All are (n,)."""

    profile: Array
    offset_cells: Array  # from the rough outline
    points: Array  # complex, in the frame
    normals: Array  # complex, of length 1, from bright to dark
    height: Array  # as a share of the plate's usual edge, and at most 1
    is_highest: Array  # on its profile
    is_followed: Array  # by another on its profile, further out than the foot of its side face would be
    roots: Array  # (4, n): the square root of the level deep inside, inside, just inside and outside
    usual_height: float  # of the plate's edge, in those roots


def find_candidates(look: Look, centres: Array, directions: Array, perspective: Perspective) -> Candidates | None:
    """Search through `centres` in `directions`, both (n,). None if next to nothing there is sharp."""
    picture, stride_px = look.picture, max(look.cell_px / STRIDES_A_CELL, LEAST_STRIDE_PX)
    reach = round(P.profile_reach_cells * look.cell_px / stride_px)
    levels = picture.profiles(centres, stride_px * directions, np.arange(-reach, reach + 1))
    # The square root evens out the shot noise, and lets a cold edge count nearly as much as a hot one.
    roots = cv2.sqrt(cv2.morphologyEx(levels, cv2.MORPH_OPEN, _SPARK))
    steps = cv2.filter2D(roots, -1, _STEP, borderType=cv2.BORDER_REPLICATE)
    least_step = P.least_step_noises * _noise(steps)
    steps[:, :3] = steps[:, -3:] = 0
    highest = steps.max(axis=1)
    least = np.maximum(P.least_step_share * highest, least_step)[:, None]
    index: Array = np.flatnonzero(steps >= np.maximum(cv2.dilate(steps, _PEAK), least))  # counted through all profiles
    index = index[steps.take(index) > steps.take(index - 1)]  # a flat peak counts once
    if len(index) < P.least_points:
        return None

    profile, sample = np.divmod(index, steps.shape[1])
    before, peak, after = steps.take(index + _EITHER_SIDE)
    offsets_px = stride_px * (sample - reach + (after - before) / (4 * peak - 2 * (before + after) + 1e-6))
    points = centres[profile] + offsets_px * directions[profile]
    normals = unit(falls := _falls(picture, points, stride_px))
    squareness = (normals / directions[profile]).real
    is_kept = (squareness > P.least_squareness) & picture.shows(points, 3 * stride_px)
    if empty := picture.empty_table:  # a step that was there before the plate came is the sun's, or a roll's
        falls_before = picture.exposure_ratio * _falls(empty, points, stride_px)
        is_kept &= (falls_before * falls.conj()).real < P.standing_share * np.abs(falls) ** 2
    is_highest = peak == highest[profile]
    if np.count_nonzero(is_kept & is_highest) < P.least_points:
        return None

    squareness = np.maximum(squareness, 0.5)  # a profile that crosses an edge aslant sees less of its step
    faces_px, usual_height = perspective.faces_px(points, normals), max(median(highest), 3 * least_step)
    faces, heights = faces_px / (stride_px * squareness), np.minimum(peak / (usual_height * squareness), 1)
    is_top, is_face_plain = _top_edges(roots, index, faces, faces_px > P.least_moved_face_px, is_highest)
    points[is_top] += faces_px[is_top] * normals[is_top]
    faces[is_face_plain & (peak > 2 * P.least_foot_share * highest[profile])] = 0  # too high a step for its top edge
    index, profile = index[is_kept], profile[is_kept]
    is_followed = np.zeros(len(index), bool)
    is_followed[:-1] = (profile[1:] == profile[:-1]) & (index[1:] - index[:-1] > 1.3 * faces[is_kept][:-1] + 2.5)
    kept = (each[is_kept] for each in (offsets_px / look.cell_px, points, normals, heights, is_highest))
    offset_cells, points, normals, heights, is_highest = kept
    around = roots.take(index + _INSIDE_AND_OUT, mode="clip")
    return Candidates(profile, offset_cells, points, normals, heights, is_highest, is_followed, around, usual_height)


def _noise(steps: Array) -> float:
    """The standard deviation of the steps where there is no edge, from the lowest four fifths of them."""
    sizes = np.sort(np.abs(steps[::5, ::5]), axis=None)
    return float(sizes[: 4 * len(sizes) // 5].sum()) / (0.8 * len(sizes)) / 0.56 + 1e-3  # as for a normal spread


def _falls(picture: Picture, points: Array, stride_px: float) -> Array:
    """The direction and steepness of the fall in level round each point, as complex numbers."""
    return np.asarray(-_RING @ picture.levels(points + 1.5 * stride_px * _RING[:, None]))


def _top_edges(roots: Array, index: Array, faces: Array, is_wide: Array, is_highest: Array) -> tuple[Array, bool]:
    """Which candidates are the top edges of a dim side face whose foot shows, and whether it clearly makes one step.

    `faces` is in strides.
    """
    if np.count_nonzero(telling := is_highest & is_wide) < P.least_points / 2:
        return np.zeros_like(is_wide), False
    places = index + np.rint(faces).astype(int) * _EITHER_SIDE
    at_top, own, at_foot = roots.take(places - 1, mode="clip") - roots.take(places + 1, mode="clip")
    # Either edge of the face may make the higher step. Inside the edge, scale and cooling make steps too.
    feet, tops = (np.sort((each / np.maximum(own, 1e-3))[telling]) for each in (at_foot, at_top))
    shows_feet = max(feet[len(feet) * 3 // 5], tops[len(tops) // 2] / 2) > P.least_foot_share
    return shows_feet & is_wide & (at_top < np.maximum(at_foot, P.least_foot_share / 2 * own)), not shows_feet
