"""How well the gauge measures simulated 5 MP frames, beside the textbook method, and what each stage adds."""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from unittest import mock

import cv2
import numpy as np

from benchmarks import textbook_gauge
from benchmarks.timing import print_markdown
from platevision.core.arrays import Array
from platevision.edge.gauge import outlines
from platevision.edge.gauge.fusion import EndFollower
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.readings import EndMeasurement
from platevision.simulator.frames import ImagingConditions, Renderer, mill_camera
from platevision.simulator.scenes import CONDITIONS, Scene, random_scene

WRONG_MEAN_MM, WRONG_LANE_MM, WRONG_WIDTH_MM = 5.0, 20.0, 5.0
FRAMES_A_PASSAGE, TRAVEL_A_FRAME_MM = 12, 90.0
UNEVEN_LIGHT = ImagingConditions(dirt=0.85, vignetting=0.8, ambient=6)

# Each stage, replaced by the plainest thing that could stand in for it.
WITHOUT = {
    "Gamma": {"enhance": lambda grey, table, top: cv2.convertScaleAbs(grey, alpha=255 / top)},
    "The adaptive threshold": {"bright_parts": lambda enhanced: cv2.threshold(enhanced, 0, 255, cv2.THRESH_OTSU)[1]},
    "Canny": {"sharp_edges": np.zeros_like, "LEAST_SHARP_SHARE": {False: -1, True: -1}},
}


@dataclass
class Tally:
    due: int = 0
    wrong: int = 0
    covered: int = 0
    contour_mm: list[float] = field(default_factory=list)
    width_mm: list[float] = field(default_factory=list)

    def add(self, scene: Scene, ends: list[tuple[str, float, Array, float]]) -> None:
        self.due += 1
        for end, width_mm, contour_mm, uncertainty_mm in ends:
            errors_mm, width_error_mm = np.abs(contour_mm - scene.contour_mm), abs(width_mm - scene.plate.width_mm)
            too_far = [
                errors_mm.mean() > WRONG_MEAN_MM,
                errors_mm.max() > WRONG_LANE_MM,
                width_error_mm > WRONG_WIDTH_MM,
            ]
            self.wrong += end != scene.end or any(too_far)
            self.covered += errors_mm.mean() <= uncertainty_mm
            self.contour_mm.append(errors_mm.mean())
            self.width_mm.append(width_error_mm)

    def add_ours(self, scene: Scene, ends: tuple[EndMeasurement, ...]) -> None:
        self.add(scene, [(end.end, end.width_mm, end.contour_mm, end.uncertainty_mm) for end in ends])

    def cells(self) -> list[str]:
        errors = [f"{np.mean(each):.2f}" if each else "-" for each in (self.contour_mm, self.width_mm)]
        return [f"{len(self.contour_mm)} of {self.due}", *errors, str(self.wrong)]


def single_frames(renderers: list[Renderer], count: int, rng: np.random.Generator) -> None:
    ours, textbook, ablated = defaultdict(Tally), defaultdict(Tally), defaultdict(Tally)
    for name, conditions in CONDITIONS.items():
        for index in range(count):
            scene, renderer = random_scene(rng), renderers[index % len(renderers)]
            frame, thickness_mm = renderer.render([scene.plate], conditions, rng), scene.plate.thickness_mm
            gauge = Gauge(renderer.calibration)
            ends, baseline = (
                gauge.measure(frame, thickness_mm).ends,
                textbook_gauge.measure(frame, gauge.calibration, thickness_mm),
            )
            for row in (name,) if name == "thick steam" else (name, "all but thick steam"):
                ours[row].add_ours(scene, ends)
                textbook[row].add(scene, [(*baseline, 0.0)] if baseline else [])
            for stage in ["Nothing", *WITHOUT] if name != "thick steam" else []:
                with _without(stage):
                    ablated[stage].add_ours(scene, gauge.measure(frame, thickness_mm).ends)

    header = ["Measured", "Contour, mm", "Width, mm", "Wrong"]
    rows = []
    for name in [*CONDITIONS, "all but thick steam"]:
        covered = f"{ours[name].covered / len(ours[name].contour_mm):.0%}" if ours[name].contour_mm else "-"
        median_mm = f"{np.median(textbook[name].contour_mm or [np.nan]):.1f}"
        rows.append([name, *ours[name].cells(), covered, median_mm, textbook[name].wrong])
    print_markdown(
        "Single frames", ["", *header, "Within its uncertainty", "Textbook median, mm", "Textbook wrong"], rows
    )

    uneven = defaultdict(Tally)
    for index in range(count):
        scene, renderer = random_scene(rng), renderers[index % len(renderers)]
        frame = renderer.render([scene.plate], UNEVEN_LIGHT, rng)
        for stage in ablated:
            with _without(stage):
                uneven[stage].add_ours(scene, Gauge(renderer.calibration).measure(frame, scene.plate.thickness_mm).ends)
    rows = [[stage, *tally.cells(), uneven[stage].cells()[0]] for stage, tally in ablated.items()]
    print_markdown("What each stage adds", ["Left out", *header, "Measured in very uneven light"], rows)


def passages(renderer: Renderer, count: int, rng: np.random.Generator) -> None:
    rows = []
    for name in ("clear", "mixed", "thick steam"):
        single, fused = Tally(), Tally()
        for _ in range(count):
            scene, follower = random_scene(rng), EndFollower(Gauge(renderer.calibration))
            for index in range(FRAMES_A_PASSAGE):
                moved = scene.moved((index - FRAMES_A_PASSAGE / 2) * TRAVEL_A_FRAME_MM)
                frame = renderer.render([moved.plate], CONDITIONS[name], rng)
                single.add_ours(scene, follower.add(frame, index / 20, scene.plate.thickness_mm)[0].ends)
            verdicts = [sighting.measure(follower.gauge, scene.plate.thickness_mm) for sighting in follower.flush()]
            fused.add_ours(scene, tuple(each for each in verdicts if isinstance(each, EndMeasurement)))
        rows += [[name, "single frames", *single.cells()], [name, f"{FRAMES_A_PASSAGE} fused", *fused.cells()]]
    print_markdown("What fusion adds", ["", "", "Measured", "Contour, mm", "Width, mm", "Wrong"], rows)


def _without(stage: str) -> ExitStack:
    patches = ExitStack()
    for name, stand_in in WITHOUT.get(stage, {}).items():
        patches.enter_context(mock.patch.object(outlines, name, stand_in))
    return patches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=4711)
    parser.add_argument("--ends", type=int, default=30, help="for each condition")
    args = parser.parse_args()
    rng, size = np.random.default_rng(args.seed), (2448, 2048)
    cameras = [mill_camera(size), mill_camera(size, 183, (-1500, 1800, 8500)), mill_camera(size, -4, (300, 0, 9000))]
    renderers = [Renderer(camera, args.seed) for camera in cameras]
    single_frames(renderers, args.ends, rng)
    passages(renderers[0], max(1, args.ends // 2), rng)


if __name__ == "__main__":
    main()
