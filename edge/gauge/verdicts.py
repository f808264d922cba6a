"""Judges an end from its evidence: a contour with its uncertainty, or a refusal with its reason."""

import math

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANES, from_shear_line
from platevision.edge.gauge.lanes import LANE_NODES, NODES_PER_LANE, USABLE_NODES, Evidence
from platevision.edge.gauge.readings import EndMeasurement, Refusal
from platevision.edge.gauge.smoothing import smooth

MOST_BRIDGED = 25  # lanes in all
WIDEST_BRIDGE = 10  # lanes in a row
WIDEST_OVERHANG = 1.4  # lanes at a corner, where a bridge has only one foot
SHARPEST_DOUBTFUL_BEND_RAD = 0.6  # from one lane to the next
MOST_UNCERTAIN = 2.0  # pixels
LONGEST_CROP = 1.0  # of the width

Gap = tuple[int, int]  # its first node within the usable width, and the one after its last


def judge(evidence: Evidence, trim_mm: float) -> EndMeasurement | Refusal:
    end, is_seen = evidence.axes.end, evidence.errors_mm[USABLE_NODES] < np.inf
    gaps = _gaps(is_seen)
    if reason := _too_hidden(gaps, len(is_seen)):
        if evidence.is_cut_off:
            return Refusal(end, "clipped", "part of the end is out of view")
        return Refusal(end, "hidden", reason)

    reach_mm = smooth(evidence.reach_mm, evidence.errors_mm, evidence.node_mm)
    contour_mm = from_shear_line(reach_mm[LANE_NODES])
    if reason := _implausible(evidence, reach_mm, contour_mm):
        return Refusal(end, "implausible", reason)
    uncertainty_mm = _uncertainty_mm(evidence, reach_mm, contour_mm, gaps)
    if not uncertainty_mm < MOST_UNCERTAIN * evidence.pixel_mm:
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
        bridged_lanes=tuple(np.flatnonzero(~is_seen[::NODES_PER_LANE]).tolist()),
        outline_px=evidence.outline_px,
    )


def _gaps(is_seen: Array) -> list[Gap]:
    padded = np.concatenate([[True], is_seen, [True]])
    changes = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))


def _too_hidden(gaps: list[Gap], nodes: int) -> str | None:
    hidden_lanes = sum(stop - start for start, stop in gaps) / NODES_PER_LANE
    if hidden_lanes > MOST_BRIDGED:
        return f"{hidden_lanes:.0f} of {LANES} lanes show no sharp edge"
    for start, stop in gaps:
        lanes = (stop - start) / NODES_PER_LANE
        if (start == 0 or stop == nodes) and lanes > WIDEST_OVERHANG:
            return f"the {'-y' if start == 0 else '+y'} corner shows no sharp edge"
        if lanes > WIDEST_BRIDGE:
            return f"{lanes:.0f} lanes in a row show no sharp edge"
    return None


def _implausible(evidence: Evidence, reach_mm: Array, contour_mm: Array) -> str | None:
    if contour_mm.max() > LONGEST_CROP * evidence.width_mm:
        return f"a crop {contour_mm.max():.0f} mm long is more than the plate's width"
    # Steel can have a kink, but where scale or light could have made it, that is the likelier cause.
    usable_mm, lane = reach_mm[USABLE_NODES], NODES_PER_LANE
    headings = np.arctan((usable_mm[lane:] - usable_mm[:-lane]) / (lane * evidence.node_mm))
    is_doubtful = np.convolve(evidence.is_doubtful[USABLE_NODES], np.ones(2 * lane + 1), "valid") > 0
    bends = np.abs(headings[lane:] - headings[:-lane]) * is_doubtful
    if bends.max() > SHARPEST_DOUBTFUL_BEND_RAD:
        return f"the edge breaks at lane {bends.argmax() // lane + 2}, where scale, water or light may lie on it"
    return None


def _uncertainty_mm(evidence: Evidence, reach_mm: Array, contour_mm: Array, gaps: list[Gap]) -> float:
    """A bound on the contour's mean error. Its factors were set so that it holds for 95% of simulated ends."""
    slopes = np.abs(reach_mm[2:] - reach_mm[:-2])[1:-1] / (2 * evidence.node_mm)
    # A poor node is mostly carried by its neighbours.
    errors_mm = np.minimum(0.6 * evidence.errors_mm[USABLE_NODES], 0.3 * evidence.pixel_mm * np.hypot(1, slopes))
    for start, stop in gaps:
        length_mm, at_corner = (stop - start) * evidence.node_mm, start == 0 or stop == len(slopes)
        growth = 0.02 + 0.03 * slopes[start:stop].max() if at_corner else 0.006
        errors_mm[start:stop] = 0.15 * evidence.pixel_mm + growth * length_mm
    sideways_mm = evidence.side_error_mm + evidence.shared_error_mm + 0.02 * evidence.pixel_mm
    errors_mm = np.hypot(errors_mm, slopes * sideways_mm)[::NODES_PER_LANE]
    # An error on the lane that sets the shear line moves every lane.
    shear_error_mm = float((2 * errors_mm - contour_mm).max())
    return float(0.03 * evidence.pixel_mm + evidence.shared_error_mm + errors_mm.mean() + shear_error_mm)
