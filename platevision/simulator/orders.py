"""What the simulated mill is asked to roll: sizes, grades, temperatures and trims. All of its figures are invented."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from platevision.core.outlines import DEFAULT_SHRINKAGE_PERCENT, cold_over_hot
from platevision.core.pieces import Piece, Route, Slab
from platevision.simulator.deformation import Steel

MEAN_BATCH_SLABS = 6
USUAL_TEMPERATURE_C = 1180.0
BATCH_TEMPERATURE_STD_C = 18.0
SLAB_TEMPERATURE_STD_C = 7.0  # within a batch
LONGEST_PLATE_MM = 32_000
UNBROADSIDED_SPREAD = 1.01  # the plate's width over that of the slab, as it enters the stand
WIDTH_ALLOWANCE_MM = 40.0  # beyond the trim, for a barrel, for camber and for a width that is missed
LONGEST_ORDER_MM = 12_000.0
LENGTH_ALLOWANCE_MM, LENGTH_ALLOWANCE_SHARE = 300.0, 0.018  # for both ends, and for a slab that is too light
UNBROADSIDED_ALLOWANCE_SHARE = 0.03  # more length, for the long tongues of a plate that gets no profile
THICK_PLATE_MM, THICK_PLATE_TRIM_MM = 30.0, 10.0  # its sides bulge, so it is trimmed by this much more


@dataclass(frozen=True)
class Grade:
    """A steel grade. Its flow stress and spread are factors on those of the commonest."""

    share: float  # of all batches
    flow_stress: float
    spread: float
    trim_mm: float  # on each side


COMMONEST_GRADE = "S355"
GRADES = {
    COMMONEST_GRADE: Grade(0.42, 1.0, 1.0, 25.0),
    "S235": Grade(0.25, 0.88, 0.93, 20.0),
    "AH36": Grade(0.17, 1.05, 1.04, 25.0),
    "P265GH": Grade(0.10, 0.93, 0.96, 30.0),
    "X70": Grade(0.06, 1.3, 1.14, 35.0),
}


def batched_slabs(rng: np.random.Generator) -> Iterator[tuple[Slab, str, float]]:
    """Yield slabs for ever, each with its grade and temperature in °C. Those of a batch share their size and grade."""
    while True:
        slab, grade = _slab(rng), str(rng.choice(list(GRADES), p=[each.share for each in GRADES.values()]))
        furnace_c = rng.normal(USUAL_TEMPERATURE_C, BATCH_TEMPERATURE_STD_C)
        for _ in range(rng.geometric(1 / MEAN_BATCH_SLABS)):
            yield slab, grade, float(round(rng.normal(furnace_c, SLAB_TEMPERATURE_STD_C)))


def by_route(slab: Slab, route: Route) -> Slab:
    """The same slab, with the plate that this route makes of it. A cross-rolled slab's length becomes its width."""
    if route == "broadsided":
        return slab
    across_mm = slab.width_mm if route == "straight" else slab.length_mm
    width_ratio = round(UNBROADSIDED_SPREAD * across_mm / slab.width_mm, 3)
    thinnest_mm = slab.volume_mm3 / (across_mm * LONGEST_PLATE_MM)
    return with_width_ratio(
        replace(slab, target_thickness_mm=round(max(slab.target_thickness_mm, thinnest_mm), 1)), width_ratio
    )


def with_width_ratio(slab: Slab, width_ratio: float) -> Slab:
    """The same slab rolled to another width, and to the length that its volume then gives."""
    length_ratio = round(slab.thickness_mm / slab.target_thickness_mm / width_ratio, 3)
    return replace(slab, width_ratio=width_ratio, length_ratio=length_ratio)


def product_trim_mm(slab: Slab, grade: str) -> float:
    """The side trim for this grade and thickness of plate."""
    return GRADES[grade].trim_mm + THICK_PLATE_TRIM_MM * (slab.target_thickness_mm > THICK_PLATE_MM)


def ordered_size_mm(slab: Slab, trim_mm: float, route: Route = "broadsided") -> tuple[float, list[float]]:
    """The cold width that the customer gets, and the length of each plate that is cut from this one, in whole cm."""
    scale = cold_over_hot(DEFAULT_SHRINKAGE_PERCENT)
    width_mm = scale * slab.plate_width_mm - 2 * trim_mm - WIDTH_ALLOWANCE_MM
    allowed_share = LENGTH_ALLOWANCE_SHARE + UNBROADSIDED_ALLOWANCE_SHARE * (route != "broadsided")
    length_mm = scale * slab.plate_length_mm * (1 - allowed_share) - LENGTH_ALLOWANCE_MM
    count = math.ceil(length_mm / LONGEST_ORDER_MM)
    return width_mm // 10 * 10, [length_mm / count // 10 * 10] * count


def with_plate_size(slab: Slab, route: Route, width_mm: float, length_mm: float) -> Slab:
    """The slab that gives a plate of this hot size by the same route. Only a broadsided one keeps its section."""
    wider, longer = width_mm / slab.plate_width_mm, length_mm / slab.plate_length_mm
    across, along = {"broadsided": (1.0, wider * longer), "straight": (wider, longer), "cross": (longer, wider)}[route]
    slab_width_mm, slab_length_mm = across * slab.width_mm, along * slab.length_mm
    ratios = width_mm / slab_width_mm, length_mm / slab_length_mm
    return Slab(slab.thickness_mm, slab_width_mm, slab_length_mm, slab.target_thickness_mm, *ratios)


def steel_of(piece: Piece) -> Steel:
    """How a piece flows: colder steel is harder and spreads more. An unknown grade counts as the commonest."""
    grade = GRADES.get(piece.grade, GRADES[COMMONEST_GRADE])
    colder_c = 0.0 if piece.temperature_c is None else USUAL_TEMPERATURE_C - piece.temperature_c
    spread = grade.spread * math.exp(0.0015 * colder_c)
    return Steel(grade.flow_stress * math.exp(0.003 * colder_c), spread, spread)


def _slab(rng: np.random.Generator) -> Slab:
    while True:
        thickness, width = float(rng.choice([200, 230, 260])), float(rng.choice([1600, 1900, 2200]))
        length, width_ratio = float(rng.integers(2200, 3400)), round(rng.uniform(1.1, 1.6), 3)
        target = round(float(np.exp(rng.uniform(np.log(14), np.log(40)))), 1)
        slab = Slab(thickness, width, length, target, width_ratio, round(thickness / target / width_ratio, 3))
        if 11_000 < slab.plate_length_mm < LONGEST_PLATE_MM:
            return slab
