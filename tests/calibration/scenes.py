"""Simulated surveys, board photos and mill backgrounds whose truth is known. The benchmarks use them too."""

from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from platevision import Calibration
from platevision.calibration.lens.boards import Corners
from platevision.calibration.lens.model import Lens
from platevision.calibration.lens.photos import Photo
from platevision.calibration.table.survey import COLUMNS, Survey
from platevision.calibration.table.uncertainty import points_seen, rms
from platevision.simulator.frames import mill_camera
from platevision.tables.rows import write_table

CAMERA = mill_camera((2448, 2048), position_mm=(2800.0, -300.0, 8700.0))
OVERHEAD_CAMERA = mill_camera((2448, 2048), position_mm=(1.0, 0.0, 9000.0))
SMALL_LENS = Lens(
    (640, 480), np.array([[760.0, 0, 325], [0, 760, 236], [0, 0, 1]]), np.array([-0.2, 0.1, 0.001, -0.0005, 0])
)


def lens_of(camera):
    return Lens(camera.image_size, camera.camera_matrix, camera.dist_coeffs)


def surveyed(camera, rng, count=30, noise_px=0.3, blunders=0, z_mm=0.0):
    """Points scattered at random over the view. The first `blunders` are mistyped by 10 mm to 3 m."""
    pixels = rng.uniform(0.04, 0.96, (count, 2)) * camera.image_size
    points_mm = points_seen(camera, pixels, z_mm)
    slips_mm = rng.choice([-1, 1], blunders) * 10 * 300 ** rng.random(blunders)
    points_mm[np.arange(blunders), rng.integers(2, size=blunders)] += slips_mm
    return survey_of(rng.normal(pixels, noise_px), points_mm)


def survey_of(pixels, points_mm):
    return Survey("survey.csv", np.array([f"P{index + 1}" for index in range(len(pixels))]), pixels, points_mm)


def rectangle(camera):
    corners_mm = np.array([[-1400, -1700, 0], [-1400, 1700, 0], [1400, 1700, 0], [1400, -1700, 0.0]])
    return survey_of(camera.pixels_from_table(corners_mm), corners_mm)


def write_survey(path, survey):
    rows = np.c_[survey.pixels, survey.points_mm].round(2).tolist()
    write_table(path, ["name", *COLUMNS], ([str(name), *row] for name, row in zip(survey.names, rows, strict=True)))
    return path


def true_error_mm(calibration, truth, z_mm):
    """RMS over the frame, less a border of 5%."""
    pixels = np.mgrid[0.05:0.95:15j, 0.05:0.95:15j].reshape(2, -1).T * truth.image_size
    return rms(np.hypot(*(calibration.table_from_pixels(pixels, z_mm) - truth.table_from_pixels(pixels, z_mm)).T))


class BoardPhotographer:
    """Casts each pixel's ray onto a board that OpenCV, not our own target writer, has drawn."""

    DOTS_PER_SQUARE = 80

    def __init__(self, board, lens=SMALL_LENS, legacy=False):
        self.board, self.lens = board, lens
        columns, rows = board.squares
        if board.kind == "charuco":
            drawing = board.charuco()
            drawing.setLegacyPattern(legacy)
            pattern = drawing.generateImage((columns * self.DOTS_PER_SQUARE, rows * self.DOTS_PER_SQUARE))
        else:
            pattern = np.kron(np.indices((rows, columns)).sum(axis=0) % 2 * 255, np.ones([self.DOTS_PER_SQUARE] * 2))
        self._pattern = cv2.GaussianBlur(np.pad(pattern.astype(np.float32), 60, constant_values=255), (0, 0), 1.2)
        pixels = np.mgrid[: lens.image_size[1], : lens.image_size[0]][::-1].reshape(2, -1).T.astype(np.float32)
        flat = cv2.undistortPoints(pixels[:, None], lens.camera_matrix, lens.dist_coeffs)
        self._rays = flat.reshape(*lens.image_size[::-1], 2)

    def photo(self, rvec, tvec_mm, rng):
        """The pose is that of the board's middle."""
        rotation = cv2.Rodrigues(np.asarray(rvec, float))[0]
        on_board_mm = cv2.perspectiveTransform(self._rays, np.linalg.inv(np.c_[rotation[:, :2], tvec_mm]))
        dots = on_board_mm * self.DOTS_PER_SQUARE / self.board.square_mm + (np.array(self._pattern.shape[::-1]) - 1) / 2
        image = cv2.remap(self._pattern, *cv2.split(dots.astype(np.float32)), cv2.INTER_LINEAR, borderValue=110)
        image = 20 + 0.8 * cv2.GaussianBlur(image, (0, 0), 0.7)
        return np.clip(image + 1.5 * rng.standard_normal(image.shape, np.float32), 0, 255).astype(np.uint8)

    def photos(self, count, rng, tilt_deg=30):
        """Held round the frame in turn, tilted a different way each time."""
        focal_px, size = self.lens.camera_matrix[0, 0], np.array(self.lens.image_size)
        distance_mm = 1.9 * self.board.squares[0] * self.board.square_mm * focal_px / size[0]
        for turn in np.linspace(0, 2 * np.pi, count, endpoint=False):
            aside = 0.2 * size / focal_px * [np.cos(turn), np.sin(turn)]
            tilt = np.radians(tilt_deg) * np.array([np.cos(3 * turn), np.sin(3 * turn)])
            yield self.photo([*tilt, rng.normal(0, 0.1)], distance_mm * np.r_[aside, rng.uniform(0.95, 1.1)], rng)


def knocked(frame, shift_px=(0, 0), turn_deg=0.0):
    height, width = frame.shape[:2]
    move = cv2.getRotationMatrix2D((width / 2, height / 2), turn_deg, 1)
    move[:, 2] += shift_px
    return cv2.warpAffine(frame, move, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


class Yard:
    """Plates travel up this picture, over rolls whose marks all move when they turn. Only its sides are fixed."""

    def __init__(self, rng, size=(800, 640)):
        self._rng = rng
        width, height = size
        self._fixed, self._marks = (self._blocks(size) for _ in range(2))
        v, u = np.mgrid[:height, :width]
        self.on_roll = (np.abs(u - width / 2) < 0.36 * width) & (v % (height // 5) < 0.17 * height)

    def _blocks(self, size):
        levels = self._rng.uniform(25, 70, (size[1] // 14, size[0] // 14)).astype(np.float32)
        return cv2.GaussianBlur(cv2.resize(levels, size, interpolation=cv2.INTER_NEAREST), (0, 0), 1.0)

    def frame(self, rolled_px=0, gain=1.0, **knock):
        scene = knocked(np.where(self.on_roll, np.roll(self._marks, rolled_px, axis=0), self._fixed), **knock)
        return np.clip(gain * scene + 1.2 * self._rng.standard_normal(scene.shape, np.float32), 0, 255).astype(np.uint8)


# How far from the centre a ray lands, in focal lengths, by its angle from the axis. None is a model that we fit.
WIDE_LENSES = {
    "stereographic": lambda angle: 2 * np.tan(angle / 2),
    "equidistant": lambda angle: angle,
    "equisolid": lambda angle: 2 * np.sin(angle / 2),
    "uneven": lambda angle: angle * (1 + 0.08 * angle**2 - 0.06 * angle**4 + 0.015 * angle**6),
}


class WideLens:
    """A lens that sees 120 to 140 degrees across, unless its focal length is changed."""

    def __init__(self, kind, focal_px=560.0, image_size=(1280, 960)):
        self.focal_px, self.image_size, self._radius = focal_px, image_size, WIDE_LENSES[kind]

    def pixels(self, rays):
        """Where rays (n, 3) in the camera's axes land."""
        aside = np.hypot(rays[:, 0], rays[:, 1])
        scales = self.focal_px * self._radius(np.arctan2(aside, rays[:, 2])) / aside
        return rays[:, :2] * scales[:, None] + np.array(self.image_size) / 2 + [7, -5]

    def photos(self, rng, count=20, reach_deg=55, noise_px=0.15):
        """The corners of a 9x6 board that is held all round the view, its middle up to `reach_deg` from the axis."""
        board_mm, photos = np.pad(np.mgrid[-4:5, -2.5:3].reshape(2, -1).T * 30.0, ((0, 0), (0, 1))), []
        while len(photos) < count:
            around, aside = rng.uniform(0, 2 * np.pi), np.radians(reach_deg) * rng.random() ** 0.4
            aim = cv2.Rodrigues(aside * np.array([np.cos(around), np.sin(around), 0]))[0]
            rays = (board_mm @ cv2.Rodrigues(rng.normal(0, 0.35, 3))[0] + [0, 0, rng.uniform(280, 420)]) @ aim
            pixels = rng.normal(self.pixels(rays), noise_px)
            if ((pixels > 5) & (pixels < np.array(self.image_size) - 5)).all():
                photos.append(Photo(f"photo{len(photos)}", Corners(pixels, board_mm)))
        return photos


def loaded(text):
    """The calibration in a file called north.yaml that holds this text."""
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "north.yaml").write_text(text)
        return Calibration.load(path)
