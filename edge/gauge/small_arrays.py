"""Quick forms of what the gauge does many times a frame, on a few hundred values."""

import math

import numpy as np

from platevision.core.arrays import Array

_SPREADS = np.linspace(-6, 6, 2401)
_INTEGRALS = np.array([math.erfc(-spread / math.sqrt(2)) / 2 for spread in _SPREADS])


def median(values: Array) -> float:
    """The upper of the middle values: np.median takes four times as long."""
    ordered = values.copy()
    ordered.sort()
    return float(ordered[len(ordered) // 2])


def indices(is_true: Array) -> Array:
    """np.flatnonzero, for one dimension."""
    return is_true.nonzero()[0]


def blurred_step(spreads: Array) -> Array:
    """The normal distribution's integral. Importing scipy.special for it would cost each process time and memory."""
    return np.asarray(np.interp(spreads, _SPREADS, _INTEGRALS))


def as_complex(points: Array) -> Array:
    """Points (n, 2) as x + iy, which interpolate in one call and turn by a multiplication."""
    return points.view(complex).ravel()


def as_points(numbers: Array) -> Array:
    return numbers.view(float).reshape(-1, 2)


def moved(points: Array, amounts: Array, directions: Array) -> Array:
    """Points (n, 2) plus amounts (n,) times directions (n, 2). Broadcasting over rows of two is slow."""
    return as_points(as_complex(points) + amounts * as_complex(directions))


def tangents(curve: Array) -> Array:
    """At each point of an open curve of complex points, the chord from two before it to two after."""
    padded = np.concatenate([curve[:1], curve[:1], curve, curve[-1:], curve[-1:]])
    return np.asarray(padded[4:] - padded[:-4])
