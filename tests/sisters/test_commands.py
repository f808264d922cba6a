import json
import re
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from platevision.cli.app import app
from platevision.core.errors import InputError
from platevision.models.metrics import r_squared, share_within
from platevision.models.tabular.legendre import FlatnessGauge
from platevision.models.tabular.predictor import TableModel
from platevision.simulator.coils import simulate_coils
from platevision.simulator.heats import simulate_heats
from platevision.tables.reading import read_table
from tests.sisters.tables import rows_of, saved
from tests.tables.workbooks import save_workbook


def test_flatness_is_predicted_for_new_coils(platevision, flatness, tmp_path):
    coils = simulate_coils(200, np.random.default_rng(2))
    coils["<b>$x$</b>"] = coils.pop("F7_force_mn")
    channels = np.array([coils.pop(f"flat_{number}") for number in range(1, 10)]).T
    saved(tmp_path / "new.csv", dict(reversed(coils.items())))
    platevision("flatness", "predict", flatness.model, tmp_path / "new.csv", "-o", tmp_path / "out.csv")

    out, gauge = read_table(tmp_path / "out.csv"), FlatnessGauge(positions=np.linspace(-1, 1, 9).tolist())
    truth = gauge.describe(channels)
    assert out.text("coil_id") == coils["coil_id"]
    assert r_squared(truth, out.numbers(gauge.descriptors)) > 0.78
    assert r_squared((channels.T - channels.mean(axis=1)).T, out.numbers([f"profile_{n}" for n in range(1, 10)])) > 0.8
    assert np.mean(np.equal(out.text("defect"), gauge.defects(truth[:, :4]))) > 0.7
    low, high = (out.numbers([f"{name}_{side}" for name in gauge.descriptors]) for side in ("low", "high"))
    assert 0.85 < np.mean((low <= truth) & (truth <= high)) < 0.95 and low[:, -1].min() == 0  # PLA is never negative
    numbers = [name for name in out.columns if name.startswith(("c1", "PLA", "profile_"))]
    assert all(re.fullmatch(r"-?\d+\.\d{1,2}", cell) for name in numbers for cell in out.text(name))


def test_the_flatness_model_saved_is_an_average_that_no_member_beats(flatness):
    comparison = flatness.stdout.split("\n\n")[1].splitlines()[2:]
    errors = {row.split()[0]: float(row.split()[-2]) for row in comparison}
    assert {"Mean", "Linear", "MSVR", "PSO-MSVR", "PLS-PSO-MSVR"} <= set(errors)
    assert "Saved: Average of" in flatness.stdout and min(errors, key=errors.get) == "Average"
    assert errors["PSO-MSVR"] < errors["MSVR"] < errors["Mean"]


def test_oxygen_splits_are_reported_in_the_users_units(oxygen):
    name, threshold, count = re.search(r"^(\w+) <= ([\d.]+) +(\d+)", oxygen.stdout, re.MULTILINE).groups()
    training_values = read_table(oxygen.table).numbers([name])[:240]
    assert (training_values <= float(threshold)).sum() == pytest.approx(int(count), abs=12)  # less its outliers
    assert "Within ±800 (%)" in oxygen.stdout and "Undivided" in oxygen.stdout


def test_every_heat_gets_a_row_and_doubtful_ones_a_note(platevision, oxygen, tmp_path):
    heats = simulate_heats(100, np.random.default_rng(2))
    truth = np.array(heats.pop("oxygen_m3"))
    heats["scrap_t"][0], heats["hot_metal_t"][1], heats["hot_metal_temperature_c"][2] = 85, "Bad", 0
    for name in list(heats)[3:]:
        heats[name][3] = None
    saved(tmp_path / "new.csv", heats)
    platevision("oxygen", "predict", oxygen.model, tmp_path / "new.csv", "-o", tmp_path / "out.csv")

    rows = rows_of(tmp_path / "out.csv")
    assert [row["heat_id"] for row in rows] == heats["heat_id"]
    assert [(row["out_of_range"], row["note"].split("; ")[-1]) for row in rows[:4]] == [
        ("1", "outside the training range: scrap_t"),
        ("0", "estimated from the other inputs: hot_metal_t"),
        ("1", "estimated from the other inputs: hot_metal_temperature_c"),
        ("0", "no prediction: most inputs are missing or far outside the training range"),
    ]
    predicted = np.array([float(row["oxygen_m3"] or "nan") for row in rows])
    assert np.isnan(predicted).tolist() == [row == 3 for row in range(100)]
    assert share_within(truth[1:3], predicted[1:3], 1000) == 1 and share_within(truth[4:], predicted[4:], 800) > 0.9


def test_a_sheet_gives_the_same_marked_bundle_twice_and_rows_left_out_are_named(platevision, tmp_path):
    platevision("oxygen", "example", "-o", tmp_path / "example.xlsx", "--rows", 50)
    example = read_table(tmp_path / "example.xlsx")
    heats = {name: example.text(name) for name in example.columns}
    heats["oxygen_m3"][:16:2] = ["Bad"] * 8
    rows = [["Converter 2"], list(heats), *zip(*heats.values(), strict=True)]
    book = save_workbook(tmp_path / "heats.xlsx", {"May": rows[:9], "June": rows})
    options = "--sheet", "June", "--target", "Oxygen M3", "--family", "svr", "--shuffle", "-o", tmp_path / "model"
    result = platevision("oxygen", "train", book, *options)
    assert "passed over line 1 (above" in result.stderr and "lines 3, 5, 7, 9, 11, 13, 15, 17" in result.stderr
    manifest = json.loads((tmp_path / "model/manifest.json").read_text())
    assert "is simulated" in result.stdout and manifest["simulated"]

    # This process has the libraries loaded already, and hashes text differently from the first.
    assert (
        CliRunner().invoke(app, ["oxygen", "train", *map(str, (book, *options[:-1], tmp_path / "again"))]).exit_code
        == 0
    )
    assert json.loads((tmp_path / "again/manifest.json").read_text()) == manifest

    predict = "oxygen", "predict", tmp_path / "model", book, "-o", tmp_path / "out.csv"
    assert "name one with --sheet: 'May', 'June'" in platevision(*predict, exit_code=2).stderr
    platevision(*predict, "--sheet", "May")
    assert [row["heat_id"] for row in rows_of(tmp_path / "out.csv")] == heats["heat_id"][:7]


def test_mistakes_are_named_and_nothing_is_overwritten(platevision, flatness, oxygen, tmp_path):
    def error(*arguments):
        return platevision(*arguments, exit_code=2).stderr

    before, out = oxygen.table.read_bytes(), tmp_path / "out.csv"
    assert "either --channels" in error("flatness", "train", flatness.table, "-o", tmp_path)
    assert "must not replace it" in error("oxygen", "example", "-o", oxygen.table)
    assert "is also an input" in error("oxygen", "predict", oxygen.model, oxygen.table, "-o", oxygen.table)
    assert "lacks columns that the model needs" in error("oxygen", "predict", oxygen.model, flatness.table, "-o", out)
    with pytest.raises(InputError, match="use platevision oxygen predict"):
        TableModel.load(oxygen.model, "flatness")
    assert oxygen.table.read_bytes() == before and not out.exists()


def test_reports_show_their_charts_and_keep_column_names_as_text(browser, flatness, oxygen):
    page = browser.new_page()
    page.goto((flatness.model / "report.html").as_uri())
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 4
    assert "<b>$x$</b>" in page.inner_text("body") and "PLS-PSO-MSVR" in page.inner_text("body")
    assert "grade=Q355" in page.inner_text("body") and "90% intervals: c1 ±" in page.inner_text("body")
    page.goto((oxygen.model / "report.html").as_uri())
    assert page.evaluate("document.images[0].naturalWidth") and "RMSE, undivided" in page.inner_text("body")


def test_inference_imports_no_training_code(flatness):
    script = (
        "import pathlib, sys; from platevision.models.tabular.predictor import TableModel;"
        "TableModel.load(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, flatness.model], text=True).split()
    assert "onnxruntime" in modules
    assert not [name for name in modules if name in ("sklearn", "matplotlib", "onnx") or name.endswith(".training")]
