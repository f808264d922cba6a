"""The flatness and oxygen methods on public tables, beside scikit-learn models, over repeated folds.

    python -m benchmarks.sisters_accuracy FOLDER [TABLE...] [--cache DIR]

FOLDER holds any of jura.csv, edm.csv, atp1d.csv and rolling_force.csv, with the targets last. Every method is tuned
within the same training rows and scored on the same other rows; platevision's come from a saved and loaded bundle.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.model_selection import RepeatedKFold
from threadpoolctl import threadpool_limits

from benchmarks.sisters_baselines import BASELINES
from benchmarks.timing import print_markdown
from platevision.models import metrics
from platevision.models.flatness.training.search import FlatnessSearch
from platevision.models.flatness.training.train import flatness_dataset
from platevision.models.oxygen.training.division import DividedRegressor
from platevision.models.oxygen.training.train import DIVIDED, oxygen_tuners
from platevision.models.tabular.predictor import TableModel
from platevision.models.tabular.training.dataset import TrainingOptions
from platevision.models.tabular.training.model_selection import AVERAGE, select_model
from platevision.models.tabular.training.report import METRICS, summarise
from platevision.models.tabular.training.saving import save_model
from platevision.tables.reading import read_table
from platevision.tables.rows import write_table

TARGET_COUNTS = {"jura": 3, "edm": 2, "atp1d": 6, "rolling_force": 1}
FOLDS, REPEATS, LONG_TABLE_REPEATS, SEED = 3, 3, 2, 11
TOLERANCE = 800
DEFAULT = "platevision, default"

# Each training's tuners, and the titles of the candidates that are taken from it.
FLATNESS = [
    (FlatnessSearch("validation", 0).tuners(), {DEFAULT: AVERAGE, "platevision, PLS-PSO-MSVR": "PLS-PSO-MSVR"}),
]
OXYGEN = [
    (oxygen_tuners(DividedRegressor()), {DEFAULT: AVERAGE, "platevision, divided": DIVIDED}),
    (
        {DIVIDED: oxygen_tuners(DividedRegressor(widen=False))[DIVIDED]},
        {"platevision, divided, published grids": DIVIDED},
    ),
]


def platevision(x, y, new_x):
    """Each of our methods' predictions, lows and highs, (3, new rows, targets), by title."""
    inputs, targets = [f"x{index}" for index in range(x.shape[1])], [f"y{index}" for index in range(y.shape[1])]
    results, options = {}, TrainingOptions()
    with tempfile.TemporaryDirectory() as folder:
        old, new, bundle = Path(folder, "old.csv"), Path(folder, "new.csv"), Path(folder, "model")
        write_table(old, inputs + targets, np.hstack([x, y]).tolist())
        write_table(new, inputs, new_x.tolist())
        data = flatness_dataset(read_table(old), targets, None, options)
        for tuners, titles in OXYGEN if len(targets) == 1 else FLATNESS:
            compared = select_model(data, tuners, options, lambda *_: None)
            for title, name in titles.items():
                selection = replace(compared, chosen=compared.candidate(name))
                save_model(selection, summarise(selection, METRICS), "flatness", bundle, "")
                columns = TableModel.load(bundle).predict_table(read_table(new))
                by_target = [[columns[target + suffix] for target in targets] for suffix in ("", "_low", "_high")]
                results[title] = np.transpose(by_target, (0, 2, 1))
    return results


def baselines(x, y, new_x, path):
    """Each baseline's predictions, by title. They take longest, so they are kept at `path`."""
    if not path.exists():
        np.savez(path, **{title: method(x, y, new_x) for title, method in BASELINES.items()})
    return dict(np.load(path))


def compare(title, x, y, splits, cache):
    """Print each method's mean scores over the splits, and how far it is from the best baseline."""
    scores, held = {}, []
    for number, (old, new) in enumerate(splits):
        ours, truth = platevision(x[old], y[old], x[new]), y[new]
        _, low, high = ours[DEFAULT]
        held.append(100 * ((low <= truth) & (truth <= high)).mean(axis=0))
        theirs = baselines(x[old], y[old], x[new], cache / f"{title} {number}.npz")
        for method, predicted in ({name: each[0] for name, each in ours.items()} | theirs).items():
            relative = np.mean(np.sqrt(((predicted - truth) ** 2).mean(axis=0)) / y.std(axis=0))
            within = 100 * metrics.share_within(truth, predicted, TOLERANCE)
            measures = relative, within, metrics.mae(truth, predicted), metrics.rmse(truth, predicted)
            scores.setdefault(method, []).append(measures)
    means = {method: np.mean(each, axis=0) for method, each in scores.items()}
    header = ["Method", "Relative RMSE", *([f"Within ±{TOLERANCE} (%)", "MAE", "RMSE"] if y.shape[1] == 1 else [])]
    rows = [[method, *map(format, each, (".3f", ".1f", ".0f", ".0f"))][: len(header)] for method, each in means.items()]
    print_markdown(title, header, rows)

    best = min(BASELINES, key=lambda method: means[method][0])
    losses = 100 * (np.array(scores[DEFAULT]) - scores[best])[:, 0] / means[best][0]
    print(f"\nThe default's error against {best}: {losses.mean():+.1f}%, and {losses.max():+.1f}% in the worst fold.")
    if len(splits) > 1:
        # Folds share their rows, so the plain standard error is too small (Nadeau and Bengio, 2003).
        print(f"Its standard error: {losses.std(ddof=1) * np.sqrt(1 / len(splits) + 1 / (FOLDS - 1)):.1f}%.")
    by_target, by_fold = np.mean(held, axis=0), np.mean(held, axis=1)
    print(
        f"Its intervals hold {np.mean(held):.1f}%: by target {by_target.min():.1f} to {by_target.max():.1f}, "
        f"and by fold {by_fold.min():.1f} to {by_fold.max():.1f}.",
        flush=True,
    )


def comparisons(folder, name):
    """Yield a title, inputs, targets and splits. The oxygen method's table runs in time, so its end is held out too."""
    table = read_table(folder / f"{name}.csv")
    x, y = np.hsplit(table.numbers(table.columns), [-TARGET_COUNTS[name]])
    repeats = LONG_TABLE_REPEATS if y.shape[1] == 1 else REPEATS
    folds = RepeatedKFold(n_splits=FOLDS, n_repeats=repeats, random_state=SEED)
    yield f"{name}, {repeats} times {FOLDS} folds", x, y, list(folds.split(x))
    if y.shape[1] == 1:
        yield f"{name}, last fifth", x, y, [np.split(np.arange(len(x)), [len(x) * 4 // 5])]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=list(TARGET_COUNTS))
    parser.add_argument("--cache", type=Path, help="a folder that keeps the baselines' predictions between runs")
    arguments = parser.parse_args()
    with threadpool_limits(1), tempfile.TemporaryDirectory() as temporary:
        cache = arguments.cache or Path(temporary)
        cache.mkdir(parents=True, exist_ok=True)
        for name in arguments.tables:
            for comparison in comparisons(arguments.folder, name):
                compare(*comparison, cache)


if __name__ == "__main__":
    main()
