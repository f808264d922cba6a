"""Upgrading a data folder of format version 1: a backup first, all or nothing, and only by the service."""

import fcntl
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from platevision import InputError
from platevision.edge.backup import back_up
from platevision.edge.history import migrations, reading
from platevision.edge.history.changes import changes_of, log_change
from platevision.edge.history.database import opened, opened_as_stored
from platevision.edge.history.housekeeping import HistoryConfig
from platevision.edge.history.store import History

VERSION1 = Path(__file__).with_name("version1")
KILLED_UPGRADE = """
import os, signal, sqlite3, sys
from pathlib import Path
from platevision.edge.history import database, migrations

path, fatal = Path(sys.argv[1]), sys.argv[2]
connection = database.connect(path)
connection.execute("PRAGMA cache_size = 1")  # as in a large history, changed pages reach the disk before the commit
connection.set_trace_callback(lambda sql: fatal in sql and os.kill(os.getpid(), signal.SIGKILL))
if fatal == "backup":
    os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
migrations.upgrade_in_place(connection, path)
"""


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(VERSION1 / "history.sqlite", tmp_path / "data")
    return tmp_path / "data"


def dump(path):
    with opened_as_stored(path) as connection:
        return migrations.version_of(connection), list(connection.iterdump())


def records(path):
    with opened(path) as connection:
        return list(reading.pieces_in(connection, reading.ALL_TIME)), reading.find_ends(connection, "TRUE")


def test_the_service_upgrades_once_and_keeps_a_backup(data):
    before, read_before, upgrades = dump(data), records(data), []
    assert dump(data) == before  # reading changed nothing
    for _ in range(2):
        with closing(History(data, lambda: upgrades.append(dump(data)))) as history:
            assert (history.next_id("pieces"), history.next_id("setups"), history.next_id("ends")) == (5, 5, 17)
    assert upgrades == [before] and dump(data / "history.version1.sqlite") == before
    assert dump(data)[0] == migrations.FORMAT_VERSION and records(data) == read_before
    untouched = re.compile(r'INSERT INTO "(pieces|facts|changes|calibrations|end_counts|sqlite_sequence)"')
    # The side trim has moved into the records, and each piece has gained columns, which test_versions.py checks.
    kept = [line.removesuffix(");") for line in before[1] if untouched.match(line) and "VALUES('trim_mm'" not in line]
    for old, new in zip(kept, filter(untouched.match, dump(data)[1]), strict=True):
        assert new.startswith(f"{old},") if '"pieces"' in old else new == f"{old});"


def test_each_upgraded_piece_keeps_the_side_trim_of_its_history(data):
    with closing(sqlite3.connect(data / "history.sqlite")) as connection, connection:
        connection.execute("UPDATE facts SET value = 40.0 WHERE name = 'trim_mm'")
    pieces, ends = records(data)
    assert {each.trim_mm for piece in pieces for each in (piece, *piece.passes, piece.as_piece())} == {40}
    assert {end.attribution.shape.trim_mm for end in [*ends, *pieces[0].ends]} == {40}


def test_an_upgraded_history_has_the_tables_of_a_new_one(data, tmp_path):
    def definitions(folder):
        with closing(History(folder)) as history:
            rows = history.connection.execute("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL")
            return sorted(re.sub(r"--.*|\s", "", sql) for (sql,) in rows)

    assert definitions(data) == definitions(tmp_path / "new")


@pytest.mark.parametrize("fatal", ["backup", "UPDATE piece_records", "COMMIT"])
def test_a_kill_leaves_the_old_version_whole_and_the_next_start_goes_on(data, fatal):
    before, read_before = dump(data), records(data)
    killed = subprocess.run([sys.executable, "-c", KILLED_UPGRADE, data / "history.sqlite", fatal])
    assert killed.returncode == -signal.SIGKILL and dump(data) == before
    History(data).close()
    assert records(data) == read_before and dump(data / "history.version1.sqlite") == before
    assert {path.name for path in data.iterdir()} == {"history.sqlite", "history.version1.sqlite", "service.lock"}


def test_nothing_is_upgraded_under_a_running_service_or_without_room(data, monkeypatch):
    before = dump(data)
    with (data / "service.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(InputError, match="another platevision service"):
            History(data)
        assert len(reading.learnable_pieces(data)) == 4
    monkeypatch.setattr(migrations, "ROOM_NEEDED", 1e12)
    with pytest.raises(InputError, match=r"history\.sqlite: its upgrade needs .* MB"):
        History(data)
    assert dump(data) == before


def test_a_damaged_record_stops_no_upgrade_and_is_still_named(data):
    with opened_as_stored(data) as connection:
        connection.execute("UPDATE piece_records SET record = 'spoilt' WHERE id = 2")
        connection.execute("UPDATE ends SET record = CAST(x'ff00' AS TEXT) WHERE id = 16")
    with closing(History(data)) as history:
        assert history.latest_named("S00003").as_piece().finished
        with pytest.raises(sqlite3.DatabaseError, match="'spoilt' is damaged"):
            history.latest_named("S00002")


def test_an_old_history_is_backed_up_as_it_is_and_keeps_a_choice_made_before_its_upgrade(data, tmp_path):
    with opened_as_stored(data) as connection:
        log_change(connection, "mode", "shadow", "operator")
    assert back_up(data, tmp_path / "backup", HistoryConfig(keep_free_gb=0)).pieces == 4
    assert dump(tmp_path / "backup") == dump(data)
    with closing(History(data)) as history:
        assert changes_of(history.connection, "mode")[-1].who == "operator"


@pytest.mark.parametrize("upgraded_now", [True, False])
def test_a_failed_installation_gives_the_previous_version_its_history_back(data, tmp_path, upgraded_now):
    before, made = dump(data), tmp_path / "new" / "pyvenv.cfg"
    History(data).close()
    made.parent.mkdir()
    subprocess.run(["touch", "--date", "yesterday" if upgraded_now else "tomorrow", made], check=True)
    functions = (Path(__file__).parents[2] / "systemd" / "install.sh").read_text().removesuffix('main "$@"\n')
    script = functions + "DATA_FOLDER=$1 new=$2 restore_history"
    command, in_the_way = ["bash", "-c", script, "install.sh", data, made.parent], data / "failed-upgrade-new"
    in_the_way.touch()
    said = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert ("could not be put back" in said) == upgraded_now
    in_the_way.unlink()
    subprocess.run(command, check=True)
    assert (dump(data) == before) == upgraded_now
    assert dump(data / "failed-upgrade-new" if upgraded_now else data)[0] == migrations.FORMAT_VERSION
