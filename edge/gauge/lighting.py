"""How bright the table and the steel are in one frame, and which colours to believe."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from platevision.core.arrays import Array

TABLE_BELOW = 0.6  # of the frame's top level
_3X3 = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Lighting:
    """Grey levels, in the frame's own units."""

    channel_weights: Array | None  # how blue, green and red make grey; None for a grey frame
    typical_table: float
    table: float  # its brighter parts
    top: float  # the brightest steel
    saturation: float  # the level at which the camera clips, if the steel reaches it; else infinite

    @property
    def has_contrast(self) -> bool:
        return self.typical_table < TABLE_BELOW * self.top

    @property
    def is_vivid(self) -> bool:
        """Whether something outshines the table by more than its own rolls and steam ever do."""
        return self.top > 3 * self.table

    @property
    def red_clips(self) -> bool:
        return self.channel_weights is not None and self.channel_weights[0, 0] > self.channel_weights[0, 2]


def grey_and_lighting(reduced: Array) -> tuple[Array, Lighting]:
    """A reduced frame in grey, rid of sparks and hot pixels, and its levels."""
    weights = _channel_weights(reduced) if reduced.ndim == 3 else None
    grey = cv2.medianBlur(reduced if weights is None else cv2.transform(reduced, weights), 3)
    levels = np.sort(cv2.erode(grey, _3X3)[::3, ::3], axis=None, kind="stable")  # stable: a radix sort
    top = float(levels[int(0.9997 * len(levels))])
    dark_count = int(levels.searchsorted(levels.dtype.type(TABLE_BELOW * top)))
    typical = max(float(levels[dark_count // 2]), 0.01 * top) if dark_count > 0.01 * len(levels) else top
    # A second, dimmer plate must not pass for a bright part of the table.
    table = min(float(levels[int(0.85 * dark_count)]), 1.7 * typical)
    return grey, Lighting(weights, typical, table, top, _saturation(levels))


def _channel_weights(reduced: Array) -> Array:
    """Red saturates first on hot steel, and then shows its glow as brightly as the steel: leave out what clips."""
    channels = cv2.split(reduced[::4, ::4])
    top = max(int(channel.max()) for channel in channels)
    clipped = np.array([np.count_nonzero(channel >= 0.98 * top) for channel in channels]) * _is_full_scale(top)
    usable = clipped <= clipped.min() + 0.0005 * channels[0].size
    return np.asarray(usable / usable.sum(), np.float32).reshape(1, 3)


def _saturation(sorted_levels: Array) -> float:
    """A plate that clips is one flat level, at the end of the range."""
    top = int(sorted_levels[-1])
    is_flat = sorted_levels[-1 - len(sorted_levels) // 100] == top
    return top - 0.5 if is_flat and _is_full_scale(top) else math.inf


def _is_full_scale(level: int) -> bool:
    return level > 240 and level > 0.95 * 2 ** level.bit_length()
