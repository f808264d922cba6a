"""The sub-pixel model of an edge: a blurred step at the foot, and another a side face's width inside it.

    level = table + height x (foot_share x step(foot) + (1 - foot_share) x step(top edge)) + a slope on either side

The calibration gives the face's width. The lens's blur, the plate's motion and the foot's share of the fall are the
same all round a plate, so a few points settle them together. The rest is linear, and is fitted at every point.
"""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import Picture, median

# A point's profile is sampled so that its edge has always the same blur, and one set of filters serves all.
BLUR = 1.2  # samples
WINDOW = 7  # samples each way from the foot that are fitted
SEARCH = 5  # samples each way from the guess in which the foot is sought
GUESS_ERROR = 3.0  # samples
BIAS_POINTS = 15  # one point is too noisy to show its bias
WIDEST_FACE, FACE_STEP = 11.0, 0.25  # samples: a wider face's top edge is out of the window
FREE_FACE = 3.5  # samples: on a wider face the lesser step has a height of its own, as under scale
FOOT_SHARES = np.array([1.0, 0.85, 0.7, 0.55, 0.4, 0.25, 1.2, 1.45, 1.8])  # over 1 for a bright face

NARROW_FACE_PX = 7.5  # a guess may lie on the top edge of a narrower face
TRIAL_POINTS, TRIAL_STRIDE_PX, TRIAL_REACH = 28, 0.8, 26
BLURS_PX = 0.75 * 1.12 ** np.arange(16)

_FACES = np.arange(0, WIDEST_FACE + FACE_STEP, FACE_STEP)
_BLUR_BOUNDS_PX = np.sqrt(BLURS_PX[1:] * BLURS_PX[:-1])
_SPREADS = np.linspace(-6, 6, 1201)
_STEP_DOWN = np.array([math.erfc(spread / math.sqrt(2)) / 2 for spread in _SPREADS])
_STEPS = np.arange(-SEARCH - WINDOW - 2, SEARCH + WINDOW + 1, dtype=np.float32)
_TRIAL_STEPS = np.arange(-TRIAL_REACH, TRIAL_REACH + 1, dtype=np.float32)
_TRIAL_PLACES = np.arange(-TRIAL_REACH + 2, TRIAL_REACH // 2, 0.5)
_TRIAL_MIDDLE = int(_TRIAL_PLACES.searchsorted(0))
_BESIDE_PX = 1.2 * np.array([[-3], [-2], [-1], [1], [2], [3]])
_FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1], np.float32) / 6
_WINDOW_STEPS = np.arange(2, 2 * WINDOW + 3)


class Guesses(NamedTuple):
    """Points in order along a silhouette, each within a few pixels of it. All are (n,)."""

    points: Array  # complex
    normals: Array  # complex, of length 1, off the steel
    faces_px: Array  # how wide the side face looks; 0 where it faces away
    ahead: Array  # the normal's part along the table, in which the plate's motion blurs

    def at(self, rows: Array) -> "Guesses":
        return Guesses(*(each[rows] for each in self))


class EdgeShape(NamedTuple):
    """What all of a plate's edges share."""

    lens_px: float  # the blurs' standard deviations
    motion_px: float
    foot_share: float
    foot_share_std: float

    def blur_px(self, ahead: Array) -> Array:
        """Of edges whose normals have these parts along the table."""
        return np.asarray(np.hypot(self.lens_px, self.motion_px * ahead))


class Fit(NamedTuple):
    """The fitted edge at each guess."""

    points: Array
    errors_px: Array  # standard errors; infinite where no sharp edge shows
    bias_px: Array  # how far a cold stripe beside the edge moved it. Some of that is undone
    inside: Array  # the grey level a little way inside
    brightest: Array  # the highest level nearby that is more than a hot pixel's
    extra_blur_px: Array  # beyond the usual
    noise_ratio: float  # of the steel beside the edge to the table


def step_down(spreads: Array) -> Array:
    """A blurred step from 1 to 0, at so many standard deviations past its middle."""
    return np.asarray(np.interp(spreads, _SPREADS, _STEP_DOWN))


def fit_shape(picture: Picture, guesses: Guesses, heights: Array) -> EdgeShape:
    """The shape that explains the most of the fall in level, at a few of the guesses whose steps are high."""
    guesses = guesses.at(_clear_points(guesses, heights))
    levels = picture.profiles(guesses.points, TRIAL_STRIDE_PX * guesses.normals, _TRIAL_STEPS)
    falls, (bumps, overlaps) = levels[:, :-1] - levels[:, 1:], _trial_bumps()
    near = slice(_TRIAL_MIDDLE - 4, _TRIAL_MIDDLE + 5)
    blurs_px = BLURS_PX[(falls @ bumps[near]).max(axis=0).argmax(axis=1)]
    is_plain, is_end = (guesses.ahead < 0.5) & (guesses.faces_px == 0), guesses.ahead > 0.7
    lens_px = median(blurs_px[is_plain] if is_plain.any() else blurs_px)
    if np.count_nonzero(is_plain_end := is_end & (guesses.faces_px < lens_px)) > 1:
        is_end = is_plain_end
    motion_px2 = median((blurs_px**2 - lens_px**2)[is_end] / guesses.ahead[is_end] ** 2) if is_end.any() else 0
    motion_px = math.sqrt(max(motion_px2, 0))
    narrow_px = np.where(guesses.faces_px < 1.5 * NARROW_FACE_PX, guesses.faces_px, 0)
    if not len(
        rows := np.flatnonzero(narrow_px > max(0.6 * narrow_px.max(), P.least_face_blurs * lens_px))
    ):  # the widest say the most
        return EdgeShape(lens_px, motion_px, 1.0, P.unknown_foot_share * bool(narrow_px.any()))

    # A narrow face blurs an end as motion does, so it may stand in for some of that.
    motions_px = motion_px * np.array([1, 0.6, 0])[:, None]
    blurs = _BLUR_BOUNDS_PX.searchsorted(np.hypot(lens_px, motions_px * guesses.ahead[rows]))  # (motions, points)
    faces = np.rint(2 * guesses.faces_px[rows] / TRIAL_STRIDE_PX).astype(int)  # in places
    last_foot = 4 + faces * (guesses.faces_px[rows] < NARROW_FACE_PX)
    feet = _TRIAL_MIDDLE + np.minimum(np.arange(-4, last_foot.max() + 1), last_foot[:, None])
    first, stop = _TRIAL_MIDDLE - 4 - faces.max(), _TRIAL_MIDDLE + last_foot.max() + 1
    matches, own = falls[rows] @ bumps[first:stop], np.arange(len(rows))[:, None]  # by place, point and blur
    at_foot, at_top = (matches[places - first, own, blurs[..., None]] for places in (feet, feet - faces[:, None]))
    shares = np.append(FOOT_SHARES, 0)[:, None, None].astype(np.float32)
    best = (at_top + shares[..., None] * (at_foot - at_top)).max(axis=-1)  # (shares, motions, points)
    explained = best.clip(0) ** 2 / (1 - 2 * shares * (1 - shares) * (1 - overlaps[faces, blurs]))
    explained = np.maximum(explained / (explained.max(axis=(0, 1)) + 1e-9), 0.6)  # a point on scale has no more say
    totals = explained.mean(axis=-1) - P.side_face_prior * np.abs(1 - shares[:, 0])
    totals, without_a_foot = totals[:-1], totals[-1]
    if without_a_foot.max() > totals.max():  # then the guesses have followed something else
        return EdgeShape(lens_px, motion_px, 1.0, 1.0)
    weights = np.exp((totals.max(axis=1) - totals.max()) / (0.25 * P.side_face_prior))
    weights /= weights.sum()
    likely = weights * (np.abs(FOOT_SHARES - FOOT_SHARES[weights.argmax()]) < 0.35)  # round the best, were there two
    share = np.abs(FOOT_SHARES - likely @ FOOT_SHARES / likely.sum()).argmin()
    std = math.sqrt(weights @ (FOOT_SHARES - FOOT_SHARES[share]) ** 2)
    return EdgeShape(lens_px, float(motions_px[totals[share].argmax(), 0]), float(FOOT_SHARES[share]), std)


def _clear_points(guesses: Guesses, heights: Array) -> Array:
    """A few points with high steps, on ends and on sides, with a side face and without: each kind has its share."""
    kinds = 2 * (guesses.faces_px > 0) + (guesses.ahead > 0.5)
    clear = np.flatnonzero(heights * np.bincount(kinds)[kinds] >= 0.95 * np.bincount(kinds, heights)[kinds])
    return np.asarray(clear[np.arange(1, 2 * TRIAL_POINTS, 2) * len(clear) // (2 * TRIAL_POINTS)])


def fit_points(picture: Picture, guesses: Guesses, shape: EdgeShape) -> Fit:
    """Find the foot near each guess, and place it by least squares."""
    strides_px = shape.blur_px(guesses.ahead) / BLUR
    strides, share = strides_px * guesses.normals, shape.foot_share
    faces = np.minimum(guesses.faces_px / strides_px, WIDEST_FACE)
    is_narrow = guesses.faces_px < NARROW_FACE_PX
    is_wide = ~is_narrow & (faces > SEARCH + 2)  # then the guess is near the foot, and only that is fitted
    centres, to_foot = guesses.points, np.zeros(1)
    if share < 0.8:  # a guess on a narrow face may lie on either step
        centres = centres + guesses.normals * (guesses.faces_px / 2 * is_narrow)
    if share < 0.5:  # the fit is centred on the higher step, which is then the top edge
        to_foot = guesses.normals * (guesses.faces_px * ~is_wide)
    levels = picture.profiles(centres - to_foot, strides, _STEPS)
    steel_noise, table_noise = (_roughness(each) for each in (levels[:, :5], levels[:, -5:]))
    kinds = np.where(is_wide, len(_FACES), 0) + (faces / FACE_STEP + 0.5).astype(int)
    feet = _fit_feet(levels, kinds, share)
    # A profile is one pixel wide. Where that is too noisy, the pixels between it and its neighbours count too.
    # One or two such points are only the corners.
    if len(noisy := np.flatnonzero(feet[1] * strides_px > P.noisy_above_px)) > 2:
        beside = (centres - to_foot)[noisy] + 1j * _BESIDE_PX * guesses.normals[noisy]
        lines = picture.profiles(beside.ravel(), np.tile(strides[noisy], len(beside)), _STEPS)
        levels[noisy] = (levels[noisy] + lines.reshape(*beside.shape, -1).sum(axis=0)) / (1 + len(beside))
        feet[:, noisy] = _fit_feet(levels[noisy], kinds[noisy], share)
    offsets, errors, extra_blur, bias, heights = feet
    weights = 1 / (errors**2 + 1e-4)
    biases, weights = cv2.blur(np.array([weights * bias, weights]), (BIAS_POINTS, 1))
    bias = biases / (weights + 1e-9)
    bias_noise = P.least_bias_errors / np.sqrt(BIAS_POINTS * weights + 1e-9)
    offsets += bias - bias.clip(-bias_noise, bias_noise)
    is_sharp = (errors < np.inf) & (heights > P.faintest_edge_share * median(heights))
    extra_blur -= median(extra_blur[is_sharp]) if is_sharp.any() else 0
    # Whatever lies close beside an edge, as a sliver of scale does, both blurs it and moves it.
    pull = np.maximum(np.abs(extra_blur) - 3 * errors - 0.1, 0)
    # Where a glint is as bright as a cold edge there is no step, and the steel's slope passes for a soft one.
    falls = (levels[:, SEARCH + 2] - levels[:, SEARCH + 2 + 2 * WINDOW]) / heights
    pull += (falls - P.most_fall_heights).clip(0, 2) * np.maximum(extra_blur, 0)
    errors_px = np.sqrt(strides_px**2 * (errors**2 + (1.5 * pull) ** 2) + P.least_error_px**2)
    is_found = is_sharp & (extra_blur < P.most_extra_blur_share * BLUR + errors) & picture.shows(guesses.points, 4)
    return Fit(
        centres + strides * offsets,
        np.where(is_found, errors_px, np.inf),
        np.abs(bias) * strides_px,
        levels[:, SEARCH + WINDOW - 3],
        np.minimum(*(levels.T[start : start + 2 * WINDOW] for start in (SEARCH, SEARCH + 3))).max(axis=0),
        extra_blur * strides_px,
        (steel_noise + 1e-6) / (table_noise + 1e-6),
    )


def _roughness(levels: Array) -> float:
    """How far, in all, the middles of five samples, (n, 5), lie from the parabolas through the others."""
    misses = np.sort(np.abs(levels @ _FOURTH_DIFFERENCE))
    return float(misses[: len(misses) * 9 // 10].sum())  # without sparks and the edges of scale


def _fit_feet(levels: Array, kinds: Array, foot_share: float) -> Array:
    """(5, n): the foot's offset from each profile's centre, its error, extra blur and bias, in samples; its height."""
    filters, noise_gains, finders = _filters(foot_share)
    heights = levels @ finders[0]
    if foot_share != 1:
        has_face = kinds > 0
        heights[has_face] = np.vecmat(levels[has_face], finders[kinds[has_face]])
    place = heights.argmax(axis=1)  # in half samples
    starts = np.arange(0, levels.size, levels.shape[1]) + place // 2
    windows = levels.take(starts + _WINDOW_STEPS[:, None]).T
    terms = np.matvec(filters[kinds, place % 2], windows).T.astype(float, order="C")
    height = np.maximum(terms[0], 1e-3)
    shift, extra_blur, bias = terms[1:4] / height
    # So few samples show their own noise poorly. Interpolation between pixels hides some of it.
    noise = np.sqrt((terms[4:] ** 2).sum(axis=0) / len(terms[4:]))
    noise_share = 1.2 * np.maximum(noise, 0.8 * median(noise)) / height
    errors = noise_gains[kinds] * noise_share
    is_sharp = (noise_share < 1 / P.least_edge_noises) & (np.abs(shift) < 1 + errors)
    return np.array([0.5 * place - SEARCH + shift, np.where(is_sharp, errors, np.inf), extra_blur, bias, height])


@cache
def _trial_bumps() -> tuple[Array, Array]:
    """A step's fall at each place and blur, with length 1: (places, samples, blurs). And two such falls' overlaps."""
    apart = (_TRIAL_STEPS[:, None, None] - _TRIAL_PLACES[:, None]) * TRIAL_STRIDE_PX
    bumps = -np.diff(step_down(apart / BLURS_PX), axis=0)
    # Steel cools towards its edge, which adds an even fall on that side alone.
    cooling = step_down(apart / BLURS_PX)[1:]
    bumps, cooling = bumps - bumps.mean(axis=0), cooling - cooling.mean(axis=0)
    bumps -= cooling * (cooling * bumps).sum(axis=0) / (cooling**2).sum(axis=0)
    bumps /= np.linalg.norm(bumps, axis=0)
    overlaps = (bumps[:, _TRIAL_MIDDLE::-1] * bumps[:, _TRIAL_MIDDLE, None]).sum(axis=0)
    return np.ascontiguousarray(bumps.swapaxes(0, 1), np.float32), overlaps.astype(np.float32)


@cache
def _filters(foot_share: float) -> tuple[Array, Array, Array]:
    """The linear filters for each kind of edge: each width of the face, and then each again with its foot alone.

    The fit's, (kinds, 2, rows, window), are for a foot on a sample and half way to the next. Their rows give the
    height; the height times the shift, the extra blur and the bias; and then what the model cannot explain. The bias
    is by how much the shift would change if the steel's level were a curve, and not a slope.
    The noise gains, (kinds,), are the lengths of the second rows.
    The finders, (kinds, samples, places), give the height of the edge at each half sample.
    """
    faces, shares = np.tile(_FACES, 2)[:, None, None], np.repeat([foot_share, 1], len(_FACES))[:, None, None]

    lesser, lesser_at = np.minimum(shares, 1 - shares), np.where(shares < 0.5, faces, -faces)

    def edge(past: Array, blur: float = BLUR) -> Array:
        return np.asarray((1 - lesser) * step_down(past / blur) + lesser * step_down((past - lesser_at) / blur))

    past = np.arange(-WINDOW, WINDOW + 1) - np.array([[0], [0.5]])
    shift, blur = (edge(past - 0.1) - edge(past + 0.1)) / 0.2, (edge(past, BLUR + 0.1) - edge(past, BLUR - 0.1)) / 0.2
    beyond = np.logaddexp(0, 1.7 * past / BLUR)
    top = step_down((past - lesser_at) / BLUR) * (faces >= FREE_FACE) * (faces < WINDOW + 2)
    design = np.stack(np.broadcast_arrays(edge(past), shift, blur, past, beyond, 1.0, top), axis=-1)
    unexplained = np.linalg.svd(design).U.mT[..., design.shape[-1] :, :]
    curve = np.broadcast_to(np.logaddexp(0, -1.7 * past / BLUR)[..., None] ** 2, (*design.shape[:-1], 1))
    solver, curved_solver = np.linalg.pinv(design), np.linalg.pinv(np.concatenate([design, curve], axis=-1))
    filters = np.concatenate([solver[..., :3, :], curved_solver[..., 1:2, :] - solver[..., 1:2, :], unexplained], -2)
    noise_gains = np.linalg.norm(filters[:, 0, 1], axis=-1)

    def finder(past: Array) -> Array:
        near = np.exp(-(past**2) / 18)
        trends, step = np.stack([near, near * past], axis=-1), (near * step_down(past / BLUR))[..., None]
        return np.asarray(near * (step - trends @ (np.linalg.pinv(trends) @ step))[..., 0])  # it ignores a slope

    past = _STEPS - (places := np.arange(-SEARCH, SEARCH + 0.1, 0.5)[:, None])
    finders = (1 - lesser) * finder(past) + lesser * finder(past - lesser_at)
    # A step far from the guess must be the higher, or a sliver of scale would draw the point to its own edge.
    finders /= 1 + (places / (GUESS_ERROR + 2 * faces * (shares != 1))) ** 2
    return filters.astype(np.float32), noise_gains, np.ascontiguousarray(finders.mT, np.float32)
