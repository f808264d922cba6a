"""The live state, for displays."""

from dataclasses import dataclass

from platevision.core.messages import HealthState, Mode, Stand
from platevision.edge.capture.events import CameraStatus
from platevision.edge.control.records import Moment, PieceRecord
from platevision.edge.service.alarms import Alarm


@dataclass(frozen=True)
class Snapshot:
    """Nothing in it changes afterwards, so another thread may read it."""

    taken: Moment
    mode: Mode
    model: str | None
    health: HealthState
    alarms: tuple[Alarm, ...]  # the gravest first
    cameras: dict[Stand, CameraStatus]
    pieces: tuple[PieceRecord, ...]  # those that changed last, oldest first
