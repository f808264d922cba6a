"""Beluga whale optimisation (Zhong, Li and Meng, Knowledge-Based Systems 251, 2022).

Its moves scale positions, so it is drawn to the origin. Put the origin at a good guess and search for an offset.
"""

from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.models.optimisers.search import Cost, SearchResult, initial_population

LEVY_EXPONENT = 1.5
LEVY_SCALE = 0.05 * 0.69657  # the second factor is Mantegna's sigma for that exponent


@dataclass(frozen=True)
class BelugaWhales:
    """Beluga whale optimisation (BWO): each whale explores or exploits, and now and then jumps (a "whale fall")."""

    whales: int
    iterations: int

    def minimise(
        self, cost: Cost, low: Array, high: Array, rng: np.random.Generator, start: Array | None = None
    ) -> SearchResult:
        """See `Optimiser.minimise`. A whale moves only if that lowers its cost."""
        population = initial_population(self.whales, low, high, rng, start)
        costs = np.array([cost(whale) for whale in population])
        least = [float(costs.min())]

        def try_move(index: int, position: Array) -> None:
            position = np.clip(position, low, high)
            if (new_cost := cost(position)) < costs[index]:
                population[index], costs[index] = position, new_cost

        for iteration in range(1, self.iterations + 1):
            elapsed = iteration / self.iterations
            fall_chance = 0.1 - 0.05 * elapsed
            for index, whale in enumerate(population):
                other = population[(index + rng.integers(1, self.whales)) % self.whales]
                balance = rng.random() * (1 - elapsed / 2)
                if balance > 0.5:
                    try_move(index, _swim(whale, other, rng))
                else:
                    try_move(index, _prey(whale, other, population[costs.argmin()], elapsed, rng))
                if balance <= fall_chance:
                    step = (high - low) * np.exp(-2 * fall_chance * self.whales * elapsed)
                    try_move(index, rng.random() * whale - rng.random() * other + rng.random() * step)
            least.append(float(costs.min()))
        return SearchResult(population[costs.argmin()].copy(), least)


def _swim(whale: Array, other: Array, rng: np.random.Generator) -> Array:
    """Exploration: a pair swims in mirrored directions."""
    order = rng.permutation(len(whale))
    reach, angle = 1 + rng.random(), 2 * np.pi * rng.random()
    mirror = np.where(np.arange(len(whale)) % 2, np.cos(angle), np.sin(angle))
    return np.asarray(whale[order] + (other[order[0]] - whale[order]) * reach * mirror)


def _prey(whale: Array, other: Array, best: Array, elapsed: float, rng: np.random.Generator) -> Array:
    """Exploitation: close in on the best whale, with a Levy flight towards another."""
    to_best, from_self = rng.random(2)
    numerator, denominator = rng.standard_normal((2, len(whale)), dtype=np.float32)
    flight = LEVY_SCALE * numerator / (np.abs(denominator) + 1e-12) ** (1 / LEVY_EXPONENT)
    return np.asarray(to_best * best - from_self * whale + 2 * from_self * (1 - elapsed) * flight * (other - whale))
