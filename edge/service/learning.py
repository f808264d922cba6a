"""The service's two slow jobs for learning: storing what the controller knows, and having the networks retrained."""

import asyncio
import logging
import sqlite3
import time
from contextlib import suppress
from math import inf

from platevision.core.errors import InputError
from platevision.core.profiles import Limits
from platevision.edge.advice import registry
from platevision.edge.advice.model_adviser import ModelAdviser
from platevision.edge.advice.promotion import RetrainingJob, RetrainingResult
from platevision.edge.capture.child import ChildProcess
from platevision.edge.history.reading import read_fact
from platevision.edge.history.store import History
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.controls import Controls
from platevision.models.plan_view.controller import MEMORY_FILE, Controller

PAUSE_S = 1.0
AFTER_A_FAILURE_S = 3600.0
# Retraining is due once the history has grown by this share since the last attempt, within these counts of pieces.
GROWTH, LEAST_NEW_PIECES, MOST_NEW_PIECES = 0.5, 70, 1000

log = logging.getLogger(__name__)


def open_controller(config: ServiceConfig, limits: Limits, steady_s: float) -> Controller:
    """The data folder's controller. A memory that cannot be used is put aside: measuring must go on."""
    path = config.data_folder / MEMORY_FILE
    try:
        controller = Controller(limits, config.data_folder, config.trim_mm)
        if controller.latest_place > steady_s:
            raise InputError(f"{path}: belongs to another history")
    except InputError as error:
        log.warning("%s. It is kept as %s.unused, and learning starts again from the active model", error, path.name)
        path.replace(path.with_name(f"{path.name}.unused"))
        controller = Controller(limits, config.data_folder, config.trim_mm)
    return controller


class Learning:
    """`problem` says why either job last failed; it is empty while all is well."""

    def __init__(self, config: ServiceConfig, history: History, controls: Controls, adviser: ModelAdviser) -> None:
        self._config, self._history, self._controls, self._adviser = config, history, controls, adviser
        self._storing_problem = self._training_problem = ""
        self._stored_changes, self._failed_s = 0, -inf

    @property
    def problem(self) -> str:
        return self._storing_problem or self._training_problem

    async def keep_storing(self) -> None:
        """Until cancelled. What a kill loses of the last second, the next start learns again from the history."""
        try:
            while True:
                await asyncio.sleep(PAUSE_S)
                await self._store()
        finally:
            await self._store()

    async def keep_retraining(self) -> None:
        """Until cancelled, which kills a training that is under way."""
        while self._config.learning:
            await asyncio.sleep(PAUSE_S)
            with suppress(sqlite3.Error):  # a disk that takes no writes has an alarm of its own
                if time.monotonic() - self._failed_s > AFTER_A_FAILURE_S and not self._controls.is_pinned:
                    await self._retrain_if_due()

    async def _store(self) -> None:
        changes, controller = self._adviser.changes, self._adviser.controller
        if changes != self._stored_changes and not self._history.files.problem():
            try:
                await asyncio.to_thread(controller.save, controller.memory())
                self._stored_changes, self._storing_problem = changes, ""
            except InputError as error:
                self._storing_problem = f"what has been learned cannot be stored: {error}"

    async def _retrain_if_due(self) -> None:
        connection = self._history.connection
        row, count = (int(read_fact(connection, f"retrained_{name}") or 0) for name in ("row", "pieces"))
        due = int(min(max(GROWTH * count, LEAST_NEW_PIECES), MOST_NEW_PIECES))
        query = (
            "SELECT count(*), max(id) FROM (SELECT id FROM pieces WHERE id > ? AND learnable ORDER BY id DESC LIMIT ?)"
        )
        new, latest_row = connection.execute(query, [row, 2 * MOST_NEW_PIECES]).fetchone()
        if new < due:
            return
        active, config = registry.active_bundle(connection, self._config.data_folder), self._config
        log.info("retraining the networks, after %d new pieces", new)
        try:
            result = await _in_own_process(
                RetrainingJob(config.data_folder, self._controls.limits, config.trim_mm, active)
            )
            if not (result.candidate and await self._controls.promote(result.candidate, active, result.reason)):
                log.info("the retrained networks are not promoted: %s", result.reason)
        except (InputError, OSError, TimeoutError) as error:
            self._failed_s, self._training_problem = time.monotonic(), f"retraining failed: {error}"
            return
        self._training_problem = ""
        self._history.save_facts(retrained_row=latest_row, retrained_pieces=count + new)


async def _in_own_process(job: RetrainingJob) -> RetrainingResult:
    child = await ChildProcess.start("retraining", "platevision.cli.retraining")
    try:
        child.send(job)
        if isinstance(result := await child.receive(), RetrainingResult):
            return result
        raise OSError(f"its process {await child.describe_exit()}")
    finally:
        await child.kill()
