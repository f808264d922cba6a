"""What the two TCP formats have in common."""

from asyncio import StreamReader
from typing import Any, Protocol

from platevision.core.messages import Message


class WireError(Exception):
    """One message cannot be read or written. The connection can go on."""

    def __init__(self, reason: str, request_id: int = 0) -> None:
        super().__init__(reason)
        self.request_id = request_id


class LostStepError(WireError):
    """There is no telling where the next message starts, so the connection must close."""


class WireFormat(Protocol):
    """One side of one connection."""

    life_signal: bytes  # what a client sends to say that it is still there

    def encode(self, message: Message) -> bytes: ...

    async def read(self, reader: StreamReader) -> dict[str, Any] | None:
        """The next message's values, not yet validated; None for a life signal. Raises EOFError at the end."""
