"""A plate's own axes: along it towards one end, and across it from -y to +y."""

import cmath
from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import EndName


@dataclass(frozen=True)
class PlateAxes:
    """Points in the table frame are complex numbers, x + iy, in mm."""

    end: EndName  # `along` grows towards this end
    skew_rad: float
    centre_mm: float  # the plate's axis passes this far to the left of the table's origin

    @property
    def outward(self) -> int:
        """The sign of x in which `along` grows."""
        return 1 if self.end == "head" else -1

    def plate_from_table(self, points_mm: Array) -> tuple[Array, Array]:
        """Along and across."""
        turned = points_mm * cmath.rect(1, -self.skew_rad)
        return self.outward * turned.real, turned.imag - self.centre_mm

    def table_from_plate(self, along_mm: Array | float, across_mm: Array | float) -> Array:
        return np.asarray((self.outward * along_mm + 1j * (across_mm + self.centre_mm)) * cmath.rect(1, self.skew_rad))
