"""How much crop the plan-view model saves on the simulated mill: python -m benchmarks.plan_view_control [SEED]

Nothing here is timed, so the figures are the same on any machine.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.timing import print_markdown
from platevision.core.contours import irregular_area_mm2, symmetric
from platevision.core.pieces import Piece
from platevision.core.profiles import ThicknessProfile
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.shapes import stacked
from platevision.models.plan_view.training.train import train
from platevision.models.plan_view.trials import plan_trials
from platevision.simulator.rolling import EXAMPLE_LIMITS, RollingMill

MILL = RollingMill()
CAMERA_NOISE_MM = 0.3
TEST_SLABS = 300
LOOP_SLABS, DRIFT_AT, SETTLING_SLABS = 500, 200, 20
STEP_DRIFTS = {"Tongue 30% smaller": RollingMill(tongue_drift=0.7), "Settings 25% weaker": RollingMill(1, 0.75)}


class Yardstick:
    """Slabs, each with the mill that will roll it, and their crop on its own table and on the best settings."""

    def __init__(self, mills, slabs):
        self.mills, self.slabs = mills, slabs
        self.usual = self.areas([slab.broadsiding for slab in slabs])
        self.least = np.array(
            [mill.least_area_mm2(each, EXAMPLE_LIMITS) for mill, each in zip(mills, slabs, strict=True)]
        )

    def areas(self, settings):
        rows = zip(self.mills, self.slabs, settings, strict=True)
        return np.array([mill.expected_area_mm2(piece, each) for mill, piece, each in rows])

    def score(self, settings, part=slice(None)):
        """The share of the best possible saving, and the share of slabs that crop over 2% more than on the table."""
        areas, usual, least = self.areas(settings)[part], self.usual[part], self.least[part]
        return float((usual - areas).sum() / (usual - least).sum()), float(np.mean(areas > 1.02 * usual))


def trained(history, **options):
    with tempfile.TemporaryDirectory() as folder:
        train(history, EXAMPLE_LIMITS, Path(folder), report=False, **options)
        return PlanViewModel.load(Path(folder))


def orders(count, rng):
    return [MILL.order(rng, f"S{number}") for number in range(count)]


def rolled(pieces, settings, rng):
    pairs = zip(pieces, settings, strict=True)
    return [MILL.roll(piece.with_profile("broadsiding", each), rng, CAMERA_NOISE_MM) for piece, each in pairs]


def spoilt(history, rng):
    """One piece in ten gets another's finished ends, a steam bite, a gap, a slipped decimal point or wrong settings."""

    def spoil(piece: Piece, other: Piece) -> Piece:
        bitten = replace(piece.intermediate, head_mm=piece.intermediate.head_mm - 80 * (np.arange(101) // 10 == 3))
        faults = [
            {"finished": other.finished},
            {"intermediate": bitten},
            {"finished": None},
            {"slab": replace(piece.slab, length_mm=10 * piece.slab.length_mm)},
            {"profiles": other.profiles},
        ]
        return replace(piece, **faults[rng.integers(len(faults))])

    return [spoil(piece, history[rng.integers(len(history))]) if rng.random() < 0.1 else piece for piece in history]


def confounded(count, rng):
    """Operators only ever scaled ramp, height and addition together."""
    slabs = orders(count, rng)
    scales = rng.uniform(0.7, 1.3, (count, 1)) ** [0, 1, 1, 1]
    return rolled(
        slabs,
        [ThicknessProfile(*(each.broadsiding.as_array() * k)) for each, k in zip(slabs, scales, strict=True)],
        rng,
    )


def drifting(count, rng):
    """The tongue was larger at first, and operators then ran a taller profile: drift that mimics an effect."""
    early = [
        RollingMill(tongue_drift=1.3).roll(piece.with_profile("broadsiding", taller), rng, CAMERA_NOISE_MM)
        for piece in MILL.history(count // 2, rng, prefix="E")
        for taller in [replace(piece.broadsiding, height_mm=piece.broadsiding.height_mm + 1)]
    ]
    return early + MILL.history(count // 2, rng)


def after_trials(count, rng):
    slabs = orders(count, rng)
    return MILL.history(1000, rng, varied=False) + rolled(slabs, plan_trials(slabs, EXAMPLE_LIMITS, 0.1, rng), rng)


def history_row(name, model, yardstick, test):
    advice = model.recommend(yardstick.slabs)
    settings = [each.settings for each in advice]
    share, worse = yardstick.score(settings)
    saved_mm2, expected_mm2 = (
        (yardstick.usual - yardstick.areas(settings)).sum(),
        sum(a.expected_saving_mm2 for a in advice),
    )
    ends = [end for each in model.predict(test) for end in (each.head, each.tail)]
    truth_mm = symmetric(stacked(piece.finished for piece in test)).reshape(len(ends), -1)
    truth_mm2 = irregular_area_mm2(truth_mm, np.repeat([piece.slab.plate_width_mm for piece in test], 2))
    contour, low, high, _, low_mm2, high_mm2 = (
        np.array(field) for field in zip(*(vars(end).values() for end in ends), strict=True)
    )
    points, areas = (low <= truth_mm) & (truth_mm <= high), (low_mm2 <= truth_mm2) & (truth_mm2 <= high_mm2)
    return [
        name,
        f"{np.abs(contour - truth_mm).mean():.2f}",
        f"{points.mean():.0%} / {areas.mean():.0%}",
        f"{share:.1%}",
        f"{worse:.1%}",
        f"{expected_mm2 / saved_mm2:.2f}" if expected_mm2 else "-",
    ]


def closed_loop(model, yardstick, delay, rng):
    """The roughing camera reports `delay` slabs late, and the finishing camera six later still. None: no feedback."""
    roughed, finished, settings = [], [], []
    for number, (mill, slab) in enumerate(zip(yardstick.mills, yardstick.slabs, strict=True)):
        recent = []
        if delay is not None:
            seen, seen_finished = max(number - delay, 0), max(number - delay - 6, 0)
            recent = finished[:seen_finished] + roughed[seen_finished:seen]
        settings.append(model.recommend([slab], recent[-30:])[0].settings)
        finished.append(mill.roll(slab.with_profile("broadsiding", settings[-1]), rng, CAMERA_NOISE_MM))
        roughed.append(replace(finished[-1], finished=None))
    return settings


def loop_rows(model, rng):
    parts = slice(DRIFT_AT), slice(DRIFT_AT, DRIFT_AT + SETTLING_SLABS), slice(DRIFT_AT + SETTLING_SLABS, None)
    for name, drifted in STEP_DRIFTS.items():
        yardstick = Yardstick([MILL] * DRIFT_AT + [drifted] * (LOOP_SLABS - DRIFT_AT), orders(LOOP_SLABS, rng))
        for delay in (None, 2, 8):
            settings = closed_loop(model, yardstick, delay, rng)
            scores = ["{:.0%} ({:.0%})".format(*yardstick.score(settings, part)) for part in parts]
            yield [name, "none" if delay is None else f"{delay} slabs late", *scores]


def main(seed):
    rng = np.random.default_rng(seed)
    test = MILL.history(TEST_SLABS, rng, varied=False)
    yardstick, history = Yardstick([MILL] * len(test), test), MILL.history(3000, rng)
    print(f"The best settings save {1 - yardstick.least.sum() / yardstick.usual.sum():.0%} of the crop area.")
    models = {
        "3,000 pieces": trained(history),
        "3,000 pieces, `--method paper`": trained(history, method="paper"),
        "150 pieces": trained(MILL.history(150, rng)),
        "3,000, a tenth of them faulty": trained(spoilt(history, rng)),
        "3,000, drift and practice changed half-way": trained(drifting(3000, rng)),
        "1,000, settings only moved together": trained(confounded(1000, rng)),
        "1,000 unvaried": trained(MILL.history(1000, rng, varied=False)),
        "1,000 unvaried, then 150 trials": trained(after_trials(150, rng)),
    }
    header = [
        "TrainingPieces",
        "Error, mm",
        "Points / areas in interval",
        "Of best saving",
        "Worse",
        "Expected / true saving",
    ]
    print_markdown("By history", header, (history_row(*each, yardstick, test) for each in models.items()))
    header = ["Step drift", "Feedback", f"{DRIFT_AT} before", f"Next {SETTLING_SLABS}", "The rest"]
    print_markdown("Closed loop: of best saving (slabs worse)", header, loop_rows(models["3,000 pieces"], rng))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 101)
