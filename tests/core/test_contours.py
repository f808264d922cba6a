import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from platevision.core import contours
from platevision.core.profiles import ThicknessProfile

CONTOURS = arrays(float, 101, elements=st.floats(0, 900)).map(contours.from_shear_line)


@given(CONTOURS)
def test_the_symmetric_contour_is_its_own_mirror_and_touches_the_shear_line(contour_mm):
    symmetric_mm = contours.symmetric(contour_mm)
    assert symmetric_mm.min() == 0
    np.testing.assert_allclose(symmetric_mm, symmetric_mm[::-1], atol=1e-9)
    assert contours.irregular_area_mm2(symmetric_mm, 2000) <= contours.irregular_area_mm2(contour_mm, 2000) + 1e-6


@given(CONTOURS)
def test_mirroring_inverts_the_symmetry_ratio(contour_mm):
    lifted_mm = contour_mm + 1
    assert contours.symmetry_ratio(lifted_mm) * contours.symmetry_ratio(lifted_mm[::-1]) == pytest.approx(1)


def test_a_wedge_has_the_area_and_ratio_of_its_triangle():
    wedge_mm = np.linspace(0, 100, 101)
    assert contours.irregular_area_mm2(wedge_mm, 2050) == pytest.approx(2000 * 100 / 2)
    assert contours.symmetry_ratio(wedge_mm) == pytest.approx(3)
    assert contours.symmetry_ratio(wedge_mm / 100) == 1


@pytest.mark.parametrize(("plateau_mm", "centre_mm"), [(100, 1), (1200, 4)])
def test_ramps_that_are_too_long_for_the_plate_meet_at_its_centre(plateau_mm, centre_mm):
    positions_mm, extras_mm = np.transpose(ThicknessProfile(plateau_mm, 1200, 4, 0.5).curve(2000))
    assert (np.diff(positions_mm) >= 0).all() and extras_mm[2:5] == pytest.approx([centre_mm] * 3)
