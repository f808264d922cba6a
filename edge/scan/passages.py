"""What is kept of one plate's way past a camera. It is all in pixels, so it holds for any calibration and thickness."""

import math
from dataclasses import dataclass, field

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, EndName
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.silhouette import Silhouette

ONE_END_ONLY = "only one of its ends was seen to pass"
SURFACE_SLIDES = "what shows on its surface does not move with its ends"


@dataclass(frozen=True, eq=False)
class Keyframe:
    """One frame's silhouette, and its landmarks: places on the centre line, known by the surface there."""

    silhouette: Silhouette
    ends: tuple[EndName, ...]  # those whose edges show
    landmarks: Array  # (n,): their numbers, which rise towards the head
    landmarks_px: Array  # (n, 2)
    landmark_errors_px: Array  # (n,): along the plate


@dataclass(frozen=True, eq=False)
class Passage:
    """A keyframe for every 250 mm or so of a plate's travel, or else why its motion could not be followed."""

    keyframes: tuple[Keyframe, ...] = ()
    problem: str = ""
    # The plate unrolled along its centre line, (rows, lanes). Each landmark lies in the middle of its block of rows.
    picture: Array = field(default_factory=lambda: np.zeros((0, 0), np.uint8))
    first_landmark: int = 0
    first_seen_s: float = math.inf  # not stored


def clear_of_corners(gauge: Gauge) -> Gauge:
    """The gauge by which a passage's ends are found. With less trim, its outer lanes would run into the corners."""
    return gauge.with_trim(max(gauge.trim_mm, DEFAULT_TRIM_MM))
