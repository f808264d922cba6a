"""Finds plates roughly, on a reduced frame: gamma, an adaptive threshold, then Canny."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import as_complex

_3X3, _5X5, _7X7, _NEARBY = (np.ones((side, side), np.uint8) for side in (3, 5, 7, P.nearby_cells))
_NOTCH = np.ones((P.notch_cells, P.notch_cells), np.uint8)
_LEVELS = np.linspace(0, 1, 256)


class Lighting(NamedTuple):
    """Grey levels, in the frame's own units."""

    typical_table: float
    table: float  # its brighter parts
    body: float  # the median of all that clearly outshines the table
    top: float  # the brightest steel
    clips: bool  # whether that is all of one level, as where the camera saturates

    @classmethod
    def of(cls, grey: Array) -> "Lighting":
        levels = np.sort(cv2.erode(grey, _3X3)[::3, ::3], axis=None, kind="stable").astype(float)
        top = levels[int(0.9997 * len(levels))]
        dark_count = int(levels.searchsorted(P.table_below_share * top))
        typical = max(levels[dark_count // 2], 0.01 * top) if dark_count > 0.01 * len(levels) else top
        table = min(levels[int(0.85 * dark_count)], 1.7 * typical)  # a second, dimmer plate must not pass for table
        lit = levels[levels.searchsorted(min(2 * max(table, typical) + 1, top)) :]
        return cls(typical, table, lit[len(lit) // 2], top, levels[int(0.99 * len(levels))] == levels[-1])

    @property
    def is_vivid(self) -> bool:
        return bool(self.top > P.vivid_ratio * self.table)


@dataclass(frozen=True, eq=False)
class Outline:
    """A plate's rough outline. It runs so that the outward normal is i times its direction."""

    points: Array  # (n,), complex, in the raw frame, a cell apart
    on_border: Array  # (n,): where the plate runs out of view
    area_cells: float
    fills_view: bool


def find_outlines(enhanced: Array, lighting: Lighting, is_glaring: Array | None, downstream: complex) -> list[Outline]:
    """Each plate's outline in cells, largest first, right to within a cell or two where its edge is clear."""
    near_edge = cv2.dilate(edges := sharp_edges(enhanced), _3X3)
    mask: Array = cv2.morphologyEx(bright_parts(enhanced), cv2.MORPH_OPEN, _3X3)
    if lighting.is_vivid:
        mask |= _veiled_steel(mask, near_edge, downstream) & brighter_than(enhanced, P.dimmest_plate_level)
    blobs = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    large = [blob for blob in blobs if cv2.contourArea(blob) > P.least_area_share * mask.size]
    if is_glaring is not None:
        large = [blob for blob in large if cv2.mean(is_glaring, _filled(blob, mask))[0] > 255 * P.least_glaring_share]
    outlines = []
    for blob in sorted(large, key=cv2.contourArea, reverse=True)[: P.most_plates]:
        area, hull_area = cv2.contourArea(blob), cv2.contourArea(cv2.convexHull(blob[::3].copy()))
        *_, columns, rows = cv2.boundingRect(blob)
        runs_through = downstream != 0 and (
            rows == mask.shape[0] if abs(downstream.imag) > abs(downstream.real) else columns == mask.shape[1]
        )
        # It is larger than a lit roll or guide, and smoother than steam.
        fills_view = area > max(P.filling_shares[runs_through] * mask.size, 0.95 * hull_area)
        is_a_roll = (rows == mask.shape[0] or columns == mask.shape[1]) and not (lighting.is_vivid or fills_view)
        is_ragged = area < P.least_solidities[lighting.is_vivid] * hull_area
        if not (is_a_roll or is_ragged) and _is_sharp(blob, near_edge, lighting.is_vivid):
            outlines += [
                Outline(as_complex(each), _on_border(each, mask.shape), area, fills_view)
                for each in _mended(blob, edges, _7X7 if downstream else _3X3)
            ]
    return outlines


def enhance(grey: Array, table: float, top: float) -> Array:
    """Gamma that puts the table and the steel at the same two levels in every frame, dim or bright."""
    gamma = math.log(P.table_level / 255) / math.log(table / top)
    return np.asarray(cv2.LUT(cv2.convertScaleAbs(grey, alpha=255 / top), (255 * _LEVELS**gamma).astype(np.uint8)))


def bright_parts(enhanced: Array) -> Array:
    """The adaptive threshold. It follows the brightest steel nearby, so steam, dirt and vignetting cut no notches."""
    threshold = cv2.convertScaleAbs(cv2.dilate(enhanced, _NEARBY), alpha=P.plate_above_share)
    return np.asarray(cv2.compare(enhanced, threshold, cv2.CMP_GT) & brighter_than(enhanced, P.dimmest_plate_level))


def sharp_edges(enhanced: Array) -> Array:
    """Canny's edges, which steel and scale have, and a cloud or a glow has not."""
    return np.asarray(cv2.Canny(enhanced, *P.canny_levels))


def brighter_than(grey: Array, level: float) -> Array:
    """A mask of 0 and 255."""
    return np.asarray(cv2.inRange(grey, np.array([math.floor(level) + 1.0]), np.array([65535.0])))


def _veiled_steel(mask: Array, near_edge: Array, downstream: complex) -> Array:
    """Gaps in the mask that do not split a plate: dark streaks along it, and the steam round a clear patch."""
    gaps: Array = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _across(downstream))
    boundary = mask - cv2.erode(mask, _3X3)
    if cv2.countNonZero(boundary & near_edge) < P.steamy_below_share * cv2.countNonZero(boundary):
        gaps |= cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _NOTCH) & ~near_edge
    return gaps


@lru_cache
def _across(downstream: complex) -> Array:
    """A short line across the table, as a kernel."""
    reach = P.widest_streak_cells // 2
    column, row = round(reach * downstream.imag), -round(reach * downstream.real)
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.uint8)
    return np.asarray(cv2.line(kernel, (reach - column, reach - row), (reach + column, reach + row), 1))


def _is_sharp(blob: Array, near_edge: Array, is_vivid: bool) -> bool:
    """Whether enough of a blob's outline is a sharp edge for it to be a plate."""
    points = blob[::2, 0]
    is_sharp = near_edge[points[:, 1], points[:, 0]][~_on_border(points, near_edge.shape)]
    return bool(np.count_nonzero(is_sharp) > P.least_sharp_shares[is_vivid] * len(is_sharp))


def _mended(blob: Array, edges: Array, spur: Array) -> list[Array]:
    """A blob's outline, (n, 2), taken out to the sharp edges beside it, without its notches and spurs; or none."""
    mask = _filled(blob, edges)
    mask |= edges & cv2.dilate(mask, _5X5)  # dark scale and cold corners have such edges too
    mask |= cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _NOTCH, borderValue=0)
    parts = cv2.findContours(cv2.morphologyEx(mask, cv2.MORPH_OPEN, spur), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return [max(parts, key=len)[:, 0]] if parts else []


def _filled(blob: Array, like: Array) -> Array:
    return np.asarray(cv2.drawContours(np.zeros_like(like), [blob], -1, 255, -1))


def _on_border(points: Array, shape: tuple[int, ...]) -> Array:
    columns, rows = points.T
    return np.asarray((columns * rows == 0) | (columns == shape[1] - 1) | (rows == shape[0] - 1))
