import fcntl
import gc
import os
import pickle
import shutil
import subprocess
import sys

import pytest
from hypothesis import settings

from platevision.cli.app import NEW_OBJECTS_PER_COLLECTION

# Tests run side by side; a pool of threads in each would only fight for the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

LONGEST_FIRST = (
    "tests/test_manual.py",
    "tests/faults/test_drill.py",
    "tests/demo/test_demo.py",
    "tests/sisters/test_commands.py",
    "tests/capture/test_measuring.py",
    "tests/capture/test_recovery.py",
    "tests/models/plan_view/test_commands.py",
    "tests/service/test_mills.py",
    "tests/dashboard/test_pages.py",
    "tests/capture/test_readout.py",
    "tests/service/",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Start with the long files, so that no worker is left with one while the other has finished."""
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in LONGEST_FIRST])


@pytest.fixture(scope="session")
def platevision():
    """Run the real command, and insist on its exit code and on no traceback."""

    def run(*args, exit_code=0, **options):
        command = [sys.executable, "-m", "platevision", *map(str, args)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == exit_code, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Give what `make(folder)` returns. The first worker to ask for `name` makes it, and the others share it."""
    own = tmp_path_factory.getbasetemp()
    of_the_run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def share(name, make):
        with (of_the_run / f"{name}.pickle").open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if stored := file.read():
                return pickle.loads(stored)
            made = make(tmp_path_factory.mktemp(name))
            file.write(pickle.dumps(made))
            return made

    return share


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)
