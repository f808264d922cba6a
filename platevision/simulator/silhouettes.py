"""A plate's shape, and exactly how much of each pixel it covers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import (
    DEFAULT_TRIM_MM,
    END_NAMES,
    LANE_POSITIONS,
    EndName,
    from_shear_line,
    usable_width_mm,
)
from platevision.core.outlines import STATIONS

OUTLINE_STEP_MM = 2.0
NECK_FADE_MM = 150.0
BARREL_CLEAR_MM = 2200.0
BODY_MM = 1650.0  # the width so far behind a shear line places that end's lanes
RASTER_STEP_PX = 0.1


@dataclass(frozen=True, eq=False)
class Plate:
    """A plate on the roller table. Its contours have 101 points, which span its width less the side trim.

    `width_mm` is the body's, without the necks. A neck deeper than the trim cuts the outer lanes short of `head_mm`
    and `tail_mm`, and `contour_mm` gives what is left.

    The plate is a prism unless it has a bulge. With one, each edge is a parabola in section. The outline, the width
    and the contours are then those of the outermost steel in plan view, which lies at half the thickness; the top
    and bottom faces are smaller by `bulge_mm` all round.
    """

    width_mm: float
    thickness_mm: float
    length_mm: float  # between the two shear lines
    head_mm: Array
    tail_mm: Array
    head_x_mm: float  # where the head's shear line lies
    offset_y_mm: float = 0.0  # where the plate's axis crosses x = 0
    skew_deg: float = 0.0
    neck_mm: float = 0.0  # how far each side draws in at the ends; below 0, it barrels out
    trim_mm: float = DEFAULT_TRIM_MM
    neck_length_mm: float | None = None  # the neck is a parabola this long; with None, it fades exponentially
    taper_mm_per_m: float = 0.0  # how the width grows from each shear line, where it is `width_mm`, to mid-length
    bulge_mm: float = 0.0
    camber_mm: float = 0.0  # by which its middle bows to the left. It bends as a whole, so its ends keep their shapes
    barrel_mm: float = 0.0  # extra width at mid-length, which fades out BARREL_CLEAR_MM before each shear line
    uneven_mm: Array | None = None  # (101,): extra width at each station, from the tail's shear line to the head's

    def at(self, head_x_mm: float) -> Self:
        """The same plate further along the table. Its edges are not worked out again."""
        moved = replace(self, head_x_mm=head_x_mm)
        vars(moved)["_edges_mm"] = self._edges_mm
        return moved

    def table_from_plate(self, points_mm: Array) -> Array:
        """Transform points (n, 2) to the table frame from the plate's axes, centred on the head's shear line."""
        (along_mm, across_mm), (rotation, origin_mm) = points_mm.T, self._pose()
        centre_mm, angles = self._centre_line(along_mm)
        bent_mm = np.c_[along_mm - across_mm * np.sin(angles), centre_mm + across_mm * np.cos(angles)]
        return np.asarray(bent_mm @ rotation + origin_mm)

    def plate_from_table(self, points_mm: Array) -> Array:
        """The inverse of `table_from_plate`, to first order in the camber."""
        rotation, origin_mm = self._pose()
        x_mm, y_mm = ((points_mm - origin_mm) @ rotation.T).T
        centre_mm, angles = self._centre_line(x_mm)
        return np.asarray(np.c_[x_mm + (y_mm - centre_mm) * angles, y_mm - centre_mm])

    def outline_mm(self) -> Array:
        """The outline (n, 2) in the table frame, anticlockwise seen from above."""
        right, head, left, tail = self._edges_mm
        return self.table_from_plate(np.r_[right, head, left[::-1], tail[::-1]])

    def own_outline_mm(self) -> Array:
        """The same, with the chord between its shear lines along x, and the tip of its tail at x = 0."""
        outline_mm = replace(self, skew_deg=0.0, offset_y_mm=0.0).outline_mm()
        return np.asarray(outline_mm - [outline_mm[:, 0].min(), 0])

    def widths_mm(self) -> Array:
        """The true widths (101,), from the tail's shear line to the head's."""
        (right, _, left, _), stations_mm = self._edges_mm, np.linspace(-self.length_mm, 0, STATIONS)
        return np.asarray(np.interp(stations_mm, *left.T) - np.interp(stations_mm, *right.T))

    def contour_mm(self, end: EndName) -> Array:
        """The true contour (101,) of an end. A lane that passes outside a necked corner ends on the side."""
        reach_mm = (self.head_mm if end == "head" else self.tail_mm).astype(float)
        right, _, left, _ = self._edges_mm
        for side, lanes_mm in ((right * [1, -1], -self._lanes_mm(end)), (left, self._lanes_mm(end))):
            outward_mm = side[:, 0] if end == "head" else -self.length_mm - side[:, 0]
            for lane in np.flatnonzero(lanes_mm > self._corner_mm(end)):
                reach_mm[lane] = _outermost_crossing(outward_mm, side[:, 1] - lanes_mm[lane])
        return from_shear_line(reach_mm)

    def body_width_mm(self, end: EndName) -> float:
        """The width that this end's lanes span, with the trim."""
        return self.width_mm + float(self._uneven_mm(-BODY_MM if end == "head" else BODY_MM - self.length_mm))

    def depths_mm(self, along_mm: Array, across_mm: Array) -> Array:
        """How far points (n,) in the plate's axes lie inside the nearer side and the nearer end: (2, n), 0 outside."""
        right, head, left, tail = self._edges_mm
        inside_sides = np.interp(along_mm, *left.T) - across_mm, across_mm - np.interp(along_mm, *right.T)
        inside_ends = np.interp(across_mm, *head.T[::-1]) - along_mm, along_mm - np.interp(across_mm, *tail.T[::-1])
        return np.asarray(np.maximum([np.minimum(*inside_sides), np.minimum(*inside_ends)], 0))

    def _centre_line(self, along_mm: Array) -> tuple[Array, Array]:
        """Its distance from the chord between the shear lines, and its angle to that."""
        share = -along_mm / self.length_mm
        return 4 * self.camber_mm * share * (1 - share), 4 * self.camber_mm * (2 * share - 1) / self.length_mm

    def _pose(self) -> tuple[Array, Array]:
        skew = np.radians(self.skew_deg)
        rotation = np.array([[np.cos(skew), np.sin(skew)], [-np.sin(skew), np.cos(skew)]])
        return rotation, np.array([self.head_x_mm, self.offset_y_mm + self.head_x_mm * np.tan(skew)])

    @cached_property
    def _edges_mm(self) -> tuple[Array, Array, Array, Array]:
        """The right side, head, left side and tail, each (n, 2) in the plate's axes. Sides run to +x, ends to +y."""
        head, tail = (self._end_mm(end) for end in END_NAMES)
        right, left = self._side_mm(tail[0, 0], head[0, 0]) * [1, -1], self._side_mm(tail[-1, 0], head[-1, 0])
        return right, head, left, tail

    def _end_mm(self, end: EndName) -> Array:
        across = np.linspace(-self._corner_mm(end), self._corner_mm(end), int(self.width_mm / OUTLINE_STEP_MM))
        reach_mm = self._reach_mm(end, across)
        return np.asarray(np.c_[reach_mm if end == "head" else -self.length_mm - reach_mm, across])

    def _corner_mm(self, end: EndName) -> float:
        """How far this end's corners lie from the axis."""
        return (self.width_mm + float(self._uneven_mm(0 if end == "head" else -self.length_mm))) / 2 - self.neck_mm

    def _uneven_mm(self, along_mm: Array | float) -> Array | float:
        if self.uneven_mm is None:
            return 0.0
        return np.interp(along_mm, np.linspace(-self.length_mm, 0, STATIONS), self.uneven_mm)

    def _lanes_mm(self, end: EndName) -> Array:
        return np.asarray(LANE_POSITIONS * usable_width_mm(self.body_width_mm(end), self.trim_mm) / 2)

    def _reach_mm(self, end: EndName, across_mm: Array) -> Array:
        lanes_mm, contour_mm = self._lanes_mm(end), self.head_mm if end == "head" else self.tail_mm
        spline, inside_mm = CubicSpline(lanes_mm, contour_mm), np.clip(across_mm, lanes_mm[0], lanes_mm[-1])
        return np.asarray(spline(inside_mm) + spline(inside_mm, 1) * (across_mm - inside_mm))

    def _side_mm(self, start_mm: float, stop_mm: float) -> Array:
        along = np.linspace(start_mm, stop_mm, int((stop_mm - start_mm) / (10 * OUTLINE_STEP_MM)))
        from_corner = np.minimum(along - start_mm, stop_mm - along)
        if self.neck_length_mm is None:
            necking = np.exp(-from_corner / NECK_FADE_MM)
        else:
            necking = np.maximum(1 - from_corner / self.neck_length_mm, 0) ** 2
        from_shear_line_m = np.minimum(-along, self.length_mm + along).clip(0) / 1000
        body_mm = self.width_mm + self.taper_mm_per_m * from_shear_line_m + self._uneven_mm(along)
        barrel_share = (1000 * from_shear_line_m - BARREL_CLEAR_MM).clip(0) / max(
            self.length_mm / 2 - BARREL_CLEAR_MM, 1
        )
        body_mm += self.barrel_mm * np.sin(np.pi / 2 * barrel_share) ** 2
        return np.asarray(np.c_[along, body_mm / 2 - self.neck_mm * necking])


def _outermost_crossing(outward_mm: Array, past_lane_mm: Array) -> float:
    """Where a side, whose points (n,) lie `past_lane_mm` outside a lane, last crosses that lane."""
    order = outward_mm.argsort()
    last = np.flatnonzero(past_lane_mm[order] >= 0)[-1]
    pair = order[[last + 1, last]]
    return float(np.interp(0, past_lane_mm[pair], outward_mm[pair]))


def coverage(calibration: Calibration, plate: Plate, x_range_mm: tuple[float, float]) -> tuple[Array, Array]:
    """The share of each pixel that shows the top face, and the share that shows a side face; each (height, width).

    The plate is cut off at `x_range_mm`, out of sight: far from the view, the lens model means nothing.
    """
    if plate.bulge_mm:
        return _bulged_coverage(calibration, plate, x_range_mm)
    outline = plate.outline_mm()
    outline[:, 0] = outline[:, 0].clip(*x_range_mm)
    top, bottom = (
        calibration.pixels_from_table(np.c_[outline, np.full(len(outline), z_mm)]) for z_mm in (plate.thickness_mm, 0)
    )
    next_top, next_bottom = np.roll(top, -1, axis=0), np.roll(bottom, -1, axis=0)
    forward, to_camera = np.roll(outline, -1, axis=0) - outline, calibration.position_mm[:2] - outline
    faces_camera = forward[:, 1] * to_camera[:, 0] > forward[:, 0] * to_camera[:, 1]
    opens, closes = faces_camera & ~np.roll(faces_camera, 1), faces_camera & ~np.roll(faces_camera, -1)
    # Each stretch of visible side face is one loop: down a corner, along the bottom, up a corner, back along the top.
    side_starts = np.r_[top[opens], bottom[faces_camera], next_bottom[closes], next_top[faces_camera]]
    side_stops = np.r_[bottom[opens], next_bottom[faces_camera], next_top[closes], top[faces_camera]]
    top_share = np.abs(_rasterise(top, next_top, calibration.image_size)).clip(0, 1)
    return top_share, np.minimum(np.abs(_rasterise(side_starts, side_stops, calibration.image_size)), 1 - top_share)


def _bulged_coverage(calibration: Calibration, plate: Plate, x_range_mm: tuple[float, float]) -> tuple[Array, Array]:
    """`coverage` for rounded edges, whose silhouette lies where the camera's rays graze the bulge."""
    outline, half_mm = plate.outline_mm(), plate.thickness_mm / 2
    forward = np.roll(outline, -1, axis=0) - np.roll(outline, 1, axis=0)
    outward = forward[:, ::-1] * [1, -1] / np.linalg.norm(forward, axis=1, keepdims=True)

    def share_inside(level: Array) -> Array:
        """Rasterise the loop round the edge at `level` (n,): -1 at the bottom face, 1 at the top."""
        loop = outline - plate.bulge_mm * level[:, None] ** 2 * outward
        loop_px = calibration.pixels_from_table(np.c_[loop[:, 0].clip(*x_range_mm), loop[:, 1], half_mm * (1 + level)])
        # Moved inwards, two edges cross near their corner. The small loop beyond runs clockwise, and is not steel.
        return np.asarray(_rasterise(loop_px, np.roll(loop_px, -1, axis=0), calibration.image_size).clip(0, 1))

    camera_mm = calibration.position_mm
    ray_slope = ((camera_mm[:2] - outline) * outward).sum(axis=1) / (camera_mm[2] - half_mm)
    grazed_level = np.clip(-ray_slope * half_mm / (2 * plate.bulge_mm), -1, 1)
    top_share = share_inside(np.ones(len(outline)))
    return top_share, np.maximum(share_inside(grazed_level) - top_share, 0)


def _rasterise(starts_px: Array, stops_px: Array, size: tuple[int, int]) -> Array:
    """The area of each pixel inside closed loops of segments, by summing their signed heights along each row.

    It is negative inside a loop that runs clockwise.
    """
    width, height = size
    corner = np.array([width, height]) - 1e-6
    starts, stops = (starts_px + 0.5).clip(-50, corner + 50), (stops_px + 0.5).clip(-50, corner + 50)
    counts = np.ceil(np.abs(stops - starts).max(axis=1, initial=0) / RASTER_STEP_PX).astype(int) + 1
    segment = np.repeat(np.arange(len(starts)), counts)
    step = ((stops - starts) / counts[:, None])[segment]
    begin = starts[segment] + step * (np.arange(len(segment)) - (counts.cumsum() - counts)[segment])[:, None]
    begin, finish = begin.clip(0, corner), (begin + step).clip(0, corner)
    x = (begin[:, 0] + finish[:, 0]) / 2
    low, high = np.minimum(begin[:, 1], finish[:, 1]), np.maximum(begin[:, 1], finish[:, 1])
    column, row, sign = x.astype(int), low.astype(int), np.sign(finish[:, 1] - begin[:, 1])
    in_first_row = np.minimum(high, row + 1) - low
    changes = np.zeros((height + 1, width + 1), np.float32)
    for rows, rise in ((row, in_first_row), (row + 1, high - low - in_first_row)):
        np.add.at(changes, (rows, column), (sign * rise * (column + 1 - x)).astype(np.float32))
        np.add.at(changes, (rows, column + 1), (sign * rise * (x - column)).astype(np.float32))
    if len(row):  # a closed loop's changes cancel along each row, so nothing lies outside its box
        box = changes[row.min() : row.max() + 2, column.min() : column.max() + 2]
        box[:] = box.cumsum(axis=1)
    return changes[:height, :width]
