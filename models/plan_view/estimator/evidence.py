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
from platevision.models.plan_view.estimator.responses import Gain, finishing_responses, profile_responses
from platevision.models.plan_view.shapes import HALF_LANES, MODES, MODES_FROM_HALF, stacked, to_half


class EndsEvidence(NamedTuple):
    """The first view of a piece's ends: modes = exp(log size) x natural shape + linear @ coefficients + noise."""

    piece: Piece
    factors: Array  # of each weight, from prior.weight_factors
    modes: Array  # (2 x MODES,): the intermediate ends, stretched; or the finished ones, if there are no others
    linear: Array  # (2 x MODES, coefficients)
    lopsided_mm: Array  # (51,): as in the posterior, of both these ends

    def is_same(self, other: "Evidence") -> bool:
        """Whether the filter would make the same of both."""
        if not isinstance(other, EndsEvidence) or not all(map(np.array_equal, self[1:], other[1:])):
            return False
        names = ("slab", "time_s", "grade", "simulated", "own", "sent", "thickness_share")
        return all(getattr(self.piece, name) == getattr(other.piece, name) for name in names)


class FinishingEvidence(NamedTuple):
    """The second view: added = responses @ finishing gains + noise."""

    added: Array  # (2 x MODES,): the finished ends less the stretched intermediate ones
    responses: Array  # (2 x MODES, shapes)

    def is_same(self, other: "Evidence") -> bool:
        """Whether the filter would make the same of both."""
        return isinstance(other, FinishingEvidence) and all(map(np.array_equal, self, other))


Evidence = EndsEvidence | FinishingEvidence


def evidence_of(pieces: Sequence[Piece], leftover: Leftover, conventions: Conventions) -> list[list[Evidence]]:
    """For each piece, the evidence of each camera that saw both its ends, in order. Every piece has some ends."""
    pieces = list(map(conventions.adopted, pieces))
    batch = Batch.of(pieces)
    sent = np.array([piece.sent.get("broadsiding", piece.broadsiding).as_array() for piece in pieces]).reshape(-1, 4)
    responses = profile_responses(batch, np.stack([batch.settings, sent], axis=1), conventions.addition)
    stretched_mm = to_half(stacked(piece.intermediate for piece in pieces)) * batch.stretch[:, None, None]
    finishing = finishing_responses(batch, stretched_mm).transpose(0, 2, 3, 1)
    stretched, finished = (
        each @ MODES_FROM_HALF for each in (stretched_mm, to_half(stacked(p.finished for p in pieces)))
    )
    corrections = leftover(batch, batch.settings[:, None])[:, 0]
    factors, found = weight_factors(batch, [piece.temperature_c for piece in pieces]), []
    for row, piece in enumerate(pieces):
        linear = np.zeros((2, MODES, COEFFICIENTS))
        linear[np.arange(2)[:, None], :, GAINS] = responses[row, 0]
        linear[..., ECHO] = responses[row, 1, Gain.MAIN] - responses[row, 0, Gain.MAIN]
        linear[..., FINISHING] = -finishing[row] if piece.intermediate else 0
        modes = (stretched if piece.intermediate else finished)[row] - corrections[row]
        ends_mm = stacked([piece.intermediate or piece.finished])[0] * (batch.stretch[row] if piece.intermediate else 1)
        lopsided_mm = np.abs(ends_mm - ends_mm[:, ::-1]).mean(axis=0)[-HALF_LANES:] / 2 / plate_sizes(batch)[row]
        views: list[Evidence] = [
            EndsEvidence(piece, factors[row], modes.ravel(), linear.reshape(2 * MODES, -1), lopsided_mm)
        ]
        if piece.intermediate and piece.finished:
            views.append(FinishingEvidence((finished - stretched)[row].ravel(), finishing[row].reshape(2 * MODES, -1)))
        found.append(views)
    return found
