"""How much crop the plan-view controller saves on the simulated mill: from nothing, and with trained bundles.

    python -m benchmarks.plan_view_control [--seeds 101 102 103] [--scale 1]

Nothing here is timed. Crops are the simulator's expected ones, so a slab's own luck does not count. To keep
the run short, the bundles' hidden layers get a quarter of their usual steps.
"""

import argparse
import itertools
import tempfile
from dataclasses import astuple, dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_markdown
from platevision import Controller
from platevision.core.contours import symmetric
from platevision.core.errors import InputError
from platevision.core.pieces import Piece
from platevision.core.profiles import SETTING_COLUMNS, ThicknessProfile
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.shapes import stacked
from platevision.models.plan_view.training.train import train
from platevision.models.plan_view.trials import plan_trials
from platevision.simulator.rolling import BROADSIDING_LIMITS, ENDS_ONLY_LIMITS, RollingMill
from platevision.tables.pieces import SLAB_COLUMNS, contour_columns

MILL = RollingMill()
ROLLS_CHANGED = RollingMill(tongue_drift=0.75, response_drift=0.9)
DRIFTED = replace(ROLLS_CHANGED, tongue_drift=0.95)
FAULTY_MILLS = {"No effect": RollingMill(response_drift=0), "Wrong sign": RollingMill(response_drift=-1)}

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


def orders(count, rng):
    return list(itertools.islice(MILL.schedule(rng, "S"), count))


def row_of(piece, cameras=(), with_steel=True):
    """A piece as the Controller takes it, with the ends that these cameras saw."""
    row = dict(
        zip(
            (*SLAB_COLUMNS, *SETTING_COLUMNS["broadsiding"]),
            astuple(piece.slab) + astuple(piece.broadsiding),
            strict=True,
        )
    )
    row |= {"piece_id": piece.piece_id, "time": piece.time_s, "Mid_thk": piece.mid_thickness_mm}
    if with_steel:
        row |= {"Grade": piece.grade, "Temp_c": piece.temperature_c}
    for camera in cameras:
        prefix, ends = ("mid_", piece.intermediate) if camera == "roughing" else ("", piece.finished)
        row |= zip(contour_columns(prefix), [*ends.head_mm.tolist(), *ends.tail_mm.tolist()], strict=True)
    return row


def from_nothing(mills, seed, with_steel=True, stop_before=None):
    """Roll one slab on each of `mills`. Returns the slabs, their settings, and which explored or met a fault."""
    slabs, rng = orders(len(mills), np.random.default_rng(seed)), np.random.default_rng([seed, 1])
    controller, rolled, exploring, at_fault = Controller(ENDS_ONLY_LIMITS, None), [], [], []
    for number, (mill, slab) in enumerate(zip(mills, slabs, strict=True)):
        for camera, late in (("roughing", ROUGHED_LATE), ("finishing", FINISHED_LATE)):
            if number > late:
                controller.observe(row_of(rolled[number - late - 1], [camera], with_steel))
        stopped_s = STOP_S if stop_before is not None and number >= stop_before else 0
        timed = replace(slab, time_s=1.8e9 + number * SLAB_EVERY_S + stopped_s)
        advice = controller.advise(row_of(timed, with_steel=with_steel))
        settings = ThicknessProfile(*(advice[name] for name in SETTING_COLUMNS["broadsiding"]))
        assert advice["declined"] or not BROADSIDING_LIMITS.violations(
            settings, slab.broadsiding, slab.slab.plate_width_mm
        )
        rolled.append(mill.roll(timed.with_profile("broadsiding", settings), rng, CAMERA_NOISE_MM))
        exploring.append(advice["exploring"])
        at_fault.append(controller.fault is not None)
    return slabs, [piece.broadsiding for piece in rolled], np.array(exploring), np.array(at_fault)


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
        "Without, as in the service": (changing, False),
        "Without, and half the effect": ([RollingMill(response_drift=0.5)] * settled, False),
    }
    columns = []
    for mills, with_steel in cases.values():
        runs = [from_nothing(mills, seed, with_steel, stop_before=settled) for seed in seeds]
        crops = [Crops.of(mills, slabs, settings) for slabs, settings, *_ in runs]
        shares = [
            over_seeds([each.share_of_best(part) for each in crops], min) if part.stop <= len(mills) else "-"
            for part in windows.values()
        ]
        worse = over_seeds([each.share_worse() for each in crops], max, ".1%")
        explored, alarmed = (over_seeds([run[part].mean() for run in runs], max, ".1%") for part in (2, 3))
        columns.append([*shares, worse, explored, alarmed])
    names = [*windows, f"Slabs over {WORSE - 1:.0%} worse", "Slabs explored", "Slabs under a false alarm"]
    title = f"From nothing: mean of {len(seeds)} seeds (worst)"
    print_markdown(title, ["", *cases], zip(names, *columns, strict=True))


def faulty_row(name, mill, count, seeds):
    until_alarm, losses, worse = [], [], []
    for seed in seeds:
        slabs, settings, _, at_fault = from_nothing([mill] * count, seed, with_steel=False)
        pairs = zip(slabs, settings, strict=True)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--scale", type=float, default=1, help="shrinks every size, to try the script")
    arguments = parser.parse_args()
    seeds = arguments.seeds

    def sized(count):
        return max(1, round(arguments.scale * count))

    print_learning(seeds, sized)
    print_markdown(
        f"A faulty mill, over its first {sized(200)} slabs: mean (worst)",
        ["Settings have", "Slabs until the alarm", "Extra crop", f"Slabs over {WORSE - 1:.0%} worse"],
        [faulty_row(name, mill, sized(200), seeds) for name, mill in FAULTY_MILLS.items()],
    )
    header = ["History", "Ready", "Error, mm", "Points in interval", "Declined", "Of best saving"]
    header += [f"Over {WORSE - 1:.0%} worse", "Expected / true saving"]
    print_markdown(f"Trained bundles, with no feedback: seed {seeds[0]}", header, bundle_rows(seeds[0], sized))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
