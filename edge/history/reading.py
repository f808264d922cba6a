"""Reading the history. Readers have connections of their own, and never hold up the service."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from platevision.core.pieces import Piece
from platevision.core.records.ends import Calibrations, EndRecord
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import IssuedSetup, Moment
from platevision.edge.history.database import database_in, opened
from platevision.edge.history.dating import rising_times_s
from platevision.edge.history.record_schema import END_JSON, PIECE_JSON, SETUP_JSON

FEEDBACK_CANDIDATES = 100  # as many as the controller can still change
MOST_REPLAYED_BEFORE = 2000  # pieces; the mill's drift leaves next to nothing of older ones
ADVISED_CODES = ("recommended", "declined", "held_out", "shadow", "out_of_limits")  # the model was asked
# Conditions on the table `pieces`: all four ends are known; or the finished ones at least.
WHOLE, FINISHED = "learnable", "(learnable OR gives_feedback AND area_mm2 IS NOT NULL)"
SQLITE_SIGNATURE = b"SQLite format 3\0"

Period = tuple[float, float]  # from and until, in seconds since 1970
ALL_TIME = (-inf, inf)
Record = TypeVar("Record")


class Listed(NamedTuple):
    """A broadsided piece with applied settings and finished ends."""

    row: int
    time_s: float  # of the first last pass that was measured, in seconds since 1970
    calibration_replaced: bool
    is_whole: bool  # it has intermediate ends too
    has_sizing: bool  # its sizing profile was reported as applied


def is_history(path: Path) -> bool:
    """Whether `path` is a data folder or an SQLite file, rather than a table."""
    if not database_in(path).is_file():
        return False
    with database_in(path).open("rb") as file:
        return file.read(len(SQLITE_SIGNATURE)) == SQLITE_SIGNATURE


def learnable_pieces(path: Path, which: str = WHOLE) -> list[Piece]:
    """The broadsided pieces with applied settings that are WHOLE, or FINISHED, in rolling order."""
    with opened(path) as connection:
        return list(each_listed(connection, list_learnable(connection, ALL_TIME, which)))


def list_learnable(connection: sqlite3.Connection, period: Period = ALL_TIME, which: str = WHOLE) -> list[Listed]:
    """List the pieces that `learnable_pieces` gives, but without contours, so that a year of them fits in memory."""
    in_use = calibrations_in_use(connection)
    found = sorted(
        (
            _first_seen(record),
            record.id,
            record.has_replaced_calibration(in_use),
            bool(piece.intermediate),
            "sizing" in piece.profiles,
        )
        for record in pieces_in(connection, period, which)
        if (piece := record.as_piece()) and piece.finished
    )
    times_s = rising_times_s([moment for moment, *_ in found])
    return [Listed(row, time_s, *state) for (_, row, *state), time_s in zip(found, times_s, strict=True)]


def each_listed(connection: sqlite3.Connection, listed: Iterable[Listed]) -> Iterator[Piece]:
    """Read the listed pieces one by one."""
    for row, time_s, replaced, *_ in listed:
        for record in find_pieces(connection, "id = ?", row):
            if piece := record.as_piece():
                yield replace(piece, time_s=time_s, calibration_replaced=replaced)


def count_pieces(connection: sqlite3.Connection, period: Period = ALL_TIME) -> int:
    """How many pieces were first heard of in the period."""
    query = "SELECT count(*) FROM pieces WHERE created_at >= ? AND created_at < ?"
    return int(connection.execute(query, period).fetchone()[0])


def latest_learnable_period(connection: sqlite3.Connection, count: int) -> Period:
    """The period that holds the latest `count` learnable pieces."""
    query = "SELECT min(created_at) FROM (SELECT created_at FROM pieces WHERE learnable ORDER BY id DESC LIMIT ?)"
    return connection.execute(query, [count]).fetchone()[0] or -inf, inf


def count_learnable_after(connection: sqlite3.Connection, row: int) -> tuple[int, int]:
    """How many learnable pieces follow this row, and the last one's row. Their index makes all others cost nothing."""
    query = "SELECT count(*), coalesce(max(id), ?1) FROM pieces INDEXED BY learnable_pieces WHERE learnable AND id > ?1"
    count, last_row = connection.execute(query, [row]).fetchone()
    return count, last_row


def count_fit(listed: Iterable[Listed]) -> int:
    """How many are fit to train on."""
    return sum(each.is_whole and not each.calibration_replaced for each in listed)


def calibrations_in_use(connection: sqlite3.Connection) -> Calibrations:
    """The calibration that each camera last started with."""
    return dict(connection.execute("SELECT name, calibration FROM cameras"))


def feedback_before(connection: sqlite3.Connection, row: float = inf) -> list[PieceRecord]:
    """The latest pieces before this row that the controller may learn from, oldest first."""
    latest = "id < ? AND gives_feedback ORDER BY id DESC LIMIT ?"
    return list(find_pieces(connection, latest, row, FEEDBACK_CANDIDATES))[::-1]


def pieces_learned_before(connection: sqlite3.Connection, row: int) -> Iterator[PieceRecord]:
    """The pieces, oldest first, that the controller's state at this row rests on, as far back as a replay looks.

    That state starts afresh, from a bundle and a few pieces, whenever the model changes. Only what has been learned
    of the sides may outlast that.
    """
    advised = f"FROM pieces WHERE id < ?1 AND id > ?2 AND setup_code IN {ADVISED_CODES}"
    changed = f"SELECT max(id) {advised} AND model IS NOT (SELECT model {advised} ORDER BY id DESC LIMIT 1)"
    earliest = _back_from(connection, row, MOST_REPLAYED_BEFORE)
    sized = "SELECT 1 FROM pieces WHERE id <= ? AND id > ? AND sizing_code IS NOT NULL LIMIT 1"
    has_sizing = connection.execute(sized, [row, earliest]).fetchone()
    start = earliest if has_sizing else connection.execute(changed, [row, earliest]).fetchone()[0] or earliest
    return find_pieces(
        connection, "id >= ? AND id < ? ORDER BY id", _back_from(connection, start, FEEDBACK_CANDIDATES), row
    )


def latest_setup(connection: sqlite3.Connection) -> IssuedSetup | None:
    """The set that was issued last, for any piece."""
    row = connection.execute("SELECT record FROM setups ORDER BY sequence DESC LIMIT 1").fetchone()
    return _parsed(SETUP_JSON, row[0]) if row else None


def advised_since(connection: sqlite3.Connection, since_s: float) -> list[IssuedSetup]:
    """The latest set for which the model was asked, and all others of that kind since this steady time."""
    found: list[IssuedSetup] = []
    query = "SELECT record FROM setups ORDER BY sequence DESC LIMIT ?"
    for (text,) in connection.execute(query, [MOST_REPLAYED_BEFORE]).fetchall():
        if (setup := _parsed(SETUP_JSON, text)).issued_s < since_s and found:
            break
        if setup.advice:
            found.append(setup)
    return found


def pieces_in(connection: sqlite3.Connection, period: Period, condition: str = "TRUE") -> Iterator[PieceRecord]:
    """The period's pieces, oldest first. The + keeps SQLite from reading by time and then sorting whole records."""
    return find_pieces(connection, f"{condition} AND +created_at >= ? AND +created_at < ? ORDER BY id", *period)


def find_pieces(connection: sqlite3.Connection, condition: str, *values: str | float) -> Iterator[PieceRecord]:
    """The records that meet `condition`, our own SQL on the table `pieces`. Anything from outside goes in `values`."""
    query = f"SELECT record FROM pieces JOIN piece_records USING (id) WHERE {condition}"
    return (_parsed(PIECE_JSON, text) for (text,) in connection.execute(query, values))


def find_ends(connection: sqlite3.Connection, condition: str, *values: str | float) -> list[EndRecord]:
    """Like `find_pieces`, on the table `ends`."""
    rows = connection.execute(f"SELECT record FROM ends WHERE {condition}", values)
    return [_parsed(END_JSON, text) for (text,) in rows]


def read_fact(connection: sqlite3.Connection, name: str) -> str | None:
    """A value from the table `facts`, as text."""
    row = connection.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
    return str(row[0]) if row else None


def _back_from(connection: sqlite3.Connection, row: int, count: int) -> int:
    """The row that lies `count` pieces before this one. Those that gave no feedback, as straight ones, do not count."""
    query = "SELECT min(id) FROM (SELECT id FROM pieces WHERE id < ? AND gives_feedback ORDER BY id DESC LIMIT ?)"
    return int(min(connection.execute(query, [row, count]).fetchone()[0] or row, row - count))


def _first_seen(record: PieceRecord) -> Moment:
    """The bite of a piece's first measured pass. A pass has no time of day, so that is taken from one of its ends."""
    event = record.first_view()
    assert event
    end = record.final_ends(event.stand)[0]
    return Moment(event.bite_s, end.seen_at - (end.seen_s - event.bite_s))


def _parsed(kind: TypeAdapter[Record], text: str) -> Record:
    """SQLite has no checksums, so damage inside a record shows only here."""
    try:
        return kind.validate_json(text)
    except ValidationError as error:
        raise sqlite3.DatabaseError(f"the record that starts {text[:40]!r} is damaged") from error
