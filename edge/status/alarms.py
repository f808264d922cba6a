"""What is wrong, what to do about it, and the NAMUR NE 107 state that sums it up."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace

from platevision.core.errors import InputError
from platevision.core.messages import HealthState

GRAVEST_FIRST: tuple[HealthState, ...] = ("failure", "check_function", "off_spec", "maintenance_required")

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


class Alarms:
    """The active alarms. One stands for as long as its cause does. Acknowledging it only says that someone knows."""

    def __init__(self) -> None:
        self.active: list[Alarm] = []  # the gravest first

    @property
    def state(self) -> HealthState:
        return self.active[0].state if self.active else "normal"

    def update(self, present: Iterable[Alarm], now_at: float) -> None:
        """Make `present` the active alarms, keeping the start and acknowledgement of those that stood already."""
        standing = {(alarm.name, alarm.state, alarm.subject): alarm for alarm in self.active}
        self.active = []
        for alarm in sorted(present, key=lambda alarm: GRAVEST_FIRST.index(alarm.state)):
            if known := standing.pop((alarm.name, alarm.state, alarm.subject), None):
                self.active.append(replace(alarm, since_at=known.since_at, acknowledged_by=known.acknowledged_by))
            else:
                level = logging.ERROR if alarm.state == "failure" else logging.WARNING
                log.log(level, "alarm %s: %s. %s", alarm.name, alarm.problem, alarm.advice)
                self.active.append(replace(alarm, since_at=now_at))
        for name in sorted({name for name, *_ in standing} - {alarm.name for alarm in self.active}):
            log.info("alarm %s has cleared", name)

    def acknowledge(self, name: str, who: str) -> Alarm | None:
        """Returns the alarm, unless someone had acknowledged it already."""
        if not (named := next((alarm for alarm in self.active if alarm.name == name), None)):
            raise InputError(f"no alarm named {name} is active")
        if named.acknowledged_by:
            return None
        self.active = [replace(alarm, acknowledged_by=who) if alarm is named else alarm for alarm in self.active]
        return named
