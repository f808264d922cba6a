"""Which piece does each end at one camera belong to?

Each pass opens a window of time in which its piece may come past the camera. An end is a piece's only if it fits
that piece's last pass and no other pass, and if all the ends in the window could be one plate's. The answer depends
on when things happened, not on when we heard of them. An end that a pass not yet reported could explain is held back.

A window is *final* if its pass is a last one that runs towards the camera; only those give ends to a piece. It is
*cleared* once its piece has gone past. A piece is *awaited* from such a pass until something that could be it comes
into view. A measured end is *parked* while its piece waits on the line, so that it is known if it comes by again.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf

from platevision.core.contours import DEFAULT_TRIM_MM
from platevision.core.records.ends import Attribution, EndShape, PassEvent
from platevision.edge.gauge.readings import Refusal
from platevision.edge.tracking.parking import ParkedEnd, Parking
from platevision.edge.tracking.windows import Departure, SeenEnd, TrackingConfig, Window

GUESSED_THICKNESS_MM = 50.0  # for keeping the shape of an end that no pass explains
MOST_OFF_WIDTH = 0.1  # of the pass's width: no plate misses it by more
AT_THE_BORDER_S = 3.0  # steel is in view for up to this long before its head is made out, and after its tail

HELD_OPPOSITE = "roughing", "reverse"  # such a last pass leaves its piece waiting on the stand's other side

FOLLOWS = "it may be of a piece that had waited on the stand's other side"
CAME_BACK = "a piece had come back up the table"
STILL_ON_ITS_WAY = "an earlier piece of this width had not yet come past"


class Attributor:
    """Goes once through a camera's ends, in the order in which they were seen, and fills the windows with them."""

    def __init__(self, config: TrackingConfig, parking: Parking) -> None:
        self.attributions: dict[int, Attribution] = {}  # by the end's id
        self.parking_after: dict[int, Parking] = {}
        self._config, self._parking = config, parking
        self._open: list[Window] = []
        self._latest: dict[int, Window] = {}  # by piece, of those still on the line
        self._leading: Attribution | None = None  # of the head that has gone by, until a tail does
        # A tail that is either this window's, or that of the next piece, if that had caught up. The next end tells.
        self._undecided_tail: tuple[SeenEnd, Window] | None = None

    def run(
        self, windows: Sequence[Window], ends: Sequence[SeenEnd], departures: Sequence[Departure], since_s: float
    ) -> None:
        """Fill `attributions`. The parking already allows for all that happened up to `since_s`."""
        events = [(each.opens_s, each) for each in windows] + [(each.time_s, each) for each in departures]
        due = deque(sorted(events, key=lambda event: event[0]))
        for end in sorted(ends, key=lambda end: (end.seen_s, end.end)):
            while due and due[0][0] <= end.seen_s:
                time_s, event = due.popleft()
                self._take(event, is_new=time_s > since_s)
            self._see(end)
        left_s = {each.piece: each.time_s for each in departures}
        for window in windows:
            self._review(window, left_s.get(window.event.piece, -inf))

    def _take(self, event: Window | Departure, is_new: bool) -> None:
        """Open a pass's window, or forget a piece that has left. Unless it `is_new`, the parking knows of the pass."""
        if isinstance(event, Departure):
            self._latest.pop(event.piece, None)
            self._parking = self._parking.without(event.piece)
            return
        previous = self._latest.pop(event.event.piece, None)
        if is_new:
            self._parking = self._parking.after_bite(event, previous.event.bite_s if previous else inf)
        others = (each.event for each in self._latest.values())
        event.may_be_followed = any(each.last and (each.stand, each.direction) == HELD_OPPOSITE for each in others)
        self._latest[event.event.piece] = event
        self._open.append(event)

    def _see(self, end: SeenEnd) -> None:
        """Attribute one end, and note what it shows of the pieces that are parked or awaited."""
        self._open = [window for window in self._open if window.covers(end.seen_s)]
        self._parking = self._parking.awaiting_after(_unexplained_until_s(end, self._parking.last_seen_s))
        known = self._parking.recognise(end, self._leading)
        is_new_head = end.end == "head" and end.goes_forward and not known
        if (undecided := self._undecided_tail) and (end.goes_forward or end.goes_back):
            self._undecided_tail = None
            if is_new_head:  # the next piece comes only now, so that tail was not its own
                self.attributions[undecided[0].id] = self._claim(*undecided)
        if end.goes_back:
            for window in self._open:
                if window.final and (window.cleared or not known):
                    window.disturbance = CAME_BACK
        attribution = self.attributions[end.id] = _seen_again(end, known) if known else self._judge(end)
        if is_new_head and (ahead := self._awaited_like(end)) and attribution.piece is None:
            self._parking = self._parking.awaiting_after(ahead[0].bite_s)
        self._parking = self.parking_after[end.id] = self._parking.after(end, known, attribution)
        if end.goes_forward or (end.goes_back and end.end == "head"):
            self._leading = attribution if end.goes_forward and end.end == "head" else None

    def _judge(self, end: SeenEnd) -> Attribution:
        """Attribute an end that has not been seen before: a tail by its head if it can be, and else by its width."""
        if (window := self._window_of_head_before(end)) and (window.is_due(end) or window.is_joined(end)):
            # A piece that has caught up with a standing one may look like the same steel.
            behind = [each for each in self._latest.values() if each.final and each.opens_s > window.opens_s]
            if window.is_due(end) or not any(self._fits(end, each) for each in behind):
                return self._claim(end, window)
            self._undecided_tail = (end, window) if len(behind) == 1 else None
            return Attribution("ambiguous", "the next piece may have caught up", shape=end.shape_as(window.event))
        if not self._open:
            guessed = end.measure(GUESSED_THICKNESS_MM, DEFAULT_TRIM_MM)
            shape = guessed if isinstance(guessed, EndShape) else None
            return Attribution("no_pass", "Level 2 reported no pass for this time", shape=shape)
        if not (finals := [window for window in self._open if window.final]):
            return Attribution("earlier_pass", "seen during a pass that was not a last one towards this camera")
        shape = end.shape_as(finals[-1].event)
        if not end.goes_forward:
            return _wrong_direction(end, shape)
        if not (fitting := [window for window in self._open if self._fits(end, window)]):
            if window := self._only_explanation(end):
                return self._claim(end, window)
            assert shape
            reason = f"Level 2 gave a width of {finals[-1].event.width_mm:.0f} mm, but it measures {shape.width_mm:.0f}"
            return Attribution("wrong_width", reason, shape=shape)
        *older, newest = fitting
        if not all(_follows_its_piece(end, window) for window in older):
            if end.end == "head" and older[0].event in self._awaited_like(end):
                newest.disturbance = STILL_ON_ITS_WAY
            return Attribution("ambiguous", "it fits the passes of two pieces", shape=shape)
        for window in older:
            window.clear()
        return self._claim(end, newest)

    def _window_of_head_before(self, end: SeenEnd) -> Window | None:
        """For a tail of about the right width: the window of the head that went before it, even if that has closed."""
        piece = self._leading.piece if self._leading and end.end == "tail" and end.goes_forward else None
        if piece is None or not (window := self._latest.get(piece)) or window.cleared:
            return None
        fits_another = any(self._fits(end, each) for each in self._open if each is not window)
        return window if self._fits(end, window) or (_is_near(end, window.event) and not fits_another) else None

    def _only_explanation(self, end: SeenEnd) -> Window | None:
        """For an end that fits no open window's width: the only window whose piece it could be, rolled off width."""
        expected = (each for each in self._open if each.event.direction == "forward" and not each.cleared)
        near = [each for each in expected if _is_near(end, each.event)]
        if len(near) != 1 or (end.end == "head") == bool(near[0].head):
            return None
        back = {each.attribution.piece for each in self._parking.ends if each.may_be_back}
        on_the_table = (each for piece, each in self._latest.items() if not each.cleared or piece in back)
        return None if any(self._fits(end, each) for each in on_the_table) else near[0]

    def _awaited_like(self, head: SeenEnd) -> list[PassEvent]:
        """The last passes of the awaited pieces that are about as wide as this head, oldest first."""
        return [each for each in self._parking.awaited if _is_near(head, each)]

    def _claim(self, end: SeenEnd, window: Window) -> Attribution:
        """Give an end to the only pass that it fits, unless a piece may have gone by unnoticed, or be ahead of it."""
        if not window.final:
            return Attribution("earlier_pass", "it fits only a pass that was not a last one towards this camera")
        event = window.event
        measured, shape = end.measure(event.thickness_mm, event.trim_mm), end.shape_as(event)
        if end.seen_s >= window.blind_from_s:
            reason = "the camera or the service was away for a time since this pass"
            return Attribution("interrupted", reason, shape=shape)
        if end.end == "head" and any(each.bite_s < event.bite_s for each in self._awaited_like(end)):
            window.disturbance = STILL_ON_ITS_WAY
        if window.disturbance:
            return Attribution("ambiguous", window.disturbance, shape=shape)
        if not window.ends:
            window.head_came_first = end.end == "head" and event in self._parking.awaited
        window.ends.append(end)
        self._parking = self._parking.awaiting_after(event.bite_s)
        if end.end == "tail":
            window.clear()
            window.disturbance = FOLLOWS if window.may_be_followed else ""
        attribution = Attribution("attributed", "", event.piece, event.stand, event.number, shape)
        if isinstance(measured, Refusal):
            return replace(attribution, code=measured.code, reason=measured.reason)
        if end.end in window.shapes:
            if not end.looks_like(window.shapes[end.end]):
                window.contradiction = f"two different {end.end}s were seen within one pass"
            return replace(attribution, code="repeat", reason="this end had been measured already")
        window.shapes[end.end] = measured
        if self._fits(end, window):
            return attribution
        reason = f"it measures {measured.width_mm:.0f} mm wide, where Level 2 gave {event.width_mm:.0f}"
        return replace(attribution, reason=reason, off_width=True)

    def _fits(self, end: SeenEnd, window: Window) -> bool:
        return end.fits_width(window.event, self._config.width_tolerance_mm)

    def _review(self, window: Window, left_s: float) -> None:
        """Take back the ends that came late enough to be the next piece's, or that cannot all be one plate's."""
        late = _too_late(window, self._config.least_gap_s)
        for end in (end for end in late if self.attributions[end.id].code == "attributed"):
            shape = self.attributions[end.id].shape
            if window.may_be_followed:
                self.attributions[end.id] = Attribution("ambiguous", FOLLOWS, shape=shape)
            elif window.next_opens_s == inf and end.seen_s > left_s:
                reason = "it could be another piece's, until this one has left or the next bite is reported"
                self.attributions[end.id] = Attribution("unconfirmed", reason, shape=shape)
        if any((first.end, second.end) == ("tail", "head") for first, second in pairwise(window.ends)):
            window.contradiction = "a head followed a tail within one pass"
        for end in window.ends if window.contradiction else ():
            shape = self.attributions[end.id].shape
            self.attributions[end.id] = Attribution("ambiguous", window.contradiction, shape=shape)


def _too_late(window: Window, least_gap_s: float) -> list[SeenEnd]:
    """The ends that may be the next piece's, if the camera has missed this one's.

    A piece that is rolled next is at least `least_gap_s` behind this one: its head follows our bite, and its tail our
    head, by more. One that only runs through the stand may follow at once.
    """
    if not (head := window.head):  # a tail with no head before it may also be a stray one, from an earlier piece
        return window.ends
    gap_s = 0.0 if window.may_be_followed and head.crossing.empty_before_s else least_gap_s
    if not (window.head_came_first or head.seen_s <= window.opens_s + gap_s):
        return window.ends
    late = (end for end in window.ends if end.seen_s > head.seen_s + gap_s)
    return [end for end in late if not (window.is_due(end) or window.is_joined(end))]


def _unexplained_until_s(end: SeenEnd, last_seen_s: float) -> float:
    """The latest time at which a piece may have gone by unrecorded; -inf if none can have since the previous end.

    That end left the view at `last_seen_s`. A piece can be missed while the camera is off, or if steam hides its ends.
    """
    crossing = end.crossing
    steel_from_s = end.seen_s - crossing.steel_before_s
    empty_from_s = steel_from_s - crossing.empty_before_s
    if not crossing.empty_before_s:  # the camera was not watching
        return end.seen_s
    if steel_from_s <= last_seen_s:  # it is the same steel
        return -inf
    if crossing.steel_before_s > AT_THE_BORDER_S:
        return end.seen_s
    return empty_from_s if empty_from_s > last_seen_s + AT_THE_BORDER_S else -inf


def _is_near(end: SeenEnd, event: PassEvent) -> bool:
    """Whether the end could be of this pass's piece, even if that is far off its width."""
    return end.fits_width(event, MOST_OFF_WIDTH * event.width_mm)


def _follows_its_piece(end: SeenEnd, window: Window) -> bool:
    """Nothing overtakes between stand and camera: once a second head is there, the first one's piece has gone."""
    is_second_head = end.end == "head" and "head" in window.shapes
    return is_second_head and end.shape_as(window.event) is not None and not end.looks_like(window.shapes["head"])


def _seen_again(end: SeenEnd, known: ParkedEnd) -> Attribution:
    first = known.attribution
    assert first.shape
    reason = "this end had been measured already"
    return Attribution("repeat", reason, first.piece, first.stand, first.pass_number, end.shape_as(first.shape))


def _wrong_direction(end: SeenEnd, shape: EndShape | None) -> Attribution:
    reason = "it moved back towards the stand" if end.goes_back else "it stood still or was in one frame only"
    return Attribution("wrong_direction", reason, shape=shape)
