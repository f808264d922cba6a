"""From predicted contours to predictions with intervals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import irregular_area_mm2, usable_width_mm
from platevision.core.pieces import UNADVISED_ROUTES, Piece
from platevision.models.plan_view.answers import PredictedEnd, PredictedPlate, PredictedWidths
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.details import Intervals
from platevision.models.plan_view.estimator.posterior import Posterior, widening_mm
from platevision.models.plan_view.estimator.responses import finishing_responses, widening_responses
from platevision.models.plan_view.finishing import error_causes
from platevision.models.plan_view.plausibility import impossible_widths
from platevision.models.plan_view.shapes import (
    HALF_FROM_MODES,
    MAX_CROP_MM,
    from_tail_to_head,
    stacked,
    to_contour,
    to_half,
    width_halves,
)

POSSIBLE_SIZES = (1e-3, 1e6)  # of any length in mm, or ratio
LEAST_FINISHED_PIECES = 5
# The reach of the estimator's own intervals, in RMS errors of an end. The shear line's error adds to every lane's.
# On the simulator, these hold about 90% of points and of areas over the first 150 pieces.
CONTOUR_REACH, AREA_REACH = 3.0, 2.4


def is_predictable(piece: Piece) -> bool:
    """Whether the piece has possible sizes and both intermediate contours."""
    return _has_possible_sizes(piece) and bool(np.ptp(stacked([piece.intermediate])) <= MAX_CROP_MM)


def _has_possible_sizes(piece: Piece) -> bool:
    sizes = [*vars(piece.slab).values(), piece.mid_thickness_mm or 0]
    return all(POSSIBLE_SIZES[0] < size < POSSIBLE_SIZES[1] for size in sizes)


def predicted_ends(batch: Batch, contours_mm: Array, intervals: Intervals, trims_mm: float | Array) -> list[Array]:
    """The fields of PredictedEnd, in order, each for all pieces and both ends. `trims_mm` placed their lanes."""
    trim_mm = np.reshape(trims_mm, (-1, 1))
    errors_mm = error_causes(batch, contours_mm) @ intervals.error_terms
    reach_mm, width_mm = intervals.contour_multiple * errors_mm[..., None], batch.plate_width_mm[:, None]
    areas_mm2 = irregular_area_mm2(contours_mm, width_mm, trim_mm)
    reach_mm2 = intervals.area_multiple * errors_mm * usable_width_mm(width_mm, trim_mm)
    contours = [contours_mm, np.maximum(contours_mm - reach_mm, 0), contours_mm + reach_mm]
    return [*contours, areas_mm2, np.maximum(areas_mm2 - reach_mm2, 0), areas_mm2 + reach_mm2]


def predicted_plates(pieces: Sequence[Piece], ends: list[Array], unfamiliar: Sequence[str]) -> list[PredictedPlate]:
    """One prediction for each piece, from the arrays of `predicted_ends`. One that is not broadsided is flagged."""

    def end(row: int, end: int) -> PredictedEnd:
        return PredictedEnd(*(each[row, end] for each in ends[:3]), *(float(each[row, end]) for each in ends[3:]))

    flags = [UNADVISED_ROUTES.get(piece.route, reason) for piece, reason in zip(pieces, unfamiliar, strict=True)]
    return [PredictedPlate(each.piece_id, end(row, 0), end(row, 1), flags[row]) for row, each in enumerate(pieces)]


def finished_by_estimator(posterior: Posterior, batch: Batch, intermediate_mm: Array) -> tuple[Array, Array]:
    """The finished symmetric contours, (pieces, 2, 101), with no network; and each piece's RMS error in mm."""
    stretched_mm = batch.stretched(to_half(intermediate_mm))
    responses, weights = finishing_responses(batch, stretched_mm), posterior.prior.finishing_weights
    added_mm = np.einsum("s,psem->pem", posterior.mean[weights], responses) @ HALF_FROM_MODES
    covariance = posterior.covariance[weights[:, None], weights]
    variances = np.einsum("psem,st,ptem->p", responses, covariance, responses, optimize=True) / 2
    return to_contour(stretched_mm + added_mm), np.sqrt(variances + posterior.finishing_variances.sum())


def predict_by_estimator(posterior: Posterior, piece: Piece) -> PredictedPlate:
    """The prediction that serves until the first networks have been trained."""
    batch, conventions = Batch.of([piece]), posterior.conventions
    contours_mm, errors_mm = finished_by_estimator(posterior, batch, stacked([conventions.adopted(piece).intermediate]))
    intervals = Intervals(error_terms=[errors_mm[0], 0, 0], contour_multiple=CONTOUR_REACH, area_multiple=AREA_REACH)
    too_few = f"only {posterior.finished_pieces} finished plates have been measured"
    unfamiliar = too_few if posterior.finished_pieces < LEAST_FINISHED_PIECES else ""
    ends = predicted_ends(
        batch, conventions.on_own_lanes([piece], contours_mm), intervals, conventions.trims_mm([piece])
    )
    return predicted_plates([piece], ends, [unfamiliar])[0]


def predicted_widths(posterior: Posterior, pieces: Sequence[Piece]) -> list[PredictedWidths | None]:
    """Each piece's finished widths, by the sides' posterior. None without usable intermediate ones, or too soon."""
    is_known = posterior.finished_pieces >= LEAST_FINISHED_PIECES
    usable = [
        piece
        for piece in pieces
        if is_known and piece.mid_widths_mm is not None and piece.route == "broadsided"
        if _has_possible_sizes(piece) and not impossible_widths(replace(piece, widths_mm=None))
    ]
    if not usable:
        return [None] * len(pieces)
    roughed_mm = width_halves(piece.mid_widths_mm for piece in usable)
    added_mm, reach_mm = widening_mm(posterior, widening_responses(Batch.of(usable), roughed_mm))
    rows = zip(usable, from_tail_to_head(roughed_mm + added_mm), from_tail_to_head(reach_mm), strict=True)
    found = {piece: PredictedWidths(widths, widths - reach, widths + reach) for piece, widths, reach in rows}
    return list(map(found.get, pieces))
