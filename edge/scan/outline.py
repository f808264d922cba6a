"""Joins a passage's silhouettes into the plate's outline, with its uncertainties, or refuses it with the reason."""

import cmath
import math
from dataclasses import dataclass

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES
from platevision.core.outlines import STATIONS, PlateShape, describe
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import as_complex, median
from platevision.edge.gauge.readings import Refusal
from platevision.edge.gauge.silhouette import PlanPoints
from platevision.edge.scan.ends import SHEAR_POINT_ERROR_PX, PassedEnd
from platevision.edge.scan.passages import SURFACE_SLIDES, Passage, clear_of_corners
from platevision.edge.scan.picture import plate_picture
from platevision.edge.scan.poses import JointFit, Points
from platevision.edge.scan.uncertainty import MOST_LENGTH_MM, too_uncertain, uncertainties_mm

LONGEST_GAP = 0.25  # of the width: a side that shows nowhere for longer could hide anything
STEEPEST_SIDE_RAD = 0.22  # to the plate's own direction
SCALE_KNOTS = 11  # the longest dent that is bridged: about a sixth of the width
SCALE_DENTS_MM = (1.0, 20.0)  # a deeper one could reach through the trim, so it stays
MOST_END_MISS_PX = 3.0
CHANCE_SLIP_ERRORS = 2.5
LEAST_SLIP_ERROR = 2.5e-4  # an end's side face changes as it crosses the view, which passes for a slip


@dataclass(frozen=True, eq=False)
class PlateOutline:
    """A measured plate, hot, in its own axes."""

    outline_mm: Array  # (n,): x + iy, anticlockwise
    shape: PlateShape
    picture: Array  # grey; it reaches PICTURE_MARGIN_MM beyond each tip


def measure_passage(passage: Passage, gauge: Gauge, thickness_mm: float) -> PlateOutline | str:
    """The outline, or why it cannot be trusted."""
    gauge.require_thickness(thickness_mm)
    if passage.problem:
        return passage.problem
    ends = []
    for name in reversed(END_NAMES):
        if isinstance(end := PassedEnd.of(passage.keyframes, name, clear_of_corners(gauge), thickness_mm), Refusal):
            return f"its {name} is refused: {end.reason}"
        ends.append(end)
    plans = [each.silhouette.in_plan(gauge.calibration, thickness_mm) for each in passage.keyframes]
    width_mm, pixel_mm = ends[0].measured.width_mm, (ends[0].pixel_mm + ends[1].pixel_mm) / 2
    landmarks, sides = _landmarks(passage, ends, gauge, thickness_mm, pixel_mm), _side_points(plans, pixel_mm)
    fit = JointFit(landmarks, sides, width_mm, median(ends[0].skews_rad))

    tail_mm, head_mm = (end.shear_point_mm(fit).real for end in ends)
    is_inlier = np.abs(fit.across.misses) < 3 * fit.across.misfit
    along_mm = fit.on_plate(sides.points_mm, sides.frames).real
    seen_mm = [np.sort(along_mm[is_inlier & (sides.labels == side)]) for side in (0, 1)]
    gap_mm = max(np.diff(np.r_[tail_mm, each.clip(tail_mm, head_mm), head_mm]).max() for each in seen_mm)
    if reason := _contradiction(fit, ends, seen_mm):
        return reason
    slip, error = fit.slip(landmarks.labels >= len(ends))
    slid_mm = max(abs(slip) - CHANCE_SLIP_ERRORS * math.hypot(error, LEAST_SLIP_ERROR), 0) * (head_mm - tail_mm)
    if 2 * slid_mm > MOST_LENGTH_MM:
        return SURFACE_SLIDES
    if gap_mm > LONGEST_GAP * width_mm:
        return f"one side shows in no frame for {gap_mm:.0f} mm"

    within_mm = uncertainties_mm(passage, fit, ends, sides, gap_mm, slid_mm, pixel_mm)
    outline_mm, sides_mm = _joined(fit, ends, plans, seen_mm)
    shear_lines_mm = np.array([end.shear_line_mm(fit, outline_mm, clear_of_corners(gauge).trim_mm) for end in ends])
    chord_mm = np.mean([_at(shear_lines_mm, side) for side in sides_mm], axis=0)
    turn = cmath.rect(1, -cmath.phase(chord_mm[1] - chord_mm[0]))
    origin_mm = chord_mm[0] + ((outline_mm - chord_mm[0]) * turn).real.min() / turn

    def in_own_axes(points_mm: Array) -> Array:
        return np.asarray((points_mm - origin_mm) * turn)

    stations_mm = in_own_axes(np.linspace(chord_mm[0], chord_mm[1], STATIONS)).real
    rights_mm, lefts_mm = (_at(stations_mm, in_own_axes(side)) for side in sides_mm)
    shape = describe(in_own_axes(outline_mm), rights_mm, lefts_mm, gauge.trim_mm, within_mm)
    if reason := too_uncertain(shape, pixel_mm):
        return reason
    landmarks_mm = in_own_axes(_at(fit.landmarks_mm[len(ends) :], chord_mm))
    return PlateOutline(in_own_axes(outline_mm), shape, plate_picture(passage, landmarks_mm.real, shape))


def _joined(
    fit: JointFit, ends: list[PassedEnd], plans: list[PlanPoints], seen_mm: list[Array]
) -> tuple[Array, list[Array]]:
    """The outline and its two sides, in the fit's axes. `seen_mm` says at which x each side showed."""
    is_known = [(each[2] < fit.knots_mm) & (fit.knots_mm < each[-3]) for each in seen_mm]  # not those round a corner
    sides_mm = [
        fit.knots_mm[known] + 1j * outward * _bridged(outward * y_mm[known])
        for y_mm, known, outward in zip(fit.sides_mm, is_known, (-1, 1), strict=True)
    ]
    tail, head = (end.outline_mm(fit, plans, sides_mm) for end in ends)
    right, left = (
        side[(tail[corner].real < side.real) & (side.real < head[corner].real)]
        for side, corner in zip(sides_mm, (0, -1), strict=True)
    )
    return np.r_[right, head, left[::-1], tail[::-1]], sides_mm


def _bridged(side_mm: Array) -> Array:
    """How far out a side lies at each knot, without its short, shallow dents: scale on the edge makes those."""
    rest_mm = side_mm[None] - cv2.blur(side_mm[None], (3 * SCALE_KNOTS, 1), borderType=cv2.BORDER_REPLICATE)
    dents_mm = cv2.morphologyEx(rest_mm, cv2.MORPH_BLACKHAT, np.ones((1, SCALE_KNOTS), np.uint8))
    deepest_mm = cv2.dilate(dents_mm, np.ones((1, SCALE_KNOTS), np.uint8))
    is_scale = (deepest_mm > SCALE_DENTS_MM[0]) & (deepest_mm < SCALE_DENTS_MM[1])
    is_scale[:, :SCALE_KNOTS] = is_scale[:, -SCALE_KNOTS:] = False  # towards a corner a side may turn either way
    return np.asarray(side_mm + (is_scale * dents_mm)[0])


def _at(x_mm: Array, curve_mm: Array) -> Array:
    """A curve's points at these x. Beyond its ends it runs on level."""
    return np.asarray(x_mm + 1j * np.interp(x_mm, curve_mm.real, curve_mm.imag))


def _landmarks(passage: Passage, ends: list[PassedEnd], gauge: Gauge, thickness_mm: float, pixel_mm: float) -> Points:
    """The tail's shear point is number 0 and the head's is number 1. Those on the surface follow."""
    found = []
    for label, end in enumerate(ends):
        errors_mm = np.full(len(end.frames), SHEAR_POINT_ERROR_PX * pixel_mm)
        found.append(Points(end.frames, np.full_like(end.frames, label), end.shear_points_mm, errors_mm))
    for frame, each in enumerate(passage.keyframes):
        labels = len(ends) + each.landmarks - passage.first_landmark
        points_mm = as_complex(gauge.calibration.table_from_pixels(each.landmarks_px, thickness_mm))
        found.append(Points(np.full_like(labels, frame), labels, points_mm, each.landmark_errors_px * pixel_mm))
    return Points(*map(np.concatenate, zip(*found, strict=True)))


def _side_points(plans: list[PlanPoints], pixel_mm: float) -> Points:
    """Without the flank of a long tongue, which runs nearly as a side does."""
    found = []
    for frame, plan in enumerate(plans):
        right, left = plan.sides()
        to_the_left = median(np.angle(np.r_[-right.normals, left.normals, 1j]))
        for label, side in enumerate((right, left)):
            side = side.at(np.abs(np.angle(side.normals * (2 * label - 1)) - to_the_left) < STEEPEST_SIDE_RAD)
            labels = np.full(len(side.points_mm), label)
            found.append(Points(np.full_like(labels, frame), labels, side.points_mm, side.errors_px * pixel_mm))
    return Points(*map(np.concatenate, zip(*found, strict=True)))


def _contradiction(fit: JointFit, ends: list[PassedEnd], seen_mm: list[Array]) -> str:
    """Why the ends and the sides cannot all be those of one rigid plate; else nothing."""
    for end, outward in zip(ends, (-1, 1), strict=True):
        shear_mm, measured = end.shear_point_mm(fit).real, end.measured
        misses_mm = np.abs(fit.on_plate(end.shear_points_mm, end.frames).real - shear_mm)
        if median(misses_mm) > MOST_END_MISS_PX * end.pixel_mm:
            return f"its {measured.end} does not move with the rest of it"
        beyond_mm = outward * (np.concatenate(seen_mm) - shear_mm) - measured.contour_mm.max()
        if np.count_nonzero(beyond_mm > LONGEST_GAP * measured.width_mm) > P.least_points:
            return f"its sides go on beyond its {measured.end}"
    return ""
