"""Learning on the job: the real line, history and controller, with a simulated mill that follows their advice."""

import csv
import shutil
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.core.messages import Acknowledge, PieceLeft
from platevision.edge.advice import registry
from platevision.edge.backup import back_up
from platevision.edge.history import changes, reading
from platevision.edge.history.housekeeping import HistoryConfig
from platevision.edge.replay.run import Replay
from platevision.edge.service import health, recovery
from platevision.models.plan_view.control import EXPLORING
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.training.train import train
from platevision.simulator.rolling import BROADSIDING_LIMITS, ENDS_ONLY_LIMITS
from platevision.tables.pieces import read_pieces
from tests.service import plant
from tests.service.desk import Desk

MEMORY = "learned.npz"
NEXT = plant.MILL.order(np.random.default_rng(7), "NEXT")


def orders(seed, count):
    return islice(plant.MILL.schedule(np.random.default_rng(seed), "S"), count)


def records_of(desk):
    return list(reading.pieces_in(desk.history.connection, reading.ALL_TIME))


def take_up(desk, kind, bundle=None):
    """Change the model as the service does: in the history's log, and then in what advises."""
    connection = desk.history.connection
    if bundle:
        changes.log_change(connection, kind, registry.shelve(desk.folder, bundle).bundle_id, "test")
    else:
        registry.roll_back(connection, "test", registry.earlier_model(connection, True), True)
    desk.use(PlanViewModel.load(registry.active_bundle(connection, desk.folder)))


@pytest.fixture(scope="module")
def day(tmp_path_factory, bundle, simulated_bundle):
    """A first day of 64 slabs with kills and changes of model. It leaves the memories of a few moments behind."""
    folder, rng, waiting, sets = tmp_path_factory.mktemp("day"), np.random.default_rng(0), [], []
    desk = Desk(folder / "data", None, calibrations={"roughing": "a", "finishing": "b"}, hold_out_share=0.1)
    desk.now = desk.now._replace(wall_s=PlanViewModel.load(bundle).trained_at_s)
    desk.line.draw = draw = np.random.default_rng(1).random
    for number, order in enumerate(orders(2, 64), start=1):
        setup, piece = desk.follow(order, rng)
        sets.append(setup)
        waiting.append(piece)
        if len(waiting) > 2:
            desk.see(waiting.pop(number % 2), "finishing")
        desk.wait(60)
        if number in (5, 52, 61):
            desk.adviser.controller.save()
            shutil.copy(desk.folder / MEMORY, folder / f"after {number}")
        if number in (9, 46):  # the memory is 4 pieces old, and then from before the promotion
            desk.restart(saving=False)
            desk.line.draw = draw
        if number == 44:
            take_up(desk, "promotion", bundle)
        if number == 50:
            take_up(desk, "model", simulated_bundle)
        if number == 56:
            take_up(desk, "rollback")
    desk.send(PieceLeft(piece_id=sets[58].piece_id, rejected=True))
    desk.adviser.controller.save()
    records = records_of(desk)
    back_up(desk.folder, folder / "backup", HistoryConfig(keep_free_gb=0))
    desk.request(NEXT)
    advice = desk.record(NEXT).broadsiding.advice
    desk.history.close()
    return SimpleNamespace(folder=folder, desk=desk, sets=sets, records=records, advice=advice)


def test_with_no_model_it_advises_after_a_few_pieces_and_saves_crop(day):
    first, *later = day.records[:44]
    assert (day.sets[0].valid, day.sets[0].settings) == (False, first.broadsiding.own)
    assert first.broadsiding.advice.reason == "no piece has been measured yet"
    assert {record.broadsiding.setup.model for record in later} == {"constant-volume"}
    assert any(record.broadsiding.advice.settings for record in later[:9])
    advised = [pair for pair in zip(orders(2, 44), day.sets, strict=False) if pair[1].code != "held_out"][20:]
    ours_mm2 = sum(plant.MILL.expected_area_mm2(order, setup.settings) for order, setup in advised)
    assert ours_mm2 < 0.8 * sum(plant.MILL.expected_area_mm2(order, order.broadsiding) for order, _ in advised)
    for record, setup in zip(day.records, day.sets, strict=True):
        assert not BROADSIDING_LIMITS.violations(setup.settings, record.broadsiding.own, record.slab.plate_width_mm)


def test_exploring_sets_are_marked_and_leave_the_hold_out_s_draw_alone(day):
    marks = [
        (setup.reason.startswith(EXPLORING), record.broadsiding.advice.exploring)
        for record, setup in zip(day.records, day.sets, strict=True)
        if setup.apply
    ]
    assert set(marks) == {(True, True), (False, False)}
    drawn = (np.random.default_rng(1).random(64) < 0.1).tolist()
    assert any(drawn) and [setup.code == "held_out" for setup in day.sets] == drawn
    assert all(each.broadsiding.applied == each.broadsiding.own for each in day.records if each.held_out)


@pytest.mark.parametrize("first", [0, 53], ids=["all", "since"])
def test_replay_gives_the_recorded_advice(day, platevision, tmp_path, first):
    config = plant.write_config(tmp_path, data_folder=str(day.folder / "backup"))
    since = f"{datetime.fromtimestamp(day.records[first].created_at):%Y-%m-%d %H:%M}"
    said = platevision("replay", config, "--since", since, "-o", tmp_path / "replay.csv").stdout
    assert f"The advice differs for 0 of {64 - first} pieces" in said
    for row in csv.DictReader((tmp_path / "replay.csv").read_text().splitlines()):
        assert row["replayed_reason"] == row["recorded_reason"] != ""


def another_history(path, _):
    with closing((other := Desk(path.parent.with_name("other"), None)).history):
        for piece in plant.rolled_pieces(2):
            other.roll(piece)
        other.adviser.controller.save()
    shutil.copy(other.folder / MEMORY, path)


MISHAPS = {  # what happens to the memory, and whether it must then be put aside
    "none": (lambda *_: None, False),
    "a few pieces old": (lambda path, kept: shutil.copy(kept / "after 61", path), False),
    "from before the rollback": (lambda path, kept: shutil.copy(kept / "after 52", path), True),
    "missing": (lambda path, _: path.unlink(), False),
    "damaged": (lambda path, _: path.write_bytes(path.read_bytes()[:9999]), True),
    "of another history": (another_history, True),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_restored_backup_gives_the_advice_that_was_due_whatever_befell_its_memory(day, tmp_path, mishap):
    folder, (befall, is_put_aside) = shutil.copytree(day.folder / "backup", tmp_path / "data"), MISHAPS[mishap]
    assert (folder / MEMORY).read_bytes() == (day.desk.folder / MEMORY).read_bytes()
    (folder / f"{MEMORY}.unused").unlink()  # of the kill after the promotion
    befall(folder / MEMORY, day.folder)
    (folder / f".{MEMORY}.killed").mkdir()
    desk = Desk(folder, day.desk.model, **vars(day.desk.conditions))
    desk.now = day.desk.now
    desk.wait(-0.01)
    with closing(desk.history):
        desk.request(NEXT)
        assert desk.record(NEXT).broadsiding.advice == day.advice and day.advice.settings
    assert (folder / f"{MEMORY}.unused").exists() == is_put_aside
    assert not list(folder.glob(".*"))


def test_a_memory_that_is_ahead_of_its_history_is_not_believed(day, tmp_path):
    desk = Desk(tmp_path, None)
    desk.roll(plant.rolled_pieces(1)[0])
    desk.wait(10**6)
    shutil.copy(day.folder / "after 5", tmp_path / MEMORY)
    desk.restart(saving=False)
    with closing(desk.history):
        assert desk.adviser.controller.posterior.pieces == 1


def test_pruning_the_history_leaves_what_it_taught(day, tmp_path):
    desk = Desk(shutil.copytree(day.folder / "backup", tmp_path / "data"), day.desk.model)
    before = desk.adviser.controller.posterior.pieces
    desk.history.connection.execute("DELETE FROM pieces WHERE id < 62")
    desk.restart()
    with closing(desk.history):
        assert desk.adviser.controller.posterior.pieces == before


def test_a_memory_that_lacks_many_pieces_is_made_again_from_all_of_them(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "FEEDBACK_CANDIDATES", 4)
    monkeypatch.setattr(recovery, "MOST_MISSED_PIECES", 2)
    desk = Desk(tmp_path, None)
    for number, piece in enumerate(plant.MILL.history(8, np.random.default_rng(0))):
        desk.roll(piece)
        if number == 0:
            desk.adviser.controller.save()
    desk.restart(saving=False)
    with closing(desk.history):
        assert desk.adviser.controller.posterior.pieces == 8


def test_a_fault_withdraws_what_was_not_acknowledged_and_leaves_the_mill_its_own_settings(tmp_path, bundle):
    desk, rng, lifetime_s = Desk(tmp_path, bundle, learning=True), np.random.default_rng(0), 10**4
    desk.change(lifetime_s=lifetime_s)
    waiting = [replace(NEXT, piece_id=f"W{number}") for number in range(60)]
    sets = {}  # a plain set and an exploring one, and then one that the mill takes
    for order in waiting:
        setup = desk.request(order)
        sets.setdefault(setup.reason.startswith(EXPLORING), setup)
        if len(sets) == 2:
            break
    taken = desk.request(NEXT)
    desk.send(Acknowledge(piece_id="NEXT", sequence=taken.sequence))
    assert [setup.valid for setup in (*sets.values(), taken)] == [True] * 3

    stream, reversed_mill = orders(2, 60), replace(plant.MILL, response_drift=-1.0)
    for order in stream:
        desk.follow(order, rng, reversed_mill)
        if fault := desk.adviser.controller.fault:
            break
    (alarm,) = health.fault_alarms(desk.adviser.controller.faults)
    assert alarm.problem.endswith("so the mill keeps its own settings")
    desk.line.review(desk.now)
    ended = {each.piece_id: each.broadsiding.setup.ended for each in records_of(desk)}
    assert [ended[setup.piece_id] for setup in (*sets.values(), taken)] == ["withdrawn", "withdrawn", None]

    later = [(order, desk.request(order)) for order in islice(stream, 12)]
    desk.line.review(desk.now)
    assert any(not setup.valid for _, setup in later)
    for order, setup in later:
        if setup.valid:  # a trial that can show the fault to be over
            assert setup.reason.startswith(EXPLORING) and desk.record(order).broadsiding.setup.is_live
        else:
            assert (setup.code, setup.reason, setup.settings) == ("declined", fault.problem, order.broadsiding)
    desk.history.close()


def test_with_learning_off_it_keeps_to_the_bundle_s_slabs_and_never_explores(desk):
    rng = np.random.default_rng(0)
    sets = [desk.follow(order, rng)[0] for order in orders(0, 12)]
    assert not any(record.broadsiding.advice.exploring for record in records_of(desk))
    assert "history and the last" in sets[-1].reason
    strange = replace(NEXT, slab=replace(NEXT.slab, thickness_mm=2 * NEXT.slab.thickness_mm))
    strange = replace(strange, slab=replace(strange.slab, length_ratio=2 * NEXT.slab.length_ratio))
    assert desk.request(strange).reason.startswith("unfamiliar")
    desk.change(learning=True)
    assert not desk.request(replace(strange, piece_id="again")).reason.startswith("unfamiliar")


def test_a_slab_that_was_set_up_before_the_addition_changed_its_meaning_teaches_nothing(tmp_path):
    desk, rng = Desk(tmp_path, None, calibrations={"finishing": "b"}), np.random.default_rng(0)
    with closing(desk.history):
        before, after = orders(3, 2)
        desk.request(before)
        desk.change(limits={"broadsiding": replace(BROADSIDING_LIMITS, addition="added_at_ends")})
        desk.request(after)
        for learned, order in enumerate((before, after)):
            desk.send(plant.applied(piece := plant.MILL.roll(order, rng)))
            desk.see(piece, "finishing")
            assert desk.adviser.controller.posterior.pieces == learned
            desk.wait(60)


def roll_past_a_finishing_camera(folder, saving):
    """16 slabs, of which each fourth is straight. After 8, a restart changes the trim and the addition's meaning."""
    desk, rng = Desk(folder, None, calibrations={"finishing": "b"}), np.random.default_rng(0)
    for number, order in enumerate(orders(3, 16)):
        if number == 8:
            desk.change(limits={"broadsiding": replace(BROADSIDING_LIMITS, addition="added_at_ends")}, trim_mm=60)
        if number in (5, 8, 12):
            desk.restart(saving=saving and number < 12)
        if number % 4 == 3:
            flat = replace(order.slab, width_ratio=1.0, length_ratio=order.slab.length_ratio * order.slab.width_ratio)
            assert "rolled straight" in desk.request(replace(order, slab=flat)).reason
            continue
        as_set = order.with_profile("broadsiding", desk.request(order).settings)
        piece = plant.MILL.roll(replace(as_set, trim_mm=desk.conditions.trim_mm), rng)
        desk.send(plant.applied(piece))
        desk.see(piece, "finishing")
        desk.wait(60)
    return desk


@pytest.mark.parametrize("saving", [True, False], ids=["from its memory", "from the history"])
def test_restarts_and_replay_agree_with_a_finishing_camera_alone(tmp_path, saving):
    with closing((desk := roll_past_a_finishing_camera(tmp_path, saving)).history):
        records = records_of(desk)
    advice = [record.broadsiding.advice for record in records]
    assert [number for number, each in enumerate(advice) if each.reason == "no piece has been measured yet"] == [0, 8]
    assert advice[6].reason.endswith("from 5 pieces") and advice[14].reason.endswith("from 5 pieces")
    replay = Replay(tmp_path, desk.conditions.limits, None, {}, shelf=lambda _: None)
    assert [each.advice["broadsiding"] for each in replay.run(records)] == advice


def test_finished_ends_alone_are_exported_but_train_no_bundle(tmp_path, platevision):
    with closing(roll_past_a_finishing_camera(tmp_path / "data", saving=True).history) as history:
        assert reading.count_learnable_after(history.connection, 0) == (0, 0)  # so no retraining falls due
    said = platevision("export", plant.write_config(tmp_path), "-o", tmp_path / "out.csv").stderr
    assert "Wrote 12 of 16" in said and "12 have no intermediate ends" in said
    with pytest.raises(InputError, match="the service learns its settings without one"):
        train(read_pieces(tmp_path / "out.csv", "finished"), ENDS_ONLY_LIMITS, tmp_path / "model")
