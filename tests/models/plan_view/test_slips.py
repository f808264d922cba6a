"""Values that are ten or a thousand times out, and histories that were put together wrongly."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.core.pieces import Ends
from platevision.files.limits import LimitsFile, read_limits
from platevision.files.yaml_files import write_yaml
from platevision.models.plan_view.plausibility import require_near_limits, require_plausible
from platevision.models.plan_view.training.history import learnable
from platevision.simulator.rolling import BROADSIDING_LIMITS, ENDS_ONLY_LIMITS, RollingMill


def scaled(piece, factor, *parts):
    """`parts` are fields of the piece, of its slab or of its settings."""
    for part in parts:
        if isinstance(ends := getattr(piece, part, None), Ends):
            piece = replace(piece, **{part: Ends(factor * ends.head_mm, factor * ends.tail_mm)})
        elif part == "mid_thickness_mm":
            piece = replace(piece, mid_thickness_mm=factor * piece.mid_thickness_mm)
        elif hasattr(piece.slab, part):
            piece = replace(piece, slab=replace(piece.slab, **{part: factor * getattr(piece.slab, part)}))
        else:
            slipped = replace(piece.broadsiding, **{part: factor * getattr(piece.broadsiding, part)})
            piece = piece.with_profile("broadsiding", slipped)
    return piece


SLAB_PARTS = ["thickness_mm", "width_mm", "length_mm", "plateau_mm", "ramp_mm", "height_mm", "addition_mm"]
FACTORS = [0.001, 0.1, 10, 1000]


@pytest.mark.parametrize("part", SLAB_PARTS)
def test_a_slipped_slab_is_declined(model, new_pieces, part):
    advice = model.recommend([scaled(piece, factor, part) for piece in new_pieces[:10] for factor in FACTORS])
    assert all(each.declined and each.reason.startswith("unfamiliar") for each in advice)


@pytest.mark.parametrize("part", [*SLAB_PARTS, "mid_thickness_mm", "intermediate", "finished"])
def test_slipped_feedback_is_not_taken_for_drift(model, new_pieces, part):
    pieces = [piece if part == "finished" else replace(piece, finished=None) for piece in new_pieces[:12]]
    for factor in FACTORS:
        (advice,) = model.recommend(new_pieces[-1:], [scaled(piece, factor, part) for piece in pieces])
        assert advice.declined and advice.reason.startswith("the latest pieces"), factor


def test_slipped_contours_are_unfamiliar_but_square_ends_are_not(model, new_pieces):
    mill, rng = RollingMill(), np.random.default_rng(0)
    advice = model.recommend(new_pieces)
    square = [
        mill.roll(p.with_profile("broadsiding", a.settings), rng, 0.3) for p, a in zip(new_pieces, advice, strict=True)
    ]
    assert not any("not in mm" in each.unfamiliar for each in model.predict(square + new_pieces))
    for factor in (0.1, 10):
        predictions = model.predict([scaled(piece, factor, "intermediate") for piece in square + new_pieces])
        assert np.mean([bool(each.unfamiliar) for each in predictions]) > 0.95


def test_no_advice_is_so_small_that_it_would_come_back_as_a_slip(model, new_pieces):
    limits = LimitsFile.model_validate(LimitsFile.of(ENDS_ONLY_LIMITS).model_dump() | {"G_b": (0, 0.02)}).by_pass()
    advice = model.recommend(new_pieces[:10], limits=limits)
    assert {each.settings.addition_mm for each in advice if not each.declined} == {0}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda p, _: replace(p, finished=Ends(p.finished.tail_mm, p.finished.head_mm)),
            r"head_\* and tail_\* swapped",
        ),
        (lambda p, earlier: p.with_profile("broadsiding", earlier.broadsiding), "stands 1 row later"),
        (lambda p, _: scaled(p, 0.1, "height_mm"), r"Dh_b is usually 0\.\d+, but its limit is 9"),
        (lambda p, _: scaled(p, 0.1, "addition_mm"), "G_b is usually"),
        (lambda p, _: scaled(p, 10, "intermediate", "finished"), r"Dh_b does \d\.?\d* times"),
        (lambda p, _: replace(p, finished=replace(p.finished, head_mm=p.finished.head_mm / 10)), "heads are 0.1"),
        (lambda p, _: scaled(p, 0.1, "intermediate", "finished"), r"Dh_b does 0\.\d+ times"),
        (lambda p, _: scaled(p, 0.1, "thickness_mm", "target_thickness_mm"), "Plt_thk is usually 2"),
        (lambda p, _: replace(p, calibration_replaced=True), "later replaced; .* --old-calibrations"),
    ],
)
def test_a_misbuilt_history_is_refused_with_its_cause(history, spoil, message):
    with pytest.raises(InputError, match=message):
        learnable([spoil(piece, earlier) for earlier, piece in pairwise(history[:150])], BROADSIDING_LIMITS, "h.csv")


def test_a_part_of_a_history_in_cm_is_left_out(history):
    kept, left_out = learnable(
        history[:150] + [scaled(p, 0.1, "height_mm") for p in history[150:200]], BROADSIDING_LIMITS, ""
    )
    assert 150 <= len(kept) < 160 and "as if in cm" in left_out.most_common(1)[0][0]


def test_contours_with_no_settings_to_judge_them_by_are_flagged(model, new_pieces):
    (prediction,) = model.predict([scaled(new_pieces[0], np.nan, "height_mm")])
    assert "cannot be checked" in prediction.unfamiliar


def test_a_slope_in_per_cent_is_refused(tmp_path):
    write_yaml(tmp_path / "limits.yaml", LimitsFile.of(ENDS_ONLY_LIMITS).model_dump(mode="json") | {"max_slope": 2})
    with pytest.raises(InputError, match="not in per cent"):
        read_limits(tmp_path / "limits.yaml")


def test_settings_that_followed_a_drift_are_no_sign_of_a_misbuilt_history(new_pieces):
    rng, piece, pieces = np.random.default_rng(0), new_pieces[0], []
    for number in range(400):
        mill = RollingMill(tongue_drift=1 + 0.25 * np.sin(number / 40))
        pieces.append(mill.roll(replace(piece, piece_id=str(number)), rng, 0.3))
        tongue_mm = pieces[-1].finished.head_mm[50] - pieces[-1].finished.head_mm[0]
        piece = piece.with_profile(
            "broadsiding", replace(piece.broadsiding, height_mm=piece.broadsiding.height_mm + tongue_mm / 400)
        )
    assert len(learnable(pieces, BROADSIDING_LIMITS, "h.csv")[0]) == 400


def test_tables_are_judged_without_a_model_too(new_pieces):
    require_plausible([scaled(new_pieces[0], 0.001, "length_mm"), *new_pieces[1:]], "slabs.csv")
    require_near_limits([scaled(piece, 0.25, "addition_mm") for piece in new_pieces], BROADSIDING_LIMITS, "slabs.csv")
    for factor in FACTORS:
        for part in ("thickness_mm", "width_mm", "length_mm", "target_thickness_mm", "width_ratio", "length_ratio"):
            with pytest.raises(InputError, match=r"slabs\.csv: .* is usually"):
                require_plausible([scaled(piece, factor, part) for piece in new_pieces], "slabs.csv")
        for part in ("ramp_mm", "height_mm", "addition_mm"):
            with pytest.raises(InputError, match=r"slabs\.csv: .*_b is usually"):
                require_near_limits(
                    [scaled(piece, factor, part) for piece in new_pieces], BROADSIDING_LIMITS, "slabs.csv"
                )
