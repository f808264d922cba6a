"""Routes, side trims, the thickness at the profiled pass, and what the addition means."""

import copy
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest

from platevision import Controller, InputError
from platevision.core.contours import LANE_POSITIONS, irregular_area_mm2, resampling, symmetric
from platevision.core.pieces import UNADVISED_ROUTES
from platevision.core.profiles import ThicknessProfile
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator.posterior import belief_about, profile_modes
from platevision.models.plan_view.estimator.responses import profile_responses
from platevision.models.plan_view.trials import plan_trials
from platevision.simulator.rolling import BROADSIDING_LIMITS, ENDS_ONLY_LIMITS
from tests.models.plan_view.shifts import MILL, Shift, row_of, settings_of

TRIMS_MM = (0.0, 25.0, 60.0, 120.0)


def straight(piece):
    slab = replace(piece.slab, width_ratio=1.0, length_ratio=piece.slab.length_ratio * piece.slab.width_ratio)
    return replace(piece, piece_id=f"{piece.piece_id}s", slab=slab).with_profile(
        "broadsiding", ThicknessProfile(0, 0, 0, 0)
    )


def with_share(piece, share):
    return replace(piece, broadsiding_thickness_mm=share * piece.slab.thickness_mm / piece.slab.width_ratio)


def believed_effect_mm(posterior, slab):
    """What the slab's profile is believed to take off its head's tongue."""
    batch = Batch.of([slab])
    responses = profile_responses(batch, batch.settings[:, None], posterior.conventions.addition)[:, 0]
    return profile_modes(belief_about(posterior, [slab], batch).mean, responses)[0, 0, 0]


@pytest.fixture(scope="module")
def mixed(learn, history):
    """A model from four side trims, in a history that is mostly rolled straight."""
    rng = np.random.default_rng(0)
    rolled = [MILL.roll(replace(each, trim_mm=mm), rng, 0.3) for each, mm in zip(history[:120], cycle(TRIMS_MM))]
    others = [*map(straight, history[:300]), replace(history[300], stated_route="cross")]
    return learn([*rolled[1:], with_share(rolled[0], 0.1), *others])


def test_only_a_broadsided_slab_is_advised(first_shift, model, new_pieces):
    controller, slabs = copy.deepcopy(first_shift.controller), [straight(piece) for piece in new_pieces[:20]]
    slabs += [replace(piece, stated_route="cross") for piece in new_pieces[:20]]
    for slab, fixed in zip(slabs, model.recommend(slabs), strict=True):
        advice, expected = controller.advise(row_of(slab)), (True, UNADVISED_ROUTES[slab.route], slab.broadsiding)
        assert (advice["declined"], advice["reason"], settings_of(advice)) == expected
        assert (fixed.declined, fixed.reason, fixed.settings) == expected
    assert plan_trials(slabs, BROADSIDING_LIMITS, 0.1, np.random.default_rng(0)) == [slab.broadsiding for slab in slabs]


def test_other_routes_teach_nothing_whichever_row_names_them(tmp_path, new_pieces):
    controller, (first, second, third) = Controller(ENDS_ONLY_LIMITS, tmp_path), new_pieces[:3]
    controller.observe(row_of(replace(straight(first), intermediate=None, finished=None)))
    controller.advise(row_of(second) | {"Route": "Cross"})
    controller = Controller(ENDS_ONLY_LIMITS, tmp_path)
    controller.observe(row_of(second))
    controller.observe(row_of(third))
    assert controller.posterior.pieces == 1
    controller.observe(row_of(third) | {"Route": "cross"})
    assert controller.posterior.pieces == 0


def test_straight_pieces_among_the_recent_ones_change_nothing(model, new_pieces):
    slabs, recent = new_pieces[:3], new_pieces[3:6]
    advice = model.recommend(slabs, [*recent, *map(straight, new_pieces[6:40])])
    assert advice == model.recommend(slabs, recent) and "the last 3 pieces" in advice[0].reason


def test_training_counts_what_it_leaves_out(mixed):
    model, summary = mixed
    assert summary.readiness.ready and (summary.pieces, model.conventions.trim_mm) == (119, 25)
    assert summary.notes[:3] == [
        f"300 left out: {UNADVISED_ROUTES['straight']}.",
        f"1 left out: {UNADVISED_ROUTES['cross']}.",
        "1 left out: Broad_thk or trim_mm is impossible for its slab.",
    ]


@pytest.mark.parametrize("span", [0.7, 0.98, 1.03, 1.2])
def test_a_parabola_is_resampled_within_and_beyond_its_lanes(span):
    def tongue_mm(at):
        return 300 * (1 - at**2) + 20 * at

    assert tongue_mm(LANE_POSITIONS) @ resampling(span) == pytest.approx(tongue_mm(span * LANE_POSITIONS), abs=0.05)


@pytest.mark.parametrize("trim_mm", TRIMS_MM)
def test_predictions_and_savings_are_on_each_pieces_own_lanes(mixed, model, new_pieces, trim_mm):
    rng = np.random.default_rng(1)
    pieces = [MILL.roll(replace(piece, trim_mm=trim_mm), rng, 0.3) for piece in new_pieces[::10]]
    for each in (model, mixed[0]):
        heads = [prediction.head for prediction in each.predict(pieces)]
        errors_mm = [head.contour_mm - symmetric(p.finished.head_mm) for head, p in zip(heads, pieces, strict=True)]
        assert np.median(np.abs(errors_mm).mean(axis=1)) < 4
        width_mm = pieces[0].slab.plate_width_mm
        assert heads[0].area_mm2 == pytest.approx(irregular_area_mm2(heads[0].contour_mm, width_mm, trim_mm))
    advice, area = model.recommend(pieces[:5]), MILL.expected_area_mm2
    true_mm2 = sum(area(p, p.broadsiding) - area(p, a.settings) for p, a in zip(pieces, advice, strict=False))
    assert sum(each.expected_saving_mm2 for each in advice) == pytest.approx(true_mm2, rel=0.25)


def test_a_controller_learns_from_all_trims_together():
    shift = Shift()
    shift.waiting = type(shift.waiting)(replace(slab, trim_mm=mm) for slab, mm in zip(shift.waiting, cycle(TRIMS_MM)))
    shift.roll(50, late=None)
    assert shift.crop_ratios(slice(34, None)).mean() < 0.85 and not any(shift.faults)


def test_a_stated_thickness_counts_without_the_guesses_bias(model, new_pieces):
    slab, posterior = new_pieces[0], model.posterior
    guessed_mm = believed_effect_mm(posterior, slab)
    assert believed_effect_mm(posterior, with_share(slab, 0.7)) == pytest.approx(guessed_mm)  # trained without any
    for stated in (300, posterior.pieces):
        later = replace(posterior, stated_pieces=stated, usual_log_share=np.log(0.8))
        usual_mm, thin_mm = (believed_effect_mm(later, with_share(slab, share)) for share in (0.8, 0.6))
        assert usual_mm == pytest.approx(believed_effect_mm(later, slab))
        assert thin_mm / usual_mm == pytest.approx(0.8 / 0.6, rel=0.02)


def test_a_mill_that_starts_to_state_the_thickness_keeps_its_gain(first_shift, tmp_path):
    stating, silent = copy.deepcopy(first_shift), copy.deepcopy(first_shift)
    stating.waiting = type(stating.waiting)(with_share(slab, 0.7) for slab in stating.waiting)
    stating.roll(6), silent.roll(6)
    assert stating.controller.posterior.usual_log_share == pytest.approx(np.log(0.7))
    expected_mm = believed_effect_mm(silent.controller.posterior, silent.waiting[0])
    for slab in (stating.waiting[0], silent.waiting[0]):
        assert believed_effect_mm(stating.controller.posterior, slab) == pytest.approx(expected_mm, rel=0.04)


def test_an_impossible_thickness_or_trim_is_declined(first_shift, model, new_pieces):
    controller, piece = copy.deepcopy(first_shift.controller), new_pieces[0]
    narrow = replace(
        piece.slab, width_mm=1200, width_ratio=1.5, length_ratio=piece.slab.length_ratio * piece.slab.width_ratio / 1.5
    )
    assert "trim_mm is 500, where 0 to 450" in controller.recommend(replace(piece, slab=narrow, trim_mm=500)).reason
    for slab in (with_share(piece, 0.09), with_share(piece, 1.3)):
        for advice in (controller.recommend(slab), *model.recommend([slab])):
            assert advice.declined and advice.reason.startswith("unfamiliar: Broad_thk is")
        with pytest.raises(InputError, match="Broad_thk is"):
            controller.observe(row_of(slab))


@pytest.mark.parametrize("addition", ["added_at_ends", "unused"])
def test_the_advice_follows_what_the_addition_means(addition):
    limits, mill = (
        {"broadsiding": replace(BROADSIDING_LIMITS, addition=addition, max_slope=0.016)},
        replace(MILL, addition=addition),
    )
    shift = Shift(limits=limits)
    shift.roll(45, mill, late=None)
    assert shift.crop_ratios(slice(33, None), mill).mean() < 0.85 and not any(shift.faults)
    sets = [settings_of(advice) for advice in shift.advice if not advice["declined"]]
    trials = plan_trials(shift.slabs, limits["broadsiding"], 0.3, np.random.default_rng(0))
    answer = shift.controller.recommend(shift.slabs[-1])
    assert answer.curve == answer.settings.curve(shift.slabs[-1].slab.plate_width_mm, addition)
    for profiles in (sets, trials):
        assert len(set(profiles)) > 10
        if addition == "unused":
            assert {each.addition_mm for each in profiles} == {0.4}
        else:
            steepest = max((each.height_mm + each.addition_mm) / each.ramp_mm for each in profiles)
            assert 0.015 < steepest < 0.016 + 1e-9


def test_nothing_learned_under_another_meaning_gives_advice(model, new_pieces, tmp_path):
    changed, controller = (
        {"broadsiding": replace(BROADSIDING_LIMITS, addition="added_at_ends")},
        Controller(ENDS_ONLY_LIMITS, tmp_path),
    )
    (fixed,) = model.recommend(new_pieces[:1], limits=changed)
    assert fixed.declined and "added_at_ends by the limits, but centre_dip to the model" in fixed.reason
    for piece in new_pieces[:3]:
        controller.observe(row_of(piece))
    controller = Controller(changed, tmp_path)
    assert controller.advise(row_of(new_pieces[3]))["reason"] == "no piece has been measured yet"
    controller.observe(row_of(new_pieces[3]))
    controller.use(model, 0, ())
    assert controller.posterior.pieces == 1 and "G_b means" not in controller.recommend(new_pieces[4]).reason
    assert controller.recommend(new_pieces[4], is_learning=False).reason == fixed.reason
