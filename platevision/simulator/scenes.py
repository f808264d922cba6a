"""Random plate ends under named conditions, each with its true outline: what the gauge is tested and measured on."""

from dataclasses import dataclass, replace

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, LANE_POSITIONS, EndName, from_shear_line
from platevision.simulator.frames import ImagingConditions, Plate
from platevision.simulator.temperatures import Temperatures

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
    "dark side face": ImagingConditions(side_face=0.5),
    "bright side face": ImagingConditions(glow=150, side_face=1.5),
    "mixed": ImagingConditions(glow=120, scale=0.08, reflection=0.3, steam=1.2, travel_mm=6, sparks=30, vignetting=0.3),
    "cold edges": ImagingConditions(ambient=8, temperatures=Temperatures(middle_c=900, edge_drop_k=90)),
    "marked": ImagingConditions(ambient=8, temperatures=Temperatures(stripe_drop_k=60, skid_drop_k=50)),
    "shimmer": ImagingConditions(shimmer_px=0.5),
    "clipped early": ImagingConditions(glow=650, white_level=232),
    "soft lens": ImagingConditions(defocus_px=2.0),
    "black side face": ImagingConditions(side_face=0.12),
    "beam": ImagingConditions(beam_x_mm=(-1350, -1100)),  # across the plate behind a head, and just beyond a tail
    "thick steam": ImagingConditions(steam=12),
}
END_SHAPES = ("tongue", "fishtail", "ears", "square", "notched", "rounded")  # in plan view, on a plain body
BODY_SHAPES = ("necked", "bulged", "tapered")  # each with any of END_SHAPES
SHAPES = END_SHAPES + BODY_SHAPES
BULGE_MM = (0.5, 2.0)  # one camera cannot see how deep a bulge is, and reads up to twice that too narrow
LENS_BLUR_PX = (0.5, 1.6)  # from a sharp lens to a poor one


@dataclass(frozen=True, eq=False)
class Scene:
    """A plate with one end in view."""

    plate: Plate
    end: EndName  # the one in view

    @property
    def contour_mm(self) -> Array:
        """The true contour (101,) of the end in view."""
        return self.plate.contour_mm(self.end)

    def moved(self, travel_mm: float) -> "Scene":
        """The same scene with the plate `travel_mm` further downstream."""
        return Scene(replace(self.plate, head_x_mm=self.plate.head_x_mm + travel_mm), self.end)


def random_scene(rng: np.random.Generator, shape: str | None = None) -> Scene:
    """Draw a plate of random size, place and skew with one end near the table's origin.

    `shape` is one of SHAPES. Without it, one of END_SHAPES is drawn.
    """
    if shape in BODY_SHAPES:
        scene = random_scene(rng)
        return Scene(_with_random_body(scene.plate, shape, rng), scene.end)
    contour_mm = random_contour(rng, shape or END_SHAPES[rng.integers(len(END_SHAPES))])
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


def with_random_lens(conditions: ImagingConditions, rng: np.random.Generator) -> ImagingConditions:
    """The same conditions through a lens whose blur is drawn from LENS_BLUR_PX. Defocus beyond the default stays."""
    extra_px2 = max(conditions.defocus_px**2 - ImagingConditions.defocus_px**2, 0)
    return replace(conditions, defocus_px=float(np.sqrt(rng.uniform(*LENS_BLUR_PX) ** 2 + extra_px2)))


def _with_random_body(plate: Plate, shape: str, rng: np.random.Generator) -> Plate:
    return {
        "necked": replace(plate, neck_mm=rng.uniform(30, 70), neck_length_mm=rng.uniform(250, 1200)),
        "bulged": replace(plate, bulge_mm=rng.uniform(*BULGE_MM)),
        "tapered": replace(plate, taper_mm_per_m=rng.choice([-1, 1]) * rng.uniform(0.5, 2)),
    }[shape]


def random_contour(rng: np.random.Generator, shape: str) -> Array:
    """Draw a contour (101,) in mm of one of END_SHAPES, with some asymmetry and waviness."""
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
