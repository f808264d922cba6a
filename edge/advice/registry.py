"""The registry of plan-view models: a copy of each in the data folder, and which of them is active.

The history's log of changes is its state, so the latest choice holds through restarts.
"""

import shutil
import sqlite3
from pathlib import Path

from platevision.core.errors import InputError
from platevision.edge.history.changes import changes_of, log_change
from platevision.edge.history.database import BUNDLES_FOLDER
from platevision.files.atomic import atomic_path
from platevision.models.bundles import DATE_FILE, MANIFEST_FILE, REPORT_FILE
from platevision.models.plan_view.model import PlanViewModel


def shelved_ids(data_folder: Path) -> list[str]:
    """The names of the bundles in the data folder, newest first."""
    manifests = (data_folder / BUNDLES_FOLDER).glob(f"[!.]*/{MANIFEST_FILE}")
    return [path.parent.name for path in sorted(manifests, key=lambda path: -path.stat().st_mtime)]


def active_model(connection: sqlite3.Connection) -> str:
    """The id of the bundle that should be in use; empty for none."""
    return _model_stack(connection)[-1]


def active_bundle(connection: sqlite3.Connection, data_folder: Path) -> Path | None:
    """The folder of the bundle that should be in use."""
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
    """Load a bundle, unless it was trained for another side trim."""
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
            patterns = MANIFEST_FILE, "*.onnx", REPORT_FILE, DATE_FILE
            for path in (path for pattern in patterns for path in bundle.glob(pattern)):
                shutil.copyfile(path, draft / path.name)
    return load_model(target, trim_mm)
