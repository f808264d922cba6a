"""The scikit-learn models that the flatness and oxygen methods are compared with.

Each takes training inputs, training targets and new inputs, and returns its predictions, (new rows, targets).
"""

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

TUNING_ROWS = 4000  # scikit-learn's SVR needs minutes for a grid on more


def tuned(model, grid):
    """Standardise, search the grid by 3-fold cross-validation, and fit the best to all the training rows."""

    def method(x, y, new_x):
        inputs, targets = StandardScaler().fit(x), StandardScaler().fit(y)
        x, y = inputs.transform(x), targets.transform(y)
        sample = np.random.default_rng(0).permutation(len(x))[:TUNING_ROWS]
        search = GridSearchCV(model, grid(x.shape[1]), scoring="neg_mean_squared_error", cv=3, refit=False)
        best = model.set_params(**search.fit(x[sample], y[sample]).best_params_).fit(x, y)
        return targets.inverse_transform(best.predict(inputs.transform(new_x)))

    return method


BASELINES = {
    "scikit-learn SVR": tuned(
        MultiOutputRegressor(SVR()),
        lambda inputs: {"estimator__C": [0.3, 3, 30], "estimator__gamma": np.array([0.1, 0.3, 1, 3]) / inputs},
    ),
    "scikit-learn gradient boosting": tuned(
        MultiOutputRegressor(HistGradientBoostingRegressor(min_samples_leaf=5, max_bins=63, random_state=0)),
        lambda _: {"estimator__max_leaf_nodes": [4, 12, 31], "estimator__learning_rate": [0.04, 0.12]},
    ),
    "scikit-learn extra trees": lambda x, y, new_x: (
        MultiOutputRegressor(ExtraTreesRegressor(random_state=0)).fit(x, y).predict(new_x)
    ),
    "scikit-learn PLS": tuned(
        PLSRegression(scale=False), lambda inputs: {"n_components": [n for n in (1, 2, 3, 5, 8, 12, 20) if n < inputs]}
    ),
    "Mean": lambda x, y, new_x: np.tile(y.mean(axis=0), (len(new_x), 1)),
}
