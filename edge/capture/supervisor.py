"""Keeps one camera's process alive.

A vendor's driver can hang or crash, and holds Python's lock while it waits. So each camera has a process of its
own, and every recovery is the same: kill it and start another.
"""

import asyncio
import logging
import os
import signal
import sys
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path

from platevision.calibration.camera import Calibration
from platevision.core.contours import DEFAULT_TRIM_MM
from platevision.edge.capture import messages
from platevision.edge.capture.config import CameraConfig
from platevision.edge.capture.events import CameraEvent, CameraStatus, Preview

START_TIMEOUT_S = 60.0  # some drivers search the network for many seconds
STOP_TIMEOUT_S = 3.0
FIRST_PAUSE_S = 0.5  # before a restart; it doubles with each failure in a row
LONGEST_PAUSE_S = 5.0
TICK_S = 0.25
PREVIEW_LEASE_S = 10.0
USUAL_THICKNESS_MM = 50.0
ONE_THREAD = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "MALLOC_ARENA_MAX": "1",
}

log = logging.getLogger(__name__)


class CameraSupervisor:
    """Call its methods from the event loop's thread."""

    def __init__(self, name: str, config: CameraConfig, state_folder: Path, trim_mm: float = DEFAULT_TRIM_MM) -> None:
        """`state_folder` keeps the camera's fixed background, so that a knock during a stop is noticed."""
        self.status = CameraStatus(name)
        # Read once: a process that restarts must not trust a newer file than the one the service measures with.
        self.calibration = Calibration.load(config.calibration)
        self._config = config
        self._state_folder = state_folder
        self._trim_mm = trim_mm
        self._wishes = messages.Wishes(USUAL_THICKNESS_MM)
        self._preview: Preview | None = None
        self._process: asyncio.subprocess.Process | None = None
        self._stopping = asyncio.Event()

    async def events(self) -> AsyncGenerator[CameraEvent, None]:
        """Run the camera until stop(), or until its recording ends. Cancelling kills its process at once."""
        pause_s = FIRST_PAUSE_S
        while not self._stopping.is_set():
            frames_before = self.status.frames
            async with aclosing(self._events_of_one_process()) as events:
                async for event in events:
                    yield event
            if self.status.state == "finished" or self._stopping.is_set():
                return
            pause_s = FIRST_PAUSE_S if self.status.frames > frames_before else min(2 * pause_s, LONGEST_PAUSE_S)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause_s)
            self.status = replace(self.status, restarts=self.status.restarts + 1)

    def stop(self) -> None:
        """Ask for a clean stop: events() yields the ends that are still in view, and then returns."""
        self._stopping.set()
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def expect_thickness(self, thickness_mm: float) -> None:
        """Give the likeliest thickness of the next piece. A guess will do: a sighting is measured afterwards."""
        if thickness_mm != self._wishes.thickness_mm:
            self._wish(replace(self._wishes, thickness_mm=thickness_mm))

    def preview(self) -> Preview | None:
        """The latest preview, which may be old. New ones are drawn only for as long as someone keeps asking."""
        now_s = time.monotonic()
        if self._wishes.previews_until_s < now_s + PREVIEW_LEASE_S / 2:
            self._wish(replace(self._wishes, previews_until_s=now_s + PREVIEW_LEASE_S))
        return self._preview

    def _wish(self, wishes: messages.Wishes) -> None:
        self._wishes = wishes
        self._send(wishes)

    def _send(self, message: object) -> None:
        if self._process and self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(messages.pack(message))

    async def _events_of_one_process(self) -> AsyncGenerator[CameraEvent, None]:
        try:
            self._process = process = await _start_process()
        except OSError as error:
            yield self._lost(f"its process could not start: {error.strerror}")
            return
        self._send(messages.Assignment(self._config, self.calibration, self._state_folder, self._trim_mm, self.status))
        self._send(self._wishes)
        if self._stopping.is_set():
            self.stop()
        patience_s, explained = START_TIMEOUT_S, False
        try:
            while message := await self._next_message(process, patience_s):
                patience_s = self._config.timeout_s
                if isinstance(message, Preview):
                    self._preview = message
                    continue
                if isinstance(message, CameraStatus):
                    self._note(message)
                    explained = message.state in ("lost", "finished")
                yield message
            problem = "its process " + _describe_exit(await asyncio.wait_for(process.wait(), STOP_TIMEOUT_S))
        except TimeoutError:
            problem = f"its process hung for {patience_s:g} s"
        finally:
            self._process = None
            await _kill(process)
        if not explained and not self._stopping.is_set():
            yield self._lost(problem)

    async def _next_message(
        self, process: asyncio.subprocess.Process, patience_s: float
    ) -> CameraEvent | Preview | None:
        assert process.stdout
        arrival = asyncio.ensure_future(messages.receive(process.stdout))
        try:
            # Counting ticks, not reading a clock, keeps a pause of this process from being blamed on the camera.
            while patience_s > 0:
                if self._stopping.is_set():
                    patience_s = min(patience_s, STOP_TIMEOUT_S)
                await asyncio.wait([arrival], timeout=TICK_S)
                if arrival.done():
                    message: CameraEvent | Preview | None = arrival.result()
                    return message
                patience_s -= TICK_S
            raise TimeoutError
        finally:
            arrival.cancel()

    def _lost(self, problem: str) -> CameraStatus:
        self._note(replace(self.status, state="lost", problem=problem, plate_in_view=False))
        return self.status

    def _note(self, status: CameraStatus) -> None:
        if status.state != self.status.state:
            level = logging.WARNING if status.problem else logging.INFO
            log.log(level, "camera %s: %s", status.camera, " ".join(status.problem.split()) or status.state)
        if status.storage_problem and not self.status.storage_problem:
            log.warning("camera %s: %s", status.camera, status.storage_problem)
        self.status = status


async def _start_process() -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "platevision.edge.capture.process", str(os.getpid())),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | ONE_THREAD,
        start_new_session=True,  # Ctrl-C is for the service, which stops its cameras in order
    )


async def _kill(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.kill()
    # A process that is stuck in a kernel driver may outlast even this signal.
    with suppress(TimeoutError):
        await asyncio.wait_for(process.communicate(), STOP_TIMEOUT_S)


def _describe_exit(code: int) -> str:
    return f"crashed: {signal.strsignal(-code)}" if code < 0 else f"ended with exit code {code}"
