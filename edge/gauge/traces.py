"""Follows one end's edges on the raw frame: first its two sides, then its rim from corner to corner."""

from dataclasses import dataclass

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import LANES, EndName
from platevision.edge.gauge import choices
from platevision.edge.gauge.axes import PlateAxes
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.rough_ends import RoughEnd
from platevision.edge.gauge.scans import SEARCH_SPACING, Picture, find_steps
from platevision.edge.gauge.subpixel import refine

SIDE_SCANS = 28
POINTS_BETWEEN_SCANS = 3
MOST_CUT_OFF = 0.25  # of an end: past this it is not worth following
SIDE_NAMES = ("-y", "+y")
_ALONG_A_SIDE = (np.arange(SIDE_SCANS) + 0.5) / SIDE_SCANS
# Across the width, in half widths. Closer together near the corners, where a rim bends most.
_NEAR_CORNER = np.array([0.92, 0.935, 0.95, 0.96, 0.97, 0.977, 0.984, 0.99, 0.995])
_ACROSS_THE_RIM = np.concatenate([-_NEAR_CORNER[::-1], np.linspace(-0.9, 0.9, LANES - 10), _NEAR_CORNER])


@dataclass(frozen=True, eq=False)
class Trace:
    """An end's edges in pixels, which hold whatever thickness the plate later proves to have."""

    end: EndName
    points_px: Array  # (n, 2): SIDE_SCANS on the -y side, as many on the +y side, then the rim from -y to +y
    errors_px: Array  # (n,): infinite where no edge showed
    is_cut_off: bool  # by the frame's border

    @property
    def outline_px(self) -> Array:
        order = np.r_[:SIDE_SCANS, 2 * SIDE_SCANS : len(self.points_px), 2 * SIDE_SCANS - 1 : SIDE_SCANS - 1 : -1]
        return np.asarray(self.points_px[order[self.errors_px[order] < np.inf]])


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
        side_px, side_normals, corners_mm = sides
        rim_px, rim_normals, noise = self._rim(rough, corners_mm)
        if not len(rim_px):
            return Refusal(end, "hidden", "the end shows no sharp edge")
        # Apart, because motion blurs the rim and not the sides.
        side_px, side_errors = refine(self.picture, side_px, side_normals, noise)
        rim_px, rim_errors = refine(self.picture, rim_px, rim_normals, noise)
        points_px, errors_px = np.concatenate([side_px, rim_px]), np.concatenate([side_errors, rim_errors])
        return Trace(end, points_px, errors_px, rough.cut_off_share > 0)

    def _sides(self, rough: RoughEnd) -> tuple[Array, Array, list[float]] | Refusal:
        """Guesses and normals along both sides, and where across the plate each side meets the rim."""
        stops = rough.sides_mm[:, 1:]
        starts = np.maximum(rough.sides_mm[:, :1], stops - rough.width_mm)
        along_mm = (starts + (stops - starts) * _ALONG_A_SIDE).ravel()
        outward = np.repeat([-1.0, 1.0], SIDE_SCANS)
        centres_px, strides_px, stride_mm = self._scans(rough.axes, along_mm, outward * rough.width_mm / 2, 0, outward)
        steps, _ = find_steps(self.picture, centres_px, strides_px)
        merit = choices.merits(steps, self._wall_strides(stride_mm), self.darkest_patch)
        split = steps.scan.searchsorted(SIDE_SCANS)
        offsets, corners_mm = [], []
        for side, part in enumerate((slice(split), slice(split, None))):
            line = choices.straightest_edge(steps.scan[part] % SIDE_SCANS, steps.offset[part], merit[part])
            if line is None:
                return Refusal(rough.axes.end, "hidden", f"the {SIDE_NAMES[side]} side shows no sharp edge")
            offsets.append(line[0] + line[1] * np.arange(SIDE_SCANS))
            corners_mm.append(rough.width_mm / 2 + offsets[-1][-1] * stride_mm[(side + 1) * SIDE_SCANS - 1])
        guesses_px = centres_px + np.concatenate(offsets)[:, None] * strides_px
        return guesses_px, strides_px / (SEARCH_SPACING * self.picture.spacing_px), corners_mm

    def _rim(self, rough: RoughEnd, corners_mm: list[float]) -> tuple[Array, Array, float]:
        """Guesses and normals along the rim, and the picture's noise there."""
        right_mm, left_mm = corners_mm
        across_mm = (left_mm - right_mm) / 2 + (left_mm + right_mm) / 2 * _ACROSS_THE_RIM
        along_mm = np.interp(across_mm, rough.across_mm, rough.along_mm)
        centres_px, strides_px, stride_mm = self._scans(rough.axes, along_mm, across_mm, 1, 0)
        steps, noise = find_steps(self.picture, centres_px, strides_px)
        merit = choices.merits(steps, self._wall_strides(stride_mm), self.darkest_patch)
        reach_mm = along_mm[steps.scan] + steps.offset * stride_mm[steps.scan]
        chosen = choices.smoothest_edge(steps.scan, across_mm[steps.scan], reach_mm, merit)
        if len(chosen) < 3:
            return np.empty((0, 2)), np.empty((0, 2)), noise
        scan = steps.scan[chosen]
        picks_px = centres_px[scan] + steps.offset[chosen, None] * strides_px[scan]
        # As complex numbers, points interpolate in one call and turn by a multiplication.
        places = np.arange(scan[0] * POINTS_BETWEEN_SCANS, scan[-1] * POINTS_BETWEEN_SCANS + 1) / POINTS_BETWEEN_SCANS
        guesses = np.interp(places, scan, picks_px.view(complex).ravel())
        padded = np.concatenate([guesses[:1], guesses, guesses[-1:]])
        forward = padded[2:] - padded[:-2]
        normals = (1j * forward / np.abs(forward)).view(float).reshape(-1, 2)
        if normals.sum(axis=0) @ strides_px[len(strides_px) // 2] < 0:
            normals = -normals
        return guesses.view(float).reshape(-1, 2), normals, noise

    def _scans(
        self, axes: PlateAxes, along_mm: Array, across_mm: Array, ahead: float | Array, aside: float | Array
    ) -> tuple[Array, Array, Array]:
        """Scans through points of the plate in a direction given in its axes: centres, strides, and mm a stride."""
        count = len(along_mm)
        points_mm = np.full((2 * count, 3), self.thickness_mm, float)
        points_mm[:, :2] = axes.table_from_plate(
            np.concatenate([along_mm, along_mm + ahead]), np.concatenate([across_mm, across_mm + aside])
        )
        pixels = self.calibration.pixels_from_table(points_mm)
        px_per_mm = pixels[count:] - pixels[:count]
        stride_mm = SEARCH_SPACING * self.picture.spacing_px / np.hypot(px_per_mm[:, 0], px_per_mm[:, 1])
        return pixels[:count], px_per_mm * stride_mm[:, None], stride_mm

    def _wall_strides(self, stride_mm: Array) -> float:
        """A wall looks about as wide as it is high, at the most."""
        return float(0.7 * self.thickness_mm / stride_mm[0] + 3)
