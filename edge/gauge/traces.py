"""Follows one end's edges on the raw frame: first its two sides, then its rim."""

from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANE_POSITIONS, EndName
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.rims import POINTS_PER_SCAN, SCANS_IN_TRIM, follow_rim
from platevision.edge.gauge.rough_ends import RoughEnd
from platevision.edge.gauge.searches import Searcher
from platevision.edge.gauge.sides import SIDE_NAMES, SIDE_SCANS, follow_sides

MOST_CUT_OFF = 0.25  # of an end: past this it is not worth following
LONGEST_CORNER = 0.3  # of the width: an outline that runs further past a side has taken in a patch of light
# One scan on each lane, more near the corners, where a rim bends most, and two in each side trim.
_NEAR_CORNER = np.array([0.95, 0.97, 0.99, 1.007, 1.014])
_RIM_SCANS = np.sort(np.concatenate([LANE_POSITIONS, _NEAR_CORNER, -_NEAR_CORNER]))
_POINTS = 2 * SIDE_SCANS + POINTS_PER_SCAN * (len(_RIM_SCANS) - 1) + 1
_ROUND_THE_END = np.r_[:SIDE_SCANS, 2 * SIDE_SCANS : _POINTS, 2 * SIDE_SCANS - 1 : SIDE_SCANS - 1 : -1]


@dataclass(frozen=True, eq=False)
class Trace:
    """An end's edges in pixels, which hold whatever thickness the plate later proves to have."""

    end: EndName
    points_px: Array  # (n, 2): SIDE_SCANS on the -y side, as many on the +y side, then the rim from -y to +y
    errors_px: Array  # (n,): infinite where no edge showed
    shared_error_px: float
    doubt: Array  # for each point of the rim: rims.SURE, DOUBTFUL or DARK
    is_cut_off: bool  # by the frame's border

    @property
    def outline_px(self) -> Array:
        return np.asarray(self.points_px.take(_ROUND_THE_END[self.errors_px[_ROUND_THE_END] < np.inf], axis=0))


def trace_end(searcher: Searcher, rough: RoughEnd, trim_mm: float) -> Trace | Refusal:
    end = rough.axes.end
    if rough.side_cut_off:
        return Refusal(end, "clipped", "a side of the plate is out of view")
    if rough.cut_off_share > MOST_CUT_OFF:
        return Refusal(end, "clipped", "part of the end is out of view")
    found = follow_sides(searcher, rough)
    if isinstance(found, Refusal):
        return found
    sides, right_mm, left_mm = found
    half_mm = (left_mm - right_mm) / 2
    if half_mm < 1.1 * trim_mm:
        return Refusal(end, "implausible", f"a width of {2 * half_mm:.0f} mm leaves nothing after the side trim")
    across_mm = (left_mm + right_mm) / 2 + min(half_mm - trim_mm, 0.99 * half_mm) * _RIM_SCANS
    rough_mm = np.interp(across_mm, rough.across_mm, rough.along_mm)
    for side, corner in ((0, SCANS_IN_TRIM), (1, -1 - SCANS_IN_TRIM)):
        if rough_mm[corner] > rough.sides_mm[side, 1] + LONGEST_CORNER * rough.width_mm:
            return Refusal(end, "implausible", f"the {SIDE_NAMES[side]} side stops far short of the end")
    rim = follow_rim(searcher, rough_mm, across_mm)
    if rim is None:
        return Refusal(end, "hidden", "the end shows no sharp edge")
    return Trace(
        end=end,
        points_px=np.concatenate([sides.points_px, rim.edge.points_px]),
        errors_px=np.concatenate([sides.errors_px, rim.edge.errors_px]),
        shared_error_px=max(sides.shared_error_px, rim.edge.shared_error_px),
        doubt=rim.doubt,
        is_cut_off=rough.cut_off_share > 0,
    )
