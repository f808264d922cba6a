"""Fitting the finishing model. Its linear path and hidden layers take turns, each learning what the other leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.models.networks.fitting import Schedule, fit
from platevision.models.networks.perceptron import Examples, Perceptron
from platevision.models.onnx_graphs import Graph
from platevision.models.plan_view.batches import in_parts
from platevision.models.plan_view.finishing import ENDS_AT_ONCE, FinishingInputs, finishing_inputs
from platevision.models.plan_view.shapes import HALF_FROM_MODES, HALF_LANES, MODES_FROM_HALF, centred, to_half
from platevision.models.plan_view.training.hidden_layers import Effort, Learning, starting_parameters
from platevision.models.plan_view.training.history import TrainingPieces
from platevision.models.plan_view.training.ridge import ridge
from platevision.models.scaling import Scaling

HIDDEN_SIZES = (32, 32)
TURNS = (Schedule(steps=8000, batch=16, rate=2e-2), Schedule(steps=2000, batch=16, rate=2e-3))
FULL_LENGTH_PIECES = 2000  # a shorter history gets fewer steps, and a longer one up to twice as many
OUTLIER_FACTOR = 3.0  # an end with this many times the median error counts half

_SMOOTH = MODES_FROM_HALF @ HALF_FROM_MODES
_DETAIL = np.eye(HALF_LANES) - _SMOOTH


class FittedFinishing(NamedTuple):
    """The finishing model as ONNX files, and how its training went."""

    onnx: bytes
    linear_onnx: bytes  # the linear path, fitted alone
    learning: Learning


@dataclass(frozen=True, eq=False)
class _LinearPath:
    passing: Array  # (lanes, lanes): how much of the stretched end comes through
    weights: Array
    bias: Array

    def __call__(self, inputs: FinishingInputs) -> Array:
        return np.asarray(inputs.stretched @ self.passing + inputs.whole @ self.weights + self.bias)


def fit_finishing(
    training: TrainingPieces, validation: TrainingPieces, effort: Effort, progress: Callable[[float], None]
) -> FittedFinishing:
    """Fit the finishing model. The hidden layers are kept only if they lower the error on `validation`."""
    (inputs, halves), (held_inputs, held_halves) = _examples(training), _examples(validation)
    trust = _trust(halves - inputs.stretched)
    for _ in range(3):
        alone = _fit_linear(inputs, halves, trust)
        trust = _trust(halves - alone(inputs))

    scaling = Scaling.standard(inputs.lanes[:: 1 + len(halves) // 2000])
    lanes, held_lanes = inputs.lanes, held_inputs.lanes
    for part in (*in_parts(lanes, ENDS_AT_ONCE), held_lanes):
        part[:] = scaling(part)  # all at once, in double precision, would take five times their memory
    unit_mm = 3 * float(np.median(_errors_mm(halves - alone(inputs)))) + 1e-3
    network, rng = Perceptron((lanes.shape[-1], *HIDDEN_SIZES, 1), centred=True), np.random.default_rng(effort.seed)

    def examples(lanes: Array, left_mm: Array, trust: Array) -> Examples:
        return Examples(
            lanes, (left_mm / unit_mm).astype(np.float32)[..., None], trust.astype(np.float32)[:, None, None]
        )

    def hidden_mm(lanes: Array) -> Array:
        parts = in_parts(lanes, ENDS_AT_ONCE)
        return unit_mm * centred(np.concatenate([network.predict(parameters, part)[..., 0] for part in parts]))

    # The hidden layers go first. After a linear fit, they could not undo from one lane what it did to the whole end.
    linear = _LinearPath(alone.passing, np.zeros_like(alone.weights), np.zeros_like(alone.bias))
    parameters = starting_parameters(network, examples(lanes, halves - linear(inputs), trust), 32, effort)
    held_trust, curve = _trust(held_halves - alone(held_inputs)), []
    share_of_steps = effort.share_of_steps * float(np.clip(len(training) / FULL_LENGTH_PIECES, 0.25, 2))
    for turn, schedule in enumerate(TURNS):
        fitted = examples(lanes, halves - linear(inputs), trust)
        held = examples(held_lanes, held_halves - linear(held_inputs), held_trust)
        parameters, checks = fit(network, parameters, fitted, held, schedule.scaled(share_of_steps), rng)
        curve += checks
        left_mm = halves - hidden_mm(lanes)
        linear = _fit_linear(inputs, left_mm, trust)
        trust = _trust(left_mm - linear(inputs))
        progress((turn + 1) / len(TURNS))

    with_hidden_mm = held_trust @ _errors_mm(held_halves - linear(held_inputs) - hidden_mm(held_lanes))
    without_mm = held_trust @ _errors_mm(held_halves - alone(held_inputs))
    learning = Learning("Finishing model", curve, float(1 - with_hidden_mm / (without_mm + 1e-12)))

    def add_hidden(graph: Graph, lanes: str) -> str:
        outputs = network.add_to(graph, parameters, graph.standardise(lanes, scaling))
        return graph.op("Mul", graph.op("Squeeze", outputs, np.array([2])), np.array(unit_mm))

    linear_onnx = _export(inputs, alone, None)
    onnx = _export(inputs, linear, add_hidden) if learning.used else linear_onnx
    return FittedFinishing(onnx, linear_onnx, learning)


def _examples(history: TrainingPieces) -> tuple[FinishingInputs, Array]:
    halves = to_half(history.finished_mm).reshape(-1, HALF_LANES)
    return finishing_inputs(history.batch, history.intermediate_mm), halves


def _errors_mm(residuals_mm: Array) -> Array:
    return np.asarray(residuals_mm.std(axis=1))


def _trust(residuals_mm: Array) -> Array:
    """A weight for each end: near 1, but near 0 for a contour that is wrong or another piece's."""
    errors_mm = _errors_mm(residuals_mm)
    return np.asarray(1 / (1 + (errors_mm / (OUTLIER_FACTOR * np.median(errors_mm) + 1e-3)) ** 4))


def _fit_linear(inputs: FinishingInputs, halves: Array, trust: Array) -> _LinearPath:
    # Fine detail is part real shape and part camera noise; one gain says how much of it reaches the finished end.
    detail = inputs.stretched @ _DETAIL
    gain = trust @ (detail * halves).sum(axis=1) / (trust @ (detail**2).sum(axis=1) + 1e-9)
    passing = _SMOOTH + np.clip(gain, 0, 1) * _DETAIL
    return _LinearPath(passing, *ridge(inputs.whole, halves - inputs.stretched @ passing, trust))


def _export(inputs: FinishingInputs, linear: _LinearPath, add_hidden: Callable[[Graph, str], str] | None) -> bytes:
    graph = Graph()
    stretched, whole, lanes = (graph.input(name, ["ends", *each.shape[1:]]) for name, each in inputs._asdict().items())
    half = graph.op(
        "Add", graph.op("MatMul", stretched, linear.passing), graph.affine(whole, linear.weights, linear.bias)
    )
    if add_hidden:
        half = graph.op("Add", half, add_hidden(graph, lanes))
    return graph.serialise(half_mm=(half, ["ends", HALF_LANES]))
