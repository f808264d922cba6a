"""How often the proof's 95% interval holds the true saving, in simulated trials.

python -m benchmarks.proof_coverage [--repeats 2000]
"""

import argparse
from dataclasses import replace

from benchmarks.timing import print_markdown
from tests.dashboard.trials import TRIALS

SLABS = 5000


def row(name, trial, repeats):
    zero, some = (replace(trial, saving=saving).coverage(repeats, SLABS) for saving in (0, 0.4))
    return [name, f"{zero[0]:.1%}", f"{some[0]:.1%}", f"{zero[1]:+.1f}", f"±{zero[2]:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000)
    repeats = parser.parse_args().repeats
    header = ["Trial", "Covered, no saving", "Covered, 40% saving", "Bias at no saving, points", "Interval, points"]
    print_markdown("The proof's coverage", header, (row(name, trial, repeats) for name, trial in TRIALS.items()))


if __name__ == "__main__":
    main()
