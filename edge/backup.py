"""A whole copy of a data folder, taken while the service writes to it. The copy is itself a data folder."""

import os
import shutil
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from platevision.calibration.knock.background import Background
from platevision.core.errors import InputError, errors_at
from platevision.edge.dashboard.logins import Logins
from platevision.edge.history import changes, reading, store
from platevision.edge.history.database import BUNDLES_FOLDER, DATABASE_FILE, opened, opened_as_stored
from platevision.edge.history.housekeeping import FRAME_NAME, FRAMES_FOLDER, HistoryConfig, database_bytes
from platevision.files.atomic import atomic_path
from platevision.models.plan_view.controller import MEMORY_FILE
from platevision.models.plan_view.memory import read_memory
from platevision.models.plan_view.model import PlanViewModel

NOT_COPIED = {DATABASE_FILE, f"{DATABASE_FILE}-wal", f"{DATABASE_FILE}-shm", store.LOCK_FILE, "lost+found"}


class Backup(NamedTuple):
    """What a backup holds."""

    pieces: int
    files: int  # beside the database
    problems: list[str]  # what is missing or damaged, apart from the database's own structure


def back_up(data_folder: Path, target: Path, config: HistoryConfig, key_frames: bool = True) -> Backup:
    """Copy `data_folder` to the new folder `target`, and read the copy back. `target` appears whole or not at all."""
    if target.resolve().is_relative_to(data_folder.resolve()):
        raise InputError(f"{target}: lies in the data folder; name a folder outside it")
    if target.exists() and (not target.is_dir() or os.path.ismount(target) or any(target.iterdir())):
        raise InputError(f"{target}: exists already; name a new folder")
    left_out = NOT_COPIED if key_frames else NOT_COPIED | {FRAMES_FOLDER}
    with opened_as_stored(data_folder) as history, atomic_path(target) as draft:
        draft.mkdir(mode=0o750)
        needed_bytes = database_bytes(history) + sum(map(_size, _files_in(data_folder, left_out)))
        _require_room(needed_bytes, draft, target, data_folder, config)
        # The database goes first. The service stores a model or a frame before the row that names it, so whatever
        # the copied rows name is on disk by now.
        _copy_database(history, draft / DATABASE_FILE, target)
        with opened_as_stored(draft) as copy:
            if copy.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise InputError(f"{data_folder / DATABASE_FILE}: is damaged, so no backup was made")
        with opened(draft) as copy:
            files = _copy_files(data_folder, draft, left_out, store.next_id(copy, "ends"))
            problems = [text.replace(str(draft), str(target)) for text in _problems(draft, copy)]
            return Backup(reading.count_pieces(copy), files, problems)


def _require_room(needed_bytes: int, draft: Path, target: Path, data_folder: Path, config: HistoryConfig) -> None:
    """On the service's own disk, taking its reserve would make it delete key frames."""
    reserve_bytes = config.keep_free_gb * 1e9 if draft.stat().st_dev == data_folder.stat().st_dev else 0
    spare_bytes = max(shutil.disk_usage(draft).free - reserve_bytes, 0)
    if needed_bytes > spare_bytes:
        raise InputError(f"{target}: needs {needed_bytes / 1e6:.1f} MB, but its disk can spare {spare_bytes / 1e6:.1f}")


def _copy_database(history: sqlite3.Connection, path: Path, target: Path) -> None:
    """All pages in one step, which is one read transaction: writers neither wait for it nor make it start again."""
    with errors_at(f"{target}: the history could not be copied", sqlite3.Error), closing(sqlite3.connect(path)) as copy:
        history.backup(copy, pages=-1)


def _copy_files(data_folder: Path, draft: Path, left_out: set[str], next_end_id: int) -> int:
    count = 0
    for path in _files_in(data_folder, left_out):
        if FRAME_NAME.fullmatch(f"{path.parent.name}/{path.name}") and int(path.name.partition(".")[0]) >= next_end_id:
            continue  # newer than the copied history, which will give this number to another end
        try:
            mode, source = path.stat().st_mode, path.open("rb")
        except FileNotFoundError:
            continue  # housekeeping has just removed it
        copy = draft / path.relative_to(data_folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.touch(mode=mode & 0o777)  # the logins stay private
        with source, copy.open("wb") as destination:
            shutil.copyfileobj(source, destination)
        count += 1
    return count


def _files_in(folder: Path, left_out: set[str]) -> Iterator[Path]:
    """Hidden names are passed over: they are files that are still being written."""
    with suppress(FileNotFoundError):  # housekeeping removes emptied folders
        for path in sorted(folder.iterdir()):
            if path.name.startswith(".") or path.name in left_out:
                continue
            if path.is_dir():
                yield from _files_in(path, set())
            elif path.is_file():
                yield path


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _problems(folder: Path, connection: sqlite3.Connection) -> Iterator[str]:
    """Load what a service would load from `folder`. One lost model must not cost the mill its history's backup."""
    models = {change.value for change in changes.changes_of(connection, *changes.MODEL_CHANGES)} - {""}
    loads: list[Callable[[], object]] = [
        partial(_read_records, connection),
        Logins(folder).read,
        *(partial(read_memory, path) for path in folder.glob(MEMORY_FILE)),
        *(partial(PlanViewModel.load, folder / BUNDLES_FOLDER / model) for model in sorted(models)),
        *(partial(Background.load, path) for path in folder.glob("*.background.npz")),
    ]
    for load in loads:
        try:
            load()
        except InputError as error:
            yield str(error)
        except sqlite3.DatabaseError as error:
            yield f"{folder / DATABASE_FILE}: {error}"


def _read_records(connection: sqlite3.Connection) -> None:
    deque(reading.pieces_in(connection, reading.ALL_TIME), maxlen=0)
    for (end_id,) in connection.execute("SELECT id FROM ends"):
        reading.find_ends(connection, "id = ?", end_id)
