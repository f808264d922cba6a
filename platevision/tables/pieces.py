"""Pieces as rows of a table. The paper's column names live here, at the edge of the program."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, END_NAMES, LANES, irregular_area_mm2
from platevision.core.errors import InputError
from platevision.core.outlines import STATIONS
from platevision.core.pieces import Ends, Piece, Route, Slab
from platevision.core.profiles import SETTING_COLUMNS, ProfiledPass, ThicknessProfile
from platevision.tables.cell_numbers import MISSING
from platevision.tables.quantities import columns_starting, find_quantity, numbers_in, require_quantity
from platevision.tables.reading import Table, read_table
from platevision.tables.rows import Cell, write_table
from platevision.tables.time_order import oldest_first
from platevision.tables.times import read_times

SLAB_COLUMNS = ("Plt_thk", "Plt_wid", "Plt_len", "Tar_thk", "Ratio_width", "Ratio_length")
RECORD_COLUMNS = ("time", "trim_mm", "calibration", "calibration_replaced")  # when and how a piece was measured
STEEL_COLUMNS = ("Grade", "Temp_c")
ROUTE_COLUMN, THICKNESS_COLUMN = "Route", "Broad_thk"  # the thickness is that after the profiled broadsiding pass
ROUTES: dict[str, Route] = {route: route for route in get_args(Route)}
FURNACE_C = (700, 1400)
LONGEST_SLAB_MM = 20_000
MAX_TRIM_MM = 500
LEAST_USUAL_CROP_MM = 2.0  # camera noise alone gives about this
USUAL_WIDTH_SHARES = (0.9, 1.1)  # of the plate's planned width
_WIDTH_FIELDS = {"mid_": "mid_widths_mm", "": "widths_mm"}  # of Piece, by the prefix of their columns

# How far a piece has come: not yet rolled, seen after the roughing mill, or seen after the finishing mill too.
Stage = Literal["slab", "roughed", "finished"]


def contour_columns(prefix: str = "") -> list[str]:
    """head_1 to head_101, then tail_1 to tail_101, each after `prefix`."""
    return [f"{prefix}{end}_{lane}" for end in END_NAMES for lane in range(1, LANES + 1)]


def width_columns(prefix: str = "") -> list[str]:
    """width_1 to width_101, from the tail to the head, each after `prefix`."""
    return [f"{prefix}width_{station}" for station in range(1, STATIONS + 1)]


def read_pieces(
    path: Path,
    stage: Stage,
    encoding: str = "utf-8",
    *,
    sheet: str | None = None,
    sheet_option: str = "--sheet",
    timed: bool = True,
    with_sides: bool = True,
) -> list[Piece]:
    """Read one piece a row, in the file's order. The columns that `stage` needs must exist.

    Slabs yet to be rolled must be complete. In a record of rolled pieces, a gap in a contour, or a blank one, leaves
    the piece without those ends, and any other gap, or a size of 0, is NaN. Work that needs no times turns `timed`
    off, and is then not stopped by ambiguous ones.

    The sizing settings and the widths are read where the table has them, unless `with_sides` is off. A gap leaves a
    piece without its sizing profile, or without those widths.
    """
    table = read_table(path, encoding, SLAB_COLUMNS, sheet, sheet_option)
    is_rolled = stage != "slab"
    measured = ["Mid_thk", *contour_columns("mid_"), *contour_columns()] if is_rolled else []
    has_sizing = with_sides and any(columns_starting(table, name.lower()) for name in SETTING_COLUMNS["sizing"])
    widths = [
        prefix for prefix in _WIDTH_FIELDS if with_sides and is_rolled and columns_starting(table, f"{prefix}width_1")
    ]
    measured += [
        *SETTING_COLUMNS["sizing"] * has_sizing,
        *(name for prefix in widths for name in width_columns(prefix)),
    ]
    table = table.with_numbers_in(
        [*SLAB_COLUMNS, *SETTING_COLUMNS["broadsiding"], "trim_mm", THICKNESS_COLUMN, *measured]
    )
    sizes = [_sizes("mm", table, SLAB_COLUMNS[:4], is_rolled), _sizes("", table, SLAB_COLUMNS[4:], is_rolled)]
    slabs = [Slab(*row) for row in np.hstack(sizes).tolist()]
    settings = numbers_in("mm", table, SETTING_COLUMNS["broadsiding"], is_rolled).tolist()
    profiles: list[dict[ProfiledPass, ThicknessProfile]] = [{"broadsiding": ThicknessProfile(*row)} for row in settings]
    if has_sizing:
        for of_piece, row in zip(profiles, numbers_in("mm", table, SETTING_COLUMNS["sizing"], True), strict=True):
            of_piece |= {} if np.isnan(row).any() else {"sizing": ThicknessProfile(*row.tolist())}
    optional: dict[str, Sequence[Any]] = {"simulated": simulated_rows(table), **_read_record(table)}
    if is_rolled:
        optional["mid_thickness_mm"] = _or_none(_sizes("mm", table, ("Mid_thk",), True)[:, 0])
        optional["intermediate"] = _read_ends(table, "mid_")
    if stage == "finished" or (stage == "roughed" and columns_starting(table, "head_1")):
        optional["finished"] = _read_ends(table, "")
    optional |= {_WIDTH_FIELDS[prefix]: _read_widths(table, prefix, slabs) for prefix in widths}
    ids = table.text("piece_id")
    if timed and (times := read_times(table, ids=ids)):
        optional["time_s"] = _or_none(times.seconds)
    return [
        Piece(piece_id, slabs[row], profiles[row], **{field: values[row] for field, values in optional.items()})
        for row, piece_id in enumerate(ids)
    ]


def simulated_rows(table: Table) -> list[bool]:
    """For each row, whether the column `simulated` marks it."""
    return _flags(table, "simulated")


def is_marked(cell: str) -> bool:
    """Whether a cell of a column such as `simulated` says yes."""
    return cell.lower() not in ("", "0", "0.0", "0,0", "false", "no")


def are_whole_widths(widths_mm: Array) -> Array:
    """Whether each row, (..., 101), was measured: it has no gap or 0, and is not filled with one value."""
    return np.asarray((widths_mm > 0).all(axis=-1) & (np.ptp(widths_mm, axis=-1) > 0))


def require_temperature(temperature_c: float | None, place: str) -> float | None:
    """A furnace temperature, unless it is impossible. Historians write 0 or less for one that never came."""
    if temperature_c is None or temperature_c <= 0:
        return None
    if not FURNACE_C[0] <= temperature_c <= FURNACE_C[1]:
        raise InputError(
            f"{place}: is {temperature_c:g}, but a slab leaves the furnace at {FURNACE_C[0]} to {FURNACE_C[1]} °C"
        )
    return temperature_c


def require_route(word: str, place: str) -> Route | None:
    """The route that a cell names, in any letter case. None for a gap, or for `unknown` as in the mill's messages."""
    if (name := word.strip().lower()) in ROUTES or name in MISSING or name == "unknown":
        return ROUTES.get(name)
    raise InputError(f"{place}: is {word!r}; write {', '.join(ROUTES)} or nothing")


def require_trim(trim_mm: float | None, place: str) -> float | None:
    """A side trim, unless it is impossible."""
    if trim_mm and not 1 <= trim_mm <= MAX_TRIM_MM:
        raise InputError(f"{place}: must be 0, or 1 to {MAX_TRIM_MM} mm, not {trim_mm:g}")
    return trim_mm


def in_rolling_order(pieces: Sequence[Piece]) -> list[Piece]:
    """Oldest first by `time_s`. Pieces that have no times at all stay in the order given."""
    times_s = np.array([piece.time_s for piece in pieces], dtype=float)
    ids = [piece.piece_id for piece in pieces]
    return [pieces[row] for row in oldest_first(times_s, [f"piece {each}" for each in ids], ids)]


def write_pieces(path: Path, pieces: Iterable[Piece], with_sizing: bool | None = None) -> None:
    """Write one piece a row. RECORD_COLUMNS and the widths are there if some piece has any of the first.

    The sizing settings and the widths are there if some piece has the first. Give `with_sizing` to say so beforehand,
    and the pieces need not all be in memory at once.
    """
    if with_sizing is None:
        pieces = list(pieces)
        with_sizing = any("sizing" in piece.profiles for piece in pieces)
    ahead, pieces = itertools.tee(pieces)
    is_recorded = any(piece.time_s is not None or piece.trim_mm is not None or piece.calibration for piece in ahead)
    del ahead  # or it would keep every piece in memory
    header = ["piece_id", *SLAB_COLUMNS, *SETTING_COLUMNS["broadsiding"], "Mid_thk", "Sh", "St", "simulated"]
    header += [*contour_columns("mid_"), *contour_columns(), *RECORD_COLUMNS, *STEEL_COLUMNS]
    header += [
        ROUTE_COLUMN,
        THICKNESS_COLUMN,
        *(widths := width_columns("mid_") + width_columns()),
        *SETTING_COLUMNS["sizing"],
    ]
    used = dict.fromkeys(RECORD_COLUMNS, is_recorded) | dict.fromkeys(widths, is_recorded or with_sizing)
    used |= dict.fromkeys(SETTING_COLUMNS["sizing"], with_sizing)
    is_used = [used.get(name, True) for name in header]
    rows = (list(itertools.compress(_row(piece), is_used)) for piece in pieces)
    write_table(path, list(itertools.compress(header, is_used)), rows)


def _row(piece: Piece) -> list[Cell]:
    intermediate, finished = _stacked(piece.intermediate), _stacked(piece.finished)
    trim_mm = DEFAULT_TRIM_MM if piece.trim_mm is None else piece.trim_mm
    areas = irregular_area_mm2(finished, piece.slab.plate_width_mm, trim_mm).round().tolist()
    points = np.r_[intermediate.ravel(), finished.ravel()].round(2).tolist()
    described = [piece.piece_id, *astuple(piece.slab), *astuple(piece.broadsiding), piece.mid_thickness_mm]
    time = None if piece.time_s is None else datetime.fromtimestamp(piece.time_s, UTC).isoformat()
    record = [time, piece.trim_mm, piece.calibration, int(piece.calibration_replaced)]
    order = [piece.grade, piece.temperature_c, piece.stated_route, piece.broadsiding_thickness_mm]
    widths = [
        [None] * STATIONS if each is None else each.round(2).tolist() for each in (piece.mid_widths_mm, piece.widths_mm)
    ]
    sizing = astuple(piece.profiles["sizing"]) if "sizing" in piece.profiles else (None,) * 4
    return [*described, *areas, int(piece.simulated), *points, *record, *order, *widths[0], *widths[1], *sizing]


def _stacked(ends: Ends | None) -> Array:
    return np.full((2, LANES), np.nan) if ends is None else np.array([ends.head_mm, ends.tail_mm], dtype=float)


def _read_record(table: Table) -> dict[str, Sequence[Any]]:
    """What is known of each piece beyond its sizes and ends, by the fields of Piece."""
    record: dict[str, Sequence[Any]] = {"calibration_replaced": _flags(table, "calibration_replaced")}
    if "calibration" in table:
        record["calibration"] = table.text("calibration")
    if "Grade" in table:
        record["grade"] = ["" if grade.lower() in MISSING else grade for grade in table.text("Grade")]
    if "Temp_c" in table:
        record["temperature_c"] = _read_temperatures(table)
    if find_quantity(table, "trim_mm"):
        trims_mm = _or_none(numbers_in("mm", table, ["trim_mm"], allow_gaps=True)[:, 0])
        record["trim_mm"] = [require_trim(each, table.place(row, "trim_mm")) for row, each in enumerate(trims_mm)]
    if ROUTE_COLUMN in table:
        words = enumerate(table.text(ROUTE_COLUMN))
        record["stated_route"] = [require_route(word, table.place(row, ROUTE_COLUMN)) for row, word in words]
    if find_quantity(table, THICKNESS_COLUMN):
        record["broadsiding_thickness_mm"] = _or_none(_sizes("mm", table, (THICKNESS_COLUMN,), True)[:, 0])
    return record


def _read_temperatures(table: Table) -> list[float | None]:
    """A few impossible ones are a pyrometer's dropouts, and count as gaps. If most are, the column is refused."""
    given_c = numbers_in("c", table, ["Temp_c"], allow_gaps=True)[:, 0]
    is_possible = (given_c >= FURNACE_C[0]) & (given_c <= FURNACE_C[1])
    if len(impossible := np.flatnonzero((given_c > 0) & ~is_possible)) >= max(is_possible.sum(), 1):
        require_temperature(given_c[impossible[0]], table.place(impossible[0], "Temp_c"))
    return _or_none(np.where(is_possible, given_c, np.nan))


def _flags(table: Table, column: str) -> list[bool]:
    marks = table.text(column) if column in table else [""] * len(table)
    return list(map(is_marked, marks))


def _or_none(values: Array) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


def _read_points(table: Table, columns: list[str], kind: str) -> Array:
    points = numbers_in("mm", table, columns, allow_gaps=True)
    units = {quantity.unit: quantity.column for quantity in (require_quantity(table, name) for name in columns)}
    if "" in units and (others := sorted(units.keys() - {"", "mm"})):
        # One heading may be meant for all the points, or for its own column alone.
        raise InputError(
            f"{table.path}: {units[others[0]]} is in {others[0]}, but {units['']} has no unit; "
            f"give the unit of every {kind} column, or of none"
        )
    return points


def _read_ends(table: Table, prefix: str) -> list[Ends | None]:
    ends = _read_points(table, contour_columns(prefix), "contour").reshape(-1, 2, LANES)
    crops_mm = np.ptp(ends, axis=2)
    seen = (crops_mm > 0).all(axis=1)  # not with a gap, nor where a historian filled a contour with one value
    if seen.any() and (longest_mm := np.median(crops_mm[seen].max(axis=1))) < LEAST_USUAL_CROP_MM:
        raise InputError(
            f"{table.path}: the contours in {prefix}head_* and {prefix}tail_* reach only about {longest_mm:.2g}; "
            "are they in metres? Give them in mm"
        )
    return [Ends(*both) if is_seen else None for both, is_seen in zip(ends, seen, strict=True)]


def _read_widths(table: Table, prefix: str, slabs: list[Slab]) -> list[Array | None]:
    widths_mm = _read_points(table, width_columns(prefix), "width")
    seen = are_whole_widths(widths_mm)
    with np.errstate(all="ignore"):
        shares = widths_mm.mean(axis=1) / [slab.plate_width_mm for slab in slabs]
    known = shares[(np.ptp(widths_mm, axis=1) > 0) & np.isfinite(shares)]
    if known.size and not USUAL_WIDTH_SHARES[0] <= (share := np.median(known)) <= USUAL_WIDTH_SHARES[1]:
        raise InputError(
            f"{table.path}: the widths in {prefix}width_* are about {share:.2g} times Plt_wid x Ratio_width; "
            "give the whole width, in mm"
        )
    return [each if is_seen else None for each, is_seen in zip(widths_mm, seen, strict=True)]


def _sizes(unit: str, table: Table, columns: tuple[str, ...], allow_gaps: bool) -> Array:
    values = numbers_in(unit, table, columns, allow_gaps)
    for name, sizes in zip(columns, values.T, strict=True):
        if (given := require_quantity(table, name).unit) not in ("", "mm") and (sizes > LONGEST_SLAB_MM).mean() > 0.5:
            raise InputError(f"{table.path}: {name} is in {given}, by its heading, but no slab is so large")
    if allow_gaps:
        return np.where(values > 0, values, np.nan)  # historians write 0 or -1 for a value that never came
    for row, column in np.argwhere(values <= 0)[:1]:
        raise InputError(f"{table.place(row, columns[column])}: must be above 0, not {values[row, column]:g}")
    return values
