"""The Adam optimiser (Kingma and Ba, 2015), with its usual decay rates of 0.9 and 0.999."""

import numpy as np

from platevision.core.arrays import Array


class Adam:
    """Moves a flat vector of parameters, in place, at the learning rate `rate`."""

    def __init__(self, parameters: Array, rate: float) -> None:
        self._parameters, self._rate, self._steps = parameters, rate, 0
        self._first_moment, self._second_moment = np.zeros_like(parameters), np.zeros_like(parameters)

    def step(self, gradient: Array, share_of_rate: float = 1.0) -> None:
        """Take one step against `gradient`, (parameters,)."""
        self._steps += 1
        self._first_moment += 0.1 * (gradient - self._first_moment)
        self._second_moment += 0.001 * (gradient**2 - self._second_moment)
        # Both moments start at 0. This corrects for that.
        rate = self._rate * (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps) * share_of_rate
        self._parameters -= rate * self._first_moment / (np.sqrt(self._second_moment) + 1e-8)
