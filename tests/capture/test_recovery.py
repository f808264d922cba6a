"""Cameras and processes that fail."""

import asyncio
import os
import subprocess
import sys
import time
from itertools import pairwise

import psutil
import pytest

from platevision.core.errors import InputError
from platevision.core.frame_feed import FrameFeed
from platevision.edge.capture.supervisor import probe
from tests.capture.scenes import PATIENCE_S, camera_config, picture, running
from tests.gentl.rig import Quirk

SERVICE = """
import asyncio, pathlib, sys
from platevision.edge.capture.config import CameraConfig
from platevision.edge.capture.supervisor import CameraSupervisor

async def main():
    config = CameraConfig.model_validate_json(sys.argv[1])
    async for status in CameraSupervisor("roughing", config, pathlib.Path(sys.argv[2])).events():
        print(status.state, flush=True)

asyncio.run(main())
"""


@pytest.mark.parametrize(("fault", "cause"), [("unplug", "refused"), ("hang", "hung"), ("crash", "crashed")])
def test_a_camera_recovers_by_itself_and_keeps_its_counts(tmp_path, rig, fault, cause):
    device = rig.camera(1)
    device.load([picture()])

    async def scenario():
        config = camera_config(tmp_path, **device.config, timeout_s=3 if fault == "hang" else 60)
        async with running(config, tmp_path) as camera:
            await camera.until(lambda: camera.status.healthy)
            config.calibration.write_text("replaced, which must not matter until the service restarts")
            camera.expect(60_000)  # nor must a mistake of the mill's
            getattr(device, fault)()
            await camera.until(lambda: camera.status.state == "lost")
            assert cause in camera.status.problem
            device.repair()
            await camera.until(lambda: camera.status.healthy)
        return camera

    camera = asyncio.run(scenario())
    assert camera.status.restarts >= 1 and not camera.status.problem
    assert all(earlier.frames <= later.frames for earlier, later in pairwise(camera.statuses))


def test_a_process_that_dies_reports_its_real_error(tmp_path, rig, monkeypatch):
    def problem():
        with pytest.raises(InputError) as refusal:
            probe("roughing", camera_config(tmp_path, **rig.camera(0).config), tmp_path)
        return str(refusal.value)

    rig.take_on(Quirk.SEARCH_EXITS)
    assert problem() == "its process ended with exit code 3 after printing: the licence has expired"
    (tmp_path / "genicam.py").write_text("raise ImportError('libpython3.so: cannot open\\nshared object file')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert problem().endswith("ImportError: libpython3.so: cannot open shared object file")


def test_a_silent_feed_raises_the_alarm_and_keeps_it_until_a_frame_comes(tmp_path):
    async def scenario():
        async with running(camera_config(tmp_path, feed=tmp_path / "feed", timeout_s=1), tmp_path) as camera:
            await camera.until(lambda: camera.status.state == "lost")
            assert "feed has sent no whole frame for 1 s" in camera.status.problem
            since = len(camera.statuses)
            await camera.until(lambda: camera.status.restarts and len(camera.statuses) > since + 2)
            assert not any(status.healthy for status in camera.statuses[since:])
            FrameFeed(tmp_path / "feed").send(picture())
            await camera.until(lambda: any(status.healthy for status in camera.statuses[since:]))

    asyncio.run(scenario())


def test_a_hung_camera_does_not_hold_up_a_stop(tmp_path, rig):
    rig.camera(0).load([picture()])
    before = set(psutil.Process().children())

    async def scenario():
        async with running(camera_config(tmp_path, **rig.camera(0).config, timeout_s=9999), tmp_path) as camera:
            await camera.until(lambda: camera.status.healthy)
            rig.camera(0).hang()
            await asyncio.sleep(0.3)

    asyncio.run(scenario())
    assert set(psutil.Process().children()) <= before


def test_even_a_hung_camera_process_dies_when_the_service_is_killed(tmp_path, rig):
    rig.camera(0).load([picture()])
    config = camera_config(tmp_path, **rig.camera(0).config).model_dump_json()
    command = [sys.executable, "-c", SERVICE, config, tmp_path]
    as_on_a_mill = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=as_on_a_mill) as service:
        try:
            assert b"running\n" in service.stdout
            (process,) = psutil.Process(service.pid).children()
            assert process.num_threads() == 3  # its loop and two pipes: no pool of OpenCV or BLAS
            rig.camera(0).hang()
            time.sleep(0.3)
        finally:
            service.kill()
    deadline_s = time.monotonic() + PATIENCE_S
    while is_alive(process):
        assert time.monotonic() < deadline_s
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_probe_tries_camera_and_calibration_together(tmp_path, rig):
    rig.camera(0).load([picture()])

    def probed(**keys):
        return probe("roughing", camera_config(tmp_path, **rig.camera(0).config | keys), tmp_path)

    assert "612x512" in probed()
    for keys, cause in [
        ({"serial": "PV0002"}, "the frame is 64x48"),
        ({"serial": "PV0009"}, "no camera has the serial number PV0009"),
        ({"calibration": tmp_path / "gone.yaml"}, "gone.yaml"),
        ({"region_px": (0, 0, 700, 100)}, "does not lie within"),
        ({"exposure": {"max_blur_mm": 0.01}}, "needs at least 10"),
    ]:
        with pytest.raises(InputError, match=cause):
            probed(**keys)
