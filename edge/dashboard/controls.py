"""What the Control page shows: the models, the limits, where a rollback leads, and the log of changes."""

import sqlite3
from pathlib import Path
from typing import Any

from platevision.core.errors import InputError
from platevision.edge.advice.model_adviser import NO_BUNDLE
from platevision.edge.advice.registry import earlier_model
from platevision.edge.advice.shelf import Shelved, shelved_models
from platevision.edge.history.changes import latest_changes
from platevision.edge.history.reading import Period
from platevision.edge.status.snapshot import Snapshot


def describe_controls(
    connection: sqlite3.Connection, data_folder: Path, period: Period, snapshot: Snapshot
) -> dict[str, Any]:
    """The answer to `/api/controls`. docs/dashboard.md lists the keys."""
    bundles = shelved_models(data_folder)
    return {
        "models": [folder for bundle in bundles for folder in bundle.folders],
        "bundles": bundles,
        "rollback": _rollback(connection, bundles, snapshot.learning != "off"),
        "limits": snapshot.limits,
        "changes": [each._asdict() | {"in_words": each.in_words} for each in latest_changes(connection, period)],
    }


def _rollback(connection: sqlite3.Connection, bundles: list[Shelved], is_learning: bool) -> dict[str, str | None]:
    try:
        to = earlier_model(connection, is_learning)
    except InputError as error:
        return {"to": None, "problem": str(error)}
    if to == NO_BUNDLE or any(bundle.sound and to in bundle.folders for bundle in bundles):
        return {"to": to, "problem": ""}
    return {"to": None, "problem": f"the earlier model, {to}, is gone or damaged"}
