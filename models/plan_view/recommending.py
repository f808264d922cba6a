"""From a posterior and slabs to recommendations. The last word belongs to the limits, whatever the search did."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from platevision.core.pieces import UNADVISED_ROUTES, Piece
from platevision.core.profiles import (
    ADDITION,
    OTHER_PASS,
    PROFILED_PASSES,
    SETTING_COLUMNS,
    Limits,
    PassLimits,
    ProfiledPass,
    ThicknessProfile,
)
from platevision.models.plan_view import control
from platevision.models.plan_view.answers import Recommendation
from platevision.models.plan_view.batches import Batch, in_parts
from platevision.models.plan_view.control import NOTHING_ALLOWED, Outlooks, Proposal
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.familiarity import Familiarity
from platevision.models.plan_view.outlook import CoupledOutlook, Outlook
from platevision.models.plan_view.plausibility import impossibilities, impossible_order, impossible_profile
from platevision.models.plan_view.search import AllowedRegion

PIECES_AT_ONCE = 32  # keeps the work in the processor's cache, and memory flat
# The harm that a set may do, as a share of the loss, if the truth lies on the bad side of the posterior. A controller
# that learns sees a mistake within a few slabs, and learns from it; a fixed model would go on making it.
RISK_WHILE_LEARNING, RISK_WHEN_FIXED = 0.08, 0.01
NOTHING_MEASURED: Mapping[ProfiledPass, str] = {
    "sizing": "no widths have been measured yet",
    "broadsiding": "no piece has been measured yet",
}
NOT_BROADSIDED = "it is not broadsided, so a sizing profile would not shape its sides"
NO_OWN_SIZING = f"the slab lacks one of the mill's own {', '.join(SETTING_COLUMNS['sizing'])}"

Proposer = Callable[[list[Piece], Batch, AllowedRegion], list[Proposal]]


@dataclass(frozen=True)
class Policy:
    """How far recommendations for the pass of `conventions` may go. All of `limits` hold."""

    limits: Sequence[Limits]
    conventions: Conventions  # the model's
    leftover: Leftover = field(default_factory=Leftover)
    # Of a fixed model, which keeps to slabs like its history's and never explores. None while learning.
    familiarity: Familiarity | None = None
    refusal: str = ""  # why a fixed model gives no advice at all for this pass

    def recommend(
        self,
        slabs: Sequence[Piece],
        posterior: Posterior,
        objection: str,
        recent: int | None = None,
        explores: bool = True,
        other: "Grounds | None" = None,
    ) -> list[Recommendation]:
        """Settings for slabs that carry the mill's own. With an `objection`, they keep those unless they explore.

        `recent` counts the pieces that a fixed model has seen since its history. With the `other` pass's grounds, the
        loss in what that one shapes counts too; every slab must then carry both profiles.
        """

        def propose(known: list[Piece], batch: Batch, region: AllowedRegion) -> list[Proposal]:
            if not posterior.pieces:
                return [Proposal(None, NOTHING_MEASURED[batch.profiled_pass])] * len(known)
            outlooks = Outlooks(Outlook(known, batch, posterior, self.leftover), other and other.coupled_outlook(known))
            evidence = [control.evidence_in_words(posterior, recent, slab.time_s) for slab in known]
            risk = RISK_WHEN_FIXED if self.familiarity else RISK_WHILE_LEARNING
            best = (
                [Proposal(None, objection)] * len(known)
                if objection
                else control.propose(outlooks, region, evidence, risk)
            )
            if self.familiarity or not explores:
                return best
            return control.explore(outlooks, region, best, known, evidence, risk, is_urgent=bool(objection))

        return self.checked(slabs, propose)

    def checked(self, slabs: Sequence[Piece], propose: Proposer) -> list[Recommendation]:
        """Ask `propose` about the slabs that can be advised, and keep only what meets the limits."""
        recommendations = []
        for part in in_parts(slabs, PIECES_AT_ONCE):
            batch = Batch.of(part, self.conventions.profiled_pass)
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

    def declined(self, slab: Piece, reason: str) -> Recommendation:
        """The mill's own settings, for this reason unless the slab could not be advised anyway."""
        return self._within_limits(slab, Proposal(None, self._objection_to(slab, "") or reason))

    def _objection_to(self, slab: Piece, strange: str) -> str:
        """Why the slab cannot be advised at all; empty if it can. `strange` is what its sizes and settings show."""
        if self.refusal:
            return self.refusal
        if (route := slab.route) in UNADVISED_ROUTES:
            return NOT_BROADSIDED if self.conventions.profiled_pass == "sizing" else UNADVISED_ROUTES[route]
        if (learned := self.conventions.addition) != (said := self.limits[-1].addition):
            return f"G_b means something else: {said} by the limits, but {learned} to the model; train it again"
        strange = strange or impossible_order(slab)
        return strange and f"unfamiliar: {strange}"

    def _within_limits(self, slab: Piece, proposal: Proposal) -> Recommendation:
        profiled_pass = self.conventions.profiled_pass
        own, span_mm = slab.profiles[profiled_pass], slab.slab.span_mm(profiled_pass)
        meaning = self.limits[-1].addition
        if proposal.settings is not None:
            values = proposal.settings.round(10)  # 7.8, where the mill's own plus a step gave 7.799999999999999
            if meaning == "unused":
                values[ADDITION] = own.addition_mm
            if all(limits.allows(values, own.as_array(), span_mm) for limits in self.limits):
                profile = ThicknessProfile(*values.tolist())
                return Recommendation(slab.piece_id, profile, False, *proposal[1:], profile.curve(span_mm, meaning))
            proposal = Proposal(None, NOTHING_ALLOWED)
        return Recommendation(slab.piece_id, own, True, proposal.reason, 0.0, 0.0, False, own.curve(span_mm, meaning))


def limits_of(profiled_pass: ProfiledPass, all_limits: Sequence[PassLimits]) -> list[Limits]:
    """That pass's limits, from those of `all_limits` that cover it."""
    return [each[profiled_pass] for each in all_limits if profiled_pass in each]


class Grounds(NamedTuple):
    """All that the advice for one pass rests on just now: a Policy, and the arguments of its `recommend`."""

    policy: Policy
    posterior: Posterior
    objection: str
    recent: int | None
    paper: Proposer | None = None  # if that advises in the posterior's place

    def coupled_outlook(self, slabs: Sequence[Piece]) -> CoupledOutlook:
        """What the other pass's settings would do to this one's loss."""
        slabs = list(map(self.posterior.conventions.adopted, slabs))
        batch = Batch.of(slabs, self.posterior.profiled_pass)
        return CoupledOutlook(slabs, batch, self.posterior, self.policy.leftover)


def recommend_pass(
    slabs: Sequence[Piece], grounds: Mapping[ProfiledPass, Grounds], profiled_pass: ProfiledPass, explores: bool = True
) -> list[Recommendation]:
    """The settings of one pass that leave the least steel outside each plate's rectangle, at its ends and its sides.

    Broadsiding takes the slab's sizing profile as it stands. Sizing comes first, and allows for the broadsiding advice
    that is to follow. Where the other pass has an objection, or a slab's sizing profile is unknown or impossible, this
    pass's own loss alone counts.
    """
    (policy, posterior, objection, recent, paper), other_pass = grounds[profiled_pass], OTHER_PASS[profiled_pass]
    if paper:
        return policy.checked(slabs, paper)
    if not (other := grounds.get(other_pass)):
        return policy.recommend(slabs, posterior, objection, recent, explores)
    strange = [impossible_profile(slab, other.policy.limits[-1]) for slab in slabs]
    answers: dict[int, Recommendation] = {}
    if profiled_pass == "sizing":  # what an impossible broadsiding profile would do to the sides cannot be told
        refused = ((row, reason) for row, reason in enumerate(strange) if reason)
        answers = {row: policy.declined(slabs[row], f"unfamiliar: {reason}") for row, reason in refused}
    else:
        slabs = [slab.without_sides() if reason else slab for slab, reason in zip(slabs, strange, strict=True)]
    is_usable = other.posterior.pieces and not (other.objection or other.policy.refusal)
    rows = [row for row, slab in enumerate(slabs) if is_usable and other_pass in slab.profiles and row not in answers]
    planned = [slabs[row] for row in rows]
    if profiled_pass == "sizing":
        later = other.policy.recommend(planned, other.posterior, "", other.recent, explores=False)
        planned = [slab.with_profile(other_pass, each.settings) for slab, each in zip(planned, later, strict=True)]
    answers |= zip(rows, policy.recommend(planned, posterior, objection, recent, explores, other), strict=True)
    rows = [row for row in range(len(slabs)) if row not in answers]
    alone = [slabs[row] for row in rows]
    answers |= zip(rows, policy.recommend(alone, posterior, objection, recent, explores), strict=True)
    return [answers[row] for row in range(len(slabs))]


def recommend_passes(
    slabs: Sequence[Piece], grounds: Mapping[ProfiledPass, Grounds]
) -> list[dict[ProfiledPass, Recommendation]]:
    """Each slab's advice for every pass that has `grounds` and a profile of the mill's own, in rolling order.

    The later advice takes the earlier one to be followed.
    """
    planned, answers = list(slabs), [dict[ProfiledPass, Recommendation]() for _ in slabs]
    for profiled_pass in filter(grounds.__contains__, PROFILED_PASSES):
        rows = [row for row, slab in enumerate(slabs) if profiled_pass in slab.profiles]
        for row, each in zip(rows, recommend_pass([planned[row] for row in rows], grounds, profiled_pass), strict=True):
            planned[row], answers[row][profiled_pass] = planned[row].with_profile(profiled_pass, each.settings), each
    return answers
