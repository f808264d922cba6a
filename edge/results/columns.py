"""The pieces' figures as one array for each column. SQLite takes too long to group a year of them for a page."""

import sqlite3
from collections.abc import Iterator, Mapping
from typing import get_args

import numpy as np

from platevision.core.arrays import Array
from platevision.core.messages import SetupCode
from platevision.core.pieces import Route
from platevision.edge.history.reading import Period
from platevision.edge.history.summaries import ALLOWANCE_COLUMNS

Columns = Mapping[str, Array]  # named as in the table `pieces`; its NULL is NaN, or -1 in a flag

SETUP_CODES: tuple[SetupCode, ...] = get_args(SetupCode)  # each column of outcomes holds a position in this
ROUTES: tuple[Route, ...] = get_args(Route)  # likewise, `route`
PRODUCT_MIX = ("slab_thickness_mm", "plate_thickness_mm", "plate_width_mm", "plate_length_mm", "width_ratio")
OUTCOMES = ("area_mm2", "crop_kg", "prediction_error_mm", "head_symmetry", "tail_symmetry")
WHOLE_PLATE = ("yield_share", "width_error_mm", "camber_mm", "side_mm2", "side_kg", "width_prediction_error_mm")
KEPT_PIECES = 250_000  # 32 MB, and about a year of rolling
ROWS_AT_ONCE = 500  # converting them holds the GIL, which a slab request may be waiting for
ROWS_A_QUERY = 20_000  # the first reading would otherwise need its memory twice over


def _position(column: str, words: tuple[str, ...]) -> str:
    cases = " ".join(f"WHEN '{word}' THEN {number}" for number, word in enumerate(words))
    return f"CASE {column} {cases} ELSE -1 END"


_FLAGS = {
    "simulated": "simulated",
    "held_out": "held_out",
    **{name: f"coalesce({name}, -1)" for name in ("followed", "sizing_followed")},
    **{name: _position(name, SETUP_CODES) for name in ("outcome", "sizing_outcome")},
    "route": _position("route", ROUTES),
    # A plate may be rejected for the very shape that was measured.
    "rolled": "pass_count > 0 AND (NOT rejected OR length_mm IS NOT NULL) AND plate_width_mm IS NOT NULL",
    "short": "fit IS 'short'",
    "broadsided": "route = 'broadsided'",
}
_TYPES = {
    "id": "i4",
    "created_at": "f8",
    "grade": "i8",  # a hash of its name, which `grade_names` gives
    **dict.fromkeys(_FLAGS, "i1"),
    **dict.fromkeys(("hold_out_share", "expected_saving_mm2", "sizing_saving_mm2"), "f4"),
    **dict.fromkeys((*PRODUCT_MIX, *OUTCOMES, *WHOLE_PLATE, *ALLOWANCE_COLUMNS), "f4"),
}
_EXPRESSIONS = _FLAGS | {"grade": "text_hash(grade)"}


def read_columns(connection: sqlite3.Connection, period: Period) -> Columns:
    """The figures of all the period's pieces, each column (pieces,)."""
    return _read(connection, "created_at >= ? AND created_at < ?", *period)


def grade_names(connection: sqlite3.Connection, pieces: Columns) -> dict[int, str]:
    """The grade for each number in the column `grade`, as one of its latest pieces has it."""
    numbers, places = np.unique(pieces["grade"][::-1], return_index=True)
    rows = pieces["id"][::-1][places].tolist()
    found = (connection.execute("SELECT max(grade) FROM pieces WHERE id = ?", [row]).fetchone() for row in rows)
    return {number: name or "" for number, (name,) in zip(numbers.tolist(), found, strict=True)}


def has_sizing(pieces: Columns) -> bool:
    """Whether the mill asked for a sizing profile for any of these pieces."""
    return bool((pieces["sizing_outcome"] >= 0).any())


class ColumnCache:
    """The latest pieces. Each look reads only the rows that have changed. For one thread."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._columns = _read(connection, "FALSE")
        self._read_until_s: float | None = None
        self.is_partial = False  # the history holds older pieces than these

    def within(self, period: Period) -> Columns:
        """The period's pieces. The result is valid only until the next call."""
        self.refresh()
        created_at = self._columns["created_at"]
        return Selection(self._columns, (created_at >= period[0]) & (created_at < period[1]))

    def refresh(self) -> None:
        """Read the rows that have changed."""
        bounds = "SELECT (SELECT min(id) FROM pieces), (SELECT max(id) FROM pieces), max(touched_s) FROM pieces"
        oldest_id, last_id, touched_s = (value or 0 for value in self._connection.execute(bounds).fetchone())
        first_id = max(oldest_id, last_id - KEPT_PIECES + 1)
        self.is_partial = first_id > oldest_id
        if self._read_until_s is None:
            for start in range(first_id, last_id + 1, ROWS_A_QUERY):
                self._merge(first_id, "id >= ? AND id < ?", start, start + ROWS_A_QUERY)
        else:
            self._merge(first_id, "touched_s >= ? AND +id >= ?", self._read_until_s, first_id)
        self._read_until_s = touched_s
        self._drop_deleted(first_id)

    def _drop_deleted(self, first_id: int) -> None:
        """Forget the rows that the history has deleted. Only its count of rows shows that there are any."""
        count = "SELECT (SELECT count(*) FROM pieces) - count(*) FROM pieces WHERE id < ?"
        if self._connection.execute(count, [first_id]).fetchone()[0] != len(self._columns["id"]):
            rows = self._connection.execute("SELECT id FROM pieces WHERE id >= ?", [first_id])
            stays = np.isin(self._columns["id"], np.fromiter((row for (row,) in rows), int))
            self._columns = {name: values[stays] for name, values in self._columns.items()}

    def _merge(self, first_id: int, condition: str, *values: float) -> None:
        known, changed = self._columns, _read(self._connection, condition, *values)
        stays = (known["id"] >= first_id) & ~np.isin(known["id"], changed["id"])
        for name in known:
            known[name] = np.concatenate([known[name][stays], changed[name]])


class Selection(Mapping[str, Array]):
    """Some of the rows, given by a mask or by their places. A column is copied only while it is in use."""

    def __init__(self, columns: Columns, wanted: Array) -> None:
        self.columns, self.wanted = columns, wanted
        if isinstance(columns, Selection):  # go straight to its rows, or each look would copy all of them first
            rows = np.flatnonzero(columns.wanted) if columns.wanted.dtype == bool else columns.wanted
            self.columns, self.wanted = columns.columns, rows[wanted]

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.columns[name][self.wanted])

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


def _read(connection: sqlite3.Connection, condition: str, *values: float) -> dict[str, Array]:
    connection.create_function("text_hash", 1, hash)
    selected = ", ".join(_EXPRESSIONS.get(name, name) for name in _TYPES)
    rows = connection.execute(f"SELECT {selected} FROM pieces WHERE {condition}", values)
    row_type = np.dtype(list(_TYPES.items()))
    batches = [np.empty(0, row_type)]
    while batch := rows.fetchmany(ROWS_AT_ONCE):
        batches.append(np.array(batch, row_type))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in _TYPES}
