"""Pictures of a reading: the outline on the frame, and each end seen from above."""

import cv2
import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import LANE_POSITIONS, usable_width_mm
from platevision.edge.gauge.axes import PlateAxes
from platevision.edge.gauge.picture import as_pairs
from platevision.edge.gauge.readings import EndMeasurement, Reading
from platevision.files.images import viewable

# Blue, green, red
MEASURED, ROUGH, BRIDGED, SHEAR, CROP, TEXT = (
    (80, 230, 60),
    (255, 200, 0),
    (255, 60, 255),
    (255, 160, 0),
    (40, 60, 240),
    (245, 245, 245),
)
TOP_VIEW_WIDTH_PX = 1200
EMPTY_HEADROOM = 5  # so that a live picture does not flash white between plates
CAPTION_LINE_PX = 30
_SUBPIXEL_BITS = 4


def captions(reading: Reading) -> list[str]:
    """A line of text for each end in a reading."""
    lines = [f"{end.end}: {end.width_mm:.1f} mm wide, crop {end.area_mm2:,.0f} mm²" for end in reading.ends]
    return lines + [f"{refusal.end} refused: {refusal.reason}" for refusal in reading.refusals]


def draw_outlines(frame: Array, reading: Reading, max_width_px: int | None = None, captioned: bool = True) -> Array:
    """The frame in 8-bit BGR: measured edges in green, or rough outlines in blue where nothing was measured."""
    height, width = frame.shape[:2]
    zoom = min(1.0, (max_width_px or width) / width)
    shown = cv2.resize(frame, (round(width * zoom), round(height * zoom))) if zoom < 1 else frame
    picture = viewable(shown, 1 if reading.outlines_px else EMPTY_HEADROOM)
    weight = max(1, round(picture.shape[1] / 700))
    if reading.refusals or not reading.ends:
        for outline_px in reading.outlines_px:
            _draw_line(picture, (outline_px + 0.5) * zoom - 0.5, ROUGH, weight, closed=True)
    for end in reading.ends:
        _draw_line(picture, (end.outline_px + 0.5) * zoom - 0.5, MEASURED, weight)
    if captioned:
        _caption(picture, captions(reading), max(0.5, picture.shape[1] / TOP_VIEW_WIDTH_PX))
    return picture


def draw_top_view(frame: Array, end: EndMeasurement, calibration: Calibration, thickness_mm: float) -> Array:
    """The end to scale, +x up and +y to the left, with its shear line and its crop shaded."""
    skew_rad, (shear_x, shear_y) = np.radians(end.skew_deg), end.shear_point_mm
    axes = PlateAxes(end.end, skew_rad, shear_y * np.cos(skew_rad) - shear_x * np.sin(skew_rad))
    shear_mm = float(axes.plate_from_table(np.array([complex(*end.shear_point_mm)]))[0][0])
    pixel_mm, margin_mm = 1.2 * end.width_mm / TOP_VIEW_WIDTH_PX, 0.15 * end.width_mm
    upward = 1 if end.end == "head" else -1
    span_mm = upward * np.array([-margin_mm, end.contour_mm.max() + margin_mm])
    top_mm, left_mm = span_mm.max() + 2 * CAPTION_LINE_PX * pixel_mm, 0.6 * end.width_mm
    rows, columns = np.mgrid[: int((top_mm - span_mm.min()) / pixel_mm), :TOP_VIEW_WIDTH_PX]

    # The lens bends lines so gently that a coarse grid, enlarged, maps every pixel.
    grid_rows, grid_columns = (cv2.resize(each.astype(np.float32), (60, 60)) for each in (rows, columns))
    along_mm, across_mm = shear_mm + upward * (top_mm - grid_rows * pixel_mm), left_mm - grid_columns * pixel_mm
    table_mm = as_pairs(axes.table_from_plate(along_mm.ravel(), across_mm.ravel()))
    source_px = calibration.pixels_from_table(np.c_[table_mm, np.full(len(table_mm), thickness_mm)])
    source_px = cv2.resize(source_px.reshape(60, 60, 2).astype(np.float32), rows.shape[::-1])
    picture = cv2.remap(viewable(frame), source_px[..., 0], source_px[..., 1], cv2.INTER_LINEAR)

    lanes_px = (left_mm - LANE_POSITIONS * usable_width_mm(end.width_mm, end.trim_mm) / 2) / pixel_mm
    contour_px = np.c_[lanes_px, (top_mm - upward * end.contour_mm) / pixel_mm]
    shear_px = np.c_[lanes_px[[-1, 0]], [top_mm / pixel_mm] * 2]
    shaded = cv2.fillPoly(picture.copy(), [np.r_[contour_px, shear_px].round().astype(np.int32)], CROP)
    picture = cv2.addWeighted(picture, 0.55, shaded, 0.45, 0)
    _draw_line(picture, np.c_[[0, TOP_VIEW_WIDTH_PX], shear_px[:, 1]], SHEAR, 2)
    _draw_line(picture, contour_px, MEASURED, 2)
    for lane in end.bridged_lanes:
        cv2.circle(picture, contour_px[lane].round().astype(int).tolist(), 4, BRIDGED, cv2.FILLED, cv2.LINE_AA)
    lines = [
        f"{end.end}: {end.width_mm:.1f} mm wide, crop {end.contour_mm.max():.1f} mm long and {end.area_mm2:,.0f} mm2,"
        f" symmetry {end.symmetry_ratio:.3f}, within {end.uncertainty_mm:.2f} mm",
        f"blue: shear line   red: crop   green: contour   magenta: bridged lanes ({len(end.bridged_lanes)})",
    ]
    _caption(picture, lines, 1.0)
    return picture


def _draw_line(
    picture: Array, points_px: Array, colour: tuple[int, int, int], weight: int, closed: bool = False
) -> None:
    points = np.rint(points_px * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(picture, [points], closed, colour, weight, cv2.LINE_AA, _SUBPIXEL_BITS)


def _caption(picture: Array, lines: list[str], size: float) -> None:
    line_px = round(CAPTION_LINE_PX * size)
    picture[: line_px * len(lines)] //= 4
    for index, line in enumerate(lines):
        origin = (line_px // 3, round((index + 0.72) * line_px))
        cv2.putText(picture, line, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.62 * size, TEXT, 1, cv2.LINE_AA)
