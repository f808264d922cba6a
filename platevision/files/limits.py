"""The limits file. A plan-view bundle keeps the same keys."""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from platevision.core.errors import InputError
from platevision.core.profiles import AdditionMeaning, Limits, ThicknessProfile
from platevision.files.yaml_files import read_yaml


def _lowest_first(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lowest value first")
    return bounds


def _between(low: float, high: float, unit: str) -> AfterValidator:
    def checked(speed: float) -> float:
        if not low <= speed <= high:
            raise ValueError(f"is {speed:g}, where a plate mill has {low:g} to {high:g}; give it in {unit}")
        return speed

    return AfterValidator(checked)


Range = Annotated[tuple[float, float], AfterValidator(_lowest_first)]
CylinderSpeed = Annotated[float, _between(1, 100, "mm a second")]
RollingSpeed = Annotated[float, _between(0.2, 8, "metres a second")]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class _MaxStep(_Keys):
    L1_b: NonNegativeFloat = 0.0
    L2_b: NonNegativeFloat
    Dh_b: NonNegativeFloat
    G_b: NonNegativeFloat | None = None


class LimitsFile(_Keys):
    """The file's schema: each field's name is a key. Ranges and steps are in mm."""

    L1_b: Range
    L2_b: Range
    Dh_b: Range
    G_b: Range | None = None
    G_b_means: AdditionMeaning = "centre_dip"
    max_slope: PositiveFloat | None = None
    # These two may stand in for max_slope. Only the slope is written out again.
    cylinder_speed_mm_s: CylinderSpeed | None = Field(default=None, exclude=True)
    rolling_speed_m_s: RollingSpeed | None = Field(default=None, exclude=True)
    max_step: _MaxStep | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        speeds = self.cylinder_speed_mm_s, self.rolling_speed_m_s
        if any(speeds) if self.max_slope else not all(speeds):
            how_many = "but not both ways" if self.max_slope else "to limit the ramp's slope"
            raise ValueError(f"give either max_slope, or cylinder_speed_mm_s with rolling_speed_m_s, {how_many}")
        if self.G_b_means != "unused":
            if self.G_b is None:
                raise ValueError("G_b needs its range, unless G_b_means is unused")
            if self.max_step and self.max_step.G_b is None:
                raise ValueError("max_step needs a G_b, unless G_b_means is unused")
        return self

    @classmethod
    def of(cls, limits: Limits) -> Self:
        """The keys that `broadsiding` turns back into these limits."""
        ranges = dict(zip(limits.columns, limits.ranges_mm().T.tolist(), strict=True))
        steps = limits.max_step and dict(zip(limits.columns, astuple(limits.max_step), strict=True))
        return cls.model_validate(
            {**ranges, "G_b_means": limits.addition, "max_slope": limits.max_slope, "max_step": steps}
        )

    def broadsiding(self) -> Limits:
        """The limits of the broadsiding profile."""
        lowest, highest = map(ThicknessProfile, self.L1_b, self.L2_b, self.Dh_b, self.G_b or (0.0, 0.0))
        step = self.max_step
        max_step = ThicknessProfile(step.L1_b, step.L2_b, step.Dh_b, step.G_b or 0.0) if step else None
        if self.cylinder_speed_mm_s and self.rolling_speed_m_s:
            max_slope = self.cylinder_speed_mm_s / (1000 * self.rolling_speed_m_s)
        else:
            max_slope = self.max_slope or 0.0
        return Limits(lowest, highest, max_slope, max_step, addition=self.G_b_means)


def read_limits(path: Path) -> Limits:
    """The broadsiding profile's limits, from a YAML file."""
    limits = read_yaml(path, LimitsFile).broadsiding()
    if limits.max_slope > 1:  # not a rule of the schema, since stored bundles may hold any
        raise InputError(f"{path}: max_slope is {limits.max_slope:g}; give Dh_b / L2_b as a ratio, not in per cent")
    return limits
