"""The commands, as an engineer commissioning the service would use them."""

import asyncio
import csv
import socket
import urllib.request
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from platevision.core.frame_feed import FrameFeed
from platevision.core.messages import Health, Measurement, Prediction
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.history import reading
from platevision.edge.history.database import opened
from platevision.edge.replay.run import Replay
from platevision.edge.service.config import ServiceConfig
from platevision.simulator.level2 import connect, slab_request
from platevision.simulator.rolling import ENDS_ONLY_LIMITS
from platevision.tables.pieces import read_pieces
from tests.service import plant

STANDS = ("roughing", "finishing")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


async def roll(piece, port, folder):
    async with asyncio.timeout(plant.PATIENCE_S), connect(port) as level2:
        await level2.take(Health, state="normal")
        await level2.request(slab_request(piece.piece_id, piece.slab, piece.broadsiding))
        await level2.request(plant.applied(piece))
        for stand in STANDS:
            frames, feed = plant.film([piece], stand), FrameFeed(folder / stand)
            await level2.request(plant.last_pass(piece, stand))
            for number in plant.passage(0):
                feed.send(frames[number])
            while not level2.take_if_here(Measurement, stand=stand, end="tail"):
                feed.send(frames[0])
                await asyncio.sleep(0.2)
        return level2.take_if_here(Prediction)


@pytest.fixture(scope="module")
def shift(tmp_path_factory, platevision, bundle):
    """The service measures one piece with no model and, after an activation, another."""
    folder, metrics_port = tmp_path_factory.mktemp("shift"), free_port()
    cameras = {stand: {"calibration": "camera.yaml", "feed": stand, "timeout_s": 60} for stand in STANDS}
    tracking = {"clearing_s": 0, "least_gap_s": 60}
    config = plant.write_config(folder, cameras=cameras, metrics={"port": metrics_port}, tracking=tracking)
    pieces = [replace(piece, piece_id=name) for piece, name in zip(plant.rolled_pieces(2), ("007", "=A1"), strict=True)]
    with plant.ServiceProcess(config) as service:
        service.wait_for_log("running in shadow mode")
        predictions = [asyncio.run(roll(pieces[0], service.port(), folder))]
        platevision("model", "activate", config, bundle)
        service.wait_for_log("is active")
        predictions.append(asyncio.run(roll(pieces[1], service.port(), folder)))
        second = platevision("run", config, exit_code=2)
        with urllib.request.urlopen(f"http://127.0.0.1:{metrics_port}/metrics") as page:
            metrics = page.read().decode()
        checked = platevision("check", "--files-only", config)
        exit_code, log = service.stop(), service.log
    return SimpleNamespace(**locals())


def test_the_service_runs_and_stops_cleanly(shift):
    assert shift.exit_code == 0 and shift.log.endswith("stopped\n") and "Traceback" not in shift.log
    assert [prediction and prediction.piece_id for prediction in shift.predictions] == [None, "=A1"]
    assert "another platevision service" in shift.second.stderr
    assert 'platevision_ends_total{code="attributed",stand="roughing"} 4.0' in shift.metrics
    assert len(list(shift.folder.glob("data/key-frames/*/*.jpg"))) == 8


def test_check_reads_the_history_of_a_running_service(shift):
    assert "in its latest 2 pieces" in shift.checked.stdout
    assert shift.checked.stdout.endswith("pass (finishing, before the last), left.\n")


def test_export_writes_what_train_reads(shift, platevision, tmp_path):
    platevision("export", shift.config, "-o", tmp_path / "history.csv")
    for exported, true in zip(read_pieces(tmp_path / "history.csv", "finished"), shift.pieces, strict=True):
        assert (exported.piece_id, exported.slab, exported.broadsiding) == (true.piece_id, true.slab, true.broadsiding)
        assert np.abs(exported.finished.head_mm - true.finished.head_mm).mean() < 3
    refused = platevision("export", shift.config, "-o", tmp_path / "none.csv", "--until", "2001-01-01", exit_code=2)
    assert "none of the 0 pieces" in refused.stderr and not (tmp_path / "none.csv").exists()


def test_replay_under_another_calibration(shift, platevision, tmp_path):
    replace(plant.CAMERA, tvec_mm=plant.CAMERA.tvec_mm * 1.01).save(tmp_path / "further.yaml")
    max(shift.folder.glob("data/key-frames/*/*.npz")).unlink()
    options = ("--finishing-calibration", tmp_path / "further.yaml", "-o", tmp_path / "replay.csv")
    result = platevision("replay", shift.config, *options)
    first, second = csv.DictReader((tmp_path / "replay.csv").read_text().splitlines())
    assert float(first["replayed_width_mm"]) / float(first["recorded_width_mm"]) == pytest.approx(1.01, abs=0.001)
    assert first["replayed_reason"] == first["recorded_reason"] == "no piece has been measured yet"
    assert second["replayed_reason"].endswith("history and the last 1 piece")
    assert "no longer kept" in second["note"]
    assert "of 2 pieces" in result.stdout


def test_replay_under_another_model(shift, platevision, bundle, tmp_path):
    result = platevision("replay", shift.config, "--model", bundle, "-o", tmp_path / "replay.csv")
    first, _ = csv.DictReader((tmp_path / "replay.csv").read_text().splitlines())
    assert first["replayed_Dh_b"] and not first["recorded_Dh_b"]
    assert "The advice differs for 0" not in result.stdout


def test_replay_under_the_same_calibration_gives_the_recorded_contours(shift):
    replay = Replay(shift.folder / "data", ENDS_ONLY_LIMITS, None, {"roughing": Gauge(plant.CAMERA)})
    with opened(replay.data_folder) as connection:
        first, second = replay.run(reading.pieces_in(connection, reading.ALL_TIME))
    for each in (first, second):
        assert len(each.again.shapes("roughing")) == 2 and each.again.ends == each.recorded.ends


def test_init_writes_a_file_that_check_finds_fault_with(platevision, tmp_path):
    platevision("init", tmp_path)
    config = tmp_path / "platevision.yaml"
    assert "exists already" in platevision("init", tmp_path, exit_code=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        text = config.read_text().replace("4850", str(taken.getsockname()[1]))
        config.write_text(text.replace("4851", "0").replace("4840", "0").replace("mode: shadow", "mode: closed_loop"))
        lines = platevision("check", config, exit_code=1).stdout.splitlines()
    failed = [line.split()[1] for line in lines if line.startswith("FAILED")]
    assert failed == ["limits", "json", "roughing", "finishing"]
    assert lines[-1].startswith("Next step: calibrate the camera: roughing, finishing")
    assert not (tmp_path / "data").exists()


def test_check_passes_a_sound_configuration(platevision, tmp_path):
    result = platevision("check", plant.write_config(tmp_path))
    assert "FAILED" not in result.stdout and "holds the simulator's limits" in result.stderr
    assert "needed: slab or slab_order, applied, pass (roughing" in result.stdout
    assert result.stdout.endswith("Next step: start the service with `platevision run`, and connect Level 2.\n")


def test_init_keeps_a_mills_own_limits_and_takes_a_data_folder(platevision, tmp_path):
    own = "{L1_b: [70, 90], L2_b: [300, 500], Dh_b: [0, 5], G_b: [0, 1], max_slope: 0.01}"
    (tmp_path / "limits.yaml").write_text(own)
    platevision("init", ".", "--data-folder", "disk: #2", cwd=tmp_path)
    config = ServiceConfig.load(tmp_path / "platevision.yaml")
    assert config.limits.read_text() == own and config.data_folder == tmp_path / "disk: #2"


def test_the_files_alone_can_be_checked_while_the_ports_are_held(platevision, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config = plant.write_config(tmp_path, dashboard={"port": taken.getsockname()[1]})
        platevision("check", "--files-only", config)
    (tmp_path / "camera.yaml").unlink()
    assert "FAILED  roughing camera" in platevision("check", "--files-only", config, exit_code=1).stdout
