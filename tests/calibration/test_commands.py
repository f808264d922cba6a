from dataclasses import replace

import numpy as np
import pytest

from platevision import Calibration
from platevision.calibration.knock.background import Background
from platevision.files.images import write_image
from platevision.simulator.frames import ImagingConditions, Plate, Renderer, mill_camera
from tests.calibration.scenes import lens_of, surveyed, true_error_mm, write_survey

CAMERA = mill_camera()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng, renderer = tmp_path_factory.mktemp("stop"), np.random.default_rng(0), Renderer(CAMERA)
    lens_of(CAMERA).save(folder / "lens.yaml")
    write_survey(folder / "survey.csv", surveyed(CAMERA, rng, noise_px=0.15, blunders=2))
    write_survey(folder / "check.csv", surveyed(CAMERA, rng, 5, noise_px=0.15, z_mm=100))
    write_image(folder / "table.png", renderer.render([], ImagingConditions(ambient=60), rng))
    plate = Plate(2000, 20, 2400, np.zeros(101), np.zeros(101), 1200)
    write_image(folder / "plate.png", renderer.render([plate], ImagingConditions(), rng))
    return folder


@pytest.fixture(scope="module")
def calibrate(platevision, folder):
    return lambda line, exit_code=0: platevision("calibrate", *line.split(), exit_code=exit_code, cwd=folder)


@pytest.fixture(scope="module")
def calibrated(calibrate):
    return calibrate("table survey.csv --lens lens.yaml --image table.png --downstream up -o camera.yaml")


def test_table_names_the_blunders_and_writes_calibration_report_and_background(calibrated, folder):
    assert "Left out P1 (line 2)" in calibrated.stdout
    assert "Left out P2 (line 3)" in calibrated.stdout
    assert "downstream is up" in calibrated.stdout
    camera = Calibration.load(folder / "camera.yaml")
    assert true_error_mm(camera, CAMERA, 100) < 0.5
    assert len(camera.metadata["inputs"]["points"]) == 30
    assert Background.load(folder / "camera.background.npz").fingerprint == camera.fingerprint
    report = (folder / "camera.report.html").read_text()
    assert report.count("data:image/svg+xml") == 4
    assert "Monte Carlo RMS" in report


@pytest.mark.usefixtures("calibrated")
def test_check_passes_a_good_calibration_and_fails_one_that_is_half_a_percent_off(calibrate, folder):
    line = "check check.csv plate.png --width 2000 --length 2400 --thickness 20 --calibration "
    assert "PASS: 8 of 8" in calibrate(line + "camera.yaml").stdout
    replace(CAMERA, tvec_mm=CAMERA.tvec_mm * 1.005).save(folder / "wrong.yaml")
    plate_rows = [row for row in calibrate(line + "wrong.yaml", exit_code=1).stdout.splitlines() if "plate.png" in row]
    assert ["FAIL" in row for row in plate_rows] == [True] * 3


@pytest.mark.usefixtures("calibrated")
def test_check_fails_with_no_plate_in_view(calibrate):
    assert "FAIL: 0 of" in calibrate("check table.png --calibration camera.yaml --width 2000 --thickness 20", 1).stdout


@pytest.mark.usefixtures("calibrated")
def test_check_refuses_the_points_that_made_the_calibration(calibrate, folder):
    lines = (folder / "survey.csv").read_text().splitlines()
    (folder / "same.csv").write_text("\n".join([lines[0], *lines[5:12]]))
    assert "these very points" in calibrate("check same.csv --calibration camera.yaml", 2).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("table survey.csv -o new.yaml", "--size"),
        ("table survey.csv --lens lens.yaml --size 2448x2048 -o new.yaml", "image sizes differ"),
        ("table --image table.png --board charuco:9x6 -o new.yaml", "--downstream"),
        ("table survey.csv --lens lens.yaml --downstream down -o new.yaml", "is up in the frame, not down"),
        ("table survey.csv --lens lens.yaml -o lens.yaml", "is the lens file"),
        ("table survey.csv --lens lens.yaml -o survey.csv", "ends in .yaml"),
    ],
)
def test_table_explains_a_wrong_command_and_writes_nothing(calibrate, folder, line, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert cause in calibrate(line, exit_code=2).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
