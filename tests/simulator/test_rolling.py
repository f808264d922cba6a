import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from platevision.core.contours import irregular_area_mm2
from platevision.core.pieces import Piece, Slab
from platevision.core.profiles import ThicknessProfile
from platevision.simulator import deformation
from platevision.simulator.deformation import STRIP_POSITIONS, STRIPS, Steel, Stock
from platevision.simulator.orders import COMMONEST_GRADE, GRADES, USUAL_TEMPERATURE_C
from platevision.simulator.passes import lengthwise_passes, roughing
from platevision.simulator.rolling import BROADSIDING_LIMITS, RollingMill

MILL = RollingMill()
FLAT, RAISED = ThicknessProfile(130, 450, 0, 0), ThicknessProfile(130, 450, 4, 0)
PIECE = Piece("P", Slab(230, 1900, 2800, 23, 1.35, 7.407), {"broadsiding": FLAT})
MIDDLE = STRIPS // 2


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    return [MILL.order(rng, str(number)) for number in range(20)]


@pytest.fixture(scope="module")
def flat_rollings():
    return rollings(FLAT, 300)


def rollings(profile, count):
    piece = PIECE.with_profile("broadsiding", profile)
    return [MILL.roll(piece, np.random.default_rng(seed)).finished for seed in range(count)]


def cut(length_mm=2800):
    return Stock.cut(230, 1900, np.full((2, STRIPS), length_mm / 2))


def head_mm(profile, piece=PIECE, mill=MILL, seed=1):
    return mill.roll(piece.with_profile("broadsiding", profile), np.random.default_rng(seed)).finished.head_mm


def tongue_mm(contour_mm):
    return contour_mm[50] - (contour_mm[0] + contour_mm[-1]) / 2


def effect_mm(piece=PIECE, mill=MILL):
    return tongue_mm(head_mm(FLAT, piece, mill) - head_mm(RAISED, piece, mill))


def test_every_pass_keeps_the_volume_and_the_last_gives_the_ordered_plate():
    roughed = list(roughing(cut(), 1.35, 60, Steel(), RAISED.as_array()))
    passes = [*roughed, *lengthwise_passes(roughed[-1], 23, Steel())]
    assert len(passes) > 10
    for before, stock in itertools.pairwise([cut(), *passes]):
        assert stock.gauge_mm < before.gauge_mm
        assert (stock.thickness_mm * stock.width_mm * stock.length_mm).sum() == pytest.approx(230 * 1900 * 2800)
    plate = passes[-1]
    assert roughed[-1].thickness_mm == pytest.approx(60, abs=0.01)
    assert plate.thickness_mm == pytest.approx(23, abs=0.01)
    assert plate.width_mm.sum(axis=-1) == pytest.approx(PIECE.slab.plate_width_mm, rel=0.02)
    assert 2 * plate.length_mm.mean() == pytest.approx(PIECE.slab.plate_length_mm, rel=0.02)


def test_a_lengthwise_pass_spreads_by_the_law_and_leaves_a_tongue():
    stock = deformation.lengthwise_pass(cut(), 200, Steel())
    share = np.log(stock.width_mm.sum(axis=-1) / 1900) / np.log(230 / 200)
    assert share == pytest.approx(0.0221, rel=0.02)  # Beese's formula, worked out for this pass
    assert (np.diff(stock.length_mm[:, :MIDDLE]) > 0).all()


def test_spread_grows_with_draft_and_thickness_and_falls_with_width():
    spread = deformation.spread_coefficient
    assert spread(200, 2400, 20) < spread(200, 2000, 20) < min(spread(200, 2000, 30), spread(240, 2000, 20))


def test_a_broadsiding_pass_widens_and_leaves_ears():
    stock = deformation.broadsiding_pass(cut(), 200, Steel())
    assert stock.width_mm.sum(axis=-1) == pytest.approx(1900 * 230 / 200, rel=0.01)
    assert (stock.length_mm[:, [0, -1]] > stock.length_mm[:, [MIDDLE]] + 1).all()


def test_the_profile_becomes_length_only_as_it_is_flattened_and_less_so_far_from_the_ends():
    def gained(length_mm):
        """The side strips' extra length as a share of the middle's, after broadsiding and after each later pass."""
        lengths_mm = []
        for profile in (RAISED, FLAT):
            stock = deformation.broadsiding_pass(cut(length_mm), 200, Steel(lengthwise_spread=0), profile.as_array())
            passes = [stock, *lengthwise_passes(stock, 60, Steel(lengthwise_spread=0))]
            lengths_mm.append(np.array([each.length_mm[0] for each in passes]))
        ratios = lengths_mm[0] / lengths_mm[1]
        return ratios[:, 0] / ratios[:, MIDDLE] - 1

    short, long = gained(2800), gained(28_000)
    assert short[0] < 0.001 < short[1] < short[2] < short[-1] < 4 / 200
    assert 0 < long[-1] < short[-1] / 3


def test_the_profile_gives_most_of_the_length_that_constant_volume_expects(orders):
    for piece in orders:
        slab = piece.slab
        expected_mm = RAISED.height_mm * slab.plate_length_mm / (2 * slab.thickness_mm / slab.width_ratio)
        assert 0.6 < effect_mm(piece) / expected_mm < 1


def test_the_cylinders_trail_a_gentle_ramp_by_their_lag_and_a_steep_one_by_their_rate():
    span_mm = 2600
    gentle, steep = ThicknessProfile(100, 700, 4, 0), ThicknessProfile(100, 100, 8, 0)
    travel_mm = deformation.cylinder_travel_mm(np.array([gentle.as_array(), steep.as_array()]), span_mm)
    late_mm = deformation.CYLINDER_LAG_S * deformation.BROADSIDING_SPEED_MM_S
    sent_mm = np.interp((STRIP_POSITIONS + 1) * span_mm / 2 - late_mm, *np.transpose(gentle.curve(span_mm)))
    on_ramps = [5, 8, 12, -13, -9, -6]
    assert travel_mm[0, on_ramps] == pytest.approx(sent_mm[on_ramps], abs=0.001)
    assert travel_mm[0, 8] > travel_mm[0, -9] + 0.05
    rates_mm_s = np.diff(travel_mm[1]) / (span_mm / STRIPS) * deformation.BROADSIDING_SPEED_MM_S
    assert np.abs(rates_mm_s).max() == pytest.approx(deformation.CYLINDER_RATE_MM_S)


def test_the_stand_swallows_more_of_the_profile_on_harder_steel():
    soft_mm, hard_mm = (
        deformation.broadsiding_pass(cut(), 200, Steel(stress), RAISED.as_array()).thickness_mm[0, 0] - 200
        for stress in (0.8, 1.3)
    )
    assert 0.8 * 4 < hard_mm < soft_mm < 0.95 * 4


def test_too_tall_a_profile_turns_the_tongue_into_a_fishtail():
    assert tongue_mm(head_mm(FLAT)) > 100
    assert tongue_mm(head_mm(ThicknessProfile(130, 450, 9, 1))) < -100


def test_drift_scales_the_tongue_and_the_effect_whose_sign_may_be_wrong():
    assert 0.6 < tongue_mm(head_mm(FLAT, mill=RollingMill(0.8))) / tongue_mm(head_mm(FLAT)) < 0.85
    for drift in (0.5, 0, -1):
        assert effect_mm(mill=RollingMill(1, drift)) / effect_mm() == pytest.approx(drift, abs=0.05)


def test_like_slabs_scatter_by_8_per_cent(flat_rollings):
    tongues_mm = [tongue_mm(ends.head_mm) for ends in flat_rollings]
    assert np.std(tongues_mm) / np.mean(tongues_mm) == pytest.approx(0.08, abs=0.015)


def test_a_few_pieces_come_out_askew(flat_rollings):
    heads_mm = np.array([ends.head_mm for ends in flat_rollings])
    assert 0 < np.mean(np.abs(heads_mm[:, 0] - heads_mm[:, -1]) > 60) < 0.06


def test_hard_or_cold_steel_has_a_longer_tongue_and_answers_less():
    usual = replace(PIECE, grade=COMMONEST_GRADE, temperature_c=USUAL_TEMPERATURE_C)
    assert np.array_equal(head_mm(RAISED, usual), head_mm(RAISED, PIECE))
    for piece in (replace(usual, grade="X70"), replace(usual, temperature_c=1120)):
        assert tongue_mm(head_mm(FLAT, piece)) > 1.05 * tongue_mm(head_mm(FLAT))
        assert effect_mm(piece) < 0.99 * effect_mm()


def test_slabs_come_in_batches_of_one_size_and_grade():
    pieces = list(itertools.islice(MILL.schedule(np.random.default_rng(0), "S"), 2400))
    batches = [list(batch) for _, batch in itertools.groupby(pieces, lambda piece: (piece.slab, piece.grade))]
    assert len(pieces) / len(batches) == pytest.approx(6, abs=0.8)
    assert len({piece.piece_id for piece in pieces}) == len(pieces)
    shares = {grade: count / len(batches) for grade, count in Counter(batch[0].grade for batch in batches).items()}
    assert shares == pytest.approx({name: grade.share for name, grade in GRADES.items()}, abs=0.07)
    steps_c = [b.temperature_c - a.temperature_c for batch in batches for a, b in itertools.pairwise(batch)]
    assert 0 < np.std(steps_c) < np.std([piece.temperature_c for piece in pieces])


def test_twins_share_their_luck_and_keep_their_other_fields():
    piece = replace(
        PIECE,
        mid_thickness_mm=55.0,
        time_s=7.0,
        trim_mm=25.0,
        grade="AH36",
        own={"broadsiding": FLAT},
        sent={"broadsiding": RAISED},
    )
    rngs = [np.random.default_rng(3) for _ in range(2)]
    rolled = MILL.roll(piece, rngs[0])
    MILL.roll(piece.with_profile("broadsiding", RAISED), rngs[1], camera_noise_mm=0.3)
    assert rngs[0].random() == rngs[1].random()
    assert vars(replace(rolled, intermediate=None, finished=None, simulated=False)) == vars(piece)


def test_a_history_keeps_the_limits_and_fits_a_camera():
    for piece in MILL.history(300, np.random.default_rng(0)):
        slab = piece.slab
        assert slab.volume_ratio == pytest.approx(1, rel=1e-3)
        assert not BROADSIDING_LIMITS.violations(piece.broadsiding, MILL.table_settings(slab), slab.plate_width_mm)
        assert piece.simulated
        assert 1700 < slab.plate_width_mm < 3600
        for contour_mm in (piece.finished.head_mm, piece.finished.tail_mm, piece.intermediate.head_mm):
            assert contour_mm.min() == 0
            assert contour_mm.max() < 900


@pytest.mark.parametrize("profile", [FLAT, RAISED])
def test_expected_area_is_the_mean_of_many_rollings(profile, flat_rollings):
    piece, ends = PIECE, flat_rollings if profile == FLAT else rollings(profile, 200)
    areas_mm2 = irregular_area_mm2(np.array([[e.head_mm, e.tail_mm] for e in ends]), piece.slab.plate_width_mm)
    assert areas_mm2.sum(axis=1).mean() == pytest.approx(MILL.expected_area_mm2(piece, profile), rel=0.05)


def test_the_table_is_sound_but_the_best_allowed_settings_save_much_more(orders):
    flat, table, least = np.transpose(
        [
            [
                *(MILL.expected_area_mm2(p, each) for each in (FLAT, p.broadsiding)),
                MILL.least_area_mm2(p, BROADSIDING_LIMITS),
            ]
            for p in orders
        ]
    )
    assert (least < table).all()
    assert table.sum() < flat.sum() / 2
    assert 0.3 < 1 - least.sum() / table.sum() < 0.55


def test_the_best_settings_are_allowed_and_follow_a_drift():
    best, drifted = (mill.best_settings(PIECE, BROADSIDING_LIMITS) for mill in (MILL, RollingMill(tongue_drift=0.7)))
    assert not BROADSIDING_LIMITS.violations(best, MILL.table_settings(PIECE.slab), PIECE.slab.plate_width_mm)
    assert drifted.height_mm < best.height_mm - 1
