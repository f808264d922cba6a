"""Follows one end's edges on the raw frame: first its two sides, then its rim."""

from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANE_POSITIONS, EndName
from platevision.edge.gauge.choices import straightest_edge
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.rims import follow_rim
from platevision.edge.gauge.rough_ends import RoughEnd
from platevision.edge.gauge.scans import SEARCH_SPACING
from platevision.edge.gauge.searches import Searcher
from platevision.edge.gauge.subpixel import Edge, Guesses, refine

SIDE_SCANS = 28
MOST_CUT_OFF = 0.25  # of an end: past this it is not worth following
MOST_OVEREXPOSURE = 8.0
SIDE_NAMES = ("-y", "+y")
_ALONG_A_SIDE = (np.arange(SIDE_SCANS) + 0.5) / SIDE_SCANS
_OUTWARD = np.repeat([-1.0, 1.0], SIDE_SCANS)
# One scan on each lane, more near the corners, where a rim bends most, and two in each side trim.
_NEAR_CORNER = np.array([0.95, 0.97, 0.99, 1.007, 1.014])
_RIM_SCANS = np.sort(np.concatenate([LANE_POSITIONS, _NEAR_CORNER, -_NEAR_CORNER]))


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
        rim, left = np.arange(2 * SIDE_SCANS, len(self.points_px)), np.arange(SIDE_SCANS, 2 * SIDE_SCANS)
        order = np.concatenate([left - SIDE_SCANS, rim, left[::-1]])
        return np.asarray(self.points_px[order[self.errors_px[order] < np.inf]])


def trace_end(searcher: Searcher, rough: RoughEnd, trim_mm: float) -> Trace | Refusal:
    end = rough.axes.end
    if rough.side_cut_off:
        return Refusal(end, "clipped", "a side of the plate is out of view")
    if rough.cut_off_share > MOST_CUT_OFF:
        return Refusal(end, "clipped", "part of the end is out of view")
    found = _follow_sides(searcher, rough)
    if isinstance(found, Refusal):
        return found
    sides, right_mm, left_mm = found
    half_mm = (left_mm - right_mm) / 2
    if half_mm < 1.1 * trim_mm:
        return Refusal(end, "implausible", f"a width of {2 * half_mm:.0f} mm leaves nothing after the side trim")
    across_mm = (left_mm + right_mm) / 2 + min(half_mm - trim_mm, 0.99 * half_mm) * _RIM_SCANS
    rim = follow_rim(searcher, np.interp(across_mm, rough.across_mm, rough.along_mm), across_mm)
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


def _follow_sides(searcher: Searcher, rough: RoughEnd) -> tuple[Edge, float, float] | Refusal:
    """Both sides, for up to a width's length from the end, and where across the plate each meets the rim."""
    stops_mm = rough.sides_mm[:, 1:]
    starts_mm = np.maximum(rough.sides_mm[:, :1], stops_mm - rough.width_mm)
    along_mm = (starts_mm + (stops_mm - starts_mm) * _ALONG_A_SIDE).ravel()
    search = searcher.search(along_mm, _OUTWARD * rough.width_mm / 2, _OUTWARD[:, None] * rough.axes.rotation[1])
    steps, split = search.steps, search.steps.scan.searchsorted(SIDE_SCANS)
    offsets = np.empty((2, SIDE_SCANS))
    for side, part in enumerate((slice(split), slice(split, None))):
        line = straightest_edge(steps.scan[part] % SIDE_SCANS, steps.offset[part], search.merit[part])
        if line is None:
            return Refusal(rough.axes.end, "hidden", f"the {SIDE_NAMES[side]} side shows no sharp edge")
        offsets[side] = line[0] + line[1] * np.arange(SIDE_SCANS)

    normals = search.strides_px / (SEARCH_SPACING * searcher.picture.spacing_px)
    points_px = search.centres_px + offsets.reshape(-1, 1) * search.strides_px
    guesses = Guesses(points_px, normals, np.vecdot(search.walls_px, normals))
    edge = refine(searcher.picture, guesses, search.noise, is_smeared=False)
    if edge.overexposure > MOST_OVEREXPOSURE:
        return Refusal(rough.axes.end, "hidden", "the plate is so overexposed that its edge has spread")
    right_mm, left_mm = (rough.width_mm / 2 + offsets[:, -1] * search.stride_mm[SIDE_SCANS - 1 :: SIDE_SCANS]).tolist()
    return edge, -right_mm, left_mm
