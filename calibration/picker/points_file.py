"""The survey file as the page edits it: points may still lack pixels, and the user's own columns are kept."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from platevision.calibration.table import survey
from platevision.calibration.table.survey import COLUMNS, MAX_COORDINATE, Survey
from platevision.tables.quantities import find_quantity, require_quantity
from platevision.tables.rows import write_table
from platevision.tables.units import unit_in_brackets

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)] | None


class Point(BaseModel):
    """A row of the survey file, and its JSON on the page. The coordinates' field names must be those of COLUMNS.

    `others` holds the user's own columns, by heading.
    """

    name: str = ""
    u: Coordinate = None
    v: Coordinate = None
    x_mm: Coordinate = None
    y_mm: Coordinate = None
    z_mm: Coordinate = 0.0
    others: dict[str, str] = {}

    @property
    def values(self) -> list[float | None]:
        """The coordinates in the order of COLUMNS, with None for a missing one."""
        return [self.u, self.v, self.x_mm, self.y_mm, self.z_mm]


def read_points(path: Path, encoding: str) -> list[Point]:
    """Read a survey file in which pixels and coordinates may be missing. Without a z_mm column, z is 0."""
    table = survey.read_point_table(path, encoding)
    ours = [column for column in COLUMNS if find_quantity(table, column) or column in ("x_mm", "y_mm")]
    numbers = survey.point_values(table, ours, allow_gaps=True)
    values = [[None if np.isnan(value) else value for value in row] for row in numbers.tolist()]
    named = survey.name_column(table)
    names = table.text(named) if named else [""] * len(table)
    known = [*(require_quantity(table, name).column for name in ours), named]
    taken = {table.index(column) for column in known if column}
    others: dict[str, list[str]] = {}
    for index, column in enumerate(table.columns):
        if index not in taken:
            # Save writes every column back, and no row of units.
            unit = table.unit(index)
            heading = f"{column} ({unit})" if unit and not unit_in_brackets(column) else column
            others[f"{heading} {index + 1}" if heading in others else heading] = table.text(index)
    return [
        Point(name=name, **dict(zip(ours, values[row], strict=True)), others={key: others[key][row] for key in others})
        for row, name in enumerate(names)
    ]


def write_points(path: Path, points: list[Point]) -> None:
    """Write a survey file: name, then COLUMNS, then the user's own columns."""
    others = list(dict.fromkeys(column for point in points for column in point.others))
    rows = ([point.name, *point.values, *map(point.others.get, others)] for point in points)
    write_table(path, ["name", *COLUMNS, *others], rows)


def survey_of(points: list[Point], source: str) -> tuple[Survey, list[int]]:
    """Make a survey of the points that have all their coordinates. Also returns their indices in `points`."""
    complete = [index for index, point in enumerate(points) if None not in point.values]
    values = np.array([points[index].values for index in complete], float).reshape(-1, 5)
    names = np.array([points[index].name or f"point {index + 1}" for index in complete])
    return Survey(source, names, values[:, :2], values[:, 2:]), complete
