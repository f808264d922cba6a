"""Raw frames from colour cameras, which have a 2x2 pattern of filters over their pixels."""

import cv2
import numpy as np

from platevision.core.arrays import Array

MOSAIC_CONTRAST = 0.04  # the four pixels of a cell differ by more than this on average only under filters


def grey_from_bayer(raw: Array) -> Array:
    """(R + 2G + B) / 4 at every pixel. A 1-2-1 blur gives that for any pattern, and moves no edge."""
    return np.asarray(cv2.GaussianBlur(raw, (3, 3), 0))


def is_mosaic(frame: Array) -> bool:
    if frame.ndim != 2:
        return False
    stride = 2 * max(1, len(frame) // 24)
    cells = frame[: len(frame) - 1, : frame.shape[1] - 1], frame[1:, 1:], frame[1:, :-1], frame[:-1, 1:]
    sums = [int(pixels[::stride, ::stride].sum()) for pixels in cells]
    return max(sums) - min(sums) > MOSAIC_CONTRAST * max(sums)
