"""Backing up a data folder that is in use, and restoring it."""

import shutil
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from platevision.core.errors import InputError
from platevision.edge.advice import registry
from platevision.edge.backup import back_up
from platevision.edge.dashboard.logins import Logins
from platevision.edge.history import changes, reading
from platevision.edge.history.database import opened
from platevision.edge.history.housekeeping import HistoryConfig, KeyFrames
from tests.service import plant

NO_RESERVE = HistoryConfig(keep_free_gb=0)


def activate(desk, bundle):
    bundle_id = registry.shelve(desk.folder, bundle).bundle_id
    changes.log_change(desk.history.connection, "model", bundle_id, "operator")
    return bundle_id


def test_a_restored_backup_runs_with_its_history_models_and_logins(
    platevision, desk, piece, bundle, simulated_bundle, tmp_path
):
    config, backup = plant.write_config(tmp_path, history={"keep_free_gb": 0}), tmp_path / "backups" / "monday"
    earlier, _ = activate(desk, bundle), activate(desk, simulated_bundle)
    Logins(desk.folder).set("operator", "a long password")
    desk.roll(piece)  # this is still in the write-ahead log, which a plain copy of the database would miss
    desk.adviser.controller.save()
    assert "Copied 1 pieces" in platevision("backup", config, "-o", backup).stderr
    assert {path.name for path in backup.iterdir()} == {"history.sqlite", "bundles", "logins.json", "learned.npz"}
    assert (backup / "logins.json").stat().st_mode & 0o777 == 0o600
    recorded = desk.record(piece)

    desk.history.close()
    shutil.rmtree(desk.folder)
    shutil.copytree(backup, desk.folder)
    desk.restart(saving=False)
    assert desk.record(piece) == recorded
    assert desk.history.connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    desk.history.close()
    assert Logins(desk.folder).read()["operator"].accepts("a long password")
    platevision("model", "rollback", config)
    with plant.ServiceProcess(config) as service:
        service.wait_for_log("running in shadow mode")
        assert f"model {earlier} is active" in service.log


def test_a_copy_made_during_writes_is_of_one_moment(desk, piece, tmp_path):
    """Each end's frame is stored before its row, as the service does it."""
    frames, stop, rolled = KeyFrames(desk.folder, NO_RESERVE), threading.Event(), []

    def roll():
        while not stop.is_set():
            for ahead in range(4):
                frames.save(desk.history.next_id("ends") + ahead, b"picture", ".jpg")
            desk.roll(replace(piece, piece_id=f"P{len(rolled)}"))
            rolled.append(True)

    mill = threading.Thread(target=roll)
    mill.start()
    try:
        for number in range(1, 4):
            plant.wait_for(lambda number=number: len(rolled) >= 2 * number, "more pieces")
            before, copy = len(rolled), tmp_path / f"copy{number}"
            assert not back_up(desk.folder, copy, NO_RESERVE).problems
            with opened(copy) as connection:
                pieces = list(reading.pieces_in(connection, reading.ALL_TIME))
                ends = {end.id for end in reading.find_ends(connection, "TRUE")}
            assert len(pieces) >= before and {end.id for each in pieces for end in each.ends} == ends
            assert {int(path.stem) for path in copy.glob("key-frames/*/*")} == ends
    finally:
        stop.set()
        mill.join()


def test_key_frames_can_be_left_out(desk, piece, tmp_path):
    desk.roll(piece)
    KeyFrames(desk.folder, NO_RESERVE).save(1, b"picture", ".jpg")
    back_up(desk.folder, tmp_path / "small", NO_RESERVE, key_frames=False)
    assert [path.name for path in (tmp_path / "small").iterdir()] == ["history.sqlite"]


def test_damage_is_named_and_the_rest_is_kept(platevision, desk, piece, bundle, tmp_path):
    desk.roll(piece)
    (desk.folder / "bundles" / activate(desk, bundle) / "finishing.onnx").write_bytes(b"spoilt")
    for name in ("roughing.background.npz", "learned.npz"):
        (desk.folder / name).write_bytes(b"spoilt")
    desk.history.connection.execute("UPDATE ends SET record = 'spoilt' WHERE id = 2")
    config = plant.write_config(tmp_path, history={"keep_free_gb": 0})
    errors = platevision("backup", config, "-o", tmp_path / "copy", exit_code=1).stderr
    assert all(part in errors for part in ("'spoilt' is damaged", "finishing.onnx: is damaged"))
    assert "background.npz: is damaged" in errors and "learned.npz: is damaged" in errors
    assert len(reading.learnable_pieces(tmp_path / "copy")) == 1


def test_a_damaged_database_leaves_no_backup(desk, piece, tmp_path):
    desk.roll(piece)
    desk.history.close()
    with closing(sqlite3.connect(desk.folder / "history.sqlite")) as connection:
        query = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'ends_by_time'"
        (start,) = connection.execute(query).fetchone()
    with (desk.folder / "history.sqlite").open("r+b") as file:
        file.seek(start)
        file.write(bytes(100))
    with pytest.raises(InputError, match=r"data/history\.sqlite: is damaged"):
        back_up(desk.folder, tmp_path / "copy", NO_RESERVE)
    assert list(tmp_path.iterdir()) == [desk.folder]


@pytest.mark.parametrize(
    ("target", "keep_free_gb", "refusal"),
    [("data/copy", 0, "lies in the data folder"), (".", 0, "exists already"), ("copy", 1e9, "its disk can spare 0")],
)
def test_a_backup_harms_nothing(desk, tmp_path, target, keep_free_gb, refusal):
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=refusal):
        back_up(desk.folder, tmp_path / target, HistoryConfig(keep_free_gb=keep_free_gb))
    assert sorted(tmp_path.rglob("*")) == before
