"""Symmetric ends in the two forms that the models use.

A *half* is a symmetric contour's 51 lanes from the centre to one side, less their mean. Unlike a contour it has a
sign, so the effects of several causes add up, and a tongue differs from a fishtail. *Modes* are a half's
coefficients on even polynomials, in mm: mode 0 is negative for a tongue and positive for a fishtail.
"""

from collections.abc import Iterable

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANES, from_shear_line
from platevision.core.pieces import Ends

HALF_LANES = LANES // 2 + 1
POSITIONS = np.linspace(0, 1, HALF_LANES)  # 0 at the centre, 1 at the side
MODES = 12
MAX_CROP_MM = 10_000


def _mode_shapes() -> Array:
    shapes, sizes = np.linalg.qr(np.polynomial.legendre.legvander(POSITIONS, 2 * MODES)[:, ::2])
    return np.asarray((shapes * np.sign(np.diag(sizes)))[:, 1:].T * np.sqrt(HALF_LANES))


HALF_FROM_MODES = _mode_shapes()  # (modes, lanes); each has an RMS of 1
MODES_FROM_HALF = HALF_FROM_MODES.T / HALF_LANES


_MEAN_OF_MODES = np.trapezoid(HALF_FROM_MODES, axis=1) / (HALF_LANES - 1)
_EVERY_OTHER_LANE = np.ascontiguousarray(HALF_FROM_MODES[:, ::2].T - _MEAN_OF_MODES, dtype=np.float32)


def lanes_less_mean_mm(modes: Array) -> Array:
    """Every other lane of the halves with these modes, (..., MODES), less their mean: (26, ...).

    The least of them is minus the end's mean crop length. With lanes first, that is a quick pass along whole rows.
    """
    lanes_mm = _EVERY_OTHER_LANE @ np.asarray(modes, np.float32).reshape(-1, MODES).T
    return np.asarray(lanes_mm).reshape(-1, *modes.shape[:-1])


def mean_crop_mm(modes: Array) -> Array:
    """The mean length past the shear line, summed over both ends, for `modes` of shape (..., 2, MODES)."""
    return np.asarray(-lanes_less_mean_mm(modes).min(axis=0).sum(axis=-1))


def stacked(ends: Iterable[Ends | None]) -> Array:
    """Contours of shape (pieces, 2, 101), with NaN for ends that were not seen."""
    unseen = np.full((2, LANES), np.nan)
    rows = [unseen if each is None else (each.head_mm, each.tail_mm) for each in ends]
    return np.array(rows, dtype=float).reshape(-1, 2, LANES)


def to_half(contour_mm: Array) -> Array:
    """The halves, (..., 51), of contours, (..., 101): the mean of both sides, less its mean over the lanes."""
    return centred((contour_mm[..., HALF_LANES - 1 :] + contour_mm[..., HALF_LANES - 1 :: -1]) / 2)


def to_contour(half_mm: Array) -> Array:
    """The symmetric contours, (..., 101), of halves, (..., 51), measured from the shear line."""
    return from_shear_line(np.concatenate([half_mm[..., :0:-1], half_mm], axis=-1))


def centred(half_mm: Array) -> Array:
    """Halves, (..., 51), less their mean over the lanes."""
    return np.asarray(half_mm - half_mm.mean(axis=-1, keepdims=True))


def blur(width: float) -> Array:
    """The matrix that smooths a half with a Gaussian of `width` half widths: half @ blur(width)."""
    source = POSITIONS[:, None]
    weights = np.exp(-0.5 * ((source - POSITIONS) / width) ** 2)
    weights[1:] += np.exp(-0.5 * ((source[1:] + POSITIONS) / width) ** 2)  # from across the centre
    return np.asarray(weights / weights.sum(axis=0))
