"""What the simulated mill is asked to roll: sizes, grades and furnace temperatures. All of its figures are invented."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from platevision.core.pieces import Piece, Slab
from platevision.simulator.deformation import Steel

MEAN_BATCH_SLABS = 6
USUAL_TEMPERATURE_C = 1180.0
BATCH_TEMPERATURE_STD_C = 18.0
SLAB_TEMPERATURE_STD_C = 7.0  # within a batch


@dataclass(frozen=True)
class Grade:
    """A steel grade. Its flow stress and spread are factors on those of the commonest."""

    share: float  # of all batches
    flow_stress: float
    spread: float


COMMONEST_GRADE = "S355"
GRADES = {
    COMMONEST_GRADE: Grade(0.42, 1.0, 1.0),
    "S235": Grade(0.25, 0.88, 0.93),
    "AH36": Grade(0.17, 1.05, 1.04),
    "P265GH": Grade(0.10, 0.93, 0.96),
    "X70": Grade(0.06, 1.3, 1.14),
}


def batched_slabs(rng: np.random.Generator) -> Iterator[tuple[Slab, str, float]]:
    """Yield slabs for ever, each with its grade and temperature in °C. Those of a batch share their size and grade."""
    while True:
        slab, grade = _slab(rng), str(rng.choice(list(GRADES), p=[each.share for each in GRADES.values()]))
        furnace_c = rng.normal(USUAL_TEMPERATURE_C, BATCH_TEMPERATURE_STD_C)
        for _ in range(rng.geometric(1 / MEAN_BATCH_SLABS)):
            yield slab, grade, float(round(rng.normal(furnace_c, SLAB_TEMPERATURE_STD_C)))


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
        if 11_000 < slab.plate_length_mm < 32_000:
            return slab
