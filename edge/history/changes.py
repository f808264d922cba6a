"""The log of changes to the mode and the model. It is also their state: the latest change holds, through restarts."""

import sqlite3
import time
from typing import Literal, NamedTuple

LISTED_CHANGES = 100

ChangeKind = Literal["mode", "model", "rollback", "promotion", "release", "acknowledgement"]
MODEL_CHANGES: tuple[ChangeKind, ...] = ("model", "rollback", "promotion", "release")  # `model` is an activation


class Change(NamedTuple):
    """One line of the log."""

    changed_at: float
    kind: ChangeKind
    value: str  # a mode, the id of the bundle that is now active (empty for none), or `NAME: problem` of an alarm
    who: str

    @property
    def in_words(self) -> str:
        """What was done, for people."""
        model = f"model {self.value}" if self.value else "no bundle"
        name, _, problem = self.value.partition(": ")
        return {
            "mode": f"Set the mode to {self.value.replace('_', ' ')}",
            "model": f"Activated {model}" if self.value else "Chose to run with no bundle",
            "rollback": f"Rolled back to {model}",
            "promotion": f"Promoted {model}",
            "release": f"Released {model if self.value else 'the choice of no bundle'}",
            "acknowledgement": f"Acknowledged the alarm: {problem or name.replace('_', ' ')}",
        }[self.kind]


def log_change(connection: sqlite3.Connection, kind: ChangeKind, value: str, who: str) -> None:
    """Add a line to the log, dated now."""
    query = "INSERT INTO changes (changed_at, kind, value, who) VALUES (?, ?, ?, ?)"
    connection.execute(query, [time.time(), kind, value, who])


def changes_of(connection: sqlite3.Connection, *kinds: ChangeKind) -> list[Change]:
    """All changes of these kinds, oldest first."""
    marks = ", ".join("?" * len(kinds))
    query = f"SELECT changed_at, kind, value, who FROM changes WHERE kind IN ({marks}) ORDER BY id"
    return [Change(*row) for row in connection.execute(query, kinds)]


def latest_changes(connection: sqlite3.Connection, period: tuple[float, float]) -> list[Change]:
    """The period's latest changes, newest first."""
    query = "SELECT changed_at, kind, value, who FROM changes WHERE changed_at >= ? AND changed_at < ? ORDER BY id DESC"
    return [Change(*row) for row in connection.execute(f"{query} LIMIT {LISTED_CHANGES}", period)]
