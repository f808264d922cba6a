"""Raw frames from colour cameras, which have a 2x2 pattern of filters over their pixels."""

import cv2
import numpy as np

from platevision.core.arrays import Array

MOSAIC_CONTRAST = 0.04  # the four pixels of a cell differ by more than this on average only under filters
MOSAIC_BIAS = 0.04  # of all cells: how many more have one pixel above another than below it, likewise
FEW_ROWS, MANY_ROWS = 12, 100


def grey_from_bayer(raw: Array) -> Array:
    """(R + 2G + B) / 4 at every pixel. A 1-2-1 blur gives that for any pattern, and moves no edge."""
    return np.asarray(cv2.GaussianBlur(raw, (3, 3), 0))


def is_mosaic(frame: Array) -> bool:
    if frame.ndim != 2:
        return False
    cells = _cells(frame, FEW_ROWS)
    is_clipped = np.count_nonzero(cells[0] == cells[0].max()) >= cells.shape[1] // 20
    if not (is_clipped or _has_contrast(cells)):
        return False
    # More cells settle it. In a few, one spark can make the contrast. And steel that clips under every filter hides
    # the pattern, which only its glow on the table then shows.
    cells = _cells(frame, MANY_ROWS).astype(int)
    return _has_contrast(cells) or bool(np.abs(np.sign(cells[1:] - cells[0]).mean(axis=1)).max() > MOSAIC_BIAS)


def _has_contrast(cells: Array) -> bool:
    sums = cells.sum(axis=1).tolist()
    return bool(max(sums) - min(sums) > MOSAIC_CONTRAST * max(sums))


def _cells(raw: Array, rows: int) -> Array:
    """The four pixels, in reading order, of about that many rows of cells spread over the frame: (4, n)."""
    height, width = (side // 2 for side in raw.shape)
    every = max(1, height // rows)
    cells = raw[: 2 * height, : 2 * width].reshape(height, 2, width, 2)[::every, :, ::every]
    return cells.transpose(1, 3, 0, 2).reshape(4, -1)
