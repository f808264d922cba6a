from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from platevision.core.errors import InputError
from platevision.models.flatness.training.train import flatness_dataset
from platevision.models.metrics import rmse
from platevision.models.tabular.inputs import fill_gaps
from platevision.models.tabular.legendre import FlatnessGauge
from platevision.models.tabular.predictor import NO_SKILL, TableModel
from platevision.models.tabular.training.dataset import (
    TrainingOptions,
    read_targets,
    settle_decimal_mark,
)
from platevision.models.tabular.training.outliers import OutlierRule, choose_rule, first_not_worse, pauta_distances
from platevision.models.tabular.training.report import METRICS, summarise
from platevision.models.tabular.training.saving import save_model
from platevision.simulator.coils import simulate_coils
from platevision.tables.reading import read_table
from tests.sisters.tables import dataset, model_of, plain_columns, saved, selection_of


def test_labels_and_useless_columns_are_left_out_with_their_reasons(tmp_path):
    columns, rng, row = plain_columns(), np.random.default_rng(1), np.arange(200)
    useful = {
        "blow_time_s": rng.integers(800, 1000, 200),
        "furnace_no": rng.integers(1, 4, 200),
        "weight_kg": rng.integers(40_000, 50_000, 200),
        "sorted_width": np.sort(rng.uniform(900, 1400, 200)),
    }
    useless = {
        "an id": {"n": row + 500, "HeatNo": rng.integers(1e5, 1e6, 200), "mixed": rng.permutation(200)},
        "a date or time": {"t": 1.7e9 + 60.5 * row, "start time": 45_000 + rng.random(200), "d": ["1/2/2025"] * 200},
        "text that is mostly empty, or seldom the same": {"remark": np.where(row % 10, "", "lance changed")},
        "not plain numbers, such as '0.5-'": {"tilt": ["0.5-", "0.7"] * 100},
        "constant": {"k": [5] * 200},
        "no numbers": {"spare": [None] * 200},
        "mostly without numbers": {"rare": np.where(row % 10, np.nan, row / 7)},
        "a copy of a target": {"y_feet": 35.3 * columns["y"]},
    }
    table = saved(tmp_path / "t.csv", columns | useful | {k: v for group in useless.values() for k, v in group.items()})
    data = dataset(table)
    assert data.inputs == ["a", "b", "c", *useful]
    for reason, group in useless.items():
        assert f"Not used as input ({reason}): {', '.join(group)}" in data.remarks
    assert dataset(table, inputs="a,n,y").inputs == ["a", "n"]
    assert dataset(table, ignore="*_*").inputs == ["a", "b", "c"]


def test_bad_rows_are_left_out_by_line(tmp_path):
    rows = [",".join(map(str, row)) for row in zip(*plain_columns(50).values(), strict=True)]
    extra = ["1,2,3,Bad", ",,3,4", rows[0], "1,I/O Timeout,3,4"]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,c,y", "mm,t,%,m3", *extra[:2], *rows, *extra[2:]]))
    data = dataset(read_table(tmp_path / "t.csv"))
    assert len(data.y) == 51 and data.units["b"] == "t"
    assert {
        "Left out 1 row (no number for a target): line 3",
        "Left out 1 row (most inputs missing): line 4",
        "Left out 1 row (the same numbers as an earlier row): line 55",
        "Gaps estimated from the other inputs: a (1), b (2, with text such as 'I/O Timeout')",
    } <= set(data.remarks)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": ["high"] * 200}, "column y: holds no numbers"),
        ({"y": ["1.5", "(2.5)"] * 100}, r"line 3, column y: '\(2.5\)' is not a plain number"),
        ({"y": [7] * 200}, "y never varies"),
        ({"y": [1.5, 2.5] * 5 + [None] * 190}, "has 10 usable rows, and training needs 30"),
        ({"a": [1] * 200, "b": ["x"] * 200, "c": [None] * 200}, "no column to predict from"),
    ],
)
def test_hopeless_tables_are_refused_with_the_cause(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        dataset(saved(tmp_path / "t.csv", plain_columns() | change))


def test_a_row_of_totals_is_left_out(tmp_path):
    table = saved(tmp_path / "t.csv", {name: [*values, sum(values)] for name, values in plain_columns().items()})
    assert "Left out 1 row (a total of the other rows): line 202" in dataset(table).remarks


def test_channels_and_other_coefficients_never_become_inputs(tmp_path):
    coils, gauge = simulate_coils(60, np.random.default_rng(0)), FlatnessGauge(positions=np.linspace(-1, 1, 9).tolist())
    channels = [f"flat_{number}" for number in range(1, 10)]
    described = gauge.describe(np.array([coils[name] for name in channels]).T).round(2)
    flatness = dict(zip(gauge.descriptors, described.T, strict=True)) | {"defect": gauge.defects(described[:, :4])}
    table = saved(tmp_path / "t.csv", coils | flatness)
    for data in (
        flatness_dataset(table, channels, gauge, TrainingOptions()),
        flatness_dataset(table, ["c2"], None, TrainingOptions()),
    ):
        assert data.inputs == [*list(coils)[4:49], "grade"] and len(data.inputs) == 46 and data.simulated


def test_held_out_rows_change_nothing_but_the_scores(tmp_path):
    data = dataset(saved(tmp_path / "t.csv", plain_columns()))
    assert np.flatnonzero(data.held_out).tolist() == list(range(160, 200))
    flags = data.held_out[:, None]
    clean, wild = selection_of(data), selection_of(replace(data, x=data.x + 40 * flags, y=data.y - 900 * flags))
    assert [candidate.validation_error for candidate in clean.candidates] == [
        candidate.validation_error for candidate in wild.candidates
    ]
    np.testing.assert_array_equal(clean.preprocessing.inputs.scaling.mean, wild.preprocessing.inputs.scaling.mean)
    assert len(wild.truth) == 40 and wild.unskilled_targets() == ["y"] and not clean.unskilled_targets()


def test_faults_are_removed_even_when_they_hide_each_other(tmp_path):
    columns = plain_columns(400)
    truth = columns["y"].copy()
    columns["a"][5:300:15], columns["y"][[7, 77, 390]] = -9999, 99_999
    selection = selection_of(dataset(saved(tmp_path / "t.csv", columns)))
    assert {7, 77} <= set(range(320)) - set(selection.kept) <= {*range(5, 300, 15), 7, 77}
    assert np.nanmin(selection.kept_x) > -2
    assert rmse(truth[320:], selection.chosen.predicted[:, 0]) < 0.12 and not selection.unskilled_targets()
    assert "look like faults spoil the scores (lines 392)" in summarise(selection, METRICS).warnings[0]


def test_a_sensor_that_died_in_the_last_rows_does_not_spoil_the_saved_model(tmp_path):
    columns = plain_columns()
    columns["b"][160:] = -9999
    model = model_of(saved(tmp_path / "t.csv", columns), tmp_path / "model")
    assert model.answer({"a": 0, "b": 1.5, "c": 0}).outputs["y"] == pytest.approx(-1.5, abs=0.1)
    assert model.answer({"a": 0, "b": -9999, "c": 0}).refusal == "far outside the training range: b"


def test_rare_but_real_products_are_kept():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.lognormal(0, 0.7, 600), rng.random(600) < 0.02])
    y = np.sqrt(x[:, :1]) + rng.normal(0, 0.02, (600, 1))
    assert (pauta_distances(x, y) > 3).sum() > 20 and choose_rule(x, y).apply(x, y)[1].all()


def test_long_tails_are_kept_even_where_validation_cannot_prove_them_real():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.7, (200, 3))
    y = np.sqrt(x[:, :1]) * rng.lognormal(0, 0.4, (200, 1))
    cleaned, kept = choose_rule(x, y).apply(x, y)
    assert (pauta_distances(x, y) > 3).sum() > 20 and kept.all() and not np.isnan(cleaned).any()


def test_a_rare_product_that_looks_like_a_code_is_kept_if_validation_proves_it():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.where(np.arange(300) % 14, rng.uniform(2, 6, 300), 25), rng.normal(size=300)])
    y = x.sum(axis=1, keepdims=True) + rng.normal(0, 0.1, (300, 1))
    assert np.isnan(OutlierRule().apply(x, y)[0]).any() and choose_rule(x, y) == OutlierRule(isolated=False)


def test_wrong_targets_that_shade_into_the_rest_go_if_validation_proves_them_harmful():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 2))
    y = x[:, :1] + rng.normal(0, 0.1, (600, 1))
    y[::26, 0] = np.linspace(4, 12, 24)
    assert OutlierRule().apply(x, y)[1].all() and choose_rule(x, y).apply(x, y)[1][::26].sum() <= 4


def test_a_lost_digit_in_training_costs_one_cell_and_does_not_become_familiar(tmp_path):
    columns = plain_columns() | {"scrap_t": np.random.default_rng(1).normal(45, 5, 200)}
    columns["scrap_t"][[10, 190]] = 4.5
    table = saved(tmp_path / "t.csv", columns)
    selection, model = selection_of(dataset(table)), model_of(table, tmp_path / "model")
    remark = "Far from all other values of scrap_t, and estimated like a gap: line 12"
    assert len(selection.kept) == 160 and remark in summarise(selection, METRICS).remarks
    assert "power of ten" in model.answer({"a": 0, "b": 0, "c": 0, "scrap_t": 4.5}).refusal


def test_a_long_table_may_have_many_typing_errors():
    x, y = np.random.default_rng(0).normal(45, 3, (2, 3000, 1))
    x[:30], y[30:60] = x[:30] / 10, y[30:60] * 10
    cleaned, kept = OutlierRule().apply(x, y)
    assert np.flatnonzero(np.isnan(cleaned)).tolist() == [*range(30)] and np.flatnonzero(~kept).tolist() == [
        *range(30, 60)
    ]


def test_a_stricter_rule_must_gain_beyond_chance():
    noise = np.random.default_rng(0).normal(size=200)
    best, by_chance, truly = np.ones(200), 1.1 + noise - noise.mean(), np.full(200, 1.1)
    assert first_not_worse(np.array([by_chance, best])) == 0
    assert first_not_worse(np.array([truly, by_chance, best])) == 1
    assert first_not_worse(np.array([np.full(200, 1.01), best])) == 0


@given(st.lists(st.booleans(), min_size=4, max_size=4))
def test_gaps_get_their_conditional_mean(flags):
    gaps, mixing = np.array(flags), np.random.default_rng(0).normal(size=(4, 4))
    covariance, row = mixing @ mixing.T, np.array([0.5, -1, 2, 0.1])
    expected = row.copy()
    expected[gaps] = covariance[gaps][:, ~gaps] @ np.linalg.solve(covariance[~gaps][:, ~gaps], row[~gaps])
    filled = fill_gaps(np.array([row, np.where(gaps, np.nan, row)]), np.linalg.inv(covariance))
    np.testing.assert_allclose(filled, [row, expected], atol=1e-9)


def test_a_model_of_noise_is_said_to_have_no_skill(tmp_path):
    table = saved(tmp_path / "t.csv", plain_columns() | {"y": plain_columns(seed=1)["y"]})
    model = model_of(table, tmp_path / "model")
    assert model.answer({"a": 0, "b": 0, "c": 0}).refusal == NO_SKILL
    assert set(model.predict_table(table)["note"]) == {NO_SKILL}


def test_a_machine_is_not_told_a_target_with_no_skill(tmp_path):
    table = saved(tmp_path / "t.csv", plain_columns() | {"z": plain_columns(seed=1)["y"]})
    selection = selection_of(flatness_dataset(table, ["y", "z"], None, TrainingOptions()))
    save_model(selection, summarise(selection, METRICS), "flatness", tmp_path / "model", "")
    answer = TableModel.load(tmp_path / "model").answer({"a": 1, "b": 0, "c": 0})
    assert list(answer.outputs) == ["y", "y_low", "y_high"] and answer.outputs["y"] == pytest.approx(3, abs=0.1)


def test_a_column_in_another_unit_is_refused(tmp_path):
    columns = plain_columns()
    weights = columns.pop("a")
    model = model_of(saved(tmp_path / "t.csv", columns | {"a (t)": weights}), tmp_path / "model")
    assert (
        rmse(columns["y"], np.array(model.predict_table(saved(tmp_path / "t.csv", columns | {"A": weights}))["y"]))
        < 0.12
    )
    with pytest.raises(InputError, match="is in kg, but the model was trained on t"):
        model.predict_table(saved(tmp_path / "t.csv", columns | {"a (kg)": weights}))


def test_a_bundle_of_the_first_release_takes_a_unit_that_it_did_not_record(tmp_path):
    columns = plain_columns()
    table = saved(tmp_path / "t.csv", columns)
    model = model_of(table, tmp_path / "model")
    expected = model.predict_table(table)["y"]
    model.details.sizes = None  # as such a bundle loads
    columns["a (kN)"] = columns.pop("a")
    assert model.predict_table(saved(tmp_path / "t.csv", columns))["y"] == expected


@pytest.mark.parametrize("factor", [1000, 10, 0.001])
def test_a_column_that_is_partly_in_another_unit_is_refused(tmp_path, factor):
    scrap_t = np.random.default_rng(1).normal(45, 4, 200)
    scrap_t[:50] *= factor
    with pytest.raises(InputError, match=f"column scrap_t: is about {factor:g} times .* in lines 2-51;"):
        dataset(saved(tmp_path / "t.csv", plain_columns() | {"scrap_t": scrap_t}))


def test_two_products_may_differ_tenfold(tmp_path):
    thickness = np.random.default_rng(1).normal(2, 0.1, 200) * np.tile([1, 10], 100)
    columns = plain_columns() | {"thickness": thickness}
    assert "thickness" in dataset(saved(tmp_path / "t.csv", columns | {"y": columns["y"] + thickness})).inputs


def test_small_counts_beside_large_ones_are_no_other_unit(tmp_path):
    counts = np.random.default_rng(1).integers(50, 250, 200)
    counts[:44] = [1, 2] * 20 + [3, 4, 6, 8]
    assert "stops" in dataset(saved(tmp_path / "t.csv", plain_columns() | {"stops": counts})).inputs


def test_a_grade_does_not_settle_the_decimal_mark(tmp_path):
    (tmp_path / "t.csv").write_text("heat;grade;scrap;y\nA;1.0038;45;13.719\n")
    with pytest.raises(InputError, match=r"'13\.719' could be a fraction or thousands"):
        read_targets(settle_decimal_mark(read_table(tmp_path / "t.csv"), ["y"], TrainingOptions()), ["y"])


def test_a_duration_beside_the_date_stays_an_input(tmp_path):
    days = [f"{1 + row // 10:02}.01.2025" for row in range(200)]
    more = {"Date": days, "Time (min)": np.random.default_rng(1).integers(14, 20, 200)}
    data = dataset(saved(tmp_path / "t.csv", plain_columns() | more))
    assert "Time (min)" in data.inputs and data.lines.tolist() == list(range(2, 202))


def test_a_table_that_runs_newest_first_is_learned_oldest_first(tmp_path):
    days = [f"{1 + row // 10:02}.01.2025" for row in range(200)]
    columns = plain_columns() | {"Date": days, "blow_time_s": np.random.default_rng(1).integers(800, 1200, 200)}
    forwards = dataset(saved(tmp_path / "t.csv", columns))
    table = saved(tmp_path / "t.csv", {name: values[::-1] for name, values in columns.items()})
    for backwards in (dataset(table), dataset(table, ignore="Date")):
        np.testing.assert_array_equal(backwards.x, forwards.x)
        assert backwards.lines[backwards.held_out].tolist() == list(range(41, 1, -1))
        assert "Rows put in time order by Date" in backwards.remarks and "blow_time_s" in backwards.inputs


def test_a_repeated_name_stops_training_only_if_it_would_be_an_input(tmp_path):
    columns = plain_columns() | {"c ": np.arange(200) % 7, "crew": ["A"] * 200, "crew ": ["B"] * 200}
    table = saved(tmp_path / "t.csv", columns)
    assert dataset(table, inputs="a,b").inputs == dataset(table, ignore="c").inputs == ["a", "b"]
    for options in ({}, {"inputs": "a,c"}):
        with pytest.raises(InputError, match="has 2 columns named c;"):
            dataset(table, **options)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A model whose thickness spans two decades, with a force that follows it, and an addition that is often 0."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("wide")
    thickness, gap = 10 ** rng.uniform(0, 2, (2, 400))
    columns = {
        "thickness_mm": thickness,
        "force": 50 + thickness + rng.normal(0, 1, 400),
        "gap (mm)": gap,
        "ore_t": np.maximum(rng.normal(1, 2, 400), 0),
        "heat_c": rng.normal(1300, 20, 400),
    }
    table = saved(folder / "t.csv", columns | {"y": thickness + gap / 2 + rng.normal(0, 1, 400)})
    return model_of(table, folder / "model"), columns


def predicted(tmp_path, wide, old, new, factor):
    model, columns = wide
    others = {name: values for name, values in columns.items() if name != old}
    return model.predict_table(saved(tmp_path / "new.csv", others | {new: columns[old] * factor}))


@pytest.mark.parametrize(
    ("old", "new", "factor"),
    [
        ("thickness_mm", "thickness_cm", 0.1),
        ("thickness_mm", "Thickness / m", 0.001),
        ("thickness_mm", "thickness [in]", 1 / 25.4),
        ("gap (mm)", "gap (cm)", 0.1),
        ("heat_c", "heat_c (°C)", 1),
    ],
)
def test_lengths_are_converted_to_the_unit_of_training(tmp_path, wide, old, new, factor):
    result = predicted(tmp_path, wide, old, new, factor)
    np.testing.assert_allclose(result["y"], predicted(tmp_path, wide, old, old, 1)["y"], atol=1e-6)
    assert np.mean(result["out_of_range"]) < 0.05


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("ore_t", "ore_t (kg)", "is in kg, but the model was trained on t"),
        ("ore_t", "ore_kg", "is in kg, but the model was trained on t"),
        ("force", "force (kN)", "trained with no unit"),
        ("gap (mm)", "gap (furlong)", "is in furlong"),
        ("thickness_mm", "thickness", "lacks columns"),
    ],
)
def test_a_unit_that_cannot_be_matched_with_training_is_refused(tmp_path, wide, old, new, complaint):
    with pytest.raises(InputError, match=complaint):
        predicted(tmp_path, wide, old, new, 1)


@pytest.mark.parametrize("factor", [0.001, 0.1, 10, 1000])
@pytest.mark.parametrize("name", ["thickness_mm", "gap (mm)", "ore_t"])
def test_a_column_out_by_a_power_of_ten_is_familiar_in_no_row(tmp_path, wide, name, factor):
    assert set(predicted(tmp_path, wide, name, name, factor)["out_of_range"]) == {1}


def test_a_machine_is_refused_a_value_out_by_a_power_of_ten_even_within_the_range(wide):
    model, usual = wide[0], {"thickness_mm": 40, "force": 90, "gap (mm)": 5, "ore_t": 0, "heat_c": 1300}
    assert model.answer(usual).outputs["y"] == pytest.approx(42.5, abs=1) and not model.answer(usual).out_of_range
    for unit_error in ({"thickness_mm": 4}, {"thickness_mm": 60, "force": 56}, {"gap (mm)": 0.005}):
        answer = model.answer(usual | unit_error)
        assert "power of ten" in answer.refusal and next(iter(unit_error)) in answer.refusal and not answer.outputs
    assert model.answer(usual | {"ore_t": 0.002}).out_of_range == ["ore_t"]


def test_true_extremes_of_a_long_tailed_input_are_not_taken_for_unit_errors(tmp_path):
    columns = plain_columns(400) | {"lead": np.random.default_rng(1).lognormal(np.log(50), 0.6, 400)}
    selection = selection_of(dataset(saved(tmp_path / "t.csv", columns)), sigmas=3)
    save_model(selection, summarise(selection, METRICS), "oxygen", tmp_path / "model", "")
    model, usual = TableModel.load(tmp_path / "model"), {"a": 1, "b": 0, "c": 0}
    for lead in (columns["lead"].min() / 3, 280):  # 280 is under 3 deviations from the median, in logarithms
        answer = model.answer(usual | {"lead": lead})
        assert answer.outputs["y"] == pytest.approx(3, abs=0.3) and answer.out_of_range == ["lead"]
    assert "power of ten" in model.answer(usual | {"lead": 0.5}).refusal


def test_units_typed_into_the_cells_are_not_taken_for_gaps(tmp_path, wide):
    model, columns = wide
    with pytest.raises(InputError, match="line 2, column ore_t: '1200 kg' is not a plain number"):
        model.predict_table(saved(tmp_path / "new.csv", columns | {"ore_t": ["1200 kg"] * 400}))
