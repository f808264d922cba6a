"""The server behind the page: it reads and fits as the user types, and saves when asked."""

import socket
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from platevision.calibration.picker.job import PickingJob, SaveResult
from platevision.calibration.picker.points import Point
from platevision.calibration.reports.table_report import table_figures
from platevision.calibration.table.grid import grid_lines
from platevision.calibration.table.result import TableFit
from platevision.calibration.table.survey import MAX_POINTS, FrameDirection
from platevision.core.errors import InputError, errors_at
from platevision.files.images import viewable
from platevision.web_guard import guarded_app

USUAL_PORTS = range(20_000, 30_000)  # below those that the system hands out by itself


class Entries(BaseModel):
    """What the page sends. The last two fields are those of `PickingJob.save`."""

    job: str
    points: Annotated[list[Point], Field(max_length=MAX_POINTS)]
    base: list[str] = []
    downstream: FrameDirection | None = None


def picker_app(job: PickingJob) -> FastAPI:
    """Build the web application: the page, its frame, and the routes that fit and save."""
    app = guarded_app()
    picture = cv2.imencode(".png", viewable(job.frame))[1].tobytes()
    saving = threading.Lock()

    def require_this_job(entries: Entries) -> None:
        if entries.job != job.name:
            raise InputError("The tool has been started again with another frame or file. Reload this page.")

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    def refuse(_: Request, error: Exception) -> Response:
        return JSONResponse({"problem": str(error)}, 409)

    @app.get("/frame.png")
    def frame() -> Response:
        return Response(picture, media_type="image/png")

    @app.get("/start")
    def start() -> dict[str, Any]:
        points = job.stored_points()
        return {
            "job": job.name,
            "frame": job.frame_id,
            "frame_name": job.frame_name,
            "file": str(job.points_path.resolve()),
            "calibrates": job.output is not None,
            "points": points,
            "base": [point.digest for point in points],
        }

    @app.post("/fit")
    def fit(entries: Entries) -> dict[str, Any]:
        require_this_job(entries)
        rows = [{"read": point.tidied(), "unclear": point.unclear} for point in entries.points]
        try:
            return {"rows": rows, **_fit_json(*job.solve(entries.points))}
        except InputError as error:
            return {"rows": rows, "problem": str(error)}

    @app.post("/save")
    def save(entries: Entries) -> SaveResult:
        require_this_job(entries)
        with saving:
            return job.save(entries.points, entries.base, entries.downstream)

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def usual_port(points_path: Path) -> int:
    """The same port whenever this file is opened, so that a page which outlives the tool finds it again."""
    return USUAL_PORTS[zlib.crc32(bytes(points_path.resolve())) % len(USUAL_PORTS)]


def serve(job: PickingJob, port: int, announce: Callable[[str], None]) -> None:
    """Serve on loopback until interrupted. Port 0 takes any free one."""
    config = uvicorn.Config(picker_app(job), log_level="warning", lifespan="off")
    with errors_at(f"cannot listen on port {port}; if `pick` is not running already, give another --port", OSError):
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
        "arrow": fit.downstream_arrow_px.tolist(),
        "downstream": fit.downstream,
        "figures": [figure._asdict() for figure in table_figures(fit)],
        "pose": f"{fit.pose_summary} The grid is {step_mm:g} mm.",
        "notes": fit.blunders + fit.notes,
    }
