"""Sends a camera's events to the service from a thread, so that encoding a picture delays no frame."""

import queue
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import IO

import cv2
import numpy as np

from platevision.edge.capture import pipes
from platevision.edge.capture.messages import CameraStatus, EndOfEvents, EndSeen, Preview
from platevision.edge.capture.sources.deliveries import Frame
from platevision.edge.gauge.overlay import captions, draw_outlines
from platevision.edge.gauge.readings import Reading
from platevision.edge.scan.following import Passed

MAX_QUEUED = 8  # past this the camera waits for the service, and counts the frames that it misses
PREVIEW_WIDTH_PX = 640
PREVIEW_QUALITY = 75
KEY_FRAME_QUALITY = 95


class CameraOutbox:
    """A bounded queue of events for the service. Adding a status or an end blocks while it is full."""

    def __init__(self, camera: str, pipe: IO[bytes]) -> None:
        self._camera = camera
        self._pipe = pipe
        self._waiting: queue.Queue[Callable[[], object]] = queue.Queue(MAX_QUEUED)
        threading.Thread(target=self._send_forever, daemon=True).start()

    def send_status(self, status: CameraStatus) -> None:
        self._waiting.put(lambda: status)

    def send_end(self, passed: Passed, distrust: str) -> None:
        """Queue an EndSeen. `distrust` says why its measurement must not be used, or is empty."""
        self._waiting.put(lambda: self._end_seen(passed, distrust))

    def send_preview(self, frame: Frame, reading: Reading) -> None:
        """Queue a Preview, unless other events are waiting."""
        if self._waiting.empty():
            self._waiting.put(lambda: self._preview(frame, reading))

    def close(self) -> None:
        """Queue EndOfEvents, and wait until everything is sent."""
        self._waiting.put(EndOfEvents)
        self._waiting.join()

    def _send_forever(self) -> None:
        while True:
            pipes.write(self._pipe, self._waiting.get()())
            self._waiting.task_done()

    def _end_seen(self, passed: Passed, distrust: str) -> EndSeen:
        frame = passed.sighting.key_frame
        jpeg_options = [cv2.IMWRITE_JPEG_QUALITY, KEY_FRAME_QUALITY]
        suffix, options = (".jpg", jpeg_options) if frame.dtype == np.uint8 else (".png", [])
        picture = cv2.imencode(suffix, frame, options)[1].tobytes()
        sighting = replace(passed.sighting, key_frame=np.empty((0, 0)))
        return EndSeen(self._camera, sighting, picture, suffix, distrust, passed.passage)

    def _preview(self, frame: Frame, reading: Reading) -> Preview:
        picture = draw_outlines(frame.pixels, reading, PREVIEW_WIDTH_PX, captioned=False)
        jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, PREVIEW_QUALITY])[1].tobytes()
        return Preview(self._camera, jpeg, frame.time_s, captions(reading))
