"""Whether a trained model is ready to be used, why, and what to do next. It follows from the bundle's own scores."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from platevision.models.plan_view.answers import COVERAGE
from platevision.models.plan_view.details import Details

MOST_ERROR_MM = 10.0  # of the finished contour, on average
LEAST_COVERAGE = 0.6  # with the ten test pieces of a short history, sound intervals seldom hold less
MOST_SHARE_OF_BASELINE = 1.25  # one product on one setting leaves nothing but scatter to predict

ACTIVATE = "Give it to the service with `platevision model activate`, or try it with `platevision recommend`."
CHECK_HISTORY = "Leave out the pieces whose contours or settings may be wrong or another piece's, and train again."
CHECK_SETTINGS = "Check the contours, and the sign and units of the settings that Level 2 reports, and train again."
USE_DEFAULT = "Train again without `--method paper`, which is there for comparison."


class Readiness(NamedTuple):
    """A model's verdict."""

    ready: bool
    reasons: list[str]  # if it is not ready, only what stands in the way
    next_step: str

    @property
    def headline(self) -> str:
        """The verdict and its reasons, in one sentence."""
        return f"{'Ready' if self.ready else 'Not ready'}: {'; '.join(self.reasons)}."


class _Test(NamedTuple):
    holds: bool
    finding: str
    complaint: str = ""
    next_step: str = CHECK_HISTORY


def judge(details: Details, scores: Mapping[str, float | None]) -> Readiness:
    """The verdict on a bundle. One of format version 1 has no scores for the choice of settings."""
    known = {name: math.nan if score is None else score for name, score in scores.items()}  # NaN passes no test
    error_mm, covered, aim = known["mae_mm"], known["contour_coverage"], f"{COVERAGE:.0%} intervals"
    tests = [
        _Test(not details.fault, details.fault, next_step=CHECK_SETTINGS),
        _Test(details.method != "paper", "", "the paper's method cannot tell a gain from a loss", USE_DEFAULT),
        _Test(error_mm <= MOST_ERROR_MM, f"finished contours are {error_mm:.1f} mm off", f"over {MOST_ERROR_MM:g} mm"),
        _Test(covered >= LEAST_COVERAGE, f"their {aim} hold {covered:.0%} of points", "far too few"),
    ]
    if "forward_error_mm" in known:
        forward_mm, baseline_mm, held = (known[f"forward_{name}"] for name in ("error_mm", "baseline_mm", "coverage"))
        finding = (
            f"slab and settings predict an end to {forward_mm:.0f} mm, and the recent mean to {baseline_mm:.0f} mm"
        )
        tests.append(_Test(forward_mm <= MOST_SHARE_OF_BASELINE * baseline_mm, finding, "which is better"))
        tests.append(_Test(held >= LEAST_COVERAGE, f"the {aim} from slab and settings hold {held:.0%}", "far too few"))
    if failed := [test for test in tests if not test.holds]:
        reasons = [", ".join(filter(None, [test.finding, test.complaint])) for test in failed]
        return Readiness(False, reasons, failed[0].next_step)
    return Readiness(True, [test.finding for test in tests if test.finding], ACTIVATE)
