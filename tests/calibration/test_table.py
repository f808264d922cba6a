from dataclasses import replace

import numpy as np
import pytest

from platevision import InputError
from platevision.calibration.check import independent_points
from platevision.calibration.lens.boards import Board
from platevision.calibration.table.fit import fit_table
from platevision.calibration.table.survey import read_survey, survey_of_board
from platevision.calibration.table.uncertainty import expected_error_mm, points_seen, rms, simulated_error_mm
from platevision.simulator.frames import mill_camera
from tests.calibration.scenes import (
    CAMERA,
    OVERHEAD_CAMERA,
    SMALL_LENS,
    BoardPhotographer,
    lens_of,
    loaded,
    rectangle,
    survey_of,
    surveyed,
    true_error_mm,
)

SIZE, LENS = CAMERA.image_size, lens_of(CAMERA)
SURVEY = surveyed(CAMERA, np.random.default_rng(0))


@pytest.mark.parametrize("lens", [LENS, None], ids=["lens known", "lens solved"])
def test_thirty_points_with_two_blunders_give_half_a_millimetre(lens):
    errors_mm = []
    for seed in range(25):
        fit = fit_table(surveyed(CAMERA, np.random.default_rng(seed), blunders=2), SIZE, lens)
        assert np.flatnonzero(~fit.used).tolist() == [0, 1]
        errors_mm.append([true_error_mm(fit.camera, CAMERA, z_mm) for z_mm in (0, 100)])
    assert max(map(rms, np.transpose(errors_mm))) < 0.5


def test_equal_blunders_do_not_hide_each_other():
    points_mm = SURVEY.points_mm.copy()
    points_mm[:7, 0] += 12 * (-1) ** np.arange(7)
    assert np.flatnonzero(~fit_table(replace(SURVEY, points_mm=points_mm), SIZE, LENS).used).tolist() == [*range(7)]


def test_a_lost_decimal_point_and_a_pixel_outside_the_frame_are_blunders():
    pixels, points_mm = SURVEY.pixels.copy(), SURVEY.points_mm.copy()
    pixels[3, 0] += 10_000
    points_mm[8, 1] *= 1000
    fit = fit_table(survey_of(pixels, points_mm), SIZE)
    assert [line.split(":")[0] for line in fit.blunders] == ["Left out P4", "Left out P9"]


def test_points_on_tall_posts_are_kept_and_show_the_height_of_an_overhead_camera():
    points_mm = points_seen(OVERHEAD_CAMERA, SURVEY.pixels, 0)
    points_mm[:8] = points_seen(OVERHEAD_CAMERA, SURVEY.pixels[:8], 1200)
    fit = fit_table(survey_of(np.random.default_rng(1).normal(SURVEY.pixels, 0.3), points_mm), SIZE)
    assert fit.used.all()
    assert fit.camera.position_mm[2] == pytest.approx(9000, abs=30)


def test_coordinates_in_the_plants_own_grid_lose_nothing():
    offset_mm = np.array([5e7, -2e7, 0])
    near, far = (fit_table(replace(SURVEY, points_mm=SURVEY.points_mm + each), SIZE).camera for each in (0, offset_mm))
    assert far.table_from_pixels(SURVEY.pixels) - offset_mm[:2] == pytest.approx(
        near.table_from_pixels(SURVEY.pixels), abs=0.05
    )


def test_a_lens_that_states_its_covariance_is_corrected_by_the_points():
    bent = replace(LENS, dist_coeffs=LENS.dist_coeffs + np.array([0.015, 0, 0, 0, 0]))
    uncertain = replace(bent, covariance=np.diag([0, 0, 0, 0, 0.02**2, 0, 0, 0, 0]))
    errors_mm = [true_error_mm(fit_table(SURVEY, SIZE, lens).camera, CAMERA, 0) for lens in (bent, uncertain)]
    assert errors_mm[1] < 0.5 < errors_mm[0]


def test_four_corners_reproduce_a_lens_without_distortion_and_say_what_they_cannot_correct():
    perfect = replace(CAMERA, dist_coeffs=np.zeros(5))
    fit = fit_table(rectangle(perfect), SIZE)
    assert true_error_mm(fit.camera, perfect, 0) < 0.1
    assert true_error_mm(fit.camera, perfect, 100) < 1
    assert "cannot correct lens distortion" in fit.notes[0]
    distorted = fit_table(rectangle(CAMERA), SIZE)
    assert 1 < true_error_mm(distorted.camera, CAMERA, 0) < distorted.view_error_mm(0)


def test_an_overhead_camera_measures_thick_plates_only_once_its_height_is_known():
    perfect = replace(OVERHEAD_CAMERA, dist_coeffs=np.zeros(5))
    camera = loaded(fit_table(rectangle(perfect), SIZE).calibration.to_text())
    camera.require_level(0)
    with pytest.raises(InputError, match="--camera-height"):
        camera.require_level(60)
    taped = fit_table(rectangle(perfect), SIZE, camera_height_mm=9010).camera
    taped.require_level(60)
    assert true_error_mm(taped, perfect, 100) < 0.5


@pytest.mark.parametrize(("survey", "lens"), [(SURVEY, LENS), (SURVEY, None), (rectangle(CAMERA), None)])
def test_monte_carlo_agrees_with_the_error_map(survey, lens):
    fit = fit_table(survey, SIZE, lens)
    points_mm = points_seen(fit.camera, fit.view_px[::11], 100)
    simulated_mm = simulated_error_mm(fit.adjustment, SIZE, points_mm, np.random.default_rng(0))
    assert simulated_mm == pytest.approx(expected_error_mm(fit.adjustment, points_mm), rel=0.25)


def seen(points_mm):
    return survey_of(CAMERA.pixels_from_table(np.array(points_mm, float)), np.array(points_mm, float))


LINE = [[x, 0.5 * x, 0] for x in range(-1500, 1501, 300)]
FAULTS = {
    "has 3 points": SURVEY.subset(np.arange(3)),
    "collinear": seen(LINE),
    "all but one": seen([*LINE, [0, 1500, 0]]),
    "mirror image.*x grows towards the frame's top": replace(SURVEY, points_mm=SURVEY.points_mm * [1, -1, 1]),
    "mirror image.*x grows towards the frame's bottom": replace(SURVEY, points_mm=SURVEY.points_mm * [-1, 1, 1]),
    "metres typed": replace(SURVEY, points_mm=SURVEY.points_mm / 1000),
    "z_mm is at most 0.1": replace(SURVEY, points_mm=SURVEY.points_mm + np.array([0, 0, 0.1])),
    "another size": replace(SURVEY, pixels=SURVEY.pixels * 2),
    "too little of the frame": seen(rectangle(CAMERA).points_mm / 50),
    "no ordinary camera": surveyed(CAMERA, np.random.default_rng(1), noise_px=6),
}


@pytest.mark.parametrize("lens", [LENS, None], ids=["lens known", "lens solved"])
@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_survey_is_refused_with_its_cause(cause, lens):
    with pytest.raises(InputError, match=f"survey.csv: .*{cause}"):
        fit_table(FAULTS[cause], SIZE, lens)


@pytest.mark.parametrize("lens", [LENS, None], ids=["lens known", "lens solved"])
def test_shuffled_rows_and_crossed_corners_are_refused(lens):
    corners = rectangle(CAMERA)
    for survey in (
        replace(SURVEY, pixels=np.roll(SURVEY.pixels, 1, axis=0)),
        replace(corners, pixels=corners.pixels[[1, 0, 2, 3]]),
    ):
        with pytest.raises(InputError):
            fit_table(survey, SIZE, lens)


FEW_PIXELS = np.array([[2107.9, 1798.8], [304.6, 1743.4], [2218.0, 250.7], [276.4, 193.9], [876.2, 1277.8]])
FEW_POINTS_MM = np.array([[-1475.6, -1775.4], [-1507.3, 1763.6], [1514.3, -1770.4], [1516.6, 1760.1], [-505.2, 637.9]])


@pytest.mark.parametrize(
    ("count", "slip"), [(5, (0.001, 0.001)), (4, (-1, 1)), (5, (1.04, 1))], ids=["metres", "sign", "digits"]
)
def test_a_slip_among_too_few_points_to_show_it_gives_no_calibration(count, slip):
    points_mm = np.pad(FEW_POINTS_MM[:count], ((0, 0), (0, 1)))
    points_mm[1, :2] *= slip
    with pytest.raises(InputError, match=r"cannot check .*P2|no (ordinary|usable) camera"):
        fit_table(survey_of(FEW_PIXELS[:count], points_mm), SIZE)


def test_a_blunder_is_named_when_the_points_that_are_left_cannot_check_each_other():
    points_mm = np.pad(FEW_POINTS_MM, ((0, 0), (0, 1)))
    points_mm[1] /= 1000
    with pytest.raises(InputError, match="Mend P2"):
        fit_table(survey_of(FEW_PIXELS, points_mm), SIZE, lens_of(mill_camera(SIZE)))


def test_a_mistyped_corner_of_the_four_is_refused():
    corners = rectangle(CAMERA)
    corners.points_mm[1, 0] += 18
    with pytest.raises(InputError, match=r"cannot check .*P2"):
        fit_table(corners, SIZE)


def test_another_cameras_lens_is_refused():
    with pytest.raises(InputError, match="lens file does not fit"):
        fit_table(SURVEY, SIZE, replace(LENS, dist_coeffs=np.array([0.1, 0, 0, 0, 0])))


def test_centimetres_show_against_a_taped_height():
    with pytest.raises(InputError, match="camera 870 mm above the rollers, not 8700"):
        fit_table(replace(SURVEY, points_mm=SURVEY.points_mm / 10), SIZE, LENS, camera_height_mm=8700)


@pytest.mark.parametrize(("downstream", "towards"), [("up", (0, -1)), ("right", (1, 0)), ("down", (0, 1))])
def test_a_board_on_the_table_gives_the_pose(downstream, towards):
    board = Board.parse("chessboard:7x5", 300)
    frame = BoardPhotographer(board).photo([0.25, 0, 0], [0, 0, 4500], np.random.default_rng(0))
    camera = fit_table(survey_of_board(frame, board, 40, downstream, "frame.png"), (640, 480), SMALL_LENS).camera
    assert camera.position_mm[2] == pytest.approx(40 + 4500 * np.cos(0.25), abs=3)
    origin, ahead = camera.pixels_from_table(np.array([[0, 0, 40], [100, 0, 40]]))
    assert origin == pytest.approx([325, 236], abs=0.1)
    assert (ahead - origin) / np.linalg.norm(ahead - origin) == pytest.approx(towards, abs=0.01)


def test_a_survey_saved_by_a_european_spreadsheet_reads_the_same(tmp_path):
    (tmp_path / "s.csv").write_text(
        "\ufeffNorth camera\n\nPoint;U;V;X_mm;Y_mm\n007;10,5;20;-1250,5;3\n", encoding="utf-8"
    )
    survey = read_survey(tmp_path / "s.csv")
    assert (survey.names.tolist(), survey.rows()) == (["007 (line 4)"], ["10.5, 20, -1250.5, 3, 0"])


@pytest.mark.parametrize(
    ("header", "cause"), [("u,v,x_mm,y_mm,z", "name it z_mm"), ("u,v,x_mm,y_mm,z_mm (m)", "marked as m")]
)
def test_heights_are_never_silently_misread(tmp_path, header, cause):
    (tmp_path / "s.csv").write_text(f"{header}\n1,2,3,4,5\n")
    with pytest.raises(InputError, match=cause):
        read_survey(tmp_path / "s.csv")


def test_a_calibration_whose_list_of_points_was_emptied_can_be_checked():
    emptied = replace(CAMERA, metadata={"inputs": {"points": None}})
    assert len(independent_points(emptied, SURVEY)) == len(SURVEY)
