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
from platevision.core.profiles import PROFILED_PASSES, ProfiledPass, ThicknessProfile
from platevision.files.atomic import write_file
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.storage import packed, posterior_arrays, posterior_from, unpacked
from platevision.models.plan_view.estimator.window import Sighted
from platevision.models.plan_view.shapes import stacked, stacked_widths

FORMAT_VERSION = 2  # the first that had this file

Profiles = Mapping[ProfiledPass, ThicknessProfile]
_NO_PROFILES: Profiles = {}


class Note(NamedTuple):
    """What `advise` and `observe` remember of a piece between their calls."""

    time_s: float | None = None
    first: float = inf  # the places of its views, once it has been observed
    second: float = inf
    own: Profiles = _NO_PROFILES
    sent: Profiles = _NO_PROFILES
    stated_route: Route | None = None  # these three are as in a Piece
    broadsiding_thickness_mm: float | None = None
    trim_mm: float | None = None


class Settled(NamedTuple):
    """What one pass has learned for good."""

    posterior: Posterior
    until: float = -inf  # the place of its last view
    bundle_pieces: int = 0  # how many of its pieces came with the bundle that it started from


@dataclass(frozen=True)
class Memory:
    """A Controller's state. The defaults are those of the first day."""

    settled: Mapping[ProfiledPass, Settled] = field(default_factory=dict)  # a pass that has none starts afresh
    pieces: dict[str, Sighted] = field(default_factory=dict)
    notes: Mapping[str, Note] = field(default_factory=dict)
    basis: str = ""  # the bundle that it started from, and the calibrations since


def write_memory(path: Path, memory: Memory) -> None:
    """Write the file, whole or not at all."""
    pieces = [each.piece for each in memory.pieces.values()]
    state = {
        "settled": {name: each[1:] for name, each in memory.settled.items()},
        "basis": memory.basis,
        "pieces": {key: _described(each) for key, each in memory.pieces.items()},
        "notes": {key: [*note[:3], *map(_listed, note[3:5]), *note[5:]] for key, note in memory.notes.items()},
    }
    arrays = {
        "format_version": np.array(FORMAT_VERSION),
        "state": np.array(json.dumps(state).encode()),
        "intermediate_mm": stacked(piece.intermediate for piece in pieces),
        "finished_mm": stacked(piece.finished for piece in pieces),
        "widths_mm": np.array([stacked_widths([piece.mid_widths_mm, piece.widths_mm]) for piece in pieces]),
    }
    for name, settled in memory.settled.items():
        arrays |= {f"{name}_{key}": each for key, each in posterior_arrays(settled.posterior).items()}
    with errors_at(path, OSError):
        write_file(path, packed(arrays))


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
            measured = (arrays[name] for name in ("intermediate_mm", "finished_mm", "widths_mm"))
            rows = zip(state["pieces"].items(), *measured, strict=True)
            pieces = {key: _sighted(described, *seen_mm) for (key, described), *seen_mm in rows}
            notes = {key: _note(*note) for key, note in state["notes"].items()}
            settled = {name: Settled(_posterior(arrays, name), *facts) for name, facts in state["settled"].items()}
            return Memory(settled, pieces, notes, state["basis"])
    raise newer_format(path, version, FORMAT_VERSION)


def _described(sighted: Sighted) -> dict[str, Any]:
    piece = sighted.piece
    return {
        "piece_id": piece.piece_id,
        "places": sighted[1:],
        "slab": list(vars(piece.slab).values()),
        "profiles": [_listed(each) for each in (piece.profiles, piece.own, piece.sent)],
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


def _sighted(described: dict[str, Any], intermediate_mm: Array, finished_mm: Array, widths_mm: Array) -> Sighted:
    rolled, own, sent = map(_profiles, described["profiles"])
    roughed_mm, final_mm = (None if np.isnan(each).any() else each for each in widths_mm)
    intermediate, finished = (None if np.isnan(each).any() else Ends(*each) for each in (intermediate_mm, finished_mm))
    piece = Piece(
        described["piece_id"],
        Slab(*described["slab"]),
        rolled,
        mid_thickness_mm=described["mid_thickness_mm"],
        intermediate=intermediate,
        finished=finished,
        simulated=described["simulated"],
        time_s=described["time_s"],
        calibration=described["calibration"],
        grade=described["grade"],
        temperature_c=described["temperature_c"],
        own=own,
        sent=sent,
        stated_route=described["route"],
        broadsiding_thickness_mm=described["broadsiding_thickness_mm"],
        trim_mm=described["trim_mm"],
        addition=described["addition"],
        mid_widths_mm=roughed_mm,
        widths_mm=final_mm,
    )
    return Sighted(piece, *described["places"])


def _note(time_s: float | None, first: float, second: float, own: Any, sent: Any, *order: Any) -> Note:
    return Note(time_s, first, second, _profiles(own), _profiles(sent), *order)


def _posterior(arrays: Mapping[str, Array], profiled_pass: str) -> Posterior:
    prefix = f"{profiled_pass}_"
    return posterior_from({key.removeprefix(prefix): each for key, each in arrays.items() if key.startswith(prefix)})


def _listed(profiles: Profiles) -> dict[str, list[float]]:
    return {name: profile.as_array().tolist() for name, profile in profiles.items()}


def _profiles(listed: dict[str, list[float]]) -> Profiles:
    return {name: ThicknessProfile(*listed[name]) for name in PROFILED_PASSES if name in listed}
