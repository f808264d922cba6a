"""What a simulated camera sees as pieces move through its view, and how its frames reach the service.

Rendering is most of the demo's work, so a plate moves as far from one frame to the next as it can be followed. Before
its last pass, each end gets only two frames, and the body between them none.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.frame_feed import MAX_WAITING, FrameFeed
from platevision.core.messages import Direction, Stand
from platevision.simulator.frames import ImagingConditions, Plate, Renderer
from platevision.simulator.passes import RolledPass
from platevision.simulator.plates import TruePlates

FRAME_PERIOD_S = 0.05
TABLE_CLEAR_S = 0.7  # an end counts as gone once the camera has not seen it for a while
POLL_S = 0.01

# An end's places along the table, in successive frames: after a last pass, at other times, and as a parked tail swings.
END_POSITIONS_MM = (-650.0, 0.0, 650.0)
GLIMPSE_POSITIONS_MM = (-325.0, 325.0)
SWING_POSITIONS_MM = (650.0, 0.0, 650.0)
LONGEST_STEP_MM = 1000.0
GLOW: dict[Stand, tuple[float, float]] = {"roughing": (170, 220), "finishing": (120, 180)}  # the plate has cooled


@dataclass(frozen=True)
class Camera:
    """How the line's frames reach one of the service's cameras."""

    calibration: Calibration
    feed: FrameFeed
    has_reported: Callable[[float], bool]  # whether the service has dealt with all frames up to this time


def on_table(after: RolledPass, trim_mm: float, rng: np.random.Generator) -> Plate:
    """A piece as it lies after a pass, a little off the table's axis."""
    true = TruePlates.after(after, trim_mm)
    offset_y_mm, skew_deg = rng.uniform(-80, 80), rng.uniform(-0.8, 0.8)
    sizes_mm = after.width_mm, after.thickness_mm, float(true.length_mm)
    plate = Plate(*sizes_mm, after.ends.head_mm, after.ends.tail_mm, 0.0, offset_y_mm, skew_deg, trim_mm=trim_mm)
    return replace(plate, camber_mm=after.camber_mm, uneven_mm=true.widths_mm - after.width_mm)


def crossing(plate: Plate, direction: Direction, positions_mm: Sequence[float] = END_POSITIONS_MM) -> list[float]:
    """Where the head is in each frame, as both ends cross the view."""
    path_mm = [x_mm + ahead_mm for ahead_mm in (0.0, plate.length_mm) for x_mm in positions_mm]
    return path_mm if direction == "forward" else path_mm[::-1]


def whole_crossing(plate: Plate, direction: Direction) -> list[float]:
    """Where the head is in each frame, as all of the plate crosses the view at an even speed."""
    first_mm, last_mm = -1.3 * LONGEST_STEP_MM, plate.length_mm + 1.3 * LONGEST_STEP_MM
    path_mm: list[float] = np.linspace(
        first_mm, last_mm, math.ceil((last_mm - first_mm) / LONGEST_STEP_MM) + 1
    ).tolist()
    return path_mm if direction == "forward" else path_mm[::-1]


def frames_of(
    plate: Plate, path_mm: Sequence[float], stand: Stand, renderer: Renderer, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield a frame with the head at each place of the path, under one random set of imaging conditions."""
    conditions = ImagingConditions(
        glow=rng.uniform(*GLOW[stand]),
        steam=rng.uniform(0.2, 1.2),
        scale=rng.uniform(0.03, 0.15),
        mottling=0.03,
        reflection=rng.uniform(0.1, 0.3),
    )
    for x_mm in path_mm:
        yield renderer.render([plate.at(x_mm)], conditions, rng)


class View:
    """The stretch of table under one camera. Each move returns once the service has dealt with the ends in it."""

    def __init__(self, camera: Camera, rng: np.random.Generator) -> None:
        self._camera, self._rng = camera, rng
        self._renderer = Renderer(camera.calibration, seed=int(rng.integers(2**32)))
        self._empty_table = self._renderer.render([], ImagingConditions(), rng)

    async def show_empty_table(self) -> None:
        """Return once the camera is running."""
        await self._show(self._empty_table, time.monotonic())

    async def cross(self, plate: Plate, stand: Stand, direction: Direction, is_last_pass: bool = False) -> None:
        """The whole piece goes by."""
        path_mm = whole_crossing(plate, direction) if is_last_pass else crossing(plate, direction, GLIMPSE_POSITIONS_MM)
        await self._move(plate, stand, path_mm)

    async def enter(self, plate: Plate, stand: Stand, direction: Direction) -> None:
        """The leading end goes by, and the piece stops with its body in view."""
        leading_mm = crossing(plate, direction, GLIMPSE_POSITIONS_MM)[: len(GLIMPSE_POSITIONS_MM)]
        await self._move(plate, stand, [*leading_mm, plate.length_mm / 2], stays=True)

    async def leave(self, plate: Plate, stand: Stand, direction: Direction) -> None:
        """The trailing end goes by, of a piece whose body was in view."""
        await self._move(plate, stand, crossing(plate, direction, GLIMPSE_POSITIONS_MM)[len(GLIMPSE_POSITIONS_MM) :])

    async def swing(self, plate: Plate, stand: Stand) -> None:
        """The tail of a piece that waits downstream comes back into view, and goes out again."""
        await self._move(plate, stand, [plate.length_mm + x_mm for x_mm in SWING_POSITIONS_MM])

    async def _move(self, plate: Plate, stand: Stand, path_mm: Sequence[float], stays: bool = False) -> None:
        frames, taken_s = frames_of(plate, path_mm, stand, self._renderer, self._rng), time.monotonic()
        afterwards = self._empty_table
        while (frame := await asyncio.to_thread(next, frames, None)) is not None:
            taken_s += FRAME_PERIOD_S  # however long it took to draw
            await self._send(frame, taken_s)
            afterwards = frame if stays else afterwards
        await self._send(afterwards, taken_s + FRAME_PERIOD_S)
        await self._show(afterwards, taken_s + TABLE_CLEAR_S)

    async def _show(self, frame: Array, taken_s: float) -> None:
        await self._send(frame, taken_s)
        while not self._camera.has_reported(taken_s - POLL_S):
            await asyncio.sleep(POLL_S)

    async def _send(self, frame: Array, taken_s: float) -> None:
        while time.monotonic() < taken_s or len(self._camera.feed.waiting()) >= MAX_WAITING:
            await asyncio.sleep(POLL_S)
        self._camera.feed.send(frame, taken_s)
