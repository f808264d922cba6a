"""A simulated plate mill that rolls each slab pass by pass. Its figures are plausible, but fitted to no real mill.

Lengthwise passes leave a tongue on each end, and broadsiding leaves ears at its corners. Extra thickness rolled into
a strip in the last broadsiding pass is flattened by the passes that follow, and most of it comes out as length.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import NormalDist

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANES, from_shear_line, irregular_area_mm2
from platevision.core.errors import InputError
from platevision.core.messages import Stand
from platevision.core.pieces import Ends, Piece, Route, Slab
from platevision.core.profiles import (
    ADDITION,
    HEIGHT,
    PLATEAU,
    RAMP,
    AdditionMeaning,
    Limits,
    PassLimits,
    ThicknessProfile,
    per_setting,
)
from platevision.files.limits import read_limits
from platevision.simulator.deformation import STRIP_POSITIONS, Steel, Stock
from platevision.simulator.orders import batched_slabs, by_route, product_trim_mm, steel_of, with_width_ratio
from platevision.simulator.passes import (
    RolledPass,
    broadsiding_thickness_mm,
    lengthwise_passes,
    on_lanes,
    roughing,
    trim_of,
)

BROADSIDING_LIMITS = Limits(
    lowest=ThicknessProfile(60.0, 250.0, 0.0, 0.0),
    highest=ThicknessProfile(160.0, 700.0, 9.0, 1.5),
    max_slope=0.02,
    max_step=ThicknessProfile(60.0, 250.0, 3.5, 1.0),
)
ENDS_ONLY_LIMITS: PassLimits = {"broadsiding": BROADSIDING_LIMITS}  # of a mill with no sizing profile
EXAMPLE_LIMITS = ENDS_ONLY_LIMITS

NO_PROFILE = ThicknessProfile(0.0, 0.0, 0.0, 0.0)
MID_THICKNESS_RATIOS = (1.8, 3.2)  # over the plate's thickness

TRIAL_SHARE = 0.15
SKEWED_SHARE = 0.04  # pieces whose ends come out askew
WIDTH_MISSES_MM = (48.0, 58.0)  # either way, for a plate that comes out off its width

# A piece's luck is standard normal values, (2, 10): for each end its spread, its skew and eight ripples.
_SPREAD, _SKEW, _RIPPLE_SIZES = slice(0, 1), slice(1, 2), slice(2, 10)
_RIPPLES = np.array([np.cos(wave * np.pi * (STRIP_POSITIONS + 1) / 2) / wave for wave in range(1, 9)])
_QUANTILES = [NormalDist().inv_cdf((rank + 0.5) / 32) for rank in range(32)]
_TYPICAL_LUCK = np.random.default_rng(0).permuted(np.tile(_QUANTILES, (2, 10, 1)), axis=-1).transpose(2, 0, 1)


def holds_simulated_limits(path: Path) -> bool:
    """Whether a limits file has the simulator's `max_step`, which would let a real mill start in closed loop."""
    try:
        return read_limits(path)["broadsiding"].max_step == BROADSIDING_LIMITS.max_step
    except InputError:
        return False


@dataclass(frozen=True)
class RollingMill:
    """The mill at one moment. Drift it with `dataclasses.replace`."""

    tongue_drift: float = 1.0  # scales the spread of lengthwise passes, and so the tongue, as a roll change might
    response_drift: float = 1.0  # scales the profile that the cylinders are sent; negative if its sign is wrong
    scatter: float = 0.08  # of the spread, and so of the natural shape, between like slabs
    finishing_scatter_mm: float = 1.2
    addition: AdditionMeaning = "centre_dip"  # what its stand makes of G_b
    straight_share: float = 0.0  # of all slabs
    cross_share: float = 0.0
    off_width_share: float = 0.0  # of the broadsided ones; see `with_true_width`
    has_full_orders: bool = False  # each states its route, its product's trim and its thickness at the profiled pass

    def schedule(self, rng: np.random.Generator, prefix: str) -> Iterator[Piece]:
        """Yield numbered orders for ever, in batches of like slabs, each with the mill's own settings."""
        for number, (slab, grade, temperature_c) in enumerate(batched_slabs(rng), start=1):
            piece = Piece(f"{prefix}{number:06d}", slab, {"broadsiding": self.table_settings(slab)}, simulated=True)
            yield self._routed(replace(piece, grade=grade, temperature_c=temperature_c), rng)

    def order(self, rng: np.random.Generator, piece_id: str) -> Piece:
        """A single slab that waits to be rolled, with the mill's own settings."""
        return replace(next(self.schedule(rng, "")), piece_id=piece_id)

    def table_settings(self, slab: Slab) -> ThicknessProfile:
        """The mill's own table: sound on average, but it knows only three classes of broadening."""
        height_mm = 6.0 if slab.width_ratio < 1.25 else 4.2 if slab.width_ratio < 1.45 else 2.9
        return ThicknessProfile(100.0, 420.0, height_mm, 0.4)

    def with_true_width(self, piece: Piece, rng: np.random.Generator) -> Piece:
        """The piece with the plate that it will really become. Now and then, broadsiding misses the planned width."""
        if rng.random() >= self.off_width_share or piece.route != "broadsided":
            return piece
        width_mm = piece.slab.plate_width_mm + rng.choice([-1, 1]) * rng.uniform(*WIDTH_MISSES_MM)
        return replace(piece, slab=with_width_ratio(piece.slab, float(width_mm / piece.slab.width_mm)))

    def roll(self, piece: Piece, rng: np.random.Generator, camera_noise_mm: float = 0.0) -> Piece:
        """Roll by the piece's route, with its profile. The contours are the true ones unless camera noise is asked for.

        The random numbers that it draws do not depend on the profile, so twins from one seed share their luck.
        """
        return self._roll(piece, rng, camera_noise_mm)[0]

    def roll_in_passes(self, piece: Piece, rng: np.random.Generator) -> tuple[Piece, dict[Stand, list[RolledPass]]]:
        """What `roll` gives, and the piece after each pass of either stand."""
        rolled, stocks = self._roll(piece, rng, camera_noise_mm=0.0)
        passes = {stand: [RolledPass.of(piece, stock) for stock in each] for stand, each in stocks.items()}
        assert rolled.finished
        passes["finishing"][-1] = replace(passes["finishing"][-1], ends=rolled.finished)  # with finishing's own scatter
        return rolled, passes

    def history(self, count: int, rng: np.random.Generator, varied: bool = True, prefix: str = "H") -> list[Piece]:
        """Pieces as cameras saw them, rolled on the mill's table; if `varied`, with operators' changes and trials."""
        pieces = list(itertools.islice(self.schedule(rng, prefix), count))
        return [self.roll(_varied(piece, rng) if varied else piece, rng, camera_noise_mm=0.3) for piece in pieces]

    def expected_area_mm2(self, piece: Piece, profile: ThicknessProfile) -> float:
        """The crop area of both finished ends under `profile`, averaged over the scatter between like slabs.

        It takes a typical thickness after the roughing mill, and leaves out the few pieces that come out askew.
        """
        return float(self._expected_areas(piece)(profile.as_array()))

    def least_area_mm2(self, piece: Piece, limits: Limits) -> float:
        """The expected area under `best_settings`."""
        return self.expected_area_mm2(piece, self.best_settings(piece, limits))

    def best_settings(self, piece: Piece, limits: Limits) -> ThicknessProfile:
        """The settings of least expected area that `limits` allow around the mill's table, on ever finer grids."""
        areas_of, own = self._expected_areas(piece), self.table_settings(piece.slab).as_array()
        low, high = limits.box(own)
        steps = np.array(list(itertools.product((-1, 0, 1), repeat=4))) * (high - low)
        # A longer plateau does much the same as a longer ramp, and so does more addition as more height.
        steps[:, [RAMP, HEIGHT]] -= steps[:, [PLATEAU, ADDITION]] * [2.0, 0.7]
        best = (low + high) / 2
        for reach in (0.3, 0.2, 0.13, 0.09, 0.05, 0.025):
            grid = np.clip(best + reach * steps, low, high)
            grid[:, HEIGHT] = np.minimum(grid[:, HEIGHT], limits.max_slope * grid[:, RAMP])
            grid = np.unique(np.vstack([own, grid[limits.allows(grid, own, piece.slab.plate_width_mm)]]), axis=0)
            best = grid[areas_of(grid).argmin()]
        return ThicknessProfile(*best.tolist())

    def _routed(self, piece: Piece, rng: np.random.Generator) -> Piece:
        """The order by a route drawn at random. A mill that broadsides every slab draws nothing."""
        route: Route = "broadsided"
        other_share = self.straight_share + self.cross_share
        if other_share and (draw := rng.random()) < other_share:
            route = "straight" if draw < self.straight_share else "cross"
            piece = replace(piece, slab=by_route(piece.slab, route), stated_route=route)
            piece = piece.with_profile("broadsiding", NO_PROFILE)
        if not self.has_full_orders:
            return piece
        thickness_mm = round(broadsiding_thickness_mm(piece.slab), 1) if route == "broadsided" else None
        trim_mm = product_trim_mm(piece.slab, piece.grade)
        return replace(piece, stated_route=route, trim_mm=trim_mm, broadsiding_thickness_mm=thickness_mm)

    def _roll(
        self, piece: Piece, rng: np.random.Generator, camera_noise_mm: float
    ) -> tuple[Piece, dict[Stand, list[Stock]]]:
        drawn_mm = _mid_thickness_mm(piece.slab, rng.uniform(*MID_THICKNESS_RATIOS))
        mid_thickness_mm = piece.mid_thickness_mm or drawn_mm
        luck = rng.normal(size=(2, 10))
        luck[:, _SPREAD] = 0.6 * rng.normal() + 0.8 * luck[:, _SPREAD]  # the two ends share a part
        luck[:, _SKEW] *= 15 if rng.random() < SKEWED_SHARE else 1
        stocks = self._stocks(piece, piece.broadsiding.as_array(), mid_thickness_mm, luck)
        roughed, finished = stocks["roughing"][-1].length_mm, stocks["finishing"][-1].length_mm
        finished = finished + self.finishing_scatter_mm * rng.normal(size=(2, 8)) @ _RIPPLES
        noise_mm = rng.normal(0, camera_noise_mm, (2, 2, LANES))
        seen = from_shear_line(on_lanes(np.array([roughed, finished]), piece) + noise_mm)
        rolled = replace(piece, intermediate=Ends(*seen[0]), finished=Ends(*seen[1]))
        return replace(rolled, mid_thickness_mm=mid_thickness_mm, simulated=True), stocks

    def _expected_areas(self, piece: Piece) -> Callable[[Array], Array]:
        """A function from settings, (..., 4), to their expected crop areas, (...).

        Luck changes an end by nearly the same under any profile, so a Latin hypercube of it is rolled only once.
        """
        mid_thickness_mm = _mid_thickness_mm(piece.slab, sum(MID_THICKNESS_RATIOS) / 2)

        def finished_mm(settings: Array, luck: Array) -> Array:
            return on_lanes(self._stocks(piece, settings, mid_thickness_mm, luck)["finishing"][-1].length_mm, piece)

        by_luck_mm = finished_mm(self.table_settings(piece.slab).as_array(), _TYPICAL_LUCK)
        by_luck_mm -= by_luck_mm.mean(axis=0)

        def areas_mm2(settings: Array) -> Array:
            mean_mm = finished_mm(settings, np.zeros((2, 10)))
            shear_line_mm = np.mean([(mean_mm + each).min(axis=-1, keepdims=True) for each in by_luck_mm], axis=0)
            ends_mm2 = irregular_area_mm2(mean_mm - shear_line_mm, piece.slab.plate_width_mm, trim_of(piece))
            return np.asarray(ends_mm2.sum(axis=-1))

        return areas_mm2

    def _stocks(self, piece: Piece, settings: Array, mid_thickness_mm: float, luck: Array) -> dict[Stand, list[Stock]]:
        """The stock after each pass of either stand."""
        slab, steel, scatter = piece.slab, steel_of(piece), 1 + self.scatter * luck[..., _SPREAD]
        steel = Steel(
            steel.flow_stress, steel.lengthwise_spread * scatter * self.tongue_drift, steel.broadsiding_spread * scatter
        )
        # Skew and ripples start as an unevenly cut slab. Their sizes are those on the finished plate.
        uneven_mm = 3 * luck[..., _SKEW] * STRIP_POSITIONS + 6 * luck[..., _RIPPLE_SIZES] @ _RIPPLES
        if piece.stated_route in ("straight", "cross"):  # it enters the stand as wide as its plate, but for spread
            length_mm = slab.volume_mm3 / (slab.thickness_mm * slab.plate_width_mm)
            half_lengths_mm = length_mm * (1 / 2 + uneven_mm / slab.plate_length_mm)
            stock = Stock.cut(slab.thickness_mm, slab.plate_width_mm, half_lengths_mm)
            roughed = list(lengthwise_passes(stock, mid_thickness_mm, steel))
        else:
            stock = Stock.cut(slab.thickness_mm, slab.width_mm, slab.length_mm / 2 + uneven_mm / slab.length_ratio)
            sent = settings * per_setting(lengths=1, thicknesses=self.response_drift)
            roughed = list(roughing(stock, slab.width_ratio, mid_thickness_mm, steel, sent, self.addition))
        finished = list(lengthwise_passes(roughed[-1], slab.target_thickness_mm, steel))
        return {"roughing": roughed, "finishing": finished or roughed[-1:]}


DRIFTED_MILL = RollingMill(tongue_drift=0.8)


def _mid_thickness_mm(slab: Slab, ratio: float) -> float:
    return round(min(slab.target_thickness_mm * ratio, 0.7 * slab.thickness_mm / slab.width_ratio), 1)


def _varied(piece: Piece, rng: np.random.Generator) -> Piece:
    if piece.route != "broadsided":
        return piece
    own = piece.broadsiding.as_array()
    low, high = BROADSIDING_LIMITS.box(own)
    while True:
        changed = rng.uniform(low, high) if rng.random() < TRIAL_SHARE else rng.normal(own, [10, 50, 0.5, 0.15])
        settings = np.clip(changed, low, high).round(2)
        if BROADSIDING_LIMITS.allows(settings, own, piece.slab.plate_width_mm):
            return piece.with_profile("broadsiding", ThicknessProfile(*settings.tolist()))
