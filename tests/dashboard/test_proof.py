from dataclasses import replace

import numpy as np
import pytest

from platevision.edge.results.saving import SIDES, TOGETHER, notes_on_all, prove, prove_each
from tests.dashboard.trials import TRIALS, Trial


def columns_of(**trial):
    return Trial(**trial).run(np.random.default_rng(1))[0]


@pytest.mark.parametrize("saving", [0, 0.4])
@pytest.mark.parametrize("name", TRIALS)
def test_the_interval_holds_the_true_saving_about_95_times_in_100(name, saving):
    covered, bias, half_width = replace(TRIALS[name], saving=saving).coverage(400)
    assert 0.92 <= covered <= 0.985
    assert abs(bias) < half_width / 5


@pytest.mark.parametrize("loss", [SIDES, TOGETHER])
def test_so_does_that_for_the_sides_and_for_both_together(loss):
    covered, bias, half_width = Trial(saving=0.4, followed=0.6, unmeasured=0.15).coverage(400, loss=loss)
    assert 0.92 <= covered <= 0.985
    assert abs(bias) < half_width / 5


def test_ends_and_sides_are_judged_apart_and_only_a_mill_with_sizing_hears_of_sides():
    pieces = columns_of(plates=3000, saving=0.4)
    pieces["side_kg"][pieces["held_out"] == 0] *= 2
    proofs = prove_each(pieces, True)
    assert [proofs[name].verdict for name in ("ends", "sides")] == ["saving", "loss"]
    parts_t = proofs["ends"].tonnes.estimate + proofs["sides"].tonnes.estimate
    assert proofs["together"].tonnes.estimate == pytest.approx(parts_t, 1e-3)
    pieces["side_kg"][:1000] = np.nan
    proofs = prove_each(pieces, True)
    assert [proof.verdict for proof in proofs.values()] == ["saving", "doubtful", "doubtful"]
    assert notes_on_all(proofs)[-1].startswith("Sides, together: Not measured, or still on the line: 1,000.")
    assert prove_each(pieces | {"sizing_outcome": np.full(3000, -1)}, True) == {"ends": proofs["ends"]}


def test_allowing_for_the_product_mix_narrows_the_interval():
    pieces = columns_of(plates=3000)  # so many that the luck of one draw decides nothing
    blind = pieces | {name: np.ones_like(values) for name, values in pieces.items() if name.endswith(("_mm", "ratio"))}
    adjusted, plain = prove(pieces).percent, prove(blind).percent
    assert adjusted.high - adjusted.low < 0.7 * (plain.high - plain.low)


@pytest.mark.parametrize(("saving", "verdict"), [(0.4, "saving"), (0, "undecided"), (-0.4, "loss")])
def test_the_verdict_follows_the_interval_and_tonnes_follow_percent(saving, verdict):
    pieces = columns_of(saving=saving)
    proof, rolled_t = prove(pieces), pieces["crop_kg"][pieces["held_out"] == 0].sum() / 1000
    assert proof.verdict == verdict
    assert 100 * proof.tonnes.estimate / (rolled_t + proof.tonnes.estimate) == pytest.approx(
        proof.percent.estimate, 1e-3
    )


def test_with_too_few_plates_or_no_draw_there_is_no_figure():
    few, pieces = prove(columns_of(plates=40, saving=0.4)), columns_of()
    assert (few.verdict, few.percent, few.tonnes) == ("too_few", None, None)
    for undrawn in (pieces | {"hold_out_share": np.zeros(600)}, {name: values[:0] for name, values in pieces.items()}):
        for is_share_set in (True, False):
            proof = prove(undrawn, is_share_set)
            assert (proof.verdict, "Set hold_out_share" in proof.notes[0]) == ("no_trial", not is_share_set)


def test_slabs_outside_the_draw_change_nothing():
    pieces = columns_of(saving=0.4)
    shadow = columns_of(plates=200) | {"hold_out_share": np.zeros(200, "f4"), "held_out": np.zeros(200, "f4")}
    together = prove({name: np.concatenate([values, shadow[name]]) for name, values in pieces.items()})
    assert together.percent == prove(pieces).percent
    assert "Outside the draw, as in shadow mode, in a fault or if not broadsided: 200" in together.notes[-1]


def test_a_saving_made_by_losing_the_worst_advised_plates_is_not_called_proven():
    pieces = columns_of(plates=3000)
    worst = (pieces["held_out"] == 0) & (pieces["crop_kg"] > np.quantile(pieces["crop_kg"], 0.85))
    pieces["crop_kg"][worst] = np.nan
    proof = prove(pieces)
    assert proof.percent.low > 0
    assert proof.verdict == "doubtful"
    assert "0% of the held-out plates were not measured" in proof.notes[0]


def test_plates_with_no_crop_at_all_give_no_figure():
    assert prove(columns_of() | {"crop_kg": np.zeros(600)}).percent is None
