"""Files written in each format version still open, whole. They are simulated; __main__.py writes them."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter

from platevision import Calibration, Gauge, InputError
from platevision.core.contours import symmetric
from platevision.edge.history import reading
from platevision.edge.history.database import opened
from platevision.edge.history.edge_files import read_edges
from platevision.edge.history.migrations import FORMAT_VERSION
from platevision.edge.history.record_schema import END_JSON, PIECE_JSON, SETUP_JSON, stored
from platevision.edge.history.summaries import summarise
from platevision.edge.replay.run import Replay
from platevision.models.plan_view.model import PlanViewModel


def copy_of(version, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"version{version}"), tmp_path / f"version{version}")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="version{}".format)
def folder(request, tmp_path):
    return copy_of(request.param, tmp_path)


def test_the_bundle_predicts_and_advises_as_its_history_recorded(folder):
    model = PlanViewModel.load(folder / "bundle")
    with opened(folder) as history:
        records = list(reading.pieces_in(history, reading.ALL_TIME))
    replayed = list(Replay(folder, model.limits, model, {}).run(records))
    assert len(replayed) == 4
    for each in replayed:
        assert each.recorded.forecast.model == model.bundle_id
        assert each.again.forecast.head.contour_mm == pytest.approx(each.recorded.forecast.head.contour_mm, abs=0.05)
        errors_mm = each.again.forecast.head.contour_mm - symmetric(each.again.as_piece().finished.head_mm)
        assert np.abs(errors_mm).mean() < (3 if folder.name == "version1" else 10)  # that one's mill was simpler
    first = replayed[0].recorded.as_piece().with_profile("broadsiding", records[0].broadsiding.own)
    (advice,) = model.recommend([first], history_age_s=0)
    assert advice.expected_saving_mm2 == pytest.approx(records[0].broadsiding.advice.expected_saving_mm2, rel=0.1)


def test_each_record_is_read_whole_and_gives_its_row(folder):
    with opened(folder) as history:
        for table, schema in (("piece_records", PIECE_JSON), ("setups", SETUP_JSON), ("ends", END_JSON)):
            texts = [text for (text,) in history.execute(f"SELECT record FROM {table}")]
            assert len(texts) >= 4
            for text in texts:
                assert json.loads(schema.dump_json(schema.validate_json(text))) == json.loads(text)
        for record in reading.pieces_in(history, reading.ALL_TIME):
            row = summarise(record)
            stored_row = history.execute(f"SELECT {', '.join(row)} FROM pieces WHERE id = ?", [record.id]).fetchone()
            assert stored_row == pytest.approx([+each if each in (0, 1) else each for each in row.values()], abs=0.002)


def test_stored_edges_give_the_recorded_contour(folder):
    with opened(folder) as history:
        (folder / "used.yaml").write_text(history.execute("SELECT yaml FROM calibrations").fetchone()[0])
        calibration = Calibration.load(folder / "used.yaml")
        (end,) = reading.find_ends(history, "id = 1")
        assert reading.calibrations_in_use(history) == dict.fromkeys(["roughing", "finishing"], calibration.fingerprint)
    shape = end.attribution.shape
    again = read_edges(folder / "edges.npz", calibration.image_size).measure(Gauge(calibration), shape.thickness_mm)
    assert again.contour_mm == pytest.approx(
        shape.contour_mm, abs=0.3 if folder.name == "version1" else 0.02
    )  # that gauge smoothed otherwise
    assert Calibration.load(folder / "camera.yaml").position_mm == pytest.approx(calibration.position_mm, abs=10)


def test_version1_keeps_its_values(tmp_path):
    folder = copy_of(1, tmp_path)
    assert [piece.finished.head_mm.max() for piece in reading.learnable_pieces(folder)] == [
        109.38,
        67.78,
        208.97,
        66.22,
    ]
    assert Calibration.load(folder / "camera.yaml").position_mm == pytest.approx([2201.76, -302.28, 8999.32], abs=0.01)
    with closing(sqlite3.connect(folder / "history.sqlite")) as history:
        old = json.loads(history.execute("SELECT record FROM piece_records").fetchone()[0])
    with opened(folder) as history:
        (record,) = reading.find_pieces(history, "id = 1")
    profile = record.broadsiding
    assert (vars(profile.own), vars(profile.applied), profile.applied_s) == (
        old["own"],
        old["applied"],
        old["applied_s"],
    )
    assert vars(profile.proposed) == old["setup"]["advice"]["settings"] and profile.setup.acknowledged
    assert profile.setup.context.issued_at == pytest.approx(old["created_at"], abs=1e-3)
    assert [(end.camera, end.attribution.stand) for end in record.ends] == [(end["stand"],) * 2 for end in old["ends"]]


def test_edges_of_a_later_version_are_refused_by_name(tmp_path):
    np.savez(tmp_path / "edges.npz", format_version=99)
    with pytest.raises(InputError, match=r"edges\.npz: has format version 99"):
        read_edges(tmp_path / "edges.npz", (612, 512))


def test_renaming_a_field_cannot_change_the_stored_key():
    renamed = make_dataclass("Renamed", [("new_name", float)], frozen=True)
    with pytest.raises(TypeError, match="new_name"):
        stored(renamed, {"key": float})
    schema = TypeAdapter(stored(renamed, {"key": float}, key="new_name"))
    assert schema.validate_json('{"key":1.5}') == renamed(1.5) and schema.dump_json(renamed(1.5)) == b'{"key":1.5}'


@pytest.mark.parametrize("offset", [8, 10], ids=["flags", "method"])
def test_edges_with_a_damaged_directory_are_refused_by_name(tmp_path, offset):
    np.savez(path := tmp_path / "edges.npz", format_version=2)
    content = bytearray(path.read_bytes())
    content[content.index(b"PK\1\2") + offset] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"edges\.npz: is damaged"):
        read_edges(path, (612, 512))
