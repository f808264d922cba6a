"""Keeps one camera's process alive. Every recovery is the same: kill it and start another."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from platevision.calibration.camera import Calibration
from platevision.core.contours import DEFAULT_TRIM_MM
from platevision.core.errors import InputError
from platevision.edge.capture import messages
from platevision.edge.capture.child import START_TIMEOUT_S, STOP_TIMEOUT_S, ChildProcess
from platevision.edge.capture.config import CameraConfig
from platevision.edge.capture.messages import CameraEvent, CameraStatus, LiveSettings, Preview

MIN_BACKOFF_S = 0.5  # before a restart; it doubles with each failure in a row
MAX_BACKOFF_S = 5.0
TICK_S = 0.25
PREVIEW_LEASE_S = 10.0
DEFAULT_THICKNESS_MM = 50.0
NICENESS = 8  # a frame can wait in the driver's buffers for the few ms that a slab request takes
LOOP_MODULE = "platevision.edge.capture.loop"

log = logging.getLogger(__name__)


class CameraSupervisor:
    """Runs one camera in a child process, and restarts that with a backoff when it fails or hangs.

    Call its methods from the event loop's thread. `state_folder` keeps the camera's fixed background and readout, so
    that a change during a stop is noticed. With `is_trial`, no readout is stored.
    """

    def __init__(
        self,
        name: str,
        config: CameraConfig,
        state_folder: Path,
        trim_mm: float = DEFAULT_TRIM_MM,
        is_trial: bool = False,
    ) -> None:
        self.status = CameraStatus(name)
        # Read once: a process that restarts must not trust a newer file than the one the service measures with.
        self.calibration = Calibration.load(config.calibration)
        self._start = messages.StartMessage(config, self.calibration, state_folder, self.status, trim_mm, is_trial)
        self._settings = LiveSettings(DEFAULT_THICKNESS_MM)
        self._preview: Preview | None = None
        self._child: ChildProcess | None = None
        self._stopping = asyncio.Event()

    async def events(self) -> AsyncGenerator[CameraEvent, None]:
        """Run the camera until stop(), or until its recording ends. Cancelling kills its process at once."""
        backoff_s = MIN_BACKOFF_S
        while not self._stopping.is_set():
            frames_before = self.status.frames
            async with aclosing(self._events_of_one_process()) as events:
                async for event in events:
                    yield event
            if self.status.state == "finished" or self._stopping.is_set():
                return
            backoff_s = MIN_BACKOFF_S if self.status.frames > frames_before else min(2 * backoff_s, MAX_BACKOFF_S)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), backoff_s)
            self.status = replace(self.status, restarts=self.status.restarts + 1)

    def stop(self) -> None:
        """Ask for a clean stop: events() yields the ends that are still in view, and then returns."""
        self._stopping.set()
        if self._child:
            self._child.ask_to_stop()

    def expect(self, thickness_mm: float) -> None:
        """Give the next piece's likeliest thickness. A sighting is measured afterwards, at its true one."""
        if (settings := replace(self._settings, thickness_mm=thickness_mm)) != self._settings:
            self._send_settings(settings)

    def preview(self) -> Preview | None:
        """The latest preview, which may be old. New ones are drawn only for as long as someone keeps asking."""
        now_s = time.monotonic()
        if self._settings.previews_until_s < now_s + PREVIEW_LEASE_S / 2:
            self._send_settings(replace(self._settings, previews_until_s=now_s + PREVIEW_LEASE_S))
        return self._preview

    def _send_settings(self, settings: LiveSettings) -> None:
        self._settings = settings
        if self._child:
            self._child.send(settings)

    async def _events_of_one_process(self) -> AsyncGenerator[CameraEvent, None]:
        try:
            self._child = child = await ChildProcess.start(f"camera {self.status.camera}", LOOP_MODULE)
        except OSError as error:
            yield self._lost(f"its process could not start: {error.strerror}")
            return
        child.lower_priority(NICENESS)
        child.send(replace(self._start, status=self.status))
        child.send(self._settings)
        if self._stopping.is_set():
            self.stop()
        timeout_s, ended_cleanly = START_TIMEOUT_S, False
        try:
            while message := await self._next_message(child, timeout_s):
                timeout_s = self._start.config.timeout_s
                if isinstance(message, Preview):
                    self._preview = message
                    continue
                if isinstance(message, messages.EndOfEvents):  # only closing the driver is left, and that may hang
                    timeout_s, ended_cleanly = STOP_TIMEOUT_S, True
                    continue
                if isinstance(message, CameraStatus):
                    self._set_status(message)
                yield message
            problem = f"its process {await child.describe_exit()}"
        except TimeoutError:
            problem = f"its process hung for {timeout_s:g} s"
        finally:
            self._child = None
            await child.kill()
        if not ended_cleanly and not self._stopping.is_set():
            yield self._lost(problem)

    async def _next_message(self, child: ChildProcess, timeout_s: float) -> Any:
        arrival = asyncio.ensure_future(child.receive())
        try:
            # Counting ticks, not reading a clock, keeps a pause of this process from being blamed on the camera.
            while timeout_s > 0:
                if self._stopping.is_set():
                    timeout_s = min(timeout_s, STOP_TIMEOUT_S)
                await asyncio.wait([arrival], timeout=TICK_S)
                if arrival.done():
                    return arrival.result()
                timeout_s -= TICK_S
            raise TimeoutError
        finally:
            arrival.cancel()

    def _lost(self, problem: str) -> CameraStatus:
        self._set_status(replace(self.status, state="lost", problem=problem, plate_in_view=False))
        return self.status

    def _set_status(self, status: CameraStatus) -> None:
        if status.state != self.status.state:
            level = logging.WARNING if status.problem else logging.INFO
            log.log(level, "camera %s: %s", status.camera, " ".join(status.problem.split()) or status.state)
        if status.storage_problem and not self.status.storage_problem:
            log.warning("camera %s: %s", status.camera, status.storage_problem)
        self.status = status


def probe(name: str, config: CameraConfig, state_folder: Path) -> str:
    """Try a camera as the service would: open it in a process of its own, and measure one frame.

    Returns a line for the user, or raises InputError if the camera does not work.
    """
    camera = CameraSupervisor(name, config, state_folder, is_trial=True)
    if config.feed:  # reading a frame would take it from the service
        return f"will follow {config.feed}"
    status = asyncio.run(_first_status(camera))
    if not status.healthy or not status.mounting:
        raise InputError(status.problem or status.last_refusal)
    width, height = camera.calibration.image_size
    detail = f"measured a {width}x{height} frame; {status.mounting.reason}"
    if not status.mounting.trusted:
        raise InputError(detail)
    return detail


async def _first_status(camera: CameraSupervisor) -> CameraStatus:
    first = None
    async with aclosing(camera.events()) as events:
        async for _ in events:
            if first is None and camera.status.state != "starting":
                first = camera.status
                camera.stop()
    return first or camera.status
