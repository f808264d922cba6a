"""Simpler finishing models, fitted and scored on the same pieces, to show what each part of ours gains."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANES, symmetric
from platevision.models.bundles import Network
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.details import Method
from platevision.models.plan_view.finishing import Finishing
from platevision.models.plan_view.paper import PaperFinishing, end_inputs
from platevision.models.plan_view.training.finishing import fit_finishing
from platevision.models.plan_view.training.hidden_layers import Effort
from platevision.models.plan_view.training.history import Split, TrainingPieces
from platevision.models.plan_view.training.methods import Fitted
from platevision.models.plan_view.training.paper import fit_ends
from platevision.models.plan_view.training.ridge import ridge
from platevision.models.plan_view.training.scores import Predictor, accuracy
from platevision.models.scaling import Scaling

THIS_MODEL, WITHOUT_BWO, LINEAR_ALONE = "This model", "The same, started without BWO", "Its linear path alone"
ELM_UNITS = 256
MOST_PIECES = 5000  # ridge and the ELM gain nothing from more

Features = Callable[[Batch, Array], Array]  # of one end's intermediate contours


def compare(fitted: Fitted, split: Split, method: Method, effort: Effort, slow: bool) -> dict[str, dict[str, float]]:
    """Each model's accuracy on the test pieces. The `slow` ones are networks that must be trained for it."""
    training, validation, _, test = split
    without_bwo = replace(effort, whales=False)
    baselines: dict[str, Predictor] = {THIS_MODEL: fitted.predictor}
    if slow and method == "default":
        baselines[WITHOUT_BWO] = Finishing(Network(fit_finishing(training, validation, without_bwo, _quietly).onnx))
    if fitted.linear_alone:
        baselines[LINEAR_ALONE] = fitted.linear_alone
    if slow:
        ends = fit_ends(training, validation, without_bwo, _quietly).values()
        baselines["Plain DNN, 103-128-256-101"] = PaperFinishing([Network(onnx) for onnx, _ in ends])
    latest = training[-MOST_PIECES:]
    baselines["Extreme learning machine"] = _ridge_on(_random_layer(latest, effort.seed), latest)
    baselines["Ridge on the stretched contour"] = _ridge_on(_stretched_inputs, latest)
    baselines["Scaling by the thickness ratio"] = lambda batch, ends_mm: batch.stretched(symmetric(ends_mm))
    return {name: accuracy(predictor, test) for name, predictor in baselines.items()}


def _quietly(share_done: float) -> None:
    """Baselines report no progress."""


def _stretched_inputs(batch: Batch, intermediate_mm: Array) -> Array:
    return np.column_stack([end_inputs(batch, intermediate_mm * batch.stretch[:, None]), batch.stretch])


def _random_layer(training: TrainingPieces, seed: int) -> Features:
    scaling = Scaling.standard(end_inputs(training.batch, training.intermediate_mm[:, 0]))
    rng = np.random.default_rng(seed)
    # The two thicknesses get as much say as the 101 points together.
    spreads = np.r_[np.full(LANES, 0.5 / np.sqrt(LANES)), 0.35, 0.35][:, None]
    weights, bias = spreads * rng.standard_normal((LANES + 2, ELM_UNITS)), rng.standard_normal(ELM_UNITS)
    return lambda batch, intermediate_mm: np.tanh(scaling(end_inputs(batch, intermediate_mm)) @ weights + bias)


def _ridge_on(features: Features, training: TrainingPieces) -> Predictor:
    fits = [
        ridge(features(training.batch, training.intermediate_mm[:, end]), symmetric(training.finished_mm[:, end]))
        for end in range(2)
    ]

    def predict(batch: Batch, intermediate_mm: Array) -> Array:
        ends = [features(batch, intermediate_mm[:, end]) @ weights + bias for end, (weights, bias) in enumerate(fits)]
        return symmetric(np.stack(ends, axis=1))

    return predict
