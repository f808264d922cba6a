import os

import numpy as np
import pytest

from platevision.files.images import read_image
from tests.gentl.rig import CameraRig, Quirk


def test_it_lists_the_cameras_of_the_installed_drivers(platevision, rig):
    rig.camera(0).unplug()
    installed = os.environ | {"GENICAM_GENTL64_PATH": f":{rig.producer.parent}"}
    listing = platevision("cameras", env=installed).stdout
    assert "PV0002" in listing and "Simulated camera" in listing and "PV0001" not in listing
    rig.camera(1).unplug()
    assert "No camera was found" in platevision("cameras", env=installed, exit_code=1).stderr


def test_a_snapshot_keeps_every_bit(platevision, rig, tmp_path):
    picture = np.random.default_rng(0).integers(0, 200, (48, 64))
    rig.camera(1).load([picture], pixel_format="Mono12p")
    options = [
        "--serial",
        "PV0002",
        "--set",
        "ExposureTime=300",
        "--set",
        "ReverseX=Off",
        "--snapshot",
        tmp_path / "table.png",
    ]
    result = platevision("cameras", "--producer", rig.producer, "--set", "UserSetLoad=false", *options)
    np.testing.assert_array_equal(read_image(tmp_path / "table.png"), picture * 16)
    assert rig.camera(1).panel.exposure_us == 300
    assert "dark" in result.stderr


def test_a_snapshot_whose_red_clips_is_grey_and_says_so(platevision, rig, tmp_path):
    rig.camera(0).load([np.tile([[255, 60], [60, 25]], (24, 32))], pixel_format="BayerRG8")
    result = platevision("cameras", "--producer", rig.producer, "--serial", "PV0001", "--snapshot", tmp_path / "a.png")
    assert np.all(read_image(tmp_path / "a.png") == 100) and "partly clipped" in result.stderr


def test_faulty_drivers_are_named_and_hide_no_camera(platevision, rig, tmp_path):
    quirks = (Quirk.SEARCH_FAILS, Quirk.SEARCH_CRASHES, Quirk.OPEN_FAILS, Quirk.OPEN_EXITS)
    folders = [CameraRig(tmp_path / quirk.name, quirks=quirk).producer.parent for quirk in quirks]
    (tmp_path / "old.cti").write_text("not a library")
    installed = os.environ | {"GENICAM_GENTL64_PATH": ":".join(map(str, [tmp_path, *folders, rig.producer.parent]))}
    listing = platevision("cameras", env=installed)
    assert listing.stdout.count("Simulated camera") == 2
    for words in ("old.cti: cannot be loaded", "the simulated camera refused", "the licence has expired"):
        assert words in listing.stderr

    rig.camera(0).load([np.full((48, 64), 99)])
    platevision("cameras", "--serial", "PV0001", "--snapshot", tmp_path / "table.png", env=installed)
    assert np.all(read_image(tmp_path / "table.png") == 99)


def test_a_driver_that_hangs_on_stopping_costs_no_snapshot(platevision, rig, tmp_path):
    rig.take_on(Quirk.STOP_HANGS)
    rig.camera(0).load([np.full((48, 64), 99)])
    rig.camera(1).unplug()
    platevision("cameras", "--producer", rig.producer, "--exposure-us", 250, "--snapshot", tmp_path / "table.tif")
    assert np.all(read_image(tmp_path / "table.tif") == 99) and rig.camera(0).panel.exposure_us == 250


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--snapshot", "a.png"], "choose one with --serial: PV0001, PV0002"),
        (["--snapshot", "a.png", "--serial", "PV0001", "--set", "Gain"], "NAME=VALUE"),
        (["--snapshot", "a.png", "--serial", "PV0001", "--exposure-us", "2"], "camera's range of 10 to 500000"),
    ],
)
def test_a_mistake_is_named(platevision, rig, tmp_path, options, message):
    assert message in platevision("cameras", "--producer", rig.producer, *options, cwd=tmp_path, exit_code=2).stderr
