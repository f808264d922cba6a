"""One camera and its tracker. Measuring and writing frames happen in a thread, so slab requests do not wait."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from itertools import takewhile

from platevision.core.contours import END_NAMES, EndName
from platevision.core.records.ends import Attribution, EndRecord, PassEvent
from platevision.core.records.pieces import PieceRecord
from platevision.edge.capture.messages import EndSeen
from platevision.edge.capture.supervisor import CameraSupervisor
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.readings import Refusal
from platevision.edge.history import edge_files
from platevision.edge.history.housekeeping import KeyFrames
from platevision.edge.history.reading import find_ends, find_pieces
from platevision.edge.history.store import History
from platevision.edge.service.clock import SteadyClock
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.whole_plates import WholePlates
from platevision.edge.tracking.measuring import Measurer
from platevision.edge.tracking.tracker import KEPT_ENDS, SPARE_ENDS, Horizon, Interruption, Tracker, TrackingEvent
from platevision.edge.tracking.windows import Departure, SeenEnd, departure_of

RESTORED_S = 900.0  # after a restart, late messages can still change attributions of this age
KEPT_SIGHTINGS = 16  # a late pass message can still have this many ends measured
WAITING_FRAMES = 6  # key frames of earlier passes, kept in memory in case a late message makes one wanted
RESTART_CODES = ("ambiguous", "wrong_width", "repeat", "interrupted")  # a restart alone may give a good end these
QUEUE_S = 1.0  # a `left` that was held up is followed within this time by the passes that waited behind it
MAX_UNSAVED_ENDS = 500  # while the disk is full


class Station:
    """Gives each end that its camera sees to a piece, by the passes at the stands that the camera serves.

    `store` takes new or changed ends, and returns False if they must be offered again. `piece_in` gives the record
    of a recent piece by its row; it is called from the thread.
    """

    def __init__(
        self,
        name: str,
        config: ServiceConfig,
        history: History,
        frames: KeyFrames,
        clock: SteadyClock,
        store: Callable[[list[EndRecord]], bool],
        piece_in: Callable[[int], PieceRecord | None],
    ) -> None:
        camera = config.cameras[name]
        self.name, self.stands, self._is_on_entry_side = name, camera.stands, camera.side == "entry"
        self._main_stand = camera.main_stand
        self.camera = CameraSupervisor(name, camera, config.data_folder, config.trim_mm)
        self.busy_since_s: float | None = None  # by time.monotonic()
        calibration = self.camera.calibration
        history.save_calibration(name, calibration)
        self._gauge = Gauge(calibration, config.trim_mm, camera.region_px)
        self._history, self._frames, self._clock, self._store = history, frames, clock, store
        self._plates = WholePlates(self._gauge, frames, piece_in, config.shrinkage_percent)
        self._turn, self._wake = asyncio.Lock(), asyncio.Event()
        self._inbox: list[TrackingEvent] = []
        self._records: dict[int, EndRecord] = {}  # the ends whose attributions may still change
        self._measurers: deque[Measurer] = deque()
        self._unsure_at_start: dict[int, Attribution] | None = None  # see _as_before_the_restart
        self._unsaved: dict[int, EndRecord] = {}
        self._unwritten: dict[int, EndSeen] = {}
        self.tracker = self._restore(config)

    @property
    def missed_in_a_row(self) -> int:
        """How many of the latest pieces that must pass this camera lack an end."""
        return self.tracker.missed_in_a_row[self._main_stand]

    @property
    def backwards_in_a_row(self) -> int:
        """How many of the latest pieces that must pass this camera were seen to move the other way."""
        return self.tracker.backwards_in_a_row[self._main_stand]

    def tell(self, event: TrackingEvent) -> None:
        """Queue a pass, a departure or an interruption for the tracker."""
        if isinstance(event, PassEvent):
            if event.stand not in self.stands:
                return
            self.camera.expect(event.thickness_mm)
        if isinstance(event, Departure):
            asyncio.get_running_loop().call_later(QUEUE_S, self._queue, event)
        else:
            self._queue(event)

    async def follow_camera(self) -> None:
        """Runs until the camera is stopped. Ends wait in the camera's bounded queue while we are busy."""
        async with aclosing(self.camera.events()) as events:
            was_healthy = False
            async for event in events:
                if isinstance(event, EndSeen):
                    await self.decide(event)
                    continue
                if event.healthy and not was_healthy:
                    self.tell(Interruption(self._clock.at(event.last_frame_s or time.monotonic()).steady_s))
                was_healthy = event.healthy

    async def follow_level2(self) -> None:
        """Attribute afresh whenever `tell` has queued something."""
        while True:
            await self._wake.wait()
            await asyncio.shield(self.decide())  # a stop must not lose an attribution that is being worked out

    async def decide(self, seen: EndSeen | None = None) -> None:
        """Run the tracker on what is queued and on a new end, and store what changes."""
        async with self._turn:
            self._wake.clear()
            events, self._inbox = self._inbox, []
            self.busy_since_s = time.monotonic()
            new = (next(self._history.end_ids), seen) if seen else None
            changed = await asyncio.to_thread(self._changed_ends, events, new)
            self.busy_since_s = None
            self._unsaved.update((record.id, record) for record in changed)
            self.save()

    def save(self) -> None:
        """Offer the ends that are not yet on disk."""
        if self._unsaved and self._store(list(self._unsaved.values())):
            self._unsaved.clear()
        while len(self._unsaved) > MAX_UNSAVED_ENDS:
            del self._unsaved[max(self._unsaved)]  # the older ones may be corrections of what is on disk

    def _queue(self, event: TrackingEvent) -> None:
        self._inbox.append(event)
        self._wake.set()

    def _as_from_exit_side(self, event: TrackingEvent) -> TrackingEvent:
        """The tracker takes pieces to reach its camera forwards, head first. The entry side is the mirror image."""
        if self._is_on_entry_side and isinstance(event, PassEvent):
            return replace(event, direction="forward" if event.direction == "reverse" else "reverse")
        if self._is_on_entry_side and isinstance(event, SeenEnd):
            return replace(event, end=self._as_tracked(event.end), travel_mm=-event.travel_mm)
        return event

    def _as_tracked(self, end: EndName) -> EndName:
        return END_NAMES[end == "head"] if self._is_on_entry_side else end

    def _changed_ends(self, events: list[TrackingEvent], new: tuple[int, EndSeen] | None) -> list[EndRecord]:
        if new:
            end_id, seen = new
            events = [*events, self._seen_end(end_id, seen)]
        whose = self.tracker.update([self._as_from_exit_side(event) for event in events])
        whose |= self._as_before_the_restart(whose)
        before = self._records
        self._records = {key: replace(old, attribution=whose[key]) for key, old in before.items() if key in whose}
        if new:
            self._records[end_id] = self._first_record(end_id, seen, whose[end_id])
            self._unwritten[end_id] = seen
            self._plates.keep(end_id, seen.passage)
        self._write_frames()
        self._records = {key: self._plates.added_to(each, before.get(key)) for key, each in self._records.items()}
        return [record for key, record in self._records.items() if record != before.get(key)]

    def _as_before_the_restart(self, whose: dict[int, Attribution]) -> dict[int, Attribution]:
        """The stored attributions that stand, though a restart has cost the tracker the evidence for them.

        It can no longer measure an old end at another thickness, and has forgotten the plates that were parked.
        The oldest end that it restores may also lack the head that went before it.
        """
        if self._unsure_at_start is None:
            attributed = (key for key, record in self._records.items() if record.attribution.code == "attributed")
            self._unsure_at_start = {
                key: whose[key] for key in attributed if key in whose and whose[key].code in RESTART_CODES
            }
        unchanged = (key for key, unsure in self._unsure_at_start.items() if whose.get(key) == unsure)
        return {key: self._records[key].attribution for key in unchanged if key in self._records}

    def _first_record(self, end_id: int, seen: EndSeen, whose: Attribution) -> EndRecord:
        sighting = seen.sighting
        seen_s, seen_at = self._clock.at(sighting.first_seen_s)
        measured = (float(sighting.travel_mm), sighting.frame_count, self._gauge.calibration.fingerprint)
        return EndRecord(
            end_id, self.name, sighting.end, seen_s, seen_at, *measured, None, whose, crossing=sighting.crossing
        )

    def _write_frames(self) -> None:
        """Store new key frames and edges. Those of earlier passes wait: a late message may show a pass to be last."""
        for end_id, seen in list(self._unwritten.items()):
            if (record := self._records.get(end_id)) and record.attribution.code != "earlier_pass":
                frame = self._frames.save(end_id, seen.key_frame, seen.key_frame_suffix)
                edges = edge_files.pack_edges(seen.sighting, self._gauge.calibration.image_size)
                self._frames.save(end_id, edges, edge_files.SUFFIX)
                self._records[end_id] = replace(record, frame=frame)
                del self._unwritten[end_id]
        self._unwritten = dict(list(self._unwritten.items())[-WAITING_FRAMES:])

    def _seen_end(self, end_id: int, seen: EndSeen) -> SeenEnd:
        sighting = seen.sighting
        distrust = Refusal(sighting.end, "implausible", seen.distrust) if seen.distrust else None
        self._measurers.append(measurer := Measurer(sighting.end, self._gauge, sighting, distrust))
        if len(self._measurers) > KEPT_SIGHTINGS:
            self._measurers.popleft().sighting = None
        seen_s = self._clock.at(sighting.first_seen_s).steady_s
        return SeenEnd(end_id, sighting.end, seen_s, float(sighting.travel_mm), measurer, sighting.crossing)

    def _restore(self, config: ServiceConfig) -> Tracker:
        """Make the tracker, and queue for it the recent passes and ends that the history holds."""
        connection, now_s = self._history.connection, self._clock.now().steady_s
        latest = "camera = ? AND seen_s > ? ORDER BY seen_s DESC LIMIT ?"
        ends = find_ends(connection, latest, self.name, now_s - 2 * RESTORED_S, KEPT_ENDS + SPARE_ENDS)
        old = [end for rank, end in enumerate(ends) if rank >= KEPT_ENDS or end.seen_s < now_s - RESTORED_S]
        fallback = Horizon(old[0].seen_s if old else now_s - RESTORED_S)
        cleared = (end for end in old if end.attribution.clears(self._as_tracked(end.end)))
        horizon = next((Horizon(end.seen_s, True) for end in cleared), fallback)
        since_s = horizon.time_s - config.tracking.window_s
        for record in find_pieces(connection, "touched_s >= ? AND pass_count", since_s):
            self._inbox += [event for event in record.passes if event.stand in self.stands]
            self._inbox += filter(None, [departure_of(record)])
        for end in takewhile(lambda end: end.seen_s > horizon.time_s, ends):
            self._records[end.id] = end
            measurer = Measurer.restored(end.end, self._gauge, end.attribution)
            self._inbox.append(SeenEnd(end.id, end.end, end.seen_s, end.travel_mm, measurer, end.crossing))
            if end.attribution.code == "interrupted":
                self._inbox.append(Interruption(end.seen_s))
        self.tell(Interruption(now_s))
        return Tracker(config.tracking, horizon, config.cameras[self.name].least_travel_s)
