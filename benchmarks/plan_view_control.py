"""How much steel the plan-view controller saves on the simulated mill: from nothing, and with trained bundles.

    python -m benchmarks.plan_view_control [--seeds 101 102 103] [--scale 1] [--only ends|sides]

Nothing here is timed. Crops are the simulator's expected ones, so a slab's own luck does not count. To keep
the run short, the bundles' hidden layers get a quarter of their usual steps.
"""

import argparse
import itertools
import tempfile
from dataclasses import astuple, dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_markdown
from platevision import Controller
from platevision.core.contours import symmetric
from platevision.core.errors import InputError
from platevision.core.pieces import Piece
from platevision.core.profiles import PROFILED_PASSES, SETTING_COLUMNS, ThicknessProfile
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.shapes import stacked
from platevision.models.plan_view.training.train import train
from platevision.models.plan_view.trials import plan_trials
from platevision.simulator.rolling import BROADSIDING_LIMITS, ENDS_ONLY_LIMITS, EXAMPLE_LIMITS, RollingMill
from platevision.tables.pieces import SLAB_COLUMNS, contour_columns, width_columns

MILL = RollingMill()
ROLLS_CHANGED = RollingMill(tongue_drift=0.75, response_drift=0.9)
DRIFTED = replace(ROLLS_CHANGED, tongue_drift=0.95)
FAULTY_MILLS = {"No effect": RollingMill(response_drift=0), "Wrong sign": RollingMill(response_drift=-1)}
SIZING_MILL = RollingMill(has_sizing=True)
SIZING_ROLLS_CHANGED = replace(ROLLS_CHANGED, has_sizing=True, barrel_drift=0.85, sizing_response_drift=0.9)
SIZING_FAULTS = {"No effect": 0, "Wrong sign": -1}

CAMERA_NOISE_MM = 0.3
SLAB_EVERY_S, STOP_S = 120, 4 * 3600
ROUGHED_LATE, FINISHED_LATE = 2, 8  # so many more slabs are advised before a camera's ends are known
WORSE = 1.1  # times the crop on the mill's table


@dataclass(frozen=True)
class Crops:
    """The expected crop areas of a run of slabs: on the mill's table, on the best settings, and as advised."""

    usual: np.ndarray
    least: np.ndarray
    advised: np.ndarray

    @classmethod
    def of(cls, mills, slabs, settings):
        usual, least = np.transpose([yardstick_mm2(*each) for each in zip(mills, slabs, strict=True)])
        rows = zip(mills, slabs, settings, strict=True)
        return cls(usual, least, np.array([mill.expected_area_mm2(slab, each) for mill, slab, each in rows]))

    def share_of_best(self, part=slice(None)):
        return (self.usual - self.advised)[part].sum() / (self.usual - self.least)[part].sum()

    def share_worse(self):
        return np.mean(self.advised > WORSE * self.usual)


_yardsticks = {}


def yardstick_mm2(mill, slab):
    """A slab's crop on the table, and on its product's best settings."""
    key = mill, slab.slab, slab.grade, slab.temperature_c
    if key not in _yardsticks:
        both = slab.broadsiding, best_settings(mill, slab.slab, slab.grade)
        _yardsticks[key] = [mill.expected_area_mm2(slab, each) for each in both]
    return _yardsticks[key]


@cache
def best_settings(mill, sizes, grade):
    """The search takes 40 ms, so it is made once for each size and grade, at the usual temperature."""
    return mill.best_settings(Piece("", sizes, {}, grade=grade), BROADSIDING_LIMITS)


def orders(count, rng, mill=MILL):
    return list(itertools.islice(mill.schedule(rng, "S"), count))


def row_of(piece, cameras=(), with_steel=True):
    """A piece as the Controller takes it, with the ends and widths that these cameras saw."""
    row = dict(zip(SLAB_COLUMNS, astuple(piece.slab), strict=True))
    for name, profile in piece.profiles.items():
        row |= zip(SETTING_COLUMNS[name], astuple(profile), strict=True)
    row |= {"piece_id": piece.piece_id, "time": piece.time_s, "Mid_thk": piece.mid_thickness_mm}
    if with_steel:
        row |= {"Grade": piece.grade, "Temp_c": piece.temperature_c}
    for camera in cameras:
        prefix, ends = ("mid_", piece.intermediate) if camera == "roughing" else ("", piece.finished)
        row |= zip(contour_columns(prefix), [*ends.head_mm.tolist(), *ends.tail_mm.tolist()], strict=True)
        if (widths_mm := piece.mid_widths_mm if camera == "roughing" else piece.widths_mm) is not None:
            row |= zip(width_columns(prefix), widths_mm.tolist(), strict=True)
    return row


class Run(NamedTuple):
    """Slabs with the mill's own settings, and what became of each."""

    slabs: list
    rolled: list
    exploring: np.ndarray  # in broadsiding
    at_fault: dict  # by pass
    widths: list  # as predicted from the intermediate ones, before the piece had taught anything

    @property
    def settings(self):
        return [piece.broadsiding for piece in self.rolled]


def from_nothing(mills, seed, with_steel=True, stop_before=None):
    """Roll one slab on each of `mills`, by the advice for each profile that they have."""
    slabs, rng = orders(len(mills), np.random.default_rng(seed), mills[0]), np.random.default_rng([seed, 1])
    limits = EXAMPLE_LIMITS if mills[0].has_sizing else ENDS_ONLY_LIMITS
    controller, rolled, exploring, faults, widths = Controller(limits, None), [], [], [], []
    for number, (mill, slab) in enumerate(zip(mills, slabs, strict=True)):
        for camera, late in (("roughing", ROUGHED_LATE), ("finishing", FINISHED_LATE)):
            if number > late:
                controller.observe(row_of(rolled[number - late - 1], [camera], with_steel))
        stopped_s = STOP_S if stop_before is not None and number >= stop_before else 0
        piece = replace(slab, time_s=1.8e9 + number * SLAB_EVERY_S + stopped_s)
        advice = controller.advise(row_of(piece, with_steel=with_steel))
        for name, own in slab.profiles.items():
            settings = ThicknessProfile(*(advice[column] for column in SETTING_COLUMNS[name]))
            assert settings == own or not limits[name].violations(settings, own, slab.slab.span_mm(name))
            piece = piece.with_profile(name, settings)
        rolled.append(mill.roll(piece, rng, CAMERA_NOISE_MM))
        exploring.append(advice["exploring"])
        faults.append(controller.faults)
        widths.append(controller.predict_widths(rolled[-1]))
    at_fault = {name: np.array([name in each for each in faults]) for name in PROFILED_PASSES}
    return Run(slabs, rolled, np.array(exploring), at_fault, widths)


def over_seeds(values, worst, form=".0%"):
    return f"{np.mean(values):z{form}} ({worst(values):z{form}})"


def print_learning(seeds, sized):
    early, first, settled, changed, last = map(sized, (30, 100, 400, 500, 600))
    windows = {
        f"Of the best saving: first {early} slabs": slice(early),
        f"First {first}": slice(first),
        f"Next {settled - first}": slice(first, settled),
        f"{changed - settled} after a stop with a roll change": slice(settled, changed),
        f"{last - changed} after a sudden drift, with no stop": slice(changed, last),
    }
    changing = [MILL] * settled + [ROLLS_CHANGED] * (changed - settled) + [DRIFTED] * (last - changed)
    cases = {
        "With `Grade` and `Temp_c`": (changing, True),
        "Without": (changing, False),
        "Without, and half the effect": ([RollingMill(response_drift=0.5)] * settled, False),
    }
    columns = []
    for mills, with_steel in cases.values():
        runs = [from_nothing(mills, seed, with_steel, stop_before=settled) for seed in seeds]
        crops = [Crops.of(mills, run.slabs, run.settings) for run in runs]
        shares = [
            over_seeds([each.share_of_best(part) for each in crops], min) if part.stop <= len(mills) else "-"
            for part in windows.values()
        ]
        worse = over_seeds([each.share_worse() for each in crops], max, ".1%")
        explored = over_seeds([run.exploring.mean() for run in runs], max, ".1%")
        alarmed = over_seeds([run.at_fault["broadsiding"].mean() for run in runs], max, ".1%")
        columns.append([*shares, worse, explored, alarmed])
    names = [*windows, f"Slabs over {WORSE - 1:.0%} worse", "Slabs explored", "Slabs under a false alarm"]
    title = f"From nothing: mean of {len(seeds)} seeds (worst)"
    print_markdown(title, ["", *cases], zip(names, *columns, strict=True))


def faulty_row(name, mill, count, seeds):
    until_alarm, losses, worse = [], [], []
    for seed in seeds:
        run = from_nothing([mill] * count, seed, with_steel=False)
        pairs, at_fault = zip(run.slabs, run.settings, strict=True), run.at_fault["broadsiding"]
        usual, advised = np.transpose(
            [[mill.expected_area_mm2(slab, each) for each in (slab.broadsiding, sent)] for slab, sent in pairs]
        )
        until_alarm.append(at_fault.argmax() if at_fault.any() else np.inf)
        losses.append(advised.sum() / usual.sum() - 1)
        worse.append(np.mean(advised > WORSE * usual))
    return [name, over_seeds(until_alarm, max, ".0f"), over_seeds(losses, max, ".1%"), over_seeds(worse, max, ".1%")]


def bundle_row(name, history, test, method="default"):
    """The bundle alone, as `recommend` uses it with no recent pieces, straight after its history."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            train(history, ENDS_ONLY_LIMITS, Path(folder), method=method, report=False, quick=True)
        except InputError as error:
            return [name, f"refused: {error}", *"-" * 6]
        model = PlanViewModel.load(Path(folder))
    advice = model.recommend(test, history_age_s=0)
    crops = Crops.of([MILL] * len(test), test, [each.settings for each in advice])
    ends = [end for each in model.predict(test) for end in (each.head, each.tail)]
    truth_mm = symmetric(stacked(piece.finished for piece in test)).reshape(len(ends), -1)
    contour_mm, low_mm, high_mm = np.stack([(end.contour_mm, end.low_mm, end.high_mm) for end in ends], axis=1)
    expected_mm2 = sum(each.expected_saving_mm2 for each in advice)
    return [
        name,
        "yes" if model.readiness.ready else "no",
        f"{np.abs(contour_mm - truth_mm).mean():.2f}",
        f"{np.mean((low_mm <= truth_mm) & (truth_mm <= high_mm)):.0%}",
        f"{np.mean([each.declined for each in advice]):.0%}",
        f"{crops.share_of_best():z.0%}",
        f"{crops.share_worse():.1%}",
        f"{expected_mm2 / (crops.usual - crops.advised).sum():.2f}" if expected_mm2 else "-",
    ]


def bundle_rows(seed, sized):
    rng = np.random.default_rng([seed, 2])
    test = [MILL.roll(slab, rng, CAMERA_NOISE_MM) for slab in orders(sized(400), np.random.default_rng(seed))]
    short, usual, long = (max(sized(count), 100) for count in (150, 3000, 20_000))
    varied, unvaried, slabs = MILL.history(usual, rng), MILL.history(long, rng, varied=False), orders(short, rng)
    planned = zip(slabs, plan_trials(slabs, BROADSIDING_LIMITS, 0.1, rng), strict=True)
    trials = [MILL.roll(slab.with_profile("broadsiding", each), rng, CAMERA_NOISE_MM) for slab, each in planned]
    yield bundle_row(f"{usual:,} pieces", varied, test)
    yield bundle_row(f"{short:,} pieces", varied[:short], test)
    yield bundle_row(f"{usual:,} unvaried", unvaried[:usual], test)
    yield bundle_row(f"{long:,} unvaried, then {short} trials", unvaried + trials, test)
    yield bundle_row(f"{usual:,} pieces, `--method paper`", varied, test, "paper")


def print_ends(seeds, sized):
    print_learning(seeds, sized)
    print_markdown(
        f"A faulty mill, over its first {sized(200)} slabs: mean (worst)",
        ["Settings have", "Slabs until the alarm", "Extra crop", f"Slabs over {WORSE - 1:.0%} worse"],
        [faulty_row(name, mill, sized(200), seeds) for name, mill in FAULTY_MILLS.items()],
    )
    header = ["History", "Ready", "Error, mm", "Points in interval", "Declined", "Of best saving"]
    header += [f"Over {WORSE - 1:.0%} worse", "Expected / true saving"]
    print_markdown(f"Trained bundles, with no feedback: seed {seeds[0]}", header, bundle_rows(seeds[0], sized))


@cache
def best_profiles(mill, sizes, grade):
    return mill.best_profiles(Piece("", sizes, mill.table(sizes), grade=grade), EXAMPLE_LIMITS)


def losses_mm2(mills, pieces):
    """The expected crop, side loss and their sum under each piece's profiles: (3, pieces)."""
    crops_mm2, sides_mm2 = np.transpose(
        [mill.expected_losses_mm2(each) for mill, each in zip(mills, pieces, strict=True)]
    )
    return np.array([crops_mm2, sides_mm2, crops_mm2 + sides_mm2])


def both_losses(mills, slabs, advised):
    """The Crops of the ends, of the sides and of both. The best pair of profiles is the best for both."""
    pairs = zip(mills, slabs, strict=True)
    best = [replace(slab, profiles=best_profiles(mill, slab.slab, slab.grade)) for mill, slab in pairs]
    return [
        Crops(*each) for each in zip(*(losses_mm2(mills, pieces) for pieces in (slabs, best, advised)), strict=True)
    ]


def width_scores(pieces, predicted):
    """The mean error of the predicted widths, that of the intermediate ones as they are, and the share in interval."""
    pairs = [(piece, each) for piece, each in zip(pieces, predicted, strict=True) if each]
    rows = [(piece.widths_mm, piece.mid_widths_mm, each.widths_mm, each.low_mm, each.high_mm) for piece, each in pairs]
    truth_mm, mid_mm, widths_mm, low_mm, high_mm = np.reshape(rows, (-1, 5, len(width_columns()))).swapaxes(0, 1)
    is_covered = (low_mm <= truth_mm) & (truth_mm <= high_mm)
    return np.abs(widths_mm - truth_mm).mean(), np.abs(mid_mm - truth_mm).mean(), is_covered.mean()


def print_both_profiles(seeds, sized):
    first, settled, last = map(sized, (100, 400, 500))
    mills = [SIZING_MILL] * settled + [SIZING_ROLLS_CHANGED] * (last - settled)
    runs = [from_nothing(mills, seed, stop_before=settled) for seed in seeds]
    by_loss = list(zip(*(both_losses(mills, run.slabs, run.rolled) for run in runs), strict=True))
    windows = {
        f"Of the best saving: first {first} slabs": slice(first),
        f"Next {settled - first}": (later := slice(first, settled)),
        f"{last - settled} after a stop with a roll change": slice(settled, last),
    }

    def row(name, figure, worst, form=".0%"):
        return [name, *(over_seeds(list(map(figure, crops)), worst, form) for crops in by_loss)]

    rows = [row(name, lambda each, part=part: each.share_of_best(part), min) for name, part in windows.items()]
    rows.append(
        row(
            f"Less loss, over those {settled - first}",
            lambda each: 1 - each.advised[later].sum() / each.usual[later].sum(),
            min,
        )
    )
    rows.append(row(f"Slabs over {WORSE - 1:.0%} worse", Crops.share_worse, max, ".1%"))
    alarmed = (
        over_seeds([run.at_fault[name].mean() for run in runs], max, ".1%") for name in ("broadsiding", "sizing")
    )
    rows.append(["Slabs under a false alarm", *alarmed, "-"])
    print_markdown(
        f"Both profiles, from nothing: mean of {len(seeds)} seeds (worst)", ["", "Ends", "Sides", "Both"], rows
    )
    error_mm, unchanged_mm, covered = np.transpose([width_scores(run.rolled, run.widths) for run in runs])
    print_markdown(
        "Finished widths in those runs: mean (worst)",
        ["Error, mm", "Of the intermediate widths, mm", "In interval"],
        [[over_seeds(error_mm, max, ".2f"), over_seeds(unchanged_mm, max, ".2f"), over_seeds(covered, min)]],
    )


def faulty_sizing_row(name, drift, count, seeds):
    mills, figures = [replace(SIZING_MILL, sizing_response_drift=drift)] * count, []
    for seed in seeds:
        run = from_nothing(mills, seed)
        extra = losses_mm2(mills, run.rolled).sum(axis=1) / losses_mm2(mills, run.slabs).sum(axis=1) - 1
        until_alarm = run.at_fault["sizing"].argmax() if run.at_fault["sizing"].any() else np.inf
        figures.append([until_alarm, extra[1], extra[0], run.at_fault["broadsiding"].mean()])
    until_alarm, *shares = np.transpose(figures)
    found = ", ".join(f"{each:.0f}" if each < np.inf else "none" for each in until_alarm)
    return [name, found, *(over_seeds(each, max, ".1%") for each in shares)]


def sizing_bundle_row(history, test):
    with tempfile.TemporaryDirectory() as folder:
        train(history, EXAMPLE_LIMITS, Path(folder), report=False, quick=True)
        model = PlanViewModel.load(Path(folder))
    answers = zip(test, model.recommend_passes(test, history_age_s=0), strict=True)
    advised = [replace(slab, profiles={name: each.settings for name, each in both.items()}) for slab, both in answers]
    crops = both_losses([SIZING_MILL] * len(test), test, advised)
    error_mm, _, covered = width_scores(test, model.predict_widths(test))
    figures = [f"{error_mm:.2f}", f"{covered:.0%}", *(f"{each.share_of_best():z.0%}" for each in crops)]
    return [
        f"{len(history):,} pieces",
        "yes" if model.sizing_readiness.ready else "no",
        *figures,
        f"{crops[2].share_worse():.1%}",
    ]


def print_sides(seeds, sized):
    print_both_profiles(seeds, sized)
    print_markdown(
        f"A faulty sizing pass, over its first {sized(200)} slabs: mean (worst)",
        ["Its settings have", "Alarm at slab", "Extra side loss", "Extra crop", "Ends under an alarm"],
        [faulty_sizing_row(name, drift, sized(200), seeds) for name, drift in SIZING_FAULTS.items()],
    )
    rng = np.random.default_rng([seeds[0], 3])
    test = SIZING_MILL.history(sized(200), rng, varied=False, prefix="N")
    history = SIZING_MILL.history(max(sized(1000), 100), rng)
    header = ["History", "Ready", "Width error, mm", "Widths in interval", "Of best saving: ends", "Sides", "Both"]
    rows = [sizing_bundle_row(each, test) for each in (history, history[: max(sized(150), 100)])]
    print_markdown(
        f"Bundles with sides, with no feedback: seed {seeds[0]}", [*header, f"Over {WORSE - 1:.0%} worse"], rows
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--scale", type=float, default=1, help="shrinks every size, to try the script")
    parser.add_argument("--only", choices=["ends", "sides"], help="the mill with no sizing profile, or the one with")
    arguments = parser.parse_args()
    seeds = arguments.seeds

    def sized(count):
        return max(1, round(arguments.scale * count))

    if arguments.only != "sides":
        print_ends(seeds, sized)
    if arguments.only != "ends":
        print_sides(seeds, sized)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
