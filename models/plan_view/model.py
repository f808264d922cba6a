"""A trained plan-view model, as a bundle holds it: the networks, and the estimator's posterior after its history."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from platevision.core.errors import InputError
from platevision.core.pieces import Piece
from platevision.core.profiles import PassLimits
from platevision.models.bundles import Bundle, load_bundle
from platevision.models.plan_view.answers import PredictedPlate, Recommendation
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.details import KIND, POSTERIOR_FILE, Details
from platevision.models.plan_view.estimator.evidence import EndsEvidence, evidence_of
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.storage import posterior_from, unpacked
from platevision.models.plan_view.estimator.update import update
from platevision.models.plan_view.familiarity import Familiarity
from platevision.models.plan_view.faults import WATCHED_PIECES, find_fault
from platevision.models.plan_view.finishing import Finishing
from platevision.models.plan_view.migrations import MIGRATIONS
from platevision.models.plan_view.paper import PaperController, PaperFinishing
from platevision.models.plan_view.plausibility import impossible_order
from platevision.models.plan_view.predictions import predicted_ends, predicted_plates
from platevision.models.plan_view.recommending import Policy, in_parts
from platevision.models.plan_view.shapes import stacked
from platevision.models.plan_view.slips import scale_faults
from platevision.models.plan_view.verdict import judge

PREDICTED_AT_ONCE = 128
RECENT_PIECES = 200  # of more, the latest
UNUSABLE = "the latest pieces are unfamiliar or have gaps, so drift cannot be judged"
JUDGED_RECENT, MOST_UNUSABLE = 24, 0.75  # of so many of the latest, this share


class PlanViewModel:
    """It never changes. A Controller starts from one, and goes on learning."""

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

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Check and load a bundle of this or an earlier format version."""
        return cls(load_bundle(folder, KIND, Details, MIGRATIONS))

    def predict(self, pieces: Sequence[Piece]) -> list[PredictedPlate]:
        """The finished ends of pieces that the roughing camera has seen, each on its own lanes."""
        return [prediction for part in in_parts(pieces, PREDICTED_AT_ONCE) for prediction in self._predict(part)]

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
        """Settings for slabs that carry the mill's own. Both `limits` and the bundle's hold for any that differ.

        `recent` holds the latest pieces, oldest first, with the settings that they were rolled with. Where slabs and
        pieces have a `time_s`, the time between them widens the uncertainty. Give `history_age_s`, at the first slab,
        if those are not seconds since 1970. A model of the default method that is not ready declines every slab.
        """
        policy = Policy(
            [self.limits["broadsiding"], (limits or self.limits)["broadsiding"]],
            self.conventions,
            self.leftover,
            self.familiarity,
        )
        if self.paper or not pieces:
            return policy.checked(pieces, self.paper.propose) if self.paper else []
        times_s = [piece.time_s for piece in recent if piece.time_s is not None]
        now_s = next(each for each in (pieces[0].time_s, *times_s[-1:], 0.0) if each is not None)
        age_s = self.history_age_s(pieces[0].time_s) if history_age_s is None else history_age_s
        posterior = replace(self.posterior, time_s=now_s - age_s)
        usable, objection = self._usable(recent)
        if usable and usable[0].time_s is None:
            usable[0] = replace(usable[0], time_s=times_s[0] if times_s else now_s)
        views = [view for views in evidence_of(usable, self.leftover, self.conventions) for view in views]
        for view in views:
            posterior = update(posterior, view)
        fault = find_fault(posterior, [view for view in views if isinstance(view, EndsEvidence)][-WATCHED_PIECES:])
        unready = "" if self.readiness.ready else f"the model is not ready: {'; '.join(self.readiness.reasons)}"
        objection = unready or objection or (fault.problem if fault else "")
        slabs = [replace(piece, time_s=now_s) if piece.time_s is None else piece for piece in pieces]
        return policy.recommend(slabs, posterior, objection, len(usable))

    def _usable(self, recent: Sequence[Piece]) -> tuple[list[Piece], str]:
        """The recent pieces that can be learned from, and an objection if too few can to judge the drift."""
        seen = (each for each in recent if (each.finished or each.intermediate) and not each.calibration_replaced)
        # A piece listed twice counts once, as last reported.
        listed = {(piece.piece_id or piece, piece.slab): piece for piece in seen}.values()
        broadsided = [piece for piece in listed if piece.route == "broadsided"]
        latest = list(map(self.conventions.adopted, broadsided[-RECENT_PIECES:]))
        if not latest or isinstance(self.finishing, PaperFinishing):
            return [], ""
        batch, ends_mm = (
            Batch.of(latest),
            [stacked(each.intermediate for each in latest), stacked(each.finished for each in latest)],
        )
        with np.errstate(all="ignore"):
            of_slabs, of_roughed = self.familiarity.of_slabs(batch), self.familiarity.of_roughed(batch, ends_mm[0])
            out_of_scale = scale_faults(self.posterior, self.finishing, batch, *ends_mm)
        usable, faults = [], []
        for row, piece in enumerate(latest):
            strange = of_slabs[row] or impossible_order(broadsided[row - len(latest)])
            faults.append(strange or ("" if piece.finished else of_roughed[row]) or out_of_scale[row])
            if not faults[-1]:
                usable.append(replace(piece, intermediate=None) if of_roughed[row] else piece)
        judged = faults[-JUDGED_RECENT:]
        causes = [fault for fault in judged if fault]
        return usable, f"{UNUSABLE}: {causes[-1]}" if len(causes) > MOST_UNUSABLE * len(judged) else ""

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
        return predicted_plates(pieces, ends, strange)
