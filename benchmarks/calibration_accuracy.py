"""How well simulated cameras are calibrated and knocks noticed: python -m benchmarks.calibration_accuracy [SEEDS]"""

import sys
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.timing import print_markdown
from platevision.calibration.file_format import lens_problem
from platevision.calibration.knock.background import Background
from platevision.calibration.knock.detector import KnockDetector
from platevision.calibration.lens.boards import Board
from platevision.calibration.lens.fit import fit_lens
from platevision.calibration.table.fit import fit_table
from platevision.calibration.table.uncertainty import expected_error_mm, points_seen, rms
from platevision.core.errors import InputError
from platevision.simulator.frames import ImagingConditions, Plate, Renderer, mill_camera
from tests.calibration import scenes

FIRST_SEED = 10_000  # well clear of those that the tests use
WIDE_LENS_SETS = 5
KNOCK_SCENES, CALM_FRAMES = 10, 40
KNOCKS = {
    "shift 1 px": {"shift_px": (0.8, 0.6)},
    "shift 2 px along the table": {"shift_px": (0, 2)},
    "turn 0.15 degrees (2 px in the corners)": {"turn_deg": 0.15},
    "shift 60 px and turn 3 degrees": {"shift_px": (-48, 36), "turn_deg": 3},
}


def survey_row(name, camera, seeds, with_lens, count=30, blunders=2, taped=False):
    errors_mm, expected_mm, tally = [], [], Counter()
    for seed in seeds:
        survey = scenes.surveyed(camera, np.random.default_rng(seed), count, blunders=blunders)
        lens, height_mm = scenes.lens_of(camera) if with_lens else None, camera.position_mm[2] if taped else None
        try:
            fit = fit_table(survey, camera.image_size, lens, height_mm)
        except InputError:
            tally["refused"] += 1
            continue
        tally.update(named=int((~fit.used[:blunders]).sum()), blamed=int((~fit.used[blunders:]).sum()))
        errors_mm.append([scenes.true_error_mm(fit.camera, camera, z_mm) for z_mm in (0, 100)])
        inner_px = (0.05 * np.array(camera.image_size)) + 0.9 * fit.view_px
        expected_mm.append(rms(expected_error_mm(fit.adjustment, points_seen(fit.camera, inner_px, 100))))
    errors_mm = np.array(errors_mm)
    figures = [f"{rms(np.array(each)):.2f}" for each in (*errors_mm.T, expected_mm)]
    named = f"{tally['named']} of {blunders * len(errors_mm)}"
    return [name, *figures, f"{(errors_mm.max(axis=1) < 0.5).mean():.1%}", named, tally["blamed"], tally["refused"]]


def opencv_row(camera, seeds):
    """The baseline: OpenCV's own RANSAC pose, given the same true lens."""
    errors_mm, named, blamed = [], 0, 0
    for seed in seeds:
        survey = scenes.surveyed(camera, np.random.default_rng(seed), blunders=2)
        optics = camera.camera_matrix, camera.dist_coeffs
        *_, kept = cv2.solvePnPRansac(survey.points_mm, survey.pixels, *optics, flags=cv2.SOLVEPNP_AP3P)
        agreeing = survey.subset(kept.ravel())
        _, rvec, tvec = cv2.solvePnP(agreeing.points_mm, agreeing.pixels, *optics)
        left_out = set(range(30)) - set(kept.ravel())
        named, blamed = named + len(left_out & {0, 1}), blamed + len(left_out - {0, 1})
        fitted = replace(camera, rvec=rvec.ravel(), tvec_mm=tvec.ravel())
        errors_mm.append([scenes.true_error_mm(fitted, camera, z_mm) for z_mm in (0, 100)])
    errors_mm = np.array(errors_mm)
    share = f"{(errors_mm.max(axis=1) < 0.5).mean():.1%}"
    figures = [f"{rms(each):.2f}" for each in errors_mm.T]
    return ["Baseline: solvePnPRansac, lens known", *figures, "", share, f"{named} of {2 * len(seeds)}", blamed, 0]


def wide_lens_row(kind):
    """Our fit beside OpenCV's two models, each on the same sets of 20 views."""
    wide, models = scenes.WideLens(kind), (0, cv2.CALIB_RATIONAL_MODEL)
    errors_px, folds, dropped = [], [], 0
    for seed in range(FIRST_SEED, FIRST_SEED + WIDE_LENS_SETS):
        photos = wide.photos(np.random.default_rng(seed))
        views = [[np.float32(getattr(photo.corners, name)) for photo in photos] for name in ("board_mm", "pixels")]
        fit = fit_lens(photos, wide.image_size, Board.parse("chessboard:9x6", 30))
        fits = [(fit.lens.rms_px, fit.lens.camera_matrix, fit.lens.dist_coeffs)]
        fits += [cv2.calibrateCamera(*views, wide.image_size, None, None, flags=flags)[:3] for flags in models]
        errors_px.append([rms_px for rms_px, *_ in fits])
        folds.append([bool(lens_problem(wide.image_size, *optics)) for _, *optics in fits])
        dropped += sum(map(len, views[1])) - sum(map(len, fit.residuals_px))
    worst = zip(np.max(errors_px, axis=0), np.sum(folds, axis=0), strict=True)
    return [kind, *(f"{rms_px:.2f} px, {count} fold" for rms_px, count in worst), dropped]


def mill_frame(renderer, rng, ambient):
    """A frame in random weather, half the time with a plate, and that plate's outline."""
    conditions = ImagingConditions(
        ambient=ambient * rng.uniform(0.6, 1.6),
        steam=rng.choice([0, 1, 3]),
        reflection=rng.uniform(0, 0.4),
        daylight=rng.choice([0, 40]),
        sparks=10,
        hot_pixels=200,
        dirt=0.3,
    )
    if rng.random() < 0.5:
        return renderer.render([], conditions, rng), []
    head_mm = rng.uniform(-1500, 1500)
    plate = Plate(2400, 60, 9000, np.zeros(101), np.zeros(101), head_mm)
    corners_mm = np.array([[head_mm, -1200, 60], [head_mm, 1200, 60], [-2200, 1200, 60], [-2200, -1200, 60]])
    return renderer.render([plate], conditions, rng), [renderer.calibration.pixels_from_table(corners_mm)]


def knock_row(ambient):
    camera, calm, caught = mill_camera(), Counter(), Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + KNOCK_SCENES):
        renderer, rng = Renderer(camera, seed), np.random.default_rng(seed)
        background = Background.from_frame(
            renderer.render([], ImagingConditions(ambient=ambient), rng), camera.fingerprint
        )
        frames = [mill_frame(renderer, rng, ambient) for _ in range(CALM_FRAMES)]
        detector = KnockDetector(camera, background)
        calm.update(detector.check(*each, time_s).state for time_s, each in enumerate(frames))
        for name, knock in KNOCKS.items():
            after = KnockDetector(camera, detector.background)
            moved = ((scenes.knocked(frame, **knock), outlines) for frame, outlines in frames[:20])
            caught[name] += any(after.check(*each, time_s).state == "knocked" for time_s, each in enumerate(moved))
    states = [calm[state] for state in ("steady", "cannot tell", "suspect", "knocked")]
    return [ambient, *states, *(f"{caught[name]} of {KNOCK_SCENES}" for name in KNOCKS)]


def main():
    seeds = range(FIRST_SEED, FIRST_SEED + (int(sys.argv[1]) if len(sys.argv) > 1 else 200))
    print_markdown(
        f"30 points with 0.3 px of noise and two blunders, {len(seeds)} simulated surveys; errors are RMS in mm",
        [
            "Case",
            "At z = 0",
            "At z = 100",
            "Predicted",
            "Both under 0.5",
            "Blunders named",
            "Good points lost",
            "Refused",
        ],
        [
            survey_row("Lens known", scenes.CAMERA, seeds, with_lens=True),
            opencv_row(scenes.CAMERA, seeds),
            survey_row("No lens file", scenes.CAMERA, seeds, with_lens=False),
            survey_row(
                "No lens file, looking straight down, height taped", scenes.OVERHEAD_CAMERA, seeds, False, taped=True
            ),
            survey_row("No lens file, 60 points", scenes.CAMERA, seeds, with_lens=False, count=60),
            survey_row("Lens known, 8 blunders", scenes.CAMERA, seeds, with_lens=True, blunders=8),
        ],
    )
    print_markdown(
        f"Simulated wide lenses: the worst RMS of {WIDE_LENS_SETS} sets of views, and how many of the fits fold over",
        ["Lens", "Ours", "OpenCV, 5 terms", "OpenCV, rational", "Corners that ours drops"],
        [wide_lens_row(kind) for kind in scenes.WIDE_LENSES],
    )
    print_markdown(
        "Simulated mill frames: verdicts with no knock, and knocks confirmed within 20 frames",
        ["Background grey level", "Steady", "Cannot tell", "Suspect", "Knocked", *KNOCKS],
        [knock_row(ambient) for ambient in (4, 16, 50)],
    )


if __name__ == "__main__":
    main()
