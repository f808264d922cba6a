"""The passes that take a slab to a plate by each route, and how the piece lies on the table after each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, LANES, from_shear_line, usable_width_mm
from platevision.core.pieces import Ends, Piece, Slab
from platevision.core.profiles import AdditionMeaning
from platevision.simulator.deformation import STRIPS, Steel, Stock, broadsiding_pass, lengthwise_pass

SIZING_GAUGES = (0.96, 0.92)  # of the slab's thickness
BROADSIDING_STRAIN = 0.16  # the most in one pass, as ln(entry thickness / exit thickness)
LENGTHWISE_STRAIN = 0.28


@dataclass(frozen=True, eq=False)
class RolledPass:
    """A piece as it lies on the table after one pass."""

    thickness_mm: float
    width_mm: float  # across the table, as planned
    length_mm: float  # on average over the width
    turned_deg: Literal[0, 90]
    ends: Ends
    widths_mm: Array | None = None  # (101,), from the tail to the head, where its sides are not straight
    camber_mm: float = 0.0

    @classmethod
    def before_rolling(cls, slab: Slab) -> Self:
        """A slab as it comes from the furnace."""
        return cls(slab.thickness_mm, slab.width_mm, slab.length_mm, 0, Ends(*np.zeros((2, LANES))))

    @classmethod
    def of(cls, piece: Piece, stock: Stock) -> Self:
        """While the stock is turned for broadsiding its sides lead, and they count as straight."""
        width_mm = 2 * float(stock.length_mm.mean()) if stock.is_turned else stock.span_mm
        reach_mm = np.zeros((2, LANES)) if stock.is_turned else on_lanes(stock.length_mm, piece)
        length_mm = piece.slab.volume_mm3 / (stock.gauge_mm * width_mm)
        turned_deg: Literal[0, 90] = 90 if stock.is_turned or piece.stated_route == "cross" else 0
        return cls(stock.gauge_mm, width_mm, length_mm, turned_deg, Ends(*from_shear_line(reach_mm)))


@dataclass(frozen=True, eq=False)
class Stocks:
    """A piece after each pass of both stands."""

    passes: list[Stock]
    roughed: int  # the index of the roughing mill's last
    steel: Steel

    @property
    def turned(self) -> list[int]:
        """The indices of the broadsiding passes."""
        return [index for index, stock in enumerate(self.passes) if stock.is_turned]

    @property
    def first_at_width(self) -> int:
        """The index of the first lengthwise pass at the plate's width."""
        return max(self.turned, default=-1) + 1


def broadsiding_thickness_mm(slab: Slab) -> float:
    """The thickness that the profiled pass aims at, which is the curve's datum."""
    return SIZING_GAUGES[-1] * slab.thickness_mm / slab.width_ratio


def roughing(
    stock: Stock,
    width_ratio: float,
    gauge_mm: float,
    steel: Steel,
    settings: Array,
    addition: AdditionMeaning = "centre_dip",
) -> Iterator[Stock]:
    """Yield a broadsided slab after each pass of the roughing mill. The last broadsiding pass rolls `settings`."""
    for share in SIZING_GAUGES:
        yield (stock := lengthwise_pass(stock, share * stock.slab_thickness_mm, steel))
    # The stock is turned by a quarter, rolled out to the plate's width, and turned back.
    *plain_mm, last_mm = _gauges_mm(stock.gauge_mm, stock.gauge_mm / width_ratio, BROADSIDING_STRAIN)
    for each_mm in plain_mm:
        yield (stock := broadsiding_pass(stock, each_mm, steel))
    yield (stock := broadsiding_pass(stock, last_mm, steel, settings, addition))
    yield from lengthwise_passes(stock, gauge_mm, steel)


def lengthwise_passes(stock: Stock, gauge_mm: float, steel: Steel) -> Iterator[Stock]:
    """Yield the stock after each of the passes that take it down to `gauge_mm`."""
    for each_mm in _gauges_mm(stock.gauge_mm, gauge_mm, LENGTHWISE_STRAIN):
        yield (stock := lengthwise_pass(stock, each_mm, steel))


def trim_of(piece: Piece) -> float:
    """The side trim in mm that places a piece's lanes."""
    return DEFAULT_TRIM_MM if piece.trim_mm is None else piece.trim_mm


def on_lanes(strips_mm: Array, piece: Piece) -> Array:
    """The strips' lengths, (..., STRIPS), on the piece's lanes, (..., LANES)."""
    width_mm = piece.slab.plate_width_mm
    spanned = usable_width_mm(width_mm, trim_of(piece)) / usable_width_mm(width_mm)
    return np.asarray(strips_mm @ lanes_from_strips(float(spanned)))


def _gauges_mm(entry_mm: float, exit_mm: float, most_strain: float) -> list[float]:
    """The exit thicknesses of the fewest passes of equal strain."""
    count = math.ceil(math.log(entry_mm / exit_mm) / most_strain)
    return [entry_mm * (exit_mm / entry_mm) ** (number / count) for number in range(1, count + 1)]


@lru_cache(maxsize=32)
def lanes_from_strips(spanned: float) -> Array:
    """The weights, (STRIPS, LANES), of interpolation by a cubic through the four strips nearest to each lane.

    At the default trim the lanes run from the first strip to the last. `spanned` is their span over that.
    """
    weights, middle = np.zeros((STRIPS, LANES)), STRIPS // 2
    for lane in range(LANES):
        place = middle + spanned * (lane / 2 - middle)
        nearest = np.arange(4) + min(max(math.floor(place) - 1, 0), STRIPS - 4)
        weights[nearest, lane] = np.linalg.inv(np.vander(nearest - place))[-1]
    return weights
