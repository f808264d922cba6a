"""What the Live page shows, from a snapshot of the service."""

from dataclasses import replace
from typing import Any

from platevision.core.profiles import PROFILED_PASSES, ProfiledPass
from platevision.core.records.pieces import PieceRecord
from platevision.edge.capture.messages import CameraStatus
from platevision.edge.control.setups import setup_message
from platevision.edge.dashboard.pieces import LISTED_COLUMNS, describe_settings, stage
from platevision.edge.dashboard.shadow import as_shown
from platevision.edge.history.summaries import summarise
from platevision.edge.status.snapshot import Snapshot

LISTED_PIECES = 12
CAMERA_FIELDS = ("state", "problem", "frames", "dropped_frames", "refused_frames", "restarts", "plate_in_view")


class LiveView:
    """Turns snapshots into the answer to `/api/live`."""

    def __init__(self) -> None:
        self._rows: dict[tuple[object, ...], dict[str, Any]] = {}  # worked out once, however many people watch

    def describe(self, snapshot: Snapshot) -> dict[str, Any]:
        shown, finished = snapshot.next_slab, snapshot.latest_finished
        # By latest news, or slabs announced far ahead would crowd out the pieces being rolled.
        moving = {record.id: record for record in (shown, *reversed(snapshot.pieces)) if record}
        latest = (as_shown(record, snapshot) for record in list(moving.values())[:LISTED_PIECES])
        newest = sorted(latest, key=lambda record: -record.id)
        listed = {(record.id, record.touched_s, *_outcomes(record)): record for record in newest}
        self._rows = {key: self._rows.get(key) or _row(record) for key, record in listed.items()}
        return {
            "taken_at": snapshot.taken.wall_s,
            "mode": snapshot.mode,
            "model": snapshot.model,
            "learning": snapshot.learning,
            "health": snapshot.health,
            "alarms": snapshot.alarms,
            "simulated": any(record.simulated for record in newest),
            "cameras": {name: _camera(status) for name, status in snapshot.cameras.items()},
            "settings": _settings(shown, "broadsiding", snapshot),
            "has_sizing": "sizing" in snapshot.limits,
            "sizing": _settings(shown, "sizing", snapshot),
            "pieces": list(self._rows.values()),
            "latest_finished": finished.id if finished else None,
        }


def _outcomes(record: PieceRecord) -> list[str | None]:
    return [record.profile(name).outcome for name in PROFILED_PASSES]


def _row(record: PieceRecord) -> dict[str, Any]:
    summary = summarise(replace(record, slab_at_draw=None))  # with the sizes that were really ordered
    off_width = any(end.attribution.off_width for end in record.ends)
    return {name: summary[name] for name in LISTED_COLUMNS} | {"stage": stage(record), "off_width": off_width}


def _camera(status: CameraStatus) -> dict[str, Any]:
    mounting = status.mounting.state if status.mounting else None
    return {name: getattr(status, name) for name in CAMERA_FIELDS} | {"mounting": mounting}


def _settings(record: PieceRecord | None, profiled_pass: ProfiledPass, snapshot: Snapshot) -> dict[str, Any] | None:
    if not record or profiled_pass not in snapshot.limits:
        return None
    message = setup_message(record, profiled_pass, snapshot.taken) if profiled_pass in record.setups else None
    is_rolled = record.is_past(profiled_pass)
    validity = {"valid": bool(message and message.valid), "valid_for_s": message.valid_for_s if message else 0.0}
    piece = {"id": record.id, "piece_id": record.piece_id, "stage": stage(record)}
    settings = describe_settings(as_shown(record, snapshot), profiled_pass)
    return piece | {"waiting": not is_rolled, "rolled": is_rolled} | validity | settings
