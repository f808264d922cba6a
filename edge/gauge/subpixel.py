"""Places an edge to a small fraction of a pixel, and says how well."""

from functools import cache

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.axes import median
from platevision.edge.gauge.scans import Picture

SAMPLES = 12  # each way from the guess
REACH = 4  # how far from the guess the edge may lie, in samples
LEAST_SIGNAL = 4.5  # in noise
_WIDTH = 2 * SAMPLES + 1


def refine(picture: Picture, guesses_px: Array, normals: Array, noise: float) -> tuple[Array, Array]:
    """The edge near each guess, (n, 2), and its standard error in px: infinite where no sharp edge shows.

    The edge is where the level falls fastest, after smoothing that is matched to the blur.
    """
    strides_px = normals * picture.spacing_px
    levels = picture.scan(guesses_px, strides_px, SAMPLES)
    blur = _blur(levels)
    smoothing = min(max(round(4 * (blur - 0.35)) / 4, 0.75), 2.5)
    kernel, gain = _falling_edge(smoothing)
    falls = cv2.filter2D(levels, -1, kernel, borderType=cv2.BORDER_REPLICATE)

    # Of two edges this close, the outer is the plate's: the inner is the top of a wall, or the rim of some scale.
    near = falls[:, SAMPLES - REACH - 1 : SAMPLES + REACH + 2].T.copy()
    middle, before = near[1:-1], levels[:, SAMPLES - REACH - 2 : SAMPLES + REACH - 1].T
    strongest = middle.max(axis=0)
    is_peak = (middle > near[:-2]) & (middle >= near[2:])
    is_peak &= (middle == strongest) | ((middle > 0.2 * strongest) & (before > 1.25 * picture.lighting.table))
    is_peak &= middle > LEAST_SIGNAL * gain * noise
    rank = (is_peak * np.arange(1, 2 * REACH + 2)[:, None]).max(axis=0)
    column = rank + (SAMPLES - REACH - 1)
    index = np.arange(len(column)) * _WIDTH + column
    falls = falls.ravel()
    height = np.maximum(falls[index], 1e-3)
    inner, outer = (np.log(np.clip(falls[index + side] / height, 0.05, 0.9999)) for side in (-1, 1))
    between = (inner - outer) / (2 * (inner + outer))  # exact for a Gaussian peak

    # Either side of a lone sharp edge the level is flat. Anything else there pulls the peak towards itself.
    spread = (blur**2 + smoothing**2) ** 0.5
    flanks = index + between + np.array([[-1.6], [1.6], [-3.0], [3.0]]) * min(spread, 2.4)
    whole = flanks.astype(int)
    shares = (falls[whole] + (flanks - whole) * (falls[whole + 1] - falls[whole])) / height
    found = (rank > 0) & (np.minimum(shares[2], shares[3]) < 0.3) & picture.shows(guesses_px, 4 * picture.spacing_px)
    if not found.any():
        return guesses_px, np.full(len(found), np.inf)
    lopsided = shares[0] - shares[1]
    lopsided = np.abs(lopsided - median(lopsided[found]))
    jitter = noise * gain / height * spread**2 / smoothing * 1.2
    error = np.hypot(jitter, 1.5 * spread * np.maximum(lopsided - 2.5 * noise * gain / height - 0.02, 0))
    points_px = guesses_px + (column - SAMPLES + between)[:, None] * strides_px
    return points_px, np.where(found, np.hypot(error, 0.015) * picture.spacing_px, np.inf)


def _blur(levels: Array) -> float:
    """The typical edge's spread in samples, from its height over its steepest fall."""
    some = levels[::4, SAMPLES - 7 : SAMPLES + 8].T
    steepest = (some[:-1] - some[1:]).max(axis=0)
    return min(max(median((some[0] - some[-1]) / np.maximum(steepest, 1e-3)) / 2.5, 0.6), 3.5)


@cache
def _falling_edge(smoothing: float) -> tuple[Array, float]:
    """A kernel that gives the smoothed fall in level a sample, and how much of the noise it passes."""
    offsets = np.arange(-int(3 * smoothing + 0.9), int(3 * smoothing + 0.9) + 1)
    kernel = -offsets * np.exp(-((offsets / smoothing) ** 2) / 2)
    kernel /= -kernel @ offsets
    return kernel[None].astype(np.float32), 1.2 * float(np.linalg.norm(kernel))
