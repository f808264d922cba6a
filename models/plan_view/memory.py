"""The file in which a Controller keeps what it has learned. The keys here are its schema."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import errors_at, newer_format, refused_as
from platevision.core.pieces import Ends, Piece, Route, Slab
from platevision.core.profiles import ThicknessProfile
from platevision.files.atomic import write_file
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.storage import packed, posterior_arrays, posterior_from, unpacked
from platevision.models.plan_view.estimator.window import Sighted
from platevision.models.plan_view.shapes import stacked

FORMAT_VERSION = 2  # the first that had this file


class Note(NamedTuple):
    """What `advise` and `observe` remember of a piece between their calls."""

    time_s: float | None = None
    first: float = inf  # the places of its views, once it has been observed
    second: float = inf
    own: ThicknessProfile | None = None
    sent: ThicknessProfile | None = None
    stated_route: Route | None = None  # these three are as in a Piece
    broadsiding_thickness_mm: float | None = None
    trim_mm: float | None = None


@dataclass(frozen=True)
class Memory:
    """A Controller's state. The defaults are those of the first day."""

    settled: Posterior = field(default_factory=Posterior)
    settled_until: float = -inf
    pieces: dict[str, Sighted] = field(default_factory=dict)
    notes: Mapping[str, Note] = field(default_factory=dict)
    basis: str = ""  # the bundle that it started from, and the calibrations since
    bundle_pieces: int = 0  # how many pieces that bundle had learned from


def write_memory(path: Path, memory: Memory) -> None:
    """Write the file, whole or not at all."""
    pieces = [each.piece for each in memory.pieces.values()]
    state = {
        "settled_until": memory.settled_until,
        "basis": memory.basis,
        "bundle_pieces": memory.bundle_pieces,
        "pieces": {key: _described(each) for key, each in memory.pieces.items()},
        "notes": {key: [*note[:3], *map(_listed, note[3:5]), *note[5:]] for key, note in memory.notes.items()},
    }
    arrays = {
        "format_version": np.array(FORMAT_VERSION),
        "state": np.array(json.dumps(state).encode()),
        "intermediate_mm": stacked(piece.intermediate for piece in pieces),
        "finished_mm": stacked(piece.finished for piece in pieces),
    }
    with errors_at(path, OSError):
        write_file(path, packed(arrays | posterior_arrays(memory.settled)))


def read_memory(path: Path) -> Memory:
    """Raises an InputError that names the file if it is damaged or of a later version."""
    damaged = f"{path}: is damaged; restore it, or delete it to learn afresh"
    with errors_at(path, OSError):
        content = path.read_bytes()
    # For one wrong byte, zipfile and NumPy may raise anything from a TokenError to a NotImplementedError.
    with refused_as(damaged, Exception):
        arrays = unpacked(content)
        if (version := int(arrays["format_version"])) == FORMAT_VERSION:
            state = json.loads(arrays["state"].item())
            rows = zip(state["pieces"].items(), arrays["intermediate_mm"], arrays["finished_mm"], strict=True)
            pieces = {key: _sighted(described, *ends_mm) for (key, described), *ends_mm in rows}
            notes = {key: _note(*note) for key, note in state["notes"].items()}
            return Memory(
                posterior_from(arrays), state["settled_until"], pieces, notes, state["basis"], state["bundle_pieces"]
            )
    raise newer_format(path, version, FORMAT_VERSION)


def _described(sighted: Sighted) -> dict[str, Any]:
    piece = sighted.piece
    return {
        "piece_id": piece.piece_id,
        "places": sighted[1:],
        "slab": list(vars(piece.slab).values()),
        "profiles": [
            _listed(each) for each in (piece.broadsiding, piece.own.get("broadsiding"), piece.sent.get("broadsiding"))
        ],
        "mid_thickness_mm": piece.mid_thickness_mm,
        "simulated": piece.simulated,
        "time_s": piece.time_s,
        "calibration": piece.calibration,
        "grade": piece.grade,
        "temperature_c": piece.temperature_c,
        "route": piece.stated_route,
        "broadsiding_thickness_mm": piece.broadsiding_thickness_mm,
        "trim_mm": piece.trim_mm,
        "addition": piece.addition,
    }


def _sighted(described: dict[str, Any], intermediate_mm: Array, finished_mm: Array) -> Sighted:
    rolled, own, sent = described["profiles"]
    intermediate, finished = (None if np.isnan(each).any() else Ends(*each) for each in (intermediate_mm, finished_mm))
    piece = Piece(
        described["piece_id"],
        Slab(*described["slab"]),
        {"broadsiding": ThicknessProfile(*rolled)},
        mid_thickness_mm=described["mid_thickness_mm"],
        intermediate=intermediate,
        finished=finished,
        simulated=described["simulated"],
        time_s=described["time_s"],
        calibration=described["calibration"],
        grade=described["grade"],
        temperature_c=described["temperature_c"],
        own={"broadsiding": ThicknessProfile(*own)} if own else {},
        sent={"broadsiding": ThicknessProfile(*sent)} if sent else {},
        stated_route=described["route"],
        broadsiding_thickness_mm=described["broadsiding_thickness_mm"],
        trim_mm=described["trim_mm"],
        addition=described["addition"],
    )
    return Sighted(piece, *described["places"])


def _note(time_s: float | None, first: float, second: float, own: Any, sent: Any, *order: Any) -> Note:
    return Note(time_s, first, second, _profile(own), _profile(sent), *order)


def _listed(profile: ThicknessProfile | None) -> list[float] | None:
    return profile.as_array().tolist() if profile else None


def _profile(settings: list[float] | None) -> ThicknessProfile | None:
    return ThicknessProfile(*settings) if settings else None
