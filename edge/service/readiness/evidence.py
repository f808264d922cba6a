"""What the latest history shows. Every query is bounded, and safe beside a running service."""

import sqlite3
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from platevision.core.errors import InputError
from platevision.core.profiles import PassLimits, ProfiledPass
from platevision.core.records.ends import Calibrations, EndRecord
from platevision.core.records.pieces import PieceRecord
from platevision.edge.advice import registry
from platevision.edge.history import reading
from platevision.edge.history.database import DATABASE_FILE, opened
from platevision.edge.results.columns import read_columns
from platevision.edge.results.saving import Proof, prove
from platevision.edge.results.trends import END_REASONS, USED_ENDS
from platevision.edge.service.config import ServiceConfig
from platevision.models.plan_view.controller import Controller
from platevision.models.plan_view.faults import Fault
from platevision.models.plan_view.model import PlanViewModel

LATEST_PIECES = 200
SEARCHED_PIECES = 5000  # for those that were learned from, which a long run of straight rolling must not hide
LATEST_ENDS = 500
RECENT_DAYS = 30  # older pieces say little of the mill as it is
UNSTORED_PIECES = 3  # a running service's memory may be this far behind its history


@dataclass(frozen=True)
class Evidence:
    """The recent part of a history. The defaults are those of a service that has never run."""

    pieces: list[PieceRecord] = field(default_factory=list)  # oldest first
    ends: list[EndRecord] = field(default_factory=list)
    calibrations: Calibrations = field(default_factory=dict)  # those that the service last started with
    proof: Proof | None = None
    has_bundle: bool = False
    has_memory: bool = True  # what the service has learned is on disk, so that its faults can be seen
    faults: Mapping[ProfiledPass, Fault] = field(default_factory=dict)

    def commonest_refusal(self, camera: str) -> str:
        """Why most of this camera's unused ends were not used, in words; empty if none was refused."""
        codes = Counter(end.attribution.code for end in self.ends if end.camera == camera)
        return next((END_REASONS.get(code, code) for code, _ in codes.most_common() if code not in USED_ENDS), "")


def read_evidence(config: ServiceConfig, limits: PassLimits) -> Evidence:
    """Raises InputError if the history cannot be read."""
    if not (config.data_folder / DATABASE_FILE).exists():
        return Evidence()
    with opened(config.data_folder) as connection:
        first_row, since_at = _searched_from(connection)
        recent = "id >= ? AND +created_at >= ?"
        found = {
            record.id: record
            for condition in (recent, f"gives_feedback AND {recent}")
            for record in reading.find_pieces(
                connection, f"{condition} ORDER BY id DESC LIMIT {LATEST_PIECES}", first_row, since_at
            )
        }
        pieces = [found[row] for row in sorted(found)]
        ends = reading.find_ends(connection, "TRUE ORDER BY id DESC LIMIT ?", LATEST_ENDS)
        proof = prove(read_columns(connection, (since_at, inf)))
        calibrations = reading.calibrations_in_use(connection)
        bundle = registry.active_bundle(connection, config.data_folder)
    taught = [str(record.id) for record in pieces if record.as_piece()][-UNSTORED_PIECES:]
    has_memory, faults = not taught, {}
    with suppress(InputError):  # the service makes a damaged memory anew, and a damaged bundle is a finding of its own
        controller = Controller(limits, config.data_folder)
        controller.resume(PlanViewModel.load(bundle) if bundle else None)
        if not controller.memory().pieces.keys().isdisjoint(taught):
            has_memory, faults = True, controller.faults
    return Evidence(pieces, ends, calibrations, proof, bundle is not None, has_memory, faults)


def _searched_from(connection: sqlite3.Connection) -> tuple[int, float]:
    """The first row and the first time, in seconds since 1970, that count as recent."""
    query = "SELECT min(id), min(created_at) FROM (SELECT id, created_at FROM pieces ORDER BY id DESC LIMIT ?)"
    row, created_at = connection.execute(query, [SEARCHED_PIECES]).fetchone()
    return row or 0, max(created_at or -inf, time.time() - RECENT_DAYS * 86_400)
