"""What a mill rolls beyond broadsided slabs on the default trim, and how the line checks the service's ends."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from platevision.core.contours import LANE_POSITIONS, from_shear_line
from platevision.core.pieces import Piece, Slab
from platevision.core.profiles import ThicknessProfile
from platevision.simulator import deformation
from platevision.simulator.audit import EndAudit
from platevision.simulator.level2 import slab_order
from platevision.simulator.orders import ordered_size_mm
from platevision.simulator.rolling import RollingMill
from tests.links.mill_side import MEASUREMENT

MIXED = RollingMill(straight_share=0.3, cross_share=0.2, off_width_share=0.25, has_full_orders=True)
ORDERS = list(itertools.islice(MIXED.schedule(np.random.default_rng(0), "S"), 400))
PROFILE = ThicknessProfile(130, 450, 4, 1)
PIECE = Piece("P", Slab(230, 1900, 2800, 23, 1.35, 7.407), {"broadsiding": PROFILE})


def roll(piece, mill=MIXED, seed=1):
    return mill.roll(piece, np.random.default_rng(seed))


def test_the_schedule_has_its_shares_of_each_route_and_by_default_none():
    shares = {route: count / len(ORDERS) for route, count in Counter(piece.route for piece in ORDERS).items()}
    assert shares == pytest.approx({"broadsided": 0.5, "straight": 0.3, "cross": 0.2}, abs=0.06)
    for piece in ORDERS:
        assert piece.slab.volume_ratio == pytest.approx(1, rel=1e-3)
        assert piece.broadsiding.as_array().any() == (piece.route == "broadsided")
    for piece in itertools.islice(RollingMill().schedule(np.random.default_rng(0), "S"), 50):
        assert (piece.route, piece.stated_route, piece.trim_mm) == ("broadsided", None, None)


@pytest.mark.parametrize(("route", "turns_deg"), [("broadsided", [0, 90, 0]), ("straight", [0]), ("cross", [90])])
def test_each_route_is_rolled_pass_by_pass_to_its_plate(route, turns_deg):
    piece = next(piece for piece in ORDERS if piece.route == route)
    rolled, by_stand = MIXED.roll_in_passes(piece, np.random.default_rng(1))
    passes, slab = [*by_stand["roughing"], *by_stand["finishing"]], piece.slab
    assert [turn for turn, _ in itertools.groupby(each.turned_deg for each in passes)] == turns_deg
    assert all(before.thickness_mm > after.thickness_mm for before, after in itertools.pairwise(passes))
    sizes_mm = passes[-1].thickness_mm, passes[-1].width_mm, passes[-1].length_mm
    assert sizes_mm == pytest.approx((slab.target_thickness_mm, slab.plate_width_mm, slab.plate_length_mm), rel=1e-3)
    assert np.array_equal(by_stand["roughing"][-1].ends.tail_mm, rolled.intermediate.tail_mm)
    assert np.array_equal(passes[-1].ends.head_mm, roll(piece).finished.head_mm)
    profiled = roll(piece.with_profile("broadsiding", PROFILE))
    assert np.array_equal(profiled.finished.head_mm, rolled.finished.head_mm) == (route != "broadsided")
    if route == "broadsided":
        last_turned = [each for each in passes if each.turned_deg][-1]
        assert last_turned.thickness_mm == pytest.approx(piece.broadsiding_thickness_mm, abs=0.051)
    else:
        assert slab.plate_width_mm / (slab.length_mm if route == "cross" else slab.width_mm) == pytest.approx(
            1.01, 1e-3
        )


def test_an_order_reaches_the_service_whole():
    assert len({piece.trim_mm for piece in ORDERS}) > 3
    piece = next(piece for piece in ORDERS if piece.route == "broadsided")
    width_mm, lengths_mm = ordered_size_mm(piece.slab, piece.trim_mm)
    assert width_mm < piece.slab.plate_width_mm - 2 * piece.trim_mm and sum(lengths_mm) < piece.slab.plate_length_mm
    order = slab_order(piece, ordered_width_mm=width_mm).order
    for name in ("grade", "temperature_c", "route", "trim_mm", "broadsiding_thickness_mm"):
        assert getattr(order, name) == getattr(piece, name)
    assert (order.ordered_width_mm, order.ordered_length_mm) == (width_mm, None)
    assert [slab_order(replace(piece, trim_mm=trim_mm)).order.trim_mm for trim_mm in (0.0, None)] == [0, None]


def test_a_wider_trim_puts_the_lanes_further_in_on_the_same_steel():
    usual_mm, trimmed_mm = (roll(replace(PIECE, trim_mm=trim_mm)).finished.head_mm for trim_mm in (None, 100.0))
    places = LANE_POSITIONS * (2565 - 200) / (2565 - 50)
    assert trimmed_mm == pytest.approx(from_shear_line(np.interp(places, LANE_POSITIONS, usual_mm)), abs=0.5)
    assert np.abs(trimmed_mm - usual_mm).max() > 5


@pytest.mark.parametrize(
    ("addition", "side_mm", "centre_mm"), [("centre_dip", 4, -1), ("added_at_ends", 5, 0), ("unused", 4, 0)]
)
def test_the_stand_gives_the_addition_its_own_meaning(addition, side_mm, centre_mm):
    travel_mm = deformation.cylinder_travel_mm(PROFILE.as_array(), 2600, addition)
    assert (travel_mm[0], travel_mm[deformation.STRIPS // 2]) == pytest.approx((side_mm, centre_mm), abs=0.02)
    without = PIECE.with_profile("broadsiding", replace(PROFILE, addition_mm=0))
    heads_mm = [roll(piece, RollingMill(addition=addition)).finished.head_mm for piece in (PIECE, without)]
    assert np.array_equal(*heads_mm) == (addition == "unused")


def test_some_broadsided_plates_come_out_about_50_mm_off_their_width():
    rng = np.random.default_rng(0)
    true = [MIXED.with_true_width(piece, rng) for piece in ORDERS]
    misses_mm = np.array(
        [it.slab.plate_width_mm - piece.slab.plate_width_mm for it, piece in zip(true, ORDERS, strict=True)]
    )
    assert not misses_mm[[piece.route != "broadsided" for piece in ORDERS]].any()
    assert 30 < np.count_nonzero(misses_mm) < 70 and misses_mm.min() < 0 < misses_mm.max()
    assert np.abs(misses_mm[misses_mm != 0]) == pytest.approx(53, abs=5.01)


@pytest.mark.parametrize(
    ("piece_id", "stand", "mistake"),
    [
        ("A", "roughing", ""),
        ("B", "roughing", "the roughing head of B is really that of A after roughing"),
        ("A", "finishing", "the finishing head of A is really that of A after roughing"),
        ("B", "finishing", "the finishing head of B was published, but no camera had seen it"),
    ],
)
def test_the_audit_tells_the_ends_of_like_slabs_apart(piece_id, stand, mistake):
    first, second, audit = roll(PIECE), roll(PIECE, seed=2), EndAudit()
    audit.note("A", "roughing", first.intermediate)
    audit.note("B", "roughing", second.intermediate)
    audit.note("A", "finishing", first.finished)
    seen_mm = np.random.default_rng(0).normal(first.intermediate.head_mm, 0.3).tolist()
    claim = {"piece_id": piece_id, "stand": stand, "end": "head", "contour_mm": seen_mm}
    assert audit.mistake(MEASUREMENT.model_copy(update=claim)) == mistake
