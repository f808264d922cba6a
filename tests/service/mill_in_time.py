"""A mill that plays against the real service through its sockets and cameras, in a time of its own.

Frames carry that time and the service's clock follows it, so a minute's wait takes only as long as its frames.
"""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np

from platevision.core.frame_feed import FrameFeed
from platevision.core.messages import Measurement, Refused, Subscribe
from platevision.edge.service.clock import SteadyClock
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.service import Service
from platevision.simulator.frames import ImagingConditions, Plate, Renderer
from platevision.simulator.level2 import connect
from tests.service import plant

RENDERER = Renderer(plant.CAMERA)
EMPTY_TABLE = RENDERER.render([], ImagingConditions(), np.random.default_rng(0))
STEP_MM = 600  # an end is shown in three places, so far apart
SLOWEST_FRAME_S = 1.4


def plate_of(piece, stand, off_width_mm=0.0):
    event, ends = plant.last_pass(piece, stand), plant.ends_at(piece, stand)
    length_mm = piece.slab.volume_mm3 / (event.width_mm * event.thickness_mm)
    return Plate(event.width_mm + off_width_mm, event.thickness_mm, length_mm, ends.head_mm, ends.tail_mm, 0.0)


@cache
def picture(plate, head_x_mm):
    return RENDERER.render([replace(plate, head_x_mm=head_x_mm)], ImagingConditions(), np.random.default_rng(0))


class Mill:
    def __init__(self, service, level2):
        self.service, self.level2, self.time_s = service, level2, time.monotonic()
        self._feeds = {name: FrameFeed(camera.feed) for name, camera in service.config.cameras.items()}

    async def send(self, message):
        self.time_s += 0.001
        reply = await self.level2.request(message)
        assert not isinstance(reply, Refused), reply
        return reply

    async def show(self, frame, seconds, camera=None):
        """Keep one picture before a camera for so long."""
        feed, count = self._feeds[camera or next(iter(self._feeds))], int(np.ceil(seconds / SLOWEST_FRAME_S))
        for _ in range(count):
            self.time_s += seconds / count
            await asyncio.to_thread(feed.send, frame, self.time_s)

    async def show_end(self, plate, end, speed_mm_s, camera=None):
        for x_mm in np.sign(speed_mm_s) * np.array([-STEP_MM, 0, STEP_MM]):
            frame = picture(plate, x_mm + plate.length_mm * (end == "tail"))
            await self.show(frame, STEP_MM / abs(speed_mm_s), camera)

    async def show_body(self, plate, seconds, camera=None):
        """At least two frames, after which the end that went ahead counts as gone."""
        for _ in range(2):
            await self.show(picture(plate, plate.length_mm / 2), seconds / 2, camera)

    async def run_past(self, plate, speed_mm_s=4000, camera=None):
        """A whole plate, and one second of the empty table. A negative speed is upstream."""
        first, last = ("head", "tail") if speed_mm_s > 0 else ("tail", "head")
        await self.show_end(plate, first, speed_mm_s, camera)
        await self.show_body(plate, (plate.length_mm - 3 * STEP_MM) / abs(speed_mm_s), camera)
        await self.show_end(plate, last, speed_mm_s, camera)
        await self.watch_empty_table(1, camera)

    async def watch_empty_table(self, seconds, camera=None):
        for _ in range(2):
            await self.show(EMPTY_TABLE, seconds / 2, camera)

    async def measured(self, piece, stand, ends=("head", "tail")):
        """The published ends, which must be this piece's own. The mill's time stands still meanwhile."""
        about = {"piece_id": piece.piece_id, "stand": stand, "valid": True}
        found = [await self.level2.take(Measurement, end=end, **about) for end in ends]
        for each in found:
            truth_mm = getattr(plant.ends_at(piece, stand), f"{each.end}_mm")
            assert piece.trim_mm or np.abs(each.contour_mm - truth_mm).mean() < 1.2
        return found

    async def wait_until(self, condition):
        while not condition():
            await asyncio.sleep(0.02)

    @property
    def pieces_learned(self):
        return self.service._adviser.controller.posterior.pieces

    @property
    def alarms(self):
        return {alarm.name: alarm for alarm in self.service.snapshot().alarms}


@asynccontextmanager
async def running(folder, cameras, behind_s=0.0, **keys):
    """`cameras` gives each one's place. It fails if any end is published beyond those that the story has taken.

    A story that a restart will follow starts `behind_s` in the past, so that it does not end in the future.
    """
    at = SteadyClock.at
    with patch.object(SteadyClock, "at", lambda clock, time_s: at(clock, time_s - behind_s)):
        async with _running(folder, cameras, keys) as mill:
            yield mill


@asynccontextmanager
async def _running(folder, cameras, keys):
    fed = {"calibration": "camera.yaml", "timeout_s": plant.PATIENCE_S}
    cameras = {name: fed | {"feed": name} | place for name, place in cameras.items()}
    config = ServiceConfig.load(plant.write_config(folder, cameras=cameras, mode="closed_loop", dashboard=None, **keys))
    async with asyncio.timeout(plant.PATIENCE_S), Service(config) as service, connect(service.links[0].port) as level2:
        mill = Mill(service, level2)
        await mill.wait_until(lambda: all(each.healthy for each in service.snapshot().cameras.values()))
        mill.time_s = time.monotonic()
        with patch.object(SteadyClock, "now", lambda clock: clock.at(mill.time_s)):
            await mill.send(Subscribe())
            await mill.watch_empty_table(1)
            yield mill
    assert not level2.take_if_here(Measurement)
