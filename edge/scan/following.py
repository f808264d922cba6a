"""Takes one camera's frames in turn, and hands over each end, and with the trailing one the whole plate's passage."""

from typing import NamedTuple

from platevision.core.arrays import Array
from platevision.edge.gauge.fusion import EndFollower, Sighting
from platevision.edge.gauge.gauge import Gauge, Inspection
from platevision.edge.gauge.picture import as_pairs
from platevision.edge.gauge.readings import Reading
from platevision.edge.scan.passages import ONE_END_ONLY, Passage, clear_of_corners
from platevision.edge.scan.strips import CentreLine
from platevision.edge.scan.surface import Floor
from platevision.edge.scan.unrolling import Sight, Unrolling


class Passed(NamedTuple):
    """An end that has gone by."""

    sighting: Sighting
    plate: int  # it rises from one plate to the next
    passage: Passage | None  # of that plate, unless the rest of it is still to come


class PlateFollower:
    """Follows the largest plate in view. Its memory depends on that plate's length, and not on how long it stays."""

    def __init__(self, gauge: Gauge) -> None:
        self.gauge = gauge
        self._ends, self._floor = EndFollower(clear_of_corners(gauge)), Floor(gauge.calibration, gauge.region_px)
        self._current: Unrolling | None = None
        self._previous: Unrolling | None = None  # a whole one, whose trailing end may not yet have been handed over
        self._plate = self._previous_plate = 0

    def add(self, frame: Array, time_s: float, thickness_mm: float) -> tuple[Reading, list[Passed]]:
        """Take a frame, which the caller must not write to again. The thickness need only be about right."""
        seen, sightings = self._ends.add(frame, time_s, thickness_mm)
        if seen.plates:
            self._follow(self._sight(seen, time_s, thickness_mm))
        passed = [self._with_passage(sighting) for sighting in sightings]
        if not self._ends.has_steel_in_view:
            self._retire()
            self._plate += 1
        return seen.reading, passed

    def flush(self) -> list[Passed]:
        """Hand over every end still in view, as when the camera stops."""
        return [self._with_passage(sighting) for sighting in self._ends.flush()]

    def _sight(self, seen: Inspection, time_s: float, thickness_mm: float) -> Sight:
        (body, views), height_mm = seen.plates[0], float(self.gauge.calibration.position_mm[2])
        surface = self._floor.surface(body.look.picture.frame, as_pairs(body.outline.points))
        line = CentreLine.of(body.silhouette, self._floor) if body.silhouette else None
        edges = {view.verdict.end: view.edge for view in views if view.edge and line}
        return Sight(time_s, surface, body.silhouette, line, edges, height_mm / (height_mm - thickness_mm))

    def _follow(self, sight: Sight) -> None:
        """An end that is no part of the plate being followed begins another, unless that one is still going by."""
        current = self._current
        if not (current and (current.add(sight) or current.is_under_way)) and sight.edges:
            self._retire()
            self._current = Unrolling(self._floor, sight, current.reason if current else "")

    def _retire(self) -> None:
        if self._current and self._current.is_whole:
            self._previous, self._previous_plate = self._current, self._plate
            self._plate += 1
        self._current = None

    def _with_passage(self, sighting: Sighting) -> Passed:
        is_trailing, current = (sighting.end == "tail") == (sighting.travel_mm > 0), self._current
        for number, plate in ((self._previous_plate, self._previous), (self._plate, current)):
            if plate and plate.is_whole and plate.ends_seen_s[sighting.end] >= sighting.first_seen_s:
                return Passed(sighting, number, plate.passage() if is_trailing else None)
        reason = (current and current.reason) or ONE_END_ONLY
        return Passed(sighting, self._plate, Passage(problem=reason) if is_trailing else None)
