"""How every benchmark measures and prints."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:.0f} MB"


def time_command(*args: object, exit_codes: Sequence[int] = (0,), typed: str = "") -> Cost:
    """Run `platevision ARGS` as a user would, start-up included. `typed` is its standard input."""
    # A child's peak memory starts from its parent's, so a small Python stands in between.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "print(code, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", launcher, sys.executable, "-m", "platevision", *map(str, args)]
    result = subprocess.run(command, input=typed, capture_output=True, text=True, check=True)
    code, seconds, peak_kb = result.stdout.split()
    if int(code) not in exit_codes:
        raise SystemExit(f"platevision {' '.join(map(str, args))} failed:\n{result.stderr}")
    return Cost(float(seconds), int(peak_kb) / 1024)


def median_seconds(work: Callable[[], object], repeats: int = 9) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def print_markdown(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
