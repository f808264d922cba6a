"""Learning the sizing profile on the job: the real line, history and controller, on a simulated mill with sides."""

import csv
import shutil
from contextlib import closing
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from platevision.core import messages as m
from platevision.core.profiles import PROFILED_PASSES, SETTING_COLUMNS
from platevision.core.records.plates import PlateRecord
from platevision.edge.backup import back_up
from platevision.edge.history.housekeeping import HistoryConfig
from platevision.edge.replay.table import ADVICE_COLUMNS
from platevision.edge.service import health
from platevision.edge.service.quality import QualityWatch
from platevision.simulator.level2 import sizing_order, slab_order
from platevision.simulator.rolling import ENDS_ONLY_LIMITS, EXAMPLE_LIMITS
from platevision.tables.pieces import read_pieces
from tests.service import plant
from tests.service.desk import Desk
from tests.service.test_learning import MEMORY, records_of, take_up
from tests.service.test_running import alarms, in_loop, running, until

MILL = plant.SIZING_MILL
(PIECE,) = plant.rolled_pieces(1, mill=MILL)
NEXT = MILL.order(np.random.default_rng(7), "NEXT")


def orders(count, seed=2):
    return islice(MILL.schedule(np.random.default_rng(seed), "S"), count)


def learned(desk):
    return [desk.adviser.controller.posteriors[name].pieces for name in PROFILED_PASSES]


def advice_for(desk, order):
    desk.request(desk.size(order)[1])
    return [desk.record(order).profile(name).advice for name in PROFILED_PASSES]


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path / "data", None, limits=EXAMPLE_LIMITS)
    yield desk
    desk.history.close()


@pytest.fixture(scope="module")
def day(tmp_path_factory, bundle):
    """A first day, with a kill, late and corrected reports, and the promotion of a bundle that knows no sides."""
    folder, rng, waiting, sized = tmp_path_factory.mktemp("sized"), np.random.default_rng(0), [], []
    desk = Desk(folder / "data", None, limits=EXAMPLE_LIMITS)
    for number, order in enumerate(orders(24), start=1):
        setup = desk.send(sizing_order(order))
        sized.append((order, setup))
        order = order.with_profile("sizing", setup.settings)
        if number % 5:
            desk.send(plant.applied(order, "sizing"))
        desk.wait(20)
        if waiting:  # between the two requests, so that each is answered from other knowledge
            desk.see(earlier := waiting.pop(), "finishing")
            desk.send(plant.applied(earlier, "sizing"))
        if number % 7 == 0:
            desk.send(slab_order(order, temperature_c=1101.0))
        waiting.append(desk.follow(order, rng, MILL)[1])
        if number == 12:
            desk.restart(saving=False)
        if number == 20:
            take_up(desk, "promotion", bundle)
    desk.adviser.controller.save()
    records = records_of(desk)
    back_up(desk.folder, folder / "copy", HistoryConfig(keep_free_gb=0))
    asked_at, advice = desk.now, advice_for(desk, NEXT)
    desk.history.close()
    config = plant.write_config(folder, EXAMPLE_LIMITS)
    return SimpleNamespace(
        folder=folder,
        config=config,
        desk=desk,
        sized=sized,
        records=records,
        advice=advice,
        asked_at=asked_at,
    )


def test_from_nothing_it_advises_sizing_and_saves_steel_at_the_sides(day):
    assert day.sized[0][1].code == "declined"
    sides_mm2 = [
        [MILL.expected_losses_mm2(each)[1] for each in (order.with_profile("sizing", setup.settings), order)]
        for order, setup in day.sized[12:]
    ]
    ours_mm2, own_mm2 = np.sum(sides_mm2, axis=0)
    assert ours_mm2 < 0.9 * own_mm2


def test_the_finished_widths_are_predicted_stored_and_published(day):
    told = [each for each in day.desk.published if isinstance(each, m.WidthPrediction)]
    assert [each.widths_mm for each in told] == [
        record.forecast.widths.widths_mm for record in day.records if record.forecast and record.forecast.widths
    ]
    record, *_, worst = sorted(day.records[-8:-1], key=lambda each: each.width_forecast_error_mm())
    assert worst.width_forecast_error_mm() < 6

    def alarms_if_off_by(error_mm):
        widths = record.forecast.widths
        shifted = replace(widths, **{name: [mm + error_mm for mm in row] for name, row in vars(widths).items()})
        pieces = [replace(record, id=row, forecast=replace(record.forecast, widths=shifted)) for row in range(12)]
        return [alarm.name for alarm in QualityWatch().alarms(pieces, record.forecast.model)]

    assert "sizing_model_drift" in set(alarms_if_off_by(40)) - set(alarms_if_off_by(0))


def test_both_sets_are_replayed_exactly_and_the_sizing_settings_exported(day, platevision, tmp_path):
    platevision("replay", day.config, "-o", tmp_path / "replay.csv")
    with (tmp_path / "replay.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for name in (name for names in ADVICE_COLUMNS.values() for name in names):
        assert [row[f"replayed_{name}"] for row in rows] == [row[f"recorded_{name}"] for row in rows]
        assert sum(bool(row[f"recorded_{name}"]) for row in rows) > 10
    platevision("export", day.config, "-o", tmp_path / "pieces.csv")
    exported = read_pieces(tmp_path / "pieces.csv", "finished")
    assert [each.profiles["sizing"] for each in exported] == [setup.settings for _, setup in day.sized[:-1]]


@pytest.mark.parametrize("has_memory", [True, False])
def test_a_restart_gives_the_advice_that_was_due_for_both_passes(day, tmp_path, has_memory):
    folder = shutil.copytree(day.folder / "copy", tmp_path / "data")
    if not has_memory:
        (folder / MEMORY).unlink()
    desk = Desk(folder, day.desk.model, **vars(day.desk.conditions))
    desk.now = day.asked_at
    with closing(desk.history):
        assert advice_for(desk, NEXT) == day.advice
    assert not (folder / f"{MEMORY}.unused").exists()


def test_the_sides_are_learned_while_both_the_widths_and_the_applied_sizing_are_known(desk):
    desk.send(sizing_order(PIECE))
    desk.send(plant.applied(PIECE))
    _, tail = desk.see(PIECE, "roughing")
    assert learned(desk) == [0, 1] and "sizing" not in desk.record(PIECE).as_piece().profiles
    desk.send(plant.applied(PIECE, "sizing"))
    assert learned(desk) == [1, 1]
    desk.line.take_ends([replace(tail, plate=PlateRecord("steam"))], desk.now)
    assert learned(desk) == [0, 1]
    desk.line.take_ends([tail], desk.now)
    assert learned(desk) == [1, 1]


def test_widths_teach_the_sides_though_the_head_was_refused(desk):
    desk.request(desk.size(PIECE)[1])
    desk.send(plant.applied(PIECE))
    desk.see(PIECE, "finishing", ["tail"], turned_deg=180)
    for saving in (False, True):
        desk.restart(saving)
        assert learned(desk) == [1, 0] and not (desk.folder / f"{MEMORY}.unused").exists()
    records = [desk.record(PIECE)]
    assert [desk.adviser.without_feedback(records, name) for name in PROFILED_PASSES] == [[], records]


def test_without_sizing_limits_no_widths_are_published_and_the_replay_has_no_sizing_column(desk, platevision, tmp_path):
    desk.change(limits=ENDS_ONLY_LIMITS)
    desk.restart()
    for piece in plant.rolled_pieces(8, mill=MILL):
        desk.roll(piece)
    assert {each.type for each in desk.published} == {"setup", "measurement", "outline", "prediction"}
    platevision("replay", plant.write_config(tmp_path), "-o", tmp_path / "replay.csv")
    header = (tmp_path / "replay.csv").read_text().splitlines()[0]
    assert header.endswith("yield_percent") and not any(name in header for name in SETTING_COLUMNS["sizing"])


def test_a_reversed_sizing_profile_stops_its_own_advice_alone(desk):
    rng, mill = np.random.default_rng(0), replace(MILL, sizing_response_drift=-1.0)
    desk.change(lifetime_s=10**5)
    standing = []
    for order in orders(40):
        ahead = replace(order, piece_id=f"ahead of {order.piece_id}")
        standing += [setup for setup in (desk.send(sizing_order(ahead)), desk.request(ahead)) if setup.valid]
        desk.follow(desk.size(order)[1], rng, mill)
        if desk.adviser.controller.faults:
            break
    (alarm,) = health.fault_alarms(desk.adviser.controller.faults)
    assert alarm.name.startswith("sizing_") and alarm.problem.endswith("keeps its own sizing settings")
    desk.line.review(desk.now)
    endings = {(each.profiled_pass, desk.record(each).setups[each.profiled_pass].ended) for each in standing}
    assert endings == {("sizing", "withdrawn"), ("broadsiding", None)}


def test_sizing_advice_alone_stops_when_no_widths_are_measured(tmp_path):
    desk = Desk(tmp_path / "data", None, limits=EXAMPLE_LIMITS)
    for piece in plant.rolled_pieces(10, mill=MILL):
        desk.size(piece)
        desk.roll(replace(piece, mid_widths_mm=None, widths_mm=None, simulated=False))
    desk.history.close()

    async def story():
        async with running(tmp_path, mill_limits=EXAMPLE_LIMITS, mode="closed_loop") as (service, level2):
            await level2.take(m.Health, state="maintenance_required")
            await until(lambda: "no_sizing_feedback" in alarms(service))
            assert (await level2.request(sizing_order(NEXT))).code == "no_feedback"
            assert (await level2.request(slab_order(NEXT))).code in ("recommended", "declined")

    in_loop(story)
