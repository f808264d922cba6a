"""What a plan-view model says about a piece."""

from dataclasses import dataclass
from statistics import NormalDist

from platevision.core.arrays import Array
from platevision.core.profiles import ThicknessProfile

COVERAGE = 0.9  # the share of true values that an interval is made to hold
COVERAGE_SIGMAS = NormalDist().inv_cdf((1 + COVERAGE) / 2)  # how far it reaches, if errors are normal


@dataclass(frozen=True, eq=False)
class PredictedEnd:
    """A finished end: its symmetric contour, (101,), and its irregular area, each with an interval."""

    contour_mm: Array
    low_mm: Array
    high_mm: Array
    area_mm2: float
    area_low_mm2: float
    area_high_mm2: float


@dataclass(frozen=True, eq=False)
class PredictedWidths:
    """A finished plate's widths, (101,) from the tail to the head, with an interval."""

    widths_mm: Array
    low_mm: Array
    high_mm: Array


@dataclass(frozen=True, eq=False)
class PredictedPlate:
    """Both finished ends of one piece, and its widths if the roughing camera measured those."""

    piece_id: str
    head: PredictedEnd
    tail: PredictedEnd
    unfamiliar: str  # what lies outside the history, so that the intervals may not hold; empty if nothing does
    widths: PredictedWidths | None = None


@dataclass(frozen=True)
class Recommendation:
    """The settings for one pass of one slab, and why."""

    piece_id: str
    settings: ThicknessProfile  # the mill's own, untouched, if declined
    declined: bool
    reason: str
    expected_saving_mm2: float  # of crop and side loss together, against the mill's own settings; 0 if declined
    expected_saving_share: float  # that, over the loss in what this pass shapes
    exploring: bool  # nudged away from the best settings, to learn from
    curve: list[tuple[float, float]]  # seven points of (mm along Slab.span_mm, extra thickness in mm)
