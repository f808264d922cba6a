"""The simulated lines: how many stands each has, where its cameras are, and what it rolls."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from platevision.core.messages import STANDS, Stand
from platevision.simulator.rolling import RollingMill

Side = Literal["exit", "entry"]

HOLDING_SLABS = 3  # between two stands
BATCH_SLABS = (2, 6)  # the fewest and the most that one stand roughs before it finishes them
NEAR_CAMERA_MM = 17_000.0


@dataclass(frozen=True)
class CameraPlace:
    """Where a camera stands."""

    stands: tuple[Stand, ...]
    side: Side = "exit"
    distance_mm: float = math.inf  # from the stand: a longer piece reaches the view in its earlier passes too


@dataclass(frozen=True)
class Layout:
    """A line. With one stand, `roughing` and `finishing` are its two stages of rolling."""

    description: str
    has_one_stand: bool
    cameras: Mapping[str, CameraPlace]  # by name
    mill: RollingMill

    def camera_at(self, stand: Stand, side: Side) -> str | None:
        """The name of the camera on this side of a stand, if there is one."""
        return next((name for name, at in self.cameras.items() if stand in at.stands and at.side == side), None)

    @property
    def sees_roughing(self) -> bool:
        """Whether a slab is measured before it is finished, which a prediction needs."""
        return any("roughing" in place.stands for place in self.cameras.values())


_BROADSIDING_MILL = RollingMill(has_full_orders=True, has_sizing=True)
_MIXED_MILL = replace(_BROADSIDING_MILL, straight_share=0.1, cross_share=0.03, off_width_share=0.05)
_EXIT, _ENTRY = CameraPlace(STANDS, "exit", NEAR_CAMERA_MM), CameraPlace(STANDS, "entry", NEAR_CAMERA_MM)
_HELD = f"Up to {HOLDING_SLABS} slabs wait between roughing and finishing."
_BATCHED = "Slabs are roughed in batches of {} to {}, wait, run back, and are finished.".format(*BATCH_SLABS)

LAYOUTS = {
    "two-stand": Layout(
        f"two stands, with a camera after each.\n{_HELD}",
        has_one_stand=False,
        cameras={stand: CameraPlace((stand,)) for stand in STANDS},
        mill=_BROADSIDING_MILL,
    ),
    "single-stand": Layout(
        f"one stand, with one camera on its exit side.\n{_BATCHED}",
        has_one_stand=True,
        cameras={"exit": _EXIT},
        mill=_MIXED_MILL,
    ),
    "finishing-only": Layout(
        f"two stands, with a camera after the finishing one alone.\n{_HELD}",
        has_one_stand=False,
        cameras={"finishing": CameraPlace(("finishing",))},
        mill=_MIXED_MILL,
    ),
    "both-sides": Layout(
        f"one stand, with a camera on each side.\n{_BATCHED}",
        has_one_stand=True,
        cameras={"exit": _EXIT, "entry": _ENTRY},
        mill=_MIXED_MILL,
    ),
}
