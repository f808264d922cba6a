"""A simulated rolling line that knows the service only as a real one would: by messages and camera frames.

Time runs as fast as the service follows. Every wait is for something to happen, so a slow machine only slows it.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from platevision.core.messages import Direction, Stand
from platevision.simulator.control_room import ControlRoom, LineStoppedError, SimulatedPiece, Workpiece
from platevision.simulator.filming import Camera, View, on_table
from platevision.simulator.frames import Plate
from platevision.simulator.layouts import BATCH_SLABS, HOLDING_SLABS, Layout, Side
from platevision.simulator.level2 import Level2
from platevision.simulator.passes import SIZING_GAUGES, RolledPass, trim_of

PATIENCE_S = 240.0  # for one step of the line
TOWARDS: dict[Direction, Side] = {"forward": "exit", "reverse": "entry"}

Result = TypeVar("Result")


class SimulatedLine:
    """Moves the pieces through the stands and past the cameras of one layout. No piece overtakes another."""

    def __init__(self, level2: Level2, layout: Layout, cameras: Mapping[str, Camera], seed: int) -> None:
        orders_rng, self._rng, *camera_rngs = np.random.default_rng([seed, 1]).spawn(2 + len(cameras))
        self._layout, self._room = layout, ControlRoom(level2, layout.mill, orders_rng)
        self._views = {name: View(cameras[name], rng) for name, rng in zip(cameras, camera_rngs, strict=True)}

    async def roll(self, count: int | None, drift_after: int) -> AsyncIterator[SimulatedPiece]:
        """Roll `count` slabs, or for ever, and yield each finished plate."""
        drifts = (number > drift_after for number in itertools.islice(itertools.count(1), count))  # one for each slab
        await _in_time(asyncio.gather(self._room.open(), *(view.show_empty_table() for view in self._views.values())))
        async for plate in self._in_batches(drifts) if self._layout.has_one_stand else self._in_tandem(drifts):
            yield plate

    async def _in_tandem(self, drifts: Iterator[bool]) -> AsyncIterator[SimulatedPiece]:
        """Two stands work at once, with a few slabs waiting between them. The next slab is already on its way."""
        holding: deque[Workpiece] = deque()
        finished_count, upcoming = 0, await self._announce(drifts)
        while (slab := upcoming) or holding:
            upcoming = await self._announce(drifts)
            is_due = len(holding) > min(finished_count, HOLDING_SLABS - 1)  # the first plates wait less long
            roughed, finished = await _in_time(
                asyncio.gather(
                    self._rough(slab) if slab else asyncio.sleep(0),
                    self._finish(holding.popleft()) if is_due or not slab else asyncio.sleep(0),
                )
            )
            if roughed:
                holding.append(roughed[0])
            if finished:
                finished_count += 1
                yield finished

    async def _in_batches(self, drifts: Iterator[bool]) -> AsyncIterator[SimulatedPiece]:
        """One stand roughs a batch, which cools beyond the exit side, runs back, and is finished in the same order."""
        upcoming = await self._announce(drifts)
        while upcoming:
            later = list(itertools.islice(drifts, int(self._rng.integers(*BATCH_SLABS, endpoint=True)) - 1))
            # Only the batch's last slab may stay on the entry side: any other would be in the next one's way.
            roughed = [await _in_time(self._rough(upcoming, may_stay_at_entry=not later))]
            for number, drifted in enumerate(later, start=1):
                slab = await _in_time(self._room.set_up(drifted))
                roughed.append(await _in_time(self._rough(slab, may_stay_at_entry=number == len(later))))
            upcoming = await self._announce(drifts)  # it waits while this batch is finished
            await _in_time(self._hold([piece for piece, side in roughed if side == "exit"]))
            for piece, _ in roughed:
                yield await _in_time(self._finish(piece))

    async def _hold(self, parked: list[Workpiece]) -> None:
        """The pieces swing, so as not to scorch the rolls, and then run back through the open stand, nearest first."""
        if parked and (view := self._view("roughing", "exit")):
            await view.swing(self._plate(parked[-1], parked[-1].roughed), "roughing")
        for piece in reversed(parked):
            for side in ("exit", "entry"):
                if view := self._view("roughing", side):
                    await view.cross(self._plate(piece, piece.roughed), "finishing", "reverse")

    async def _announce(self, drifts: Iterator[bool]) -> Workpiece | None:
        """The next slab, if there is one."""
        drifted = next(drifts, None)
        return None if drifted is None else await _in_time(self._room.set_up(drifted))

    async def _rough(self, piece: Workpiece, may_stay_at_entry: bool = False) -> tuple[Workpiece, Side]:
        """Returns the slab, and the side of the stand on which it has come to rest."""
        await self._approach("roughing", piece, RolledPass.before_rolling(piece.rolled.slab))
        may_end_in_reverse = may_stay_at_entry and bool(self._view("roughing", "entry"))
        side, _ = await self._roll_passes("roughing", piece, may_end_in_reverse)
        await self._room.report_applied(piece, "broadsiding")
        return piece, side

    async def _finish(self, piece: Workpiece) -> SimulatedPiece:
        await self._approach("finishing", piece, piece.roughed)
        _, shown = await self._roll_passes("finishing", piece)
        return await self._room.report_left(piece, shown)

    async def _approach(self, stand: Stand, piece: Workpiece, lying: RolledPass) -> None:
        if view := self._view(stand, "entry"):
            await view.cross(self._plate(piece, lying), stand, "forward")

    async def _roll_passes(
        self, stand: Stand, piece: Workpiece, may_end_in_reverse: bool = False
    ) -> tuple[Side, Plate | None]:
        """Roll to and fro, starting forwards. Returns the side on which the piece leaves, and how a camera saw it."""
        passes = piece.passes[stand]
        if len(passes) % 2 == 0 and not may_end_in_reverse:
            passes = [*passes, passes[-1]]  # an empty run takes it back through the stand
        entered: tuple[View, Plate] | None = None
        shown = None
        for number, after in enumerate(passes, start=1):
            direction: Direction = "forward" if number % 2 else "reverse"
            is_last, side = number == len(passes), TOWARDS[direction]
            await self._room.report_pass(piece, stand, number, is_last, direction, after)
            if (stand, number, piece.rolled.route) == ("roughing", len(SIZING_GAUGES), "broadsided"):
                await self._room.report_applied(piece, "sizing")
            if entered:
                await entered[0].leave(entered[1], stand, direction)
                entered = None
            name = self._layout.camera_at(stand, side)
            if name and (is_last or after.length_mm > self._layout.cameras[name].distance_mm):
                view, plate = self._views[name], self._plate(piece, after)
                self._room.audit.note(piece.rolled.piece_id, stand if is_last else None, after.ends)
                if is_last:
                    await view.cross(shown := plate, stand, direction, is_last_pass=True)
                else:
                    await view.enter(plate, stand, direction)
                    entered = view, plate
        return side, shown

    def _view(self, stand: Stand, side: Side) -> View | None:
        name = self._layout.camera_at(stand, side)
        return self._views[name] if name else None

    def _plate(self, piece: Workpiece, lying: RolledPass) -> Plate:
        return on_table(lying, trim_of(piece.rolled), self._rng)


async def _in_time(step: Awaitable[Result]) -> Result:
    try:
        async with asyncio.timeout(PATIENCE_S):
            return await step
    except TimeoutError:
        raise LineStoppedError(f"the service has not followed the line for {PATIENCE_S:g} s") from None
