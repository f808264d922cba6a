"""The log of changes to the mode and the model. It is also their state: the latest change holds, through restarts."""

import shutil
import sqlite3
import time
from pathlib import Path
from typing import Literal, NamedTuple

from platevision.core.errors import InputError
from platevision.files.atomic import atomic_path
from platevision.models.bundles import DATE_FILE, MANIFEST_FILE, REPORT_FILE
from platevision.models.plan_view.model import PlanViewModel

BUNDLES_FOLDER = "bundles"
LISTED_CHANGES = 100

ChangeKind = Literal["mode", "model", "rollback", "acknowledgement"]


class Change(NamedTuple):
    changed_at: float
    kind: ChangeKind
    value: str  # a mode, the id of the bundle that is now active (empty for none), or an alarm's name
    who: str


def log_change(connection: sqlite3.Connection, kind: ChangeKind, value: str, who: str) -> None:
    query = "INSERT INTO changes (changed_at, kind, value, who) VALUES (?, ?, ?, ?)"
    connection.execute(query, [time.time(), kind, value, who])


def changes_of(connection: sqlite3.Connection, *kinds: ChangeKind) -> list[Change]:
    query = (
        f"SELECT changed_at, kind, value, who FROM changes WHERE kind IN ({', '.join('?' * len(kinds))}) ORDER BY id"
    )
    return [Change(*row) for row in connection.execute(query, kinds)]


def latest_changes(connection: sqlite3.Connection, period: tuple[float, float]) -> list[Change]:
    """Newest first."""
    query = "SELECT changed_at, kind, value, who FROM changes WHERE changed_at >= ? AND changed_at < ? ORDER BY id DESC"
    return [Change(*row) for row in connection.execute(f"{query} LIMIT {LISTED_CHANGES}", period)]


def active_model(connection: sqlite3.Connection) -> str:
    """The id of the bundle that should be in use; empty for none."""
    return _model_stack(connection)[-1]


def active_bundle(connection: sqlite3.Connection, data_folder: Path) -> Path | None:
    bundle_id = active_model(connection)
    return data_folder / BUNDLES_FOLDER / bundle_id if bundle_id else None


def roll_back(connection: sqlite3.Connection, who: str) -> str:
    """Return to the model that was active before this one, which may be none."""
    stack = _model_stack(connection)
    if len(stack) == 1:
        raise InputError("there is no earlier model to go back to")
    log_change(connection, "rollback", stack[-2], who)
    return stack[-2]


def _model_stack(connection: sqlite3.Connection) -> list[str]:
    stack = [""]
    for change in changes_of(connection, "model", "rollback"):
        if change.kind == "rollback":
            stack = stack[:-1] or [""]
        elif change.value != stack[-1]:
            stack.append(change.value)
    return stack


def load_model(bundle: Path, trim_mm: float) -> PlanViewModel:
    model = PlanViewModel.load(bundle)
    if model.trim_mm != trim_mm:
        raise InputError(f"{bundle}: was trained for a side trim of {model.trim_mm:g} mm, but trim_mm is {trim_mm:g}")
    return model


def shelve(data_folder: Path, bundle: Path, trim_mm: float) -> PlanViewModel:
    """Check a bundle and keep a copy, so that training into the same folder again cannot spoil a rollback."""
    model = load_model(bundle, trim_mm)
    target = data_folder / BUNDLES_FOLDER / model.bundle_id
    try:
        return load_model(target, trim_mm)
    except InputError:
        with atomic_path(target) as draft:
            draft.mkdir()
            for path in [
                bundle / MANIFEST_FILE,
                *bundle.glob("*.onnx"),
                *bundle.glob(REPORT_FILE),
                *bundle.glob(DATE_FILE),
            ]:
                shutil.copyfile(path, draft / path.name)
    return load_model(target, trim_mm)
