"""What Live and Learning are told, and what alarms remember, on the service's own decisions."""

import random
from dataclasses import replace

import numpy as np
import pytest

from platevision.core.profiles import with_addition
from platevision.edge.dashboard.learning import describe_learning
from platevision.edge.dashboard.live import LiveView
from platevision.edge.dashboard.pieces import describe_piece
from platevision.edge.history.reading import ALL_TIME
from platevision.edge.results.columns import read_columns
from platevision.edge.results.families import families
from platevision.edge.results.progress import measured_savings
from platevision.edge.status.alarms import SETTLING_S, Alarm, Alarms
from platevision.edge.status.snapshot import Snapshot
from platevision.simulator.level2 import sizing_order
from platevision.simulator.rolling import EXAMPLE_LIMITS
from tests.dashboard.trials import Trial
from tests.service import plant
from tests.service.desk import Desk

(PIECE,) = plant.rolled_pieces(1)


def named(piece_id):
    return replace(PIECE, piece_id=str(piece_id))


def snapshot_of(desk):
    order, state = desk.line.rolling_order, (desk.conditions.mode, desk.conditions.model, "on", "normal", (), {})
    on_line = tuple(desk.line.latest.values()), order.next_slab(desk.now.steady_s) or order.latest_started
    return Snapshot(desk.now, *state, *on_line, order.latest_finished, desk.conditions.limits)


def live(desk):
    return LiveView().describe(snapshot_of(desk))


def next_slab(desk):
    settings = live(desk)["settings"]
    return settings["piece_id"], settings["waiting"]


def test_the_next_slab_and_the_latest_plate_follow_the_rolling_through_a_restart(desk):
    desk.change(mode="shadow")
    desk.adviser.advise = lambda *_: None  # only the order matters here
    for number in range(1, 4):
        desk.request(named(number))
    for number in (1, 2):
        desk.see(named(number), "roughing")
    for number in (2, 1):
        desk.see(named(number), "finishing")
    for number in range(4, 70):
        desk.request(named(number))
    for _ in range(2):
        assert (next_slab(desk), live(desk)["latest_finished"]) == (("3", True), 1)
        assert "3" in [row["piece_id"] for row in live(desk)["pieces"]]
        assert {1, 2} <= desk.line.latest.keys()  # which alarms rest on
        desk.restart()
    desk.send(plant.last_pass(named(5), "roughing", last=False))  # 3 and 4 are skipped
    assert next_slab(desk) == ("5", True)
    desk.send(plant.applied(named(5)))
    desk.send(plant.last_pass(named("never announced"), "roughing"))
    assert next_slab(desk) == ("6", True)
    desk.send(plant.applied(named(69)))
    assert next_slab(desk) == ("69", False)
    desk.wait(301)
    desk.request(named(4))
    assert next_slab(desk) == ("4", True)


def test_shadow_advice_lapses_on_every_page_as_sent_advice_does(desk):
    def outcomes(**changes):
        snapshot = replace(snapshot_of(desk), **changes)
        shown, piece = LiveView().describe(snapshot), describe_piece(desk.history.connection, 1, snapshot)
        return {each["outcome"] for each in (shown["settings"], *shown["pieces"], piece, piece["settings"])}

    desk.change(mode="shadow")
    desk.request(PIECE)
    assert outcomes() == {"shadow"} and live(desk)["settings"]["proposed"]
    assert outcomes(model="rolled back") == {"withdrawn"}
    assert outcomes(limits=with_addition(desk.conditions.limits, "added_at_ends")) == {"withdrawn"}
    desk.wait(301)
    assert outcomes() == {"expired"}
    desk.change(limits={"broadsiding": replace(desk.conditions.limits["broadsiding"], max_slope=1e-6)})
    assert outcomes() == {"out_of_limits"} and "steeper" in live(desk)["settings"]["reason"]


def test_each_pass_shows_its_own_set_and_what_became_of_it(tmp_path):
    desk, rng = Desk(tmp_path, None, limits=EXAMPLE_LIMITS), np.random.default_rng(0)
    connection, (*rolled, waiting) = desk.history.connection, (plant.SIZING_MILL.order(rng, f"S{n}") for n in range(13))
    for order in rolled:
        _, piece = desk.follow(desk.size(order)[1], rng, plant.SIZING_MILL)
        desk.see(piece, "finishing")
    widths = (shown := describe_piece(connection, 12))["widths"]
    error_mm = np.abs(np.subtract(widths["finished_mm"], widths["predicted"].widths_mm)).mean()
    assert error_mm == pytest.approx(shown["width_prediction_error_mm"], abs=0.001) and error_mm < 3
    state = snapshot_of(desk), desk.adviser.knowledge(True)
    sides = describe_learning(connection, read_columns(connection, ALL_TIME), *state).sizing
    assert sides.learned_pieces == sum(each.pieces for each in sides.families) == 12 and sides.expected[-1][1] > 0
    assert any("less side loss" in each.reason for each in sides.families)

    desk.change(mode="shadow")
    desk.send(sizing_order(waiting))
    sizing, broadsiding = (live(desk)[name] for name in ("sizing", "settings"))
    assert (sizing["piece_id"], sizing["outcome"], sizing["waiting"]) == ("S12", "shadow", True)
    assert sizing["own"]["curve"][-1][0] == waiting.slab.length_mm
    assert (broadsiding["outcome"], broadsiding["valid"], broadsiding["waiting"]) == (None, False, True)
    desk.request(replace(waiting, slab=replace(waiting.slab, length_mm=waiting.slab.length_mm + 100)))
    assert [live(desk)[name]["outcome"] for name in ("sizing", "settings")] == ["withdrawn", "shadow"]
    desk.change(mode="closed_loop")
    waiting = replace(order, piece_id="KEPT")
    assert desk.send(sizing_order(waiting)).valid
    desk.send(plant.applied(waiting, "sizing"))
    desk.request(waiting)
    states = [(each["followed"], each["waiting"]) for each in map(live(desk).get, ("sizing", "settings"))]
    assert states == [(False, False), (None, True)]
    desk.history.close()


def test_an_alarm_stays_the_same_through_restarts_only_while_its_cause_lasts(desk):
    lost, starting = Alarm("camera", "failure", "lost", ""), Alarm("camera", "check_function", "starting", "")
    began_at, alarms = desk.now.wall_s, Alarms(desk.history)
    alarms.update([lost], desk.now)
    assert alarms.acknowledge("camera", "first") and not alarms.acknowledge("camera", "second")

    def after_a_restart(*steps):
        alarms = Alarms(desk.history)
        for present in steps:
            desk.wait(SETTLING_S + 1)
            alarms.update(present, desk.now, is_starting=present == [starting])
        return [(alarm.since_at, alarm.acknowledged_by) for alarm in alarms.active]

    assert after_a_restart([starting], [starting], [starting]) != [(began_at, "first")]
    alarms = Alarms(desk.history)
    alarms.update([lost], desk.now)
    assert (alarms.active[0].since_at, alarms.active[0].acknowledged_by) == (began_at, "first")
    assert after_a_restart([], [], [lost]) == [(desk.now.wall_s, "")]


def test_the_learning_view_follows_a_first_day(tmp_path):
    desk, rng = Desk(tmp_path, None, hold_out_share=0.1), np.random.default_rng(0)
    desk.line.draw, views, sets = random.Random(0).random, [], []
    for order in (plant.MILL.order(rng, f"S{number}") for number in range(24)):
        setup, piece = desk.follow(order, rng)
        desk.see(piece, "finishing")
        sets.append(setup)
        if len(sets) in (1, 24):
            connection, state = desk.history.connection, (snapshot_of(desk), desk.adviser.knowledge(True))
            views.append(describe_learning(connection, read_columns(connection, ALL_TIME), *state))
    first, last = views
    assert last.sizing is live(desk)["sizing"] is describe_piece(connection, 1)["sizing"] is None
    assert [(each.certainty != "sure", each.pieces) for each in first.families] == [(True, 1)] and not first.expected
    margins = [[each.own_crop_mm2.high / each.own_crop_mm2.estimate for each in view.families] for view in views]
    assert np.median(margins[1]) < margins[0][0]
    assert sum(each.pieces for each in last.families) == 24
    assert "unsure" in {each.certainty for each in last.families}
    trials = [setup.piece_id for setup in sets if setup.reason.startswith("exploring")]
    assert trials and [each["piece_id"] for each in last.trials] == trials[::-1]
    assert 0 < last.expected[0][1] < last.expected[-1][1] < 100 and not last.measured

    reasons = (desk.request(replace(order, piece_id=f"N{number}")).reason for number in range(9))
    said = next(reason for reason in reasons if reason.startswith("expect"))
    saving = describe_learning(connection, read_columns(connection, ALL_TIME), *state).families[0].saving_percent
    assert f"expect {saving.estimate:.0f}% +/- {saving.high - saving.estimate:.0f}%" in said
    desk.history.close()


def test_a_trained_controller_is_sure_unless_it_has_found_a_fault(desk):
    rng = np.random.default_rng(0)
    for number in range(10):
        desk.request(plant.MILL.order(rng, str(number)))
    records, knowledge = list(desk.line.latest.values())[::-1], desk.adviser.knowledge(False)
    for fault in ("", "the settings seem to have no effect"):
        grounds = {"broadsiding": knowledge.grounds["broadsiding"]._replace(objection=fault)}
        found = families(records, "broadsiding", knowledge._replace(grounds=grounds), desk.now.steady_s)
        assert any(family.certainty == "sure" for family in found) == (not fault)


def test_the_measured_saving_shows_when_it_began():
    rng = np.random.default_rng(1)
    before, after = (Trial(saving=saving).run(rng)[0] for saving in (0, 0.5))
    pieces = {name: np.append(before[name], after[name]) for name in before} | {"created_at": np.arange(1200.0)}
    first, *_, last = stretches = measured_savings(pieces, "broadsiding")
    assert (first.from_at, last.until_at) == pytest.approx((0, 1199), abs=0.01) and len(stretches) > 4
    assert first.percent.low < 0 < first.percent.high < 50 and 0 < last.percent.low < 50 < last.percent.high
