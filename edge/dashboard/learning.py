"""What the Learning page shows: how sure the controller is, what it is trying, and the saving over time."""

import sqlite3
from dataclasses import dataclass, replace
from typing import Any

from platevision.core.profiles import ProfiledPass
from platevision.core.records.pieces import PieceRecord
from platevision.edge.advice.model_adviser import Knowledge
from platevision.edge.history.reading import find_pieces
from platevision.edge.results.columns import Columns
from platevision.edge.results.families import Family, families, family_name
from platevision.edge.results.progress import Stretch, expected_savings, measured_savings
from platevision.edge.status.snapshot import LearningState, Snapshot

RECENT_PIECES = 200
LISTED_TRIALS = 8


@dataclass(frozen=True)
class Learning:
    """The answer to `/api/learning`, of broadsiding. The savings are of a period, and all else of the latest pieces."""

    learning: LearningState
    fault: str
    learned_pieces: int  # a bundle's history included
    recent_pieces: int
    families: list[Family]
    sent_sets: int
    exploring_sets: int  # of those that were sent
    trials: list[dict[str, Any]]
    measured: list[Stretch]
    expected: list[tuple[float, float]]
    sizing: "Learning | None" = None  # the same for that pass, if the limits cover it


def describe_learning(
    connection: sqlite3.Connection, pieces: Columns, snapshot: Snapshot, knowledge: Knowledge
) -> Learning:
    """`pieces` are those of the period."""
    recent = list(find_pieces(connection, "TRUE ORDER BY id DESC LIMIT ?", RECENT_PIECES))
    passes = {name: _of_pass(name, recent, pieces, snapshot, knowledge) for name in knowledge.grounds}
    return replace(passes["broadsiding"], sizing=passes.get("sizing"))


def _of_pass(
    profiled_pass: ProfiledPass, recent: list[PieceRecord], pieces: Columns, snapshot: Snapshot, knowledge: Knowledge
) -> Learning:
    sent = [record for record in recent if record.profile(profiled_pass).outcome == "recommended"]
    exploring = [record for record in sent if (advice := record.profile(profiled_pass).advice) and advice.exploring]
    return Learning(
        learning=snapshot.learning,
        fault=knowledge.grounds[profiled_pass].objection,
        learned_pieces=knowledge.grounds[profiled_pass].posterior.pieces,
        recent_pieces=len(recent),
        families=families(recent, profiled_pass, knowledge, snapshot.taken.steady_s),
        sent_sets=len(sent),
        exploring_sets=len(exploring),
        trials=[_trial(record, profiled_pass) for record in exploring[:LISTED_TRIALS]],
        measured=measured_savings(pieces, profiled_pass),
        expected=expected_savings(pieces, profiled_pass),
    )


def _trial(record: PieceRecord, profiled_pass: ProfiledPass) -> dict[str, Any]:
    profile = record.profile(profiled_pass)
    piece = {name: getattr(record, name) for name in ("id", "piece_id", "created_at")}
    settings = {name: getattr(profile, name) for name in ("own", "proposed", "outcome", "followed")}
    return piece | settings | {"family": family_name(record)}
