"""Follows an end's rim from corner to corner, and looks again wherever it was lost."""

from functools import cache
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge import choices
from platevision.edge.gauge.scans import Picture
from platevision.edge.gauge.searches import Search, Searcher
from platevision.edge.gauge.small_arrays import as_complex, as_points, median, tangents
from platevision.edge.gauge.smoothing import smooth
from platevision.edge.gauge.subpixel import MOST_ERROR, Edge, Guesses, refine, refine_faint

POINTS_PER_SCAN = 3
SCANS_IN_TRIM = 2  # at each corner
LEAST_SOUND_SCANS = 8
SLIGHT_STEP = 0.76  # the level after it over the level before
MOST_STRAY = 4.0  # samples from a bridge
_PAST_A_SIDE = np.array([0.03, 0.04, 0.05])  # of the half width, from the outermost scan
_CLEAR_OF_CORNERS = slice(POINTS_PER_SCAN, -POINTS_PER_SCAN)

# What is known of each point of a rim.
SURE, DOUBTFUL, DARK = 0.0, 1.0, 2.0  # doubtful: scale or light could have made it. Dark: no edge, and no bright steel


class Rim(NamedTuple):
    edge: Edge
    doubt: Array  # for each point


class _Attempt(NamedTuple):
    search: Search
    aim_mm: Array  # the scans' centres, along the plate
    found_mm: Array  # the chosen step on each scan, or a straight line between its neighbours'
    edge: Edge
    doubt: Array
    is_sound: Array  # for each scan: whether a sharp edge lies at its step
    is_slight: Array  # for each scan: whether that step may be the top of a wall
    dim_heights: Array  # for each scan: that step's height if it starts well below the steel's level, else 0


def follow_rim(searcher: Searcher, rough_mm: Array, across_mm: Array) -> Rim | None:
    attempt = _attempt(searcher, rough_mm, across_mm)
    if attempt is None or np.count_nonzero(attempt.is_sound) < LEAST_SOUND_SCANS:
        return None
    for corner in (0, -1):
        if (
            attempt.is_sound[corner]
            and attempt.dim_heights[corner]
            and _runs_past_the_side(searcher, attempt, across_mm, corner)
        ):
            return Rim(attempt.edge, np.where(_at_points(attempt.dim_heights) > 0, DARK, attempt.doubt))
    is_sound = attempt.is_sound[SCANS_IN_TRIM:-SCANS_IN_TRIM]
    if is_sound[0] and is_sound[-1] and np.count_nonzero(~is_sound) < 2:
        return Rim(attempt.edge, attempt.doubt)

    # Where the rough outline was far out, the scans fell short. Aim them from the sound parts instead.
    bridged_mm = _bridged(attempt, across_mm)
    if ((np.abs(bridged_mm - rough_mm) > 25 * attempt.search.stride_mm) & ~attempt.is_sound).any():
        again = _attempt(searcher, bridged_mm, across_mm)
        if again and np.count_nonzero(again.is_sound) > np.count_nonzero(attempt.is_sound):
            attempt, bridged_mm = again, _bridged(again, across_mm)
    return _with_faint_parts(searcher, attempt, bridged_mm)


def _attempt(searcher: Searcher, aim_mm: Array, across_mm: Array) -> _Attempt | None:
    search = searcher.search(aim_mm, across_mm, searcher.axes.rotation[0])
    steps, stride_mm = search.steps, search.stride_mm[len(across_mm) // 2]
    reach_mm = aim_mm[steps.scan] + steps.offset * search.stride_mm[steps.scan]
    chosen = choices.smoothest_edge(steps.scan, across_mm[steps.scan] / stride_mm, reach_mm / stride_mm, search.merit)
    if len(chosen) < LEAST_SOUND_SCANS:
        return None
    scan, inside, outside = steps.scan[chosen], steps.inside[chosen], steps.outside[chosen]
    found_mm = np.interp(across_mm, across_mm[scan], reach_mm[chosen])
    guesses = _guesses(search, found_mm - aim_mm)
    edge = refine(searcher.picture, guesses, search.noise, is_rim=True)
    edge.errors_px[: scan[0] * POINTS_PER_SCAN] = edge.errors_px[scan[-1] * POINTS_PER_SCAN + 1 :] = np.inf
    is_sound, is_sure, is_slight = np.zeros((3, len(across_mm)), bool)
    # A wall can be as bright as the table, and then a slight step is its top, not its foot.
    is_slight[scan] = outside > SLIGHT_STEP * inside
    is_slight &= guesses.walls_px[::POINTS_PER_SCAN] > 2 * searcher.picture.spacing_px
    is_sound[scan] = edge.errors_px[scan * POINTS_PER_SCAN] < searcher.picture.spacing_px
    is_sound &= ~is_slight
    is_sure[scan] = search.merit[chosen] >= choices.LIKELY
    if searcher.picture.darkest_patch is None and np.count_nonzero(is_sure) > 0.6 * len(is_sure):
        is_sound &= is_sure  # on a clean plate, a doubtful step has to agree with the sure ones
    dim_heights = np.zeros(len(across_mm))
    dim_heights[scan] = (inside - outside) * (inside < 0.8 * median(inside))
    doubt = DOUBTFUL * ~is_sure
    if searcher.picture.darkest_patch is not None:
        # The table shows inside the chosen rim, so that is an edge of the table, running across a notch.
        is_short = (found_mm[steps.scan] - reach_mm > 4 * stride_mm) & (steps.inside > searcher.picture.least_steel)
        doubt[
            steps.scan[is_short & choices.lands_dark(steps, searcher.picture) & (search.merit > choices.WALL_TOP)]
        ] = DARK
    return _Attempt(search, aim_mm, found_mm, edge, np.ceil(_at_points(doubt)), is_sound, is_slight, dim_heights)


def _runs_past_the_side(searcher: Searcher, attempt: _Attempt, across_mm: Array, corner: int) -> bool:
    """A dim corner is scale only if its edge stops at the side. The edge of a patch of sun carries on."""
    inner = 3 if corner == 0 else -4
    slope = (attempt.found_mm[corner] - attempt.found_mm[inner]) / (across_mm[corner] - across_mm[inner])
    past_mm = (across_mm[corner] - across_mm[len(across_mm) // 2]) * _PAST_A_SIDE
    aim_mm = attempt.found_mm[corner] + slope * past_mm
    steps = searcher.search(aim_mm, across_mm[corner] + past_mm, searcher.axes.rotation[0]).steps
    is_alike = (np.abs(steps.offset) < 3) & (steps.inside - steps.outside > 0.6 * attempt.dim_heights[corner])
    return int(np.count_nonzero(is_alike)) >= 2


def _guesses(search: Search, offsets_mm: Array) -> Guesses:
    """Points on and between the scans, `offsets_mm` beyond their centres."""
    points = _at_points(as_complex(search.centres_px) + offsets_mm / search.stride_mm * as_complex(search.strides_px))
    forward = tangents(points)
    normals = 1j * forward / (np.abs(forward) + 1e-9)
    if (normals.sum() * as_complex(search.strides_px)[len(offsets_mm) // 2].conjugate()).real < 0:
        normals = -normals
    walls_px = (as_complex(search.walls_px).repeat(POINTS_PER_SCAN)[: len(points)] * normals.conj()).real
    return Guesses(as_points(points), as_points(normals), walls_px)


def _at_points(at_scans: Array) -> Array:
    return np.asarray(np.interp(*_point_and_scan_numbers(len(at_scans)), at_scans))


@cache
def _point_and_scan_numbers(scans: int) -> tuple[Array, Array]:
    return np.arange((scans - 1) * POINTS_PER_SCAN + 1) / POINTS_PER_SCAN, np.arange(float(scans))


def _bridged(attempt: _Attempt, across_mm: Array) -> Array:
    """The sound parts of the rim, joined smoothly."""
    even_mm, spacing_mm = np.linspace(across_mm[0], across_mm[-1], len(across_mm), retstep=True)
    is_sound = np.interp(even_mm, across_mm, attempt.is_sound) > 0.5
    errors_mm = np.where(is_sound, attempt.search.stride_mm / 2, np.inf)
    smooth_mm = smooth(np.interp(even_mm, across_mm, attempt.found_mm), errors_mm, 9 * float(spacing_mm))
    return np.interp(across_mm, even_mm, smooth_mm)


def _with_faint_parts(searcher: Searcher, attempt: _Attempt, bridged_mm: Array) -> Rim:
    """Hold the unsound parts against the bridge: drop what strays from it, and look for a faint edge along it."""
    picture, search, edge = searcher.picture, attempt.search, attempt.edge
    bridge = _guesses(search, bridged_mm - attempt.aim_mm)
    inward_px = np.vecdot(bridge.points_px - edge.points_px, bridge.normals)
    is_lost, is_clean = _at_points(~attempt.is_sound) > 0, picture.darkest_patch is None
    strays = is_lost & is_clean & (attempt.doubt > 0) & (edge.errors_px < np.inf)
    strays &= np.abs(inward_px) > MOST_STRAY * picture.spacing_px
    on_wall_top = (_at_points(attempt.is_slight) > 0) & (np.abs(inward_px - bridge.walls_px) < bridge.walls_px / 2)
    edge.errors_px[strays | on_wall_top] = np.inf
    was_missed = edge.errors_px == np.inf
    if np.count_nonzero(was_missed[_CLEAR_OF_CORNERS]) < POINTS_PER_SCAN:
        return Rim(edge, np.maximum(attempt.doubt, is_lost))

    faint_px, faint_errors_px, levels = refine_faint(picture, bridge, search.noise, edge.blur)
    is_found = is_lost & was_missed & (faint_errors_px < MOST_ERROR * picture.spacing_px)
    edge.points_px[is_found], edge.errors_px[is_found] = faint_px[is_found], faint_errors_px[is_found]

    # On a clean plate even a short break counts, as there is no scale about to explain it.
    is_unexplained = np.convolve(was_missed, np.ones(9), "same") > 0 if is_clean else was_missed & ~is_found
    is_bitten = _bites(picture, attempt, bridged_mm, bridge, levels) | (strays & (inward_px > 0))
    return Rim(edge, np.where(is_bitten & is_unexplained, DARK, np.maximum(attempt.doubt, is_lost)))


def _bites(picture: Picture, attempt: _Attempt, bridged_mm: Array, bridge: Guesses, bridge_levels: Array) -> Array:
    """The points where the steel steps down well short of the bridge and stays down, as at a notch."""
    search, steps = attempt.search, attempt.search.steps
    points, heights = steps.scan * POINTS_PER_SCAN, steps.inside - steps.outside
    strides_short = ((bridged_mm - attempt.aim_mm) / search.stride_mm)[steps.scan] - steps.offset
    stays_down = (bridge_levels[points] < steps.outside + 0.3 * heights) | (steps.outside < picture.least_steel)
    is_bite = (
        (strides_short > 3 + bridge.walls_px[points].clip(0) / picture.spacing_px)
        & (heights > 0.25 * median(heights[steps.strength == 1]))
        & (stays_down | (picture.darkest_patch is None))
    )
    return _at_points(np.bincount(steps.scan[is_bite], minlength=len(bridged_mm))) > 0.5
