"""The sizing pass's set beside the broadsiding one: the real line, gate and history, with a simple adviser."""

from dataclasses import replace

import pytest

from platevision.core import messages as m
from platevision.core.profiles import PROFILED_PASSES
from platevision.core.records.ends import Attribution
from platevision.core.records.setups import Advice
from platevision.simulator.level2 import sizing_order, slab_order
from platevision.simulator.rolling import ENDS_ONLY_LIMITS, EXAMPLE_LIMITS, SIZING_LIMITS
from tests.service import plant
from tests.service.desk import Desk
from tests.service.test_handshake import acknowledge, corrected

(PIECE,) = plant.rolled_pieces(1, mill=plant.SIZING_MILL)
OWN = PIECE.profiles["sizing"]
ORDERS = {"sizing": sizing_order, "broadsiding": slab_order}


class NudgingDesk(Desk):
    """Its adviser lowers the mill's own height by `nudge_mm`, and keeps each slab that it is asked about."""

    nudge_mm = 1.5

    def _open(self):
        super()._open()
        self.asked, self.adviser.advise = [], self._advise

    def _advise(self, slab, profiled_pass, *_):
        self.asked.append(slab)
        own = slab.profiles[profiled_pass]
        return Advice(replace(own, height_mm=own.height_mm - self.nudge_mm), "nudged")

    def ask(self, piece=PIECE, passes=PROFILED_PASSES, **more):
        return [self.send(ORDERS[name](piece, **more)) for name in passes]

    def endings(self):
        return [setup.ended for setup in self.record(PIECE).setups.values()]


@pytest.fixture
def desk(tmp_path):
    desk = NudgingDesk(tmp_path, None, limits=EXAMPLE_LIMITS)
    yield desk
    desk.history.close()


def roughing_pass(**changes):
    fields = {"stand": "roughing", "number": 1, "last": False, "direction": "forward"}
    sizes = {"thickness_mm": 0.9 * PIECE.slab.thickness_mm, "width_mm": 1.01 * PIECE.slab.width_mm}
    return m.Pass(piece_id=PIECE.piece_id, **fields | sizes | changes)


def test_each_pass_has_its_own_set_acknowledgement_and_applied_report(desk):
    sizing, broadsiding = desk.ask()
    assert [(each.type, each.sequence, each.apply) for each in (sizing, broadsiding)] == [
        ("sizing_setup", 1, True),
        ("setup_curve", 2, True),
    ]
    assert sizing.curve_thickness_mm[0] == pytest.approx(OWN.height_mm - 1.5) and sizing.mean_offset_mm < 0
    assert sizing.curve_position_mm[-1] == pytest.approx(PIECE.slab.length_mm, abs=0.01)
    assert [each.type for each in desk.published] == ["sizing_setup", "setup"]
    assert desk.send(m.SizingAcknowledge(piece_id=PIECE.piece_id, sequence=2)).code == "wrong_sequence"
    assert desk.send(m.Acknowledge(piece_id=PIECE.piece_id, sequence=1)).code == "wrong_sequence"
    assert acknowledge(desk, sizing).type == "accepted"

    desk.restart()
    assert [(each.sequence, each.valid, each.fresh) for each in desk.ask()] == [(1, True, False), (2, True, False)]
    desk.send(plant.applied(PIECE.with_profile("sizing", sizing.settings), "sizing"))
    assert (desk.published[-1].type, desk.published[-1].valid) == ("sizing_setup", False)
    assert [each.valid for each in desk.ask()] == [False, True]
    query = "SELECT sizing_code, sizing_followed, followed, live FROM pieces"
    assert desk.history.connection.execute(query).fetchone() == ("recommended", 1, None, 1)


def test_each_set_expires_by_its_own_time(desk):
    (sizing,) = desk.ask(passes=["sizing"])
    desk.wait(200)
    desk.ask(passes=["broadsiding"])
    for endings in (["expired", None], ["expired", "expired"]):
        desk.line.review(desk.now)
        desk.wait(200)
        desk.line.review(desk.now)
        assert desk.endings() == endings
    assert acknowledge(desk, sizing).code == "expired"
    assert [(each.type, each.code) for each in desk.published[2:]] == [
        ("sizing_setup", "expired"),
        ("setup", "expired"),
    ]


@pytest.mark.parametrize(
    ("report", "answer", "endings"),
    [
        (roughing_pass(), "accepted", [None, None]),
        (roughing_pass(turned_deg=180), "accepted", [None, None]),
        (roughing_pass(turned_deg=90), "accepted", ["rolled", None]),
        (roughing_pass(width_mm=PIECE.slab.plate_width_mm), "accepted", ["rolled", None]),
        (plant.applied(PIECE, "sizing"), "accepted", ["rolled", None]),
        (plant.applied(PIECE), "accepted", ["rolled", "rolled"]),
        (m.PieceLeft(piece_id=PIECE.piece_id), "accepted", ["rolled", "rolled"]),
        (roughing_pass(turned_deg=90, thickness_mm=0.2), "refused", ["rolled", None]),
        (plant.applied(PIECE, "sizing").model_copy(update={"height_mm": -400.0}), "refused", ["rolled", None]),
    ],
)
def test_when_it_is_too_late_for_a_sizing_set(desk, report, answer, endings):
    desk.ask()
    assert desk.send(report).type == answer
    assert desk.endings() == endings
    assert [each.valid for each in desk.ask()] == [ending is None for ending in endings]


def test_a_refused_pass_gives_no_sizing_record_to_a_piece_that_has_none(desk):
    desk.ask(passes=["broadsiding"])
    assert desk.send(roughing_pass(width_mm=1.9)).code == "malformed"
    assert list(desk.record(PIECE).profiles) == ["broadsiding"]


def test_a_late_sizing_order_gets_no_advice_and_leaves_the_piece_s_data_alone(desk):
    desk.ask(passes=["broadsiding"], grade="S355")
    desk.send(roughing_pass(turned_deg=90))
    for _ in range(2):
        (late,) = desk.ask(passes=["sizing"], grade="other")
        assert (late.sequence, late.code, late.settings) == (2, "withdrawn", OWN)
    assert desk.record(PIECE).order.grade == "S355" and desk.endings() == [None, None] and len(desk.asked) == 1


@pytest.mark.parametrize("then", ["nothing", "expiry", "another"])
def test_broadsiding_is_advised_for_the_sizing_profile_that_is_expected(desk, then):
    (sizing,) = desk.ask(passes=["sizing"])
    expected = {"nothing": sizing.settings, "expiry": OWN, "another": replace(OWN, height_mm=2.5)}[then]
    if then == "another":
        desk.send(plant.applied(PIECE.with_profile("sizing", expected), "sizing"))
    desk.wait(400 * (then == "expiry"))
    desk.ask(passes=["broadsiding"])
    assert [slab.profiles for slab in desk.asked] == [PIECE.profiles, {**PIECE.profiles, "sizing": expected}]


def test_a_correction_of_the_slab_reaches_a_sizing_set_only_until_it_is_acknowledged(desk):
    (first,) = desk.ask(passes=["sizing"])
    assert desk.ask(corrected(PIECE), ["broadsiding"])[0].valid
    assert acknowledge(desk, first).code == "expired"
    (second,) = desk.ask(corrected(PIECE), ["sizing"])
    assert second.curve_position_mm[-1] == pytest.approx(first.curve_position_mm[-1] + 50)
    assert desk.endings() == [None, None] and not desk.record(PIECE).conflict
    acknowledge(desk, second)
    assert desk.ask(passes=["broadsiding"])[0].code == "frozen"
    assert desk.endings() == [None, None] and desk.record(PIECE).conflict


def test_after_sizing_the_slab_may_be_corrected_and_its_sizing_set_keeps_its_premises(desk):
    sizing, _ = desk.size(PIECE)
    assert desk.ask(corrected(PIECE), ["broadsiding"], grade="S355")[0].valid
    (again,) = desk.ask(passes=["sizing"])
    assert (again.sequence, again.curve_position_mm[-1]) == (sizing.sequence, sizing.curve_position_mm[-1])
    record = desk.record(PIECE)
    assert (record.slab, record.as_slab("sizing").slab, record.conflict) == (corrected(PIECE).slab, PIECE.slab, "")


def test_a_change_of_route_ends_even_an_acknowledged_sizing_set(desk):
    acknowledge(desk, *desk.ask(passes=["sizing"]))
    desk.ask(passes=["broadsiding"], temperature_c=1111.0)
    assert desk.ask(passes=["sizing"])[0].apply
    desk.ask(passes=["broadsiding"], route="straight")
    assert desk.ask(passes=["sizing"])[0].code == "withdrawn"


@pytest.mark.parametrize(("draws", "code"), [([0.1, 0.9], "held_out"), ([0.9, 0.1], "recommended")])
def test_one_draw_holds_a_piece_out_of_both_profiles(desk, draws, code):
    desk.change(hold_out_share=0.3)
    desk.line.draw = iter(draws).__next__
    assert [each.code for each in desk.ask()] == [code] * 2


def test_a_piece_that_was_sent_sizing_advice_is_never_held_out(desk):
    desk.ask(passes=["sizing"])
    desk.change(hold_out_share=0.5)
    desk.line.draw = lambda: 0.0
    assert desk.ask(passes=["broadsiding"])[0].valid and desk.record(PIECE).hold_out_share == 0


@pytest.mark.parametrize(
    ("conditions", "codes"),
    [
        ({"mode": "shadow"}, ["shadow", "shadow"]),
        ({"obstacle": ("camera_sick", "knocked")}, ["camera_sick", "camera_sick"]),
        ({"pass_obstacles": {"sizing": ("no_feedback", "no widths")}}, ["no_feedback", "recommended"]),
        ({"limits": ENDS_ONLY_LIMITS}, ["declined", "recommended"]),
        (
            {"limits": {**EXAMPLE_LIMITS, "sizing": replace(SIZING_LIMITS, max_slope=1e-6)}},
            ["out_of_limits", "recommended"],
        ),
    ],
)
def test_the_gate_judges_each_pass_by_its_own_conditions(desk, conditions, codes):
    desk.ask()
    desk.change(**conditions)
    desk.line.review(desk.now)
    assert desk.endings() == [None if code == "recommended" else "withdrawn" for code in codes]
    sizing, broadsiding = desk.ask()
    assert [sizing.code, broadsiding.code] == codes
    assert (sizing.settings, sizing.valid, sizing.curve_thickness_mm[0]) == (OWN, False, OWN.height_mm)


def test_advice_beyond_the_sizing_step_is_not_sent(desk):
    desk.nudge_mm = SIZING_LIMITS.max_step.height_mm + 0.1
    (setup,) = desk.ask(passes=["sizing"])
    assert (setup.code, setup.reason) == ("out_of_limits", "Dh_s is too far from the mill's own")


def test_an_acknowledged_sizing_set_goes_with_its_limits_even_on_a_full_disk(desk):
    for setup in desk.ask():
        acknowledge(desk, setup)
    desk.history.connection.execute("PRAGMA query_only = ON")
    desk.change(limits=ENDS_ONLY_LIMITS)
    desk.line.review(desk.now)
    assert (desk.published[-1].type, desk.published[-1].code) == ("sizing_setup", "withdrawn")
    desk.history.connection.execute("PRAGMA query_only = OFF")
    desk.change(limits=EXAMPLE_LIMITS)
    assert [each.code for each in desk.ask()] == ["withdrawn", "recommended"]


def test_a_sizing_set_is_withdrawn_with_the_plate_that_it_rested_on(desk):
    desk.size(earlier := replace(PIECE, piece_id="earlier"))
    desk.send(plant.applied(earlier))
    _, tail = desk.see(earlier, "roughing")
    desk.ask(passes=["sizing"])
    desk.line.take_ends([replace(tail, attribution=Attribution("ambiguous"), plate=None)], desk.now)
    assert desk.endings() == ["withdrawn"]


@pytest.mark.parametrize(
    ("message", "field", "value"),
    [
        (sizing_order(PIECE), "height_mm", -80.0),
        (sizing_order(PIECE), "ramp_mm", 0.45),
        (sizing_order(PIECE), "plateau_mm", 0.76 * PIECE.slab.length_mm),
        (sizing_order(PIECE), "broadsiding_height_mm", 80.0),
        (sizing_order(PIECE), "thickness_mm", 23.0),
        (plant.applied(PIECE, "sizing"), "height_mm", 10 * (OWN.height_mm - 1.5)),
    ],
)
def test_impossible_sizing_values_are_refused_by_name(desk, message, field, value):
    desk.ask(passes=["sizing"])
    reply = desk.send(message.model_copy(update={field: value}))
    assert reply.code == "malformed" and reply.reason.startswith(field)
    assert (desk.record(PIECE).profile("sizing").own, desk.record(PIECE).profile("sizing").applied) == (OWN, None)


def test_two_different_sizing_reports_spoil_the_piece(desk):
    desk.size(PIECE)
    desk.send(plant.applied(PIECE, "sizing"))
    assert "two different sets" in desk.record(PIECE).conflict


def test_a_slab_with_only_a_sizing_set_is_the_next_one(desk):
    desk.ask(passes=["sizing"])
    assert desk.line.rolling_order.next_slab(desk.now.steady_s) == desk.record(PIECE)
