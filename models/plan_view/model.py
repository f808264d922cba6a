"""A trained plan-view model, as a bundle holds it: the networks, and the estimator's posterior after its history."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from platevision.core.errors import InputError
from platevision.core.pieces import Piece
from platevision.core.profiles import PassLimits, ProfiledPass
from platevision.models.bundles import Bundle, load_bundle
from platevision.models.plan_view.answers import PredictedPlate, PredictedWidths, Recommendation
from platevision.models.plan_view.batches import Batch, in_parts
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.details import KIND, POSTERIOR_FILE, SIZING_POSTERIOR_FILE, Details
from platevision.models.plan_view.estimator.evidence import ShapeEvidence, evidence_of
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.storage import posterior_from, unpacked
from platevision.models.plan_view.estimator.update import update
from platevision.models.plan_view.familiarity import Familiarity
from platevision.models.plan_view.faults import WATCHED_PIECES, find_fault
from platevision.models.plan_view.finishing import Finishing
from platevision.models.plan_view.migrations import MIGRATIONS
from platevision.models.plan_view.paper import PaperController, PaperFinishing
from platevision.models.plan_view.plausibility import impossible_order, impossible_profile, with_usable_sides
from platevision.models.plan_view.predictions import predicted_ends, predicted_plates, predicted_widths
from platevision.models.plan_view.recommending import Grounds, Policy, limits_of, recommend_pass, recommend_passes
from platevision.models.plan_view.shapes import stacked
from platevision.models.plan_view.slips import scale_faults
from platevision.models.plan_view.verdict import Readiness, judge, judge_sizing

PREDICTED_AT_ONCE = 128
RECENT_PIECES = 200  # of more, the latest
UNUSABLE = "the latest pieces are unfamiliar or have gaps, so drift cannot be judged"
JUDGED_RECENT, MOST_UNUSABLE = 24, 0.75  # of so many of the latest, this share


class Learned(NamedTuple):
    """What a bundle holds for one profiled pass."""

    posterior: Posterior
    leftover: Leftover
    familiarity: Familiarity | None  # None if it has learned nothing of that pass
    readiness: Readiness
    lag_s: float = 0.0  # how long before the history's end its last piece was rolled

    def dated(self, history_until_s: float) -> Posterior:
        """The posterior, on a clock by which the history ended at that time."""
        return replace(self.posterior, time_s=history_until_s - self.lag_s)


class PlanViewModel:
    """It never changes. A Controller starts from one, and goes on learning. What names no pass is of the ends."""

    def __init__(self, bundle: Bundle[Details]) -> None:
        details, networks = bundle.manifest.details, bundle.networks
        self.bundle_id, self.details, self.trained_at_s = bundle.bundle_id, details, bundle.trained_at_s
        self.simulated, self.limits = bundle.manifest.simulated, details.limits.by_pass()
        self.conventions = Conventions(details.trim_mm, self.limits["broadsiding"].addition)
        self.readiness = judge(details, bundle.manifest.scores)
        self.familiarity = Familiarity(bundle.manifest.training_range, np.array(details.least_settings_mm))
        self.leftover = Leftover(networks.get("leftover"))
        self.finishing: Finishing | PaperFinishing
        self.paper: PaperController | None = None  # the paper's method has no estimator
        if details.asked_areas_mm2:
            self.finishing = PaperFinishing([networks["head"], networks["tail"]])
            self.posterior = Posterior(conventions=self.conventions)
            self.paper = PaperController(networks["inverse"], details.asked_areas_mm2)
        else:
            self.finishing = Finishing(networks["finishing"])
            self.posterior = posterior_from(unpacked(bundle.files[POSTERIOR_FILE]))
        self.sizing_readiness = judge_sizing(details, bundle.manifest.scores)
        of_sides, familiarity = Posterior.first_day(self.conventions._replace(profiled_pass="sizing")), None
        if details.sizing:
            of_sides = posterior_from(unpacked(bundle.files[SIZING_POSTERIOR_FILE]))
            familiarity = Familiarity(details.sizing.ranges, np.array(details.sizing.least_settings_mm))
        times_s = details.history_until_s, of_sides.time_s
        lag_s = 0.0 if times_s[0] is None or times_s[1] is None else max(times_s[0] - times_s[1], 0.0)
        self.learned: Mapping[ProfiledPass, Learned] = {
            "sizing": Learned(of_sides, Leftover(), familiarity, self.sizing_readiness, lag_s),
            "broadsiding": Learned(self.posterior, self.leftover, self.familiarity, self.readiness),
        }

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Check and load a bundle of this or an earlier format version."""
        return cls(load_bundle(folder, KIND, Details, MIGRATIONS))

    def predict(self, pieces: Sequence[Piece]) -> list[PredictedPlate]:
        """The finished ends of pieces that the roughing camera has seen, each on its own lanes; and their widths."""
        return [prediction for part in in_parts(pieces, PREDICTED_AT_ONCE) for prediction in self._predict(part)]

    def predict_widths(self, pieces: Sequence[Piece]) -> list[PredictedWidths | None]:
        """The finished widths alone. None without usable intermediate ones, or if the model has no sides."""
        posterior = self.learned["sizing"].posterior
        return [each for part in in_parts(pieces, PREDICTED_AT_ONCE) for each in predicted_widths(posterior, part)]

    def policy(self, profiled_pass: ProfiledPass, limits: Sequence[PassLimits]) -> Policy:
        """How far it may go as a fixed model, within those of `limits` that cover the pass."""
        posterior, leftover, familiarity, readiness, _ = self.learned[profiled_pass]
        refusal = ""
        if profiled_pass == "sizing" and not readiness.ready:
            refusal = f"the model is not ready for sizing: {'; '.join(readiness.reasons)}"
        return Policy(limits_of(profiled_pass, limits), posterior.conventions, leftover, familiarity, refusal)

    def history_age_s(self, now_s: float | None = None) -> float:
        """How long before `now_s`, in seconds since 1970, the history ended. Infinite if the bundle does not say.

        Where the history had no times, or `now_s` is None and so the present, it ended when the model was trained.
        """
        if now_s is not None and self.details.history_until_s is not None:
            return now_s - self.details.history_until_s
        return math.inf if self.trained_at_s is None else (now_s or time.time()) - self.trained_at_s

    def recommend(
        self,
        pieces: Sequence[Piece],
        recent: Sequence[Piece] = (),
        limits: PassLimits | None = None,
        history_age_s: float | None = None,
    ) -> list[Recommendation]:
        """Broadsiding settings for slabs that carry the mill's own. Both `limits` and the bundle's hold for them.

        `recent` holds the latest pieces, oldest first, with the settings that they were rolled with. Where slabs and
        pieces have a `time_s`, the time between them widens the uncertainty. Give `history_age_s`, at the first slab,
        if those are not seconds since 1970. A model of the default method that is not ready declines every slab.
        """
        slabs, grounds = self._grounds(pieces, recent, limits or self.limits, history_age_s)
        return recommend_pass(slabs, grounds, "broadsiding") if slabs else []

    def recommend_passes(
        self,
        pieces: Sequence[Piece],
        recent: Sequence[Piece] = (),
        limits: PassLimits | None = None,
        history_age_s: float | None = None,
    ) -> list[dict[ProfiledPass, Recommendation]]:
        """Like `recommend`, for each pass that `limits` (or else the bundle's) cover and the slab has a profile for."""
        return recommend_passes(*self._grounds(pieces, recent, limits or self.limits, history_age_s))

    def _grounds(
        self, pieces: Sequence[Piece], recent: Sequence[Piece], limits: PassLimits, history_age_s: float | None
    ) -> tuple[list[Piece], dict[ProfiledPass, Grounds]]:
        """The slabs, each with a time, and what each pass's advice rests on once `recent` has been taken in."""
        times_s = [piece.time_s for piece in recent if piece.time_s is not None]
        first_s = pieces[0].time_s if pieces else None
        now_s = next(each for each in (first_s, *times_s[-1:], 0.0) if each is not None)
        age_s = self.history_age_s(first_s) if history_age_s is None else history_age_s
        recent, grounds = [with_usable_sides(piece, limits) for piece in recent], {}
        for profiled_pass in limits:
            policy, learned = self.policy(profiled_pass, [self.limits, limits]), self.learned[profiled_pass]
            posterior = learned.dated(now_s - age_s)
            usable, objection = self._usable(recent, policy)
            if usable and usable[0].time_s is None:
                usable[0] = replace(usable[0], time_s=times_s[0] if times_s else now_s)
            views = [view for views in evidence_of(usable, policy.leftover, policy.conventions) for view in views]
            for view in views:
                posterior = update(posterior, view)
            fault = find_fault(posterior, [view for view in views if isinstance(view, ShapeEvidence)][-WATCHED_PIECES:])
            unready = "" if self.readiness.ready else f"the model is not ready: {'; '.join(self.readiness.reasons)}"
            objection = unready or objection or (fault.problem if fault else "")
            paper = self.paper.propose if self.paper else None
            grounds[profiled_pass] = Grounds(policy, posterior, objection, len(usable), paper)
        slabs = [replace(piece, time_s=now_s) if piece.time_s is None else piece for piece in pieces]
        return slabs if "sizing" in limits else [slab.without_sides() for slab in slabs], grounds

    def _usable(self, recent: Sequence[Piece], policy: Policy) -> tuple[list[Piece], str]:
        """The recent pieces that the pass can learn from, and an objection if too few can to judge the drift."""
        profiled_pass = policy.conventions.profiled_pass
        seen = (each for each in recent if each.shows(profiled_pass) and not each.calibration_replaced)
        # A piece listed twice counts once, as last reported.
        listed = {(piece.piece_id or piece, piece.slab): piece for piece in seen}.values()
        broadsided = [piece for piece in listed if piece.route == "broadsided"][-RECENT_PIECES:]
        latest = list(map(policy.conventions.adopted, broadsided))
        if not (latest and policy.familiarity) or isinstance(self.finishing, PaperFinishing):
            return [], ""
        batch = Batch.of(latest, profiled_pass)
        with np.errstate(all="ignore"):
            of_slabs = policy.familiarity.of_slabs(batch)
            if profiled_pass == "sizing":
                others = [impossible_profile(piece, self.limits["broadsiding"]) for piece in latest]
            else:
                latest, others = self._judged_ends(latest, batch, self.finishing)
        faults = [
            of_slab or impossible_order(piece) or other
            for piece, of_slab, other in zip(broadsided, of_slabs, others, strict=True)
        ]
        usable = [piece for piece, fault in zip(latest, faults, strict=True) if not fault]
        judged = faults[-JUDGED_RECENT:]
        causes = [fault for fault in judged if fault]
        return usable, f"{UNUSABLE}: {causes[-1]}" if len(causes) > MOST_UNUSABLE * len(judged) else ""

    def _judged_ends(self, pieces: list[Piece], batch: Batch, finishing: Finishing) -> tuple[list[Piece], list[str]]:
        """The pieces without intermediate ends that are unfamiliar, and why each one's ends cannot be used at all."""
        ends_mm = stacked(each.intermediate for each in pieces), stacked(each.finished for each in pieces)
        of_roughed = self.familiarity.of_roughed(batch, ends_mm[0])
        rows = list(zip(pieces, of_roughed, scale_faults(self.posterior, finishing, batch, *ends_mm), strict=True))
        return (
            [replace(piece, intermediate=None) if strange else piece for piece, strange, _ in rows],
            [("" if piece.finished else strange) or out_of_scale for piece, strange, out_of_scale in rows],
        )

    def _predict(self, pieces: Sequence[Piece]) -> list[PredictedPlate]:
        conventions = self.conventions
        adopted = list(map(conventions.adopted, pieces))
        batch, intermediate_mm = Batch.of(adopted), stacked(piece.intermediate for piece in adopted)
        with np.errstate(all="ignore"):
            contours_mm = conventions.on_own_lanes(pieces, self.finishing(batch, intermediate_mm))
            for row in np.flatnonzero(~np.isfinite(contours_mm).all(axis=(1, 2)))[:1]:
                raise InputError(f"piece {pieces[row].piece_id}: needs a usable Mid_thk and both intermediate contours")
            strange = self.familiarity.of_roughed(batch, intermediate_mm)
            if isinstance(self.finishing, Finishing):
                slips = scale_faults(self.posterior, self.finishing, batch, intermediate_mm, np.nan * intermediate_mm)
                strange = [reason or slip for reason, slip in zip(strange, slips, strict=True)]
        ends = predicted_ends(batch, contours_mm, self.details.intervals, conventions.trims_mm(pieces))
        strange = [reason or impossible_order(piece) for reason, piece in zip(strange, pieces, strict=True)]
        pairs = zip(predicted_plates(pieces, ends, strange), self.predict_widths(pieces), strict=True)
        return [replace(plate, widths=widths) for plate, widths in pairs]
