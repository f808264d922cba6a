"""How hot each part of a plate's top face is, and how brightly it glows by Planck's law."""

from dataclasses import dataclass

import numpy as np
from scipy import constants

from platevision.core.arrays import Array
from platevision.simulator.silhouettes import Plate

WAVELENGTH_M = 800e-9  # the near infrared, where a silicon sensor sees most of the glow
NOZZLE_PITCH_MM, STRIPE_STD_MM = 130.0, 14.0
SKID_PITCH_MM, SKID_MARK_STD_MM = 1700.0, 160.0


@dataclass(frozen=True)
class Temperatures:
    """The temperature of a plate's middle, and how many kelvin colder its other parts are."""

    middle_c: float = 950.0
    edge_drop_k: float = 40.0  # at a side or an end; a corner loses heat both ways, and drops twice as far
    edge_depth_mm: float = 50.0  # so far in from an edge, 1/e of its drop is left
    stripe_drop_k: float = 0.0  # along the plate, where the descaling jets overlap
    skid_drop_k: float = 0.0  # across it, where the slab lay on the furnace's skids

    def brightness(self, plate: Plate, points_mm: Array) -> Array:
        """The glow (n,) at points (n, 2) in the table frame, over the middle's. The pattern moves with the plate."""
        along_mm, across_mm = plate.plate_from_table(points_mm).T
        shift_mm = 7 * plate.width_mm  # so that plates differ in where their marks lie
        drop_k = (
            self.edge_drop_k * np.exp(-plate.depths_mm(along_mm, across_mm) / self.edge_depth_mm).sum(axis=0)
            + self.stripe_drop_k * _bands(across_mm + shift_mm, NOZZLE_PITCH_MM, STRIPE_STD_MM)
            + self.skid_drop_k * _bands(along_mm + shift_mm, SKID_PITCH_MM, SKID_MARK_STD_MM)
        )
        return np.asarray(radiance(self.middle_c - drop_k) / radiance(self.middle_c))


def radiance(temperature_c: Array | float) -> Array:
    """A black body's spectral radiance at WAVELENGTH_M, but for a constant factor: 1 / (exp(hc / (lambda k T)) - 1)."""
    photon_k = constants.h * constants.c / (WAVELENGTH_M * constants.k)
    return np.asarray(1 / np.expm1(photon_k / (temperature_c + constants.zero_Celsius)))


def _bands(position_mm: Array, pitch_mm: float, std_mm: float) -> Array:
    """Evenly spaced Gaussian bands of height 1."""
    return np.asarray(np.exp(-0.5 * ((position_mm % pitch_mm - pitch_mm / 2) / std_mm) ** 2))
