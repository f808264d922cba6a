"""Unrolls one frame along the plate's centre line. Drift, yaw and camber drop out, and only the travel is left."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import median, unit
from platevision.edge.gauge.silhouette import Silhouette
from platevision.edge.scan.surface import Floor

USUAL_BOW_CELLS = 1.0  # of a side over half the view: a side of which little shows is taken to be straighter


@dataclass(frozen=True, eq=False)
class CentreLine:
    """The plate's centre line on the floor, in one frame. Each array has one value for each row of the floor."""

    floor: Floor
    points_mm: Array
    along_mm: Array  # its own length, from the middle of the view
    width_mm: float

    @classmethod
    def of(cls, silhouette: Silhouette, floor: Floor) -> Self | None:
        """None if too little of a side shows."""
        right, left = (side.points_mm for side in silhouette.in_plan(floor.calibration, 0.0).sides())
        if min(len(right), len(left)) < P.least_points:
            return None
        width_mm = median(left.imag) - median(right.imag)
        if not min(np.ptp(right.real), np.ptp(left.real)) > P.least_side_share * width_mm > 0:
            return None
        points_mm = floor.x_mm + 0.5j * (_parabola(right, floor) + _parabola(left, floor))
        along_mm = np.r_[0, np.abs(np.diff(points_mm)).cumsum()]
        return cls(floor, points_mm, along_mm - along_mm[len(along_mm) // 2], width_mm)

    def at(self, along_mm: Array) -> Array:
        """Its points at these lengths."""
        return np.asarray(np.interp(along_mm, self.along_mm, self.points_mm))

    def along(self, point_mm: complex) -> float:
        """The length at a point that lies on it."""
        return float(np.interp(point_mm.real, self.points_mm.real, self.along_mm))

    def strips(self, layers: Sequence[Array], along_mm: Array, lanes: int) -> list[Array]:
        """Each layer on the floor's grid, read at these lengths and on lanes a cell apart from right to left."""
        directions = unit(
            self.at(along_mm + self.floor.length_mm / 100) - self.at(along_mm - self.floor.length_mm / 100)
        )
        centres = self.floor.in_cells(self.at(along_mm))
        offsets = np.array([np.ones(lanes), np.arange(lanes) - (lanes - 1) / 2], np.complex64)
        places = (
            (np.c_[centres, directions.conj()].astype(np.complex64) @ offsets).view(np.float32).reshape(-1, lanes, 2)
        )
        return [cv2.remap(layer, places, None, cv2.INTER_LINEAR) for layer in layers]


def _parabola(side_mm: Array, floor: Floor) -> Array:
    """The y of a robust parabola through a side's points, at each row of the floor."""
    middle_mm, half_mm = side_mm.real.mean(), floor.length_mm / 2
    along = (side_mm.real - middle_mm) / half_mm
    powers = np.array([along**2, along, along**0]).T
    straightness = np.diag([USUAL_BOW_CELLS**-2, 0, 0])
    misses_mm = (side_mm.imag - median(side_mm.imag)) / 10  # a skewed side starts far from its median
    for _ in range(3):
        weighted = powers.T * (10 / (1 + (4 * misses_mm / floor.cell_mm) ** 2))
        terms = cv2.invert(weighted @ powers + straightness)[1] @ (weighted @ side_mm.imag)
        misses_mm = side_mm.imag - powers @ terms
    return np.polyval(terms, (floor.x_mm - middle_mm) / half_mm)
