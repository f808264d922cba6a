import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import psutil
import pytest

from platevision.cli.demonstration.shift import _prepare
from platevision.simulator.layouts import LAYOUTS
from platevision.tables.pieces import read_pieces


@contextmanager
def running_demo(scratch, *arguments):
    """The demo in a process group of its own, as in a terminal, with its temporary files in `scratch`."""
    command, environment = (
        [sys.executable, "-m", "platevision", "demo", *arguments],
        os.environ | {"TMPDIR": str(scratch)},
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    hang_up = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the demo would inherit ignoring it
    with subprocess.Popen(command, cwd=scratch, env=environment, **options) as demo:
        signal.signal(signal.SIGHUP, hang_up)
        deadline = threading.Timer(300, demo.kill)
        deadline.start()
        try:
            yield demo
        finally:
            deadline.cancel()
            demo.kill()


def read_up_to(demo, text):
    assert any(text in line for line in demo.stdout), f"the demo ended before it said {text}"


def test_the_demo_saves_steel_and_keeps_what_it_showed(platevision, tmp_path):
    shown = platevision("demo", "--plates", 4, "--keep", "kept", cwd=tmp_path).stdout
    rows = re.findall(r"^(S\d+) .* sides +\S+ +\S+ +(\S+).*\n +ends +\S+ +\S+ +(\S+)", shown, re.MULTILINE)
    heights_mm = {name: (float(sizing), float(broadsiding)) for name, sizing, broadsiding in rows}
    assert list(heights_mm) == [f"S{number:05d}" for number in range(1, 5)]
    assert shown.index("S00002") < shown.index("the mill drifts") < shown.index("S00003")
    assert "Simulated result: 4 rolled" in shown and "Yield, after camber and trim" in shown
    for where in ("at the ends", "at the sides", "together"):
        assert int(re.search(rf"Lost {where} +\S+ +\S+ +(-?\d+)%", shown)[1]) >= 20

    platevision("export", "kept/platevision.yaml", "-o", "pieces.csv", cwd=tmp_path)
    stored = read_pieces(tmp_path / "pieces.csv", "finished")
    assert len(stored) >= 3
    for piece in stored:
        assert piece.simulated
        rolled_mm = piece.profiles["sizing"].height_mm, piece.broadsiding.height_mm
        assert heights_mm[piece.piece_id] == pytest.approx(rolled_mm, abs=0.006)
    assert "is not empty" in platevision("demo", "--keep", "kept", cwd=tmp_path, exit_code=2).stderr


def test_one_stand_with_one_camera_starts_with_nothing_and_comes_to_advise(platevision, tmp_path):
    # This seed's first batch has a usual slab, one that misses its width and one that is rolled straight.
    result = platevision("demo", "--mill", "single-stand", "--first-day", "--plates", 3, "--seed", 187, cwd=tmp_path)
    shown = result.stdout
    assert "Training" not in result.stderr and "no history and no model" in shown
    assert shown.index("no piece has been measured yet") < shown.index("less crop, from")
    assert "Simulated result: 3 rolled, 3 measured" in shown and "the mill drifts" not in shown
    assert "none: rolled straight" in shown and "1, with 1 flagged" in shown
    assert "alarm off_width: piece S00002" in result.stderr


@pytest.mark.parametrize(("hold_out", "share"), [(None, 0.1), (0.3, 0.3), (0, 0)])
def test_a_rehearsal_chooses_its_mode_and_its_hold_out(tmp_path, hold_out, share):
    config = _prepare(tmp_path, LAYOUTS["single-stand"], seed=0, first_day=True, mode="shadow", hold_out=hold_out)
    assert (config.mode, config.hold_out_share, config.model) == ("shadow", share, None)


@pytest.mark.parametrize(
    ("moment", "stop"),
    [("S00001", signal.SIGINT), ("Starting the service", signal.SIGHUP), ("Training", signal.SIGTERM)],
)
def test_stopping_the_demo_leaves_nothing_behind(tmp_path, moment, stop):
    with running_demo(tmp_path, *([] if moment == "Training" else ["--first-day"])) as demo:
        read_up_to(demo, moment)
        children = psutil.Process(demo.pid).children(recursive=True)
        assert list(tmp_path.iterdir())
        os.killpg(demo.pid, stop)
        said = demo.stdout.read()
        assert demo.wait() == 130, said
        assert "Traceback" not in said and "service:" not in said, said
        assert not any(child.is_running() for child in children)
        assert list(tmp_path.iterdir()) == []
        if moment == "S00001":
            assert len(children) >= 2
            assert "Simulated result" in said
