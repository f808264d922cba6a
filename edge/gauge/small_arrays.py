"""Quick forms of what the gauge does many times a frame, on a few hundred values."""

import numpy as np

from platevision.core.arrays import Array


def median(values: Array) -> float:
    """The upper of the middle values: np.median takes four times as long."""
    return float(np.sort(values)[len(values) // 2])


def as_complex(points: Array) -> Array:
    """Points (n, 2) as x + iy, which interpolate in one call and turn by a multiplication."""
    return points.view(complex).ravel()


def as_points(numbers: Array) -> Array:
    return numbers.view(float).reshape(-1, 2)


def tangents(curve: Array) -> Array:
    """At each point of an open curve of complex points, the chord from two before it to two after."""
    padded = np.concatenate([curve[:1], curve[:1], curve, curve[-1:], curve[-1:]])
    return np.asarray(padded[4:] - padded[:-4])
