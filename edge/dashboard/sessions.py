"""Who is logged in. A restart ends the sessions that may change things, and keeps those of displays."""

import asyncio
import hashlib
import logging
import secrets
import time
from pathlib import Path
from typing import NamedTuple

from fastapi import HTTPException
from pydantic import TypeAdapter, ValidationError

from platevision.core.errors import InputError
from platevision.edge.dashboard.logins import NOBODY, Logins, write_private
from platevision.edge.links.guards import RateLimit

DISPLAYS_FILE = "displays.json"
SESSION_S = 12 * 3600  # for logins that may change things; a wall display's view-only one lasts
MOST_SESSIONS = 200
MOST_PEERS = 1000
ATTEMPTS_AT_ONCE, ATTEMPTS_PER_S = 10, 0.1  # from one address
ALL_ATTEMPTS_AT_ONCE, ALL_ATTEMPTS_PER_S = 20, 0.5  # each costs a fifth of a second of a core that cameras need
NO_LOGINS = "No login is set up. On the service's computer, run: platevision login set CONFIG NAME"

log = logging.getLogger(__name__)


class Session(NamedTuple):
    """One browser that is logged in. DISPLAYS_FILE keeps the view-only ones as JSON lists."""

    name: str
    salt: str  # of its login, which gets a new one with each change
    may_change: bool
    opened_s: float


_FILE = TypeAdapter(dict[str, Session])


class Sessions:
    """The open sessions, and the limits on login attempts. Only a token's hash is kept, which logs nobody in."""

    def __init__(self, data_folder: Path) -> None:
        self.logins, self._path = Logins(data_folder), data_folder / DISPLAYS_FILE
        self._sessions: dict[str, Session] = {}
        try:
            self._sessions = _FILE.validate_json(self._path.read_bytes()) if self._path.exists() else {}
        except (OSError, ValidationError):
            log.warning("%s cannot be read, so displays must log in again", self._path)
        self._stored = self._displays()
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
        self._sessions[_hashed(token)] = Session(name, login.salt, login.may_change, time.monotonic())
        if len(self._sessions) > MOST_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        self._store()
        return token

    def find(self, token: str) -> Session | None:
        """The token's session. It ends as soon as its login is changed or removed."""
        if not (session := self._sessions.get(key := _hashed(token))):
            return None
        login = self.logins.read().get(session.name, NOBODY)
        has_run_out = session.may_change and time.monotonic() - session.opened_s > SESSION_S
        if has_run_out or (login.salt, login.may_change) != (session.salt, session.may_change):
            self.close(token)
            return None
        self._sessions[key] = self._sessions.pop(key)  # at the back, so that the one unused for longest makes room
        return session

    def close(self, token: str) -> None:
        self._sessions.pop(_hashed(token), None)
        self._store()

    def _displays(self) -> dict[str, Session]:
        return {key: session for key, session in self._sessions.items() if not session.may_change}

    def _store(self) -> None:
        if (displays := self._displays()) != self._stored:
            try:
                write_private(self._path, _FILE.dump_json(displays))
                self._stored = displays
            except (InputError, OSError) as error:  # a full disk must not keep anyone from seeing its alarm
                log.warning("a restart will undo this login or logout of a display: %s", error)

    def _count_attempt(self, peer: str) -> None:
        limit = self._attempts.setdefault(peer, RateLimit(ATTEMPTS_PER_S, ATTEMPTS_AT_ONCE))
        if len(self._attempts) > MOST_PEERS:
            del self._attempts[next(iter(self._attempts))]
        if not (limit.allows() and self._all_attempts.allows()):
            wait_s = f"{1 / ATTEMPTS_PER_S:.0f}"
            raise HTTPException(429, f"Too many attempts. Wait {wait_s} seconds.", {"Retry-After": wait_s})


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
