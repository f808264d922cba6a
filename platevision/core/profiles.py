"""The thickness profile that plan-view control rolls into a pass: its four settings, its curve and its limits.

From each edge inwards, the extra thickness stays at the height along the plateau, and falls to 0 along the ramp. What
the addition does differs between mills: see AdditionMeaning.

Many profiles at once are an array of shape (..., 4), whose last axis is indexed by PLATEAU, RAMP, HEIGHT and ADDITION.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from platevision.core.arrays import Array

ProfiledPass = Literal["broadsiding", "sizing"]  # the last pass of that phase of rolling
# The curve falls on to minus the addition at the centre; or the plateau stands higher by it; or it does nothing.
AdditionMeaning = Literal["centre_dip", "added_at_ends", "unused"]
Curve = list[tuple[float, float]]  # corners, as (mm from one edge, extra thickness in mm)
CURVE_POINTS = 7
PLATEAU, RAMP, HEIGHT, ADDITION = range(4)
SETTING_COLUMNS = ("L1_b", "L2_b", "Dh_b", "G_b")  # the mill's names for the broadsiding profile's settings
ROUNDING_MM = 1e-9


def per_setting(lengths: float, thicknesses: float) -> Array:
    """A value for each setting, (4,): one for the plateau and the ramp, another for the height and the addition."""
    return np.array([lengths, lengths, thicknesses, thicknesses])


def flattened(settings: Array) -> Array:
    """The same plateaus and ramps, (..., 4), with no height and no addition: plain rolling."""
    return np.asarray(settings * per_setting(lengths=1, thicknesses=0))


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

        The span is the piece's length in that pass. In broadsiding it is the plate's width, counted from the -y side.
        """
        top_mm = self.height_mm + self.addition_mm * (addition == "added_at_ends")
        centre_mm = -self.addition_mm if addition == "centre_dip" else 0.0
        half = [(0.0, top_mm), (self.plateau_mm, top_mm), (self.plateau_mm + self.ramp_mm, 0.0)]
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
    max_slope: float  # height over ramp
    max_step: ThicknessProfile | None = None  # how far each setting may lie from the mill's own
    columns: tuple[str, ...] = SETTING_COLUMNS  # what reasons call the settings
    addition: AdditionMeaning = "centre_dip"

    def ranges_mm(self) -> Array:
        """The lowest and the highest value of each setting, (2, 4)."""
        return np.array([self.lowest.as_array(), self.highest.as_array()], dtype=float)

    def largest_mm(self) -> Array:
        """The greatest size that each setting's range allows, (4,)."""
        return np.asarray(np.abs(self.ranges_mm()).max(axis=0))

    def box(self, own: Array) -> tuple[Array, Array]:
        """The lowest and highest settings, (..., 4), that range and step allow around the mill's `own`.

        Where `own` lies over a step outside the range, lowest exceeds highest: nothing is allowed.
        """
        low, high = self.ranges_mm()
        return np.maximum(low, own - self._steps_mm()), np.minimum(high, own + self._steps_mm())

    def allows(self, settings: Array, own: Array, span_mm: float | Array) -> Array:
        """Whether each profile in `settings`, (..., 4), meets every limit. NaN meets none."""
        return np.asarray(np.logical_and.reduce(list(self._checks(settings, own, span_mm).values())))

    def violations(self, profile: ThicknessProfile, own: ThicknessProfile, span_mm: float) -> list[str]:
        """Each limit that `profile` breaks, in words."""
        checks = self._checks(profile.as_array(), own.as_array(), span_mm)
        return [problem for problem, holds in checks.items() if not holds]

    def _checks(self, settings: Array, own: Array, span_mm: float | Array) -> dict[str, Array]:
        (low, high), names = self.ranges_mm(), self.columns
        in_range = (settings >= low - ROUNDING_MM) & (settings <= high + ROUNDING_MM)
        in_step = np.abs(settings - own) <= self._steps_mm() + ROUNDING_MM
        checks = {}
        for index, name in enumerate(names):
            checks[f"{name} is outside {low[index]:g} to {high[index]:g}"] = in_range[..., index]
            checks[f"{name} is too far from the mill's own"] = in_step[..., index]
        is_gentle = abs(settings[..., HEIGHT]) <= self.max_slope * settings[..., RAMP] + ROUNDING_MM
        fits = settings[..., PLATEAU] + settings[..., RAMP] <= span_mm / 2 + ROUNDING_MM
        checks[f"{names[HEIGHT]} / {names[RAMP]} is steeper than {self.max_slope:g}"] = is_gentle
        checks[f"{names[PLATEAU]} + {names[RAMP]} is more than half the width"] = fits
        return checks

    def _steps_mm(self) -> Array:
        return np.full(4, np.inf) if self.max_step is None else self.max_step.as_array()


def is_followed(sent: ThicknessProfile, applied: ThicknessProfile) -> bool:
    """Whether the mill rolled what it was sent, allowing for its rounding."""
    return bool((np.abs(applied.as_array() - sent.as_array()) <= per_setting(lengths=1.0, thicknesses=0.05)).all())
