"""Reads an edge's place from the grey levels across it: where they fall fastest, smoothed to match the blur."""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from platevision.core.arrays import Array

SAMPLES = 13  # each way from the guess
REACH = 5  # how far from the guess the edge may lie, in samples
LEAST_SIGNAL = 4.5  # in noise
_WIDTH = 2 * SAMPLES + 1
_FLANKS = np.array([[-1.6], [1.6], [-3.0], [3.0]])  # in spreads
_NEIGHBOURS = np.array([[-1], [1]])
_RANKS = np.arange(1, 2 * REACH + 2, dtype=np.uint8)[:, None]


class Peaks(NamedTuple):
    """One value for each row of levels."""

    offset: Array  # of the edge from the guess, in samples
    lopsidedness: Array  # 0 for a lone edge; above 0 if more of the fall lies inside it than outside
    shoulder: Array  # the share of the fall that is left a little way outside it
    noisiness: Array  # the noise of the fall over its peak; infinite where there is no sharp edge
    unsure_by: Array | float = 0.0  # samples, after a correction


def spread_of(blur: float) -> float:
    """An edge's spread in samples once smoothed."""
    return math.hypot(blur, _smoothing(blur))


def read_peaks(levels: Array, blur: float, noise: float, least_steel: float) -> Peaks:
    """`levels` is (n, 2 * SAMPLES + 1), from the steel outwards; `blur` is an edge's spread in samples."""
    smoother, gain = _falling_edge(_smoothing(blur))
    falls, count = smoother @ levels.T, len(levels)  # a row for each sample, so that each step below is contiguous

    # Of two edges this close, the outer is the plate's: the inner is the top of a wall, or the rim of some scale.
    near = falls[SAMPLES - REACH - 1 : SAMPLES + REACH + 2]
    middle, behind = near[1:-1], levels[:, SAMPLES - REACH - 2 : SAMPLES + REACH - 1].T
    strongest = middle.max(axis=0)
    least = np.maximum(np.where(behind > least_steel, 0.2 * strongest, strongest), LEAST_SIGNAL * gain * noise)
    rank = (((middle > near[:-2]) & (middle >= near[2:]) & (middle >= least)) * _RANKS).max(axis=0)
    sample, scans = rank.astype(int) + (SAMPLES - REACH - 1), np.arange(count)
    index = sample * count + scans
    height = np.maximum(falls.take(index), 1e-3)
    inner, outer = np.log(np.minimum(np.maximum(falls.take(index + count * _NEIGHBOURS) / height, 0.05), 0.9999))
    place = sample + (inner - outer) / (2 * (inner + outer))  # exact for a Gaussian peak

    spread = spread_of(blur)
    flanks = place + _FLANKS * min(spread, 2.4)
    whole = flanks.astype(int)
    index = whole * count + scans
    first, second = falls.take(index, mode="clip"), falls.take(index + count, mode="clip")
    near_in, near_out, far_in, far_out = (first + (flanks - whole) * (second - first)) / height
    is_sharp = (rank > 0) & (np.minimum(far_in, far_out) < 0.3)
    # Steel cools towards its edge, and the table glows beside it. Such gentle slopes draw the peak their way.
    tilt = np.minimum(np.maximum(far_in - far_out, -0.12), 0.12)
    return Peaks(
        offset=place - SAMPLES + 0.4 * spread * tilt,
        lopsidedness=near_in - near_out - 0.53 * tilt,
        shoulder=near_out,
        noisiness=np.where(is_sharp, noise * gain / height, np.inf),
    )


def _smoothing(blur: float) -> float:
    return min(max(blur - 0.35, 0.75), 2.5)


@cache
def _falling_edge(smoothing: float) -> tuple[Array, float]:
    """A matrix that gives the smoothed fall in level a sample, and how much of the noise it passes."""
    radius = int(3 * smoothing + 0.9)
    offsets = np.arange(-radius, radius + 1)
    kernel = -offsets * np.exp(-((offsets / smoothing) ** 2) / 2)
    kernel = kernel / -(kernel @ offsets)
    matrix = cv2.filter2D(np.eye(_WIDTH, dtype=np.float32), -1, kernel[:, None], borderType=cv2.BORDER_REPLICATE)
    return matrix, 1.2 * float(np.linalg.norm(kernel))
