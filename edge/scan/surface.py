"""A plate's surface in one frame, seen from straight above, without what stands still in front of the camera.

Everything here lies on the *floor*: the plane z = 0, on to which the camera casts the plate's top face. That is a
slightly enlarged copy which moves as the plate does, so following it takes no thickness. Points are x + iy in mm.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.edge.gauge.picture import Region, as_complex, as_pairs

CELLS_A_SIDE = 256  # roughly: a cell is about 15 mm
COARSEST_CELLS = 2.5  # the blur along the table that is taken away, as its standard deviation
_CLEAR_OF_EDGES = np.ones((19, 9), np.uint8)  # cells along and across: that blur must not reach over an edge
LEAST_SHARE = 0.02  # of the texture's variance, that stands still and that moves
STRONGEST_MARK = 0.25  # of the logarithm of the brightness: a spark says no more than scale does


class Surface(NamedTuple):
    """Each is (rows, columns) on a Floor's grid."""

    grey: Array
    is_in_view: Array  # 1 or 0
    texture: Array  # the fine detail along the table, in the logarithm of the brightness
    is_steel: Array  # 1 well inside the plate, else 0


class Weighted(NamedTuple):
    """Two layers, (rows, columns), that can be summed over frames."""

    values: Array  # times the weights
    weights: Array  # from 0 to 1


class Floor:
    """A grid of square cells over all that one camera sees. Rows run along x, and columns along y."""

    def __init__(self, calibration: Calibration, region_px: Region) -> None:
        self.calibration = calibration
        left, top, width, height = region_px
        self._step_px = 2 * max(1, round(math.sqrt(width * height) / CELLS_A_SIDE / 4))
        middle = self.from_pixels(np.array([left + width / 2, top + height / 2]) + np.array([[0, 0], [1, 0], [0, 1]]))
        self.pixel_mm = math.sqrt(abs(((middle[1] - middle[0]) * (middle[2] - middle[0]).conjugate()).imag))
        self.cell_mm = 2 * self._step_px * self.pixel_mm

        corners = self.from_pixels(np.array([[left + u * width, top + v * height] for u, v in np.ndindex(2, 2)]))
        most_mm = 1.5 * CELLS_A_SIDE * self.cell_mm  # an oblique camera sees far more, but coarsely
        low, high = (pick(as_pairs(corners - middle[0]).clip(-most_mm, most_mm), axis=0) for pick in (np.min, np.max))
        self.origin_mm = middle[0] + complex(*low)
        self.shape = rows, columns = tuple(np.ceil((high - low) / self.cell_mm).astype(int).tolist())
        self.x_mm = self.origin_mm.real + self.cell_mm * np.arange(rows)

        cells = self.origin_mm + self.cell_mm * (np.arange(rows)[:, None] + 1j * np.arange(columns))
        pixels = self.to_pixels(cells.ravel()).reshape(rows, columns, 2)
        inside_px = np.minimum(pixels - [left, top], [left + width - 1, top + height - 1] - pixels).min(axis=-1)
        self._is_in_view = (inside_px > 2 * self._step_px).astype(np.uint8)
        self._reduced_px = (((pixels + 0.5) / self._step_px - 0.5) / 2).astype(np.float32)

    @property
    def length_mm(self) -> float:
        """Of the view, along the table."""
        return float(self.cell_mm * self.shape[0])

    def from_pixels(self, pixels: Array) -> Array:
        """Where pixels (n, 2) lie on the floor, (n,)."""
        return as_complex(self.calibration.table_from_pixels(pixels))

    def to_pixels(self, points_mm: Array) -> Array:
        """The inverse of `from_pixels`."""
        return self.calibration.pixels_from_table(np.c_[as_pairs(points_mm), np.zeros(len(points_mm))])

    def in_cells(self, points_mm: Array) -> Array:
        """Points on the floor as OpenCV counts the grid: column + i row."""
        return np.asarray(1j * np.conj(points_mm - self.origin_mm) / self.cell_mm)

    def surface(self, frame: Array, outline_px: Array) -> Surface:
        """The surface of the plate with this rough outline, (n, 2). The frame is grey, raw Bayer or BGR."""
        # An even step takes the mean of 2x2 pixels each time, which is also one of each Bayer filter.
        reduced: Array = cv2.resize(frame, None, fx=1 / self._step_px, fy=1 / self._step_px).astype(np.float32)
        reduced = cv2.pyrDown(reduced if reduced.ndim == 2 else cv2.cvtColor(reduced, cv2.COLOR_BGR2GRAY))
        grey = cv2.remap(reduced, self._reduced_px, None, cv2.INTER_LINEAR)
        # Dirt and exposure multiply the brightness, so they only add to its logarithm. Streaks along the plate
        # say nothing of its travel, and go with the blur.
        logarithm = cv2.log(grey + 1)
        texture = logarithm - cv2.GaussianBlur(logarithm, (1, 13), 0, sigmaY=COARSEST_CELLS)
        texture = texture.clip(-STRONGEST_MARK, STRONGEST_MARK)
        polygon = as_pairs(self.in_cells(self.from_pixels(outline_px[::3]))).round().astype(np.int32)
        is_steel = cv2.fillPoly(np.zeros(self.shape, np.uint8), [polygon], 1) & self._is_in_view
        is_steel = cv2.erode(is_steel, _CLEAR_OF_EDGES, borderValue=0)
        return Surface(grey, self._is_in_view, texture, is_steel)


class StandingPattern:
    """What stays in place as one plate goes by, such as dirt on the window: the mean of its texture in each cell."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._sums, self._counts = np.zeros((2, *shape), np.float32)

    def add(self, surface: Surface) -> None:
        """Take a frame. The plate must have moved on since the last, or its own texture would count as standing."""
        cv2.accumulate(surface.texture, self._sums, surface.is_steel)
        self._counts += surface.is_steel

    def moving_texture(self, surface: Surface) -> Weighted:
        """The texture without the pattern. A cell weighs the more, the better its pattern is known.

        The mean of a few frames also holds their moving textures. So only as much of it is taken away as is likely to
        stand still, judging by how much of this frame's texture it explains: a Wiener filter.
        """
        texture, is_known = surface.texture, surface.is_steel & (self._counts > 0)
        variance = cv2.mean(texture**2, is_known)[0]
        standing = max(
            cv2.mean(texture * self._sums / np.maximum(self._counts, 1), is_known)[0], LEAST_SHARE * variance
        )
        # The pattern's prior is worth so many frames. With nothing known yet, all may be standing.
        prior_frames = max(variance - standing, LEAST_SHARE * variance) / standing if variance else 1e-3
        frames = self._counts + np.float32(prior_frames)
        weights = surface.is_steel * frames / (frames + 1)
        return Weighted((texture - self._sums / frames) * weights, weights)
