import pytest

from platevision import Calibration, InputError
from platevision.edge.capture.config import CameraSettings
from platevision.files.yaml_files import parse_yaml, read_yaml
from platevision.simulator.frames import mill_camera


def test_switches_and_camera_features_may_be_booleans():
    text = "exposure: {steer: no}\nfeatures: {ReverseX: yes, Gain: 1, TriggerMode: 'Off'}"
    camera = parse_yaml(text, "camera", CameraSettings)
    assert camera.exposure.steer is False
    assert repr(camera.features) == "{'ReverseX': True, 'Gain': 1, 'TriggerMode': 'Off'}"


@pytest.mark.parametrize("text", ["frames_per_s: on", "exposure: {max_gain_db: !!bool no}"])
def test_a_boolean_is_no_number_in_the_configuration(text):
    with pytest.raises(InputError, match=r"line 1: .*: must be a number"):
        parse_yaml(text, "camera", CameraSettings)


def test_a_boolean_is_no_number_in_a_calibration(tmp_path):
    (tmp_path / "camera.yaml").write_text(mill_camera().to_text().replace("1.0]", "yes]", 1))
    with pytest.raises(InputError, match=r"camera_matrix.8: must be a number"):
        Calibration.load(tmp_path / "camera.yaml")


def test_a_byte_order_mark_is_honoured_and_other_encodings_are_named(tmp_path):
    path, text = tmp_path / "camera.yaml", "# Süd\r\nframes_per_s: 12.5\r\n"
    for encoding in ("utf-16", "utf-8-sig"):
        path.write_bytes(text.encode(encoding))
        assert read_yaml(path, CameraSettings).frames_per_s == 12.5
    path.write_bytes(text.encode("cp1252"))
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_yaml(path, CameraSettings)
