from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from platevision import Calibration, InputError
from platevision.calibration.lens.model import Lens
from platevision.simulator.frames import mill_camera
from tests.calibration.scenes import CAMERA, SMALL_LENS, loaded

cameras = st.builds(
    mill_camera,
    st.just((1224, 1024)),
    st.floats(-180, 180),
    st.tuples(st.floats(-4000, 4000), st.floats(-4000, 4000), st.floats(5000, 15000)),
)


@given(cameras, st.floats(-1500, 1500), st.floats(-1500, 1500), st.floats(0, 300))
def test_a_point_comes_back_from_its_pixel(camera, x, y, z):
    pixel = camera.pixels_from_table(np.array([[x, y, z]]))
    assert camera.table_from_pixels(pixel, z)[0] == pytest.approx([x, y], abs=0.02)


@given(cameras)
def test_text_reads_back_to_the_last_bit(camera):
    again = loaded(camera.to_text())
    assert again.fingerprint == camera.fingerprint
    assert (again.rvec == camera.rvec).all()


def test_the_fingerprint_follows_the_geometry_and_not_the_record(tmp_path):
    replace(CAMERA, metadata={"created": "2026-03-01", "inputs": {"source": "Süd.csv"}}).save(tmp_path / "camera.yaml")
    loaded = Calibration.load(tmp_path / "camera.yaml")
    assert loaded.metadata["inputs"] == {"source": "Süd.csv"}
    assert loaded.fingerprint == CAMERA.fingerprint
    assert replace(CAMERA, tvec_mm=CAMERA.tvec_mm + 1e-6).fingerprint != CAMERA.fingerprint


def edited(**changes):
    fields = yaml.safe_load(CAMERA.to_text()) | changes
    return yaml.safe_dump({key: value for key, value in fields.items() if value is not None}, sort_keys=False)


def test_a_file_with_only_opencvs_own_arrays_loads():
    text = edited(format_version=None, rvec=CAMERA.rvec[:, None].tolist(), dist_coeffs=[CAMERA.dist_coeffs.tolist()])
    assert loaded(text).fingerprint == CAMERA.fingerprint


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 2}, "line 1: format_version: is 2"),
        ({"camera_matrix": [[0, 0, 1224], [0, 0, 1024], [0, 0, 1]]}, "focal lengths of 0"),
        ({"camera_matrix": CAMERA.camera_matrix.T.tolist()}, "must have the form"),
        ({"image_size": [640, 480]}, "outside the image_size"),
        ({"dist_coeffs": [-9, 0, 0, 0, 0]}, "folds over"),
        ({"dist_coeffs": [0, 0, 0]}, r"line \d+: dist_coeffs: needs 4 or 5"),
        ({"rvec": [0, float("nan"), 0]}, "finite"),
        ({"rvec": [0, 0, 0]}, "under the table"),
        ({"tvec_mm": (CAMERA.tvec_mm / 1000).tolist()}, "not metres"),
        ({"rvec": [0, 0, 0], "tvec_mm": [0, 0, -9000]}, "away from the table"),
        ({"rvec": None, "tvec_mm": None}, "only a lens"),
    ],
)
def test_an_impossible_camera_is_refused_by_name(changes, cause):
    with pytest.raises(InputError, match=f"north.yaml.*{cause}"):
        loaded(edited(**changes))


def test_a_frame_of_another_size_is_refused():
    CAMERA.require_size(np.empty((2048, 2448, 3), np.uint8))
    with pytest.raises(InputError, match="1224x1024 but the calibration is for 2448x2048"):
        CAMERA.require_size(np.empty((1024, 1224), np.uint8))


@pytest.mark.parametrize("name", ["lens.yml", "lens.xml", "lens.json"])
def test_opencv_lens_files_load(tmp_path, name):
    storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "Mon Mar  2 10:00:00 2026")
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", SMALL_LENS.camera_matrix)
    storage.write("distortion_coefficients", SMALL_LENS.dist_coeffs[:, None])
    storage.write("avg_reprojection_error", 0.25)
    storage.release()
    lens = Lens.load(tmp_path / name)
    assert (lens.image_size, lens.rms_px) == ((640, 480), 0.25)
    assert lens.intrinsics == pytest.approx(SMALL_LENS.intrinsics)

    (tmp_path / name).write_text((tmp_path / name).read_text().partition("distortion")[0][:-30])
    with pytest.raises(InputError, match=name):
        Lens.load(tmp_path / name)


def test_ros_lens_files_load_unless_fisheye(tmp_path):
    text = """image_width: 640
image_height: 480
camera_name: finishing
camera_matrix: {rows: 3, cols: 3, data: [760., 0., 325., 0., 760., 236., 0., 0., 1.]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.2, 0.1, 1e-03, -0.0005, 0.]}
"""
    path = tmp_path / "ost.yaml"
    path.write_text(text)
    assert Lens.load(path).intrinsics == pytest.approx(SMALL_LENS.intrinsics)
    path.write_text(text.replace("plumb_bob", "equidistant"))
    with pytest.raises(InputError, match="fisheye"):
        Lens.load(path)
