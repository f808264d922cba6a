import json
import shutil

import numpy as np
import pytest

from platevision.calibration.camera import Calibration
from platevision.cli.demo import example
from platevision.core.errors import InputError
from platevision.edge.service.config import ServiceConfig
from platevision.files.limits import read_limits
from platevision.simulator import examples
from platevision.simulator.examples import contents, write_examples
from platevision.simulator.rolling import EXAMPLE_LIMITS
from platevision.tables.pieces import read_pieces


@pytest.fixture(scope="module")
def folder(platevision, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    platevision("example", ".", cwd=folder)
    assert {path.name for path in folder.iterdir()} == set(contents("limits.yaml"))
    return folder


def without_frames(monkeypatch):
    """Tests of the files' names need no pictures, which take most of the time."""
    monkeypatch.setattr(examples, "HISTORY_PIECES", 5)
    monkeypatch.setattr(examples, "_write_frames", lambda *_: None)


def test_the_tables_are_marked_as_simulated(folder):
    history = read_pieces(folder / "history.csv", "finished")
    assert all(piece.simulated and piece.finished and piece.widths_mm is not None for piece in history)
    assert all(set(piece.profiles) == set(EXAMPLE_LIMITS) == {"sizing", "broadsiding"} for piece in history)
    for name in ("slabs.csv", "recent.csv"):
        assert all(piece.simulated and piece.intermediate for piece in read_pieces(folder / name, "roughed"))


def test_the_survey_gives_the_camera_that_measures_the_frames(platevision, folder, tmp_path):
    camera = tmp_path / "camera.yaml"
    platevision("calibrate", "table", "survey.csv", "--lens", "lens.yaml", "-o", camera, cwd=folder)
    found, true = Calibration.load(camera), Calibration.load(folder / "camera.yaml")
    assert np.linalg.norm(found.position_mm - true.position_mm) < 20
    lines = platevision("measure", "frames", "--calibration", camera, "--thickness", 60, "--json", cwd=folder).stdout
    assert [end["end"] for line in lines.splitlines() for end in json.loads(line)["ends"]] == 3 * ["head"] + 3 * [
        "tail"
    ]


def test_a_users_file_is_never_replaced(folder, tmp_path, monkeypatch):
    write_examples(folder, 0, "limits.yaml")  # the same files again are no conflict
    without_frames(monkeypatch)
    (tmp_path / "slabs.csv").write_text("mine")
    with pytest.raises(InputError, match=r"slabs\.csv: exists already"):
        write_examples(tmp_path, 0, "limits.yaml")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("slabs.csv", "mine")]


def test_init_does_not_give_a_mill_the_simulators_limits(platevision, folder, tmp_path):
    shutil.copy(folder / "limits.yaml", tmp_path)
    assert "holds the simulator's limits" in platevision("init", tmp_path).stderr
    config = ServiceConfig.load(tmp_path / "platevision.yaml")
    assert (
        config.limits == tmp_path / "mill-limits.yaml" and config.load_limits("shadow")["broadsiding"].max_step is None
    )
    assert read_limits(tmp_path / "limits.yaml") == EXAMPLE_LIMITS


def test_example_does_not_give_a_mill_the_simulators_limits(platevision, tmp_path, monkeypatch, capsys):
    without_frames(monkeypatch)
    platevision("init", tmp_path)
    limits = tmp_path / "limits.yaml"
    own = limits.read_text()
    example(tmp_path)
    assert "simulated-limits.yaml" in capsys.readouterr().out
    assert limits.read_text() == own and read_limits(tmp_path / "simulated-limits.yaml") == EXAMPLE_LIMITS
    limits.unlink()
    example(tmp_path)
    assert not limits.exists()
