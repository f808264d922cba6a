"""The plate's axis and width, from points on its two sides. Arrays of points are (2, SIDE_SCANS), the -y side first."""

import math
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import EndName
from platevision.edge.gauge.axes import PlateAxes
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.sides import SIDE_NAMES
from platevision.edge.gauge.small_arrays import median

LEAST_SIDE_POINTS = 5
LEAST_SIDE_LENGTH = 0.15  # of the width
STRAIGHT_WITHIN_PX = 0.15  # sides that scatter more are searched for a bend, which must bring them within this
LEAST_POINTS_FOR_BENDS = 36
LEAST_BEND_GAIN = 4.0  # how many times a bend must cut the sides' squared scatter, to be believed
MOST_BEND = 0.025  # of the width
NECK_LENGTHS = np.array([0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85])  # of the sides' length in view
NECK_POWERS = np.array([1, 2, 3])
_OUTWARD = np.array([[-1.0], [1.0]])


class Sides(NamedTuple):
    axes: PlateAxes
    width_mm: float
    error_mm: float  # of a side's place, at the rim
    neck_mm: float  # how far the sides have drawn in at the corners


class _Lines(NamedTuple):
    """y = offset + slope * x, with an offset for each side."""

    slope: float
    offsets_mm: Array
    dx_mm: Array  # of each point, from the middle of its side
    weights: Array
    squared_misses: Array
    scatter_mm2: float  # their median


def fit_sides(end: EndName, x_mm: Array, y_mm: Array, errors_mm: Array, pixel_mm: float) -> Sides | Refusal:
    variances = errors_mm**2 + (0.02 * pixel_mm) ** 2
    seen = variances < np.inf
    counts = seen.sum(axis=1).tolist()
    for name, count in zip(SIDE_NAMES, counts, strict=True):
        if count < LEAST_SIDE_POINTS:
            return Refusal(end, "hidden", f"the {name} side shows no sharp edge")
    lines = _parallel_lines(x_mm, y_mm, variances, seen, pixel_mm)
    straight_mm2, neck_mm = (STRAIGHT_WITHIN_PX * pixel_mm) ** 2, 0.0
    if lines.scatter_mm2 > straight_mm2 and sum(counts) >= LEAST_POINTS_FOR_BENDS:
        bends_mm = _bends(x_mm, y_mm, variances + (0.1 * pixel_mm) ** 2)
        unbent = _parallel_lines(x_mm, y_mm - bends_mm, variances, seen, pixel_mm)
        is_slight = np.abs(bends_mm).max() < MOST_BEND * np.ptp(lines.offsets_mm)
        if is_slight and unbent.scatter_mm2 < min(straight_mm2, lines.scatter_mm2 / LEAST_BEND_GAIN):
            lines, neck_mm = unbent, max(0.0, float(bends_mm[0, -1]), float(-bends_mm[1, -1]))

    right_mm, left_mm = (lines.offsets_mm / math.hypot(1, lines.slope)).tolist()
    width_mm = left_mm - right_mm
    most_scatter_mm2 = (0.3 * pixel_mm) ** 2 + (0.001 * width_mm) ** 2
    if max(median(lines.squared_misses[side][seen[side]]) for side in (0, 1)) > most_scatter_mm2:
        return Refusal(end, "implausible", "the sides are not straight and parallel")
    totals = lines.weights.sum(axis=1)
    spreads_mm = np.sqrt(np.vecdot(lines.weights, lines.dx_mm**2) / totals)
    lengths = spreads_mm * math.sqrt(12) / width_mm  # evenly spaced points spread by their length over the root of 12
    if lengths.max() < LEAST_SIDE_LENGTH or lengths.min() < LEAST_SIDE_LENGTH / 2:
        return Refusal(end, "clipped", "too little of the sides is in view")
    slope_variance = 1 / (totals @ spreads_mm**2)
    error_mm = math.sqrt((1 / totals + lines.dx_mm[:, -1] ** 2 * slope_variance).max())
    return Sides(PlateAxes(end, math.atan(lines.slope), (left_mm + right_mm) / 2), width_mm, error_mm, neck_mm)


def _parallel_lines(x_mm: Array, y_mm: Array, variances: Array, seen: Array, pixel_mm: float) -> _Lines:
    """Least squares, reweighted to put little on what strays from the lines, as sides do near a corner."""
    weights = 1 / (variances + (0.3 * pixel_mm) ** 2)
    for rounds in range(4):
        shares = weights / weights.sum(axis=1, keepdims=True)
        dx_mm = x_mm - np.vecdot(shares, x_mm)[:, None]
        weighted_dx = weights * dx_mm
        slope = np.vdot(weighted_dx, y_mm) / (np.vdot(weighted_dx, dx_mm) + 1e-12)
        levelled_mm = y_mm - slope * x_mm
        offsets_mm = np.vecdot(shares, levelled_mm)
        squared_misses = (levelled_mm - offsets_mm[:, None]) ** 2
        scatter_mm2 = median(squared_misses[seen])
        expected = variances + scatter_mm2
        weights = 1 / (expected * (1 + squared_misses / (4 * expected)) ** 2)
        if rounds and scatter_mm2 < (0.05 * pixel_mm) ** 2:
            break
    return _Lines(float(slope), offsets_mm, dx_mm, weights, squared_misses, scatter_mm2)


def _bends(x_mm: Array, y_mm: Array, variances: Array) -> Array:
    """How far each point lies off the straight sides, because the plate necks towards its end or is cambered.

    A neck (or a barrel) dies away behind the end, so the width is the body's. Camber is counted from the corners,
    so the axis is the one at the end.
    """
    behind = np.abs(x_mm - x_mm[:, -1].mean())
    behind /= behind.max()
    rise = (1 - behind / NECK_LENGTHS[:, None, None]).clip(0)
    necks = (rise[:, None] ** NECK_POWERS[:, None, None]).reshape(-1, *x_mm.shape)
    uneven_mm, uneven_misfit = _best_pair(necks * (_OUTWARD < 0), necks * (_OUTWARD > 0), x_mm, y_mm, variances)
    cambered_mm, cambered_misfit = _best_pair(necks * _OUTWARD, behind**2, x_mm, y_mm, variances)
    # A neck on one side and a barrel on the other fit nearly as well as camber does, and are far rarer.
    return cambered_mm if cambered_misfit < 1.3 * uneven_misfit else uneven_mm


def _best_pair(first: Array, second: Array, x_mm: Array, y_mm: Array, variances: Array) -> tuple[Array, float]:
    """Fit parallel lines plus some of each of two shapes, for each of n pairs. The best bends, and their misfit."""
    terms = np.broadcast_arrays(first, second, (x_mm - x_mm.mean()) / np.ptp(x_mm), _OUTWARD, 1.0)
    design = np.stack(terms, axis=-1).reshape(len(first), -1, len(terms))
    y_mm, variances = y_mm.reshape(-1, 1), variances.reshape(-1, 1)
    weights = 1 / variances
    for _ in range(3):
        weighted = (weights * design).mT
        amounts = np.linalg.solve(weighted @ design + 1e-9 * np.eye(len(terms)), weighted @ y_mm)
        misfits = (design @ amounts - y_mm) ** 2 / variances
        weights = 1 / (variances * (1 + misfits / 4))
    totals = np.log1p(misfits / 4).sum(axis=(1, 2))
    best = totals.argmin()
    return (design[best, :, :2] @ amounts[best, :2]).reshape(x_mm.shape), float(totals[best])
