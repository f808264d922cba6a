"""The demo, the example files and the certificate command: python -m benchmarks.demo [PLATES]"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.timing import print_markdown, time_command


def watch_demo(plates: int) -> list[str]:
    """Memory is that of the demo and its camera processes together, looked at with each plate."""
    command = [sys.executable, "-m", "platevision", "demo", "--plates", str(plates)]
    start_s, shown_s, peak_mb = time.perf_counter(), [], 0.0
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as demo:
        for line in demo.stdout:
            if line.startswith("S0"):
                shown_s.append(time.perf_counter() - start_s)
                with suppress(psutil.NoSuchProcess):
                    peak_mb = max(peak_mb, sum(each.memory_info().rss for each in [demo, *demo.children()]) / 2**20)
        if demo.wait():
            raise SystemExit(f"platevision demo --plates {plates} failed")
    pace_s = (shown_s[-1] - shown_s[0]) / (plates - 1)
    return [str(plates), f"{shown_s[0]:.1f}", f"{pace_s:.2f}", f"{time.perf_counter() - start_s:.1f}", f"{peak_mb:.0f}"]


def main(plates: int) -> None:
    header = ["Plates", "First plate s (target 30)", "Each further plate s", "In all s", "Peak MB"]
    print_markdown("platevision demo", header, map(watch_demo, (plates, 10 * plates)))
    with tempfile.TemporaryDirectory() as scratch:
        costs = {
            "--version (baseline)": time_command("--version"),
            "example": time_command("example", Path(scratch) / "example"),
            "certificates make": time_command("certificates", "make", Path(scratch) / "certificates"),
        }
    rows = ([name, f"{cost.seconds:.2f}", f"{cost.peak_mb:.0f}"] for name, cost in costs.items())
    print_markdown("Commands that write files to start from", ["Command", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main(max(2, int(sys.argv[1])) if len(sys.argv) > 1 else 10)
