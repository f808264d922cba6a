"""The survey file as the page edits it: points may still lack pixels, and the user's own columns are kept."""

from pathlib import Path

import numpy as np

from platevision.calibration.picker.lengths import length_text
from platevision.calibration.picker.points import AXES, Point
from platevision.calibration.table import survey
from platevision.calibration.table.survey import COLUMNS, FRAME_COLUMN
from platevision.files.atomic import write_file
from platevision.tables.quantities import find_quantity, require_quantity
from platevision.tables.reading import Table
from platevision.tables.rows import write_table
from platevision.tables.units import unit_in_brackets


def read_points(path: Path, encoding: str) -> list[Point]:
    """Read a survey file in which pixels and coordinates may be missing."""
    table = survey.read_point_table(path, encoding)
    numeric = [column for column in COLUMNS if find_quantity(table, column) or column in ("x_mm", "y_mm")]
    texts = {"name": survey.name_column(table), "clicked_on": FRAME_COLUMN if FRAME_COLUMN in table else None}
    cells = {field: table.text(column) for field, column in texts.items() if column}
    ours = [*(require_quantity(table, name).column for name in numeric), *filter(None, texts.values())]
    others = _other_columns(table, {table.index(column) for column in ours})
    points = []
    for row, numbers in enumerate(survey.point_values(table, numeric, allow_gaps=True).tolist()):
        given = {name: number for name, number in zip(numeric, numbers, strict=True) if not np.isnan(number)}
        fields = {name: length_text(number) if name in AXES else number for name, number in given.items()}
        fields |= {field: column[row] for field, column in cells.items()}
        own = {heading: column[row] for heading, column in others.items()}
        points.append(Point.model_validate({**fields, "others": own}).tidied())
    return points


def write_points(path: Path, points: list[Point]) -> None:
    """Write a survey file: name, COLUMNS, the frame, then the user's own columns."""
    others = list(dict.fromkeys(column for point in points for column in point.others))
    rows = (
        [point.name, point.u, point.v, *map(point.length_mm, AXES), point.clicked_on, *map(point.others.get, others)]
        for point in points
    )
    # The byte-order mark tells Excel the encoding, and outranks an --encoding that was meant for the file as it came.
    write_table(path, ["name", *COLUMNS, FRAME_COLUMN, *others], rows, "utf-8-sig")


def keep_original(path: Path) -> Path | None:
    """Copy a survey file that `write_points` did not write, as its titles and units will go. Returns the copy."""
    if not path.exists() or FRAME_COLUMN.encode() in (content := path.read_bytes()):
        return None
    copy = path.with_name(f"{path.name}.original")
    write_file(copy, content)
    return copy


def _other_columns(table: Table, taken: set[int]) -> dict[str, list[str]]:
    """The cells of the columns that are not `taken`, by a heading that includes any unit: no row of units is saved."""
    others: dict[str, list[str]] = {}
    for index, column in enumerate(table.columns):
        if index not in taken:
            unit = table.unit(index)
            heading = f"{column} ({unit})" if unit and not unit_in_brackets(column) else column
            others[f"{heading} {index + 1}" if heading in others else heading] = table.text(index)
    return others
