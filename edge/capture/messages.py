"""What the service tells a camera's process."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from platevision.calibration.camera import Calibration
from platevision.edge.capture import pipes
from platevision.edge.capture.config import CameraConfig
from platevision.edge.capture.events import CameraStatus


@dataclass(frozen=True)
class StartMessage:
    """The first message to a new process: all that stays fixed while it runs."""

    config: CameraConfig
    calibration: Calibration
    state_folder: Path
    trim_mm: float
    status: CameraStatus  # where the previous process left off
    is_trial: bool  # then the camera's readout is not stored


@dataclass(frozen=True)
class LiveSettings:
    """The settings that may change while a process runs. Every later message is one of these."""

    thickness_mm: float
    previews_until_s: float = 0.0


class CameraInbox:
    """Reads the service's messages in a thread, and keeps the latest settings. `closed` asks the process to stop."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.start: StartMessage = pipes.read(pipe)
        self.settings: LiveSettings = pipes.read(pipe)
        self.closed = False
        threading.Thread(target=self._listen, args=[pipe], daemon=True).start()

    def _listen(self, pipe: IO[bytes]) -> None:
        while settings := pipes.read(pipe):
            self.settings = settings
        self.closed = True
