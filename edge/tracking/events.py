"""What tracking works with. Times ending in _s are on the service's steady clock."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import Field

from platevision.core.contours import EndName
from platevision.core.messages import Direction, Stand
from platevision.edge.config import Section
from platevision.edge.gauge.readings import EndMeasurement, Refusal, RefusalCode

VerdictCode = Literal[
    RefusalCode,
    "attributed",
    "repeat",
    "earlier_pass",
    "no_pass",
    "wrong_direction",
    "wrong_width",
    "ambiguous",
    "interrupted",
    "unconfirmed",
]


class TrackingConfig(Section):
    window_s: float = Field(default=60.0, gt=0, le=600)  # from the bite until the tail has surely reached the camera
    clearing_s: float = Field(default=10.0, ge=0, le=600)  # for a piece to leave after the next one's bite
    least_gap_s: float = Field(default=15.0, ge=0, le=600)  # from a piece's last bite to the next piece's first
    width_tolerance_mm: float = Field(default=40.0, ge=1, le=300)  # between the measured width and Level 2's


@dataclass(frozen=True)
class PassEvent:
    piece: int  # the piece's row in the history: a mill may use a piece id twice
    stand: Stand
    number: int
    last: bool
    direction: Direction
    thickness_mm: float
    width_mm: float
    turned_deg: int
    bite_s: float = field(compare=False)


@dataclass(frozen=True)
class EndShape:
    """A measurement as the history keeps it."""

    thickness_mm: float  # the height at which it was measured
    width_mm: float
    contour_mm: list[float]
    area_mm2: float
    symmetry_ratio: float
    uncertainty_mm: float
    skew_deg: float
    shear_point_mm: tuple[float, float]
    bridged_lanes: tuple[int, ...]

    @classmethod
    def of(cls, measured: EndMeasurement, thickness_mm: float) -> "EndShape":
        np.asarray_chkfinite([*measured.contour_mm, measured.width_mm, measured.uncertainty_mm])
        return cls(
            thickness_mm,
            round(float(measured.width_mm), 2),
            measured.contour_mm.astype(float).round(2).tolist(),
            round(measured.area_mm2, 0),
            round(measured.symmetry_ratio, 4),
            round(float(measured.uncertainty_mm), 3),
            round(float(measured.skew_deg), 3),
            (round(float(measured.shear_point_mm[0]), 1), round(float(measured.shear_point_mm[1]), 1)),
            tuple(map(int, measured.bridged_lanes)),
        )

    def distance_mm(self, other: "EndShape") -> float:
        """The mean difference between two contours, wherever their shear lines fell."""
        difference_mm = np.subtract(self.contour_mm, other.contour_mm)
        return float(np.abs(difference_mm - difference_mm.mean()).mean())


@dataclass(frozen=True, eq=False)
class SeenEnd:
    """An end that crossed a camera's view. How it measures depends on how thick its piece is."""

    id: int
    end: EndName
    seen_s: float  # when it came into view
    travel_mm: float  # along x
    measure: Callable[[float], EndShape | Refusal]  # given a thickness in mm


@dataclass(frozen=True)
class Verdict:
    """Only an `attributed` end is published and learned from."""

    code: VerdictCode
    reason: str = ""
    piece: int | None = None
    pass_number: int | None = None
    shape: EndShape | None = None
