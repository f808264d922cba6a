"""Camera frames of glowing plates on a roller table, with what spoils them in a mill."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.simulator.silhouettes import Plate, coverage
from platevision.simulator.temperatures import Temperatures

__all__ = ["ImagingConditions", "Plate", "Renderer", "mill_camera"]

ROLL_PITCH_MM, ROLL_DIAMETER_MM = 700.0, 400.0
TEXTURE_CELLS, TEXTURE_CELL_MM = 1024, 5.0
SMOOTH_FIELD_WIDTH_PX = 160  # glow and steam are worked out this small, then enlarged
COARSE_PX = 8  # places on the table and on a plate are worked out this far apart, and interpolated
EDDIES_ACROSS_VIEW = 40  # of the hot air that makes the image shimmer


@dataclass(frozen=True)
class ImagingConditions:
    """The light, steam, dirt and camera faults that a frame is rendered with.

    Levels are 8-bit grey levels; shares run from 0 to 1.
    """

    glow: float = 180.0  # the top face, away from its cooler edges; past 255 it saturates
    ambient: float = 16.0
    side_face: float = 0.9  # a side face's brightness over the top's
    scale: float = 0.0  # share of the top under dark scale
    water: float = 0.0  # share of the top under darker puddles
    mottling: float = 0.0  # the standard deviation of the top's brightness, as a share of it
    streaks: float = 0.0  # likewise, of streaks that run the whole length of the plate
    reflection: float = 0.15  # how brightly the rolls mirror the plate
    guides: float = 0.0  # how brightly the side guides do
    steam: float = 0.0  # optical depth of the thickest cloud
    steam_drift: float | None = None  # how many views a cloud has drifted upstream; None gives each frame a new cloud
    sparks: int = 0
    daylight: float = 0.0  # the level of sharp patches of sun on the table
    dirt: float = 0.0  # share of light that the worst smear on the window takes
    hot_pixels: int = 0
    vignetting: float = 0.0  # share of light lost in the corners
    travel_mm: float = 0.0  # during the exposure
    defocus_px: float = 0.8
    bits: int = 8
    temperatures: Temperatures | None = None  # they set the glow by Planck's law; with None, edges are a little dimmer
    shimmer_px: float = 0.0  # standard deviation of how far hot air moves the image along each axis, anew in each frame
    white_level: float = 256.0  # where the sensor clips, if that is below full scale
    beam_x_mm: tuple[float, float] | None = None  # a dark beam across the view hides the table between these


def mill_camera(
    image_size: tuple[int, int] = (1224, 1024),
    spin_deg: float = 1.5,
    position_mm: tuple[float, float, float] = (2200.0, -300.0, 9000.0),
) -> Calibration:
    """The calibration of a simulated camera, aimed at the table's origin, that sees about 4.5 m across.

    `spin_deg` turns it about its optical axis. With no spin, plates travel up the image.
    """
    width, height = image_size
    distance_mm = float(np.linalg.norm(position_mm))
    focal_px = width * distance_mm / 4600
    matrix = np.array([[focal_px, 0, 0.497 * width], [0, focal_px, 0.504 * height], [0, 0, 1]])
    optical_axis = -np.array(position_mm) / distance_mm
    upstream = optical_axis * optical_axis[0] - [1, 0, 0]
    image_down = upstream / np.linalg.norm(upstream)
    unspun = np.array([np.cross(image_down, optical_axis), image_down, optical_axis])
    rotation = cv2.Rodrigues(np.radians([0, 0, spin_deg]))[0] @ unspun
    lens = np.array([-0.09, 0.03, -0.0002, 0.0005, 0.0])
    return Calibration(image_size, matrix, lens, cv2.Rodrigues(rotation)[0].ravel(), -rotation @ position_mm)


class Renderer:
    """Renders the frames of one camera. The table, the window's dirt and a plate's scale are the same in each."""

    def __init__(self, calibration: Calibration, seed: int = 0) -> None:
        self.calibration = calibration
        width, height = self._size = calibration.image_size
        self._small_size = (SMOOTH_FIELD_WIDTH_PX, SMOOTH_FIELD_WIDTH_PX * height // width)
        rng = np.random.default_rng(seed)
        self._coarse_mm = self._coarse_positions_mm()
        self._x_mm, self._y_mm = cv2.split(self._per_pixel(self._coarse_mm))
        off_crest = np.abs((self._x_mm + rng.uniform(0, ROLL_PITCH_MM)) % ROLL_PITCH_MM - ROLL_PITCH_MM / 2)
        on_roll = np.clip((ROLL_DIAMETER_MM / 2 - off_crest) / 3 + 0.5, 0, 1)
        grime = _random_field(rng, self._size, width / 25) * 0.12 + _random_field(rng, self._size, width / 200) * 0.06
        self._table = (0.7 + 0.55 * on_roll) * (1 + grime)
        self._crests = 1 / (1 + (off_crest / 28) ** 2) ** 2
        self._texture = _random_field(rng, (TEXTURE_CELLS, TEXTURE_CELLS), 24)
        self._streaks = np.repeat(self._texture[:, :1], TEXTURE_CELLS, axis=1)
        self._sun = np.clip((_random_field(rng, self._small_size, 30) - 1.1) * 6, -1, 2)
        self._window_dirt = np.clip(_random_field(rng, self._small_size, 14) / 2, 0, 1)
        self._bad_pixels = rng.integers(0, width * height, 10_000)
        self._sensor_noise = rng.standard_normal(2 * width * height, np.float32)
        self._drifting_steam = _random_field(rng, (self._small_size[0], 4 * self._small_size[1]), 26)

    def render(self, plates: Sequence[Plate], conditions: ImagingConditions, rng: np.random.Generator) -> Array:
        """Render a grey frame (height, width) of the plates: uint8 for 8 bits, and else uint16."""
        light, covered = np.zeros_like(self._table), np.zeros_like(self._table)
        x_range_mm = (float(self._x_mm.min()) - 300, float(self._x_mm.max()) + 300)
        for plate in plates:
            top, side = coverage(self.calibration, plate, x_range_mm)
            cooling = self._cooling(plate, top + side, conditions.temperatures)
            faces = top * self._surface_transmission(plate, conditions) + side * conditions.side_face
            light += conditions.glow * cooling * faces
            covered += top + side
        behind = self._lit_table(light, plates, conditions)
        if conditions.travel_mm:
            light, covered = (self._motion_blur(each, conditions.travel_mm) for each in (light, covered))
        image = self._add_steam_and_sparks(light + (1 - covered) * behind, conditions, rng)
        if conditions.shimmer_px:
            image = self._shimmer(image, conditions.shimmer_px, rng)
        if conditions.beam_x_mm:
            image = self._add_beam(image, conditions.beam_x_mm, level=0.6 * conditions.ambient)
        return self._expose(image, conditions, rng)

    def _on_top_mm(self, plate: Plate, table_mm: Array) -> Array:
        """Where the camera's rays to these points on the table, (n, 2), meet the plate's top face."""
        camera_mm = self.calibration.position_mm
        return np.asarray(table_mm + (camera_mm[:2] - table_mm) * plate.thickness_mm / camera_mm[2])

    def _cooling(self, plate: Plate, covered: Array, temperatures: Temperatures | None) -> Array:
        """The share of the glow that is left where the plate is colder. A side face is as cold as the edge above it."""
        if temperatures is None:
            return np.asarray(0.6 + 0.4 * self._blur(covered, 0.015))  # edges cool first
        on_plate = covered > 1e-3
        on_top_mm = self._on_top_mm(plate, np.c_[self._x_mm[on_plate], self._y_mm[on_plate]])
        brightness = np.zeros_like(covered)
        brightness[on_plate] = temperatures.brightness(plate, on_top_mm)
        return brightness

    def _surface_transmission(self, plate: Plate, conditions: ImagingConditions) -> Array | float:
        """The share of the glow that scale, water, mottling and streaks let through."""
        if not (conditions.scale or conditions.water or conditions.mottling or conditions.streaks):
            return 1.0
        # The top face's place in the plate's axes changes so gently that a coarse grid, enlarged, gives it everywhere.
        on_top_mm = self._on_top_mm(plate, self._coarse_mm)
        places_mm = plate.plate_from_table(on_top_mm) + np.array([0, 7 * plate.width_mm])
        cells = places_mm / (TEXTURE_CELL_MM * np.array([1.6, 1]))  # rolling draws scale out lengthwise
        cells = self._per_pixel(np.abs(cells % (2 * TEXTURE_CELLS - 4) - TEXTURE_CELLS + 2))  # mirrored, over and over
        pattern = cv2.remap(self._texture, cells, None, cv2.INTER_LINEAR)
        scale_above, water_below = np.quantile(self._texture[::8, ::8], [1 - conditions.scale, conditions.water])
        passed = 1 + conditions.mottling * pattern
        if conditions.scale:
            passed -= 0.5 * np.clip((pattern - float(scale_above)) * 10, 0, 1)
        if conditions.water:
            passed -= 0.65 * np.clip((float(water_below) - pattern) * 6, 0, 1)
        if conditions.streaks:
            passed *= 1 + conditions.streaks * cv2.remap(self._streaks, cells, None, cv2.INTER_LINEAR)
        return np.asarray(passed)

    def _lit_table(self, light: Array, plates: Sequence[Plate], conditions: ImagingConditions) -> Array:
        mirrored = 0.08 + 2 * conditions.reflection * self._crests
        for plate in plates if conditions.guides else ():
            clearance_mm = np.abs(self._y_mm - np.float32(plate.offset_y_mm)) - np.float32(plate.width_mm / 2)
            mirrored += 4 * conditions.guides * np.clip(10 - np.abs(clearance_mm - 130) / 4, 0, 1)
        table = conditions.ambient * self._table + mirrored * self._blur(light, 0.03)
        if conditions.daylight:
            table += conditions.daylight * self._table * np.clip(self._enlarge(self._sun) * 4, 0, 1)
        return np.asarray(table)

    def _add_steam_and_sparks(self, image: Array, conditions: ImagingConditions, rng: np.random.Generator) -> Array:
        if conditions.steam:
            depth = conditions.steam * np.clip(0.3 + 0.35 * self._clouds(conditions.steam_drift, rng), 0, 1)
            veil = 0.55 * self._blur(image, 0.05) + 1.5 * conditions.ambient
            image = veil + (image - veil) * self._enlarge(np.exp(-depth))
        for _ in range(conditions.sparks):
            start = rng.uniform((0, 0), self._size)
            stop = start + rng.normal(0, self._size[0] / 60, 2)
            cv2.line(image, start.astype(int).tolist(), stop.astype(int).tolist(), 400.0, int(rng.integers(1, 4)))
        return image

    def _clouds(self, drift: float | None, rng: np.random.Generator) -> Array:
        if drift is None:
            return _random_field(rng, self._small_size, 26)
        shift = np.array([[1, 0, 0], [0, 1, drift * self._small_size[1]]], np.float32)
        return np.asarray(cv2.warpAffine(self._drifting_steam, shift, self._small_size, borderMode=cv2.BORDER_REFLECT))

    def _shimmer(self, image: Array, std_px: float, rng: np.random.Generator) -> Array:
        v, u = np.indices(image.shape, np.float32)
        du, dv = (std_px * _random_field(rng, self._size, self._size[0] / EDDIES_ACROSS_VIEW) for _ in range(2))
        return np.asarray(cv2.remap(image, u + du, v + dv, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE))

    def _add_beam(self, image: Array, x_range_mm: tuple[float, float], level: float) -> Array:
        inside_mm = np.minimum(self._x_mm - min(x_range_mm), max(x_range_mm) - self._x_mm)
        hidden = np.clip(inside_mm / 5 + 0.5, 0, 1)  # nearer than the table, it is a little out of focus
        return np.asarray(image + hidden * (level - image))

    def _expose(self, image: Array, conditions: ImagingConditions, rng: np.random.Generator) -> Array:
        """Add the window's dirt, vignetting, defocus, sensor noise and hot pixels, and quantise."""
        if conditions.dirt or conditions.vignetting:
            v, u = np.ogrid[-1 : 1 : self._small_size[1] * 1j, -1 : 1 : self._small_size[0] * 1j]
            passed = (1 - conditions.dirt * self._window_dirt) * (1 - conditions.vignetting * (u**2 + v**2) / 2)
            image = image * self._enlarge(passed.astype(np.float32))
        image = cv2.GaussianBlur(image, (0, 0), conditions.defocus_px)
        start = rng.integers(image.size)
        read_and_shot_noise: Array = cv2.sqrt(0.6 + 0.03 * np.abs(image))
        image = image + read_and_shot_noise * self._sensor_noise[start : start + image.size].reshape(image.shape)
        image.flat[self._bad_pixels[: conditions.hot_pixels]] = 256
        gain = 2 ** (conditions.bits - 8)
        levels = np.clip(np.rint(image * gain), 0, min(round(conditions.white_level * gain), 2**conditions.bits - 1))
        return np.asarray(levels, np.uint8 if conditions.bits == 8 else np.uint16)

    def _motion_blur(self, image: Array, travel_mm: float) -> Array:
        start, stop = self.calibration.pixels_from_table(np.array([[0, 0, 0], [travel_mm, 0, 0]]))
        radius = int(np.abs(stop - start).max() / 2) + 2
        path = radius + np.linspace(-0.5, 0.5, 61)[:, None] * (stop - start)
        weights = np.clip(1 - np.abs(path[..., None] - np.arange(2 * radius + 1)), 0, 1)
        return np.asarray(cv2.filter2D(image, -1, weights[:, 1].T @ weights[:, 0] / len(path)))

    def _blur(self, image: Array, share_of_width: float) -> Array:
        small = cv2.resize(image[::2, ::2], self._small_size, interpolation=cv2.INTER_AREA)
        return self._enlarge(cv2.GaussianBlur(small, (0, 0), share_of_width * SMOOTH_FIELD_WIDTH_PX))

    def _enlarge(self, small: Array) -> Array:
        return np.asarray(cv2.resize(small, self._size, interpolation=cv2.INTER_CUBIC))

    def _coarse_positions_mm(self) -> Array:
        """The table's x and y, (n, 2), under a coarse grid of pixels, which reaches one step beyond the frame."""
        steps = (np.arange(-1, side / COARSE_PX + 1) for side in self._size)
        return self.calibration.table_from_pixels(
            np.dstack(np.meshgrid(*steps)).reshape(-1, 2) * COARSE_PX + (COARSE_PX - 1) / 2
        )

    def _per_pixel(self, coarse: Array) -> Array:
        """Values (n, 2) on that grid, at every pixel: (height, width, 2)."""
        width, height = self._size
        grid = coarse.astype(np.float32).reshape(-1, math.ceil(width / COARSE_PX) + 2, 2)
        enlarged = cv2.resize(grid, None, fx=COARSE_PX, fy=COARSE_PX)
        return np.asarray(enlarged[COARSE_PX : COARSE_PX + height, COARSE_PX : COARSE_PX + width])


def _random_field(rng: np.random.Generator, size: tuple[int, int], feature_px: float) -> Array:
    """A smooth random field (height, width) with mean 0 and standard deviation 1, and some finer detail."""
    field = np.zeros(size[::-1], np.float32)
    for spacing_px, weight in ((feature_px, 1.0), (feature_px / 2.3, 0.45), (feature_px / 5, 0.15)):
        knots = rng.standard_normal([int(side / spacing_px) + 2 for side in size[::-1]], np.float32)
        field += weight * cv2.resize(knots, size, interpolation=cv2.INTER_CUBIC)
    return np.asarray((field - field.mean()) / field.std())
