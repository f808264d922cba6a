"""The service's own connection to the history. What `save` has returned from is on disk."""

import fcntl
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from platevision.calibration.camera import Calibration
from platevision.core.errors import InputError
from platevision.core.records.ends import EndRecord
from platevision.core.records.pieces import PieceRecord
from platevision.edge.history.database import BUNDLES_FOLDER, DATABASE_FILE, connect, transaction
from platevision.edge.history.file_watch import RESCUED_FILES, FileWatch
from platevision.edge.history.housekeeping import FRAMES_FOLDER
from platevision.edge.history.migrations import FORMAT_VERSION, upgrade_in_place, version_of
from platevision.edge.history.reading import find_pieces
from platevision.edge.history.record_schema import END_JSON, PIECE_JSON, SETUP_JSON
from platevision.edge.history.summaries import summarise

LOCK_FILE = "service.lock"


class History:
    """A data folder's database, held for one service: made if there is none, and upgraded if it is old.

    `before_upgrade` is told that opening will take long.
    """

    def __init__(self, folder: Path, before_upgrade: Callable[[], None] = lambda: None) -> None:
        require_database_kept(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as exits:
            try:
                fcntl.flock(exits.enter_context((folder / LOCK_FILE).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{folder}: another platevision service is using this data folder") from None
            self.connection = exits.enter_context(closing(connect(folder / DATABASE_FILE, create=True)))
            self.connection.execute("PRAGMA journal_mode = WAL").fetchall()  # a copy made by VACUUM INTO has lost it
            if version_of(self.connection) < FORMAT_VERSION:
                before_upgrade()
                upgrade_in_place(self.connection, folder / DATABASE_FILE)
            self.connection.execute("PRAGMA wal_autocheckpoint = 0")  # housekeeping does it, away from slab requests
            self.end_ids = count(self.next_id("ends"))
            self.files = FileWatch(folder / DATABASE_FILE, self.connection)
            self._exits = exits.pop_all()

    def close(self) -> None:
        with self._exits:
            self.connection.close()
            self.files.close()

    def require_in_place(self) -> None:
        """Raise sqlite3.OperationalError if the database's files have been deleted, moved or overwritten."""
        if problem := self.files.problem():
            raise sqlite3.OperationalError(problem)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction. It raises unless it has gone into the file that the next start will open."""
        self.require_in_place()
        with transaction(self.connection):
            yield
            self._put("facts", {"name": "commit_mark", "value": self.files.next_mark()})
        self.require_in_place()

    def next_id(self, table: str) -> int:
        return next_id(self.connection, table)

    def latest_named(self, piece_id: str) -> PieceRecord | None:
        """The newest piece with this id."""
        return next(find_pieces(self.connection, "piece_id = ? ORDER BY id DESC LIMIT 1", piece_id), None)

    def owners_of(self, ends: Sequence[EndRecord]) -> list[PieceRecord]:
        """The pieces that have these ends so far, and those that their new attributions name."""
        marks = ", ".join("?" * len(ends))
        condition = f"id IN (SELECT piece FROM ends WHERE id IN ({marks})) OR id IN ({marks}) ORDER BY id"
        named = [end.attribution.piece or 0 for end in ends]
        return list(find_pieces(self.connection, condition, *(end.id for end in ends), *named))

    def latest_steady_s(self) -> float:
        """The latest time that the steady clock is known to have shown."""
        query = "SELECT coalesce((SELECT max(touched_s) FROM pieces), 0), coalesce((SELECT max(seen_s) FROM ends), 0)"
        return float(max(self.connection.execute(query).fetchone()))

    def save(self, pieces: Iterable[PieceRecord], ends: Iterable[EndRecord] = ()) -> None:
        """Store or replace these records, in one transaction."""
        with self.writing():
            for piece in pieces:
                self._put("pieces", summarise(piece))
                self._put("piece_records", {"id": piece.id, "record": PIECE_JSON.dump_json(piece).decode()})
                for profiled_pass, profile in piece.profiles.items():
                    if setup := profile.setup:
                        row = {"sequence": setup.sequence, "piece": piece.id, "profiled_pass": profiled_pass}
                        self._put("setups", {**row, "record": SETUP_JSON.dump_json(setup).decode()})
            for end in ends:
                where = {"id": end.id, "camera": end.camera, "seen_s": end.seen_s, "seen_at": end.seen_at}
                whose = {"code": end.attribution.code, "piece": end.attribution.piece}
                self._put("ends", {**where, **whose, "record": END_JSON.dump_json(end).decode()})

    def save_facts(self, **facts: str | float) -> None:
        with self.writing():
            for name, value in facts.items():
                self._put("facts", {"name": name, "value": value})

    def save_calibration(self, camera: str, calibration: Calibration) -> None:
        """Keep a calibration, as the one that this camera now uses."""
        with self.writing():
            row = [calibration.fingerprint, calibration.to_text()]
            self.connection.execute("INSERT OR IGNORE INTO calibrations VALUES (?, ?)", row)
            self._put("cameras", {"name": camera, "calibration": calibration.fingerprint})

    def _put(self, table: str, row: Mapping[str, object]) -> None:
        """Insert or update the row whose key is the first column."""
        key, *others = row
        updates = ", ".join(f"{name} = excluded.{name}" for name in others)
        insert = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        self.connection.execute(f"{insert} ON CONFLICT ({key}) DO UPDATE SET {updates}", list(row.values()))


def next_id(connection: sqlite3.Connection, table: str) -> int:
    """One more than the table has ever held, pruned rows included."""
    query = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = ?"
    return int(connection.execute(query, [table]).fetchone()[0])


def require_database_kept(folder: Path) -> None:
    """Refuse a folder that was in use but has lost its database.

    Starting afresh unasked would use sequence numbers twice, undo an operator's mode and overwrite key frames.
    """
    database = folder / DATABASE_FILE
    was_used = any(any(folder.glob(name)) for name in (FRAMES_FOLDER, BUNDLES_FOLDER, RESCUED_FILES))
    if was_used and not (database.exists() and database.stat().st_size):
        raise InputError(f"{database}: is missing or empty, but the folder was in use; restore it, or use a new folder")
