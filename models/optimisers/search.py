"""What every optimiser takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from platevision.core.arrays import Array

Cost = Callable[[Array], float]


@dataclass(frozen=True, eq=False)
class Search:
    best: Array
    costs: list[float]  # the least found so far: in the first population, then after each iteration


class Optimiser(Protocol):
    def minimise(
        self, cost: Cost, low: Array, high: Array, rng: np.random.Generator, start: Array | None = None
    ) -> Search:
        """Search the box from `low` to `high`. The result is never worse than `start`."""


def first_population(size: int, low: Array, high: Array, rng: np.random.Generator, start: Array | None) -> Array:
    """Points spread evenly over the box, (size, dimensions), the first of them at `start`."""
    population = rng.uniform(low, high, (size, len(low)))
    if start is not None:
        population[0] = np.clip(start, low, high)
    return population
