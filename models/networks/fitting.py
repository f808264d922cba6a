"""Training a perceptron: an optimiser picks the starting weights, and Adam goes on from there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from platevision.core.arrays import Array
from platevision.models.networks.perceptron import Examples, Perceptron
from platevision.models.onnx_graphs import Graph
from platevision.models.optimisers.search import Optimiser

CHECKS = 10  # points on a learning curve
CHECK_ROWS = 400  # a learning curve needs no more


@dataclass(frozen=True, eq=False)
class Scaling:
    """(values - centre) / spread, along the last axis."""

    centre: Array
    spread: Array

    @classmethod
    def standard(cls, values: Array) -> Self:
        rows = values.reshape(-1, values.shape[-1])
        # A column that never varied gets an endless spread, so that a new value in it changes nothing.
        return cls(rows.mean(axis=0, dtype=float), np.where(np.ptp(rows, axis=0) > 1e-6, rows.std(axis=0), np.inf))

    def __call__(self, values: Array) -> Array:
        return np.asarray((values - self.centre) / self.spread, dtype=np.float32)

    def add_to(self, graph: Graph, values: str) -> str:
        return graph.op("Mul", graph.op("Sub", values, self.centre), 1 / self.spread)


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    rate: float
    dropout: float = 0.0
    anneal: bool = True  # lower the rate to 0 along a cosine

    def scaled(self, share_of_steps: float) -> Self:
        return replace(self, steps=round(self.steps * share_of_steps))


class Check(NamedTuple):
    """One point of a learning curve."""

    training_loss: float
    validation_loss: float


def search_start(
    network: Perceptron, around: Array, reach: float, sample: Examples, optimiser: Optimiser, rng: np.random.Generator
) -> Array:
    """The parameters within `reach` of `around` that fit `sample` best before any training."""
    slopes = around[network.weight_count :]

    def moved(offset: Array) -> Array:
        return np.concatenate([around[: network.weight_count] + offset, slopes], dtype=np.float32)

    bound = np.full(network.weight_count, reach)
    return moved(optimiser.minimise(lambda offset: network.loss(moved(offset), sample), -bound, bound, rng).best)


def fit(
    network: Perceptron,
    start: Array,
    training: Examples,
    validation: Examples,
    schedule: Schedule,
    rng: np.random.Generator,
    progress: Callable[[float], None] = lambda share: None,
) -> tuple[Array, list[Check]]:
    """Run Adam (Kingma and Ba, 2015). Returns the parameters that did best on `validation`, and the curve."""
    parameters = start.copy()
    momentum, power = np.zeros_like(start), np.zeros_like(start)
    watched = [each.take(slice(None, None, 1 + len(each.inputs) // CHECK_ROWS)) for each in (training, validation)]
    kept, curve = [], []
    for step in range(1, schedule.steps + 1):
        batch = training.take(rng.integers(len(training.inputs), size=schedule.batch))
        gradient = network.gradient(parameters, batch, schedule.dropout, rng)
        momentum += 0.1 * (gradient - momentum)
        power += 0.001 * (gradient**2 - power)
        rate = schedule.rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        if schedule.anneal:
            rate *= float(np.cos(np.pi / 2 * (step - 1) / schedule.steps)) ** 2
        parameters -= rate * momentum / (np.sqrt(power) + 1e-8)
        if step * CHECKS % schedule.steps < CHECKS:
            curve.append(Check(*(network.loss(parameters, each) for each in watched)))
            kept.append(parameters.copy())
            progress(step / schedule.steps)
    return kept[int(np.argmin([check.validation_loss for check in curve]))], curve
