"""The controller that starts from nothing and learns on the job. The service uses it, and so may any Python program."""

import os
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import astuple, replace
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from platevision.core.contours import DEFAULT_TRIM_MM, require_trim_mm
from platevision.core.errors import InputError
from platevision.core.pieces import Piece
from platevision.core.profiles import SETTING_COLUMNS, Limits, PassLimits, ProfiledPass
from platevision.files.limits import read_limits
from platevision.models.plan_view.answers import PredictedPlate, Recommendation
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.estimator.evidence import EndsEvidence
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.window import Sighted, Window
from platevision.models.plan_view.faults import WATCHED_PIECES, Fault, find_fault
from platevision.models.plan_view.memory import Memory, Note, read_memory, write_memory
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.plausibility import impossibilities, impossible_order
from platevision.models.plan_view.predictions import predict_by_estimator
from platevision.models.plan_view.recommending import Policy
from platevision.models.plan_view.shapes import MAX_CROP_MM, stacked
from platevision.tables.mappings import piece_from

MEMORY_FILE = "learned.npz"
PIECES_AFTER_A_BUNDLE = 32  # at most so many of the latest are added to a bundle's posterior when it is taken up
SAME_PIECE_S = 0.25  # the history's last piece is dated by another clock, to within this
KEPT_NOTES = 500
LEAST_CROP_MM = 0.5  # camera noise alone gives more, and contours in metres give less

# What a later row of a piece need not repeat.
_OPTIONAL = ("mid_thickness_mm", "intermediate", "finished", "simulated", "grade", "temperature_c")
_ORDERED = ("stated_route", "broadsiding_thickness_mm", "trim_mm")  # nor these, even if only its slab had them


class Controller:
    """Advises slabs within the limits, and learns from each rolled piece. Use it from one thread.

    `limits` is the limits file. `folder` keeps what it learns, and need not exist on the first day; with None,
    nothing is kept. Slabs and pieces are mappings with the history table's names, as docs/models.md lists them.
    `trim_mm` is the side trim of those that state none.
    """

    def __init__(
        self, limits: Path | str | PassLimits, folder: Path | str | None, trim_mm: float = DEFAULT_TRIM_MM
    ) -> None:
        is_read = isinstance(limits, Mapping) and isinstance(limits.get("broadsiding"), Limits)
        if not (is_read or isinstance(limits, str | os.PathLike)):
            raise InputError(f"limits must be the path of a limits file, not a {type(limits).__name__}")
        self.limits = limits if isinstance(limits, Mapping) else read_limits(Path(limits))
        self._path, self._trim_mm = None if folder is None else Path(folder) / MEMORY_FILE, require_trim_mm(trim_mm)
        memory = read_memory(self._path) if self._path and self._path.exists() else Memory(self._first_day())
        self.basis, self._notes, self._bundle_pieces = memory.basis, dict(memory.notes), memory.bundle_pieces
        self._model: PlanViewModel | None = None
        self._window = Window(memory.settled, memory.settled_until, Leftover(), memory.pieces)
        self._fault_in = lru_cache(1)(lambda window, _revision: _find_fault(window))

    def advise(self, slab: Mapping[str, Any]) -> dict[str, Any]:
        """The settings to roll, for a slab that carries the mill's own.

        Returns L1_b, L2_b, Dh_b and G_b, with `declined`, `reason`, `exploring` and `saving_percent`. If it declines,
        the settings are the mill's own.
        """
        piece = piece_from(slab)
        piece = replace(piece, time_s=time.time() if piece.time_s is None else piece.time_s)
        self._follow_addition()
        advice, key = self.recommend(self._with_trim(piece)), _key(piece)
        if rolled := self._window.pieces.get(key):  # its id has come round again, so the earlier piece makes room
            self.learn(key, None)
            self.learn(f"{key} at {rolled.first:g}", rolled)
        sent = None if advice.declined else advice.settings
        self._note(key, Note(piece.time_s, own=piece.broadsiding, sent=sent, **_order_of(piece)))
        self.save()
        said = {"declined": advice.declined, "reason": advice.reason, "exploring": advice.exploring}
        settings = dict(zip(SETTING_COLUMNS["broadsiding"], astuple(advice.settings), strict=True))
        return {"piece_id": piece.piece_id, **settings, **said, "saving_percent": 100 * advice.expected_saving_share}

    def observe(self, row: Mapping[str, Any]) -> None:
        """Learn from a piece with the settings that it was rolled with, and the ends that have been measured so far.

        Give pieces in rolling order, and each again once its finished ends are known. It is on disk on return.
        A piece that is not broadsided teaches nothing, and is passed over.
        """
        piece = piece_from(row)
        key, note = _key(piece), self._notes.get(_key(piece), Note())
        if known := self._window.pieces.get(key):
            piece = replace(piece, **{name: getattr(piece, name) or getattr(known.piece, name) for name in _OPTIONAL})
        note = note._replace(**_order_of(piece))
        piece = self._with_trim(replace(piece, addition=self.limits["broadsiding"].addition, **_order_of(note)))
        if piece.route != "broadsided":
            self._note(key, note)
            self.learn(key, None)  # an earlier row may not have said so
            self.save()
            return
        if problem := self._objection_to(piece):
            raise InputError(f"piece {piece.piece_id}: {problem}")
        self._follow_addition()
        taken = [each for sighted in self._window.pieces.values() for each in sighted[1:] if each < inf]
        place = max([0.0, self._window.settled_until, *taken]) + 1
        second = min(note.second, place + 1) if piece.intermediate and piece.finished else inf
        time_s = next(each for each in (piece.time_s, note.time_s, time.time()) if each is not None)
        note = note._replace(time_s=time_s, first=min(note.first, place), second=second)
        self._note(key, note)
        self.learn(
            key,
            Sighted(
                replace(
                    piece,
                    time_s=time_s,
                    own={"broadsiding": note.own} if note.own else {},
                    sent={"broadsiding": note.sent} if note.sent else {},
                ),
                note.first,
                second,
            ),
        )
        self.save()

    def close(self) -> None:
        """Store what has been learned. `advise` and `observe` do so too, so a kill loses nothing."""
        self.save()

    @property
    def fault(self) -> Fault | None:
        """What it has found wrong with its own results, if anything."""
        return self._fault_in(self._window, self._window.revision)

    @property
    def posterior(self) -> Posterior:
        """All that it has learned."""
        return self._window.posterior

    def policy(self, is_learning: bool = True) -> Policy:
        """How far its recommendations may go just now."""
        model, is_fixed = self._advising_model(is_learning)
        limits = [model.limits, self.limits] if model and not model.details.by_service else [self.limits]
        conventions = model.conventions if model and is_fixed else self.posterior.conventions
        return Policy(
            [each["broadsiding"] for each in limits],
            conventions,
            self._window.leftover,
            model.familiarity if model and is_fixed else None,
        )

    def recommend(
        self, slab: Piece, is_learning: bool = True, profiled_pass: ProfiledPass = "broadsiding"
    ) -> Recommendation:
        """Like `advise`, for a Piece. Unless it `is_learning`, it keeps to the bundle's slabs and never explores."""
        if profiled_pass == "sizing":
            own = slab.profiles["sizing"]
            curve = own.curve(slab.slab.span_mm("sizing"), self.limits["sizing"].addition)
            return Recommendation(slab.piece_id, own, True, "no widths have been measured yet", 0.0, 0.0, False, curve)
        (model, _), policy = self._advising_model(is_learning), self.policy(is_learning)
        if model and model.paper and not self.fault:
            return policy.checked([slab], model.paper.propose)[0]
        recent = self.posterior.pieces - self._bundle_pieces if model else None
        return policy.recommend([slab], self.posterior, self.fault.problem if self.fault else "", recent)[0]

    @property
    def latest_place(self) -> float:
        """Where the latest piece stands in the order of views."""
        return max((each.first for each in self._window.pieces.values()), default=self._window.settled_until)

    def learn(self, key: str, sighted: Sighted | None) -> None:
        """Like `observe`, for a Piece, and without storing. None takes the piece back."""
        self._window.put(key, sighted)

    def predict(self, piece: Piece) -> PredictedPlate:
        """The finished ends of a piece that the roughing camera has seen, by the estimator alone."""
        return predict_by_estimator(self.posterior, self._with_trim(piece))

    def use(self, model: PlanViewModel | None, history_until_s: float, calibrations: Collection[str]) -> None:
        """Go on with this bundle, or with none, and with the cameras' calibrations that have these fingerprints.

        If either is new, what has been learned gives way to the bundle's posterior and the latest pieces after its
        history. Pieces that another calibration measured are left out: it may have been replaced for being wrong.
        So is a posterior that the service trained on them. `history_until_s` is on the pieces' clock.

        Likewise if the limits give the addition a new meaning: no piece or bundle of another meaning counts.
        """
        basis, addition = (
            " ".join([model.bundle_id if model else "", *sorted(calibrations)]).strip(),
            self.limits["broadsiding"].addition,
        )
        if basis != self.basis or addition != self.posterior.conventions.addition:
            fitting = model if model and model.conventions.addition == addition else None
            start, until_s = Posterior(conventions=fitting.conventions) if fitting else self._first_day(), -inf
            is_recalibrated = model and model.details.by_service and model.bundle_id in self.basis.split()
            if fitting and not is_recalibrated:
                start, until_s = replace(fitting.posterior, time_s=history_until_s), history_until_s + SAME_PIECE_S
            left_out = max(_places_left_out(self._window, until_s, calibrations), default=-inf)
            self._window = Window(start, left_out, fitting.leftover if fitting else Leftover(), self._window.pieces)
            self.basis, self._bundle_pieces = basis, start.pieces
        self.resume(model)

    def resume(self, model: PlanViewModel | None) -> None:
        """Give it the bundle that its folder's memory started from. Any other is taken up only by `use`."""
        window, self._model = self._window, model if model and model.bundle_id in self.basis.split() else None
        fitting = self._model if self._model and self._model.conventions == window.settled.conventions else None
        if fitting and fitting.leftover is not window.leftover:
            self._window = Window(window.settled, window.settled_until, fitting.leftover, window.pieces)

    def memory(self) -> Memory:
        """All that must be stored. Nothing in it changes afterwards, so another thread may write it."""
        window = self._window
        return Memory(
            window.settled,
            window.settled_until,
            dict(window.pieces),
            dict(self._notes),
            self.basis,
            self._bundle_pieces,
        )

    def save(self, memory: Memory | None = None) -> None:
        """Write its memory, or an earlier one, to its folder: whole or not at all."""
        if self._path:
            write_memory(self._path, memory or self.memory())

    def _advising_model(self, is_learning: bool) -> tuple[PlanViewModel | None, bool]:
        """The bundle that has a say in advice, if any, and whether advice keeps to it."""
        model, is_fixed = self._model, self._model is not None and (not is_learning or self._model.paper is not None)
        if model and model.conventions.addition != self.limits["broadsiding"].addition and not is_fixed:
            model = None  # it has been learning afresh, and the bundle only predicts
        return model, is_fixed

    def _first_day(self) -> Posterior:
        return Posterior(conventions=Conventions(self._trim_mm, self.limits["broadsiding"].addition))

    def _follow_addition(self) -> None:
        """Learn afresh if the folder's memory was made under another meaning of the addition."""
        if self.posterior.conventions.addition != self.limits["broadsiding"].addition:
            self.use(None, -inf, ())

    def _with_trim(self, piece: Piece) -> Piece:
        return replace(piece, trim_mm=self._trim_mm) if piece.trim_mm is None else piece

    def _objection_to(self, piece: Piece) -> str:
        """Why a rolled piece cannot be learned from; empty if it can."""
        if not (seen := [ends for ends in (piece.intermediate, piece.finished) if ends]):
            return "has no whole contours of both ends"
        if piece.intermediate and not piece.mid_thickness_mm:
            return "has intermediate contours, but no Mid_thk"
        for crop_mm in np.ptp(stacked(seen), axis=2).max(axis=1):
            if not LEAST_CROP_MM < crop_mm < MAX_CROP_MM:
                return f"its contours reach {crop_mm:.2g}; give them in mm"
        strange = impossibilities(Batch.of([piece]), self.limits["broadsiding"], is_rolled=bool(piece.intermediate))[0]
        return strange or impossible_order(piece)

    def _note(self, key: str, note: Note) -> None:
        self._notes.pop(key, None)
        self._notes[key] = note
        if len(self._notes) > KEPT_NOTES:
            del self._notes[next(iter(self._notes))]


def _key(piece: Piece) -> str:
    """An id may come round again, mostly with another slab."""
    return f"{piece.piece_id} {piece.slab.thickness_mm:.0f} {piece.slab.width_mm:.0f} {piece.slab.length_mm:.0f}"


def _order_of(source: Piece | Note) -> dict[str, Any]:
    """Those of the fields in _ORDERED that it states."""
    return {name: value for name in _ORDERED if (value := getattr(source, name)) is not None}


def _find_fault(window: Window) -> Fault | None:
    latest = (window.evidence[key][0] for key in window.latest(WATCHED_PIECES))
    return find_fault(window.posterior, [each for each in latest if isinstance(each, EndsEvidence)])


def _places_left_out(window: Window, until_s: float, calibrations: Collection[str]) -> Iterator[float]:
    """The views that must not be added to a posterior whose history ended at `until_s`."""
    latest = window.latest(PIECES_AFTER_A_BUNDLE)
    for key, (piece, first, second) in window.pieces.items():
        if calibrations and not set(piece.calibration.split("+")) <= set(calibrations):
            yield second if piece.intermediate and piece.finished else first
        elif key not in latest or (piece.time_s or 0) <= until_s:
            yield first
