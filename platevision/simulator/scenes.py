"""Random plate ends under named conditions, each with its true outline: what the gauge is tested and measured on."""

from dataclasses import dataclass, replace

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, LANE_POSITIONS, EndName, from_shear_line
from platevision.simulator.frames import ImagingConditions, Plate

CONDITIONS = {
    "clear": ImagingConditions(),
    "dim": ImagingConditions(glow=55),
    "saturated": ImagingConditions(glow=520),
    "scale": ImagingConditions(scale=0.15),
    "water": ImagingConditions(water=0.1),
    "reflections": ImagingConditions(reflection=0.55, guides=0.3),
    "steam": ImagingConditions(steam=1.8),
    "sparks": ImagingConditions(sparks=150, hot_pixels=2000),
    "daylight": ImagingConditions(daylight=55),
    "dirty window": ImagingConditions(dirt=0.6, vignetting=0.5),
    "motion": ImagingConditions(travel_mm=14),
    "dark wall": ImagingConditions(side_face=0.5),
    "bright wall": ImagingConditions(glow=150, side_face=1.5),
    "mixed": ImagingConditions(glow=120, scale=0.08, reflection=0.3, steam=1.2, travel_mm=6, sparks=30, vignetting=0.3),
    "thick steam": ImagingConditions(steam=12),
}
SHAPES = ("tongue", "fishtail", "ears", "square", "notched", "rounded")


@dataclass(frozen=True, eq=False)
class Scene:
    """A plate with one end in view."""

    plate: Plate
    end: EndName  # the one in view

    @property
    def contour_mm(self) -> Array:
        """The true contour (101,) of the end in view."""
        return self.plate.head_mm if self.end == "head" else self.plate.tail_mm

    def moved(self, travel_mm: float) -> "Scene":
        """The same scene with the plate `travel_mm` further downstream."""
        return Scene(replace(self.plate, head_x_mm=self.plate.head_x_mm + travel_mm), self.end)


def random_scene(rng: np.random.Generator, shape: str | None = None) -> Scene:
    """Draw a plate of random size, place and skew with one end near the table's origin. `shape` is one of SHAPES."""
    contour_mm = random_contour(rng, shape or SHAPES[rng.integers(len(SHAPES))])
    end, length_mm, skew_deg = END_NAMES[rng.integers(2)], 12_000.0, rng.uniform(-3, 3)
    shear_x_mm = rng.uniform(-200, 400)
    plate = Plate(
        width_mm=rng.uniform(1600, 3200),
        thickness_mm=round(float(np.exp(rng.uniform(np.log(8), np.log(120)))), 1),
        length_mm=length_mm,
        head_mm=contour_mm,
        tail_mm=contour_mm,
        head_x_mm=shear_x_mm if end == "head" else length_mm - shear_x_mm,
        offset_y_mm=rng.uniform(-100, 100),
        skew_deg=skew_deg,
        neck_mm=rng.choice([0, rng.uniform(-12, 12)]),
    )
    return Scene(plate, end)


def random_contour(rng: np.random.Generator, shape: str) -> Array:
    """Draw a contour (101,) in mm of one of SHAPES, with some asymmetry and waviness."""
    lanes, from_side = LANE_POSITIONS, 1 - np.abs(LANE_POSITIONS)
    arch = 1 - np.abs(lanes) ** rng.uniform(2, 3.2)
    ears = np.exp(-(((from_side - rng.uniform(0.1, 0.2)) / 0.22) ** 2))
    notch = np.exp(-(((lanes - rng.uniform(-0.7, 0.7)) / rng.uniform(0.04, 0.08)) ** 2))
    corners = np.sqrt(1 - np.clip(1 - (from_side + 0.02) / rng.uniform(0.08, 0.2), 0, 1) ** 2)
    reach_mm = {
        "tongue": rng.uniform(200, 650) * arch,
        "fishtail": -rng.uniform(120, 400) * arch,
        "ears": rng.uniform(250, 500) * arch + rng.uniform(150, 330) * ears,
        "square": rng.uniform(-10, 10) * arch,
        "notched": rng.uniform(100, 350) * arch - rng.uniform(30, 90) * notch,
        "rounded": rng.uniform(-80, 150) * arch + rng.uniform(80, 200) * corners,
    }[shape]
    waves_mm = sum(3 * np.sin(rate * lanes + rng.uniform(0, 7)) for rate in rng.uniform(4, 14, 2))
    return from_shear_line(reach_mm + rng.uniform(-25, 25) * lanes + waves_mm)
