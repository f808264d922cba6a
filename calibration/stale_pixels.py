"""Keeps pixels with the frame that they were clicked on. After a knock, old pixels would give the old calibration."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.calibration.knock.background import Background, background_path
from platevision.calibration.knock.detector import KnockDetector
from platevision.calibration.table.blunders import MAX_BLUNDER_SHARE
from platevision.calibration.table.result import recorded_points
from platevision.calibration.table.survey import Survey
from platevision.core.arrays import Array
from platevision.core.errors import InputError


def frame_fingerprint(frame: Array) -> str:
    """A hash of a frame's pixels, whatever its file is called. The word in front keeps it text in Excel."""
    return f"frame-{hashlib.sha256(frame.tobytes()).hexdigest()[:12]}"


def require_fresh_pixels(survey: Survey, frame: Array, replaced: Path) -> None:
    """Refuse pixels that belong to another frame. `replaced` is where the calibration is about to be written.

    A survey that does not name its frame is judged by the calibration there, and by that one's background.
    """
    if survey.clicked_on not in ("", frame_fingerprint(frame)):
        raise InputError(
            f"{survey.source}: its pixels were clicked on another frame; give that one as --image, "
            "or click the points on this one with `platevision calibrate pick`"
        )
    try:
        before, background = Calibration.load(replaced), Background.load(background_path(replaced))
        mounting = KnockDetector(before, background).check(frame, [], 0.0)
    except (InputError, FileNotFoundError):  # there is nothing to compare with
        return
    reused = _reused(survey, before)
    if not mounting.trusted and np.mean(reused) > MAX_BLUNDER_SHARE:
        raise InputError(
            f"{survey.source}: the view has moved since {replaced} was made, but {sum(reused)} points still have the "
            "pixels that they had then; click them again on the new frame with `platevision calibrate pick`"
        )


def with_inherited_view(calibration: Calibration, survey: Survey, replaced: Path) -> Calibration:
    """Tie a calibration to the view of the one that it replaces, if it is made from that one's pixels.

    The service then keeps its background. Learning a new one would clear the alarm for a knock that is not mended.
    """
    try:
        before = Calibration.load(replaced)
    except (InputError, FileNotFoundError):
        return calibration
    if np.mean(_reused(survey, before)) <= MAX_BLUNDER_SHARE:
        return calibration
    inputs = {"same_view_as": before.view_fingerprint, **calibration.metadata["inputs"]}
    return replace(calibration, metadata=calibration.metadata | {"inputs": inputs})


def _reused(survey: Survey, before: Calibration) -> list[bool]:
    """For each point, whether that calibration was made from its very pixel."""
    old_pixels = {tuple(row.split(", ")[:2]) for row in recorded_points(before)}
    return [tuple(row.split(", ")[:2]) in old_pixels for row in survey.rows()]
