"""Whether a trained model is ready to be used, why, and what to do next. It follows from the bundle's own scores."""

from collections.abc import Mapping
from typing import NamedTuple

from platevision.models.plan_view.answers import COVERAGE
from platevision.models.plan_view.details import Details

MOST_ERROR_MM = 10.0  # of the finished contour, on average
LEAST_COVERAGE = 0.6  # with the ten test pieces of a short history, sound intervals seldom hold less
MOST_SHARE_OF_BASELINE = 1.25  # one product on one setting leaves nothing but scatter to predict


class Readiness(NamedTuple):
    """A model's verdict."""

    ready: bool
    reasons: list[str]  # if it is not ready, only what stands in the way
    next_step: str

    @property
    def headline(self) -> str:
        """The verdict and its reasons, in one sentence."""
        return f"{'Ready' if self.ready else 'Not ready'}: {'; '.join(self.reasons)}."


def judge(details: Details, scores: Mapping[str, float | None]) -> Readiness:
    """The verdict on a bundle. One of format version 1 has no scores for the choice of settings."""
    error_mm, covered = scores.get("mae_mm"), scores.get("contour_coverage") or 0.0
    check_history = "Check that each row's contours and settings are its own piece's, and that the cameras held; leave out what is not so, and train again."
    predicts = f"finished contours are {float('nan') if error_mm is None else error_mm:.1f} mm off"
    tests = [
        (error_mm is not None and error_mm <= MOST_ERROR_MM, predicts, f"over {MOST_ERROR_MM:g} mm", check_history),
        (
            covered >= LEAST_COVERAGE,
            f"their {COVERAGE:.0%} intervals hold {covered:.0%} of points",
            "far too few",
            check_history,
        ),
    ]
    if details.method == "paper":
        step = "Train again without --method paper, which is there for comparison."
        tests.append(
            (False, "the paper's method cannot tell a gain from a loss", "so its settings cannot be scored", step)
        )
    if (forward_mm := scores.get("forward_error_mm")) is not None:
        baseline_mm, held = scores.get("forward_baseline_mm") or 0.0, scores.get("forward_coverage") or 0.0
        from_settings = f"from slab and settings alone, ends are predicted within {forward_mm:.0f} mm, against {baseline_mm:.0f} mm for the recent mean"
        tests += [
            (forward_mm <= MOST_SHARE_OF_BASELINE * baseline_mm, from_settings, "which is no better", check_history),
            (
                held >= LEAST_COVERAGE,
                f"those {COVERAGE:.0%} intervals hold {held:.0%} of ends",
                "far too few",
                check_history,
            ),
        ]
    if details.fault:
        tests.append(
            (
                False,
                details.fault,
                "",
                "Check the sign and the units of the settings that Level 2 reports, and train again.",
            )
        )
    if failed := [test for test in tests if not test[0]]:
        return Readiness(False, [", ".join(filter(None, test[1:3])) for test in failed], failed[0][3])
    return Readiness(True, [test[1] for test in tests], "Activate it with: platevision model activate CONFIG BUNDLE")
