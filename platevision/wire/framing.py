"""What the two TCP formats have in common."""

from asyncio import StreamReader
from typing import Any, Protocol

from platevision.core.messages import Message


class WireError(Exception):
    """One message cannot be read or written. The connection can go on."""

    def __init__(self, reason: str, request_id: int = 0) -> None:
        super().__init__(reason)
        self.request_id = request_id


class FramingError(WireError):
    """There is no telling where the next message starts, so the connection must close."""


class WireFormat(Protocol):
    """How messages are written to a TCP stream and read from it, at either end."""

    life_signal: bytes  # what a client sends to say that it is still there

    def encode(self, message: Message) -> bytes:
        """The message's bytes, with their framing. Raises WireError if it does not fit the format."""

    async def read(self, reader: StreamReader) -> dict[str, Any] | None:
        """Read the next message's values, not yet validated; None for a life signal. Raises EOFError at the end."""
