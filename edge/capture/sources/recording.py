"""Recorded frames, played at a camera's pace. A slow machine plays them late, and skips none."""

import time
from pathlib import Path

from platevision.core.errors import InputError
from platevision.edge.capture.sources.deliveries import LONGEST_WAIT_S, Damaged, Deliveries, Frame
from platevision.files.footage import files_in, shots_from


def recorded_frames(path: Path, frames_per_s: float, repeat: bool) -> Deliveries:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    due_s = time.monotonic()
    while True:
        for shot in shots_from(files_in([path])):
            while (wait_s := due_s - time.monotonic()) > 0:
                time.sleep(min(wait_s, LONGEST_WAIT_S))
                yield None
            yield Damaged(str(shot)) if isinstance(shot, InputError) else Frame(shot.frame, due_s)
            due_s += 1 / frames_per_s
        if not repeat:
            return
