"""Who is logged in. A restart logs everyone out."""

import asyncio
import logging
import secrets
import time
from dataclasses import dataclass

from fastapi import HTTPException

from platevision.edge.dashboard.logins import NOBODY, Login, Logins
from platevision.edge.links.guards import RateLimit

SESSION_S = 12 * 3600  # for logins that may change things; a wall display's view-only one lasts
MOST_SESSIONS = 200
MOST_PEERS = 1000
ATTEMPTS_AT_ONCE, ATTEMPTS_PER_S = 10, 0.1  # from one address
ALL_ATTEMPTS_AT_ONCE, ALL_ATTEMPTS_PER_S = 20, 0.5  # each costs a fifth of a second of a core that cameras need
NO_LOGINS = "No login is set up. On the service's computer, run: platevision login set CONFIG NAME"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    name: str
    login: Login
    opened_s: float


class Sessions:
    """The open sessions by their tokens, and the limits on login attempts."""

    def __init__(self, logins: Logins) -> None:
        self.logins = logins
        self._sessions: dict[str, Session] = {}
        self._attempts: dict[str, RateLimit] = {}
        self._all_attempts = RateLimit(ALL_ATTEMPTS_PER_S, ALL_ATTEMPTS_AT_ONCE)
        self._hashing = asyncio.Lock()

    async def open(self, name: str, password: str, peer: str) -> str:
        """Log someone in, and return the new session's token."""
        if not (logins := self.logins.read()):
            raise HTTPException(401, NO_LOGINS)
        self._count_attempt(peer)
        login = logins.get(name, NOBODY)
        async with self._hashing:
            accepted = await asyncio.to_thread(login.accepts, password)
        if not accepted:
            log.warning("dashboard: a login from %s was refused", peer)  # the name may be a mistyped password
            raise HTTPException(401, "The name or the password is wrong.")
        log.info("dashboard: %s logged in from %s", name, peer)
        token = secrets.token_urlsafe(32)
        self._sessions[token] = Session(name, login, time.monotonic())
        if len(self._sessions) > MOST_SESSIONS:
            self.close(next(iter(self._sessions)))
        return token

    def find(self, token: str) -> Session | None:
        """The token's session. It ends as soon as its login is changed or removed."""
        if session := self._sessions.pop(token, None):
            expired = session.login.may_change and time.monotonic() - session.opened_s > SESSION_S
            if not expired and self.logins.read().get(session.name) == session.login:
                self._sessions[token] = session  # at the back, so that the one unused for longest makes room
        return self._sessions.get(token)

    def close(self, token: str) -> None:
        self._sessions.pop(token, None)

    def _count_attempt(self, peer: str) -> None:
        limit = self._attempts.setdefault(peer, RateLimit(ATTEMPTS_PER_S, ATTEMPTS_AT_ONCE))
        if len(self._attempts) > MOST_PEERS:
            del self._attempts[next(iter(self._attempts))]
        if not (limit.allows() and self._all_attempts.allows()):
            wait_s = f"{1 / ATTEMPTS_PER_S:.0f}"
            raise HTTPException(429, f"Too many attempts. Wait {wait_s} seconds.", {"Retry-After": wait_s})
