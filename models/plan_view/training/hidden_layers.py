"""Hidden layers beside a linear path: how they start, and whether they earn their place."""

from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.models.networks.fitting import CurvePoint, search_start
from platevision.models.networks.perceptron import Examples, Perceptron
from platevision.models.optimisers.beluga import BelugaWhales

WHALES = BelugaWhales(whales=12, iterations=15)
OFFSET_REACH = 0.1
LEAST_GAIN = 0.01  # of the validation error


@dataclass(frozen=True)
class Effort:
    """How a network is trained: from which seed, for how many of the usual steps, and whether BWO starts it."""

    seed: int
    share_of_steps: float = 1.0
    whales: bool = True  # False only to see what they gain


@dataclass(frozen=True)
class Learning:
    """How one network's training went."""

    name: str
    curve: list[CurvePoint]
    gain: float | None = None  # the share of the linear path's validation error that the hidden layers remove
    least_gain: float = LEAST_GAIN

    @property
    def used(self) -> bool:
        """Whether the network gains enough to be kept. One with nothing to compare it with always is."""
        return self.gain is None or self.gain > self.least_gain


def starting_parameters(network: Perceptron, training: Examples, sample_rows: int, effort: Effort) -> Array:
    """BWO searches for an offset from a sound start: on raw weights, its pull to the origin would collapse them."""
    rng = np.random.default_rng([effort.seed, 1])
    sound = network.initial(rng)
    sample = training.take(rng.integers(len(training.inputs), size=sample_rows))
    return search_start(network, sound, OFFSET_REACH, sample, WHALES, rng) if effort.whales else sound
