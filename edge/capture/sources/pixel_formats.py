"""A camera's bytes as a grey picture.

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
from platevision.edge.gauge.bayer import grey_from_bayer

_GREY_FROM_COLOUR = {
    "RGB8": cv2.COLOR_RGB2GRAY,
    "BGR8": cv2.COLOR_BGR2GRAY,
    "RGBa8": cv2.COLOR_RGBA2GRAY,
    "BGRa8": cv2.COLOR_BGRA2GRAY,
}
_NAME = re.compile(r"(?:Mono|Bayer(?:RG|GR|GB|BG))(?:(8|16)|(10|12)(|p|Packed))")


@dataclass(frozen=True)
class PixelFormat:
    name: str
    bits: int  # of a whole pixel
    packing: str  # "" for whole bytes, "p" for a stream of bits, "Packed" for GigE's two pixels in three bytes

    @classmethod
    def named(cls, name: str) -> Self:
        if name in _GREY_FROM_COLOUR:
            return cls(name, 32 if "a" in name else 24, "")
        if not (parts := _NAME.fullmatch(name)):
            raise InputError(
                f"the pixel format {name} is not supported; "
                "under features, set PixelFormat to a Mono or Bayer format of 8, 10, 12 or 16 bits"
            )
        return cls(name, int(parts[1] or parts[2]), parts[3] or "")

    def byte_count(self, pixel_count: int) -> int:
        stored_bits = {"p": self.bits, "Packed": 12, "": 8 * math.ceil(self.bits / 8)}[self.packing]
        return math.ceil(pixel_count * stored_bits / 8)

    def frame_byte_count(self, width: int, height: int, row_padding: int) -> int:
        # Without padding, a packed row may start in the middle of a byte.
        return height * (self.byte_count(width) + row_padding) if row_padding else self.byte_count(width * height)

    def decode(self, data: Array, width: int, height: int, row_padding: int = 0) -> Array:
        """A copy of bytes (n,) as a picture (height, width). Over 8 bits, white is scaled up to the top of 16."""
        rows, pixels_a_row = (height, width) if row_padding else (1, width * height)
        stored = data[: self.frame_byte_count(width, height, row_padding)].reshape(rows, -1)
        stored = stored[:, : self.byte_count(pixels_a_row)]
        if self.name in _GREY_FROM_COLOUR:
            return np.asarray(cv2.cvtColor(stored.reshape(height, width, -1), _GREY_FROM_COLOUR[self.name]))
        values = self._values(stored)
        picture = np.ascontiguousarray(values[:, :pixels_a_row]).reshape(height, width)
        return grey_from_bayer(picture) if self.name.startswith("Bayer") else picture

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
