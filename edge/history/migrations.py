"""Brings a history of an earlier format version up to the present one.

A step knows tables and JSON keys, and no class: it must still work when the classes have moved on. No step changes the
columns of `facts` or `changes`, which commands use without an upgrade.
"""

import logging
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from platevision.core.errors import InputError
from platevision.files.atomic import atomic_path

FORMAT_VERSION = 2
ROOM_NEEDED = 2.3  # times the database's size: its backup, and a log that holds every page anew and a little larger

Json = dict[str, Any]

log = logging.getLogger(__name__)


def version_of(connection: sqlite3.Connection) -> int:
    """The database's format version."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def require_room(path: Path) -> None:
    """Refuse to begin an upgrade of the database at `path` that would fill its disk."""
    needed_mb, free_mb = ROOM_NEEDED * path.stat().st_size / 1e6, shutil.disk_usage(path.parent).free / 1e6
    if needed_mb > free_mb:
        raise InputError(f"{path}: its upgrade needs {needed_mb:,.1f} MB of free space, but there are {free_mb:,.1f}")


def upgrade_in_place(connection: sqlite3.Connection, path: Path) -> None:
    """Keep a backup beside the database at `path`, and then migrate it. Only the holder of the service's lock may."""
    backup = path.with_name(f"{path.stem}.version{version_of(connection)}{path.suffix}")
    for unfinished in path.parent.glob(f".{backup.name}.*"):  # of an attempt that was killed
        shutil.rmtree(unfinished)
    backup.unlink(missing_ok=True)  # likewise; the database itself holds all that it does
    require_room(path)
    log.info("upgrading %s to format version %d; its backup is %s", path, FORMAT_VERSION, backup.name)
    with atomic_path(backup) as draft, closing(sqlite3.connect(draft)) as copy:
        connection.backup(copy)
    migrate(connection)
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def migrate(connection: sqlite3.Connection) -> None:
    """Run every step that is due in one transaction, so that a kill leaves the old version whole."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        for version in range(version_of(connection), FORMAT_VERSION):
            STEPS[version](connection)
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _from_version1(connection: sqlite3.Connection) -> None:
    """Profiles are kept by pass, ends by camera, each set with its context, and the side trim with each piece."""
    connection.execute("ALTER TABLE ends RENAME COLUMN stand TO camera")
    connection.execute("ALTER TABLE end_counts RENAME COLUMN stand TO camera")
    connection.execute("ALTER TABLE setups ADD COLUMN profiled_pass TEXT NOT NULL DEFAULT 'broadsiding'")
    connection.execute("CREATE TABLE cameras (name TEXT PRIMARY KEY, calibration TEXT NOT NULL) WITHOUT ROWID")
    # Version 1 did not note which calibrations were in use. They are those of each camera's latest end.
    connection.execute(
        "INSERT INTO cameras SELECT camera, json_extract(record, '$.calibration') FROM ends WHERE id IN"
        " (SELECT max(id) FROM ends WHERE json_valid(record) GROUP BY camera) AND record LIKE '%\"calibration\":%'"
    )
    # A set has only the steady clock's time. Its piece has both clocks'.
    clock_offset_s = (
        "(SELECT created_at - json_extract(r.record, '$.created_s') FROM pieces JOIN piece_records AS r USING (id)"
        " WHERE id = setups.piece AND json_valid(r.record))"
    )
    _rewrite(connection, "setups", _setup_from_version1, f"coalesce({clock_offset_s}, 0)")
    trim_mm = "coalesce((SELECT CAST(value AS REAL) FROM facts WHERE name = 'trim_mm'), 25.0)"
    _rewrite(connection, "ends", _end_from_version1, trim_mm)
    _rewrite(connection, "piece_records", _piece_from_version1, trim_mm)
    connection.execute("DELETE FROM facts WHERE name = 'trim_mm'")
    connection.execute("CREATE INDEX learnable_pieces ON pieces (id) WHERE learnable")
    connection.execute("ALTER TABLE pieces ADD COLUMN gives_feedback INTEGER NOT NULL DEFAULT 0")
    connection.execute("UPDATE pieces SET gives_feedback = intermediate_area_mm2 IS NOT NULL")
    _add_outcomes(connection)
    for column in ("sizing_code TEXT", "sizing_outcome TEXT", "sizing_followed INTEGER", "sizing_saving_mm2 REAL"):
        connection.execute(f"ALTER TABLE pieces ADD COLUMN {column}")
    for column in ("length_mm REAL", "width_error_mm REAL", "camber_mm REAL", "yield_share REAL", "fit TEXT"):
        connection.execute(f"ALTER TABLE pieces ADD COLUMN {column}")
    for column in (
        *("side_mm2 REAL", "side_kg REAL", "width_prediction_error_mm REAL", "grade TEXT NOT NULL DEFAULT ''"),
        *("given_length_percent REAL", "given_width_mm REAL", "needed_length_percent REAL", "needed_width_mm REAL"),
        *("uncertain_length_percent REAL", "uncertain_width_mm REAL"),
    ):
        connection.execute(f"ALTER TABLE pieces ADD COLUMN {column}")


def _add_outcomes(connection: sqlite3.Connection) -> None:
    """Each piece's row gains its route and what became of its advice, and deleted ends leave the counts."""
    for column in ("route TEXT NOT NULL DEFAULT 'broadsided'", "outcome TEXT", "expected_saving_mm2 REAL"):
        connection.execute(f"ALTER TABLE pieces ADD COLUMN {column}")
    connection.execute("UPDATE pieces SET route = 'straight' WHERE width_ratio < 1.03")
    connection.execute(
        "UPDATE pieces SET followed = iif(lapse IS NULL, followed, nullif(followed, 0)),"
        " outcome = iif(lapse IS NULL OR followed, setup_code, lapse), expected_saving_mm2 = saving_mm2"
        " FROM (SELECT id AS row, nullif(json_extract(setup, '$.ended'), 'rolled') AS lapse,"
        "  iif(json_type(setup, '$.advice.settings') = 'object', json_extract(setup, '$.advice.expected_saving_mm2'),"
        "  NULL) AS saving_mm2 FROM (SELECT id, iif(json_valid(record),"
        "  json_extract(record, '$.profiles.broadsiding.setup'), NULL) AS setup FROM piece_records)) WHERE id = row"
    )
    connection.execute(
        "CREATE TRIGGER uncount_end AFTER DELETE ON ends BEGIN UPDATE end_counts SET count = count - 1"
        " WHERE (hour, camera, code) = (CAST(old.seen_at / 3600 AS INTEGER), old.camera, old.code); END"
    )


def _setup_from_version1(setup: Json, clock_offset_s: float) -> Json:
    context = {"issued_at": setup["issued_s"] + clock_offset_s, "skipped_s": 0.0, "lag_s": 0.0, "calibrations": {}}
    setup["context"] = context | {"learning": False}
    setup["advice"] = setup["advice"] and setup["advice"] | {"exploring": False}
    setup["addition"] = "centre_dip"
    if setup["acknowledged"] and setup["ended"] == "withdrawn":  # in version 1, only rolling did that
        setup["ended"] = "rolled"
    return setup


def _end_from_version1(end: Json, trim_mm: float) -> Json:
    end["camera"], end["attribution"] = end.pop("stand"), end.pop("verdict")
    end["attribution"]["stand"] = None if end["attribution"]["piece"] is None else end["camera"]
    end["attribution"]["off_width"] = False
    if shape := end["attribution"]["shape"]:
        shape |= {"trim_mm": trim_mm, "width_uncertainty_mm": None}
    return end | {"crossing": dict.fromkeys(["duration_s", "steel_before_s", "empty_before_s"], 0.0), "plate": None}


def _piece_from_version1(piece: Json, trim_mm: float) -> Json:
    profile = {key: piece.pop(key) for key in ("own", "setup", "applied", "applied_s")}
    profile |= {"said_rolled": False, "premises": None}
    if profile["setup"]:
        _setup_from_version1(profile["setup"], piece["created_at"] - piece["created_s"])
    piece["profiles"] = {"broadsiding": profile} if profile["own"] or profile["applied"] else {}
    piece["ends"] = [_end_from_version1(end, trim_mm) for end in piece["ends"]]
    piece["passes"] = [event | {"length_mm": 0.0, "trim_mm": trim_mm, "age_s": 0.0} for event in piece["passes"]]
    unknown = ("temperature_c", "route", "broadsiding_thickness_mm", "ordered_width_mm", "ordered_length_mm", "trim_mm")
    piece["order"], piece["trim_mm"] = {"grade": "", "further_lengths_mm": [], **dict.fromkeys(unknown)}, trim_mm
    piece["conflict"], piece["conflict_s"] = piece.pop("doubt"), 0.0
    return piece | {"forecast": piece["forecast"] and piece["forecast"] | {"widths": None}}


def _rewrite(connection: sqlite3.Connection, table: str, convert: Callable[..., Json], *arguments: str) -> None:
    """Pass each JSON record of a table through `convert`, with the values of the SQL expressions in `arguments`."""

    def converted(text: bytes, *values: float) -> bytes:
        try:
            return to_json(convert(from_json(text), *values))
        except (ValueError, LookupError, TypeError, AttributeError):
            return text  # one damaged record must not cost the mill its history; whoever reads it is told

    connection.create_function("converted", -1, converted)
    call = ", ".join(["CAST(record AS BLOB)", *arguments])  # as bytes, since damage may not be UTF-8
    rows = connection.execute(f"SELECT rowid FROM {table}").fetchall()
    connection.executemany(f"UPDATE {table} SET record = CAST(converted({call}) AS TEXT) WHERE rowid = ?", rows)


STEPS: dict[int, Callable[[sqlite3.Connection], None]] = {1: _from_version1}  # by the version that each starts from
