"""Time and memory of each calibration command and of the knock check: python -m benchmarks.calibration [SCALE]

Each is run at its usual size and at SCALE (default 10) times that, beside plain OpenCV doing the bare minimum.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from fastapi.testclient import TestClient

from benchmarks.timing import median_seconds, print_markdown, time_command
from platevision.calibration.knock.background import Background
from platevision.calibration.knock.detector import KnockDetector
from platevision.calibration.lens.boards import Board
from platevision.calibration.picker.job import PickingJob
from platevision.calibration.picker.server import picker_app
from platevision.files.images import write_image
from platevision.simulator.frames import ImagingConditions, Renderer, mill_camera
from tests.calibration import scenes

BOARD = Board.parse("charuco:11x8", 60)
USUAL_PHOTOS, USUAL_POINTS = 20, 30


def command_row(name, *args, baseline=""):
    cost = time_command("calibrate", *args)
    return [name, f"{cost.seconds:.2f} s", f"{cost.peak_mb:.0f} MB", baseline]


def plain_lens_calibration(folder):
    detector, views = cv2.aruco.CharucoDetector(BOARD.charuco()), []
    for path in folder.iterdir():
        corners, ids, _, _ = detector.detectBoard(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
        views.append(BOARD.charuco().matchImagePoints(corners, ids))
    cv2.calibrateCamera(*zip(*views, strict=True), scenes.CAMERA.image_size, None, None)


def lens_row(folder, count, rng):
    photos = folder / f"photos{count}"
    for index, photo in enumerate(scenes.BoardPhotographer(BOARD, scenes.lens_of(scenes.CAMERA)).photos(count, rng)):
        write_image(photos / f"{index}.jpg", photo)
    baseline = f"{median_seconds(lambda: plain_lens_calibration(photos), 1):.2f} s: detect and calibrate, no checks"
    arguments = "lens", photos, *BOARD.options.split(), "-o", folder / "fitted.yaml"
    return command_row(f"lens, {count} photos of 5 MP", *arguments, baseline=baseline)


def table_rows(folder, frame, count, rng):
    camera, lens, survey = (
        scenes.CAMERA,
        scenes.lens_of(scenes.CAMERA),
        scenes.surveyed(scenes.CAMERA, rng, count, blunders=2),
    )
    lens.save(folder / "lens.yaml")
    points = scenes.write_survey(folder / "survey.csv", survey)
    others = scenes.write_survey(folder / "check.csv", scenes.surveyed(camera, rng, count))
    table = "table", points, "--image", folder / "table.png", "-o", folder / "camera.yaml"
    yield command_row(f"table with report, {count} points, no lens file", *table)
    yield command_row(f"table with report, {count} points", *table, "--lens", folder / "lens.yaml")
    yield command_row(f"check, {count} points", "check", others, "--calibration", folder / "camera.yaml")

    job = PickingJob(frame, "table.png", points, lens=lens)
    client = TestClient(picker_app(job), "http://localhost")
    body = {
        "job": job.name,
        "points": [each.model_dump() | {"clicked_on": job.frame_id} for each in job.stored_points()],
    }
    refit_s = median_seconds(lambda: client.post("/fit", json=body).json()["grid"])
    given = survey.points_mm, survey.pixels, camera.camera_matrix, camera.dist_coeffs
    pose_s = median_seconds(lambda: cv2.solvePnPRansac(*given, flags=cv2.SOLVEPNP_AP3P))
    yield [f"pick: one refit, {count} points", f"{refit_s * 1e3:.0f} ms", "", f"{pose_s * 1e3:.1f} ms: solvePnPRansac"]


def knock_rows(frame, camera):
    background, whole = Background.from_frame(frame, camera.fingerprint), frame.astype(np.float32)
    baseline = f"{median_seconds(lambda: cv2.phaseCorrelate(whole, whole), 3) * 1e3:.0f} ms: phaseCorrelate"
    for name, seen in (("steady", frame), ("moved 50 px", scenes.knocked(frame, (40, 30))), ("dark", frame // 200)):
        seconds = median_seconds(lambda seen=seen: KnockDetector(camera, background).check(seen, [], 0))
        yield [f"knock check, {frame.size / 1e6:.0f} MP, {name}", f"{seconds * 1e3:.0f} ms", "", baseline]


def main():
    scale, rng = float(sys.argv[1]) if len(sys.argv) > 1 else 10, np.random.default_rng(10_000)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as name:
        folder, frame = Path(name), Renderer(scenes.CAMERA).render([], ImagingConditions(ambient=50), rng)
        write_image(folder / "table.png", frame)
        rows = [command_row("target", "target", "-o", folder / "board.pdf")]
        for times in sorted({min(1, scale), scale}):
            rows.append(lens_row(folder, round(USUAL_PHOTOS * times), rng))
            rows += table_rows(folder, frame, round(USUAL_POINTS * times), rng)
            larger = cv2.resize(frame, None, fx=times**0.5, fy=times**0.5)
            rows += knock_rows(larger, mill_camera(larger.shape[::-1]))
    print_markdown("Calibration", ["Job", "Time", "Peak memory", "Plain OpenCV, without start-up"], rows)


if __name__ == "__main__":
    main()
