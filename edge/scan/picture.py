"""The picture of a whole plate from above, in its own axes."""

import math

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.core.outlines import PICTURE_MARGIN_MM, PlateShape
from platevision.edge.scan.mosaic import BLOCK_ROWS
from platevision.edge.scan.passages import Passage


def plate_picture(passage: Passage, landmarks_mm: Array, shape: PlateShape) -> Array:
    """Bend the unrolled picture back along the centre line. `landmarks_mm` has each landmark's x, from the first on.

    The head is to the right, y = 0 runs through the middle, and pixels are square.
    """
    seen = np.unique(np.concatenate([each.landmarks for each in passage.keyframes])) - passage.first_landmark
    cell_mm, first_mm = np.polyfit(BLOCK_ROWS * (seen + 0.5) - 0.5, landmarks_mm[seen], 1)
    span_mm, lanes = shape.length_mm + 2 * PICTURE_MARGIN_MM, passage.picture.shape[1]
    columns = round(span_mm / cell_mm)
    rows = lanes + 2 * math.ceil(abs(shape.camber_mm) / cell_mm)
    x_mm = (np.arange(columns) + 0.5) * span_mm / columns - PICTURE_MARGIN_MM
    y_mm = ((rows - 1) / 2 - np.arange(rows))[:, None] * span_mm / columns
    lane = (y_mm - np.interp(x_mm, shape.stations_mm, shape.centres_mm)) / cell_mm + (lanes - 1) / 2
    places = np.dstack(np.broadcast_arrays(lane, (x_mm - first_mm) / cell_mm)).astype(np.float32)
    return np.asarray(cv2.remap(passage.picture, places, None, cv2.INTER_LINEAR))
