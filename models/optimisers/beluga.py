"""Beluga whale optimisation (Zhong, Li and Meng, Knowledge-Based Systems 251, 2022).

Its moves scale positions, so it is drawn to the origin. Put the origin at a sound guess and search for an offset.
"""

from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.models.optimisers.search import Cost, Search, first_population

LEVY_EXPONENT = 1.5
LEVY_SCALE = 0.05 * 0.69657  # the second factor is Mantegna's sigma for that exponent


@dataclass(frozen=True)
class BelugaWhales:
    whales: int
    iterations: int

    def minimise(
        self, cost: Cost, low: Array, high: Array, rng: np.random.Generator, start: Array | None = None
    ) -> Search:
        pod = first_population(self.whales, low, high, rng, start)
        costs = np.array([cost(whale) for whale in pod])
        least = [float(costs.min())]

        def try_move(index: int, position: Array) -> None:
            position = np.clip(position, low, high)
            if (new_cost := cost(position)) < costs[index]:
                pod[index], costs[index] = position, new_cost

        for iteration in range(1, self.iterations + 1):
            elapsed = iteration / self.iterations
            fall_chance = 0.1 - 0.05 * elapsed
            for index, whale in enumerate(pod):
                other = pod[(index + rng.integers(1, self.whales)) % self.whales]
                balance = rng.random() * (1 - elapsed / 2)
                if balance > 0.5:
                    try_move(index, _swim(whale, other, rng))
                else:
                    try_move(index, _prey(whale, other, pod[costs.argmin()], elapsed, rng))
                if balance <= fall_chance:
                    step = (high - low) * np.exp(-2 * fall_chance * self.whales * elapsed)
                    try_move(index, rng.random() * whale - rng.random() * other + rng.random() * step)
            least.append(float(costs.min()))
        return Search(pod[costs.argmin()].copy(), least)


def _swim(whale: Array, other: Array, rng: np.random.Generator) -> Array:
    """Exploration: a pair swims in mirrored directions."""
    order = rng.permutation(len(whale))
    reach, angle = 1 + rng.random(), 2 * np.pi * rng.random()
    fins = np.where(np.arange(len(whale)) % 2, np.cos(angle), np.sin(angle))
    return np.asarray(whale[order] + (other[order[0]] - whale[order]) * reach * fins)


def _prey(whale: Array, other: Array, best: Array, elapsed: float, rng: np.random.Generator) -> Array:
    """Exploitation: close in on the best whale, with a Levy flight towards another."""
    to_best, from_self = rng.random(2)
    above, below = rng.standard_normal((2, len(whale)), dtype=np.float32)
    flight = LEVY_SCALE * above / (np.abs(below) + 1e-12) ** (1 / LEVY_EXPONENT)
    return np.asarray(to_best * best - from_self * whale + 2 * from_self * (1 - elapsed) * flight * (other - whale))
