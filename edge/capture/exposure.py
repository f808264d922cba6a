"""Keeps the plate well exposed. docs/cameras.md describes the method.

Steel at 1150 °C is several hundred times as bright as at 700 °C, and its head comes first, so there are only a
few frames in which to find the exposure. Levels are shares of white.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from platevision.core.arrays import Array

TARGET_LEVEL = 0.6  # leaves room for a plate that is 25 °C hotter than the last
STEADY_LEVELS = (0.45, 0.8)  # between these the exposure is left alone
CLIPPED_LEVEL = 0.97  # from here up the plate's true brightness is unknown, and its edges lie too far out
COARSE_CUT = 12.0  # for a clipped plate: one that was only just clipped still shows afterwards
FINE_CUT = 2.0
HOLD_S = 1.0  # steam may hide a plate for this long without upsetting the exposure
PIPELINE_FRAMES = 2  # a camera has begun up to this many frames before a new exposure reaches it
MAX_SEARCH_STEPS = 5
SATURATED_SHARE = 0.5
SAMPLE_STEP_PX = 8
PLATE_PERCENTILE = 99


def measure_level(brightest: Array, outlines_px: Sequence[Array]) -> float | None:
    """The brightness of the plates' brighter parts as a share of white, or None with no plate in view.

    `brightest` holds every SAMPLE_STEP_PX-th pixel of the frame in its brightest channel, which is the first to clip.
    A frame too white to show an outline holds a clipped plate.
    """
    white = np.iinfo(brightest.dtype).max
    if not outlines_px:
        return 1.0 if np.mean(brightest[::4, ::4] >= CLIPPED_LEVEL * white) > SATURATED_SHARE else None
    polygons = [np.rint(outline / SAMPLE_STEP_PX).astype(np.int32) for outline in outlines_px]
    inside = cv2.fillPoly(np.zeros(brightest.shape, np.uint8), polygons, 1)
    without_sparks = cv2.medianBlur(brightest, 3)
    return float(np.percentile(without_sparks[inside > 0], PLATE_PERCENTILE)) / white


class ExposureSteering:
    """Auto-exposure for a glowing plate: chooses `exposure_us` from each frame's level. It touches no camera."""

    def __init__(self, shortest_us: float, longest_us: float) -> None:
        self._shortest_us, self._longest_us = shortest_us, longest_us
        # An empty table is watched at the longest exposure: a clipped plate still shows, a dark one does not.
        self.exposure_us = longest_us
        self._last_good_us = longest_us / COARSE_CUT
        self._last_seen_s = -math.inf
        self._clipped_at_us: float | None = None
        self._search_steps = 0
        self._frames_to_skip = 0

    @property
    def searching(self) -> bool:
        """Whether the next frame is likely to be clipped, while better ones are on their way."""
        return 0 < self._search_steps <= MAX_SEARCH_STEPS

    def observe(self, plate_level: float | None, time_s: float) -> bool:
        """Take in every frame's level, or None if it shows no plate. Returns whether `exposure_us` has changed."""
        if self._frames_to_skip:
            self._frames_to_skip -= 1
            return False
        wanted_us = self._without_plate(time_s) if plate_level is None else self._with_plate(plate_level, time_s)
        wanted_us = min(max(wanted_us, self._shortest_us), self._longest_us)
        changed = wanted_us != self.exposure_us
        self._search_steps = self._search_steps + 1 if changed and self._clipped_at_us else 0
        if changed:
            self.exposure_us = wanted_us
            self._frames_to_skip = PIPELINE_FRAMES
        return changed

    def expect_late_frames(self, count: int) -> None:
        """Skip `count` more frames: those already taken, but not yet observed, when the new exposure was set."""
        self._frames_to_skip += count

    def _with_plate(self, level: float, time_s: float) -> float:
        self._last_seen_s = time_s
        if level >= CLIPPED_LEVEL:
            self._clipped_at_us = self.exposure_us
            if self._search_steps:
                return self.exposure_us / COARSE_CUT
            # The best first guess is what suited this plate a moment ago, or else the plate before it.
            return min(self._last_good_us, self.exposure_us / FINE_CUT)
        self._clipped_at_us = None
        ideal_us = self.exposure_us * TARGET_LEVEL / max(level, 1e-3)
        if ideal_us < FINE_CUT * self._longest_us:  # anything dimmer is likelier a lit table than a plate
            self._last_good_us = ideal_us
        return self.exposure_us if STEADY_LEVELS[0] <= level <= STEADY_LEVELS[1] else ideal_us

    def _without_plate(self, time_s: float) -> float:
        if self._clipped_at_us and self._clipped_at_us > FINE_CUT * self.exposure_us:
            # The last cut was so deep that the plate vanished: go half way back.
            return math.sqrt(self._clipped_at_us * self.exposure_us)
        self._clipped_at_us = None
        return self._longest_us if time_s - self._last_seen_s >= HOLD_S else self.exposure_us
