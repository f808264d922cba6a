"""What training and asking the plan-view model cost: python -m benchmarks.plan_view [SCALE]

SCALE shrinks every size, to try the script.
"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.plan_view_control import row_of
from benchmarks.timing import median_seconds, print_markdown, time_command
from platevision import Controller
from platevision.files.limits import LimitsFile
from platevision.files.yaml_files import write_yaml
from platevision.models.plan_view.model import PlanViewModel
from platevision.simulator.rolling import ENDS_ONLY_LIMITS, RollingMill
from platevision.tables.pieces import write_pieces

LEAST_FOR_THE_PAPER = 1000  # its symmetry filter keeps only a few in a hundred
RECENT_PIECES = 24
CONTROLLED_PIECES = 300


def command_rows(folder, pieces, scale):
    limits, table, answers, model = folder / "limits.yaml", folder / "in.csv", folder / "out.csv", folder / "model"
    write_yaml(limits, LimitsFile.of(ENDS_ONLY_LIMITS).model_dump(mode="json"))
    write_pieces(folder / "recent.csv", pieces[-RECENT_PIECES:])
    train = ["train", table, "--limits", limits, "-o"]
    commands = [
        ("train --method paper (the baseline)", [3000], [*train, folder / "paper", "--method", "paper"]),
        ("train, with its report", [3000, 30_000], [*train, model]),
        ("predict", [1000, 10_000], ["predict", model, table, "-o", answers]),
        ("recommend", [1000, 10_000], ["recommend", model, table, "-o", answers, "--recent", folder / "recent.csv"]),
        ("trials", [1000, 10_000], ["trials", table, "--limits", limits, "-o", answers]),
    ]
    for name, sizes, arguments in commands:
        for size in (round(scale * each) for each in sizes):
            rows = pieces[: max(size, LEAST_FOR_THE_PAPER) if "paper" in arguments else size]
            if name in ("recommend", "trials"):
                rows = [replace(piece, intermediate=None, finished=None) for piece in rows]
            write_pieces(table, rows)
            cost = time_command(*arguments)
            yield [name, f"{len(rows):,}", f"{cost.seconds:.1f}", f"{cost.peak_mb:.0f}"]


def call_rows(model, pieces):
    slab, recent = pieces[:1], [replace(piece, finished=None) for piece in pieces[-RECENT_PIECES:]]
    calls = {
        "predict": lambda: model.predict(slab),
        "recommend, no feedback": lambda: model.recommend(slab, limits=ENDS_ONLY_LIMITS),
        f"recommend, {RECENT_PIECES} recent pieces": lambda: model.recommend(slab, recent, ENDS_ONLY_LIMITS),
    }
    return ([name, f"{1000 * median_seconds(call, repeats=201):.2f}"] for name, call in calls.items())


def controller_rows(name, folder, pieces):
    """Each call is timed once for each piece, since a repeat would find nothing new to learn."""
    controller, times_s = Controller(ENDS_ONLY_LIMITS, folder), []
    for piece in pieces:
        calls = [
            partial(controller.advise, row_of(replace(piece, mid_thickness_mm=None))),
            *(partial(controller.observe, row_of(piece, [camera])) for camera in ("roughing", "finishing")),
        ]
        times_s.append([median_seconds(call, repeats=1) for call in calls])
    names = "advise", "observe, roughed ends", "observe, finished ends"
    for call, seconds in zip(names, np.median(times_s[len(times_s) // 3 :], axis=0), strict=True):
        yield [f"Controller.{call}, {name}", f"{1000 * seconds:.2f}"]


def main(scale):
    pieces = RollingMill().history(round(30_000 * scale), np.random.default_rng(202))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print_markdown("Plan-view commands", ["Command", "Rows", "s", "MB"], command_rows(folder, pieces, scale))
        with threadpool_limits(1):  # as in the service
            rows = [*call_rows(PlanViewModel.load(folder / "model"), pieces)]
            for kept, memory in (("in memory", None), ("with a folder", folder / "controller")):
                rows += controller_rows(kept, memory, pieces[:CONTROLLED_PIECES])
        print_markdown("One piece", ["Call", "ms"], rows)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 1.0)
