"""Run-to-run feedback: how the mill has drifted from the forward model, judged by the latest pieces.

Each piece is compared with the forward model under the settings that it was really rolled with. Earlier corrections
therefore cancel out of the comparison: the estimate never chases itself, however late the measurements come.
"""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Piece
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.familiarity import Ranges, unfamiliar
from platevision.models.plan_view.finishing import Finishing
from platevision.models.plan_view.forward import Baseline, Forward
from platevision.models.plan_view.shapes import MODES, MODES_FROM_HALF, stacked, to_half

RECENT_PIECES = 24
HALF_LIFE_PIECES = 5
LEAST_PIECES = 3  # with fewer, a drift cannot be told from an outlier
OUTLIER_SIGMAS = 5.0  # RMS over an end's modes, once the drift is allowed for
TAIL_WEIGHT = 4  # the degrees of freedom of Student's t
MAX_DRIFT = 0.75  # of the natural shape or of the settings' effect; past it this is another mill

# What may drift, and by about how much: the natural shape's size at both ends and between them, the settings'
# effect, and the first modes of the shape itself: growing with the plate, between the ends, and alike for all plates.
OFFSET_MODES = 3
_OFFSET_SPREADS = np.outer([0.1, 0.05, 0.1], 0.4 ** np.arange(OFFSET_MODES)).ravel()
_PRIOR_PRECISION = np.diag(np.r_[0.25, 0.05, 0.1, _OFFSET_SPREADS] ** -2.0)
_EFFECT = 2
_BETWEEN_ENDS = np.array([[1.0], [-1.0]])
_UNIT_OFFSETS = np.eye(OFFSET_MODES, MODES)[:, None] * np.ones((2, 1))
_OFFSETS = np.concatenate([_UNIT_OFFSETS, _UNIT_OFFSETS * _BETWEEN_ENDS, _UNIT_OFFSETS])
_GROWTH = np.repeat([1, 1, 0], OFFSET_MODES)[:, None, None]  # each offset's power of the plate's size


class Drift(NamedTuple):
    amounts: Array  # of each kind, in the order of _PRIOR_PRECISION
    errors: Array  # (kinds, kinds): independent ways in which `amounts` may be off, by one standard deviation each
    pieces: int = 0  # that the estimate rests on
    objection: str = ""  # why the model should not be trusted now


NO_DRIFT = Drift(np.zeros(len(_PRIOR_PRECISION)), np.zeros((0, len(_PRIOR_PRECISION))))


class Feedback:
    def __init__(self, forward: Forward, finishing: Finishing, ranges: Ranges) -> None:
        self._forward, self._finishing, self._ranges = forward, finishing, ranges
        self._evidence: WeakKeyDictionary[Piece, Array | None] = WeakKeyDictionary()

    def estimate(self, recent: Sequence[Piece]) -> Drift:
        """From pieces in rolling order, oldest first."""
        seen = [piece for piece in recent if piece.finished or (piece.intermediate and piece.mid_thickness_mm)]
        latest = list({piece.piece_id: piece for piece in seen}.values())[-RECENT_PIECES:]
        if new := [piece for piece in latest if piece not in self._evidence]:
            self._evidence.update(zip(new, self._examine(new), strict=True))
        evidence = [each for piece in latest if (each := self._evidence[piece]) is not None]
        return _robust_fit(np.array(evidence)) if len(evidence) >= LEAST_PIECES else NO_DRIFT

    def correction(self, amounts: Array, size: Array, baseline: Baseline) -> tuple[Array, Array]:
        """For `amounts`, (drifts, kinds): each drift adds gain x modes + offsets, (slabs, drifts, 2, MODES)."""
        no_effect = baseline._replace(effect=-baseline.natural)  # the gain is to act on all but the natural shape
        return amounts[:, _EFFECT], np.einsum("dk,skem->sdem", amounts, self._kinds(size, no_effect))

    def _kinds(self, size: Array, baseline: Baseline) -> Array:
        """What one unit of each kind of drift does: (slabs, kinds, 2, MODES)."""
        gains = np.stack([baseline.natural, baseline.natural * _BETWEEN_ENDS, baseline.effect], axis=1)
        return np.concatenate([gains, self._forward.natural_size_mm * size[..., None] ** _GROWTH * _OFFSETS], axis=1)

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
            columns = np.concatenate([self._kinds(slabs.size, baseline), residual[:, None]], axis=1)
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
    objection = ""
    if freshness @ kept < freshness.sum() / 2:
        objection = "the latest pieces do not fit the model: check the cameras, or train again"
    elif np.abs(amounts).max() > MAX_DRIFT:
        objection = "the mill has drifted too far from its history: train again"
    errors = np.linalg.inv(np.linalg.cholesky(sums[:, :-1] + _PRIOR_PRECISION))
    return Drift(amounts, errors, int(kept.reshape(-1, 2).any(axis=1).sum()), objection)
