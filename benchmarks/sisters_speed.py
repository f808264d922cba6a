"""The flatness and oxygen commands at the usual size and ten times it, and one MSVR fit beside a plain solver's.

python -m benchmarks.sisters_speed [--rows N]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from benchmarks.timing import median_seconds, print_markdown, time_command
from platevision.models.metrics import rmse
from platevision.models.tabular.legendre import FlatnessGauge
from platevision.models.tabular.predictor import TableModel
from platevision.models.tabular.training.kernels import gaussian_kernel
from platevision.models.tabular.training.projections import PlsScores
from platevision.models.tabular.training.svr import MultiOutputSVR, TubeLoss
from platevision.simulator.coils import CHANNELS, simulate_coils
from platevision.tables.reading import read_table

SEED = 77
COMPONENTS = 11
TRAINING_OPTIONS = {"flatness": ("--channels", "flat_*"), "oxygen": ("--target", "oxygen_m3")}


def fit_by_inversion(x, y, svr):
    """The textbook solver: invert the full system over the support vectors, and backtrack, to the same tolerance."""
    kernel, loss = gaussian_kernel(x, x, svr.width), TubeLoss(svr.penalty, svr.epsilon)
    weights, bias = np.zeros_like(y), np.zeros(y.shape[1])

    def objective(weights, bias):
        fitted = kernel @ weights
        return (weights * fitted).sum() / 2 + loss.total(y - fitted - bias)

    before = np.inf
    while before - (now := objective(weights, bias)) > svr.tol * now:
        before, row_weights = now, loss.row_weights(y - kernel @ weights - bias)
        support = np.flatnonzero(row_weights)
        a, block = row_weights[support], kernel[np.ix_(support, support)]
        system = np.block([[block + np.diag(1 / a), np.ones((len(a), 1))], [a @ block, a.sum()]])
        solved = np.linalg.inv(system) @ np.vstack([y[support], a @ y[support]])
        new_weights, new_bias = np.zeros_like(y), solved[-1]
        new_weights[support] = solved[:-1]
        while objective(new_weights, new_bias) > now * (1 + 1e-12):
            new_weights, new_bias = (weights + new_weights) / 2, (bias + new_bias) / 2
        weights, bias = new_weights, new_bias
    return lambda new_x: gaussian_kernel(new_x, x, svr.width) @ weights + bias


def fit_one_by_one(x, y, svr):
    models = [SVR(C=svr.penalty, gamma=0.5 / svr.width**2, epsilon=svr.epsilon).fit(x, target) for target in y.T]
    return lambda new_x: np.column_stack([model.predict(new_x) for model in models])


def compare_solvers(rows):
    coils = simulate_coils(2 * rows, np.random.default_rng(SEED))
    x, channels = np.hsplit(np.array(list(coils.values())[-45 - CHANNELS :]).T, [45])
    y = FlatnessGauge(positions=np.linspace(-1, 1, CHANNELS).tolist()).describe(channels)
    x, y = ((values - values[:rows].mean(axis=0)) / values[:rows].std(axis=0) for values in (x, y))
    x = PlsScores(COMPONENTS).fit(x[:rows], y[:rows]).transform(x)
    svr = MultiOutputSVR(penalty=10, width=1.0, epsilon=0.1, linear_kernel=False)
    solvers = {
        "platevision": lambda x, y, svr: svr.fit(x, y).predict,
        "matrix inversion": fit_by_inversion,
        "scikit-learn SVR, one for each target": fit_one_by_one,
    }
    results = []
    for name, solver in solvers.items():
        start = time.process_time()
        predict = solver(x[:rows], y[:rows], svr)
        results.append((name, time.process_time() - start, rmse(y[rows:], predict(x[rows:]))))
    print_markdown(
        f"One MSVR fit: {rows:,} simulated rows, {COMPONENTS} inputs, 5 targets",
        ["Solver", "Processor seconds", "Against platevision", "Held-out RMSE, standardised"],
        [
            (name, f"{seconds:.2f}", f"{seconds / results[0][1]:.1f}x", f"{error:.4f}")
            for name, seconds, error in results
        ],
    )


def time_commands(folder, kind, rows):
    table, model, out = folder / f"{kind}-{rows}.csv", folder / kind, folder / "out.csv"
    commands = {
        "example": ("-o", table, "--rows", rows, "--seed", SEED),
        **({"describe": (table, *TRAINING_OPTIONS[kind], "-o", out)} if kind == "flatness" else {}),
        "train": (table, *TRAINING_OPTIONS[kind], "-o", model),
        "predict": (model, table, "-o", out),
    }
    for name, arguments in commands.items():
        cost = time_command(kind, name, *arguments)
        yield f"{kind} {name}", f"{rows:,}", f"{cost.seconds:.2f} s", f"{cost.peak_mb:.0f}"
    loaded = TableModel.load(model)
    read, categories = read_table(table), loaded.details.categories
    values = {name: read.text(name)[0] if name in categories else read.numbers([name])[0, 0] for name in loaded.inputs}
    yield f"{kind}: one answer", f"{rows:,}", f"{1000 * median_seconds(lambda: loaded.answer(values), 99):.2f} ms", "-"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=3000, help="the usual size")
    rows = parser.parse_args().rows
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        compare_solvers(rows)
        sizes = [(kind, size) for kind in TRAINING_OPTIONS for size in (rows, 10 * rows)]
        results = [result for kind, size in sizes for result in time_commands(Path(folder), kind, size)]
    print_markdown("Flatness and oxygen, on one thread", ["Work", "Rows in the table", "Time", "Peak MB"], results)


if __name__ == "__main__":
    main()
