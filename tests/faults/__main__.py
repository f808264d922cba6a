"""The full fault drill: `make faults`. One fault alone: `make faults ARGS='--only learning'`."""

import argparse
import asyncio
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import print_markdown
from tests.faults.drill import Drill
from tests.faults.learning import LearningDrill
from tests.faults.ledger import WRONGS

COLUMNS = ("acknowledged", "valid sets", "ends", *WRONGS)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--bad-telegrams", type=int, default=10_000)
parser.add_argument("--only", nargs="+", choices=[*Drill.FAULTS, *LearningDrill.FAULTS])
arguments = parser.parse_args()

rows, wrongs = [], []
for kind, sizes in ((Drill, (arguments.kills, arguments.bad_telegrams)), (LearningDrill, ())):
    if chosen := [name for name in kind.FAULTS if name in (arguments.only or kind.FAULTS)]:
        with tempfile.TemporaryDirectory() as folder:
            drill = kind(Path(folder), *sizes)
            asyncio.run(drill.run(chosen, announce=partial(print, end="...\n", file=sys.stderr)))
        for fault, outcome in drill.outcomes.items():
            rows.append([fault, outcome, *(drill.ledger.counts[fault][column] for column in COLUMNS)])
        wrongs += drill.ledger.wrongs
print_markdown("Faults, on a simulated mill", ["Fault", "The service", *map(str.capitalize, COLUMNS)], rows)
sys.exit("\n".join(wrongs) or 0)
