import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import onnx
import pytest

from platevision import Controller
from platevision.core.errors import InputError
from platevision.core.pieces import Ends
from platevision.core.profiles import ThicknessProfile
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.estimator.evidence import evidence_of
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import belief_about
from platevision.models.plan_view.estimator.update import linearised
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.shapes import stacked
from platevision.models.plan_view.training import baselines, methods
from platevision.models.plan_view.training import train as training
from platevision.models.plan_view.training.estimating import estimate
from platevision.models.plan_view.trials import plan_trials
from platevision.models.plan_view.verdict import judge
from platevision.simulator.deformation import STRIP_POSITIONS
from platevision.simulator.rolling import BROADSIDING_LIMITS, ENDS_ONLY_LIMITS, RollingMill
from tests.models.plan_view.shifts import MILL, AlteredMill, row_of


def rolled_with(pieces, settings, mill=MILL):
    rng = np.random.default_rng(5)
    return [
        mill.roll(piece.with_profile("broadsiding", each), rng, 0.3)
        for piece, each in zip(pieces, settings, strict=True)
    ]


def test_the_same_seed_gives_the_same_bundle(learn, history):
    first, again, other = (learn(history[:80], seed=seed)[0].bundle_id for seed in (1, 1, 2))
    assert first == again != other


def test_trials_after_an_unvaried_history_give_advice(learn, new_pieces, crop_ratios):
    unvaried, slabs = MILL.history(750, np.random.default_rng(6), varied=False), new_pieces[::2]
    planned = plan_trials(unvaried[600:], BROADSIDING_LIMITS, 0.1, np.random.default_rng(7))
    for slab, trial in zip(unvaried[600:], planned, strict=True):
        assert not BROADSIDING_LIMITS.violations(trial, slab.broadsiding, slab.slab.plate_width_mm)
    model, summary = learn(unvaried[:600] + rolled_with(unvaried[600:], planned))
    assert summary.readiness.ready and not any("trials" in note for note in summary.notes)
    advice = model.recommend(slabs)
    ratios = crop_ratios(slabs, advice)
    assert np.mean([each.declined for each in advice]) < 0.2
    assert ratios.mean() < 0.8 and ratios.max() < 1.1


@pytest.mark.parametrize("step_mm", [0.1, 0.5])
def test_a_table_that_depends_on_the_product_does_not_pass_for_trials(history, step_mm):
    def by_formula(piece):
        height_mm = np.clip((10 - 4.5 * piece.slab.width_ratio) * piece.slab.thickness_mm / 220, 1, 5)
        return ThicknessProfile(100, 420, step_mm * round(height_mm / step_mm), 0.4)

    tabled = rolled_with(history[:80], map(by_formula, history[:80]))
    tabled, tried = (estimate(each, Conventions(), 10, lambda share: None).scores for each in (tabled, history[:80]))
    assert tabled["gain_std"] > 1.3 * tried["gain_std"]
    assert tabled["gain"] == pytest.approx(tried["gain"], abs=2.5 * tabled["gain_std"])


def test_one_product_on_one_setting_asks_for_trials_and_does_no_harm(learn, new_pieces, crop_ratios):
    slabs = [replace(new_pieces[0], piece_id=str(number)) for number in range(80)]
    model, summary = learn(rolled_with(slabs, [slab.broadsiding for slab in slabs]))
    assert any("platevision trials" in note for note in summary.notes)
    assert crop_ratios(slabs[:1], model.recommend(slabs[:1]))[0] <= 1


def test_train_is_the_controllers_estimator_run_over_history(learn, history):
    pieces = [replace(piece, time_s=120.0 * row + 20_000 * (row > 40)) for row, piece in enumerate(history[:70])]
    controller = Controller(ENDS_ONLY_LIMITS, None)
    for piece in pieces:
        controller.observe(row_of(piece))
    trained, learned = learn(pieces)[0].posterior, controller.posterior
    assert (trained.pieces, trained.finished_pieces, trained.slots) == (70, 70, learned.slots)
    np.testing.assert_allclose(trained.mean, learned.mean, atol=1e-5)
    np.testing.assert_allclose(trained.covariance, learned.covariance, atol=1e-5)


def test_the_default_fits_once_and_what_bwo_gains_is_shown_on_request(tmp_path, history, monkeypatch):
    fits, fit = [], methods.fit_finishing
    for module in (methods, baselines):
        monkeypatch.setattr(module, "fit_finishing", lambda *given: fits.append(given[2].whales) or fit(*given))
    monkeypatch.setattr(training, "QUICK_SHARE_OF_STEPS", 0.01)
    monkeypatch.setattr(training, "report_html", lambda *given: " ".join(given[4]))
    for slow, expected in ((False, [True]), (True, [True, True, False])):
        training.train(history[:150], ENDS_ONLY_LIMITS, tmp_path, quick=True, slow_baselines=slow)
        assert fits == expected and ("without BWO" in (tmp_path / "report.html").read_text()) == slow


def test_intervals_are_sized_and_scored_on_pieces_outside_the_fit(learn, history):
    rng, pieces = np.random.default_rng(0), history[:100]

    def noisier(rows):
        def shaken(ends):
            return Ends(*(stacked([ends])[0] + rng.normal(0, 20, (2, 101))))

        return [replace(p, finished=shaken(p.finished)) if row in rows else p for row, p in enumerate(pieces)]

    (plain, scored), (widened, _), (same, rescored) = map(
        learn, [pieces, noisier(range(80, 90)), noisier(range(90, 100))]
    )
    for other in (widened, same):
        assert np.array_equal(
            other.predict(pieces[:1])[0].head.contour_mm, plain.predict(pieces[:1])[0].head.contour_mm
        )
    assert widened.details.intervals.contour_multiple > 1.5 * plain.details.intervals.contour_multiple
    assert same.details.intervals == plain.details.intervals
    assert rescored.scores["mae_mm"] > 2 * scored.scores["mae_mm"]


@pytest.mark.parametrize(
    ("scores", "details", "reason", "next_step"),
    [
        ({"mae_mm": 39}, {}, "39.0 mm off, over 10 mm", "Leave out"),
        ({"mae_mm": None}, {}, "over 10 mm", "Leave out"),
        ({"contour_coverage": 0.06}, {}, "hold 6% of points, far too few", "Leave out"),
        ({"forward_error_mm": 30, "forward_baseline_mm": 20}, {}, "the recent mean to 20 mm, which is better", "Leave"),
        ({"forward_coverage": 0.3}, {}, "from slab and settings hold 30%", "Leave out"),
        ({}, {"fault": "the settings seem to have the wrong sign"}, "wrong sign", "sign and units"),
        ({}, {"method": "paper"}, "cannot tell a gain from a loss", "without `--method paper`"),
    ],
)
def test_any_one_failing_makes_a_model_not_ready(trained, scores, details, reason, next_step):
    model, summary = trained
    assert summary.readiness.ready and model.readiness == summary.readiness
    verdict = judge(model.details.model_copy(update=details), summary.scores | scores)
    assert not verdict.ready and len(verdict.reasons) == 1
    assert reason in verdict.headline and next_step in verdict.next_step


def test_a_history_with_the_wrong_sign_is_not_ready(learn, history):
    settings = [piece.broadsiding for piece in history[:150]]
    readiness = learn(rolled_with(history[:150], settings, RollingMill(response_drift=-1)))[1].readiness
    assert not readiness.ready and "wrong sign" in readiness.headline


class KinkedMill(AlteredMill):
    """Its ends carry a fine wave that is reversed on slabs of middling thickness, which no weight can follow."""

    def added_mm(self, slab):
        return (3 if slab.thickness_mm == 230 else -3) * np.cos(7 * np.pi * STRIP_POSITIONS)


def test_the_leftover_network_learns_what_the_estimator_cannot(learn, history, new_pieces):
    model, _ = learn(rolled_with(history[:450], [piece.broadsiding for piece in history[:450]], KinkedMill()))
    assert model.leftover.network
    later = rolled_with(new_pieces, [piece.broadsiding for piece in new_pieces], KinkedMill())

    def fine_error_mm(leftover):
        views = [views[0] for views in evidence_of(later, leftover, model.conventions)]
        expected = belief_about(model.posterior, later, Batch.of(later)).mean
        errors = [v.modes - linearised(model.posterior, v, each).modes for v, each in zip(views, expected, strict=True)]
        return np.reshape(errors, (len(later), 2, -1))[..., 6:].std()

    assert fine_error_mm(model.leftover) < 0.8 * fine_error_mm(Leftover())


def test_ends_in_other_units_or_of_other_pieces_are_refused(learn, history):
    in_cm = [replace(p, finished=Ends(p.finished.head_mm / 10, p.finished.tail_mm / 10)) for p in history[:100]]
    with pytest.raises(InputError, match="give all contours in mm"):
        learn(in_cm)
    with pytest.raises(InputError, match="shifted by a row"):
        learn([replace(piece, finished=later.finished) for piece, later in pairwise(history[:100])])


def test_a_setting_that_never_varied_is_moved_only_where_that_does_no_harm(learn, history, new_pieces, crop_ratios):
    pieces = rolled_with(history[:200], [replace(piece.broadsiding, addition_mm=0.4) for piece in history[:200]])
    ratios = crop_ratios(new_pieces[::2], learn(pieces)[0].recommend(new_pieces[::2]))
    assert ratios.mean() < 0.9 and ratios.max() < 1.05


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
    assert summary.scores["mae_mm"] < 3.2
    assert crop_ratios(new_pieces[::2], model.recommend(new_pieces[::2])).mean() < 0.85


def test_the_model_is_of_the_mill_as_it_was_last(learn, history, new_pieces, crop_ratios):
    early = rolled_with(history[:300], [piece.broadsiding for piece in history[:300]], RollingMill(tongue_drift=1.4))
    ratios = crop_ratios(new_pieces, learn(early + history[300:500])[0].recommend(new_pieces))
    assert ratios.mean() < 0.85
    assert ratios.max() < 1.02


def test_a_mill_with_one_product_can_be_learned(learn, history, new_pieces, crop_ratios):
    piece = new_pieces[0]
    slabs = [replace(piece, piece_id=str(number)) for number in range(150)]
    model, _ = learn(rolled_with(slabs, plan_trials(slabs, BROADSIDING_LIMITS, 0.15, np.random.default_rng(8))))
    assert crop_ratios([piece], model.recommend([piece]))[0] < 0.85
    assert model.recommend(new_pieces[-1:])[0].declined


def test_rounding_moves_neither_the_expected_saving_nor_its_margin(learn, new_pieces):
    piece, rng = new_pieces[0], np.random.default_rng(8)
    slabs = [replace(piece, piece_id=str(number)) for number in range(150)]
    pieces = rolled_with(slabs, plan_trials(slabs, BROADSIDING_LIMITS, 0.15, rng), RollingMill(scatter=0.02))
    percentages = []
    for _ in range(3):
        # As another processor would round: every lane is off in its last digits.
        nudges = 1 + 1e-13 * rng.standard_normal((len(pieces), 2, 101))
        ends = stacked(each.finished for each in pieces) * nudges
        model, _ = learn([replace(each, finished=Ends(*pair)) for each, pair in zip(pieces, ends, strict=True)])
        percentages.append([int(each) for each in re.findall(r"(\d+)%", model.recommend([piece])[0].reason)])
    saving, margin = np.transpose(percentages)
    assert np.ptp(saving) <= 1 and np.ptp(margin) <= 1
    assert margin.max() < saving.min() / 2


@pytest.mark.parametrize("count", [0, 59])
def test_too_short_a_history_is_refused(learn, history, count):
    with pytest.raises(InputError, match=f"needs 60 usable pieces, but there are {count}"):
        learn(history[:count])


def test_the_papers_method_has_its_published_layers_and_keeps_to_the_limits(tmp_path, history, new_pieces, monkeypatch):
    monkeypatch.setattr(training, "QUICK_SHARE_OF_STEPS", 0.02)
    summary = training.train(history, ENDS_ONLY_LIMITS, tmp_path, method="paper", quick=True, slow_baselines=True)
    assert "symmetry filter kept" in summary.notes[0]
    assert "Plain DNN" in (tmp_path / "report.html").read_text(encoding="utf-8")
    for name, layers in {"head": [[103, 128], [128, 256], [256, 101]], "inverse": [[8, 128], [128, 3]]}.items():
        constants = onnx.load(tmp_path / f"{name}.onnx").graph.initializer
        assert [list(each.dims) for each in constants if len(each.dims) == 2] == layers
    model = PlanViewModel.load(tmp_path)
    assert model.predict(new_pieces)[0].head.contour_mm.min() == 0
    for piece, advice in zip(new_pieces, model.recommend(new_pieces), strict=True):
        assert not BROADSIDING_LIMITS.violations(advice.settings, piece.broadsiding, piece.slab.plate_width_mm)
