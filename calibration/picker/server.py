"""The server behind the page: it fits as the user types, and saves when asked."""

import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import uvicorn
from fastapi import Body, FastAPI, Response
from fastapi.staticfiles import StaticFiles

from platevision.calibration.lens.model import Lens
from platevision.calibration.outputs import save_calibration
from platevision.calibration.picker.points_file import Point, survey_of, write_points
from platevision.calibration.readout import Readout
from platevision.calibration.reports.table_report import table_figures
from platevision.calibration.table.fit import fit_table
from platevision.calibration.table.grid import grid_lines
from platevision.calibration.table.layout import MIN_POINTS
from platevision.calibration.table.result import TableFit
from platevision.calibration.table.survey import MAX_POINTS
from platevision.core.arrays import Array
from platevision.core.errors import InputError, errors_at
from platevision.files.images import viewable
from platevision.web_guard import guarded_app

Points = Annotated[list[Point], Body(max_length=MAX_POINTS)]


@dataclass
class PickerState:
    """What the page works on: the frame, the points as last saved, and the options of `calibrate pick`."""

    frame: Array
    frame_name: str
    points: list[Point]
    points_path: Path
    output: Path | None  # None when only points are wanted, as for a check
    lens: Lens | None = None
    camera_height_mm: float | None = None
    readout: Readout = field(default_factory=dict)

    def solve(self, points: list[Point]) -> tuple[TableFit, list[int]]:
        """Fit a camera to the complete points. Also returns their indices in `points`."""
        survey, complete = survey_of(points, self.points_path.name)
        if len(survey) < MIN_POINTS:
            raise InputError(f"The grid appears once {MIN_POINTS} points have been clicked and given x, y and z.")
        size = self.frame.shape[1], self.frame.shape[0]
        return fit_table(survey, size, self.lens, self.camera_height_mm), complete

    def save(self, points: list[Point]) -> tuple[str, bool]:
        """Write the points, and the calibration if they give one. Returns a message, and whether all went well."""
        if not points:
            return "There are no points to save.", False
        write_points(self.points_path, points)
        self.points = points
        saved = f"Saved {len(points)} points to {self.points_path}."
        if self.output is None:
            return saved, True
        try:
            return f"{saved} {save_calibration(self.solve(points)[0], self.output, self.frame, self.readout)}", True
        except InputError as error:
            return f"{saved} No calibration was written. {error}", False


def picker_app(state: PickerState) -> FastAPI:
    """Build the web application: the page, its frame, and the routes that fit and save."""
    app = guarded_app()
    picture = cv2.imencode(".png", viewable(state.frame))[1].tobytes()
    saving = threading.Lock()

    @app.get("/frame.png")
    def frame() -> Response:
        return Response(picture, media_type="image/png")

    @app.get("/points")
    def start() -> dict[str, Any]:
        return {"frame": state.frame_name, "points": state.points}

    @app.post("/fit")
    def fit(points: Points) -> dict[str, Any]:
        try:
            return _fit_json(*state.solve(points))
        except InputError as error:
            return {"problem": str(error)}

    @app.post("/save")
    def save(points: Points) -> dict[str, Any]:
        try:
            with saving:
                message, complete = state.save(points)
        except (InputError, OSError) as error:
            return {"message": f"Not saved: {error}", "complete": False, "kept": False}
        return {"message": message, "complete": complete, "kept": True}

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def serve(state: PickerState, port: int, announce: Callable[[str], None]) -> None:
    """Serve on loopback until interrupted. Port 0 takes any free one."""
    config = uvicorn.Config(picker_app(state), log_level="warning", lifespan="off")
    with errors_at(f"--port {port}: cannot listen there", OSError):
        listener = socket.create_server(("127.0.0.1", port))
    with listener:
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def _fit_json(fit: TableFit, complete: list[int]) -> dict[str, Any]:
    lines, step_mm = grid_lines(fit)
    errors = zip(complete, np.hypot(*fit.errors_mm.T).tolist(), fit.used.tolist(), strict=True)
    return {
        "residuals": {index: {"mm": error_mm, "used": used} for index, error_mm, used in errors},
        "grid": [
            {"label": line.label, "at": line.label_px.tolist(), "pixels": line.pixels.round(1).tolist()}
            for line in lines
        ],
        "figures": [{"label": figure.label, "value": figure.value} for figure in table_figures(fit)],
        "pose": f"{fit.pose_summary} The grid is {step_mm:g} mm.",
        "notes": fit.blunders + fit.notes,
    }
