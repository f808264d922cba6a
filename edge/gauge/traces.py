"""Follows one end's edges on the raw frame: first its two sides, then its rim from corner to corner."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import LANES, EndName
from platevision.edge.gauge import choices
from platevision.edge.gauge.axes import PlateAxes
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.rough_ends import RoughEnd
from platevision.edge.gauge.scans import SEARCH_SPACING, Picture, Steps, find_steps
from platevision.edge.gauge.subpixel import Edge, Guesses, refine

SIDE_SCANS = 28
POINTS_PER_RIM_SCAN = 3
MOST_CUT_OFF = 0.25  # of an end: past this it is not worth following
MOST_SIDE_BLUR, MOST_RIM_BLUR = 2.0, 3.5  # samples: motion blurs the rim and not the sides
MOST_OVEREXPOSURE = 8.0
SIDE_NAMES = ("-y", "+y")
_ALONG_A_SIDE = (np.arange(SIDE_SCANS) + 0.5) / SIDE_SCANS
_OUTWARD = np.repeat([-1.0, 1.0], SIDE_SCANS)
# Across the width, in half widths. Closer together near the corners, where a rim bends most.
_NEAR_CORNER = np.array([0.915, 0.93, 0.942, 0.953, 0.963, 0.972, 0.98, 0.988, 0.995])
_ACROSS_THE_RIM = np.concatenate([-_NEAR_CORNER[::-1], np.linspace(-0.9, 0.9, LANES - 10), _NEAR_CORNER])


@dataclass(frozen=True, eq=False)
class Trace:
    """An end's edges in pixels, which hold whatever thickness the plate later proves to have."""

    end: EndName
    points_px: Array  # (n, 2): SIDE_SCANS on the -y side, as many on the +y side, then the rim from -y to +y
    errors_px: Array  # (n,): infinite where no edge showed
    shared_error_px: float
    doubt: Array  # for each point of the rim: 0 if nothing but the plate's edge explains it, else up to 1
    is_cut_off: bool  # by the frame's border

    @property
    def outline_px(self) -> Array:
        rim, left = np.arange(2 * SIDE_SCANS, len(self.points_px)), np.arange(SIDE_SCANS, 2 * SIDE_SCANS)
        order = np.concatenate([left - SIDE_SCANS, rim, left[::-1]])
        return np.asarray(self.points_px[order[self.errors_px[order] < np.inf]])


class _Search(NamedTuple):
    """Parallel scans across an edge, and what they found."""

    centres_px: Array
    strides_px: Array
    stride_mm: Array
    walls_px: Array  # (n, 2): from the top edge to the foot below it
    steps: Steps
    merit: Array
    noise: float


class _Rim(NamedTuple):
    edge: Edge
    doubt: Array
    along_mm: Array  # for each scan
    is_sound: Array  # for each scan: whether a sharp edge lies there


@dataclass(frozen=True, eq=False)
class Tracer:
    picture: Picture
    calibration: Calibration
    thickness_mm: float
    darkest_patch: float | None

    def trace(self, rough: RoughEnd) -> Trace | Refusal:
        end = rough.axes.end
        if rough.side_cut_off:
            return Refusal(end, "clipped", "a side of the plate is out of view")
        if rough.cut_off_share > MOST_CUT_OFF:
            return Refusal(end, "clipped", "part of the end is out of view")
        sides = self._sides(rough)
        if isinstance(sides, Refusal):
            return sides
        side_guesses, corners_mm, noise = sides
        side_edge = refine(self.picture, side_guesses, noise, MOST_SIDE_BLUR)
        if side_edge.overexposure > MOST_OVEREXPOSURE:
            return Refusal(end, "hidden", "the plate is so overexposed that its edge has spread")

        right_mm, left_mm = corners_mm
        across_mm = (left_mm - right_mm) / 2 + (left_mm + right_mm) / 2 * _ACROSS_THE_RIM
        rim = self._rim(rough.axes, np.interp(across_mm, rough.across_mm, rough.along_mm), across_mm, noise)
        if rim is None:
            return Refusal(end, "hidden", "the end shows no sharp edge")
        if 3 < np.count_nonzero(rim.is_sound) < len(across_mm) - 2:
            # Where the rough outline was far out, the scans fell short. Aim them from the sound parts instead.
            again = self._rim(rough.axes, _continued(across_mm, rim.along_mm, rim.is_sound), across_mm, noise)
            if again and np.count_nonzero(again.is_sound) > np.count_nonzero(rim.is_sound):
                rim = again
        rim_edge, doubt = rim.edge, rim.doubt
        return Trace(
            end=end,
            points_px=np.concatenate([side_edge.points_px, rim_edge.points_px]),
            errors_px=np.concatenate([side_edge.errors_px, rim_edge.errors_px]),
            shared_error_px=max(side_edge.shared_error_px, rim_edge.shared_error_px),
            doubt=doubt,
            is_cut_off=rough.cut_off_share > 0,
        )

    def _sides(self, rough: RoughEnd) -> tuple[Guesses, list[float], float] | Refusal:
        """Guesses along both sides, how far from the rough axis each meets the rim, and the picture's noise."""
        stops = rough.sides_mm[:, 1:]
        starts = np.maximum(rough.sides_mm[:, :1], stops - rough.width_mm)
        along_mm = (starts + (stops - starts) * _ALONG_A_SIDE).ravel()
        search = self._search(rough.axes, along_mm, _OUTWARD * rough.width_mm / 2, 0.0, _OUTWARD)
        steps, split = search.steps, search.steps.scan.searchsorted(SIDE_SCANS)
        offsets = np.empty((2, SIDE_SCANS))
        for side, part in enumerate((slice(split), slice(split, None))):
            line = choices.straightest_edge(steps.scan[part] % SIDE_SCANS, steps.offset[part], search.merit[part])
            if line is None:
                return Refusal(rough.axes.end, "hidden", f"the {SIDE_NAMES[side]} side shows no sharp edge")
            offsets[side] = line[0] + line[1] * np.arange(SIDE_SCANS)
        corners_mm = rough.width_mm / 2 + offsets[:, -1] * search.stride_mm[SIDE_SCANS - 1 :: SIDE_SCANS]
        normals = search.strides_px / (SEARCH_SPACING * self.picture.spacing_px)
        points_px = search.centres_px + offsets.reshape(-1, 1) * search.strides_px
        return Guesses(points_px, normals, np.vecdot(search.walls_px, normals)), corners_mm.tolist(), search.noise

    def _rim(self, axes: PlateAxes, along_mm: Array, across_mm: Array, noise: float) -> _Rim | None:
        search = self._search(axes, along_mm, across_mm, 1.0, 0.0)
        steps, stride_mm = search.steps, search.stride_mm[len(across_mm) // 2]
        reach_mm = along_mm[steps.scan] + steps.offset * search.stride_mm[steps.scan]
        chosen = choices.smoothest_edge(
            steps.scan, across_mm[steps.scan] / stride_mm, reach_mm / stride_mm, search.merit
        )
        if len(chosen) < 3:
            return None
        scan = steps.scan[chosen]
        picks_px = search.centres_px[scan] + steps.offset[chosen, None] * search.strides_px[scan]

        # As complex numbers, points interpolate in one call and turn by a multiplication.
        places = np.arange(scan[0] * POINTS_PER_RIM_SCAN, scan[-1] * POINTS_PER_RIM_SCAN + 1) / POINTS_PER_RIM_SCAN
        points = np.interp(places, scan, picks_px.view(complex).ravel())
        padded = np.concatenate([points[:1], points[:1], points, points[-1:], points[-1:]])
        forward = padded[4:] - padded[:-4]
        normals = (1j * forward / (np.abs(forward) + 1e-9)).view(float).reshape(-1, 2)
        if normals.sum(axis=0) @ search.strides_px[len(across_mm) // 2] < 0:
            normals = -normals
        walls_px = np.vecdot(search.walls_px[places.astype(int)], normals)
        doubt = np.interp(places, scan, search.merit[chosen] < choices.CERTAIN)
        edge = refine(self.picture, Guesses(points.view(float).reshape(-1, 2), normals, walls_px), noise, MOST_RIM_BLUR)

        found_mm, is_sound = along_mm.copy(), np.zeros(len(along_mm), bool)
        found_mm[scan] = reach_mm[chosen]
        is_sound[scan] = edge.errors_px[(scan - scan[0]) * POINTS_PER_RIM_SCAN] < np.inf
        return _Rim(edge, doubt, found_mm, is_sound)

    def _search(
        self, axes: PlateAxes, along_mm: Array, across_mm: Array, ahead: float, aside: float | Array
    ) -> _Search:
        """Scan through points of the plate's top face, in a direction given in its axes."""
        points_mm = np.zeros((3, len(along_mm), 3))
        points_mm[:, :, :2] = axes.table_from_plate(along_mm, across_mm)
        points_mm[1, :, :2] = axes.table_from_plate(along_mm + ahead, across_mm + aside)
        points_mm[:2, :, 2] = self.thickness_mm
        centres_px, further_px, feet_px = self.calibration.pixels_from_table(points_mm).reshape(3, -1, 2)
        px_per_mm = further_px - centres_px
        stride_mm = SEARCH_SPACING * self.picture.spacing_px / np.hypot(px_per_mm[:, 0], px_per_mm[:, 1])
        strides_px = px_per_mm * stride_mm[:, None]
        steps, noise = find_steps(self.picture, centres_px, strides_px)
        widest_wall = 0.7 * self.thickness_mm / stride_mm[0] + 3
        merit = choices.merits(steps, widest_wall, self.darkest_patch)
        return _Search(centres_px, strides_px, stride_mm, feet_px - centres_px, steps, merit, noise)


def _continued(across_mm: Array, along_mm: Array, is_sound: Array) -> Array:
    """The rim's sound parts, joined by straight lines and carried straight on to the corners."""
    x, y = across_mm[is_sound], along_mm[is_sound]
    right_slope, left_slope = np.clip([(y[3] - y[0]) / (x[3] - x[0]), (y[-1] - y[-4]) / (x[-1] - x[-4])], -2, 2)
    beyond_mm = right_slope * np.minimum(across_mm - x[0], 0) + left_slope * np.maximum(across_mm - x[-1], 0)
    return np.asarray(np.interp(across_mm, x, y) + beyond_mm)
