"""What every source of frames yields."""

from collections.abc import Generator
from dataclasses import dataclass

from platevision.core.arrays import Array

LONGEST_WAIT_S = 0.1  # after this a source yields None, so that its process can report and can stop


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: Array
    time_s: float  # the host's monotonic time: a camera's own timestamps may be ticks, or 0


@dataclass(frozen=True)
class Dropped:
    """Frames that the camera took but that never arrived."""

    count: int


@dataclass(frozen=True)
class Damaged:
    """A frame that arrived but cannot be used."""

    reason: str


Deliveries = Generator[Frame | Dropped | Damaged | None, None, None]
