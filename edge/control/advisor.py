"""Asks the plan-view model, giving it the latest rolled pieces as feedback."""

import logging
from collections.abc import Iterable

import numpy as np

from platevision.core.limits import Limits
from platevision.core.pieces import Piece
from platevision.edge.control.records import Advice, Forecast, ForecastEnd, PieceRecord
from platevision.models.plan_view.answers import PredictedEnd
from platevision.models.plan_view.feedback import RECENT_PIECES
from platevision.models.plan_view.model import PlanViewModel

FEEDBACK_AGE_S = 4 * 3600.0  # after a longer pause, the rolls and the furnace are not what they were

log = logging.getLogger(__name__)


class Feedback:
    """The latest pieces that a model may learn from."""

    def __init__(self) -> None:
        self._pieces: dict[int, tuple[float, list[int], Piece]] = {}  # by row: when roughed, its ends' ids, the piece

    def note(self, record: PieceRecord) -> None:
        piece, roughing = record.as_piece(), record.last_pass("roughing")
        end_ids = [end.id for end in record.ends]
        if piece is None or roughing is None:
            self._pieces.pop(record.id, None)
        elif record.id not in self._pieces or self._pieces[record.id][1] != end_ids:
            # The model keeps its work for each Piece object, so an unchanged piece stays the same object.
            self._pieces[record.id] = (roughing.bite_s, end_ids, piece)
            in_rolling_order = sorted(self._pieces.items(), key=lambda item: item[1][0])
            self._pieces = dict(in_rolling_order[-2 * RECENT_PIECES :])  # spares, for pieces that are taken back

    def missing_in_a_row(self, records: Iterable[PieceRecord]) -> int:
        """How many of these have been rolled since the last one that gave feedback."""
        latest = max(self._pieces, default=0)
        return sum(record.id > latest and record.is_past_setup and not record.rejected for record in records)

    def recent(self, now_s: float) -> list[Piece]:
        return [piece for roughed_s, _, piece in self._pieces.values() if now_s - roughed_s < FEEDBACK_AGE_S]


def advise(model: PlanViewModel, piece: Piece, recent: list[Piece], limits: Limits) -> Advice:
    try:
        (answer,) = model.recommend([piece], recent, limits)
        np.asarray_chkfinite([*answer.settings.as_array(), answer.expected_saving_mm2])  # JSON cannot keep a NaN
    except Exception:  # whatever is wrong with the model, the mill is owed an answer
        log.exception("model %s failed on slab %s", model.bundle_id, piece.piece_id)
        return Advice(None, "the model failed on this slab; see the log")
    return Advice(None if answer.declined else answer.settings, answer.reason, float(answer.expected_saving_mm2))


def forecast(model: PlanViewModel, piece: Piece) -> Forecast | None:
    try:
        (answer,) = model.predict([piece])
        return Forecast(model.bundle_id, _plain(answer.head), _plain(answer.tail), answer.unfamiliar)
    except Exception:
        log.exception("model %s failed on piece %s", model.bundle_id, piece.piece_id)
        return None


def _plain(end: PredictedEnd) -> ForecastEnd:
    contours_mm = np.asarray_chkfinite([end.contour_mm, end.low_mm, end.high_mm], float)
    contour_mm, low_mm, high_mm = contours_mm.round(2).tolist()
    return ForecastEnd(contour_mm, low_mm, high_mm, round(end.area_mm2))
