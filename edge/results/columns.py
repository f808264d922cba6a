"""The pieces' figures as one array for each column. SQLite takes too long to group a year of them for a page."""

import sqlite3
from math import inf
from typing import get_args

import numpy as np

from platevision.core.arrays import Array
from platevision.core.messages import SetupCode
from platevision.edge.history.reading import Period

Columns = dict[str, Array]  # named as in the table `pieces`; NaN where that has NULL

SETUP_CODES: tuple[SetupCode, ...] = get_args(SetupCode)  # the column `setup_code` holds a position in this
PRODUCT_MIX = ("slab_thickness_mm", "plate_thickness_mm", "plate_width_mm", "plate_length_mm", "width_ratio")
TRIAL = ("simulated", "held_out", "hold_out_share", "followed", "setup_code")
OUTCOMES = ("area_mm2", "crop_kg", "prediction_error_mm", "head_symmetry", "tail_symmetry")
KEPT_PIECES = 250_000  # 20 MB, and about a year of rolling
ROWS_AT_ONCE = 500  # converting them holds Python's lock, which a slab request may be waiting for

_TYPES = dict.fromkeys(("id", "created_at", "touched_s"), "f8") | dict.fromkeys(PRODUCT_MIX + TRIAL + OUTCOMES, "f4")
_CODE_NUMBER = f"CASE setup_code {' '.join(f'WHEN {code!r} THEN {n}' for n, code in enumerate(SETUP_CODES))} END"
_SELECTED = ", ".join(_CODE_NUMBER if name == "setup_code" else name for name in _TYPES)


def read_columns(connection: sqlite3.Connection, period: Period) -> Columns:
    return _read(connection, "created_at >= ? AND created_at < ?", *period)


class ColumnCache:
    """The latest pieces. Each look reads only the rows that have changed. For one thread."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._columns = _read(connection, "FALSE")
        self.is_partial = False  # the history holds older pieces than these

    def within(self, period: Period) -> Columns:
        self.refresh()
        created_at = self._columns["created_at"]
        return _only(self._columns, (created_at >= period[0]) & (created_at < period[1]))

    def refresh(self) -> None:
        bounds = "SELECT (SELECT min(id) FROM pieces), (SELECT max(id) FROM pieces), min(touched_s) FROM pieces"
        first_id, last_id, oldest_s = (value or 0 for value in self._connection.execute(bounds).fetchone())
        self.is_partial = last_id - first_id >= KEPT_PIECES
        known, before_id = self._columns, last_id - KEPT_PIECES
        if len(known["id"]):
            changed = _read(self._connection, "touched_s >= ? AND +id > ?", known["touched_s"].max(), before_id)
        else:
            changed = _read(self._connection, "id > ?", before_id)
        # Housekeeping drops the pieces that were touched longest ago.
        stays = (known["id"] > before_id) & (known["touched_s"] >= (oldest_s if last_id else inf))
        recent = known["id"] >= changed["id"].min(initial=inf)
        stays[recent] &= ~np.isin(known["id"][recent], changed["id"])
        for name in known:
            known[name] = np.concatenate([known[name][stays], changed[name]])


def _only(columns: Columns, wanted: Array) -> Columns:
    return dict(columns) if wanted.all() else {name: values[wanted] for name, values in columns.items()}


def _read(connection: sqlite3.Connection, condition: str, *values: float) -> Columns:
    rows = connection.execute(f"SELECT {_SELECTED} FROM pieces WHERE {condition}", values)
    row_type = np.dtype(list(_TYPES.items()))
    batches = [np.empty(0, row_type)]
    while batch := rows.fetchmany(ROWS_AT_ONCE):
        batches.append(np.array(batch, row_type))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in _TYPES}
