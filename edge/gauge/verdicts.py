"""Judges an end from its evidence: a contour with its uncertainty, or a refusal with its reason."""

import math

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANES, from_shear_line
from platevision.edge.gauge.lanes import LANE_NODES, NODES_PER_LANE, USABLE_NODES, Evidence
from platevision.edge.gauge.readings import EndMeasurement, Refusal
from platevision.edge.gauge.rims import DARK
from platevision.edge.gauge.small_arrays import indices
from platevision.edge.gauge.smoothing import smooth

MOST_BRIDGED = 25  # lanes in all
WIDEST_BRIDGE = 11  # lanes out of any twenty in a row
WIDEST_DARK_BRIDGE = 2.5  # lanes; half that where the rim turns by more than
STRAIGHT_RAD = 0.3
WIDEST_OVERHANG = 1.4  # lanes at a corner, where a bridge has only one foot
SHARPEST_DOUBTFUL_BEND_RAD = 0.65  # from one lane to the next
SHARPEST_HIDDEN_TURN_RAD = 0.65  # over a gap and two lanes either side
MOST_UNCERTAIN_MM, MOST_UNCERTAIN_PX = 2.0, 0.75  # whichever is more
LONGEST_CROP = 1.0  # of the width

_FOUR_LANES = np.ones((1, 4 * NODES_PER_LANE + 1), np.uint8)

Gap = tuple[int, int]  # its first node within the usable width, and the one after its last


def judge(evidence: Evidence, trim_mm: float) -> EndMeasurement | Refusal:
    end, is_seen = evidence.axes.end, evidence.errors_mm[USABLE_NODES] < np.inf
    gaps = _gaps(is_seen)
    if reason := _too_hidden(gaps, is_seen):
        if evidence.is_cut_off:
            return Refusal(end, "clipped", "part of the end is out of view")
        return Refusal(end, "hidden", reason)

    reach_mm = smooth(evidence.reach_mm, evidence.errors_mm, evidence.node_mm)
    contour_mm = from_shear_line(reach_mm[LANE_NODES])
    if reason := _implausible(evidence, reach_mm, contour_mm, gaps):
        return Refusal(end, "implausible", reason)
    uncertainty_mm = _uncertainty_mm(evidence, reach_mm, contour_mm, gaps)
    if not uncertainty_mm < max(MOST_UNCERTAIN_MM, MOST_UNCERTAIN_PX * evidence.pixel_mm):
        return Refusal(end, "hidden", f"the edge is too faint or broken: uncertain by {uncertainty_mm:.1f} mm")

    shear_x, shear_y = evidence.axes.table_from_plate(reach_mm[LANE_NODES].min(keepdims=True), np.zeros(1))[0].tolist()
    return EndMeasurement(
        end=end,
        width_mm=evidence.width_mm,
        contour_mm=contour_mm,
        trim_mm=trim_mm,
        skew_deg=math.degrees(evidence.axes.skew_rad),
        shear_point_mm=(shear_x, shear_y),
        uncertainty_mm=uncertainty_mm,
        bridged_lanes=tuple(indices(~is_seen[::NODES_PER_LANE]).tolist()),
        outline_px=evidence.outline_px,
    )


def _gaps(is_seen: Array) -> list[Gap]:
    padded = np.concatenate([[True], is_seen, [True]])
    changes = indices(padded[1:] != padded[:-1]).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))


def _too_hidden(gaps: list[Gap], is_seen: Array) -> str | None:
    if not gaps:
        return None
    hidden_lanes = np.count_nonzero(~is_seen) / NODES_PER_LANE
    if hidden_lanes > MOST_BRIDGED:
        return f"{hidden_lanes:.0f} of {LANES} lanes show no sharp edge"
    for side, (start, stop), at_corner in (("-y", gaps[0], not is_seen[0]), ("+y", gaps[-1], not is_seen[-1])):
        if at_corner and stop - start > WIDEST_OVERHANG * NODES_PER_LANE:
            return f"the {side} corner shows no sharp edge"
    # A few points between two gaps are too little to rest two bridges on.
    close_together = np.convolve(~is_seen, np.ones(20 * NODES_PER_LANE), "same").max() / NODES_PER_LANE
    return f"{close_together:.0f} lanes close together show no sharp edge" if close_together > WIDEST_BRIDGE else None


def _implausible(evidence: Evidence, reach_mm: Array, contour_mm: Array, gaps: list[Gap]) -> str | None:
    if contour_mm.max() > LONGEST_CROP * evidence.width_mm:
        return f"a crop {contour_mm.max():.0f} mm long is more than the plate's width"
    if not np.count_nonzero(evidence.doubt[USABLE_NODES]):
        return None
    usable_mm, lane = reach_mm[USABLE_NODES], NODES_PER_LANE
    headings = np.arctan((usable_mm[lane:] - usable_mm[:-lane]) / (lane * evidence.node_mm))
    is_dark = np.convolve(evidence.doubt[USABLE_NODES] == DARK, np.ones(4 * lane), "same") / lane
    darkest = int(is_dark.argmax())
    runs_straight = np.ptp(headings[max(darkest - 5 * lane, 0) : darkest + 4 * lane]) < STRAIGHT_RAD
    if is_dark[darkest] > (WIDEST_DARK_BRIDGE if runs_straight else WIDEST_DARK_BRIDGE / 2):
        return f"a dark bite near lane {darkest // lane + 1} could be scale, or a notch that cannot be seen into"
    for start, stop in gaps:
        around = headings[max(start - 3 * lane, 0) : stop + 2 * lane]
        if stop - start > lane and np.ptp(around) > SHARPEST_HIDDEN_TURN_RAD:
            return f"the edge turns sharply near lane {(start + stop) // 2 // lane + 1}, where it cannot be seen"
    # Steel can have a kink, but where scale or light could have made it, that is the likelier cause.
    is_doubtful = np.convolve(evidence.doubt[USABLE_NODES], np.ones(2 * lane + 1), "valid") > 0
    bends = headings[lane:] - headings[:-lane]
    bends[lane:-lane] -= (bends[: -2 * lane] + bends[2 * lane :]) / 2  # an ear bends gradually; a kink all at once
    bends = np.abs(bends) * is_doubtful
    if bends.max() > SHARPEST_DOUBTFUL_BEND_RAD:
        return f"the edge breaks at lane {bends.argmax() // lane + 2}, where scale, water or light may lie on it"
    return None


def _uncertainty_mm(evidence: Evidence, reach_mm: Array, contour_mm: Array, gaps: list[Gap]) -> float:
    """A bound on the contour's mean error. Its factors were set so that it holds for at least 95% of simulated ends."""
    slopes = np.abs(reach_mm[2:] - reach_mm[:-2])[1:-1] / (2 * evidence.node_mm)
    # Noise, which all nodes share, mostly averages out. A poorer node is carried by good ones within a lane or two.
    own_mm = evidence.errors_mm[USABLE_NODES]
    noise_mm = np.minimum(_least_nearby(own_mm), evidence.width_mm)
    errors_mm = 0.4 * noise_mm + np.minimum(0.6 * (own_mm - noise_mm), 0.19 * evidence.pixel_mm * np.hypot(1, slopes))
    for start, stop in gaps:
        length_mm, at_corner = (stop - start) * evidence.node_mm, start == 0 or stop == len(slopes)
        growth = 0.02 + 0.03 * slopes[start:stop].max() if at_corner else 0.006
        errors_mm[start:stop] = 0.15 * evidence.pixel_mm + growth * length_mm
    sideways_mm = evidence.side_error_mm + evidence.shared_error_mm / 4 + 0.02 * evidence.pixel_mm
    # A tip, which bends more than the rim around it, is blunted by the lens and may lie between two points.
    bends_mm = np.abs(reach_mm[1:-3] - 2 * reach_mm[2:-2] + reach_mm[3:-1])
    corners_mm = 0.35 * (bends_mm - _least_nearby(bends_mm))
    errors_mm = np.sqrt(errors_mm**2 + (slopes * sideways_mm) ** 2 + corners_mm**2)[::NODES_PER_LANE]
    # An error on the lane that sets the shear line moves every lane.
    shear_error_mm = float((2 * errors_mm - contour_mm).max())
    return float(0.03 * evidence.pixel_mm + evidence.shared_error_mm + errors_mm.sum() / LANES + shear_error_mm)


def _least_nearby(values: Array) -> Array:
    return np.asarray(cv2.erode(values[None], _FOUR_LANES, borderType=cv2.BORDER_REPLICATE)[0])
