"""The table as it looked before the plate came: its patches of sun, its lamps and its bright rolls."""

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.gauge import View
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import Region
from platevision.edge.gauge.readings import Reading


class EmptyTable:
    """Keeps the latest frame in which nothing could be a plate, nor had been for a while."""

    def __init__(self) -> None:
        self.frame: Array | None = None
        self._empty_since_s = np.inf

    def add(self, frame: Array, time_s: float, reading: Reading, views: list[View], region_px: Region) -> None:
        """Take a frame with the gauge's reading of it. The caller must not write to the frame again."""
        area_px = sum(cv2.contourArea(outline.astype(np.float32)) for outline in reading.outlines_px)
        if area_px > P.most_light_share * region_px[2] * region_px[3] or any(view.edge for view in views):
            self._empty_since_s = np.inf
            return
        self._empty_since_s = min(self._empty_since_s, time_s)
        if time_s - self._empty_since_s > P.empty_after_s:
            self.frame = frame
