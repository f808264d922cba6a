"""Less evidence, or older evidence, never makes the model bolder."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.training.train import train
from platevision.simulator.rolling import ENDS_ONLY_LIMITS, RollingMill

DRIFTED = RollingMill(tongue_drift=0.7)
HOUR_S = 3600


def roughed(mill, count, start_s=0, prefix="R"):
    pieces = mill.history(count, np.random.default_rng(2), varied=False, prefix=prefix)
    return [replace(piece, finished=None, time_s=start_s + 120 * index) for index, piece in enumerate(pieces)]


def at(time_s, pieces):
    return [replace(piece, time_s=time_s) for piece in pieces]


def margins(advice):
    """Each as a share of its saving, since a wider margin also shortens the step."""
    found = [re.search(r"(\d+)% \+/- (\d+)%", each.reason) for each in advice]
    return np.array([int(each[2]) / max(int(each[1]), 1) for each in found if each])


@pytest.mark.parametrize("count", [0, 1, 2, 12])
def test_few_recent_pieces_do_no_harm_on_a_drifted_mill(model, new_pieces, crop_ratios, count):
    advice = model.recommend(new_pieces[:40], roughed(DRIFTED, count), history_age_s=np.inf)
    ratios = crop_ratios(new_pieces[:40], advice, DRIFTED)
    assert ratios.max() < 1.05
    assert ratios.mean() < (0.95 if count >= 2 else 1.01)


def test_the_margin_narrows_with_pieces_and_widens_with_time(model, new_pieces):
    slabs, recent = new_pieces[:20], roughed(RollingMill(), 12)
    with_pieces = [
        np.median(margins(model.recommend(slabs, recent[:count], history_age_s=np.inf))) for count in (0, 1, 12)
    ]
    assert with_pieces[0] > with_pieces[1] > with_pieces[2]
    later = [np.median(margins(model.recommend(at(hours * HOUR_S, slabs), recent))) for hours in (0.5, 1, 2)]
    assert later[0] < later[1] < later[2]
    chances = [replace(model.posterior, time_s=0).chance_of_change(hours * HOUR_S) for hours in (0, 1, 4, 12, np.inf)]
    assert np.all(np.diff(chances) > 0)


@pytest.mark.parametrize("hours", [1, 5, 72])
def test_a_known_drift_is_not_forgotten_in_a_stop(model, new_pieces, crop_ratios, hours):
    advice = model.recommend(at(hours * HOUR_S, new_pieces[:40]), roughed(DRIFTED, 12))
    assert crop_ratios(new_pieces[:40], advice, DRIFTED).max() < 1.02
    assert not any("the last 12 pieces" in each.reason for each in advice)
    assert any(f"12 pieces, the newest {hours - 0.5:g} h old" in each.reason for each in advice)


def test_pieces_from_before_a_stop_give_way_to_a_few_after_it(model, new_pieces, crop_ratios):
    recent = roughed(RollingMill(), 20) + roughed(DRIFTED, 3, 8 * HOUR_S, "A")
    ratios = crop_ratios(new_pieces[:40], model.recommend(at(8.1 * HOUR_S, new_pieces[:40]), recent), DRIFTED)
    assert ratios.max() < 1.05 and ratios.mean() < 0.75


def test_each_slab_of_a_plan_is_judged_at_its_own_time(model, new_pieces):
    recent, (soon,), (late,) = roughed(DRIFTED, 12), at(1500, new_pieces[:1]), at(9 * HOUR_S, new_pieces[:1])
    together, apart = model.recommend([soon, late], recent), [model.recommend([p], recent)[0] for p in (soon, late)]
    assert [(each.settings, each.reason) for each in together] == [(each.settings, each.reason) for each in apart]
    assert apart[0].reason != apart[1].reason


def test_a_history_ages_from_its_last_piece_or_else_from_its_training(history, new_pieces, tmp_path):
    def reason(folder, slab):
        return PlanViewModel.load(folder).recommend([slab])[0].reason

    dated = [replace(piece, time_s=120.0 * index) for index, piece in enumerate(history[:150])]
    train(dated, ENDS_ONLY_LIMITS, tmp_path / "new", report=False, quick=True)
    assert reason(tmp_path / "new", new_pieces[0]).endswith("from history alone")
    assert reason(tmp_path / "new", replace(new_pieces[0], time_s=15 * HOUR_S)).endswith("history alone, 10 h old")
    old = shutil.copytree(tmp_path / "new", tmp_path / "old")
    (old / "trained.txt").write_text("2020-01-01T00:00:00+00:00")
    assert float(re.search(r"([\d.]+) h old", reason(old, new_pieces[0]))[1]) > 40_000
    (old / "trained.txt").write_text("yesterday")
    with pytest.raises(InputError, match=r"trained\.txt: is damaged"):
        PlanViewModel.load(old)


def test_pieces_of_a_replaced_calibration_are_no_feedback(model, new_pieces):
    replaced = [replace(piece, calibration_replaced=True) for piece in roughed(DRIFTED, 12)]
    assert model.recommend(new_pieces[:3], replaced) == model.recommend(new_pieces[:3])
