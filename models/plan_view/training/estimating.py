"""Running the estimator over a history, and scoring it on each piece before it has seen that piece."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Piece
from platevision.models.plan_view.answers import COVERAGE_SIGMAS
from platevision.models.plan_view.batches import Batch, in_parts
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.estimator.evidence import ShapeEvidence, evidence_of
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior, belief_about, designs
from platevision.models.plan_view.estimator.prior import GAINS, NATURAL
from platevision.models.plan_view.estimator.responses import Gain
from platevision.models.plan_view.estimator.update import linearised, update
from platevision.models.plan_view.faults import WATCHED_PIECES, find_fault
from platevision.models.plan_view.shapes import HALF_FROM_MODES, MODES, MODES_FROM_HALF, stacked, to_half

MOST_PIECES = 1500  # the mill's drift leaves next to nothing of older ones
MOST_SCORED_PIECES = 200
BASELINE_PIECES = 20  # the baseline expects the mean of so many pieces before
PIECES_AT_ONCE = 100


class Estimated(NamedTuple):
    """The estimator at the end of a history."""

    posterior: Posterior
    pieces: Sequence[Piece]  # those that it ran over
    residuals: Array  # (pieces, 2, MODES), in mm: each piece less what was expected of it beforehand
    outliers: Array  # (pieces,): whether each fitted neither its slab nor its settings
    before_test: Posterior  # as it was before the scored pieces
    scores: dict[str, float]
    fault: str

    def believed(self, count: int) -> Array:
        """Whether each of a history's `count` pieces is no outlier. Those too old to be run over count as none."""
        return np.asarray(np.r_[np.ones(count - len(self.outliers), bool), ~self.outliers])


def estimate(
    pieces: Sequence[Piece], conventions: Conventions, test_count: int, progress: Callable[[float], None]
) -> Estimated:
    """Filter pieces in rolling order, just as a Controller would. The latest `test_count` also score it."""
    pieces, posterior = pieces[-MOST_PIECES:], Posterior.first_day(conventions)
    first_scored = len(pieces) - min(test_count, MOST_SCORED_PIECES)
    seen, residuals, covered, outliers, latest = [], [], [], list[bool](), list[ShapeEvidence]()
    for part in in_parts(pieces, PIECES_AT_ONCE):
        for of_shape, *of_finishing in evidence_of(part, Leftover(), conventions):
            assert isinstance(of_shape, ShapeEvidence)
            coefficients = designs(posterior, [of_shape.piece], of_shape.factors[None])[0][0] @ posterior.mean
            residuals.append(of_shape.modes - linearised(posterior, of_shape, coefficients).modes)
            if len(outliers) == first_scored:
                before_test = posterior
            if len(outliers) >= first_scored:
                covered.append(_is_covered(posterior, of_shape))
            before, posterior = posterior, update(posterior, of_shape)
            outliers.append(posterior.unexplained - before.unexplained > 0.1 or posterior.unexplained > 0.9)
            posterior, latest = reduce(update, of_finishing, posterior), [*latest[1 - WATCHED_PIECES :], of_shape]
            seen.append(of_shape.modes)
        progress(len(outliers) / len(pieces))
    by_end, fault = np.reshape(residuals, (-1, 2, MODES)), find_fault(posterior, latest)
    finished = np.reshape(seen, (-1, 2, MODES))  # widths hardly change in finishing, and may have been seen only once
    if conventions.profiled_pass == "broadsiding":
        finished = to_half(stacked(piece.finished for piece in pieces)) @ MODES_FROM_HALF
    recent_means = [
        finished[max(row - BASELINE_PIECES, 0) : row].mean(axis=0) for row in range(first_scored, len(pieces))
    ]
    belief = belief_about(posterior, pieces[-1:], Batch.of(pieces[-1:], conventions.profiled_pass))
    main = GAINS[0, Gain.MAIN]
    scores = {
        "forward_error_mm": _median_error_mm(by_end[first_scored:]),
        "forward_baseline_mm": _median_error_mm(finished[first_scored:] - recent_means),
        "forward_coverage": float(np.mean(covered)),
        "gain": float(belief.mean[0, main]),
        "gain_std": float(np.sqrt(belief.covariance[0, main, main])),
        "scatter": float(np.sqrt(posterior.scatter_variance)),
    }
    return Estimated(posterior, pieces, by_end, np.array(outliers), before_test, scores, fault.problem if fault else "")


def _is_covered(posterior: Posterior, evidence: ShapeEvidence) -> Array:
    """For both halves, whether the depth of the tongue or the barrel lies within the interval that was expected."""
    belief = belief_about(posterior, [evidence.piece], Batch.of([evidence.piece], posterior.profiled_pass))
    model = linearised(posterior, evidence, belief.mean[0])
    variances = np.diag(model.jacobian @ belief.covariance[0] @ model.jacobian.T + model.scatter) + model.ripples
    return np.asarray(np.abs(evidence.modes - model.modes) <= COVERAGE_SIGMAS * np.sqrt(variances))[NATURAL[:, 0]]


def _median_error_mm(residuals: Array) -> float:
    """The mean error over the lanes, of the median half."""
    return float(np.median(np.abs(residuals @ HALF_FROM_MODES).mean(axis=-1)))
