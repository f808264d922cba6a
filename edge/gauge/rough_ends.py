"""Reads a rough outline as a plate on the table: its axis, its sides, and which of its ends are in view."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, EndName
from platevision.edge.gauge.axes import PlateAxes
from platevision.edge.gauge.outlines import Outline
from platevision.edge.gauge.small_arrays import indices, median

OUTLINE_POINTS, LEAST_OUTLINE_POINTS = 160, 30
STEEPEST_SIDE = math.tan(math.radians(25))  # so skews of up to about 20 degrees are measured
SIDE_STRAY = 0.03  # of the width
LEAST_SIDE_POINTS = 4
MOST_CORNER_LEAD = 0.15  # of the width: how far one corner may lie ahead of the other
LEAST_LENGTH = 0.25  # of the width, with both ends in view: anything shorter is a lit roll


@dataclass(frozen=True, eq=False)
class RoughEnd:
    axes: PlateAxes
    width_mm: float
    across_mm: Array  # rising, with
    along_mm: Array  # how far the outline reaches there
    sides_mm: Array  # (2, 2): where along the plate each side, -y first, starts and stops being in view
    cut_off_share: float  # of the end, by the frame's border
    side_cut_off: bool

    @property
    def position_mm(self) -> float:
        """Along the table."""
        return median(self.along_mm) * (1 if self.axes.end == "head" else -1)

    @property
    def tip_mm(self) -> float:
        """How far the outline reaches, away from the sides and any guide that it has taken in there."""
        return _tip_mm(self.along_mm, self.across_mm, self.width_mm)


class _Body(NamedTuple):
    """An outline in the axes of its head."""

    axes: PlateAxes
    width_mm: float
    along_mm: Array
    across_mm: Array
    is_side: Array
    spans_mm: Array  # as RoughEnd.sides_mm
    side_cut_off: bool


def rough_ends(outline: Outline, calibration: Calibration, thickness_mm: float) -> list[RoughEnd]:
    """The ends in view. An outline without two straight sides along the table has none."""
    stride = max(1, round(len(outline.points_px) / OUTLINE_POINTS))
    points_mm = calibration.table_from_pixels(outline.points_px[::stride], thickness_mm)
    on_border = outline.on_border[::stride]
    if len(points_mm) < LEAST_OUTLINE_POINTS:
        return []
    wrapped = np.concatenate([points_mm[-3:], points_mm, points_mm[:3]])
    forward_mm = (wrapped[6:] - wrapped[:-6]).T / 6
    if points_mm[:, 0] @ forward_mm[1] < 0:
        forward_mm = -forward_mm  # now anticlockwise: the -y side runs downstream, and the head runs towards +y
    if (body := _body(points_mm, forward_mm, on_border)) is None:
        return []
    ends = [found for end in END_NAMES if (found := _end(end, body, forward_mm[1], on_border))]
    is_a_roll = len(ends) == 2 and np.ptp(body.along_mm) < LEAST_LENGTH * body.width_mm
    return [] if is_a_roll else ends


def _body(points_mm: Array, forward_mm: Array, on_border: Array) -> _Body | None:
    dx, dy = forward_mm
    lengthwise = np.abs(dy) < STEEPEST_SIDE * np.abs(dx)
    seen = lengthwise & ~on_border
    slopes = np.sort(dy[seen] / dx[seen])
    if len(slopes) < LEAST_SIDE_POINTS:
        return None
    middle_half = slopes[len(slopes) // 4 : len(slopes) * 3 // 4]
    skew_rad = math.atan(middle_half.sum() / len(middle_half))
    along_mm, across_mm = PlateAxes("head", skew_rad, 0.0).plate_from_table(points_mm)

    places_mm, sides, side_cut_off = [], [], False
    for runs_this_way in (dx > 0, dx < 0):
        side = indices(seen & runs_this_way)
        if len(side) < LEAST_SIDE_POINTS:
            side, side_cut_off = indices(lengthwise & runs_this_way), True  # the border stands in for it
        if not len(side):
            return None
        places_mm.append(median(across_mm[side]))
        sides.append(side)
    width_mm, centre_mm = places_mm[1] - places_mm[0], (places_mm[1] + places_mm[0]) / 2
    across_mm -= centre_mm
    is_straight = np.abs(np.abs(across_mm) - width_mm / 2) < SIDE_STRAY * width_mm
    if 2 * np.count_nonzero(is_straight & lengthwise) < np.count_nonzero(lengthwise):
        return None
    spans_mm = np.array([_span(along_mm[side[is_straight[side]]]) for side in sides])
    axes, is_side = PlateAxes("head", skew_rad, centre_mm), lengthwise & (np.abs(across_mm) > 0.485 * width_mm)
    return _Body(axes, width_mm, along_mm, across_mm, is_side, spans_mm, side_cut_off)


def _tip_mm(along_mm: Array, across_mm: Array, width_mm: float) -> float:
    return float(along_mm[np.abs(across_mm) < 0.42 * width_mm].max(initial=-width_mm + along_mm.min(initial=0)))


def _span(values: Array) -> tuple[float, float]:
    listed = values.tolist()
    return min(listed), max(listed)


def _end(end: EndName, body: _Body, sideways_mm: Array, on_border: Array) -> RoughEnd | None:
    outward, width_mm = 1 if end == "head" else -1, body.width_mm
    facing = indices((outward * sideways_mm > 0) & (np.abs(body.across_mm) < width_mm / 2) & ~body.is_side)
    cut_off_share = abs(float(sideways_mm[facing] @ on_border[facing])) / width_mm
    if cut_off_share > 0.5:
        return None
    facing = facing[body.across_mm[facing].argsort()]
    along_mm, across_mm, sides_mm = (
        outward * body.along_mm[facing],
        body.across_mm[facing],
        np.sort(outward * body.spans_mm),
    )
    if abs(sides_mm[0, 1] - sides_mm[1, 1]) > MOST_CORNER_LEAD * width_mm:  # one may have run on along a lit guide
        sides_mm = np.minimum(sides_mm, max(_tip_mm(along_mm, across_mm, width_mm), sides_mm[:, 1].min()))
    # A bite of scale in a side faces this way too, but lies far behind the corner.
    corner_mm = np.where(across_mm > 0, sides_mm[1, 1], sides_mm[0, 1])
    on_rim = (np.abs(across_mm) < 0.4 * width_mm) | (along_mm > corner_mm - 0.1 * width_mm)
    if np.count_nonzero(on_rim) < LEAST_SIDE_POINTS:
        return None
    axes = PlateAxes(end, body.axes.skew_rad, body.axes.centre_mm)
    return RoughEnd(axes, width_mm, across_mm[on_rim], along_mm[on_rim], sides_mm, cut_off_share, body.side_cut_off)
