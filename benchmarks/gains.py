"""What the simulated mill gains from nothing, with both profiles: python -m benchmarks.gains [--pictures docs/pictures]

Each slab is rolled on the advice and on the mill's own table, with the same luck. Nothing here is timed.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.plan_view_control import SIZING_MILL, WORSE, from_nothing, over_seeds
from benchmarks.timing import print_markdown

SLABS, SETTLED = 400, 100
LUCKS = 8  # plates for each slab, over which its losses are averaged
WINDOW, CLEAR_SAVING = 10, 0.1  # the first saving: so many plates in a row lose this share less than on the table
LOSSES = ("Crop at the ends", "Uneven width", "Camber and side trim")
COLOURS = ("#c2410c", "#1d4ed8", "#9ca3af")


def losses_percent(seed):
    """(slabs, 2, 3): each of LOSSES in per cent of the plate, on the table and on the advice."""
    run, rows = from_nothing([SIZING_MILL] * SLABS, seed), []
    for number, (slab, rolled) in enumerate(zip(run.slabs, run.rolled, strict=True)):
        for piece in (slab, replace(slab, profiles=rolled.profiles)):
            plates = SIZING_MILL.roll_plates(piece, LUCKS, np.random.default_rng([seed, number]))
            rest_mm2 = plates.area_mm2 - plates.usable_mm2 - plates.crop_mm2 - plates.side_loss_mm2
            rows.append(100 * np.mean([plates.crop_mm2, plates.side_loss_mm2, rest_mm2] / plates.area_mm2, axis=1))
    return np.reshape(rows, (SLABS, 2, len(LOSSES)))


def running_saving(curable):
    """The share by which each WINDOW plates in a row lost less. `curable` is (slabs, 2): on the table, and advised."""
    table, advised = (np.convolve(each, np.ones(WINDOW), "valid") for each in curable.T)
    return 1 - advised / table


def print_gains(losses):
    curable = losses[..., :2].sum(axis=-1)
    savings = np.array([running_saving(each) for each in curable])
    yields = 100 - losses[:, SETTLED:].sum(axis=-1).mean(axis=1)
    is_worse = curable[..., 1] > WORSE * curable[..., 0]
    first, later = (1 - each[..., 1].sum(axis=1) / each[..., 0].sum(axis=1) for each in np.split(curable, [SETTLED], 1))
    rows = {
        f"Plates until the latest {WINDOW} lose {CLEAR_SAVING:.0%} less": over_seeds(
            (savings > CLEAR_SAVING).argmax(axis=1) + WINDOW, max, ".0f"
        ),
        f"Less crop and side loss: first {SETTLED} plates": over_seeds(first, min),
        f"Next {SLABS - SETTLED}": over_seeds(later, min),
        "Their yield on the table, %": f"{yields[:, 0].mean():.2f}",
        "Their gain in yield, points": over_seeds(yields[:, 1] - yields[:, 0], min, ".2f"),
        f"Plates over {WORSE - 1:.0%} worse than on the table": over_seeds(is_worse.mean(axis=1), max, ".1%"),
        "The worst plate's loss, over its table's": over_seeds(
            (curable[..., 1] / curable[..., 0]).max(axis=1), max, ".2f"
        ),
    }
    print_markdown(f"From nothing: mean of {len(losses)} seeds (worst)", ["", "Result"], rows.items())


def draw_learning(losses, path):
    figure = Figure((5.2, 3), layout="constrained")
    axes = figure.subplots()
    savings = 100 * np.array([running_saving(each[..., :2].sum(axis=-1))[: 201 - WINDOW] for each in losses]).T
    plates = np.arange(len(savings)) + WINDOW
    axes.plot(plates, savings, color=COLOURS[2], linewidth=0.7)[0].set_label("Each run")
    axes.plot(plates, savings.mean(axis=1), color=COLOURS[0], linewidth=2, label="Their mean")
    axes.axhline(0, color="black", linewidth=0.7)
    axes.set(xlabel="Plates since the first start", ylabel=f"Less loss in the latest {WINDOW}, %", xlim=(0, plates[-1]))
    axes.set_title("Crop and side loss saved (simulated)", loc="left")
    axes.legend(frameon=False, loc="upper left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def draw_yield(losses, path):
    figure = Figure((5.2, 3), layout="constrained")
    axes, means = figure.subplots(), losses[:, SETTLED:].mean(axis=(0, 1))
    names = [
        f"{name}\nyield {100 - lost:.2f}%" for name, lost in zip(("Own table", "Advised"), means.sum(1), strict=True)
    ]
    for name, colour, widths, ends in zip(LOSSES, COLOURS, means.T, means.cumsum(axis=1).T, strict=True):
        bars = axes.barh(names, widths, left=ends - widths, color=colour, label=name, height=0.6)
        axes.bar_label(bars, fmt="%.2f", label_type="center", color="white", fontsize=7)
    axes.set(xlabel="Steel outside the plate's rectangle, %", ylim=(1.5, -0.5))
    axes.set_title(f"Yield after {SETTLED} plates (simulated)", loc="left")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[301, 302, 303, 304, 305])
    parser.add_argument("--pictures", type=Path, help="a folder for learning.png and yield.png")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        losses = np.array([losses_percent(seed) for seed in arguments.seeds])
    print_gains(losses)
    if arguments.pictures:
        draw_learning(losses, arguments.pictures / "learning.png")
        draw_yield(losses, arguments.pictures / "yield.png")


if __name__ == "__main__":
    main()
