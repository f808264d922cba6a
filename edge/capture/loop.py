"""The loop of a camera's process: frames in from a source, events out to the service."""

import math
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import IO

from platevision.core.errors import InputError
from platevision.edge.capture.exposure import measure_level
from platevision.edge.capture.inspector import Inspector
from platevision.edge.capture.messages import CameraInbox
from platevision.edge.capture.outbox import CameraOutbox
from platevision.edge.capture.sources.deliveries import Damaged, Dropped, Frame
from platevision.edge.capture.sources.source import Source, open_source
from platevision.edge.scan.following import Passed

STATUS_EVERY_S = 0.25  # the supervisor takes these as its sign of life
PREVIEW_EVERY_S = 0.25


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Run a camera's process on its two pipes. process.py calls this."""
    inbox = CameraInbox(requests)
    status = inbox.start.status
    outbox = CameraOutbox(status.camera, replies)
    with ExitStack() as exits:  # the source is closed last, since a driver may hang in that
        try:
            CameraLoop(inbox, outbox).run(exits)
        except (InputError, OSError) as error:
            outbox.send_status(replace(status, state="lost", problem=str(error)))
        outbox.close()


class CameraLoop:
    """Passes a source's frames to the inspector, steers the exposure, and sends ends, previews and status."""

    def __init__(self, inbox: CameraInbox, outbox: CameraOutbox) -> None:
        self._config = inbox.start.config
        self._inbox, self._outbox = inbox, outbox
        self._inspector = Inspector(inbox.start)
        self._reported_state = inbox.start.status.state
        self._reported_s = self._previewed_s = -math.inf

    def run(self, exits: ExitStack) -> None:
        """Run until the service asks for a stop, the camera is lost, or its recording ends."""
        try:
            state, problem = "finished", ""
            self._follow(open_source(self._config, self._inspector.calibrated, exits))
        except (InputError, OSError) as error:
            state, problem = "lost", str(error)
        self._send_ends(self._inspector.finish())
        if not self._inbox.closed:
            self._inspector.update(state=state, problem=problem, plate_in_view=False)
        self._report()

    def _follow(self, source: Source) -> None:
        inspector = self._inspector
        inspector.readout = source.readout
        # A sender may wait for a healthy service, so a new feed counts as running until its timeout.
        if self._config.feed and inspector.status.state == "starting":
            inspector.update(state="running")
        self._report()
        for delivery in source.deliveries:
            match delivery:
                case Frame():
                    self._measure(delivery, source)
                case Dropped(count):
                    inspector.update(dropped_frames=inspector.status.dropped_frames + count)
                case Damaged(reason):
                    inspector.update(refused_frames=inspector.status.refused_frames + 1, last_refusal=reason)
            if self._inbox.closed:
                return
            if inspector.status.state != self._reported_state or _elapsed_s(self._reported_s) >= STATUS_EVERY_S:
                self._report()

    def _measure(self, frame: Frame, source: Source) -> None:
        settings, exposure = self._inbox.settings, source.exposure
        clipped = exposure is not None and exposure.steering.searching
        reading, passed = self._inspector.measure(frame, settings, follow=not clipped)
        if exposure and frame.brightest is not None:
            if exposure.steer(measure_level(frame.brightest, reading.outlines_px), frame.time_s):
                exposure.steering.expect_late_frames(source.frames_waiting())
            self._inspector.update(exposure_us=exposure.steering.exposure_us)
        self._send_ends(passed)
        if time.monotonic() < settings.previews_until_s and _elapsed_s(self._previewed_s) >= PREVIEW_EVERY_S:
            self._previewed_s = time.monotonic()
            self._outbox.send_preview(frame, reading)

    def _send_ends(self, passed: list[Passed]) -> None:
        for each in passed:
            self._outbox.send_end(self._inspector.trusted_part(each), self._inspector.distrust(each.sighting))

    def _report(self) -> None:
        self._reported_state, self._reported_s = self._inspector.status.state, time.monotonic()
        self._outbox.send_status(self._inspector.status)


def _elapsed_s(since_s: float) -> float:
    return time.monotonic() - since_s
