"""Lays parallel scans across an edge, given in the plate's axes, and rates the steps that they find."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.edge.gauge.axes import PlateAxes
from platevision.edge.gauge.choices import merits
from platevision.edge.gauge.scans import SEARCH_SPACING, Picture, Steps, find_steps

SAMPLES_EACH_WAY = 40
SAMPLES_PAST_SCALE = 85  # a patch on the edge takes a deep bite out of the rough outline


class Search(NamedTuple):
    centres_px: Array  # (n, 2), one for each scan
    strides_px: Array  # (n, 2)
    stride_mm: Array  # (n,)
    walls_px: Array  # (n, 2): from the top edge to the foot below it
    steps: Steps
    merit: Array  # of each step
    noise: float


@dataclass(frozen=True, eq=False)
class Searcher:
    """Searches round one end in one frame."""

    picture: Picture
    calibration: Calibration
    axes: PlateAxes
    thickness_mm: float

    def search(self, along_mm: Array, across_mm: Array, ahead: float, aside: float | Array) -> Search:
        """Scan through points of the plate's top face, heading `ahead` along it and `aside` across it."""
        points_mm = np.zeros((3, len(along_mm), 3))
        points_mm[:, :, :2] = self.axes.table_from_plate(along_mm, across_mm)
        points_mm[1, :, :2] = self.axes.table_from_plate(along_mm + ahead, across_mm + aside)
        points_mm[:2, :, 2] = self.thickness_mm
        centres_px, further_px, feet_px = self.calibration.pixels_from_table(points_mm).reshape(3, -1, 2)
        px_per_mm = further_px - centres_px
        stride_mm = SEARCH_SPACING * self.picture.spacing_px / np.hypot(px_per_mm[:, 0], px_per_mm[:, 1])
        strides_px = px_per_mm * stride_mm[:, None]
        samples = SAMPLES_EACH_WAY if self.picture.darkest_patch is None else SAMPLES_PAST_SCALE
        steps, noise = find_steps(self.picture, centres_px, strides_px, samples)
        widest_wall = 0.7 * self.thickness_mm / stride_mm[0] + 3  # as seen from up to 35 degrees off the vertical
        merit = merits(steps, widest_wall, self.picture.darkest_patch)
        return Search(centres_px, strides_px, stride_mm, feet_px - centres_px, steps, merit, noise)
