"""The two ways to learn from a history: the default, and the paper's."""

from collections.abc import Callable
from dataclasses import dataclass

from platevision.models.bundles import Network
from platevision.models.plan_view.finishing import Finishing
from platevision.models.plan_view.paper import PaperFinishing
from platevision.models.plan_view.training import paper
from platevision.models.plan_view.training.estimating import Estimated, estimate
from platevision.models.plan_view.training.finishing import fit_finishing
from platevision.models.plan_view.training.hidden_layers import Effort, Learning
from platevision.models.plan_view.training.history import TrainingPieces, split_by_time
from platevision.models.plan_view.training.leftover import fit_leftover
from platevision.models.plan_view.training.scores import Predictor, count_wild

Progress = Callable[[str, float], None]  # the step's name, and the share of all work done


LEAST_KNOWN_GAIN = 0.15  # a standard deviation above this, as a share of constant volume, is worth a note


@dataclass(frozen=True, eq=False)
class Fitted:
    """What either method has learned."""

    networks: dict[str, bytes]
    predictor: Predictor
    learning: list[Learning]
    believed: TrainingPieces  # the pieces that define what is familiar
    notes: list[str]
    linear_alone: Predictor | None = None
    estimated: Estimated | None = None  # of the default method
    asked_areas_mm2: tuple[float, float] | None = None  # of the paper's


def fit_default(history: TrainingPieces, effort: Effort, progress: Progress) -> Fitted:
    """The finishing network, the estimator, and a network for what that leaves over."""
    split, steps = split_by_time(history), ("Learning the finishing mill", "Learning what the settings do")
    progress(steps[0], 0)
    finishing = fit_finishing(split.training, split.validation, effort, lambda share: progress(steps[0], 0.4 * share))
    estimated = estimate(
        list(history.pieces), history.conventions, len(split.test), lambda share: progress(steps[1], 0.4 + 0.4 * share)
    )
    networks, learning, notes = {"finishing": finishing.onnx}, [finishing.learning], []
    if leftover := fit_leftover(estimated, effort):
        networks |= {"leftover": leftover[0]} if leftover[1].used else {}
        learning.append(leftover[1])
    if estimated.scores["gain_std"] > LEAST_KNOWN_GAIN:
        notes.append(
            "History says little of what the settings do, so advice rests on constant volume and takes short steps. "
            "A service that learns finds out the rest by itself; otherwise `platevision trials` plans small trials."
        )
    predictor, linear_alone = (Finishing(Network(onnx)) for onnx in (finishing.onnx, finishing.linear_onnx))
    if outliers := int(estimated.outliers.sum()):
        notes.append(f"{outliers:,} ignored as outliers: an end fits neither the slab nor its settings.")
    if outliers := count_wild(predictor, split.training[-len(estimated.outliers) :]):
        notes.append(
            f"{outliers:,} given little weight as outliers: a finished end does not follow its intermediate one."
        )
    believed = history[estimated.believed(len(history))]
    return Fitted(networks, predictor, learning, believed, notes, linear_alone, estimated)


def fit_paper(history: TrainingPieces, effort: Effort, progress: Progress) -> Fitted:
    """The paper's two end networks and its inverse network."""
    everything, validation, *_ = split_by_time(history)
    training = paper.symmetric_enough(everything)
    progress("Training the two end networks", 0)
    ends = paper.fit_ends(
        training, validation, effort, lambda share: progress("Training the two end networks", 0.6 * share)
    )
    inverse, asked_areas_mm2 = paper.fit_inverse(
        training, validation, effort, lambda share: progress("Training the inverse network", 0.6 + share / 15)
    )
    fitted = {**ends, "inverse": inverse}
    return Fitted(
        networks={name: onnx for name, (onnx, _) in fitted.items()},
        asked_areas_mm2=asked_areas_mm2,
        predictor=PaperFinishing([Network(onnx) for onnx, _ in ends.values()]),
        learning=[learning for _, learning in fitted.values()],
        believed=history,
        notes=[
            f"The symmetry filter kept {len(training):,} of {len(everything):,} training pieces.",
            "The paper's method has no feedback and cannot tell a gain from a loss: use it for comparison only.",
        ],
    )
