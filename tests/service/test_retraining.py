"""The running service retrains, promotes and stores, and people overrule it."""

import asyncio
import logging
import os
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from platevision.cli.retraining import retrain
from platevision.core.errors import InputError
from platevision.core.pieces import Ends
from platevision.edge.advice import registry
from platevision.edge.advice.promotion import RetrainingJob, RetrainingResult
from platevision.edge.history import changes
from platevision.edge.history.database import opened
from platevision.edge.history.store import History
from platevision.edge.service import learning
from platevision.models.plan_view.memory import read_memory
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.training.train import train
from platevision.simulator.level2 import slab_request
from platevision.simulator.rolling import BROADSIDING_LIMITS, ENDS_ONLY_LIMITS
from tests.service import eager_training, plant
from tests.service.desk import Desk
from tests.service.test_running import alarms, in_loop, running, until

CALIBRATIONS = dict.fromkeys(("roughing", "finishing"), plant.CAMERA.fingerprint)


@pytest.fixture(scope="module")
def poor_bundle(tmp_path_factory):
    """Ready by its own scores, but from a mill whose finishing stand does something else to the ends."""
    pieces = plant.MILL.history(80, np.random.default_rng(2))
    longer = [Ends(1.8 * each.finished.head_mm, 1.8 * each.finished.tail_mm) for each in pieces]
    pieces = [replace(each, finished=ends, simulated=False) for each, ends in zip(pieces, longer, strict=True)]
    train(pieces, ENDS_ONLY_LIMITS, folder := tmp_path_factory.mktemp("poor") / "bundle", report=False, quick=True)
    return folder


@pytest.fixture(scope="module")
def history(tmp_path_factory, bundle, poor_bundle):
    """A data folder with just enough pieces for a retraining, all later than both bundles."""
    desk = Desk(tmp_path_factory.mktemp("history"), None, calibrations=CALIBRATIONS)
    desk.history.save_calibration("finishing", plant.CAMERA)
    desk.now = desk.now._replace(wall_s=time.time())
    desk.adviser.advise = desk.adviser.forecast = lambda *_: None  # only the pieces are needed
    for piece in plant.MILL.history(learning.LEAST_NEW_PIECES, np.random.default_rng(5)):
        desk.roll(piece)
    desk.adviser.controller.save()
    desk.history.close()
    return desk.folder


@pytest.fixture
def folder(tmp_path, history, monkeypatch, caplog):
    monkeypatch.setattr(learning, "PAUSE_S", 0.02)
    caplog.set_level(logging.INFO)
    shutil.copytree(history, tmp_path / "data")
    return tmp_path


def logged(folder):
    with opened(folder / "data") as connection:
        return changes.changes_of(connection, *changes.MODEL_CHANGES)


def state(service):
    return service.snapshot().model, service.snapshot().learning


def id_of(bundle):
    return PlanViewModel.load(bundle).bundle_id


def trainers():
    def is_trainer(child):
        try:
            return learning.TRAINER in child.cmdline()
        except psutil.Error:
            return False

    return list(filter(is_trainer, psutil.Process().children()))


def test_a_released_model_gives_way_to_a_better_one_which_can_be_rolled_back(
    folder, poor_bundle, piece, monkeypatch, caplog
):
    monkeypatch.setattr(learning, "TRAINER", eager_training.__name__)
    monkeypatch.setattr(learning, "TRAINER_NICENESS", 0)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    poor = id_of(poor_bundle)

    async def story():
        async with running(folder, mode="advisory", model=str(poor_bundle)) as (service, level2):
            await until(lambda: not alarms(service))
            assert state(service) == (poor, "pinned") and "retraining" not in caplog.text
            await service.release_model("operator")
            await until(lambda: state(service)[0] != poor or "not promoted" in caplog.text or alarms(service))
            promotion = logged(folder)[-1]
            assert (promotion.kind, state(service)) == ("promotion", (promotion.value, "on")), caplog.text
            assert promotion.who.startswith("the service (") and "later pieces, against" in promotion.who
            await level2.request(slab_request("A", piece.slab, piece.broadsiding))
            setup = service.snapshot().pieces[-1].broadsiding.setup
            assert (setup.code, setup.model) == ("recommended", promotion.value)
            await service.roll_back_model("operator")
            assert state(service) == (poor, "pinned")
        assert read_memory(folder / "data" / "learned.npz").basis.startswith(promotion.value)

    in_loop(story)
    assert caplog.text.count("retraining the networks") == 1


def test_a_model_that_is_no_better_is_not_put_forward(folder, bundle):
    (half_written := folder / "data" / "bundles" / "..candidate.killed").mkdir(parents=True)
    with eager_training.shortened():
        result = retrain(RetrainingJob(folder / "data", ENDS_ONLY_LIMITS, bundle))
    assert result.candidate is None and "later pieces, against" in result.reason
    assert not half_written.exists() and registry.shelved_ids(folder / "data") == []


def test_training_gives_way_and_neither_its_death_nor_a_stop_upsets_the_service(folder, piece, monkeypatch):
    async def idle_trainer():
        await until(lambda: any(os.sched_getscheduler(each.pid) == os.SCHED_IDLE for each in trainers()))
        return trainers()[0]

    async def story():
        monkeypatch.setattr(learning, "AFTER_A_FAILURE_S", 0)
        async with running(folder, mode="advisory") as (service, level2):
            first = await idle_trainer()
            assert first.nice() == 19
            first.kill()
            await until(lambda: "learning" in alarms(service))
            assert alarms(service)["learning"].problem.startswith("retraining failed: its process")
            second = await idle_trainer()
            await until(lambda: "roughing_camera" not in alarms(service))
            assert (await level2.request(slab_request("A", piece.slab, piece.broadsiding))).valid
        await until(lambda: not second.is_running())

    in_loop(story)


@pytest.mark.parametrize("choice", ["activation", "activation and release"])
def test_a_person_who_chooses_during_a_training_wins(folder, bundle, poor_bundle, monkeypatch, caplog, choice):
    async def story():
        started, chosen = asyncio.Event(), asyncio.Event()

        async def training(_):
            started.set()
            await chosen.wait()
            return RetrainingResult(bundle, "better")

        monkeypatch.setattr(learning, "_in_own_process", training)
        async with running(folder) as (service, _):
            await started.wait()
            await service.activate_model(poor_bundle, "operator")
            if choice.endswith("release"):
                await service.release_model("operator")
            chosen.set()
            await until(lambda: "not promoted: a person has chosen" in caplog.text)
            assert [state(service)[0]] == registry.shelved_ids(folder / "data") == [id_of(poor_bundle)]

    in_loop(story)


def test_a_full_disk_raises_an_alarm_and_starts_no_endless_training(folder, piece, monkeypatch):
    jobs = []

    def refuse(error):
        def write(*_, **__):
            raise error

        return write

    async def training(job):
        jobs.append(job)
        monkeypatch.setattr(History, "save_facts", refuse(sqlite3.OperationalError("database or disk is full")))
        return RetrainingResult(None, "no better")

    async def story():
        monkeypatch.setattr(learning, "_in_own_process", training)
        with monkeypatch.context() as disk:
            disk.setattr("platevision.models.plan_view.memory.write_file", refuse(OSError(28, "No space left")))
            async with running(folder, mode="advisory") as (service, level2):
                await until(lambda: list(alarms(service)) == ["learning"])
                assert "cannot be stored" in alarms(service)["learning"].problem
                assert (await level2.request(slab_request("A", piece.slab, piece.broadsiding))).valid
                disk.undo()
                await until(lambda: "retraining failed: database or disk" in alarms(service)["learning"].problem)

    in_loop(story)
    assert len(jobs) == 1


def test_a_candidate_that_cannot_be_written_raises_the_alarm(folder, monkeypatch):
    monkeypatch.setattr(learning, "TRAINER", eager_training.__name__)
    monkeypatch.setattr(learning, "TRAINER_NICENESS", 0)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    (folder / "data" / "bundles").mkdir(exist_ok=True)
    (folder / "data" / "bundles" / ".candidate").write_text("in the way")

    async def story():
        async with running(folder, mode="advisory") as (service, _):
            await until(lambda: "learning" in alarms(service))
            assert ".candidate" in alarms(service)["learning"].problem

    in_loop(story)


def test_with_learning_off_nothing_is_trained_and_only_a_bundle_advises(folder, bundle, piece, caplog):
    async def story():
        async with running(folder, mode="advisory", learning=False) as (service, level2):
            await until(lambda: list(alarms(service)) == ["no_model"])
            assert (await level2.request(slab_request("A", piece.slab, piece.broadsiding))).code == "no_model"
            await service.activate_model(bundle, "operator")
            assert (await level2.request(slab_request("B", piece.slab, piece.broadsiding))).valid
            assert state(service) == (id_of(bundle), "off")
            await service.release_model("operator")
            with pytest.raises(InputError, match="no model is pinned"):
                await service.release_model("operator")

    in_loop(story)
    assert "retraining" not in caplog.text


def test_retraining_falls_due_however_many_straight_slabs_follow(folder, monkeypatch):
    async def not_promoted(job):
        jobs.append(job)
        return RetrainingResult(None, "no better")

    with closing(History(folder / "data")) as history, history.writing():
        straight = "INSERT INTO pieces (piece_id, created_at, touched_s, simulated, rejected, pass_count, learnable,"
        straight += " held_out, hold_out_share, live) VALUES ('straight', 0, 0, 0, 0, 9, 0, 0, 0, 0)"
        history.connection.executemany(straight, [()] * 50 * learning.LEAST_NEW_PIECES)
    monkeypatch.setattr(learning, "_in_own_process", not_promoted)
    jobs = []

    async def story():
        async with running(folder, mode="advisory"):
            await until(lambda: jobs)

    in_loop(story)
    assert len(jobs) == 1


def test_pieces_under_another_meaning_of_the_addition_are_not_retrained_on(folder):
    result = retrain(
        RetrainingJob(folder / "data", {"broadsiding": replace(BROADSIDING_LIMITS, addition="unused")}, None)
    )
    assert not (result.candidate or result.has_failed) and "meaning of G_b" in result.reason
