"""The pieces on the line. Every change takes the same path: decide, commit, and only then tell anyone."""

import logging
import random
import sqlite3
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import inf

from platevision.core.messages import (
    PieceMessage,
    Publication,
    Reply,
    SlabRequest,
    refuse,
)
from platevision.core.profiles import ProfiledPass
from platevision.core.records.ends import EndRecord
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import IssuedSetup, Moment
from platevision.edge.control import handshake
from platevision.edge.control.adviser import Adviser
from platevision.edge.control.screening import Screening
from platevision.edge.control.setups import Conditions, ended, next_context, reviewed
from platevision.edge.history.reading import feedback_before, find_pieces, latest_setup
from platevision.edge.history.store import History
from platevision.edge.service.news import news_of
from platevision.edge.status.rolling_order import MOST_WAITING, RollingOrder
from platevision.edge.tracking.tracker import Interruption, TrackingEvent
from platevision.edge.tracking.windows import departure_of

LATEST_PIECES = 60  # rolled ones, kept at hand for alarms and displays; and as many that are only announced
RESTORED_PIECES = 100
ENDED_AT_ONCE = 50  # a slab request may have to wait for one such batch

log = logging.getLogger(__name__)


@dataclass
class Line:
    """Answers Level 2, gives ends to pieces, and ends sets. `publish` tells the mill, and `track` the cameras."""

    history: History
    conditions: Callable[[], Conditions]
    adviser: Adviser
    publish: Callable[[Publication], None]
    track: Callable[[TrackingEvent], None]
    simulated: bool = False
    draw: Callable[[], float] = random.SystemRandom().random

    storage_problem: str = field(default="", init=False)  # why the latest write failed
    latest: OrderedDict[int, PieceRecord] = field(default_factory=OrderedDict, init=False)
    rolling_order: RollingOrder = field(default_factory=RollingOrder, init=False)
    screening: Screening = field(default_factory=Screening, init=False)
    _live: dict[int, PieceRecord] = field(default_factory=dict, init=False)  # those that have a valid set
    _reviewed_under: Conditions | None = field(default=None, init=False)

    def restore(self) -> None:
        """Take up, from the history, the pieces that were on the line before a restart."""
        connection = self.history.connection
        for record in feedback_before(connection):
            self.adviser.observe(record)
        rolled = find_pieces(connection, "pass_count ORDER BY touched_s DESC LIMIT ?", RESTORED_PIECES)
        for record in [*reversed(list(rolled)), *find_pieces(connection, "live")]:
            self._remember(record)
        for record in find_pieces(connection, "id > (SELECT max(id) FROM pieces) - ? AND NOT pass_count", MOST_WAITING):
            self.rolling_order.note(record)

    def handle(self, message: PieceMessage, now: Moment) -> Reply:
        """Answer a message, once what it changes is on disk."""
        try:
            return self._handle(message, now)
        except sqlite3.Error as error:
            self.storage_problem = str(error)
            self.track(Interruption(now.steady_s))
            return refuse("unavailable", f"the history cannot be written: {error}", message.request_id)

    def _handle(self, message: PieceMessage, now: Moment) -> Reply:
        self.history.require_in_place()  # a repeat writes nothing, but its answer too says that it is on disk
        stored, conditions = self.history.latest_named(message.piece_id), self.conditions()
        if stored is None or handshake.is_over(stored, message, now):
            row, times = self.history.next_id("pieces"), (now.wall_s, now.steady_s, now.steady_s)
            stored = PieceRecord(row, message.piece_id, *times, self.simulated, trim_mm=conditions.trim_mm)
        before = self._as_announced(stored, now)
        if objection := self.screening.objection(before, message, now):
            for time_s in objection.blind_from_s:
                self.track(Interruption(time_s))
            refusal = refuse("malformed", objection.reason, message.request_id)
            outcome = handshake.Outcome(handshake.after_refusal(before, message, conditions, now), refusal)
        elif isinstance(message, SlabRequest):
            context = next_context(latest_setup(self.history.connection), conditions, now)
            outcome = handshake.answer_slab(
                before,
                message,
                conditions,
                now,
                advise=lambda slab: self.adviser.advise(
                    slab, message.profiled_pass, conditions.limits, now.steady_s, context
                ),
                context=context,
                sequence=self.history.next_id("setups"),
                draw=self.draw(),
            )
        else:
            outcome = handshake.answer_report(before, message, conditions, now)
        if outcome.record != stored:
            self._commit([(before, outcome.record)], now)
        return outcome.reply

    def take_ends(self, ends: Sequence[EndRecord], now: Moment) -> bool:
        """Store new or changed ends, and move them to the pieces that they name. False if that must be retried."""
        try:
            records = [self._as_announced(record, now) for record in self.history.owners_of(ends)]
            changes = [(record, _with_ends(record, ends, now)) for record in records]
            self._commit(changes, now, ends)
        except sqlite3.Error as error:
            self.storage_problem = str(error)
            return False
        taken_back = [end for old, new in changes for end in old.ends if end not in new.ends]
        self._withdraw_sets_since(min((end.decided_s for end in taken_back), default=inf), now)
        return True

    def review(self, now: Moment) -> None:
        """End the settings that have expired or no longer hold."""
        conditions = self.conditions()
        changed = conditions != self._reviewed_under
        newest_first = reversed(self._live.values())
        due = (old for old in newest_first if changed or _next_expiry_s(old) <= now.steady_s)
        endings = ((old, new) for old in due if (new := reviewed(old, conditions, now)) is not old)
        batch = list(islice(endings, ENDED_AT_ONCE))
        self._reviewed_under = conditions if len(batch) < ENDED_AT_ONCE else None
        self._end_sets(batch, now)

    def probe_storage(self, now: Moment) -> None:
        """Find out whether the history is in its place and, after a failed write, whether it takes writes again."""
        try:
            self.history.require_in_place()
            if self.storage_problem:
                self.history.save_facts(probed_s=now.steady_s)
            self.storage_problem = ""
        except sqlite3.Error as error:
            self.storage_problem = str(error)

    def _withdraw_sets_since(self, since_s: float, now: Moment) -> None:
        """Withdraw the unacknowledged sets issued since then, which may rest on an end that has been taken back."""
        changes = ((old, _without_sets_since(old, since_s)) for old in self._live.values())
        self._end_sets([(old, new) for old, new in changes if new is not old], now)

    def _end_sets(self, changes: list[tuple[PieceRecord, PieceRecord]], now: Moment) -> None:
        try:
            if changes:
                self._commit(changes, now)
        except sqlite3.Error as error:
            self.storage_problem = str(error)
            for before, after in changes:  # taking settings back cannot wait for a disk
                self._announce(before, after, now)

    def _as_announced(self, stored: PieceRecord, now: Moment) -> PieceRecord:
        """A set that was ended while the disk took no writes stays ended."""
        standing = _live_sets(self._live[stored.id]) if stored.id in self._live else {}
        for name, setup in _live_sets(stored).items():
            if name not in standing:
                stored = ended(stored, name, "expired" if setup.expires_s <= now.steady_s else "withdrawn")
        return stored

    def _commit(
        self, changes: list[tuple[PieceRecord, PieceRecord]], now: Moment, ends: Sequence[EndRecord] = ()
    ) -> None:
        changes = [(old, replace(self._with_forecast(old, new), touched_s=now.steady_s)) for old, new in changes]
        self.history.save([new for _, new in changes], ends)
        self.storage_problem = ""
        for before, after in changes:
            self._announce(before, after, now)

    def _with_forecast(self, before: PieceRecord, record: PieceRecord) -> PieceRecord:
        """Add a forecast to a piece that has been seen after roughing, unless the model already knows its plate."""
        is_known = (observed := before.as_evidence()) and (observed.finished or observed.widths_mm is not None)
        if record.forecast is None and not is_known and (piece := record.as_piece()) and piece.intermediate:
            return replace(record, forecast=self.adviser.forecast(piece))
        return record

    def _announce(self, before: PieceRecord, after: PieceRecord, now: Moment) -> None:
        self._remember(after)
        for event in after.passes[len(before.passes) :]:
            self.track(event)
        if before.left_s is None and (departure := departure_of(after)):
            self.track(departure)
        if after.conflict != before.conflict:
            log.warning("piece %s will not be learned from: %s", after.piece_id, after.conflict)
        for end in (end for end in before.ends if end not in after.ends):
            log.info("%s %s %d is taken back from piece %s", end.camera, end.end, end.id, after.piece_id)
        for end in (end for end in after.ends if end not in before.ends):
            log.info("%s %s %d belongs to piece %s", end.camera, end.end, end.id, after.piece_id)
        for message in news_of(before, after, now):
            self.publish(message)

    def _remember(self, record: PieceRecord) -> None:
        self.adviser.observe(record)
        self.rolling_order.note(record)
        self._live.pop(record.id, None)
        if _live_sets(record):
            self._live[record.id] = record
        self.latest[record.id] = record  # never missing for a moment: the cameras' threads look pieces up here
        self.latest.move_to_end(record.id)
        alike = [row for row, each in self.latest.items() if bool(each.passes) == bool(record.passes)]
        if len(alike) > LATEST_PIECES:
            del self.latest[alike[0]]


def _live_sets(record: PieceRecord) -> dict[ProfiledPass, IssuedSetup]:
    return {name: setup for name, setup in record.setups.items() if setup.is_live}


def _next_expiry_s(record: PieceRecord) -> float:
    return min(setup.expires_s for setup in _live_sets(record).values())


def _without_sets_since(record: PieceRecord, since_s: float) -> PieceRecord:
    for name, setup in _live_sets(record).items():
        if setup.issued_s >= since_s and not setup.acknowledged:
            record = ended(record, name, "withdrawn")
    return record


def _with_ends(record: PieceRecord, changed: Sequence[EndRecord], now: Moment) -> PieceRecord:
    changed_ids = {end.id for end in changed}
    kept = [end for end in record.ends if end.id not in changed_ids]
    gained = [end for end in changed if (end.attribution.code, end.attribution.piece) == ("attributed", record.id)]
    updated = replace(record, ends=(*kept, *(replace(end, decided_s=now.steady_s) for end in gained)))
    before, after = ((each.shapes("roughing"), each.plate("roughing")) for each in (record, updated))
    return updated if before == after else replace(updated, forecast=None)
