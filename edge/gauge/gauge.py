"""The gauge: a frame in, measured ends and refusals out. docs/measurement.md explains each stage."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, LEAST_LENGTH_MM, require_trim_mm
from platevision.core.errors import InputError
from platevision.edge.gauge.bayer import colour_from_bayer, is_mosaic
from platevision.edge.gauge.lanes import Evidence, evidence_from
from platevision.edge.gauge.lighting import Lighting
from platevision.edge.gauge.outlines import AIMING_SIDE_PX, MEASURING_SIDE_PX, Extent, Outline, find_outlines
from platevision.edge.gauge.readings import EndMeasurement, Reading, Refusal
from platevision.edge.gauge.rough_ends import RoughEnd, rough_ends
from platevision.edge.gauge.scans import Picture
from platevision.edge.gauge.searches import Searcher
from platevision.edge.gauge.traces import Trace, trace_end
from platevision.edge.gauge.verdicts import judge

Region = tuple[int, int, int, int]  # left, top, width, height
THICKEST_MM = 550.0  # no caster or roughing mill gives more
SMALLEST_REGION_PX = 32
PUDDLE_LEVEL = 0.35  # of the steel's
MOST_MOVED_PX = 3.0
MOST_BRIDGED_AGAIN = 2  # lanes, for a second look to be believed


@dataclass(frozen=True, eq=False)
class View:
    """One end in one frame."""

    position_mm: float  # roughly, along the table
    trace: Trace | None
    evidence: Evidence | None
    verdict: EndMeasurement | Refusal


class Gauge:
    """Measures the plate ends in single frames of one calibrated camera. It keeps no memory of them."""

    def __init__(
        self, calibration: Calibration, trim_mm: float = DEFAULT_TRIM_MM, region_px: Region | None = None
    ) -> None:
        self.calibration, self.trim_mm = calibration, float(require_trim_mm(trim_mm))
        self.region_px = _checked_region(region_px, calibration.image_size)

    def with_trim(self, trim_mm: float) -> "Gauge":
        """The same gauge, for plates with this side trim."""
        return Gauge(self.calibration, trim_mm, self.region_px)

    def measure(self, frame: Array, thickness_mm: float) -> Reading:
        """`frame` is grey, raw Bayer or BGR, in 8 or 16 bits. `thickness_mm` is the hot plate's."""
        return self.inspect(frame, thickness_mm)[0]

    def inspect(self, frame: Array, thickness_mm: float) -> tuple[Reading, list[View]]:
        """The reading, and what lay behind it, for fusing with other frames."""
        frame, is_demosaiced = _checked_frame(frame)
        self.calibration.require_size(frame)
        self.require_thickness(thickness_mm)
        lighting, outlines = _look(frame, self.region_px)
        read = partial(self._read, frame, is_demosaiced, thickness_mm)
        reading, views = read(lighting, outlines)
        if reading.ends or not lighting.is_vivid:
            return reading, views
        is_one_body = len(reading.outlines_px) == 1 and not views
        if is_one_body or (reading.refusals and outlines[0].darkest_patch is None):
            # Light on the table passes for scale. It joins two close plates into one body, or swells an end.
            parts_lighting, parts = _look(frame, self.region_px, extent="bright steel")
            if len(parts) > is_one_body:
                apart = read(parts_lighting, parts)
                if sum(len(end.bridged_lanes) <= MOST_BRIDGED_AGAIN for end in apart[0].ends) > is_one_body:
                    return apart
        if not any(view.evidence for view in views) or all(each.code == "hidden" for each in reading.refusals):
            veiled = read(*_look(frame, self.region_px, extent="under steam"))
            if _nodes_seen(veiled[1]) > _nodes_seen(views) or not any(view.evidence for view in views):
                return veiled
        return reading, views

    def require_thickness(self, thickness_mm: float) -> None:
        most_mm = min(self.calibration.position_mm[2] / 2, THICKEST_MM)
        if not (thickness_mm == 0 or LEAST_LENGTH_MM <= thickness_mm <= most_mm):
            raise InputError(
                f"the thickness must be 0, or lie between {LEAST_LENGTH_MM:g} and {most_mm:.0f} mm, "
                f"not {thickness_mm:g}; is it in mm?"
            )
        self.calibration.require_level(thickness_mm)

    def _read(
        self, frame: Array, is_demosaiced: bool, thickness_mm: float, lighting: Lighting, outlines: list[Outline]
    ) -> tuple[Reading, list[View]]:
        views: list[View] = []
        plates: list[Array] = []
        for outline in outlines:
            found = []
            for rough in rough_ends(outline, self.calibration, thickness_mm):
                picture = Picture(frame, lighting, self.region_px, outline.darkest_patch, is_demosaiced)
                searcher = Searcher(picture, self.calibration, rough.axes, thickness_mm)
                view = self._view(searcher, rough)
                found.append(self._past_puddles(searcher, rough, view) or view)
            # A lit roll or a patch of sun has no two straight sides. Only the largest thing in a frame, and only if
            # it glows, clips or fills the view, counts as a plate without showing them at each of its ends.
            stands_out = lighting.is_vivid or lighting.saturation < math.inf or outline.fills_view
            if (stands_out and outline is outlines[0]) or (found and all(view.evidence for view in found)):
                plates.append(outline.points_px)
                views += found
        views = [_refused_if_only_a_shadow(view, views) for view in views]
        verdicts = sorted((view.verdict for view in views), key=lambda verdict: verdict.end)
        reading = Reading(
            ends=tuple(each for each in verdicts if isinstance(each, EndMeasurement)),
            refusals=tuple(each for each in verdicts if isinstance(each, Refusal)),
            outlines_px=tuple(plates),
        )
        return reading, views

    def _past_puddles(self, searcher: Searcher, rough: RoughEnd, first: View) -> View | None:
        """Water may lie only on the edge of a plate that looks clean, and pass for a notch.

        Look again as on a patchy plate, and believe that only if it finds the same rim, whole.
        """
        is_doubted = isinstance(first.verdict, Refusal) and first.verdict.code == "implausible"
        if not (is_doubted and first.evidence and searcher.picture.darkest_patch is None):
            return None
        second = self._view(replace(searcher, picture=replace(searcher.picture, darkest_patch=PUDDLE_LEVEL)), rough)
        if not second.evidence or isinstance(second.verdict, Refusal):
            return None
        moved_mm = np.abs(second.evidence.reach_mm - first.evidence.reach_mm)[first.evidence.errors_mm < np.inf]
        is_same = moved_mm.max() < MOST_MOVED_PX * first.evidence.pixel_mm
        return second if is_same and len(second.verdict.bridged_lanes) <= MOST_BRIDGED_AGAIN else None

    def _view(self, searcher: Searcher, rough: RoughEnd) -> View:
        position_mm, thickness_mm = rough.position_mm, searcher.thickness_mm
        trace = trace_end(searcher, rough, self.trim_mm)
        if isinstance(trace, Refusal):
            return View(position_mm, None, None, trace)
        evidence = evidence_from(trace, self.calibration, thickness_mm, self.trim_mm)
        if isinstance(evidence, Refusal):
            return View(position_mm, None, None, evidence)
        return View(position_mm, trace, evidence, judge(evidence, self.trim_mm))


def outline_only(frame: Array, region_px: Region | None = None) -> Reading:
    """What can be said without a calibration: enough to aim a camera."""
    frame, _ = _checked_frame(frame)
    region_px = _checked_region(region_px, (frame.shape[1], frame.shape[0]))
    _, outlines = _look(frame, region_px, AIMING_SIDE_PX, "without glow")
    return Reading(outlines_px=tuple(outline.points_px for outline in outlines))


def _nodes_seen(views: list[View]) -> int:
    return sum(int(np.count_nonzero(view.evidence.errors_mm < np.inf)) for view in views if view.evidence)


def _refused_if_only_a_shadow(view: View, views: list[View]) -> View:
    """A pipe or beam in front of a plate cuts it into a head and a tail of the very same width, exactly in line."""
    own = view.evidence
    for other in views:
        head, tail = (view, other) if view.verdict.end == "head" else (other, view)
        if not (own and other.evidence) or other.verdict.end == view.verdict.end or head.position_mm > tail.position_mm:
            continue
        misfit_mm = abs(own.width_mm - other.evidence.width_mm) + abs(
            own.axes.centre_mm - other.evidence.axes.centre_mm
        )
        if misfit_mm < own.pixel_mm:
            reason = "the same plate goes on beyond it: something in front crosses the view"
            return View(view.position_mm, None, None, Refusal(view.verdict.end, "implausible", reason))
    return view


def _look(
    frame: Array, region_px: Region, side_px: int = MEASURING_SIDE_PX, extent: Extent = "with scale"
) -> tuple[Lighting, list[Outline]]:
    left, top, width, height = region_px
    lighting, outlines = find_outlines(frame[top : top + height, left : left + width], side_px, extent)
    if left or top:
        outlines = [replace(outline, points_px=np.add(outline.points_px, (left, top))) for outline in outlines]
    return lighting, outlines


def _checked_frame(frame: Array) -> tuple[Array, bool]:
    """The frame in grey or BGR, and whether it was raw Bayer."""
    if not isinstance(frame, np.ndarray) or frame.dtype not in (np.uint8, np.uint16):
        kind = getattr(frame, "dtype", type(frame).__name__)
        raise InputError(f"a frame must be an array of 8-bit or 16-bit pixels, not {kind}")
    if frame.ndim == 3 and frame.shape[2] in (1, 4):
        frame = frame[..., 0] if frame.shape[2] == 1 else frame[..., :3]
    if frame.ndim not in (2, 3) or frame.shape[2:] not in ((), (3,)):
        raise InputError(f"a frame must be grey or BGR, not of shape {frame.shape}")
    frame = np.ascontiguousarray(frame)
    return (colour_from_bayer(frame), True) if is_mosaic(frame) else (frame, False)


def _checked_region(region_px: Region | None, image_size: tuple[int, int]) -> Region:
    left, top, width, height = region_px or (0, 0, *image_size)
    if min(left, top) < 0 or left + width > image_size[0] or top + height > image_size[1]:
        raise InputError(f"the region {region_px} does not lie within the {image_size[0]}x{image_size[1]} frame")
    if min(width, height) < SMALLEST_REGION_PX:
        raise InputError(f"{width}x{height} pixels are too few to find a plate in")
    return left, top, width, height
