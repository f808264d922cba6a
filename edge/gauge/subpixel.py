"""Places edge points to a small fraction of a pixel, and says how well."""

from typing import NamedTuple

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge import dark_walls
from platevision.edge.gauge.biases import overexposure, without_wall
from platevision.edge.gauge.faint_edges import read_faint_edges
from platevision.edge.gauge.peaks import SAMPLES, Peaks, read_peaks, spread_of
from platevision.edge.gauge.scans import Picture
from platevision.edge.gauge.small_arrays import median

LEAST_ERROR, MOST_ERROR = 0.015, 1.4  # samples
MOST_BLUR, MOST_SMEARED_BLUR = 2.0, 3.5  # samples: anything softer is steam, not steel
LEAST_SATURATED = 8  # points
_FIVE_POINTS = np.ones((1, 5), np.uint8)


class Guesses(NamedTuple):
    """Points in order along an edge, each within a few pixels of it."""

    points_px: Array  # (n, 2)
    normals: Array  # (n, 2), of unit length, pointing off the steel
    walls_px: Array  # (n,): how wide the wall looks; 0 or less where it faces away


class Edge(NamedTuple):
    points_px: Array
    errors_px: Array  # standard errors; infinite where no sharp edge shows
    blur: float  # its spread, in samples
    overexposure: float  # the steel's brightness over the most that the camera can tell, if above 1
    shared_error_px: float  # common to all points, so that it does not average out


def refine(picture: Picture, guesses: Guesses, noise: float, is_smeared: bool) -> Edge:
    """`is_smeared`: whether the plate's motion can blur this edge, as it does the rim and not the sides."""
    spacing_px = picture.spacing_px
    strides_px = guesses.normals * spacing_px
    centres_px = guesses.points_px + strides_px  # a guess on the top of a thin wall lies inside the edge
    levels = picture.scan(centres_px, strides_px, SAMPLES)
    blur = min(_blur(levels), MOST_SMEARED_BLUR if is_smeared else MOST_BLUR)
    peaks = read_peaks(levels, blur, noise, picture.least_steel)
    found = (peaks.noisiness < np.inf) & picture.shows(guesses.points_px, 4 * spacing_px)
    if not found.any():
        return Edge(guesses.points_px, np.full(len(found), np.inf), blur, 1.0, 0.0)
    walls, spread = guesses.walls_px / spacing_px, spread_of(blur)
    saturated = found & _is_saturated(levels, peaks, picture.lighting.saturation)
    times_too_bright, shift_px = 1.0, 0.0
    if np.count_nonzero(saturated) < LEAST_SATURATED:
        peaks = without_wall(peaks, walls, blur, is_smeared)
    else:
        times_too_bright, shift_px = overexposure(levels[saturated], median(peaks.lopsidedness[saturated]), spacing_px)
        peaks.offset[saturated] -= shift_px / spacing_px
    # What makes the whole edge lopsided moves all of it alike.
    usual = median(peaks.lopsidedness[found])
    peaks.lopsidedness[:] -= usual
    shared_error_px = 0.2 * shift_px + 0.3 * abs(usual) * spread * spacing_px

    slivers = _slivers(peaks, found, spread)
    errors_px = spacing_px * _errors(peaks, found, walls, slivers, spread)
    offsets = peaks.offset if picture.darkest_patch is None else peaks.offset + slivers
    edge = Edge(centres_px + offsets[:, None] * strides_px, errors_px, blur, times_too_bright, shared_error_px)
    return edge if shift_px else _with_dark_wall(picture, guesses, edge, levels, walls)


def _with_dark_wall(picture: Picture, guesses: Guesses, edge: Edge, levels: Array, walls: Array) -> Edge:
    """The edge, placed anew at the foot of its wall if that proves to be dark."""
    (telling,) = ((walls > dark_walls.TELLING_WALL) & (walls < dark_walls.WIDEST_WALL)).nonzero()
    if telling.size < dark_walls.TRIAL_POINTS:
        return edge
    trial = telling[:: telling.size // dark_walls.TRIAL_POINTS]
    if not dark_walls.falls_slowly(levels[trial]):
        return edge
    strides_px = guesses.normals * picture.spacing_px
    levels = picture.scan(guesses.points_px, strides_px, dark_walls.SAMPLES)
    if (shade := dark_walls.dark_shade(levels[trial], walls[trial])) is None:
        return edge
    walled = (walls > 0) & (walls < dark_walls.WIDEST_WALL)
    feet, errors = dark_walls.read_feet(levels[walled], walls[walled], shade)
    is_found = (errors < MOST_ERROR) & picture.shows(guesses.points_px[walled], SAMPLES * picture.spacing_px)
    edge.points_px[walled] = guesses.points_px[walled] + feet[:, None] * strides_px[walled]
    edge.errors_px[walled] = np.where(is_found, errors * picture.spacing_px, np.inf)
    return edge._replace(shared_error_px=dark_walls.LEAST_ERROR * picture.spacing_px)


def refine_faint(picture: Picture, guesses: Guesses, noise: float, blur: float) -> tuple[Array, Array, Array]:
    """Points and their errors as in an `Edge`, and the grey level just inside each guess."""
    strides_px = guesses.normals * picture.spacing_px
    levels = picture.scan(guesses.points_px, strides_px, SAMPLES)
    offsets, errors = read_faint_edges(levels, blur, noise)
    errors[~picture.shows(guesses.points_px, SAMPLES * picture.spacing_px)] = np.inf
    return guesses.points_px + offsets[:, None] * strides_px, errors * picture.spacing_px, levels[:, SAMPLES - 3]


def _slivers(peaks: Peaks, found: Array, spread: float) -> Array:
    """About how far outside each peak the edge lies, in samples, if its shoulder is a sliver of scale."""
    shoulder = np.minimum(peaks.shoulder - median(peaks.shoulder[found]), -peaks.lopsidedness)
    return np.where(found, np.minimum(8 * spread * np.maximum(shoulder - 2 * peaks.noisiness - 0.05, 0), 2.5), 0)


def _errors(peaks: Peaks, found: Array, walls: Array, slivers: Array, spread: float) -> Array:
    """Standard errors in samples: noise, and whatever lies so close beside the edge that it pulls it."""
    jitter = np.where(found, peaks.noisiness, 0)
    pull = 1.5 * spread * np.maximum(np.abs(peaks.lopsidedness) - 2.5 * jitter - 0.04, 0)
    sliver = cv2.dilate(slivers[None], _FIVE_POINTS)[0]  # it tapers off to either side
    offsets = peaks.offset.astype(np.float32)
    spike = np.maximum(np.abs(offsets - cv2.medianBlur(offsets[None], 5)[0]) - 0.7, 0)
    # A peak far outside the guess, and not a wall's width away, is likelier an edge of the table.
    spike = np.maximum(spike, np.minimum(offsets - 1.5, np.abs(offsets + 1 - walls) - 1))
    variances = (1.2 * spread * jitter) ** 2 + pull**2 + sliver**2 + spike**2 + (peaks.unsure_by**2 + LEAST_ERROR**2)
    return np.where(found, np.minimum(np.sqrt(variances), MOST_ERROR), np.inf)


def _is_saturated(levels: Array, peaks: Peaks, saturation: float) -> Array | bool:
    if saturation == np.inf:
        return False
    return np.asarray(levels[np.arange(len(levels)), (SAMPLES - 1.5 + peaks.offset).astype(int)] >= saturation)


def _blur(levels: Array) -> float:
    """The spread of the sharper edges in samples, from their height over their steepest fall, to a quarter."""
    some = levels[:: 1 + len(levels) // 60, SAMPLES - 8 : SAMPLES + 7].T
    height, steepest = some[0] - some[-1], (some[:-1] - some[1:]).max(axis=0)
    spreads = np.sort((height / (2.5 * steepest + 1e-3))[height >= 0.4 * height.max()])
    return max(round(4 * float(spreads[len(spreads) // 3])) / 4, 0.5) if len(spreads) else 1.0
