"""What follows from an outline, against shapes whose answers are known."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from platevision import InputError
from platevision.core.cuts import plan_cuts
from platevision.core.outlines import describe

UNCERTAINTIES_MM = (5.0, 0.5, 1.0)


def plate(length_mm=20_000.0, width_mm=2500.0, camber_mm=0.0, tongue_mm=0.0, barrel_mm=0.0):
    """Its outline and its shape. The sides are so long between the corners; a negative tongue is a fishtail."""
    shares, lanes = np.linspace(0, 1, 501), np.linspace(-1, 1, 101)[1:-1]
    bow = 4 * shares * (1 - shares)
    right, left = (
        length_mm * shares + 1j * (camber_mm * bow + sign * (width_mm + barrel_mm * bow) / 2) for sign in (-1, 1)
    )
    end = tongue_mm * (1 - lanes**2) + 0.5j * width_mm * lanes
    outline_mm = np.r_[right, length_mm + end, left[::-1], -end]
    return outline_mm, describe(outline_mm, right[::5], left[::5], 25.0, UNCERTAINTIES_MM)


def test_a_rectangle_loses_only_its_trim():
    _, shape = plate()
    assert (shape.length_mm, shape.width_mm, shape.camber_mm, shape.side_loss_mm2) == (20_000, 2500, 0, 0)
    assert shape.yield_share == pytest.approx(2450 / 2500, abs=1e-4)
    cold = shape.cooled(1.2)
    assert (cold.length_mm, cold.width_mm, cold.trim_mm) == pytest.approx((19_760, 2470, 25))
    assert cold.area_mm2 == pytest.approx(19_760 * 2470)
    assert cold.length_uncertainty_mm == pytest.approx(np.hypot(4.94, 20), abs=0.01)


@pytest.mark.parametrize("camber_mm", [-40.0, 25.0])
def test_camber_narrows_the_widest_strip_by_as_much(camber_mm):
    _, shape = plate(camber_mm=camber_mm)
    assert shape.camber_mm == camber_mm
    assert shape.side_loss_mm2 == pytest.approx(abs(camber_mm) * 20_000, rel=0.001)
    assert shape.rectangle_width_mm == pytest.approx(2500 - abs(camber_mm), abs=1)


def test_a_barrel_is_side_loss_and_a_fishtail_shortens_the_rectangle():
    _, shape = plate(barrel_mm=30, tongue_mm=-300)
    assert shape.side_loss_mm2 == pytest.approx(2 / 3 * 30 * 20_000, rel=0.001)
    assert shape.rectangle_length_mm == pytest.approx(19_400, abs=1)


@pytest.mark.parametrize(
    ("width_mm", "lengths_mm", "fit", "margins_mm"),
    [
        (2400, [12_000, 7000], "fits", (1000, 50)),
        (2400, [19_990], "marginal", (10, 50)),
        (2400, [20_300], "short", (-300, 50)),
        (2470, [19_000], "short", (1000, -20)),
    ],
)
def test_the_margins_blame_the_size_that_is_lacking(width_mm, lengths_mm, fit, margins_mm):
    cuts = plan_cuts(*plate(), 0, width_mm, lengths_mm)
    assert cuts.fit == fit
    assert (cuts.length_margin_mm, cuts.width_margin_mm) == pytest.approx(margins_mm, abs=0.5)
    assert -np.diff([cuts.head_mm, *cuts.dividing_mm, cuts.tail_mm]) == pytest.approx(lengths_mm, abs=0.2)
    assert (cuts.head_mm + cuts.tail_mm) / 2 == pytest.approx(10_000, abs=1)


def test_a_short_order_goes_where_the_plate_is_wide_enough():
    cuts = plan_cuts(*plate(barrel_mm=-60), 0, 2405, [4000])
    assert cuts.fit == "fits" and abs((cuts.head_mm + cuts.tail_mm) / 2 - 10_000) > 7000


def test_a_narrow_order_reaches_into_the_tongues():
    assert plan_cuts(*plate(tongue_mm=900), 0, 600, [21_500]).length_margin_mm == pytest.approx(178, abs=5)


def test_the_cuts_follow_a_plate_that_lies_at_an_angle():
    outline_mm, shape = plate()
    cuts = plan_cuts(10_000 + (outline_mm - 10_000) * np.exp(0.004j), shape, 0, 2440, [19_000])
    assert cuts.fit == "fits" and cuts.angle_deg == pytest.approx(np.degrees(0.004), abs=0.003)


@settings(max_examples=25)
@given(
    length_mm=st.floats(3000, 45_000),
    camber_mm=st.floats(-80, 80),
    tongue_mm=st.floats(-400, 600),
    barrel_mm=st.floats(-40, 80),
    spare_mm=st.tuples(st.floats(0, 200), st.floats(0, 1500)),
)
def test_an_order_that_fits_lies_inside_the_outline_with_its_trim(length_mm, camber_mm, tongue_mm, barrel_mm, spare_mm):
    outline_mm, shape = plate(length_mm, 2500.0, camber_mm, tongue_mm, barrel_mm)
    assert 0 < shape.rectangle_length_mm * shape.rectangle_width_mm <= shape.area_mm2 * 1.001
    cuts = plan_cuts(outline_mm, shape, 1.2, 2420 - spare_mm[0], [0.988 * length_mm - spare_mm[1]])
    ((corners_mm),) = cuts.ordered_plates_mm(1.2)
    trimmed_mm = corners_mm + 25j / 0.988 * np.array([-1, 1, 1, -1])
    edge_mm = np.linspace(trimmed_mm, np.roll(trimmed_mm, 1), 41).ravel()
    polygon = np.c_[outline_mm.real, outline_mm.imag].astype(np.float32)
    inside_mm = min(cv2.pointPolygonTest(polygon, (each.real, each.imag), True) for each in edge_mm.tolist())
    assert inside_mm > -0.5 if cuts.fit == "fits" else inside_mm < 0 or cuts.fit == "marginal"


def test_an_order_in_metres_is_refused():
    with pytest.raises(InputError, match="is it in mm"):
        plan_cuts(*plate(), 1.2, 2.4, [19.0])
