"""Fitting the network for what the estimator leaves over: the part of its residuals that slab and settings explain."""

import numpy as np

from platevision.models.networks.fitting import Schedule, fit
from platevision.models.networks.perceptron import Examples, Perceptron
from platevision.models.onnx_graphs import Graph
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator.leftover import leftover_inputs
from platevision.models.plan_view.shapes import MODES
from platevision.models.plan_view.training.estimating import Estimated
from platevision.models.plan_view.training.hidden_layers import Effort, Learning, starting_parameters
from platevision.models.scaling import Scaling

HIDDEN_SIZES = (48, 48)
SCHEDULE = Schedule(steps=1500, batch=128, rate=6e-3, dropout=0.2)
LEARNING_PIECES = 100  # the estimator's first residuals are of its own ignorance
LEAST_PIECES = 200
VALIDATION_SHARE = 0.25  # the latest, so that no batch of like slabs lies on both sides
LEAST_SPREAD_MM = 0.5
MOST_SPREADS = 4.0


def fit_leftover(estimated: Estimated, effort: Effort) -> tuple[bytes, Learning] | None:
    """The network's ONNX file and how its training went; None if the history is too short for one."""
    rows = LEARNING_PIECES + np.flatnonzero(~estimated.outliers[LEARNING_PIECES:])
    if len(rows) < LEAST_PIECES:
        return None
    batch, residuals = Batch.of(estimated.pieces)[rows], estimated.residuals[rows].reshape(len(rows), -1)
    inputs = leftover_inputs(batch, batch.settings[:, None])[:, 0]
    scaling, spreads_mm = (
        Scaling.standard(inputs),
        np.maximum(1.5 * np.median(np.abs(residuals), axis=0), LEAST_SPREAD_MM),
    )
    targets = (residuals / spreads_mm).clip(-MOST_SPREADS, MOST_SPREADS).astype(np.float32)
    everything, held = Examples(scaling(inputs), targets, np.ones_like(targets)), round(VALIDATION_SHARE * len(rows))
    training, validation = everything.take(slice(-held)), everything.take(slice(-held, None))
    network, rng = Perceptron((inputs.shape[1], *HIDDEN_SIZES, 2 * MODES)), np.random.default_rng(effort.seed)
    start = starting_parameters(network, training, 256, effort)
    parameters, curve = fit(network, start, training, validation, SCHEDULE.scaled(effort.share_of_steps), rng)
    # Each output counts only as far as it holds on the later pieces, less a standard error.
    outputs = network.predict(parameters, validation.inputs)
    squares = (outputs**2).sum(axis=0) + 1e-9
    shares = ((outputs * validation.targets).sum(axis=0) / squares - squares**-0.5).clip(0, 1)
    gain = 1 - float(
        np.linalg.norm(validation.targets - shares * outputs) / (np.linalg.norm(validation.targets) + 1e-9)
    )
    graph = Graph()
    scaled = graph.standardise(graph.input("inputs", ["slabs", "candidates", inputs.shape[1]]), scaling)
    modes = graph.op("Mul", network.add_to(graph, parameters, scaled), shares * spreads_mm)
    return graph.serialise(modes_mm=(modes, ["slabs", "candidates", 2 * MODES])), Learning(
        "Leftover network", curve, gain
    )
