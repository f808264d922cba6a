"""Whole plates that pass a camera, in the ways in which a mill moves them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from platevision.core.arrays import Array
from platevision.simulator.frames import ImagingConditions, Plate, Renderer
from platevision.simulator.scenes import END_SHAPES, random_contour

OUT_OF_VIEW_MM = 3400.0  # of a shear line from the table's origin
USUAL = ImagingConditions(mottling=0.04, streaks=0.04, scale=0.03, dirt=0.1)
SMOOTH = replace(USUAL, mottling=0.01, scale=0.0)


@dataclass(frozen=True, eq=False)
class SimulatedPassage:
    """A plate, and how it moves."""

    plate: Plate
    speed_mm_s: Callable[[float], float]  # at each time. If it starts below 0, the plate goes by tail first
    conditions: ImagingConditions = USUAL
    wander: float = 0.2  # at 1, it drifts 40 mm sideways and yaws by half a degree
    steam_views_s: float = 0.2  # how fast the steam drifts upstream
    lost_share: float = 0.0  # of the frames, in runs of three
    frame_s: float = 0.05

    def poses(self) -> Iterator[tuple[float, Plate]]:
        """The time of each frame, from the empty table before the plate to that after it, and the plate then."""
        plate, time_s = self.plate, 0.0
        first_mm, last_mm = -OUT_OF_VIEW_MM, plate.length_mm + OUT_OF_VIEW_MM
        head_x_mm = first_mm if self.speed_mm_s(0) > 0 else last_mm
        while first_mm <= head_x_mm <= last_mm:
            offset_y_mm, skew_deg = self.wander * np.array([40, 0.5]) * np.sin(head_x_mm / np.array([7000, 9000]) + 1)
            yield (
                time_s,
                replace(plate, head_x_mm=head_x_mm, offset_y_mm=offset_y_mm - plate.camber_mm / 2, skew_deg=skew_deg),
            )
            head_x_mm += self.speed_mm_s(time_s) * self.frame_s
            time_s += self.frame_s

    def frames(self, renderer: Renderer, rng: np.random.Generator) -> Iterator[tuple[Array, float]]:
        """Each frame that is not lost, with its time."""
        lost = 0
        for time_s, plate in self.poses():
            lost = lost - 1 if lost else 3 * (rng.random() < self.lost_share / 3)
            if not lost:
                yield (
                    renderer.render([plate], replace(self.conditions, steam_drift=self.steam_views_s * time_s), rng),
                    time_s,
                )


# What each kind of passage changes, given its usual speed.
KINDS: dict[str, Callable[[float], dict[str, object]]] = {
    "steady": lambda _: {},
    "speeding up": lambda _: {"speed_mm_s": lambda time_s: min(1000 + 1500 * time_s, 7000)},
    "backing up": lambda usual: {"speed_mm_s": lambda time_s: usual * (1 - 1.5 * np.exp(-((time_s - 2.5) ** 2)))},
    "tail first": lambda usual: {"speed_mm_s": lambda _: -usual},
    "wandering": lambda _: {"wander": 1.0},
    "lost frames": lambda _: {"lost_share": 0.25},
    "smooth": lambda _: {"conditions": replace(SMOOTH, dirt=0.4)},
    "steam": lambda _: {"conditions": replace(USUAL, steam=1.8)},
    "smooth, in steam": lambda _: {"conditions": replace(SMOOTH, steam=1.5)},
    "dim": lambda _: {"conditions": replace(USUAL, glow=55)},
    "shimmer": lambda _: {"conditions": replace(USUAL, shimmer_px=0.25)},
    "mixed": lambda _: {
        "conditions": replace(USUAL, glow=120, scale=0.08, steam=1.2, travel_mm=6, sparks=30, reflection=0.3)
    },
    "short slab": lambda _: {},
    "featureless": lambda _: {"conditions": replace(SMOOTH, mottling=0.0)},
    "thick steam": lambda _: {"conditions": replace(SMOOTH, steam=12)},
}


def random_passage(kind: str, rng: np.random.Generator) -> SimulatedPassage:
    """A passage of one of KINDS."""
    is_slab = kind == "short slab"
    length_mm = rng.uniform(2400, 5000) if is_slab else rng.uniform(10_000, 40_000)
    head_mm, tail_mm = (random_contour(rng, str(shape)) for shape in rng.choice(END_SHAPES, 2))
    sizes_mm = rng.uniform(1700, 3100), rng.uniform(60, 120) if is_slab else rng.uniform(8, 60), length_mm
    camber_mm, barrel_mm = rng.uniform(-1, 1) * (length_mm / 3500) ** 2, rng.uniform(-15, 40)
    plate = Plate(
        *sizes_mm, head_mm, tail_mm, 0.0, neck_mm=rng.uniform(-12, 12), camber_mm=camber_mm, barrel_mm=barrel_mm
    )
    usual_mm_s = rng.uniform(3000, 5000)
    return replace(SimulatedPassage(plate, lambda _: usual_mm_s), **KINDS[kind](usual_mm_s))  # type: ignore[arg-type]
