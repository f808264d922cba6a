"""The gauge: a frame in, measured ends and refusals out. docs/measurement.md explains each stage."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from platevision.calibration.camera import Calibration
from platevision.core.arrays import Array
from platevision.core.contours import DEFAULT_TRIM_MM, LEAST_LENGTH_MM, EndName, require_trim_mm
from platevision.core.errors import InputError
from platevision.edge.gauge.bodies import Body
from platevision.edge.gauge.lanes import EndEdge, end_edge
from platevision.edge.gauge.looks import best_look
from platevision.edge.gauge.obstructions import false_side, is_dead_straight, is_uncooled
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.perspective import perspective_of
from platevision.edge.gauge.picture import Picture, Region, as_pairs, checked_region
from platevision.edge.gauge.readings import EndMeasurement, Reading, Refusal
from platevision.edge.gauge.silhouette import Silhouette
from platevision.edge.gauge.verdicts import judge

THICKEST_MM = 550.0  # no caster or roughing mill gives more


@dataclass(frozen=True, eq=False)
class View:
    """One end in one frame."""

    position_mm: float  # roughly, along the table
    verdict: EndMeasurement | Refusal
    silhouette: Silhouette | None = None  # these two are there if its sides and some of its edge could be traced
    edge: EndEdge | None = None


@dataclass(frozen=True, eq=False)
class Inspection:
    """A frame's reading, and what lay behind it."""

    frame: Array
    reading: Reading
    plates: list[tuple[Body, list[View]]]  # largest first, each with its ends

    @property
    def views(self) -> list[View]:
        return [view for _, views in self.plates for view in views]


class Gauge:
    """Measures the plate ends in single frames of one calibrated camera. It keeps no memory of them."""

    def __init__(
        self, calibration: Calibration, trim_mm: float = DEFAULT_TRIM_MM, region_px: Region | None = None
    ) -> None:
        self.calibration, self.trim_mm = calibration, float(require_trim_mm(trim_mm))
        self.region_px = checked_region(region_px, calibration.image_size)

    def with_trim(self, trim_mm: float) -> "Gauge":
        """The same gauge, for plates with this side trim."""
        return Gauge(self.calibration, trim_mm, self.region_px)

    def measure(self, frame: Array, thickness_mm: float) -> Reading:
        """`frame` is grey, raw Bayer or BGR, in 8 or 16 bits. `thickness_mm` is the hot plate's."""
        return self.inspect(frame, thickness_mm).reading

    def inspect(self, frame: Array, thickness_mm: float, empty_frame: Array | None = None) -> Inspection:
        """Measure a frame, and keep what is needed to join it with others.

        Whatever also shows in `empty_frame`, a recent frame with no plate in it, is not taken for steel.
        """
        picture = Picture.of(frame, None)
        self.calibration.require_size(picture.frame)
        self.require_thickness(thickness_mm)
        if empty_frame is not None and (empty_frame.shape != picture.frame.shape or empty_frame.dtype != frame.dtype):
            empty_frame = None
        picture = replace(picture, region_px=self.region_px, empty_frame=empty_frame)
        perspective = perspective_of(self.calibration, thickness_mm)
        look = best_look(picture, P.reduced_side_cells, perspective.downstream)
        bodies = [Body(look, outline, perspective) for outline in look.outlines]
        found = [[self._view(body, *end, thickness_mm) for end in body.ends().items()] for body in bodies]
        # A lit roll or a patch of sun has no two sides. Only the largest thing in a frame, and only if it glows,
        # clips or fills the view, counts as a plate without showing them at each of its ends.
        plates = []
        for body, own in zip(bodies, found, strict=True):
            stands_out = look.lighting.is_vivid or look.lighting.clips or body.outline.fills_view
            if (stands_out and body is bodies[0]) or (_shows_sides(own) and body.is_as_wide_as(bodies[0])):
                others = [each for each in zip(bodies, found, strict=True) if each[0] is not body]
                plates.append((body, [self._unless_a_beam(view, body, others, thickness_mm) for view in own]))
        verdicts = sorted((view.verdict for _, views in plates for view in views), key=lambda verdict: verdict.end)
        ends = tuple(each for each in verdicts if isinstance(each, EndMeasurement))
        refusals = tuple(each for each in verdicts if isinstance(each, Refusal))
        outlines_px = tuple(as_pairs(body.outline.points) for body, _ in plates)
        return Inspection(picture.frame, Reading(ends, refusals, outlines_px), plates)

    def require_thickness(self, thickness_mm: float) -> None:
        """Raise InputError for a thickness that cannot be a plate's, or that the calibration does not hold for."""
        most_mm = min(self.calibration.position_mm[2] / 2, THICKEST_MM)
        if not (thickness_mm == 0 or LEAST_LENGTH_MM <= thickness_mm <= most_mm):
            raise InputError(
                f"the thickness must be 0, or lie between {LEAST_LENGTH_MM:g} and {most_mm:.0f} mm, "
                f"not {thickness_mm:g}; is it in mm?"
            )
        self.calibration.require_level(thickness_mm)

    def _view(self, body: Body, end: EndName, position_mm: float, thickness_mm: float) -> View:
        edge: EndEdge | Refusal = Refusal(end, "hidden", "the plate shows no sharp edge")
        if body.silhouette:
            edge = end_edge(body.silhouette, end, self.calibration, thickness_mm, self.trim_mm)
        verdict = judge(edge, self.trim_mm) if isinstance(edge, EndEdge) else edge
        if isinstance(edge, EndEdge) and (reason := false_side(body.look, edge, self.calibration, thickness_mm)):
            edge = verdict = verdict if isinstance(verdict, Refusal) else Refusal(end, "implausible", reason)
        if isinstance(verdict, Refusal) and body.look.lighting.clips and not body.look.lighting.is_vivid:
            verdict = Refusal(end, "hidden", "the frame is so overexposed that the table is nearly white")
        elif isinstance(verdict, Refusal) and body.is_cut_off(end):
            verdict = Refusal(end, "clipped", "part of the end, or of a side, is out of view")
        return View(position_mm, verdict, *((body.silhouette, edge) if isinstance(edge, EndEdge) else ()))

    def _unless_a_beam(
        self, view: View, body: Body, others: Iterable[tuple[Body, list[View]]], thickness_mm: float
    ) -> View:
        """Refuse a dead straight end that could be the edge of a beam, or of a roll."""
        if not (view.edge and is_dead_straight(view.edge)):
            return view
        end = view.verdict.end
        if _goes_on_beyond(body, end, others) or is_uncooled(body.look, view.edge, self.calibration, thickness_mm):
            reason = "the plate seems to go on beyond it: something in front crosses the view"
            return View(view.position_mm, Refusal(end, "implausible", reason))
        is_largest = body.outline is body.look.outlines[0]
        if not is_largest and view.edge.sides.seen_share < P.least_straight_side_share:
            return View(view.position_mm, Refusal(end, "implausible", "it could be a roll's edge, in a patch of light"))
        return view


def outline_only(frame: Array, region_px: Region | None = None) -> Reading:
    """What can be said without a calibration: enough to aim a camera."""
    look = best_look(Picture.of(frame, region_px), P.aiming_side_cells)
    return Reading(outlines_px=tuple(as_pairs(outline.points) for outline in look.outlines))


def _shows_sides(views: list[View]) -> bool:
    """Whether each end has two sides. Between two ends they must be long, as any round patch has short ones."""
    least_share = P.least_whole_side_share if len(views) > 1 else 0
    return bool(views) and all(view.edge and view.edge.sides.seen_share > least_share for view in views)


def _goes_on_beyond(body: Body, end: EndName, others: Iterable[tuple[Body, list[View]]]) -> bool:
    """Whether more steel lies beyond this end, and does not begin with a rolled end of its own."""
    for other, views in others:
        facing = [each.edge for each in views if isinstance(each.verdict, EndMeasurement) and each.verdict.end != end]
        if other.lies_beyond(body, end) and all(edge and is_dead_straight(edge) for edge in facing):
            return True
    return False
