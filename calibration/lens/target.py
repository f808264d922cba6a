"""A board drawn for printing at true size."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline

from platevision.calibration.lens.boards import Board
from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.files.atomic import atomic_path

PAPERS_MM = {"A4": (297, 210), "A3": (420, 297), "A2": (594, 420), "A1": (841, 594), "A0": (1189, 841)}
MM_PER_INCH = 25.4
MARGIN_MM = 15.0  # the least; printers leave the edge blank, and the ruler stands there
RULER_MM = 100
PNG_DPI = 254  # ten dots a millimetre
MAX_PNG_SIDE_MM = 850

Square = tuple[float, float, float]  # left, top and side, in mm


def write_target(path: Path, board: Board) -> str:
    """Write PDF, SVG or PNG on the smallest paper that holds the board. Returns the paper's size in words."""
    board_mm = np.multiply(board.squares, board.square_mm)
    paper, page_mm = _paper_for(board_mm + 2 * max(MARGIN_MM, board.square_mm / 2))
    suffix = path.suffix.lower()
    if suffix not in (".pdf", ".svg", ".png"):
        raise InputError(f"{path}: give the target a name that ends in .pdf, .svg or .png")
    if suffix == ".png" and max(page_mm) > MAX_PNG_SIDE_MM:
        raise InputError(f"{path}: a {paper} page is too large for PNG; write .pdf or .svg")
    figure = Figure(figsize=(page_mm[0] / MM_PER_INCH, page_mm[1] / MM_PER_INCH))
    left, top = (page_mm - board_mm) / 2
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-left, page_mm[0] - left), ylim=(page_mm[1] - top, -top))
    axes.set_axis_off()
    # One path for all the black: separate shapes would show hairlines where they meet.
    unit = Outline.unit_rectangle()
    corners = np.asarray(unit.vertices)
    shapes = [Outline(corners * side + np.array([x, y]), unit.codes) for x, y, side in _black_squares(board)]
    axes.add_artist(PathPatch(Outline.make_compound_path(*shapes), color="black", linewidth=0, snap=False))
    middle, foot = board_mm[0] / 2, page_mm[1] - top
    axes.plot(middle + np.linspace(-0.5, 0.5, 11) * RULER_MM, np.full(11, foot - 9.5), "k|-", lw=0.5, ms=4, mew=0.5)
    caption = f"Print at 100%: this ruler must measure {RULER_MM} mm.    {board.options}"
    axes.text(middle, foot - 5.5, caption, ha="center", size=7)
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=PNG_DPI)
    return paper


def _paper_for(needed_mm: Array) -> tuple[str, tuple[float, float]]:
    for name, (long, short) in PAPERS_MM.items():
        if needed_mm.max() <= long and needed_mm.min() <= short:
            return name, (long, short) if needed_mm[0] >= needed_mm[1] else (short, long)
    return f"{needed_mm[0]:g} x {needed_mm[1]:g} mm", (needed_mm[0], needed_mm[1])


def _black_squares(board: Board) -> list[Square]:
    side = board.square_mm
    squares = [(x * side, y * side, side) for x, y in np.ndindex(board.squares) if (x + y) % 2 == 0]
    if board.kind == "charuco":
        markers = board.markers()
        cells = markers.markerSize + 2  # with its black border
        cell = board.marker_mm / cells
        for marker_id, corners in enumerate(board.charuco().getObjPoints()):
            left, top = corners[0][:2]
            black = np.argwhere(markers.generateImageMarker(marker_id, cells) == 0)
            squares += [(left + x * cell, top + y * cell, cell) for y, x in black]
    return squares
