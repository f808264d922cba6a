"""The demo must fail when the chain has not really worked."""

import re
from dataclasses import replace

import numpy as np
import pytest

from platevision.cli.demonstration.scoreboard import Scoreboard
from platevision.core.contours import symmetric
from platevision.core.messages import Outline, SetupCurve, WidthPrediction
from platevision.core.profiles import ThicknessProfile
from platevision.simulator.control_room import SimulatedPiece
from platevision.simulator.filming import on_table
from platevision.simulator.layouts import LAYOUTS
from platevision.simulator.plates import TruePlates
from tests.links.mill_side import MEASUREMENT, PREDICTION, SETUP

LAYOUT, RNG = LAYOUTS["single-stand"], np.random.default_rng(0)
ORDER = LAYOUTS["two-stand"].mill.order(RNG, "A1")
PIECE, PASSES = LAYOUT.mill.roll_in_passes(replace(ORDER, own=ORDER.profiles), RNG)
STRAIGHT = replace(PIECE, stated_route="straight")
TRUE, PLATE = TruePlates.after(PASSES["finishing"][-1], 25.0), on_table(PASSES["finishing"][-1], 25.0, RNG)
ENDS = {"head": PIECE.finished.head_mm, "tail": PIECE.finished.tail_mm}
WIDTHS_MM = TRUE.widths_mm.tolist()


def given(profiled_pass, **changes):
    profile = PIECE.profiles[profiled_pass]
    positions_mm, extras_mm = np.transpose(profile.curve(PIECE.slab.span_mm(profiled_pass))).tolist()
    curve = {"mean_offset_mm": 0, "curve_position_mm": positions_mm, "curve_thickness_mm": extras_mm}
    return SetupCurve(**SETUP.model_dump(exclude={"type"}) | vars(profile) | curve | changes)


def measured(off_mm=0.0):
    return {end: MEASUREMENT.model_copy(update={"contour_mm": mm + off_mm}) for end, mm in ENDS.items()}


def predicted(off_mm=0.0):
    return PREDICTION.model_copy(update={f"{end}_mm": symmetric(mm) + off_mm for end, mm in ENDS.items()})


def predicted_widths(off_mm=0.0):
    widths_mm = (TRUE.widths_mm + off_mm).tolist()
    return WidthPrediction(piece_id="A1", widths_mm=widths_mm, low_mm=widths_mm, high_mm=widths_mm)


def losing(ends=1.0, sides=1.0):
    """A plate that loses these shares of what its twin does."""
    mean_mm = TRUE.widths_mm.mean()
    plate = replace(TRUE, ends_mm=ends * TRUE.ends_mm, widths_mm=mean_mm + sides * (TRUE.widths_mm - mean_mm))
    return replace(SOUND, twin=TRUE, plate=plate)


def board_of(*outcomes, layout=LAYOUT, first_day=False):
    board = Scoreboard(layout, first_day)
    for outcome in outcomes:
        board.add(outcome)
    board.summarise()
    return board


def total(shown, label):
    """The figures of one line of the totals, in per cent."""
    line = next(line for line in shown.splitlines() if label in line)
    return [float(figure) for figure in re.findall(r"(-?[\d.]+)%", line)]


SETUPS = {name: given(name) for name in PIECE.profiles}
DECLINED = {name: given(name, apply=False, valid=False) for name in SETUPS}
SIZES = {"length_mm": PLATE.own_outline_mm()[:, 0].max(), "camber_mm": PLATE.camber_mm, "widths_mm": WIDTHS_MM}
OUTLINE = Outline(piece_id="A1", stand="finishing", valid=True, **SIZES)
SOUND = SimulatedPiece(
    PIECE, TRUE, TRUE, False, SETUPS, predicted(), predicted_widths(), measured(), shown=PLATE, outline=OUTLINE
)


@pytest.mark.parametrize(("plates", "problems"), [(10, 0), (14, 4)])
def test_a_first_day_is_given_ten_plates_to_learn_from(plates, problems):
    unadvised = replace(SOUND, setups=DECLINED, prediction=None, width_prediction=None)
    assert len(board_of(*plates * [unadvised], first_day=True).problems()) == problems


@pytest.mark.parametrize(
    ("plates", "ends", "sides", "failing"),
    [(30, 0.9, 0.9, []), (30, 1.01, 0.9, ["ends"]), (30, 0.9, 1.01, ["sides"]), (29, 1.01, 1.01, [])],
)
def test_a_long_run_must_save_steel_at_the_ends_and_at_the_sides(plates, ends, sides, failing):
    problems = board_of(*plates * [replace(SOUND, twin=losing(1 / ends, 1 / sides).plate)]).problems()
    assert problems == [f"30 plates saved nothing at the {shape} against the mill's table" for shape in failing]


def test_the_totals_give_the_ends_the_sides_and_both_together(capsys):
    board_of(losing(ends=0.75, sides=0.5))
    shown = capsys.readouterr().out
    ends, sides, together = (total(shown, f"Lost {where}") for where in ("at the ends", "at the sides", "together"))
    assert (ends[2], sides[2]) == (25, 50) and 25 < together[2] < 50
    assert together[:2] == pytest.approx(np.add(ends, sides)[:2], abs=0.011)
    on_the_table, as_rolled = total(shown, "Yield")
    assert as_rolled - on_the_table == pytest.approx(together[0] - together[1], rel=0.5)


def test_straight_and_held_slabs_need_no_advice_and_have_no_part_in_the_saving(capsys):
    unadvised = replace(SOUND, setups=DECLINED, prediction=None, width_prediction=None)
    held = replace(SOUND, setups={name: given(name, apply=False, code="held_out") for name in SETUPS})
    saving = replace(SOUND, twin=losing(ends=2).plate)
    assert board_of(saving, held, *3 * [replace(unadvised, rolled=STRAIGHT)]).problems() == []
    shown = capsys.readouterr().out
    assert shown.count("none: rolled straight") == 6 and "3, left out" in shown and "1, left out" in shown
    assert total(shown, "Lost at the ends")[2] == 50


def test_the_saving_by_weight_counts_thick_plates_for_more(capsys):
    thick = replace(PIECE, slab=replace(PIECE.slab, target_thickness_mm=4 * PIECE.slab.target_thickness_mm))
    board_of(losing(ends=0.5), replace(SOUND, rolled=thick))
    assert total(capsys.readouterr().out, "Lost at the ends")[2:] == [25, 10]


def test_a_mill_with_no_camera_after_roughing_owes_no_prediction():
    unpredicted = replace(SOUND, prediction=None, width_prediction=None)
    assert board_of(unpredicted, layout=LAYOUTS["finishing-only"]).problems() == []


def test_one_hidden_plate_is_shown_and_is_no_failure(capsys):
    assert board_of(SOUND, replace(SOUND, measured=None, outline=None)).problems() == []
    shown = capsys.readouterr().out
    assert shown.count("refused") == 2 and "2 rolled, 1 measured at both ends, 1 whole" in shown


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"measured": None}, "only 0 of 1 plates were measured"),
        ({"outline": None}, "only 0 of 1 plates had their whole outline"),
        ({"shown": replace(PLATE, camber_mm=PLATE.camber_mm + 23)}, "off in length, 23 in camber"),
        ({"plate": replace(TRUE, widths_mm=TRUE.widths_mm + 3)}, "and 3.0 in width"),
        ({"prediction": None}, "only 0 of 1 plates had their ends predicted"),
        ({"width_prediction": None}, "only 0 of 1 plates had their sides predicted"),
        ({"setups": SETUPS | {"sizing": DECLINED["sizing"]}}, "were rolled with recommended sizing"),
        ({"setups": SETUPS | {"broadsiding": DECLINED["broadsiding"]}}, "were rolled with recommended broadsiding"),
        ({"setups": SETUPS | {"sizing": given("sizing", apply=False, code="held_out")}}, "held out in one pass"),
        ({"setups": SETUPS | {"sizing": given("sizing", height_mm=5)}}, "the sizing curve is not that of its"),
        ({"measured": measured(off_mm=5)}, "was measured 5.0 mm off"),
        ({"prediction": predicted(off_mm=30)}, "predictions of the ends were 30.0 mm off"),
        ({"width_prediction": predicted_widths(off_mm=30)}, "predictions of the sides were 30.0 mm off"),
        ({"rolled": PIECE.with_profile("broadsiding", ThicknessProfile(100, 420, 12, 0.4))}, "Dh_b is outside"),
        ({"rolled": PIECE.with_profile("sizing", ThicknessProfile(140, 500, -5, 0))}, "Dh_s is outside"),
        ({"wrong_ends": ("the head of A is really that of B",)}, "really that of B"),
        ({"rolled": STRAIGHT}, "was advised, though its route is straight"),
        ({"shown": replace(PLATE, width_mm=PLATE.width_mm + 70), "flagged": {"head"}}, "published without a flag"),
        ({"flagged": {"head"}}, "off its width, and was flagged"),
    ],
)
def test_a_broken_chain_is_named(change, problem):
    assert any(problem in each for each in board_of(replace(SOUND, **change)).problems())
