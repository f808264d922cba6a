"""The controller that starts from nothing and learns on the job. The service uses it, and so may any Python program."""

import os
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from platevision.core.contours import DEFAULT_TRIM_MM, require_trim_mm
from platevision.core.errors import InputError
from platevision.core.pieces import Piece
from platevision.core.profiles import PROFILED_PASSES, AdditionMeaning, Limits, PassLimits, ProfiledPass
from platevision.files.limits import read_limits
from platevision.models.plan_view.answers import PredictedPlate, PredictedWidths, Recommendation
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.estimator.evidence import ShapeEvidence
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import Posterior
from platevision.models.plan_view.estimator.window import Sighted, Window
from platevision.models.plan_view.faults import WATCHED_PIECES, Fault, find_fault
from platevision.models.plan_view.memory import Memory, Note, Settled, read_memory, write_memory
from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.plausibility import (
    impossibilities,
    impossible_order,
    impossible_profile,
    impossible_widths,
    with_usable_sides,
)
from platevision.models.plan_view.predictions import predict_by_estimator, predicted_widths
from platevision.models.plan_view.recommending import Grounds, Policy, limits_of, recommend_pass, recommend_passes
from platevision.models.plan_view.shapes import MAX_CROP_MM, stacked
from platevision.models.plan_view.tables import advice_columns, in_columns
from platevision.tables.mappings import piece_from

MEMORY_FILE = "learned.npz"
PIECES_AFTER_A_BUNDLE = 32  # at most so many of the latest are added to a bundle's posterior when it is taken up
SAME_PIECE_S = 0.25  # the history's last piece is dated by another clock, to within this
KEPT_NOTES = 500
LEAST_CROP_MM = 0.5  # camera noise alone gives more, and contours in metres give less

# What a later row of a piece need not repeat.
_OPTIONAL = ("mid_thickness_mm", "intermediate", "finished", "simulated", "grade", "temperature_c")
_WIDTHS = ("mid_widths_mm", "widths_mm")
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
        memory = read_memory(self._path) if self._path and self._path.exists() else Memory()
        settled = {name: memory.settled.get(name) or Settled(self._first_day(name)) for name in PROFILED_PASSES}
        self.basis, self._notes = memory.basis, dict(memory.notes)
        self._bundle_pieces = {name: each.bundle_pieces for name, each in settled.items()}
        self._model: PlanViewModel | None = None
        self._windows = {name: Window(*each[:2], Leftover(), memory.pieces) for name, each in settled.items()}
        self._fault_in = lru_cache(len(PROFILED_PASSES))(lambda window, _revision: _find_fault(window))

    def advise(self, slab: Mapping[str, Any]) -> dict[str, Any]:
        """The settings to roll, for a slab that carries the mill's own.

        Returns L1_b, L2_b, Dh_b and G_b, with `declined`, `reason`, `exploring` and `saving_percent`. If it declines,
        the settings are the mill's own. With sizing limits it adds L1_s to G_s, and those four names after `sizing_`.
        """
        piece = piece_from(slab, "sizing" in self.limits)
        piece = replace(piece, time_s=time.time() if piece.time_s is None else piece.time_s)
        self._follow_addition()
        (answers,), key = recommend_passes([self._with_trim(piece)], self.grounds(is_learning=True)), _key(piece)
        if rolled := self._pieces().get(key):  # its id has come round again, so the earlier piece makes room
            self.learn(key, None)
            self.learn(f"{key} at {rolled.first:g}", rolled)
        sent = {name: each.settings for name, each in answers.items() if not each.declined}
        self._note(key, Note(piece.time_s, own=piece.profiles, sent=sent, **_order_of(piece)))
        self.save()
        said = (advice_columns(name, answers.get(name)) for name in in_columns(self.limits))
        return {"piece_id": piece.piece_id} | {name: value for each in said for name, value in each.items()}

    def observe(self, row: Mapping[str, Any]) -> None:
        """Learn from a piece with the settings that it was rolled with, and the ends and widths measured so far.

        Give pieces in rolling order, and each again once its finished shape is known. It is on disk on return.
        A piece that is not broadsided teaches nothing, and is passed over.
        """
        piece = piece_from(row, "sizing" in self.limits)
        key, note = _key(piece), self._notes.get(_key(piece), Note())
        if known := self._pieces().get(key):
            piece = _completed(piece, known.piece)
        note = note._replace(**_order_of(piece))
        piece = self._with_trim(replace(piece, addition=self._addition, **_order_of(note)))
        if piece.route != "broadsided":
            self._note(key, note)
            self.learn(key, None)  # an earlier row may not have said so
            self.save()
            return
        if problem := self._objection_to(piece):
            raise InputError(f"piece {piece.piece_id}: {problem}")
        self._follow_addition()
        taken = [each for sighted in self._pieces().values() for each in sighted[1:] if each < inf]
        place = max([0.0, *(window.settled_until for window in self._windows.values()), *taken]) + 1
        second = min(note.second, place + 1) if any(all(piece.views(name)) for name in PROFILED_PASSES) else inf
        time_s = next(each for each in (piece.time_s, note.time_s, time.time()) if each is not None)
        note = note._replace(time_s=time_s, first=min(note.first, place), second=second)
        self._note(key, note)
        self.learn(key, Sighted(replace(piece, time_s=time_s, own=note.own, sent=note.sent), note.first, second))
        self.save()

    def close(self) -> None:
        """Store what has been learned. `advise` and `observe` do so too, so a kill loses nothing."""
        self.save()

    @property
    def faults(self) -> dict[ProfiledPass, Fault]:
        """What it has found wrong with its own results, for each pass that has a fault."""
        found = {name: self._fault_in(self._windows[name], self._windows[name].revision) for name in self.limits}
        return {name: fault for name, fault in found.items() if fault}

    @property
    def fault(self) -> Fault | None:
        """That of the broadsiding pass, if any."""
        return self.faults.get("broadsiding")

    @property
    def posteriors(self) -> dict[ProfiledPass, Posterior]:
        """All that it has learned, of the sides and of the ends."""
        return {name: window.posterior for name, window in self._windows.items()}

    @property
    def posterior(self) -> Posterior:
        """That of the ends."""
        return self.posteriors["broadsiding"]

    def policy(self, is_learning: bool = True, profiled_pass: ProfiledPass = "broadsiding") -> Policy:
        """How far its recommendations for that pass may go just now. The limits must cover the pass."""
        (model, is_fixed), window = self._advising_model(is_learning), self._windows[profiled_pass]
        limits = [model.limits, self.limits] if model and not model.details.by_service else [self.limits]
        if model and is_fixed:
            return replace(model.policy(profiled_pass, limits), leftover=window.leftover)
        return Policy(limits_of(profiled_pass, limits), window.posterior.conventions, window.leftover)

    def grounds(self, is_learning: bool) -> dict[ProfiledPass, Grounds]:
        """All that its advice rests on just now, for each pass that the limits cover."""
        (model, _), faults, grounds = self._advising_model(is_learning), self.faults, {}
        for name in self.limits:
            posterior, objection = self._windows[name].posterior, faults[name].problem if name in faults else ""
            # A bundle that has not learned this pass gives it no history.
            has_history = model and (name == "broadsiding" or self._bundle_pieces[name])
            recent = posterior.pieces - self._bundle_pieces[name] if has_history else None
            paper = model.paper.propose if model and model.paper and not objection else None
            grounds[name] = Grounds(self.policy(is_learning, name), posterior, objection, recent, paper)
        return grounds

    def recommend(
        self, slab: Piece, is_learning: bool = True, profiled_pass: ProfiledPass = "broadsiding"
    ) -> Recommendation:
        """Like `advise`, for a Piece and one pass. Unless it `is_learning`, it keeps to the bundle's slabs.

        For broadsiding, the slab carries the sizing profile that was or will be rolled, if that is known. For sizing,
        it carries both of the mill's own.
        """
        if profiled_pass not in self.limits or profiled_pass not in slab.profiles:
            raise InputError(
                f"piece {slab.piece_id}: a {profiled_pass} profile needs limits and the mill's own settings"
            )
        slab = slab if "sizing" in self.limits else slab.without_sides()
        return recommend_pass([slab], self.grounds(is_learning), profiled_pass)[0]

    def learn(self, key: str, sighted: Sighted | None) -> None:
        """Like `observe`, for a Piece, and without storing. None takes the piece back. Each pass takes what it can."""
        sighted = sighted and sighted._replace(piece=with_usable_sides(sighted.piece, self.limits))
        for window in self._windows.values():
            window.put(key, sighted)

    def predict(self, piece: Piece) -> PredictedPlate:
        """The finished ends and widths of a piece that the roughing camera has seen, by the estimator alone."""
        return replace(predict_by_estimator(self.posterior, self._with_trim(piece)), widths=self.predict_widths(piece))

    def predict_widths(self, piece: Piece) -> PredictedWidths | None:
        """The finished widths alone. None without usable intermediate ones, or until a few plates have shown both."""
        return predicted_widths(self.posteriors["sizing"], [piece])[0] if "sizing" in self.limits else None

    def use(self, model: PlanViewModel | None, history_until_s: float, calibrations: Collection[str]) -> None:
        """Go on with this bundle, or with none, and with the cameras' calibrations that have these fingerprints.

        If either is new, what has been learned gives way to the bundle's posterior and the latest pieces after its
        history. Pieces that another calibration measured are left out: it may have been replaced for being wrong.
        So is a posterior that the service trained on them. `history_until_s` is on the pieces' clock.

        Likewise if the limits give the addition a new meaning: no piece or bundle of another meaning counts.
        A bundle that is not ready for sizing leaves alone what has been learned of the sides on the job.
        """
        basis = " ".join([model.bundle_id if model else "", *sorted(calibrations)]).strip()
        has_same_addition = self._addition == self.posterior.conventions.addition
        if basis != self.basis or not has_same_addition:
            fitting = model if model and model.conventions.addition == self._addition else None
            is_recalibrated = model and model.details.by_service and model.bundle_id in self.basis.split()
            for name, window in self._windows.items():
                learned = fitting and fitting.learned[name]
                if name == "sizing" and not (learned and learned.readiness.ready):
                    if model and has_same_addition and self._can_keep_sides(model, calibrations):
                        continue
                    learned = None
                start = Posterior.first_day(learned.posterior.conventions) if learned else self._first_day(name)
                until_s = -inf
                if learned and not is_recalibrated:
                    start, until_s = learned.dated(history_until_s), history_until_s + SAME_PIECE_S
                left_out = max(_places_left_out(window, until_s, calibrations), default=-inf)
                self._windows[name] = Window(
                    start, left_out, learned.leftover if learned else Leftover(), window.pieces
                )
                self._bundle_pieces[name] = start.pieces
            self.basis = basis
        self.resume(model)

    def resume(self, model: PlanViewModel | None) -> None:
        """Give it the bundle that its folder's memory started from. Any other is taken up only by `use`."""
        window = self._windows["broadsiding"]  # only the ends have a network
        self._model = model if model and model.bundle_id in self.basis.split() else None
        fitting = self._model if self._model and self._model.conventions == window.settled.conventions else None
        if fitting and fitting.leftover is not window.leftover:
            self._windows["broadsiding"] = Window(window.settled, window.settled_until, fitting.leftover, window.pieces)

    def memory(self) -> Memory:
        """All that must be stored. Nothing in it changes afterwards, so another thread may write it."""
        settled = {
            name: Settled(window.settled, window.settled_until, self._bundle_pieces[name])
            for name, window in self._windows.items()
            if name in self.limits or window.pieces or window.settled.pieces
        }
        return Memory(settled, self._pieces(), dict(self._notes), self.basis)

    def save(self, memory: Memory | None = None) -> None:
        """Write its memory, or an earlier one, to its folder: whole or not at all."""
        if self._path:
            write_memory(self._path, memory or self.memory())

    @property
    def _addition(self) -> AdditionMeaning:
        return self.limits["broadsiding"].addition

    def _pieces(self) -> dict[str, Sighted]:
        return {key: each for window in self._windows.values() for key, each in window.pieces.items()}

    def _can_keep_sides(self, model: PlanViewModel, calibrations: Collection[str]) -> bool:
        """Whether the sides' posterior owes nothing to another bundle, another calibration or a simulated mill."""
        window = self._windows["sizing"]
        is_measured_alike = all(_is_measured_with(each.piece, calibrations) for each in window.pieces.values())
        is_real_enough = model.simulated or not window.posterior.simulated
        return is_measured_alike and is_real_enough and not self._bundle_pieces["sizing"]

    def _advising_model(self, is_learning: bool) -> tuple[PlanViewModel | None, bool]:
        """The bundle that has a say in advice, if any, and whether advice keeps to it."""
        model, is_fixed = self._model, self._model is not None and (not is_learning or self._model.paper is not None)
        if model and model.conventions.addition != self._addition and not is_fixed:
            model = None  # it has been learning afresh, and the bundle only predicts
        return model, is_fixed

    def _first_day(self, profiled_pass: ProfiledPass) -> Posterior:
        return Posterior.first_day(Conventions(self._trim_mm, self._addition, profiled_pass))

    def _follow_addition(self) -> None:
        """Learn afresh if the folder's memory was made under another meaning of the addition."""
        if self.posterior.conventions.addition != self._addition:
            self.use(None, -inf, ())

    def _with_trim(self, piece: Piece) -> Piece:
        return replace(piece, trim_mm=self._trim_mm) if piece.trim_mm is None else piece

    def _objection_to(self, piece: Piece) -> str:
        """Why a rolled piece cannot be learned from; empty if it can."""
        seen = [ends for ends in (piece.intermediate, piece.finished) if ends]
        if not (seen or piece.shows("sizing")):
            nor_sides = ", nor widths with sizing settings" if "sizing" in self.limits else ""
            return f"has no whole contours of both ends{nor_sides}"
        if piece.intermediate and not piece.mid_thickness_mm:
            return "has intermediate contours, but no Mid_thk"
        for crop_mm in np.ptp(stacked(seen), axis=2).max(axis=1):
            if not LEAST_CROP_MM < crop_mm < MAX_CROP_MM:
                return f"its contours reach {crop_mm:.2g}; give them in mm"
        strange = impossibilities(Batch.of([piece]), self.limits["broadsiding"], is_rolled=bool(piece.intermediate))[0]
        if "sizing" in self.limits:
            strange = strange or impossible_profile(piece, self.limits["sizing"]) or impossible_widths(piece)
        return strange or impossible_order(piece)

    def _note(self, key: str, note: Note) -> None:
        self._notes.pop(key, None)
        self._notes[key] = note
        if len(self._notes) > KEPT_NOTES:
            del self._notes[next(iter(self._notes))]


def _key(piece: Piece) -> str:
    """An id may come round again, mostly with another slab."""
    return f"{piece.piece_id} {piece.slab.thickness_mm:.0f} {piece.slab.width_mm:.0f} {piece.slab.length_mm:.0f}"


def _completed(piece: Piece, earlier: Piece) -> Piece:
    """The piece, with whatever it lacks of an earlier row."""
    given = {name: getattr(piece, name) or getattr(earlier, name) for name in _OPTIONAL}
    widths = {name: getattr(earlier, name) for name in _WIDTHS if getattr(piece, name) is None}
    return replace(piece, profiles={**earlier.profiles, **piece.profiles}, **given, **widths)


def _is_measured_with(piece: Piece, calibrations: Collection[str]) -> bool:
    return not calibrations or set(piece.calibration.split("+")) <= set(calibrations)


def _order_of(source: Piece | Note) -> dict[str, Any]:
    """Those of the fields in _ORDERED that it states."""
    return {name: value for name in _ORDERED if (value := getattr(source, name)) is not None}


def _find_fault(window: Window) -> Fault | None:
    latest = (window.evidence[key][0] for key in window.latest(WATCHED_PIECES))
    return find_fault(window.posterior, [each for each in latest if isinstance(each, ShapeEvidence)])


def _places_left_out(window: Window, until_s: float, calibrations: Collection[str]) -> Iterator[float]:
    """The views that must not be added to a posterior whose history ended at `until_s`."""
    latest = window.latest(PIECES_AFTER_A_BUNDLE)
    for key, sighted in window.pieces.items():
        piece, (first, second) = sighted.piece, sighted.places()
        if not _is_measured_with(piece, calibrations):
            yield second if all(piece.views(window.settled.profiled_pass)) else first
        elif key not in latest or (piece.time_s or 0) <= until_s:
            yield first
