"""Runs recorded pieces again, under another model or calibration. The history is only read."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from math import inf
from pathlib import Path

from platevision.core.errors import InputError
from platevision.core.profiles import PassLimits, ProfiledPass, with_addition
from platevision.core.records.ends import EndRecord
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.plates import PlateRecord
from platevision.core.records.setups import Advice, ProfileRecord
from platevision.edge.advice.model_adviser import NO_BUNDLE, ModelAdviser
from platevision.edge.control.setups import violations
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.readings import Refusal
from platevision.edge.history import edge_files, passage_files
from platevision.edge.history.housekeeping import FRAMES_FOLDER
from platevision.edge.tracking.measuring import end_shape
from platevision.edge.tracking.plates import measure_plate
from platevision.models.plan_view.controller import Controller
from platevision.models.plan_view.model import PlanViewModel


@dataclass(frozen=True)
class Replayed:
    """One piece as it was recorded, and as it comes out now."""

    recorded: PieceRecord
    again: PieceRecord  # with the new ends and forecast
    advice: dict[ProfiledPass, Advice | None]  # for each pass that was asked for
    note: str  # why an end or an outline could not be measured again


@dataclass(frozen=True, order=True)
class _Event:
    """A moment at which something was learned of a piece, or at which its settings were asked for."""

    time_s: float
    is_request: bool
    row: int
    profiled_pass: ProfiledPass | None = field(compare=False)
    is_shown: bool = field(compare=False)
    replayed: Replayed = field(compare=False)


@dataclass
class Replay:
    """One run through recorded pieces.

    With a `shelf`, which loads a bundle by its id, a slab that was advised while the service was learning gets the
    model that it had then. All others get `model`. Each slab's addition then also means what it meant at the time.
    """

    data_folder: Path
    limits: PassLimits
    model: PlanViewModel | None
    gauges: Mapping[str, Gauge]  # for the cameras whose ends are to be measured again
    shelf: Callable[[str], PlanViewModel | None] | None = None

    def run(self, records: Iterable[PieceRecord], earlier: Iterable[PieceRecord] = ()) -> Iterator[Replayed]:
        """Replay `records`. Each slab is advised knowing only what the service knew when it was asked.

        Both come oldest first. The `earlier` pieces are only learned from.
        """
        return self._run(Controller(self.limits, None), records, earlier)

    def teach(self, controller: Controller, records: Iterable[PieceRecord]) -> None:
        """Bring a new controller to where the service's stood after these pieces."""
        deque(self._run(controller, (), records), maxlen=0)
        controller.limits = self.limits  # today's, whatever the addition meant to the last slab

    def _run(
        self, controller: Controller, records: Iterable[PieceRecord], earlier: Iterable[PieceRecord]
    ) -> Iterator[Replayed]:
        self._in_use = self.model
        adviser = ModelAdviser(controller, lambda: self._in_use)
        due: list[_Event] = []
        for record, is_shown in chain(zip(earlier, repeat(False)), zip(records, repeat(True))):
            yield from self._catch_up(due, adviser, record.created_s)
            replayed = self._measured_again(record)
            asked_s: dict[ProfiledPass | None, float] = {name: each.issued_s for name, each in record.setups.items()}
            reported_s = {*asked_s.values(), record.left_s or 0, record.conflict_s}
            reported_s |= {profile.applied_s for profile in record.profiles.values()}
            reported_s |= {event.bite_s for event in record.passes if event.last and event.turned_deg % 180}
            for time_s in reported_s.union(end.decided_s for end in record.ends) - {0}:
                heapq.heappush(due, _Event(time_s, False, record.id, None, is_shown, replayed))
            for name, time_s in (asked_s or {None: record.created_s}).items():
                heapq.heappush(due, _Event(time_s, True, record.id, name, is_shown, replayed))
        yield from self._catch_up(due, adviser, inf)

    def _catch_up(self, due: list[_Event], adviser: ModelAdviser, until_s: float) -> Iterator[Replayed]:
        while due and due[0].time_s < until_s:
            event = heapq.heappop(due)
            record, advice = event.replayed.again, event.replayed.advice
            if not event.is_request:
                adviser.observe(_as_known_at(record, event.time_s))
                continue
            if event.profiled_pass:
                advice[event.profiled_pass] = self._advice(record, event.profiled_pass, adviser, event.is_shown)
            if event.is_shown and len(advice) == len(record.setups):
                forecast = adviser.forecast(piece) if (piece := record.as_piece()) and piece.intermediate else None
                yield replace(event.replayed, again=replace(record, forecast=forecast))

    def _advice(
        self, record: PieceRecord, profiled_pass: ProfiledPass, adviser: ModelAdviser, is_shown: bool
    ) -> Advice | None:
        if profiled_pass not in self.limits:
            return None
        setup = record.setups[profiled_pass]
        self._in_use = self.model
        if self.shelf and setup.context.learning:
            if not (setup.advice and setup.model):
                return None  # the controller was not asked then, as when a camera was sick
            self._in_use = None if setup.model == NO_BUNDLE else self.shelf(setup.model)
        # Ends that are measured again keep their old fingerprints, which then say nothing.
        context = replace(setup.context, calibrations={}) if self.gauges else setup.context
        limits = adviser.controller.limits = with_addition(self.limits, setup.addition) if self.shelf else self.limits
        if not is_shown:
            adviser.take_up_model(setup.issued_s, context)
            return None
        advice = adviser.advise(record.as_slab(profiled_pass), profiled_pass, limits, setup.issued_s, context)
        problems = violations(record, profiled_pass, advice, limits) if advice and advice.settings else []
        return Advice(None, "; ".join(problems)) if problems else advice

    def _measured_again(self, record: PieceRecord) -> Replayed:
        ends, notes = [], []
        for end in record.ends:
            try:
                ends.append(self._from_edges(record, end) if end.camera in self.gauges else end)
            except InputError as error:
                notes.append(f"{end.attribution.stand} {end.end}: {error}")
        lost = (end for end in ends if end.plate and not end.plate.shape and end not in record.ends)
        notes += [f"{end.attribution.stand} outline: {end.plate.reason}" for end in lost if end.plate]
        return Replayed(record, replace(record, ends=tuple(ends)), {}, "; ".join(notes))

    def _from_edges(self, record: PieceRecord, end: EndRecord) -> EndRecord:
        if not (end.frame and end.attribution.shape):
            raise InputError("its edges were not kept")
        thickness_mm, trim_mm = end.attribution.shape.thickness_mm, end.attribution.shape.trim_mm
        gauge = self.gauges[end.camera].with_trim(trim_mm)
        path = (self.data_folder / FRAMES_FOLDER / end.frame).with_suffix(edge_files.SUFFIX)
        measured = edge_files.read_edges(path, gauge.calibration.image_size).measure(gauge, thickness_mm)
        if isinstance(measured, Refusal):
            raise InputError(measured.reason)
        attribution = replace(end.attribution, shape=end_shape(measured, thickness_mm, trim_mm))
        plate = end.plate and _plate_again(path.with_suffix(passage_files.SUFFIX), gauge, record, end, end.plate)
        return replace(end, attribution=attribution, plate=plate)


def _plate_again(path: Path, gauge: Gauge, record: PieceRecord, end: EndRecord, recorded: PlateRecord) -> PlateRecord:
    try:
        passage = passage_files.read_passage(path, gauge.calibration.image_size)
    except InputError as error:
        return PlateRecord(recorded.reason or str(error))
    return measure_plate(passage, gauge, record, record.pass_before(end), recorded.shrinkage_percent)[0]


def _as_known_at(record: PieceRecord, time_s: float) -> PieceRecord:
    # A last pass that is turned by a quarter shows a piece to be cross-rolled, but only once it has come.
    passes = tuple(event for event in record.passes if event.bite_s <= time_s or not event.turned_deg % 180)
    return replace(
        record,
        profiles={name: _profile_known_at(profile, time_s) for name, profile in record.profiles.items()},
        slab=record.slab if any(setup.issued_s <= time_s for setup in record.setups.values()) else None,
        conflict=record.conflict if record.conflict_s <= time_s else "",
        rejected=record.rejected and (record.left_s or 0) <= time_s,
        passes=passes,
        ends=tuple(end for end in record.ends if end.decided_s <= time_s),
    )


def _profile_known_at(profile: ProfileRecord, time_s: float) -> ProfileRecord:
    if profile.setup and profile.setup.issued_s > time_s:
        profile = replace(profile, own=None, setup=None)
    return profile if profile.applied_s <= time_s else replace(profile, applied=None)
