"""The demo, and the commands whose work has no size: python -m benchmarks.demo [PLATES]

The simulated GenICam cameras need gcc.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.timing import print_markdown, time_command
from tests.gentl.rig import CameraRig
from tests.service import plant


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


def command_rows(folder: Path) -> list[list[object]]:
    rig, store, client = CameraRig(folder / "rig"), folder / "certificates", folder / "level2.der"
    rig.camera(0).load(plant.film([], "roughing"))
    config = plant.write_config(folder, cameras={"roughing": rig.camera(0).config | {"calibration": "camera.yaml"}})
    snapshot = folder / "table.png", "--producer", rig.producer, "--serial", rig.camera(0).serial
    commands = {
        "--version": [],
        "example": [folder / "example"],
        "init": [folder / "mill"],
        "check": [config],
        "cameras": ["--producer", rig.producer],
        "cameras --snapshot": snapshot,
        "certificates make": [store],
        "certificates client": [client],
        "certificates trust": [store, client, "--role", "level2"],
        "certificates list": [store],
        "certificates distrust": [store, client],
        "login set": [config, "pulpit"],
        "login list": [config],
        "login remove": [config, "pulpit"],
    }
    (folder / "data").mkdir()
    return [[name, time_command(*name.split(), *rest, typed="a long password")] for name, rest in commands.items()]


def main(plates: int) -> None:
    header = ["Plates", "First plate s", "Each further plate s", "In all s", "Peak MB"]
    print_markdown("platevision demo", header, map(watch_demo, (plates, 10 * plates)))
    with tempfile.TemporaryDirectory() as scratch:
        rows = command_rows(Path(scratch))
    print_markdown("Commands for setting up; `--version` is the baseline", ["Command", "Time and peak memory"], rows)


if __name__ == "__main__":
    main(max(2, int(sys.argv[1])) if len(sys.argv) > 1 else 3)
