"""Plan-view bundles of format version 1, against the answers that the program of that version wrote beside them."""

import csv
from pathlib import Path

import numpy as np
import pytest

from platevision.core.profiles import SETTING_COLUMNS
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.tables import AREA_COLUMNS, write_predictions
from platevision.tables.pieces import contour_columns, read_pieces

VERSION1 = Path(__file__).with_name("version1")
PIECES = read_pieces(VERSION1 / "pieces.csv", "roughed")


def numbers(path, names):
    with path.open(encoding="utf-8") as file:
        return np.array([[row[name] for name in names] for row in csv.DictReader(file)], float)


@pytest.fixture(scope="module")
def models():
    return {method: PlanViewModel.load(VERSION1 / method / "bundle") for method in (".", "paper")}


@pytest.mark.parametrize("method", [".", "paper"], ids=["default", "paper"])
def test_it_predicts_as_before(models, method, tmp_path):
    write_predictions(tmp_path / "now.csv", PIECES, models[method].predict(PIECES))
    for names, within in ((contour_columns(), 0.05), (AREA_COLUMNS, 50)):
        before = numbers(VERSION1 / method / "predicted.csv", names)
        np.testing.assert_allclose(numbers(tmp_path / "now.csv", names), before, atol=within)


def test_the_papers_method_advises_as_before(models):
    settings = [each.settings.as_array() for each in models["paper"].recommend(PIECES)]
    assert (
        np.abs(settings - numbers(VERSION1 / "paper/settings.csv", SETTING_COLUMNS["broadsiding"])) < [2, 2, 0.02, 0.02]
    ).all()


def test_the_default_method_advises_about_as_before(models):
    advice = models["."].recommend(PIECES, history_age_s=0)
    assert models["."].readiness.ready and not any(each.declined for each in advice)
    heights_mm, savings_mm2 = numbers(VERSION1 / "settings.csv", ["Dh_b", "saving_mm2"]).T
    assert np.abs([each.settings.height_mm for each in advice] - heights_mm).mean() < 0.5
    assert sum(each.expected_saving_mm2 for each in advice) == pytest.approx(savings_mm2.sum(), rel=0.15)
