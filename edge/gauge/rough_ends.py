"""Reads a rough outline as a plate on the table: its axis, its sides, and which of its ends are in view."""

from dataclasses import dataclass

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES
from platevision.edge.gauge.axes import PlateAxes, median
from platevision.edge.gauge.outlines import Outline

OUTLINE_POINTS = 260
MAX_SKEW_DEG = 20.0
LEAST_SIDE_POINTS = 4
LEAST_LENGTH = 0.25  # of the width, with both ends in view: anything shorter is a lit roll
_SIDE_SLOPE = np.tan(np.radians(MAX_SKEW_DEG + 5))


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


def rough_ends(outline: Outline, calibration: Calibration, thickness_mm: float) -> list[RoughEnd]:
    """The ends in view. An outline without two straight sides along the table has none."""
    stride = max(1, len(outline.points_px) // OUTLINE_POINTS)
    points = calibration.table_from_pixels(outline.points_px[::stride], thickness_mm)
    on_border = outline.on_border[::stride]
    if len(points) < 30:
        return []
    wrapped = np.concatenate([points[-3:], points, points[:3]])
    forward = wrapped[6:] - wrapped[:-6]
    if points[:, 0] @ forward[:, 1] < 0:
        forward = -forward  # now anticlockwise: the -y side runs downstream, and the head runs towards +y
    lengthwise = np.abs(forward[:, 1]) < _SIDE_SLOPE * np.abs(forward[:, 0])
    seen = lengthwise & ~on_border
    slopes = np.sort(forward[seen, 1] / forward[seen, 0])
    if len(slopes) < LEAST_SIDE_POINTS:
        return []
    skew_rad = float(np.arctan(slopes[len(slopes) // 4 : len(slopes) * 3 // 4].mean()))
    along, across = PlateAxes("head", skew_rad, 0.0).plate_from_table(points)

    sides = [lengthwise & (forward[:, 0] > 0), lengthwise & (forward[:, 0] < 0)]
    cut_off = [np.count_nonzero(side & seen) < LEAST_SIDE_POINTS for side in sides]
    sides = [side if is_cut else side & seen for side, is_cut in zip(sides, cut_off, strict=True)]
    if not (sides[0].any() and sides[1].any()):
        return []
    right_mm, left_mm = median(across[sides[0]]), median(across[sides[1]])
    width_mm, centre_mm = left_mm - right_mm, (left_mm + right_mm) / 2
    across = across - centre_mm
    on_side = np.abs(np.abs(across) - width_mm / 2) < 0.03 * width_mm
    sides = [side & on_side for side in sides]
    if 2 * np.count_nonzero(on_side & lengthwise) < np.count_nonzero(lengthwise) or not all(map(np.any, sides)):
        return []  # no straight sides: not a plate
    spans_mm = np.array([(along[side].min(), along[side].max()) for side in sides])

    ends = []
    within = np.abs(across) < width_mm / 2
    for end, outward in zip(END_NAMES, (1, -1), strict=True):
        # A scale bite in a side faces this way too, but lies far behind the corner.
        reach_mm, corner_mm = outward * along, (outward * spans_mm).max(axis=1)
        bite = (np.abs(across) > 0.4 * width_mm) & (reach_mm < corner_mm[(across > 0).astype(int)] - 0.1 * width_mm)
        facing = np.flatnonzero(within & (outward * forward[:, 1] > 0) & ~bite)
        facing = facing[across[facing].argsort()]
        if len(facing) < 5:
            continue
        cut_off_share = float(abs(forward[facing, 1] @ on_border[facing]) / (6 * width_mm))
        if cut_off_share < 0.5:
            axes, sides_mm = PlateAxes(end, skew_rad, centre_mm), np.sort(outward * spans_mm)
            ends.append(
                RoughEnd(axes, width_mm, across[facing], reach_mm[facing], sides_mm, cut_off_share, any(cut_off))
            )
    is_a_roll = len(ends) == 2 and np.ptp(along) < LEAST_LENGTH * width_mm
    return [] if is_a_roll else ends
