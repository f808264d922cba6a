"""One end in a passage: a landmark in each keyframe that shows it, and its part of the outline."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import LANE_POSITIONS, EndName, usable_width_mm
from platevision.edge.gauge.axes import PlateAxes
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.lanes import EndEdge
from platevision.edge.gauge.merging import edges_on_common_lanes, merge, shift_mm
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.readings import EndMeasurement, Refusal
from platevision.edge.gauge.silhouette import PlanPoints, Silhouette
from platevision.edge.gauge.verdicts import judge
from platevision.edge.scan.passages import Keyframe
from platevision.edge.scan.poses import JointFit

SHEAR_POINT_ERROR_PX = 0.1  # along the plate, in one frame
ROUNDED_PX = 3.0  # so near to a side, blur and the corner's upright edge hide the end's course
CORNER_LANES = 3
CORNER_DRAWS_IN = 1.5  # at the corner itself, over what a side has drawn in just behind it


@dataclass(frozen=True, eq=False)
class PassedEnd:
    """The arrays have one value for each keyframe that agrees with the fused end."""

    measured: EndMeasurement
    frames: Array
    shear_points_mm: Array  # x + iy in the table frame
    skews_rad: Array
    skew_errors_rad: Array
    pixel_mm: float

    @classmethod
    def of(cls, keyframes: tuple[Keyframe, ...], end: EndName, gauge: Gauge, thickness_mm: float) -> Self | Refusal:
        numbers = {each.silhouette: number for number, each in enumerate(keyframes) if end in each.ends}
        if isinstance(found := _fused(list(numbers), end, gauge, thickness_mm), Refusal):
            return found
        # The trim counts from the body's width. On a barrel or a neck it must grow, to keep the lanes off the sides.
        trim_mm = gauge.trim_mm + CORNER_DRAWS_IN * max(found[0].sides.width_mm - found[0].sides.corner_width_mm, 0) / 2
        if isinstance(found := _fused(list(numbers), end, gauge.with_trim(trim_mm), thickness_mm), Refusal):
            return found
        fused, edges = found
        if isinstance(measured := judge(fused, trim_mm), Refusal):
            return measured
        shear_mm = fused.sides.axes.plate_from_table(np.array(complex(*measured.shear_point_mm)))[0]
        rows = []
        for silhouette, edge in edges.items():
            if (ahead_mm := shift_mm(edge.seen_reach_mm, fused.seen_reach_mm, edge.pixel_mm)) is not None:
                axes = edge.sides.axes
                shear_point_mm = complex(axes.table_from_plate(shear_mm + ahead_mm, 0.0))
                rows.append((numbers[silhouette], shear_point_mm, axes.skew_rad, edge.sides.skew_error_rad))
        frames, shear_points_mm, skews_rad, skew_errors_rad = map(np.array, zip(*rows, strict=True))
        return cls(measured, frames, shear_points_mm, skews_rad, skew_errors_rad, fused.pixel_mm)

    @property
    def tip_slope(self) -> float:
        """How steeply the end runs into its tip, if that is a pointed corner, which is hard to see; else 0."""
        contour_mm = self.measured.contour_mm[
            :: 1 if self.measured.contour_mm[-1] > self.measured.contour_mm[0] else -1
        ]
        lane_mm = float(usable_width_mm(self.measured.width_mm, self.measured.trim_mm)) / (len(contour_mm) - 1)
        slope = float(contour_mm[-1] - contour_mm[-2]) / lane_mm
        return max(slope, 0) * bool(contour_mm[-1] + slope * self.measured.trim_mm >= contour_mm.max())

    def shear_point_mm(self, fit: JointFit) -> complex:
        """In the fit's axes."""
        points_mm = fit.on_plate(self.shear_points_mm, self.frames)
        return complex(np.median(points_mm.real), np.median(points_mm.imag))

    def outline_mm(self, fit: JointFit, plans: list[PlanPoints], sides_mm: list[Array]) -> Array:
        """From corner to corner, from -y to +y, in the fit's axes. `sides_mm` are the two sides in those axes."""
        measured = self.measured
        axes, origin_mm = self._axes(fit), self.shear_point_mm(fit)
        lanes_mm = LANE_POSITIONS * usable_width_mm(measured.width_mm, measured.trim_mm) / 2
        facing = (plans[frame].at(axes.outward * plans[frame].normals.real > 0.3) for frame in self.frames)
        seen_mm = np.concatenate(
            [fit.on_plate(each.points_mm, frame) for each, frame in zip(facing, self.frames, strict=True)]
        )

        def in_own_axes(points_mm: Array) -> Array:
            along_mm, across_mm = axes.plate_from_table(points_mm - origin_mm)
            return np.asarray(along_mm + 1j * across_mm)

        contour_mm, seen_mm = measured.contour_mm + 1j * lanes_mm, in_own_axes(seen_mm)
        right_mm = _corner_mm(contour_mm[::-1].conj(), seen_mm.conj(), in_own_axes(sides_mm[0]).conj(), self.pixel_mm)
        left_mm = _corner_mm(contour_mm, seen_mm, in_own_axes(sides_mm[1]), self.pixel_mm)
        whole_mm = np.r_[right_mm[::-1].conj(), contour_mm, left_mm]
        return np.asarray(origin_mm + axes.table_from_plate(whole_mm.real, whole_mm.imag))

    def shear_line_mm(self, fit: JointFit, outline_mm: Array, trim_mm: float) -> float:
        """Its x, for lanes that leave only this trim. The whole plate's outline shows where the outer two end."""
        axes, origin_mm = self._axes(fit), self.shear_point_mm(fit)
        along_mm, across_mm = axes.plate_from_table(outline_mm - origin_mm)
        inwards = (-along_mm).argsort()[: np.count_nonzero(along_mm > -P.longest_neck_mm)]
        lane_mm = usable_width_mm(self.measured.width_mm, trim_mm) / 2
        reaches_mm = [
            np.interp(lane_mm, np.maximum.accumulate(side * across_mm[inwards]), along_mm[inwards]) for side in (-1, 1)
        ]
        return float((origin_mm + axes.table_from_plate(float(np.min([0, *reaches_mm])), 0.0)).real)

    def _axes(self, fit: JointFit) -> PlateAxes:
        skew_rad = float(np.average(self.skews_rad - fit.yaws_rad[self.frames], weights=self.skew_errors_rad**-2))
        return PlateAxes(self.measured.end, skew_rad, 0.0)


def _fused(
    silhouettes: list[Silhouette], end: EndName, gauge: Gauge, thickness_mm: float
) -> tuple[EndEdge, dict[Silhouette, EndEdge]] | Refusal:
    """The end's edge in all the frames together, and in each."""
    if not (edges := edges_on_common_lanes(silhouettes, end, gauge, thickness_mm)):
        return Refusal(end, "hidden", "no frame showed its edges")
    fused = merge(list(edges.values()))
    return fused if isinstance(fused, Refusal) else (fused, edges)


def _corner_mm(contour_mm: Array, seen_mm: Array, side_mm: Array, pixel_mm: float) -> Array:
    """Points that carry an end on over the trim, from its last lane to the side. All are along + i across."""
    side_mm, last_mm, inner_mm = side_mm[side_mm.real.argsort()], contour_mm[-1], contour_mm[-CORNER_LANES]

    def side_at(along_mm: float) -> float:
        return float(np.interp(along_mm, side_mm.real, side_mm.imag))

    slope = (last_mm - inner_mm).real / (last_mm - inner_mm).imag
    if (trim_mm := side_at(last_mm.real) - last_mm.imag) < pixel_mm or abs(slope) > P.steepest_end:
        return np.zeros(0, complex)  # that lane ends on the side itself
    out_mm, ahead_mm = seen_mm.imag - last_mm.imag, seen_mm.real - last_mm.real
    is_near = (out_mm > -trim_mm) & (out_mm < trim_mm - ROUNDED_PX * pixel_mm)
    is_near &= np.abs(ahead_mm - slope * out_mm) < 2 * trim_mm
    powers, ahead_mm = np.vander(out_mm[is_near] / trim_mm, 3)[:, :2], ahead_mm[is_near]
    terms = np.array([0, slope * trim_mm])
    for _ in range(3 * (len(ahead_mm) >= P.least_points)):  # a robust parabola through the last lane
        weighted = powers.T / (1 + ((ahead_mm - powers @ terms) / pixel_mm) ** 2)
        terms = np.linalg.solve(weighted @ powers + np.diag([0.01, 1e-6]), weighted @ ahead_mm)
    shares = np.linspace(0, 1, 5)[1:] * (side_at(last_mm.real + terms.sum()) - last_mm.imag) / trim_mm
    return np.asarray(last_mm + np.polyval([*terms, 0], shares) + 1j * trim_mm * shares)
