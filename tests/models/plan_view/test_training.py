import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import onnx
import pytest

from platevision.core.errors import InputError
from platevision.core.pieces import Ends
from platevision.core.profiles import ThicknessProfile
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.shapes import stacked
from platevision.models.plan_view.training import train as training
from platevision.models.plan_view.training.support import find_support
from platevision.models.plan_view.trials import plan_trials
from platevision.simulator.rolling import EXAMPLE_LIMITS, RollingMill

MILL = RollingMill()


def rolled_with(pieces, settings, mill=MILL):
    rng = np.random.default_rng(5)
    return [
        mill.roll(piece.with_profile("broadsiding", each), rng, 0.3)
        for piece, each in zip(pieces, settings, strict=True)
    ]


def test_the_same_seed_gives_the_same_bundle(learn, history):
    first, again, other = (learn(history[:80], seed=seed)[0].bundle_id for seed in (1, 1, 2))
    assert first == again != other


def test_unvaried_history_changes_nothing_until_trials_are_rolled(learn, new_pieces, crop_ratios):
    unvaried = MILL.history(450, np.random.default_rng(6), varied=False)
    model, summary = learn(unvaried)
    assert any("platevision trials" in note for note in summary.notes)
    assert all(each.declined and "never varied" in each.reason for each in model.recommend(new_pieces))

    slabs = unvaried[300:]
    planned = plan_trials(slabs, EXAMPLE_LIMITS, 0.1, np.random.default_rng(7))
    for slab, trial in zip(slabs, planned, strict=True):
        assert not EXAMPLE_LIMITS.violations(trial, slab.broadsiding, slab.slab.plate_width_mm)
    advice = learn(unvaried[:300] + rolled_with(slabs, planned))[0].recommend(new_pieces)
    ratios = crop_ratios(new_pieces, advice)
    assert ratios.mean() < 0.8
    assert ratios.max() < 1.02
    # It goes only a little further than the trials' 0.9 mm.
    assert (
        max(abs(a.settings.height_mm - p.broadsiding.height_mm) for a, p in zip(advice, new_pieces, strict=True)) < 2.5
    )


@pytest.mark.parametrize("count", [80, 200])
@pytest.mark.parametrize("step_mm", [0.1, 0.5])
def test_a_table_that_depends_on_the_product_does_not_pass_for_trials(history, count, step_mm):
    batch = Batch.of(history[:count])
    formula_mm = np.clip((10 - 4.5 * batch.slabs[:, 4]) * batch.slabs[:, 0] / 220, 1, 5)
    batch.settings[:, 2] = step_mm * np.round(formula_mm / step_mm)
    assert find_support(batch).varied[1:] == [True, False, True]


def test_ends_in_other_units_or_of_other_pieces_are_refused(learn, history):
    in_cm = [replace(p, finished=Ends(p.finished.head_mm / 10, p.finished.tail_mm / 10)) for p in history[:100]]
    with pytest.raises(InputError, match="give all contours in mm"):
        learn(in_cm)
    with pytest.raises(InputError, match="shifted by a row"):
        learn([replace(piece, finished=later.finished) for piece, later in pairwise(history[:100])])


def test_a_setting_that_never_varied_is_left_alone(learn, history, new_pieces):
    pieces = rolled_with(history[:200], [replace(piece.broadsiding, addition_mm=0.4) for piece in history[:200]])
    advice = learn(pieces)[0].recommend(new_pieces)
    assert {each.settings.addition_mm for each in advice} == {0.4}
    assert len({each.settings.height_mm for each in advice}) > 20


def test_faulty_rows_are_named_or_outvoted(learn, history, new_pieces, crop_ratios):
    pieces = list(history[:400])
    for index in range(0, 300, 12):
        pieces[index] = replace(pieces[index], finished=history[-1 - index].finished)
    pieces[1] = replace(pieces[1], finished=None)
    pieces[2] = replace(pieces[2], slab=replace(pieces[2].slab, length_mm=28_000))
    pieces[3] = pieces[3].with_profile("broadsiding", ThicknessProfile(100, 420, 9999, 0.4))
    pieces[4] = replace(pieces[4], slab=replace(pieces[4].slab, width_ratio=float("nan")))
    model, summary = learn([*pieces, pieces[5]])
    notes = " ".join(summary.notes)
    for cause in (
        "repeated later",
        "contour is missing",
        "far from all",
        "far outside",
        "setting is missing",
        "outliers",
    ):
        assert cause in notes
    assert summary.pieces == 396
    assert summary.scores["mae_mm"] < 1.2
    assert crop_ratios(new_pieces, model.recommend(new_pieces)).mean() < 0.5


def test_the_model_is_of_the_mill_as_it_was_last(learn, history, new_pieces, crop_ratios):
    early = rolled_with(history[:300], [piece.broadsiding for piece in history[:300]], RollingMill(tongue_drift=1.4))
    ratios = crop_ratios(new_pieces, learn(early + history[300:500])[0].recommend(new_pieces))
    assert ratios.mean() < 0.5
    assert ratios.max() < 1.02


def test_a_mill_with_one_product_can_be_learned(learn, history, new_pieces, crop_ratios):
    piece = new_pieces[0]
    slabs = [replace(piece, piece_id=str(number)) for number in range(150)]
    model, _ = learn(rolled_with(slabs, plan_trials(slabs, EXAMPLE_LIMITS, 0.15, np.random.default_rng(8))))
    assert crop_ratios([piece], model.recommend([piece]))[0] < 0.85
    assert model.recommend(new_pieces[1:2])[0].declined


def test_rounding_moves_neither_the_expected_saving_nor_its_margin(learn, new_pieces):
    piece, rng = new_pieces[0], np.random.default_rng(8)
    slabs = [replace(piece, piece_id=str(number)) for number in range(150)]
    pieces = rolled_with(slabs, plan_trials(slabs, EXAMPLE_LIMITS, 0.15, rng))
    percentages = []
    for _ in range(3):
        # As another processor would round: every lane is off in its last digits.
        nudges = 1 + 1e-13 * rng.standard_normal((len(pieces), 2, 101))
        ends = stacked(each.finished for each in pieces) * nudges
        model, _ = learn([replace(each, finished=Ends(*pair)) for each, pair in zip(pieces, ends, strict=True)])
        percentages.append([int(each) for each in re.findall(r"(\d+)%", model.recommend([piece])[0].reason)])
    saving, margin = np.transpose(percentages)
    assert np.ptp(saving) <= 1 and np.ptp(margin) <= 1
    assert margin.max() < saving.min() / 3


@pytest.mark.parametrize("count", [0, 59])
def test_too_short_a_history_is_refused(learn, history, count):
    with pytest.raises(InputError, match=f"needs 60 usable pieces, but there are {count}"):
        learn(history[:count])


def test_the_papers_method_has_its_published_layers_and_keeps_to_the_limits(tmp_path, history, new_pieces, monkeypatch):
    monkeypatch.setattr(training, "QUICK_SHARE_OF_STEPS", 0.02)
    summary = training.train(history, EXAMPLE_LIMITS, tmp_path, method="paper", quick=True, slow_baselines=True)
    assert "symmetry filter kept" in summary.notes[0]
    assert "Plain DNN" in (tmp_path / "report.html").read_text(encoding="utf-8")
    for name, layers in {"head": [[103, 128], [128, 256], [256, 101]], "inverse": [[8, 128], [128, 3]]}.items():
        constants = onnx.load(tmp_path / f"{name}.onnx").graph.initializer
        assert [list(each.dims) for each in constants if len(each.dims) == 2] == layers
    model = PlanViewModel.load(tmp_path)
    assert model.predict(new_pieces)[0].head.contour_mm.min() == 0
    for piece, advice in zip(new_pieces, model.recommend(new_pieces), strict=True):
        assert not EXAMPLE_LIMITS.violations(advice.settings, piece.broadsiding, piece.slab.plate_width_mm)
