"""Lays parallel scans across an edge, given in the plate's axes, and rates the steps that they find."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.edge.gauge.axes import PlateAxes
from platevision.edge.gauge.choices import lone_merits, merits
from platevision.edge.gauge.scans import SEARCH_SPACING, Picture, Steps, find_steps, lone_steps, noise_level
from platevision.edge.gauge.small_arrays import as_complex, as_points, tangents

SAMPLES_EACH_WAY = 38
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

    def search(self, along_mm: Array, across_mm: Array, heading: Array) -> Search:
        """Scan through points of the plate's top face, towards `heading`: unit vectors in the table frame."""
        points_mm = np.full((len(along_mm), 3), self.thickness_mm, float)
        points_mm[:, :2] = self.axes.table_from_plate(along_mm, across_mm)
        centres_px, gradients = self.calibration.pixels_and_gradients(points_mm)
        px_per_mm = as_complex(gradients[0]) * heading[..., 0] + as_complex(gradients[1]) * heading[..., 1]
        stride_mm = SEARCH_SPACING * self.picture.spacing_px / np.abs(px_per_mm)
        strides_px = as_points(px_per_mm * stride_mm)
        samples = SAMPLES_EACH_WAY if self.picture.darkest_patch is None else SAMPLES_PAST_SCALE
        levels, walls_px = self.picture.scan(centres_px, strides_px, samples), -self.thickness_mm * gradients[2]
        noise = noise_level(levels)
        may_be_plain = self.picture.darkest_patch is None and self.picture.lighting.is_vivid
        if may_be_plain and (steps := lone_steps(self.picture, levels, noise)):
            return Search(centres_px, strides_px, stride_mm, walls_px, steps, lone_merits(steps, self.picture), noise)
        steps = find_steps(self.picture, levels, noise)
        is_wall_top = steps.stair_width < np.inf
        if np.count_nonzero(is_wall_top):
            is_wall_top = steps.stair_width < 2 * _walls_along(centres_px, strides_px, walls_px)[steps.scan] + 3
        merit = merits(steps, is_wall_top, self.picture)
        return Search(centres_px, strides_px, stride_mm, walls_px, steps, merit, noise)


def _walls_along(centres_px: Array, strides_px: Array, walls_px: Array) -> Array:
    """How many strides each scan spends on the wall, for an edge that runs through the scans' centres."""
    turned_edge = tangents(as_complex(centres_px)).conj()
    walls, strides = (as_complex(walls_px) * turned_edge).imag, (as_complex(strides_px) * turned_edge).imag
    return np.asarray(np.minimum(np.maximum(walls / (strides + 1e-9), 0), 40))
