import re

import cv2
import numpy as np
import pytest

from platevision import InputError
from platevision.calibration.lens.boards import Board, Corners
from platevision.calibration.lens.fit import fit_lens
from platevision.calibration.lens.model import Lens
from platevision.calibration.lens.photos import Photo, find_boards
from platevision.calibration.lens.target import write_target
from platevision.calibration.table.fit import fit_table
from platevision.files.images import read_image, write_image
from platevision.simulator.frames import mill_camera
from tests.calibration.scenes import SMALL_LENS, BoardPhotographer, WideLens, survey_of

CHESSBOARD = Board.parse("chessboard:7x5", 30)
CHARUCO = Board.parse("charuco:7x6", 30, dictionary="4x4_50")


def photo_of(board, **options):
    return BoardPhotographer(board, **options).photo([0.2, 0.1, 0.1], [0, 0, 420], np.random.default_rng(0))


def ideal_photos(rng, count=12, tilt_deg=30, tilt_spread_deg=None, noise_px=0.1):
    """Corners as a perfect detector would give them, with the boards tilted all ways or nearly one way."""
    board_mm = np.pad(np.mgrid[-4:5, -3:4].reshape(2, -1).T * 30.0, ((0, 0), (0, 1)))
    photos = []
    for index, turn in enumerate(np.linspace(0, 2 * np.pi, count, endpoint=False)):
        tilt = tilt_deg * np.array([np.cos(3 * turn), np.sin(3 * turn), 0])
        if tilt_spread_deg is not None:
            tilt = rng.normal([tilt_deg, 0, 0], tilt_spread_deg)
        place_mm = np.array([100 * np.cos(turn), 70 * np.sin(turn), 600])
        pixels, _ = cv2.projectPoints(
            board_mm, np.radians(tilt), place_mm, SMALL_LENS.camera_matrix, SMALL_LENS.dist_coeffs
        )
        photos.append(Photo(f"photo{index}", Corners(rng.normal(pixels.reshape(-1, 2), noise_px), board_mm)))
    return photos


def test_the_command_recovers_the_lens_and_accounts_for_every_photo(platevision, tmp_path):
    photos = list(BoardPhotographer(CHARUCO).photos(10, np.random.default_rng(1)))
    photos[0][:, 470:] = 90  # partly hidden
    for index, photo in enumerate([*photos, photos[1], np.full_like(photos[0], 90)]):
        write_image(tmp_path / "photos" / f"photo{index}.png", photo)
    write_image(tmp_path / "photos" / "cropped.png", photos[2][:470])
    (tmp_path / "photos" / "<b>torn.png").write_bytes(b"\x89PNG")

    result = platevision(
        "calibrate", "lens", tmp_path / "photos", *CHARUCO.options.split(), "-o", tmp_path / "lens.yaml"
    )

    assert 8 <= int(re.search(r"photo0.png +yes .* (\d+) corners", result.stdout)[1]) < 30
    for line in (
        "photo10.png +no +the same view as photo1.png",
        "photo11.png +no +no ChArUco",
        "cropped.png +no +is 640x470, but most are 640x480",
        "torn.png +no +is damaged",
    ):
        assert re.search(line, result.stdout)
    lens = Lens.load(tmp_path / "lens.yaml")
    assert lens.intrinsics[:4] == pytest.approx(SMALL_LENS.intrinsics[:4], abs=3)
    assert lens.dist_coeffs[0] == pytest.approx(-0.2, abs=0.02)
    assert lens.rms_px < lens.metadata["quality"]["held_out_px"] < 0.2
    assert len(lens.metadata["inputs"]["photos"]) == 14
    above_the_charts = (tmp_path / "lens.report.html").read_text().partition("<img")[0]
    assert "&lt;b&gt;torn.png" in above_the_charts and "aim for under 0.3 px" in above_the_charts


def test_chessboard_photos_in_16_bits_recover_the_lens():
    photos = BoardPhotographer(CHESSBOARD).photos(7, np.random.default_rng(2))
    found = [Photo(str(index), CHESSBOARD.find(photo.astype(np.uint16) * 16)) for index, photo in enumerate(photos)]
    assert fit_lens(found, (640, 480), CHESSBOARD).lens.intrinsics[:4] == pytest.approx(
        SMALL_LENS.intrinsics[:4], abs=3
    )


def test_a_partly_hidden_chessboard_gives_the_block_in_sight():
    photo = photo_of(CHESSBOARD)
    whole = CHESSBOARD.find(photo)
    photo[:, 420:] = 200
    part = CHESSBOARD.find(photo)
    assert 15 <= len(part) < len(whole) == 35
    assert np.linalg.norm(part.pixels[:, None] - whole.pixels, axis=2).min(axis=1).max() < 0.5


def test_a_charuco_board_of_the_older_pattern_is_found():
    assert CHARUCO.find(photo_of(CHARUCO, legacy=True)).pixels == pytest.approx(
        CHARUCO.find(photo_of(CHARUCO)).pixels, abs=0.3
    )


def test_a_charuco_board_that_is_not_found_is_explained():
    photo = photo_of(CHARUCO)
    with pytest.raises(InputError, match="mirrored"):
        CHARUCO.find(photo[:, ::-1].copy())
    with pytest.raises(InputError, match="--dictionary DICT_4X4"):
        Board.parse("charuco:7x6", 30).find(photo)
    with pytest.raises(InputError, match="is charuco:7x6, not charuco:6x7"):
        Board.parse("charuco:6x7", 30, dictionary="4x4_50").find(photo)


def test_a_bad_photo_and_a_stray_corner_are_dropped():
    rng = np.random.default_rng(3)
    photos = ideal_photos(rng)
    photos[2].corners.pixels[:] += rng.normal(0, 1.5, photos[2].corners.pixels.shape)
    photos[5].corners.pixels[10] += 25
    fit = fit_lens(photos, (640, 480), CHESSBOARD)
    assert [photo.name for photo in fit.photos if "outlier" in photo.left_out] == ["photo2"]
    assert fit.photos[5].dropped_corners == 1
    assert fit.lens.rms_px < 0.15


def test_the_stated_uncertainty_covers_the_true_lens():
    for seed in range(4):
        lens = fit_lens(ideal_photos(np.random.default_rng(seed), 6), (640, 480), CHESSBOARD).lens
        assert (np.abs(lens.intrinsics - SMALL_LENS.intrinsics) <= 2 * np.sqrt(np.diag(lens.covariance)))[:8].all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"count": 3}, "too few views"),
        ({"tilt_deg": 0, "tilt_spread_deg": 1.0}, "too similar"),
        ({"tilt_deg": 30, "tilt_spread_deg": 0.3}, "too similar"),
        ({"noise_px": 2}, "no one lens fits"),
    ],
)
def test_views_that_cannot_fix_a_lens_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        fit_lens(ideal_photos(np.random.default_rng(4), **{"count": 8} | options), (640, 480), CHESSBOARD)


@pytest.mark.parametrize("kind", ["equisolid", "uneven"])
def test_a_wide_lens_is_fitted_to_the_noise_and_does_not_fold_over(kind, tmp_path):
    wide, rng = WideLens(kind), np.random.default_rng(0)
    fit = fit_lens(wide.photos(rng, 10, reach_deg=50), wide.image_size, CHESSBOARD)
    assert fit.lens.rms_px < 0.25  # the noise alone gives 0.21
    assert not any(photo.left_out for photo in fit.photos)
    assert sum(photo.dropped_corners for photo in fit.photos) <= 2

    fit.lens.save(tmp_path / "lens.yaml")
    mount = mill_camera(wide.image_size, position_mm=(800, 0, 3000))
    points_mm = np.mgrid[-2400:2401:960, -3500:3501:1400, 0:1].reshape(3, -1).T
    pixels = wide.pixels(points_mm @ mount.camera_from_table.T + mount.tvec_mm)
    camera = fit_table(survey_of(pixels, points_mm), wide.image_size, Lens.load(tmp_path / "lens.yaml")).camera
    assert np.abs(camera.pixels_from_table(points_mm) - pixels).max() < 1
    diagonal = np.linspace((0, 0), wide.image_size, 200)
    rays = np.c_[camera.ray_slopes(diagonal), -np.ones(200)]
    assert camera.pixels_from_table(camera.position_mm + rays) == pytest.approx(diagonal, abs=0.01)


def test_a_fisheye_is_named():
    fisheye = WideLens("equidistant", focal_px=380)
    with pytest.raises(InputError, match="fisheye"):
        fit_lens(fisheye.photos(np.random.default_rng(0), 8), fisheye.image_size, CHESSBOARD)


def test_a_folder_with_no_board_in_it_is_refused_with_the_reasons(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((48, 64), np.uint8))
    with pytest.raises(InputError, match=r"0 of 1 photos(.|\n)*a\.png: no ChArUco board"):
        find_boards([tmp_path], CHARUCO, lambda *_: None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("9x6", 30), "expected chessboard:9x6"),
        (("chessboard:9x6", 0.03), "not metres"),
        (("charuco:9x6", 30, 30), "marker"),
        (("charuco:9x6", 30, None, "7x9"), "none of that name"),
        (("charuco:20x20", 30, None, "4x4_50"), "too few markers"),
    ],
)
def test_a_senseless_board_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Board.parse(*arguments)


@pytest.mark.parametrize(
    ("board", "corner_count"), [(Board.parse("chessboard:7x4", 30), 28), (Board.parse("charuco:7x6", 25), 30)]
)
def test_a_target_is_found_at_true_size(tmp_path, board, corner_count):
    assert write_target(tmp_path / "board.png", board) == "A4"
    page = read_image(tmp_path / "board.png")
    corners = board.find(page)
    assert page.shape[:2] == (2100, 2970)  # ten dots a millimetre
    assert len(corners) == corner_count
    assert np.sort(np.ptp(corners.pixels, axis=0)) / 10 == pytest.approx(
        np.sort(np.ptp(corners.board_mm, axis=0))[1:], abs=0.05
    )


def test_the_default_target_is_an_a1_pdf(platevision, tmp_path):
    result = platevision("calibrate", "target", "-o", tmp_path / "board.pdf")
    points = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", (tmp_path / "board.pdf").read_bytes()).groups()
    assert [float(side) / 72 * 25.4 for side in points] == pytest.approx([841, 594], abs=0.01)
    assert result.stdout.startswith("--board charuco:11x8 --square 60")
