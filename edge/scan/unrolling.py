"""Follows one plate's travel from frame to frame, by its ends while they are in view and by its surface in between."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, EndName
from platevision.edge.gauge.fusion import TOP_ACCELERATION_MM_S2
from platevision.edge.gauge.lanes import EndEdge
from platevision.edge.gauge.merging import shift_mm
from platevision.edge.gauge.silhouette import Silhouette
from platevision.edge.scan.mosaic import BLOCK_ROWS, Mosaic
from platevision.edge.scan.passages import SURFACE_SLIDES, Keyframe, Passage
from platevision.edge.scan.strips import CentreLine
from platevision.edge.scan.surface import Floor, StandingPattern, Surface, Weighted

LEAST_REACH_ROWS = 3
MOST_JUMP_ROWS = 2.0
GENTLE_ACCELERATION_MM_S2 = 2000.0
LONGEST_UNSEEN_S = 1.5
MOST_UNSEEN_VIEWS = 0.8  # of travel: after more, too little of the view is known to place a frame
KEYFRAMES_A_VIEW = 16  # and twice as many of an end
MOST_KEYFRAMES = 1000  # about 200 m
MARGIN_LANES = 12  # beside the plate, for its picture
WHY_LOST = "steam hid it, it is too smooth, or frames are missing"


class Sight(NamedTuple):
    """What one frame shows of a plate."""

    time_s: float
    surface: Surface
    silhouette: Silhouette | None
    line: CentreLine | None
    edges: dict[EndName, EndEdge]
    floor_scale: float  # by which the floor enlarges the top face, at the thickness that gave the edges


class Unrolling:
    """One plate. A frame's *place* is where the view's middle lies along that plate, in mm from the first frame's."""

    def __init__(self, floor: Floor, first: Sight, earlier_problem: str = "") -> None:
        """`first` must show an end and both sides. `earlier_problem` is why the other end may have been missed."""
        assert first.line
        self.problem = ""
        self.ends_seen_s: dict[EndName, float] = {}  # when each last placed a frame
        self._floor, self._line, self._earlier_problem = floor, first.line, earlier_problem
        lanes = round(first.line.width_mm / floor.cell_mm) + 2 * MARGIN_LANES
        self._texture, self._picture, self._standing = Mosaic(lanes), Mosaic(lanes), StandingPattern(floor.shape)
        self._ends_mm: dict[EndName, Array] = {}  # each node's place along the plate, as last seen
        self._agreements = Counter[tuple[EndName, bool]]()  # of the surface with each end
        self._keyframes: dict[tuple[int, bool], Keyframe] = {}
        self._place_mm, self._time_s, self._step_s = 0.0, first.time_s, 0.0
        self._first_seen_s = first.time_s
        self._speed_mm_s: float | None = None
        self._is_placed_by_end, self._has_failed = True, False  # of the last frame that was placed, and of any since
        self._keep(first, self._standing.moving_texture(first.surface))

    @property
    def is_under_way(self) -> bool:
        """Whether it has been followed, and has an end still to show."""
        return len(self.ends_seen_s) == 1 and not self.problem

    @property
    def is_whole(self) -> bool:
        return len(self.ends_seen_s) == len(END_NAMES) and not self.problem

    @property
    def reason(self) -> str:
        """Why it is not whole, if that is known."""
        return self.problem or self._earlier_problem

    def add(self, sight: Sight) -> bool:
        """Take the next frame. False if it cannot be placed on this plate."""
        elapsed_s = sight.time_s - self._time_s
        is_far = abs(self._speed_mm_s or 0) * elapsed_s > MOST_UNSEEN_VIEWS * self._floor.length_mm
        if (is_far or elapsed_s > LONGEST_UNSEEN_S) and self.is_under_way:
            self.problem = f"its motion was lost after {self._followed_m:.1f} m: {WHY_LOST}"
        if self.problem or is_far or elapsed_s <= 0:
            return False
        self._line = sight.line or self._line
        texture = self._standing.moving_texture(sight.surface)
        by_surface_mm, by_ends_mm = self._place_by_surface(texture, elapsed_s), self._places_by_ends(sight, elapsed_s)
        for end, place_mm in by_ends_mm.items():
            self.ends_seen_s[end] = sight.time_s
            if by_surface_mm is not None:
                self._agreements[end, abs(place_mm - by_surface_mm) < self._floor.cell_mm] += 1
        found_mm = next(iter(by_ends_mm.values()), by_surface_mm)
        self._has_failed = found_mm is None
        if found_mm is None:
            return False
        if by_ends_mm and not self._is_placed_by_end and self._is_a_jump(found_mm, by_surface_mm, elapsed_s):
            self.problem = SURFACE_SLIDES
            return False
        self._is_placed_by_end = bool(by_ends_mm)
        self._speed_mm_s = (found_mm - self._place_mm) / elapsed_s
        self._place_mm, self._time_s, self._step_s = found_mm, sight.time_s, elapsed_s
        self._keep(sight, texture)
        return True

    def passage(self) -> Passage:
        """All that has been seen of a whole plate."""
        if any(self._agreements[end, False] > self._agreements[end, True] + 1 for end in END_NAMES):
            return Passage(problem=SURFACE_SLIDES)
        blocks = self._picture.blocks
        grey = self._picture.mean(blocks.start * BLOCK_ROWS, len(blocks) * BLOCK_ROWS, prior_weight=1e-6)
        picture = cv2.convertScaleAbs(grey, alpha=240 / max(float(np.quantile(grey[::4, ::4], 0.995)), 1))
        return Passage(tuple(self._keyframes.values()), "", picture, blocks.start, self._first_seen_s)

    @property
    def _followed_m(self) -> float:
        return abs(self._place_mm) / 1000

    def _expected_mm(self, elapsed_s: float) -> tuple[float, float]:
        """Where its speed would take it, and how far the table could have made it stray from there.

        Where the surface has just failed to show, a wide search would find the steam, so only a gentle change counts.
        """
        acceleration_mm_s2 = GENTLE_ACCELERATION_MM_S2 if self._has_failed else TOP_ACCELERATION_MM_S2
        stray_mm = acceleration_mm_s2 / 2 * elapsed_s * (elapsed_s + self._step_s)
        return self._place_mm + (self._speed_mm_s or 0) * elapsed_s, stray_mm

    def _is_a_jump(self, by_end_mm: float, by_surface_mm: float | None, elapsed_s: float) -> bool:
        """Whether an end, as it takes over, shows that what has been followed moves otherwise than the plate."""
        followed_mm, stray_mm = self._expected_mm(elapsed_s) if by_surface_mm is None else (by_surface_mm, 0.0)
        return abs(by_end_mm - followed_mm) > stray_mm + MOST_JUMP_ROWS * self._floor.cell_mm

    def _place_by_surface(self, texture: Weighted, elapsed_s: float) -> float | None:
        if self._speed_mm_s is None:
            return None
        cell_mm, (expected_mm, stray_mm) = self._floor.cell_mm, self._expected_mm(elapsed_s)
        reach = LEAST_REACH_ROWS + min(math.ceil(stray_mm / cell_mm), self._floor.shape[0] // 2)
        first_block, (strip,) = self._strips([texture.values], expected_mm)
        rows = self._texture.find(strip, first_block * BLOCK_ROWS, reach)
        return None if rows is None else expected_mm + rows * cell_mm

    def _places_by_ends(self, sight: Sight, elapsed_s: float) -> dict[EndName, float]:
        """By each end that has the shape which it had before. One that is far off is that of the next, like plate."""
        known = {end: self._ends_mm[end] for end in sight.edges.keys() & self._ends_mm.keys()}
        shifts = {end: shift_mm(known[end], self._nodes_mm(sight, end), sight.edges[end].pixel_mm) for end in known}
        expected_mm, most_mm = self._expected_mm(elapsed_s)[0], 0.6 * self._floor.length_mm
        return {end: mm for end, mm in sorted(shifts.items()) if mm is not None and abs(mm - expected_mm) < most_mm}

    def _nodes_mm(self, sight: Sight, end: EndName) -> Array:
        """How far along the centre line each node of an end lies; NaN where it did not show."""
        edge, camera_mm = sight.edges[end], complex(*self._floor.calibration.position_mm[:2])
        axes, reach_mm = edge.sides.axes, edge.seen_reach_mm
        root_mm = camera_mm + sight.floor_scale * (complex(axes.table_from_plate(edge.reach_mm[0], 0.0)) - camera_mm)
        return np.asarray(self._line.along(root_mm) + axes.outward * sight.floor_scale * (reach_mm - edge.reach_mm[0]))

    def _strips(self, layers: Sequence[Array], place_mm: float) -> tuple[int, list[Array]]:
        """The view in whole blocks of the mosaic's rows, if the plate has this place; and the first of these blocks."""
        cell_mm = self._floor.cell_mm
        first, last = np.floor((place_mm + self._line.along_mm[[0, -1]]) / cell_mm / BLOCK_ROWS).astype(int).tolist()
        along_mm = cell_mm * np.arange(first * BLOCK_ROWS, (last + 1) * BLOCK_ROWS) - place_mm
        return first, self._line.strips(layers, along_mm, self._texture.lanes)

    def _keep(self, sight: Sight, texture: Weighted) -> None:
        """Remember the ends. Keep the frame as a keyframe, if there is none yet from near this place."""
        self._ends_mm |= {end: self._place_mm + self._nodes_mm(sight, end) for end in sight.edges}
        spacing_mm = self._floor.length_mm / KEYFRAMES_A_VIEW / (2 if sight.edges else 1)
        if (key := (round(self._place_mm / spacing_mm), bool(sight.edges))) in self._keyframes or not sight.line:
            return
        if len(self._keyframes) >= MOST_KEYFRAMES:
            self.problem = f"it is over {self._followed_m:.0f} m long, which is more than can be kept"
            return
        assert sight.silhouette
        first_block, (strip,) = self._strips([texture.values], self._place_mm)
        offsets, cell_mm = self._texture.offsets(strip, first_block), self._floor.cell_mm
        moved_rows = 0.0 if sight.edges else offsets.mean  # an end places a frame better than its surface does
        offsets = offsets.once_added(moved_rows)
        landmarks = first_block + np.arange(len(offsets.rows))
        along_mm = cell_mm * (BLOCK_ROWS * (landmarks + 0.5) - 0.5 + offsets.rows) - self._place_mm
        shows = (self._line.along_mm[0] < along_mm) & (along_mm < self._line.along_mm[-1])
        landmarks_px = self._floor.to_pixels(self._line.at(along_mm[shows]))
        errors_px = offsets.errors[shows] * cell_mm / self._floor.pixel_mm
        self._keyframes[key] = Keyframe(
            sight.silhouette.compact(), tuple(sight.edges), landmarks[shows], landmarks_px, errors_px
        )

        place_mm, surface = self._place_mm - moved_rows * cell_mm, sight.surface
        picture = Weighted(surface.grey * surface.is_in_view, surface.is_in_view.astype(np.float32))
        first_block, strips = self._strips([*texture, *picture], place_mm)
        self._texture.add(strips[:2], first_block)
        self._picture.add(strips[2:], first_block)
        self._standing.add(surface)
