"""The adviser that asks a plan-view model, giving it the latest rolled pieces as feedback."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from math import inf

import numpy as np

from platevision.core.pieces import Piece
from platevision.core.profiles import Limits
from platevision.core.records.ends import Calibrations
from platevision.core.records.pieces import Forecast, ForecastEnd, PieceRecord
from platevision.core.records.setups import Advice, AdviceContext
from platevision.models.plan_view.answers import PredictedEnd
from platevision.models.plan_view.feedback import RECENT_PIECES
from platevision.models.plan_view.model import PlanViewModel

CLOCKS_AGREE_WITHIN_S = 1800.0  # this computer's, and the one that dated a model's history

log = logging.getLogger(__name__)


class ModelAdviser:
    """An Adviser. `model` gives the one to ask just now; the recent pieces outlast a change of model."""

    def __init__(self, model: Callable[[], PlanViewModel | None]) -> None:
        self._model = model
        # However old they are: their times tell the model how far to trust them.
        self._recent: dict[int, tuple[float, PieceRecord, Piece]] = {}  # by row: when roughed, its record, the piece

    def observe(self, record: PieceRecord) -> None:
        piece, roughing, setup = record.as_piece(), record.last_pass("roughing"), record.broadsiding.setup
        if piece is None or roughing is None:
            self._recent.pop(record.id, None)
        elif record.id not in self._recent or self._recent[record.id][1].ends != record.ends:
            # The model keeps its work for each Piece object, so an unchanged piece stays the same object.
            piece = replace(piece, time_s=roughing.bite_s + (setup.context.skipped_s if setup else 0.0))
            self._recent[record.id] = (roughing.bite_s, record, piece)
            in_rolling_order = sorted(self._recent.items(), key=lambda item: item[1][0])
            self._recent = dict(in_rolling_order[-2 * RECENT_PIECES :])  # spares, for pieces that are taken back

    def missing_in_a_row(self, records: Iterable[PieceRecord]) -> int:
        """How many of these have been rolled since the last one that gave feedback."""
        latest = max(self._recent, default=0)
        return sum(record.id > latest and record.is_past_setup and not record.rejected for record in records)

    def recent(self, in_use: Calibrations) -> list[Piece]:
        """The latest pieces that a model may learn from, in rolling order."""
        return [
            replace(piece, calibration_replaced=True) if record.has_replaced_calibration(in_use) else piece
            for _, record, piece in self._recent.values()
        ]

    def advise(self, slab: Piece, limits: Limits, steady_s: float, context: AdviceContext) -> Advice | None:
        if (model := self._model()) is None:
            return None
        history_age_s = model.history_age_s(context.issued_at + context.lag_s)
        if history_age_s < -CLOCKS_AGREE_WITHIN_S:  # a history cannot end in the future, so its age is unknown
            history_age_s = inf
        slab = replace(slab, time_s=steady_s + context.skipped_s)
        try:
            (answer,) = model.recommend([slab], self.recent(context.calibrations), limits, history_age_s)
            np.asarray_chkfinite([*answer.settings.as_array(), answer.expected_saving_mm2])  # JSON cannot keep a NaN
        except Exception:  # whatever is wrong with the model, the mill is owed an answer
            log.exception("model %s failed on slab %s", model.bundle_id, slab.piece_id)
            return Advice(None, "the model failed on this slab; see the log")
        return Advice(None if answer.declined else answer.settings, answer.reason, float(answer.expected_saving_mm2))

    def forecast(self, piece: Piece) -> Forecast | None:
        if (model := self._model()) is None:
            return None
        try:
            (answer,) = model.predict([piece])
            return Forecast(model.bundle_id, _rounded(answer.head), _rounded(answer.tail), answer.unfamiliar)
        except Exception:
            log.exception("model %s failed on piece %s", model.bundle_id, piece.piece_id)
            return None


def _rounded(end: PredictedEnd) -> ForecastEnd:
    contours_mm = np.asarray_chkfinite([end.contour_mm, end.low_mm, end.high_mm], float)
    contour_mm, low_mm, high_mm = contours_mm.round(2).tolist()
    return ForecastEnd(contour_mm, low_mm, high_mm, round(end.area_mm2))
