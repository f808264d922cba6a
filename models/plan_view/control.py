"""Choosing settings from the estimator's posterior: the least expected loss, at a bounded risk of doing harm."""

import math
import zlib
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Piece
from platevision.core.profiles import ProfiledPass
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.responses import profile_responses
from platevision.models.plan_view.outlook import CoupledOutlook, Outlook
from platevision.models.plan_view.search import AllowedRegion, least_cost

# These are shares of the pass's own loss under the mill's own settings.
LEAST_SAVING = 0.01
COST_OF_MOVING = 0.01  # for a setting's whole range: among equals, stay near the mill's own
MOST_COST_OF_EXPLORING = 0.05

MARGIN_SIGMAS = 2.3
CAUTION_SIGMAS = 0.3  # among the sets that are safe enough, the best saving less this many standard deviations wins
PART_STEPS = np.array([0, 0.06, 0.14, 0.25, 0.4, 0.6, 0.8, 1])[:, None]  # of the way from the mill's own to the best
LEAST_SHARE_EXPLORED, MOST_SHARE_EXPLORED = 0.06, 0.3  # of the slabs: the less is known of the main gain, the more
NUDGES_TRIED = 12

NOTHING_ALLOWED = "no settings near the mill's own lie within the limits"
EXPLORING = "exploring"

LOSS_NAMES: Mapping[ProfiledPass, str] = {"sizing": "side loss", "broadsiding": "crop"}

_NUDGES = np.array([size * np.array(corner) for size in (0.02, 0.05, 0.1) for corner in product([-1, 1], repeat=4)])


class Proposal(NamedTuple):
    """What the model proposes for one slab, before the last check against the limits."""

    settings: Array | None  # None to keep the mill's own
    reason: str
    saving_mm2: float = 0.0
    saving_share: float = 0.0
    exploring: bool = False


class Outlooks(NamedTuple):
    """All the steel that one pass's settings put outside the plate's rectangle."""

    own: Outlook  # in what that pass shapes
    coupled: CoupledOutlook | None = None  # in what the other does, where that is known


class _Judged(NamedTuple):
    """Candidates, of which the first is the mill's own. Each array is (slabs, candidates, ...)."""

    settings: Array
    inside: Array  # the limits
    saving: Array  # of both losses, as a share of this pass's own loss under the mill's own settings
    std: Array
    own_loss_mm2: Array  # (slabs,)
    loss_name: str

    @classmethod
    def of(cls, outlooks: Outlooks, region: AllowedRegion, wanted: Array) -> "_Judged":
        settings, inside = region.nearest(np.concatenate([region.own, wanted], axis=1))
        settings[:, :1], inside[:, 0] = region.own, False
        losses_mm2 = [outlook.drawn_losses_mm2(settings) for outlook in outlooks if outlook]
        own_mm2 = losses_mm2[0][:, 0].mean(axis=-1)
        savings = [(each[:, :1] - each) / own_mm2[:, None, None] for each in losses_mm2]
        # The two posteriors are independent.
        mean, variance = np.sum([(each.mean(axis=-1), each.var(axis=-1)) for each in savings], axis=0)
        return cls(settings, inside, mean, np.sqrt(variance), own_mm2, LOSS_NAMES[outlooks.own.batch.profiled_pass])

    def risk(self) -> Array:
        return np.asarray(MARGIN_SIGMAS * self.std - self.saving)

    def proposal(self, slab: int, candidate: int, evidence: str, exploring: bool = False) -> Proposal:
        share, margin = float(self.saving[slab, candidate]), MARGIN_SIGMAS * self.std[slab, candidate]
        reason = (
            f"{f'{EXPLORING}: ' * exploring}expect {share:z.0%} +/- {margin:.0%} less {self.loss_name}, from {evidence}"
        )
        return Proposal(
            self.settings[slab, candidate], reason, share * float(self.own_loss_mm2[slab]), share, exploring
        )


def propose(outlooks: Outlooks, region: AllowedRegion, evidence: Sequence[str], most_risk: float) -> list[Proposal]:
    """The best safe settings for each slab. `evidence` says, for each, what the posterior rests on.

    A set is safe if it would do at most `most_risk` of harm, were the truth MARGIN_SIGMAS on the bad side. So the less
    is known, the shorter the step.
    """
    span = np.maximum(region.range_mm, 1e-6)

    def cost(settings: Array) -> Array:
        moving = 1 + COST_OF_MOVING * np.abs(settings - region.own) @ (1 / span)
        coupled_mm2 = outlooks.coupled.expected_loss_mm2(settings) if outlooks.coupled else 0.0
        return np.asarray(outlooks.own.expected_loss_mm2(settings) * moving + coupled_mm2)

    judged = _Judged.of(outlooks, region, region.own + PART_STEPS[1:] * (least_cost(cost, region) - region.own))
    is_good = judged.inside & (judged.risk() <= most_risk) & (judged.saving >= LEAST_SAVING)
    ranking = [judged.saving - CAUTION_SIGMAS * judged.std, is_good, judged.inside]  # the last counts most
    chosen = np.lexsort(ranking)[:, -1]
    proposals = []
    for slab, step in enumerate(chosen):
        share, margin = judged.saving[slab, step], MARGIN_SIGMAS * judged.std[slab, step]
        if is_good[slab, step]:
            proposals.append(judged.proposal(slab, step, evidence[slab]))
        elif not judged.inside[slab, step]:
            proposals.append(Proposal(None, NOTHING_ALLOWED))
        elif margin - share > most_risk or judged.saving[slab].max() >= 2 * LEAST_SAVING:
            uncertain = f"the gain is uncertain: {share:z.0%} +/- {margin:.0%}, from {evidence[slab]}"
            proposals.append(Proposal(None, uncertain))
        else:
            proposals.append(Proposal(None, "the mill's own settings are as good as any that the limits allow"))
    return proposals


def explore(
    outlooks: Outlooks,
    region: AllowedRegion,
    best: list[Proposal],
    slabs: Sequence[Piece],
    evidence: Sequence[str],
    most_risk: float,
    is_urgent: bool,
) -> list[Proposal]:
    """Nudge some slabs away from their `best` settings, in a way that costs little and teaches much.

    Each draw follows from the slab's id and length alone, so a replay agrees and the hold-out's draw is untouched.
    """
    outlook = outlooks.own
    # Were both passes nudged alike, their effects could not be told apart.
    salt = " sizing" * (outlook.batch.profiled_pass == "sizing")
    names = (f"{slab.piece_id} {slab.slab.length_mm:.0f}{salt}" for slab in slabs)
    rngs = [np.random.default_rng(zlib.crc32(name.encode())) for name in names]
    shares = np.clip(outlook.gain_std + is_urgent, LEAST_SHARE_EXPLORED, MOST_SHARE_EXPLORED)
    if not (is_drawn := [rng.random() for rng in rngs] < shares).any():
        return best
    centres = np.array(
        [own if each.settings is None else [each.settings] for each, own in zip(best, region.own, strict=True)]
    )
    judged = _Judged.of(
        outlooks, region, centres + region.range_mm * [rng.permutation(_NUDGES)[:NUDGES_TRIED] for rng in rngs]
    )
    is_cheap = judged.saving >= np.array([[each.saving_share - MOST_COST_OF_EXPLORING] for each in best])
    is_good = is_drawn[:, None] & judged.inside & is_cheap & (judged.risk() <= most_risk)
    compared = np.concatenate([centres, judged.settings], axis=1)
    responses = profile_responses(outlook.batch, compared, outlook.conventions.addition)
    changes = responses[:, 1:] - responses[:, :1]
    lessons = np.linalg.norm(changes, axis=(2, 3)) * is_good  # the more a shape changes, the more it shows of the gains
    return [
        judged.proposal(slab, int(lesson.argmax()), evidence[slab], exploring=True) if lesson.any() else best[slab]
        for slab, lesson in enumerate(lessons)
    ]


def evidence_in_words(posterior: Posterior, recent: int | None, time_s: float | None) -> str:
    """What the posterior rests on at `time_s`. `recent` counts the pieces since a bundle's history, if any."""
    count = posterior.pieces if recent is None else recent
    pieces, unobserved_s = f"{count:,} piece{'s' * (count != 1)}", posterior.unobserved_s(time_s)
    age = "of unknown age" if math.isinf(unobserved_s) else f"{unobserved_s / 3600:g} h old"
    if recent == 0:
        return f"history alone, {age}" if unobserved_s else "history alone"
    if unobserved_s:
        return f"{'history and ' * bool(recent)}{pieces}, the newest {age}"
    return f"history and the last {pieces}" if recent else pieces
