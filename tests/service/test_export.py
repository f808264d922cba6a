"""What an export says of when and how each piece was measured."""

import csv
from dataclasses import replace
from datetime import datetime

import pytest

from platevision.core.contours import irregular_area_mm2
from platevision.edge.history import reading
from platevision.edge.service.checks import check
from platevision.edge.service.config import ServiceConfig
from tests.service import plant

MOVED_CAMERA = replace(plant.CAMERA, tvec_mm=plant.CAMERA.tvec_mm * 1.01)
OLD, NEW = plant.CAMERA.fingerprint, MOVED_CAMERA.fingerprint


def install(desk, stand, calibration):
    desk.history.save_calibration(stand, calibration)
    desk.change(calibrations=reading.calibrations_in_use(desk.history.connection))


def test_trim_time_and_calibration_come_from_the_history(desk, piece, platevision, tmp_path):
    desk.change(trim_mm=50)
    install(desk, "roughing", plant.CAMERA)
    for name, calibration in (("old", plant.CAMERA), ("new", MOVED_CAMERA)):
        install(desk, "finishing", calibration)
        desk.roll(replace(piece, piece_id=name))
    config = plant.write_config(tmp_path)  # with the usual trim
    assert "1 of them are fit to train on" in platevision("export", config, "-o", tmp_path / "out.csv").stderr
    old, new = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["calibration"], row["calibration_replaced"]) for row in (old, new)] == [
        (OLD, "1"),
        (f"{OLD}+{NEW}", "0"),
    ]
    area_mm2 = irregular_area_mm2(piece.finished.head_mm.round(2), piece.slab.plate_width_mm, 50)
    assert (float(new["trim_mm"]), float(new["Sh"])) == (50, pytest.approx(area_mm2, abs=1))
    assert datetime.fromisoformat(new["time"]).timestamp() == pytest.approx(desk.now.wall_s - 10, abs=0.1)
    found = check(ServiceConfig.load(plant.write_config(tmp_path, trim_mm=50)), files_only=True)
    assert any("2 pieces, 1 of them fit to train on" in finding.detail for finding in found)
    assert new["Route"] == "broadsided"


def test_a_calibration_that_is_put_back_is_no_longer_replaced(desk, piece):
    def replaced():
        return [each.calibration_replaced for each in reading.learnable_pieces(desk.folder)]

    install(desk, "finishing", plant.CAMERA)
    install(desk, "roughing", plant.CAMERA)
    desk.wait(60)  # so that the piece is plainly later than the bundle's history
    desk.roll(piece)
    install(desk, "roughing", MOVED_CAMERA)
    assert replaced() == [True]
    assert "history alone" in desk.request(replace(piece, piece_id="next")).reason
    install(desk, "roughing", plant.CAMERA)
    assert replaced() == [False]
    assert "the last 1 piece" in desk.request(replace(piece, piece_id="later")).reason


@pytest.mark.parametrize(
    ("steps_s", "late_s"),
    [({3: -1.7e9, 4: 1.7e9}, 0), ({3: 3e7, 5: -3e7}, 0), ({4: -86_400}, -86_400)],
    ids=["lost for a while", "ahead for a while", "set back for good"],
)
def test_times_sort_into_rolling_order(desk, piece, steps_s, late_s):
    pieces, true_s = [replace(piece, piece_id=f"P{number}") for number in range(8)], []
    for each in reversed(pieces):
        desk.request(each)
    for number, each in enumerate(pieces):
        desk.wait(100)
        desk.step_clock(steps_s.get(number, 0))
        true_s.append(1.8e9 + desk.now.steady_s - 1000 + late_s)
        desk.roll(each)
    learned = reading.learnable_pieces(desk.folder)
    assert [each.piece_id for each in learned] == [each.piece_id for each in pieces]
    assert [each.time_s for each in learned] == pytest.approx(true_s, abs=0.1)
