"""The rectangles that fit inside a plate's outline. Points are x + iy in mm, and the plate lies roughly along x."""

import cmath
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from platevision.core.arrays import Array

STEP_ACROSS_MM = 1.0  # the outline is given a point at least this often, across the plate
_INSETS = np.linspace(0, 1, 400)  # the tried sides, from the plate's own to its centre line
FINEST_WITHIN_MM = 10.0  # this close to the plate's own side, the tried sides lie about 0.1 mm apart
MOST_TURN_RAD = 0.03


class Rectangle(NamedTuple):
    """Its bounds, in axes that are turned anticlockwise by `angle_rad` about the outline's origin."""

    angle_rad: float
    tail_mm: float
    head_mm: float
    right_mm: float
    left_mm: float

    @property
    def length_mm(self) -> float:
        return self.head_mm - self.tail_mm

    @property
    def width_mm(self) -> float:
        return self.left_mm - self.right_mm


Score = Callable[[Array, Array], Array]  # of rectangles' lengths and widths; higher is better


@dataclass(frozen=True, eq=False)
class Strips:
    """Straight strips at one angle, each as long as the outline lets it be. All pass through one point of it."""

    angle_rad: float
    lefts_mm: Array  # (n, 1)
    rights_mm: Array  # (n,)
    tails_mm: Array  # (n, n)
    heads_mm: Array

    @classmethod
    def within(cls, points_mm: Array, middle_mm: complex, angle_rad: float) -> Self:
        """`points_mm` must lie close together across the plate."""
        turn = cmath.rect(1, -angle_rad)
        from_middle_mm, middle_mm = (points_mm - middle_mm) * turn, middle_mm * turn
        left, right = (_reaches_mm(half[half.imag > 0]) for half in (from_middle_mm, from_middle_mm.conj()))
        tails_mm, heads_mm = (np.minimum(left[end][:, None], right[end]) for end in (1, 2))
        sides_mm = middle_mm.imag + left[0][:, None], middle_mm.imag - right[0]
        return cls(angle_rad, *sides_mm, middle_mm.real - tails_mm, middle_mm.real + heads_mm)

    @property
    def lengths_mm(self) -> Array:
        return np.asarray(self.heads_mm - self.tails_mm)

    @property
    def widths_mm(self) -> Array:
        return np.asarray(self.lefts_mm - self.rights_mm)

    def best(self, score: Score) -> Rectangle:
        at = left, right = np.unravel_index(score(self.lengths_mm, self.widths_mm).argmax(), self.heads_mm.shape)
        bounds_mm = self.tails_mm[at], self.heads_mm[at], self.rights_mm[right], self.lefts_mm[left, 0]
        return Rectangle(self.angle_rad, *map(float, bounds_mm))


def best_strips(outline_mm: Array, middle_mm: complex, score: Score) -> Strips:
    """The strips within a closed outline, (n,), at the angle at which one of them scores best."""
    closed_mm = np.append(outline_mm, outline_mm[0])
    steps = np.r_[
        0, np.ceil(np.abs(np.diff(closed_mm.imag)) / STEP_ACROSS_MM + np.abs(np.diff(closed_mm)) / 50).cumsum()
    ]
    points_mm = np.interp(np.arange(steps[-1]), steps, closed_mm)

    def best_score(angle_rad: float) -> float:
        strips = Strips.within(points_mm, middle_mm, angle_rad)
        return float(score(strips.lengths_mm, strips.widths_mm).max())

    return Strips.within(points_mm, middle_mm, best_angle_rad(best_score))


def best_angle_rad(score: Callable[[float], float]) -> float:
    """Where a score that has one peak is highest, to 0.1 mm in 30 m. Of angles that do equally well, 0 is taken."""
    best, step_rad = (score(0.0), 0.0), MOST_TURN_RAD
    while (step_rad := step_rad / 2) > 3e-6:
        tried = [(score(angle_rad), angle_rad) for angle_rad in (best[1] - step_rad, best[1] + step_rad)]
        best = max(best, *tried, key=lambda each: each[0])
    return best[1]


def _reaches_mm(points_mm: Array) -> Array:
    """(3, n): offsets from the middle, and how far a strip so wide reaches towards the tail and the head."""
    points_mm = points_mm[points_mm.imag.argsort()]
    half_width_mm = points_mm[np.abs(points_mm.real).argmin()].imag - 1e-6
    offsets_mm = half_width_mm - FINEST_WITHIN_MM * ((1 + half_width_mm / FINEST_WITHIN_MM) ** _INSETS - 1)
    reaches_mm = []
    for half_mm in (points_mm[points_mm.real < 0], points_mm[points_mm.real >= 0]):
        nearest_mm = np.minimum.accumulate(np.abs(half_mm.real))
        reaches_mm.append(nearest_mm[(half_mm.imag.searchsorted(offsets_mm) - 1).clip(0)])
    return np.array([offsets_mm, *reaches_mm], np.float32)
