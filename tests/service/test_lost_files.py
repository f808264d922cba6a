"""The history's files are taken from under the service."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from platevision.core.errors import InputError
from platevision.edge.backup import back_up
from platevision.edge.history import reading
from platevision.edge.history.database import opened
from platevision.edge.history.housekeeping import HistoryConfig
from platevision.edge.history.store import History
from platevision.edge.service.housekeeper import Housekeeper
from tests.service import plant

NO_RESERVE = HistoryConfig(keep_free_gb=0)
LOSSES = {
    "deleted": lambda data, _: (data / "history.sqlite").unlink(),
    "moved": lambda data, _: (data / "history.sqlite").rename(data / "elsewhere"),
    "replaced": lambda data, backup: (backup / "history.sqlite").replace(data / "history.sqlite"),
    "log deleted": lambda data, _: (data / "history.sqlite-wal").unlink(),
    "index deleted": lambda data, _: (data / "history.sqlite-shm").unlink(),
    "folder deleted": lambda data, _: shutil.rmtree(data),
    "folder swapped": lambda data, backup: (data.rename(data.with_name("old")), backup.rename(data)),
}


def piece_ids(path):
    with opened(path) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return [record.piece_id for record in reading.pieces_in(connection, reading.ALL_TIME)]


@pytest.fixture
def backup(desk, piece, tmp_path):
    """It holds P0, and the history P0 and `later`."""
    desk.roll(piece)
    back_up(desk.folder, tmp_path / "backup", NO_RESERVE)
    desk.roll(replace(piece, piece_id="later"))
    return tmp_path / "backup"


@pytest.mark.parametrize("loss", LOSSES)
def test_nothing_is_acknowledged_into_a_lost_file_and_the_rest_is_saved(desk, piece, backup, loss):
    with closing(Housekeeper(desk.folder, NO_RESERVE, desk.history.files)):
        LOSSES[loss](desk.folder, backup)
        desk.line.probe_storage(desk.now)
        assert "while in use" in desk.line.storage_problem
        assert desk.request(replace(piece, piece_id="new")).code == "unavailable"
        assert desk.send(plant.applied(piece)).code == "unavailable"  # even a repeat
    desk.history.close()
    (rescued,) = desk.folder.glob("rescued-*.sqlite")
    assert piece_ids(rescued) == ["P0", "later"]
    if (desk.folder / "history.sqlite").exists():
        assert piece_ids(desk.folder) == (["P0"] if loss in ("replaced", "folder swapped") else ["P0", "later"])
    else:
        with pytest.raises(InputError, match="is missing or empty"):
            History(desk.folder)


@pytest.mark.parametrize("emptied", [False, True])
def test_a_file_that_is_overwritten_is_noticed_but_another_program_s_checkpoint_is_not(desk, piece, backup, emptied):
    with closing(sqlite3.connect(desk.folder / "history.sqlite")) as other:
        other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert desk.request(replace(piece, piece_id="new")).type == "setup"
    (desk.folder / "history.sqlite").write_bytes(b"" if emptied else (backup / "history.sqlite").read_bytes())
    assert "overwritten" in desk.request(replace(piece, piece_id="newer")).reason


def test_a_file_that_is_moved_back_is_used_again(desk, piece):
    (desk.folder / "history.sqlite").rename(desk.folder / "elsewhere")
    assert desk.request(piece).code == "unavailable"
    (desk.folder / "elsewhere").rename(desk.folder / "history.sqlite")
    assert desk.request(piece).valid and not desk.line.storage_problem
