import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import settings

# Tests run side by side; a pool of BLAS threads in each would only fight for the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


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


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)
