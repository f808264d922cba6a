"""How often the proof's 95% interval holds the true saving, in simulated trials.

python -m benchmarks.proof_coverage [--repeats 2000] [--demos 40]
"""

import argparse
import tempfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.timing import print_markdown
from platevision.cli.demonstration.shift import CONFIG, LATEST_DRIFT
from platevision.edge.results.saving import prove
from platevision.models.plan_view.controller import Controller
from platevision.models.plan_view.estimator.window import Sighted
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.training.train import train
from platevision.simulator.examples import example_history
from platevision.simulator.layouts import LAYOUTS
from platevision.simulator.rolling import DRIFTED_MILL, EXAMPLE_LIMITS
from tests.dashboard.trials import TRIALS, columns_of, sizes_and_crop

SLABS = 5000
DEMO_PLATES = (75, 100, 150)
DRAWS_A_DEMO = 100


def row(name, trial, repeats):
    zero, some = (replace(trial, saving=saving).coverage(repeats, SLABS) for saving in (0, 0.4))
    return [name, f"{zero[0]:.1%}", f"{some[0]:.1%}", f"{zero[1]:+.1f}", f"±{zero[2]:.1f}"]


def demo_twins(model, mill, rng):
    """The demo's mill under the real controller, without cameras. Each slab is rolled on the table and as advised."""
    controller, on_table, advised = Controller(EXAMPLE_LIMITS, None), [], []
    controller.use(model, 0.0, ())
    for number, order in enumerate(islice(mill.schedule(rng, "S"), max(DEMO_PLATES)), start=1):
        rolling = replace(mill, tongue_drift=DRIFTED_MILL.tongue_drift) if number > LATEST_DRIFT else mill
        slab, luck = replace(order, time_s=float(number)), rng.integers(2**32)
        with_advice = slab.with_profile("broadsiding", controller.recommend(slab).settings)
        twins = [rolling.roll(each, np.random.default_rng(luck)) for each in (slab, with_advice)]
        learned = twins[int(rng.random() >= CONFIG["hold_out_share"])]
        controller.learn(order.piece_id, Sighted(learned, number, number + 0.5))
        on_table.append(sizes_and_crop(twins[0]))
        advised.append(sizes_and_crop(twins[1])[-1])
    return np.array(on_table), np.array(advised)


def demo_rows(demos):
    """Each run's slabs are drawn for the hold-out many times over, with the advice that they got in that run."""
    mill, rng, share = LAYOUTS["two-stand"].mill, np.random.default_rng(5), CONFIG["hold_out_share"]
    with tempfile.TemporaryDirectory() as scratch:
        train(example_history(mill, 0), EXAMPLE_LIMITS, Path(scratch) / "model", report=False, quick=True)
        model = PlanViewModel.load(Path(scratch) / "model")
    runs = [demo_twins(model, mill, rng) for _ in range(demos)]
    for plates in DEMO_PLATES:
        results = []
        for rows, advised_kg in ((rows[:plates], kg[:plates]) for rows, kg in runs for _ in range(DRAWS_A_DEMO)):
            held_out = rng.random(plates) < share
            crop_kg = np.where(held_out, rows[:, -1], advised_kg)
            truth = 100 * (1 - crop_kg[~held_out].sum() / rows[~held_out, -1].sum())
            if found := prove(columns_of(rows, np.full(plates, share), held_out, ~held_out, crop_kg)).percent:
                results.append([found.low <= truth <= found.high, found.estimate - truth, (found.high - found.low) / 2])
        covered, bias, half_width = np.mean(results, axis=0)
        yield [plates, f"{len(results):,}", f"{covered:.1%}", f"{bias:+.1f}", f"±{half_width:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000)
    parser.add_argument("--demos", type=int, default=40)
    arguments = parser.parse_args()
    header = ["Trial", "Covered, no saving", "Covered, 40% saving", "Bias at no saving, points", "Interval, points"]
    rows = (row(name, trial, arguments.repeats) for name, trial in TRIALS.items())
    print_markdown("The proof's coverage", header, rows)
    header = ["Plates", "Draws with a figure", "Covered", "Bias, points", "Interval, points"]
    print_markdown("The same in the demo", header, demo_rows(arguments.demos))


if __name__ == "__main__":
    main()
