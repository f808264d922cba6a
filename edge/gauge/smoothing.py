"""Calms the noise on an end's edge and bridges its gaps, without smoothing real shape away."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg.lapack import dpbsv

from platevision.core.arrays import Array
from platevision.edge.gauge.parameters import PARAMETERS as P

SHARP_TIP = 0.001  # a stiffness this low marks a corner, which smoothing could only blunt
SUPPLE = 0.001  # the stiffness of the first run
SPIKE_NODES, SLIVER_NODES = 3, 7  # the most in a row
_THIRD_DIFFERENCE, _FIVE_NODES, _THREE_ZEROS = np.array([-1.0, 3, -3, 1]), np.full(5, 0.04), np.zeros(3)
# Row k: the third difference's factors times themselves, shifted by k.
_PRODUCTS = np.array([[1, 9, 9, 1], [-3, -9, -3, 0], [3, 3, 0, 0], [-1, 0, 0, 0]], float)


def smooth(reach_mm: Array, errors_mm: Array, node_mm: float) -> Array:
    """A Whittaker smoother, run twice: the second time it is supple wherever the first found the edge to bend.

    Nodes with an infinite error follow their neighbours.
    """
    weights = (P.waviness_nodes * node_mm / errors_mm) ** 2
    targets = weights * (reach_mm - reach_mm[0])
    supple_mm = _solve(_supple_bands(len(weights)), weights, targets)
    waviness = np.correlate(supple_mm, _THIRD_DIFFERENCE) / (P.waviness_nodes * node_mm)
    stiffness = 1 / (1 + np.correlate(waviness**2, _FIVE_NODES, "same"))
    smooth_mm = _solve(_bands(stiffness), weights, targets) + reach_mm[0]
    most_mm = P.most_smoothing_errors * errors_mm
    if stiffness.min() < SHARP_TIP:
        most_mm[np.convolve(stiffness < SHARP_TIP, np.ones(4)) > 0] /= 8
    return np.asarray(np.minimum(np.maximum(smooth_mm, reach_mm - most_mm), reach_mm + most_mm))


def spikes(reach_mm: Array, is_doubtful: Array, pixel_mm: float) -> Array:
    """The few nodes in a row that leave the edge and come back, as at a spark or round a sliver of scale."""
    rises_mm, least_mm = reach_mm[1:] - reach_mm[:-1], P.least_spike_px * pixel_mm
    if np.abs(rises_mm[1:] - rises_mm[:-1]).max() < least_mm:
        return np.zeros(0, int)
    off_mm, usual_mm = _off_the_edge_mm(rises_mm, SPIKE_NODES)
    is_off = np.abs(off_mm) > least_mm + 0.5 * np.abs(usual_mm)
    is_off[[0, 1, -2, -1]] &= is_doubtful[[0, 1, -2, -1]]  # the last nodes may leave for good, round a corner
    if is_doubtful.any():
        off_mm, usual_mm = _off_the_edge_mm(rises_mm, SLIVER_NODES)
        depths_mm = -off_mm - 0.5 * np.abs(usual_mm)
        is_sliver = (depths_mm > least_mm) & (depths_mm < P.deepest_sliver_px * pixel_mm)
        is_off[3:-3] |= is_sliver[3:-3] & (np.convolve(is_doubtful, np.ones(5), "valid")[1:-1] > 0)
    return np.flatnonzero(is_off)


def _off_the_edge_mm(rises_mm: Array, nodes: int) -> tuple[Array, Array]:
    """How far each node lies beyond the course that most of so many round it follow, and how that course rises."""
    usual_mm = _running_median(rises_mm, 2 * nodes + 1)
    level_mm = np.concatenate([[0], np.cumsum(rises_mm - usual_mm)])
    return level_mm - _running_median(level_mm, 2 * nodes + 1), np.append(usual_mm, 0)


def _running_median(values: Array, window: int) -> Array:
    """Mirrored at the ends."""
    return np.asarray(np.sort(values.take(_windows(len(values), window)))[:, window // 2])


@cache
def _windows(count: int, window: int) -> Array:
    return sliding_window_view(np.pad(np.arange(count), window // 2, "reflect"), window).copy()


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
