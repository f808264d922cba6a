"""A mill that goes on rolling whatever happens to the service, and keeps a ledger of what it is told."""

import asyncio
import itertools
import random
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import replace

from platevision.core.messages import Acknowledge, Health, Measurement, Pass, PieceLeft, Refused, Setup
from platevision.simulator.level2 import connect, slab_request
from tests.service import plant

POLL_S = 0.02
BETWEEN_BITES_S = 0.25  # more than a message's delay, which could otherwise put two passes out of order
MEASURED_WITHIN_S = 6.0  # after this the plate has gone, seen or not
GAP_S = 1.0  # between such a plate and the next bite
LATE_SHARE, REPEATED_SHARE = 0.15, 0.2


class Mill:
    def __init__(self, shapes, cameras, ledger, port, booking_pause_s):
        """`port` is a function that gives the service's JSON port, or None."""
        self.health = None  # the latest, on this connection
        self.heard = Counter()  # codes of replies
        self.whole_pieces = 0  # with valid settings and all four ends
        self.clock_error_s = 0.0  # of the service's time of day
        self._shapes, self._cameras, self._ledger, self._port = shapes, cameras, ledger, port
        self._booking_pause_s, self._level2 = booking_pause_s, None
        self._outbox = asyncio.Queue()
        self._ends_heard = set()
        self._random = random.Random(0)

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            for job in (self._stay_connected, self._deliver, self._book_slabs, self._roll):
                tasks.create_task(job())

    async def _stay_connected(self):
        while True:
            with suppress(OSError):
                if port := self._port():
                    async with connect(port) as self._level2:
                        await self._listen(self._level2)
            self._level2 = self.health = None
            await asyncio.sleep(5 * POLL_S)

    async def _listen(self, level2):
        while True:
            self.health = await level2.take(Health)
            while level2.take_if_here(Setup, request_id=0):
                pass

    def _collect_measurements(self):
        while self._level2 and (end := self._level2.take_if_here(Measurement, valid=True)):
            self._ledger.note_measurement(end)
            self._ends_heard.add((end.piece_id, end.stand, end.end))

    async def _ask(self, request, happened_s=None):
        """Send a request until the service has stored it or has refused it for good."""
        while True:
            sent_s = time.monotonic()
            if isinstance(request, Pass):
                request = request.model_copy(update={"age_s": sent_s - happened_s})
            with suppress(ConnectionError):
                if self._level2:
                    reply = await self._level2.request(request)
                    self._ledger.note_reply(request, reply, sent_s, time.monotonic())
                    self.heard[getattr(reply, "code", "accepted")] += 1
                    if isinstance(reply, Setup) and reply.fresh and reply.valid:
                        self.clock_error_s = reply.expires_at_s - reply.valid_for_s - time.time()
                    if not (isinstance(reply, Refused) and reply.code in ("unavailable", "too_many")):
                        return reply
            await asyncio.sleep(5 * POLL_S)

    async def _deliver(self):
        """Events go out in order, some late and some twice."""
        while True:
            report, happened_s = await self._outbox.get()
            if isinstance(report, Pass) and report.last and self._random.random() < LATE_SHARE:
                await asyncio.sleep(1.5)
            for _ in range(1 + (self._random.random() < REPEATED_SHARE)):
                await self._ask(report, happened_s)

    async def _book_slabs(self):
        """A brisk second stream of handshakes, so that faults land inside them. Old ones are tried again."""
        earlier = deque(maxlen=100)
        for number in itertools.count():
            shape = self._random.choice(self._shapes)
            request = slab_request(f"B{number}", shape.slab, shape.broadsiding)
            setup = await self._ask(request)
            acknowledgement = Acknowledge(piece_id=request.piece_id, sequence=setup.sequence)
            if number % 2:
                await self._ask(acknowledgement)
            earlier += (request, acknowledgement)
            await self._ask(self._random.choice(earlier))
            await asyncio.sleep(self._booking_pause_s)

    async def _roll(self):
        """One piece is finished while the next is roughed. This mill rolls its own settings, and says so."""
        finishing = []
        for number in itertools.count():
            index = number % len(self._shapes)
            piece = self._ledger.truth[f"R{number}"] = replace(self._shapes[index], piece_id=f"R{number}")
            setup = await self._ask(slab_request(piece.piece_id, piece.slab, piece.broadsiding))
            self._tell(Acknowledge(piece_id=piece.piece_id, sequence=setup.sequence))
            self._tell(plant.last_pass(piece, "roughing", number=4, last=False, direction="reverse"), BETWEEN_BITES_S)
            self._tell(plant.applied(piece))
            await asyncio.gather(self._pass(piece, index, "roughing"), *(self._finish(*each) for each in finishing))
            finishing = [(piece, index, setup.valid)]

    async def _finish(self, piece, index, had_settings):
        await self._pass(piece, index, "finishing")
        self._tell(PieceLeft(piece_id=piece.piece_id))
        ends = itertools.product([piece.piece_id], self._cameras, ("head", "tail"))
        self.whole_pieces += had_settings and self._ends_heard.issuperset(ends)

    async def _pass(self, piece, index, stand):
        camera, deadline_s = self._cameras[stand], time.monotonic() + MEASURED_WITHIN_S
        self._tell(plant.last_pass(piece, stand))
        camera.play([0, *plant.passage(index)])
        while (piece.piece_id, stand, "tail") not in self._ends_heard and time.monotonic() < deadline_s:
            await asyncio.sleep(POLL_S)
            self._collect_measurements()
        if time.monotonic() >= deadline_s:
            camera.panel.played = camera.panel.queued
            await asyncio.sleep(GAP_S)

    def _tell(self, report, ago_s=0):
        self._outbox.put_nowait((report, time.monotonic() - ago_s))
