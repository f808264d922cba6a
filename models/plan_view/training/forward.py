"""Fitting the forward model, and the draws that say how far it can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from platevision.core.arrays import Array
from platevision.models.networks.fitting import Schedule, fit
from platevision.models.networks.perceptron import Examples, Perceptron
from platevision.models.onnx_graphs import Graph
from platevision.models.plan_view.details import Control, Scatter
from platevision.models.plan_view.forward import setting_inputs, slab_inputs, slab_logs
from platevision.models.plan_view.shapes import MODES, MODES_FROM_HALF, to_half
from platevision.models.plan_view.training.hidden_layers import Effort, Learning, starting_parameters
from platevision.models.plan_view.training.history import TrainingPieces
from platevision.models.plan_view.training.linear_path import LinearPath, Matrices, fit_linear_path
from platevision.models.plan_view.training.support import find_support
from platevision.models.scaling import Scaling

HIDDEN_SIZES = (48, 48)
SCHEDULE = Schedule(steps=2000, batch=128, rate=6e-3, dropout=0.2)
VALIDATION_EVERY = 6  # pieces; these are spread through history, because the linear path has taken out its drift
DRAWS = 16


class FittedForward(NamedTuple):
    onnx: bytes
    draws_onnx: bytes
    control: Control
    learning: Learning
    outliers: Array  # for each piece, whether an end of it was disbelieved


@dataclass(frozen=True, eq=False)
class _Hidden:
    network: Perceptron
    parameters: Array
    scaling: Scaling
    to_modes: Array


def fit_forward(history: TrainingPieces, effort: Effort, progress: Callable[[float], None]) -> FittedForward:
    batch, modes = history.batch, to_half(history.finished_mm) @ MODES_FROM_HALF
    typical_slab = slab_logs(batch).mean(axis=0)
    slabs = slab_inputs(batch, typical_slab)
    linear_inputs, hidden_inputs = (each[:, 0] for each in setting_inputs(slabs, batch.settings[:, None]))
    paths = []
    for end in range(2):
        paths.append(fit_linear_path(slabs, linear_inputs, modes[:, end]))
        progress((end + 1) / 3)
    hidden, learning = _fit_hidden(paths, hidden_inputs, slabs.size[:, 0], effort)

    mean, rng = _side_by_side([path.mean() for path in paths]), np.random.default_rng(effort.seed)
    draws = _side_by_side([path.draw_offset(rng) for _ in range(DRAWS) for path in paths])
    natural_mm = np.linalg.norm((slabs.natural[:, 0] @ mean.natural).reshape(-1, 2, MODES), axis=-1)
    outliers = np.any([path.precision[:, 0] == 0 for path in paths], axis=0)
    control = Control(
        typical_slab=typical_slab.tolist(),
        support=find_support(batch[~outliers]),
        scatter=Scatter(
            axes=[path.posterior.axes.tolist() for path in paths],
            variance_terms=[path.variance_terms.tolist() for path in paths],
        ),
        natural_size_mm=float(np.mean(natural_mm / batch.length_ratio[:, None])),
    )
    onnx = _export(mean, hidden_inputs.shape[1], hidden if learning.used else None)
    return FittedForward(onnx, _export_draws(draws), control, learning, outliers)


def _fit_hidden(paths: list[LinearPath], inputs: Array, size: Array, effort: Effort) -> tuple[_Hidden, Learning]:
    residuals = np.hstack([path.residuals for path in paths])
    precision = np.hstack([path.precision for path in paths])
    units_mm = 1 / np.sqrt(np.mean(precision * size**2, axis=0))
    scaling, scale_mm = Scaling.standard(inputs), size * units_mm
    everything = Examples(scaling(inputs), *np.array([residuals / scale_mm, precision * scale_mm**2], dtype=np.float32))
    held = np.arange(len(inputs)) % VALIDATION_EVERY == 0
    training, validation = everything.take(~held), everything.take(held)

    network = Perceptron((inputs.shape[1], *HIDDEN_SIZES, residuals.shape[1]))
    schedule = SCHEDULE.scaled(effort.share_of_steps)
    start = starting_parameters(network, training, 256, effort)
    parameters, curve = fit(network, start, training, validation, schedule, np.random.default_rng(effort.seed))
    gain = 1 - (network.loss(parameters, validation) / (network.loss(0 * parameters, validation) + 1e-12)) ** 0.5
    to_modes = units_mm[:, None] * block_diag(*(path.posterior.axes.T for path in paths))
    return _Hidden(network, parameters, scaling, to_modes), Learning("Forward model", curve, gain)


def _side_by_side(parts: list[Matrices]) -> Matrices:
    return Matrices(*map(np.hstack, zip(*parts, strict=True)))


def _linear(graph: Graph, natural: str, settings: str, matrices: Matrices) -> str:
    return graph.op(
        "Add", graph.op("MatMul", natural, matrices.natural), graph.op("MatMul", settings, matrices.settings)
    )


def _export(mean: Matrices, hidden_count: int, hidden: _Hidden | None) -> bytes:
    graph = Graph()
    natural, size = graph.input("natural", ["slabs", 1, len(mean.natural)]), graph.input("size", ["slabs", 1, 1])
    modes = _linear(graph, natural, graph.input("settings", ["slabs", "candidates", len(mean.settings)]), mean)
    inputs = graph.input("hidden", ["slabs", "candidates", hidden_count])
    if hidden:
        outputs = hidden.network.add_to(graph, hidden.parameters, graph.standardise(inputs, hidden.scaling))
        modes = graph.op("Add", modes, graph.op("Mul", graph.op("MatMul", outputs, hidden.to_modes), size))
    return graph.serialise(modes_mm=(modes, ["slabs", "candidates", 2 * MODES]))


def _export_draws(draws: Matrices) -> bytes:
    graph = Graph()
    natural = graph.input("natural", ["slabs", 1, len(draws.natural)])
    offsets = _linear(graph, natural, graph.input("settings", ["slabs", "candidates", len(draws.settings)]), draws)
    return graph.serialise(offsets_mm=(offsets, ["slabs", "candidates", DRAWS * 2 * MODES]))
