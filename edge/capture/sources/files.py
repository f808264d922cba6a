"""Frames that come as files: a recording, played at a camera's pace, or a live feed from another program."""

import time
from pathlib import Path

import numpy as np

from platevision.core.errors import InputError
from platevision.core.frame_feed import POLL_S, FrameFeed
from platevision.edge.capture.sources.deliveries import MAX_WAIT_S, Damaged, Deliveries, Frame
from platevision.files.footage import files_in, read_frames


def recorded_frames(path: Path, frames_per_s: float, repeat: bool) -> Deliveries:
    """Yield the frames of a video or a folder of images, each stamped with the time at which it was due.

    A slow machine plays them late, and skips none.
    """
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


def feed_frames(folder: Path) -> Deliveries:
    """Yield the frames that a FrameFeed writes to `folder`, for ever, deleting each once it has been handled."""
    feed = FrameFeed(folder)
    while True:
        for time_s, path in feed.waiting():
            try:
                yield _load(path, time_s)
            finally:
                path.unlink(missing_ok=True)  # only now, because this tells the sender that the frame is measured
        time.sleep(POLL_S)
        yield None


def _load(path: Path, time_s: float) -> Frame | Damaged:
    try:
        pixels = np.load(path)
    except (OSError, ValueError, EOFError):
        return Damaged(f"{path} is not a NumPy array")
    if pixels.dtype not in (np.uint8, np.uint16) or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        return Damaged(f"{path} is not a grey or BGR picture of 8 or 16 bits")
    return Frame(pixels, time_s)
