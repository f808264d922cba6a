"""One row of a table of pieces, given as a Python mapping with the table's column names."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np

from platevision.core.contours import LANES
from platevision.core.errors import InputError, refused_as
from platevision.core.pieces import Ends, Piece, Slab
from platevision.core.profiles import SETTING_COLUMNS, ThicknessProfile
from platevision.tables.pieces import SLAB_COLUMNS, contour_columns, is_marked, require_temperature

_CONTOUR_COLUMNS = {prefix: contour_columns(prefix) for prefix in ("mid_", "")}


def piece_from(row: Mapping[str, Any]) -> Piece:
    """The piece that the row describes. An optional value that is absent, None, empty or NaN is not known."""
    if _value(row, "piece_id") is None:
        raise InputError("a piece has no piece_id")
    piece_id = str(row["piece_id"])
    with_gaps = {name: _number(row, name) for name in (*SLAB_COLUMNS, *SETTING_COLUMNS)}
    numbers = [number for number in with_gaps.values() if number is not None]
    if missing := [name for name, number in with_gaps.items() if number is None]:
        raise InputError(f"piece {piece_id}: has no {missing[0]}")
    return Piece(
        piece_id,
        Slab(*numbers[: len(SLAB_COLUMNS)]),
        {"broadsiding": ThicknessProfile(*numbers[len(SLAB_COLUMNS) :])},
        mid_thickness_mm=_number(row, "Mid_thk"),
        intermediate=_ends(row, "mid_"),
        finished=_ends(row, ""),
        simulated=is_marked(str(_value(row, "simulated") or "")),
        time_s=_time_s(row),
        grade=str(_value(row, "Grade") or ""),
        temperature_c=require_temperature(_number(row, "Temp_c"), f"piece {piece_id}, Temp_c"),
    )


def _value(row: Mapping[str, Any], name: str) -> Any:
    value = row.get(name)
    return None if value == "" or (isinstance(value, float) and math.isnan(value)) else value


def _number(row: Mapping[str, Any], name: str) -> float | None:
    if (value := _value(row, name)) is None:
        return None
    with refused_as(f"piece {row['piece_id']}: {name} is {value!r}, which is not a number", TypeError, ValueError):
        return float(np.asarray_chkfinite(value, float))


def _ends(row: Mapping[str, Any], prefix: str) -> Ends | None:
    """None if a point is missing, or if a contour is blank."""
    with refused_as(
        f"piece {row['piece_id']}: a point of {prefix}head_* or {prefix}tail_* is not a number", TypeError, ValueError
    ):
        ends_mm = np.array([_value(row, name) for name in _CONTOUR_COLUMNS[prefix]], float).reshape(2, LANES)
    return Ends(*ends_mm) if np.isfinite(ends_mm).all() and np.ptp(ends_mm, axis=1).all() else None


def _time_s(row: Mapping[str, Any]) -> float | None:
    if not isinstance(time := _value(row, "time"), str | datetime):
        return _number(row, "time")
    with refused_as(f"piece {row['piece_id']}: time is {time!r}; write it as in 2025-01-31 14:05", ValueError):
        return (datetime.fromisoformat(time) if isinstance(time, str) else time).timestamp()
