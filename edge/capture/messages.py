"""The pipes between the service and a camera's process: what goes down them, and how it is framed."""

import asyncio
import pickle
import struct
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from platevision.calibration.camera import Calibration
from platevision.edge.capture.config import CameraConfig
from platevision.edge.capture.events import CameraStatus

_LENGTH = struct.Struct(">I")


@dataclass(frozen=True)
class Assignment:
    """The first message to a new process."""

    config: CameraConfig
    calibration: Calibration
    state_folder: Path
    trim_mm: float
    status: CameraStatus  # where the previous process left off


@dataclass(frozen=True)
class Wishes:
    """Every later message. Closing the pipe asks the process to stop."""

    thickness_mm: float
    previews_until_s: float = 0.0


class Inbox:
    """The process's end of the pipe from the service."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.assignment: Assignment = _read(pipe)
        self.wishes: Wishes = _read(pipe)
        self.closed = False
        threading.Thread(target=self._listen, args=[pipe], daemon=True).start()

    def _listen(self, pipe: IO[bytes]) -> None:
        while wishes := _read(pipe):
            self.wishes = wishes
        self.closed = True


def pack(message: object) -> bytes:
    # Both ends of the pipes are this program, so a pickle is safe.
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(body)) + body


def _read(pipe: IO[bytes]) -> Any:
    """The next message, or None once the pipe has closed."""
    header = pipe.read(_LENGTH.size)
    return pickle.loads(pipe.read(*_LENGTH.unpack(header))) if header else None


async def receive(pipe: asyncio.StreamReader) -> Any:
    """The next message, or None once the pipe has closed."""
    try:
        header = await pipe.readexactly(_LENGTH.size)
        return pickle.loads(await pipe.readexactly(*_LENGTH.unpack(header)))
    except asyncio.IncompleteReadError:
        return None
