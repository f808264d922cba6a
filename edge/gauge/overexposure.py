"""Where the steel is brighter than the camera can tell, its edge seems to lie further out. This says by how much.

Clipping cuts the top off a blurred step. What is left is sharper on the inside than on the outside, and that shape
gives both the blur and the true brightness. It is read from single pixels, by their distances from the edge.
"""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.edge_model import Guesses, step_down
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import Picture, median, smoothed

OVEREXPOSURES = np.geomspace(1, 12, 31)
LENS_BLURS_PX, FILTER_BLURS_PX = np.geomspace(0.3, 4, 64), np.geomspace(0.25, 2, 80)
JITTERS_PX = (0.01, 0.12, 0.18, 0.25)  # of the points, which rounds the mean profile
MOST_AMBIGUITY_PX = 0.25
LEAST_MISFIT = 6e-4  # the steps between the tabled profiles alone leave so much
CLEARLY_BETTER = 1.5  # a ratio of misfits
SHIFT_A_BLUR = 2.0  # by how much less a lightly clipped edge has moved, for each pixel by which it is softer
BIN_PX, INSIDE_PX, EDGE_PX, OUTSIDE_PX = 0.25, 5, 6, 10  # beyond EDGE_PX there is only the table
_PLACES_PX = np.arange(-INSIDE_PX, EDGE_PX, BIN_PX)


class Overexposure(NamedTuple):
    """Of one stretch of an edge."""

    times: float  # the steel's brightness over the level at which the camera clips
    shift_px: float  # how far outside the true edge its points lie
    error_px: float


def undo_overexposure(
    picture: Picture, edge: Guesses, is_clipped: Array, extra_blur_px: Array
) -> tuple[Guesses, Array]:
    """The edge with its clipped points moved back in, and the error of that move at each, in pixels."""
    points, errors_px = edge.points.copy(), np.zeros(len(edge.points))
    for stretch in (is_clipped & (edge.ahead < 0.5), is_clipped & (edge.ahead >= 0.5)):  # motion blurs only the ends
        if np.count_nonzero(stretch) >= P.least_points:
            times, shift_px, error_px = _overexposure(picture, points[stretch], edge.normals[stretch])
            # Where the steel is colder, as towards a corner, less is cut off: its edge is softer, and has moved less.
            softer_px = cv2.blur(extra_blur_px[stretch][None] - median(extra_blur_px[stretch]), (15, 1))[0]
            points[stretch] -= (shift_px - SHIFT_A_BLUR * softer_px).clip(
                min(shift_px, 0), max(1.5 * shift_px, shift_px)
            ) * edge.normals[stretch]
            errors_px[stretch] = (
                error_px if times < P.most_overexposure and error_px < P.most_shared_error_px else np.inf
            )
    return edge._replace(points=points), errors_px


def _overexposure(picture: Picture, points: Array, normals: Array) -> Overexposure:
    """From points (n,) on a clipped edge."""
    # A point's own error follows the pixels that it came from, and would make them seem to lie on a sharper edge.
    misses = ((smoothed(points, 21) - points) * normals.conj()).real
    points, normals = (points + misses * normals)[is_even := np.abs(misses) < 0.4], normals[is_even]
    if len(points) < 4:
        return Overexposure(np.inf, 0.0, 0.0)
    steps = np.arange(-INSIDE_PX, OUTSIDE_PX)
    pitch = 1 + picture.is_bayer
    pixels = pitch * np.rint((points[:, None] + normals[:, None] * steps) / pitch)
    levels, out_px = picture.levels(pixels), ((pixels - points[:, None]) * normals[:, None].conj()).real
    is_table = steps >= EDGE_PX
    table = levels[:, is_table] @ (np.vander(steps.clip(0), 2) @ np.linalg.pinv(np.vander(steps[is_table], 2))).T
    shares = (levels - table) / np.maximum(levels[:, :1] - table, 1)
    bins = np.rint(out_px / BIN_PX).astype(int).ravel()
    counts, first = np.bincount(bins - bins.min()), bins.min()
    is_filled = counts > 0
    means = np.bincount(bins - first, shares.ravel())[is_filled] / counts[is_filled]
    places_px = (first + np.flatnonzero(is_filled)) * BIN_PX
    middle_px = np.trapezoid(np.interp(_PLACES_PX, places_px, means), _PLACES_PX) - INSIDE_PX  # of the fall
    shapes, shifts_px = _clipped_edges()
    misfits = ((shapes - np.interp(_PLACES_PX + middle_px, places_px, means).astype(np.float32)) ** 2).sum(axis=-1)
    weights = (
        np.exp(-5 * misfits / (misfits.min() + LEAST_MISFIT)) / OVEREXPOSURES[:, None] ** 4
    )  # a little is likelier
    weights /= weights.sum()
    shift_px = float((weights * shifts_px).sum())
    # A sharp lens with much too much light looks like a softer one with a little, so any shift is in doubt.
    error_px = float(np.sqrt((weights * (shifts_px - shift_px) ** 2).sum() + min(2 * shift_px, MOST_AMBIGUITY_PX) ** 2))
    if misfits[:, 0].min() < CLEARLY_BETTER * misfits.min():  # an edge that is not cut off explains it about as well
        return Overexposure(1.0, 0.0, math.hypot(shift_px, error_px))
    return Overexposure(float(weights.sum(axis=(0, 2)) @ OVEREXPOSURES), shift_px - middle_px, error_px)


def _unclipped_edges(places_px: Array) -> Array:
    """An edge's profile for each blur, (blurs, places): blurred by the lens, and then again by a filter in the camera.

    A filter blends whole pixels, which makes the profile a chain of straight pieces.
    """
    taps_px = np.arange(-8, 9)
    filters = np.exp(-0.5 * (taps_px / FILTER_BLURS_PX[:, None]) ** 2)
    filtered = filters / filters.sum(axis=1, keepdims=True) @ np.clip(0.5 + taps_px[:, None] - places_px, 0, 1)
    return np.concatenate([step_down(places_px / LENS_BLURS_PX[:, None]), filtered])


@cache
def _clipped_edges() -> tuple[Array, Array]:
    """For each jitter, overexposure and blur, the profile about the middle of its fall, and how far out that lies."""
    places_px = np.linspace(-24, 24, 961)
    clipped = np.minimum(OVEREXPOSURES[:, None, None] * _unclipped_edges(places_px), 1)
    shifts_px = np.trapezoid(clipped, places_px) + places_px[0]
    edges = zip(clipped.reshape(-1, len(places_px)), shifts_px.ravel(), strict=True)
    rows = np.array([np.interp(_PLACES_PX + shift_px, places_px, edge) for edge, shift_px in edges], np.float32)
    jittered = [cv2.GaussianBlur(rows, (9, 1), jitter_px / BIN_PX) for jitter_px in JITTERS_PX]
    return np.reshape(jittered, (-1, *shifts_px.shape, len(_PLACES_PX))), shifts_px
