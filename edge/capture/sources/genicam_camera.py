"""Frames from a GenICam camera, through harvesters."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from genicam import gentl
from harvesters.core import Callback
from harvesters.util.pfnc import dict_by_ints

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.edge.capture.config import FeatureValue
from platevision.edge.capture.sources.deliveries import LONGEST_WAIT_S, Damaged, Deliveries, Dropped, Frame
from platevision.edge.capture.sources.devices import DRIVER_ERRORS, explained, find_devices, open_device
from platevision.edge.capture.sources.features import FREE_RUNNING, set_features, set_where_offered
from platevision.edge.capture.sources.pixel_formats import PixelFormat

BUFFER_BYTES = 36_000_000  # frames wait here while the process is busy: 0.35 s of 5 MP at 20 a second
FEWEST_BUFFERS, MOST_BUFFERS = 4, 32
DRIVER_WAIT_MS = 5  # the driver holds Python's lock for this long at a time
ASK_AFTER_SILENCE_S = 0.5
SNAPSHOT_TIMEOUT_S = 10.0
INCOMPLETE = "a frame arrived incomplete; check the cable, the packet size and the link's bandwidth"


class GenICamCamera:
    def __init__(self, serial: str, producer: Path | None, features: Mapping[str, FeatureValue]) -> None:
        self._serial = serial
        self._harvester = find_devices(producer)
        self._acquirer = open_device(self._harvester, serial)
        self.nodes = self._acquirer.remote_device.node_map
        set_where_offered(self.nodes, FREE_RUNNING)
        set_features(self.nodes, features)
        self._incomplete = _Tally()
        self._acquirer.add_callback(self._acquirer.Events.INCOMPLETE_BUFFER, self._incomplete)
        self._last_id: int | None = None

    def frames(self, timeout_s: float) -> Deliveries:
        """Raises InputError once no whole frame has come for `timeout_s`. Closing the generator frees the camera."""
        try:
            with explained(f"camera {self._serial} does not answer; check its cable and power"):
                self._start()
                yield from self._watched_frames(timeout_s)
        finally:
            with suppress(*DRIVER_ERRORS):  # a camera that is unplugged cannot be stopped
                self._harvester.reset()

    def snapshot(self) -> Array:
        """One whole frame, after which the camera is freed."""
        with closing(self.frames(SNAPSHOT_TIMEOUT_S)) as deliveries:
            return next(delivery.pixels for delivery in deliveries if isinstance(delivery, Frame))

    def frames_waiting(self) -> int:
        """How many frames have been taken but not yet fetched."""
        return int(_ask(self._acquirer.data_streams[0], "num_awaiting_delivery"))

    def _start(self) -> None:
        acquirer = self._acquirer
        stream = acquirer.data_streams[0]
        frame_bytes = stream.payload_size if stream.defines_payload_size() else self.nodes.PayloadSize.value
        fitting = min(BUFFER_BYTES // max(frame_bytes, 1), MOST_BUFFERS)
        acquirer.num_buffers = max(fitting, FEWEST_BUFFERS, acquirer.min_num_buffers)
        acquirer.timeout_period_on_update_event_data_call = DRIVER_WAIT_MS
        acquirer.start()

    def _watched_frames(self, timeout_s: float) -> Deliveries:
        waited_s, reason = 0.0, "check that it runs freely, and that no firewall blocks its stream"
        while waited_s < timeout_s:
            began_s = time.monotonic()
            dropped, delivery = self._fetch()
            # Only time spent waiting for the camera counts against it, never a pause of this process.
            waited_s += min(time.monotonic() - began_s, 2 * LONGEST_WAIT_S)
            if isinstance(delivery, Frame):
                waited_s = 0.0
            elif delivery:
                reason = delivery.reason
            elif waited_s > ASK_AFTER_SILENCE_S:
                self.nodes.Width.get_value(False, True)  # past the cache: a pulled cable shows in no other way
            if dropped:
                yield Dropped(dropped)
            yield delivery
        raise InputError(f"camera {self._serial} has sent no whole frame for {timeout_s:g} s: {reason}")

    def _fetch(self) -> tuple[int, Frame | Damaged | None]:
        """How many frames were lost before the next one, and that frame."""
        incomplete_before = self._incomplete.count
        buffer = self._acquirer.try_fetch(timeout=LONGEST_WAIT_S, is_raw=True)
        if buffer is None:
            return 0, Damaged(INCOMPLETE) if self._incomplete.count > incomplete_before else None
        try:
            return self._gap_before(_ask(buffer, "frame_id")), self._copy_out(buffer)
        finally:
            buffer.parent.queue_buffer(buffer)  # from here on the driver overwrites it

    def _gap_before(self, frame_id: int) -> int:
        # An id that falls has wrapped round, as GigE's 16-bit ones do.
        gap = 0 if self._last_id is None else max(frame_id - self._last_id - 1 - self._incomplete.count, 0)
        self._last_id, self._incomplete.count = frame_id, 0
        return gap

    def _copy_out(self, buffer: gentl.Buffer) -> Frame | Damaged:
        time_s = time.monotonic()
        code = _ask(buffer, "pixel_format") or self.nodes.PixelFormat.get_int_value()
        pixel_format = PixelFormat.named(dict_by_ints.get(code, hex(code)))
        width = _ask(buffer, "width") or self.nodes.Width.value
        height = _ask(buffer, "height") or self.nodes.Height.value
        padding = _ask(buffer, "padding_x")
        data = np.frombuffer(buffer.raw_buffer, np.uint8)[: _ask(buffer, "size_filled") or None]
        data = data[_ask(buffer, "image_offset") :]
        # A short frame claims its full height, and the black rows at its foot would pass for a plate's end.
        rows = _ask(buffer, "delivered_image_height") or height
        if rows < height or data.size < pixel_format.frame_byte_count(width, height, padding):
            return Damaged("a frame arrived cut short; check the cable and the link's bandwidth")
        return Frame(pixel_format.decode(data, width, height, padding), time_s)


class _Tally(Callback):  # type: ignore[misc]
    """Counts the incomplete frames that harvesters discards."""

    count = 0

    def emit(self, context: object = None) -> None:
        self.count += 1


def _ask(module: object, fact: str) -> Any:
    """A fact about a buffer or a stream, or 0 where the driver does not offer it."""
    try:
        return getattr(module, fact)
    except gentl.GenericException:
        return 0
