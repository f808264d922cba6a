"""What following the whole plate costs on one thread, beside measuring only its ends; and the `scan` command."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import print_markdown, time_command
from platevision import PlateScan
from platevision.edge.gauge.fusion import EndFollower
from platevision.edge.gauge.gauge import Gauge
from platevision.files.images import write_image
from platevision.simulator.frames import Renderer, mill_camera
from platevision.simulator.passages import random_passage

CASES = [("1 MP", (1224, 1024), 6), ("1 MP", (1224, 1024), 60), ("5 MP", (2448, 2048), 20)]  # the lengths are in m


def row(name: str, size: tuple[int, int], length_m: int, folder: Path) -> list[str]:
    camera, rng = mill_camera(size), np.random.default_rng(length_m)
    passage = random_passage("steam", rng)
    plate = replace(passage.plate, length_mm=1000.0 * length_m, camber_mm=length_m / 2)
    frames = list(replace(passage, plate=plate).frames(Renderer(camera), rng))
    scan, ends, times_ms = PlateScan(camera, plate.thickness_mm), EndFollower(Gauge(camera)), []
    for frame, time_s in frames:
        began_s = time.perf_counter()
        scan.add(frame, time_s)
        between_s = time.perf_counter()
        seen, _ = ends.add(frame, time_s, plate.thickness_mm)
        if seen.plates:
            times_ms.append([1000 * (between_s - began_s), 1000 * (time.perf_counter() - between_s)])
    began_s = time.perf_counter()
    if (scanned := scan.finish()).hot is None:
        raise SystemExit(f"the outline is refused: {scanned.reason}")
    finish_ms = 1000 * (time.perf_counter() - began_s)

    camera.save(folder / "camera.yaml")
    for number, (frame, _) in enumerate(frames):
        write_image(folder / "frames" / f"{number}.png", frame)
    options = "--calibration", folder / "camera.yaml", "--thickness", plate.thickness_mm, "--json"
    cost, (whole_ms, ends_ms) = time_command("scan", folder / "frames", *options), np.transpose(times_ms)
    a_frame = f"{whole_ms.mean():.1f}", f"{np.quantile(whole_ms, 0.95):.1f}", f"{ends_ms.mean():.1f}"
    return [
        f"{name}, {length_m} m",
        str(len(frames)),
        *a_frame,
        f"{finish_ms:.0f}",
        str(cost),
    ]


if __name__ == "__main__":
    cv2.setNumThreads(1)
    rows = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(row(*case, Path(scratch)))
    header = [
        "Passage",
        "Frames",
        "Mean, ms",
        "95th percentile, ms",
        "Ends alone, ms",
        "`finish`, ms",
        "`scan` on PNG files",
    ]
    print_markdown("Each frame that shows the plate", header, rows)
