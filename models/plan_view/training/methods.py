"""The two ways to learn from a history: the default, and the paper's."""

from collections.abc import Callable
from dataclasses import dataclass

from platevision.core.profiles import SETTING_COLUMNS, Limits
from platevision.models.bundles import Network
from platevision.models.plan_view.details import Control, PaperControl
from platevision.models.plan_view.finishing import Finishing
from platevision.models.plan_view.paper import PaperFinishing
from platevision.models.plan_view.training import paper
from platevision.models.plan_view.training.finishing import fit_finishing
from platevision.models.plan_view.training.forward import fit_forward
from platevision.models.plan_view.training.hidden_layers import Effort, Learning
from platevision.models.plan_view.training.history import TrainingPieces, split_by_time
from platevision.models.plan_view.training.scores import Predictor

Progress = Callable[[str, float], None]  # the step's name, and the share of all work done


@dataclass(frozen=True, eq=False)
class Fitted:
    networks: dict[str, bytes]
    control: Control | PaperControl
    predictor: Predictor
    learning: list[Learning]
    believed: TrainingPieces  # the pieces that define what is familiar
    notes: list[str]
    linear_alone: Predictor | None = None


def fit_default(history: TrainingPieces, limits: Limits, effort: Effort, progress: Progress) -> Fitted:
    training, validation, _ = split_by_time(history)
    progress("Learning the finishing mill", 0)
    finishing = fit_finishing(
        training, validation, effort, lambda share: progress("Learning the finishing mill", share / 3)
    )
    # The latest pieces say most about today's mill, so the forward model learns from them too.
    progress("Learning what the settings do", 1 / 3)
    forward = fit_forward(history, effort, lambda share: progress("Learning what the settings do", (1 + share) / 3))

    notes = _unvaried_notes(forward.control, limits)
    if forward.outliers.any():
        notes.append(f"{forward.outliers.sum():,} ignored as outliers: an end fits neither the slab nor its settings.")
    return Fitted(
        networks={"finishing": finishing.onnx, "forward": forward.onnx, "posterior_draws": forward.draws_onnx},
        control=forward.control,
        predictor=Finishing(Network(finishing.onnx)),
        learning=[finishing.learning, forward.learning],
        believed=history[~forward.outliers],
        notes=notes,
        linear_alone=Finishing(Network(finishing.linear_onnx)),
    )


def fit_paper(history: TrainingPieces, trim_mm: float, effort: Effort, progress: Progress) -> Fitted:
    everything, validation, _ = split_by_time(history)
    training = paper.symmetric_enough(everything)
    progress("Training the two end networks", 0)
    ends = paper.fit_ends(
        training, validation, effort, lambda share: progress("Training the two end networks", 0.6 * share)
    )
    inverse, control = paper.fit_inverse(
        training, validation, trim_mm, effort, lambda share: progress("Training the inverse network", 0.6 + share / 15)
    )
    fitted = {**ends, "inverse": inverse}
    return Fitted(
        networks={name: onnx for name, (onnx, _) in fitted.items()},
        control=control,
        predictor=PaperFinishing([Network(onnx) for onnx, _ in ends.values()]),
        learning=[learning for _, learning in fitted.values()],
        believed=history,
        notes=[
            f"The symmetry filter kept {len(training):,} of {len(everything):,} training pieces.",
            "The paper's method has no feedback and cannot tell a gain from a loss: use it for comparison only.",
        ],
    )


def _unvaried_notes(control: Control, limits: Limits) -> list[str]:
    settings = zip(SETTING_COLUMNS, control.support.varied, limits.ranges_mm().T, strict=True)
    if fixed := [name for name, varied, (low, high) in settings if not varied and low < high]:
        return [
            f"History hardly departs from the mill's table in {', '.join(fixed)}, so it teaches nothing about them, "
            "and recommendations will leave them alone. `platevision trials` plans small trials to learn from."
        ]
    return []
