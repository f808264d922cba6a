import struct

import av
import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.files.footage import read_frames

HEIGHT, WIDTH = 16, 1024
VIDEO_RANGE, FULL_RANGE = 1, 2


def write_video(path, pixel_format, planes, codec="ffv1", colour_range=FULL_RANGE, count=2):
    """Each of `planes` is a level, or a row of them."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 20, width=WIDTH, height=HEIGHT, pix_fmt=pixel_format)
        frame = av.VideoFrame(WIDTH, HEIGHT, pixel_format)
        stream.codec_context.color_range = frame.color_range = colour_range
        for plane, levels in zip(frame.planes, planes, strict=True):
            plane.update(np.full((HEIGHT, WIDTH), levels, "<u2" if pixel_format.endswith("le") else "u1").tobytes())
        for index in range(count):
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def ramp(bits):
    return np.linspace(0, 2**bits - 1, WIDTH).round()


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("layout", ["gray", "gbrp", "yuv444p"])
def test_deep_video_keeps_its_bits(layout, bits, tmp_path):
    others = {"gray": [], "gbrp": [0, 2**bits - 1], "yuv444p": [2 ** (bits - 1)] * 2}[layout]
    frame, _ = read_frames([write_video(tmp_path / "deep.mkv", f"{layout}{bits}le", [ramp(bits), *others])])
    assert (frame.image.dtype, frame.image.ndim) == (np.uint16, 2 if layout == "gray" else 3)
    levels = frame.image[0] if layout == "gray" else frame.image[0, :, 1]
    assert len(np.unique(levels)) == WIDTH
    assert levels == pytest.approx(ramp(16), abs=100)
    if layout == "gbrp":
        assert frame.image[0, 0].tolist() == [0, 0, 65535]


@pytest.mark.parametrize(("colour_range", "levels"), [(FULL_RANGE, [16, 235]), (VIDEO_RANGE, [0, 255])])
def test_black_and_white_are_where_the_video_says(colour_range, levels, tmp_path):
    planes = [np.repeat([16, 235], WIDTH // 2), 128, 128]
    frame, _ = read_frames([write_video(tmp_path / "a.mkv", "yuv444p", planes, colour_range=colour_range)])
    assert frame.image.dtype == np.uint8
    assert frame.image[0, [0, -1], 1] == pytest.approx(levels, abs=2)


def test_a_rotation_noted_in_a_video_is_ignored(tmp_path):
    path = write_video(tmp_path / "turned.mov", "gray", [ramp(8)], codec="png")
    upright, turned = (struct.pack(">5i", *(65536 * np.array(each))) for each in ([1, 0, 0, 0, 1], [0, 1, 0, -1, 0]))
    before, _, after = path.read_bytes().rpartition(upright)  # the track's display matrix
    path.write_bytes(before + turned + after)
    with av.open(path) as container:
        assert next(container.decode(video=0)).rotation == -90
    frame, _ = read_frames([path])
    assert np.array_equal(frame.image, np.tile(ramp(8), (HEIGHT, 1)))


@pytest.mark.parametrize("name", ["cut.mkv", "cut.avi"])
def test_a_video_that_is_cut_short_gives_its_frames_and_says_so(name, tmp_path, capfd):
    path = write_video(tmp_path / name, "gray", [np.random.default_rng(0).integers(256, size=WIDTH)], count=40)
    assert [frame.number for frame in read_frames([path])] == list(range(40))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    *frames, error = read_frames([path])
    assert str(error) == f"{path}: is cut short after frame {len(frames) - 1}"
    assert capfd.readouterr().err == ""


def test_a_missing_video_is_named(tmp_path):
    (error,) = read_frames([tmp_path / "absent.mp4"])
    assert isinstance(error, InputError)
    assert "absent.mp4: No such file" in str(error)
