"""Symmetric ends, and a plate's widths, in the two forms that the models use.

A *half* is a symmetric contour's 51 lanes from the centre to one side, less their mean. Unlike a contour it has a
sign, so the effects of several causes add up, and a tongue differs from a fishtail. *Modes* are a half's
coefficients on even polynomials, in mm: mode 0 is negative for a tongue and positive for a fishtail.

A plate's widths are two halves too: from mid-length to the head, and from there to the tail. Mode 0 is then negative
for a barrel and positive for a spool. So the sizing profile acts on them as the broadsiding profile does on the ends.
"""

from collections.abc import Iterable

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANES, from_shear_line
from platevision.core.outlines import STATIONS
from platevision.core.pieces import Ends
from platevision.core.profiles import ProfiledPass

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


def lanes_less_mean_mm(modes: Array, profiled_pass: ProfiledPass) -> Array:
    """Every other lane of both halves, less the mean: (26, pieces, 2, ...) for `modes`, (pieces, 2, ..., MODES).

    Each end has a mean of its own. The halves of the widths meet at mid-length, and have one between them.
    With lanes first, finding the least is a quick pass along whole rows.
    """
    lanes_mm = np.asarray(_EVERY_OTHER_LANE @ np.asarray(modes, np.float32).reshape(-1, MODES).T)
    lanes_mm = lanes_mm.reshape(-1, *modes.shape[:-1])
    if profiled_pass == "sizing":
        lanes_mm += (lanes_mm[0, :, ::-1] - lanes_mm[0]) / 2
    return lanes_mm


def mean_loss_mm(lanes_mm: Array, profiled_pass: ProfiledPass) -> Array:
    """The mean less the least, (pieces, ...), from `lanes_less_mean_mm`: of the widths, or summed over both ends."""
    least_mm = lanes_mm.min(axis=0)
    return np.asarray(-(np.minimum if profiled_pass == "sizing" else np.add)(least_mm[:, 0], least_mm[:, 1]))


def stacked_widths(widths_mm: Iterable[Array | None]) -> Array:
    """Widths of shape (plates, 101), with NaN where they were not seen."""
    rows_mm = [np.full(STATIONS, np.nan) if each is None else each for each in widths_mm]
    return np.array(rows_mm, dtype=float).reshape(-1, STATIONS)


def width_halves(widths_mm: Iterable[Array | None]) -> Array:
    """The widths from mid-length to the head and to the tail, (pieces, 2, 51), with NaN where they were not seen."""
    rows_mm = stacked_widths(widths_mm)
    return np.stack([rows_mm[:, HALF_LANES - 1 :], rows_mm[:, HALF_LANES - 1 :: -1]], axis=1)


def from_tail_to_head(halves_mm: Array) -> Array:
    """The widths, (..., 101), of their two halves, (..., 2, 51)."""
    middle_mm = halves_mm[..., :1].mean(axis=-2)
    return np.concatenate([halves_mm[..., 1, :0:-1], middle_mm, halves_mm[..., 0, 1:]], axis=-1)


def modes_and_mean(halves_mm: Array) -> Array:
    """The modes of halves, (..., 51), and then their mean: (..., MODES + 1)."""
    return np.concatenate([halves_mm @ MODES_FROM_HALF, halves_mm.mean(axis=-1, keepdims=True)], axis=-1)


def near_end_modes(reach: float) -> Array:
    """The modes, (MODES,), of a change that is 1 at the plate's end and falls by 1/e within `reach` half lengths."""
    return np.asarray(np.exp((POSITIONS - 1) / reach) @ MODES_FROM_HALF)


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
