"""What tracking reasons about: ends as seen, and the window of time that each pass opens.

Everything here is as for a camera on the stand's exit side. Times ending in _s are on the service's steady clock.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from math import inf

from pydantic import Field

from platevision.core.contours import EndName, shape_distance_mm
from platevision.core.records.ends import Crossing, EndShape, PassEvent
from platevision.core.records.pieces import PieceRecord
from platevision.edge.config import Section
from platevision.edge.gauge.readings import Refusal

MIN_TRAVEL_MM = 20.0  # an end that moved less has no known direction
SAME_END_MM = 1.0  # beyond their uncertainties, two sightings of one end differ by less than this
LEAST_SPEED_MM_S = 1000.0  # an end that crept through the view says nothing of how fast its plate goes on
LENGTH_SLACK = 1.3  # for a plate's speed, which is seen only at its ends


class TrackingConfig(Section):
    """The `tracking:` section of the configuration."""

    window_s: float = Field(default=60.0, gt=0, le=600)  # from the bite until the piece has surely reached the camera
    clearing_s: float = Field(default=10.0, ge=0, le=600)  # for a piece to leave after the next one's bite
    least_gap_s: float = Field(default=15.0, ge=0, le=600)  # from a piece's last bite to the next piece's first
    width_tolerance_mm: float = Field(default=40.0, ge=1, le=300)  # between the measured width and Level 2's


@dataclass(frozen=True)
class Departure:
    """Level 2 says that a piece has left the line. It has by then reported every bite up to `time_s`."""

    piece: int
    time_s: float


def departure_of(record: PieceRecord) -> Departure | None:
    """`left` carries no age, so it is taken to be as late as the piece's latest pass was."""
    if record.left_s is None or not record.passes:
        return None
    return Departure(record.id, record.left_s - record.passes[-1].age_s)


@dataclass(frozen=True, eq=False)
class SeenEnd:
    """An end that crossed a camera's view. How it measures depends on how thick its piece is, and on its side trim."""

    id: int
    end: EndName
    seen_s: float  # when it came into view
    travel_mm: float  # along x
    measure: Callable[[float, float], EndShape | Refusal]  # given a thickness and a trim, in mm
    crossing: Crossing = field(default_factory=Crossing)

    @property
    def goes_forward(self) -> bool:
        return self.travel_mm >= MIN_TRAVEL_MM

    @property
    def goes_back(self) -> bool:
        return self.travel_mm <= -MIN_TRAVEL_MM

    @property
    def speed_mm_s(self) -> float:
        """Infinite if it is not known."""
        return abs(self.travel_mm) / self.crossing.duration_s if self.crossing.duration_s else inf

    def shape_as(self, like: PassEvent | EndShape) -> EndShape | None:
        """Its shape at the thickness and trim of `like`, unless it is refused."""
        measured = self.measure(like.thickness_mm, like.trim_mm)
        return measured if isinstance(measured, EndShape) else None

    def differs_mm(self, known: EndShape | None) -> float:
        """How far it lies from this shape, beyond both their uncertainties. Infinite if it is refused."""
        if known is None or (shape := self.shape_as(known)) is None:
            return inf
        return shape_distance_mm(known.contour_mm, shape.contour_mm) - known.uncertainty_mm - shape.uncertainty_mm

    def looks_like(self, known: EndShape | None) -> bool:
        """Whether it could be another sighting of the end that had this shape."""
        return self.differs_mm(known) <= SAME_END_MM

    def fits_width(self, event: PassEvent, tolerance_mm: float) -> bool:
        """An end that cannot be measured might be any piece's."""
        shape = self.shape_as(event)
        return shape is None or abs(shape.width_mm - event.width_mm) <= tolerance_mm


@dataclass(eq=False)
class Window:
    """The time after a pass in which its piece may come past the camera, and the ends that were seen in it."""

    event: PassEvent
    final: bool  # the piece leaves forwards, in the shape that we want
    opens_s: float
    next_opens_s: float
    closes_s: float
    blind_from_s: float  # from here on, we may have missed messages, or the piece itself
    cleared: bool = False  # its piece has gone past the camera
    disturbance: str = ""  # if not empty, why later ends in this window could be any piece's
    ends: list[SeenEnd] = field(default_factory=list)  # those that went forwards and fit this pass alone
    shapes: dict[EndName, EndShape] = field(default_factory=dict)
    contradiction: str = ""  # if not empty, why its ends cannot all be one plate's
    head_came_first: bool = False  # the camera saw that no other steel went by ahead of it
    may_be_followed: bool = False  # by a piece that waits on the stand's other side, and runs through it with no bite

    @property
    def head(self) -> SeenEnd | None:
        return next((end for end in self.ends if end.end == "head"), None)

    def covers(self, time_s: float) -> bool:
        return self.opens_s <= time_s < self.closes_s

    def clear(self) -> None:
        """The piece has passed the camera, so it needs no time to leave after the next bite."""
        self.cleared, self.closes_s = True, min(self.closes_s, self.next_opens_s)

    def is_due(self, tail: SeenEnd) -> bool:
        """Whether a tail came so soon after the head that only this piece's length can lie between them."""
        if not (head := self.head):
            return False
        speed_mm_s = max(head.speed_mm_s, tail.speed_mm_s, LEAST_SPEED_MM_S)
        return tail.seen_s < head.seen_s + LENGTH_SLACK * self.event.length_mm / speed_mm_s

    def is_joined(self, tail: SeenEnd) -> bool:
        """Whether steel came into view with the head, and stayed without a break until this tail."""
        head = self.head
        return head is not None and self.opens_s <= tail.seen_s - tail.crossing.steel_before_s <= head.seen_s + 1e-3


def open_windows(
    passes: Sequence[PassEvent], interruptions_s: Sequence[float], config: TrackingConfig, least_travel_s: float
) -> list[Window]:
    """One window for each pass at the stands that a camera serves, oldest first."""
    ordered = sorted(passes, key=lambda event: (event.bite_s, event.number))
    highest = {(event.piece, event.stand): event.number for event in sorted(passes, key=lambda event: event.number)}
    windows = []
    for event, following in zip_longest(ordered, ordered[1:]):
        opens_s, next_opens_s = event.bite_s + least_travel_s, following.bite_s + least_travel_s if following else inf
        clearing_s = config.clearing_s if following and following.piece != event.piece else 0.0
        closes_s = min(event.bite_s + config.window_s, next_opens_s + clearing_s)
        final = event.last and event.direction == "forward" and event.number == highest[event.piece, event.stand]
        blind_from_s = min((time_s for time_s in interruptions_s if time_s >= event.bite_s), default=inf)
        windows.append(Window(event, final, opens_s, next_opens_s, closes_s, blind_from_s))
    return windows
