"""The frames of an open GenICam camera."""

import time
from contextlib import ExitStack, suppress

import numpy as np
from genicam import gentl
from harvesters.util.pfnc import dict_by_ints

from platevision.edge.capture.sources.deliveries import MAX_WAIT_S, Damaged, Deliveries, Dropped, Frame
from platevision.edge.capture.sources.driver_errors import DRIVER_ERRORS, info_of, is_timeout, reraised_as
from platevision.edge.capture.sources.drivers import Device, on_exit, opened
from platevision.edge.capture.sources.features import is_writable
from platevision.edge.capture.sources.frame_clock import FrameClock
from platevision.edge.capture.sources.pixel_formats import PixelFormat

BUFFER_BYTES = 36_000_000  # frames wait here while the process is busy: 0.35 s of 5 MP at 20 a second
MIN_BUFFERS, MAX_BUFFERS = 4, 32
DRIVER_WAIT_MS = 5  # the driver holds Python's lock for this long at a time
PING_AFTER_S = 0.5
ENDLESS = -1  # frames to acquire


def stop_acquisition(device: Device) -> None:
    """Stop the camera's stream. A program that was killed leaves it running, which locks many of its features."""
    _lock_transport(device, True)  # Basler's cameras take the command only then
    with suppress(*DRIVER_ERRORS):  # some refuse it when they have stopped already
        device.nodes.get_node("AcquisitionStop").execute()
    _lock_transport(device, False)


def _lock_transport(device: Device, locked: bool) -> None:
    if is_writable(device.nodes, "TLParamsLocked"):
        device.nodes.TLParamsLocked.value = int(locked)


class Stream:
    """A camera's GenTL data stream. Creating it starts the acquisition, and `exits` stops it."""

    def __init__(self, device: Device, exits: ExitStack) -> None:
        self._device, self._nodes = device, device.nodes
        self._last_id: int | None = None
        self._unnumbered = 0  # damaged frames since the last one with an id
        self._clock = FrameClock()
        with reraised_as(f"camera {device.serial} cannot be started"):
            self._stream = stream = opened(device.module.create_data_stream(), exits, device.module.data_stream_ids[0])
            self._events = gentl.EventManagerNewBuffer(stream.register_event(gentl.EVENT_TYPE_LIST.EVENT_NEW_BUFFER))
            on_exit(exits, self._events.unregister_event)
            self._queue_buffers(exits)
            _lock_transport(device, True)
            stream.start_acquisition(gentl.ACQ_START_FLAGS_LIST.ACQ_START_FLAGS_DEFAULT, ENDLESS)
            on_exit(exits, stream.stop_acquisition, gentl.ACQ_STOP_FLAGS_LIST.ACQ_STOP_FLAGS_KILL)
            on_exit(exits, stop_acquisition, device)
            self._nodes.AcquisitionStart.execute()

    def deliveries(self) -> Deliveries:
        """Yield frames and losses as they come, and None while waiting. Raises InputError once the camera is gone."""
        heard_s = time.monotonic()
        with reraised_as(f"camera {self._device.serial} does not answer"):
            while True:
                if buffer := self._next_buffer():
                    heard_s = time.monotonic()
                    yield from self._take(buffer)
                    continue
                if time.monotonic() - heard_s > PING_AFTER_S:
                    self._nodes.Width.get_value(False, True)  # past the cache: a pulled cable shows in no other way
                yield None

    def frames_waiting(self) -> int:
        """How many frames have been taken but not yet fetched."""
        return int(info_of(self._stream, "num_awaiting_delivery"))

    def _queue_buffers(self, exits: ExitStack) -> None:
        stream = self._stream
        frame_bytes = stream.payload_size if info_of(stream, "defines_payload_size") else self._nodes.PayloadSize.value
        fitting = min(BUFFER_BYTES // max(frame_bytes, 1), MAX_BUFFERS)
        for number in range(max(fitting, MIN_BUFFERS, info_of(stream, "buffer_announce_min"))):
            buffer = stream.announce_buffer(gentl.BufferToken(bytes(frame_bytes), number))
            on_exit(exits, stream.revoke_buffer, buffer)
            stream.queue_buffer(buffer)
        on_exit(exits, stream.flush_buffer_queue, gentl.ACQ_QUEUE_TYPE_LIST.ACQ_QUEUE_ALL_DISCARD)

    def _next_buffer(self) -> gentl.Buffer | None:
        deadline_s = time.monotonic() + MAX_WAIT_S
        while time.monotonic() < deadline_s:
            try:
                self._events.update_event_data(DRIVER_WAIT_MS)
            except DRIVER_ERRORS as error:
                if not is_timeout(error):
                    raise
            else:
                return self._events.buffer
        return None

    def _take(self, buffer: gentl.Buffer) -> list[Frame | Dropped | Damaged]:
        """The buffer's frame, after any that were lost before it."""
        try:
            if not info_of(buffer, "is_complete", True):
                self._unnumbered += 1  # the buffer's other fields mean nothing
                return [Damaged("a frame arrived incomplete")]
            damaged, dropped = self._unnumbered, self._gap_before(info_of(buffer, "frame_id"))
            time_s = self._clock.time_s(time.monotonic(), damaged + dropped, self.frames_waiting())
            frame = self._copy_out(buffer, time_s)
            return [Dropped(dropped), frame] if dropped else [frame]
        finally:
            self._stream.queue_buffer(buffer)  # from here on the driver overwrites it

    def _gap_before(self, frame_id: int) -> int:
        # An id that falls has wrapped round, as GigE's 16-bit ones do.
        gap = 0 if self._last_id is None else max(frame_id - self._last_id - 1 - self._unnumbered, 0)
        self._last_id, self._unnumbered = frame_id, 0
        return gap

    def _copy_out(self, buffer: gentl.Buffer, time_s: float) -> Frame | Damaged:
        with reraised_as("neither the driver nor the camera gives the PixelFormat"):
            code = info_of(buffer, "pixel_format") or self._nodes.get_node("PixelFormat").get_int_value()
        pixel_format = PixelFormat.named(dict_by_ints.get(code, hex(code)))
        width = info_of(buffer, "width") or self._nodes.Width.value
        height = info_of(buffer, "height") or self._nodes.Height.value
        padding = info_of(buffer, "padding_x")
        data = np.frombuffer(buffer.raw_buffer, np.uint8)[: info_of(buffer, "size_filled") or None]
        data = data[info_of(buffer, "image_offset") :]
        # A short frame claims its full height, and the black rows at its foot would pass for a plate's end.
        rows = info_of(buffer, "delivered_image_height") or height
        if rows < height or data.size < pixel_format.frame_byte_count(width, height, padding):
            return Damaged("a frame arrived cut short")
        return pixel_format.decode(data, width, height, padding, time_s)
