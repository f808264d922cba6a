"""The live state, for displays."""

from dataclasses import dataclass
from typing import Literal

from platevision.core.messages import HealthState, Mode
from platevision.core.profiles import PassLimits
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import Moment
from platevision.edge.capture.messages import CameraStatus
from platevision.edge.status.alarms import Alarm

LearningState = Literal["on", "pinned", "off"]  # a pinned model is learned from, but never replaced by the service


@dataclass(frozen=True)
class Snapshot:
    """The service at one moment. Nothing in it changes afterwards, so another thread may read it."""

    taken: Moment
    mode: Mode
    model: str | None
    learning: LearningState
    health: HealthState
    alarms: tuple[Alarm, ...]  # the gravest first
    cameras: dict[str, CameraStatus]
    pieces: tuple[PieceRecord, ...]  # those that changed last, oldest first
    next_slab: PieceRecord | None  # if none is waiting, the one that was started last
    latest_finished: PieceRecord | None
    limits: PassLimits
