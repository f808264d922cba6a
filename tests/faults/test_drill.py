import asyncio
import shutil
import sqlite3
from dataclasses import asdict

import pytest

from platevision.core.messages import Accepted, Setup, SizingSetup
from platevision.simulator.level2 import sizing_order, slab_request
from tests.faults.drill import Drill
from tests.faults.ledger import VALID_SETS, Ledger
from tests.links.mill_side import CURVE, SETUP
from tests.service import plant


@pytest.mark.skipif(not shutil.which("gcc"), reason="the test cameras are built with gcc")
def test_no_fault_loses_a_piece_or_gives_a_bad_setting(tmp_path):
    drill = Drill(tmp_path, "two-stand", kills=2, bad_telegrams=200)
    asyncio.run(drill.run())
    assert drill.ledger.wrongs == []
    assert len(drill.outcomes) == 8
    assert all(sum(counts[name] for counts in drill.ledger.counts.values()) > 20 for name in VALID_SETS.values())

    database = tmp_path / "data" / "history.sqlite"
    with sqlite3.connect(database) as connection:
        connection.execute("DELETE FROM piece_records WHERE id = 1")
    drill.ledger.audit(database)
    assert "lost" in drill.ledger.wrongs[0]


@pytest.mark.parametrize(
    ("change", "wrong"),
    [
        ({"valid_for_s": 3.0}, "stale"),
        ({"fresh": True}, "doubled"),
        ({"height_mm": 8.9}, "out of limits"),
        ({"piece_id": "another"}, "wrong piece"),
    ],
)
def test_the_ledger_notices(change, wrong):
    (piece,) = plant.rolled_pieces(1)
    request, ledger = slab_request("A", piece.slab, piece.broadsiding), Ledger(lifetime_s=3)
    flags = {"valid": True, "apply": True, "fresh": True, "mode": "closed_loop", "code": "recommended", "reason": ""}
    first = Setup(piece_id="A", sequence=1, valid_for_s=3, expires_at_s=0, **flags, **asdict(piece.broadsiding))
    ledger.note_reply(request, first, 0, 0.1)
    ledger.note_reply(request, first.model_copy(update={"fresh": False, "valid_for_s": 1.0} | change), 2, 2.1)
    assert [entry.split(": ")[1] for entry in ledger.wrongs] == [wrong]


def test_the_ledger_notices_a_set_for_the_wrong_pass_or_for_one_that_is_rolled():
    (piece,) = plant.rolled_pieces(1, mill=plant.SIZING_MILL)
    request, ledger = sizing_order(piece), Ledger(lifetime_s=3)
    fields = SETUP.model_dump(exclude={"type"}) | asdict(request.settings)
    fields |= {"piece_id": piece.piece_id, "fresh": False, "valid_for_s": 1.0}
    ledger.note_reply(request, setup := SizingSetup(**fields, **CURVE), 0, 0.1)
    ledger.note_reply(request, Setup(**fields), 0.2, 0.3)
    ledger.note_reply(plant.applied(piece, "sizing"), Accepted(), 0.4, 0.5)
    ledger.note_reply(request, setup, 0.6, 0.7)
    assert [entry.split(": ")[1] for entry in ledger.wrongs] == ["wrong piece", "stale"]
