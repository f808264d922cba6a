"""What tracking works with. Times ending in _s are on the service's steady clock."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import Field

from platevision.core.contours import EndName
from platevision.core.records.ends import EndShape
from platevision.edge.config import Section
from platevision.edge.gauge.readings import Refusal


class TrackingConfig(Section):
    """The `tracking:` section of the configuration."""

    window_s: float = Field(default=60.0, gt=0, le=600)  # from the bite until the tail has surely reached the camera
    clearing_s: float = Field(default=10.0, ge=0, le=600)  # for a piece to leave after the next one's bite
    least_gap_s: float = Field(default=15.0, ge=0, le=600)  # from a piece's last bite to the next piece's first
    width_tolerance_mm: float = Field(default=40.0, ge=1, le=300)  # between the measured width and Level 2's


@dataclass(frozen=True, eq=False)
class SeenEnd:
    """An end that crossed a camera's view. How it measures depends on how thick its piece is."""

    id: int
    end: EndName
    seen_s: float  # when it came into view
    travel_mm: float  # along x
    measure: Callable[[float], EndShape | Refusal]  # given a thickness in mm
