"""One row of a table of pieces, given as a Python mapping with the table's column names."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANES
from platevision.core.errors import InputError, refused_as
from platevision.core.pieces import Ends, Piece, Slab
from platevision.core.profiles import SETTING_COLUMNS, ProfiledPass, ThicknessProfile
from platevision.tables.cell_numbers import MISSING
from platevision.tables.pieces import (
    ROUTE_COLUMN,
    SLAB_COLUMNS,
    THICKNESS_COLUMN,
    are_whole_widths,
    contour_columns,
    is_marked,
    require_route,
    require_temperature,
    require_trim,
    width_columns,
)

LATEST_TIME_S = 1e11  # a time in milliseconds since 1970 lies beyond this

_SECONDS = re.compile(r"\d{9,}(\.\d*)?")  # eight digits are a date
_CONTOUR_COLUMNS = {prefix: contour_columns(prefix) for prefix in ("mid_", "")}
_WIDTH_COLUMNS = {prefix: width_columns(prefix) for prefix in ("mid_", "")}
_GAPS = MISSING | {"<na>", "nat"}  # as text: a table's gaps, None and NaN, and those of pandas and NumPy


def piece_from(row: Mapping[str, Any], with_sides: bool = True) -> Piece:
    """The piece that the row describes. Names may be in any letter case, and numbers may be text.

    An optional value that is absent, None, empty or NaN is not known. Raises an InputError for a value of no use.
    With `with_sides` off, the sizing settings and the widths are not read.
    """
    if not hasattr(row, "items"):  # a pandas Series is no Mapping
        raise InputError(f"a piece must be a mapping from column names to values, not a {type(row).__name__}")
    known = _Row({str(name).lower(): value for name, value in row.items() if str(value).strip().lower() not in _GAPS})
    if not known.text("piece_id"):
        raise InputError("a piece has no piece_id")
    sizes, settings = (
        [known.required(name) for name in names] for names in (SLAB_COLUMNS, SETTING_COLUMNS["broadsiding"])
    )
    for name, size in zip(SLAB_COLUMNS, sizes, strict=True):
        if size <= 0:
            raise InputError(f"{known.place}: {name} must be above 0, not {size:g}")
    profiles: dict[ProfiledPass, ThicknessProfile] = {"broadsiding": ThicknessProfile(*settings)}
    sizing = [number for name in SETTING_COLUMNS["sizing"] if with_sides and (number := known.number(name)) is not None]
    if len(sizing) == len(SETTING_COLUMNS["sizing"]):
        profiles["sizing"] = ThicknessProfile(*sizing)
    return Piece(
        known.text("piece_id"),
        Slab(*sizes),
        profiles,
        mid_thickness_mm=known.number("Mid_thk"),
        intermediate=known.ends("mid_"),
        finished=known.ends(""),
        simulated=is_marked(known.text("simulated")),
        time_s=known.time_s(),
        grade=known.text("Grade"),
        temperature_c=require_temperature(known.number("Temp_c"), f"{known.place}, Temp_c"),
        trim_mm=require_trim(known.number("trim_mm"), f"{known.place}, trim_mm"),
        stated_route=require_route(known.text(ROUTE_COLUMN), f"{known.place}, {ROUTE_COLUMN}"),
        broadsiding_thickness_mm=max(known.number(THICKNESS_COLUMN) or 0, 0) or None,  # 0 or less is a gap
        mid_widths_mm=known.widths_mm("mid_") if with_sides else None,
        widths_mm=known.widths_mm("") if with_sides else None,
    )


class _Row:
    """The values that are no gaps, by their names in lower case."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values
        self.place = f"piece {self.text('piece_id')}"

    def text(self, name: str) -> str:
        value = self._values.get(name.lower(), "")
        # pandas turns the whole numbers of a column with gaps, or of a row with fractions, into floats.
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()

    def number(self, name: str) -> float | None:
        if (value := self._values.get(name.lower())) is None:
            return None
        with refused_as(
            f"{self.place}: {name} is {value!r}, which is not a number", TypeError, ValueError, OverflowError
        ):
            return float(np.asarray_chkfinite(float(value)))

    def required(self, name: str) -> float:
        if (number := self.number(name)) is None:
            raise InputError(f"{self.place}: has no {name}")
        return number

    def ends(self, prefix: str) -> Ends | None:
        """None if a point is missing, or if a contour is blank."""
        problem = f"{self.place}: a point of {prefix}head_* or {prefix}tail_* is not a number"
        with refused_as(problem, TypeError, ValueError):
            ends_mm = np.array([self._values.get(name) for name in _CONTOUR_COLUMNS[prefix]], float).reshape(2, LANES)
        return Ends(*ends_mm) if np.isfinite(ends_mm).all() and np.ptp(ends_mm, axis=1).all() else None

    def widths_mm(self, prefix: str) -> Array | None:
        """None if a width is missing, or if they are blank."""
        with refused_as(f"{self.place}: one of {prefix}width_* is not a number", TypeError, ValueError):
            widths_mm = np.array([self._values.get(name) for name in _WIDTH_COLUMNS[prefix]], float)
        return widths_mm if np.isfinite(widths_mm).all() and are_whole_widths(widths_mm) else None

    def time_s(self) -> float | None:
        """A date with no zone is in the computer's zone, as in a table."""
        time = self._values.get("time")
        if isinstance(time, str | datetime | np.datetime64) and not _SECONDS.fullmatch(self.text("time")):
            with refused_as(f"{self.place}: time is {time!r}; write it as in 2025-01-31 14:05", ValueError):
                return datetime.fromisoformat(self.text("time")).timestamp()
        if (time_s := self.number("time")) is not None and abs(time_s) > LATEST_TIME_S:
            raise InputError(f"{self.place}: time is {time_s:g}; give it as a date, or in seconds since 1970")
        return time_s
