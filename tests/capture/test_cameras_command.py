import os

import numpy as np
import pytest

from platevision.core.images import read_image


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
    options = ["--serial", "PV0002", "--set", "ExposureTime=300", "--snapshot", tmp_path / "table.png"]
    result = platevision("cameras", "--producer", rig.producer, *options)
    np.testing.assert_array_equal(read_image(tmp_path / "table.png"), picture * 16)
    assert rig.camera(1).panel.exposure_us == 300
    assert "dark" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--snapshot", "a.png"], "choose one with --serial: PV0001, PV0002"),
        (["--snapshot", "a.png", "--serial", "PV0001", "--set", "Gain"], "NAME=VALUE"),
    ],
)
def test_a_mistake_is_named(platevision, rig, tmp_path, options, message):
    assert message in platevision("cameras", "--producer", rig.producer, *options, cwd=tmp_path, exit_code=2).stderr
