"""Landmarks of the fixed background, and template matching that finds them in later frames."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from platevision.calibration.file_format import FORMAT_VERSION
from platevision.core.arrays import Array
from platevision.core.errors import InputError, newer_format
from platevision.files.archives import ZIP_ERRORS
from platevision.files.atomic import write_file

GRID_CELLS = 10  # at most one landmark in each of 10 x 10 cells, so that they spread over the frame
PATCH_PX = 41
SEARCH_PX = 7
BLUR_MARGIN_PX = 4
WINDOW_PX = PATCH_PX + 2 * (SEARCH_PX + BLUR_MARGIN_PX)
THUMBNAIL_PX = 800
MIN_LANDMARKS = 8
MIN_CONTRAST = 1.6  # a landmark's gradient in its weakest direction, over what its own noise would give
MIN_CORRELATION = 0.6  # normalised cross-correlation
MIN_EIGENVALUE_RATIO = 0.15  # least over greatest: a straight edge cannot be located along its length
PLATE_MARGIN = 0.02  # of the frame's width, kept clear round each plate


@dataclass(frozen=True, eq=False)
class Background:
    """The reference view for knock detection: small patches round corners of the fixed scene."""

    fingerprint: str  # the view_fingerprint of the calibration that held when it was seen
    centres_px: Array  # (n, 2)
    patches: Array  # (n, PATCH_PX, PATCH_PX): the band-passed picture round each centre
    thumbnail: Array  # the whole view, small, for finding a large move
    knocked: bool = False  # kept here, so that a restart in the dark does not clear the alarm

    @classmethod
    def from_frame(cls, frame: Array, fingerprint: str, outlines_px: Sequence[Array] = ()) -> Self | None:
        """Pick landmarks in a frame, away from the plates' outlines. Returns None if it is too dark or bare."""
        thumbnail = _thumbnail(frame)
        candidates = (_corner_features(thumbnail) * frame.shape[1] / thumbnail.shape[1]).round()
        candidates = candidates[_is_unobstructed(candidates, frame, outlines_px)]
        windows = {tuple(centre): _window(frame, centre, np.eye(3)) for centre in candidates}
        windows = {centre: window for centre, window in windows.items() if _is_trackable(window)}
        if len(windows) < MIN_LANDMARKS:
            return None
        patches = [_patch(window) for window in windows.values()]
        return cls(fingerprint, np.array(list(windows)), np.array(patches), thumbnail)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a .npz file that `save` wrote. Raises InputError if it is damaged or of a newer format."""
        try:
            with np.load(io.BytesIO(path.read_bytes())) as file:
                version = int(file["format_version"])
                if version <= FORMAT_VERSION:
                    arrays = file["centres_px"], file["patches"], file["overview"]
                    return cls(str(file["fingerprint"]), *arrays, bool(file["knocked"]))
        except (ValueError, KeyError, TypeError, *ZIP_ERRORS) as error:
            raise InputError(f"{path}: is damaged; run `platevision calibrate check`, then delete it") from error
        raise newer_format(path, version, FORMAT_VERSION)

    def save(self, path: Path) -> None:
        """Write a .npz file, atomically. The keywords below are the file's keys."""
        content = io.BytesIO()
        np.savez(
            content,
            format_version=FORMAT_VERSION,
            fingerprint=self.fingerprint,
            centres_px=self.centres_px,
            patches=self.patches,
            overview=self.thumbnail,
            knocked=self.knocked,
        )
        write_file(path, content.getvalue())

    def subset(self, chosen: Array) -> Self:
        """The background with only the landmarks that the mask (n,) selects."""
        return replace(self, centres_px=self.centres_px[chosen], patches=self.patches[chosen])

    def shifts_px(self, frame: Array, outlines_px: Sequence[Array], expected: Array) -> Array:
        """Find each landmark in `frame` by normalised cross-correlation.

        Returns its shift from where the homography `expected` (3, 3) puts it, (n, 2); NaN if it is hidden or not found.
        """
        shifts = np.full((len(self.centres_px), 2), np.nan)
        places = cv2.perspectiveTransform(self.centres_px[:, None], expected).reshape(-1, 2)
        for index in np.flatnonzero(_is_unobstructed(places, frame, outlines_px)):
            detail = _band_pass(_window(frame, self.centres_px[index], expected))
            shifts[index] = _subpixel_peak(cv2.matchTemplate(detail, self.patches[index], cv2.TM_CCOEFF_NORMED))
        return shifts

    def coarse_homography(self, frame: Array) -> Array | None:
        """Estimate the homography (3, 3) from the background to `frame` by matching ORB features, or return None.

        This finds moves that are larger than the landmarks' own search range.
        """
        orb = cv2.ORB.create(nfeatures=1000, nlevels=2, fastThreshold=12)
        then, then_descriptors = orb.detectAndCompute(self.thumbnail, None)
        now, now_descriptors = orb.detectAndCompute(_thumbnail(frame), None)
        if min(len(then), len(now)) < MIN_LANDMARKS:
            return None
        pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(then_descriptors, now_descriptors)
        if len(pairs) < MIN_LANDMARKS:
            return None
        scale = frame.shape[1] / self.thumbnail.shape[1]
        places = scale * np.array([(then[pair.queryIdx].pt, now[pair.trainIdx].pt) for pair in pairs])
        homography, _ = cv2.findHomography(places[:, 0], places[:, 1], cv2.USAC_DEFAULT, 2 * scale)
        return None if homography is None else np.asarray(homography)


def background_path(calibration_path: Path) -> Path:
    """Where the calibration tool leaves the background: camera.background.npz beside camera.yaml."""
    return calibration_path.with_suffix(".background.npz")


def _grey(image: Array) -> Array:
    return np.asarray(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.float32)


def _thumbnail(frame: Array) -> Array:
    """A small 8-bit copy, with contrast relative to the local brightness, so that lighting matters little."""
    step = -(-max(frame.shape[:2]) // THUMBNAIL_PX)
    whole_steps = frame[: frame.shape[0] // step * step, : frame.shape[1] // step * step]
    small = _grey(cv2.resize(whole_steps, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA))
    small = cv2.GaussianBlur(cv2.medianBlur(small, 3), (0, 0), 1.0)
    level = cv2.blur(small, (21, 21))
    relative = (small - level) / (level + 0.3 * float(np.median(level[::8, ::8])) + 1)
    return np.asarray(np.clip(128 + 400 * relative, 0, 255), np.uint8)


def _corner_features(thumbnail: Array) -> Array:
    """The strongest Shi-Tomasi corner in each cell of a grid, (n, 2)."""
    strength = cv2.cornerMinEigenVal(thumbnail, 7)
    border = thumbnail.shape[1] // 40
    rows, columns = (np.array_split(np.arange(border, side - border), GRID_CELLS) for side in thumbnail.shape)
    peaks = [(xs, ys, cv2.minMaxLoc(strength[np.ix_(ys, xs)])[3]) for ys in rows for xs in columns]
    places = np.array([(xs[x], ys[y]) for xs, ys, (x, y) in peaks], float)
    # A corner on the border of two cells is found by both, but must count only once.
    repeats = np.tril(np.abs(places[:, None] - places).max(axis=2) < 10, -1).any(axis=1)
    return np.asarray(places[~repeats])


def _is_unobstructed(places_px: Array, frame: Array, outlines_px: Sequence[Array]) -> Array:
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


def _band_pass(window: Array) -> Array:
    """Filter out hot pixels, which move with the camera, and the smooth light of steam and glow."""
    clean = cv2.medianBlur(window, 3)
    detail = cv2.GaussianBlur(clean, (7, 7), 1.3) - cv2.blur(clean, (9, 9))
    return np.asarray(detail[BLUR_MARGIN_PX:-BLUR_MARGIN_PX, BLUR_MARGIN_PX:-BLUR_MARGIN_PX])


def _patch(window: Array) -> Array:
    return _band_pass(window)[SEARCH_PX:-SEARCH_PX, SEARCH_PX:-SEARCH_PX]


def _is_trackable(window: Array) -> bool:
    """Whether the window has detail in both directions that the sensor's noise does not explain."""
    gradients = np.reshape(np.gradient(_patch(window)), (2, -1))
    weakest, strongest = np.linalg.eigvalsh(np.cov(gradients))
    # Fourth differences of white noise have a mean size of 4.8 sigma; rounding alone leaves 0.3.
    noise = max(float(np.abs(np.diff(np.diff(window, 2, axis=0), 2, axis=1)).mean()) / 4.8, 0.3)
    noise_gradient = 0.087 * noise  # what _band_pass lets through of white noise
    return bool(weakest > (MIN_CONTRAST * noise_gradient) ** 2 and weakest > MIN_EIGENVALUE_RATIO * strongest)


def _subpixel_peak(correlation: Array) -> Array:
    """The peak's offset from the middle, (2,), by a quadratic fit; NaN for a weak or smeared peak."""
    _, best, _, (x, y) = cv2.minMaxLoc(correlation)
    if best < MIN_CORRELATION or not (0 < x < 2 * SEARCH_PX and 0 < y < 2 * SEARCH_PX):
        return np.full(2, np.nan)
    (up_left, up, up_right), (left, _, right), (down_left, down, down_right) = correlation[y - 1 : y + 2, x - 1 : x + 2]
    cross_term = (up_right + down_left - up_left - down_right) / 4
    curvature = np.array([[2 * best - left - right, cross_term], [cross_term, 2 * best - up - down]])
    least, greatest = np.linalg.eigvalsh(curvature)
    if least <= MIN_EIGENVALUE_RATIO / 2 * greatest:
        return np.full(2, np.nan)
    return np.asarray(np.linalg.solve(curvature, [(right - left) / 2, (down - up) / 2]) + np.array([x, y]) - SEARCH_PX)
