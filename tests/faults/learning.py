"""Kills a service that has no model while it learns, while it retrains its networks, and around their promotion."""

import asyncio
import csv
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime

import numpy as np
import psutil

from platevision.core.contours import LANES, from_shear_line
from platevision.core.errors import InputError
from platevision.core.pieces import Ends
from platevision.edge.replay.table import ADVICE_COLUMNS
from platevision.edge.service.learning import TRAINER
from platevision.models.plan_view.memory import read_memory
from platevision.models.plan_view.model import PlanViewModel
from tests.faults.drill import Drill
from tests.faults.past import roll_past
from tests.service import plant

PAST_PIECES = 200
# Worn finishing rolls leave waves too fine for the estimator. The networks learn them, and so are sure to be promoted:
# the waves are higher than anything that the estimator gains from seeing the drill's few shapes again and again.
WAVES_MM = 12 * np.cos(np.linspace(-10 * np.pi, 10 * np.pi, LANES))
GLANCE_S = 0.001  # a file is written, and a bundle shelved, within a few of these
GONE_WITHIN_S = 10.0
VERDICT_LINE = r"(?m)^(\S+ \S+) info +(\w+ \w+ \d+) (belongs|is taken back)"
ADVICE = [name for names in ADVICE_COLUMNS.values() for name in names]


class LearningDrill(Drill):
    """It has a service, a history and a ledger of its own."""

    FAULTS = ("learning",)
    BOOKING_PAUSE_S = 0.5  # the service does not retrain if nearly all the latest slabs were never rolled

    def __init__(self, folder, mill):
        super().__init__(folder, mill, kills=0, bad_telegrams=0)
        self._data = folder / "data"
        past = roll_past(
            self._data, PAST_PIECES, plant.CAMERA, self._as_rolled, self._mill_kind.CAMERAS, plant.SIZING_MILL
        )
        self.ledger.truth |= {piece.piece_id: piece for piece in past}
        self._logged = []  # the log of changes, as it stood at the last kill

    def audit(self):
        super().audit()
        self.check_files()
        self.check_replay()

    def _as_rolled(self, piece):
        ends_mm = np.array([piece.finished.head_mm, piece.finished.tail_mm]) + WAVES_MM
        return replace(piece, finished=Ends(*from_shear_line(ends_mm)))

    def _model_keys(self):
        return {}

    def _faults(self):
        return {"learning": ("kill -9 while it learns, retrains and promotes", self._kill_at_each_step)}

    async def _kill_at_each_step(self):
        # Each start begins a training. It is held until the kill, or a fast computer would finish it meanwhile.
        (await self._training()).suspend()
        await self._kill_when(self._is_writing(self._data, "learned.npz"), "learned.npz to be written")
        (await self._training()).suspend()
        ends = self._ends_heard()
        await self._kill_when(lambda: self._ends_heard() > ends + 1, "a piece to learn from")

        (await self._training()).kill()
        await self._until(lambda: "retraining failed" in self._service.log, "the alarm")
        await self._recovery()
        assert not self._promotions(), "the networks were promoted before their training could be killed"
        await self._kill()  # or the next attempt would wait an hour

        # A kill that comes a moment late finds the promotion made, and the next one then comes at once.
        is_shelving = self._is_writing(self._data / "bundles", "[0-9a-f]" * 8 + "*")
        await self._kill_when(lambda: is_shelving() or self._is_promoted(), "the candidate to be shelved")
        was_early = not self._promotions()
        await self._kill_when(self._is_promoted, "the promotion")
        issued = self.ledger.counts[self.ledger.fault]["valid sets"]
        await self._kill_when(lambda: self.ledger.counts[self.ledger.fault]["valid sets"] > issued, "its first advice")
        await self._recovery()
        assert f"model {self._promotions()[0]} is active" in self._service.log, self._service.log
        return f"kept its files whole, and promoted {'after a kill half way' if was_early else 'just before a kill'}"

    async def _training(self):
        """The retraining process, once it is past its imports."""

        def at_work():
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process(self._service.process.pid).children()
                return next((each for each in children if TRAINER in each.cmdline() and _cpu_s(each) > 1), None)

        await self._until(at_work, "a training")
        return at_work()

    async def _kill_when(self, condition, what):
        await self._until(condition, what, GLANCE_S)
        await self._kill()

    async def _kill(self):
        assert self._service.stop(signal.SIGKILL) == -signal.SIGKILL, self._service.log
        await asyncio.to_thread(self.check_orphans)
        await asyncio.to_thread(self.check_files)
        self._start_service()

    def check_orphans(self):
        """Each child names its parent on its command line, which still says so once the parent is dead."""
        mark = ["platevision.edge.capture.process", str(self._service.process.pid)]
        deadline_s = time.monotonic() + GONE_WITHIN_S
        while left := [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[3:5] == mark]:
            if time.monotonic() > deadline_s:
                for orphan in left:
                    self.ledger.note_wrong("orphaned", orphan.info["cmdline"])
                    orphan.kill()
                return
            time.sleep(0.05)

    def check_files(self):
        """The log has only grown, each bundle that it names loads, and so does learned.npz."""
        logged, problems = self._changes(), []
        if logged[: len(self._logged)] != self._logged:
            problems.append(f"the log was {self._logged}, and is {logged}")
        self._logged = logged
        try:
            problems += [name for name in self._promotions() if self._shelved(name).bundle_id != name]
            # A kill just after a change of model leaves a memory that is out of date. The next start puts that aside.
            memories = [read_memory(path) for path in self._data.glob("learned.npz*")]
            if not (memories and all(memory.pieces for memory in memories)):
                problems.append("learned.npz is missing or empty")
        except InputError as error:
            problems.append(error)
        for problem in problems:
            self.ledger.note_wrong("damaged", problem)

    def check_replay(self):
        """`platevision replay` never reads learned.npz, and knows nothing of the kills."""
        table = self._folder / "replay.csv"
        command = [sys.executable, "-m", "platevision", "replay", self.config, "-o", table]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with table.open(encoding="utf-8-sig") as file:
            excused = self._advised_on_ends_taken_back()
            rows = [row for row in csv.DictReader(file) if row["piece_id"] not in excused]
        for name in ("recorded_Dh_b", "recorded_Dh_s"):
            assert sum(bool(row[name]) for row in rows[PAST_PIECES:]) > 10, f"too few {name} to compare"
        for row in rows:
            recorded, replayed = ([row[f"{run}_{name}"] for name in ADVICE] for run in ("recorded", "replayed"))
            if recorded != replayed:
                self.ledger.note_wrong("not replayed", (row["piece_id"], recorded, replayed))

    def _advised_on_ends_taken_back(self):
        """The ids of such pieces. A replay knows only each end's last verdict, so the manual promises them nothing."""
        given_s, spans_s = {}, []
        for when, end, verdict in re.findall(VERDICT_LINE, (self._folder / "service.log").read_text()):
            second_s = datetime.fromisoformat(when).timestamp()
            if verdict == "belongs":
                given_s.setdefault(end, second_s)
            elif end in given_s:
                spans_s.append((given_s.pop(end), second_s + 1))
        query = "SELECT piece_id, json_extract(record, '$.context.issued_at') FROM setups JOIN pieces ON piece = id"
        latest = "sequence IN (SELECT max(sequence) FROM setups GROUP BY piece, profiled_pass)"
        issued_s = self._query(f"{query} WHERE {latest}")
        return {name for name, time_s in issued_s if any(start <= time_s < stop for start, stop in spans_s)}

    def _is_writing(self, folder, name):
        """A condition: the hidden draft of `name` has appeared. Drafts that earlier kills left do not count."""
        earlier = set(folder.glob(f".{name}.*"))
        return lambda: bool(set(folder.glob(f".{name}.*")) - earlier)

    def _is_promoted(self):
        is_promoted = bool(self._promotions())
        assert is_promoted or "are not promoted" not in self._service.log, self._service.log[-3000:]
        return is_promoted

    def _promotions(self):
        return [value for kind, value, *_ in self._changes() if kind == "promotion"]

    def _changes(self):
        return self._query("SELECT kind, value, who, changed_at FROM changes ORDER BY id")

    def _query(self, query):
        """Read only, so that the service finds the database as the kill left it."""
        with closing(sqlite3.connect(f"file:{self._data / 'history.sqlite'}?mode=ro", uri=True)) as connection:
            return connection.execute(query).fetchall()

    def _shelved(self, name):
        return PlanViewModel.load(self._data / "bundles" / name)

    def _ends_heard(self):
        return self.ledger.counts[self.ledger.fault]["ends"]


def _cpu_s(process):
    return sum(process.cpu_times()[:2])
