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
    kernel, gain = _falling_edge(_smoothing(blur))
    falls = cv2.filter2D(levels, -1, kernel, borderType=cv2.BORDER_REPLICATE)

    # Of two edges this close, the outer is the plate's: the inner is the top of a wall, or the rim of some scale.
    near = falls[:, SAMPLES - REACH - 1 : SAMPLES + REACH + 2].T.copy()
    middle, behind = near[1:-1], levels[:, SAMPLES - REACH - 2 : SAMPLES + REACH - 1].T
    strongest = middle.max(axis=0)
    is_peak = (middle > near[:-2]) & (middle >= near[2:]) & (middle > LEAST_SIGNAL * gain * noise)
    is_peak &= (middle == strongest) | ((middle > 0.2 * strongest) & (behind > least_steel))
    rank = (is_peak * _RANKS).max(axis=0)
    column = rank.astype(int) + (SAMPLES - REACH - 1)
    index = np.arange(len(column)) * _WIDTH + column
    falls = falls.ravel()
    height = np.maximum(falls[index], 1e-3)
    inner, outer = np.log((falls[index + _NEIGHBOURS] / height).clip(0.05, 0.9999))
    between = (inner - outer) / (2 * (inner + outer))  # exact for a Gaussian peak

    spread = spread_of(blur)
    flanks = index + between + _FLANKS * min(spread, 2.5)
    whole = flanks.astype(int)
    first = falls.take(whole, mode="clip")
    near_in, near_out, far_in, far_out = (
        first + (flanks - whole) * (falls.take(whole + 1, mode="clip") - first)
    ) / height
    is_sharp = (rank > 0) & (np.minimum(far_in, far_out) < 0.3)
    # Steel cools towards its edge, and the table glows beside it. Such gentle slopes draw the peak their way.
    tilt = (far_in - far_out).clip(-0.12, 0.12)
    return Peaks(
        offset=column - SAMPLES + between + 0.4 * spread * tilt,
        lopsidedness=near_in - near_out - 0.53 * tilt,
        shoulder=near_out,
        noisiness=np.where(is_sharp, noise * gain / height, np.inf),
    )


def _smoothing(blur: float) -> float:
    return min(max(blur - 0.35, 0.75), 2.5)


@cache
def _falling_edge(smoothing: float) -> tuple[Array, float]:
    """A kernel that gives the smoothed fall in level a sample, and how much of the noise it passes."""
    radius = int(3 * smoothing + 0.9)
    offsets = np.arange(-radius, radius + 1)
    kernel = -offsets * np.exp(-((offsets / smoothing) ** 2) / 2)
    kernel = kernel / -(kernel @ offsets)
    return kernel[None].astype(np.float32), 1.2 * float(np.linalg.norm(kernel))
