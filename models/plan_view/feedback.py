"""Run-to-run feedback: how the mill has drifted from the forward model, judged by the latest pieces.

Each piece is compared with the forward model under the settings that it was really rolled with. Earlier corrections
therefore cancel out of the comparison: the estimate never chases itself, however late the measurements come.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Piece
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.familiarity import Ranges, unfamiliar
from platevision.models.plan_view.finishing import Finishing
from platevision.models.plan_view.forward import Forward, SlabInputs
from platevision.models.plan_view.shapes import MODES, MODES_FROM_HALF, stacked, to_half

RECENT_PIECES = 24
HALF_LIFE_PIECES = 5
LEAST_PIECES = 3  # with fewer, a drift cannot be told from an outlier
OUTLIER_SIGMAS = 5.0  # RMS over an end's modes, once the drift is allowed for
TAIL_WEIGHT = 4  # the degrees of freedom of Student's t
MAX_DRIFT = 0.75  # of the natural shape or of the settings' effect; past it this is another mill
UNUSABLE = "the latest pieces are unfamiliar or have gaps, so drift cannot be judged: check their sizes and settings"

# The kinds of drift, each with about how large it may be.
OFFSET_MODES, PRODUCT_SIZES = 3, 4
_FADING = 0.4 ** np.arange(OFFSET_MODES)
_SPREADS = np.r_[
    0.1,  # the settings' effect
    0.25,  # the natural shape's size
    0.05,  # the same, between head and tail
    [0.15, 0.06],  # how blunt it is: its next two modes, as shares of its first
    0.1 * _FADING,  # the first modes themselves, growing with the plate
    0.05 * _FADING,  # the same, between head and tail
    0.1 * _FADING,  # the same, alike for all plates
    np.full(PRODUCT_SIZES, 0.08),  # the natural shape's size, by the slab's width, thickness and two ratios
]
_PRIOR_PRECISION = np.diag(_SPREADS**-2.0)
# Most drifts change only sizes. So the modes' spreads and the products' may each be far smaller: the pieces decide.
_SHRINKINGS = np.array([[1, *pair] for pair in product([0.1, 0.35, 1], repeat=2)])
_RIVAL_SPREADS = _SPREADS * _SHRINKINGS.repeat([3, len(_SPREADS) - 3 - PRODUCT_SIZES, PRODUCT_SIZES], axis=1)
_BETWEEN_ENDS = np.array([[1.0], [-1.0]])
_UNITS = np.eye(OFFSET_MODES, MODES)[:, None] * np.ones((2, 1))
_OFFSETS = np.concatenate([_UNITS, _UNITS * _BETWEEN_ENDS, _UNITS])


class Drift(NamedTuple):
    amounts: Array  # of each kind, in the order of _SPREADS
    errors: Array  # (kinds, kinds): independent ways in which `amounts` may be off, by one standard deviation each
    pieces: int = 0  # that the estimate rests on
    objection: str = ""  # why the model should not be trusted now


NO_DRIFT = Drift(np.zeros(len(_SPREADS)), np.zeros((0, len(_SPREADS))))


class Feedback:
    def __init__(self, forward: Forward, finishing: Finishing, ranges: Ranges) -> None:
        self._forward, self._finishing, self._ranges = forward, finishing, ranges
        self._evidence: WeakKeyDictionary[Piece, Array | None] = WeakKeyDictionary()

    def estimate(self, recent: Sequence[Piece]) -> Drift:
        """From pieces in rolling order, oldest first."""
        seen = (piece for piece in recent[-2 * RECENT_PIECES :] if piece.finished or piece.intermediate)
        # A piece listed twice counts once, as last reported.
        latest = list({(piece.piece_id or piece, piece.slab): piece for piece in seen}.values())[-RECENT_PIECES:]
        if new := [piece for piece in latest if piece not in self._evidence]:
            self._evidence.update(zip(new, self._examine(new), strict=True))
        evidence = [each for piece in latest if (each := self._evidence[piece]) is not None]
        if len(evidence) >= LEAST_PIECES:
            return _robust_fit(np.array(evidence))
        # Pieces that cannot be judged are no sign that the mill has stayed as it was.
        return NO_DRIFT._replace(objection=UNUSABLE) if len(latest) - len(evidence) >= LEAST_PIECES else NO_DRIFT

    def correction(self, amounts: Array, slabs: SlabInputs, natural: Array) -> tuple[Array, Array]:
        """For `amounts`, (drifts, kinds): each drift adds gain x modes + offsets, (slabs, drifts, 2, MODES)."""
        # The effect is the modes less the natural shape, so a gain on it is also an offset of minus that shape.
        return amounts[:, 0], np.einsum("dk,skem->sdem", amounts, self._kinds(slabs, natural, -natural))

    def _kinds(self, slabs: SlabInputs, natural: Array, effect: Array) -> Array:
        """What one unit of each kind of drift does: (slabs, kinds, 2, MODES)."""
        size, logs = slabs.size[:, 0], slabs.logs[:, 0, :PRODUCT_SIZES]
        factors = np.hstack([size.repeat(2 * OFFSET_MODES, axis=1), np.ones((len(size), OFFSET_MODES))])
        offsets = self._forward.natural_size_mm * factors[..., None, None] * _OFFSETS
        bluntness = natural[:, None, :, :1] * _UNITS[1:3]
        sizes = np.stack([effect, natural, natural * _BETWEEN_ENDS], axis=1)
        return np.concatenate([sizes, bluntness, offsets, natural[:, None] * logs[..., None, None]], axis=1)

    def _examine(self, pieces: list[Piece]) -> list[Array | None]:
        """For each piece, the kinds of drift and lastly its residual, in standard deviations: (2, MODES, kinds + 1)."""
        with np.errstate(all="ignore"):  # a piece with absurd sizes is dropped below
            batch = Batch.of(pieces)
            contours_mm = stacked(piece.finished for piece in pieces)
            if (waiting := np.flatnonzero(np.isnan(contours_mm).any(axis=(1, 2)))).size:
                intermediate_mm = stacked(piece.intermediate for piece in pieces)
                contours_mm[waiting] = self._finishing(batch[waiting], intermediate_mm[waiting])
            slabs = self._forward.inputs(batch)
            baseline = self._forward.baseline(slabs, batch.settings)
            residual = to_half(contours_mm) @ MODES_FROM_HALF - baseline.natural - baseline.effect
            columns = np.concatenate([self._kinds(slabs, baseline.natural, baseline.effect), residual[:, None]], axis=1)
            evidence = np.einsum("skem,emd->sedk", columns, self._forward.axes) / baseline.scatter[..., None]
            strange = unfamiliar(batch.slab_columns() | batch.setting_columns(), self._ranges)
        return [
            each if np.isfinite(each).all() and not why else None for each, why in zip(evidence, strange, strict=True)
        ]


def _robust_fit(evidence: Array) -> Drift:
    """Bayesian regression of residuals on the kinds of drift, with old and ill-fitting ends counting less."""
    ends = evidence.reshape(-1, MODES, evidence.shape[-1])
    kinds, residuals = ends[..., :-1], ends[..., -1]
    products = (kinds.transpose(0, 2, 1) @ ends).reshape(len(ends), -1)
    freshness = 0.5 ** (np.arange(len(evidence))[::-1].repeat(2) / HALF_LIFE_PIECES)
    amounts = NO_DRIFT.amounts
    for may_reject in (False, False, False, False, True, True):
        misfit = ((residuals - kinds @ amounts) ** 2).sum(axis=1)
        kept = misfit < MODES * OUTLIER_SIGMAS**2
        weights = freshness * (TAIL_WEIGHT + MODES) / (TAIL_WEIGHT + np.maximum(misfit, MODES))
        sums = ((weights * kept if may_reject else weights) @ products).reshape(len(amounts), -1)
        amounts = np.linalg.solve(sums[:, :-1] + _PRIOR_PRECISION, sums[:, -1])
    amounts, covariance = _weigh_priors(sums[:, :-1], sums[:, -1])
    objection = ""
    if freshness @ kept < freshness.sum() / 2:
        objection = "the latest pieces do not fit the model: check the cameras, or train again"
    elif np.abs(amounts).max() > MAX_DRIFT:
        objection = "the mill has drifted too far from its history: train again"
    return Drift(amounts, np.linalg.cholesky(covariance).T, int(kept.reshape(-1, 2).any(axis=1).sum()), objection)


def _weigh_priors(information: Array, pull: Array) -> tuple[Array, Array]:
    """The drift's mean and covariance over the rival priors, each counting by how well it foretold the pieces."""
    covariances = np.linalg.inv(information + np.eye(len(pull)) / _RIVAL_SPREADS[:, None] ** 2)
    means = covariances @ pull
    log_evidence = (means @ pull + np.linalg.slogdet(covariances)[1]) / 2 - np.log(_RIVAL_SPREADS).sum(axis=1)
    chances = np.exp(log_evidence - log_evidence.max())
    chances /= chances.sum()
    apart = means - chances @ means
    return chances @ means, np.tensordot(chances, covariances, 1) + (chances * apart.T) @ apart
