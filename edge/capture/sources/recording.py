"""Recorded frames, played at a camera's pace. A slow machine plays them late, and skips none."""

import time
from pathlib import Path

from platevision.core.errors import InputError
from platevision.edge.capture.sources.deliveries import MAX_WAIT_S, Damaged, Deliveries, Frame
from platevision.files.footage import files_in, read_frames


def recorded_frames(path: Path, frames_per_s: float, repeat: bool) -> Deliveries:
    """Yield the frames of a video or a folder of images, each stamped with the time at which it was due."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    due_s = time.monotonic()
    while True:
        for frame in read_frames(files_in([path])):
            while (wait_s := due_s - time.monotonic()) > 0:
                time.sleep(min(wait_s, MAX_WAIT_S))
                yield None
            yield Damaged(str(frame)) if isinstance(frame, InputError) else Frame(frame.image, due_s)
            due_s += 1 / frames_per_s
        if not repeat:
            return
