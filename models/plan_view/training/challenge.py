"""Whether a newly trained model should take the place of the active one."""

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import symmetric
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.predictions import finished_by_estimator
from platevision.models.plan_view.training.train import Summary

LEAST_PIECES = 8
LEAST_GAIN = 0.03  # of the active model's error
LEAST_SIGMAS = 1.5  # of the paired difference's standard error


def challenge(candidate: PlanViewModel, active: PlanViewModel | None, summary: Summary) -> tuple[bool, str]:
    """Compare their finished ends on pieces that came after both their fits. Returns the decision and its reason.

    With no active model, the candidate must beat the estimator's own prediction. Both choose settings with the same
    estimator, so for that part it is enough that the candidate is ready: for the sides too, if the active one is.
    """
    if not candidate.readiness.ready:
        return False, candidate.readiness.headline
    if active and active.sizing_readiness.ready and summary.sizing_readiness and not summary.sizing_readiness.ready:
        return False, f"it would lose the sides: {'; '.join(summary.sizing_readiness.reasons)}"
    is_later = [active is None or active.history_age_s(piece.time_s) > 0 for piece in summary.test.pieces]
    if len(later := summary.test[np.array(is_later)]) < LEAST_PIECES:
        return False, f"only {len(later)} of its test pieces came after the active model's history"
    if active:
        predictions = active.predict(list(later.pieces))  # on the candidate's lanes, which may not be its own
        active_mm = np.array([[each.head.contour_mm, each.tail.contour_mm] for each in predictions])
    else:
        assert summary.before_test
        active_mm = finished_by_estimator(summary.before_test, later.batch, later.intermediate_mm)[0]

    def errors_mm(predicted_mm: Array) -> Array:
        return np.asarray(np.abs(predicted_mm - symmetric(later.finished_mm)).mean(axis=(1, 2)))

    old_mm, new_mm = errors_mm(active_mm), errors_mm(candidate.finishing(later.batch, later.intermediate_mm))
    least_mm = max(LEAST_GAIN * old_mm.mean(), LEAST_SIGMAS * np.std(old_mm - new_mm, ddof=1) / np.sqrt(len(later)))
    reason = f"{new_mm.mean():.2f} mm off on {len(later)} later pieces, against {old_mm.mean():.2f} mm"
    return bool(old_mm.mean() - new_mm.mean() > least_mm), reason
