"""The whole service in this process, with a real camera process and real sockets."""

import asyncio
import logging
import shutil
import socket
import threading
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.core.frame_feed import FrameFeed
from platevision.core.messages import Health, Measurement, ModelRequest
from platevision.edge.history import changes, reading
from platevision.edge.history.database import opened
from platevision.edge.service import housekeeper
from platevision.edge.service import service as service_module
from platevision.edge.service.checks import check
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.service import Service
from platevision.simulator.level2 import connect, slab_request
from tests.service import plant
from tests.service.desk import Desk


def in_loop(story):
    asyncio.run(asyncio.wait_for(story(), plant.PATIENCE_S))


@asynccontextmanager
async def running(folder, simulated_mill=False, **keys):
    config = ServiceConfig.load(plant.write_config(folder, **keys))
    async with Service(config, simulated_mill) as service, connect(service.links[0].port) as level2:
        yield service, level2


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


def alarms(service):
    return {alarm.name: alarm for alarm in service.snapshot().alarms}


def test_models_and_modes_change_without_a_restart(tmp_path, bundle, simulated_bundle, piece):
    async def story():
        async with running(tmp_path, mode="advisory", learning=False) as (service, level2):

            async def code(piece_id):
                return (await level2.request(slab_request(piece_id, piece.slab, piece.broadsiding))).code

            await until(lambda: list(alarms(service)) == ["no_model"])
            service.acknowledge_alarm("no_model", "operator")
            assert alarms(service)["no_model"].acknowledged_by == "operator"
            assert await code("1") == "no_model"
            await service.activate_model(shutil.copytree(bundle, tmp_path / "copy"), "operator")
            assert await code("2") == "recommended"
            shutil.rmtree(tmp_path / "copy")
            await service.activate_model(simulated_bundle, "operator")
            assert await code("3") == "simulated_model"
            with pytest.raises(InputError, match="not a model bundle"):
                await service.activate_model(tmp_path, "operator")
            await service.roll_back_model("operator")
            assert await code("4") == "recommended"
            service.set_mode("shadow", "operator")
            assert await code("5") == "shadow"
            await level2.take(Health, state="normal", mode="shadow")
            for number in range(6):
                await level2.request(plant.last_pass(piece, "roughing").model_copy(update={"piece_id": f"U{number}"}))
            await level2.take(Health, state="failure")
            assert await code("6") == "camera_sick"

    in_loop(story)
    with opened(tmp_path / "data") as connection:
        logged = changes.changes_of(connection, "acknowledgement", "model", "rollback", "mode")
    by_operator = [change.kind for change in logged if change.who == "operator"]
    assert by_operator == ["acknowledgement", "model", "model", "rollback", "mode"]


def test_a_real_service_never_advises_from_what_a_simulated_mill_taught(tmp_path, bundle, piece):
    desk = Desk(tmp_path / "data", None)
    desk.line.simulated = True
    for each in plant.rolled_pieces(3):
        desk.roll(each)
    assert desk.adviser.forecast(piece) and not desk.adviser.forecast(replace(piece, simulated=False))
    desk.history.close()

    async def story():
        async with running(tmp_path, mode="closed_loop") as (service, level2):
            for piece_id in ("with no bundle", "with a real one"):
                setup = await level2.request(slab_request(piece_id, piece.slab, piece.broadsiding))
                assert (setup.code, setup.settings) == ("simulated_model", piece.broadsiding)
                await service.activate_model(bundle, "operator")
            assert "learned from simulated pieces" in alarms(service)["simulated_model"].problem
            return service.config

    found = check(asyncio.run(story()), files_only=True)
    assert [each.subject for each in found if not each.ok and "simulated pieces" in each.detail] == ["history"]


def test_a_fault_of_the_controller_raises_its_alarm(tmp_path):
    desk = Desk(tmp_path / "data", None, calibrations={"roughing": plant.CAMERA.fingerprint})
    desk.adviser.advise = lambda *_: None
    for piece in replace(plant.MILL, response_drift=-1.0).history(40, np.random.default_rng(0)):
        desk.request(piece)
        desk.send(plant.applied(piece))
        desk.see(piece, "roughing")
    desk.history.close()

    async def story():
        async with running(tmp_path, mode="closed_loop") as (service, level2):
            assert "wrong sign" in (await level2.take(Health, state="failure")).reason
            assert "Check the sign" in alarms(service)["settings_reversed"].advice

    in_loop(story)


def test_advice_stops_when_level_2_reports_no_passes(tmp_path, bundle, piece):
    async def story():
        async with running(tmp_path, mode="closed_loop", model=str(bundle)) as (service, level2):
            await level2.take(Health, state="normal")
            codes = []
            for number in range(11):
                each = replace(piece, piece_id=str(number))
                codes.append((await level2.request(slab_request(each.piece_id, each.slab, each.broadsiding))).code)
                await level2.request(plant.applied(each))
            assert codes == ["recommended"] * 10 + ["no_feedback"]
            await until(lambda: "no_feedback" in alarms(service))

    in_loop(story)


def test_an_end_whose_last_pass_is_reported_late_keeps_its_key_frame(tmp_path, piece):
    def stored_ends():
        with opened(tmp_path / "data") as connection:
            return reading.find_ends(connection, "TRUE")

    async def story():
        frames, feed = plant.film([piece], "roughing"), FrameFeed(tmp_path / "feed")
        async with running(tmp_path, tracking={"window_s": 600, "least_gap_s": 600}) as (_, level2):
            await level2.take(Health, state="normal")
            await level2.request(plant.last_pass(piece, "roughing", number=3, last=False))
            seen_s = time.monotonic() + 300  # so the next bite comes before the ends, though it is heard after them
            for step, number in enumerate([*plant.passage(0), 0, 0, 0]):
                await asyncio.to_thread(feed.send, frames[number], seen_s + step / 2)
            await until(lambda: len(stored_ends()) == 2)
            assert [(end.attribution.code, end.frame) for end in stored_ends()] == [("earlier_pass", None)] * 2
            await level2.request(plant.last_pass(piece, "roughing"))
            await level2.take(Measurement, end="tail")

    in_loop(story)
    assert [end.frame for end in stored_ends()] == ["0000000/0000000001.jpg", "0000000/0000000002.jpg"]


def test_a_misdated_pass_raises_an_alarm(tmp_path, piece):
    async def story():
        async with running(tmp_path) as (_, level2):
            await level2.request(slab_request(piece.piece_id, piece.slab, piece.broadsiding))
            assert (await level2.request(plant.last_pass(piece, "roughing", age_s=32.0))).code == "malformed"
            assert "pass of P0: age_s is 32" in (await level2.take(Health, state="off_spec")).reason

    in_loop(story)


def test_a_stuck_job_starves_the_watchdog(tmp_path, monkeypatch):
    stuck, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(housekeeper, "tidy", lambda *_: stuck.set() or int(freed.wait(plant.PATIENCE_S)))
    monkeypatch.setattr(service_module, "STUCK_S", 0.0)
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{tmp_path.name}-{id(stuck)}")

    async def story():
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind(f"\0{tmp_path.name}-{id(stuck)}")
            systemd.setblocking(False)
            loop = asyncio.get_running_loop()
            async with running(tmp_path):
                try:
                    heard = [await loop.sock_recv(systemd, 999) for _ in range(3)]
                finally:
                    freed.set()
                assert stuck.is_set()
                assert [each.split(b"=")[0] for each in heard] == [b"READY", b"STATUS", b"STATUS"]
                while await loop.sock_recv(systemd, 999) != b"WATCHDOG=1":
                    pass

    in_loop(story)


def test_a_sister_model_answers(tmp_path, platevision, caplog):
    platevision("oxygen", "example", "-o", tmp_path / "heats.csv", "--rows", 150)
    platevision("oxygen", "train", tmp_path / "heats.csv", "--target", "oxygen_m3", "-o", tmp_path / "oxygen")
    names, values = (line.split(",") for line in (tmp_path / "heats.csv").read_text().splitlines()[:2])
    heat = {name: float(text) for name, text in zip(names, values, strict=True) if text.replace(".", "").isdigit()}

    async def story():
        async with running(tmp_path, simulated_mill=True, sisters={"bof": "oxygen"}) as (_, level2):
            answer = await level2.request(ModelRequest(model="bof", values=heat))
            assert answer.values["oxygen_m3"] == pytest.approx(heat["oxygen_m3"], rel=0.2)
            assert (await level2.request(ModelRequest(model="bof", values={}))).code == "malformed"
            assert (await level2.request(ModelRequest(model="other", values=heat))).code == "unknown_model"
        async with running(tmp_path, sisters={"bof": "oxygen"}) as (_, level2):
            assert (await level2.request(ModelRequest(model="bof", values=heat))).code == "not_allowed"

    in_loop(story)
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
