"""How well PlateScan measures simulated passages of whole plates, and what a calibration's own error does to that.

It lists each wrong answer with the call that renders its passage again, and then exits with 1.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.gauge_accuracy import CAMERA_POSES
from benchmarks.timing import print_markdown
from platevision import PlateScan
from platevision.calibration.camera import Calibration
from platevision.edge.scan.plate_scan import ScannedPlate
from platevision.simulator.frames import Plate, Renderer, mill_camera
from platevision.simulator.passages import KINDS, random_passage

WRONG_MM = (30.0, 3.0, 15.0)  # the errors of the length, the mean width and the centre line's worst station
IMAGE_SIZE = (1224, 1024)


class Errors(NamedTuple):
    length_mm: float
    widths_mm: float  # the mean over the stations
    centre_mm: float  # at the worst station
    covered: tuple[float, float, float]  # the shares of lengths, widths and cambers within their uncertainties

    @classmethod
    def of(cls, scanned: ScannedPlate, true: Plate) -> "Errors":
        shape, shares = scanned.hot, np.linspace(0, 1, 101)
        length_mm = abs(shape.length_mm - true.own_outline_mm()[:, 0].max())
        widths_mm = np.abs(shape.widths_mm - true.widths_mm())
        centre_mm = np.abs(shape.centres_mm - 4 * true.camber_mm * shares * (1 - shares)).max()
        covered = (
            length_mm <= shape.length_uncertainty_mm,
            np.mean(widths_mm <= shape.width_uncertainty_mm),
            abs(shape.camber_mm - true.camber_mm) <= shape.camber_uncertainty_mm,
        )
        return cls(length_mm, widths_mm.mean(), centre_mm, covered)


def scan_case(kind: str, seed: int) -> tuple[ScannedPlate, Plate]:
    """The result and the truth of one passage, the same on every call. The seed also draws the camera."""
    rng = np.random.default_rng(seed)
    camera = mill_camera(IMAGE_SIZE, *CAMERA_POSES[seed % len(CAMERA_POSES)])
    passage = random_passage(kind, rng)
    scan = PlateScan(camera, passage.plate.thickness_mm)
    for frame, time_s in passage.frames(Renderer(camera, seed), rng):
        scan.add(frame, time_s)
    return scan.finish(), passage.plate


def _errors(case: tuple[str, int]) -> Errors | str:
    scanned, true = scan_case(*case)
    return Errors.of(scanned, true) if scanned.hot else scanned.reason


def _row(name: str, results: list[Errors | str]) -> list[str]:
    measured = [each for each in results if isinstance(each, Errors)]
    if not measured:
        return [name, f"0 of {len(results)}", "-", "-", "-", "0"]
    errors_mm = np.array([each[:3] for each in measured])
    figures = (
        f"{mean:.{digits}f} ({worst:.{digits}f})"
        for mean, worst, digits in zip(errors_mm.mean(0), errors_mm.max(0), (1, 2, 1), strict=True)
    )
    return [name, f"{len(measured)} of {len(results)}", *figures, str((errors_mm > WRONG_MM).any(axis=1).sum())]


def calibration_errors() -> None:
    """Scan one straight plate with calibrations that are a little out, and print each error beside the rule's."""
    camera, rng = mill_camera(IMAGE_SIZE), np.random.default_rng(1)
    passage = random_passage("steady", rng)
    plate = replace(passage.plate, length_mm=30_000.0, camber_mm=0.0, width_mm=2400.0)
    frames = list(replace(passage, plate=plate).frames(Renderer(camera), rng))
    wrong = {
        "None": camera,
        "The lens's k1, by 0.005": replace(camera, dist_coeffs=camera.dist_coeffs + np.array([0.005, 0, 0, 0, 0])),
        "The lens's p2, by 0.0005": replace(camera, dist_coeffs=camera.dist_coeffs + np.array([0, 0, 0, 5e-4, 0])),
        "The tilt, by 0.03°": replace(camera, rvec=camera.rvec + np.radians([0.03, 0, 0.03])),
        "The height, by 3 mm": replace(camera, tvec_mm=camera.tvec_mm * (1 + 3 / 9000)),
    }
    rows = []
    for name, calibration in wrong.items():
        scan = PlateScan(calibration, plate.thickness_mm)
        for frame in frames:
            scan.add(*frame)
        shape, (bow_mm, view_mm) = scan.finish().hot, _bow_mm(camera, calibration, plate)
        errors_mm = (
            shape.length_mm - plate.own_outline_mm()[:, 0].max(),
            shape.camber_mm,
            bow_mm * (plate.length_mm / view_mm) ** 2,
        )
        rows.append([name, f"{bow_mm:+z.3f}", *(f"{each:+z.1f}" for each in errors_mm)])
    header = ["What is out", "Bow over the view, mm", "Length, mm", "Camber, mm", "Camber by the rule, mm"]
    print_markdown("A straight plate of 30 m, with a calibration that is out", header, rows)


def _bow_mm(true: Calibration, used: Calibration, plate: Plate) -> tuple[float, float]:
    """The mean bow that `used` gives two straight lines where the plate's sides run, and the view's length."""
    x_mm = np.linspace(*np.sort(true.table_from_pixels(np.array([[612, 0], [612, 1023]]))[:, 0]), 50)
    bows_mm = []
    for y_mm in (-plate.width_mm / 2, plate.width_mm / 2):
        pixels = true.pixels_from_table(np.c_[x_mm, np.full(50, y_mm), np.zeros(50)])
        bows_mm.append(-np.polyfit(*used.table_from_pixels(pixels).T, 2)[0] * (np.ptp(x_mm) / 2) ** 2)
    return float(np.mean(bows_mm)), float(np.ptp(x_mm))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=4711)
    parser.add_argument("--per-kind", type=int, default=6)
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    args = parser.parse_args()
    cases = [
        (kind, 1000 * args.seed + index) for index, kind in enumerate(np.repeat(list(KINDS), args.per_kind).tolist())
    ]
    with ProcessPoolExecutor(args.jobs, initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        results = dict(zip(cases, pool.map(_errors, cases), strict=True))
    rows = [_row(kind, [result for (own, _), result in results.items() if own == kind]) for kind in KINDS]
    header = ["", "Measured", "Length, mm", "Widths, mm", "Centre line, mm", "Wrong"]
    print_markdown("Mean errors, and the worst plate's", header, [*rows, _row("all", list(results.values()))])
    measured = {case: each for case, each in results.items() if isinstance(each, Errors)}
    covered = np.mean([each.covered for each in measured.values()], axis=0)
    print("\nWithin their uncertainties: {:.0%} of lengths, {:.0%} of widths and {:.0%} of cambers.".format(*covered))
    print(
        *(f"- scan_case{case} is refused: {each}" for case, each in results.items() if isinstance(each, str)), sep="\n"
    )
    calibration_errors()
    wrong = [f"- scan_case{case}: {each}" for case, each in measured.items() if np.greater(each[:3], WRONG_MM).any()]
    print(f"\n### Wrong answers: {len(wrong)}\n", *wrong, sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
