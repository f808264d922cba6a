"""A trained plan-view model: all that the service and the commands need to predict and recommend."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import irregular_area_mm2, usable_width_mm
from platevision.core.errors import InputError
from platevision.core.pieces import Piece
from platevision.core.profiles import Limits, ThicknessProfile
from platevision.models.bundles import Bundle, load_bundle
from platevision.models.plan_view.answers import PredictedEnd, PredictedPlate, Recommendation
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.control import NOTHING_ALLOWED, Controller, Proposal
from platevision.models.plan_view.details import KIND, MIGRATIONS, Details, Intervals, PaperControl
from platevision.models.plan_view.drift import NO_DRIFT, Drift, whole_pauses_s
from platevision.models.plan_view.familiarity import Familiarity
from platevision.models.plan_view.feedback import Feedback, pause_s
from platevision.models.plan_view.finishing import Finishing, error_causes
from platevision.models.plan_view.forward import Forward
from platevision.models.plan_view.paper import PaperController, PaperFinishing
from platevision.models.plan_view.search import AllowedRegion
from platevision.models.plan_view.shapes import MAX_CROP_MM, stacked

PIECES_AT_ONCE = 128  # keeps the work in the processor's cache, and memory flat
POSSIBLE_SIZES = (1e-3, 1e6)  # of any length in mm, or ratio


class PlanViewModel:
    def __init__(self, bundle: Bundle[Details]) -> None:
        details, networks = bundle.manifest.details, bundle.networks
        self.bundle_id = bundle.bundle_id
        self.simulated = bundle.manifest.simulated
        self.limits = details.limits.broadsiding()
        self.trim_mm = details.trim_mm
        self._trained_at_s, self._history_until_s = bundle.trained_at_s, details.history_until_s
        self._familiarity = Familiarity(bundle.manifest.training_range, np.array(details.least_settings_mm))
        self._feedback: Feedback | None = None
        self._intervals = details.intervals
        self._finishing: Finishing | PaperFinishing
        self._controller: Controller | PaperController
        if isinstance(control := details.control, PaperControl):
            self._finishing = PaperFinishing([networks["head"], networks["tail"]])
            self._controller = PaperController(networks["inverse"], control.asked_areas_mm2)
        else:
            self._finishing = Finishing(networks["finishing"])
            forward = Forward(networks["forward"], networks["posterior_draws"], control)
            self._feedback = Feedback(forward, self._finishing, self._familiarity)
            self._controller = Controller(forward, self._feedback, control.support, self._familiarity, self.trim_mm)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(load_bundle(folder, KIND, Details, MIGRATIONS))

    def predict(self, pieces: Sequence[Piece]) -> list[PredictedPlate]:
        """The finished ends of pieces that the roughing camera has seen."""
        return [prediction for part in _parts(pieces) for prediction in self._predict(part)]

    def history_age_s(self, now_s: float | None = None) -> float:
        """How long before `now_s`, in seconds since 1970, the history ended. Infinite if the bundle does not say.

        Where the history had no times, or `now_s` is None and so the present, it ended when the model was trained.
        """
        if now_s is not None and self._history_until_s is not None:
            return now_s - self._history_until_s
        return math.inf if self._trained_at_s is None else (now_s or time.time()) - self._trained_at_s

    def recommend(
        self,
        pieces: Sequence[Piece],
        recent: Sequence[Piece] = (),
        limits: Limits | None = None,
        history_age_s: float | None = None,
    ) -> list[Recommendation]:
        """Settings for slabs that carry the mill's own. Both `limits` and the bundle's hold for any that differ.

        `recent` holds the latest pieces, oldest first, with the settings that they were rolled with.
        Work on each is kept for as long as the same object is passed again. Where slabs and pieces have a `time_s`,
        the time between them widens the uncertainty. Give `history_age_s` if those are not seconds since 1970.
        """
        all_limits, advice = [self.limits] if limits is None else [self.limits, limits], []
        last_seen_s = max((piece.time_s for piece in recent if piece.time_s is not None), default=None)

        def age_s(slab: Piece) -> float:
            return self.history_age_s(slab.time_s) if history_age_s is None else history_age_s

        def pauses_s(slab: Piece) -> tuple[float, float]:
            return whole_pauses_s(age_s(slab)), pause_s(last_seen_s, slab.time_s)

        for _, group in groupby(pieces, pauses_s):  # these share one estimate
            slabs = list(group)
            drift = self._feedback.estimate(recent, slabs[0].time_s, age_s(slabs[0])) if self._feedback else NO_DRIFT
            advice += [each for part in _parts(slabs) for each in self._recommend(part, drift, all_limits)]
        return advice

    def _predict(self, pieces: Sequence[Piece]) -> Iterator[PredictedPlate]:
        batch, intermediate_mm = Batch.of(pieces), stacked(piece.intermediate for piece in pieces)
        with np.errstate(all="ignore"):
            contours_mm = self._finishing(batch, intermediate_mm)
        for row in np.flatnonzero(~np.isfinite(contours_mm).all(axis=(1, 2)))[:1]:
            raise InputError(f"piece {pieces[row].piece_id}: needs a usable Mid_thk and both intermediate contours")
        strange = self._familiarity.of_roughed(batch, intermediate_mm)
        if self._feedback:
            with np.errstate(all="ignore"):  # the settings may be missing
                out_of_scale = self._feedback.scale_faults(batch, intermediate_mm)
            strange = [why or scale for why, scale in zip(strange, out_of_scale, strict=True)]
        ends = predicted_ends(batch, contours_mm, self._intervals, self.trim_mm)
        for row, piece in enumerate(pieces):
            head, tail = (
                PredictedEnd(*(each[row, end] for each in ends[:3]), *(float(each[row, end]) for each in ends[3:]))
                for end in range(2)
            )
            yield PredictedPlate(piece.piece_id, head, tail, strange[row])

    def _recommend(self, pieces: Sequence[Piece], drift: Drift, all_limits: list[Limits]) -> Iterator[Recommendation]:
        batch = Batch.of(pieces)
        with np.errstate(all="ignore"):
            strange = self._familiarity.of_slabs(batch)
        known = batch[np.array([not why for why in strange])]
        proposals = iter(
            self._controller.propose(known, AllowedRegion.within(all_limits, known), drift) if known else []
        )
        for piece, why in zip(pieces, strange, strict=True):
            yield _checked(piece, Proposal(None, f"unfamiliar: {why}") if why else next(proposals), all_limits)


def is_predictable(piece: Piece) -> bool:
    sizes = [*vars(piece.slab).values(), piece.mid_thickness_mm or 0]
    possible = all(POSSIBLE_SIZES[0] < size < POSSIBLE_SIZES[1] for size in sizes)
    return possible and bool(np.ptp(stacked([piece.intermediate])) <= MAX_CROP_MM)


def predicted_ends(batch: Batch, contours_mm: Array, intervals: Intervals, trim_mm: float) -> list[Array]:
    """The fields of PredictedEnd, in order, each for all pieces and both ends."""
    errors_mm = error_causes(batch, contours_mm) @ intervals.error_terms
    reach_mm, width_mm = intervals.contour_multiple * errors_mm[..., None], batch.plate_width_mm[:, None]
    areas_mm2 = irregular_area_mm2(contours_mm, width_mm, trim_mm)
    reach_mm2 = intervals.area_multiple * errors_mm * usable_width_mm(width_mm, trim_mm)
    contours = [contours_mm, np.maximum(contours_mm - reach_mm, 0), contours_mm + reach_mm]
    return [*contours, areas_mm2, np.maximum(areas_mm2 - reach_mm2, 0), areas_mm2 + reach_mm2]


def _checked(piece: Piece, proposal: Proposal, all_limits: list[Limits]) -> Recommendation:
    """The last word belongs to the limits, whatever the search did."""
    width_mm = piece.slab.plate_width_mm
    if proposal.settings is not None:
        values = proposal.settings.round(10)  # 7.8, where the mill's own plus a step gave 7.799999999999999
        if all(limits.allows(values, piece.broadsiding.as_array(), width_mm) for limits in all_limits):
            settings = ThicknessProfile(*values.tolist())
            return Recommendation(piece.piece_id, settings, False, *proposal[1:], settings.curve(width_mm))
        proposal = Proposal(None, NOTHING_ALLOWED)
    own = piece.broadsiding
    return Recommendation(piece.piece_id, own, True, proposal.reason, 0.0, 0.0, own.curve(width_mm))


def _parts(pieces: Sequence[Piece]) -> Iterator[Sequence[Piece]]:
    return (pieces[start : start + PIECES_AT_ONCE] for start in range(0, len(pieces), PIECES_AT_ONCE))
