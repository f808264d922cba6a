"""What one camera's view of a piece says about the piece's coefficients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Piece
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.prior import (
    COEFFICIENTS,
    ECHO,
    FINISHING,
    GAINS,
    plate_sizes,
    weight_factors,
)
from platevision.models.plan_view.estimator.responses import (
    Gain,
    finishing_responses,
    profile_responses,
    widening_responses,
)
from platevision.models.plan_view.shapes import (
    HALF_LANES,
    MODES,
    MODES_FROM_HALF,
    modes_and_mean,
    stacked,
    to_half,
    width_halves,
)


class ShapeEvidence(NamedTuple):
    """The first view of the ends or widths: modes = exp(log size) x natural shape + linear @ coefficients + noise."""

    piece: Piece
    factors: Array  # of each weight, from prior.weight_factors
    modes: Array  # (2 x MODES,): of the intermediate view, ends being stretched; or of the finished, if it is alone
    linear: Array  # (2 x MODES, coefficients)
    lopsided_mm: Array  # (51,): as in the posterior, of both these ends; 0 for widths

    def is_same(self, other: "Evidence") -> bool:
        """Whether the filter would make the same of both."""
        if not isinstance(other, ShapeEvidence) or not all(map(np.array_equal, self[1:], other[1:])):
            return False
        names = ("slab", "time_s", "grade", "simulated", "profiles", "own", "sent", "thickness_share")
        return all(getattr(self.piece, name) == getattr(other.piece, name) for name in names)


class FinishingEvidence(NamedTuple):
    """The second view: added = responses @ finishing gains + noise."""

    added: Array  # (2 x MODES,): the finished ends less the stretched intermediate ones. Widths add each half's mean.
    responses: Array  # (as many, shapes)
    widened_mm: Array | None = None  # of widths, (2, 51): the same by station

    def is_same(self, other: "Evidence") -> bool:
        """Whether the filter would make the same of both."""
        return isinstance(other, FinishingEvidence) and all(map(np.array_equal, self[:2], other[:2]))


Evidence = ShapeEvidence | FinishingEvidence


def evidence_of(pieces: Sequence[Piece], leftover: Leftover, conventions: Conventions) -> list[list[Evidence]]:
    """For each piece, the evidence of each camera that saw it whole, in order. Each piece `shows` the model's pass."""
    pieces, profiled_pass = list(map(conventions.adopted, pieces)), conventions.profiled_pass
    batch = Batch.of(pieces, profiled_pass)
    sent = np.array([{**piece.profiles, **piece.sent}[profiled_pass].as_array() for piece in pieces]).reshape(-1, 4)
    responses = profile_responses(batch, np.stack([batch.settings, sent], axis=1), conventions.addition)
    seen = (_seen_widths if profiled_pass == "sizing" else _seen_ends)(pieces, batch)
    finishing = seen.finishing.transpose(0, 2, 3, 1)
    corrections = leftover(batch, batch.settings[:, None])[:, 0]
    factors, found = weight_factors(batch, [piece.temperature_c for piece in pieces]), []
    for row, piece in enumerate(pieces):
        is_roughed, is_finished = piece.views(profiled_pass)
        linear = np.zeros((2, MODES, COEFFICIENTS))
        linear[np.arange(2)[:, None], :, GAINS] = responses[row, 0]
        linear[..., ECHO] = responses[row, 1, Gain.MAIN] - responses[row, 0, Gain.MAIN]
        linear[..., FINISHING] = -finishing[row, :, :MODES] if is_roughed else 0
        modes = (seen.roughed if is_roughed else seen.finished)[row, :, :MODES] - corrections[row]
        views: list[Evidence] = [
            ShapeEvidence(piece, factors[row], modes.ravel(), linear.reshape(2 * MODES, -1), seen.lopsided_mm[row])
        ]
        if is_roughed and is_finished:
            added = (seen.finished[row] - seen.roughed[row]).ravel()
            views.append(FinishingEvidence(added, finishing[row].reshape(len(added), -1), seen.widened_mm[row]))
        found.append(views)
    return found


class _Seen(NamedTuple):
    """What the cameras saw of many pieces, with NaN where one saw nothing. The modes of widths end with their mean."""

    roughed: Array  # (pieces, 2, modes): as the finished piece would be, were finishing to add nothing
    finished: Array
    finishing: Array  # (pieces, shapes, 2, modes): what it may add
    lopsided_mm: Array  # (pieces, 51)
    widened_mm: Sequence[Array | None]


def _seen_ends(pieces: Sequence[Piece], batch: Batch) -> _Seen:
    stretched_mm = batch.stretched(stacked(piece.intermediate for piece in pieces))
    finished_mm, halves_mm = stacked(piece.finished for piece in pieces), to_half(stretched_mm)
    first_mm = np.where(np.isnan(stretched_mm), finished_mm, stretched_mm)
    lopsided_mm = np.abs(first_mm - first_mm[..., ::-1]).mean(axis=1)[:, -HALF_LANES:] / 2 / plate_sizes(batch)[:, None]
    modes = halves_mm @ MODES_FROM_HALF, to_half(finished_mm) @ MODES_FROM_HALF
    return _Seen(*modes, finishing_responses(batch, halves_mm), lopsided_mm, [None] * len(pieces))


def _seen_widths(pieces: Sequence[Piece], batch: Batch) -> _Seen:
    roughed_mm = width_halves(piece.mid_widths_mm for piece in pieces)
    finished_mm, level_mm = width_halves(piece.widths_mm for piece in pieces), np.zeros((len(pieces), HALF_LANES))
    modes = modes_and_mean(roughed_mm), modes_and_mean(finished_mm)
    return _Seen(*modes, widening_responses(batch, roughed_mm), level_mm, list(finished_mm - roughed_mm))
