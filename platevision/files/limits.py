"""The limits file. A plan-view bundle keeps the same keys."""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat

from platevision.core.errors import InputError
from platevision.core.profiles import Limits, ThicknessProfile
from platevision.files.yaml_files import read_yaml


def _lowest_first(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lowest value first")
    return bounds


Range = Annotated[tuple[float, float], AfterValidator(_lowest_first)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class _MaxStep(_Keys):
    L1_b: NonNegativeFloat = 0.0
    L2_b: NonNegativeFloat
    Dh_b: NonNegativeFloat
    G_b: NonNegativeFloat


class LimitsFile(_Keys):
    """The file's schema: each field's name is a key. Ranges and steps are in mm."""

    L1_b: Range
    L2_b: Range
    Dh_b: Range
    G_b: Range
    max_slope: PositiveFloat
    max_step: _MaxStep | None = None

    @classmethod
    def of(cls, limits: Limits) -> Self:
        """The keys that `broadsiding` turns back into these limits."""
        ranges = dict(zip(limits.columns, limits.ranges_mm().T.tolist(), strict=True))
        steps = limits.max_step and dict(zip(limits.columns, astuple(limits.max_step), strict=True))
        return cls.model_validate({**ranges, "max_slope": limits.max_slope, "max_step": steps})

    def broadsiding(self) -> Limits:
        """The limits of the broadsiding profile."""
        lowest, highest = map(ThicknessProfile, self.L1_b, self.L2_b, self.Dh_b, self.G_b)
        step = self.max_step
        max_step = ThicknessProfile(step.L1_b, step.L2_b, step.Dh_b, step.G_b) if step else None
        return Limits(lowest, highest, self.max_slope, max_step)


def read_limits(path: Path) -> Limits:
    """The broadsiding profile's limits, from a YAML file."""
    file = read_yaml(path, LimitsFile)
    if file.max_slope > 1:  # not a rule of the schema, since stored bundles may hold any
        raise InputError(f"{path}: max_slope is {file.max_slope:g}; give Dh_b / L2_b as a ratio, not in per cent")
    return file.broadsiding()
