"""Finds an edge too faint for any one scan, as where scale or a reflection is about as bright as its surroundings."""

from functools import cache

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.peaks import SAMPLES
from platevision.edge.gauge.small_arrays import blurred_step

AVERAGED_SCANS = 7
LEAST_EVIDENCE = 36.0  # the misfit that an edge must explain, in noise variances
LEAST_ERROR = 0.25  # samples
_STEP = 0.5
_PLACES = np.arange(-5, 5 + _STEP / 2, _STEP)


def read_faint_edges(levels: Array, blur: float, noise: float) -> tuple[Array, Array]:
    """The edge's offset on each row of `levels` and its error, in samples: infinite where none shows.

    Neighbouring scans are averaged, and fitted with a smooth trend that jumps and bends at one place. The jump may
    go either way.
    """
    averaged = cv2.blur(levels, (1, AVERAGED_SCANS), borderType=cv2.BORDER_REFLECT)
    trend, edges = _bases(blur)
    rest = averaged - averaged @ trend @ trend.T
    explained = ((rest @ edges).reshape(len(rest), -1, 2) ** 2).sum(axis=2) * AVERAGED_SCANS / noise**2
    best = explained.argmax(axis=1)
    is_inside = (best > 0) & (best < len(_PLACES) - 1)
    best = best.clip(1, len(_PLACES) - 2)
    before, peak, after = (explained[np.arange(len(rest)), best + side] for side in (-1, 0, 1))
    sharpness = np.maximum(2 * peak - before - after, 1e-6)
    unexplained = (rest**2).sum(axis=1) * AVERAGED_SCANS / noise**2 - peak
    found = is_inside & (peak > LEAST_EVIDENCE) & (unexplained < len(trend) + 0.15 * peak)
    errors = np.hypot(2 * _STEP / np.sqrt(sharpness), LEAST_ERROR)
    return _PLACES[best] + _STEP * ((after - before) / (2 * sharpness)).clip(-1, 1), np.where(found, errors, np.inf)


@cache
def _bases(blur: float) -> tuple[Array, Array]:
    """Orthonormal columns: those of a smooth trend, and two for each place that add a jump and a bend there."""
    samples = np.arange(-SAMPLES, SAMPLES + 1.0)
    trend = np.vander(samples / SAMPLES, 5)
    edges = []
    for place in _PLACES:
        jump = blurred_step((place - samples) / blur)
        edges.append(np.linalg.qr(np.c_[trend, jump, jump * (place - samples)]).Q[:, -2:])
    return np.linalg.qr(trend).Q, np.hstack(edges)
