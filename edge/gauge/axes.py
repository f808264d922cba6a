"""A plate's own axes: along it towards one end, and across it from -y to +y."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import EndName


@dataclass(frozen=True)
class PlateAxes:
    end: EndName  # `along` grows towards this end
    skew_rad: float
    centre_mm: float  # the plate's axis passes this far to the left of the table's origin

    def plate_from_table(self, points_mm: Array) -> tuple[Array, Array]:
        along, across = self.rotation @ points_mm.T
        return along, across - self.centre_mm

    def table_from_plate(self, along_mm: Array, across_mm: Array) -> Array:
        return np.asarray((self.rotation.T @ np.array([along_mm, across_mm + self.centre_mm])).T)

    @cached_property
    def rotation(self) -> Array:
        """Its rows are the unit vectors along and across, in the table frame."""
        cos, sin, outward = math.cos(self.skew_rad), math.sin(self.skew_rad), 1 if self.end == "head" else -1
        return np.array([[outward * cos, outward * sin], [-sin, cos]])
