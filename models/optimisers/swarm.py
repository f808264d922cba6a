"""Particle swarm optimisation (PSO)."""

from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.models.optimisers.search import Cost, SearchResult, initial_population

LEARNING_FACTOR = 2.0  # PSO's c1 and c2: the pull to a particle's own best position, and to the swarm's
# With pulls this strong the swarm settles only if its inertia ends well below 1 and its speed is limited.
FIRST_INERTIA, LAST_INERTIA = 0.7, 0.2
MAX_SPEED_SHARE = 0.25  # of the box's side, in one iteration


@dataclass(frozen=True)
class ParticleSwarm:
    """Global-best particle swarm optimisation, with linearly falling inertia and a speed limit."""

    particles: int
    iterations: int

    def minimise(
        self, cost: Cost, low: Array, high: Array, rng: np.random.Generator, start: Array | None = None
    ) -> SearchResult:
        """See `Optimiser.minimise`. Calls `cost` particles * (iterations + 1) times."""
        positions = initial_population(self.particles, low, high, rng, start)
        velocities, max_speed = np.zeros_like(positions), MAX_SPEED_SHARE * (high - low)
        own_best, own_cost = positions.copy(), np.array([cost(position) for position in positions])
        costs = [float(own_cost.min())]
        for inertia in np.linspace(FIRST_INERTIA, LAST_INERTIA, self.iterations):
            for index, (position, velocity) in enumerate(zip(positions, velocities, strict=True)):
                offsets = own_best[[index, int(own_cost.argmin())]] - position
                accelerated = inertia * velocity + LEARNING_FACTOR * (rng.random(offsets.shape) * offsets).sum(axis=0)
                velocity[:] = np.clip(accelerated, -max_speed, max_speed)
                position[:] = np.clip(position + velocity, low, high)
                if (value := cost(position)) < own_cost[index]:
                    own_best[index], own_cost[index] = position, value
            costs.append(float(own_cost.min()))
        return SearchResult(own_best[own_cost.argmin()], costs)
