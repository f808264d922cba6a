"""The tracer: from a rough outline to points on the plate's silhouette, whatever its shape."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.edge.gauge.candidates import Candidates, find_candidates
from platevision.edge.gauge.dark_faces import FaceEdge, which_edge
from platevision.edge.gauge.edge_model import NARROW_FACE_PX, Guesses, fit_points, fit_shape
from platevision.edge.gauge.looks import Look
from platevision.edge.gauge.outlines import Outline
from platevision.edge.gauge.overexposure import undo_overexposure
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.path import best_path
from platevision.edge.gauge.perspective import Perspective
from platevision.edge.gauge.picture import as_complex, as_pairs, median, unit
from platevision.edge.gauge.scores import DARK, DOUBTFUL, INNER, Scores, score_candidates

_BEHIND_CELLS = np.array([-1.5, -2.5, -3.5])
_SMOOTH = (np.hanning(15)[1:-1] / np.hanning(15).sum()).astype(complex)


class PlanPoints(NamedTuple):
    """Points of a plate's outline as seen from straight above, anticlockwise. All are (n,)."""

    points_mm: Array  # x + iy, in the table frame
    normals: Array  # likewise, of length 1, off the steel
    errors_px: Array

    def at(self, rows: Array) -> "PlanPoints":
        return PlanPoints(*(each[rows] for each in self))

    def sides(self) -> tuple["PlanPoints", "PlanPoints"]:
        """Those on the -y side, and those on the +y side."""
        least = math.cos(math.radians(P.steepest_side_deg))
        return self.at(self.normals.imag < -least), self.at(self.normals.imag > least)


@dataclass(frozen=True, eq=False)
class Silhouette:
    """A plate's edge in one frame, in order round it. Being in pixels, it holds for any calibration and thickness."""

    points_px: Array  # (n, 2)
    errors_px: Array  # (n,): standard errors; infinite where no edge showed, and the point is only a guess
    edge_quality: Array  # (n,): SURE, DOUBTFUL, INNER or DARK
    shared_errors_px: Array  # (n,): more error, which is common to neighbours and does not average out
    face_edge: FaceEdge = "foot"  # which edge of a side face they follow. A dark one does not show its foot

    def compact(self) -> "Silhouette":
        """The same in half the bytes, to a thousandth of a pixel."""
        arrays = self.points_px, self.errors_px, self.edge_quality, self.shared_errors_px
        points_px, errors_px, quality, shared_px = (each.astype(np.float32) for each in arrays)
        return Silhouette(points_px, errors_px, quality, shared_px, self.face_edge)

    def on_table(self, rows: Array, calibration: Calibration, thickness_mm: float) -> Array:
        """Some of the points, as x + iy in mm, (2, n): if they lie on the top face, and if they lie at its foot."""
        x_mm, y_mm, height_mm = calibration.position_mm.tolist()
        drops_mm = np.array([[height_mm - thickness_mm], [height_mm - thickness_mm * (self.face_edge == "top")]])
        slopes = as_complex(calibration.ray_slopes(self.points_px.take(rows, axis=0)))
        return np.asarray(complex(x_mm, y_mm) + slopes * drops_mm)

    def in_plan(self, calibration: Calibration, thickness_mm: float) -> PlanPoints:
        """Its sound points: each at the foot if its side face looks towards the camera, and else at the top edge."""
        (rows,) = ((self.errors_px < np.inf) & (self.edge_quality < INNER)).nonzero()
        if len(rows) < P.least_points:
            return PlanPoints(np.zeros(0, complex), np.zeros(0, complex), np.zeros(0))
        tops, feet = self.on_table(rows, calibration, thickness_mm)
        normals = -1j * unit(np.gradient(tops))
        shows_face = ((complex(*calibration.position_mm[:2]) - tops) * normals.conj()).real > 0
        return PlanPoints(np.where(shows_face, feet, tops), normals, self.errors_px[rows])


def trace(look: Look, outline: Outline, perspective: Perspective) -> Silhouette | None:
    """Follow one plate's visible edge. None if next to none of it is sharp. The thickness need only be about right."""
    picture, lighting = look.picture, look.lighting
    centres, normals = _profile_lines(outline, perspective.downstream, look.cell_px)
    if len(centres) < P.least_points:
        return None
    if not (candidates := find_candidates(look, centres, normals, perspective)):
        return None
    scores = score_candidates(candidates, lighting, perspective.downstream)
    if len(path := best_path(candidates, scores.score)) < P.least_points:
        return None
    quality = _path_quality(candidates, scores, path, perspective)
    guesses, heights, nearest, is_gap = _along_path(candidates, path, perspective, look.cell_px)
    if len(heights) < P.least_points:
        return None

    shape = fit_shape(picture, guesses, heights)
    if lighting.clips:  # then a side face is as white as the top
        shape = shape._replace(foot_share=1.0, foot_share_std=0.0)
    points, errors_px, bias_px, inside, brightest, extra_blur_px, noise_ratio = fit_points(picture, guesses, shape)
    is_spark = brightest > P.spark_ratio * lighting.top
    is_spark &= np.count_nonzero(is_spark) < P.most_spark_share * len(points)
    is_spark[1:-1] |= is_spark[2:] | is_spark[:-2]  # it may be thinner there
    errors_px[is_spark] = np.inf
    is_found = errors_px < np.inf
    if np.count_nonzero(is_found) < P.least_points:
        return None

    # A face that is too narrow to show by itself still pulls the edge, by as much as its brightness is unknown.
    narrow_px = np.where(guesses.faces_px < NARROW_FACE_PX, guesses.faces_px, 0)
    shared_errors_px = shape.foot_share_std * narrow_px + bias_px
    fitted = guesses._replace(points=np.where(is_found, points, guesses.points))
    is_bright = bool(lighting.body > P.bright_above_share * np.iinfo(picture.frame.dtype).max)
    is_compressed = noise_ratio < P.least_linear_noise_ratios[is_bright]
    is_white = is_found & (inside >= P.white_share * lighting.top) & lighting.clips
    if is_compressed and 2 * np.count_nonzero(is_white) < np.count_nonzero(is_found):  # with no one level of white
        is_white = is_found & (inside > P.sure_level_share * median(inside[is_found]))
        shared_errors_px += P.compression_error_blurs * shape.lens_px
    if is_white.any():
        fitted, clipping_errors_px = undo_overexposure(picture, fitted, is_white, extra_blur_px)
        shared_errors_px += clipping_errors_px
    shows_both_edges = abs(shape.foot_share - 1) > 0.2
    face_edge = "foot" if shows_both_edges else which_edge(picture, fitted, is_found, shape)
    # A second step inside speaks against a dark face, and the glare of white steel hides the table's pattern too.
    if face_edge == "top" and (abs(shape.foot_share - 1) > shape.foot_share_std or is_white.any()):
        face_edge = "either"

    dark_below, table_below = P.sure_share * median(inside[is_found]), P.table_ratio * lighting.table
    is_faint = (errors_px > P.clear_error_px) | (inside < table_below)
    is_on_a_roll = scores.could_be_a_roll[path[nearest]] & is_faint  # as across a lit notch
    is_dark = (~is_found | is_on_a_roll) & (inside < max(dark_below, table_below))
    is_bridged = is_gap & ((errors_px > P.clear_error_px) | (extra_blur_px > shape.lens_px / 4))
    if is_bridged.any():  # there the path may have cut across the mouth of a notch, be that dark or sunlit
        behind = picture.profiles(guesses.points[is_bridged], look.cell_px * guesses.normals[is_bridged], _BEHIND_CELLS)
        is_sunlit = ((quality == INNER) & scores.is_lit_beyond[path])[nearest[is_bridged]]
        is_dark[is_bridged] |= (behind.min(axis=1) < dark_below) | is_sunlit
    # Under scale a thin, bright face does not fit the model. The candidates still say roughly where it is.
    is_rough = is_dark & (heights > P.least_patch_share) & ~is_spark & ~is_on_a_roll
    errors_px[is_rough] = P.candidate_error_px + np.minimum(narrow_px[is_rough], shape.lens_px) / 2
    quality = quality[nearest]
    quality[((errors_px > P.clear_error_px) | is_gap) & (quality < DOUBTFUL)] = DOUBTFUL
    quality[is_dark & ~is_rough] = DARK
    return Silhouette(as_pairs(fitted.points), errors_px, quality, shared_errors_px, face_edge)


def _profiles_in(chords: Array, downstream: complex, cell_px: float) -> Array:
    """How many profiles each chord takes: one for each cell across the table, and fewer along it."""
    cells = chords / (downstream * cell_px)
    return np.asarray(np.hypot(cells.real / P.side_spacing_cells, cells.imag))


def _profile_lines(outline: Outline, downstream: complex, cell_px: float) -> tuple[Array, Array]:
    """Centres and directions of the profiles across the outline. They start at the border, or half way along a side."""
    from_middle = np.abs(((outline.points - outline.points.sum() / len(outline.points)) / downstream).real)
    first, reach = np.where(outline.on_border, from_middle, -from_middle).argmax(), len(_SMOOTH) // 2 + 1
    order = np.arange(first - reach, first + len(outline.points) + reach)
    points = outline.points.take(order, mode="wrap")
    smooth = np.convolve(points, _SMOOTH, "valid")
    centres, chords = 0.5 * (smooth[1:-1] + points[reach:-reach]), 0.5 * (smooth[2:] - smooth[:-2])
    # Round a corner the profiles fan out, so more of them are needed there.
    turns = np.maximum(np.angle(chords * np.concatenate([chords[1:], chords[:1]]).conj()), 0)
    counts = np.hypot(_profiles_in(chords, downstream, cell_px), P.profiles_a_turn * turns)
    counts[outline.on_border.take(order[reach:-reach], mode="wrap")] = 1e-6
    counts = counts.cumsum()
    wanted = np.arange(0.5, counts[-1])
    return np.interp(wanted, counts, centres), 1j * unit(np.interp(wanted, counts, chords))


def _path_quality(candidates: Candidates, scores: Scores, path: Array, perspective: Perspective) -> Array:
    """The edge quality along the path. It is DARK where the path follows a lit roll, or runs through other light."""
    quality, is_dimmed, span = scores.edge_quality[path], scores.is_dimmed[path], P.least_roll_profiles
    if np.count_nonzero(is_dimmed) >= span:
        points_mm = perspective.on_table(candidates.points[path])
        chords_mm = points_mm[span - 1 :] - points_mm[: 1 - span]
        is_square = np.abs(chords_mm.real) < P.square_within_rad * np.abs(chords_mm.imag)
        is_roll = is_square & (np.convolve(is_dimmed, np.ones(span), "valid") >= span - 1)
        quality[span // 2 : 1 - span // 2][is_roll] = DARK
    for link in _lit_notches(candidates, scores, path):
        quality[link : link + 2] = DARK
    if np.count_nonzero(is_in_light := is_dimmed & scores.is_lit_beyond[path]) >= P.least_lit_profiles:
        quality[np.convolve(is_in_light, np.ones(P.least_lit_profiles), "same") == P.least_lit_profiles] = DARK
    return np.asarray(quality)


def _lit_notches(candidates: Candidates, scores: Scores, path: Array) -> Iterator[int]:
    """Links across a lit notch: gaps beside a roll's edge or between faint steps, with a high step well inside."""
    profiles = candidates.profile[path]
    is_faint = scores.is_lit_beyond[path] & (candidates.height[path] < P.faint_share)
    is_roll = (scores.could_be_a_roll & scores.is_lit_beyond)[path]
    is_mouth = (is_faint[1:] & is_faint[:-1]) | is_roll[1:] | is_roll[:-1]
    for link in np.flatnonzero(is_mouth & (profiles[1:] - profiles[:-1] > P.widest_link_profiles)):
        passed, ends = slice(path[link], path[link + 1]), path[link : link + 2]
        is_inside = candidates.offset_cells[passed] < candidates.offset_cells[ends].min() - 1
        if (is_inside & (candidates.height[passed] > P.faint_share)).any():
            yield int(link)


def _along_path(
    candidates: Candidates, path: Array, perspective: Perspective, cell_px: float
) -> tuple[Guesses, Array, Array, Array]:
    """Guesses along the path, a few for each profile.

    Also, for each: the height of the step, which is 0 at a corner and in a gap between candidates; the nearest
    candidate's place in the path; and whether it lies in such a gap.
    """
    points, normals, heights = candidates.points[path], candidates.normals[path], candidates.height[path]
    profiles = candidates.profile[path]
    chords, turns = points[1:] - points[:-1], np.angle(normals[:-1] / normals[1:])
    profiles_apart = np.maximum(_profiles_in(chords, perspective.downstream, cell_px), profiles[1:] - profiles[:-1])
    is_gap = profiles_apart > P.widest_link_profiles
    # Between two candidates the edge bows out as a parabola does. At a corner, both run on straight.
    to_middles = chords * (0.5 + 0.125j * turns)
    runs_px = (chords / normals[1:]).real / np.sin(np.maximum(turns, P.least_corner_rad))
    backs_px = -(chords / normals[:-1]).real
    is_corner = (turns > P.least_corner_rad) & (np.minimum(runs_px, backs_px) > 0) & (runs_px < 2 * np.abs(chords))
    knots = points.repeat(2)[:-1]
    knots[1::2] += np.where(is_corner, -1j * normals[:-1] * runs_px, to_middles)

    counts = np.zeros(len(knots))
    counts[1:] = _profiles_in(knots[1:] - knots[:-1], perspective.downstream, cell_px).cumsum()
    wanted = np.arange(0, counts[-1], 1 / P.points_a_profile)
    dense, next_knot = np.interp(wanted, counts, knots), counts.searchsorted(wanted[1:-1])
    link, nearest = (next_knot - 1) // 2, next_knot // 2
    points, normals = dense[1:-1], 1j * unit(dense[2:] - dense[:-2])
    ahead = np.abs((normals / perspective.downstream).real)
    guesses = Guesses(points, normals, perspective.faces_px(points, normals) if len(points) else ahead, ahead)
    link_heights = np.where(is_gap | is_corner, 0, np.minimum(heights[1:], heights[:-1]))
    return guesses, link_heights[link], nearest, is_gap[link]
