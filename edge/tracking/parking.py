"""The ends that have passed the camera and may come by again, as held plates swing and return to the stand."""

from dataclasses import dataclass, replace
from typing import Self

from platevision.core.contours import EndName
from platevision.core.records.ends import Attribution
from platevision.edge.tracking.windows import SeenEnd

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
    """Recognises those ends by their shapes. It never changes, so that tracking can start again from any moment.

    Like slabs have like ends. So an end that goes forwards is compared only with those that could be where it is.
    """

    ends: tuple[ParkedEnd, ...] = ()

    def recognise(self, end: SeenEnd, behind: Attribution | None) -> ParkedEnd | None:
        """The parked end that this one looks most like. It follows the head `behind`, if one has just gone by."""
        candidates = [each for each in reversed(self.ends) if each.end == end.end]
        if end.goes_forward and end.end == "head":
            candidates = [each for each in candidates if each.may_be_back]
        elif end.goes_forward and behind:
            candidates = [each for each in candidates if each.attribution.piece == behind.piece]
        nearest = min(candidates, key=lambda each: end.differs_mm(each.attribution.shape), default=None)
        return nearest if nearest and end.looks_like(nearest.attribution.shape) else None

    def after(self, end: SeenEnd, known: ParkedEnd | None, attribution: Attribution) -> Self:
        """With an end that has been judged, and that was recognised as `known`."""

        def moved(parked: ParkedEnd) -> ParkedEnd:
            assert parked.attribution.shape
            if parked is known:
                return replace(parked, may_be_back=not end.goes_forward)
            could_be = end.goes_back and end.end == parked.end == "head" and not end.shape_as(parked.attribution.shape)
            return replace(parked, may_be_back=True) if could_be else parked

        new = [ParkedEnd(end.end, end.seen_s, attribution)] if attribution.code == "attributed" else []
        return replace(self, ends=(*map(moved, self.ends), *new)[-MOST_ENDS:])

    def without(self, piece: int) -> Self:
        """Once this piece has left the line."""
        return replace(self, ends=tuple(each for each in self.ends if each.attribution.piece != piece))

    def after_bite(self, piece: int, previous_bite_s: float) -> Self:
        """A piece that is rolled again has come back, and so have all that were parked behind it."""
        since_s = min([previous_bite_s, *(each.seen_s for each in self.ends if each.attribution.piece == piece)])
        return replace(self, ends=tuple(each for each in self.ends if each.seen_s < since_s))
