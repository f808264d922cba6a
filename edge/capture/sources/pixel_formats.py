"""Decodes a camera's buffers into frames.

harvesters can decode too, but it leaves row padding in and gets the size of Mono10Packed wrong.
"""

import math
import re
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.edge.capture.exposure import CLIPPED_LEVEL, SAMPLE_STEP_PX
from platevision.edge.capture.sources.deliveries import Frame
from platevision.edge.gauge.bayer import grey_from_bayer

_BGR_FROM = {"RGB8": cv2.COLOR_RGB2BGR, "RGBa8": cv2.COLOR_RGBA2BGR, "BGRa8": cv2.COLOR_BGRA2BGR}
_COLOUR_BITS = {"RGB8": 24, "BGR8": 24, "RGBa8": 32, "BGRa8": 32}
CLIPPED_SHARE = 0.0005  # of a frame: less is sparks and hot pixels
_NAME = re.compile(r"(?:Mono|Bayer(?:RG|GR|GB|BG))(?:(8|16)|(10|12)(|p|Packed))")


@dataclass(frozen=True)
class PixelFormat:
    """A GenICam pixel format, such as Mono12p, and how its pixels are packed."""

    name: str
    bits: int  # of a whole pixel
    packing: str  # "" for whole bytes, "p" for a stream of bits, "Packed" for GigE's two pixels in three bytes

    @classmethod
    def named(cls, name: str) -> Self:
        """Parse a format's standard (PFNC) name. Raises InputError if it is not supported."""
        if name in _COLOUR_BITS:
            return cls(name, _COLOUR_BITS[name], "")
        if not (parts := _NAME.fullmatch(name)):
            raise InputError(
                f"the pixel format {name} is not supported; "
                "under features, set PixelFormat to a Mono or Bayer format of 8, 10, 12 or 16 bits"
            )
        return cls(name, int(parts[1] or parts[2]), parts[3] or "")

    def byte_count(self, pixel_count: int) -> int:
        """The number of bytes that a run of this many pixels takes."""
        stored_bits = {"p": self.bits, "Packed": 12, "": 8 * math.ceil(self.bits / 8)}[self.packing]
        return math.ceil(pixel_count * stored_bits / 8)

    def frame_byte_count(self, width: int, height: int, row_padding: int) -> int:
        """The number of bytes in a frame that has `row_padding` bytes after each row."""
        # Without padding, a packed row may start in the middle of a byte.
        return height * (self.byte_count(width) + row_padding) if row_padding else self.byte_count(width * height)

    def decode(self, data: Array, width: int, height: int, row_padding: int, time_s: float) -> Frame:
        """Decode bytes (n,) into a frame that shares no memory with them.

        Over 8 bits, white is scaled up to the top of 16. The picture is grey, (height, width), unless a colour clips.
        Mixing would hide that, and a clipped colour's edges lie too far out. So it stays BGR or raw Bayer.
        """
        rows, pixels_a_row = (height, width) if row_padding else (1, width * height)
        stored = data[: self.frame_byte_count(width, height, row_padding)].reshape(rows, -1)
        stored = stored[:, : self.byte_count(pixels_a_row)]
        step = SAMPLE_STEP_PX
        if self.name in _COLOUR_BITS:
            colour = stored.reshape(height, width, -1)
            colour = cv2.cvtColor(colour, _BGR_FROM[self.name]) if self.name in _BGR_FROM else colour.copy()
            brightest = np.maximum.reduce([colour[::step, ::step, channel] for channel in range(3)])
            return Frame(colour if _clips(brightest) else cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY), time_s, brightest)
        picture = np.ascontiguousarray(self._values(stored)[:, :pixels_a_row]).reshape(height, width)
        if self.name.startswith("Mono"):
            return Frame(picture, time_s, picture[::step, ::step].copy())
        cells = picture[:-1, :-1], picture[:-1, 1:], picture[1:, :-1], picture[1:, 1:]
        brightest = np.maximum.reduce([pixels[::step, ::step] for pixels in cells])
        if _clips(brightest):
            return Frame(picture, time_s, brightest, is_mosaic=True)
        return Frame(grey_from_bayer(picture), time_s, brightest)

    def _values(self, rows: Array) -> Array:
        if self.bits == 8:
            return rows.copy()
        if not self.packing:
            return np.asarray(rows.view("<u2") << (16 - self.bits))
        bytes_a_group, pixels_a_group = (5, 4) if (self.bits, self.packing) == (10, "p") else (3, 2)
        if missing := -rows.shape[1] % bytes_a_group:
            rows = np.pad(rows, ((0, 0), (0, missing)))
        groups = rows.reshape(len(rows), -1, bytes_a_group)
        values = np.empty((*groups.shape[:2], pixels_a_group), np.uint16)
        for index in range(pixels_a_group):
            values[..., index] = self._pixel_of_each_group(groups, index)
        return values.reshape(len(rows), -1)

    def _pixel_of_each_group(self, groups: Array, index: int) -> Array:
        spare_bits = 16 - self.bits
        if self.packing == "p":  # lowest bits first, so each pixel spans two neighbouring bytes
            first_byte, first_bit = divmod(index * self.bits, 8)
            pair = groups[..., first_byte : first_byte + 2].view("<u2")[..., 0]
            return np.asarray(pair >> first_bit << spare_bits)
        # The outer bytes hold the two pixels' high bits, and each half of the middle byte one pixel's low bits.
        low_bits = (groups[..., 1] >> 4 * index) << spare_bits
        return np.asarray(groups[..., 2 * index].astype(np.uint16) << 8 | low_bits)


def _clips(brightest: Array) -> bool:
    return bool(np.mean(brightest >= CLIPPED_LEVEL * np.iinfo(brightest.dtype).max) > CLIPPED_SHARE)
