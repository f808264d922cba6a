"""Judges an end from its evidence: a contour with its uncertainty, or a refusal with its reason."""

import math

import numpy as np
from scipy.linalg.lapack import dpbsv

from platevision.core.arrays import Array
from platevision.core.contours import LANES, from_shear_line
from platevision.edge.gauge.lanes import NODES, NODES_PER_LANE, Evidence
from platevision.edge.gauge.readings import EndMeasurement, Refusal, RefusalCode

MOST_BRIDGED = 25  # lanes in all
WIDEST_BRIDGE = 10  # lanes in a row
WIDEST_OVERHANG = 1.4  # lanes at a corner, where a bridge has only one foot
MOST_UNCERTAIN = 2.0  # pixels
LONGEST_CROP = 1.0  # of the width
RIM_WAVINESS = 0.003  # a typical third difference of a rim, in node spacings


def judge(evidence: Evidence, trim_mm: float) -> EndMeasurement | Refusal:
    end, errors_mm = evidence.axes.end, evidence.errors_mm
    seen = errors_mm < 1.5 * evidence.pixel_mm * np.hypot(
        1, np.gradient(evidence.reach_mm) / (evidence.width_mm / NODES)
    )
    gaps = _gaps(seen)
    if reason := _too_hidden(gaps):
        code: RefusalCode = "clipped" if evidence.is_cut_off else "hidden"
        return Refusal(end, code, "part of the end is out of view" if evidence.is_cut_off else reason)

    node_mm = (evidence.width_mm - 2 * trim_mm) / (NODES - 1)
    reach_mm = _smooth(evidence.reach_mm, np.where(seen, errors_mm, np.inf), node_mm)
    contour_mm = from_shear_line(reach_mm[::NODES_PER_LANE])
    if contour_mm.max() > LONGEST_CROP * evidence.width_mm:
        return Refusal(end, "implausible", f"a crop {contour_mm.max():.0f} mm long is more than the plate's width")
    uncertainty_mm = _uncertainty_mm(evidence, reach_mm, gaps, node_mm)
    if uncertainty_mm > MOST_UNCERTAIN * evidence.pixel_mm:
        return Refusal(end, "hidden", f"the edge is too faint or broken: uncertain by {uncertainty_mm:.1f} mm")

    shear_x, shear_y = evidence.axes.table_from_plate(reach_mm[:1] - contour_mm[0], np.zeros(1))[0].tolist()
    return EndMeasurement(
        end=end,
        width_mm=evidence.width_mm,
        contour_mm=contour_mm,
        trim_mm=trim_mm,
        skew_deg=math.degrees(evidence.axes.skew_rad),
        shear_point_mm=(shear_x, shear_y),
        uncertainty_mm=uncertainty_mm,
        bridged_lanes=tuple(np.flatnonzero(~seen[::NODES_PER_LANE]).tolist()),
        outline_px=evidence.outline_px,
    )


def _gaps(seen: Array) -> list[tuple[int, int]]:
    """Each run of unseen nodes, as its first node and the one after its last."""
    padded = np.concatenate([[True], seen, [True]])
    changes = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))


def _too_hidden(gaps: list[tuple[int, int]]) -> str | None:
    hidden_lanes = sum(stop - start for start, stop in gaps) / NODES_PER_LANE
    if hidden_lanes > MOST_BRIDGED:
        return f"{hidden_lanes:.0f} of {LANES} lanes show no sharp edge"
    for start, stop in gaps:
        lanes, at_corner = (stop - start) / NODES_PER_LANE, start == 0 or stop == NODES
        if at_corner and lanes > WIDEST_OVERHANG:
            return f"the {'-y' if start == 0 else '+y'} corner shows no sharp edge"
        if lanes > WIDEST_BRIDGE:
            return f"{lanes:.0f} lanes in a row show no sharp edge"
    return None


def _smooth(reach_mm: Array, errors_mm: Array, node_mm: float) -> Array:
    """Bridge gaps and calm noise with a Whittaker smoother. No node moves by more than twice its own error."""
    weights = (RIM_WAVINESS * node_mm / errors_mm) ** 2
    bands = _ROUGHNESS.copy()
    bands[0] += weights
    smooth_mm = dpbsv(bands, weights * (reach_mm - reach_mm[0]), lower=1)[1] + reach_mm[0]
    return np.asarray(reach_mm + (smooth_mm - reach_mm).clip(-2 * errors_mm, 2 * errors_mm))


def _uncertainty_mm(evidence: Evidence, reach_mm: Array, gaps: list[tuple[int, int]], node_mm: float) -> float:
    slopes = np.abs(np.gradient(reach_mm)) / node_mm
    errors_mm = np.minimum(evidence.errors_mm, evidence.pixel_mm * np.hypot(1, slopes)) * 0.6
    for start, stop in gaps:
        length_mm = (stop - start) * node_mm
        if start == 0 or stop == NODES:
            errors_mm[start:stop] = length_mm * (0.03 + 0.05 * slopes[start:stop].max())
        else:
            errors_mm[start:stop] = 0.2 * evidence.pixel_mm + 0.008 * length_mm
    errors_mm = np.hypot(errors_mm, slopes * (evidence.side_error_mm + 0.03 * evidence.pixel_mm))[::NODES_PER_LANE]
    contour_mm = from_shear_line(reach_mm[::NODES_PER_LANE])
    # An error on the lane that sets the shear line moves every lane.
    shear_error_mm = float((2 * errors_mm - contour_mm).max())
    return float(0.05 * evidence.pixel_mm + errors_mm.mean() + shear_error_mm)


def _roughness_bands() -> Array:
    """The lower bands of D'D, where D takes third differences."""
    bands, stencil = np.zeros((4, NODES)), (-1, 3, -3, 1)
    for band in range(4):
        for start in range(4 - band):
            bands[band, start : NODES - 3 + start] += stencil[start] * stencil[start + band]
    return bands


_ROUGHNESS = _roughness_bands()
