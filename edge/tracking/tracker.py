"""One camera's recent passes and ends, kept for as long as a late message may change what they mean."""

from collections import deque
from dataclasses import dataclass, field, replace
from itertools import takewhile
from math import inf

from platevision.core.messages import STANDS, Stand
from platevision.core.records.ends import Attribution, PassEvent
from platevision.edge.tracking.attribution import Attributor
from platevision.edge.tracking.parking import Parking
from platevision.edge.tracking.windows import Departure, SeenEnd, TrackingConfig, Window, open_windows

KEPT_ENDS = 60
SPARE_ENDS = 40  # kept as well, since it is safest to forget only up to an attributed tail
MAX_PASSES = 300
MAX_INTERRUPTIONS = 100


@dataclass(frozen=True)
class Interruption:
    """A restart of the service or the camera, or a message that was not taken: a piece may have gone by unnoticed."""

    time_s: float


TrackingEvent = PassEvent | Departure | SeenEnd | Interruption


@dataclass(frozen=True)
class Horizon:
    """Ends up to this time are forgotten, so windows that reach back to it are incomplete."""

    time_s: float = -inf
    cleared: bool = False  # an attributed tail passed just then, so no earlier piece can still be on its way
    parking: Parking = field(default_factory=Parking)  # as it was then


class Tracker:
    """Attributes all recent ends afresh with each event, so that the order in which events arrive plays no part."""

    def __init__(self, config: TrackingConfig, horizon: Horizon | None = None, least_travel_s: float = 0.0) -> None:
        # By stand: last passes of which we do not have both ends.
        self.missed_in_a_row = dict.fromkeys(STANDS, 0)
        self.backwards_in_a_row = dict.fromkeys(STANDS, 0)  # by stand: last passes that were seen to run the other way
        self.unreported_in_a_row = 0  # pieces that have gone by with no pass from Level 2
        self._config, self._least_travel_s = config, least_travel_s
        self._departures: deque[Departure] = deque(maxlen=MAX_PASSES)
        self._passes: list[PassEvent] = []
        self._ends: list[SeenEnd] = []
        self._interruptions_s: list[float] = []
        self._horizon = horizon or Horizon()

    def update(self, events: list[TrackingEvent]) -> dict[int, Attribution]:
        """Take in new events. Returns the attribution of each new end and of each that is still open to change."""
        new_ends = [event for event in events if isinstance(event, SeenEnd)]
        self._ends = sorted(self._ends + new_ends, key=lambda end: end.seen_s)
        self._passes += [event for event in events if isinstance(event, PassEvent)]
        self._interruptions_s += [event.time_s for event in events if isinstance(event, Interruption)]
        self._departures += [event for event in events if isinstance(event, Departure)]
        windows = open_windows(self._passes, self._interruptions_s, self._config, self._least_travel_s)
        incomplete = [window for window in windows if window.event.bite_s <= self._horizon.time_s]
        for window in incomplete:
            window.blind_from_s = -inf
            if self._horizon.cleared:
                window.clear()
        attributor = Attributor(self._config, self._horizon.parking)
        attributor.run(windows, self._ends, self._departures, self._horizon.time_s)
        attributions = attributor.attributions
        frozen_until_s = max([self._horizon.time_s, *(window.closes_s for window in incomplete)])
        changeable = [end for end in self._ends if end.seen_s >= frozen_until_s] + new_ends
        self.missed_in_a_row = {stand: _missed_in_a_row(windows, stand) for stand in STANDS}
        self.backwards_in_a_row = {stand: _backwards_in_a_row(windows, self._ends, stand) for stand in STANDS}
        self.unreported_in_a_row = _unreported_in_a_row(self._ends, attributions)
        self._forget(windows, attributor)
        return {end.id: attributions[end.id] for end in changeable}

    def _forget(self, windows: list[Window], attributor: Attributor) -> None:
        """Move the horizon on, so that the ends, passes and interruptions that are kept stay within their limits."""
        old_ends, attributions = self._ends[:-KEPT_ENDS], attributor.attributions
        horizons = [self._horizon]
        horizons += [Horizon(end.seen_s, True) for end in old_ends if attributions[end.id].clears(end.end)]
        horizons += [Horizon(end.seen_s) for end in old_ends[:-SPARE_ENDS]]
        horizons += [Horizon(window.event.bite_s) for window in windows[:-MAX_PASSES]]
        horizons += [Horizon(time_s) for time_s in sorted(self._interruptions_s)[:-MAX_INTERRUPTIONS]]
        horizon = max(horizons, key=lambda horizon: horizon.time_s)
        parkings = [attributor.parking_after[end.id] for end in self._ends if end.seen_s <= horizon.time_s]
        self._horizon = replace(horizon, parking=[self._horizon.parking, *parkings][-1])
        self._ends = [end for end in self._ends if end.seen_s > self._horizon.time_s]
        self._passes = [window.event for window in windows if window.closes_s > self._horizon.time_s]
        self._interruptions_s = [time_s for time_s in self._interruptions_s if time_s > self._horizon.time_s]


def _unreported_in_a_row(ends: list[SeenEnd], attributions: dict[int, Attribution]) -> int:
    """Tails that went out, less those that came back: a held piece may swing through the view for an hour."""
    new = (end for end in reversed(ends) if attributions[end.id].code not in ("repeat", "wrong_direction"))
    unreported = takewhile(lambda end: attributions[end.id].code == "no_pass", new)
    return sum(int(end.goes_forward) - int(end.goes_back) for end in unreported if end.end == "tail")


def _backwards_in_a_row(windows: list[Window], ends: list[SeenEnd], stand: Stand) -> int:
    """The latest last passes towards the camera after which steel was first seen to move back, and none was measured.

    A reversing mill's other passes do not count. Nor do those before a restart, which may bring a new calibration.
    """
    moving = [end for end in ends if end.goes_forward or end.goes_back]
    finals = (each for each in reversed(windows) if each.final and each.event.stand == stand)
    unmeasured = takewhile(lambda window: window.blind_from_s == inf and not window.shapes, finals)
    firsts = (next((end for end in moving if window.covers(end.seen_s)), None) for window in unmeasured)
    return len(list(takewhile(lambda end: end.goes_back, filter(None, firsts))))


def _missed_in_a_row(windows: list[Window], stand: Stand) -> int:
    def was_missed(window: Window) -> bool:
        return len(window.shapes) < 2 or bool(window.contradiction)

    missed = takewhile(was_missed, (each for each in reversed(windows) if each.final and each.event.stand == stand))
    # The newest piece may be on its way still, and an interruption is not the camera's fault.
    return sum(window.next_opens_s < inf and window.blind_from_s >= window.closes_s for window in missed)
