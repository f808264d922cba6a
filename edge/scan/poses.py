"""Fits the poses of all keyframes together: along the plate by landmarks, and across it by the overlap of the sides.

A pose takes a table point z = x + iy, in mm, to the plate's axes: z * exp(-i * yaw) + shift. The two fits hardly depend
on each other and each is linear, so they take turns.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from platevision.core.arrays import Array
from platevision.edge.gauge.picture import median

KNOTS_A_WIDTH = 60  # a side is straight between knots
USUAL_BEND_MM = 0.3  # of a side at one knot
USUAL_DRIFT_MM, USUAL_YAW_RAD = 500.0, 0.05  # of a keyframe, from its pose in the turn before
LARGEST_STRETCH = 0.02  # of a frame: one whose landmarks tell less than this has little say
USUAL_STRAY_MM = 15.0  # of a side from a straight line along the plate, within one keyframe
OUTLIER_SCALES = (20.0, 4.0, 3.0)  # in each turn, a point that misses by so many of its errors counts half

Entries = list[tuple[Array, Array | float]]  # the columns and the values of each observation's few entries


class Points(NamedTuple):
    """Points from all keyframes, in the table frame. All are (n,)."""

    frames: Array
    labels: Array  # a landmark's number, counted from 0; or 0 for the -y side and 1 for the +y side
    points_mm: Array
    errors_mm: Array


@dataclass(frozen=True, eq=False)
class LinearFit:
    """A weighted least-squares solution."""

    values: Array
    misses: Array  # of each observation, over its error
    factors: SuperLU  # of the normal equations

    @classmethod
    def of(
        cls, design: sparse.csr_array, targets: Array, errors: Array, weights: Array, prior: sparse.csr_array
    ) -> "LinearFit":
        """`prior` has rows that should each come to 0, to within 1."""
        weighted = design.T.multiply(weights / errors**2).tocsr()
        factors = splu(sparse.csc_array(weighted @ design + prior.T @ prior), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
        values = factors.solve(weighted @ targets)
        return cls(values, (design @ values - targets) / errors, factors)

    @property
    def misfit(self) -> float:
        """By how many times the observations scatter more than their errors say, and at least 1."""
        return max(1.0, median(np.abs(self.misses)) / 0.675)

    def weights(self, scale: float) -> Array:
        """For the next turn: Cauchy's, which let outliers go."""
        return np.asarray(1 / (1 + (self.misses / (scale * self.misfit)) ** 2))

    def std(self, indices: list[int], factors: list[float]) -> float:
        """The standard error of a weighted sum of the values."""
        gradient = np.bincount(indices, factors, len(self.values))
        return self.misfit * math.sqrt(max(float(gradient @ self.factors.solve(gradient)), 0))


class JointFit:
    """The keyframes' poses, the landmarks' places and the two sides. The fullest keyframe fixes the axes."""

    def __init__(self, landmarks: Points, sides: Points, width_mm: float, yaw_rad: float) -> None:
        """`width_mm` and `yaw_rad` need only be rough. Every keyframe must have landmarks and sides."""
        self._landmarks, self._sides, self._count = landmarks, sides, int(landmarks.frames.max()) + 1
        self.yaws_rad, self.shifts_mm = np.full(self._count, yaw_rad), np.zeros(self._count, complex)
        self._knot_mm, self._fullest = width_mm / KNOTS_A_WIDTH, np.bincount(sides.frames).argmax()
        across_weights = _first_weights(sides, yaw_rad)
        self._place_along(np.ones(len(landmarks.frames)))
        for scale in OUTLIER_SCALES:
            self.across = self._fit_across(across_weights)
            across_weights = self.across.weights(scale / 2)
            self._place_along(self.along.weights(scale / 2))
        self.landmarks_mm = self.along.values[self._count :]
        self.sides_mm = self.across.values[2 * self._count :].reshape(2, -1)  # the y of each at the knots

    def on_plate(self, points_mm: Array, frames: Array | int) -> Array:
        """Table points of these keyframes, in the plate's axes."""
        return np.asarray(points_mm * np.exp(-1j * self.yaws_rad)[frames] + self.shifts_mm[frames])

    def distance_std_mm(self, landmark: int, other: int) -> float:
        """The standard error of the distance between two landmarks."""
        return self.along.std([self._count + landmark, self._count + other], [1, -1])

    def bow_std_mm(self, start_mm: float, stop_mm: float) -> float:
        """The standard error of the centre line's distance from its chord, half way between these two x."""
        knots = self.knots_mm.searchsorted(np.linspace(start_mm, stop_mm, 3)).clip(max=len(self.knots_mm) - 1)
        indices = 2 * self._count + np.r_[knots, knots + len(self.knots_mm)]
        return self.across.std(indices.tolist(), [-0.25, 0.5, -0.25] * 2)

    def slip(self, is_on_surface: Array) -> tuple[float, float]:
        """By what share of the travel these landmarks slide against the others, and its standard error."""
        travels_mm = self.shifts_mm.real[self._landmarks.frames]
        fit = self._fit_along(self._along_weights, travels_mm * is_on_surface)
        return float(fit.values[-1]), fit.std([len(fit.values) - 1], [1])

    def stretch(self) -> tuple[float, float]:
        """By what share the landmarks in a frame lie further apart than they do on the plate, and its standard error.

        Steam over a smooth plate pulls at each landmark until enough frames have shown it. That stretches every frame
        alike, so it does not average out. The border of the view, where landmarks are first placed, is left out.
        """
        frames, _, points_mm, errors_mm = self._landmarks
        x_mm = points_mm.real - (points_mm.real.min() + points_mm.real.max()) / 2
        weights = (np.abs(x_mm) < 0.6 * x_mm.max()) / errors_mm**2

        def sums(values: Array | float) -> Array:
            return np.bincount(frames, weights * values, self._count)

        x_mm = x_mm - (sums(x_mm) / (sums(1) + 1e-12))[frames]
        stretches = sums(x_mm * self.along.misses * errors_mm) / (sums(x_mm**2) + LARGEST_STRETCH**-2)
        stretches = stretches.clip(*np.quantile(stretches, [0.07, 0.93]))  # an end's few landmarks tell little
        return float(stretches.mean()), float(stretches.std() / math.sqrt(self._count))

    def _place_along(self, weights: Array) -> None:
        self.along, self._along_weights = self._fit_along(weights), weights
        self.shifts_mm.real = self.along.values[: self._count]

    def _fit_along(self, weights: Array, sliding_mm: Array | None = None) -> LinearFit:
        """The unknowns are each keyframe's shift along x, then each landmark's x, and then perhaps a slip."""
        frames, labels, points_mm, errors_mm = self._landmarks
        unknowns = self._count + int(labels.max()) + 1
        entries: Entries = [(frames, -1.0), (self._count + labels, 1.0)]
        if sliding_mm is not None:
            entries, unknowns = [*entries, (np.full_like(frames, unknowns), sliding_mm)], unknowns + 1
        prior = sparse.diags_array(np.where(np.arange(unknowns) == self._fullest, 1e3, 1e-7)).tocsr()
        targets_mm = (points_mm * np.exp(-1j * self.yaws_rad)[frames]).real
        return LinearFit.of(_design(entries, unknowns), targets_mm, errors_mm, weights, prior)

    def _fit_across(self, weights: Array) -> LinearFit:
        """The unknowns are the changes in each keyframe's shift along y and its yaw, then the sides' y at the knots."""
        frames, labels, points_mm, errors_mm = self._sides
        on_plate_mm, count = self.on_plate(points_mm, frames), self._count
        start_mm, stop_mm = on_plate_mm.real.min(), on_plate_mm.real.max()
        self.knots_mm = start_mm + self._knot_mm * np.arange((stop_mm - start_mm) // self._knot_mm + 2)
        knots, shares = np.divmod((on_plate_mm.real - start_mm) / self._knot_mm, 1)
        before = 2 * count + labels * len(self.knots_mm) + knots.astype(int)
        levers_mm = on_plate_mm.real - self.shifts_mm.real[frames]
        entries: Entries = [(frames, -1.0), (count + frames, levers_mm), (before, 1 - shares), (before + 1, shares)]
        bends = sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(len(self.knots_mm) - 2, len(self.knots_mm)))
        # A keyframe that shows little of the sides must not turn the others, nor be turned far by a few false points.
        stays = np.repeat([[1 / USUAL_DRIFT_MM], [1 / USUAL_YAW_RAD]], count, axis=1)
        stays[:, self._fullest] = 1e6
        prior = sparse.block_diag([sparse.diags_array(stays.ravel()), *[bends / USUAL_BEND_MM] * 2], "csr")
        fit = LinearFit.of(_design(entries, prior.shape[1]), on_plate_mm.imag, errors_mm, weights, prior)
        self.shifts_mm.imag += fit.values[:count]
        self.yaws_rad += fit.values[count : 2 * count]
        return fit


def _first_weights(sides: Points, yaw_rad: float) -> Array:
    """Low for points far from the rest of their side, such as a patch of scale's. They would wreck the first turn."""
    across_mm, groups = (sides.points_mm * np.exp(-1j * yaw_rad)).imag, 2 * sides.frames + sides.labels
    counts = np.bincount(groups)
    medians_mm = across_mm[np.lexsort((across_mm, groups))][(counts.cumsum() - (counts + 1) // 2)[groups]]
    return np.asarray(1 / (1 + ((across_mm - medians_mm) / USUAL_STRAY_MM) ** 2) ** 2)


def _design(entries: Entries, unknowns: int) -> sparse.csr_array:
    """A matrix with one row for each observation."""
    columns = np.column_stack([columns for columns, _ in entries])
    values = np.column_stack([np.broadcast_to(values, len(columns)) for _, values in entries])
    starts = np.arange(0, columns.size + 1, len(entries))
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(len(columns), unknowns))
