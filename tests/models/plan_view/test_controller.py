"""`platevision.Controller`, as a Python program uses it."""

import copy
import csv
import io
import re
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from platevision import Controller, InputError
from platevision.core.contours import irregular_area_mm2, symmetric
from platevision.core.pieces import Ends
from platevision.files.limits import LimitsFile
from platevision.files.yaml_files import write_yaml
from platevision.models.plan_view.controller import KEPT_NOTES
from platevision.models.plan_view.estimator.window import Sighted
from platevision.models.plan_view.model import PlanViewModel
from platevision.simulator.rolling import BROADSIDING_LIMITS, ENDS_ONLY_LIMITS
from platevision.tables.pieces import contour_columns, write_pieces
from tests.models.plan_view.shifts import MILL, Shift, row_of, settings_of


@pytest.fixture(scope="module")
def long_shift(first_shift):
    shift = copy.deepcopy(first_shift)
    shift.roll(170, late=4, missing=0.15)
    return shift


def margin_per_saving(controller, slab):
    """Of the slab under several ids, one of which does not explore."""
    answers = (controller.recommend(replace(slab, piece_id=f"M{number}")) for number in range(20))
    reason = next(each.reason for each in answers if not each.exploring)
    saving, margin = map(int, re.search(r"(-?\d+)% \+/- (\d+)%", reason).groups())
    return margin / max(saving, 1)


def test_before_any_piece_it_keeps_the_mills_settings(tmp_path, new_pieces):
    write_yaml(tmp_path / "limits.yaml", LimitsFile.of(ENDS_ONLY_LIMITS).model_dump(mode="json"))
    advice = Controller(str(tmp_path / "limits.yaml"), str(tmp_path / "not/yet")).advise(row_of(new_pieces[0]))
    assert advice["declined"] and advice["reason"] == "no piece has been measured yet"
    assert settings_of(advice) == new_pieces[0].broadsiding and advice["saving_percent"] == 0


def test_it_saves_within_a_few_dozen_slabs_though_measurements_are_late_or_missing(long_shift):
    early, later = long_shift.crop_ratios(slice(48)), long_shift.crop_ratios(slice(100, None, 3))
    assert early[24:].mean() < 0.85
    assert np.mean(np.r_[early, later] > 1.1) <= 0.04
    slabs = long_shift.slabs[100::15]
    best = [
        MILL.least_area_mm2(slab, BROADSIDING_LIMITS) / MILL.expected_area_mm2(slab, slab.broadsiding) for slab in slabs
    ]
    assert 1 - later[::5].mean() > 0.7 * (1 - np.mean(best))
    assert not any(long_shift.faults)


def test_every_set_meets_the_limits_and_max_step(long_shift):
    changes = {"max_step": {"L1_b": 0, "L2_b": 33.3, "Dh_b": 0.555, "G_b": 0.1}, "max_slope": 0.0145}
    tight = Shift(limits=LimitsFile.model_validate(LimitsFile.of(ENDS_ONLY_LIMITS).model_dump() | changes).by_pass())
    tight.roll(30, late=None)
    for shift in (long_shift, tight):
        assert sum(not advice["declined"] for advice in shift.advice) > 10
        for slab, advice in zip(shift.slabs, shift.advice, strict=True):
            own, limits = slab.broadsiding, shift.controller.limits["broadsiding"]
            assert not limits.violations(settings_of(advice), own, slab.slab.plate_width_mm)
            assert settings_of(advice) == own or not advice["declined"]


def test_it_explores_a_little_for_ever_and_says_so(long_shift):
    assert all(advice["exploring"] == advice["reason"].startswith("exploring") for advice in long_shift.advice)
    assert 0.01 < np.mean([advice["exploring"] for advice in long_shift.advice[100:]]) < 0.15
    answers = [long_shift.controller.recommend(replace(long_shift.slabs[-1], piece_id=str(n))) for n in range(80)]
    (best,) = {each.settings for each in answers if not each.exploring}
    explored = {each.settings for each in answers if each.exploring}
    assert explored and best not in explored


def test_a_new_grade_a_new_size_or_a_stop_widens_the_margin(first_shift):
    controller, slab = first_shift.controller, first_shift.slabs[-1]
    usual = margin_per_saving(controller, slab)
    thicker = replace(slab.slab, thickness_mm=1.5 * slab.slab.thickness_mm, length_ratio=1.5 * slab.slab.length_ratio)
    for change in ({"grade": "never rolled"}, {"slab": thicker}, {"time_s": slab.time_s + 8 * 3600}):
        assert margin_per_saving(controller, replace(slab, **change)) > 1.15 * usual, change
    assert margin_per_saving(controller, replace(slab, grade=f" {slab.grade.lower()}")) == usual


def test_the_furnace_temperature_helps(new_pieces):
    rng, slab = np.random.default_rng(0), new_pieces[0]
    told, untold = Controller(ENDS_ONLY_LIMITS, None), Controller(ENDS_ONLY_LIMITS, None)
    for number in range(50):
        settings = replace(slab.broadsiding, height_mm=slab.broadsiding.height_mm + rng.uniform(-1, 1))
        piece = replace(slab, piece_id=str(number), temperature_c=rng.uniform(1060, 1280), time_s=0.0)
        row = row_of(replace(MILL.roll(piece.with_profile("broadsiding", settings), rng, 0.3), intermediate=None))
        told.observe(row)
        untold.observe(row | {"Temp_c": None})

    def crop_mm2(controller, is_told):
        slabs = [replace(slab, piece_id=str(c), temperature_c=c, time_s=0.0) for c in range(1070, 1280, 20)]
        advice = [controller.advise(row_of(each) | ({} if is_told else {"Temp_c": None})) for each in slabs]
        return sum(map(MILL.expected_area_mm2, slabs, map(settings_of, advice)))

    assert crop_mm2(told, True) < 0.95 * crop_mm2(untold, False)


def test_its_own_predictions_have_intervals_that_hold_about_nine_in_ten(history):
    points, areas = [], []
    for start in (0, 200, 400):
        controller = Controller(ENDS_ONLY_LIMITS, None)
        for number, piece in enumerate(history[start : start + 110]):
            if number:
                predicted = controller.predict(piece)
                assert bool(predicted.unfamiliar) == (number < 5)
                truth_mm, head = symmetric(piece.finished.head_mm), predicted.head
                points.append(np.mean((head.low_mm <= truth_mm) & (truth_mm <= head.high_mm)))
                truth_mm2 = irregular_area_mm2(truth_mm, piece.slab.plate_width_mm)
                areas.append(head.area_low_mm2 <= truth_mm2 <= head.area_high_mm2)
            controller.learn(piece.piece_id, Sighted(piece, number, number + 0.5))
    assert 0.84 < np.mean(points) < 0.96 and 0.84 < np.mean(areas) < 0.97


def test_dropped_without_close_it_goes_on_as_if_nothing_had_happened(first_shift, tmp_path):
    kept, dropped = Shift(folder=tmp_path / "kept"), Shift(folder=tmp_path / "dropped")
    for _ in range(4):
        kept.roll(4, late=2)
        dropped.roll(4, late=2)
        dropped.controller = Controller(ENDS_ONLY_LIMITS, tmp_path / "dropped")
    assert dropped.advice == kept.advice and not kept.advice[-1]["declined"]
    assert dropped.controller.memory().notes == kept.controller.memory().notes
    # So too once its oldest pieces have been settled for good.
    assert first_shift.controller.memory().settled["broadsiding"].posterior.pieces
    Controller(ENDS_ONLY_LIMITS, tmp_path).save(first_shift.controller.memory())
    kept, dropped = copy.deepcopy(first_shift), copy.deepcopy(first_shift)
    dropped.controller = Controller(ENDS_ONLY_LIMITS, tmp_path)
    assert kept.roll(6, late=4) == dropped.roll(6, late=4) and dropped.advice == kept.advice


def test_it_still_learns_after_the_cameras_missed_more_slabs_than_it_keeps_notes_of(first_shift):
    shift = copy.deepcopy(first_shift)
    for number in range(KEPT_NOTES):
        shift.controller.advise(row_of(shift.slabs[0]) | {"piece_id": number, "Plt_thk": 20})
    before = shift.controller.posterior.pieces
    shift.roll(3, late=None)
    assert shift.controller.posterior.pieces == before + 3


def observed(*rows):
    controller = Controller(ENDS_ONLY_LIMITS, None)
    for row in rows:
        controller.observe(row)
    return controller.posterior


def assert_same(first, second):
    assert (first.pieces, first.finished_pieces, first.slots) == (second.pieces, second.finished_pieces, second.slots)
    assert first.time_s == second.time_s
    np.testing.assert_allclose(first.mean, second.mean, atol=0.05, rtol=0.01)


@pytest.fixture
def piece(new_pieces):
    return replace(new_pieces[0], piece_id="17", time_s=1.8e9)


def test_a_piece_counts_once_and_its_later_row_need_not_repeat_the_earlier(piece):
    later = row_of(replace(piece, intermediate=None, mid_thickness_mm=None, grade="", temperature_c=None, time_s=None))
    assert_same(observed(row_of(replace(piece, finished=None)), later, later), observed(row_of(piece)))


def test_an_id_that_comes_round_again_with_a_like_slab_is_a_new_piece(piece):
    controller = Controller(ENDS_ONLY_LIMITS, None)
    for number in range(3):
        controller.advise(row_of(piece) | {"time": piece.time_s + 600 * number})
        controller.observe(row_of(replace(piece, time_s=None, finished=None if number else piece.finished)))
    assert (controller.posterior.pieces, controller.posterior.finished_pieces) == (3, 1)


def test_a_fault_stops_the_advice_of_the_paper_s_method_too(new_pieces):
    controller, rng = Controller(ENDS_ONLY_LIMITS, None), np.random.default_rng(0)
    controller.use(PlanViewModel.load(Path(__file__).parents[2] / "stored/version1/paper/bundle"), 0.0, [])
    slab = next(each for each in new_pieces if not controller.recommend(each).declined)
    for each in new_pieces[:25]:
        jagged = Ends(*rng.uniform(0, 900, (2, 101)))
        controller.observe(row_of(replace(each, intermediate=jagged, finished=None)))
    advice = controller.recommend(slab)
    assert advice.declined and advice.reason == controller.fault.problem


@pytest.mark.parametrize("by_service", [True, False])
def test_a_recalibration_drops_what_the_service_trained_but_not_a_person_s_bundle(learn, history, by_service):
    model, _ = learn(history[:80], by_service=by_service)
    controller = Controller(ENDS_ONLY_LIMITS, None)
    controller.use(model, 0.0, ["old"])
    assert controller.posterior.pieces == 80
    controller.use(model, 0.0, ["new"])
    assert controller.posterior.pieces == (0 if by_service else 80)


def test_rows_may_hold_text_or_numpy_values(piece, tmp_path):
    write_pieces(tmp_path / "t.csv", [piece])
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        (as_text,) = csv.DictReader(file)
    row, local = row_of(piece), datetime.fromtimestamp(piece.time_s)
    as_numpy = {name: np.float32(value) if isinstance(value, float) else np.str_(value) for name, value in row.items()}
    for other in (
        as_text,
        {name.upper(): value for name, value in as_text.items()},
        as_numpy | {"time": np.datetime64(local, "ns"), "piece_id": np.int64(17)},
        row | {"time": "1800000000"},
        row | {"time": local.astimezone(UTC), "piece_id": 17.0},
    ):
        assert_same(observed(other), observed(row))
        assert observed(row, other).pieces == 1


class NotAvailable:
    """Behaves as pandas.NA does."""

    def __eq__(self, other):
        return self

    def __bool__(self):
        raise TypeError("boolean value of NA is ambiguous")

    def __repr__(self):
        return "<NA>"


@pytest.mark.parametrize("gap", [None, "", " ", "n/a", np.nan, np.float32("nan"), np.datetime64("NaT"), NotAvailable()])
def test_a_gap_is_unknown_where_it_may_be_and_named_where_it_may_not(piece, gap):
    row = row_of(piece) | dict.fromkeys(["Grade", "Temp_c", "simulated", "tail_7"], gap)
    assert_same(observed(row), observed(row_of(replace(piece, grade="", temperature_c=None, finished=None))))
    assert observed(row | {"time": gap}).pieces == 1 and not observed(row).simulated
    for name, complaint in (("Dh_b", "piece 17: has no Dh_b"), ("piece_id", "a piece has no piece_id")):
        with pytest.raises(InputError, match=complaint):
            observed(row | {name: gap})


def contours(factor):
    return {name: factor * (1 + lane % 101) for lane, name in enumerate(contour_columns())}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"Plt_thk": "thick"}, "Plt_thk is 'thick', which is not a number"),
        ({"Dh_b": "4,2"}, "Dh_b is '4,2', which is not a number"),
        ({"L2_b": np.inf}, "L2_b is inf, which is not a number"),
        ({"G_b": [0.4]}, r"G_b is \[0.4\], which is not a number"),
        ({"Tar_thk": 0}, "Tar_thk must be above 0"),
        ({"Plt_len": 2.8}, "Plt_len is 2.8, .* is it in mm"),
        ({"Dh_b": 4200}, "Dh_b is 4200, .* is it in mm"),
        ({"Temp_c": 2150}, "Temp_c: is 2150"),
        ({"time": "noon"}, "time is 'noon'; write it as in"),
        ({"time": 1.8e12}, "in seconds since 1970"),
        ({"head_5": "x"}, r"a point of head_\* or tail_\* is not a number"),
        ({"head_5": None, "mid_tail_5": None}, "has no whole contours"),
        ({"Mid_thk": None}, "but no Mid_thk"),
        (contours(0.001), "its contours reach 0.1; give them in mm"),
        (contours(1e200), "give them in mm"),
    ],
)
def test_a_bad_row_is_refused_by_name_and_changes_nothing(piece, tmp_path, change, complaint):
    controller = Controller(ENDS_ONLY_LIMITS, tmp_path)
    with pytest.raises(InputError, match=f"piece 17.*{complaint}"):
        controller.observe(row_of(piece) | change)
    assert not controller.posterior.pieces and not list(tmp_path.iterdir())


def test_a_slab_with_a_name_missing_is_refused_and_one_in_metres_is_declined(first_shift, piece):
    controller = copy.deepcopy(first_shift.controller)
    with pytest.raises(InputError, match="piece 17: has no Ratio_width"):
        controller.advise({name: value for name, value in row_of(piece).items() if name != "Ratio_width"})
    advice = controller.advise(row_of(piece) | {"Plt_wid": 1.9})
    assert advice["declined"] and "Plt_wid is 1.9" in advice["reason"] and settings_of(advice) == piece.broadsiding


def test_a_damaged_or_newer_file_is_refused_by_name_and_left_alone(piece, tmp_path):
    Controller(ENDS_ONLY_LIMITS, tmp_path).observe(row_of(piece))
    path, newer, other = tmp_path / "learned.npz", io.BytesIO(), io.BytesIO()
    np.savez(newer, format_version=99)
    np.save(other, [1.0])
    whole = path.read_bytes()
    compression = zipfile.ZipFile(io.BytesIO(whole)).start_dir + 10
    flipped = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in (len(whole) // 2, compression)]
    cases = dict.fromkeys([b"", whole[:-100], other.getvalue(), *flipped], "is damaged; restore it, or delete it")
    for content, complaint in (cases | {newer.getvalue(): "has format version 99"}).items():
        path.write_bytes(content)
        with pytest.raises(InputError, match=rf"learned\.npz: {complaint}"):
            Controller(ENDS_ONLY_LIMITS, tmp_path)
        assert path.read_bytes() == content


def test_what_is_neither_a_row_nor_a_limits_file_is_named():
    with pytest.raises(InputError, match="limits must be the path of a limits file, not a dict"):
        Controller({"Dh_b": [0, 9]}, None)
    with pytest.raises(InputError, match=r"a piece must be a mapping .* not a NoneType"):
        Controller(ENDS_ONLY_LIMITS, None).observe(None)
