"""What a camera's process and the service tell each other.

Times are the host's time.monotonic(), which all processes share.
"""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from platevision.calibration.camera import Calibration
from platevision.calibration.knock.detector import Mounting
from platevision.edge.capture import pipes
from platevision.edge.capture.config import CameraConfig
from platevision.edge.gauge.fusion import Sighting
from platevision.edge.scan.passages import Passage

CameraState = Literal["starting", "running", "lost", "wrong_size", "knocked", "finished"]


@dataclass(frozen=True)
class CameraStatus:
    """A camera's state and counters. These run from the start of the service, through restarts of its process."""

    camera: str
    state: CameraState = "starting"
    problem: str = ""  # the alarm's text; empty while all is well
    frames: int = 0  # measured
    dropped_frames: int = 0  # taken by the camera, but never delivered
    refused_frames: int = 0  # delivered incomplete, unreadable or in the wrong size
    last_refusal: str = ""  # why the latest damaged frame was refused
    restarts: int = 0
    last_frame_s: float | None = None  # when the latest measured frame was taken
    plate_in_view: bool = False
    exposure_us: float | None = None  # gain included, where it is steered
    mounting: Mounting | None = None  # whether the camera stands as it was calibrated
    storage_problem: str = ""  # why the camera's background or readout could not be stored

    @property
    def healthy(self) -> bool:
        """Whether the camera is running. Every other state raises an alarm."""
        return self.state == "running"


@dataclass(frozen=True, eq=False)
class EndSeen:
    """The event that one end of a plate has crossed the view."""

    camera: str
    sighting: Sighting  # without its raw key frame
    key_frame: bytes  # that frame at full size, as the content of an image file
    key_frame_suffix: str  # ".jpg" for 8 bits, ".png" for more
    distrust: str = ""  # if not empty, why the measurement must not be used
    passage: Passage | None = None  # of the whole plate, if this end came last


@dataclass(frozen=True, eq=False)
class Preview:
    """A small picture of a recent frame, with the outlines drawn."""

    camera: str
    jpeg: bytes
    time_s: float
    caption: list[str]  # a line for each end in the picture


@dataclass(frozen=True)
class EndOfEvents:
    """A process's last message: it has sent all that it had, and its last status says why it ends."""


CameraEvent = CameraStatus | EndSeen


@dataclass(frozen=True)
class StartMessage:
    """The first message to a new process: all that stays fixed while it runs."""

    config: CameraConfig
    calibration: Calibration
    state_folder: Path
    status: CameraStatus  # where the previous process left off
    trim_mm: float  # the usual one; a sighting can be measured at any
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
