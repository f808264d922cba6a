"""The limits file. A plan-view bundle keeps the same keys."""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from platevision.core.errors import InputError
from platevision.core.profiles import (
    ADDITION,
    PLATEAU,
    PROFILED_PASSES,
    SETTING_COLUMNS,
    AdditionMeaning,
    Limits,
    PassLimits,
    ProfiledPass,
    ThicknessProfile,
)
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

    @model_serializer(mode="wrap")
    def _without_unused_sizing(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A mill with no sizing profile finds none of its keys written."""
        keys = dump(self).items()
        return {name: value for name, value in keys if value is not None or name not in SETTING_COLUMNS["sizing"]}


class _MaxStep(_Keys):
    L1_b: NonNegativeFloat = 0.0
    L2_b: NonNegativeFloat
    Dh_b: NonNegativeFloat
    G_b: NonNegativeFloat | None = None
    L1_s: NonNegativeFloat | None = None
    L2_s: NonNegativeFloat | None = None
    Dh_s: NonNegativeFloat | None = None
    G_s: NonNegativeFloat | None = None


class LimitsFile(_Keys):
    """The file's schema: each field's name is a key. Ranges and steps are in mm."""

    L1_b: Range
    L2_b: Range
    Dh_b: Range
    G_b: Range | None = None
    L1_s: Range | None = None
    L2_s: Range | None = None
    Dh_s: Range | None = None
    G_s: Range | None = None
    G_b_means: AdditionMeaning = "centre_dip"  # G_s means the same
    max_slope: PositiveFloat | None = None
    # These two may stand in for max_slope. Only the slope is written out again.
    cylinder_speed_mm_s: CylinderSpeed | None = Field(default=None, exclude=True)
    rolling_speed_m_s: RollingSpeed | None = Field(default=None, exclude=True)
    max_step: _MaxStep | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        speeds = self.cylinder_speed_mm_s, self.rolling_speed_m_s
        if (self.max_slope and any(speeds)) or not (self.max_slope or all(speeds)):
            how_many = "but not both ways" if self.max_slope else "to limit the ramp's slope"
            raise ValueError(f"give either max_slope, or cylinder_speed_mm_s with rolling_speed_m_s, {how_many}")
        for profiled_pass in self._passes():
            names = SETTING_COLUMNS[profiled_pass]
            for name in names[:ADDITION] if self.G_b_means == "unused" else names:
                why = ", unless G_b_means is unused" if name == names[ADDITION] else ", to limit the sizing profile"
                if getattr(self, name) is None:
                    raise ValueError(f"{name} needs its range{why}")
                if self.max_step and getattr(self.max_step, name) is None and name != names[PLATEAU]:
                    raise ValueError(f"max_step needs a {name}{why}")
        return self

    @classmethod
    def of(cls, limits: PassLimits) -> Self:
        """The keys that `by_pass` turns back into these limits."""
        ranges: dict[str, list[float]] = {}
        steps: dict[str, float] = {}
        for each in limits.values():
            ranges |= zip(each.columns, each.ranges_mm().T.tolist(), strict=True)
            steps |= zip(each.columns, astuple(each.max_step), strict=True) if each.max_step else ()
        shared = {"G_b_means": limits["broadsiding"].addition, "max_slope": limits["broadsiding"].max_slope}
        return cls.model_validate({**ranges, **shared, "max_step": steps or None})

    def by_pass(self) -> PassLimits:
        """The limits of each profile that the file gives any for, in rolling order."""
        return {profiled_pass: self._limits(profiled_pass) for profiled_pass in self._passes()}

    def _passes(self) -> tuple[ProfiledPass, ...]:
        given = (getattr(keys, name, None) for keys in (self, self.max_step) for name in SETTING_COLUMNS["sizing"])
        return PROFILED_PASSES if any(each is not None for each in given) else ("broadsiding",)

    def _limits(self, profiled_pass: ProfiledPass) -> Limits:
        names, step = SETTING_COLUMNS[profiled_pass], self.max_step
        lowest, highest = map(ThicknessProfile, *(getattr(self, name) or (0.0, 0.0) for name in names))
        max_step = ThicknessProfile(*(getattr(step, name) or 0.0 for name in names)) if step else None
        if self.cylinder_speed_mm_s and self.rolling_speed_m_s:
            max_slope = self.cylinder_speed_mm_s / (1000 * self.rolling_speed_m_s)
        else:
            max_slope = self.max_slope or 0.0
        return Limits(lowest, highest, max_slope, max_step, profiled_pass, self.G_b_means)


def read_limits(path: Path) -> PassLimits:
    """Each profile's limits, from a YAML file."""
    limits = read_yaml(path, LimitsFile).by_pass()
    if (max_slope := limits["broadsiding"].max_slope) > 1:  # not a rule of the schema: stored bundles may hold any
        raise InputError(f"{path}: max_slope is {max_slope:g}; give Dh_b / L2_b as a ratio, not in per cent")
    return limits
