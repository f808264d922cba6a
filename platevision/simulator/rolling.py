"""A simulated plate mill that rolls each slab pass by pass. Its figures are plausible, but fitted to no real mill.

Lengthwise passes leave a tongue on each end, and broadsiding leaves ears at its corners. Extra thickness rolled into
a strip in the last broadsiding pass is flattened by the passes that follow, and most of it comes out as length.
The sides, and the sizing profile that shapes them, are in sides.py.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import NormalDist
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANES, from_shear_line, irregular_area_mm2
from platevision.core.errors import InputError
from platevision.core.messages import Stand
from platevision.core.outlines import DEFAULT_SHRINKAGE_PERCENT, cold_over_hot
from platevision.core.pieces import Ends, Piece, Route, Slab
from platevision.core.profiles import AdditionMeaning, Limits, PassLimits, ProfiledPass, ThicknessProfile, per_setting
from platevision.files.limits import read_limits
from platevision.simulator.deformation import RIPPLES, STRIP_POSITIONS, Steel, Stock
from platevision.simulator.orders import (
    batched_slabs,
    by_route,
    product_trim_mm,
    steel_of,
    with_plate_size,
    with_width_ratio,
)
from platevision.simulator.passes import (
    RolledPass,
    Stocks,
    broadsiding_thickness_mm,
    lengthwise_passes,
    on_lanes,
    roughing,
    trim_of,
)
from platevision.simulator.plates import TruePlates
from platevision.simulator.search import Settings, least_settings
from platevision.simulator.sides import SideLuck, Sides, corner_flow_mm

Profiles = Mapping[ProfiledPass, ThicknessProfile]

BROADSIDING_LIMITS = Limits(
    lowest=ThicknessProfile(60.0, 250.0, 0.0, 0.0),
    highest=ThicknessProfile(160.0, 700.0, 9.0, 1.5),
    max_slope=0.02,
    max_step=ThicknessProfile(60.0, 250.0, 3.5, 1.0),
)
SIZING_LIMITS = Limits(
    lowest=ThicknessProfile(60.0, 250.0, -4.0, 0.0),
    highest=ThicknessProfile(260.0, 800.0, 6.0, 0.0),
    max_slope=BROADSIDING_LIMITS.max_slope,
    max_step=ThicknessProfile(120.0, 300.0, 3.0, 0.0),
    profiled_pass="sizing",
)
ENDS_ONLY_LIMITS: PassLimits = {"broadsiding": BROADSIDING_LIMITS}  # of a mill with no sizing profile
EXAMPLE_LIMITS: PassLimits = {"sizing": SIZING_LIMITS, "broadsiding": BROADSIDING_LIMITS}

NO_PROFILE = ThicknessProfile(0.0, 0.0, 0.0, 0.0)
MID_THICKNESS_RATIOS = (1.8, 3.2)  # over the plate's thickness

TRIAL_SHARE = 0.15
SKEWED_SHARE = 0.04  # pieces whose ends come out askew
WIDTH_MISSES_MM = (48.0, 58.0)  # either way, for a plate that comes out off its width

# A piece's luck is standard normal values, (2, 10): for each end its spread, its skew and eight ripples.
_SPREAD, _SKEW, _RIPPLE_SIZES = slice(0, 1), slice(1, 2), slice(2, 10)
_QUANTILES = [NormalDist().inv_cdf((rank + 0.5) / 32) for rank in range(32)]
_TYPICAL_LUCK = np.random.default_rng(0).permuted(np.tile(_QUANTILES, (2, 10, 1)), axis=-1).transpose(2, 0, 1)
_TYPICAL_SIDE_LUCK = SideLuck(np.random.default_rng(1).permuted(np.tile(_QUANTILES, (SideLuck.SIZE, 1)), axis=-1).T)
_NO_LUCK, _NO_SIDE_LUCK = np.zeros((2, 10)), SideLuck(np.zeros(SideLuck.SIZE))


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
    # Without a sizing profile only the ends are worked out, and the sides count as straight.
    has_sizing: bool = False
    barrel_drift: float = 1.0  # scales the spread of broadsiding, as the sides show it
    sizing_response_drift: float = 1.0  # as `response_drift`, which is that of the broadsiding profile alone

    def drifted(self) -> Self:
        """The same mill after a roll change."""
        return replace(self, tongue_drift=DRIFTED_MILL.tongue_drift)

    def schedule(self, rng: np.random.Generator, prefix: str) -> Iterator[Piece]:
        """Yield numbered orders for ever, in batches of like slabs, each with the mill's own settings."""
        for number, (slab, grade, temperature_c) in enumerate(batched_slabs(rng), start=1):
            piece = Piece(f"{prefix}{number:06d}", slab, self.table(slab), simulated=True)
            yield self._routed(replace(piece, grade=grade, temperature_c=temperature_c), rng)

    def order(self, rng: np.random.Generator, piece_id: str) -> Piece:
        """A single slab that waits to be rolled, with the mill's own settings."""
        return replace(next(self.schedule(rng, "")), piece_id=piece_id)

    def table(self, slab: Slab) -> Profiles:
        """The mill's own settings for each pass that it profiles, in rolling order."""
        sizing: Profiles = {"sizing": self.sizing_settings(slab)} if self.has_sizing else {}
        return {**sizing, "broadsiding": self.table_settings(slab)}

    def sizing_settings(self, slab: Slab) -> ThicknessProfile:
        """The mill's own table for sizing, which also knows three classes of broadening."""
        height_mm = -0.5 if slab.width_ratio < 1.2 else 0.6 if slab.width_ratio < 1.4 else 1.8
        return ThicknessProfile(140.0, 500.0, height_mm, 0.0)

    def table_settings(self, slab: Slab) -> ThicknessProfile:
        """The mill's own table for broadsiding: sound on average, but it knows only three classes of broadening."""
        height_mm = 6.0 if slab.width_ratio < 1.25 else 4.2 if slab.width_ratio < 1.45 else 2.9
        return ThicknessProfile(100.0, 420.0, height_mm, 0.4)

    def with_true_width(self, piece: Piece, rng: np.random.Generator) -> Piece:
        """The piece with the plate that it will really become. Now and then, broadsiding misses the planned width."""
        if rng.random() >= self.off_width_share or piece.route != "broadsided":
            return piece
        width_mm = piece.slab.plate_width_mm + rng.choice([-1, 1]) * rng.uniform(*WIDTH_MISSES_MM)
        return replace(piece, slab=with_width_ratio(piece.slab, float(width_mm / piece.slab.width_mm)))

    def for_order(self, piece: Piece, size_mm: tuple[float, float], allowances_mm: tuple[float, float]) -> Piece:
        """The piece with the slab, and the mill's settings for it, that gives an order with just these allowances.

        Both pairs are a cold width and a cold length. The trim comes on top of the width's allowance.
        """
        cold_mm = np.add(size_mm, allowances_mm) + np.array([2 * trim_of(piece), 0])
        width_mm, length_mm = (cold_mm / cold_over_hot(DEFAULT_SHRINKAGE_PERCENT)).tolist()
        slab = with_plate_size(piece.slab, piece.route, width_mm, length_mm)
        return self._planned(replace(piece, slab=slab), piece.route)

    def roll(self, piece: Piece, rng: np.random.Generator, camera_noise_mm: float = 0.0) -> Piece:
        """Roll by the piece's route, with its profiles. The shapes are the true ones unless camera noise is asked for.

        The random numbers that it draws do not depend on the profiles, so twins from one seed share their luck.
        """
        return self._roll(piece, rng, camera_noise_mm)[0]

    def roll_in_passes(self, piece: Piece, rng: np.random.Generator) -> tuple[Piece, dict[Stand, list[RolledPass]]]:
        """What `roll` gives, and the piece after each pass of either stand."""
        rolled, stocks, sides = self._roll(piece, rng, camera_noise_mm=0.0)
        passes = [RolledPass.of(piece, stock) for stock in stocks.passes]
        assert rolled.finished
        passes[-1] = replace(passes[-1], ends=rolled.finished)  # with finishing's own scatter
        if sides:
            for index in range(stocks.first_at_width, len(passes)):
                passes[index] = sides.after(index, passes[index])
        return rolled, {"roughing": passes[: stocks.roughed + 1], "finishing": passes[stocks.roughed + 1 :]}

    def roll_plates(self, piece: Piece, count: int, rng: np.random.Generator) -> TruePlates:
        """The plates of `count` like slabs, each with its own luck. Many at once take a fraction of the time."""
        mid_thickness_mm = piece.mid_thickness_mm or _mid_thickness_mm(piece.slab, rng.uniform(*MID_THICKNESS_RATIOS))
        luck, settings = np.array([_luck(rng) for _ in range(count)]), _settings(piece.profiles)
        stocks = self._stocks(piece, settings, mid_thickness_mm, luck)
        ends_mm = from_shear_line(on_lanes(stocks.passes[-1].length_mm + self._finishing_mm(rng, count), piece))
        sides = self._sides(piece, stocks, settings, SideLuck(rng.normal(size=(count, SideLuck.SIZE))))
        length_mm = sides.length_mm(-1, piece.slab.plate_width_mm * piece.slab.plate_length_mm)
        camber_mm = sides.luck.camber_mm(piece.slab.plate_length_mm)
        return TruePlates.of(ends_mm, sides.widths_mm(-1), length_mm, camber_mm, trim_of(piece))

    def history(self, count: int, rng: np.random.Generator, varied: bool = True, prefix: str = "H") -> list[Piece]:
        """Pieces as cameras saw them, rolled on the mill's table; if `varied`, with operators' changes and trials."""
        pieces = list(itertools.islice(self.schedule(rng, prefix), count))
        return [self.roll(_varied(piece, rng) if varied else piece, rng, camera_noise_mm=0.3) for piece in pieces]

    def expected_area_mm2(self, piece: Piece, profile: ThicknessProfile) -> float:
        """The crop area of both finished ends under `profile`, averaged over the scatter between like slabs.

        It takes a typical thickness after the roughing mill, and leaves out the few pieces that come out askew.
        """
        return float(self._expected_crops(piece)(_settings({**piece.profiles, "broadsiding": profile})))

    def expected_losses_mm2(self, piece: Piece, profiles: Profiles | None = None) -> tuple[float, float]:
        """That crop area and, likewise, the steel outside the least width, under `profiles` or else the piece's."""
        settings = _settings(profiles or piece.profiles)
        return float(self._expected_crops(piece)(settings)), float(self._expected_side_losses(piece)(settings))

    def least_area_mm2(self, piece: Piece, limits: Limits) -> float:
        """The expected area under `best_settings`."""
        return self.expected_area_mm2(piece, self.best_settings(piece, limits))

    def best_settings(self, piece: Piece, limits: Limits) -> ThicknessProfile:
        """The broadsiding settings of least expected area that `limits` allow around the mill's table."""
        own = _settings({**piece.profiles, "broadsiding": self.table_settings(piece.slab)})
        best = least_settings(self._expected_crops(piece), own, {"broadsiding": limits}, piece.slab)
        return ThicknessProfile(*best["broadsiding"].tolist())

    def best_profiles(self, piece: Piece, limits: PassLimits) -> Profiles:
        """The profiles of least expected loss, at the ends and sides together, that `limits` allow around the table."""
        crops_of, side_losses_of = self._expected_crops(piece), self._expected_side_losses(piece)
        own = _settings(self.table(piece.slab))
        best = least_settings(lambda each: crops_of(each) + side_losses_of(each), own, limits, piece.slab)
        return {name: ThicknessProfile(*each.tolist()) for name, each in best.items()}

    def _routed(self, piece: Piece, rng: np.random.Generator) -> Piece:
        """The order by a route drawn at random. A mill that broadsides every slab draws nothing."""
        route: Route = "broadsided"
        other_share = self.straight_share + self.cross_share
        if other_share and (draw := rng.random()) < other_share:
            route = "straight" if draw < self.straight_share else "cross"
            piece = replace(piece, slab=by_route(piece.slab, route), stated_route=route)
        return self._planned(piece, route)

    def _planned(self, piece: Piece, route: Route) -> Piece:
        """The piece with all that follows from its slab and its route."""
        table = self.table(piece.slab)
        piece = replace(piece, profiles=table if route == "broadsided" else dict.fromkeys(table, NO_PROFILE))
        if not self.has_full_orders:
            return piece
        thickness_mm = round(broadsiding_thickness_mm(piece.slab), 1) if route == "broadsided" else None
        trim_mm = product_trim_mm(piece.slab, piece.grade)
        return replace(piece, stated_route=route, trim_mm=trim_mm, broadsiding_thickness_mm=thickness_mm)

    def _roll(
        self, piece: Piece, rng: np.random.Generator, camera_noise_mm: float
    ) -> tuple[Piece, Stocks, Sides | None]:
        drawn_mm = _mid_thickness_mm(piece.slab, rng.uniform(*MID_THICKNESS_RATIOS))
        mid_thickness_mm, luck, settings = piece.mid_thickness_mm or drawn_mm, _luck(rng), _settings(piece.profiles)
        stocks = self._stocks(piece, settings, mid_thickness_mm, luck)
        roughed, finished = stocks.passes[stocks.roughed].length_mm, stocks.passes[-1].length_mm
        finished = finished + self._finishing_mm(rng)
        noise_mm = rng.normal(0, camera_noise_mm, (2, 2, LANES))
        seen = from_shear_line(on_lanes(np.array([roughed, finished]), piece) + noise_mm)
        rolled = replace(piece, intermediate=Ends(*seen[0]), finished=Ends(*seen[1]))
        rolled = replace(rolled, mid_thickness_mm=mid_thickness_mm, simulated=True)
        if not self.has_sizing:
            return rolled, stocks, None
        sides = self._sides(piece, stocks, settings, SideLuck(rng.normal(size=SideLuck.SIZE)))
        mid_widths_mm, widths_mm = rng.normal([sides.widths_mm(stocks.roughed), sides.widths_mm(-1)], camera_noise_mm)
        return replace(rolled, mid_widths_mm=mid_widths_mm, widths_mm=widths_mm), stocks, sides

    def _finishing_mm(self, rng: np.random.Generator, *count: int) -> Array:
        """Finishing's own scatter of the strips' lengths, (*count, 2, STRIPS)."""
        return self.finishing_scatter_mm * rng.normal(size=(*count, 2, len(RIPPLES))) @ RIPPLES

    def _expected_crops(self, piece: Piece) -> Callable[[Settings], Array]:
        """A function from settings to their expected crop areas, (...).

        Luck changes an end by nearly the same under any profile, so a Latin hypercube of it is rolled only once.
        """

        def finished_mm(settings: Settings, luck: Array) -> Array:
            return on_lanes(
                self._stocks(piece, settings, _usual_mid_thickness_mm(piece.slab), luck).passes[-1].length_mm, piece
            )

        by_luck_mm = finished_mm(_settings(self.table(piece.slab)), _TYPICAL_LUCK)
        by_luck_mm -= by_luck_mm.mean(axis=0)

        def areas_mm2(settings: Settings) -> Array:
            mean_mm = finished_mm(settings, _NO_LUCK)
            ends_mm2 = irregular_area_mm2(
                mean_mm - _mean_least(mean_mm, by_luck_mm), piece.slab.plate_width_mm, trim_of(piece)
            )
            return np.asarray(ends_mm2.sum(axis=-1))

        return areas_mm2

    def _expected_side_losses(self, piece: Piece) -> Callable[[Settings], Array]:
        """Likewise, for the steel outside the least width."""
        table, mid_thickness_mm = _settings(self.table(piece.slab)), _usual_mid_thickness_mm(piece.slab)
        stocks = self._stocks(piece, table, mid_thickness_mm, _NO_LUCK)
        lucky = replace(stocks, steel=self._steel(piece, _TYPICAL_LUCK))
        by_luck_mm = self._sides(piece, lucky, table, _TYPICAL_SIDE_LUCK).widths_mm(-1)
        by_luck_mm -= by_luck_mm.mean(axis=0)

        def areas_mm2(settings: Settings) -> Array:
            mean_mm = self._sides(piece, stocks, settings, _NO_SIDE_LUCK).widths_mm(-1)
            return np.asarray((mean_mm - _mean_least(mean_mm, by_luck_mm)).mean(axis=-1) * piece.slab.plate_length_mm)

        return areas_mm2

    def _steel(self, piece: Piece, luck: Array) -> Steel:
        steel, scatter = steel_of(piece), 1 + self.scatter * luck[..., _SPREAD]
        return Steel(
            steel.flow_stress, steel.lengthwise_spread * scatter * self.tongue_drift, steel.broadsiding_spread * scatter
        )

    def _sent(self, settings: Settings) -> Settings:
        """The settings as the cylinders get them."""
        drifts = {"sizing": self.sizing_response_drift, "broadsiding": self.response_drift}
        return {name: each * per_setting(lengths=1, thicknesses=drifts[name]) for name, each in settings.items()}

    def _stocks(self, piece: Piece, settings: Settings, mid_thickness_mm: float, luck: Array) -> Stocks:
        """The stock after each pass, cut into the strips that shape its ends."""
        slab, steel, sent = piece.slab, self._steel(piece, luck), self._sent(settings)
        # Skew and ripples start as an unevenly cut slab. Their sizes are those on the finished plate.
        uneven_mm = 3 * luck[..., _SKEW] * STRIP_POSITIONS + 6 * luck[..., _RIPPLE_SIZES] @ RIPPLES
        if piece.stated_route in ("straight", "cross"):  # it enters the stand as wide as its plate, but for spread
            length_mm = slab.volume_mm3 / (slab.thickness_mm * slab.plate_width_mm)
            half_lengths_mm = length_mm * (1 / 2 + uneven_mm / slab.plate_length_mm)
            stock = Stock.cut(slab.thickness_mm, slab.plate_width_mm, half_lengths_mm)
            roughed = list(lengthwise_passes(stock, mid_thickness_mm, steel))
        else:
            half_lengths_mm = slab.length_mm / 2 + uneven_mm / slab.length_ratio
            if "sizing" in sent:
                half_lengths_mm = half_lengths_mm + corner_flow_mm(slab, sent["sizing"], self.addition)
            stock = Stock.cut(slab.thickness_mm, slab.width_mm, half_lengths_mm)
            roughed = list(
                roughing(stock, slab.width_ratio, mid_thickness_mm, steel, sent["broadsiding"], self.addition)
            )
        finished = list(lengthwise_passes(roughed[-1], slab.target_thickness_mm, steel))
        return Stocks([*roughed, *(finished or roughed[-1:])], len(roughed) - 1, steel)

    def _sides(self, piece: Piece, stocks: Stocks, settings: Settings, luck: SideLuck) -> Sides:
        steel = replace(stocks.steel, broadsiding_spread=stocks.steel.broadsiding_spread * self.barrel_drift)
        return Sides.roll(piece.slab, replace(stocks, steel=steel), self._sent(settings), luck, self.addition)


DRIFTED_MILL = RollingMill(tongue_drift=0.8)


def _luck(rng: np.random.Generator) -> Array:
    luck = rng.normal(size=(2, 10))
    luck[:, _SPREAD] = 0.6 * rng.normal() + 0.8 * luck[:, _SPREAD]  # the two ends share a part
    luck[:, _SKEW] *= 15 if rng.random() < SKEWED_SHARE else 1
    return luck


def _settings(profiles: Profiles) -> Settings:
    return {name: profile.as_array() for name, profile in profiles.items()}


def _mean_least(mean_mm: Array, by_luck_mm: Array) -> Array:
    """The least value of each shape, (..., 1), on average over the ways in which luck changes it."""
    return np.asarray(np.mean([(mean_mm + each).min(axis=-1, keepdims=True) for each in by_luck_mm], axis=0))


def _usual_mid_thickness_mm(slab: Slab) -> float:
    return _mid_thickness_mm(slab, sum(MID_THICKNESS_RATIOS) / 2)


def _mid_thickness_mm(slab: Slab, ratio: float) -> float:
    return round(min(slab.target_thickness_mm * ratio, 0.7 * slab.thickness_mm / slab.width_ratio), 1)


def _varied(piece: Piece, rng: np.random.Generator) -> Piece:
    if piece.route != "broadsided":
        return piece
    return replace(piece, profiles={name: _changed(name, piece, rng) for name in piece.profiles})


def _changed(profiled_pass: ProfiledPass, piece: Piece, rng: np.random.Generator) -> ThicknessProfile:
    limits, own = EXAMPLE_LIMITS[profiled_pass], piece.profiles[profiled_pass].as_array()
    low, high = limits.box(own)
    while True:
        changed = rng.uniform(low, high) if rng.random() < TRIAL_SHARE else rng.normal(own, [10, 50, 0.5, 0.15])
        settings = np.clip(changed, low, high).round(2)
        if limits.allows(settings, own, piece.slab.span_mm(profiled_pass)):
            return ThicknessProfile(*settings.tolist())
