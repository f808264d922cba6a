"""Bundles that version 0.1.0 trained on simulated tables, beside its own predictions. They are never written again."""

import json
from pathlib import Path

import numpy as np
import pytest

from platevision.models.tabular.predictor import TableModel
from platevision.tables.reading import read_table

STORED = Path(__file__).parents[1] / "stored/version1"

pytestmark = pytest.mark.parametrize("kind", ["flatness", "oxygen"])


def test_a_released_bundle_predicts_what_it_did(kind):
    """The second row has a gap, and the third a value outside the training range."""
    model, expected = TableModel.load(STORED / kind / "bundle", kind), read_table(STORED / kind / "predicted.csv")
    columns = model.predict_table(read_table(STORED / kind / "inputs.csv"))
    assert list(columns) == expected.columns
    for name, values in columns.items():
        if name in model.outputs:
            np.testing.assert_allclose(values, expected.numbers([name])[:, 0], rtol=1e-6, atol=1e-4)
        else:
            assert list(map(str, values)) == expected.text(name)


def test_the_schema_keeps_every_key_of_a_released_manifest(kind):
    stored = json.loads((STORED / kind / "bundle/manifest.json").read_text(encoding="utf-8"))["details"]
    assert TableModel.load(STORED / kind / "bundle").details.model_dump(exclude_unset=True) == stored
