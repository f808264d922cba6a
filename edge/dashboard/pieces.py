"""Finding pieces in the history, and describing one."""

import re
import sqlite3
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from platevision.core.contours import END_NAMES, EndName, symmetric, symmetry_ratio
from platevision.core.cuts import FIT_WORDS
from platevision.core.messages import STANDS, Stand
from platevision.core.pieces import UNADVISED_ROUTES
from platevision.core.profiles import ProfiledPass, ThicknessProfile
from platevision.core.records.ends import EndRecord
from platevision.core.records.pieces import PieceRecord
from platevision.edge.dashboard.shadow import as_shown
from platevision.edge.history.housekeeping import FRAME_NAME, FRAMES_FOLDER
from platevision.edge.history.reading import Period, find_ends, find_pieces
from platevision.edge.history.summaries import summarise
from platevision.edge.status.snapshot import Snapshot

FOUND_PIECES = 50
LISTED_COLUMNS = (
    *("id", "piece_id", "created_at", "plate_thickness_mm", "plate_width_mm", "plate_length_mm", "setup_code"),
    *("outcome", "followed", "predicted_area_mm2", "area_mm2", "crop_kg", "prediction_error_mm"),
    *("sizing_outcome", "sizing_followed", "side_kg"),
)


def search(connection: sqlite3.Connection, text: str, period: Period) -> dict[str, Any]:
    """List the period's pieces, newest first, or those whose id holds `text` in either case.

    Ids that end in it come first, the lowest leading, so that 117 finds S00117. The others follow, highest first.
    """
    if not text:
        rows = _listed(connection, "created_at >= ? AND created_at < ? ORDER BY created_at DESC", *period)
    else:
        # The + makes SQLite go through the index of ids, which holds them in order.
        matching = r"+created_at >= ?1 AND +created_at < ?2 AND piece_id LIKE ?3 ESCAPE '\'"
        ending = "%" + re.sub(r"[%_\\]", r"\\\g<0>", text)
        rows = _listed(connection, f"{matching} ORDER BY piece_id, id", *period, ending)
        holding = _listed(connection, f"{matching} ORDER BY piece_id DESC, id DESC", *period, f"{ending}%")
        rows += [row for row in holding if row not in rows]
    return _first_of(rows)


def named(connection: sqlite3.Connection, piece_id: str) -> dict[str, Any]:
    """List the pieces that have just this id, newest first. Failing that, those that have it in capitals."""
    spellings = (_listed(connection, "piece_id = ? ORDER BY id DESC", each) for each in (piece_id, piece_id.upper()))
    return _first_of(next(filter(None, spellings), []))


def _first_of(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {"pieces": rows[:FOUND_PIECES], "more": len(rows) > FOUND_PIECES}


def _listed(connection: sqlite3.Connection, condition: str, *values: str | float) -> list[dict[str, Any]]:
    query = f"SELECT {', '.join(LISTED_COLUMNS)} FROM pieces WHERE {condition} LIMIT {FOUND_PIECES + 1}"
    return [dict(zip(LISTED_COLUMNS, row, strict=True)) for row in connection.execute(query, values)]


def describe_piece(connection: sqlite3.Connection, row: int, snapshot: Snapshot | None = None) -> dict[str, Any] | None:
    """All that the Piece page shows of the piece in this row. docs/dashboard.md lists the keys."""
    if not (record := next(find_pieces(connection, "id = ?", row), None)):
        return None
    record = as_shown(record, snapshot) if snapshot else record
    attributed = {end.id for end in record.ends}
    refused = [end for end in find_ends(connection, "piece = ?", row) if end.id not in attributed]
    return {
        **summarise(replace(record, slab_at_draw=None)),
        "stage": stage(record),
        "slab": record.slab,
        "doubt": record.conflict,
        "order": record.order,
        "route": record.route if record.slab else record.order.route,
        "trim_mm": record.trim_mm,
        "turned_deg": record.turned_deg,
        "finished_at": max((end.seen_at for end in record.final_ends("finishing")), default=None),
        "settings": describe_settings(record, "broadsiding"),
        "sizing": describe_settings(record, "sizing") if "sizing" in record.profiles else None,
        "widths": _widths(record),
        "forecast_model": record.forecast.model if record.forecast else None,
        "unfamiliar": record.forecast.unfamiliar if record.forecast else "",
        "ends": {end: _contours(record, end) for end in END_NAMES},
        "plates": {stand: _whole_plate(record, stand) for stand in STANDS},
        "sightings": [_sighting(end) for end in sorted([*record.ends, *refused], key=lambda end: end.id)],
    }


def key_frame(connection: sqlite3.Connection, end_id: int, data_folder: Path, suffix: str) -> tuple[bytes, str] | None:
    """An end's key frame and its media type, or None if it is not kept. A `suffix` names another picture beside it."""
    names = [end.frame for end in find_ends(connection, "id = ?", end_id) if end.frame]
    if not names or not FRAME_NAME.fullmatch(names[0]):
        return None
    path = data_folder / FRAMES_FOLDER / names[0]
    try:
        content = (path := path.with_suffix(suffix or path.suffix)).read_bytes()
    except FileNotFoundError:
        return None
    return content, "image/png" if path.suffix == ".png" else "image/jpeg"


def stage(record: PieceRecord) -> str:
    """How far the piece has come, in one word."""
    if record.rejected:
        return "rejected"
    if record.last_pass("finishing"):
        return "finished"
    if record.left_s is not None:
        return "left"
    if any(event.stand == "finishing" for event in record.passes):
        return "finishing"
    if record.last_pass("roughing"):
        return "roughed"
    return "roughing" if record.passes or any(each.applied for each in record.profiles.values()) else "announced"


def describe_settings(record: PieceRecord, profiled_pass: ProfiledPass) -> dict[str, Any]:
    """One pass's set and profiles. The mill was given `proposed` only if `code` is `recommended`."""
    profile = record.profile(profiled_pass)
    setup, advice = profile.setup, profile.advice
    # A piece may have been sent advice before its turns showed another route.
    unadvised = "" if profile.sent else UNADVISED_ROUTES.get(record.route, "")

    def with_curve(settings: ThicknessProfile) -> dict[str, Any]:
        if not setup or unadvised:
            return asdict(settings) | {"curve": []}
        span_mm = record.premises(profiled_pass).slab.span_mm(profiled_pass)
        return asdict(settings) | {"curve": settings.curve(span_mm, setup.addition)}

    sets = {"own": profile.own, "proposed": profile.proposed, "applied": profile.applied}
    told = ("sequence", "code", "reason", "mode", "model", "acknowledged", "ended", "addition")
    return {
        "profiled_pass": profiled_pass,
        **{name: getattr(setup, name, None) for name in told},
        **{name: with_curve(settings) if settings else None for name, settings in sets.items()},
        "outcome": profile.outcome,
        "followed": profile.followed,
        "advice_reason": advice.reason if advice else None,
        "unadvised": unadvised,
        "exploring": bool(advice and advice.exploring),
        "expected_saving_mm2": advice.expected_saving_mm2 if advice and advice.settings else None,
    }


def _widths(record: PieceRecord) -> dict[str, Any]:
    """The widths from the tail to the head as the piece lay after roughing, even if it was then turned half round."""
    intermediate, finished = (
        plate.shape.widths_mm if plate and plate.shape else None for plate in map(record.plate, STANDS)
    )
    return {
        "intermediate_mm": None if record.turned_deg in (90, 270) else intermediate,
        "predicted": record.forecast.widths if record.forecast and record.route == "broadsided" else None,
        "finished_mm": finished[::-1] if finished and record.turned_deg == 180 else finished,
    }


def _measured(record: PieceRecord, stand: Stand, end: EndName) -> dict[str, Any] | None:
    """An end after a stand's last pass, with the width that Level 2 gave for that pass."""
    for each in reversed(record.final_ends(stand)):
        if each.end == end and each.attribution.shape:
            width = {"off_width": each.attribution.off_width, "expected_width_mm": record.pass_before(each).width_mm}
            return vars(each.attribution.shape) | width
    return None


def _contours(record: PieceRecord, end: EndName) -> dict[str, Any]:
    """One end's steel, lying as it did after roughing, even if the piece was then turned half round."""
    turned = record.turned_deg == 180
    if finished := _measured(record, "finishing", END_NAMES[END_NAMES.index(end) ^ turned]):
        contour_mm = finished["contour_mm"][:: -1 if turned else 1]
        symmetric_mm = symmetric(np.array(contour_mm)).round(2).tolist()
        finished |= {"contour_mm": contour_mm, "symmetric_mm": symmetric_mm}
        if turned:  # its +y and -y sides have changed places
            finished["symmetry_ratio"] = float(symmetry_ratio(np.array(contour_mm)))
    predicted = getattr(record.forecast, end, None) if record.route == "broadsided" else None
    return {"intermediate": _measured(record, "roughing", end), "predicted": predicted, "finished": finished}


def _whole_plate(record: PieceRecord, stand: Stand) -> dict[str, Any] | None:
    """The whole outline and its figures, as the piece lay on the table after that stand's last pass."""
    if not (end := next((end for end in record.final_ends(stand) if end.plate), None)) or not (plate := end.plate):
        return None
    shape, cuts = plate.shape, plate.cuts
    ordered_mm = cuts.ordered_plates_mm(plate.shrinkage_percent).round() if cuts else np.zeros(0)
    return {
        "reason": plate.reason,
        "hot": shape and shape.figures(),
        "cold": shape and shape.cooled(plate.shrinkage_percent).figures(),
        "expected_width_mm": record.pass_before(end).width_mm,
        "outline_mm": plate.outline_mm,
        "cuts": cuts,
        "verdict": FIT_WORDS[cuts.fit] if cuts else "",
        "ordered_mm": np.stack([ordered_mm.real, ordered_mm.imag], axis=-1).tolist(),
        "picture": f"/api/plates/{end.id}" if shape else None,
    }


def _sighting(end: EndRecord) -> dict[str, Any]:
    seen = {name: getattr(end, name) for name in ("id", "camera", "end", "seen_at", "frame_count", "calibration")}
    frame = f"/api/frames/{end.id}" if end.frame else None
    return seen | {name: getattr(end.attribution, name) for name in ("stand", "code", "reason")} | {"frame": frame}
