"""Key frames on disk, and the cap on the data folder's size. All of this is slow: keep it off the event loop."""

import logging
import re
import shutil
import sqlite3
from collections import deque
from pathlib import Path

from pydantic import Field

from platevision.edge.config import Section
from platevision.edge.history.database import DATABASE_FILE, transaction
from platevision.files.atomic import write_file

FRAMES_FOLDER = "key-frames"
FRAME_NAME = re.compile(r"\d{7}/\d{10}(\.plate)?\.(jpg|png|npz)")  # no other file is ever deleted
ROWS_AT_ONCE = 20  # a slab request may have to wait for one such batch
BATCHES_AT_ONCE = 50

log = logging.getLogger(__name__)


class HistoryConfig(Section):
    """The `history:` section of the configuration."""

    max_gb: float = Field(default=20.0, ge=0.001)  # key frames and database together
    keep_free_gb: float = Field(default=1.0, ge=0)  # key frames make way when the disk has less


class KeyFrames:
    """The folder of key frames and edge files, named after their ends' rows so that the oldest sort first."""

    def __init__(self, data_folder: Path, config: HistoryConfig) -> None:
        self._data_folder = data_folder
        self._folder = data_folder / FRAMES_FOLDER
        self._config = config
        names = sorted(path.relative_to(self._folder).as_posix() for path in self._folder.glob("*/*"))
        ours = filter(FRAME_NAME.fullmatch, names)
        self._sizes = deque((name, (self._folder / name).stat().st_size) for name in ours)
        for scratch in self._folder.glob("*/.*"):  # left by a crash in the middle of a write
            if FRAME_NAME.match(f"{scratch.parent.name}/{scratch.name[1:]}"):
                shutil.rmtree(scratch, ignore_errors=True)

    @property
    def disk_is_low(self) -> bool:
        return shutil.disk_usage(self._data_folder).free < self._config.keep_free_gb * 1e9

    def save(self, end_id: int, content: bytes, suffix: str) -> str | None:
        """Write a file and return its name, or None if there is no room: a measurement outranks its picture."""
        name = f"{end_id // 1000:07d}/{end_id:010d}{suffix}"
        try:
            if self.disk_is_low and not self._sizes:
                return None
            write_file(self._folder / name, content)
        except (OSError, ValueError) as error:
            log.warning("a key frame was not kept: %s", error)
            return None
        self._sizes.append((name, len(content)))
        return name

    def prune(self) -> int:
        """Delete the oldest frames until all fits. Returns the bytes that frames and database still take."""
        used_bytes = sum(path.stat().st_size for path in self._data_folder.glob(f"{DATABASE_FILE}*"))
        used_bytes += sum(size for _, size in self._sizes.copy())
        while self._sizes and (used_bytes > self._config.max_gb * 1e9 or self.disk_is_low):
            name, size = self._sizes.popleft()
            path = self._folder / name
            path.unlink(missing_ok=True)
            used_bytes -= size
            if self._sizes and path.parent.is_dir() and not any(path.parent.iterdir()):
                path.parent.rmdir()
        return used_bytes


def tidy(connection: sqlite3.Connection, frames: KeyFrames, config: HistoryConfig, keep_since_s: float) -> int:
    """Keep within the cap, frames going first, and return the bytes in use. Pieces touched lately always stay."""
    used_bytes = frames.prune()
    for _ in range(BATCHES_AT_ONCE):
        if database_bytes(connection) <= config.max_gb * 1e9 or not _drop_oldest(connection, keep_since_s):
            break
    connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
    return used_bytes


def database_bytes(connection: sqlite3.Connection) -> int:
    """The database's size, without its log."""
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return int(connection.execute(query).fetchone()[0])


def _drop_oldest(connection: sqlite3.Connection, keep_since_s: float) -> bool:
    """Drop the oldest few pieces or ends, whichever are older."""
    oldest = "SELECT touched_s FROM pieces UNION ALL SELECT seen_s FROM ends ORDER BY 1 LIMIT 1 OFFSET ?"
    row = connection.execute(oldest, [ROWS_AT_ONCE]).fetchone()
    until_s = min(row[0], keep_since_s) if row else keep_since_s
    with transaction(connection):
        dropped = connection.execute("DELETE FROM pieces WHERE touched_s <= ?", [until_s]).rowcount
        dropped += connection.execute("DELETE FROM ends WHERE seen_s <= ?", [until_s]).rowcount
    connection.executescript("PRAGMA incremental_vacuum")
    return dropped > 0
