"""Decides from a camera's frames whether it still stands as it was calibrated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from platevision.calibration.camera import Calibration
from platevision.calibration.knock.background import MIN_LANDMARKS, Background, background_path
from platevision.core.arrays import Array
from platevision.core.errors import InputError

KNOCK_PX = 0.8  # the largest move of any part of the view that still counts as steady
INLIER_PX = 0.4  # how closely a landmark must follow a fitted move to be an inlier
COARSE_INLIER_PX = 2.0  # the same for a large move, which is only roughly known
LARGE_MOVE_PX = 6.0  # anything less from the coarse search may be its own error
MIN_SPREAD = 0.08  # of the frame, across the inliers' narrowest direction: one moving thing is not a knock
CONFIRM_FRAMES = 3
CONFIRM_S = 2.0  # a slab's impact shakes the camera for less than this
SUSPECT_S = 30.0  # an unconfirmed move is forgotten after this
LEARN_S = 5.0  # what stays in place this long is taken for background
MAX_UNMOVED_ALONG_TABLE = 2  # landmarks that may stay put in a knock along the table
MAX_MISSES = 10  # a landmark that is out of place in more steady frames in a row may be a mark on a turning roll


@dataclass(frozen=True)
class Mounting:
    """Whether a camera still stands as it was calibrated, as of one frame. docs/commissioning.md lists the states."""

    state: Literal["steady", "cannot tell", "suspect", "knocked"]
    reason: str
    shift_px: float | None = None  # how far the view has moved, if this frame shows it

    @property
    def trusted(self) -> bool:
        """Whether measurements may be used. Only "knocked" calls for an alarm."""
        return self.state in ("steady", "cannot tell")


class KnockDetector:
    """Detects a move of the camera from the shifts of the background's landmarks. It touches no file or clock.

    Call `check` about once a second. Without a background for this calibration, it learns one.
    `background` is replaced by a new object whenever it should be stored.
    """

    def __init__(self, calibration: Calibration, background: Background | None = None) -> None:
        self._calibration = calibration
        self.background = background if background and background.fingerprint == calibration.view_fingerprint else None
        self._candidate: tuple[Background, float] | None = None
        self._misses: Array = np.zeros(1, int)  # for each landmark, once a steady frame has been seen
        self._contrary_times_s: list[float] = []  # of the latest frames that contradicted the present state
        self._is_mirrored: bool | None = None  # None until a frame has shown the background one way or the other

    def check(self, frame: Array, outlines_px: Sequence[Array], time_s: float) -> Mounting:
        """Compare a frame with the background, and return the state of the mounting.

        `frame` is grey or BGR, in 8 or 16 bits; `outlines_px` are the plates in it, each (n, 2); `time_s` is monotonic.
        """
        self._calibration.require_size(frame)
        if self.background is None:
            self._learn(frame, outlines_px, time_s)
            return Mounting("cannot tell", "no fixed background has been learnt yet; it needs some light and detail")
        shift_px = self._shift_px(self.background, frame, outlines_px)
        if shift_px is not None:
            self._is_mirrored = False
        elif self._is_mirrored is None and self._fits_mirrored(self.background, frame):
            self._is_mirrored = True
        if self._is_mirrored:
            return Mounting("knocked", "the picture is mirrored since calibration; restore ReverseX and ReverseY")
        if self._change_is_confirmed(self.background.knocked, shift_px, time_s):
            self.background = replace(self.background, knocked=not self.background.knocked)
        amount = f" by {shift_px:.1f} px" if shift_px is not None and shift_px > KNOCK_PX else ""
        if self.background.knocked:
            return Mounting("knocked", f"the camera has moved{amount} since calibration; calibrate it again", shift_px)
        if self._contrary_times_s:
            return Mounting("suspect", f"the camera seems to have moved{amount}", shift_px)
        if shift_px is None:
            return Mounting("cannot tell", "too little of the fixed background is in sight")
        return Mounting("steady", "the background is where it was", shift_px)

    def _learn(self, frame: Array, outlines_px: Sequence[Array], time_s: float) -> None:
        """Keep those landmarks of an earlier frame that are still in place: not steam, sparks or turning rolls."""
        if self._candidate:
            candidate, taken_s = self._candidate
            if time_s - taken_s < LEARN_S:
                return
            in_place = np.hypot(*candidate.shifts_px(frame, outlines_px, np.eye(3)).T) < INLIER_PX
            if self._are_enough(candidate.centres_px[in_place]):
                self.background, self._candidate = candidate.subset(in_place), None
                return
        taken = Background.from_frame(frame, self._calibration.view_fingerprint, outlines_px)
        self._candidate = (taken, time_s) if taken else None

    def _fits_mirrored(self, background: Background, frame: Array) -> bool:
        shifts = (background.shifts_px(cv2.flip(frame, axes), (), np.eye(3)) for axes in (1, 0, -1))
        return any(self._are_enough(background.centres_px[np.hypot(*each.T) < COARSE_INLIER_PX]) for each in shifts)

    def _change_is_confirmed(self, knocked: bool, shift_px: float | None, time_s: float) -> bool:
        """Debounce the alarm: whether enough frames have now contradicted `knocked`, for long enough."""
        times_s = self._contrary_times_s
        if shift_px is None:
            times_s[:] = [each for each in times_s if time_s - each < SUSPECT_S]
        # Clearing takes a closer fit than alarming, so that a move near the limit does not flicker.
        elif shift_px < KNOCK_PX / 2 if knocked else shift_px > KNOCK_PX:
            times_s.append(time_s)
        else:
            times_s.clear()
        confirmed = len(times_s) >= CONFIRM_FRAMES and times_s[-1] - times_s[0] >= CONFIRM_S
        if confirmed:
            times_s.clear()
        return confirmed

    def _shift_px(self, background: Background, frame: Array, outlines_px: Sequence[Array]) -> float | None:
        """How far the view has moved, or None if the landmarks do not say."""
        centres = background.centres_px
        shifts = background.shifts_px(frame, outlines_px, np.eye(3))
        in_place = np.hypot(*shifts.T) < INLIER_PX
        moves, inliers = _fit_similarity(centres, shifts, INLIER_PX)
        if not self._are_enough(centres[inliers]) and (guess := background.coarse_homography(frame)) is not None:
            moves, inliers = _fit_similarity(centres, background.shifts_px(frame, outlines_px, guess), COARSE_INLIER_PX)
            moves = cv2.perspectiveTransform((centres + moves)[:, None], guess).reshape(-1, 2) - centres
            if np.hypot(*moves[inliers].T).max(initial=0) < LARGE_MOVE_PX:
                return None
        if not self._are_enough(centres[inliers]):
            return None
        shift_px = float(np.hypot(*moves[inliers].T).max())
        if shift_px > KNOCK_PX:
            if self._is_camera_motion(centres, moves, inliers, in_place):
                return shift_px
            if not self._are_enough(centres[in_place]):
                return None
            shift_px = float(np.median(np.hypot(*shifts[in_place].T)))
        self._misses = np.where(in_place | (inliers & (np.hypot(*moves.T) <= KNOCK_PX)), 0, self._misses + 1)
        return shift_px

    def _is_camera_motion(self, centres_px: Array, moves_px: Array, inliers: Array, in_place: Array) -> bool:
        """Whether a move is the camera's, and not that of turning rolls, which carry their marks along the table."""
        unmoved = int((in_place & (np.hypot(*moves_px.T) > KNOCK_PX)).sum())
        on_table = self._calibration.table_from_pixels
        along_mm, across_mm = np.abs(on_table(centres_px + moves_px) - on_table(centres_px))[inliers].mean(axis=0)
        if across_mm > 0.25 * along_mm:
            return bool(unmoved <= inliers.sum() / 2)  # a few may be dirt on the window, which moves with the camera
        known_fixed = inliers & (self._misses <= MAX_MISSES)
        return unmoved <= MAX_UNMOVED_ALONG_TABLE and self._are_enough(centres_px[known_fixed])

    def _are_enough(self, centres_px: Array) -> bool:
        """Whether these landmarks are numerous enough, and far enough apart, to show the camera's motion."""
        if len(centres_px) < MIN_LANDMARKS:
            return False
        return bool(np.linalg.eigvalsh(np.cov((centres_px / self._calibration.image_size).T))[0] > MIN_SPREAD**2)


class KnockMonitor:
    """A KnockDetector whose background is kept on disk, so that a knock during a stop is noticed.

    It starts from `state_path`, else from the background saved with the calibration, else it learns one.
    """

    def __init__(self, calibration: Calibration, calibration_path: Path, state_path: Path) -> None:
        stored = (Background.load(path) for path in (state_path, background_path(calibration_path)) if path.exists())
        self._stored = next((each for each in stored if each.fingerprint == calibration.view_fingerprint), None)
        self._detector = KnockDetector(calibration, self._stored)
        self._state_path = state_path
        self.storage_problem: str | None = None  # a full disk must not hide a knock; each call tries again

    @property
    def has_background(self) -> bool:
        return self._detector.background is not None

    def check(self, frame: Array, outlines_px: Sequence[Array], time_s: float) -> Mounting:
        """Run `KnockDetector.check`, and store the background if it has changed."""
        mounting = self._detector.check(frame, outlines_px, time_s)
        background = self._detector.background
        if background is not None and background is not self._stored:
            try:
                background.save(self._state_path)
                self._stored, self.storage_problem = background, None
            except (OSError, InputError) as error:
                self.storage_problem = f"the camera's background could not be stored: {error}"
        return mounting


def _fit_similarity(centres_px: Array, shifts_px: Array, inlier_px: float) -> tuple[Array, Array]:
    """Fit a shift, turn and scale to the landmarks' shifts by RANSAC.

    Returns the fitted move at every centre, (n, 2), and the inlier mask, (n,); zeros if too few landmarks agree.
    """
    found = ~np.isnan(shifts_px[:, 0])
    if found.sum() >= MIN_LANDMARKS:
        # A camera that turns moves the edges of its view somewhat more than the middle.
        tolerance_px = inlier_px + 0.15 * float(np.median(np.hypot(*shifts_px[found].T)))
        places = (centres_px + shifts_px)[found]
        matrix, _ = cv2.estimateAffinePartial2D(centres_px[found], places, ransacReprojThreshold=tolerance_px)
        if matrix is not None:
            moves_px = centres_px @ matrix[:, :2].T + matrix[:, 2] - centres_px
            inliers = np.hypot(*(shifts_px - moves_px).T) < tolerance_px
            if inliers.sum() > found.sum() / 3:
                return moves_px, inliers
    return np.zeros_like(centres_px), np.zeros(len(centres_px), bool)
