"""A plate as a prism, and exactly how much of each pixel it covers."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, LANE_POSITIONS, usable_width_mm

OUTLINE_STEP_MM = 2.0
NECK_LENGTH_MM = 150.0
RASTER_STEP_PX = 0.1


@dataclass(frozen=True, eq=False)
class Plate:
    """A plate on the roller table. Its contours have 101 points, which span its width less the side trim."""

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

    def table_from_plate(self, points_mm: Array) -> Array:
        """Transform points (n, 2) to the table frame from the plate's axes, centred on the head's shear line."""
        skew = np.radians(self.skew_deg)
        rotation = np.array([[np.cos(skew), np.sin(skew)], [-np.sin(skew), np.cos(skew)]])
        return np.asarray(points_mm @ rotation + [self.head_x_mm, self.offset_y_mm + self.head_x_mm * np.tan(skew)])

    def outline_mm(self) -> Array:
        """The outline (n, 2) in the table frame, anticlockwise seen from above."""
        half_mm = self.width_mm / 2 - self.neck_mm
        across = np.linspace(-half_mm, half_mm, int(self.width_mm / OUTLINE_STEP_MM))
        head, tail = self._reach_mm(self.head_mm, across), -self.length_mm - self._reach_mm(self.tail_mm, across)
        right, left = self._side_mm(tail[0], head[0]) * [1, -1], self._side_mm(tail[-1], head[-1])
        return self.table_from_plate(np.r_[right, np.c_[head, across], left[::-1], np.c_[tail, across][::-1]])

    def _reach_mm(self, contour_mm: Array, across_mm: Array) -> Array:
        lanes_mm = LANE_POSITIONS * usable_width_mm(self.width_mm, self.trim_mm) / 2
        spline, inside_mm = CubicSpline(lanes_mm, contour_mm), np.clip(across_mm, lanes_mm[0], lanes_mm[-1])
        return np.asarray(spline(inside_mm) + spline(inside_mm, 1) * (across_mm - inside_mm))

    def _side_mm(self, start_mm: float, stop_mm: float) -> Array:
        along = np.linspace(start_mm, stop_mm, int((stop_mm - start_mm) / (10 * OUTLINE_STEP_MM)))
        from_corner = np.minimum(along - start_mm, stop_mm - along)
        return np.asarray(np.c_[along, self.width_mm / 2 - self.neck_mm * np.exp(-from_corner / NECK_LENGTH_MM)])


def coverage(calibration: Calibration, plate: Plate, x_range_mm: tuple[float, float]) -> tuple[Array, Array]:
    """The share of each pixel that shows the top face, and the share that shows a side face; each (height, width).

    The plate is cut off at `x_range_mm`, out of sight: far from the view, the lens model means nothing.
    """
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
    top_share = _rasterise(top, next_top, calibration.image_size)
    return top_share, np.minimum(_rasterise(side_starts, side_stops, calibration.image_size), 1 - top_share)


def _rasterise(starts_px: Array, stops_px: Array, size: tuple[int, int]) -> Array:
    """The area of each pixel inside closed loops of segments, by summing their signed heights along each row."""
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
    return np.asarray(np.abs(changes.cumsum(axis=1)[:height, :width]).clip(0, 1))
