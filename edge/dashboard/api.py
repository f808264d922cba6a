"""The JSON API, which is all that the pages use. docs/dashboard.md lists it."""

import sqlite3
import time
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Body, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi import Path as InAddress
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic_core import to_json

from platevision.core.errors import InputError
from platevision.core.messages import Mode
from platevision.edge.advice.registry import shelved_ids
from platevision.edge.dashboard import pieces
from platevision.edge.dashboard.access import Access
from platevision.edge.dashboard.backend import Backend
from platevision.edge.dashboard.config import DashboardConfig
from platevision.edge.dashboard.controls import describe_controls
from platevision.edge.dashboard.learning import describe_learning
from platevision.edge.dashboard.live import LiveView
from platevision.edge.history.database import BUNDLES_FOLDER
from platevision.edge.history.passage_files import PICTURE_SUFFIX
from platevision.edge.history.reading import Period
from platevision.edge.results.allowance_table import write_allowances
from platevision.edge.results.allowances import Allowances, allowances
from platevision.edge.results.columns import KEPT_PIECES, grade_names
from platevision.edge.results.saving import notes_on_all, prove_each
from platevision.edge.results.trends import trends
from platevision.web_guard import LOOPBACK_HOSTS, guarded_app

PARTIAL = f"Only the latest {KEPT_PIECES:,} pieces are taken in here. For older ones, run: platevision report"
TABLE_TYPES = {"csv": "text/csv", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}

Time = Annotated[float | None, Query(allow_inf_nan=False)]
Row = Annotated[int, InAddress(ge=0, lt=2**63)]
Name = Annotated[str, Query(max_length=200)]
Text = Annotated[str, Body(embed=True, max_length=200)]


async def _period(since: Time = None, until: Time = None) -> Period:
    period = -inf if since is None else since, inf if until is None else until
    if period[0] >= period[1]:
        raise InputError("The period must start before it ends.")
    return period


Within = Annotated[Period, Depends(_period)]


def dashboard_app(backend: Backend, access: Access, config: DashboardConfig) -> FastAPI:
    """The pages and the API, behind the web guard and the logins."""
    app = guarded_app([*LOOPBACK_HOSTS, config.address_name, *config.names])
    app.include_router(access.routes)
    for routes in (_live_routes(backend, access), _history_routes(backend), _control_routes(backend, access)):
        app.include_router(routes, prefix="/api", dependencies=[Depends(access.viewer)])
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("pages"), html=True))
    for kind in (InputError, RequestValidationError, sqlite3.Error):
        app.add_exception_handler(kind, _explain)
    return app


def _live_routes(backend: Backend, access: Access) -> APIRouter:
    routes, view, service = APIRouter(), LiveView(), backend.service

    @routes.get("/live")
    async def live(request: Request) -> Response:
        session = access.session(request)
        user = {"user": session and session.name, "view_only": bool(session and not session.may_change)}
        return _json(view.describe(await backend.ask(service.snapshot)) | user)

    @routes.get("/cameras/{camera}")
    async def picture(camera: str) -> Response:
        if camera not in (await backend.ask(service.snapshot)).cameras:
            raise HTTPException(404, f"There is no {camera} camera.")
        if not (preview := await backend.ask(service.preview, camera)):
            return Response(status_code=204)
        age_s, caption = time.monotonic() - preview.time_s, quote("\n".join(preview.caption))
        headers = {"Picture-Age-S": f"{age_s:.2f}", "Picture-Caption": caption}
        return Response(preview.jpeg, media_type="image/jpeg", headers=headers)

    return routes


def _history_routes(backend: Backend) -> APIRouter:
    routes, service, columns = APIRouter(), backend.service, backend.columns

    @routes.get("/pieces")
    async def search(period: Within, piece_id: Name = "", named: Name = "") -> Response:
        if named:
            return _json(await backend.query(lambda history: pieces.named(history, named)))
        return _json(await backend.query(lambda history: pieces.search(history, piece_id.strip(), period)))

    @routes.get("/pieces/{row}")
    async def piece(row: Row) -> Response:
        snapshot = await backend.ask(service.snapshot)
        if found := await backend.query(lambda history: pieces.describe_piece(history, row, snapshot)):
            return _json(found)
        raise HTTPException(404, "The history has no such piece.")

    async def kept_picture(row: int, suffix: str) -> Response:
        if found := await backend.query(lambda history: pieces.key_frame(history, row, service.data_folder, suffix)):
            return Response(found[0], media_type=found[1])
        raise HTTPException(404, "That frame is not kept.")

    @routes.get("/frames/{row}")
    async def frame(row: Row) -> Response:
        return await kept_picture(row, "")

    @routes.get("/plates/{row}")
    async def whole_plate(row: Row) -> Response:
        return await kept_picture(row, PICTURE_SUFFIX)

    @routes.get("/trends")
    async def trend(period: Within) -> Response:
        return overview(vars(await backend.query(lambda history: trends(history, columns.within(period), period))))

    @routes.get("/proof")
    async def proof(period: Within) -> Response:
        proofs = await backend.query(lambda _: prove_each(columns.within(period), service.hold_out_share > 0))
        others = {name: proofs.get(name) for name in ("sides", "together")}
        return overview(vars(proofs["ends"]) | others | {"notes_on_all": notes_on_all(proofs)})

    def advise(history: sqlite3.Connection, period: Period) -> Allowances:
        within = columns.within(period)
        return allowances(within, grade_names(history, within), service.allowance_risk, service.hold_out_share)

    @routes.get("/allowances")
    async def allowance(period: Within) -> Response:
        return overview(vars(await backend.query(lambda history: advise(history, period))))

    @routes.get("/allowances.{ending}")
    async def allowance_table(ending: Literal["csv", "xlsx"], period: Within) -> Response:
        name = f"allowances.{ending}"
        content = await backend.query(lambda history: _table_file(name, advise(history, period)))
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(content, media_type=TABLE_TYPES[ending], headers=headers)

    @routes.get("/learning")
    async def learning(period: Within) -> Response:
        state = await backend.ask(lambda: (service.snapshot(), service.knowledge()))
        return overview(
            vars(await backend.query(lambda history: describe_learning(history, columns.within(period), *state)))
        )

    def overview(result: dict[str, Any]) -> Response:
        backend.release_memory()
        return _json(result | {"limit": PARTIAL if columns.is_partial else ""})

    return routes


def _control_routes(backend: Backend, access: Access) -> APIRouter:
    routes, service, folder = APIRouter(), backend.service, backend.service.data_folder
    operator = Depends(access.operator)

    @routes.get("/controls")
    async def controls(period: Within) -> Response:
        snapshot = await backend.ask(service.snapshot)
        return _json(await backend.query(lambda history: describe_controls(history, folder, period, snapshot)))

    @routes.post("/mode", status_code=204)
    async def set_mode(mode: Annotated[Mode, Body(embed=True)], who: Annotated[str, operator]) -> None:
        await backend.ask(service.set_mode, mode, who)

    @routes.post("/model", status_code=204)
    async def activate(model: Text, who: Annotated[str, operator]) -> None:
        if model not in shelved_ids(folder):
            raise InputError(f"The data folder's {BUNDLES_FOLDER} has no model of that name.")
        await backend.run(service.activate_model(folder / BUNDLES_FOLDER / model, who))

    @routes.post("/rollback", status_code=204)
    async def roll_back(who: Annotated[str, operator], to: Text = "") -> None:
        await backend.run(service.roll_back_model(who, to or None))

    @routes.post("/release", status_code=204)
    async def release(who: Annotated[str, operator]) -> None:
        await backend.run(service.release_model(who))

    @routes.post("/acknowledge", status_code=204)
    async def acknowledge(alarm: Text, who: Annotated[str, operator]) -> None:
        await backend.ask(service.acknowledge_alarm, alarm, who)

    return routes


def _table_file(name: str, advice: Allowances) -> bytes:
    with TemporaryDirectory() as scratch:
        write_allowances(path := Path(scratch) / name, advice)
        return path.read_bytes()


def _json(content: Any) -> Response:
    """A JSON response, encoded by pydantic. FastAPI's slower encoder would hold the GIL while a slab request waits."""
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # FastAPI's own answer would repeat the input, password and all
        first = error.errors()[0]
        return JSONResponse({"detail": f"{first['loc'][-1]}: {first['msg']}"}, 400)
    if isinstance(error, sqlite3.Error):
        return JSONResponse({"detail": f"The history cannot be used: {error}"}, 503)
    return JSONResponse({"detail": str(error)}, 400)
