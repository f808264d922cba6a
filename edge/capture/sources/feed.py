"""Live frames from another program."""

import time
from pathlib import Path

import numpy as np

from platevision.core.frame_feed import POLL_S, FrameFeed
from platevision.edge.capture.sources.deliveries import Damaged, Deliveries, Frame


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
