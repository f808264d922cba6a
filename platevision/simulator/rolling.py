"""A simulated plate mill that keeps volume constant. Its figures are plausible, but fitted to no real mill.

Lengthwise passes push the middle of an end ahead into a tongue, and broadsiding leaves ears at its corners.
Extra thickness rolled into a lane during broadsiding comes out as extra length on that lane.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANE_POSITIONS, LANES, from_shear_line, irregular_area_mm2, usable_width_mm
from platevision.core.errors import InputError
from platevision.core.pieces import Ends, Piece, Slab
from platevision.core.profiles import Limits, ThicknessProfile
from platevision.files.limits import read_limits

EXAMPLE_LIMITS = Limits(
    lowest=ThicknessProfile(60.0, 250.0, 0.0, 0.0),
    highest=ThicknessProfile(160.0, 700.0, 9.0, 1.5),
    max_slope=0.02,
    max_step=ThicknessProfile(60.0, 250.0, 3.5, 1.0),
)

TRIAL_SHARE = 0.15
SKEWED_SHARE = 0.04  # pieces that enter off-centre, or colder on one side
SCATTER_QUANTILES = np.array([-1.47, -0.68, -0.21, 0.21, 0.68, 1.47])  # six equally likely normal values
_RIPPLES = np.array([np.cos(wave * np.pi * (LANE_POSITIONS + 1) / 2) / wave for wave in range(1, 9)])


def holds_simulated_limits(path: Path) -> bool:
    """Whether a limits file has the simulator's `max_step`, which would let a real mill start in closed loop."""
    try:
        return read_limits(path).max_step == EXAMPLE_LIMITS.max_step
    except InputError:
        return False


@dataclass(frozen=True)
class RollingMill:
    """The mill at one moment. Drift it with `dataclasses.replace`. Shapes are (2, 101): head, then tail."""

    tongue_drift: float = 1.0  # scales the tongue, as a roll change or a colder furnace might
    response_drift: float = 1.0  # scales what the settings do, as a worn gap cylinder might
    scatter: float = 0.06  # of the tongue, from slab to slab
    finishing_scatter_mm: float = 1.2
    sideways_flow_mm: float = 70.0

    def order(self, rng: np.random.Generator, piece_id: str) -> Piece:
        """A slab that waits to be rolled, with the mill's own settings."""
        while True:
            thickness, width = float(rng.choice([200, 230, 260])), float(rng.choice([1600, 1900, 2200]))
            length, width_ratio = float(rng.integers(2200, 3400)), round(rng.uniform(1.1, 1.6), 3)
            target = round(float(np.exp(rng.uniform(np.log(14), np.log(40)))), 1)
            slab = Slab(thickness, width, length, target, width_ratio, round(thickness / target / width_ratio, 3))
            if 11_000 < slab.plate_length_mm < 32_000:
                return Piece(piece_id, slab, {"broadsiding": self.table_settings(slab)}, simulated=True)

    def table_settings(self, slab: Slab) -> ThicknessProfile:
        """The mill's own table: sound on average, but it knows only three classes of broadening."""
        height_mm = 5.0 if slab.width_ratio < 1.25 else 3.8 if slab.width_ratio < 1.45 else 2.8
        return ThicknessProfile(100.0, 420.0, height_mm, 0.4)

    def mid_thickness_mm(self, slab: Slab, rng: np.random.Generator) -> float:
        """A likely thickness after the roughing mill."""
        return round(min(slab.target_thickness_mm * rng.uniform(1.8, 3.2), 0.7 * _broadside_thickness_mm(slab)), 1)

    def roll(self, piece: Piece, rng: np.random.Generator, camera_noise_mm: float = 0.0) -> Piece:
        """Roll with the piece's profile. The contours are the true ones unless camera noise is asked for."""
        slab = piece.slab
        mid_thickness_mm = piece.mid_thickness_mm or self.mid_thickness_mm(slab, rng)
        stretch = mid_thickness_mm / slab.target_thickness_mm
        tongue_size = 1 + self.scatter * (0.6 * rng.normal() + 0.8 * rng.normal(size=(2, 1)))
        shape = tongue_size * self._tongue(slab) + self._ears(slab) + self._response(slab, piece.broadsiding.as_array())
        skew_mm = rng.normal(0, 45 if rng.random() < SKEWED_SHARE else 3, (2, 1))
        shape += skew_mm * LANE_POSITIONS + 6 * rng.normal(size=(2, 8)) @ _RIPPLES
        intermediate = _before_finishing(shape, stretch, slab)
        finished = shape + self.finishing_scatter_mm * rng.normal(size=(2, 8)) @ _RIPPLES
        seen = from_shear_line(np.array([intermediate, finished]) + rng.normal(0, camera_noise_mm, (2, 2, LANES)))
        return Piece(piece.piece_id, slab, piece.profiles, mid_thickness_mm, Ends(*seen[0]), Ends(*seen[1]), True)

    def expected_area_mm2(self, slab: Slab, settings: ThicknessProfile) -> float:
        """The crop area of both finished ends, averaged over the tongue's scatter."""
        return float(self._expected_areas_mm2(slab, settings.as_array()))

    def least_area_mm2(self, slab: Slab, limits: Limits) -> float:
        """The expected area under the best settings that `limits` allow, found on ever finer grids."""
        own = self.table_settings(slab).as_array()
        low, high = limits.box(own)
        offsets = np.stack(np.meshgrid(*[np.linspace(-1, 1, n) for n in (3, 5, 9, 3)]), axis=-1).reshape(-1, 4)
        best = (low + high) / 2
        for reach in (0.5, 0.25, 0.12, 0.06, 0.03):
            grid = np.clip(best + reach * (high - low) * offsets, low, high)
            grid = np.vstack([own, grid[limits.allows(grid, own, slab.plate_width_mm)]])
            areas = self._expected_areas_mm2(slab, grid)
            best = grid[areas.argmin()]
        return float(areas.min())

    def history(self, count: int, rng: np.random.Generator, varied: bool = True, prefix: str = "H") -> list[Piece]:
        """Pieces as cameras saw them, rolled on the mill's table; if `varied`, with operators' changes and trials."""
        pieces = [self.order(rng, f"{prefix}{number + 1:06d}") for number in range(count)]
        return [self.roll(_varied(piece, rng) if varied else piece, rng, camera_noise_mm=0.3) for piece in pieces]

    def _expected_areas_mm2(self, slab: Slab, settings: Array) -> Array:
        tongues = (1 + self.scatter * SCATTER_QUANTILES[:, None, None]) * self._tongue(slab)
        shapes = tongues + self._ears(slab) + self._response(slab, settings)[..., None, :, :]
        return np.asarray(irregular_area_mm2(from_shear_line(shapes), slab.plate_width_mm).sum(axis=-1).mean(axis=-1))

    def _tongue(self, slab: Slab) -> Array:
        """Steel near a side spreads rather than lengthens, over a zone that grows with the slab's thickness."""
        zone_mm = np.array([[1.9], [2.5]]) * slab.thickness_mm
        lag = np.cosh(_lanes_mm(slab) / zone_mm) / np.cosh(slab.plate_width_mm / 2 / zone_mm)
        depth_mm = np.array([[0.62], [0.56]]) * _broadside_thickness_mm(slab) * slab.length_ratio**0.85
        return np.asarray(-self.tongue_drift * depth_mm * lag)

    def _ears(self, slab: Slab) -> Array:
        ears = 42 * np.log(slab.width_ratio) * slab.length_ratio * np.abs(LANE_POSITIONS) ** 3
        return np.asarray(np.array([[1.0], [1.15]]) * ears)

    def _response(self, slab: Slab, settings: Array) -> Array:
        """The extra length, (..., 2, 101), that `settings`, (..., 4), give each lane."""
        plateau, ramp, height, addition = np.moveaxis(settings, -1, 0)[..., None]
        lanes_mm, half_width_mm = _lanes_mm(slab), slab.plate_width_mm / 2
        up_ramp = np.clip((np.abs(lanes_mm) - half_width_mm + plateau + ramp) / ramp, 0, 1)
        inwards = np.clip(1 - np.abs(lanes_mm) / np.maximum(half_width_mm - plateau - ramp, 1), 0, 1)
        # The cylinders round off the ramp's corners, and the stand's spring swallows more of a tall profile.
        extra_mm = 14 * np.tanh(height / 14) * np.sin(np.pi / 2 * up_ramp) ** 2 - addition * inwards**0.7
        flow = np.exp(-np.abs(lanes_mm[:, None] - lanes_mm) / self.sideways_flow_mm)
        length_mm = extra_mm @ (flow / flow.sum(axis=0)) * slab.plate_length_mm / (2 * _broadside_thickness_mm(slab))
        return np.asarray(self.response_drift * np.array([[0.88], [0.8]]) * length_mm[..., None, :])


def _before_finishing(finished: Array, stretch: float, slab: Slab) -> Array:
    """Finishing stretches an end, adds a small tongue, and holds back the lanes that stand far ahead."""
    ahead_mm = finished - finished.mean(axis=-1, keepdims=True)
    held_back_mm = 0.05 * np.log(stretch) * ahead_mm * np.abs(ahead_mm) / (np.abs(ahead_mm) + 120)
    tongue_mm = 3.5 * np.sqrt(slab.target_thickness_mm) * (stretch - 1) * np.cos(np.pi / 2 * LANE_POSITIONS)
    return np.asarray((finished + held_back_mm - tongue_mm) / stretch)


def _varied(piece: Piece, rng: np.random.Generator) -> Piece:
    own = piece.broadsiding.as_array()
    low, high = EXAMPLE_LIMITS.box(own)
    while True:
        changed = rng.uniform(low, high) if rng.random() < TRIAL_SHARE else rng.normal(own, [10, 50, 0.5, 0.15])
        settings = np.clip(changed, low, high).round(2)
        if EXAMPLE_LIMITS.allows(settings, own, piece.slab.plate_width_mm):
            return piece.with_profile("broadsiding", ThicknessProfile(*settings.tolist()))


def _broadside_thickness_mm(slab: Slab) -> float:
    return slab.thickness_mm / slab.width_ratio


def _lanes_mm(slab: Slab) -> Array:
    return np.asarray(LANE_POSITIONS * usable_width_mm(slab.plate_width_mm) / 2)
