"""The advice on allowances: its risk on needs whose law is known, and its way from an outline to the table."""

from dataclasses import replace

import numpy as np
import pytest

from platevision.core.cuts import plan_cuts
from platevision.core.messages import PieceLeft
from platevision.core.outlines import STATIONS, describe
from platevision.core.records.plates import PlateRecord
from platevision.edge.history.reading import ALL_TIME
from platevision.edge.results.allowances import allowances
from platevision.edge.results.columns import read_columns
from platevision.edge.results.tolerance import tolerance_limits
from platevision.simulator.level2 import slab_order
from platevision.tables.reading import read_table
from tests.service import plant

RISK, DAY_S = 1 / 200, 86_400


def normal(rng, count):
    return rng.normal(size=(count, 2))


def heavy_tailed(rng, count):
    return rng.standard_t(2, (count, 2))


def opposed(rng, count):
    """A plate that comes out wide comes out short."""
    return rng.normal(size=(count, 1)) * [1, -1] + 0.3 * normal(rng, count)


def in_batches(rng, count):
    sizes = rng.geometric(1 / 6, count // 4)
    return np.repeat(normal(rng, len(sizes)), sizes, axis=0)[:count] + 0.1 * normal(rng, count)


@pytest.mark.parametrize(
    ("law", "count"), [(normal, 1500), (heavy_tailed, 1500), (opposed, 20_000), (in_batches, 12_000)]
)
def test_the_limits_keep_the_risk_19_times_in_20_and_are_not_far_beyond_it(law, count):
    rng = np.random.default_rng(0)
    lengths, widths = law(rng, 200_000).T.copy()
    found = [tolerance_limits(law(rng, count), RISK).limits for _ in range(60)]
    risks = [np.mean((lengths > limits[0]) | (widths > limits[1])) for limits in found if limits is not None]
    assert len(risks) > 40 and np.quantile(risks, 0.95) <= RISK and np.mean(risks) > RISK / 20


def test_plates_of_one_batch_count_for_less():
    alone, batched = (tolerance_limits(law(np.random.default_rng(0), 3000), RISK) for law in (normal, in_batches))
    assert 949 <= alone.least_plates < 1300 and alone.limits is not None
    assert batched.least_plates > 3000 and batched.limits is None
    few = np.repeat(normal(np.random.default_rng(0), 6), 30, axis=0) + 0.01 * normal(np.random.default_rng(1), 180)
    assert tolerance_limits(few, 1 / 20).limits is None


def test_the_limits_hold_if_the_mill_stays_as_in_its_worst_weeks():
    rng = np.random.default_rng(0)
    needs = normal(rng, 24_000)
    needs[6000:8000] += 1
    later = normal(rng, 200_000) + 1
    assert (later > tolerance_limits(needs, RISK).limits).any(axis=1).mean() <= RISK
    assert (later > np.quantile(needs, 1 - RISK / 2, axis=0)).any(axis=1).mean() > 5 * RISK


def plates(count=4000, days=73, **changes):
    """Of one family, 20 x 2,500 x 20,000 mm. They need about 2% and 10 mm, and are given 5% and 40 mm."""
    rng = np.random.default_rng(1)
    columns = {
        "created_at": np.linspace(0, days * DAY_S, count),
        "plate_thickness_mm": 20,
        "plate_width_mm": 2500,
        "plate_length_mm": 20_000,
        "grade": 7,
        "route": 0,
        "rolled": 1,
        "broadsided": 1,
        "simulated": 1,
        "short": 0,
        "sizing_outcome": -1,
        "sizing_followed": -1,
        "followed": np.arange(count) % 10 > 0,
        "given_length_percent": 5.0,
        "given_width_mm": 40.0,
        "needed_length_percent": rng.normal(2, 0.3, count),
        "needed_width_mm": rng.normal(10, 3, count),
        "uncertain_length_percent": 0.0,
        "uncertain_width_mm": 0.0,
    }
    return {name: np.broadcast_to(values, count).copy() for name, values in (columns | changes).items()}


def family(columns, hold_out_share=0.1):
    (found,) = allowances(columns, {7: "S355"}, RISK, hold_out_share).families
    return found


def test_the_tonnes_are_those_of_both_cuts_over_a_year():
    found = family(plates())
    length, width = found.length_percent, found.width_mm
    assert (found.name, found.verdict) == ("S355, 20 to 40 mm thick, 2000 to 3000 mm wide", "cut")
    assert 2 + 2.8 * 0.3 < length.enough < 2 + 4.5 * 0.3 and length.cut == pytest.approx(5 - length.enough)
    assert 10 + 2.8 * 3 < width.enough < 10 + 4.5 * 3 and width.cut == 40 - width.enough
    freed_mm2 = 19_760 * 2470 - (19_760 - 19_760 / 1.05 * length.cut / 100) * (2470 - width.cut)
    assert found.tonnes_a_year == pytest.approx(5 * 4000 * freed_mm2 * 19.76 * 7.88e-9, rel=0.002)
    assert found.lighter_percent == pytest.approx(100 * freed_mm2 / (19_760 * 2470), abs=0.01)


def test_uncertainty_comes_on_top_and_advice_that_was_taken_is_not_given_again():
    before, unsure = family(plates()), family(plates(uncertain_length_percent=0.1, uncertain_width_mm=4.0))
    assert (
        before.length_percent.cut - unsure.length_percent.cut,
        before.width_mm.cut - unsure.width_mm.cut,
    ) == pytest.approx((0.1, 4))
    columns = plates()
    columns["given_length_percent"][-310:], columns["given_width_mm"][-310:] = (
        before.length_percent.enough,
        before.width_mm.enough,
    )
    after = family(columns)
    assert (after.verdict, after.length_percent.enough, after.tonnes_a_year) == (
        "keep",
        before.length_percent.enough,
        None,
    )
    assert family(plates(given_width_mm=10.0)).width_mm.cut < 0


def test_it_says_what_is_missing_instead_of_a_figure():
    for columns, verdict, words in (
        (plates(100), "too_few", "it needs about 950"),
        (plates(days=3.5), "too_few", "4 of 10"),
        (plates(needed_length_percent=np.tile([2, 2.1, 2.2, np.nan], 1000)), "doubtful", "25% of its plates"),
        (plates(given_length_percent=np.nan, given_width_mm=np.nan), "no_orders", "No ordered sizes"),
    ):
        found = family(columns)
        assert (found.verdict, words in found.statement) == (verdict, True), found.statement
        assert found.length_percent.cut is found.width_mm.cut is found.tonnes_a_year is None
    assert allowances(plates(needed_length_percent=np.nan), {}, RISK, 0).families == []


def test_unmeasured_plates_and_more_plates_on_the_table_ask_for_more_evidence():
    usual, patchy, shadowed = plates(150), plates(150), plates(150, days=150)
    patchy["needed_length_percent"][1::10] = np.nan
    shadowed["followed"][-8:] = False
    least = [family(usual, 0.3).least_plates, family(patchy, 0).least_plates, family(shadowed, 0).least_plates]
    assert least == pytest.approx([949 * 3, 949 * 1.4, 949 * 150 / 23], rel=0.01)
    unsized = plates(150, days=150, sizing_outcome=0, sizing_followed=shadowed["followed"])
    assert family(unsized, 0).least_plates == least[-1]


def test_a_sizing_pass_that_is_never_advised_hides_nothing_of_the_ends():
    without, declined = plates(), plates(sizing_outcome=2)
    assert allowances(declined, {7: ""}, RISK, 0.15) == (advice := allowances(without, {7: ""}, RISK, 0.15))
    assert advice.families[0].least_plates > 1.4 * 949 and "as high as 1 in 30." in advice.notes[-1]


def test_each_grade_size_and_route_is_a_family_of_its_own():
    columns = plates(8, grade=[7] * 7 + [8], route=[0] * 6 + [1, 0], plate_thickness_mm=[20] * 5 + [19.9, 20, 20])
    found = allowances(columns, {7: "S355", 8: ""}, RISK, 0).families
    assert [(each.name.replace(", 2000 to 3000 mm wide", ""), each.measured) for each in found] == [
        ("S355, 20 to 40 mm thick", 5),
        ("20 to 40 mm thick", 1),
        ("S355, 20 to 40 mm thick, rolled straight", 1),
        ("S355, under 20 mm thick", 1),
    ]


def test_a_plate_needs_just_what_its_cuts_do_and_its_grade_stays_text(desk, platevision, tmp_path):
    (piece,), grade = plant.rolled_pieces(1), "=1+<b>ü"
    slab, scale = piece.slab, 0.988
    width_mm, length_mm = slab.plate_width_mm - 6, slab.plate_length_mm - 400
    rights_mm = np.linspace(0, length_mm, STATIONS) - 0.5j * width_mm
    lefts_mm = rights_mm.conj() + 10j * np.sin(np.linspace(0, np.pi, STATIONS))
    outline_mm = np.r_[rights_mm, lefts_mm[::-1]]
    shape = describe(outline_mm, rights_mm, lefts_mm, 25.0, (5, 1, 1))
    ordered_mm = scale * slab.plate_width_mm - 50 - 30, scale * slab.plate_length_mm - 1000
    desk.send(slab_order(piece, grade=grade, ordered_width_mm=ordered_mm[0], ordered_length_mm=ordered_mm[1]))
    _, tail = desk.see(piece, "finishing")
    config, table = plant.write_config(tmp_path), tmp_path / "allowances.csv"
    assert "no finished plate" in platevision("allowances", config, "-o", table, exit_code=2).stderr
    desk.line.take_ends([replace(tail, plate=PlateRecord(shape=shape))], desk.now)
    desk.send(PieceLeft(piece_id=piece.piece_id, rejected=True))  # as a short plate may be: it must still count

    row = {name: values[0] for name, values in read_columns(desk.history.connection, ALL_TIME).items()}
    assert (row["given_length_percent"], row["given_width_mm"]) == pytest.approx(
        (100_000 / ordered_mm[1], 30), abs=0.001
    )
    assert row["side_kg"] == pytest.approx(20 / np.pi * length_mm * slab.target_thickness_mm * 7.6e-6, rel=0.02)
    assert 0.1 < row["uncertain_length_percent"] < 0.12
    least_mm = (
        ordered_mm[0] + 30 - row["needed_width_mm"],
        [(ordered_mm[1] + 1000) / (1 + row["needed_length_percent"] / 100)],
    )
    cuts = plan_cuts(outline_mm, shape, 1.2, *least_mm)
    assert (cuts.length_margin_mm, cuts.width_margin_mm) == pytest.approx((0, 0), abs=2)

    assert "1 in 100" in platevision("allowances", config, "-o", table, "--risk", 0.01).stdout
    assert "\n\"'=1+<B>Ü, " in table.read_text("utf-8-sig") and ",'=1+<B>Ü," in table.read_text("utf-8-sig")
    assert read_table(table).numbers(["width_given_mm", "width_median_need_mm"]).tolist() == [[30, 6]]
    assert "write 1 in 200 as" in platevision("allowances", config, "-o", table, "--risk", 200, exit_code=2).stderr
    platevision("report", config, "--shift", "2027-02-01", "-o", tmp_path / "later.html")
    assert "=1+&lt;B&gt;Ü, " in (tmp_path / "later.html").read_text()
