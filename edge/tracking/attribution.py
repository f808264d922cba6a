"""Which piece does each end at one camera belong to?

Each pass opens a window of time in which its piece may come past the camera. An end is a piece's only if it fits
that piece's last pass and no other pass, and if all the ends in the window could be one plate's. The answer depends
on when things happened, not on when we heard of them. An end that a pass not yet reported could explain is held back.

Times ending in _s are on the service's steady clock.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from math import inf

from pydantic import Field

from platevision.core.contours import EndName
from platevision.core.records.ends import Attribution, EndShape, PassEvent
from platevision.edge.config import Section
from platevision.edge.gauge.readings import Refusal

MIN_TRAVEL_MM = 20.0  # an end that moved less has no known direction
SAME_END_MM = 1.0  # beyond their uncertainties, two sightings of one end differ by less than this
GUESSED_THICKNESS_MM = 50.0  # for keeping the shape of an end that no pass explains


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


@dataclass(eq=False)
class Window:
    """The time after a pass in which its piece may come past the camera, and the ends that were seen in it."""

    event: PassEvent
    final: bool  # the piece leaves forwards, in the shape that we want
    next_bite_s: float
    closes_s: float
    blind_from_s: float  # from here on, we may have missed messages, or the piece itself
    cleared: bool = False
    disturbed: bool = False  # something has come back up the table, so what follows may be any piece
    ends: list[SeenEnd] = field(default_factory=list)  # those that went forwards and fit this pass alone
    shapes: dict[EndName, EndShape] = field(default_factory=dict)
    contradiction: str = ""

    def covers(self, time_s: float) -> bool:
        return self.event.bite_s <= time_s < self.closes_s

    def clear(self) -> None:
        """The piece has passed the camera, so it needs no time to leave after the next bite."""
        self.cleared, self.closes_s = True, min(self.closes_s, self.next_bite_s)


def open_windows(passes: Sequence[PassEvent], interruptions_s: Sequence[float], config: TrackingConfig) -> list[Window]:
    """One window for each pass at the stands that a camera serves, oldest first."""
    ordered = sorted(passes, key=lambda event: (event.bite_s, event.number))
    highest = {(event.piece, event.stand): event.number for event in sorted(passes, key=lambda event: event.number)}
    windows = []
    for event, following in zip_longest(ordered, ordered[1:]):
        next_bite_s = following.bite_s if following else inf
        clearing_s = config.clearing_s if following and following.piece != event.piece else 0.0
        closes_s = min(event.bite_s + config.window_s, next_bite_s + clearing_s)
        final = event.last and event.direction == "forward" and event.number == highest[event.piece, event.stand]
        blind_from_s = min((time_s for time_s in interruptions_s if time_s >= event.bite_s), default=inf)
        windows.append(Window(event, final, next_bite_s, closes_s, blind_from_s))
    return windows


def attribute(windows: Sequence[Window], ends: Sequence[SeenEnd], config: TrackingConfig) -> dict[int, Attribution]:
    """An attribution for each end, by its id. Fills `windows` with their ends."""
    attributions, waiting = {}, deque(windows)
    candidates: list[Window] = []
    for end in sorted(ends, key=lambda end: (end.seen_s, end.end)):
        while waiting and waiting[0].event.bite_s <= end.seen_s:
            candidates.append(waiting.popleft())
        candidates = [window for window in candidates if window.covers(end.seen_s)]
        attributions[end.id] = _judge(end, candidates, config)
    for window in windows:
        for end in _unconfirmed(window, config):
            if attributions[end.id].code == "attributed":
                reason = "it could be another piece's, until the next bite at this stand is reported"
                attributions[end.id] = Attribution("unconfirmed", reason, shape=attributions[end.id].shape)
        if any((first.end, second.end) == ("tail", "head") for first, second in pairwise(window.ends)):
            window.contradiction = "a head followed a tail within one pass"
        if window.contradiction:
            for end in window.ends:
                attributions[end.id] = Attribution("ambiguous", window.contradiction, shape=attributions[end.id].shape)
    return attributions


def _unconfirmed(window: Window, config: TrackingConfig) -> list[SeenEnd]:
    """The ends that may be the next piece's, if the camera has missed this one's and Level 2 is behind.

    The next piece is at least `least_gap_s` behind this one: its head follows our bite, and its tail our head, by more.
    """
    if window.next_bite_s < inf:
        return []
    head_s = next((end.seen_s for end in window.ends if end.end == "head"), inf)
    if head_s > window.event.bite_s + config.least_gap_s:
        return window.ends  # a tail with no head before it may also be a stray one, from an earlier piece
    return [end for end in window.ends if end.seen_s > head_s + config.least_gap_s]


def _judge(end: SeenEnd, candidates: list[Window], config: TrackingConfig) -> Attribution:
    if not candidates:
        return Attribution("no_pass", "Level 2 reported no pass for this time", shape=_shape(end, GUESSED_THICKNESS_MM))
    finals = [window for window in candidates if window.final]
    if not finals:
        return Attribution("earlier_pass", "seen during a pass that was not a last, forward one")
    shape = _shape(end, finals[-1].event.thickness_mm)
    if end.travel_mm <= -MIN_TRAVEL_MM:
        for window in finals:
            window.disturbed |= window.cleared or not _is_known(end, window)
        return Attribution("wrong_direction", "it moved back towards the stand", shape=shape)
    if end.travel_mm < MIN_TRAVEL_MM:
        return Attribution("wrong_direction", "it stood still or was in one frame only", shape=shape)
    fitting = [window for window in candidates if _fits_width(end, window.event, config)]
    if not fitting:
        reason = f"Level 2 gave a width of {finals[-1].event.width_mm:.0f} mm"
        reason += f", but it measures {shape.width_mm:.0f}" if shape else ""
        return Attribution("wrong_width", reason, shape=shape)
    *older, newest = fitting
    if not all(_follows_its_piece(end, window) for window in older):
        return Attribution("ambiguous", "it fits the passes of two pieces", shape=shape)
    for window in older:
        window.clear()
    return _claim(end, newest)


def _follows_its_piece(end: SeenEnd, window: Window) -> bool:
    """Nothing overtakes between stand and camera: once a second head is there, the first one's piece has gone."""
    measured = _shape(end, window.event.thickness_mm) is not None
    return end.end == "head" and "head" in window.shapes and measured and not _is_known(end, window)


def _claim(end: SeenEnd, window: Window) -> Attribution:
    """Give an end to the only pass that it fits, unless a piece may have gone by unnoticed."""
    if not window.final:
        return Attribution("earlier_pass", "it fits only a pass that was not a last, forward one")
    measured = end.measure(window.event.thickness_mm)
    shape = measured if isinstance(measured, EndShape) else None
    if end.seen_s >= window.blind_from_s:
        return Attribution("interrupted", "the camera or the service was away for a time since this pass", shape=shape)
    if window.disturbed:
        return Attribution("ambiguous", "a piece had come back up the table", shape=shape)
    window.ends.append(end)
    if end.end == "tail":
        window.clear()
    attribution = Attribution("attributed", "", window.event.piece, window.event.stand, window.event.number, shape)
    if isinstance(measured, Refusal):
        return replace(attribution, code=measured.code, reason=measured.reason)
    if end.end not in window.shapes:
        window.shapes[end.end] = measured
        return attribution
    if not _is_known(end, window):
        window.contradiction = f"two different {end.end}s were seen within one pass"
    return replace(attribution, code="repeat", reason="this end had been measured already")


def _fits_width(end: SeenEnd, event: PassEvent, config: TrackingConfig) -> bool:
    """An end that cannot be measured might be any piece's."""
    shape = _shape(end, event.thickness_mm)
    return shape is None or abs(shape.width_mm - event.width_mm) <= config.width_tolerance_mm


def _is_known(end: SeenEnd, window: Window) -> bool:
    """Whether this is an end that the window has seen before, as when its piece oscillates."""
    known, shape = window.shapes.get(end.end), _shape(end, window.event.thickness_mm)
    if known is None or shape is None:
        return False
    return known.distance_mm(shape) <= SAME_END_MM + known.uncertainty_mm + shape.uncertainty_mm


def _shape(end: SeenEnd, thickness_mm: float) -> EndShape | None:
    measured = end.measure(thickness_mm)
    return measured if isinstance(measured, EndShape) else None
