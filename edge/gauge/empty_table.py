"""The table as it looked before the plate came: its patches of sun, its lamps and its bright rolls."""

from typing import NamedTuple

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.gauge import Gauge, Inspection
from platevision.edge.gauge.parameters import PARAMETERS as P


class _Candidate(NamedTuple):
    frame: Array
    time_s: float
    lit_share: float


class EmptyTable:
    """Keeps a recent frame in which nothing could be a plate, and whose light then stayed as it was."""

    def __init__(self, gauge: Gauge) -> None:
        self.frame: Array | None = None
        self._gauge = gauge
        self._candidate: _Candidate | None = None

    def add(self, seen: Inspection, time_s: float, thickness_mm: float) -> None:
        """Take a frame as the gauge saw it. The caller must not write to the frame again."""
        candidate = self._candidate
        if self._lit_share(seen) > P.most_light_share:
            self._candidate = None
        elif candidate is None or time_s - candidate.time_s > P.empty_after_s:
            # With the table taken out, a plate that creeps in would become a part of the table, a little at a time.
            lit_share = self._lit_share(seen if self.frame is None else self._gauge.inspect(seen.frame, thickness_mm))
            self._candidate = _Candidate(seen.frame, time_s, lit_share) if lit_share <= P.most_light_share else None
            if candidate and abs(lit_share - candidate.lit_share) < P.steady_light_share:
                self.frame = candidate.frame

    def _lit_share(self, seen: Inspection) -> float:
        """The share of the view that glows. All of it counts if an end can be traced."""
        area_px = sum(cv2.contourArea(outline.astype(np.float32)) for outline in seen.reading.outlines_px)
        *_, width, height = self._gauge.region_px
        return 1.0 if any(view.edge for view in seen.views) else area_px / (width * height)
