"""Product families: plates of one grade, one band of thickness and one of width."""

from typing import NamedTuple, Self

import numpy as np

from platevision.core.arrays import Array

THICKNESS_STEPS_MM, WIDTH_STEPS_MM = (20, 40), (2000, 3000)  # of the plate, between one family and the next


class Band(NamedTuple):
    """The sizes from one step up to, but not including, the next. None stands for no bound."""

    from_mm: int | None
    under_mm: int | None

    def __str__(self) -> str:
        if self.from_mm and self.under_mm:
            return f"{self.from_mm} to {self.under_mm}"
        return f"from {self.from_mm}" if self.from_mm else f"under {self.under_mm}"


class Product(NamedTuple):
    """A product family."""

    grade: str  # in capitals; empty if it is not known
    thickness: Band
    width: Band

    @classmethod
    def of(cls, grade: str, thickness_mm: float, width_mm: float) -> Self:
        """The family of a plate with these sizes, as rolled."""
        return cls(grade.upper(), _band(thickness_mm, THICKNESS_STEPS_MM), _band(width_mm, WIDTH_STEPS_MM))

    @property
    def name(self) -> str:
        """Such as `S355, 20 to 40 mm thick, under 2000 mm wide`."""
        return ", ".join(filter(None, [self.grade, f"{self.thickness} mm thick", f"{self.width} mm wide"]))


def size_classes(thicknesses_mm: Array, widths_mm: Array) -> Array:
    """A number for each plate, which is the same for plates in the same two bands."""
    places = np.digitize(thicknesses_mm, THICKNESS_STEPS_MM), np.digitize(widths_mm, WIDTH_STEPS_MM)
    return np.asarray(places[0] * (len(WIDTH_STEPS_MM) + 1) + places[1], np.int8)


def _band(size_mm: float, steps_mm: tuple[int, ...]) -> Band:
    place = int(np.digitize(size_mm, steps_mm))
    return Band(*[None, *steps_mm, None][place : place + 2])
