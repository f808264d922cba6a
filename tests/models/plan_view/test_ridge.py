import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from platevision.models.plan_view.training.ridge import PENALTIES, ridge
from platevision.models.scaling import Scaling


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("rows", "noise"), [(20, 5), (200, 0.1), (200, 30)])
def test_it_finds_what_scikit_learn_finds(rows, noise, is_weighted):
    rng = np.random.default_rng(0)
    inputs = np.c_[rng.normal(5, rng.uniform(0.1, 3, 30), (rows, 30)), np.ones(rows)]
    targets = rng.normal(inputs @ rng.normal(size=(31, 4)), noise)
    trust = rng.uniform(size=rows) ** 4 if is_weighted else None
    weights, bias = ridge(inputs, targets, trust)
    standardised = Scaling.standard(inputs).transform(inputs)
    expected = RidgeCV(PENALTIES).fit(standardised, targets, sample_weight=trust).predict(standardised)
    assert inputs @ weights + bias == pytest.approx(expected, abs=1e-6)
