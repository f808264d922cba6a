"""Opening the history's SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.resources import files
from pathlib import Path

from platevision.core.errors import InputError, errors_at, newer_format
from platevision.edge.history.migrations import FORMAT_VERSION, migrate, version_of

DATABASE_FILE = "history.sqlite"
BUNDLES_FOLDER = "bundles"  # beside it
APPLICATION_ID = int.from_bytes(b"PLTV")
BUSY_TIMEOUT_S = 5.0
MAX_IDLE_LOG_BYTES = 16_000_000


def database_in(path: Path) -> Path:
    """The database's file. `path` is a data folder, or that file itself."""
    return path if path.is_file() else path / DATABASE_FILE


def connect(path: Path, create: bool = False) -> sqlite3.Connection:
    """A connection to a history of the present format version or an earlier one, for one thread at a time.

    Outside `transaction`, each statement commits by itself.
    """
    if not create and not path.is_file():
        raise InputError(f"{path}: there is no history here; the service makes it when it first runs")
    with errors_at(path, sqlite3.Error), ExitStack() as on_failure:
        connection = sqlite3.connect(path, BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
        on_failure.callback(connection.close)
        if create and not connection.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]:
            _create(connection)
        _check_format(connection, path)
        # In WAL mode, only FULL keeps a commit through a power cut.
        connection.executescript(
            f"PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = {MAX_IDLE_LOG_BYTES}"
        )
        on_failure.pop_all()
    return connection


@contextmanager
def opened_as_stored(path: Path) -> Iterator[sqlite3.Connection]:
    """A data folder's or a file's history in whichever format version it has. Its faults are reported by name."""
    with closing(connect(database_in(path))) as connection, errors_at(database_in(path), sqlite3.Error):
        yield connection


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """A history to read records from.

    One of an earlier version is read through a migrated copy, since the earlier service may still be using it.
    """
    with opened_as_stored(path) as connection:
        if version_of(connection) == FORMAT_VERSION:
            yield connection
            return
        with closing(sqlite3.connect("", isolation_level=None)) as copy:  # a temporary file, which SQLite removes
            connection.backup(copy)
            migrate(copy)
            copy.execute("PRAGMA query_only = ON")
            yield copy


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Commit the block's statements together, or none of them."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def _create(connection: sqlite3.Connection) -> None:
    schema = files(__package__).joinpath("schema.sql").read_text()
    marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
    connection.executescript("PRAGMA auto_vacuum = INCREMENTAL")
    connection.executescript(f"BEGIN IMMEDIATE; {schema} {marks} COMMIT")


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise InputError(f"{path}: is not a platevision history")
    if not 1 <= (version := version_of(connection)) <= FORMAT_VERSION:
        raise newer_format(path, version, FORMAT_VERSION)
