"""The adviser that gives the service's records to the Controller, and asks it and the active model."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Order, Piece
from platevision.core.profiles import PROFILED_PASSES, PassLimits, ProfiledPass, ThicknessProfile
from platevision.core.records.ends import EndRecord, PassEvent
from platevision.core.records.pieces import Forecast, ForecastEnd, ForecastWidths, PieceRecord
from platevision.core.records.setups import Advice, AdviceContext
from platevision.models.plan_view.answers import PredictedEnd, PredictedWidths
from platevision.models.plan_view.controller import Controller
from platevision.models.plan_view.estimator.window import KEPT_PIECES, Sighted
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.recommending import Grounds

NO_BUNDLE = "constant-volume"  # the model's name while the controller learns from nothing
CLOCKS_AGREE_WITHIN_S = 1800.0  # this computer's, and the one that dated a model's history

log = logging.getLogger(__name__)


class Knowledge(NamedTuple):
    """What the controller knows at one moment. Nothing in it changes afterwards, so another thread may read it."""

    grounds: dict[ProfiledPass, Grounds]
    advises: bool  # whether advice comes from these; not if nothing advises, or the paper's method does


class _Lesson(NamedTuple):
    """What the controller was told of a piece. It is told again whenever any of this changes."""

    taught: list[ProfiledPass]
    ends: tuple[EndRecord, ...]  # with the whole plates, and so the widths
    passes: tuple[PassEvent, ...]
    order: Order
    own_and_applied: list[tuple[ThicknessProfile | None, ThicknessProfile | None]]

    @classmethod
    def of(cls, record: PieceRecord) -> "_Lesson":
        settings = [(profile.own, profile.applied) for profile in map(record.profile, PROFILED_PASSES)]
        return cls(list(filter(record.teaches, PROFILED_PASSES)), record.ends, record.passes, record.order, settings)


class ModelAdviser:
    """An Adviser. `model` gives the bundle to use just now, if there is one."""

    def __init__(self, controller: Controller, model: Callable[[], PlanViewModel | None]) -> None:
        self.controller, self._model = controller, model
        self.changes = 0  # rises whenever the controller has something new to store
        self._learned: dict[int, _Lesson] = {}  # from the latest records that gave feedback, by row
        # For each pass that has a fault, when a slab was first advised after the fault had been found.
        self._first_at_fault_s: dict[ProfiledPass, float] = {}
        controller.resume(model())

    @property
    def trusted_from_s(self) -> dict[ProfiledPass, float]:
        """For each pass that has a fault, the time before which its sets are withdrawn. Later ones are small trials."""
        return {name: self._first_at_fault_s.get(name, inf) for name in self.controller.faults}

    def knowledge(self, is_learning: bool) -> Knowledge:
        model = self._model()
        return Knowledge(self.controller.grounds(is_learning), model.paper is None if model else is_learning)

    def observe(self, record: PieceRecord) -> None:
        piece, known = record.as_evidence(), self._learned.pop(record.id, None)
        first, finishing = record.first_view(), record.last_pass("finishing")
        sighted = None
        if piece and first:
            time_s = first.bite_s + max((setup.context.skipped_s for setup in record.setups.values()), default=0.0)
            measured_with = calibration_names((end.camera, end.calibration) for end in record.ends)
            piece = replace(piece, time_s=time_s, calibration="+".join(measured_with))
            # A piece's second view must follow its first, even where Level 2 dated the passes otherwise.
            second_s = max(finishing.bite_s, first.bite_s + 1e-3) if finishing and first != finishing else inf
            sighted = Sighted(piece, first.bite_s, second_s)
            self._learned[record.id] = _Lesson.of(record)
            self._learned = dict(sorted(self._learned.items())[-KEPT_PIECES:])
        if sighted and known and known == self._learned.get(record.id):
            return
        try:
            self.controller.learn(str(record.id), sighted)
        except Exception:  # one strange piece must not stop the answers for every other
            log.exception("piece %s could not be learned from", record.piece_id)
            self.controller.learn(str(record.id), None)
        self.changes += bool(sighted or known)

    def without_feedback(self, records: Iterable[PieceRecord], profiled_pass: ProfiledPass) -> list[PieceRecord]:
        """Those of these that were announced as broadsided, and rolled since the last one that taught this pass."""
        latest = max((row for row, lesson in self._learned.items() if profiled_pass in lesson.taught), default=0)
        later = (record for record in records if record.id > latest and record.is_past_setup)
        return [record for record in later if not record.rejected and record.announced_route == "broadsided"]

    def take_up_model(self, steady_s: float, context: AdviceContext) -> None:
        """Follow a change of model or calibration. It happens at a slab request, which the history records."""
        model, basis = self._model(), self.controller.basis
        age_s = model.history_age_s(context.issued_at + context.lag_s) if model else inf
        if age_s < -CLOCKS_AGREE_WITHIN_S:  # a history cannot end in the future, so its age is unknown
            age_s = inf
        self.controller.use(
            model, steady_s + context.skipped_s - age_s, calibration_names(context.calibrations.items())
        )
        self.changes += self.controller.basis != basis

    def advise(
        self, slab: Piece, profiled_pass: ProfiledPass, limits: PassLimits, steady_s: float, context: AdviceContext
    ) -> Advice | None:
        if not (context.learning or self._model()):
            return None
        try:
            self.controller.limits = limits
            self.take_up_model(steady_s, context)
            self._first_at_fault_s = {
                name: self._first_at_fault_s.get(name, steady_s) for name in self.controller.faults
            }
            slab = replace(slab, time_s=steady_s + context.skipped_s)
            answer = self.controller.recommend(slab, context.learning, profiled_pass)
            np.asarray_chkfinite([*answer.settings.as_array(), answer.expected_saving_mm2])  # JSON cannot keep a NaN
        except Exception:  # whatever is wrong with the model, the mill is owed an answer
            log.exception("the model failed on slab %s", slab.piece_id)
            return Advice(None, "the model failed on this slab; see the log")
        settings = None if answer.declined else answer.settings
        return Advice(settings, answer.reason, float(answer.expected_saving_mm2), answer.exploring)

    def forecast(self, piece: Piece) -> Forecast | None:
        posterior = self.controller.posterior
        try:
            if model := self._model():
                name, answer = model.bundle_id, model.predict([piece])[0]
            elif posterior.finished_pieces and (piece.simulated or not posterior.simulated):
                name, answer = NO_BUNDLE, self.controller.predict(piece)
            else:
                return None
            may_use_sides = piece.simulated or not self.controller.posteriors["sizing"].simulated
            widths = _rounded_widths(self.controller.predict_widths(piece)) if may_use_sides else None
            return Forecast(name, _rounded_end(answer.head), _rounded_end(answer.tail), answer.unfamiliar, widths)
        except Exception:
            log.exception("the model failed on piece %s", piece.piece_id)
            return None


def calibration_names(fingerprints: Iterable[tuple[str, str]]) -> list[str]:
    """The controller's name for each pair of camera and fingerprint. Two cameras may have the same fingerprint."""
    return sorted({f"{camera}:{fingerprint}" for camera, fingerprint in fingerprints})


def _rounded_end(end: PredictedEnd) -> ForecastEnd:
    contour_mm, low_mm, high_mm = _rounded(end.contour_mm, end.low_mm, end.high_mm)
    return ForecastEnd(contour_mm, low_mm, high_mm, round(end.area_mm2))


def _rounded_widths(widths: PredictedWidths | None) -> ForecastWidths | None:
    return ForecastWidths(*_rounded(widths.widths_mm, widths.low_mm, widths.high_mm)) if widths else None


def _rounded(*rows_mm: Array) -> list[list[float]]:
    return list(np.asarray_chkfinite(rows_mm, float).round(2).tolist())
