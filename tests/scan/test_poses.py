"""The joint fit of the keyframes' poses, on exact points."""

import numpy as np
import pytest

from platevision.edge.scan.poses import JointFit, Points

WIDTH_MM, LENGTH_MM, VIEW_MM = 2400.0, 12_000.0, 4000.0


def seen(points_mm, labels):
    """As the plate's points show in keyframes a metre apart. The first and the last show only 600 mm of it."""
    rows = []
    for frame, start_mm in enumerate(np.linspace(600 - VIEW_MM, LENGTH_MM - 600, 16)):
        in_view = (start_mm <= points_mm.real) & (points_mm.real <= start_mm + VIEW_MM)
        count = np.count_nonzero(in_view)
        rows.append((np.full(count, frame), labels[in_view], points_mm[in_view] - start_mm, np.full(count, 0.3)))
    return Points(*map(np.concatenate, zip(*rows, strict=True)))


def test_false_points_in_one_keyframe_bend_no_side():
    x_mm, marks_mm = np.arange(0, LENGTH_MM, 20), np.arange(250, LENGTH_MM, 250)
    sides = seen(np.r_[x_mm, x_mm + 1j * WIDTH_MM], np.repeat([0, 1], len(x_mm)))
    sides.points_mm[np.flatnonzero((sides.frames == 0) & (sides.labels == 1))[-6:]] -= 2000j
    fit = JointFit(seen(marks_mm + 0.5j * WIDTH_MM, np.arange(len(marks_mm))), sides, WIDTH_MM, 0.0)
    assert np.diff(fit.sides_mm, axis=0) == pytest.approx(WIDTH_MM, abs=0.1)
    assert np.abs(fit.yaws_rad).max() < 1e-4
