import numpy as np
import pytest

from platevision.core.contours import irregular_area_mm2, symmetric, symmetry_ratio
from platevision.core.profiles import ThicknessProfile
from platevision.simulator.rolling import EXAMPLE_LIMITS, RollingMill

MILL = RollingMill()


@pytest.fixture(scope="module")
def history():
    return MILL.history(300, np.random.default_rng(0))


def test_pieces_keep_their_volume_and_limits_and_fit_a_camera(history):
    for piece in history:
        slab = piece.slab
        plate_mm3 = slab.target_thickness_mm * slab.plate_width_mm * slab.plate_length_mm
        assert plate_mm3 == pytest.approx(slab.thickness_mm * slab.width_mm * slab.length_mm, rel=1e-3)
        assert not EXAMPLE_LIMITS.violations(piece.broadsiding, MILL.table_settings(slab), slab.plate_width_mm)
        assert piece.simulated
        assert 1700 < slab.plate_width_mm < 3600
        for contour_mm in (piece.finished.head_mm, piece.finished.tail_mm, piece.intermediate.head_mm):
            assert contour_mm.min() == 0
            assert contour_mm.max() < 900


def test_a_few_pieces_are_lopsided(history):
    ratios = symmetry_ratio(np.array([piece.finished.head_mm for piece in history]))
    assert 0 < np.mean(np.abs(ratios - 1) > 0.25) < 0.1


def test_extra_thickness_comes_out_as_length_by_constant_volume(history):
    piece = history[0]
    flat, raised = (
        MILL.roll(
            piece.with_profile("broadsiding", ThicknessProfile(400, 250, height_mm, 0)), np.random.default_rng(1)
        ).finished.head_mm
        for height_mm in (0, 1)
    )
    gained_mm = (raised - flat)[0] - (raised - flat)[50]
    ideal_mm = piece.slab.plate_length_mm / (2 * piece.slab.thickness_mm / piece.slab.width_ratio)
    assert 0.8 * ideal_mm < gained_mm < ideal_mm


def test_expected_area_is_the_mean_of_many_rollings(history):
    piece, rng = history[1].with_profile("broadsiding", ThicknessProfile(100, 420, 2, 0.4)), np.random.default_rng(2)
    ends = [MILL.roll(piece, rng).finished for _ in range(200)]
    areas_mm2 = irregular_area_mm2(
        symmetric(np.array([[e.head_mm, e.tail_mm] for e in ends])), piece.slab.plate_width_mm
    )
    assert areas_mm2.sum(axis=1).mean() == pytest.approx(
        MILL.expected_area_mm2(piece.slab, piece.broadsiding), rel=0.03
    )


def test_no_tried_settings_beat_the_least_area_and_drift_moves_it(history):
    for piece in history[:5]:
        least_mm2 = MILL.least_area_mm2(piece.slab, EXAMPLE_LIMITS)
        assert least_mm2 <= MILL.expected_area_mm2(piece.slab, piece.broadsiding)
        assert RollingMill(tongue_drift=1.5).least_area_mm2(piece.slab, EXAMPLE_LIMITS) > least_mm2
