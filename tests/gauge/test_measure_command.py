import json

import cv2
import numpy as np
import pytest
from PIL import Image

from platevision.simulator.frames import ImagingConditions
from platevision.simulator.scenes import random_scene


@pytest.fixture(scope="module")
def shoot(tmp_path_factory, renderer):
    folder, rng = tmp_path_factory.mktemp("shoot"), np.random.default_rng(3)
    scene = random_scene(rng, "tongue")
    frame = renderer.render([scene.plate], ImagingConditions(), rng)
    (folder / "frames").mkdir()
    cv2.imwrite(str(folder / "frames/frame2.png"), frame)
    cv2.imwrite(str(folder / "frames/frame10.PNG"), renderer.render([], ImagingConditions(), rng))
    renderer.calibration.save(folder / "camera.yaml")
    return folder, scene, frame, ("--calibration", folder / "camera.yaml", "--thickness", scene.plate.thickness_mm)


def test_json_for_a_folder_in_natural_order(platevision, shoot):
    folder, scene, _, options = shoot
    first, second = map(json.loads, platevision("measure", folder / "frames", *options, "--json").stdout.splitlines())
    assert first["source"].endswith("frame2.png")
    assert np.abs(first["ends"][0]["contour_mm"] - scene.contour_mm).mean() < 0.5
    assert abs(first["ends"][0]["width_mm"] - scene.plate.width_mm) < first["ends"][0]["width_uncertainty_mm"] < 1
    assert (second["plates"], second["ends"], second["refusals"], second["outlines_px"]) == (0, [], [], [])


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_json_holds_the_outlines(is_calibrated, platevision, shoot):
    folder, _, frame, options = shoot
    lines = platevision("measure", folder / "frames", *(options if is_calibrated else ()), "--json").stdout.splitlines()
    (outline_px,) = json.loads(lines[0])["outlines_px"]
    outlined = cv2.fillPoly(np.zeros_like(frame), [np.rint(outline_px).astype(np.int32)], 1)
    assert np.count_nonzero(outlined != (frame > 90)) < 0.05 * np.count_nonzero(outlined)


def test_table_and_overlays(platevision, shoot, tmp_path):
    folder, scene, _, options = shoot
    lines = platevision("measure", folder / "frames", *options, "--overlay", tmp_path).stdout.splitlines()
    assert float(lines[1].split()[2]) == pytest.approx(scene.plate.width_mm, abs=0.5)
    assert lines[2].endswith("no plate")
    top_view = cv2.imread(str(tmp_path / f"frame2.{scene.end}.jpg")).astype(int)
    shaded_px = np.count_nonzero(top_view[..., 2] - top_view[..., 1] > 50)
    crop_mm2 = scene.contour_mm.mean() * (scene.plate.width_mm - 50)
    assert shaded_px * (1.2 * scene.plate.width_mm / 1200) ** 2 == pytest.approx(crop_mm2, rel=0.06)
    assert (tmp_path / "frame10.outline.jpg").exists()


def test_video_without_a_calibration_is_outlined(platevision, shoot, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "run.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 20, (1224, 1024))
    for _ in range(3):
        writer.write(cv2.cvtColor(shoot[2], cv2.COLOR_GRAY2BGR))
    writer.release()
    result = platevision("measure", tmp_path / "run.avi", "--overlay", tmp_path / "out")
    assert [line.split()[1:] for line in result.stdout.splitlines()] == [["1", "outlined"]] * 3
    assert len(list((tmp_path / "out").iterdir())) == 3


def test_a_batch_goes_on_past_bad_files_and_names_each(platevision, shoot, tmp_path):
    folder, _, frame, options = shoot
    for suffix in (".png", ".jpg"):
        (tmp_path / f"cut{suffix}").write_bytes(cv2.imencode(suffix, frame)[1].tobytes()[:20_000])
    (tmp_path / "notes.png").write_text("not a picture")
    Image.new("1", (10_000, 9_000)).save(tmp_path / "huge.png")
    cv2.imwritemulti(str(tmp_path / "stack.tif"), [frame, frame])
    cv2.imwrite(str(tmp_path / "small.png"), frame[:500])
    (tmp_path / "bad.mp4").write_text("not a video")
    sources = (tmp_path, tmp_path / "bad.mp4", tmp_path / "absent.png", folder / "frames/frame2.png")
    result = platevision("measure", *sources, *options, "--json", exit_code=1)
    assert len(json.loads(result.stdout)["ends"]) == 1
    for complaint in (
        "cut.png: is damaged",
        "cut.jpg: is damaged",
        "notes.png: is damaged",
        "huge.png: has more than",
        "stack.tif: holds several pictures",
        "small.png: the frame is 1224x500",
        "bad.mp4: is damaged",
        "absent.png: No such file",
    ):
        assert complaint in result.stderr


def test_a_calibration_needs_a_thickness(platevision, shoot):
    folder, _, _, options = shoot
    assert "--thickness" in platevision("measure", folder / "frames", *options[:2], exit_code=2).stderr
