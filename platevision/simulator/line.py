"""A simulated rolling line that knows the service only as a real one would: by messages and camera frames.

Time runs as fast as the service follows. Every wait is for something to happen, so a slow machine only slows it.
"""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core import messages
from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, EndName
from platevision.core.frame_feed import MAX_WAITING, FrameFeed
from platevision.core.messages import Measurement, Prediction, Setup, Stand
from platevision.core.pieces import Piece
from platevision.simulator.frames import ImagingConditions, Plate, Renderer
from platevision.simulator.level2 import Level2, slab_request
from platevision.simulator.rolling import RollingMill

HOLDING_SLABS = 3  # between roughing and finishing
DRIFTED_MILL = RollingMill(tongue_drift=0.8)
FRAME_PERIOD_S = 0.1
TABLE_CLEAR_S = 0.7  # an end counts as gone once the camera has not seen it for a while
POLL_S = 0.01
PATIENCE_S = 240.0  # for one turn of the line

END_POSITIONS_MM = (-650.0, 0.0, 650.0)  # along the table, in successive frames
GLOW: dict[Stand, tuple[float, float]] = {"roughing": (170, 220), "finishing": (120, 180)}  # the plate has cooled


class LineStoppedError(Exception):
    """The service has refused a sound message, or has stopped following."""


@dataclass(frozen=True)
class Camera:
    """How the line's frames reach one of the service's cameras."""

    calibration: Calibration
    feed: FrameFeed
    has_reported: Callable[[float], bool]  # whether the service has dealt with all frames up to this time


@dataclass(frozen=True)
class SimulatedPiece:
    """One piece: what the service said of it, beside what only a simulation can know."""

    rolled: Piece  # with its true contours
    twin: Piece  # the same slab, with the same luck, on the mill's own settings
    drifted: bool
    setup: Setup
    prediction: Prediction | None = None
    measured: Mapping[EndName, Measurement] | None = None  # both finished ends


def plate_after(stand: Stand, rolled: Piece, rng: np.random.Generator) -> Plate:
    """A rolled piece as it leaves this stand, a little off the table's axis."""
    slab, ends = rolled.slab, rolled.intermediate if stand == "roughing" else rolled.finished
    assert ends and rolled.mid_thickness_mm
    thickness_mm = rolled.mid_thickness_mm if stand == "roughing" else slab.target_thickness_mm
    length_mm = slab.plate_length_mm * slab.target_thickness_mm / thickness_mm
    offset_y_mm, skew_deg = rng.uniform(-80, 80), rng.uniform(-0.8, 0.8)
    return Plate(slab.plate_width_mm, thickness_mm, length_mm, ends.head_mm, ends.tail_mm, 0.0, offset_y_mm, skew_deg)


def passage(stand: Stand, plate: Plate, renderer: Renderer, rng: np.random.Generator) -> Iterator[Array]:
    """Yield three frames of the head and then three of the tail, under one random set of imaging conditions."""
    conditions = ImagingConditions(
        glow=rng.uniform(*GLOW[stand]),
        steam=rng.uniform(0.2, 1.2),
        scale=rng.uniform(0.03, 0.15),
        reflection=rng.uniform(0.1, 0.3),
    )
    for ahead_mm in (0.0, plate.length_mm):
        for x_mm in END_POSITIONS_MM:
            yield renderer.render([replace(plate, head_x_mm=x_mm + ahead_mm)], conditions, rng)


class _StandWithCamera:
    def __init__(self, stand: Stand, camera: Camera, rng: np.random.Generator) -> None:
        self._stand, self._camera, self._rng = stand, camera, rng
        self._renderer = Renderer(camera.calibration, seed=int(rng.integers(2**32)))
        self._empty_table = self._renderer.render([], ImagingConditions(), rng)

    def plate(self, rolled: Piece) -> Plate:
        return plate_after(self._stand, rolled, self._rng)

    async def film(self, plate: Plate) -> None:
        """Return once the service has dealt with both ends."""
        frames, taken_s = passage(self._stand, plate, self._renderer, self._rng), time.monotonic()
        while (frame := await asyncio.to_thread(next, frames, None)) is not None:
            taken_s += FRAME_PERIOD_S  # however long it took to draw
            await self._send(frame, taken_s)
        await self._send(self._empty_table, taken_s + FRAME_PERIOD_S)
        await self.show_empty_table(taken_s + TABLE_CLEAR_S)

    async def show_empty_table(self, taken_s: float) -> None:
        await self._send(self._empty_table, taken_s)
        while not self._camera.has_reported(taken_s - POLL_S):
            await asyncio.sleep(POLL_S)

    async def _send(self, frame: Array, taken_s: float) -> None:
        while time.monotonic() < taken_s or len(self._camera.feed.waiting()) >= MAX_WAITING:
            await asyncio.sleep(POLL_S)
        self._camera.feed.send(frame, taken_s)


class SimulatedLine:
    """A roughing and a finishing stand, each with a camera, and a Level 2 that applies what it may."""

    def __init__(self, level2: Level2, cameras: Mapping[Stand, Camera], seed: int) -> None:
        self._level2 = level2
        self._rng, *camera_rngs = np.random.default_rng([seed, 1]).spawn(1 + len(cameras))
        stands = zip(cameras.items(), camera_rngs, strict=True)
        self._orders = RollingMill().schedule(self._rng, "S")
        self._stands = {stand: _StandWithCamera(stand, camera, rng) for (stand, camera), rng in stands}

    async def roll(self, count: int | None, drift_after: int) -> AsyncIterator[SimulatedPiece]:
        """Roll `count` slabs, or for ever, and yield each finished plate. Both stands work at once."""
        holding: deque[SimulatedPiece] = deque()
        try:
            async with asyncio.timeout(PATIENCE_S):
                await asyncio.gather(*(stand.show_empty_table(time.monotonic()) for stand in self._stands.values()))
            for number in itertools.count(1):
                slabs_left = count is None or number <= count
                if not slabs_left and not holding:
                    return
                finished_count = number - 1 - len(holding)
                is_due = len(holding) > min(finished_count, HOLDING_SLABS - 1)  # the first plates wait less long
                leaving = holding.popleft() if is_due or not slabs_left else None
                async with asyncio.timeout(PATIENCE_S):
                    roughed, finished = await asyncio.gather(
                        self._rough(f"S{number:05d}", number > drift_after) if slabs_left else asyncio.sleep(0),
                        self._finish(leaving) if leaving else asyncio.sleep(0),
                    )
                if roughed:
                    holding.append(roughed)
                if finished:
                    yield finished
        except TimeoutError:
            raise LineStoppedError(f"the service has not followed the line for {PATIENCE_S:g} s") from None

    async def _rough(self, piece_id: str, drifted: bool) -> SimulatedPiece:
        mill = DRIFTED_MILL if drifted else RollingMill()
        ordered = replace(next(self._orders), piece_id=piece_id)
        setup = await self._report(slab_request(piece_id, ordered.slab, ordered.broadsiding))
        assert isinstance(setup, Setup)
        if setup.apply:
            answer = await self._level2.request(messages.Acknowledge(piece_id=piece_id, sequence=setup.sequence))
            setup = setup.model_copy(update={"apply": isinstance(answer, messages.Accepted)})
        settings, luck = setup.settings if setup.apply else ordered.broadsiding, self._rng.integers(2**32)
        rolled = mill.roll(ordered.with_profile("broadsiding", settings), np.random.default_rng(luck))
        twin = mill.roll(ordered, np.random.default_rng(luck))
        await self._last_pass("roughing", rolled)
        await self._report(messages.Applied(piece_id=piece_id, **asdict(settings)))
        return SimulatedPiece(rolled, twin, drifted, setup)

    async def _finish(self, outcome: SimulatedPiece) -> SimulatedPiece:
        piece_id = outcome.rolled.piece_id
        prediction = self._level2.take_if_here(Prediction, piece_id=piece_id)
        await self._last_pass("finishing", outcome.rolled)
        await self._report(messages.PieceLeft(piece_id=piece_id))  # whatever was published before its reply has arrived
        about = {"piece_id": piece_id, "stand": "finishing", "valid": True}
        ends = {end: seen for end in END_NAMES if (seen := self._level2.take_if_here(Measurement, end=end, **about))}
        return replace(outcome, prediction=prediction, measured=ends if len(ends) == len(END_NAMES) else None)

    async def _last_pass(self, stand: Stand, rolled: Piece) -> None:
        plate = self._stands[stand].plate(rolled)
        await self._report(
            messages.Pass(
                piece_id=rolled.piece_id,
                stand=stand,
                number=1,
                last=True,
                direction="forward",
                thickness_mm=plate.thickness_mm,
                width_mm=plate.width_mm,
            )
        )
        await self._stands[stand].film(plate)

    async def _report(self, request: messages.Request) -> messages.Reply:
        reply = await self._level2.request(request)
        if isinstance(reply, messages.Refused):
            raise LineStoppedError(f"the service refused a {request.type} message: {reply.reason}")
        return reply
