"""Turns away impossible messages, and remembers for a while what they showed of Level 2."""

from collections import deque
from math import inf
from typing import NamedTuple

from platevision.core.messages import Pass, PieceMessage
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import Moment
from platevision.edge.control.plausibility import earliest_bite, scale_fault

REMEMBERED_S = 600.0
AGE_ROUNDING_S = 2.0  # messages take a moment to arrive, and a PLC may count whole seconds
HARMLESS_ERROR_S = 5.0  # too little to give an end to another piece
ONE_QUEUE_S = 5.0  # passes heard this close together were held up together, which explains their ages
KEPT_PASSES = 300


class Objection(NamedTuple):
    """Why a message is refused."""

    reason: str
    blind_from_s: list[float]  # no end may be attributed in the windows that are open at these times


class Screening:
    """Checks each message before the handshake sees it."""

    def __init__(self) -> None:
        self._problem, self._refused_s = "", -inf
        self._age_error_s, self._misdated_s = inf, -inf  # by how much an age_s was too long at the least, and when
        self._believed: deque[tuple[float, float]] = deque(maxlen=KEPT_PASSES)  # when each pass was heard, its age_s

    def problem(self, now: Moment) -> str:
        """The latest refusal, if there has been one lately."""
        return self._problem if now.steady_s - self._refused_s < REMEMBERED_S else ""

    def objection(self, record: PieceRecord, message: PieceMessage, now: Moment) -> Objection | None:
        """Why this message cannot be true, if so. `record` is the piece as it was known before."""
        reason, blind_from_s = scale_fault(record, message), []
        if isinstance(message, Pass):
            reason = reason or self._time_fault(record, message, now)
            # A piece is on its way that tracking does not know of, and like passes may have been misdated unnoticed.
            blind_from_s = [now.steady_s, now.steady_s - message.age_s, *self._retract()] if reason else []
        if not reason:
            return None
        self._problem, self._refused_s = f"{message.type} of {message.piece_id}: {reason}", now.steady_s
        return Objection(reason, blind_from_s)

    def _time_fault(self, record: PieceRecord, report: Pass, now: Moment) -> str:
        if any((event.stand, event.number) == (report.stand, report.number) for event in record.passes):
            return ""  # a repeat's age is not used
        earliest_s, event = earliest_bite(record, report)
        if (error_s := earliest_s - (now.steady_s - report.age_s)) > AGE_ROUNDING_S:
            if error_s > HARMLESS_ERROR_S:
                self._age_error_s, self._misdated_s = error_s, now.steady_s
            return f"age_s is {report.age_s:g}, which puts the bite {error_s:.0f} s before {event}"
        if self._is_suspect(now.steady_s, report.age_s):
            return f"age_s is {report.age_s:g}, and another pass's was at least {self._age_error_s:.0f} s too long"
        self._believed.append((now.steady_s, report.age_s))
        return ""

    def _is_suspect(self, heard_s: float, age_s: float) -> bool:
        """Whether a pass's age could hold the error that was last found."""
        is_near = ONE_QUEUE_S < abs(heard_s - self._misdated_s) < REMEMBERED_S
        return is_near and age_s > self._age_error_s - AGE_ROUNDING_S / 2

    def _retract(self) -> list[float]:
        """The bites of the passes that were believed, but are now suspect."""
        suspects = [each for each in self._believed if self._is_suspect(*each)]
        self._believed = deque((each for each in self._believed if each not in suspects), KEPT_PASSES)
        return [heard_s - age_s for heard_s, age_s in suspects]
