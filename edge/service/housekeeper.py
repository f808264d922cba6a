"""Runs the history's housekeeping in a thread, on a connection of its own."""

import asyncio
import sqlite3
import threading
import time
from pathlib import Path

from platevision.edge.history.database import DATABASE_FILE, connect
from platevision.edge.history.housekeeping import HistoryConfig, KeyFrames, tidy
from platevision.edge.service.clock import SteadyClock

PAUSE_S = 2.0
KEEP_AT_LEAST_S = 2 * 3600.0  # whatever the cap, a piece that may still be on the line is not forgotten


class Housekeeper:
    def __init__(self, data_folder: Path, config: HistoryConfig) -> None:
        self.frames = KeyFrames(data_folder, config)
        self.used_bytes = self.frames.prune()  # at once: on a full disk the service could not even start
        self.disk_is_low = False
        self.problem = ""
        self.busy_since_s: float | None = None  # by time.monotonic()
        self._config = config
        self._in_use = threading.Lock()
        self._connection = connect(data_folder / DATABASE_FILE)
        self._connection.execute("PRAGMA synchronous = NORMAL")  # a deletion that a power cut undoes is done again

    def close(self) -> None:
        with self._in_use:
            self._connection.close()

    async def run(self, clock: SteadyClock) -> None:
        while True:
            self.busy_since_s = time.monotonic()
            await asyncio.to_thread(self._tidy, clock.now().steady_s - KEEP_AT_LEAST_S)
            self.busy_since_s = None
            await asyncio.sleep(PAUSE_S)

    def _tidy(self, keep_since_s: float) -> None:
        with self._in_use:
            try:
                self.disk_is_low = self.frames.disk_is_low
                self.used_bytes = tidy(self._connection, self.frames, self._config, keep_since_s)
                self.problem = ""
            except (OSError, sqlite3.Error) as error:
                self.problem = str(error)
