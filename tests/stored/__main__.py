"""`python -m tests.stored`: write the present format version's files from a short demo.

Run it when the format has changed since the last release. The folder of a released version is never written again.
"""

import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from platevision.edge.advice.registry import active_bundle
from platevision.edge.history.database import opened
from platevision.edge.history.housekeeping import FRAMES_FOLDER
from platevision.edge.history.migrations import FORMAT_VERSION
from platevision.edge.history.reading import find_ends

target = Path(__file__).with_name(f"version{FORMAT_VERSION}")
with tempfile.TemporaryDirectory() as scratch:
    demo = Path(scratch) / "demo"
    subprocess.run([sys.executable, "-m", "platevision", "demo", "--plates", "4", "--keep", demo], check=True)
    shutil.rmtree(target, ignore_errors=True)
    with opened(demo / "data") as history:
        shutil.copytree(
            active_bundle(history, demo / "data"), target / "bundle", ignore=shutil.ignore_patterns("*.html")
        )
        (first,) = find_ends(history, "id = 1")
        shutil.copy((demo / "data" / FRAMES_FOLDER / first.frame).with_suffix(".npz"), target / "edges.npz")
        with closing(sqlite3.connect(target / "history.sqlite")) as copy:
            history.backup(copy)
    shutil.copy(demo / "camera.yaml", target)
