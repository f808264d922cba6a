"""The fixed background as small landmarks, and where a later frame shows each of them."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from platevision.calibration.file_format import FORMAT_VERSION
from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.files.atomic import write_file

GRID_CELLS = 10  # at most one landmark in each of 10 x 10 cells, so that they spread over the frame
PATCH_PX = 41
SEARCH_PX = 7
BLUR_MARGIN_PX = 4
WINDOW_PX = PATCH_PX + 2 * (SEARCH_PX + BLUR_MARGIN_PX)
OVERVIEW_PX = 800
MIN_LANDMARKS = 8
MIN_CONTRAST = 1.6  # a landmark's slope in its weakest direction, over what its own noise would give
MIN_LIKENESS = 0.6  # normalised correlation
MIN_SHARPNESS = 0.15  # a peak's least curvature over its greatest: a mere line fixes no place along itself
PLATE_MARGIN = 0.02  # of the frame's width, kept clear round each plate


@dataclass(frozen=True, eq=False)
class Background:
    fingerprint: str  # of the calibration that held when it was seen
    centres_px: Array  # (n, 2)
    patches: Array  # (n, PATCH_PX, PATCH_PX): the detail round each centre
    overview: Array  # the whole view, small, for finding a large move
    knocked: bool = False  # kept here, so that a restart in the dark does not clear the alarm

    @classmethod
    def take(cls, frame: Array, fingerprint: str, outlines_px: Sequence[Array] = ()) -> Self | None:
        """None if the frame is too dark or bare to hold landmarks."""
        overview = _overview(frame)
        candidates = _corners(overview) * frame.shape[1] / overview.shape[1]
        candidates = candidates.round()[_in_clear_view(candidates.round(), frame, outlines_px)]
        windows = {tuple(centre): _window(frame, centre, np.eye(3)) for centre in candidates}
        windows = {centre: window for centre, window in windows.items() if _stands_out(window)}
        if len(windows) < MIN_LANDMARKS:
            return None
        patches = [_detail(window)[SEARCH_PX:-SEARCH_PX, SEARCH_PX:-SEARCH_PX] for window in windows.values()]
        return cls(fingerprint, np.array(list(windows)), np.array(patches), overview)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(io.BytesIO(path.read_bytes())) as file:
                version = int(file["format_version"])
                if version <= FORMAT_VERSION:
                    arrays = file["centres_px"], file["patches"], file["overview"]
                    return cls(str(file["fingerprint"]), *arrays, bool(file["knocked"]))
        except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: is damaged; run `platevision calibrate check`, then delete it") from error
        raise InputError(f"{path}: has format version {version}; this platevision reads up to {FORMAT_VERSION}")

    def save(self, path: Path) -> None:
        content = io.BytesIO()
        np.savez(content, format_version=FORMAT_VERSION, **{key.name: getattr(self, key.name) for key in fields(self)})
        write_file(path, content.getvalue())

    def only(self, chosen: Array) -> Self:
        return replace(self, centres_px=self.centres_px[chosen], patches=self.patches[chosen])

    def shifts_px(self, frame: Array, outlines_px: Sequence[Array], expected: Array) -> Array:
        """How far each landmark lies from where the homography `expected` puts it, (n, 2); NaN if not found."""
        shifts = np.full((len(self.centres_px), 2), np.nan)
        places = cv2.perspectiveTransform(self.centres_px[:, None], expected).reshape(-1, 2)
        for index in np.flatnonzero(_in_clear_view(places, frame, outlines_px)):
            detail = _detail(_window(frame, self.centres_px[index], expected))
            shifts[index] = _peak(cv2.matchTemplate(detail, self.patches[index], cv2.TM_CCOEFF_NORMED))
        return shifts

    def large_move(self, frame: Array) -> Array | None:
        """A guess at the homography from the background to `frame`, for moves beyond the landmarks' own search."""
        orb = cv2.ORB.create(nfeatures=1000, nlevels=2, fastThreshold=12)
        then, then_codes = orb.detectAndCompute(self.overview, None)
        now, now_codes = orb.detectAndCompute(_overview(frame), None)
        if min(len(then), len(now)) < MIN_LANDMARKS:
            return None
        pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(then_codes, now_codes)
        if len(pairs) < MIN_LANDMARKS:
            return None
        scale = frame.shape[1] / self.overview.shape[1]
        places = scale * np.array([(then[pair.queryIdx].pt, now[pair.trainIdx].pt) for pair in pairs])
        homography, _ = cv2.findHomography(places[:, 0], places[:, 1], cv2.USAC_DEFAULT, 2 * scale)
        return None if homography is None else np.asarray(homography)


def background_path(calibration_path: Path) -> Path:
    """Where the calibration tool leaves the background: camera.background.npz beside camera.yaml."""
    return calibration_path.with_suffix(".background.npz")


def _grey(image: Array) -> Array:
    return np.asarray(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.float32)


def _overview(frame: Array) -> Array:
    """Small and 8-bit, with contrast relative to the local brightness, so that lighting matters little."""
    step = -(-max(frame.shape[:2]) // OVERVIEW_PX)
    whole_steps = frame[: frame.shape[0] // step * step, : frame.shape[1] // step * step]
    small = _grey(cv2.resize(whole_steps, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA))
    small = cv2.GaussianBlur(cv2.medianBlur(small, 3), (0, 0), 1.0)
    level = cv2.blur(small, (21, 21))
    relative = (small - level) / (level + 0.3 * float(np.median(level[::8, ::8])) + 1)
    return np.asarray(np.clip(128 + 400 * relative, 0, 255), np.uint8)


def _corners(overview: Array) -> Array:
    """The most corner-like place in each cell of a grid, (n, 2)."""
    strength = cv2.cornerMinEigenVal(overview, 7)
    border = overview.shape[1] // 40
    rows, columns = (np.array_split(np.arange(border, side - border), GRID_CELLS) for side in overview.shape)
    peaks = [(xs, ys, cv2.minMaxLoc(strength[np.ix_(ys, xs)])[3]) for ys in rows for xs in columns]
    places = np.array([(xs[x], ys[y]) for xs, ys, (x, y) in peaks], float)
    # A corner on the border of two cells is found by both, but is only one witness.
    repeats = np.tril(np.abs(places[:, None] - places).max(axis=2) < 10, -1).any(axis=1)
    return np.asarray(places[~repeats])


def _in_clear_view(places_px: Array, frame: Array, outlines_px: Sequence[Array]) -> Array:
    reach_px = WINDOW_PX / 2
    clear = ((places_px > reach_px) & (places_px < np.array(frame.shape[1::-1]) - reach_px - 1)).all(axis=1)
    for outline in outlines_px:
        hull = cv2.convexHull(np.asarray(outline, np.float32))
        inside_px = np.array([cv2.pointPolygonTest(hull, place, True) for place in places_px.tolist()])
        clear &= inside_px < -reach_px - PLATE_MARGIN * frame.shape[1]
    return np.asarray(clear)


def _window(frame: Array, centre_px: Array, expected: Array) -> Array:
    left, top = centre_px - WINDOW_PX // 2
    frame_from_window = expected @ np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return _grey(cv2.warpPerspective(frame, frame_from_window, (WINDOW_PX, WINDOW_PX), flags=flags))


def _detail(window: Array) -> Array:
    """Without hot pixels, which move with the camera, and without the smooth light of steam and glow."""
    clean = cv2.medianBlur(window, 3)
    detail = cv2.GaussianBlur(clean, (7, 7), 1.3) - cv2.blur(clean, (9, 9))
    return np.asarray(detail[BLUR_MARGIN_PX:-BLUR_MARGIN_PX, BLUR_MARGIN_PX:-BLUR_MARGIN_PX])


def _stands_out(window: Array) -> bool:
    """Whether the window has detail in both directions that the sensor's noise does not explain."""
    slopes = np.reshape(np.gradient(_detail(window)[SEARCH_PX:-SEARCH_PX, SEARCH_PX:-SEARCH_PX]), (2, -1))
    weakest, strongest = np.linalg.eigvalsh(np.cov(slopes))
    # Fourth differences of white noise have a mean size of 4.8 sigma; rounding alone leaves 0.3.
    noise = max(float(np.abs(np.diff(np.diff(window, 2, axis=0), 2, axis=1)).mean()) / 4.8, 0.3)
    noise_slope = 0.087 * noise  # what _detail lets through of white noise
    return bool(weakest > (MIN_CONTRAST * noise_slope) ** 2 and weakest > MIN_SHARPNESS * strongest)


def _peak(likeness: Array) -> Array:
    """Where the correlation peaks, from the middle and to a fraction of a pixel; NaN for a weak or smeared peak."""
    _, best, _, (x, y) = cv2.minMaxLoc(likeness)
    if best < MIN_LIKENESS or not (0 < x < 2 * SEARCH_PX and 0 < y < 2 * SEARCH_PX):
        return np.full(2, np.nan)
    (up_left, up, up_right), (left, _, right), (down_left, down, down_right) = likeness[y - 1 : y + 2, x - 1 : x + 2]
    twist = (up_right + down_left - up_left - down_right) / 4
    curvature = np.array([[2 * best - left - right, twist], [twist, 2 * best - up - down]])
    least, greatest = np.linalg.eigvalsh(curvature)
    if least <= MIN_SHARPNESS / 2 * greatest:
        return np.full(2, np.nan)
    return np.asarray(np.linalg.solve(curvature, [(right - left) / 2, (down - up) / 2]) + np.array([x, y]) - SEARCH_PX)
