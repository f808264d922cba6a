"""The mode and the active model, and the logged ways to change them while the service runs."""

import asyncio
import logging
import sqlite3
from pathlib import Path
from typing import cast, get_args

from platevision.core.errors import InputError
from platevision.core.messages import Mode
from platevision.edge.history import changes
from platevision.edge.history.store import History
from platevision.edge.service.config import ServiceConfig
from platevision.models.plan_view.model import PlanViewModel

BY_CONFIGURATION = "configuration file"
MODES: tuple[Mode, ...] = get_args(Mode)  # the most cautious first

log = logging.getLogger(__name__)


class Controls:
    """The configuration file counts when it has been edited. Otherwise a restart keeps what an operator chose."""

    def __init__(self, config: ServiceConfig, history: History, simulated_mill: bool) -> None:
        self.limits = config.load_limits(config.mode)
        self.model: PlanViewModel | None = None
        self.model_problem = ""
        self._config, self._simulated_mill = config, simulated_mill
        self._connection = history.connection
        self._handled_changes = -1
        self._turn = asyncio.Lock()
        self._take_configured_model()
        self.mode = self._starting_mode()

    @property
    def usable_model(self) -> PlanViewModel | None:
        return None if self.model is None or (self.model.simulated and not self._simulated_mill) else self.model

    def set_mode(self, mode: Mode, who: str) -> None:
        if mode not in MODES:
            raise InputError(f"{mode} is not a mode; choose from {', '.join(MODES)}")
        self._config.check_mode(mode, self.limits)
        try:
            changes.log_change(self._connection, "mode", mode, who)
        except sqlite3.Error as error:
            self.mode = min(mode, self.mode, key=MODES.index)  # a step towards caution never waits for a disk
            raise InputError(
                f"the change cannot be stored ({error}); until a restart the mode is {self.mode}"
            ) from error
        self.mode = mode
        log.info("mode %s, set by %s", mode, who)

    async def activate(self, bundle: Path, who: str) -> None:
        model = await asyncio.to_thread(changes.shelve, self._config.data_folder, bundle, self._config.trim_mm)
        changes.log_change(self._connection, "model", model.bundle_id, who)
        await self.follow_changes()

    async def roll_back(self, who: str) -> None:
        changes.roll_back(self._connection, who)
        await self.follow_changes()

    async def follow_changes(self) -> None:
        """Load the model that the history names. `platevision model` changes that from another process."""
        async with self._turn:
            made = changes.changes_of(self._connection, "model", "rollback")
            if len(made) == self._handled_changes:
                return
            if self._handled_changes >= 0:
                self.model_problem = ""
            self._handled_changes = len(made)
            bundle = changes.active_bundle(self._connection, self._config.data_folder)
            try:
                trim_mm = self._config.trim_mm
                self.model = await asyncio.to_thread(changes.load_model, bundle, trim_mm) if bundle else None
            except InputError as error:
                self.model, self.model_problem = None, str(error)  # whoever changed it did not want the old one
            if self.model:
                log.info("model %s is active, chosen by %s", self.model.bundle_id, made[-1].who)

    def _take_configured_model(self) -> None:
        config = self._config
        try:
            bundle_id = (
                changes.shelve(config.data_folder, config.model, config.trim_mm).bundle_id if config.model else ""
            )
        except InputError as error:
            self.model_problem = str(error)  # measuring goes on, and so does the model that was active
            return
        self._log_if_edited("model", bundle_id)

    def _starting_mode(self) -> Mode:
        self._log_if_edited("mode", self._config.mode)
        mode = cast(Mode, changes.changes_of(self._connection, "mode")[-1].value)
        if mode == "closed_loop" and self.limits.max_step is None:
            mode = "shadow"
            changes.log_change(self._connection, "mode", mode, "limits file, which has no max_step")
        return mode

    def _log_if_edited(self, kind: changes.ChangeKind, value: str) -> None:
        if was_edited(self._connection, kind, value):
            changes.log_change(self._connection, kind, value, BY_CONFIGURATION)


def was_edited(connection: sqlite3.Connection, kind: changes.ChangeKind, value: str) -> bool:
    """Whether the file's mode, or its model's id, differs from what the file said at the start before."""
    earlier = [change.value for change in changes.changes_of(connection, kind) if change.who == BY_CONFIGURATION]
    return value != (earlier[-1] if earlier else "")
