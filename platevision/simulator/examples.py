"""Simulated files to try the commands on."""

import filecmp
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.contours import DEFAULT_TRIM_MM
from platevision.core.errors import InputError
from platevision.core.pieces import Piece, Slab
from platevision.files.images import write_image
from platevision.files.limits import LimitsFile
from platevision.files.yaml_files import write_yaml
from platevision.simulator.filming import crossing, frames_of, on_table, whole_crossing
from platevision.simulator.frames import Plate, Renderer, mill_camera
from platevision.simulator.rolling import EXAMPLE_LIMITS, RollingMill
from platevision.tables.pieces import write_pieces
from platevision.tables.rows import Cell, write_table

MILL = RollingMill(has_sizing=True)
HISTORY_PIECES = 600
NEW_PIECES = 12
FILMED_SLAB, FRAME_THICKNESS_MM = Slab(230, 2200, 2633, 20.2, 1.206, 9.441), 60.0
PASSAGE_FRAME_S = 0.25
CLICK_ERROR_PX = 0.2


def contents(limits_name: str) -> dict[str, str]:
    """What each example holds, by its name. `limits_name` is that of the limits file."""
    return {
        "history.csv": f"{HISTORY_PIECES} rolled pieces with their contours and widths, for train",
        limits_name: "what the simulated mill may be asked for, in both profiled passes",
        "slabs.csv": f"{NEW_PIECES} more slabs, for predict and recommend",
        "recent.csv": f"{NEW_PIECES} pieces roughed after the mill drifted, for recommend --recent",
        "frames": f"a slab {FRAME_THICKNESS_MM:g} mm thick passing the camera, for measure",
        "passage": "all of that slab passing the camera, for scan",
        "camera.yaml": "that camera's true calibration",
        "lens.yaml": "its lens alone",
        "survey.csv": "30 surveyed points in its view, for calibrate table",
    }


def example_history(mill: RollingMill, seed: int) -> list[Piece]:
    """HISTORY_PIECES pieces of this mill, as history.csv holds them and as the demo trains on them."""
    return mill.history(HISTORY_PIECES, np.random.default_rng(seed))


def write_line_files(folder: Path, limits_name: str) -> None:
    """What a service needs to know of the simulated line."""
    write_yaml(folder / limits_name, LimitsFile.of(EXAMPLE_LIMITS).model_dump(mode="json"))
    mill_camera().save(folder / "camera.yaml")


def write_examples(folder: Path, seed: int, limits_name: str) -> None:
    """Write all of `contents` or, if that would replace a file with a different one, nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".example.", dir=folder) as scratch:
        drafts = Path(scratch)
        write_line_files(drafts, limits_name)
        _write_samples(drafts, seed)
        targets = {draft: folder / draft.relative_to(drafts) for draft in sorted(drafts.rglob("*"))}
        for draft, target in targets.items():
            same = target.is_dir() if draft.is_dir() else target.is_file() and filecmp.cmp(draft, target, False)
            if target.exists() and not same:
                raise InputError(f"{target}: exists already; move it, or name another folder")
        for draft, target in targets.items():
            if draft.exists() and not target.exists():  # a folder takes its files along
                draft.rename(target)


def _write_samples(folder: Path, seed: int) -> None:
    rng, camera = np.random.default_rng([seed, 2]), mill_camera()
    write_pieces(folder / "history.csv", example_history(MILL, seed))
    for name, mill, prefix in (("slabs.csv", MILL, "S"), ("recent.csv", MILL.drifted(), "R")):
        pieces = mill.history(NEW_PIECES, rng, varied=False, prefix=prefix)
        write_pieces(folder / name, (replace(piece, finished=None, widths_mm=None) for piece in pieces))
    _write_frames(folder, camera, rng, seed)
    lens = {name: np.asarray(getattr(camera, name)).tolist() for name in ("image_size", "camera_matrix", "dist_coeffs")}
    write_yaml(folder / "lens.yaml", lens | {"rms_px": 0.0})
    _write_survey(folder / "survey.csv", camera, rng)


def _write_frames(folder: Path, camera: Calibration, rng: np.random.Generator, seed: int) -> None:
    _, passes = MILL.roll_in_passes(Piece("filmed", FILMED_SLAB, MILL.table(FILMED_SLAB), FRAME_THICKNESS_MM), rng)
    plate = on_table(passes["roughing"][-1], DEFAULT_TRIM_MM, rng)
    frames = frames_of(plate, crossing(plate, "forward"), "roughing", Renderer(camera), rng)
    for number, frame in enumerate(frames, start=1):
        write_image(folder / "frames" / f"frame{number}.png", frame)
    _write_passage(folder / "passage", plate, camera, np.random.default_rng([seed, 3]))


def _write_passage(folder: Path, plate: Plate, camera: Calibration, rng: np.random.Generator) -> None:
    frames = frames_of(plate, whole_crossing(plate, "forward"), "roughing", Renderer(camera), rng)
    rows: list[list[Cell]] = []
    for number, frame in enumerate(frames):
        write_image(folder / (name := f"frame{number + 1:02d}.png"), frame)
        rows.append([name, round(number * PASSAGE_FRAME_S, 2)])
    write_table(folder / "times.csv", ["frame", "time_s"], rows)


def _write_survey(path: Path, camera: Calibration, rng: np.random.Generator) -> None:
    x_mm, y_mm = np.meshgrid(np.linspace(-1500, 1500, 5), np.linspace(-1900, 1900, 6))
    points_mm = np.c_[x_mm.ravel(), y_mm.ravel(), np.zeros(x_mm.size)]
    pixels = rng.normal(camera.pixels_from_table(points_mm), CLICK_ERROR_PX)
    write_table(path, ["u", "v", "x_mm", "y_mm", "z_mm"], np.c_[pixels, points_mm].round(2).tolist())
