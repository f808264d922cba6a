"""The published way to measure an end, as the baseline: rectify the frame, gamma, threshold, Canny, 101 points.

It has every advantage that needs no other method: the true calibration and thickness, maps made in advance, a mask
cleared of specks, an outline smoothed below a pixel and corrected for the side faces, robust fits to the sides,
the plate's own axes, and the outermost edge on each lane.
"""

from functools import lru_cache

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, LANE_POSITIONS, from_shear_line

LENGTH_MM, BREADTH_MM = 3400, 4200  # of the top view
BORDER_CELLS = 2  # closes the outline where the plate leaves the view
SPECK_MM = 20  # bright things thinner than this are sparks and reflections
SIDES_MM = (50, 1200)  # the sides are fitted this far from where the plate enters the view, short of its corners
GAMMA_CURVE = np.uint8(255 * (np.arange(256) / 255) ** 0.7)


def measure(frame: Array, calibration: Calibration, thickness_mm: float) -> tuple[str, float, Array] | None:
    """The end's name, width and contour. It never refuses: None means that it found no end."""
    if frame.ndim == 3:
        frame = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    if frame.dtype == np.uint16:
        frame = cv2.convertScaleAbs(frame, alpha=1 / 256)
    cell_mm, maps = _top_view(calibration, thickness_mm)
    smoothed = cv2.GaussianBlur(cv2.LUT(cv2.remap(frame, *maps, cv2.INTER_LINEAR), GAMMA_CURVE), (5, 5), 0)
    steel = cv2.threshold(smoothed, 0, 255, cv2.THRESH_OTSU)[1]
    speck = np.ones((int(SPECK_MM / cell_mm) | 1,) * 2, np.uint8)
    steel = cv2.morphologyEx(cv2.morphologyEx(steel, cv2.MORPH_CLOSE, np.ones((5, 5))), cv2.MORPH_OPEN, speck)
    steel = cv2.copyMakeBorder(steel, *[BORDER_CELLS] * 4, cv2.BORDER_CONSTANT)
    edges = cv2.morphologyEx(cv2.Canny(steel, 100, 200), cv2.MORPH_CLOSE, np.ones((3, 3)))
    outlines = cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not outlines:
        return None
    cells = max(outlines, key=cv2.contourArea).reshape(-1, 2)[:, ::-1] - BORDER_CELLS
    outline_mm = uniform_filter1d(cells * cell_mm, 7, axis=0, mode="wrap") - [LENGTH_MM / 2, BREADTH_MM / 2]
    along, across = _without_side_faces(outline_mm, calibration, thickness_mm).T
    end = "head" if -along.min() > along.max() else "tail"
    along = along - along.min() if end == "head" else along.max() - along

    is_side = (along > SIDES_MM[0]) & (along < SIDES_MM[1])
    sides = [is_side & (across < across.mean()), is_side & (across > across.mean())]
    if min(map(np.count_nonzero, sides)) < 10:
        return None
    (right_slope, right), (left_slope, left) = (_robust_line(along[side], across[side]) for side in sides)
    skew = np.arctan((right_slope + left_slope) / 2)
    width_mm = float((left - right + (left_slope - right_slope) * np.mean(SIDES_MM)) * np.cos(skew))
    straightened = (along + 1j * (across - (left + right) / 2)) * np.exp(-1j * skew)
    lanes_mm = LANE_POSITIONS * (width_mm / 2 - DEFAULT_TRIM_MM)
    reach_mm = _outermost_crossings(straightened.real, straightened.imag, lanes_mm)
    found = reach_mm > SIDES_MM[1]
    if not found.any():
        return None
    return end, width_mm, from_shear_line(np.interp(lanes_mm, lanes_mm[found], reach_mm[found]))


def _without_side_faces(outline_mm: Array, calibration: Calibration, thickness_mm: float) -> Array:
    """Correct an outline (n, 2) where a side face shows: there it is the bottom edge, not the top as rectified."""
    forward = np.roll(outline_mm, -8, axis=0) - np.roll(outline_mm, 8, axis=0)
    anticlockwise = np.sign(cv2.contourArea(outline_mm.astype(np.float32), oriented=True))
    to_camera, height_mm = calibration.position_mm[:2] - outline_mm, calibration.position_mm[2] - thickness_mm
    faces_camera = anticlockwise * (forward[:, 1] * to_camera[:, 0] - forward[:, 0] * to_camera[:, 1]) > 0
    return outline_mm - faces_camera[:, None] * to_camera * thickness_mm / height_mm


def _robust_line(along_mm: Array, across_mm: Array) -> tuple[float, float]:
    """The slope and intercept of a line through points (n,), in which those over 5 mm off count less."""
    dx, dy, x, y = cv2.fitLine(np.c_[along_mm, across_mm].astype(np.float32), cv2.DIST_HUBER, 5, 0.01, 1e-4).ravel()
    return float(dy / dx), float(y - x * dy / dx)


def _outermost_crossings(along_mm: Array, across_mm: Array, lanes_mm: Array) -> Array:
    """How far along each lane (101,) the outline (n,) last crosses it; -inf where it never does."""
    next_lane = np.searchsorted(lanes_mm, across_mm)
    before = np.flatnonzero(np.diff(next_lane))
    lane = np.minimum(next_lane[before], next_lane[before + 1])
    share = (lanes_mm[lane] - across_mm[before]) / np.diff(across_mm)[before]
    reach_mm = np.full(len(lanes_mm), -np.inf)
    np.maximum.at(reach_mm, lane, along_mm[before] + share * np.diff(along_mm)[before])
    return reach_mm


@lru_cache(4)
def _top_view(calibration: Calibration, thickness_mm: float) -> tuple[float, tuple[Array, Array]]:
    """A map from a top view, about as fine as the frame, to the frame. Rows run along x, columns along y."""
    cell_mm = float(np.linalg.norm(calibration.position_mm) / calibration.camera_matrix[0, 0])
    x_axis, y_axis, z_axis = calibration.camera_from_table.T
    corner = calibration.tvec_mm + thickness_mm * z_axis - LENGTH_MM / 2 * x_axis - BREADTH_MM / 2 * y_axis
    view_from_ray = np.linalg.inv(np.column_stack([cell_mm * y_axis, cell_mm * x_axis, corner]))
    size = (int(BREADTH_MM / cell_mm), int(LENGTH_MM / cell_mm))
    optics = (calibration.camera_matrix, calibration.dist_coeffs)
    return cell_mm, cv2.initUndistortRectifyMap(*optics, view_from_ray, np.eye(3), size, cv2.CV_16SC2)
