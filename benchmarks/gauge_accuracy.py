"""How well the gauge measures simulated 5 MP frames, beside the textbook method, and what each stage adds.

It lists each wrong answer of the gauge with the call that renders its frame again, and then exits with 1.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import count, cycle
from typing import NamedTuple
from unittest import mock

import cv2
import numpy as np

from benchmarks import textbook_gauge
from benchmarks.timing import print_markdown
from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.edge.gauge import looks, outlines
from platevision.edge.gauge.fusion import EndFollower
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.readings import EndMeasurement
from platevision.simulator.frames import ImagingConditions, Renderer, mill_camera
from platevision.simulator.scenes import CONDITIONS, SHAPES, Scene, random_scene, with_random_lens

WRONG_MEAN_MM, WRONG_LANE_MM, WRONG_WIDTH_MM = 5.0, 20.0, 5.0
FRAMES_A_PASSAGE, TRAVEL_A_FRAME_MM = 12, 90.0
PASSAGE_CONDITIONS = ("clear", "mixed", "thick steam")
ALL_CONDITIONS = CONDITIONS | {"very uneven light": ImagingConditions(dirt=0.85, vignetting=0.8, ambient=6)}
IMAGE_SIZE = (2448, 2048)
CAMERA_POSES = ((1.5, (2200, -300, 9000)), (183, (-1500, 1800, 8500)), (-4, (300, 0, 9000)))  # spin and position
SEEDS_A_RUN = 100_000  # the frames of one run share their tables, patches of sun and dirt
HEADER = ["Measured", "Contour, mm", "Width, mm", "Wrong"]

# Each stage, replaced by the plainest thing that could stand in for it.
WITHOUT = {
    "Gamma": {"enhance": lambda grey, table, top: cv2.convertScaleAbs(grey, alpha=255 / top)},
    "The adaptive threshold": {"bright_parts": lambda enhanced: cv2.threshold(enhanced, 0, 255, cv2.THRESH_OTSU)[1]},
    "Canny": {"sharp_edges": np.zeros_like, "_is_sharp": lambda *_: True},
}


class Case(NamedTuple):
    """All that decides a frame. The seed draws the camera, the plate, the lens blur and the noise."""

    condition: str
    shape: str
    seed: int


class Errors(NamedTuple):
    """How far one answer lies from the truth, and how far it said that it might."""

    is_right_end: bool
    contour_mm: float
    worst_lane_mm: float
    width_mm: float
    uncertainty_mm: float
    width_uncertainty_mm: float

    @property
    def is_wrong(self) -> bool:
        limits_mm = (WRONG_MEAN_MM, WRONG_LANE_MM, WRONG_WIDTH_MM)
        within = np.less_equal((self.contour_mm, self.worst_lane_mm, self.width_mm), limits_mm)
        return not (self.is_right_end and within.all())


@dataclass
class Tally:
    due: int = 0
    answers: list[Errors] = field(default_factory=list)

    def add(self, answers: list[Errors]) -> None:
        self.due += 1
        self.answers += answers

    @property
    def wrong(self) -> int:
        return sum(each.is_wrong for each in self.answers)

    def cells(self) -> list[str]:
        means = self._means([(each.contour_mm, each.width_mm) for each in self.answers], ".2f")
        return [f"{len(self.answers)} of {self.due}", *means, str(self.wrong)]

    def coverage_cells(self) -> list[str]:
        within = [
            (each.contour_mm <= each.uncertainty_mm, each.width_mm <= each.width_uncertainty_mm)
            for each in self.answers
        ]
        return self._means(within, ".0%")

    def textbook_cells(self) -> list[str]:
        return [f"{np.median([each.contour_mm for each in self.answers] or np.nan):.1f}", str(self.wrong)]

    @staticmethod
    def _means(pairs: list[tuple[float, float]], spec: str) -> list[str]:
        return [format(mean, spec) for mean in np.mean(pairs, axis=0)] if pairs else ["-", "-"]


def render_case(condition: str, shape: str, seed: int) -> tuple[Scene, Calibration, Array]:
    """The scene, camera and frame of one case, the same on every call."""
    scene, renderer, conditions, rng = _draw(condition, shape, seed)
    return scene, renderer.calibration, renderer.render([scene.plate], conditions, rng)


def render_passage(condition: str, shape: str, seed: int) -> tuple[Scene, Calibration, list[Array]]:
    """The same for the frames in which the case's end passes the camera."""
    scene, renderer, conditions, rng = _draw(condition, shape, seed)
    travels_mm = (np.arange(FRAMES_A_PASSAGE) - FRAMES_A_PASSAGE / 2) * TRAVEL_A_FRAME_MM
    frames = [renderer.render([scene.moved(travel_mm).plate], conditions, rng) for travel_mm in travels_mm]
    return scene, renderer.calibration, frames


def single_frames(pool: Executor, cases: list[Case], gauge_only: bool) -> list[str]:
    """Print the tables of single frames, and return a line for each wrong answer."""
    tallies, wrong = defaultdict(Tally), []
    for case, answers in zip(cases, pool.map(partial(_measure_frame, gauge_only=gauge_only), cases), strict=True):
        is_usual = case.condition in CONDITIONS and case.condition != "thick steam"
        for method, errors in answers.items():
            for row in (case.condition, case.shape, "all but thick steam") if is_usual else (case.condition,):
                tallies[method, row].add(errors)
        wrong += _wrong_lines(f"render_case{tuple(case)}", answers["gauge"])

    header = ["", *HEADER, "Contour within its uncertainty", "Width within its uncertainty"]
    header += [] if gauge_only else ["Textbook median, mm", "Textbook wrong"]
    for title, names in (("Single frames", [*CONDITIONS, "all but thick steam"]), ("By shape", SHAPES)):
        rows = [
            [name, *tallies["gauge", name].cells(), *tallies["gauge", name].coverage_cells()]
            + ([] if gauge_only else tallies["textbook", name].textbook_cells())
            for name in names
        ]
        print_markdown(title, header, rows)
    if not gauge_only:
        rows = [
            [stage, *tallies[method, "all but thick steam"].cells(), tallies[method, "very uneven light"].cells()[0]]
            for stage, method in [("Nothing", "gauge"), *zip(WITHOUT, WITHOUT, strict=True)]
        ]
        print_markdown("What each stage adds", ["Left out", *HEADER, "Measured in very uneven light"], rows)
    return wrong


def passages(pool: Executor, cases: list[Case]) -> list[str]:
    """Print the table of fused frames, and return a line for each wrong answer."""
    tallies, wrong = defaultdict(Tally), []
    for case, (singles, fused) in zip(cases, pool.map(_measure_passage, cases), strict=True):
        for index, errors in enumerate(singles):
            tallies[case.condition, "single frames"].add(errors)
            wrong += _wrong_lines(f"render_passage{tuple(case)}, frame {index}", errors)
        tallies[case.condition, f"{FRAMES_A_PASSAGE} fused"].add(fused)
        wrong += _wrong_lines(f"render_passage{tuple(case)}, fused", fused)
    print_markdown("What fusion adds", ["", "", *HEADER], [[*row, *tally.cells()] for row, tally in tallies.items()])
    return wrong


def _cases(conditions: Iterable[str], total: int, seeds: Iterator[int]) -> list[Case]:
    """Share `total` cases evenly among the conditions, each of which takes the shapes in turn."""
    names, shapes = list(conditions), cycle(SHAPES)
    return [Case(names[index * len(names) // total], next(shapes), next(seeds)) for index in range(total)]


def _draw(condition: str, shape: str, seed: int) -> tuple[Scene, Renderer, ImagingConditions, np.random.Generator]:
    rng = np.random.default_rng(seed)
    renderer = _renderer(int(rng.integers(len(CAMERA_POSES))), seed // SEEDS_A_RUN)
    return random_scene(rng, shape), renderer, with_random_lens(ALL_CONDITIONS[condition], rng), rng


@lru_cache(len(CAMERA_POSES))
def _renderer(camera: int, run: int) -> Renderer:
    return Renderer(mill_camera(IMAGE_SIZE, *CAMERA_POSES[camera]), run)


def _measure_frame(case: Case, gauge_only: bool) -> dict[str, list[Errors]]:
    """The errors of the gauge, of the textbook method, and of the gauge without each stage."""
    scene, camera, frame = render_case(*case)
    gauge, thickness_mm = Gauge(camera), scene.plate.thickness_mm
    try:
        answers = {"gauge": _gauge_errors(scene, gauge.measure(frame, thickness_mm).ends)}
    except Exception as error:
        error.add_note(f"The frame is render_case{tuple(case)}.")
        raise
    if not gauge_only:
        baseline = textbook_gauge.measure(frame, camera, thickness_mm)
        answers["textbook"] = [_errors(scene, *baseline)] if baseline else []
        for stage in WITHOUT:
            with _without(stage):
                answers[stage] = _gauge_errors(scene, gauge.measure(frame, thickness_mm).ends)
    return answers


def _measure_passage(case: Case) -> tuple[list[list[Errors]], list[Errors]]:
    """The errors in each frame of a passage, and those of the frames fused."""
    scene, camera, frames = render_passage(*case)
    follower, thickness_mm = EndFollower(Gauge(camera)), scene.plate.thickness_mm
    singles = [follower.add(frame, index / 20, thickness_mm)[0].reading.ends for index, frame in enumerate(frames)]
    verdicts = [sighting.measure(follower.gauge, thickness_mm) for sighting in follower.flush()]
    fused = [each for each in verdicts if isinstance(each, EndMeasurement)]
    return [_gauge_errors(scene, ends) for ends in singles], _gauge_errors(scene, fused)


def _gauge_errors(scene: Scene, ends: Iterable[EndMeasurement]) -> list[Errors]:
    return [
        _errors(scene, end.end, end.width_mm, end.contour_mm, (end.uncertainty_mm, end.width_uncertainty_mm))
        for end in ends
    ]


def _errors(scene: Scene, end: str, width_mm: float, contour_mm: Array, stated_mm=(0.0, 0.0)) -> Errors:
    lanes_mm = np.abs(contour_mm - scene.contour_mm)
    return Errors(end == scene.end, lanes_mm.mean(), lanes_mm.max(), abs(width_mm - scene.plate.width_mm), *stated_mm)


def _wrong_lines(source: str, answers: list[Errors]) -> list[str]:
    return [
        f"- {source}: {'' if each.is_right_end else 'the other end; '}contour {each.contour_mm:.1f} mm "
        f"(stated {each.uncertainty_mm:.1f}), worst lane {each.worst_lane_mm:.1f} mm, "
        f"width {each.width_mm:.1f} mm (stated {each.width_uncertainty_mm:.1f})"
        for each in answers
        if each.is_wrong
    ]


def _without(stage: str) -> ExitStack:
    patches = ExitStack()
    for name, stand_in in WITHOUT.get(stage, {}).items():
        patches.enter_context(mock.patch.object(looks if name == "enhance" else outlines, name, stand_in))
    return patches


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=4711)
    parser.add_argument("--ends", type=int, default=30 * len(CONDITIONS), help="in all, shared among the conditions")
    parser.add_argument("--gauge-only", action="store_true", help="skip the textbook method, ablations and passages")
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    args = parser.parse_args()
    seeds, ends_a_condition = count(args.seed * SEEDS_A_RUN), max(1, args.ends // len(CONDITIONS))
    cases = _cases(CONDITIONS, args.ends, seeds)
    with ProcessPoolExecutor(args.jobs, initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        if args.gauge_only:
            wrong = single_frames(pool, cases, gauge_only=True)
        else:
            cases += _cases(["very uneven light"], ends_a_condition, seeds)
            wrong = single_frames(pool, cases, gauge_only=False)
            passage_count = len(PASSAGE_CONDITIONS) * max(1, ends_a_condition // 2)
            wrong += passages(pool, _cases(PASSAGE_CONDITIONS, passage_count, seeds))
    print(f"\n### Wrong answers: {len(wrong)}\n", *wrong, sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
