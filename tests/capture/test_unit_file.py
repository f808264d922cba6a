"""The systemd unit, as systemd's own tools judge it."""

import shutil
import subprocess
from pathlib import Path

import pytest

UNIT = Path(__file__).parents[2] / "systemd" / "platevision.service"

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="no systemd-analyze on PATH")


def analysed(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True, check=False)


def test_it_verifies_where_a_misspelt_key_would_not(tmp_path):
    result = analysed("verify", "--recursive-errors=no", UNIT)
    assert (result.returncode, result.stderr) == (0, "")
    (tmp_path / UNIT.name).write_text(UNIT.read_text().replace("ProtectHome", "ProtectHoem"))
    assert analysed("verify", "--recursive-errors=no", tmp_path / UNIT.name).returncode


def test_its_exposure_is_two_or_less():
    result = analysed("security", "--offline=true", "--threshold=20", UNIT)
    assert result.returncode == 0, result.stdout
