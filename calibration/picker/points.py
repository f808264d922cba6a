"""A list of points as it is being typed, and the merging of two such lists."""

import hashlib
import json
from contextlib import suppress
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field

from platevision.calibration.picker.lengths import length_text, typed_mm
from platevision.calibration.table.survey import COLUMNS, MAX_COORDINATE, Survey
from platevision.core.errors import InputError

AXES = COLUMNS[2:]

Pixel = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)] | None


class Point(BaseModel):
    """A row of the survey file, and its JSON on the page. x, y and z are the text of their cells.

    `clicked_on` is the fingerprint of the frame that u and v belong to, and `others` has the user's own columns.
    """

    name: str = ""
    u: Pixel = None
    v: Pixel = None
    clicked_on: str = ""
    x_mm: str = ""
    y_mm: str = ""
    z_mm: str = ""
    others: dict[str, str] = {}

    def length_mm(self, axis: str) -> float | None:
        """What one of AXES holds: None for an empty x or y, and 0 for an empty z. Raises InputError if unclear."""
        if (text := getattr(self, axis)).strip():
            return typed_mm(text)
        return 0.0 if axis == "z_mm" else None

    @property
    def unclear(self) -> dict[str, str]:
        """Why each cell that cannot be read cannot, by axis."""
        reasons = {}
        for axis in AXES:
            try:
                self.length_mm(axis)
            except InputError as error:
                reasons[axis] = str(error)
        return reasons

    def tidied(self) -> Self:
        """A copy whose cells show what was read from them, in mm. Those that cannot be read stay as they were typed."""
        cells = {}
        for axis in AXES:
            with suppress(InputError):
                cells[axis] = "" if (length_mm := self.length_mm(axis)) is None else length_text(length_mm)
        return self.model_copy(update=cells)

    @property
    def digest(self) -> str:
        """A hash of the row, which is the same before it is saved and after it is read back."""
        others = {heading: text for heading, text in self.others.items() if text}
        fields = self.tidied().model_dump() | {"name": self.name.strip(), "others": others}
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:12]

    def is_placed_on(self, frame: str) -> bool:
        """Whether it has a pixel on the frame with this fingerprint."""
        return self.u is not None and self.v is not None and self.clicked_on == frame

    @property
    def missing_axes(self) -> list[str]:
        """Those of "x", "y" and "z" that are empty or cannot be read."""
        unclear = self.unclear
        return [axis[0] for axis in AXES if axis in unclear or self.length_mm(axis) is None]


def point_names(points: list[Point]) -> list[str]:
    """What messages call each point."""
    return [point.name.strip() or f"point {number}" for number, point in enumerate(points, 1)]


def survey_of(points: list[Point], frame: str, source: str) -> tuple[Survey, list[int]]:
    """Make a survey of the complete points that are placed on this frame. Also returns their indices in `points`."""
    complete = [index for index, point in enumerate(points) if point.is_placed_on(frame) and not point.missing_axes]
    rows = [[point.u, point.v, *map(point.length_mm, AXES)] for point in (points[index] for index in complete)]
    values = np.array(rows, float).reshape(-1, len(COLUMNS))
    return Survey(source, np.array(point_names(points))[complete], values[:, :2], values[:, 2:], frame), complete


def merged(ours: list[Point], theirs: list[Point], base: list[str]) -> list[Point]:
    """Join two lists that were both edited from the rows whose digests are `base`.

    A row that either side removed or changed goes, and each new one stays: a point that both changed is there twice.
    """
    old, in_ours, in_theirs = set(base), {point.digest for point in ours}, {point.digest for point in theirs}
    points = [point for point in theirs if point.digest in in_ours or point.digest not in old]
    points += [point for point in ours if point.digest not in in_theirs and point.digest not in old]
    places = {point.name: place for place, point in enumerate(theirs) if point.name}
    return sorted(points, key=lambda point: places.get(point.name, len(theirs)))
