import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from platevision.core.errors import InputError
from platevision.models.metrics import rmse
from platevision.models.tabular.categories import category_key
from platevision.models.tabular.predictor import UNSEEN
from tests.sisters.tables import dataset, model_of, plain_columns, saved

ROW = np.arange(200)
USUAL = {"a": 1, "b": 0, "c": 0}


def heats(seed=0):
    """The target is 4 higher for a double slag, which is typed in several ways."""
    columns, rng = plain_columns(seed=seed), np.random.default_rng(seed + 10)
    double = rng.random(200) < 0.4
    slag = np.where(double, rng.choice(["Double slag", "DOUBLE  SLAG", " double slag"], 200), "single")
    return columns | {"slag": slag, "y": columns["y"] + 4 * double}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slag")
    return model_of(saved(folder / "t.csv", heats()), folder / "model"), folder / "model"


def test_a_category_is_learnt_however_it_is_typed(trained, tmp_path):
    model, new = trained[0], heats(seed=1)
    columns = model.predict_table(saved(tmp_path / "new.csv", new))
    assert len(model.details.categories["slag"]) == 2 and rmse(new["y"], np.array(columns["y"])) < 0.12
    assert not any("slag" in note for note in columns["note"])
    assert model.answer(USUAL | {"slag": "dOUBLE slag\0\0"}).outputs["y"] == pytest.approx(7, abs=0.1)


def test_the_onnx_file_alone_takes_a_column_for_each_category(trained):
    model, folder = trained
    rows = [[1.0, 0, 0, *(float(each == "single") for each in model.details.categories["slag"])]]
    (result,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, {"inputs": np.array(rows)})
    assert result[0, 0] == pytest.approx(3, abs=0.1)


def test_an_unseen_category_is_flagged_and_its_interval_spans_the_known_ones(trained, tmp_path):
    new = {name: [value] * 3 for name, value in USUAL.items()} | {"slag": ["triple", "", "single"]}
    columns = trained[0].predict_table(saved(tmp_path / "new.csv", new))
    estimated = "estimated from the other inputs: slag"
    assert columns["out_of_range"] == [1, 0, 0] and columns["note"] == [f"{UNSEEN}: slag; {estimated}", estimated, ""]
    assert [low < 3 and high > 7 for low, high in zip(columns["y_low"], columns["y_high"], strict=True)] == [
        True,
        True,
        False,
    ]
    assert trained[0].answer(USUAL | {"slag": "triple"}).out_of_range == ["slag"]
    assert trained[0].answer(USUAL | {"slag": " "}).refusal == "no category for slag"
    with pytest.raises(InputError, match="lacks columns that the model needs: slag"):
        trained[0].predict_table(saved(tmp_path / "new.csv", plain_columns()))


def test_a_model_may_have_categories_alone(tmp_path):
    columns = {"grade": np.array(["304", "316L", "430"])[ROW % 3], "y": ROW % 3 + plain_columns()["c"] / 10}
    model = model_of(saved(tmp_path / "t.csv", columns), tmp_path / "model")
    assert model.predict_table(saved(tmp_path / "new.csv", {"Grade": ["430,0"], "x": [1]}))["y"] == [
        pytest.approx(2, abs=0.1)
    ]
    assert model.answer({"grade": 430.0}).outputs["y"] == pytest.approx(2, abs=0.1)
    assert model.answer({"grade": "409"}).refusal == f"{UNSEEN}: grade"


def test_categories_are_told_from_ids_and_from_measurements_with_words_among_them(tmp_path):
    def cycling(*values):
        return [values[row % len(values)] for row in ROW]

    readings = plain_columns(seed=1)["a"].tolist()
    categories = {
        "钢种": cycling("Q235", "16Mn", "20#"),
        "steel_grade": cycling(1.0038, 1.0577),
        "alloy": cycling("304", "430", "316L"),
        "steel": cycling("16Mn", "20#", "40Cr"),
        "furnace_id": cycling("A", "B"),
        "treatment": cycling("none", "KR"),
    }
    numbers = {"ore_grade": readings, "speed": cycling(1, 2, 3, "Bad")}
    others = {
        "lot": [f"L{row // 20}" for row in ROW],
        "coil": [f"C{row}" for row in ROW],
        "dead": [value if row % 3 == 0 else ("Bad", "Timeout")[row % 2] for row, value in enumerate(readings)],
        "gap": cycling("12 mm", "14 mm"),
        "width": [f"{1000 + row % 70}mm" for row in ROW],
    }
    table = saved(tmp_path / "t.csv", plain_columns() | categories | numbers | others)
    assert dataset(table).inputs == ["a", "b", "c", *numbers, *categories]
    assert dataset(table, inputs="a,lot,coil").inputs == ["a", "lot"]
    assert "treatment" not in dataset(table, ignore="treatment").inputs


def test_rare_categories_count_as_one_gap_and_keep_their_rows(tmp_path):
    grades = [f"G{row % 20}" for row in ROW]
    grades[:3] = "X70", "x70", ""
    data = dataset(saved(tmp_path / "t.csv", plain_columns() | {"grade": grades}))
    assert data.x.shape == (200, 23) and np.isnan(data.x).any(axis=1).tolist() == (ROW < 3).tolist()
    assert any(remark.endswith("estimated from the other inputs: 3 (X70)") for remark in data.remarks)


@pytest.mark.parametrize(("typed", "sent"), [("-1", -1.0), ("+2", 2.0), ("0", -0.0), ("1,4301", 1.4301)])
def test_a_numbered_category_is_the_same_in_a_table_and_in_a_request(typed, sent):
    assert category_key(typed) == category_key(sent) != category_key(sent + 1)


@given(st.text("abQ2ß钢-. ", max_size=8), st.sampled_from(["", " ", "\t", "\0", "\u00a0", "\u3000"]))
def test_case_and_padding_never_make_another_category(text, padding):
    assert category_key(padding + text.upper() + padding) == category_key(text) == category_key(category_key(text))
