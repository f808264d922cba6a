"""What every source of frames yields."""

import time
from collections.abc import Generator
from dataclasses import dataclass

from platevision.core.arrays import Array
from platevision.core.errors import InputError

MAX_WAIT_S = 0.1  # after this a source yields None, so that its process can report and can stop


@dataclass(frozen=True, eq=False)
class Frame:
    """One whole picture from a source, in 8 or 16 bits: (height, width), or (height, width, 3) for BGR."""

    pixels: Array
    time_s: float  # when it was taken, by the host's monotonic clock
    brightest: Array | None = None  # from a real camera: a sample of its pixels, each in its brightest channel
    is_mosaic: bool = False  # whether a real camera's pixels are still raw Bayer


@dataclass(frozen=True)
class Dropped:
    """Frames that the camera took but that never arrived."""

    count: int


@dataclass(frozen=True)
class Damaged:
    """A frame that arrived but cannot be used."""

    reason: str


Deliveries = Generator[Frame | Dropped | Damaged | None, None, None]


def with_timeout(deliveries: Deliveries, sender: str, timeout_s: float) -> Deliveries:
    """Pass the deliveries on, and raise InputError once no whole frame has come for `timeout_s`."""
    waited_s, last_damage = 0.0, ""
    while waited_s < timeout_s:
        began_s = time.monotonic()
        delivery = next(deliveries)
        # Only time spent waiting for the sender counts against it, never a pause of this process.
        waited_s += min(time.monotonic() - began_s, 2 * MAX_WAIT_S)
        if isinstance(delivery, Frame):
            waited_s, last_damage = 0.0, ""
        elif isinstance(delivery, Damaged):
            last_damage = f": {delivery.reason}"
        yield delivery
    raise InputError(f"{sender} has sent no whole frame for {timeout_s:g} s{last_damage}")
