"""Something that glows: where it lies on the table, which of its ends are in view, and its silhouette."""

from functools import cached_property

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, EndName
from platevision.edge.gauge.looks import Look
from platevision.edge.gauge.outlines import Outline
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.perspective import Perspective
from platevision.edge.gauge.picture import median
from platevision.edge.gauge.silhouette import Silhouette, trace

EVERY = 5  # of the rough outline's points: over so many, its staircase has a direction


class Body:
    """A plate, a part of one, or light."""

    def __init__(self, look: Look, outline: Outline, perspective: Perspective) -> None:
        self.look, self.outline, self.perspective = look, outline, perspective
        points_mm = perspective.on_table(outline.points[::EVERY])
        self._points_mm, self._steps_mm = points_mm[1:], points_mm[1:] - points_mm[:-1]
        self._on_border = outline.on_border[::EVERY][1:]
        self._length_mm, self._width_mm = (each.max() - each.min() for each in (points_mm.real, points_mm.imag))

    @cached_property
    def silhouette(self) -> Silhouette | None:
        """All of its visible edge, with or without an end. None if next to none of it is sharp."""
        return trace(self.look, self.outline, self.perspective)

    def ends(self) -> dict[EndName, float]:
        """The ends of which most is in view, each with its rough x in mm."""
        found: dict[EndName, float] = {}
        lengthwise_mm = np.abs(self._steps_mm.real)
        for end in END_NAMES:
            sideways_mm = self._sideways_mm(end)
            if sideways_mm[self._on_border].sum() < self._width_mm / 2:
                facing_mm = self._points_mm.real[(3 * sideways_mm > lengthwise_mm) & ~self._on_border]
                found |= {end: median(facing_mm)} if len(facing_mm) else {}
        is_a_roll = len(found) == len(END_NAMES) and self._length_mm < self._width_mm / 4
        return {} if is_a_roll else found

    def is_cut_off(self, end: EndName) -> bool:
        """Whether the frame's border cuts that end, or a side."""
        lengthwise_mm = np.abs(self._steps_mm.real)
        is_side_cut = lengthwise_mm[self._on_border].sum() > 0.3 * lengthwise_mm.sum()
        is_entering = self._on_border.any() and self._length_mm < self._width_mm / 2
        return bool(is_side_cut or is_entering or self._sideways_mm(end)[self._on_border].sum() > self._width_mm / 20)

    def is_as_wide_as(self, other: "Body") -> bool:
        """Whether one mill could have rolled both."""
        return bool(self._width_mm > P.narrowest_plate_share * other._width_mm)

    def lies_beyond(self, other: "Body", end: EndName) -> bool:
        """Whether this body is in line with the other, past that end of it."""
        offset_mm = self._points_mm.mean() - other._points_mm.mean()
        is_in_line = abs(offset_mm.imag) < other._width_mm / 2 and self._width_mm > other._width_mm / 4
        return bool((offset_mm.real > 0) == (end == "head") and is_in_line)

    def _sideways_mm(self, end: EndName) -> Array:
        """How far each step goes round that end. The outline runs anticlockwise, so towards +y round a head."""
        return np.asarray(np.maximum(self._steps_mm.imag if end == "head" else -self._steps_mm.imag, 0))
