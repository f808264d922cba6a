"""The millimetre grid that is drawn over a frame, to be compared with rollers and guides by eye."""

from dataclasses import dataclass

import numpy as np

from platevision.calibration.table.result import TableFit
from platevision.calibration.table.uncertainty import points_seen
from platevision.core.arrays import Array

ROUND_STEPS_MM = np.outer(10.0 ** np.arange(7), [1, 2, 5]).ravel()
MAX_LINES = 14  # each way
LINE_POINTS = 120


@dataclass(frozen=True, eq=False)
class GridLine:
    """A line of constant x or y on the table, as the camera sees it."""

    label: str  # such as "x 500"
    pixels: Array  # (n, 2), inside the frame

    @property
    def label_px(self) -> Array:
        """Where to draw the label, (2,): near the line's end, but clear of the frame's edge."""
        return np.asarray(self.pixels[LINE_POINTS // 20])


def grid_lines(fit: TableFit) -> tuple[list[GridLine], float]:
    """Lines of constant x and of constant y at the lowest reported level, and their spacing in mm."""
    camera, z_mm = fit.camera, fit.levels_mm[0]
    view_mm = points_seen(camera, fit.view_px, z_mm)
    low, high = view_mm.min(axis=0), view_mm.max(axis=0)
    step_mm = float(ROUND_STEPS_MM[np.searchsorted(ROUND_STEPS_MM, (high - low).max() / MAX_LINES)])
    lines = []
    for axis, name in enumerate("xy"):
        for value_mm in np.arange(np.ceil(low[axis] / step_mm), high[axis] / step_mm) * step_mm:
            points_mm = np.linspace(low, high, LINE_POINTS)
            points_mm[:, axis] = value_mm
            pixels = camera.pixels_from_table(points_mm)
            # Distortion can fold points from far outside the view back into the frame.
            comes_back = np.abs(camera.table_from_pixels(pixels, z_mm) - points_mm[:, :2]).max(axis=1) < step_mm / 20
            seen = comes_back & ((pixels >= 0) & (pixels < camera.image_size)).all(axis=1)
            if seen.sum() > LINE_POINTS // 8:
                lines.append(GridLine(f"{name} {value_mm + 0.0:.0f}", pixels[seen]))
    return lines, step_mm
