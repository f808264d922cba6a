"""Logging in and out, and what each request needs."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field

from platevision.edge.dashboard.config import DashboardConfig
from platevision.edge.dashboard.logins import LONGEST_PASSWORD
from platevision.edge.dashboard.sessions import NO_LOGINS, Session, Sessions

DISPLAY_COOKIE_S = 400 * 86_400  # the longest that browsers allow; the pages renew it


class Credentials(BaseModel):
    name: Annotated[str, Field(max_length=LONGEST_PASSWORD)]
    password: Annotated[str, Field(max_length=LONGEST_PASSWORD)]


class Access:
    """The routes for logging in and out, and the dependencies `viewer` and `operator` for all other routes."""

    def __init__(self, sessions: Sessions, config: DashboardConfig, port: int) -> None:
        self._sessions, self._config = sessions, config
        self._cookie = f"platevision_{port}"  # browsers share a host's cookies between its ports
        self.routes = APIRouter(prefix="/api/session")
        self.routes.get("")(self._describe)
        self.routes.post("", status_code=204)(self._log_in)
        self.routes.delete("", status_code=204)(self._log_out)

    async def viewer(self, request: Request) -> None:
        """Ask for a login if other machines can reach the dashboard."""
        if self._config.is_shared:
            self._require_session(request, "Log in to view this page.")

    async def operator(self, request: Request) -> str:
        """Who is making a change, as the log will name them."""
        session = self._require_session(request, "Log in to make this change.")
        if not session.may_change:
            raise HTTPException(403, f"{session.name} may view, but not make changes.")
        return f"{session.name} (dashboard)"

    def session(self, request: Request) -> Session | None:
        """The session that the request's cookie names, if it still stands."""
        return self._sessions.find(request.cookies.get(self._cookie, ""))

    def _require_session(self, request: Request, otherwise: str) -> Session:
        if session := self.session(request):
            return session
        raise HTTPException(401, otherwise if self._sessions.logins.read() else NO_LOGINS)

    def _set_cookie(self, response: Response, token: str) -> None:
        """A display's cookie outlasts a restart of its browser."""
        if session := self._sessions.find(token):
            age_s, is_secure = None if session.may_change else DISPLAY_COOKIE_S, bool(self._config.tls)
            response.set_cookie(self._cookie, token, age_s, httponly=True, samesite="strict", secure=is_secure)

    async def _describe(self, request: Request, response: Response) -> dict[str, Any]:
        session = self.session(request)
        self._set_cookie(response, request.cookies.get(self._cookie, ""))
        return {
            "name": session.name if session else None,
            "may_change": bool(session and session.may_change),
            "problem": "" if self._sessions.logins.read() else NO_LOGINS,
        }

    async def _log_in(self, credentials: Credentials, request: Request, response: Response) -> None:
        peer = request.client.host if request.client else ""
        token = await self._sessions.open(credentials.name, credentials.password, peer)
        self._set_cookie(response, token)

    async def _log_out(self, request: Request, response: Response) -> None:
        self._sessions.close(request.cookies.get(self._cookie, ""))
        response.delete_cookie(self._cookie)
