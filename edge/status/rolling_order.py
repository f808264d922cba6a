"""Which slab is rolled next, and which plate was finished last, however many slabs are announced ahead."""

from math import inf

from platevision.core.contours import END_NAMES
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import IssuedSetup

MOST_WAITING = 1000
KEPT_PLATES = 10  # the latest may yet lose an end


class RollingOrder:
    """Level 2 sends no schedule, so slabs are taken to be rolled in the order in which they were announced."""

    def __init__(self) -> None:
        self.latest_started: PieceRecord | None = None  # of those that were announced before they were rolled
        self._waiting: dict[int, PieceRecord] = {}
        self._finished: dict[int, PieceRecord] = {}

    @property
    def latest_finished(self) -> PieceRecord | None:
        """The plate whose finished ends were both seen last."""
        return max(self._finished.values(), key=_finished_s, default=None)

    def note(self, record: PieceRecord) -> None:
        """Take in a piece as it is now stored. The order in which pieces are given plays no part."""
        self._waiting.pop(record.id, None)
        self._finished.pop(record.id, None)
        if len(record.shapes("finishing")) == len(END_NAMES):
            self._finished[record.id] = record
            if len(self._finished) > KEPT_PLATES:
                del self._finished[min(self._finished.values(), key=_finished_s).id]
        if not record.setups:
            return
        if not record.is_past_setup:
            self._waiting[record.id] = record
            if len(self._waiting) > MOST_WAITING:
                del self._waiting[min(self._waiting)]
        latest = self.latest_started
        if record.created_s < _started_s(record) < inf and (
            latest is None or latest.id == record.id or _started_s(record) > _started_s(latest)
        ):
            self.latest_started = record

    def next_slab(self, now_s: float) -> PieceRecord | None:
        """The slab that is in the stand and can still take settings, or else the first that was announced after it.

        One that was skipped counts again once it gets a new set. One whose set has run out gives way to any other.
        """
        started = self.latest_started
        row, since_s = (started.id, _started_s(started)) if started else (0, -inf)
        due = (each for each in self._waiting.values() if each.id >= row or _set_of(each).issued_s > since_s)
        return min(due, key=lambda each: (_set_of(each).expires_s <= now_s, each.id != row, each.id), default=None)


def _finished_s(record: PieceRecord) -> float:
    """When the later of a plate's finished ends came into view."""
    return max(end.seen_s for end in record.final_ends("finishing"))


def _started_s(record: PieceRecord) -> float:
    """The first sign that it was being rolled; infinite if there is none."""
    applied_s = [profile.applied_s for profile in record.profiles.values() if profile.applied]
    return min([inf, *applied_s, *(event.bite_s for event in record.passes)])


def _set_of(record: PieceRecord) -> IssuedSetup:
    return max(record.setups.values(), key=lambda setup: setup.sequence)
