"""A flatness profile as Legendre modes, and the defect that they name.

Positions run from -1 at the first channel to +1 at the last. Values are in the gauge's unit, usually I-units.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.polynomial.legendre import legvander

from platevision.core.arrays import Array
from platevision.models.tabular.inputs import rows_by_pattern

COEFFICIENTS = ("c1", "c2", "c3", "c4")
DESCRIPTORS = (*COEFFICIENTS, "PLA")

# By mode: the defect when its coefficient is negative, and when positive, if long fibres read positive.
_DEFECTS = np.array(
    [
        ["one-sided wave, first-channel side", "one-sided wave, last-channel side"],
        ["centre buckle", "edge wave"],
        ["one-sided quarter buckle, last-channel side", "one-sided quarter buckle, first-channel side"],
        ["quarter buckle", "edge wave with centre buckle"],
    ]
)


@dataclass(frozen=True)
class FlatnessGauge:
    """A flatness gauge: where its channels lie, and how to turn their readings into modes and a defect."""

    positions: list[float]  # of the channels, from -1 to +1
    positive: Literal["long", "tight"] = "long"  # a long fibre is slack, and buckles
    flat_below: float = 1.0  # a profile up to this height from peak to valley is flat

    @property
    def mode_count(self) -> int:
        """The number of Legendre modes fitted: at most 4, and n channels tell only a constant and n - 1 apart."""
        return min(len(COEFFICIENTS), len(self.positions) - 1)

    @property
    def descriptors(self) -> list[str]:
        """The names of `describe`'s columns: a coefficient for each mode, then PLA."""
        return [*COEFFICIENTS[: self.mode_count], "PLA"]

    @property
    def floors(self) -> Array:
        """The least value that each descriptor can have."""
        return np.append(np.full(self.mode_count, -np.inf), 0.0)

    def describe(self, channels: Array) -> Array:
        """Fit Legendre modes to `channels`, (rows, channels) with NaN for gaps.

        Returns (rows, descriptors), with NaN where too few channels read. The coefficients are a least-squares fit with
        a constant term: on a few points the modes are not orthogonal, so projecting onto each would mix them. PLA is
        the channels' sample standard deviation.
        """
        described = np.full((len(channels), self.mode_count + 1), np.nan)
        for present, rows in rows_by_pattern(np.isfinite(channels)):
            # Channels that are empty at both edges lie beyond a narrow strip, whose own edges are then -1 and +1.
            beyond = min(present.argmax(), present[::-1].argmax())
            if present.sum() < max(self.mode_count + 1, (len(present) - 2 * beyond) / 2):
                continue
            edges = self.positions[beyond], self.positions[-1 - beyond]
            modes = legvander(np.interp(self.positions, edges, (-1, 1))[present], self.mode_count)
            values = channels[np.ix_(rows, present)]
            described[rows, :-1] = values @ np.linalg.pinv(modes)[1:].T
            described[rows, -1] = values.std(axis=1, ddof=1)
        return described

    def profiles(self, coefficients: Array) -> Array:
        """Rebuild profiles, (rows, channels), about the channels' mean, from coefficients, (rows, modes)."""
        modes = legvander(self.positions, self.mode_count)[:, 1:]
        return np.asarray(coefficients @ (modes - modes.mean(axis=0)).T)

    def defects(self, coefficients: Array) -> list[str]:
        """Name the defect of each row of (rows, modes), by the mode with the largest RMS; "" for a row of NaN."""
        long_fibres = coefficients if self.positive == "long" else -coefficients
        strongest = (np.abs(long_fibres) / np.sqrt(2 * np.arange(1, self.mode_count + 1) + 1)).argmax(axis=1)
        is_positive = long_fibres[np.arange(len(strongest)), strongest] > 0
        heights = np.ptp(self.profiles(coefficients), axis=1)
        names = np.where(heights <= self.flat_below, "flat", _DEFECTS[strongest, is_positive.astype(int)])
        return [str(name) for name in np.where(np.isnan(heights), "", names)]
