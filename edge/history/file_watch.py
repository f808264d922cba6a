"""Notices when the database's files are taken from under the service, and saves what they held.

SQLite goes on reading and writing a file that has been deleted, and reports no error.
"""

import os
import re
import secrets
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from platevision.files.atomic import atomic_path

RESCUED_FILES = "rescued-*.sqlite"


class FileWatch:
    """Watches the database at `path`. Make it once `connection` has read from that, and close it afterwards."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path = path
        self._opened = {each: each.stat() for each in (path, Path(f"{path}-wal"), Path(f"{path}-shm"))}
        self._file = path.open("rb", buffering=0)  # stays open, since closing it would drop SQLite's locks
        query = "SELECT page_size, (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'facts'"
        self._facts_page: tuple[int, int] = connection.execute(query).fetchone()
        self._run, self._marks_given, self._mark_seen = secrets.token_hex(4), 0, 0

    def close(self) -> None:
        self._file.close()

    def next_mark(self) -> str:
        """A rising number, to be stored in the table `facts` with each commit."""
        self._marks_given += 1
        return f"{self._run}:{self._marks_given:012d}"

    def problem(self) -> str:
        """Why nothing more may be stored; empty if all is well."""
        if self.is_overwritten():
            return f"{self._path.name} was overwritten while in use"
        for path, opened in self._opened.items():
            try:
                if not os.path.samestat(path.stat(), opened):
                    return f"{path.name} was replaced while in use"
            except OSError:
                return f"{path.name} was deleted or moved while in use"
        return ""

    def is_overwritten(self) -> bool:
        """Whether another file has been copied over the database.

        That keeps the file's inode, but the latest commit's mark is gone from it. The page is read from the file
        itself, because SQLite's cache would still show the mark.
        """
        seen, page = self._mark_seen, os.pread(self._file.fileno(), *self._facts_page)
        mark = max(map(int, re.findall(rf"{self._run}:(\d{{12}})".encode(), page)), default=0)
        self._mark_seen = max(self._mark_seen, mark)
        return mark < seen


def rescue(connection: sqlite3.Connection, folder: Path) -> Path:
    """Copy the database that `connection` still has open to a new file in `folder`."""
    # First empty the log into its own database: left behind, it would be applied to a file that has taken its place.
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    target = folder / RESCUED_FILES.replace("*", f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}")
    with atomic_path(target) as draft, closing(sqlite3.connect(draft)) as copy:
        connection.backup(copy)
    return target
