"""The full fault drill: `make faults`. A part of it: `make faults ARGS='--mill single-stand --only hang'`."""

import argparse
import asyncio
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import print_markdown
from tests.faults.drill import Drill
from tests.faults.learning import LearningDrill
from tests.faults.ledger import VALID_SETS, WRONGS
from tests.faults.mill import MILLS

COLUMNS = ("acknowledged", *VALID_SETS.values(), "ends", *WRONGS)
KILLS = {"two-stand": 100, "single-stand": 25}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, help=f"on each mill; by default {KILLS}")
parser.add_argument("--bad-telegrams", type=int, default=10_000)
parser.add_argument("--only", nargs="+", choices=[*Drill.FAULTS, *LearningDrill.FAULTS])
parser.add_argument("--mill", choices=MILLS, help="by default, each in turn")
arguments = parser.parse_args()

wrongs = []
for mill in [arguments.mill] if arguments.mill else MILLS:
    rows, kills = [], KILLS[mill] if arguments.kills is None else arguments.kills
    for kind, sizes in ((Drill, (kills, arguments.bad_telegrams)), (LearningDrill, ())):
        if chosen := [name for name in kind.FAULTS if name in (arguments.only or kind.FAULTS)]:
            with tempfile.TemporaryDirectory() as folder:
                drill = kind(Path(folder), mill, *sizes)
                asyncio.run(drill.run(chosen, announce=partial(print, f"{mill}:", end="...\n", file=sys.stderr)))
            for fault, outcome in drill.outcomes.items():
                rows.append([fault, outcome, *(drill.ledger.counts[fault][column] for column in COLUMNS)])
            wrongs += [f"{mill}: {wrong}" for wrong in drill.ledger.wrongs]
    headings = ["Fault", "The service", *map(str.capitalize, COLUMNS)]
    print_markdown(f"Faults, on a simulated {mill} mill", headings, rows)
sys.exit("\n".join(wrongs) or 0)
