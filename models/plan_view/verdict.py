"""Whether a trained model is ready to be used, why, and what to do next. It follows from the bundle's own scores."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from platevision.models.plan_view.answers import COVERAGE
from platevision.models.plan_view.details import SIZING_SCORES, Details

AIM = f"{COVERAGE:.0%} intervals"
MOST_ERROR_MM = 10.0  # of the finished contour, on average
LEAST_COVERAGE = 0.6  # with the ten test pieces of a short history, sound intervals seldom hold less
MOST_SHARE_OF_BASELINE = 1.25  # one product on one setting leaves nothing but scatter to predict
MOST_GAIN = 3.0  # of what constant volume expects

NO_SIDES = "it has learned nothing of the sides"
ADD_SIDES = "Train the default method on at least 60 pieces with widths and sizing settings, with limits for those."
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

    @property
    def for_sizing(self) -> str:
        """The headline of a verdict on the sides and, if they are not ready, what follows."""
        return f"Sizing profile. {self.headline}" + f" The ends do not depend on it. {self.next_step}" * (
            not self.ready
        )


class _Test(NamedTuple):
    holds: bool
    finding: str
    complaint: str = ""
    next_step: str = CHECK_HISTORY


def judge(details: Details, scores: Mapping[str, float | None]) -> Readiness:
    """The verdict on a bundle's ends. One of format version 1 has no scores for the choice of settings."""
    known = _known(scores)
    tests = [
        _Test(not details.fault, details.fault, next_step=CHECK_SETTINGS),
        _Test(details.method != "paper", "", "the paper's method cannot tell a gain from a loss", USE_DEFAULT),
        *_finishing_tests(known["mae_mm"], known["contour_coverage"], "contours", "points"),
    ]
    return _verdict(tests + (_forward_tests(known, "an end", 0) if "forward_error_mm" in known else []))


def judge_sizing(details: Details, scores: Mapping[str, float | None]) -> Readiness:
    """The verdict on a bundle's sides. It has no say in the advice for the ends."""
    if not details.sizing:
        return Readiness(False, [NO_SIDES], ADD_SIDES)
    known = _known(scores, SIZING_SCORES)
    too_strong = f"Dh_s does {known['gain']:.1f} times what constant volume expects, as if it were not in mm"
    tests = [
        _Test(not details.sizing.fault, details.sizing.fault, next_step=CHECK_SETTINGS),
        _Test(known["gain"] <= MOST_GAIN, "", too_strong, CHECK_SETTINGS),
    ]
    if "mae_mm" in known:  # both cameras measure widths
        tests += _finishing_tests(known["mae_mm"], known["coverage"], "widths", "widths")
    return _verdict(tests + _forward_tests(known, "the sides", 1))


def _known(scores: Mapping[str, float | None], prefix: str = "") -> dict[str, float]:
    """The scores whose names start with `prefix`, without it. A missing one is NaN, which passes no test."""
    chosen = ((name, score) for name, score in scores.items() if name.startswith(prefix))
    return {name.removeprefix(prefix): math.nan if score is None else score for name, score in chosen}


def _finishing_tests(error_mm: float, covered: float, shapes: str, points: str) -> list[_Test]:
    return [
        _Test(error_mm <= MOST_ERROR_MM, f"finished {shapes} are {error_mm:.1f} mm off", f"over {MOST_ERROR_MM:g} mm"),
        _Test(covered >= LEAST_COVERAGE, f"their {AIM} hold {covered:.0%} of {points}", "far too few"),
    ]


def _forward_tests(known: Mapping[str, float], shape: str, digits: int) -> list[_Test]:
    error_mm, baseline_mm, held = (known[f"forward_{name}"] for name in ("error_mm", "baseline_mm", "coverage"))
    error, baseline = (f"{each:.{digits}f} mm" for each in (error_mm, baseline_mm))
    finding = f"slab and settings predict {shape} to {error}, and the recent mean to {baseline}"
    return [
        _Test(error_mm <= MOST_SHARE_OF_BASELINE * baseline_mm, finding, "which is better"),
        _Test(held >= LEAST_COVERAGE, f"the {AIM} from slab and settings hold {held:.0%}", "far too few"),
    ]


def _verdict(tests: list[_Test]) -> Readiness:
    if failed := [test for test in tests if not test.holds]:
        reasons = [", ".join(filter(None, [test.finding, test.complaint])) for test in failed]
        return Readiness(False, reasons, failed[0].next_step)
    return Readiness(True, [test.finding for test in tests if test.finding], ACTIVATE)
