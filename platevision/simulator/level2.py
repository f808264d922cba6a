"""The mill's Level 2, as a client of the service's real TCP ports."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from typing import TypeVar

from platevision.core.messages import Message, Publication, Reply, Request, SizingOrder, SlabOrder, SlabRequest
from platevision.core.pieces import Piece, Slab
from platevision.core.profiles import ThicknessProfile
from platevision.wire.fields import parse_answer
from platevision.wire.framing import WireFormat
from platevision.wire.json_lines import JsonLines
from platevision.wire.telegrams import Telegrams

LIFE_PERIOD_S = 1.0
MAX_KEPT_MESSAGES = 2000

Wanted = TypeVar("Wanted", bound=Message)


def slab_request(piece_id: str, slab: Slab, own: ThicknessProfile) -> SlabRequest:
    """The message that announces a slab with the mill's own settings."""
    numbers = {name: float(value) for name, value in (asdict(slab) | asdict(own)).items()}
    return SlabRequest.model_validate({"piece_id": piece_id, **numbers})


def slab_order(piece: Piece, **more: object) -> SlabOrder:
    """The message that announces a piece with its own settings and all that it knows. `more` sets other fields."""
    known = {
        "grade": piece.grade,
        "temperature_c": piece.temperature_c,
        "route": piece.stated_route,
        "broadsiding_thickness_mm": piece.broadsiding_thickness_mm,
        "trim_mm": piece.trim_mm,
        "mill_edge": piece.trim_mm == 0,
    }
    fields = slab_request(piece.piece_id, piece.slab, piece.broadsiding).model_dump(exclude={"type"})
    return SlabOrder.model_validate(fields | {name: value for name, value in known.items() if value} | more)


def sizing_order(piece: Piece, **more: object) -> SizingOrder:
    """The same, to ask for the sizing profile, with the mill's own settings for both passes."""
    fields = slab_order(piece, **more).model_dump(exclude={"type"}) | asdict(piece.profiles["sizing"])
    return SizingOrder.model_validate(
        fields | {f"broadsiding_{name}": mm for name, mm in vars(piece.broadsiding).items()}
    )


class Level2:
    """A connection to the service. It waits as long as it takes, so wrap calls in asyncio.timeout.

    A lost connection raises ConnectionError.
    """

    def __init__(self, writer: asyncio.StreamWriter, wire: WireFormat) -> None:
        self.received: deque[Reply | Publication] = deque(maxlen=MAX_KEPT_MESSAGES)  # and not yet taken
        self._writer, self._wire = writer, wire
        self._request_ids = itertools.count(1)
        self._news = asyncio.Event()

    async def request(self, request: Request) -> Reply:
        """Send a request under the next request_id, and return its reply."""
        request_id = next(self._request_ids)
        self._writer.write(self._wire.encode(request.model_copy(update={"request_id": request_id})))
        reply = await self.take(Message, request_id=request_id)
        assert isinstance(reply, Reply)
        return reply

    async def take(self, message_class: type[Wanted], **values: object) -> Wanted:
        """The oldest message of this class with these values, such as take(Measurement, piece_id="A1", end="head")."""
        while (message := self.take_if_here(message_class, **values)) is None:
            if self._writer.is_closing():
                raise ConnectionResetError("the service closed the connection")
            self._news.clear()
            await self._news.wait()
        return message

    def take_if_here(self, message_class: type[Wanted], **values: object) -> Wanted | None:
        """Like `take`, without waiting."""
        for position, message in enumerate(self.received):
            if isinstance(message, message_class) and all(getattr(message, key) == values[key] for key in values):
                del self.received[position]
                return message
        return None

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    self.received.append(parse_answer(await self._wire.read(reader)))
                    self._news.set()
        finally:
            self._writer.close()
            self._news.set()

    async def _send_life_signals(self) -> None:
        while not self._writer.is_closing():
            self._writer.write(self._wire.life_signal)
            await asyncio.sleep(LIFE_PERIOD_S)


@asynccontextmanager
async def connect(port: int, telegrams: bool = False) -> AsyncIterator[Level2]:
    """Connect to a service on this machine: to its JSON port or, with `telegrams`, to its binary one."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    level2 = Level2(writer, Telegrams() if telegrams else JsonLines())
    tasks = [asyncio.create_task(level2._listen(reader)), asyncio.create_task(level2._send_life_signals())]
    try:
        yield level2
    finally:
        writer.close()
        for task in tasks:
            task.cancel()
