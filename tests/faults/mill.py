"""Mills that go on rolling whatever happens to the service, and keep a ledger of what they are told."""

import asyncio
import itertools
import random
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import replace
from types import MappingProxyType

from platevision.core.messages import STANDS, Health, Measurement, Pass, PieceLeft, Refused, Setup
from platevision.simulator.level2 import connect, sizing_order, slab_order, slab_request
from tests.service import plant

POLL_S = 0.02
BETWEEN_BITES_S = 0.25  # more than a message's delay, which could otherwise put two passes out of order
MEASURED_WITHIN_S = 6.0  # after this the plate has gone, seen or not
GAP_S = 1.0  # between such a plate and the next bite
LATE_SHARE, REPEATED_SHARE = 0.15, 0.2
# Four frames give no outline, and sizing advice stops once 10 of the latest 60 pieces have had a set and no outline.
SIZED_EVERY = 7
EMPTY_TABLE = [0] * 11  # frames: enough for an end to count as gone


class Mill:
    """Level 2, and a last pass. Each kind of mill adds its CAMERAS, by name with their stands, and `_roll`.

    Every mill rolls its own settings, and says so.
    """

    def __init__(self, shapes, cameras, ledger, port, booking_pause_s):
        """`cameras` are by stand. `port` is a function that gives the service's JSON port, or None."""
        self.health = None  # the latest, on this connection
        self.heard = Counter()  # codes of replies
        self.whole_pieces = 0  # with valid settings and all four ends
        self.clock_error_s = 0.0  # of the service's time of day
        self._shapes, self._cameras, self._ledger, self._port = shapes, cameras, ledger, port
        self._booking_pause_s, self._level2 = booking_pause_s, None
        self._outbox = asyncio.Queue()
        self._ends_heard = set()
        self._random = random.Random(0)

    @staticmethod
    def film(shapes, stands):
        """The pictures of a camera that serves these stands: the empty table, then each stand's `plant.film`."""
        first, *others = (plant.film(shapes, stand) for stand in stands)
        return first + [picture for film in others for picture in film[1:]]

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
            slab = replace(self._random.choice(self._shapes), piece_id=f"B{number}")
            for request in (sizing_order(slab), slab_request(slab.piece_id, slab.slab, slab.broadsiding)):
                acknowledgement = plant.acknowledgement(await self._ask(request))
                if self._random.random() < 0.5:
                    await self._ask(acknowledgement)
                earlier += (request, acknowledgement)
                await self._ask(self._random.choice(earlier))
                await asyncio.sleep(self._booking_pause_s)
            if number % 2:
                await self._ask(plant.applied(slab, "sizing"))

    async def _set_up(self, number, announce):
        """Returns the piece, which is now due for its last roughing pass, and whether it got valid settings."""
        piece = replace(self._shapes[number % len(self._shapes)], piece_id=f"R{number}")
        self._ledger.truth[piece.piece_id] = piece
        if number % SIZED_EVERY == 0:
            self._tell(plant.acknowledgement(await self._ask(sizing_order(piece))))
        setup = await self._ask(announce(piece))
        self._tell(plant.acknowledgement(setup))
        self._tell(plant.applied(piece, "sizing"))
        self._tell(plant.last_pass(piece, "roughing", number=4, last=False, direction="reverse"), BETWEEN_BITES_S)
        self._tell(plant.applied(piece))
        return piece, setup.valid

    async def _finish(self, piece, had_settings):
        await self._pass(piece, "finishing")
        self._tell(PieceLeft(piece_id=piece.piece_id))
        ends = itertools.product([piece.piece_id], STANDS, ("head", "tail"))
        self.whole_pieces += had_settings and self._ends_heard.issuperset(ends)

    async def _pass(self, piece, stand):
        self._tell(plant.last_pass(piece, stand))
        pictures = [0, *self._passage(piece, stand), 0]
        await self._play(self._cameras[stand], pictures, lambda: (piece.piece_id, stand, "tail") in self._ends_heard)

    def _passage(self, piece, stand):
        """The numbers of two pictures of its head and two of its tail, as they go by after this stand."""
        (stands,) = (stands for stands in self.CAMERAS.values() if stand in stands)
        shape = int(piece.piece_id.removeprefix("R")) % len(self._shapes)
        return plant.passage(stands.index(stand) * len(self._shapes) + shape)[:4]

    async def _play(self, camera, pictures, is_over):
        deadline_s = time.monotonic() + MEASURED_WITHIN_S
        camera.play(pictures)
        while not is_over() and time.monotonic() < deadline_s:
            await asyncio.sleep(POLL_S)
            self._collect_measurements()
        if time.monotonic() >= deadline_s:
            camera.panel.played = camera.panel.queued
            await asyncio.sleep(GAP_S)

    def _tell(self, report, ago_s=0):
        self._outbox.put_nowait((report, time.monotonic() - ago_s))


class TwoStandMill(Mill):
    """One piece is finished while the next is roughed."""

    CAMERAS = MappingProxyType({stand: (stand,) for stand in STANDS})

    async def _roll(self):
        finishing = []
        for number in itertools.count():
            piece, had_settings = await self._set_up(
                number, lambda it: slab_request(it.piece_id, it.slab, it.broadsiding)
            )
            await asyncio.gather(self._pass(piece, "roughing"), *(self._finish(*each) for each in finishing))
            finishing = [(piece, had_settings)]


class SingleStandMill(Mill):
    """A batch is roughed and parks beyond the one camera. It swings, runs back through the view, and is finished."""

    CAMERAS = MappingProxyType({"exit": STANDS})

    async def _roll(self):
        numbers = itertools.count()
        for size in itertools.cycle((2, 3)):  # so that two batches in a row share none of the five shapes
            batch = []
            for number in itertools.islice(numbers, size):
                piece, had_settings = await self._set_up(number, slab_order)
                await self._pass(piece, "roughing")
                batch.append((piece, had_settings))
            *_, tail_in, tail_out = self._passage(piece, "roughing")
            await self._move([tail_out, tail_in, tail_out])
            for piece, _ in reversed(batch):
                await self._move(self._passage(piece, "roughing")[::-1])
            for piece, had_settings in batch:
                earlier = plant.last_pass(piece, "finishing", number=4, last=False, direction="reverse")
                self._tell(earlier, BETWEEN_BITES_S)
                await self._finish(piece, had_settings)

    async def _move(self, pictures):
        """Level 2 says nothing of what the table does between passes."""
        camera = self._cameras["roughing"]
        await self._play(camera, pictures + EMPTY_TABLE, lambda: camera.panel.played >= camera.panel.queued)


MILLS = {"two-stand": TwoStandMill, "single-stand": SingleStandMill}
