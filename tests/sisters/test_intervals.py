import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.models.tabular.intervals import rounded
from platevision.models.tabular.training.dataset import read_targets
from platevision.models.tabular.training.interval_sizing import half_width
from tests.sisters.tables import dataset, model_of, plain_columns, saved, selection_of


def coverage(model, table):
    columns, truth = model.predict_table(table), table.numbers(["y"])[:, 0]
    return np.mean((columns["y_low"] <= truth) & (truth <= columns["y_high"]))


def test_intervals_hold_nine_in_ten_new_rows_and_widen_for_a_gap(tmp_path):
    def curved(count, seed):
        """Trees fit such rows almost exactly, so the errors on their own rows would be far too small."""
        a, b, c, noise = np.random.default_rng(seed).normal(size=(4, count))
        return {"a": a, "b": b, "c": c, "y": a + np.sign(b) + 0.3 * noise}

    model, new = model_of(saved(tmp_path / "t.csv", curved(400, 0)), tmp_path / "model"), curved(1500, 1)
    assert 0.85 < coverage(model, saved(tmp_path / "new.csv", new)) < 0.95
    assert 0.85 < coverage(model, saved(tmp_path / "new.csv", new | {"a": [None] * 1500})) < 0.95


def test_gaps_and_faults_in_training_do_not_widen_the_intervals_of_good_rows(tmp_path):
    columns = plain_columns()
    columns["a"][::7], columns["y"][[165, 170, 175, 180, 185, 190, 195]] = np.nan, 9999
    assert selection_of(dataset(saved(tmp_path / "t.csv", columns))).half_widths[0] < 0.4


def test_a_grade_that_begins_in_the_held_out_rows_does_not_widen_every_interval(tmp_path):
    columns, row = plain_columns(), np.arange(200)
    grades = np.where(row >= 185, "new", np.where(row % 2, "A", "B"))
    table = saved(tmp_path / "t.csv", columns | {"grade": grades, "y": columns["y"] + 5 * (grades == "new")})
    model = model_of(table, tmp_path / "model")
    assert model.details.half_widths[0] < 0.4
    assert model.answer({"a": 0, "b": 0, "c": 0, "grade": "new"}).outputs["y"] == pytest.approx(5, abs=0.3)


def test_after_a_drift_the_latest_rows_alone_size_the_interval():
    validation, held_out = np.linspace(0, 1, 400), np.linspace(0, 1, 100)
    assert half_width(validation, held_out) == pytest.approx(0.9, abs=0.01)
    assert half_width(validation, 1.03 * held_out) == pytest.approx(0.905, abs=0.01)
    assert half_width(validation, 3 * held_out) == pytest.approx(2.7, abs=0.05)


def test_outputs_keep_two_digits_of_their_interval():
    values = np.array([[13_456.789, 0.1 + 0.2, -0.004, 1.23456e-5, np.nan]])
    result = rounded(values, np.array([430, 1.2, 0.85, 2e-6, 1]))
    assert list(map(str, result[0].tolist())) == ["13460.0", "0.3", "0.0", "1.23e-05", "nan"]


def test_a_target_may_not_have_the_name_of_anothers_interval(tmp_path):
    table = saved(tmp_path / "t.csv", plain_columns() | {"y_low": plain_columns()["c"]})
    with pytest.raises(InputError, match="column y_low: has the name of another target's interval"):
        read_targets(table, ["y", "y_low"])
