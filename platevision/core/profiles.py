"""The thickness profile that plan-view control rolls into a pass: its four settings, its curve and its limits.

From each edge inwards, the extra thickness stays at the height along the plateau, and falls to 0 along the ramp. What
the addition does differs between mills: see AdditionMeaning.

Many profiles at once are an array of shape (..., 4), whose last axis is indexed by PLATEAU, RAMP, HEIGHT and ADDITION.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from platevision.core.arrays import Array

ProfiledPass = Literal["broadsiding", "sizing"]  # the last pass of that phase of rolling
PROFILED_PASSES: tuple[ProfiledPass, ...] = ("sizing", "broadsiding")  # in rolling order
OTHER_PASS: Mapping[ProfiledPass, ProfiledPass] = {"sizing": "broadsiding", "broadsiding": "sizing"}
# centre_dip: past the ramp, the curve falls on to minus the addition at the centre.
# added_at_ends: the plateau stands higher by the addition. unused: the addition does nothing.
AdditionMeaning = Literal["centre_dip", "added_at_ends", "unused"]
Curve = list[tuple[float, float]]  # corners, as (mm from one edge, extra thickness in mm)
CURVE_POINTS = 7
PLATEAU, RAMP, HEIGHT, ADDITION = range(4)
SETTING_COLUMNS: Mapping[ProfiledPass, tuple[str, ...]] = {  # the mill's names for the settings
    "sizing": ("L1_s", "L2_s", "Dh_s", "G_s"),
    "broadsiding": ("L1_b", "L2_b", "Dh_b", "G_b"),
}
SPAN_NAMES: Mapping[ProfiledPass, str] = {"sizing": "slab's length", "broadsiding": "width"}  # as reasons name it
ROUNDING_MM = 1e-9


def per_setting(lengths: float, thicknesses: float) -> Array:
    """A value for each setting, (4,): one for the plateau and the ramp, another for the height and the addition."""
    return np.array([lengths, lengths, thicknesses, thicknesses])


def ramp_rise_mm(settings: Array, addition: AdditionMeaning) -> Array:
    """How far the ramp rises from its foot to the plateau, (...), for settings of shape (..., 4)."""
    return settings[..., HEIGHT] + settings[..., ADDITION] if addition == "added_at_ends" else settings[..., HEIGHT]


@dataclass(frozen=True)
class ThicknessProfile:
    """The settings of one pass."""

    plateau_mm: float  # L1
    ramp_mm: float  # L2
    height_mm: float  # Dh
    addition_mm: float  # G

    def as_array(self) -> Array:
        """The settings in mm, (4,), indexed by PLATEAU, RAMP, HEIGHT and ADDITION."""
        return np.array([self.plateau_mm, self.ramp_mm, self.height_mm, self.addition_mm])

    def curve(self, span_mm: float, addition: AdditionMeaning = "centre_dip") -> Curve:
        """The curve's seven corners, between which it is straight.

        The span is the piece's length in that pass. Slab.span_mm gives it.
        """
        top_mm = float(ramp_rise_mm(self.as_array(), addition))
        centre_mm = -self.addition_mm if addition == "centre_dip" else 0.0
        half = [(0.0, top_mm), (self.plateau_mm, top_mm), (self.plateau_mm + self.ramp_mm, 0.0)]
        if half[-1][0] > span_mm / 2:  # only a mill's own settings can be so long: the two ramps meet
            centre_mm = float(np.interp(span_mm / 2, np.array(half)[:, 0], np.array(half)[:, 1]))
            half = [corner if corner[0] < span_mm / 2 else (span_mm / 2, centre_mm) for corner in half]
        mirrored = [(span_mm - position, extra) for position, extra in reversed(half)]
        return [*half, (span_mm / 2, centre_mm), *mirrored]


def mean_offset_mm(curve: Curve) -> float:
    """How much thicker the curve leaves the piece on average. The pass then makes it shorter than planned."""
    positions_mm, extras_mm = zip(*curve, strict=True)
    return float(np.trapezoid(extras_mm, positions_mm) / positions_mm[-1])


@dataclass(frozen=True)
class Limits:
    """The profiles that the mill may be asked to roll in one pass. Every setting that leaves us meets these."""

    lowest: ThicknessProfile
    highest: ThicknessProfile
    max_slope: float  # the ramp's rise over its length
    max_step: ThicknessProfile | None = None  # how far each setting may lie from the mill's own
    profiled_pass: ProfiledPass = "broadsiding"
    addition: AdditionMeaning = "centre_dip"  # an unused one has no range, and stays the mill's own

    @property
    def columns(self) -> tuple[str, ...]:
        """What files and reasons call the settings."""
        return SETTING_COLUMNS[self.profiled_pass]

    def ranges_mm(self) -> Array:
        """The lowest and the highest value of each setting, (2, 4). Both are 0 for an unused addition."""
        return np.where(np.isfinite(self._bounds_mm), self._bounds_mm, 0.0)

    def largest_mm(self) -> Array:
        """The greatest size that each setting's range allows, (4,)."""
        return np.asarray(np.abs(self.ranges_mm()).max(axis=0))

    def box(self, own: Array) -> tuple[Array, Array]:
        """The lowest and highest settings, (..., 4), that range and step allow around the mill's `own`.

        Where `own` lies over a step outside the range, lowest exceeds highest: nothing is allowed.
        """
        low, high = self._bounds_mm
        return np.maximum(low, own - self._steps_mm), np.minimum(high, own + self._steps_mm)

    def allows(self, settings: Array, own: Array, span_mm: float | Array) -> Array:
        """Whether each profile in `settings`, (..., 4), meets every limit. NaN meets none."""
        in_range, in_step, is_gentle, fits = self._checks(settings, own, span_mm)
        return np.asarray((in_range & in_step).all(axis=-1) & is_gentle & fits)

    def violations(self, profile: ThicknessProfile, own: ThicknessProfile, span_mm: float) -> list[str]:
        """Each limit that `profile` breaks, in words."""
        in_range, in_step, is_gentle, fits = self._checks(profile.as_array(), own.as_array(), span_mm)
        (low, high), names, problems = self._bounds_mm, self.columns, []
        for index, name in enumerate(names):
            if not in_range[index]:
                problems.append(f"{name} is outside {low[index]:g} to {high[index]:g}")
            if not in_step[index]:
                problems.append(f"{name} is too far from the mill's own")
        if not is_gentle:
            rise = f"({names[HEIGHT]} + {names[ADDITION]})" if self.addition == "added_at_ends" else names[HEIGHT]
            problems.append(f"{rise} / {names[RAMP]} is steeper than {self.max_slope:g}")
        if not fits:
            problems.append(f"{names[PLATEAU]} + {names[RAMP]} is more than half the {SPAN_NAMES[self.profiled_pass]}")
        return problems

    def _checks(self, settings: Array, own: Array, span_mm: float | Array) -> tuple[Array, Array, Array, Array]:
        """Whether each setting is in its range and its step, (..., 4); and whether the ramp is gentle and fits."""
        low, high = self._bounds_mm
        return (
            (settings >= low - ROUNDING_MM) & (settings <= high + ROUNDING_MM),
            np.abs(settings - own) <= self._steps_mm + ROUNDING_MM,
            abs(ramp_rise_mm(settings, self.addition)) <= self.max_slope * settings[..., RAMP] + ROUNDING_MM,
            settings[..., PLATEAU] + settings[..., RAMP] <= span_mm / 2 + ROUNDING_MM,
        )

    @cached_property
    def _bounds_mm(self) -> Array:
        bounds_mm = np.array([self.lowest.as_array(), self.highest.as_array()], dtype=float)
        if self.addition == "unused":
            bounds_mm[:, ADDITION] = -np.inf, np.inf
        return bounds_mm

    @cached_property
    def _steps_mm(self) -> Array:
        steps_mm = np.full(4, np.inf) if self.max_step is None else self.max_step.as_array()
        if self.addition == "unused":
            steps_mm[ADDITION] = 0
        return steps_mm


# Always with "broadsiding", and with "sizing" only where the mill gives limits for it. Both have one `addition`.
PassLimits = Mapping[ProfiledPass, Limits]


def with_addition(limits: PassLimits, addition: AdditionMeaning) -> PassLimits:
    """The same limits under another meaning of the addition."""
    return {name: replace(each, addition=addition) for name, each in limits.items()}


def is_followed(sent: ThicknessProfile, applied: ThicknessProfile) -> bool:
    """Whether the mill rolled what it was sent, allowing for its rounding."""
    return bool((np.abs(applied.as_array() - sent.as_array()) <= per_setting(lengths=1.0, thicknesses=0.05)).all())
