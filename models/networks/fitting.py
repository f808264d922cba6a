"""Training a perceptron: an optimiser picks the starting weights, and Adam goes on from there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from platevision.core.arrays import Array
from platevision.models.networks.adam import Adam
from platevision.models.networks.perceptron import Examples, Perceptron
from platevision.models.optimisers.search import Optimiser

CURVE_POINTS = 10  # points on a learning curve
CURVE_ROWS = 400  # a learning curve needs no more


@dataclass(frozen=True)
class Schedule:
    """Settings for a run of Adam: the number of steps, the rows in a batch, the learning rate and the dropout rate."""

    steps: int
    batch: int
    rate: float
    dropout: float = 0.0
    anneal: bool = True  # lower the rate to 0 along a cosine

    def scaled(self, share_of_steps: float) -> Self:
        """The same schedule with `share_of_steps` times as many steps."""
        return replace(self, steps=round(self.steps * share_of_steps))


class CurvePoint(NamedTuple):
    """One point of a learning curve."""

    training_loss: float
    validation_loss: float


def search_start(
    network: Perceptron, around: Array, reach: float, sample: Examples, optimiser: Optimiser, rng: np.random.Generator
) -> Array:
    """Search for starting parameters with the least loss on `sample`, without gradients.

    Each weight and bias stays within `reach` of its value in `around`, (parameters,). The PReLU slopes are kept.
    """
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
) -> tuple[Array, list[CurvePoint]]:
    """Train with Adam, from the parameters `start`.

    Returns the checkpoint with the least loss on a sample of `validation`, and the learning curve. `progress` is called
    at each checkpoint with the share of steps done.
    """
    parameters = start.copy()
    adam = Adam(parameters, schedule.rate)
    samples = [each.take(slice(None, None, 1 + len(each.inputs) // CURVE_ROWS)) for each in (training, validation)]
    checkpoints, curve = [], []
    for step in range(1, schedule.steps + 1):
        batch = training.take(rng.integers(len(training.inputs), size=schedule.batch))
        share_of_rate = float(np.cos(np.pi / 2 * (step - 1) / schedule.steps)) ** 2 if schedule.anneal else 1.0
        adam.step(network.gradient(parameters, batch, schedule.dropout, rng), share_of_rate)
        if step * CURVE_POINTS % schedule.steps < CURVE_POINTS:
            curve.append(CurvePoint(*(network.loss(parameters, each) for each in samples)))
            checkpoints.append(parameters.copy())
            progress(step / schedule.steps)
    return checkpoints[int(np.argmin([point.validation_loss for point in curve]))], curve
