"""The service's two slow jobs for learning: storing what the controller knows, and having the networks retrained."""

import asyncio
import logging
import sqlite3

from platevision.core.errors import InputError
from platevision.edge.advice import registry
from platevision.edge.advice.model_adviser import ModelAdviser
from platevision.edge.advice.promotion import RetrainingJob, RetrainingResult
from platevision.edge.capture.child import ChildProcess
from platevision.edge.history.reading import count_learnable_after, read_fact
from platevision.edge.history.store import History
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.controls import Controls

TRAINER = "platevision.cli.retraining"  # the module that the child process runs
TRAINER_NICENESS = 19  # from its start, since its imports alone would cost the cameras frames
PAUSE_S = 1.0
AFTER_A_FAILURE_S = 3600.0
# Retraining is due once the history has grown by this share since the last attempt, within these counts of pieces.
GROWTH, LEAST_NEW_PIECES, MOST_NEW_PIECES = 0.5, 70, 1000

log = logging.getLogger(__name__)


class Learning:
    """Runs both jobs. `problem` says why either last failed; it is empty while all is well."""

    def __init__(self, config: ServiceConfig, history: History, controls: Controls, adviser: ModelAdviser) -> None:
        self._config, self._history, self._controls, self._adviser = config, history, controls, adviser
        self._storing_problem = self._training_problem = ""
        self._stored_changes = 0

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
            try:
                if not (self._controls.is_pinned or self._controls.model_problem):
                    await self._retrain_if_due()
                self._training_problem = ""
            except (InputError, OSError, sqlite3.Error) as error:
                self._training_problem = f"retraining failed: {error}"
                await asyncio.sleep(AFTER_A_FAILURE_S)

    async def _store(self) -> None:
        changes, controller = self._adviser.changes, self._adviser.controller
        if changes != self._stored_changes and not self._history.files.problem():
            try:
                await asyncio.to_thread(controller.save, controller.memory())
                self._stored_changes, self._storing_problem = changes, ""
            except InputError as error:
                self._storing_problem = f"what has been learned cannot be stored: {error}"

    async def _retrain_if_due(self) -> None:
        connection, config = self._history.connection, self._config
        row, count = (int(read_fact(connection, f"retrained_{name}") or 0) for name in ("row", "pieces"))
        due = int(min(max(GROWTH * count, LEAST_NEW_PIECES), MOST_NEW_PIECES))
        new, latest_row = count_learnable_after(connection, row)
        if new < due:
            return
        active = registry.active_bundle(connection, config.data_folder)
        log.info("retraining the networks, after %d new pieces", new)
        result = await _in_own_process(RetrainingJob(config.data_folder, self._controls.limits, active))
        if result.has_failed:
            raise InputError(result.reason)
        if not result.candidate:
            log.info("the retrained networks are not promoted: %s", result.reason)
        elif not await self._controls.promote(result.candidate, active, result.reason):
            log.info("the retrained networks are not promoted: a person has chosen a model meanwhile")
        self._history.save_facts(retrained_row=latest_row, retrained_pieces=count + new)


async def _in_own_process(job: RetrainingJob) -> RetrainingResult:
    child = await ChildProcess.start("retraining", TRAINER)
    try:
        child.lower_priority(TRAINER_NICENESS)
        child.send(job)
        if isinstance(result := await child.receive(), RetrainingResult):
            return result
        raise OSError(f"its process {await child.describe_exit()}")
    finally:
        await child.kill()
