"""The estimator's weights, what is believed of them on the first day, and how fast the mill may change them.

A slab's *coefficients* are its natural shape, its log size, and its gains. Each weight adds to some of them in
proportion to one feature of the slab, so coefficients = (FEEDS x features[FEATURE_OF_WEIGHT]) @ weights.

This layout is the schema of a stored posterior: changing it needs a new format version.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator.responses import BETWEEN_ENDS, FINISHING_SHAPES, Gain
from platevision.models.plan_view.shapes import MODES

# Where each kind of coefficient stands. The first three kinds are for the head and then for the tail.
NATURAL = np.arange(2 * MODES).reshape(2, MODES)  # in mm, with no profile
LOG_SIZE = NATURAL.size + np.arange(2)
GAINS = LOG_SIZE[-1] + 1 + np.arange(2 * len(Gain)).reshape(2, -1)
UNSIZED = GAINS.max() + 1 + np.arange(MODES)  # a part of the natural shape, at both ends, that the size leaves alone
ECHO = UNSIZED[-1] + 1  # the gain of a profile that was sent, but that Level 2 says was not rolled
FINISHING = ECHO + 1 + np.arange(FINISHING_SHAPES)
COEFFICIENTS = FINISHING[-1] + 1

# A grade, or a product (one size of slab and plate in one grade), has a weight while it is among the latest.
GRADE_SLOTS, GRADE_STD = 32, 0.12
PRODUCT_SLOTS, PRODUCT_STD = 6, 0.04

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
_BY_LEVERAGE = ["leverage", "leverage x log width", "leverage x log width x log width"]
_SIZED = [f"length ratio x {name}" for name in _POLYNOMIAL]
_FEATURES = [*_POLYNOMIAL, *_SIZED, *_BY_LEVERAGE, *_WAVES, "temperature", "slot"]
_USUAL_LEVERAGE = 80


def slab_logs(batch: Batch) -> Array:
    """Each slab's five sizes, (slabs, 5), as scaled logarithms that are 0 for a usual slab."""
    thickness_mm, _, length_mm, _, width_ratio, length_ratio = batch.slabs.T
    sizes = np.column_stack([batch.plate_width_mm, thickness_mm, length_ratio, width_ratio, length_mm])
    return np.asarray(_SIZE_UNITS * np.log(sizes / _USUAL_SIZES))


def plate_sizes(batch: Batch) -> Array:
    """What ends grow with, (slabs,): the length ratio, over that of a usual slab."""
    return np.asarray(batch.length_ratio / _USUAL_SIZES[2])


def weight_factors(batch: Batch, temperatures_c: Sequence[float | None]) -> Array:
    """The feature that each weight is multiplied by, (slabs, weights). Those of the slots are left at 0."""
    logs, ones = slab_logs(batch), np.ones((len(batch), 1))
    polynomial, phases = np.hstack([ones, logs, logs[:, _PAIRS].prod(axis=-1)]), logs @ _FREQUENCIES.T
    warmth = np.nan_to_num((np.array(temperatures_c, float)[:, None] - _USUAL_TEMPERATURE_C) / _TEMPERATURE_UNIT_C)
    sized = polynomial * plate_sizes(batch)[:, None]
    levered = batch.leverage[:, None] / _USUAL_LEVERAGE * logs[:, :1] ** np.arange(len(_BY_LEVERAGE))
    features = np.hstack([polynomial, sized, levered, np.cos(phases), np.sin(phases), warmth, 0 * ones])
    return features[:, _FEATURE_OF_WEIGHT]


class _Weight(NamedTuple):
    coefficients: Array  # those that it adds to
    feature: str
    std: float
    shares: Array | float = 1.0  # how much it adds to each
    mean: float = 0.0
    walk: float = 0.0  # the standard deviation of its drift from one piece to the next
    jump: float = 0.0  # the same, when the mill changes, as at a roll change


def _natural_shape() -> Iterator[_Weight]:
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


def _size() -> Iterator[_Weight]:
    yield _Weight(LOG_SIZE, "one", 0.2, walk=0.005, jump=0.2)
    yield from (_Weight(LOG_SIZE, name, 0.18, walk=0.001, jump=0.02) for name in _LINEAR)
    yield from (_Weight(LOG_SIZE, name, 0.05) for name in _SQUARES)
    yield from (_Weight(LOG_SIZE, name, 0.012) for name in _WAVES)
    yield _Weight(LOG_SIZE, "temperature", 0.06)


def _unsized_shape() -> Iterator[_Weight]:
    """A part of the natural shape that behaves as a fixed profile's effect does.

    Without it, a mill that never varies its table would seem to show the gains, where it shows only our model's faults.
    """
    for mode, coefficient in enumerate(UNSIZED):
        for power, name in enumerate(_BY_LEVERAGE):
            yield _Weight(np.array([coefficient]), name, 30 / (1 + mode) ** 1.2 * 0.6**power)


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


_SLOTS = [_Weight(LOG_SIZE, "slot", std) for std in [GRADE_STD] * GRADE_SLOTS + [PRODUCT_STD] * PRODUCT_SLOTS]
_SHAPE = list(_natural_shape())
_WEIGHTS = [*_SLOTS, *_SHAPE, *_size(), *_unsized_shape(), *_gains()]
SIZE_WEIGHT = len(_SLOTS) + len(_SHAPE)  # the drift of the size, alike for all slabs
SHAPE_WEIGHTS = slice(len(_SLOTS), SIZE_WEIGHT)
_FEATURE_OF_WEIGHT = np.array([_FEATURES.index(weight.feature) for weight in _WEIGHTS])

FEEDS = np.zeros((COEFFICIENTS, len(_WEIGHTS)))
for _column, _weight in enumerate(_WEIGHTS):
    FEEDS[_weight.coefficients, _column] = _weight.shares
FINISHING_WEIGHTS = FEEDS[FINISHING].argmax(axis=1)  # each of those gains is one weight
# These weights' effects grow with Batch.leverage.
LEVERED_WEIGHTS = np.flatnonzero(FEEDS[[*GAINS.ravel(), *UNSIZED, ECHO]].any(axis=0))
MEANS = np.array([weight.mean for weight in _WEIGHTS])
VARIANCES, WALK_VARIANCES, JUMP_VARIANCES = np.array([(each.std, each.walk, each.jump) for each in _WEIGHTS]).T ** 2
# A reversal, as when a sign is changed in Level 2, or a cylinder fails, changes the main gain alone.
REVERSAL_VARIANCES = 1.5**2 * (MEANS > 0)
# After an upheaval, whatever can jump is as little known as on the first day.
UPHEAVAL_VARIANCES = np.where(JUMP_VARIANCES > 0, VARIANCES, 0)
