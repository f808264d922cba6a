"""Finds plates roughly, on a reduced frame: gamma, an adaptive threshold, then Canny."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.lighting import Lighting, grey_and_lighting

MEASURING_SIDE_PX, AIMING_SIDE_PX = 190, 280  # of the reduced frame: finer where the outline is the result

# Levels after gamma, where the brightest steel is 255.
TABLE_LEVEL = 51
DIMMEST_PLATE = 110
VEILED_PLATE = 145
BRIGHT_STEEL = 195
PLATE_ABOVE = 0.7  # of the brightest level nearby
CANNY_THRESHOLDS = (50, 100)

# What an outline needs, to be taken for a plate: more in a dim frame (False) than in a vivid one (True).
LEAST_AREA = 0.0005  # of the frame
LEAST_SHARP_SHARE = {False: 0.3, True: 0.04}  # a cloud or a glow has no sharp edge at all
LEAST_SOLIDITY = {False: 0.78, True: 0.65}  # its area over that of its convex hull
MOST_PLATES = 4

# When a plate counts as patchy with scale or water.
PATCHY_ABOVE = 0.004  # share of its pixels on sharp edges
LIGHTEST_PATCH = 0.75  # of the steel's level

_3X3, _5X5, _BROAD, _NEARBY = (np.ones((side, side), np.uint8) for side in (3, 5, 9, 17))
_MARGIN = 5
_LEVELS = np.linspace(0, 1, 256)

Extent = Literal["bright steel", "with scale", "under steam"]  # how much an outline takes in


@dataclass(frozen=True, eq=False)
class Outline:
    points_px: Array  # (n, 2), in the raw frame
    on_border: Array  # (n,): where the plate runs out of view
    _reduced: tuple[Array, Array, Array]  # its points there, the grey levels and their sharp edges

    @cached_property
    def darkest_patch(self) -> float | None:
        """Its level over the steel's, if scale or water lies on the plate."""
        return _darkest_patch(*self._reduced)


def find_outlines(frame: Array, side_px: int, extent: Extent) -> tuple[Lighting, list[Outline]]:
    """Each plate's outline, largest first: right to within about a hundredth of the frame where its edge is clear."""
    height, width = frame.shape[:2]
    factor = max(1, round(math.sqrt(width * height) / side_px))
    reduced = cv2.resize(frame, (max(1, width // factor), max(1, height // factor)))
    grey, lighting = grey_and_lighting(reduced)
    if not lighting.has_contrast:
        return lighting, []

    enhanced = enhance(grey, lighting.typical_table, lighting.top)
    if lighting.red_clips:
        enhanced = _without_daylight(enhanced, reduced)
    mask = _opened(bright_parts(enhanced), _3X3)
    if extent == "bright steel":
        mask &= _above(enhanced, BRIGHT_STEEL)
    elif extent == "under steam":
        # Thick steam over the plate glows less than the gaps in it. So does a patch of sun, so this is a last resort.
        mask |= _opened(_above(enhanced, VEILED_PLATE), _BROAD)
    left, top, box_width, box_height = cv2.boundingRect(mask)
    if not box_width:
        return lighting, []
    # The rest needs only the bright part of the frame. With this margin, a blob meets no border but the frame's.
    corner = (max(left - _MARGIN, 0), max(top - _MARGIN, 0))
    box = np.s_[corner[1] : top + box_height + _MARGIN, corner[0] : left + box_width + _MARGIN]
    mask, grey, edges = mask[box], grey[box], sharp_edges(enhanced[box])
    if extent != "bright steel":
        mask = _fill_to_edges(mask, edges, grey, lighting)
    scale = np.array([width / reduced.shape[1], height / reduced.shape[0]])
    shift_px = (np.array(corner) + 0.5) * scale - 0.5
    return lighting, [
        Outline((points.T * scale[:, None] + shift_px[:, None]).T, on_border, (points, grey, edges))
        for points, on_border in _plate_blobs(cv2.medianBlur(mask, 3), edges, enhanced.shape, lighting.is_vivid)
    ]


def enhance(grey: Array, table: float, top: float) -> Array:
    """Gamma that puts the table and the steel at the same two levels in every frame, dim or bright."""
    gamma = math.log(TABLE_LEVEL / 255) / math.log(table / top)
    return np.asarray(cv2.LUT(cv2.convertScaleAbs(grey, alpha=255 / top), (255 * _LEVELS**gamma).astype(np.uint8)))


def bright_parts(enhanced: Array) -> Array:
    """The threshold follows the brightest steel nearby, so steam, dirt and vignetting take no bites."""
    threshold = cv2.convertScaleAbs(cv2.dilate(enhanced, _NEARBY), alpha=PLATE_ABOVE)
    bright: Array = cv2.compare(enhanced, threshold, cv2.CMP_GT)
    return np.asarray(bright & _above(enhanced, DIMMEST_PLATE))


def sharp_edges(enhanced: Array) -> Array:
    return np.asarray(cv2.Canny(enhanced, *CANNY_THRESHOLDS))


def _fill_to_edges(mask: Array, edges: Array, grey: Array, lighting: Lighting) -> Array:
    """Add what sharp edges fence in beside the steel: dark scale has such a fence, and a glow has none."""
    above_table = _above(grey, 1.25 * lighting.table)
    fences = cv2.morphologyEx(mask | cv2.bitwise_and(edges, cv2.dilate(above_table, _3X3)), cv2.MORPH_CLOSE, _3X3)
    outer_fences, _ = cv2.findContours(fences, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    fenced_in: Array = cv2.drawContours(fences, outer_fences, -1, 255, cv2.FILLED)
    within_reach: Array = cv2.dilate(mask, _5X5)  # of the raw frame's scans, should this prove to be a reflection
    return np.asarray(mask | (fenced_in & above_table & within_reach))


def _plate_blobs(mask: Array, edges: Array, frame_shape: tuple[int, ...], is_vivid: bool) -> list[tuple[Array, Array]]:
    """Each blob's points, (n, 2), and which of them lie on the frame's border."""
    blobs, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    large = [(area, blob) for blob in blobs if (area := cv2.contourArea(blob)) > LEAST_AREA * math.prod(frame_shape)]
    marks: Array = cv2.dilate(edges, _3X3)
    marks[0] = marks[-1] = marks[:, 0] = marks[:, -1] = 1  # so 255 is near a sharp edge, and 1 on the border
    found = []
    for area, blob in sorted(large, key=lambda each: -each[0])[:MOST_PLATES]:
        _, _, width, height = cv2.boundingRect(blob)
        if not is_vivid and (height == frame_shape[0] or width == frame_shape[1]):
            continue  # a lit roll, or the lit half of an empty table
        if area < LEAST_SOLIDITY[is_vivid] * cv2.contourArea(cv2.convexHull(blob[::3].copy())):
            continue
        points: Array = blob.reshape(-1, 2)
        marked = marks[points[:, 1], points[:, 0]]
        if np.count_nonzero(marked == 255) > LEAST_SHARP_SHARE[is_vivid] * np.count_nonzero(marked != 1):
            found.append((points, marked == 1))
    return found


def _darkest_patch(points: Array, grey: Array, edges: Array) -> float | None:
    inside: Array = cv2.erode(cv2.fillPoly(np.zeros_like(edges), [points[::4].copy()], 255), _5X5, borderValue=0)
    if np.count_nonzero(edges & inside) <= PATCHY_ABOVE * cv2.countNonZero(inside):
        return None
    levels = np.sort(grey[::2, ::2][inside[::2, ::2] > 0], kind="stable")
    darkest = float(levels[len(levels) // 200] / max(levels[len(levels) * 3 // 4], 1)) if len(levels) else 1.0
    return darkest if darkest < LIGHTEST_PATCH else None


def _without_daylight(enhanced: Array, reduced: Array) -> Array:
    """Beside steel that saturates red, whatever is neither red nor saturated only reflects daylight."""
    blue, _, red = cv2.split(reduced)
    return np.where((red < 0.97 * red.max()) & (blue > 0.85 * red), enhanced // 3, enhanced)


def _above(image: Array, level: float) -> Array:
    return cv2.threshold(image, level, 255, cv2.THRESH_BINARY)[1].astype(np.uint8, copy=False)


def _opened(mask: Array, smallest: Array) -> Array:
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_OPEN, smallest))
