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
LEAST_GAIN = 0.04  # the validation pieces also choose the checkpoint and the shares, so a small gain may be chance
RARE_SHARE = 0.05  # of the pieces, at each end of an input's range


def fit_leftover(estimated: Estimated, effort: Effort) -> tuple[bytes, Learning] | None:
    """The network's ONNX file and how its training went; None if the history is too short for one."""
    rows = LEARNING_PIECES + np.flatnonzero(~estimated.outliers[LEARNING_PIECES:])
    if len(rows) < LEAST_PIECES:
        return None
    batch, residuals = Batch.of(estimated.pieces)[rows], estimated.residuals[rows].reshape(len(rows), -1)
    inputs = leftover_inputs(batch, batch.settings[:, None])[:, 0]
    # The network has no uncertainty to hold the search back, so beyond the usual inputs its answer stays as it is.
    low, high = np.quantile(inputs, [RARE_SHARE, 1 - RARE_SHARE], axis=0)
    scaling = Scaling.standard(inputs := inputs.clip(low, high))
    spreads_mm = np.maximum(1.5 * np.median(np.abs(residuals), axis=0), LEAST_SPREAD_MM)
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
    given = graph.input("inputs", ["slabs", "candidates", inputs.shape[1]])
    scaled = graph.standardise(graph.op("Min", graph.op("Max", given, low), high), scaling)
    modes = graph.op("Mul", network.add_to(graph, parameters, scaled), shares * spreads_mm)
    onnx = graph.serialise(modes_mm=(modes, ["slabs", "candidates", 2 * MODES]))
    return onnx, Learning("Leftover network", curve, gain, LEAST_GAIN)
