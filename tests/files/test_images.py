import cv2
import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.files.images import IMAGE_SUFFIXES, read_image

PICTURE = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)


@pytest.mark.parametrize("suffix", sorted(IMAGE_SUFFIXES))
def test_a_cut_file_is_named_and_no_library_prints_a_word(tmp_path, capfd, suffix):
    content = cv2.imencode(suffix, PICTURE[..., 0] if suffix == ".pgm" else PICTURE)[1].tobytes()
    path = tmp_path / f"cut{suffix}"
    for size in (0, 5, 40, 300, len(content) // 2, len(content) - 200):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=rf"cut\{suffix}: is damaged"):
            read_image(path)
    assert capfd.readouterr() == ("", "")


def test_a_png_that_is_damaged_within_is_named(tmp_path, capfd):
    content = bytearray(cv2.imencode(".png", PICTURE)[1])
    for damaged in (content[:9000] + bytes(50) + content[9050:], content[:-2]):
        (tmp_path / "torn.png").write_bytes(damaged)
        with pytest.raises(InputError, match=r"torn\.png: is damaged"):
            read_image(tmp_path / "torn.png")
    assert capfd.readouterr() == ("", "")


def test_a_header_with_a_size_that_opencv_rejects_is_named(tmp_path):
    cv2.imwrite(tmp_path / "tall.tif", np.zeros((2**20 + 1, 1), np.uint8))
    with pytest.raises(InputError, match=r"tall\.tif: is damaged"):
        read_image(tmp_path / "tall.tif")
