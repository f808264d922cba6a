"""What is wrong, what to do about it, and the NAMUR NE 107 state that sums it up."""

import logging
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from platevision.core.errors import InputError
from platevision.core.messages import HealthState
from platevision.core.records.setups import Moment
from platevision.edge.history.reading import read_fact
from platevision.edge.history.store import History

GRAVEST_FIRST: tuple[HealthState, ...] = ("failure", "check_function", "off_spec", "maintenance_required")
SETTLING_S = 60.0  # once the cameras have started, a cause that has lasted through a restart shows within this time

_Key = tuple[str, HealthState, str]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Alarm:
    """One thing that is wrong. Its name stays the same for as long as its cause does."""

    name: str
    state: HealthState
    problem: str
    advice: str
    since_at: float = 0.0
    acknowledged_by: str = ""
    subject: str = ""  # the piece that it is about, if any. For another piece it is raised anew.

    @property
    def key(self) -> _Key:
        """What makes it the same alarm as before."""
        return self.name, self.state, self.subject


class _Stored(NamedTuple):
    """What the history keeps of a standing alarm, as a JSON list."""

    key: _Key
    since_at: float
    acknowledged_by: str


_STORED_JSON = TypeAdapter(list[_Stored])


class Alarms:
    """The active alarms. One stands for as long as its cause does. Acknowledging it only says that someone knows.

    Starts and acknowledgements are kept in the history, so an alarm whose cause outlasts a restart stays the same one.
    """

    def __init__(self, history: History) -> None:
        self.active: list[Alarm] = []  # the gravest first
        self._history = history
        self._stored: list[_Stored] = []
        with suppress(ValidationError):  # then the alarms are raised anew
            self._stored = _STORED_JSON.validate_json(read_fact(history.connection, "alarms") or "[]")
        self._before_restart = {each.key: each for each in self._stored}  # those that have not yet shown again
        self._started_s: float | None = None

    @property
    def state(self) -> HealthState:
        return self.active[0].state if self.active else "normal"

    @property
    def names_before_restart(self) -> list[str]:
        return [name for name, *_ in self._before_restart]

    def update(self, present: Iterable[Alarm], now: Moment, is_starting: bool = False) -> None:
        """Make `present` the active alarms, keeping the start and acknowledgement of those that stood already."""
        if is_starting or self._started_s is None:
            self._started_s = now.steady_s
        elif now.steady_s - self._started_s > SETTLING_S:
            self._before_restart.clear()
        standing, self.active = {alarm.key: alarm for alarm in self.active}, []
        for alarm in sorted(present, key=lambda alarm: GRAVEST_FIRST.index(alarm.state)):
            if alarm.key not in standing:
                level = logging.ERROR if alarm.state == "failure" else logging.WARNING
                log.log(level, "alarm %s: %s. %s", alarm.name, alarm.problem, alarm.advice)
            if known := standing.pop(alarm.key, None) or self._before_restart.pop(alarm.key, None):
                self.active.append(replace(alarm, since_at=known.since_at, acknowledged_by=known.acknowledged_by))
            else:
                self.active.append(replace(alarm, since_at=now.wall_s))
        for name in sorted({name for name, *_ in standing} - {alarm.name for alarm in self.active}):
            log.info("alarm %s has cleared", name)
        self._store()

    def acknowledge(self, name: str, who: str) -> Alarm | None:
        """Returns the alarm, unless someone had acknowledged it already."""
        if not (named := next((alarm for alarm in self.active if alarm.name == name), None)):
            raise InputError(f"no alarm named {name} is active")
        if named.acknowledged_by:
            return None
        self.active = [replace(alarm, acknowledged_by=who) if alarm is named else alarm for alarm in self.active]
        self._store()
        return named

    def _store(self) -> None:
        known = [_Stored(each.key, each.since_at, each.acknowledged_by) for each in self.active]
        known += self._before_restart.values()
        if known != self._stored:
            with suppress(sqlite3.Error):  # the alarm may be that the disk is full; the next update tries again
                self._history.save_facts(alarms=_STORED_JSON.dump_json(known).decode())
                self._stored = known
