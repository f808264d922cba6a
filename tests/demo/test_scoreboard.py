"""The demo must fail when the chain has not really worked."""

from dataclasses import replace

import numpy as np
import pytest

from platevision.cli.demonstration.scoreboard import Scoreboard
from platevision.core.contours import irregular_area_mm2, symmetric
from platevision.core.messages import Outline
from platevision.core.profiles import ThicknessProfile
from platevision.simulator.control_room import SimulatedPiece
from platevision.simulator.frames import Plate
from platevision.simulator.layouts import LAYOUTS
from platevision.simulator.rolling import RollingMill
from tests.links.mill_side import MEASUREMENT, PREDICTION, SETUP

LAYOUT = LAYOUTS["single-stand"]
PIECE = RollingMill().history(1, np.random.default_rng(0), varied=False)[0]
STRAIGHT = replace(PIECE, stated_route="straight")
DECLINED = SETUP.model_copy(update={"apply": False, "valid": False})
ENDS = {"head": PIECE.finished.head_mm, "tail": PIECE.finished.tail_mm}


def measured(off_mm=0.0, share_of_area=1.0):
    areas_mm2 = {end: share_of_area * irregular_area_mm2(mm, PIECE.slab.plate_width_mm) for end, mm in ENDS.items()}
    return {
        end: MEASUREMENT.model_copy(update={"contour_mm": mm + off_mm, "area_mm2": areas_mm2[end]})
        for end, mm in ENDS.items()
    }


def predicted(off_mm=0.0):
    return PREDICTION.model_copy(update={f"{end}_mm": symmetric(mm) + off_mm for end, mm in ENDS.items()})


PLATE = Plate(2400.0, 20.0, 20_000.0, *np.zeros((2, 101)), 0.0, camber_mm=12.0)
OUTLINE = Outline(piece_id="A1", stand="finishing", valid=True, length_mm=20_002.0, camber_mm=11.0)
SOUND = SimulatedPiece(PIECE, PIECE, False, SETUP, predicted(), measured(), shown=PLATE, outline=OUTLINE)


@pytest.mark.parametrize(("plates", "problems"), [(10, 0), (14, 2)])
def test_a_first_day_is_given_ten_plates_to_learn_from(plates, problems):
    board = Scoreboard(LAYOUT, first_day=True)
    for _ in range(plates):
        board.add(replace(SOUND, setup=DECLINED, prediction=None))
    assert len(board.problems()) == problems


@pytest.mark.parametrize(("plates", "share_of_area", "fails"), [(30, 0.9, False), (30, 1.01, True), (29, 1.01, False)])
def test_a_long_run_must_save_crop(plates, share_of_area, fails):
    board, outcome = Scoreboard(LAYOUT), replace(SOUND, measured=measured(share_of_area=share_of_area))
    for _ in range(plates):
        board.add(outcome)
    assert board.problems() == fails * ["30 plates saved no crop against the mill's table"]


def test_a_straight_slab_needs_no_advice_and_has_no_part_in_the_saving(capsys):
    board = Scoreboard(LAYOUT)
    board.add(replace(SOUND, measured=measured(share_of_area=0.75)))
    for _ in range(3):
        board.add(replace(SOUND, rolled=STRAIGHT, setup=DECLINED, prediction=None))
    board.summarise()
    shown = capsys.readouterr().out
    assert board.problems() == []
    assert shown.count("none: rolled straight") == 3 and "3, left out" in shown and "mill's table  25%" in shown


def test_the_saving_by_weight_counts_thick_plates_for_more(capsys):
    board = Scoreboard(LAYOUT)
    thick = replace(PIECE, slab=replace(PIECE.slab, target_thickness_mm=4 * PIECE.slab.target_thickness_mm))
    board.add(replace(SOUND, measured=measured(share_of_area=0.5)))
    board.add(replace(SOUND, rolled=thick))
    board.summarise()
    shown = capsys.readouterr().out
    assert "mill's table  25%" in shown and "not by area      10%" in shown


def test_a_mill_with_no_camera_after_roughing_owes_no_prediction():
    board = Scoreboard(LAYOUTS["finishing-only"])
    board.add(replace(SOUND, prediction=None))
    assert board.problems() == []


def test_one_hidden_plate_is_shown_and_left_out_of_the_saving(capsys):
    board = Scoreboard(LAYOUT)
    board.add(replace(SOUND, measured=measured(share_of_area=0.75)))
    board.add(replace(SOUND, measured=None))
    board.summarise()
    shown = capsys.readouterr().out
    assert board.problems() == []
    assert "refused" in shown and "2 rolled, 1 measured" in shown and "mill's table  25%" in shown


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"measured": None}, "only 0 of 1 plates were measured"),
        ({"outline": None}, "only 0 of 1 plates had their whole outline"),
        ({"shown": replace(PLATE, camber_mm=-12.0)}, "off in length, and 23 mm in camber"),
        ({"prediction": None}, "only 0 of 1 plates were predicted"),
        ({"setup": DECLINED}, "only 0 of 1 plates were rolled with recommended"),
        ({"measured": measured(off_mm=5)}, "was measured 5.0 mm off"),
        ({"prediction": predicted(off_mm=30)}, "predictions were 30.0 mm off"),
        ({"rolled": PIECE.with_profile("broadsiding", ThicknessProfile(100, 420, 12, 0.4))}, "Dh_b is outside"),
        ({"wrong_ends": ("the head of A is really that of B",)}, "really that of B"),
        ({"rolled": STRAIGHT}, "was advised, though it is rolled straight"),
        ({"off_width_mm": 50.0, "flagged": {"head"}}, "50 mm off its width, and was published without a flag"),
        ({"flagged": {"head"}}, "was flagged, though it had its width"),
    ],
)
def test_a_broken_chain_is_named(change, problem):
    board = Scoreboard(LAYOUT)
    board.add(replace(SOUND, **change))
    assert problem in board.problems()[0]
