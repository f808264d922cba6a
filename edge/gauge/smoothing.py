"""Calms the noise on a rim and bridges its gaps, without smoothing real shape away."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg.lapack import dpbsv

from platevision.core.arrays import Array

RIM_WAVINESS = 0.002  # a typical third difference of a rim, in node spacings
MOST_MOVE = 2.5  # of a node's own error
SHARP_TIP = 0.001  # a stiffness this low marks a corner, which smoothing could only blunt
SUPPLE = 0.001  # the stiffness of the first run
_THIRD_DIFFERENCE, _FIVE_NODES, _THREE_ZEROS = np.array([-1.0, 3, -3, 1]), np.full(5, 0.04), np.zeros(3)
# Row k: the third difference's factors times themselves, shifted by k.
_PRODUCTS = np.array([[1, 9, 9, 1], [-3, -9, -3, 0], [3, 3, 0, 0], [-1, 0, 0, 0]], float)


def smooth(reach_mm: Array, errors_mm: Array, node_mm: float) -> Array:
    """A Whittaker smoother, run twice: the second time it is supple wherever the first found the rim to bend.

    Nodes with an infinite error follow their neighbours.
    """
    weights = (RIM_WAVINESS * node_mm / errors_mm) ** 2
    targets = weights * (reach_mm - reach_mm[0])
    supple_mm = _solve(_supple_bands(len(weights)), weights, targets)
    waviness = np.correlate(supple_mm, _THIRD_DIFFERENCE) / (RIM_WAVINESS * node_mm)
    stiffness = 1 / (1 + np.correlate(waviness**2, _FIVE_NODES, "same"))
    smooth_mm = _solve(_bands(stiffness), weights, targets) + reach_mm[0]
    most_mm = np.where(np.convolve(stiffness < SHARP_TIP, np.ones(4)) > 0, 0.3, MOST_MOVE) * errors_mm
    return np.asarray(reach_mm + (smooth_mm - reach_mm).clip(-most_mm, most_mm))


def without_spikes(reach_mm: Array, errors_mm: Array, pixel_mm: float) -> Array:
    """The errors, made infinite for up to three nodes in a row that leave the rim and come back, as at a spark."""
    rises_mm = reach_mm[1:] - reach_mm[:-1]
    if np.abs(rises_mm[1:] - rises_mm[:-1]).max() < 1.5 * pixel_mm:
        return errors_mm
    usual_mm = _running_median(rises_mm)
    level_mm = np.concatenate([[0], np.cumsum(rises_mm - usual_mm)])
    most_mm = 1.5 * pixel_mm + 0.5 * np.abs(np.append(usual_mm, 0))
    return np.where(np.abs(level_mm - _running_median(level_mm)) > most_mm, np.inf, errors_mm)


def _running_median(values: Array) -> Array:
    """Of seven, mirrored at the ends."""
    return np.asarray(np.sort(values.take(_windows(len(values))))[:, 3])


@cache
def _windows(count: int) -> Array:
    return sliding_window_view(np.pad(np.arange(count), 3, "reflect"), 7).copy()


def _bands(stiffness: Array) -> Array:
    """The lower bands of D'SD, where D takes third differences and S weighs them."""
    padded = np.concatenate([_THREE_ZEROS, stiffness, _THREE_ZEROS])
    return np.asarray(_PRODUCTS @ [padded[3:], padded[2:-1], padded[1:-2], padded[:-3]])


@cache
def _supple_bands(nodes: int) -> Array:
    return _bands(np.full(nodes - 3, SUPPLE))


def _solve(bands: Array, weights: Array, targets: Array) -> Array:
    bands = bands.copy("F")
    bands[0] += weights
    return np.asarray(dpbsv(bands, targets, lower=1, overwrite_ab=1)[1])
