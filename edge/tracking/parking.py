"""What waits on the table: ends that have passed the camera and may come by again, and pieces that have yet to."""

from dataclasses import dataclass, replace
from math import inf
from typing import Self

from platevision.core.contours import EndName
from platevision.core.records.ends import Attribution, PassEvent
from platevision.edge.tracking.windows import SeenEnd, Window

MOST_ENDS = 16  # a batch is of six plates at the most


@dataclass(frozen=True)
class ParkedEnd:
    """An attributed end of a piece that is still on the line."""

    end: EndName
    seen_s: float
    attribution: Attribution
    may_be_back: bool = False  # between the stand and the camera


@dataclass(frozen=True)
class Parking:
    """The parked ends and awaited pieces at one moment. It is immutable, so tracking can start again from any one."""

    ends: tuple[ParkedEnd, ...] = ()
    awaited: tuple[PassEvent, ...] = ()  # the last passes of pieces that have yet to reach the camera, oldest first
    last_seen_s: float = -inf  # when the latest end left the view

    def recognise(self, end: SeenEnd, behind: Attribution | None) -> ParkedEnd | None:
        """The parked end that this one looks most like. It follows the head `behind`, if one has just gone by.

        Like slabs have like ends. So an end that goes forwards is compared only with those that could be where it is.
        """
        candidates = [each for each in reversed(self.ends) if each.end == end.end]
        if end.goes_forward and end.end == "head":
            candidates = [each for each in candidates if each.may_be_back]
        elif end.goes_forward and behind:
            candidates = [each for each in candidates if each.attribution.piece == behind.piece]
        nearest = min(candidates, key=lambda each: end.differs_mm(each.attribution.shape), default=None)
        return nearest if nearest and end.looks_like(nearest.attribution.shape) else None

    def after(self, end: SeenEnd, known: ParkedEnd | None, attribution: Attribution) -> Self:
        """The parking once this end has gone by. `known` is the parked end that it was recognised as, if any."""

        def moved(parked: ParkedEnd) -> ParkedEnd:
            assert parked.attribution.shape
            if parked is known:
                return replace(parked, may_be_back=not end.goes_forward)
            could_be = end.goes_back and end.end == parked.end == "head" and not end.shape_as(parked.attribution.shape)
            return replace(parked, may_be_back=True) if could_be else parked

        new = [ParkedEnd(end.end, end.seen_s, attribution)] if attribution.code == "attributed" else []
        last_seen_s = max(self.last_seen_s, end.seen_s + end.crossing.duration_s)
        return replace(self, ends=(*map(moved, self.ends), *new)[-MOST_ENDS:], last_seen_s=last_seen_s)

    def awaiting_after(self, bite_s: float) -> Self:
        """Stop awaiting the pieces whose last pass bit at or before this time: they have come past, or may have."""
        return replace(self, awaited=tuple(each for each in self.awaited if each.bite_s > bite_s))

    def without(self, piece: int) -> Self:
        """The parking once this piece has left the line."""
        ends = tuple(each for each in self.ends if each.attribution.piece != piece)
        return replace(self, ends=ends, awaited=tuple(each for each in self.awaited if each.piece != piece))

    def after_bite(self, window: Window, previous_bite_s: float) -> Self:
        """The parking after a pass. Its piece is back at the stand, and so are all that had gone out after it."""
        piece = window.event.piece
        own_s = [each.seen_s for each in self.ends if each.attribution.piece == piece]
        since_s = min([previous_bite_s, *own_s, *(each.bite_s for each in self.awaited if each.piece == piece)])
        awaited = [each for each in self.awaited if each.bite_s < since_s] + [window.event] * window.final
        ends = tuple(each for each in self.ends if each.seen_s < since_s)
        return replace(self, ends=ends, awaited=tuple(awaited[-MOST_ENDS:]))
