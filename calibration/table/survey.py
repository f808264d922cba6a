"""Points whose place is known both in the frame and on the table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from platevision.calibration.lens.boards import Board
from platevision.core.arrays import Array
from platevision.core.errors import InputError, errors_at
from platevision.tables.layout import named_lines
from platevision.tables.quantities import columns_starting, find_quantity, numbers_in
from platevision.tables.reading import Table, read_table

COLUMNS = ("u", "v", "x_mm", "y_mm", "z_mm")
FRAME_COLUMN = "clicked_on"  # the fingerprint of the frame that a point's pixel belongs to
NAME_COLUMNS = ("name", "point", "id", "label")
POSSIBLE_HEIGHT_COLUMNS = ("z", "zmm", "zcm", "zm", "h", "height", "elevation")
MAX_POINTS = 2000
MAX_COORDINATE = 1e10  # a national grid in mm
MAX_BOARD_HEIGHT_MM = 2000.0

FrameDirection = Literal["up", "down", "left", "right"]
DIRECTIONS: dict[FrameDirection, tuple[int, int]] = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Survey:
    """Control points, each with a name, a pixel and a position in the table frame. `source` names them in errors."""

    source: str
    names: Array  # (n,) of text
    pixels: Array  # (n, 2)
    points_mm: Array  # (n, 3)
    clicked_on: str = ""  # the fingerprint of the pixels' frame, if it is known

    def __len__(self) -> int:
        return len(self.pixels)

    def subset(self, chosen: Array) -> Self:
        """The survey with only the points that the mask (n,) selects."""
        return replace(self, names=self.names[chosen], pixels=self.pixels[chosen], points_mm=self.points_mm[chosen])

    def in_frame(self, image_size: tuple[int, int]) -> Array:
        """The mask, (n,), of points whose pixel lies inside the frame."""
        return np.asarray(((self.pixels >= -0.5) & (self.pixels <= np.array(image_size) - 0.5)).all(axis=1))

    def rows(self) -> list[str]:
        """Each point as the text 'u, v, x_mm, y_mm, z_mm', as the calibration file stores it."""
        return [", ".join(f"{value:.12g}" for value in row) for row in np.c_[self.pixels, self.points_mm].round(3)]


def nearest_direction(step_px: Array) -> FrameDirection:
    """The name of the direction in the frame that is nearest to a step in u and v, (2,)."""
    return max(DIRECTIONS, key=lambda name: float(step_px @ DIRECTIONS[name]))


def read_survey(path: Path, encoding: str = "utf-8", sheet: str | None = None) -> Survey:
    """Read a survey from a CSV file or a workbook. Without a z_mm column, z is 0."""
    table = _placed_rows(read_point_table(path, encoding, sheet))
    values = point_values(table, COLUMNS if find_quantity(table, "z_mm") else COLUMNS[:4])
    values = np.pad(values, ((0, 0), (0, 5 - values.shape[1])))
    column = name_column(table)
    labels = table.text(column) if column else [""] * len(table)
    rows = zip(labels, table.lines, strict=True)
    names = [f"{label} (line {line})" if label else f"line {line}" for label, line in rows]
    return Survey(str(path), np.array(names), values[:, :2], values[:, 2:], _shared_frame(table))


def _placed_rows(table: Table) -> Table:
    """The table without the markers that have no pixel, such as those that were skipped on the page."""
    unplaced = np.isnan(point_values(table, COLUMNS[:2], allow_gaps=True)).all(axis=1)
    if unplaced.all():
        raise InputError(f"{table.path}: no point has a pixel yet; click them with `platevision calibrate pick`")
    lines = np.array(table.lines)
    if unplaced.any():
        log.warning("note: %s: passed over %s (no pixel)", table.path, named_lines(lines[unplaced].tolist()))
    return replace(table, cells=table.cells[~unplaced], lines=lines[~unplaced].tolist())


def _shared_frame(table: Table) -> str:
    """The fingerprint of the frame that the pixels were clicked on, or "" if the file does not say."""
    frames = table.text(FRAME_COLUMN) if FRAME_COLUMN in table else [""]
    if strays := [row for row, frame in enumerate(frames) if frame != frames[0]]:
        raise InputError(
            f"{table.place(strays[0], FRAME_COLUMN)}: this pixel was not clicked on the same frame as that of line "
            f"{table.lines[0]}; open the file with `platevision calibrate pick`, and place or clear the old pixels"
        )
    return frames[0]


def read_point_table(path: Path, encoding: str, sheet: str | None = None) -> Table:
    """Read a file of points as a table. Refuses too many rows, or heights under another name than z_mm."""
    table = read_table(path, encoding, COLUMNS, sheet).with_numbers_in(COLUMNS)
    if len(table) > MAX_POINTS:
        raise InputError(f"{path}: has {len(table):,} points; the limit is {MAX_POINTS:,}")
    # Heights that were passed over would silently count as 0.
    lookalikes = [column for stem in POSSIBLE_HEIGHT_COLUMNS for column in columns_starting(table, stem)]
    if lookalikes and not find_quantity(table, "z_mm"):
        raise InputError(
            f"{path}: has a column {lookalikes[0]}; if it holds heights, name it z_mm and give millimetres, "
            "and if not, rename it"
        )
    return table


def point_values(table: Table, columns: Sequence[str], allow_gaps: bool = False) -> Array:
    """The numbers in some of COLUMNS, (points, columns): u and v in pixels, the others in mm."""
    units = {name: "mm" if name.endswith("_mm") else "px" for name in columns}
    values = np.hstack([numbers_in(units[name], table, [name], allow_gaps) for name in columns])
    if (huge := np.argwhere(np.abs(values) > MAX_COORDINATE)).size:
        raise InputError(f"{table.place(huge[0, 0], columns[huge[0, 1]])}: is far too large")
    return values


def name_column(table: Table) -> str | None:
    """The column that names the points, if there is one."""
    return next((column for column in NAME_COLUMNS if column in table), None)


def survey_of_board(frame: Array, board: Board, height_mm: float, downstream: FrameDirection, source: str) -> Survey:
    """Make a survey from the corners of a board that lies square to the rollers, with its face at `height_mm`.

    The middle of the corners found becomes the origin, and the board's axis nearest `downstream` becomes x.
    """
    if not 0 <= height_mm <= MAX_BOARD_HEIGHT_MM or 0 < height_mm < 0.5:
        raise InputError(f"--height {height_mm:g}: give the height of the board's face in millimetres, not metres")
    with errors_at(source, InputError):
        corners = board.find(frame)
    on_board = corners.board_mm[:, :2] - (corners.board_mm[:, :2].min(axis=0) + corners.board_mm[:, :2].max(axis=0)) / 2
    axes_px = np.linalg.lstsq(np.c_[on_board, np.ones(len(corners))], corners.pixels)[0][:2]
    alignment = axes_px @ DIRECTIONS[downstream] / np.linalg.norm(axes_px, axis=1)
    along = int(np.abs(alignment).argmax())
    x_sign = np.sign(alignment[along])
    # Seen from above, y lies anticlockwise of x; with v running down the frame, that makes the determinant negative.
    y_sign = -x_sign * np.sign(np.linalg.det(axes_px[[along, 1 - along]]))
    points_mm = np.c_[x_sign * on_board[:, along], y_sign * on_board[:, 1 - along], np.full(len(corners), height_mm)]
    return Survey(source, np.array([f"corner {index + 1}" for index in range(len(corners))]), corners.pixels, points_mm)
