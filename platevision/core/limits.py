"""What the mill may be asked for. Every setting that leaves platevision passes through here."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.core.pieces import Settings
from platevision.files.yaml_files import read_yaml

SETTING_COLUMNS = ("L1_b", "L2_b", "Dh_b", "G_b")  # the mill's names, in the order of Settings
ROUNDING_MM = 1e-9


def _lowest_first(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lowest value first")
    return bounds


Range = Annotated[tuple[float, float], AfterValidator(_lowest_first)]
_STRICT = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)


class Steps(BaseModel):
    """How far each setting may lie from the mill's own."""

    model_config = _STRICT

    plateau_mm: NonNegativeFloat = Field(0.0, alias="L1_b")
    ramp_mm: NonNegativeFloat = Field(alias="L2_b")
    height_mm: NonNegativeFloat = Field(alias="Dh_b")
    addition_mm: NonNegativeFloat = Field(alias="G_b")


class Limits(BaseModel):
    model_config = _STRICT

    plateau_mm: Range = Field(alias="L1_b")
    ramp_mm: Range = Field(alias="L2_b")
    height_mm: Range = Field(alias="Dh_b")
    addition_mm: Range = Field(alias="G_b")
    max_slope: PositiveFloat  # height over ramp
    max_step: Steps | None = None

    @classmethod
    def load(cls, path: Path) -> Self:
        limits = read_yaml(path, cls)
        if limits.max_slope > 1:  # not a rule of the class, since stored bundles may hold any
            raise InputError(f"{path}: max_slope is {limits.max_slope:g}; give Dh_b / L2_b as a ratio, not in per cent")
        return limits

    def largest_mm(self) -> Array:
        """For each setting, (4,), the greatest size that its range allows."""
        return np.asarray(np.abs(self._ranges()).max(axis=0))

    def box(self, own: Array) -> tuple[Array, Array]:
        """The lowest and highest settings, (..., 4), that range and step allow around the mill's `own`.

        Where `own` lies over a step outside the range, lowest exceeds highest: nothing is allowed.
        """
        low, high = self._ranges()
        return np.maximum(low, own - self._steps()), np.minimum(high, own + self._steps())

    def allows(self, settings: Array, own: Array, plate_width_mm: float | Array) -> Array:
        """For each row of `settings`, (..., 4), whether it meets every limit. NaN meets none."""
        return np.asarray(np.logical_and.reduce(list(self._checks(settings, own, plate_width_mm).values())))

    def violations(self, settings: Settings, own: Settings, plate_width_mm: float) -> list[str]:
        """Each limit that `settings` break, in words."""
        checks = self._checks(settings.as_array(), own.as_array(), plate_width_mm)
        return [problem for problem, holds in checks.items() if not holds]

    def _checks(self, settings: Array, own: Array, plate_width_mm: float | Array) -> dict[str, Array]:
        low, high = self._ranges()
        in_range = (settings >= low - ROUNDING_MM) & (settings <= high + ROUNDING_MM)
        in_step = np.abs(settings - own) <= self._steps() + ROUNDING_MM
        plateau, ramp, height = settings[..., 0], settings[..., 1], settings[..., 2]
        checks = {}
        for index, name in enumerate(SETTING_COLUMNS):
            checks[f"{name} is outside {low[index]:g} to {high[index]:g}"] = in_range[..., index]
            checks[f"{name} is too far from the mill's own"] = in_step[..., index]
        checks[f"Dh_b / L2_b is steeper than {self.max_slope:g}"] = abs(height) <= self.max_slope * ramp + ROUNDING_MM
        checks["L1_b + L2_b is more than half the width"] = plateau + ramp <= plate_width_mm / 2 + ROUNDING_MM
        return checks

    def _ranges(self) -> Array:
        return np.array([self.plateau_mm, self.ramp_mm, self.height_mm, self.addition_mm]).T

    def _steps(self) -> Array:
        if (step := self.max_step) is None:
            return np.full(4, np.inf)
        return np.array([step.plateau_mm, step.ramp_mm, step.height_mm, step.addition_mm])
