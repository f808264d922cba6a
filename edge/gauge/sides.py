"""A plate's axis and width near one end, from the points of its silhouette that lie on its two sides."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import EndName
from platevision.edge.gauge.axes import PlateAxes
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import median
from platevision.edge.gauge.readings import Refusal

LEAST_POINTS = 6
STATIONS = 96
_BEHIND = (np.arange(STATIONS) + 0.5) / STATIONS  # each station's place, from the end (0) to the rear (1)
_POWERS = np.array([_BEHIND**0, _BEHIND, _BEHIND**2])


class Sides(NamedTuple):
    """The result of `fit_sides`."""

    axes: PlateAxes
    seen_share: float  # of the stretch behind the end from which the width is taken
    may_be_necked: bool  # not all of that shows, and the width is still changing where the sides are last seen
    corner_width_mm: float  # just behind the corners
    width_mm: float
    width_error_mm: float  # these are standard errors
    centre_error_mm: float  # of the axis, at the end
    skew_error_rad: float
    wobble_mm: float  # by which the sides stray over short lengths beyond their points' errors, as under heat shimmer


def fit_sides(end: EndName, tops: Array, feet: Array, errors_mm: Array) -> Sides | Refusal:
    """From points in order anticlockwise, carried to the top face and to the table: complex, in the table frame.

    Sides may neck, barrel and curve. The width is that of the body: as far behind the corners as a neck can reach.
    The axis is the centre line's direction at the end.
    """
    chords = tops[2:] - tops[:-2]
    is_lengthwise = np.abs(chords.imag) < math.tan(math.radians(P.steepest_side_deg)) * np.abs(chords.real)
    right, left = (1 + (is_lengthwise & runs).nonzero()[0] for runs in (chords.real > 0, chords.real < 0))
    if min(len(right), len(left)) < LEAST_POINTS:
        return Refusal(end, "hidden", f"the {'-y' if len(right) < len(left) else '+y'} side shows no sharp edge")
    chords = chords[is_lengthwise]  # necks on both sides cancel in their median
    rough = PlateAxes(end, math.atan(median(chords.imag / chords.real)), 0.0)
    (along_mm, _), (at_top_mm, at_foot_mm) = rough.plate_from_table(np.array([tops, feet]))
    # A ray that grazes the plate touches its top edge or its foot: whichever lies further in.
    sides_mm = np.maximum(at_top_mm, at_foot_mm)[right], np.minimum(at_top_mm, at_foot_mm)[left]
    usual_mm = [median(each) for each in sides_mm]
    rough_width_mm, sides = usual_mm[1] - usual_mm[0], []
    for rows, across_mm, middle_mm in zip((right, left), sides_mm, usual_mm, strict=True):
        side = np.array([along_mm[rows], across_mm, errors_mm[rows]])
        side = side[:, np.abs(across_mm - middle_mm) <= P.deepest_neck_share * abs(rough_width_mm)]
        sides.append(side[:, side[0].argsort()])

    # Use the stretch in which both sides show. Under steam that may be short, and then take in what either shows.
    starts_mm, stops_mm = ([float(side[0, index]) for side in sides] for index in (0, -1))
    rear_mm, front_mm = max(starts_mm), min(stops_mm)
    if front_mm - rear_mm < (max(stops_mm) - min(starts_mm)) / 2:
        rear_mm, front_mm = min(starts_mm), max(stops_mm)
    length_mm = min(front_mm - rear_mm, rough_width_mm)
    if not length_mm > P.least_side_share * rough_width_mm > 0:
        return Refusal(end, "hidden", "too little of the sides shows")

    stations_mm = front_mm - length_mm * _BEHIND
    (right_mm, right_variances, right_count), (left_mm, left_variances, left_count) = (
        _at(stations_mm, *side) for side in sides
    )
    wobble_mm, stations_a_point = _wobble_mm(*np.concatenate(sides, axis=1)), STATIONS / min(right_count, left_count)
    # Stations that share a point, or a wobble, are not independent.
    variances = (right_variances + left_variances) * max(1, stations_a_point)
    variances += 2 * wobble_mm**2 * P.wobble_points * stations_a_point
    widths_mm, wanted_mm = left_mm - right_mm, min(P.longest_neck_mm, rough_width_mm)
    near = slice(math.ceil(STATIONS * min(wanted_mm / length_mm, 1)))
    width_mm, width_error_mm, change_mm = _body_width(widths_mm[near], variances[near], min(length_mm, wanted_mm))
    seen_share, noise_mm = min(length_mm / wanted_mm, 1), math.sqrt(median(variances))
    may_be_necked = seen_share < 1 and change_mm - 1.5 * noise_mm > P.most_taper_mm
    if seen_share < 1:  # a change at the rear may go on, under a neck
        unseen_mm = min(3 * max(change_mm - noise_mm, 0), P.most_taper_mm / 3)
        width_error_mm = math.hypot(width_error_mm, change_mm / 4, unseen_mm)
    departures_mm = np.abs(widths_mm - width_mm)

    # Two necks need not be alike, so the centre line counts for less where the width departs from the body's.
    variances = variances / 4 + (P.uneven_necks * departures_mm) ** 2
    (centre_mm, turn_mm), (centre_error_mm, turn_error_mm), misses_mm = _centre_line(
        (left_mm + right_mm) / 2, variances
    )
    # Where one side alone moves, it has jumped to something else, such as a guide.
    is_one_sided = misses_mm > P.most_taper_mm + P.most_uneven_necks * departures_mm
    is_crooked = median(misses_mm**2 / variances) > 5**2 or turn_error_mm > P.most_skew_error_rad * length_mm
    if is_crooked or np.count_nonzero(is_one_sided) > STATIONS / 6:
        if stations_a_point > 2:
            return Refusal(end, "hidden", "too little of the sides shows")
        return Refusal(end, "implausible", "the sides are not straight and parallel")
    turn_rad = math.atan(turn_mm / length_mm)
    axes = PlateAxes(
        end, rough.skew_rad - turn_rad * rough.outward, centre_mm * math.cos(turn_rad) + front_mm * math.sin(turn_rad)
    )
    errors = width_error_mm, centre_error_mm, turn_error_mm / length_mm, wobble_mm
    return Sides(axes, seen_share, may_be_necked, float(widths_mm[1]), width_mm * math.cos(turn_rad), *errors)


def _at(stations_mm: Array, along_mm: Array, across_mm: Array, errors_mm: Array) -> tuple[Array, Array, float]:
    """A side's place at each station; its variance, which grows away from a point; and how many points they span."""
    rank = np.interp(stations_mm, along_mm, np.arange(len(along_mm)))
    nearest = (rank + 0.5).astype(int)
    variances = errors_mm[nearest] ** 2 + (P.steepest_taper * (stations_mm - along_mm[nearest])) ** 2
    return np.interp(stations_mm, along_mm, across_mm), variances, float(rank[0] - rank[-1] + 1)


def _wobble_mm(along_mm: Array, across_mm: Array, errors_mm: Array) -> float:
    """By how much more than their own errors the sides' points scatter about a smooth curve."""
    lag = P.wobble_points
    if len(along_mm) < 3 * lag + 2 * P.least_points:
        return 0.0
    before, own, after = slice(-2 * lag), slice(lag, -lag), slice(2 * lag, None)
    share = (along_mm[own] - along_mm[before]) / (along_mm[after] - along_mm[before] + 1e-9)
    bends_mm = across_mm[own] - across_mm[before] - share * (across_mm[after] - across_mm[before])
    changes_mm = np.abs(bends_mm[lag:] - bends_mm[:-lag])  # a neck bends evenly
    changes_mm = changes_mm[changes_mm <= 4 * median(changes_mm)]
    scatter_mm = changes_mm.sum() / len(changes_mm) / 0.78 / math.sqrt(5)
    return math.sqrt(max(scatter_mm**2 - 1.5 * median(errors_mm) ** 2, 0))


def _body_width(widths_mm: Array, variances: Array, length_mm: float) -> tuple[float, float, float]:
    """The width in the rear third of these stations, its error, and by how much it changes within that third."""
    third, noise_mm = len(widths_mm) // 3, math.sqrt(median(variances))
    # A gentle, even taper goes on to the end. Anything else that narrows or widens the plate there is not its body.
    # It is judged in the rear two thirds, or behind a neck that reaches into them.
    in_neck = int(
        np.count_nonzero(np.abs(widths_mm[:-third] - median(widths_mm[-third:])) > P.steepest_taper * length_mm)
    )
    half = min(max((len(widths_mm) - 3 * in_neck // 2) // 2, third // 2), third)
    lever = len(widths_mm) / half
    gain_mm = lever * (median(widths_mm[-2 * half : -half]) - median(widths_mm[-half:]))  # from the rear to the end
    gain_error_mm, could_be_a_taper = (
        2 * lever * noise_mm / math.sqrt(half),
        abs(gain_mm) < P.steepest_taper * length_mm,
    )
    # Noise or a flare may hide how even it is. It is not carried on then, and the width is so much less sure.
    taper_error_mm = could_be_a_taper * 0.4 * max(abs(gain_mm) - gain_error_mm, 0)
    if could_be_a_taper and abs(gain_mm) > 2 * gain_error_mm:
        gain_mm /= 1 + (gain_error_mm / P.usual_taper_mm) ** 2  # shimmer may have made some of it
        tapered_mm = widths_mm + gain_mm * (np.arange(len(widths_mm)) + 0.5) / len(widths_mm)
        if np.count_nonzero((tapered_mm - median(tapered_mm)) ** 2 < 4 * variances) > 0.7 * len(widths_mm):
            widths_mm, taper_error_mm = tapered_mm, math.hypot(gain_mm / 10, gain_error_mm / 2)
    weights = variances / (variances + (widths_mm - median(widths_mm[-third:])) ** 2 / 2) ** 2
    change_mm = abs(median(widths_mm[-third // 2 :]) - median(widths_mm[-third : -third // 2]))
    total = weights.sum()
    return float(weights @ widths_mm / total), math.hypot(total**-0.5, change_mm / 5, taper_error_mm), change_mm


def _centre_line(centres_mm: Array, variances: Array) -> tuple[list[float], list[float], Array]:
    """The centre line's place at the end and its rise to the rear; their errors; and each station's miss.

    A robust least-squares line, with a bow if the plate's camber is beyond doubt.
    """
    weights = 1 / (variances + median(variances))
    for _ in range(3):
        weighted = _POWERS * weights
        covariance = cv2.invert(weighted @ _POWERS.T)[1]
        terms = covariance @ (weighted @ centres_mm)
        squares = (centres_mm - terms @ _POWERS) ** 2
        misfit = max(median(squares / variances), 0.5)
        weights = variances / (variances + squares / (4 * max(misfit, 1))) ** 2
    term_variances = covariance.diagonal()
    if terms[2] ** 2 < P.least_bow_errors**2 * misfit * covariance[2, 2]:  # then take the bow out again
        with_bow = covariance[2] / covariance[2, 2]
        terms, term_variances = terms - with_bow * terms[2], term_variances - with_bow * covariance[2]
    return terms[:2].tolist(), np.sqrt(misfit * term_variances[:2]).tolist(), np.sqrt(squares)
