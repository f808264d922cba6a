import random
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from platevision.core.messages import Accepted, Acknowledge, PieceLeft
from platevision.core.profiles import ThicknessProfile
from platevision.core.records.ends import Attribution
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import Advice, AdviceContext, Moment
from platevision.edge.control.setups import Conditions, issue, setup_message
from platevision.edge.tracking.tracker import Interruption
from platevision.models.plan_view.answers import Recommendation
from platevision.models.plan_view.recommending import Policy
from platevision.simulator.level2 import slab_order
from platevision.simulator.rolling import BROADSIDING_LIMITS, ENDS_ONLY_LIMITS
from tests.service import plant


def acknowledge(desk, setup):
    return desk.send(plant.acknowledgement(setup))


def corrected(piece):
    return replace(piece, slab=replace(piece.slab, length_mm=piece.slab.length_mm + 50))


@pytest.mark.parametrize(
    ("conditions", "code", "valid", "apply"),
    [
        ({}, "recommended", True, True),
        ({"mode": "advisory"}, "recommended", True, False),
        ({"mode": "shadow"}, "shadow", False, False),
        ({"hold_out_share": 1.0}, "held_out", False, False),
        ({"obstacle": ("camera_sick", "unplugged")}, "camera_sick", False, False),
    ],
)
def test_the_mill_keeps_its_own_settings_unless_all_is_well(desk, piece, conditions, code, valid, apply):
    desk.change(**conditions)
    setup = desk.request(piece)
    assert (setup.code, setup.valid, setup.apply) == (code, valid, apply)
    assert (setup.settings != piece.broadsiding) == valid
    assert (desk.record(piece).broadsiding.setup.advice is None) == (code == "camera_sick")


ANY_NUMBER = st.floats() | st.floats(0, 10) | st.floats(50, 800)
NEAR = st.tuples(st.floats(50, 170), st.floats(240, 710), st.floats(0, 9), st.floats(-0.1, 1.6))


@given(NEAR | st.tuples(*[ANY_NUMBER] * 4), st.floats(700, 2000))
def test_no_advice_gets_past_the_limits(piece, numbers, slab_width_mm):
    slab, own, now = replace(piece.slab, width_mm=slab_width_mm), piece.broadsiding, Moment(0, 0)
    record = PieceRecord(1, "A", 0, 0, 0, slab=slab).with_profile("broadsiding", own=own)
    issued = issue(
        record,
        "broadsiding",
        Advice(ThicknessProfile(*numbers), ""),
        Conditions("closed_loop", ENDS_ONLY_LIMITS, 300),
        AdviceContext(0),
        1,
        now,
    )
    setup = setup_message(record.with_profile("broadsiding", setup=issued), "broadsiding", now)
    plateau, ramp, height, addition = numbers
    in_range = 60 <= plateau <= 160 and 250 <= ramp <= 700 and 0 <= height <= 9 and -1e-9 <= addition <= 1.5
    in_step = in_range and (np.abs(np.subtract(numbers, astuple(own))) <= [60, 250, 3.5, 1]).all()
    allowed = in_step and height <= 0.02 * ramp and plateau + ramp <= slab.plate_width_mm / 2
    assert (setup.valid, setup.settings) == ((True, ThicknessProfile(*numbers)) if allowed else (False, own))


@pytest.mark.parametrize(
    "answers", [[], [Recommendation("A", ThicknessProfile(100, 400, np.nan, 0), False, "", 0, 0, False, [])]]
)
def test_a_failing_model_leaves_the_mill_its_own_settings(desk, piece, monkeypatch, answers):
    monkeypatch.setattr(Policy, "recommend", lambda *_: answers)
    for setup in (desk.request(piece), desk.request(piece)):
        assert (setup.code, setup.settings) == ("declined", piece.broadsiding)


def test_a_set_is_fresh_once_and_its_time_runs_on_through_a_restart(desk, piece):
    first = desk.request(piece)
    desk.wait(100)
    desk.restart()
    again = desk.request(piece)
    assert (first.fresh, again.fresh) == (True, False)
    assert (again.sequence, again.settings) == (first.sequence, first.settings)
    assert again.valid_for_s == pytest.approx(200, abs=0.1)
    assert [setup.fresh for setup in desk.published] == [False]
    assert desk.request(replace(piece, piece_id="next")).sequence == first.sequence + 1


def test_a_repeat_over_a_link_with_fewer_digits_is_the_same_request(desk, piece):
    first = desk.request(piece)
    rounded = piece.with_profile("broadsiding", ThicknessProfile(*np.float32(astuple(piece.broadsiding)).tolist()))
    assert desk.request(rounded).sequence == first.sequence


def test_corrected_slab_data_replaces_a_set_until_it_is_acknowledged(desk, piece):
    first, second = desk.request(piece), desk.request(corrected(piece))
    assert acknowledge(desk, first).code == "wrong_sequence"
    assert isinstance(acknowledge(desk, second), Accepted)
    assert desk.request(piece).code == "frozen"
    desk.change(mode="shadow")
    assert desk.request(corrected(piece)).settings == second.settings


def test_an_expired_set_is_announced_and_cannot_be_taken(desk, piece):
    setup = desk.request(piece)
    desk.restart()
    desk.wait(301)
    desk.line.review(desk.now)
    notice = desk.published[-1]
    assert (notice.sequence, notice.valid, notice.code) == (setup.sequence, False, "expired")
    assert acknowledge(desk, setup).code == "expired"
    assert desk.request(piece).sequence == setup.sequence + 1


def test_an_acknowledged_set_expires_and_gets_no_successor(desk, piece):
    setup = desk.request(piece)
    acknowledge(desk, setup)
    desk.wait(301)
    late = desk.request(piece)
    assert (late.sequence, late.valid, late.settings) == (setup.sequence, False, piece.broadsiding)


@pytest.mark.parametrize(
    "change",
    [
        {"mode": "shadow"},
        {"model": "another"},
        {"limits": {"broadsiding": replace(BROADSIDING_LIMITS, max_slope=1e-6)}},
        {"obstacle": ("camera_sick", "knocked")},
    ],
)
def test_a_change_withdraws_what_was_not_acknowledged(desk, piece, change):
    setup = desk.request(piece)
    desk.change(**change)
    desk.line.review(desk.now)
    assert (desk.published[-1].code, desk.published[-1].apply) == ("withdrawn", False)
    assert acknowledge(desk, setup).code == "expired"


def test_an_acknowledged_set_does_not_outlive_a_limit_that_it_breaks(desk, piece):
    setup = desk.request(piece)
    acknowledge(desk, setup)
    desk.restart()
    desk.change(
        limits={
            "broadsiding": replace(
                BROADSIDING_LIMITS, highest=replace(BROADSIDING_LIMITS.highest, height_mm=setup.height_mm + 0.1)
            )
        }
    )
    assert desk.request(piece).valid
    desk.change(
        limits={
            "broadsiding": replace(
                BROADSIDING_LIMITS, highest=replace(BROADSIDING_LIMITS.highest, height_mm=setup.height_mm - 0.1)
            )
        }
    )
    desk.line.review(desk.now)
    for told in (desk.published[-1], desk.request(piece)):
        assert (told.sequence, told.code, told.valid, told.apply) == (setup.sequence, "withdrawn", False, False)
        assert told.settings == piece.broadsiding
    assert acknowledge(desk, setup).code == "expired"


def test_a_set_that_was_withdrawn_on_a_full_disk_does_not_come_back(desk, piece):
    setup = desk.request(piece)
    desk.history.connection.execute("PRAGMA query_only = ON")
    desk.change(mode="shadow")
    desk.line.review(desk.now)
    assert desk.published[-1].code == "withdrawn"
    desk.history.connection.execute("PRAGMA query_only = OFF")
    desk.change(mode="closed_loop")
    assert acknowledge(desk, setup).code == "expired"
    assert desk.record(piece).broadsiding.setup.ended == "withdrawn"


def test_a_set_is_withdrawn_with_the_end_that_it_rested_on(desk, piece):
    earlier = desk.request(replace(piece, piece_id="earlier"))
    desk.request(piece)
    desk.send(plant.applied(piece))
    head, _ = desk.see(piece, "roughing")
    later = desk.request(replace(piece, piece_id="later"))
    desk.line.take_ends([replace(head, attribution=Attribution("ambiguous"))], desk.now)
    assert acknowledge(desk, later).code == "expired"
    assert isinstance(acknowledge(desk, earlier), Accepted)


def test_settings_are_not_offered_for_a_piece_that_has_been_rolled(desk, piece):
    setup = desk.request(piece)
    acknowledge(desk, setup)
    desk.send(plant.applied(piece.with_profile("broadsiding", setup.settings)))
    assert not desk.published[-1].apply and not desk.request(piece).apply
    assert desk.history.connection.execute("SELECT setup_code, followed FROM pieces").fetchone() == ("recommended", 1)


def test_a_slab_announced_after_rolling_gets_no_settings_but_is_learned_from(desk, piece):
    desk.send(plant.applied(piece))
    desk.see(piece, "roughing")
    assert not desk.request(piece).valid
    assert desk.record(piece).forecast


@pytest.mark.parametrize("rejected", [True, False])
def test_an_id_is_free_at_once_after_a_reject_and_otherwise_after_late_repeats(desk, piece, rejected):
    first = desk.request(piece)
    desk.send(PieceLeft(piece_id=piece.piece_id, rejected=rejected))
    if not rejected:
        assert (desk.request(piece).sequence, desk.request(piece).valid) == (first.sequence, False)
        desk.wait(3600)
    again = desk.request(piece)
    assert again.fresh and again.sequence == first.sequence + 1 and again.code in ("recommended", "declined")
    assert (desk.record(piece).id, desk.record(piece).rejected) == (2, False)


def test_the_hold_out_is_drawn_once_whatever_the_advice(desk, piece):
    desk.change(hold_out_share=0.3)
    desk.line.draw = random.Random(0).random
    unfamiliar = replace(piece, slab=replace(piece.slab, thickness_mm=330.0))
    for slab, other_code in ((piece, "recommended"), (unfamiliar, "declined")):
        pieces = [replace(slab, piece_id=f"{other_code}{number}") for number in range(50)]
        codes = [desk.request(each).code for each in pieces]
        assert set(codes) == {"held_out", other_code}
        assert 8 <= codes.count("held_out") <= 22
        assert [desk.request(corrected(each)).code for each in pieces] == codes


def test_slabs_that_could_get_no_advice_are_outside_the_trial(desk, piece):
    desk.change(hold_out_share=1.0, mode="shadow")
    desk.request(piece)
    assert (desk.record(piece).held_out, desk.record(piece).hold_out_share) == (False, 0)


def test_what_cannot_be_stored_is_refused_and_not_published(desk, piece):
    desk.history.connection.execute("PRAGMA query_only = ON")
    assert desk.request(piece).code == "unavailable"
    assert desk.line.storage_problem and not desk.published
    assert isinstance(desk.tracked[-1], Interruption)
    desk.history.connection.execute("PRAGMA query_only = OFF")
    desk.line.probe_storage(desk.now)
    assert not desk.line.storage_problem
    assert desk.request(piece).sequence == 1


def test_an_order_is_part_of_the_request_and_is_answered_with_the_curve(desk, piece):
    first = desk.send(slab_order(piece))
    points = list(zip(first.curve_position_mm, first.curve_thickness_mm, strict=True))
    assert first.valid and np.allclose(points, first.settings.curve(piece.slab.plate_width_mm), atol=0.01)
    along_mm = np.interp(np.linspace(0, piece.slab.plate_width_mm, 20_001), *np.transpose(points))
    assert first.mean_offset_mm == pytest.approx(along_mm.mean(), abs=0.002)
    assert desk.request(piece).sequence == first.sequence  # a plain slab leaves the order as it is
    second = desk.send(slab_order(piece, grade="X70", mill_edge=True))
    assert second.sequence > first.sequence and desk.record(piece).trim_mm == 0
    desk.send(Acknowledge(piece_id=piece.piece_id, sequence=second.sequence))
    assert desk.send(slab_order(piece, route="straight")).code == "frozen"


def test_a_repeated_order_gets_the_same_set_even_over_a_link_with_fewer_digits(desk, piece):
    sizes = {"ordered_width_mm": 2400.0, "ordered_length_mm": 6000.0}
    first = desk.send(slab_order(piece, **sizes, further_lengths_mm=[5000.123456]))
    acknowledge(desk, first)
    again = desk.send(slab_order(piece, **sizes, further_lengths_mm=[5000.1235]))
    assert (again.sequence, again.apply, again.fresh) == (first.sequence, True, False)


@pytest.mark.parametrize(
    "field",
    [
        {"temperature_c": 2150.0},
        {"trim_mm": 0.025},
        {"trim_mm": 20.0, "mill_edge": True},
        {"ordered_width_mm": 2.4},
        {"ordered_length_mm": 12.0},
        {"broadsiding_thickness_mm": 16.0},
    ],
    ids=str,
)
def test_an_order_in_other_units_is_refused_by_name(desk, piece, field):
    refusal = desk.send(slab_order(piece, **field))
    assert refusal.code == "malformed" and refusal.reason.startswith(next(iter(field)))


def test_a_set_does_not_outlive_the_meaning_of_its_addition(desk, piece):
    desk.send(Acknowledge(piece_id=piece.piece_id, sequence=desk.request(piece).sequence))
    desk.change(limits={"broadsiding": replace(desk.conditions.limits["broadsiding"], addition="added_at_ends")})
    assert desk.request(piece).code == "withdrawn"


@pytest.mark.parametrize("route", ["straight", "cross"])
def test_a_slab_that_is_not_broadsided_keeps_its_settings_and_is_outside_the_trial(desk, piece, route):
    desk.change(hold_out_share=0.5)
    setup = desk.send(slab_order(piece, route=route))
    assert (setup.code, setup.settings, desk.record(piece).hold_out_share) == ("declined", piece.broadsiding, 0)


def test_a_plate_that_ends_a_quarter_turn_round_is_cross_rolled_unless_level_2_says_otherwise(desk, piece):
    for name, route in (("unknown", None), ("broadsided", "broadsided")):
        rolled = replace(piece, piece_id=name, stated_route=route)
        desk.send(slab_order(rolled))
        desk.send(plant.applied(rolled))
        desk.see(rolled, "roughing", turned_deg=90)
        assert bool(desk.record(rolled).as_piece()) == bool(desk.record(rolled).forecast) == bool(route)


def test_the_mill_is_not_blamed_for_advice_that_had_lapsed(desk, piece):
    ignored, withdrawn, expired = (replace(piece, piece_id=name) for name in "ABC")
    for each, meanwhile in (
        (ignored, lambda: None),
        (withdrawn, lambda: desk.change(mode="advisory")),
        (expired, lambda: desk.wait(301)),
    ):
        assert desk.request(each).valid
        meanwhile()
        desk.send(plant.applied(each))
    rows = desk.history.connection.execute("SELECT outcome, followed FROM pieces").fetchall()
    assert rows == [("recommended", 0), ("withdrawn", None), ("expired", None)]
    assert [told.code for told in desk.published if not told.valid] == ["withdrawn", "withdrawn", "expired"]


def test_shadow_advice_meets_the_limits_too(desk, piece):
    desk.change(mode="shadow")
    desk.adviser.advise = lambda *_: Advice(replace(piece.broadsiding, height_mm=30), "")
    setup = desk.request(piece)
    assert (setup.code, setup.settings) == ("out_of_limits", piece.broadsiding) and "Dh_b is outside" in setup.reason
