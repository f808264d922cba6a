"""A raw frame as the gauge reads it: grey levels at any points, whether it is grey, BGR or raw Bayer.

Points in a picture are complex numbers, column + i row, so that a multiplication turns them.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.edge.gauge.bayer import is_mosaic

Region = tuple[int, int, int, int]  # left, top, width, height
SMALLEST_REGION_PX = 32
EXPOSURE_SIDE_CELLS = 24


@dataclass(frozen=True, eq=False)
class Picture:
    """The channels of a raw Bayer frame are the four pixels of its 2x2 cell, in reading order."""

    frame: Array
    region_px: Region
    is_bayer: bool
    channel_weights: tuple[float, ...] = (1.0,)  # how the channels make grey
    empty_frame: Array | None = None  # the same view shortly before, with no plate in it

    @classmethod
    def of(cls, frame: Array, region_px: Region | None) -> "Picture":
        """Raises InputError for what is no frame, or a region that lies outside it."""
        if not isinstance(frame, np.ndarray) or frame.dtype not in (np.uint8, np.uint16):
            kind = getattr(frame, "dtype", type(frame).__name__)
            raise InputError(f"a frame must be an array of 8-bit or 16-bit pixels, not {kind}")
        if frame.ndim == 3 and frame.shape[2] in (1, 4):
            frame = frame[..., 0] if frame.shape[2] == 1 else frame[..., :3]
        if frame.ndim not in (2, 3) or frame.shape[2:] not in ((), (3,)):
            raise InputError(f"a frame must be grey or BGR, not of shape {frame.shape}")
        region_px = checked_region(region_px, (frame.shape[1], frame.shape[0]))
        return cls(frame := np.ascontiguousarray(frame), region_px, is_mosaic(frame))

    @property
    def empty_table(self) -> "Picture | None":
        return None if self.empty_frame is None else replace(self, frame=self.empty_frame, empty_frame=None)

    @cached_property
    def exposure_ratio(self) -> float:
        """This frame's exposure over the empty frame's, which is the longer. The darkest parts of both are table."""
        darkest = []
        for picture in (self, self.empty_table or self):
            levels = np.sort(picture.reduced(EXPOSURE_SIDE_CELLS)[0], axis=None)
            darkest.append(float(levels[: len(levels) // 10].mean()) + 1e-3)
        return min(darkest[0] / darkest[1], 1.0)

    def reduced(self, side_cells: int) -> tuple[Array, complex, float]:
        """The region at about so many cells a side, (rows, columns, channels); where it starts; and a cell's size."""
        left, top, width, height = self.region_px
        step = max(1, round(math.sqrt(width * height) / side_cells))
        if self.is_bayer:
            step, left, top = step + step % 2, left + left % 2, top + top % 2
        first = step // 4 * 2
        rows, columns = range(top + first, top + height - 2, step), range(left + first, left + width - 2, step)

        def corner(down: int, right: int) -> Array:
            return self.frame[
                rows.start + down : rows.stop + down : step, columns.start + right : columns.stop + right : step
            ]

        cells = np.dstack([corner(*at) for at in np.ndindex(2, 2)]) if self.is_bayer else np.atleast_3d(corner(0, 0))
        return np.ascontiguousarray(cells), complex(columns.start, rows.start), step

    def levels(self, points: Array) -> Array:
        """The grey level at each of the points, (n, m)."""
        points = np.ascontiguousarray(points, np.complex64)
        if not self.is_bayer:
            found = _sampled(self.frame, points)
            return found if found.ndim == 2 else found @ np.array(self.channel_weights, np.float32)
        height, width = (side // 2 for side in self.frame.shape)
        cells = self.frame[: 2 * height, : 2 * width].reshape(height, 2, width, 2)
        planes = zip(np.ndindex(2, 2), self.channel_weights, strict=True)
        return np.asarray(
            sum(
                weight * _sampled(cells[:, row], (points - complex(column, row)) / 2)[..., column]
                for (row, column), weight in planes
                if weight
            )
        )

    def profiles(self, centres: Array, strides: Array, steps: Array) -> Array:
        """Grey levels, (n, m), at m `steps` times each one's stride from n `centres`."""
        return self.levels(np.array([centres, strides], np.complex64).T @ np.array([steps**0, steps], np.complex64))

    def shows(self, points: Array, margin_px: Array | float) -> Array:
        """Whether each point lies so far inside the region."""
        left, top, width, height = self.region_px
        from_middle = points - complex(left + (width - 1) / 2, top + (height - 1) / 2)
        return np.asarray(np.minimum(width / 2 - abs(from_middle.real), height / 2 - abs(from_middle.imag)) > margin_px)


def checked_region(region_px: Region | None, image_size: tuple[int, int]) -> Region:
    """The region, or the whole frame. Raises InputError if it does not fit."""
    left, top, width, height = region_px or (0, 0, *image_size)
    if min(left, top) < 0 or left + width > image_size[0] or top + height > image_size[1]:
        raise InputError(f"the region {region_px} does not lie within the {image_size[0]}x{image_size[1]} frame")
    if min(width, height) < SMALLEST_REGION_PX:
        raise InputError(f"{width}x{height} pixels are too few to find a plate in")
    return left, top, width, height


def as_complex(points: Array) -> Array:
    """Points (n, 2) as n complex numbers."""
    return np.ascontiguousarray(points, float).view(complex).ravel()


def as_pairs(points: Array) -> Array:
    """Complex numbers as points (n, 2)."""
    return np.ascontiguousarray(points, complex).view(float).reshape(-1, 2)


def unit(vectors: Array) -> Array:
    """Complex numbers scaled to length 1."""
    return np.asarray(vectors * (1 / (np.abs(vectors) + 1e-12)))


def smoothed(points: Array, count: int) -> Array:
    """Each of a row of points, moved on to the parabola through the `count` round it."""
    reach = count // 2
    return np.convolve(points.take(np.arange(-reach, len(points) + reach), mode="clip"), _parabola(reach), "valid")


@cache
def _parabola(reach: int) -> Array:
    return np.asarray(np.linalg.pinv(np.vander(np.arange(-reach, reach + 1), 3))[-1])


def median(values: Array) -> float:
    """The upper middle value. On a few hundred, np.median takes five times as long."""
    ordered = values.flatten()
    ordered.sort()
    return float(ordered[len(ordered) // 2])


def _sampled(image: Array, points: Array) -> Array:
    places = points.view(np.float32).reshape(*points.shape, 2)
    return cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
