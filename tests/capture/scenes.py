"""A small camera over a roller table, and ways to open it and to watch its supervisor."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import cache
from itertools import islice

import numpy as np

from platevision.edge.capture.config import CameraConfig, CameraSettings
from platevision.edge.capture.messages import CameraStatus, EndSeen
from platevision.edge.capture.sources.source import open_genicam
from platevision.edge.capture.stored_readout import CalibratedReadout
from platevision.edge.capture.supervisor import CameraSupervisor
from platevision.simulator.frames import ImagingConditions, Plate, Renderer, mill_camera

CALIBRATION = mill_camera((612, 512))
WIDTH_MM, THICKNESS_MM = 2400.0, 60.0
TONGUE_MM = 150 * (1 - np.linspace(-1, 1, 101) ** 2)
PATIENCE_S = 120


@cache
def renderer():
    return Renderer(CALIBRATION)


def picture(head_x_mm=None, **conditions):
    plates = [] if head_x_mm is None else [Plate(WIDTH_MM, THICKNESS_MM, 9000, TONGUE_MM, TONGUE_MM, head_x_mm)]
    return renderer().render(plates, ImagingConditions(**conditions), np.random.default_rng(abs(int(head_x_mm or 0))))


def head_crossing():
    return [picture(head_x_mm) for head_x_mm in range(-900, 901, 300)]


def camera_config(folder, **keys):
    CALIBRATION.save(folder / "camera.yaml")
    return CameraConfig(**{"calibration": folder / "camera.yaml", "timeout_s": 60} | keys)


def flat(level):
    return np.full((12, 16), level, np.uint8)


@contextmanager
def opened(timeout_s=60, calibrated=None, **keys):
    """A GenICam camera's deliveries, in this process."""
    with ExitStack() as exits:
        yield open_genicam(
            CameraSettings(**keys), None if calibrated is None else CalibratedReadout(calibrated), timeout_s, exits
        ).deliveries


def stream(rig, index=0, **keys):
    return opened(**rig.camera(index).config | keys)


def first(kind, deliveries, count=1):
    return list(islice((each for each in deliveries if isinstance(each, kind)), count))


class Watched(CameraSupervisor):
    def __init__(self, config, state_folder):
        super().__init__("roughing", config, state_folder)
        self.ends, self.statuses = [], []

    async def collect(self):
        async for event in self.events():
            {EndSeen: self.ends, CameraStatus: self.statuses}[type(event)].append(event)

    async def until(self, condition):
        for _ in range(PATIENCE_S * 50):
            if result := condition():
                return result
            await asyncio.sleep(0.02)
        raise AssertionError(f"gave up waiting; the camera says {self.status}")


@asynccontextmanager
async def running(config, state_folder):
    camera = Watched(config, state_folder)
    task = asyncio.create_task(camera.collect())
    try:
        yield camera
    finally:
        camera.stop()
        await asyncio.wait_for(task, PATIENCE_S)
