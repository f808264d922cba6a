from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from platevision.core.contours import symmetric
from platevision.core.errors import InputError
from platevision.core.pieces import Ends
from platevision.core.profiles import ThicknessProfile
from platevision.files.limits import LimitsFile
from platevision.simulator.deformation import STRIP_POSITIONS
from platevision.simulator.rolling import BROADSIDING_LIMITS, ENDS_ONLY_LIMITS, RollingMill
from tests.models.plan_view.shifts import AlteredMill


def test_predictions_are_close_and_their_intervals_cover(model, new_pieces):
    heads = [prediction.head for prediction in model.predict(new_pieces)]
    truth_mm = symmetric(np.array([piece.finished.head_mm for piece in new_pieces]))
    assert np.abs([head.contour_mm for head in heads] - truth_mm).mean() < 3.2
    assert 0.8 < np.mean([(h.low_mm <= t) & (t <= h.high_mm) for h, t in zip(heads, truth_mm, strict=True)]) < 0.99


def test_a_piece_without_contours_cannot_be_predicted(model, new_pieces):
    with pytest.raises(InputError, match="piece N000002"):
        model.predict([new_pieces[0], replace(new_pieces[1], intermediate=None)])


def test_advice_saves_most_of_what_can_be_saved_and_harms_no_slab(model, new_pieces, crop_ratios):
    advice, mill = model.recommend(new_pieces), RollingMill()
    ratios = crop_ratios(new_pieces, advice)
    best = [
        mill.least_area_mm2(p, BROADSIDING_LIMITS) / mill.expected_area_mm2(p, p.broadsiding) for p in new_pieces[::10]
    ]
    assert 1 - ratios[::10].mean() > 0.7 * (1 - np.mean(best))
    assert ratios.max() < 1.02
    assert advice[0].curve == advice[0].settings.curve(new_pieces[0].slab.plate_width_mm)


def test_advice_saves_about_the_area_that_it_says(model, new_pieces):
    slabs, area = new_pieces[::4], RollingMill().expected_area_mm2
    advice = model.recommend(slabs)
    saved_mm2 = sum(area(p, p.broadsiding) - area(p, a.settings) for p, a in zip(slabs, advice, strict=True))
    assert sum(each.expected_saving_mm2 for each in advice) == pytest.approx(saved_mm2, rel=0.2)


def test_advice_saves_the_share_that_it_says(model, new_pieces, crop_ratios):
    advice = model.recommend(new_pieces)
    saved = 1 - crop_ratios(new_pieces, advice).mean()
    assert np.mean([each.expected_saving_share for each in advice]) == pytest.approx(saved, abs=0.04)


def test_a_slab_gets_the_same_advice_alone_as_in_a_batch(model, new_pieces):
    alone = [model.recommend([piece])[0].expected_saving_share for piece in new_pieces[:10]]
    assert alone == pytest.approx([each.expected_saving_share for each in model.recommend(new_pieces)[:10]], abs=0.003)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"thickness_mm": 400}, "Plt_thk"),
        ({"length_ratio": float("nan")}, "Ratio_length"),
        ({"width_mm": 0}, "Plt_wid"),
    ],
)
def test_an_unfamiliar_slab_keeps_the_mills_settings(model, new_pieces, change, named):
    strange = replace(new_pieces[0], slab=replace(new_pieces[0].slab, **change))
    declined, accepted = model.recommend([strange, new_pieces[1]])
    assert declined.declined
    assert declined.settings is strange.broadsiding
    assert named in declined.reason
    assert not accepted.declined


def test_an_unfamiliar_prediction_is_flagged(model, new_pieces):
    usual, thick = model.predict([new_pieces[0], replace(new_pieces[0], mid_thickness_mm=190)])
    assert not usual.unfamiliar
    assert "Mid_thk is 190" in thick.unfamiliar


def span(low, high):
    return st.tuples(st.floats(low, high), st.floats(low, high)).map(sorted)


@given(
    fields=st.fixed_dictionaries(
        {
            "L1_b": span(50, 200),
            "L2_b": span(200, 900),
            "Dh_b": span(0, 12),
            "G_b": span(0, 2),
            "max_slope": st.floats(0.004, 0.03),
            "max_step": st.none()
            | st.fixed_dictionaries(
                {"L1_b": st.floats(0, 80), "L2_b": st.floats(0, 300), "Dh_b": st.floats(0, 4), "G_b": st.floats(0, 1)}
            ),
        }
    )
)
def test_any_new_settings_meet_both_sets_of_limits(model, new_pieces, fields):
    limits, pieces = LimitsFile.model_validate(fields).by_pass(), new_pieces[:6]
    for piece, advice in zip(pieces, model.recommend(pieces, limits=limits), strict=True):
        if advice.declined:
            assert advice.settings == piece.broadsiding
            continue
        for each in (limits["broadsiding"], BROADSIDING_LIMITS):
            assert not each.violations(advice.settings, piece.broadsiding, piece.slab.plate_width_mm)


def test_tight_limits_are_used_and_not_just_refused(model, new_pieces, crop_ratios):
    limits = LimitsFile.model_validate(
        LimitsFile.of(ENDS_ONLY_LIMITS).model_dump() | {"max_step": {"L2_b": 33.3, "Dh_b": 0.333, "G_b": 0}}
    ).by_pass()
    advice = model.recommend(new_pieces, limits=limits)
    assert np.mean([each.declined for each in advice]) < 0.1
    assert crop_ratios(new_pieces, advice).mean() < 0.92


def test_settings_that_are_already_best_are_left_alone(model, new_pieces):
    pieces = new_pieces[:30]
    for _ in range(3):
        advice = model.recommend(pieces)
        pieces = [piece.with_profile("broadsiding", each.settings) for piece, each in zip(pieces, advice, strict=True)]
    assert np.mean([each.declined for each in advice]) > 0.7


DRIFTED = RollingMill(tongue_drift=0.7)


def roughed(mill, count):
    return [replace(piece, finished=None) for piece in mill.history(count, np.random.default_rng(2), varied=False)]


def test_feedback_from_the_roughing_camera_undoes_the_harm_of_a_drift(model, new_pieces, crop_ratios):
    blind = crop_ratios(new_pieces, model.recommend(new_pieces), DRIFTED)
    informed = crop_ratios(new_pieces, model.recommend(new_pieces, roughed(DRIFTED, 12)), DRIFTED)
    assert np.mean(blind > 1.02) > 0.3
    assert np.mean(informed > 1.02) <= 0.02
    assert informed.mean() < 0.85


class BluntMill(AlteredMill):
    def added_mm(self, slab):
        return 6 * slab.length_ratio * (STRIP_POSITIONS**2 - STRIP_POSITIONS**6)


def test_feedback_follows_tongues_that_grow_blunter(model, new_pieces, crop_ratios):
    slabs = new_pieces[::3]
    blind, informed = (
        crop_ratios(slabs, model.recommend(slabs, recent), BluntMill()) for recent in ([], roughed(BluntMill(), 24))
    )
    assert informed.max() < 1.02
    assert informed.mean() < blind.mean() - 0.02


def test_wrong_contours_among_recent_pieces_are_ignored(model, new_pieces, crop_ratios):
    recent = roughed(RollingMill(), 12)
    for index in (-1, -4):
        ends = recent[index].intermediate
        recent[index] = replace(recent[index], intermediate=replace(ends, head_mm=ends.head_mm.max() - ends.head_mm))
    recent[-2] = recent[-2].with_profile("broadsiding", ThicknessProfile(100, 420, float("nan"), 0))
    ratios = crop_ratios(new_pieces, model.recommend(new_pieces, recent))
    assert ratios.mean() < crop_ratios(new_pieces, model.recommend(new_pieces)).mean() + 0.03


def test_finished_ends_alone_show_a_drift(model, new_pieces, crop_ratios):
    recent = [replace(each, intermediate=None) for each in DRIFTED.history(12, np.random.default_rng(2), varied=False)]
    ratios = crop_ratios(new_pieces[::3], model.recommend(new_pieces[::3], recent), DRIFTED)
    assert ratios.max() < 1.05 and ratios.mean() < 0.85


def jagged(pieces):
    rng = np.random.default_rng(3)
    return [replace(piece, finished=Ends(*rng.uniform(0, 300, (2, 101)))) for piece in pieces]


def test_it_declines_when_recent_pieces_make_no_sense(model, new_pieces):
    recent = [replace(piece, intermediate=None) for piece in jagged(new_pieces[:12])]
    (advice,) = model.recommend(new_pieces[:1], recent)
    assert advice.declined
    assert "do not fit the model" in advice.reason


def test_senseless_finished_ends_do_not_spoil_sound_intermediate_ones(model, new_pieces, crop_ratios):
    slabs = new_pieces[::5]
    sound, spoilt = (
        crop_ratios(slabs, model.recommend(slabs, recent)) for recent in (new_pieces[:12], jagged(new_pieces[:12]))
    )
    assert spoilt.mean() < sound.mean() + 0.03


def test_it_declines_when_recent_pieces_cannot_be_judged(model, new_pieces):
    recent = [replace(piece, mid_thickness_mm=None) for piece in roughed(DRIFTED, 12)]
    (advice,) = model.recommend(new_pieces[:1], recent)
    assert advice.declined
    assert "drift cannot be judged" in advice.reason


def test_different_slabs_under_one_id_all_count_but_a_repeated_one_does_not(model, new_pieces):
    recent = list({piece.slab: replace(piece, piece_id="?") for piece in new_pieces}.values())[:6]
    assert "the last 6 pieces" in model.recommend(new_pieces[:1], [*recent, replace(recent[0])])[0].reason


def test_the_loop_settles_without_ringing_when_measurements_come_late(model, new_pieces):
    mill, slab, delay = RollingMill(tongue_drift=0.8, scatter=0), new_pieces[0], 6
    rng, rolled, areas_mm2 = np.random.default_rng(4), [], []
    for number in range(40):
        (advice,) = model.recommend([slab], rolled[: max(number - delay, 0)])
        rolled.append(
            replace(
                mill.roll(replace(slab, piece_id=str(number), profiles={"broadsiding": advice.settings}), rng),
                finished=None,
            )
        )
        areas_mm2.append(mill.expected_area_mm2(slab, advice.settings))
    usual_mm2 = mill.expected_area_mm2(slab, slab.broadsiding)
    shares = (usual_mm2 - np.array(areas_mm2)) / (usual_mm2 - mill.least_area_mm2(slab, BROADSIDING_LIMITS))
    assert shares[20:].mean() > 0.85
    assert shares[20:].min() > shares[0]
    assert shares[20:].std() < 0.04
