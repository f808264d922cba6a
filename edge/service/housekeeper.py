"""Runs the history's housekeeping in a thread, on a connection of its own."""

import asyncio
import logging
import sqlite3
import threading
import time
from pathlib import Path

from platevision.core.errors import InputError
from platevision.edge.history.database import DATABASE_FILE, connect
from platevision.edge.history.file_watch import FileWatch, rescue
from platevision.edge.history.housekeeping import HistoryConfig, KeyFrames, tidy
from platevision.edge.service.clock import SteadyClock

PAUSE_S = 2.0
KEEP_AT_LEAST_S = 2 * 3600.0  # whatever the cap, a piece that may still be on the line is not forgotten

log = logging.getLogger(__name__)


class Housekeeper:
    """Keeps the data folder within its cap, and rescues a database whose file has been taken away."""

    def __init__(self, data_folder: Path, config: HistoryConfig, files: FileWatch) -> None:
        self.frames = KeyFrames(data_folder, config)
        self.used_bytes = self.frames.prune()  # at once: on a full disk the service could not even start
        self.disk_is_low = False
        self.problem = ""
        self.busy_since_s: float | None = None  # by time.monotonic()
        self.rescue_note = ""  # what became of a database that was taken away
        self._rescued: Path | None = None
        self._data_folder, self._config, self._files = data_folder, config, files
        self._in_use = threading.Lock()
        self._connection = connect(data_folder / DATABASE_FILE)
        self._connection.execute("PRAGMA synchronous = NORMAL")  # a deletion that a power cut undoes is done again

    def close(self) -> None:
        if self._files.problem():
            self._rescue()  # a deleted file is gone for good once it is closed
        with self._in_use:
            self._connection.close()

    async def run(self, clock: SteadyClock) -> None:
        """Work until cancelled."""
        while True:
            if self._files.problem():
                await asyncio.to_thread(self._rescue)  # never counts as stuck: a restart would lose the file
            else:
                self._rescued, self.rescue_note, self.busy_since_s = None, "", time.monotonic()
                await asyncio.to_thread(self._tidy, clock.now().steady_s - KEEP_AT_LEAST_S)
                self.busy_since_s = None
            await asyncio.sleep(PAUSE_S)

    def _rescue(self) -> None:
        with self._in_use:
            try:
                if self._files.is_overwritten():
                    note = "What it held cannot be saved. Stop the service, and restore a backup."
                else:
                    if not (self._rescued and self._rescued.exists()):
                        self._rescued = rescue(self._connection, self._data_folder)
                    note = f"What it held is saved in {self._rescued}. Stop the service, and put that in its place."
            except (OSError, sqlite3.Error, InputError) as error:
                note = f"What it held is not saved yet ({error}). Mend that before you stop the service."
            if note != self.rescue_note:
                log.error("the history's file is lost. %s", note)
            self.rescue_note = note

    def _tidy(self, keep_since_s: float) -> None:
        with self._in_use:
            try:
                self.disk_is_low = self.frames.disk_is_low
                self.used_bytes = tidy(self._connection, self.frames, self._config, keep_since_s)
                self.problem = ""
            except (OSError, sqlite3.Error) as error:
                self.problem = str(error)
