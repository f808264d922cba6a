"""The simulated plates' sides, the sizing profile, and the allowances that an order needs."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from platevision.core.outlines import STATIONS
from platevision.core.pieces import Piece, Slab
from platevision.core.profiles import ThicknessProfile
from platevision.simulator.orders import ordered_size_mm, with_width_ratio
from platevision.simulator.plates import TruePlates
from platevision.simulator.rolling import EXAMPLE_LIMITS, NO_PROFILE, RollingMill

MILL = RollingMill(has_sizing=True)
MIXED = replace(MILL, straight_share=0.3, cross_share=0.2, has_full_orders=True)
SLAB = Slab(230, 1900, 2800, 23, 1.5, 6.667)
PIECE = Piece("P", SLAB, {**MILL.table(SLAB), "sizing": NO_PROFILE})
RAISED = PIECE.with_profile("sizing", ThicknessProfile(140, 500, 2, 0))


def roll(piece, mill=MILL):
    return mill.roll(piece, np.random.default_rng(1))


def barrel_mm(piece=PIECE, mill=MILL):
    widths_mm = mill.roll_plates(piece, 20, np.random.default_rng(1)).widths_mm.mean(axis=0)
    return widths_mm[50] - widths_mm[[2, -3]].mean()


def test_much_broadsiding_leaves_a_barrel_and_little_a_spool():
    little, some, much = (barrel_mm(replace(PIECE, slab=with_width_ratio(SLAB, ratio))) for ratio in (1.1, 1.35, 1.6))
    assert -35 < little < -10 and 0 < some < 20 < much < 45


def test_hard_or_cold_steel_and_a_drift_change_the_barrel():
    for piece in (replace(PIECE, grade="X70"), replace(PIECE, temperature_c=1120)):
        assert barrel_mm(piece) > 1.05 * barrel_mm()
    assert barrel_mm(mill=replace(MILL, barrel_drift=0.8)) < 0.8 * barrel_mm()


def test_the_sizing_profile_gives_most_of_the_width_that_constant_volume_expects():
    expected_mm = 2 * SLAB.plate_width_mm / SLAB.thickness_mm
    effect_mm = barrel_mm() - barrel_mm(RAISED)
    assert 0.6 < effect_mm / expected_mm < 1
    backwards = replace(MILL, sizing_response_drift=-1)
    assert barrel_mm() - barrel_mm(RAISED, backwards) == pytest.approx(-effect_mm, rel=0.05)


def test_each_profile_also_changes_the_other_shape_a_little():
    ears_mm = roll(RAISED).finished.head_mm - roll(PIECE).finished.head_mm
    assert 2 < ears_mm[0] - ears_mm[50] < 20
    taller = PIECE.with_profile("broadsiding", replace(PIECE.broadsiding, height_mm=PIECE.broadsiding.height_mm + 3))
    assert 1 < barrel_mm(taller) - barrel_mm() < 8


def test_a_mill_without_sizing_rolls_the_same_ends_and_no_widths():
    plain = roll(replace(PIECE, profiles={"broadsiding": PIECE.broadsiding}), RollingMill())
    assert np.array_equal(plain.finished.head_mm, roll(PIECE).finished.head_mm)
    assert plain.widths_mm is None and plain.mid_widths_mm is None


def test_the_passes_show_the_widths_of_the_rolled_piece_and_finishing_flares_its_ends():
    rolled, passes = MILL.roll_in_passes(PIECE, np.random.default_rng(1))
    assert np.array_equal(passes["roughing"][-1].widths_mm, rolled.mid_widths_mm)
    assert np.array_equal(passes["finishing"][-1].widths_mm, roll(PIECE).widths_mm)
    assert passes["roughing"][0].widths_mm is None
    gained_mm = rolled.widths_mm - rolled.mid_widths_mm
    assert 0 < gained_mm[50] < gained_mm[0] < 20
    assert abs(passes["finishing"][-1].camber_mm) > 4 * abs(passes["roughing"][-1].camber_mm) > 0


def test_like_plates_scatter_about_the_plan_and_lose_what_is_expected():
    plates = MILL.roll_plates(RAISED, 400, np.random.default_rng(0))
    widths_mm, areas = plates.widths_mm.mean(axis=1), plates.area_mm2 / (SLAB.plate_width_mm * SLAB.plate_length_mm)
    assert (widths_mm.mean(), widths_mm.std()) == pytest.approx((SLAB.plate_width_mm, 4), abs=0.7)
    assert (areas.mean(), areas.std()) == pytest.approx((1, 0.004), abs=0.0007)
    crop_mm2, side_loss_mm2 = MILL.expected_losses_mm2(RAISED)
    assert plates.side_loss_mm2.mean() == pytest.approx(side_loss_mm2, rel=0.08)
    assert np.median(plates.crop_mm2) == pytest.approx(crop_mm2, rel=0.12)  # the mean has the askew ones in it


@pytest.mark.parametrize(("width_ratio", "sign"), [(1.1, -1), (1.6, 1)])
def test_the_best_profiles_are_allowed_and_beat_a_table_that_beats_no_profile(width_ratio, sign):
    slab = with_width_ratio(SLAB, width_ratio)
    piece = Piece("P", slab, MILL.table(slab))
    best = MILL.best_profiles(piece, EXAMPLE_LIMITS)
    for name, limits in EXAMPLE_LIMITS.items():
        assert not limits.violations(best[name], piece.profiles[name], slab.span_mm(name))
    assert sign * best["sizing"].height_mm > 1
    least, table, flat = (
        MILL.expected_losses_mm2(piece, each) for each in (best, None, {**piece.profiles, "sizing": NO_PROFILE})
    )
    assert least[0] < table[0] and least[1] < 0.8 * table[1] and table[1] < flat[1]


def test_a_history_varies_both_profiles_within_their_limits():
    history = MILL.history(40, np.random.default_rng(0))
    assert len({piece.profiles["sizing"].height_mm for piece in history}) > 25
    for piece, (name, limits) in itertools.product(history, EXAMPLE_LIMITS.items()):
        assert not limits.violations(piece.profiles[name], MILL.table(piece.slab)[name], piece.slab.span_mm(name))


@pytest.mark.parametrize(
    ("camber_mm", "neck_mm", "length_mm", "lost_mm"), [(0, 0, 9000, 0), (-20, 0, 10_000, 20), (20, 0, 5000, 5),
                                                      (0, 30, 10_000, 30), (0, 30, 9700, 0)]
)  # fmt: skip
def test_an_order_loses_the_camber_and_the_necks_that_it_spans(camber_mm, neck_mm, length_mm, lost_mm):
    widths_mm = np.full(STATIONS, 2000.0)
    widths_mm[[0, -1]] -= neck_mm
    plate = TruePlates(np.zeros((2, 101)), widths_mm, np.array(10_000.0), np.array(camber_mm), 25.0)
    expected_mm = 0.988 * (10_000 - length_mm), 0.988 * (2000 - lost_mm) - 50 - 1900
    assert plate.margins_mm(1900, 0.988 * length_mm) == pytest.approx(expected_mm, abs=0.01)


@pytest.mark.parametrize("route", ["broadsided", "straight", "cross"])
def test_less_allowance_takes_a_lighter_slab_and_misses_more_orders(route):
    piece = next(piece for piece in MIXED.schedule(np.random.default_rng(0), "S") if piece.route == route)
    width_mm, lengths_mm = ordered_size_mm(piece.slab, piece.trim_mm, route)
    lean = MIXED.for_order(piece, (width_mm, sum(lengths_mm)), (5, 50))
    assert lean.route == route and lean.slab.volume_ratio == pytest.approx(1, abs=1e-3)
    assert 0.988 * lean.slab.plate_width_mm == pytest.approx(width_mm + 2 * piece.trim_mm + 5)
    assert 0.9 < lean.slab.volume_mm3 / piece.slab.volume_mm3 < 0.98
    usual_mm, lean_mm = (
        np.array(MIXED.roll_plates(each, 100, np.random.default_rng(0)).margins_mm(width_mm, sum(lengths_mm)))
        for each in (piece, lean)
    )
    assert ((usual_mm < 0).mean(axis=1) < 0.05).all() and ((lean_mm < 0).mean(axis=1) > 0.15).all()
