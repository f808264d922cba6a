"""The estimator's weights, what is believed of them on the first day, and how fast the mill may change them.

A slab's *coefficients* are its natural shape, its log size, and its gains. Each weight adds to some of them in
proportion to one feature of the slab, so coefficients = (feeds x each weight's feature) @ weights. The ends and the
sides have the same coefficients, and each has a Prior with weights of its own.

This layout is the schema of a stored posterior: changing it needs a new format version.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.profiles import ProfiledPass
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator.responses import BETWEEN_ENDS, FINISHING_SHAPES, Gain
from platevision.models.plan_view.shapes import MODES, near_end_modes

# Where each kind of coefficient stands. The first three kinds are for the head and then for the tail.
NATURAL = np.arange(2 * MODES).reshape(2, MODES)  # in mm, with no profile
LOG_SIZE = NATURAL.size + np.arange(2)
GAINS = LOG_SIZE[-1] + 1 + np.arange(2 * len(Gain)).reshape(2, -1)
UNSIZED = GAINS.max() + 1 + np.arange(MODES)  # a part of the natural shape, at both ends, that the size leaves alone
COUPLING = UNSIZED + MODES  # what the other pass's profile adds to that part, at a coupling_strength of 1
ECHO = COUPLING[-1] + 1  # the gain of a profile that was sent, but that Level 2 says was not rolled
FINISHING = ECHO + 1 + np.arange(FINISHING_SHAPES)
COEFFICIENTS = FINISHING[-1] + 1

# A grade, or a product (one size of slab and plate in one grade), has a weight while it is among the latest.
GRADE_SLOTS, PRODUCT_SLOTS = 32, 6

_USUAL_SIZES = np.array([2500, 230, 10, 1.3, 2800])  # plate width, slab thickness, both ratios, slab length
_SIZE_UNITS = np.array([3, 3, 1, 4, 3])  # in these, the logs of a mill's sizes span about -1 to 1
_USUAL_TEMPERATURE_C, _TEMPERATURE_UNIT_C = 1150, 50
_LINEAR = [f"log {name}" for name in ("width", "thickness", "length ratio", "width ratio", "length")]
_PAIRS = np.array(list(combinations_with_replacement(range(len(_LINEAR)), 2)))
_SQUARES = [f"{_LINEAR[first]} x {_LINEAR[second]}" for first, second in _PAIRS]
# Fourier features at fixed, evenly spread frequencies: what they learn of a size holds for its neighbours alone.
_FREQUENCIES = 5 * (np.arange(1, 11)[:, None] * np.sqrt([2, 3, 5, 7, 11]) % 1 - 0.5)
_WAVES = [f"wave {number}" for number in range(2 * len(_FREQUENCIES))]
_POLYNOMIAL = ["one", *_LINEAR, *_SQUARES]
_BY_LEVERAGE = ["leverage", "leverage x log span", "leverage x log span x log span"]
_SIZED = [f"length ratio x {name}" for name in _POLYNOMIAL]
_FEATURES = [*_POLYNOMIAL, *_SIZED, *_BY_LEVERAGE, *_WAVES, "temperature", "by piece"]
_USUAL_LEVERAGES = {"sizing": 11, "broadsiding": 80}
_LOG_SPANS = {"sizing": _LINEAR.index("log length"), "broadsiding": _LINEAR.index("log width")}


def slab_logs(batch: Batch) -> Array:
    """Each slab's five sizes, (slabs, 5), as scaled logarithms that are 0 for a usual slab."""
    thickness_mm, _, length_mm, _, width_ratio, length_ratio = batch.slabs.T
    sizes = np.column_stack([batch.plate_width_mm, thickness_mm, length_ratio, width_ratio, length_mm])
    return np.asarray(_SIZE_UNITS * np.log(sizes / _USUAL_SIZES))


def plate_sizes(batch: Batch) -> Array:
    """What ends grow with, (slabs,): the length ratio, over that of a usual slab."""
    return np.asarray(batch.length_ratio / _USUAL_SIZES[2])


def weight_factors(batch: Batch, temperatures_c: Sequence[float | None]) -> Array:
    """The feature that each weight is multiplied by, (slabs, weights). `designs` sets those that are left at 0."""
    logs, ones = slab_logs(batch), np.ones((len(batch), 1))
    polynomial, phases = np.hstack([ones, logs, logs[:, _PAIRS].prod(axis=-1)]), logs @ _FREQUENCIES.T
    warmth = np.nan_to_num((np.array(temperatures_c, float)[:, None] - _USUAL_TEMPERATURE_C) / _TEMPERATURE_UNIT_C)
    sized = polynomial * plate_sizes(batch)[:, None]
    leverage, log_span = (
        batch.leverage / _USUAL_LEVERAGES[batch.profiled_pass],
        logs[:, _LOG_SPANS[batch.profiled_pass]],
    )
    levered = leverage[:, None] * log_span[:, None] ** np.arange(len(_BY_LEVERAGE))
    features = np.hstack([polynomial, sized, levered, np.cos(phases), np.sin(phases), warmth, 0 * ones])
    return features[:, PRIORS[batch.profiled_pass].features]


class _Weight(NamedTuple):
    coefficients: Array  # those that it adds to
    feature: str
    std: float
    shares: Array | float = 1.0  # how much it adds to each
    mean: float = 0.0
    walk: float = 0.0  # the standard deviation of its drift from one piece to the next
    jump: float = 0.0  # the same, when the mill changes, as at a roll change


def _natural_ends() -> Iterator[_Weight]:
    for mode in range(MODES):
        both, std_mm = NATURAL[:, mode], 350 / (1 + mode) ** 2.2  # rolling makes smooth ends
        drift = {"walk": 0.001 * std_mm, "jump": 0.05 * std_mm * min(1 + mode, 3)}
        yield _Weight(both, "length ratio x one", std_mm, **drift)
        yield _Weight(
            both, "length ratio x one", 0.3 * std_mm, BETWEEN_ENDS[:, 0], walk=0.0005 * std_mm, jump=0.012 * std_mm
        )
        if mode < 6:
            yield from (_Weight(both, f"length ratio x {name}", 0.09 * std_mm) for name in _LINEAR)
        if mode < 3:
            yield _Weight(both, "one", 0.15 * std_mm)
            yield from (_Weight(both, f"length ratio x {name}", 0.03 * std_mm, BETWEEN_ENDS[:, 0]) for name in _LINEAR)
        if mode < 2:
            yield from (_Weight(both, f"length ratio x {name}", 0.018 * std_mm) for name in _SQUARES)


def _at_both_ends(reach: float, between: bool = False) -> tuple[Array, Array]:
    """The coefficients and the shares of a natural width that fades from both ends, or that differs between them."""
    return NATURAL.ravel(), np.ravel(near_end_modes(reach) * (BETWEEN_ENDS if between else np.ones((2, 1))))


def _natural_sides() -> Iterator[_Weight]:
    """Broadsiding leaves a barrel and lengthwise passes a spool, so their ratios matter most, and may change the sign.

    Both fade from the slab's ends over distances that are not known, so each weight is the width in mm of one reach.
    """
    ratios = {"log width ratio": 1.0, "log length ratio": 0.4}
    for reach, std_mm in {0.04: 12.0, 0.12: 25.0, 0.35: 50.0, 1.0: 40.0}.items():
        coefficients, shares = _at_both_ends(reach)
        yield _Weight(coefficients, "one", std_mm, shares, walk=0.001 * std_mm, jump=0.08 * std_mm)
        yield from (_Weight(coefficients, name, ratios.get(name, 0.2) * std_mm, shares) for name in _LINEAR)
        for name in _SQUARES if reach > 0.1 else ():
            yield _Weight(coefficients, name, (0.08 if "width ratio" in name else 0.025) * std_mm, shares)
        coefficients, shares = _at_both_ends(reach, between=True)
        yield _Weight(coefficients, "one", 0.12 * std_mm, shares, walk=0.0005 * std_mm, jump=0.012 * std_mm)
        yield from (_Weight(coefficients, name, 0.04 * std_mm, shares) for name in ratios)
    for mode in range(MODES):  # whatever else the mill does
        std_mm = 4 / (1 + mode) ** 1.2
        yield _Weight(NATURAL[:, mode], "one", std_mm, walk=0.002 * std_mm, jump=0.1 * std_mm)
        if mode < 6:
            yield _Weight(NATURAL[:, mode], "one", 0.3 * std_mm, BETWEEN_ENDS[:, 0])
            yield _Weight(NATURAL[:, mode], "log width ratio", 0.5 * std_mm)


def _size() -> Iterator[_Weight]:
    yield _Weight(LOG_SIZE, "one", 0.2, walk=0.005, jump=0.2)
    yield from (_Weight(LOG_SIZE, name, 0.18, walk=0.001, jump=0.02) for name in _LINEAR)
    yield from (_Weight(LOG_SIZE, name, 0.05) for name in _SQUARES)
    yield from (_Weight(LOG_SIZE, name, 0.012) for name in _WAVES)
    yield _Weight(LOG_SIZE, "temperature", 0.06)


def _unsized_shape(std_mm: float) -> Iterator[_Weight]:
    """A part of the natural shape that behaves as a fixed profile's effect does.

    Without it, a mill that never varies its table would seem to show the gains, where it shows only our model's faults.
    """
    for mode, coefficient in enumerate(UNSIZED):
        for power, name in enumerate(_BY_LEVERAGE):
            yield _Weight(np.array([coefficient]), name, std_mm / (1 + mode) ** 1.2 * 0.6**power)


def _gains() -> Iterator[_Weight]:
    main, with_centre = GAINS[:, Gain.MAIN], GAINS[:, [Gain.MAIN, Gain.CENTRE]].ravel()
    # Sideways flow and the stand's spring take some of what constant volume expects. It may even be reversed.
    yield _Weight(with_centre, "one", 0.45, np.array([1, 0.7, 1, 0.7]), mean=0.85, walk=0.002, jump=0.08)
    yield _Weight(main, "one", 0.05, BETWEEN_ENDS[:, 0])
    yield from (_Weight(main, name, 0.06) for name in _LINEAR)
    yield _Weight(main, "temperature", 0.02)
    yield from (_Weight(GAINS[:, Gain.NEAR_FLOW], name, 0.2) for name in _LINEAR[:2])
    stds = {Gain.NEAR_FLOW: 0.5, Gain.FAR_FLOW: 0.25, Gain.SATURATION: 0.08, Gain.RAMP_LENGTH: 0.08, Gain.BOW: 0.3}
    for gain, std in (stds | {Gain.CENTRE: 0.5, Gain.SIDES: 0.5}).items():
        yield _Weight(GAINS[:, gain], "one", std, walk=0.002 * std, jump=0.05 * std)
    yield _Weight(np.array([ECHO]), "one", 0.3, walk=0.01, jump=0.02)
    yield from (_Weight(np.array([each]), "one", 1.0, walk=0.002, jump=0.05) for each in FINISHING)


def _coupling_to_ends() -> Iterator[_Weight]:
    """Were all of a usual sizing profile's steel to run out at the corners, mode 0 would change by about 20 mm."""
    for mode in range(4):
        std_mm = 7 / (1 + mode) ** 1.5
        yield _Weight(COUPLING[mode, None], "length ratio x one", std_mm, walk=0.002 * std_mm)
    yield from (_Weight(COUPLING[:1], f"length ratio x {name}", 1.0) for name in _LINEAR)
    # The sizing profiles that go unreported may differ from the usual one, so the reported have a datum of their own.
    yield from (_Weight(UNSIZED[mode, None], "by piece", 4 / (1 + mode) ** 1.5) for mode in range(3))


def _coupling_to_sides() -> Iterator[_Weight]:
    """Were all of a usual broadsiding profile's steel to spread, the plate would be about 20 mm wider."""
    for reach in (0.04, 0.12, 0.35):
        yield _Weight(COUPLING, "one", 4.0, near_end_modes(reach), walk=0.01)


class Prior:
    """The weights for what one pass shapes, and its noise. Arrays are (weights,) unless they say otherwise."""

    def __init__(
        self, product: _Weight, shape: list[_Weight], others: list[_Weight], ripple_mm: float, together: float
    ) -> None:
        """`ripple_mm` is the first day's guess at mode 0's. `together` is the correlation of both halves' sizes."""
        slots = [_Weight(LOG_SIZE, "by piece", 0.12)] * GRADE_SLOTS + [product] * PRODUCT_SLOTS
        weights = [*slots, *shape, *_size(), *others]
        self.size_weight = len(slots) + len(shape)  # the drift of the size, alike for all slabs
        self.shape_weights = slice(len(slots), self.size_weight)
        self.features = np.array([_FEATURES.index(weight.feature) for weight in weights])
        self.datum_weights = np.flatnonzero(self.features == _FEATURES.index("by piece"))[len(slots) :]
        self.feeds = np.zeros((COEFFICIENTS, len(weights)))
        for column, weight in enumerate(weights):
            self.feeds[weight.coefficients, column] = weight.shares
        self.finishing_weights = self.feeds[FINISHING].argmax(axis=1)  # each of those gains is one weight
        # These weights' effects grow with Batch.leverage.
        is_levered = self.feeds[[*GAINS.ravel(), *UNSIZED, ECHO]].any(axis=0)
        self.levered_weights = np.flatnonzero(is_levered & (self.features != _FEATURES.index("by piece")))
        self.means = np.array([weight.mean for weight in weights])
        stds = np.array([(each.std, each.walk, each.jump) for each in weights]).T
        self.variances, self.walk_variances, self.jump_variances = stds**2
        # A reversal, as when a sign is changed in Level 2, or a cylinder fails, changes the main gain alone.
        self.reversal_variances = 1.5**2 * (self.means > 0)
        # After an upheaval, whatever can jump is as little known as on the first day.
        self.upheaval_variances = np.where(self.jump_variances > 0, self.variances, 0)
        self.ripple_variances = (ripple_mm / np.arange(1, MODES + 1)) ** 2
        # The fine modes scatter very little, but no model is right to that degree: they must not outvote the coarse.
        self.least_ripple_mm = ripple_mm / 30
        self.scatter_correlations = np.array([[1, together], [together, 1]])  # (2, 2)


PRIORS: Mapping[ProfiledPass, Prior] = {
    "broadsiding": Prior(
        product=_Weight(LOG_SIZE, "by piece", 0.04),
        shape=list(_natural_ends()),
        others=[*_unsized_shape(30), *_gains(), *_coupling_to_ends()],
        ripple_mm=12,
        together=0.3,
    ),
    # Where barrel and spool cancel, no factor can give a product its own shape. So its weight is a width in mm.
    "sizing": Prior(
        product=_Weight(UNSIZED, "by piece", 2.0, near_end_modes(0.35)),
        shape=list(_natural_sides()),
        others=[*_unsized_shape(1.5), *_gains(), *_coupling_to_sides()],
        ripple_mm=3,
        together=0.8,
    ),
}
