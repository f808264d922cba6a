"""Holds each end that the service publishes against the ends that the cameras were really shown."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.core.messages import Measurement, Stand
from platevision.core.pieces import Ends

KEPT_SHOWINGS = 100
NEARER_BY = 2.0  # like slabs can have ends that differ by no more than the gauge's own error


@dataclass(frozen=True, eq=False)
class _Showing:
    piece_id: str
    last_of: Stand | None  # the stand whose last pass left it so
    ends: Ends

    def distance_mm(self, measured: Measurement) -> float:
        true_mm: Array = self.ends.head_mm if measured.end == "head" else self.ends.tail_mm
        difference_mm = true_mm - measured.contour_mm
        return float(np.abs(difference_mm - difference_mm.mean()).mean())


class EndAudit:
    """Remembers the latest true ends."""

    def __init__(self) -> None:
        self._shown: deque[_Showing] = deque(maxlen=KEPT_SHOWINGS)

    def note(self, piece_id: str, last_of: Stand | None, ends: Ends) -> None:
        """Note what a camera is about to see: a piece after the last pass of a stand or, with None, before it."""
        self._shown.append(_Showing(piece_id, last_of, ends))

    def mistake(self, measured: Measurement) -> str:
        """How this end was given to the wrong piece or pass, in words; or an empty text."""
        named = f"the {measured.stand} {measured.end} of {measured.piece_id}"
        own = [each for each in self._shown if (each.piece_id, each.last_of) == (measured.piece_id, measured.stand)]
        if not own:
            return f"{named} was published, but no camera had seen it"
        nearest = min(self._shown, key=lambda each: each.distance_mm(measured))
        if own[0].distance_mm(measured) <= NEARER_BY * nearest.distance_mm(measured):
            return ""
        when = f"after {nearest.last_of}" if nearest.last_of else "before a last pass"
        return f"{named} is really that of {nearest.piece_id} {when}"
