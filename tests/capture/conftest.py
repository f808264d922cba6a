import shutil

import pytest

from tests.gentl.rig import CameraRig


@pytest.fixture
def rig(tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("no gcc on PATH")
    return CameraRig(tmp_path / "rig")
