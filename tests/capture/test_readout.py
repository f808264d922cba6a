"""Mirroring, offsets and binning stay as they were at the calibration, or the camera is refused."""

import asyncio
import resource
from dataclasses import replace

import numpy as np
import pytest

from platevision.calibration.camera import Calibration
from platevision.calibration.knock.background import Background, background_path
from platevision.calibration.lens.model import Lens
from platevision.calibration.readout import readout_of_picture, shared_readout, write_snapshot
from platevision.core.errors import InputError
from platevision.edge.capture.sources.deliveries import Frame
from platevision.edge.capture.supervisor import probe
from tests.capture.scenes import CALIBRATION, camera_config, first, picture, running, stream
from tests.gentl.descriptions import MODELS, choice


def test_a_snapshot_hands_its_readout_to_the_calibration_and_a_power_cut_is_undone(platevision, rig, tmp_path):
    camera, table = rig.camera(0), picture(ambient=60)
    camera.load([table[:, ::-1]])  # it looks through a mirror
    options = ["--serial", "PV0001", "--set", "ReverseX=1", "--set", "OffsetX=16", "--snapshot", "table.png"]
    platevision("cameras", "--producer", rig.producer, *options, cwd=tmp_path)
    readout = {"BinningHorizontal": 1, "ReverseX": True, "Width": 612, "Height": 512, "OffsetX": 16}
    assert readout_of_picture(tmp_path / "table.png") == readout

    points_mm = np.mgrid[-1200:1201:800, -1500:1501:1000, 0:1].reshape(3, -1).T
    rows = np.hstack([CALIBRATION.pixels_from_table(points_mm), points_mm])
    np.savetxt(tmp_path / "survey.csv", rows, "%.2f", ",", header="u,v,x_mm,y_mm,z_mm", comments="")
    lens = Lens(CALIBRATION.image_size, CALIBRATION.camera_matrix, CALIBRATION.dist_coeffs)
    command = ["calibrate", "table", "survey.csv", "--lens", "lens.yaml", "--image", "table.png", "-o", "made.yaml"]
    replace(lens, metadata={"readout": readout | {"OffsetX": 0}}).save(tmp_path / "lens.yaml")
    assert "OffsetX is 16 but was 0 for the lens file" in platevision(*command, cwd=tmp_path, exit_code=2).stderr
    lens.save(tmp_path / "lens.yaml")
    platevision(*command, cwd=tmp_path)
    assert Calibration.load(tmp_path / "made.yaml").readout == readout

    camera.panel.reverse_x = camera.panel.offset_x = 0
    result = probe("roughing", camera_config(tmp_path, **camera.config, calibration=tmp_path / "made.yaml"), tmp_path)
    assert "the background is where it was" in result
    assert (camera.panel.reverse_x, camera.panel.offset_x) == (1, 16)

    write_snapshot(tmp_path / "later.png", table, readout | {"ReverseX": False})
    measured = platevision(
        "measure", "later.png", "--calibration", "made.yaml", "--thickness", 60, cwd=tmp_path, exit_code=2
    )
    assert "later.png: ReverseX is False but was True at the calibration" in measured.stderr


def test_a_snapshot_that_the_disk_cuts_short_is_not_kept(tmp_path):
    frame, path = np.zeros((512, 612), np.uint8), tmp_path / "table.tif"
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (frame.nbytes, usual[1]))  # no room for the header's share
    try:
        with pytest.raises(OSError, match="too large"):
            write_snapshot(path, frame, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not path.exists()


def test_the_background_betrays_lost_mirroring_that_no_calibration_recorded(rig, tmp_path):
    camera, table = rig.camera(0), picture(ambient=60)
    camera.load([table[:, ::-1]])
    config = camera_config(tmp_path, **camera.config)
    Background.from_frame(table, CALIBRATION.fingerprint).save(background_path(config.calibration))

    async def status_with(config):
        async with running(config, tmp_path / "data") as supervisor:
            await supervisor.until(lambda: supervisor.status.frames)
        return supervisor.status

    assert "mirrored since calibration" in asyncio.run(status_with(config)).problem
    assert not (tmp_path / "data/roughing.readout.yaml").exists()
    assert asyncio.run(status_with(camera_config(tmp_path, **camera.config, features={"ReverseX": True}))).healthy
    assert "ReverseX: true" in (tmp_path / "data/roughing.readout.yaml").read_text()


def test_a_calibration_with_no_readout_keeps_the_first_one_that_it_measured_with(rig, tmp_path):
    camera = rig.camera(0)
    camera.load([picture()])
    binning = choice("BinningHorizontal", "binning", "Binning0 Binning1")  # as Hikrobot's cameras give it
    camera.describe(MODELS["standard"] | {"BinningHorizontal": binning})
    camera.panel.offset_x, config = 8, camera_config(tmp_path, **camera.config)

    async def start():
        async with running(config, tmp_path / "data") as supervisor:
            await supervisor.until(lambda: supervisor.status.healthy)

    assert probe("roughing", config, tmp_path / "data") and not (tmp_path / "data").exists()
    asyncio.run(start())
    camera.panel.reverse_x, camera.panel.offset_x = 1, 0
    asyncio.run(start())
    assert (camera.panel.reverse_x, camera.panel.offset_x) == (0, 8)

    conflicting = camera_config(tmp_path, **camera.config, features={"OffsetX": 0})
    with pytest.raises(InputError, match="if that was wrong, delete"):
        probe("roughing", conflicting, tmp_path / "data")

    camera.panel.offset_x = 24
    replace(CALIBRATION, tvec_mm=CALIBRATION.tvec_mm + 1).save(config.calibration)
    asyncio.run(start())
    assert camera.panel.offset_x == 24


@pytest.mark.parametrize(
    ("calibrated", "features", "message"),
    [
        ({}, {}, "has ReverseX on, and the calibration does not say"),
        ({"ReverseX": False}, {"ReverseX": True}, "features: ReverseX is True but was False at the calibration"),
        ({"ReverseX": True, "BinningHorizontal": 2}, {}, "BinningHorizontal is 1 but was 2 .* cannot be put back"),
        ({"ReverseX": True, "ReverseY": True}, {}, "ReverseY is missing but was True"),
    ],
)
def test_a_readout_that_is_ambiguous_or_cannot_be_put_back_is_refused(rig, calibrated, features, message):
    rig.camera(0).panel.reverse_x = 1
    with pytest.raises(InputError, match=message), stream(rig, calibrated=calibrated, features=features):
        pass


def test_mirroring_that_is_stated_needs_no_record_and_one_on_record_outlasts_a_user_set(rig):
    for calibrated, features in [({}, {"ReverseX": True}), ({"ReverseX": True}, {"UserSetLoad": True})]:
        with stream(rig, calibrated=calibrated, features=features) as deliveries:
            assert first(Frame, deliveries) and rig.camera(0).panel.reverse_x == 1


def test_photos_must_share_one_readout():
    assert shared_readout({"a.jpg": {}, "b.png": {"OffsetX": 4}, "c.png": {"OffsetX": 4}}) == {"OffsetX": 4}
    with pytest.raises(InputError, match=r"c\.png: OffsetX is 8 but was 4 for b\.png"):
        shared_readout({"a.jpg": {}, "b.png": {"OffsetX": 4}, "c.png": {"OffsetX": 8}})
