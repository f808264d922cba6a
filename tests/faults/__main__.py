"""The full fault drill: `make faults`."""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import print_markdown
from tests.faults.drill import Drill
from tests.faults.ledger import WRONGS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--bad-telegrams", type=int, default=10_000)
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as folder:
    drill = Drill(Path(folder), arguments.kills, arguments.bad_telegrams)
    asyncio.run(drill.run(announce=lambda fault: print(f"{fault}...", file=sys.stderr)))

columns = ("acknowledged", "valid sets", "ends", *WRONGS)
rows = [
    [fault, outcome, *(drill.ledger.counts[fault][column] for column in columns)]
    for fault, outcome in drill.outcomes.items()
]
print_markdown("Faults, on a simulated mill", ["Fault", "The service", *map(str.capitalize, columns)], rows)
sys.exit("\n".join(drill.ledger.wrongs) or 0)
