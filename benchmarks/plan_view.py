"""What training and asking the plan-view model cost: python -m benchmarks.plan_view [SCALE]

SCALE shrinks every size, to try the script.
"""

import csv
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
from platevision.models.plan_view.plausibility import with_usable_sides
from platevision.simulator.rolling import ENDS_ONLY_LIMITS, EXAMPLE_LIMITS, RollingMill
from platevision.tables.pieces import write_pieces

LEAST_FOR_THE_PAPER = 1000  # its symmetry filter keeps only a few in a hundred
RECENT_PIECES = 20
CONTROLLED_PIECES = 30
LIMITS = {"ends alone (the baseline)": ENDS_ONLY_LIMITS, "both profiles": EXAMPLE_LIMITS}


def command_rows(folder, pieces, scale):
    limits, table, answers, model = folder / "limits.yaml", folder / "in.csv", folder / "out.csv", folder / "model"
    write_yaml(limits, LimitsFile.of(EXAMPLE_LIMITS).model_dump(mode="json"))
    write_pieces(folder / "recent.csv", pieces[-RECENT_PIECES:])
    train = ["train", table, "--limits", limits, "-o"]
    commands = [
        ("train --method paper (our reconstruction)", [3000], [*train, folder / "paper", "--method", "paper"]),
        ("train, with its report", [3000, 30_000], [*train, model]),
        ("predict", [1000, 10_000], ["predict", model, table, "-o", answers]),
        ("recommend", [1000, 10_000], ["recommend", model, table, "-o", answers, "--recent", folder / "recent.csv"]),
        ("trials", [1000, 10_000], ["trials", table, "--limits", limits, "-o", answers]),
    ]
    for name, sizes, arguments in commands:
        for size in (round(scale * each) for each in sizes):
            rows = pieces[: max(size, LEAST_FOR_THE_PAPER) if "paper" in arguments else size]
            if name in ("recommend", "trials"):
                unseen = dict.fromkeys(["intermediate", "finished", "mid_widths_mm", "widths_mm"])
                rows = [replace(piece, **unseen) for piece in rows]
            write_pieces(table, rows)
            with table.open(newline="") as file:
                splitting_s = median_seconds(lambda: sum(map(len, csv.reader(file))), 1)
            yield [name, f"{len(rows):,}", time_command(*arguments), f"{splitting_s:.2f} s"]


def model_times_s(model, limits, pieces):
    pieces = [replace(with_usable_sides(piece, limits), finished=None, widths_mm=None) for piece in pieces]
    calls = {"predict": partial(model.predict, pieces[:1])}
    for count in (0, RECENT_PIECES, 10 * RECENT_PIECES):
        calls[f"recommend, {count} recent pieces"] = partial(
            model.recommend_passes, pieces[-1:], pieces[:count], limits
        )
    return {name: median_seconds(call) for name, call in calls.items()}


def controller_times_s(folder, limits, pieces):
    """Each call is timed once for each piece, since a repeat would find nothing new to learn."""
    controller, times_s = Controller(limits, folder), []
    for piece in pieces:
        calls = [
            partial(controller.advise, row_of(replace(piece, mid_thickness_mm=None))),
            *(partial(controller.observe, row_of(piece, [camera])) for camera in ("roughing", "finishing")),
        ]
        times_s.append([median_seconds(call, repeats=1) for call in calls])
    tenth, names = len(pieces) // 10, ("advise", "observe, roughed", "observe, finished")
    return {
        f"Controller.{name}, pieces {last - tenth + 1} to {last}": np.median(of_call[last - tenth : last])
        for name, of_call in zip(names, np.transpose(times_s), strict=True)
        for last in (tenth, len(pieces))
    }


def main(scale):
    pieces = RollingMill(has_sizing=True).history(round(30_000 * scale), np.random.default_rng(202))
    with tempfile.TemporaryDirectory() as scratch:
        folder, header = (
            Path(scratch),
            ["Command", "Rows", "Time and peak memory", "Baseline: only splitting its cells"],
        )
        print_markdown("Plan-view commands, with both profiles", header, command_rows(folder, pieces, scale))
        model, controlled = (
            PlanViewModel.load(folder / "model"),
            pieces[: max(10, round(10 * CONTROLLED_PIECES * scale))],
        )
        with threadpool_limits(1):  # as in the service
            columns = [
                model_times_s(model, limits, pieces[: 10 * RECENT_PIECES + 1])
                | controller_times_s(folder / name, limits, controlled)
                for name, limits in LIMITS.items()
            ]
    rows = ([call, *(f"{1000 * column[call]:.1f} ms" for column in columns)] for call in columns[0])
    print_markdown("One piece; the Controller stores what it learns with each call", ["Median", *LIMITS], rows)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 1.0)
