"""What a stand's camera sees as one piece runs past: a few frames of its head, then a few of its tail."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from platevision.core.arrays import Array
from platevision.core.messages import Stand
from platevision.core.pieces import Piece
from platevision.simulator.frames import ImagingConditions, Plate, Renderer

END_POSITIONS_MM = (-650.0, 0.0, 650.0)  # along the table, in successive frames
GLOW: dict[Stand, tuple[float, float]] = {"roughing": (170, 220), "finishing": (120, 180)}  # the plate has cooled


def plate_after(stand: Stand, rolled: Piece, rng: np.random.Generator) -> Plate:
    """A rolled piece as it leaves this stand, a little off the table's axis."""
    slab, ends = rolled.slab, rolled.intermediate if stand == "roughing" else rolled.finished
    assert ends and rolled.mid_thickness_mm
    thickness_mm = rolled.mid_thickness_mm if stand == "roughing" else slab.target_thickness_mm
    length_mm = slab.plate_length_mm * slab.target_thickness_mm / thickness_mm
    offset_y_mm, skew_deg = rng.uniform(-80, 80), rng.uniform(-0.8, 0.8)
    return Plate(slab.plate_width_mm, thickness_mm, length_mm, ends.head_mm, ends.tail_mm, 0.0, offset_y_mm, skew_deg)


def passage(stand: Stand, plate: Plate, renderer: Renderer, rng: np.random.Generator) -> Iterator[Array]:
    """Yield three frames of the head and then three of the tail, under one random set of imaging conditions."""
    conditions = ImagingConditions(
        glow=rng.uniform(*GLOW[stand]),
        steam=rng.uniform(0.2, 1.2),
        scale=rng.uniform(0.03, 0.15),
        reflection=rng.uniform(0.1, 0.3),
    )
    for ahead_mm in (0.0, plate.length_mm):
        for x_mm in END_POSITIONS_MM:
            yield renderer.render([replace(plate, head_x_mm=x_mm + ahead_mm)], conditions, rng)


def empty_table(renderer: Renderer, rng: np.random.Generator) -> Array:
    """Render a frame with no plate."""
    return renderer.render([], ImagingConditions(), rng)
