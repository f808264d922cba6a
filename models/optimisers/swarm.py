"""Particle swarm optimisation (PSO)."""

from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.models.optimisers.search import Cost, Search, first_population

LEARNING_FACTOR = 2.0  # the pull towards a particle's own best place, and towards the swarm's
# With pulls this strong the swarm settles only if its inertia ends well below 1 and its speed is limited.
FIRST_INERTIA, LAST_INERTIA = 0.7, 0.2
MAX_SPEED_SHARE = 0.25  # of the box's side, in one iteration


@dataclass(frozen=True)
class ParticleSwarm:
    particles: int
    iterations: int

    def minimise(
        self, cost: Cost, low: Array, high: Array, rng: np.random.Generator, start: Array | None = None
    ) -> Search:
        places = first_population(self.particles, low, high, rng, start)
        velocities, max_speed = np.zeros_like(places), MAX_SPEED_SHARE * (high - low)
        own_best, own_cost = places.copy(), np.array([cost(place) for place in places])
        costs = [float(own_cost.min())]
        for inertia in np.linspace(FIRST_INERTIA, LAST_INERTIA, self.iterations):
            for index, (place, velocity) in enumerate(zip(places, velocities, strict=True)):
                pulls = own_best[[index, int(own_cost.argmin())]] - place
                pulled = inertia * velocity + LEARNING_FACTOR * (rng.random(pulls.shape) * pulls).sum(axis=0)
                velocity[:] = np.clip(pulled, -max_speed, max_speed)
                place[:] = np.clip(place + velocity, low, high)
                if (value := cost(place)) < own_cost[index]:
                    own_best[index], own_cost[index] = place, value
            costs.append(float(own_cost.min()))
        return Search(own_best[own_cost.argmin()], costs)
