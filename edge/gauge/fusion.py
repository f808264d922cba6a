"""Follows each end from frame to frame while it crosses the view, and hands it over once, as a sighting."""

from collections import Counter
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import EndName
from platevision.core.records.ends import Crossing
from platevision.edge.gauge.empty_table import EmptyTable
from platevision.edge.gauge.gauge import Gauge, Inspection, View
from platevision.edge.gauge.merging import edges_on_common_lanes, merge
from platevision.edge.gauge.readings import EndMeasurement, Refusal
from platevision.edge.gauge.silhouette import Silhouette
from platevision.edge.gauge.verdicts import judge

GONE_AFTER_S = 0.6
GONE_AFTER_FRAMES = 2  # both must pass: a slow camera shows nothing between its frames
STANDING_S = 10.0  # an end that stays in view is handed over after this long, once it has been measured
UNWATCHED_S = 1.5  # in a longer gap between frames, a plate could have come or gone
TOP_SPEED_MM_S, TOP_ACCELERATION_MM_S2 = 8000.0, 10_000.0
POSITION_SLACK_MM = 1000.0  # a half-hidden end's rough position wanders this much
LEAST_TRAVEL_MM = 200.0
LEAST_BLIND_TRAVEL_MM = 1500.0  # for an end that never shows its edges: more than it spends cut off by the border
SAME_PLACE_MM = 50.0  # frames of an end that has moved less count once, so that what stands still is outvoted
STANDING_FRAMES = 3  # an end that shows in so many frames at one place is a beam, or light
MOST_FRAMES = 32
MOST_TRACKS = 8


@dataclass(frozen=True, eq=False)
class Sighting:
    """One end's passage. It keeps edges in pixels, to be measured once the piece and its thickness are known."""

    end: EndName
    first_seen_s: float
    last_seen_s: float
    frame_count: int
    travel_mm: float  # along x, from first to last seen
    key_frame: Array  # the clearest
    silhouettes: tuple[Silhouette, ...] = ()
    refusal: Refusal | None = None  # the commonest among its frames
    crossing: Crossing = field(default_factory=Crossing)

    def measure(self, gauge: Gauge, thickness_mm: float) -> EndMeasurement | Refusal:
        gauge.require_thickness(thickness_mm)
        frames = list(edges_on_common_lanes(self.silhouettes, self.end, gauge, thickness_mm).values())
        if not frames:
            return self.refusal or Refusal(self.end, "hidden", "no frame showed its edges")
        merged = merge(frames)
        return merged if isinstance(merged, Refusal) else judge(merged, gauge.trim_mm)


@dataclass(eq=False)
class _Track:
    """The frames of one end. Either all of them showed its edges, or none did."""

    end: EndName
    shows_edges: bool
    first_seen_s: float
    first_mm: float
    key_frame: Array
    last_seen_s: float
    last_mm: float
    crossing: Crossing
    path_mm: float = 0.0
    frame_count: int = 0
    frames_missed: int = 0
    best_clarity: float = -1.0
    is_handed_over: bool = False
    furthest_mm: float = 0.0  # from where it was first seen
    silhouettes: dict[int, tuple[float, Silhouette]] = field(default_factory=dict)  # the clearest at each place
    refusals: Counter[Refusal] = field(default_factory=Counter)

    @property
    def was_measured(self) -> bool:
        return self.refusals.total() < self.frame_count

    def could_be(self, view: View, time_s: float) -> bool:
        """An end that turns up far behind where this one had got to is that of the next plate."""
        elapsed_s, moved_mm = time_s - self.last_seen_s, view.position_mm - self.last_mm
        travel_mm, speed_mm_s = self.last_mm - self.first_mm, TOP_SPEED_MM_S
        if moved_mm * travel_mm < 0:  # it would first have had to stop
            onward_mm_s = abs(travel_mm) / (self.last_seen_s - self.first_seen_s + 1e-9)
            speed_mm_s = min(max(TOP_ACCELERATION_MM_S2 * elapsed_s / 2 - onward_mm_s, 0), TOP_SPEED_MM_S)
        is_alike = view.verdict.end == self.end and bool(view.silhouette) == self.shows_edges
        return is_alike and abs(moved_mm) < POSITION_SLACK_MM + speed_mm_s * elapsed_s

    def add(self, view: View, frame: Array, time_s: float) -> None:
        self.path_mm += abs(view.position_mm - self.last_mm)
        self.last_seen_s, self.last_mm, self.frames_missed = time_s, view.position_mm, 0
        if self.is_handed_over:
            return
        self.frame_count += 1
        self.furthest_mm = max(self.furthest_mm, abs(view.position_mm - self.first_mm))
        clarity = 0.0
        if view.silhouette and view.edge:
            clarity = float(np.mean(1 / (1 + view.edge.errors_mm / view.edge.pixel_mm)))
            place = round(view.position_mm / SAME_PLACE_MM)
            if place not in self.silhouettes or clarity > self.silhouettes[place][0]:
                self.silhouettes[place] = clarity, view.silhouette.compact()
        if isinstance(view.verdict, Refusal):
            self.refusals[view.verdict] += 1
        else:
            clarity += 1
        if clarity > self.best_clarity:
            self.best_clarity, self.key_frame = clarity, frame

    def hand_over(self) -> list[Sighting]:
        """Nothing for what has not moved as a plate does: that is a beam, a patch of light or a cloud."""
        travel_mm = self.last_mm - self.first_mm
        least_travel_mm = LEAST_TRAVEL_MM if self.shows_edges else max(LEAST_BLIND_TRAVEL_MM, 0.6 * self.path_mm)
        stands_still = self.frame_count >= STANDING_FRAMES and self.furthest_mm < SAME_PLACE_MM
        if self.is_handed_over or stands_still or not (self.was_measured or abs(travel_mm) > least_travel_mm):
            return []
        self.is_handed_over = True
        silhouettes = tuple(
            each for _, each in sorted(self.silhouettes.values(), key=lambda each: -each[0])[:MOST_FRAMES]
        )
        refusal = self.refusals.most_common(1)[0][0] if self.refusals else None
        seen_s = (self.first_seen_s, self.last_seen_s)
        crossing = replace(self.crossing, duration_s=self.last_seen_s - self.first_seen_s)
        return [
            Sighting(self.end, *seen_s, self.frame_count, travel_mm, self.key_frame, silhouettes, refusal, crossing)
        ]


class _Occupancy:
    """Since when steel has been in view, and since when the table was empty before that."""

    def __init__(self) -> None:
        self._frame_s = self._steel_until_s = self._empty_since_s = -inf
        self._steel_since_s: float | None = None

    @property
    def has_steel(self) -> bool:
        return self._steel_since_s is not None

    def add(self, shows_steel: bool, time_s: float) -> Crossing:
        """Take a frame. Returns what has gone before an end that first shows in it."""
        if time_s - self._frame_s > UNWATCHED_S:
            self._steel_since_s, self._empty_since_s = None, time_s
        self._frame_s = time_s
        if shows_steel:
            self._steel_since_s = time_s if self._steel_since_s is None else self._steel_since_s
            self._steel_until_s = time_s
        elif self._steel_since_s is not None and time_s - self._steel_until_s > GONE_AFTER_S:
            self._steel_since_s, self._empty_since_s = None, self._steel_until_s
        since_s = time_s if self._steel_since_s is None else self._steel_since_s
        return Crossing(steel_before_s=time_s - since_s, empty_before_s=since_s - self._empty_since_s)


class EndFollower:
    """Takes one camera's frames in turn, and hands over each end once it has gone by."""

    def __init__(self, gauge: Gauge) -> None:
        self.gauge = gauge
        self._tracks: list[_Track] = []
        self._occupancy = _Occupancy()
        self._table = EmptyTable(gauge)

    @property
    def has_steel_in_view(self) -> bool:
        """Or had, too shortly before to be sure that it has gone."""
        return self._occupancy.has_steel or bool(self._tracks)

    def add(self, frame: Array, time_s: float, thickness_mm: float) -> tuple[Inspection, list[Sighting]]:
        """Take a frame, which the caller must not write to again. The thickness need only be about right."""
        seen = self.gauge.inspect(frame, thickness_mm, self._table.frame)
        unseen, crossing = list(self._tracks), self._occupancy.add(bool(seen.plates), time_s)
        self._table.add(seen, time_s, thickness_mm)
        for view in seen.views:
            position_mm, end = view.position_mm, view.verdict.end
            if candidates := [track for track in unseen if track.could_be(view, time_s)]:
                track = min(candidates, key=lambda each: abs(each.last_mm - position_mm))
                unseen.remove(track)
            else:
                track = _Track(end, bool(view.silhouette), time_s, position_mm, frame, time_s, position_mm, crossing)
                self._tracks.append(track)
            track.add(view, frame, time_s)
        for track in unseen:
            track.frames_missed += 1

        # While an end shows its edges, its frames that do not are no second end.
        showing = {track.end for track in self._tracks if track.shows_edges}
        tracks = [track for track in self._tracks if track.shows_edges or track.end not in showing][:MOST_TRACKS]
        self._tracks, sightings = [], []
        for track in tracks:
            is_gone = track.frames_missed >= GONE_AFTER_FRAMES and time_s - track.last_seen_s > GONE_AFTER_S
            if is_gone or (time_s - track.first_seen_s > STANDING_S and track.was_measured):
                sightings += track.hand_over()
            if not is_gone:
                self._tracks.append(track)
        return seen, sightings

    def flush(self) -> list[Sighting]:
        """Hand over every end still in view, as when the camera stops."""
        tracks, self._tracks = self._tracks, []
        return [sighting for track in tracks for sighting in track.hand_over()]
