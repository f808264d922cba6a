"""Training the published system, with its own sizes and settings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, symmetric, symmetry_ratio
from platevision.core.errors import InputError
from platevision.core.profiles import RAMP
from platevision.models.networks.fitting import Schedule, fit, search_start
from platevision.models.networks.perceptron import Examples, Perceptron
from platevision.models.onnx_graphs import Graph
from platevision.models.optimisers.beluga import BelugaWhales
from platevision.models.plan_view.paper import end_inputs
from platevision.models.plan_view.training.hidden_layers import Effort, Learning
from platevision.models.plan_view.training.history import TrainingPieces
from platevision.models.scaling import Scaling

SYMMETRY_RANGE = (0.95, 1.05)
LEAST_SYMMETRIC_PIECES = 10
SCHEDULE = Schedule(steps=12_000, batch=128, rate=1e-4, dropout=0.2, anneal=False)
# The paper gives neither the number of steps nor these two.
FITNESS_ROWS = 128
ASKED_QUANTILE = 0.02  # of the areas in history; of those tried in simulation, the kindest to the method


class Recipe(NamedTuple):
    """One of the paper's networks: its hidden layers, and the BWO search for its starting weights."""

    hidden_sizes: tuple[int, ...]
    whales: BelugaWhales
    weight_bound: float


END_RECIPE = Recipe((128, 256), BelugaWhales(50, 150), 0.1)
INVERSE_RECIPE = Recipe((128,), BelugaWhales(30, 80), 0.25)

Pair = tuple[Array, Array]  # inputs and targets
FittedNetwork = tuple[bytes, Learning]


def symmetric_enough(history: TrainingPieces) -> TrainingPieces:
    """The pieces whose finished ends both pass the paper's symmetry filter. Raises InputError if too few do."""
    ratios = symmetry_ratio(history.finished_mm)
    kept = history[np.flatnonzero(((ratios >= SYMMETRY_RANGE[0]) & (ratios <= SYMMETRY_RANGE[1])).all(axis=1))]
    if len(kept) < LEAST_SYMMETRIC_PIECES:
        raise InputError(f"the paper's symmetry filter leaves only {len(kept)} pieces; use the default method")
    return kept


def fit_ends(
    training: TrainingPieces, validation: TrainingPieces, effort: Effort, progress: Callable[[float], None]
) -> dict[str, FittedNetwork]:
    """Fit the networks from an intermediate contour to the finished one, by the names `head` and `tail`."""

    def pair(history: TrainingPieces, end: int) -> Pair:
        return end_inputs(history.batch, history.intermediate_mm[:, end]), symmetric(history.finished_mm[:, end])

    def fit_end(end: int) -> FittedNetwork:
        name, pairs = f"{END_NAMES[end].title()} network", (pair(training, end), pair(validation, end))
        return _fit(name, END_RECIPE, *pairs, effort, lambda share: progress((end + share) / 2))

    return {name: fit_end(end) for end, name in enumerate(END_NAMES)}


def fit_inverse(
    training: TrainingPieces, validation: TrainingPieces, effort: Effort, progress: Callable[[float], None]
) -> tuple[FittedNetwork, tuple[float, float]]:
    """Fit the network from a slab and its crop areas to settings. Also returns the areas to ask it for, in mm²."""

    def pair(history: TrainingPieces) -> Pair:
        areas_mm2 = history.areas_mm2(history.finished_mm)
        return np.hstack([history.batch.slabs, areas_mm2]), history.batch.settings[:, RAMP:]

    head_mm2, tail_mm2 = np.quantile(pair(training)[0][:, -2:], ASKED_QUANTILE, axis=0)
    fitted = _fit("Inverse network", INVERSE_RECIPE, pair(training), pair(validation), effort, progress)
    return fitted, (head_mm2, tail_mm2)


def _fit(
    name: str, recipe: Recipe, training: Pair, validation: Pair, effort: Effort, progress: Callable[[float], None]
) -> FittedNetwork:
    scaling, (_, targets) = Scaling.standard(training[0]), training
    centre, spread = targets.mean(axis=0), targets.std(axis=0)

    def examples(inputs: Array, targets: Array) -> Examples:
        scaled = (targets - centre) / np.where(spread > 1e-9, spread, np.inf)
        return Examples(scaling(inputs), scaled.astype(np.float32), np.ones((len(inputs), 1), np.float32))

    network = Perceptron((len(scaling.mean), *recipe.hidden_sizes, len(centre)))
    fitted, rng = examples(*training), np.random.default_rng(effort.seed)
    start = network.initial(rng)
    if effort.whales:
        sample = fitted.take(rng.permutation(len(targets))[:FITNESS_ROWS])
        whales = BelugaWhales(recipe.whales.whales, round(recipe.whales.iterations * effort.share_of_steps))
        origin = network.with_slopes(np.zeros(network.weight_count))
        start = search_start(network, origin, recipe.weight_bound, sample, whales, rng)
    schedule = SCHEDULE.scaled(effort.share_of_steps)
    parameters, curve = fit(network, start, fitted, examples(*validation), schedule, rng, progress)

    graph = Graph()
    inputs = graph.standardise(graph.input("inputs", ["pieces", network.sizes[0]]), scaling)
    outputs = graph.op("Add", graph.op("Mul", network.add_to(graph, parameters, inputs), spread), centre)
    return graph.serialise(outputs=(outputs, ["pieces", len(centre)])), Learning(name, curve)
