import json

import av
import cv2
import numpy as np
import pytest

from platevision.files.images import write_image
from tests.scan.conftest import CAMERA, passage_of

PASSAGE = passage_of("lost frames", length_mm=7000.0)
LENGTH_MM = PASSAGE.plate.own_outline_mm()[:, 0].max()
OPTIONS = ("--calibration", "camera.yaml", "--thickness", 20)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, renderer):
    """One passage as a folder with its times, saved with semicolons, and as a video that lacks the lost frames too."""
    folder, rows = tmp_path_factory.mktemp("scan"), ["Frame;Time_s"]
    CAMERA.save(folder / "camera.yaml")
    with av.open(str(folder / "plate.mkv"), "w") as video:
        stream = video.add_stream("ffv1", 10, width=816, height=682, pix_fmt="gray")
        for number, (frame, time_s) in enumerate(PASSAGE.frames(renderer, np.random.default_rng(3))):
            write_image(folder / "frames" / f"{number}.png", frame)
            rows.append(f"{number}.png;{time_s:.2f}".replace(".", ",").replace(",png", ".png"))
            picture = av.VideoFrame.from_ndarray(frame, "gray")
            picture.pts = round(10 * time_s)
            video.mux(stream.encode(picture))
        video.mux(stream.encode())
    (folder / "frames" / "times.csv").write_text("\n".join(rows))
    return folder


def test_a_folder_gives_a_table_and_a_picture(folder, platevision):
    order = ("--ordered-width", 2280, "--ordered-length", 4000, "--ordered-length", 2000)
    shown = platevision("scan", "frames", *OPTIONS, *order, "--picture", "plate.png", cwd=folder).stdout
    (length_line,) = [line.split() for line in shown.splitlines() if "Length, mm" in line]
    assert (float(length_line[2]), float(length_line[5])) == pytest.approx((LENGTH_MM, 0.988 * LENGTH_MM), abs=10)
    assert "It makes its order" in shown
    assert cv2.imread(str(folder / "plate.png")).std() > 20


def test_a_video_gives_json(folder, platevision):
    order = ("--ordered-width", 2280, "--ordered-length", 8000)
    plate = json.loads(platevision("scan", "plate.mkv", *OPTIONS, *order, "--json", cwd=folder).stdout)
    assert plate["hot"]["length_mm"] == pytest.approx(LENGTH_MM, abs=10)
    assert plate["cold"]["camber_mm"] == pytest.approx(PASSAGE.plate.camber_mm, abs=3)
    assert (plate["cuts"]["fit"], len(plate["hot"]["widths_mm"]), len(plate["ends"])) == ("short", 101, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(("frames", "--ordered-width", 2280), "give both"), (("missing.mkv",), "missing.mkv: No such file")],
)
def test_bad_input_is_named(arguments, cause, folder, platevision):
    assert cause in platevision("scan", *arguments, *OPTIONS, cwd=folder, exit_code=2).stderr
