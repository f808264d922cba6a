"""The registry of plan-view models: a copy of each in the data folder, and which of them is active.

The history's log of changes is its state, so the latest choice holds through restarts.
"""

import shutil
import sqlite3
from pathlib import Path

from platevision.core.errors import InputError
from platevision.edge.advice.model_adviser import NO_BUNDLE
from platevision.edge.history.changes import MODEL_CHANGES, changes_of, log_change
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


def earlier_model(connection: sqlite3.Connection, learning: bool) -> str:
    """The name of the model that was active before this one. Raises InputError if a rollback would leave none."""
    stack = _model_stack(connection)
    if len(stack) == 1 or not (stack[-2] or learning):
        raise InputError("there is no earlier model to go back to; to stop advice, switch to shadow mode")
    return stack[-2] or NO_BUNDLE


def require_sound(data_folder: Path, name: str) -> None:
    """Refuse to go back to a model whose bundle is gone or damaged."""
    if name != NO_BUNDLE:
        try:
            load_shelved(data_folder, Path(name).name)
        except InputError as error:
            raise InputError(f"model {name} cannot be gone back to, so nothing has changed: {error}") from error


def roll_back(connection: sqlite3.Connection, who: str, to: str, learning: bool) -> None:
    """Return to the model `to`, if it is still the earlier one. So two people who both ask go back one step."""
    if to == (active_model(connection) or NO_BUNDLE):
        raise InputError(f"model {to} is active already, so nothing has changed")
    if to != (earlier := earlier_model(connection, learning)):
        raise InputError(f"a rollback now leads to model {earlier}, not to {to}, so nothing has changed")
    log_change(connection, "rollback", "" if to == NO_BUNDLE else to, who)


def is_pinned(connection: sqlite3.Connection) -> bool:
    """Whether a person has activated a model or rolled one back, and nobody has released it since."""
    latest = changes_of(connection, *MODEL_CHANGES)[-1:]
    return any(change.kind == "rollback" or (change.kind == "model" and change.value) for change in latest)


def release(connection: sqlite3.Connection, who: str) -> str:
    """Let the service replace the active model with a better one again. Returns that model's id."""
    if not is_pinned(connection):
        raise InputError("no model is pinned")
    log_change(connection, "release", bundle_id := active_model(connection), who)
    return bundle_id


def _model_stack(connection: sqlite3.Connection) -> list[str]:
    stack = [""]
    for change in changes_of(connection, *MODEL_CHANGES):
        if change.kind == "rollback":
            stack = stack[:-1] or [""]
        elif change.value != stack[-1]:
            stack.append(change.value)
    return stack


def load_shelved(data_folder: Path, bundle_id: str) -> PlanViewModel:
    """Load the data folder's copy of a bundle."""
    return PlanViewModel.load(data_folder / BUNDLES_FOLDER / bundle_id)


def require_ready(model: PlanViewModel, bundle: Path) -> PlanViewModel:
    """Refuse a model whose own scores say that it is not ready."""
    if not model.readiness.ready:
        raise InputError(f"{bundle}: {model.readiness.headline} {model.readiness.next_step}")
    return model


def shelve(data_folder: Path, bundle: Path) -> PlanViewModel:
    """Check a bundle and keep a copy, so that training into the same folder again cannot spoil a rollback."""
    model = require_ready(PlanViewModel.load(bundle), bundle)
    target = data_folder / BUNDLES_FOLDER / model.bundle_id
    try:
        return PlanViewModel.load(target)
    except InputError:
        with atomic_path(target) as draft:
            draft.mkdir()
            patterns = MANIFEST_FILE, "*.onnx", "*.npz", REPORT_FILE, DATE_FILE
            for path in (path for pattern in patterns for path in bundle.glob(pattern)):
                shutil.copyfile(path, draft / path.name)
    return PlanViewModel.load(target)
