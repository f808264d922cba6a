"""Keeps one camera's latest passages until their ends find a piece, and then measures and stores each plate."""

from collections.abc import Callable
from dataclasses import replace

import cv2

from platevision.core.records.ends import EndRecord
from platevision.core.records.pieces import PieceRecord
from platevision.edge.gauge.gauge import Gauge
from platevision.edge.history import passage_files
from platevision.edge.history.housekeeping import KeyFrames
from platevision.edge.scan.passages import Passage
from platevision.edge.tracking.plates import measure_plate

WAITING_PASSAGES = 4  # for a late message. Each takes a few MB


class WholePlates:
    """Adds the whole plate to its trailing end's record. It is slow and writes files: keep it off the event loop."""

    def __init__(
        self, gauge: Gauge, frames: KeyFrames, piece_in: Callable[[int], PieceRecord | None], shrinkage_percent: float
    ) -> None:
        self._gauge, self._frames, self._piece_in, self._shrinkage_percent = gauge, frames, piece_in, shrinkage_percent
        self._passages: dict[int, Passage] = {}  # by the row of the end that came last

    def keep(self, end_id: int, passage: Passage | None) -> None:
        if passage:
            self._passages = dict([*self._passages.items(), (end_id, passage)][-WAITING_PASSAGES:])

    def added_to(self, end: EndRecord, before: EndRecord | None) -> EndRecord:
        """The end with its plate, if it is a piece's. A plate stays for as long as its end's attribution does."""
        if before and before.attribution == end.attribution:
            return end
        passage, whose = self._passages.get(end.id), end.attribution
        piece = self._piece_in(whose.piece) if whose.code == "attributed" and whose.piece else None
        if not (passage and piece):
            return replace(end, plate=None)
        plate, picture = measure_plate(passage, self._gauge, piece, piece.pass_before(end), self._shrinkage_percent)
        if passage.keyframes:  # also if it is refused, since another calibration may cure that
            content = passage_files.pack_passage(passage, self._gauge.calibration.image_size)
            self._frames.save(end.id, content, passage_files.SUFFIX)
        if picture is not None:
            self._frames.save(end.id, cv2.imencode(".jpg", picture)[1].tobytes(), passage_files.PICTURE_SUFFIX)
        return replace(end, plate=plate)
