"""The mode and the active model, and the logged ways to change them while the service runs."""

import asyncio
import logging
import sqlite3
from pathlib import Path
from typing import cast, get_args

from platevision.core.errors import InputError
from platevision.core.messages import Mode
from platevision.edge.advice import registry
from platevision.edge.advice.model_adviser import NO_BUNDLE
from platevision.edge.history import changes
from platevision.edge.history.store import History
from platevision.edge.service.choices import BY_CONFIGURATION, Key, as_on_disk, note_file, was_edited
from platevision.edge.service.config import ServiceConfig
from platevision.models.plan_view.model import PlanViewModel

MODES: tuple[Mode, ...] = get_args(Mode)  # the most cautious first
BY_SERVICE = "the service"

log = logging.getLogger(__name__)


class Controls:
    """The mode, the limits and the model in force.

    The configuration file counts when it has been edited. Otherwise a restart keeps what an operator chose.
    """

    def __init__(self, config: ServiceConfig, history: History, simulated_mill: bool) -> None:
        self.limits = config.load_limits(config.mode)
        self.model: PlanViewModel | None = None
        self.model_problem = ""
        self.is_pinned = False
        self._is_from_nothing = False  # it learns with no bundle, and not for want of one that was chosen
        self._config, self._simulated_mill = config, simulated_mill
        self._history, self._connection = history, history.connection
        self._unsaved_mode: tuple[str, ServiceConfig] | None = None  # who chose it, and what the file said then
        self._handled_changes = -1
        self._turn = asyncio.Lock()
        self._take_configured_model()
        self.mode = self._starting_mode()

    @property
    def model_id(self) -> str | None:
        """The name of the model that advises, if any does."""
        return self.model.bundle_id if self.model else NO_BUNDLE if self._is_from_nothing else None

    @property
    def usable_model(self) -> PlanViewModel | None:
        """The active model, unless it learned from a simulated mill and this one is real."""
        return None if self.model is None or (self.model.simulated and not self._simulated_mill) else self.model

    def set_mode(self, mode: Mode, who: str) -> None:
        """Change the mode, and log who did. Raises InputError if that is not allowed or cannot be stored."""
        if mode not in MODES:
            raise InputError(f"{mode} is not a mode; choose from {', '.join(MODES)}")
        self._config.check_mode(mode, self.limits)
        on_disk = as_on_disk(self._config)
        try:
            self._log("mode", mode, who, on_disk, is_news=mode != self.mode or bool(self._unsaved_mode))
        except sqlite3.Error as error:
            if MODES.index(mode) > MODES.index(self.mode):
                raise InputError(f"the change cannot be stored ({error}), so the mode stays {self.mode}") from error
            self.mode, self._unsaved_mode = mode, (who, on_disk)  # a step towards caution never waits for a disk
            raise InputError(
                f"the mode is {mode}, but a restart would undo that until it can be stored ({error})"
            ) from error
        self.mode, self._unsaved_mode = mode, None
        log.info("mode %s, set by %s", mode, who)

    def save_mode(self) -> None:
        """Store a mode that was chosen while the disk took no writes."""
        if self._unsaved_mode:
            self._log("mode", self.mode, *self._unsaved_mode)
            self._unsaved_mode = None

    async def activate(self, bundle: Path, who: str) -> None:
        """Copy a bundle into the registry, and use it."""
        model = await asyncio.to_thread(registry.shelve, self._config.data_folder, bundle)
        chosen = registry.active_model(self._connection) == model.bundle_id and registry.is_pinned(self._connection)
        is_news = not (chosen and self.model) or bool(self.model_problem)  # activating it again mends a damaged copy
        self._log("model", model.bundle_id, who, as_on_disk(self._config), is_news)
        await self.follow_changes()

    async def roll_back(self, who: str, to: str | None = None) -> None:
        """Return to the model that was active before this one. `to` names the one that `who` expects."""
        config = self._config
        to = to or registry.earlier_model(self._connection, config.learning)
        await asyncio.to_thread(registry.require_sound, config.data_folder, to)
        with self._history.writing():
            registry.roll_back(self._connection, who, to, config.learning)
            note_file(self._connection, as_on_disk(self._config), "model")
        await self.follow_changes()

    async def release(self, who: str) -> None:
        """Let retrained networks be promoted again."""
        with self._history.writing():
            registry.release(self._connection, who)
        await self.follow_changes()

    async def promote(self, candidate: Path, beaten: Path | None, reason: str) -> bool:
        """Use a retrained bundle, unless a person has chosen a model since it was judged against `beaten`."""
        connection, folder = self._connection, self._config.data_folder

        def was_overruled() -> bool:
            return registry.is_pinned(connection) or registry.active_bundle(connection, folder) != beaten

        if was_overruled():  # before it is copied, or the dashboard would list it
            return False
        model = await asyncio.to_thread(registry.shelve, folder, candidate)
        with self._history.writing():
            if was_overruled():
                return False
            changes.log_change(connection, "promotion", model.bundle_id, f"{BY_SERVICE} ({reason})")
        await self.follow_changes()
        return True

    async def follow_changes(self) -> None:
        """Load the model that the history names. `platevision model` changes that from another process."""
        async with self._turn:
            made = changes.changes_of(self._connection, *changes.MODEL_CHANGES)
            if len(made) == self._handled_changes:
                return
            if self._handled_changes >= 0:
                self.model_problem = ""
            self._handled_changes = len(made)
            bundle = registry.active_bundle(self._connection, self._config.data_folder)
            self.is_pinned = registry.is_pinned(self._connection)
            if bundle and self.model and bundle.name == self.model.bundle_id:
                return
            try:
                self.model = await asyncio.to_thread(PlanViewModel.load, bundle) if bundle else None
            except InputError as error:
                self.model, self.model_problem = None, str(error)  # whoever changed it did not want the old one
            self._is_from_nothing = self._config.learning and bundle is None and not self.model_problem
            if self.model:
                log.info("model %s is active, chosen by %s", self.model.bundle_id, made[-1].who)

    def _take_configured_model(self) -> None:
        config, edited = self._config, was_edited(self._connection, self._config, "model")
        try:  # even with no edit, since shelving mends a damaged copy
            held = registry.shelve(config.data_folder, config.model).bundle_id if config.model else ""
        except InputError as error:
            self.model_problem = str(error) if edited else ""  # measuring goes on, and so does the active model
            return
        active = registry.active_model(self._connection)
        if held and held != active and not edited:
            log.warning("%s holds model %s, which is not active; see platevision model --help", config.model, held)
        is_news = held != active or (bool(held) and not registry.is_pinned(self._connection))
        self._log("model", held, BY_CONFIGURATION, config, edited and is_news)

    def _starting_mode(self) -> Mode:
        config = self._config
        self._log("mode", config.mode, BY_CONFIGURATION, config, was_edited(self._connection, config, "mode"))
        mode = cast(Mode, changes.changes_of(self._connection, "mode")[-1].value)
        if mode == "closed_loop" and self.limits["broadsiding"].max_step is None:
            mode = "shadow"
            self._log("mode", mode, "limits file, which has no max_step", config)
        return mode

    def _log(self, key: Key, value: str, who: str, config: ServiceConfig, is_news: bool = True) -> None:
        """A choice that changes nothing gets no line in the log, but it still outranks the file as it is now."""
        with self._history.writing():
            if is_news:
                changes.log_change(self._connection, key, value, who)
            note_file(self._connection, config, key)
