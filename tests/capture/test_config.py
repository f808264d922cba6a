import pytest

from platevision.core.errors import InputError
from platevision.edge.capture.config import CameraConfig
from platevision.files.yaml_files import parse_yaml


def parsed(text, **context):
    return parse_yaml(f"calibration: camera.yaml\n{text}", "mill.yaml", CameraConfig, context)


def test_paths_count_from_the_file_and_features_keep_their_order(tmp_path):
    config = parsed('serial: "0123"\nfeatures: {Width: 800, OffsetX: 16}', folder=tmp_path)
    assert (config.calibration, config.serial) == (tmp_path / "camera.yaml", "0123")
    assert list(config.features.items()) == [("Width", 800), ("OffsetX", 16)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "exactly one of"),
        ("feed: a\nrecording: b", "exactly one of"),
        ("serial: 40123", "line 2: serial: put the serial number in quotes"),
        ("feed: ~frames/new", "line 2: feed: ~frames names no home folder"),
        (r'feed: "frames\0"', "line 2: feed: holds a zero byte"),
        ("serial: 0123", "line 2: 0123 is ambiguous"),
        ("recording: b\nfeatures: {Width: 8}", "only to a camera chosen by serial"),
        ("serial: A1\nfeatures: {ExposureTime: 500}", "under exposure give time_us"),
        ("serial: A1\nexposure: {time_us: 500, steer: true}", "cannot also be steered"),
        ("serial: A1\nframes_per_s: 9\nfeatures: {AcquisitionFrameRate: 5}", "keep only frames_per_s"),
        ("serial: A1\nexposure: {blur: 2}", "line 3: exposure.blur: is not a known key"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parsed(text)
