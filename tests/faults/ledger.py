"""The mill's own account of what it was told, and an audit of it against the history. It trusts no service code."""

import json
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import asdict, astuple

import numpy as np

from platevision.core.messages import Accepted, Acknowledge, Applied, Measurement, Pass, PieceLeft, Setup, SlabRequest
from platevision.simulator.rolling import EXAMPLE_LIMITS
from tests.service.plant import ends_at

WRONGS = ("lost", "stale", "doubled", "out of limits", "wrong piece")
VALID_SETS = {"broadsiding": "valid sets", "sizing": "valid sizing sets"}
SAME_CONTOUR_MM = 2.0
ROUNDING = 1e-6


class Ledger:
    def __init__(self, lifetime_s):
        self.fault = ""  # the one being drilled; each entry is booked to it
        self.counts = defaultdict(Counter)
        self.wrongs = []
        self.truth = {}  # by piece id
        self._lifetime_s = lifetime_s
        self._deadlines_s, self._owners = {}, {}  # by sequence
        self._frozen, self._rolled_s = {}, {}  # by piece id and pass
        self._newest_fresh = 0
        self._promises = []  # the fault, and a message that the service says it has stored

    def note_reply(self, request, reply, sent_s, received_s):
        if isinstance(reply, Setup):
            self._note_setup(request, reply, sent_s, received_s)
        if isinstance(reply, Setup | Accepted):
            self.counts[self.fault]["acknowledged"] += 1
            self._promises.append((self.fault, reply if isinstance(reply, Setup) else request))
        if isinstance(reply, Accepted) and isinstance(request, Acknowledge):
            self._frozen[_whose(request)] = request.sequence
            if sent_s > self._deadlines_s.get(request.sequence, np.inf):
                self._wrong(self.fault, "stale", request)
            if self._owners.get(request.sequence) != _whose(request):
                self._wrong(self.fault, "wrong piece", request)
        if isinstance(reply, Accepted) and isinstance(request, Applied):
            self._rolled_s.setdefault(_whose(request), received_s)

    def note_measurement(self, measurement):
        self.counts[self.fault]["ends"] += 1
        self._promises.append((self.fault, measurement))
        if not self._is_true(measurement.piece_id, measurement.stand, measurement.end, measurement.contour_mm):
            self._wrong(self.fault, "wrong piece", measurement)

    def _note_setup(self, request: SlabRequest, setup, sent_s, received_s):
        owner = self._owners.setdefault(setup.sequence, _whose(request))
        thawed = self._frozen.get(_whose(request), setup.sequence) != setup.sequence
        if owner != _whose(request) or thawed or (setup.fresh and setup.sequence <= self._newest_fresh):
            self._wrong(self.fault, "doubled", setup)
        if setup.fresh:
            self._newest_fresh = setup.sequence
        if _whose(setup) != _whose(request) or (not setup.valid and setup.settings != request.settings):
            self._wrong(self.fault, "wrong piece", setup)
        if setup.valid:
            self.counts[self.fault][VALID_SETS[setup.profiled_pass]] += setup.fresh
            deadline_s = self._deadlines_s.setdefault(setup.sequence, received_s + self._lifetime_s)
            is_rolled = sent_s > self._rolled_s.get(_whose(request), np.inf)
            if is_rolled or sent_s + setup.valid_for_s > deadline_s + ROUNDING:
                self._wrong(self.fault, "stale", setup)
            if not _within_limits(setup, request):
                self._wrong(self.fault, "out of limits", setup)

    def audit(self, database):
        with closing(sqlite3.connect(database)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            pieces, setups, ends = (
                [json.loads(text) for (text,) in connection.execute(f"SELECT record FROM {table}")]
                for table in ("piece_records", "setups", "ends")
            )
            query = "SELECT sequence, piece_id, profiled_pass FROM setups JOIN pieces ON piece = id"
            owners = {sequence: tuple(whose) for sequence, *whose in connection.execute(query)}
        stored_setups = {(owners[setup["sequence"]], setup["sequence"]): setup for setup in setups}
        contours = {tuple(shape["contour_mm"]) for end in ends if (shape := end["attribution"]["shape"])}
        by_id = {piece["piece_id"]: piece for piece in pieces}
        for fault, message in self._promises:
            if not _is_stored(message, by_id.get(message.piece_id), stored_setups, contours):
                self._wrong(fault, "lost", message)
        for piece in pieces:
            for end in piece["ends"]:
                whose = end["attribution"]
                if not self._is_true(piece["piece_id"], whose["stand"], end["end"], whose["shape"]["contour_mm"]):
                    self._wrong(self.fault, "wrong piece", end)

    def _is_true(self, piece_id, stand, end, contour_mm):
        return distance_mm(getattr(ends_at(self.truth[piece_id], stand), f"{end}_mm"), contour_mm) < SAME_CONTOUR_MM

    def note_wrong(self, kind, evidence):
        self._wrong(self.fault, kind, evidence)

    def _wrong(self, fault, kind, evidence):
        self.counts[fault][kind] += 1
        self.wrongs.append(f"{fault}: {kind}: {evidence!r:.400}")


def distance_mm(first_mm, second_mm):
    difference_mm = np.subtract(first_mm, second_mm)
    return np.abs(difference_mm - difference_mm.mean()).mean()


def _whose(message):
    return message.piece_id, message.profiled_pass


def _within_limits(setup, request):
    limits = EXAMPLE_LIMITS[request.profiled_pass]
    for name, step in asdict(limits.max_step).items():
        low, high, value = (getattr(each, name) for each in (limits.lowest, limits.highest, setup))
        if not low - ROUNDING <= value <= high + ROUNDING or abs(value - getattr(request, name)) > step + ROUNDING:
            return False
    span_mm = request.length_mm if request.profiled_pass == "sizing" else request.width_mm * request.width_ratio
    fits = setup.plateau_mm + setup.ramp_mm <= span_mm / 2
    return fits and abs(setup.height_mm) <= limits.max_slope * setup.ramp_mm + ROUNDING


def _is_stored(message, piece, setups, contours):
    match message:
        case _ if piece is None:
            return False
        case Setup():
            stored = setups.get((_whose(message), message.sequence))
            return stored and (not message.valid or _equal(stored["advice"]["settings"], message))
        case Acknowledge():
            setup = piece["profiles"][message.profiled_pass]["setup"]
            return setup["acknowledged"] and setup["sequence"] == message.sequence
        case Applied():
            applied = piece["profiles"].get(message.profiled_pass, {}).get("applied")
            return applied and _equal(applied, message)
        case Pass():
            return any((each["stand"], each["number"]) == (message.stand, message.number) for each in piece["passes"])
        case PieceLeft():
            return piece["left_s"] is not None
        case Measurement():
            return tuple(message.contour_mm) in contours


def _equal(stored_settings, message):
    return tuple(stored_settings.values()) == astuple(message.settings)
