"""Learning the sides and the sizing profile from a history. The estimator does it alone, with no network."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from platevision.core.pieces import Piece
from platevision.core.profiles import Limits, PassLimits
from platevision.models.plan_view.answers import PredictedWidths
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.details import SIZING_SCORES, SizingDetails
from platevision.models.plan_view.familiarity import least_settings_mm, ranges_of
from platevision.models.plan_view.plausibility import (
    impossibilities,
    impossible_order,
    impossible_profile,
    impossible_widths,
)
from platevision.models.plan_view.predictions import predicted_widths
from platevision.models.plan_view.training.estimating import MOST_SCORED_PIECES, Estimated, estimate
from platevision.models.plan_view.training.history import LEAST_PIECES, MAX_VOLUME_ERROR, count_held_out, last_rows

MOST_PIECES_SINCE = 100  # the last one that showed the sides


class FittedSides(NamedTuple):
    """What has been learned of the sides."""

    estimated: Estimated
    details: SizingDetails
    scores: dict[str, float]  # under the names that a bundle gives them
    test: Sequence[Piece]  # the latest pieces
    predicted: list[tuple[Piece, PredictedWidths]]  # those of them that both cameras saw, predicted beforehand


def fit_sides(
    pieces: Sequence[Piece], limits: PassLimits, conventions: Conventions, progress: Callable[[float], None]
) -> tuple[FittedSides | None, list[str]]:
    """Run the estimator over the widths of `pieces`, oldest first, unless they are too few or too old. And notes."""
    conventions = conventions._replace(profiled_pass="sizing")
    kept = [conventions.adopted(each) for each in pieces if each.route == "broadsided"]
    kept = [each for row, (each, last) in enumerate(zip(kept, last_rows(kept), strict=True)) if row == last]
    with np.errstate(all="ignore"):
        strange = impossibilities(Batch.of(kept), limits["broadsiding"])
    causes = [_objection_to(piece, limits["sizing"], bool(each)) for piece, each in zip(kept, strange, strict=True)]
    notes = [f"{count:,} left out for the sides: {cause}." for cause, count in Counter(filter(None, causes)).items()]
    usable = [piece for piece, cause in zip(kept, causes, strict=True) if not cause]
    if len(usable) < LEAST_PIECES:
        return None, [*notes, f"The sides need {LEAST_PIECES} usable pieces, but there are {len(usable)}."]
    if all(causes[-MOST_PIECES_SINCE:]):
        return None, [
            *notes,
            f"None of the latest {MOST_PIECES_SINCE} pieces shows the sides, so they may have changed.",
        ]
    test = usable[-min(count_held_out(len(usable)), MOST_SCORED_PIECES) :]
    estimated = estimate(usable, conventions, len(test), progress)
    if outliers := int(estimated.outliers.sum()):
        notes.append(f"{outliers:,} ignored as outliers: the widths fit neither the slab nor its settings.")
    believed = Batch.of(usable, "sizing")[estimated.believed(len(usable))]
    details = SizingDetails(
        pieces=len(usable),
        ranges=ranges_of(believed.slab_and_setting_columns()),
        least_settings_mm=least_settings_mm(believed),
        fault=estimated.fault,
    )
    pairs = zip(test, predicted_widths(estimated.before_test, test), strict=True)
    predicted = [(piece, widths) for piece, widths in pairs if widths and piece.widths_mm is not None]
    scores = {SIZING_SCORES + name: score for name, score in (estimated.scores | _width_scores(predicted)).items()}
    return FittedSides(estimated, details, scores, test, predicted), notes


def _objection_to(piece: Piece, limits: Limits, is_strange: bool) -> str:
    """Why its widths cannot teach. `is_strange` says whether its sizes or broadsiding settings are impossible."""
    if not any(piece.views("sizing")):
        return "no widths"
    if "sizing" not in piece.profiles:
        return "a sizing setting is missing"
    if piece.calibration_replaced:
        return "measured under a calibration that was later replaced"
    is_strange = is_strange or abs(piece.slab.volume_ratio - 1) > MAX_VOLUME_ERROR
    if is_strange or impossible_profile(piece, limits) or impossible_order(piece):
        return "a size or setting is missing or impossible"
    return "the widths or Mid_thk are impossible for the plate" if impossible_widths(piece) else ""


def _width_scores(predicted: list[tuple[Piece, PredictedWidths]]) -> dict[str, float]:
    """The mean error of the finished widths in mm, and the share of them within their intervals."""
    if not predicted:
        return {}
    rows = [(piece.widths_mm, each.widths_mm, each.low_mm, each.high_mm) for piece, each in predicted]
    truth_mm, widths_mm, low_mm, high_mm = np.array(rows).swapaxes(0, 1)
    is_covered = (low_mm <= truth_mm) & (truth_mm <= high_mm)
    return {"mae_mm": float(np.abs(widths_mm - truth_mm).mean()), "coverage": float(is_covered.mean())}
