"""A dark wall a few pixels wide makes an edge two steps, and the outer one, the foot, may be lost against the table.

The calibration gives the wall's width, so both steps are fitted as one shape, which the strong top step places.
Here `levels` is (n, 2 * SAMPLES + 1), from the steel outwards, and `walls` are the n widths in samples.
A wall's shade is its level over the top's.
"""

from functools import cache, lru_cache

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.small_arrays import blurred_step, median

SAMPLES = 19  # each way from the guess
TELLING_WALL = 2.0  # samples: a narrower one does not show its shade
WIDEST_WALL = 14.0  # samples: the foot of a wider one is found like any other edge
TRIAL_POINTS = 12
SHARP_BLUR, SOFT_BLURS = 0.95, (0.95, 1.3, 1.8, 2.5)  # samples
DARKEST_SHADE, LIGHTEST_SHADE = 0.2, 0.76
LEAST_FOOT_STEP = 0.08  # of the top's level
LEAST_GAIN = 2.0  # how many times better than a single step two must fit
LEAST_ERROR = 0.06  # samples
_WIDTH_STEP, _PLACE_STEP = 0.25, 0.5


def falls_slowly(levels: Array) -> bool:
    """A quick test, on rows of any length: a single sharp step spends under two samples on its lower part."""
    shares = (levels - levels[:, -1:]) / np.maximum(levels[:, :1] - levels[:, -1:], 1)
    return bool(np.count_nonzero((shares > 0.09) & (shares < 0.6)) > 2.6 * len(levels))


def dark_shade(levels: Array, walls: Array) -> float | None:
    """The wall's shade, if two sharp steps explain a third of the edges far better than one blurred step does."""
    one_step = np.min([_misfits(levels, _one_step(blur)).min(axis=1) for blur in SOFT_BLURS], axis=0)
    shades = []
    for row, width, rival_misfit in zip(levels, _rounded(walls).tolist(), one_step.tolist(), strict=True):
        bases, heights = _two_free_steps(width)
        misfits = _misfits(row[None], bases)[0]
        top_step, foot_step, table = (heights[misfits.argmin()] @ row).tolist()
        top = max(top_step + foot_step + table, 1)
        is_double = LEAST_GAIN * misfits.min() < rival_misfit and foot_step > LEAST_FOOT_STEP * top
        if is_double and DARKEST_SHADE < (shade := (foot_step + table) / top) < LIGHTEST_SHADE:
            shades.append(shade)
    return round(median(np.array(shades)), 2) if len(shades) >= max(len(levels) // 3, 1) else None


def read_feet(levels: Array, walls: Array, shade: float) -> Array:
    """The foot's offset from the guess and its error, (2, n), in samples. The error is infinite where none fits."""
    feet, widths = np.empty((2, len(levels))), _rounded(walls)
    for width in np.unique(widths).tolist():
        misfits = _misfits(levels[widths == width], _two_shaded_steps(width, shade))
        rows, best = np.arange(len(misfits)), misfits.argmin(axis=1)
        inner = best.clip(1, misfits.shape[1] - 2)
        before, least, after = (misfits[rows, inner + side] for side in (-1, 0, 1))
        sharpness = np.maximum(before - 2 * least + after, 1e-6)
        between = ((before - after) / (2 * sharpness)).clip(-1, 1)
        misfit = np.maximum(least - sharpness * between**2 / 2, 0)
        errors = np.hypot(2 * _PLACE_STEP * np.sqrt(misfit / SAMPLES / sharpness), LEAST_ERROR)
        offsets = _top_places(width)[inner] + _PLACE_STEP * between + width
        feet[:, widths == width] = offsets, np.where(best == inner, errors, np.inf)
    feet[0] += (1 - shade) * (walls - widths)
    return feet


def _rounded(walls: Array) -> Array:
    return np.asarray(np.round(walls / _WIDTH_STEP) * _WIDTH_STEP)


def _misfits(levels: Array, bases: Array) -> Array:
    """(n, places): the sum of squares left by the shape at each place. `bases` is (places, terms, samples)."""
    levels = levels.astype(float)
    amounts = (levels @ bases.reshape(-1, bases.shape[2]).T).reshape(len(levels), *bases.shape[:2])
    return np.asarray(np.vecdot(levels, levels)[:, None] - np.vecdot(amounts, amounts))


def _top_places(width: float) -> Array:
    """The guess may lie on the top step, on the foot, or between."""
    return np.arange(-width - 4, 3, _PLACE_STEP)


@cache
def _one_step(blur: float) -> Array:
    return _orthonormal(_shapes([np.arange(-8, 6, _PLACE_STEP / 2)], blur))


@cache
def _two_free_steps(width: float) -> tuple[Array, Array]:
    """For each place: the bases, and what gives the two steps' heights and the table's level."""
    shapes = _shapes([_top_places(width), _top_places(width) + width], SHARP_BLUR)
    return _orthonormal(shapes), np.linalg.pinv(shapes)[:, [0, 1, -1]]


@lru_cache(maxsize=256)
def _two_shaded_steps(width: float, shade: float) -> Array:
    top, foot, cooling, glow, _ = _shapes([_top_places(width), _top_places(width) + width], SHARP_BLUR).T
    return _orthonormal(np.array([(1 - shade) * top + shade * foot, 1 - foot, cooling, glow]).T)


def _shapes(steps: list[Array], blur: float) -> Array:
    """(places, samples, terms): each step, then the steel's cooling, the table's glow and the table's level."""
    inside_by = [places[:, None] - np.arange(-SAMPLES, SAMPLES + 1) for places in steps]
    trends = [inside_by[0].clip(min=0), inside_by[-1].clip(max=0), np.ones_like(inside_by[0])]
    return np.stack([*(blurred_step(each / blur) for each in inside_by), *trends], axis=-1)


def _orthonormal(shapes: Array) -> Array:
    return np.ascontiguousarray(np.linalg.qr(shapes).Q.mT)
