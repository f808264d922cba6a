"""How often the proof's 95% interval holds the true saving at the ends, the sides and both, in simulated trials.

python -m benchmarks.proof_coverage [--repeats 1000] [--demos 12]
"""

import argparse
import tempfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.timing import print_markdown
from platevision.cli.demonstration.shift import CONFIG, LATEST_DRIFT
from platevision.core.profiles import PROFILED_PASSES
from platevision.edge.results.saving import LOSSES, prove
from platevision.models.plan_view.controller import Controller
from platevision.models.plan_view.estimator.window import Sighted
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.training.train import train
from platevision.simulator.examples import example_history
from platevision.simulator.layouts import LAYOUTS
from platevision.simulator.rolling import DRIFTED_MILL, EXAMPLE_LIMITS
from tests.dashboard.trials import TRIALS, columns_of, judged, sizes_and_losses, true_percent

SLABS = 5000
DEMO_PLATES = (75, 100, 150)
DRAWS_A_DEMO = 100


def row(name, trial, repeats):
    cells = [name]
    for loss in LOSSES.values():
        zero, some = (replace(trial, saving=saving).coverage(repeats, SLABS, loss) for saving in (0, 0.4))
        cells.append(f"{zero[0]:.1%}, {some[0]:.1%}; {zero[1]:+.1f} ± {zero[2]:.1f}")
    return cells


def demo_twins(model, mill, rng):
    """The demo's mill under the real controller, without cameras. Each slab is rolled on the table and as advised."""
    controller, on_table, advised = Controller(EXAMPLE_LIMITS, None), [], []
    controller.use(model, 0.0, ())
    for number, order in enumerate(islice(mill.schedule(rng, "S"), max(DEMO_PLATES)), start=1):
        rolling = replace(mill, tongue_drift=DRIFTED_MILL.tongue_drift) if number > LATEST_DRIFT else mill
        slab, luck = replace(order, time_s=float(number)), rng.integers(2**32)
        with_advice = slab
        for name in PROFILED_PASSES:
            with_advice = with_advice.with_profile(name, controller.recommend(with_advice, True, name).settings)
        twins = [rolling.roll(each, np.random.default_rng(luck)) for each in (slab, with_advice)]
        learned = twins[int(rng.random() >= CONFIG["hold_out_share"])]
        controller.learn(order.piece_id, Sighted(learned, number, number + 0.5))
        on_table.append(sizes_and_losses(twins[0]))
        advised.append(sizes_and_losses(twins[1])[-2:])
    return np.array(on_table), np.array(advised)


def demo_rows(demos):
    """Each run's slabs are drawn for the hold-out many times over, with the advice that they got in that run."""
    mill, rng, share = LAYOUTS["two-stand"].mill, np.random.default_rng(5), CONFIG["hold_out_share"]
    with tempfile.TemporaryDirectory() as scratch:
        train(example_history(mill, 0), EXAMPLE_LIMITS, Path(scratch) / "model", report=False, quick=True)
        model = PlanViewModel.load(Path(scratch) / "model")
    runs = [demo_twins(model, mill, rng) for _ in range(demos)]
    for plates in DEMO_PLATES:
        results = {name: [] for name in LOSSES}
        for rows, advised_kg in ((rows[:plates], kg[:plates]) for rows, kg in runs for _ in range(DRAWS_A_DEMO)):
            held_out, table_kg = rng.random(plates) < share, rows[:, -2:].T
            losses_kg = np.where(held_out, table_kg, advised_kg.T)
            columns = columns_of(rows, np.full(plates, share), held_out, [~held_out] * 2, losses_kg)
            for name, loss in LOSSES.items():
                if found := prove(columns, loss=loss).percent:
                    results[name].append(judged(found, true_percent(loss, held_out, losses_kg, table_kg)))
        cells = ("{:.1%}; {:+.1f} ± {:.1f}".format(*np.mean(each, axis=0)) for each in results.values())
        yield [plates, f"{len(results['ends']):,}", *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--demos", type=int, default=12)
    arguments = parser.parse_args()
    losses = [name.capitalize() for name in LOSSES]
    rows = (row(name, trial, arguments.repeats) for name, trial in TRIALS.items())
    title = "Covered with no saving, and with 40%; bias and interval with no saving, in points"
    print_markdown(title, ["Trial", *losses], rows)
    title = "In the demo: covered; bias and interval, in points"
    print_markdown(title, ["Plates", "Draws with a figure", *losses], demo_rows(arguments.demos))


if __name__ == "__main__":
    main()
