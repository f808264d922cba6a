"""How fast the gauge measures a frame on one thread, beside the textbook method; and the `measure` command."""

import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks import textbook_gauge
from benchmarks.timing import median_seconds, print_markdown, time_command
from platevision.edge.gauge.gauge import Gauge
from platevision.files.images import write_image
from platevision.simulator.frames import ImagingConditions, Renderer, mill_camera
from platevision.simulator.scenes import CONDITIONS, random_scene

ONE_MP, FIVE_MP, TWENTY_MP = (1152, 960), (2448, 2048), (4896, 4096)
USUAL = ("clear", "dim", "scale", "reflections", "steam", "motion", "mixed", "dirty window")


def frames(rng: np.random.Generator) -> None:
    def unchanged(frame):
        return frame

    def mosaic(frame):
        return (frame * np.tile([[1.0, 0.45], [0.45, 0.15]], np.divide(frame.shape, 2).astype(int))).astype(np.uint8)

    cases = [
        ("1 MP", ONE_MP, unchanged),
        ("5 MP", FIVE_MP, unchanged),
        ("20 MP", TWENTY_MP, unchanged),
        ("5 MP, 16-bit", FIVE_MP, lambda frame: frame.astype(np.uint16) * 256),
        ("5 MP, colour", FIVE_MP, lambda frame: (frame[..., None] * [0.3, 0.6, 1.0]).astype(np.uint8)),
        ("5 MP, raw Bayer", FIVE_MP, mosaic),
    ]
    rows = []
    for name, size, convert in cases:
        renderer, times_ms = Renderer(mill_camera(size)), []
        gauge = Gauge(renderer.calibration)
        for condition in USUAL:
            plate = random_scene(rng).plate
            frame = convert(renderer.render([plate], CONDITIONS[condition], rng))
            ours = partial(gauge.measure, frame, plate.thickness_mm)
            textbook = partial(textbook_gauge.measure, frame, gauge.calibration, plate.thickness_mm)
            times_ms.append([1000 * median_seconds(each, repeats=5) for each in (ours, textbook)])
        ours_ms, textbook_ms = np.median(times_ms, axis=0)
        rows.append(
            [
                name,
                f"{ours_ms:.2f}",
                f"{np.max(times_ms, 0)[0]:.2f}",
                f"{textbook_ms:.1f}",
                f"{textbook_ms / ours_ms:.1f}x",
            ]
        )

    renderer = Renderer(mill_camera(FIVE_MP))
    empties = [renderer.render([], ImagingConditions(steam=depth), rng) for depth in (0, 0, 1, 1, 2, 2, 6)]
    times_ms = [1000 * median_seconds(partial(Gauge(renderer.calibration).measure, each, 20)) for each in empties]
    rows.append(["5 MP, empty table", f"{np.median(times_ms):.2f}", f"{max(times_ms):.2f}", "", ""])
    print_markdown("One frame", ["Frame", "Median, ms", "Slowest, ms", "Textbook, ms", "Faster by"], rows)


def command(rng: np.random.Generator, folder: Path) -> None:
    renderer = Renderer(mill_camera(FIVE_MP))
    renderer.calibration.save(folder / "camera.yaml")
    for index, condition in enumerate(USUAL):
        write_image(folder / f"{index}.png", renderer.render([random_scene(rng).plate], CONDITIONS[condition], rng))
    decode_s = median_seconds(partial(cv2.imread, str(folder / "0.png"), cv2.IMREAD_UNCHANGED))
    rows = []
    for count in (1, 100, 1000):
        (folder / str(count)).mkdir()
        for index in range(count):
            (folder / str(count) / f"{index}.png").hardlink_to(folder / f"{index % len(USUAL)}.png")
        cost = time_command(
            "measure", folder / str(count), "--calibration", folder / "camera.yaml", "--thickness", 30, "--json"
        )
        rows.append([f"{count:,}", f"{cost.seconds:.2f}", f"{cost.peak_mb:.0f}", f"{count * decode_s:.2f}"])
    print_markdown(
        "`measure` on 5 MP PNG files", ["Files", "Seconds", "Peak MB", "Only decoding them in turn, s"], rows
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    frames(np.random.default_rng(2027))
    with tempfile.TemporaryDirectory() as scratch:
        command(np.random.default_rng(2028), Path(scratch))
