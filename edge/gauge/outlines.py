"""Finds plates roughly, on a reduced frame: gamma, an adaptive threshold, then Canny."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from platevision.core.arrays import Array

REDUCED_SIDE_PX = 280
TABLE_BELOW = 0.6  # of the frame's top level
TABLE_AFTER_GAMMA = 0.2
PLATE_ABOVE = 0.7  # of the brightest level nearby, after gamma
NEARBY = np.ones((25, 25), np.uint8)
WITHIN_REACH = np.ones((9, 9), np.uint8)  # well inside what the scans of the raw frame cover
DIMMEST_PLATE = 110  # after gamma, of 255
VEILED_PLATE = 145
BROAD = np.ones((15, 15), np.uint8)
CANNY_THRESHOLDS = (50, 100)
LEAST_AREA = 0.0005  # of the frame
LEAST_SHARP_SHARE = 0.04  # of an outline; a cloud or a glow has no sharp edge at all
LEAST_SOLIDITY = 0.65  # area over that of the convex hull
MOST_PLATES = 4
LIGHTEST_PATCH = 0.75  # of the steel's level
PATCHY_ABOVE = 0.004  # share of a plate's pixels on sharp edges
_3X3 = np.ones((3, 3), np.uint8)
_LEVELS = np.linspace(0, 1, 256)


@dataclass(frozen=True, eq=False)
class Lighting:
    """Grey levels of one frame, in its own units."""

    channel_weights: Array | None  # how blue, green and red make grey; None for a grey frame
    table: float  # the brighter parts of the table
    top: float  # the brightest steel
    saturation: float  # the level at which the camera clips, if the steel reaches it; else infinite

    @property
    def is_vivid(self) -> bool:
        """Whether something outshines the table by more than its own rolls and steam ever do."""
        return self.top > 3 * self.table


@dataclass(frozen=True, eq=False)
class Outline:
    points_px: Array  # (n, 2), in the raw frame
    on_border: Array  # (n,): where the plate runs out of view
    darkest_patch: float | None  # its level over the steel's, if scale or water lies on the plate


def find_outlines(frame: Array) -> tuple[Lighting, list[Outline]]:
    """Each plate's outline, right to within about a hundredth of the frame where its edge is clear."""
    height, width = frame.shape[:2]
    factor = max(1, round(math.sqrt(width * height) / REDUCED_SIDE_PX))
    reduced = cv2.resize(frame, (max(1, width // factor), max(1, height // factor)))
    weights = _channel_weights(reduced) if reduced.ndim == 3 else None
    grey = cv2.medianBlur(reduced if weights is None else cv2.transform(reduced, weights), 3)  # sparks, hot pixels

    levels = np.sort(cv2.erode(grey, _3X3)[::3, ::3], axis=None, kind="stable")
    top = float(levels[int(0.9997 * len(levels))])
    dark_count = int(levels.searchsorted(levels.dtype.type(TABLE_BELOW * top)))
    table = max(float(levels[dark_count // 2]), 0.01 * top)
    lighting = Lighting(weights, min(float(levels[int(0.85 * dark_count)]), 1.7 * table), top, _saturation(levels))
    if dark_count < 0.01 * len(levels):
        return lighting, []

    enhanced = enhance(grey, table, top)
    if weights is not None and weights[0, 0] > weights[0, 2]:
        enhanced = _without_daylight(enhanced, reduced)
    edges = sharp_edges(enhanced)
    mask = cv2.morphologyEx(
        fill_to_edges(cv2.morphologyEx(bright_parts(enhanced), cv2.MORPH_OPEN, _3X3), edges, grey, lighting),
        cv2.MORPH_OPEN,
        _3X3,
    )
    scale = np.array([width / grey.shape[1], height / grey.shape[0]])
    outlines = [
        Outline((points + 0.5) * scale - 0.5, on_border, _darkest_patch(points, grey, edges))
        for points, on_border in _plate_blobs(mask, edges)
    ]
    return lighting, outlines


def enhance(grey: Array, table: float, top: float) -> Array:
    """Gamma that puts the table and the steel at the same two levels in every frame, dim or bright."""
    gamma = math.log(TABLE_AFTER_GAMMA) / math.log(table / top)
    return np.asarray(cv2.LUT(cv2.convertScaleAbs(grey, alpha=255 / top), (255 * _LEVELS**gamma).astype(np.uint8)))


def bright_parts(enhanced: Array) -> Array:
    """The threshold follows the brightest steel nearby, so steam, dirt and vignetting take no bites."""
    nearby = cv2.dilate(enhanced, NEARBY)
    threshold = cv2.max(cv2.convertScaleAbs(nearby, alpha=PLATE_ABOVE), np.full_like(nearby, DIMMEST_PLATE))
    # Thick steam over the plate glows less than the gaps in it. It is broad, and a reflection as bright is not.
    veiled = cv2.morphologyEx(cv2.threshold(enhanced, VEILED_PLATE, 255, cv2.THRESH_BINARY)[1], cv2.MORPH_OPEN, BROAD)
    return np.asarray(cv2.bitwise_or(cv2.compare(enhanced, threshold, cv2.CMP_GT), veiled))


def sharp_edges(enhanced: Array) -> Array:
    return np.asarray(cv2.Canny(enhanced, *CANNY_THRESHOLDS))


def fill_to_edges(mask: Array, edges: Array, grey: Array, lighting: Lighting) -> Array:
    """Add what sharp edges fence in beside the steel: dark scale has such a fence, and a glow has none."""
    above_table: Array = cv2.threshold(grey, 1.25 * lighting.table, 255, cv2.THRESH_BINARY)[1].astype(
        np.uint8, copy=False
    )
    fenced = mask | (edges & cv2.dilate(above_table, _3X3))
    fences, _ = cv2.findContours(
        cv2.morphologyEx(fenced, cv2.MORPH_CLOSE, _3X3), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    inside: Array = np.zeros_like(mask)
    cv2.drawContours(inside, fences, -1, 255, cv2.FILLED)
    return np.asarray(mask | (inside & above_table & cv2.dilate(mask, WITHIN_REACH)))


def _plate_blobs(mask: Array, edges: Array) -> list[tuple[Array, Array]]:
    blobs, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    large = [(area, blob) for blob in blobs if (area := cv2.contourArea(blob)) > LEAST_AREA * mask.size]
    near_edge: Array = cv2.dilate(edges, _3X3)
    found = []
    for area, blob in sorted(large, key=lambda each: -each[0])[:MOST_PLATES]:
        hull = cv2.convexHull(blob)
        if area < LEAST_SOLIDITY * cv2.contourArea(hull):
            continue
        points: Array = blob.reshape(-1, 2)
        x, y = points.T
        on_border = (x == 0) | (y == 0) | (x == mask.shape[1] - 1) | (y == mask.shape[0] - 1)
        if np.count_nonzero(near_edge[y, x][~on_border]) > LEAST_SHARP_SHARE * np.count_nonzero(~on_border):
            found.append((points, on_border))
    return found


def _saturation(sorted_levels: Array) -> float:
    """A plate that clips is one flat level, at the end of the range."""
    top = int(sorted_levels[-1])
    is_flat = sorted_levels[-1 - len(sorted_levels) // 100] == top
    return top - 0.5 if is_flat and _is_full_scale(top) else math.inf


def _is_full_scale(level: int) -> bool:
    return level > 240 and level > 0.95 * 2 ** level.bit_length()


def _darkest_patch(points: Array, grey: Array, edges: Array) -> float | None:
    inside = np.zeros_like(edges)
    cv2.fillPoly(inside, [points[::4].copy()], 255)
    inside = cv2.erode(inside, _3X3, iterations=3, borderValue=0)
    if cv2.countNonZero(edges & inside) <= PATCHY_ABOVE * cv2.countNonZero(inside):
        return None
    levels = np.sort(grey[::2, ::2][inside[::2, ::2] > 0], kind="stable")
    darkest = float(levels[len(levels) // 200] / max(levels[len(levels) * 3 // 4], 1)) if len(levels) else 1.0
    return darkest if darkest < LIGHTEST_PATCH else None


def _without_daylight(enhanced: Array, reduced: Array) -> Array:
    """Beside steel that saturates red, whatever is neither red nor saturated only reflects daylight."""
    blue, _, red = cv2.split(reduced)
    return np.where((red < 0.97 * red.max()) & (blue > 0.85 * red), enhanced // 3, enhanced)


def _channel_weights(reduced: Array) -> Array:
    """Red saturates first on hot steel, and then shows its glow as brightly as the steel: leave out what clips."""
    sample = reduced[::4, ::4].reshape(-1, 3)
    top = int(sample.max())
    clipped = (sample >= 0.98 * top).sum(axis=0) * _is_full_scale(top)
    usable = clipped <= clipped.min() + 0.0005 * len(sample)
    return np.asarray(usable / usable.sum(), np.float32).reshape(1, 3)
