"""The interface that the optimisers share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from platevision.core.arrays import Array

Cost = Callable[[Array], float]


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The best position that a search found, (dimensions,), and the history of its cost."""

    best: Array
    costs: list[float]  # the least found so far: in the initial population, then after each iteration


class Optimiser(Protocol):
    """A gradient-free minimiser within bounds."""

    def minimise(
        self, cost: Cost, low: Array, high: Array, rng: np.random.Generator, start: Array | None = None
    ) -> SearchResult:
        """Minimise `cost` in the box from `low` to `high`, each (dimensions,). The result is no worse than `start`."""


def initial_population(size: int, low: Array, high: Array, rng: np.random.Generator, start: Array | None) -> Array:
    """Draw points uniformly from the box, (size, dimensions). The first is `start`, if given, clipped to the box."""
    population = rng.uniform(low, high, (size, len(low)))
    if start is not None:
        population[0] = np.clip(start, low, high)
    return population
