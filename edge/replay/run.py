"""Runs recorded pieces again, under another model or calibration. The history is only read."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import inf
from pathlib import Path

from platevision.core.errors import InputError
from platevision.core.pieces import Piece
from platevision.core.profiles import Limits
from platevision.core.records.ends import EndRecord
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import Advice
from platevision.edge.advice.model_adviser import ModelAdviser
from platevision.edge.control.adviser import Adviser
from platevision.edge.control.setups import violations
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.gauge.readings import Refusal
from platevision.edge.history import edge_files
from platevision.edge.history.housekeeping import FRAMES_FOLDER
from platevision.edge.tracking.measuring import end_shape
from platevision.models.plan_view.model import PlanViewModel


@dataclass(frozen=True)
class Replayed:
    """One piece as it was recorded, and as it comes out now."""

    recorded: PieceRecord
    again: PieceRecord  # with the new ends and forecast
    advice: Advice | None
    note: str  # why an end could not be measured again


_Event = tuple[float, bool, int, Replayed]  # when, whether it is the slab request, the piece's row, the piece


@dataclass(frozen=True)
class Replay:
    """The conditions under which pieces are run again."""

    data_folder: Path
    limits: Limits
    model: PlanViewModel | None
    gauges: Mapping[str, Gauge]  # for the cameras whose ends are to be measured again

    def run(self, records: Iterable[PieceRecord], earlier: Sequence[PieceRecord] = ()) -> Iterator[Replayed]:
        """Replay `records`. Each slab is advised knowing only what the service knew when it was asked.

        Both come oldest first. The `earlier` pieces only give feedback.
        """
        adviser = ModelAdviser(lambda: self.model)
        due: list[_Event] = []
        for position, record in enumerate(chain(earlier, records)):
            yield from self._catch_up(due, adviser, record.created_s)
            replayed = self._measured_again(record, adviser)
            asked_s = setup.issued_s if (setup := record.broadsiding.setup) else record.created_s
            reported_s = {asked_s, record.broadsiding.applied_s, record.left_s or 0, record.conflict_s}
            for time_s in reported_s.union(end.decided_s for end in record.ends) - {0}:
                heapq.heappush(due, (time_s, False, record.id, replayed))
            if position >= len(earlier):
                heapq.heappush(due, (asked_s, True, record.id, replayed))
        yield from self._catch_up(due, adviser, inf)

    def _catch_up(self, due: list[_Event], adviser: Adviser, until_s: float) -> Iterator[Replayed]:
        while due and due[0][0] < until_s:
            time_s, is_request, _, replayed = heapq.heappop(due)
            if is_request:
                yield replace(replayed, advice=self._advice(replayed.again, adviser, time_s))
            else:
                adviser.observe(_as_known_at(replayed.again, time_s))

    def _advice(self, record: PieceRecord, adviser: Adviser, time_s: float) -> Advice | None:
        own, setup = record.broadsiding.own, record.broadsiding.setup
        if not (record.slab and own and setup):
            return None
        # Ends that are measured again all share one calibration.
        in_use = {camera: each for camera, each in setup.context.calibrations.items() if camera not in self.gauges}
        slab = Piece(record.piece_id, record.slab, {"broadsiding": own})
        advice = adviser.advise(slab, self.limits, time_s, replace(setup.context, calibrations=in_use))
        problems = violations(record, advice, self.limits) if advice and advice.settings else []
        return Advice(None, "; ".join(problems)) if problems else advice

    def _measured_again(self, record: PieceRecord, adviser: Adviser) -> Replayed:
        ends, notes = [], []
        for end in record.ends:
            try:
                ends.append(self._from_edges(end) if end.camera in self.gauges else end)
            except InputError as error:
                notes.append(f"{end.attribution.stand} {end.end}: {error}")
        again = replace(record, ends=tuple(ends))
        piece = again.as_piece()
        forecast = adviser.forecast(piece) if piece else None
        return Replayed(record, replace(again, forecast=forecast), None, "; ".join(notes))

    def _from_edges(self, end: EndRecord) -> EndRecord:
        if not (end.frame and end.attribution.shape):
            raise InputError("its edges were not kept")
        gauge, thickness_mm = self.gauges[end.camera], end.attribution.shape.thickness_mm
        path = (self.data_folder / FRAMES_FOLDER / end.frame).with_suffix(edge_files.SUFFIX)
        measured = edge_files.read_edges(path, gauge.calibration.image_size).measure(gauge, thickness_mm)
        if isinstance(measured, Refusal):
            raise InputError(measured.reason)
        return replace(end, attribution=replace(end.attribution, shape=end_shape(measured, thickness_mm)))


def _as_known_at(record: PieceRecord, time_s: float) -> PieceRecord:
    profile = record.broadsiding
    return replace(
        record.with_profile("broadsiding", applied=profile.applied if profile.applied_s <= time_s else None),
        slab=record.slab if profile.setup and profile.setup.issued_s <= time_s else None,
        conflict=record.conflict if record.conflict_s <= time_s else "",
        rejected=record.rejected and (record.left_s or 0) <= time_s,
        ends=tuple(end for end in record.ends if end.decided_s <= time_s),
    )
