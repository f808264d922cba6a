"""The flatness and oxygen methods on public tables, beside tuned scikit-learn models.

    python -m benchmarks.sisters_accuracy FOLDER [TABLE...]

FOLDER holds any of jura.csv, edm.csv, atp1d.csv and rolling_force.csv, with the targets last. Every method is tuned
within the same training rows and scored on the same other rows; platevision runs through its own commands.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from benchmarks.timing import print_markdown
from platevision.models import metrics
from platevision.tables.reading import read_table
from platevision.tables.rows import write_table

TARGET_COUNTS = {"jura": 3, "edm": 2, "atp1d": 6, "rolling_force": 1}
TUNING_ROWS = 4000  # scikit-learn's SVR needs minutes for a grid on more
TOLERANCE = 800


def platevision(*options):
    def method(x, y, new_x):
        inputs, targets = [f"x{index}" for index in range(x.shape[1])], [f"y{index}" for index in range(y.shape[1])]
        kind, naming = ("oxygen", "--target") if len(targets) == 1 else ("flatness", "--targets")
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder, "old.csv"), inputs + targets, np.hstack([x, y]).tolist())
            write_table(Path(folder, "new.csv"), inputs, new_x.tolist())
            train = ["train", "old.csv", naming, ",".join(targets), "-o", "model", *options]
            for command in (train, ["predict", "model", "new.csv", "-o", "out.csv"]):
                arguments = [sys.executable, "-m", "platevision", kind, *command]
                subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
            return read_table(Path(folder, "out.csv")).numbers(targets)

    return method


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
    "Mean": lambda x, y, new_x: np.tile(y.mean(axis=0), (len(new_x), 1)),
    "scikit-learn PLS": tuned(
        PLSRegression(scale=False), lambda inputs: {"n_components": [n for n in (1, 2, 3, 5, 8, 12, 20) if n < inputs]}
    ),
    "scikit-learn SVR": tuned(
        MultiOutputRegressor(SVR()),
        lambda inputs: {"estimator__C": [0.3, 3, 30], "estimator__gamma": np.array([0.1, 0.3, 1, 3]) / inputs},
    ),
    "scikit-learn gradient boosting": tuned(
        MultiOutputRegressor(HistGradientBoostingRegressor(min_samples_leaf=5, max_bins=63, random_state=0)),
        lambda _: {"estimator__max_leaf_nodes": [4, 12, 31], "estimator__learning_rate": [0.04, 0.12]},
    ),
}
FLATNESS = {
    "platevision, default": platevision(),
    "platevision, PLS-PSO-MSVR": platevision("--model", "PLS-PSO-MSVR"),
}
OXYGEN = {
    "platevision, default": platevision(),
    "platevision, divided": platevision("--model", "Divided"),
    "platevision, divided, published grids": platevision("--model", "Divided", "--grids", "paper"),
}


def cross_validated(x, y, method):
    """RMSE as a share of each target's deviation, averaged over the targets, and R²: three shuffled folds."""
    predicted = np.empty_like(y)
    for old, new in KFold(3, shuffle=True, random_state=1).split(x):
        predicted[new] = method(x[old], y[old], x[new])
    relative = np.sqrt(((predicted - y) ** 2).mean(axis=0)) / y.std(axis=0)
    return [f"{relative.mean():.3f}", f"{metrics.r_squared(y, predicted):.3f}"]


def held_out(x, y, method, order):
    old, new = np.sort(order[: len(x) * 4 // 5]), order[len(x) * 4 // 5 :]
    truth, predicted = y[new], method(x[old], y[old], x[new])
    within = 100 * metrics.share_within(truth, predicted, TOLERANCE)
    return [f"{within:.1f}", f"{metrics.mae(truth, predicted):.0f}", f"{metrics.rmse(truth, predicted):.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=list(TARGET_COUNTS))
    arguments = parser.parse_args()
    for name in arguments.tables:
        table = read_table(arguments.folder / f"{name}.csv")
        x, y = np.hsplit(table.numbers(table.columns), [-TARGET_COUNTS[name]])
        if y.shape[1] > 1:
            rows = [[title, *cross_validated(x, y, method)] for title, method in (FLATNESS | BASELINES).items()]
            print_markdown(name, ["Method", "Relative RMSE", "R²"], rows)
            continue
        for split, order in {"random": np.random.default_rng(1).permutation(len(x)), "last": np.arange(len(x))}.items():
            rows = [[title, *held_out(x, y, method, order)] for title, method in (OXYGEN | BASELINES).items()]
            print_markdown(f"{name}, {split} fifth", ["Method", f"Within ±{TOLERANCE} (%)", "MAE", "RMSE"], rows)


if __name__ == "__main__":
    main()
