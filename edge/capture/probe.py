"""Tries a camera's configuration the way the service will use it."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from platevision.core.errors import InputError
from platevision.edge.capture.config import CameraConfig
from platevision.edge.capture.events import CameraStatus
from platevision.edge.capture.supervisor import CameraSupervisor


@dataclass(frozen=True)
class ProbeResult:
    """Whether a camera works, with a line of detail for the user."""

    ok: bool
    detail: str


def probe(name: str, config: CameraConfig, state_folder: Path) -> ProbeResult:
    """Open the camera in a process of its own, and measure one frame."""
    try:
        camera = CameraSupervisor(name, config, state_folder, is_trial=True)
    except InputError as error:
        return ProbeResult(False, str(error))
    if config.feed:  # reading a frame would take it from the service
        return ProbeResult(True, f"will follow {config.feed}")
    status = asyncio.run(_first_status(camera))
    if not status.healthy or not status.mounting:
        return ProbeResult(False, status.problem or status.last_refusal)
    width, height = camera.calibration.image_size
    return ProbeResult(status.mounting.trusted, f"measured a {width}x{height} frame; {status.mounting.reason}")


async def _first_status(camera: CameraSupervisor) -> CameraStatus:
    first = None
    async with aclosing(camera.events()) as events:
        async for _ in events:
            if first is None and camera.status.state != "starting":
                first = camera.status
                camera.stop()
    return first or camera.status
