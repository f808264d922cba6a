"""From a posterior and slabs to recommendations. The last word belongs to the limits, whatever the search did."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from platevision.core.pieces import UNADVISED_ROUTES, Piece
from platevision.core.profiles import ADDITION, Limits, ThicknessProfile
from platevision.models.plan_view import control
from platevision.models.plan_view.answers import Recommendation
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.control import NOTHING_ALLOWED, Outlook, Proposal
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.familiarity import Familiarity
from platevision.models.plan_view.plausibility import impossibilities, impossible_order
from platevision.models.plan_view.search import AllowedRegion

PIECES_AT_ONCE = 32  # keeps the work in the processor's cache, and memory flat
# The harm that a set may do, as a share of the crop, if the truth lies on the bad side of the posterior. A controller
# that learns sees a mistake within a few slabs, and learns from it; a fixed model would go on making it.
RISK_WHILE_LEARNING, RISK_WHEN_FIXED = 0.08, 0.01
NOTHING_MEASURED = "no piece has been measured yet"


@dataclass(frozen=True)
class Policy:
    """How far recommendations may go. All of `limits` hold."""

    limits: Sequence[Limits]
    conventions: Conventions  # the model's
    leftover: Leftover = field(default_factory=Leftover)
    # Of a fixed model, which keeps to slabs like its history's and never explores. None while learning.
    familiarity: Familiarity | None = None

    def recommend(
        self,
        slabs: Sequence[Piece],
        posterior: Posterior,
        objection: str,
        recent: int | None = None,
        explores: bool = True,
    ) -> list[Recommendation]:
        """Settings for slabs that carry the mill's own. With an `objection`, they keep those unless they explore.

        `recent` counts the pieces that a fixed model has seen since its history.
        """

        def propose(known: list[Piece], batch: Batch, region: AllowedRegion) -> list[Proposal]:
            if not posterior.pieces:
                return [Proposal(None, NOTHING_MEASURED)] * len(known)
            outlook = Outlook(known, batch, posterior, self.leftover)
            evidence = [control.evidence_in_words(posterior, recent, slab.time_s) for slab in known]
            risk = RISK_WHEN_FIXED if self.familiarity else RISK_WHILE_LEARNING
            best = (
                [Proposal(None, objection)] * len(known)
                if objection
                else control.propose(outlook, region, evidence, risk)
            )
            if self.familiarity or not explores:
                return best
            return control.explore(outlook, region, best, known, evidence, risk, is_urgent=bool(objection))

        return self.checked(slabs, propose)

    def checked(
        self, slabs: Sequence[Piece], propose: Callable[[list[Piece], Batch, AllowedRegion], list[Proposal]]
    ) -> list[Recommendation]:
        """Ask `propose` about the slabs that can be advised, and keep only what meets the limits."""
        recommendations = []
        for part in in_parts(slabs, PIECES_AT_ONCE):
            batch = Batch.of(part)
            if self.conventions.addition == "unused":
                batch.settings[:, ADDITION] = 0  # as it was in all that the model has learned from
            with np.errstate(all="ignore"):
                strange = (
                    self.familiarity.of_slabs(batch) if self.familiarity else impossibilities(batch, self.limits[-1])
                )
            reasons = list(map(self._objection_to, part, strange))
            known = [slab for slab, reason in zip(part, reasons, strict=True) if not reason]
            if len(known) < len(part):
                batch = batch[np.array([not reason for reason in reasons])]
            least_mm = self.familiarity.least_settings_mm if self.familiarity else 0.0
            proposals = iter(propose(known, batch, AllowedRegion.within(self.limits, batch, least_mm)) if known else [])
            for slab, reason in zip(part, reasons, strict=True):
                recommendations.append(self._within_limits(slab, Proposal(None, reason) if reason else next(proposals)))
        return recommendations

    def _objection_to(self, slab: Piece, strange: str) -> str:
        """Why the slab cannot be advised at all; empty if it can. `strange` is what its sizes and settings show."""
        if (route := slab.route) in UNADVISED_ROUTES:
            return UNADVISED_ROUTES[route]
        if (learned := self.conventions.addition) != (said := self.limits[-1].addition):
            return f"G_b means something else: {said} by the limits, but {learned} to the model; train it again"
        strange = strange or impossible_order(slab)
        return strange and f"unfamiliar: {strange}"

    def _within_limits(self, slab: Piece, proposal: Proposal) -> Recommendation:
        own, width_mm = slab.broadsiding, slab.slab.plate_width_mm
        meaning = self.limits[-1].addition
        if proposal.settings is not None:
            values = proposal.settings.round(10)  # 7.8, where the mill's own plus a step gave 7.799999999999999
            if meaning == "unused":
                values[ADDITION] = own.addition_mm
            if all(limits.allows(values, own.as_array(), width_mm) for limits in self.limits):
                profile = ThicknessProfile(*values.tolist())
                return Recommendation(slab.piece_id, profile, False, *proposal[1:], profile.curve(width_mm, meaning))
            proposal = Proposal(None, NOTHING_ALLOWED)
        return Recommendation(slab.piece_id, own, True, proposal.reason, 0.0, 0.0, False, own.curve(width_mm, meaning))


def in_parts(pieces: Sequence[Piece], size: int) -> Iterator[Sequence[Piece]]:
    """The pieces in order, `size` at a time."""
    return (pieces[start : start + size] for start in range(0, len(pieces), size))
