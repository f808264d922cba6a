"""The published way to measure an end, as the baseline: rectify the frame, gamma, threshold, Canny, 101 points."""

from functools import lru_cache

import cv2
import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, LANE_POSITIONS, from_shear_line

LENGTH_MM, BREADTH_MM = 3400, 4200  # of the top view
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
    steel = cv2.copyMakeBorder(cv2.morphologyEx(steel, cv2.MORPH_CLOSE, np.ones((5, 5))), 2, 2, 2, 2, 0)
    edges = cv2.morphologyEx(cv2.Canny(steel, 100, 200), cv2.MORPH_CLOSE, np.ones((3, 3)))
    outlines = cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not outlines:
        return None
    across, along = max(outlines, key=cv2.contourArea).reshape(-1, 2).T * cell_mm
    end = "head" if along.min() < LENGTH_MM - along.max() else "tail"
    along = along - along.min() if end == "head" else along.max() - along

    is_side = (along > 150) & (along < 900)
    sides = [is_side & (across < across.mean()), is_side & (across > across.mean())]
    if min(map(np.count_nonzero, sides)) < 10:
        return None
    (right_slope, right), (left_slope, left) = (np.polyfit(along[side], across[side], 1) for side in sides)
    straightened = (along + 1j * (across - (left + right) / 2)) * np.exp(-0.5j * np.arctan(right_slope + left_slope))
    width_mm = float(left - right)
    lanes_mm = LANE_POSITIONS * (width_mm / 2 - DEFAULT_TRIM_MM)
    rim = straightened[(along > 900) & (np.abs(straightened.imag) < width_mm / 2 - DEFAULT_TRIM_MM / 2)]
    if len(rim) < len(lanes_mm):
        return None
    rim = rim[rim.imag.argsort()]
    return end, width_mm, from_shear_line(np.interp(lanes_mm, rim.imag, rim.real))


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
