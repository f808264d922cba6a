"""The controller at a start. Its memory is a short cut: whatever that holds can be learned again from the history."""

import logging
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from platevision.core.errors import InputError, errors_at
from platevision.core.profiles import PassLimits
from platevision.edge.advice import registry
from platevision.edge.advice.model_adviser import NO_BUNDLE, calibration_names
from platevision.edge.history import reading
from platevision.edge.history.store import History
from platevision.edge.replay.run import Replay
from platevision.models.plan_view.controller import MEMORY_FILE, Controller
from platevision.models.plan_view.model import PlanViewModel

# A stored memory may be this many pieces behind the history. `Line.restore` teaches it the latest pieces again.
MOST_MISSED_PIECES = reading.FEEDBACK_CANDIDATES // 2

log = logging.getLogger(__name__)


def open_controller(
    history: History,
    folder: Path,
    limits: PassLimits,
    model: PlanViewModel | None,
    before_long_work: Callable[[], None],
) -> Controller:
    """The controller of the data folder `folder`. `model` is the active one.

    A memory that is damaged, or does not fit the history, is put aside, and the history is replayed in its place.
    """
    connection, path = history.connection, folder / MEMORY_FILE
    for half_written in folder.glob(f".{MEMORY_FILE}.*"):
        shutil.rmtree(half_written, ignore_errors=True)
    try:
        controller = Controller(limits, folder)
        if _fits(controller, connection):
            return controller
        problem = f"{path}: is out of date, or belongs to another history"
    except InputError as error:
        problem = str(error)
    if path.exists():
        log.warning("%s. It is kept as %s.unused", problem, path.name)
        with errors_at(path, OSError):
            path.replace(path.with_name(f"{path.name}.unused"))
    log.info("learning again from the history")
    before_long_work()
    controller, shelf = Controller(limits, folder), lru_cache(2)(partial(_if_sound, folder))
    try:
        records = reading.pieces_learned_before(connection, history.next_id("pieces"))
        Replay(folder, limits, model, {}, shelf).teach(controller, records)
    except sqlite3.Error as error:  # an old record that is damaged must not keep the service from measuring
        log.warning("the history could not be learned from to its end: %s", error)
    return controller


def _fits(controller: Controller, connection: sqlite3.Connection) -> bool:
    """Whether the stored memory belongs to this history and is recent.

    Its newest piece must be among the history's latest, and the model, the calibrations and the meaning of the addition
    must not have changed since that piece.
    """
    pieces, latest = controller.memory().pieces, reading.feedback_before(connection)[-MOST_MISSED_PIECES:]
    if not pieces:
        return not latest
    key, newest = max(pieces.items(), key=lambda item: item[1].first)
    seen = {(str(each.id), each.piece_id, last.bite_s) for each in latest if (last := each.first_view())}
    basis, addition = set(controller.basis.split()), controller.posterior.conventions.addition
    return (key, newest.piece.piece_id, newest.first) in seen and all(
        {setup.model, *calibration_names(setup.context.calibrations.items())} - {NO_BUNDLE} == basis
        and setup.addition == addition
        for setup in reading.advised_since(connection, newest.first)
    )


def _if_sound(folder: Path, bundle_id: str) -> PlanViewModel | None:
    with suppress(InputError):  # if it is the active one, that has an alarm of its own
        return registry.load_shelved(folder, bundle_id)
    return None
