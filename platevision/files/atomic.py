"""Writing files whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platevision.core.errors import InputError, errors_at


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or a folder to. It takes `target`'s place only if the block succeeds.

    A folder replaces an existing folder with all that it holds: check first that this one may go.
    """
    target = target.resolve()
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise InputError(f"{target}: is a device or a pipe; name a file to write")
    with errors_at(f"{target}: cannot write here", OSError):
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    draft, previous = scratch / target.name, scratch / f"{target.name}.previous"
    try:
        yield draft
        if target.exists() and target.is_dir() != draft.is_dir():
            raise InputError(f"{target}: a {'folder' if target.is_dir() else 'file'} of that name is in the way")
        for path in [draft, *draft.rglob("*")]:
            _flush_to_disk(path)
        if target.is_dir():
            target.rename(previous)  # a rename cannot replace a folder that holds files
        draft.replace(target)
        _flush_to_disk(target.parent)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
        shutil.rmtree(scratch)


def write_file(target: Path, content: str | bytes) -> None:
    """Write a file atomically. Text is encoded as UTF-8."""
    with atomic_path(target) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def _flush_to_disk(path: Path) -> None:
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
