"""How messages are framed on the pipes to and from a child process. Both ends are this program, so pickles are safe."""

import asyncio
import pickle
import struct
from typing import IO, Any

_LENGTH = struct.Struct(">I")


def pack(message: object) -> bytes:
    """Pickle a message, and put its length in front."""
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(body)) + body


def write(pipe: IO[bytes], message: object) -> None:
    """Send one message, and flush the pipe."""
    pipe.write(pack(message))
    pipe.flush()


def read(pipe: IO[bytes]) -> Any:
    """Block until the next message comes. Returns None once the pipe has closed."""
    header = pipe.read(_LENGTH.size)
    return pickle.loads(pipe.read(*_LENGTH.unpack(header))) if header else None


async def receive(pipe: asyncio.StreamReader) -> Any:
    """Await the next message. Returns None once the pipe has closed."""
    try:
        header = await pipe.readexactly(_LENGTH.size)
        return pickle.loads(await pipe.readexactly(*_LENGTH.unpack(header)))
    except asyncio.IncompleteReadError:
        return None
