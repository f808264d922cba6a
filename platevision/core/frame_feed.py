"""Hands frames from another program, such as the simulator, to the service through a folder, losing none."""

import time
from pathlib import Path

import numpy as np

from platevision.core.arrays import Array

SUFFIX = ".feed.npy"  # the service deletes these files once it has measured them, and touches no others
MAX_WAITING = 4
POLL_S = 0.005


class FrameFeed:
    """Each frame is a NumPy file named after its time.monotonic() in nanoseconds."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def send(self, frame: Array, time_s: float | None = None, timeout_s: float = 120.0) -> None:
        """Add a frame, taken now unless `time_s` says otherwise. Waits while the service is behind."""
        self._wait_for_at_most(MAX_WAITING - 1, timeout_s)
        name = f"{round(1e9 * (time.monotonic() if time_s is None else time_s)):020d}"
        draft = self.folder / f".{name}.npy"
        np.save(draft, frame)
        draft.replace(self.folder / f"{name}{SUFFIX}")

    def drain(self, timeout_s: float = 120.0) -> None:
        """Wait until the service has measured every frame sent."""
        self._wait_for_at_most(0, timeout_s)

    def waiting(self) -> list[tuple[float, Path]]:
        """The time and file of each frame not yet measured, oldest first."""
        stamps = ((path.name.removesuffix(SUFFIX), path) for path in self.folder.glob(f"*{SUFFIX}"))
        return sorted((int(stamp) / 1e9, path) for stamp, path in stamps if stamp.isdecimal())

    def _wait_for_at_most(self, count: int, timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while len(self.waiting()) > count:
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"{self.folder}: no camera took a frame for {timeout_s:g} s")
            time.sleep(POLL_S)
