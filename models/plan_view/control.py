"""Choosing settings from the estimator's posterior: the least expected crop, at a bounded risk of doing harm."""

import math
import zlib
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import usable_width_mm
from platevision.core.pieces import Piece
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior, belief_about, natural_modes, sized_modes
from platevision.models.plan_view.estimator.prior import ECHO, GAINS, LOG_SIZE, NATURAL, UNSIZED, plate_sizes
from platevision.models.plan_view.estimator.responses import BETWEEN_ENDS, Gain, profile_responses
from platevision.models.plan_view.search import AllowedRegion, least_cost
from platevision.models.plan_view.shapes import MODES, lanes_less_mean_mm

# These are shares of the crop under the mill's own settings.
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

# Sigma points: in pairs, with exactly the posterior's mean and covariance.
_DRAWS = np.sqrt(2) * np.cos(np.outer(np.arange(ECHO + 1) + 0.5, np.arange(1, ECHO + 1)) * np.pi / (ECHO + 1))
_DRAWS = np.vstack([_DRAWS, -_DRAWS])
# Equally likely slabs of one product: the size of each one's natural shape and its ripples, in standard deviations.
_SIZES = np.array([-1.34, -0.45, 0.45, 1.34])
_RIPPLES = np.array([[1, 1, -1], [-1, -1, -1], [-1, 1, 1], [1, -1, 1]])[:, np.arange(MODES) % 3][:, None] * BETWEEN_ENDS
_NUDGES = np.array([size * np.array(corner) for size in (0.02, 0.05, 0.1) for corner in product([-1, 1], repeat=4)])


class Proposal(NamedTuple):
    """What the model proposes for one slab, before the last check against the limits."""

    settings: Array | None  # None to keep the mill's own
    reason: str
    saving_mm2: float = 0.0
    saving_share: float = 0.0
    exploring: bool = False


class Outlook:
    """What slabs would crop under any settings, by the posterior.

    Crops are mean lengths of both ends, in mm, over each slab's own lanes.
    """

    def __init__(self, slabs: Sequence[Piece], batch: Batch, posterior: Posterior, leftover: Leftover) -> None:
        """`batch` holds the same slabs."""
        belief, conventions = belief_about(posterior, slabs, batch), posterior.conventions
        self.widths_mm = usable_width_mm(batch.plate_width_mm, conventions.trims_mm(slabs))
        self.addition, self._own_from_modes = conventions.addition, conventions.own_from_modes(slabs)
        self.batch, self._leftover, mean = batch, leftover, belief.mean[:, None, :ECHO]
        self.gain_std = np.sqrt(belief.covariance[:, GAINS[0, Gain.MAIN], GAINS[0, Gain.MAIN]])
        # The Cholesky factor is unique, so the processor's rounding cannot choose the draws.
        steps = _DRAWS @ np.linalg.cholesky(belief.covariance[:, :ECHO, :ECHO] + 1e-8 * np.eye(ECHO), upper=True)
        # To first order, as in the filter: size and shape trade against each other, and only their product is known.
        of_size = sized_modes(mean) * steps[..., LOG_SIZE, None]
        of_shape = np.exp(mean[..., LOG_SIZE, None]) * steps[..., NATURAL]
        natural = natural_modes(mean)
        drawn_natural = natural + of_size + of_shape + steps[..., None, UNSIZED]
        scatter, norms = math.sqrt(posterior.scatter_variance), np.linalg.norm(drawn_natural, axis=-1)
        size_std = np.hypot(scatter, norms.std(axis=1) / norms.mean(axis=1))[..., None]
        # Ripples and lopsidedness leave crop on the squarest end, and make a tongue a little safer than a fishtail.
        ripples_mm = lanes_less_mean_mm(_RIPPLES * np.sqrt(posterior.ripple_variances)).swapaxes(0, 1)[:, :, None]
        lopsided_mm = np.outer(posterior.lopsided_mm[::2], plate_sizes(batch))[..., None]
        roughness_mm = (ripples_mm - lopsided_mm).astype(np.float32)[..., None]

        def ends_mm(modes: Array, std: Array | float) -> Array:
            """(sizes, lanes, slabs, 2, 1, draws). NumPy is quickest with a long axis last."""
            sizes = (1 + _SIZES[:, None, None, None, None] * std).astype(np.float32)
            return np.asarray(sizes * self._lanes_mm(modes.swapaxes(1, 2)) + roughness_mm)[..., None, :]

        def gains(coefficients: Array) -> Array:
            """(slabs, 2, 1, draws, gains)."""
            return coefficients[..., GAINS].swapaxes(1, 2)[:, :, None].astype(np.float32)

        self._expected = ends_mm(natural, size_std), gains(mean)
        self._drawn = ends_mm(drawn_natural, scatter), gains(mean + steps)

    def expected_crop_mm(self, settings: Array) -> Array:
        """A quick estimate, (slabs, candidates), for `settings`, (slabs, candidates, 4). Only the size is uncertain."""
        return self._crops_mm(*self._expected, settings)[..., 0]

    def drawn_crops_mm(self, settings: Array) -> Array:
        """The expected crop on each of many mills that are as likely as each other: (slabs, candidates, draws)."""
        return self._crops_mm(*self._drawn, settings)

    def _crops_mm(self, ends_mm: Array, gains: Array, settings: Array) -> Array:
        added = gains @ profile_responses(self.batch, settings, self.addition).astype(np.float32)[:, None]
        if self._leftover.network:
            added += self._leftover(self.batch, settings).swapaxes(1, 2)[:, :, :, None]
        added_mm = self._lanes_mm(added)
        shear_lines = sum((natural_mm + added_mm).min(axis=0) for natural_mm in ends_mm)
        return np.asarray(np.sum(shear_lines, axis=1, dtype=float) / -len(ends_mm))

    def _lanes_mm(self, modes: Array) -> Array:
        """Like lanes_less_mean_mm, on each slab's own lanes. `modes` is (slabs, ..., MODES), on the model's."""
        if self._own_from_modes is not None:
            modes = (modes.reshape(len(modes), -1, MODES) @ self._own_from_modes).reshape(modes.shape)
        return lanes_less_mean_mm(modes)


class _Judged(NamedTuple):
    """Candidates, of which the first is the mill's own. Each array is (slabs, candidates, ...)."""

    settings: Array
    inside: Array  # the limits
    saving: Array  # as a share of the crop under the mill's own
    std: Array
    own_crop_mm2: Array  # (slabs,)

    @classmethod
    def of(cls, outlook: Outlook, region: AllowedRegion, wanted: Array) -> "_Judged":
        settings, inside = region.nearest(np.concatenate([region.own, wanted], axis=1))
        settings[:, :1], inside[:, 0] = region.own, False
        crops_mm = outlook.drawn_crops_mm(settings)
        savings = (crops_mm[:, :1] - crops_mm) / crops_mm[:, :1].mean(axis=-1, keepdims=True)
        return cls(
            settings,
            inside,
            savings.mean(axis=-1),
            savings.std(axis=-1),
            crops_mm[:, 0].mean(axis=-1) * outlook.widths_mm,
        )

    def risk(self) -> Array:
        return np.asarray(MARGIN_SIGMAS * self.std - self.saving)

    def proposal(self, slab: int, candidate: int, evidence: str, exploring: bool = False) -> Proposal:
        share, margin = float(self.saving[slab, candidate]), MARGIN_SIGMAS * self.std[slab, candidate]
        reason = f"{f'{EXPLORING}: ' * exploring}expect {share:z.0%} +/- {margin:.0%} less crop, from {evidence}"
        return Proposal(
            self.settings[slab, candidate], reason, share * float(self.own_crop_mm2[slab]), share, exploring
        )


def propose(outlook: Outlook, region: AllowedRegion, evidence: Sequence[str], most_risk: float) -> list[Proposal]:
    """The best safe settings for each slab. `evidence` says, for each, what the posterior rests on.

    A set is safe if it would do at most `most_risk` of harm, were the truth MARGIN_SIGMAS on the bad side. So the less
    is known, the shorter the step.
    """
    span = np.maximum(region.range_mm, 1e-6)

    def cost(settings: Array) -> Array:
        return np.asarray(
            outlook.expected_crop_mm(settings) * (1 + COST_OF_MOVING * np.abs(settings - region.own) @ (1 / span))
        )

    judged = _Judged.of(outlook, region, region.own + PART_STEPS[1:] * (least_cost(cost, region) - region.own))
    is_good = judged.inside & (judged.risk() <= most_risk) & (judged.saving >= LEAST_SAVING)
    chosen = np.lexsort([judged.saving - CAUTION_SIGMAS * judged.std, is_good, judged.inside])[
        :, -1
    ]  # last counts most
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
    outlook: Outlook,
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
    rngs = [np.random.default_rng(zlib.crc32(f"{slab.piece_id} {slab.slab.length_mm:.0f}".encode())) for slab in slabs]
    shares = np.clip(outlook.gain_std + is_urgent, LEAST_SHARE_EXPLORED, MOST_SHARE_EXPLORED)
    if not (is_drawn := [rng.random() for rng in rngs] < shares).any():
        return best
    centres = np.array(
        [own if each.settings is None else [each.settings] for each, own in zip(best, region.own, strict=True)]
    )
    judged = _Judged.of(
        outlook, region, centres + region.range_mm * [rng.permutation(_NUDGES)[:NUDGES_TRIED] for rng in rngs]
    )
    is_cheap = judged.saving >= np.array([[each.saving_share - MOST_COST_OF_EXPLORING] for each in best])
    is_good = is_drawn[:, None] & judged.inside & is_cheap & (judged.risk() <= most_risk)
    responses = profile_responses(outlook.batch, np.concatenate([centres, judged.settings], axis=1), outlook.addition)
    changes = responses[:, 1:] - responses[:, :1]
    lessons = np.linalg.norm(changes, axis=(2, 3)) * is_good  # the more an end changes, the more it shows of the gains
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
