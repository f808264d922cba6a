"""The service over a growing history, with both profiles: its start, its requests and the commands on its data.

python -m benchmarks.service [--pieces 3000] [--requests 300]

The usual history is about four days', at a piece every two minutes. Ten times that needs 2 GB of temporary disk.
"""

import argparse
import asyncio
import json
import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil

from benchmarks import soak
from benchmarks.timing import median_seconds, print_markdown, time_command
from platevision.core.messages import Health
from platevision.edge.history.database import opened
from platevision.edge.history.reading import ALL_TIME, pieces_in
from platevision.edge.history.store import History
from platevision.edge.history.summaries import summarise
from platevision.simulator.level2 import connect
from platevision.simulator.rolling import EXAMPLE_LIMITS
from tests.faults.past import PIECE_EVERY_S, roll_past
from tests.service import plant

TEMPLATES = 50
SHARES = {"export": 0.2, "replay": 0.05}  # of the history: 600 and 150 of 3,000 pieces


def fill_history(folder, count, whole):
    """Roll a few pieces through the real decisions, and store copies of them as a long past.

    Only the latest `whole` get their records, with the contours. The others have just their rows of figures.
    """
    roll_past(folder / "templates", TEMPLATES, plant.CAMERA, mill=plant.SIZING_MILL)
    with opened(folder / "templates") as connection:
        templates, now_at = list(pieces_in(connection, ALL_TIME)), time.time()

    def identity(row):
        return {"id": row, "piece_id": f"H{row:07d}", "created_at": now_at - (count - row) * PIECE_EVERY_S}

    def copy(row):
        record, shift_s = templates[row % TEMPLATES], (row - row % TEMPLATES) * PIECE_EVERY_S

        def later(each, *times, **changes):
            return replace(each, **{name: getattr(each, name) + shift_s for name in times}, **changes)

        profiles = {
            name: later(each, "applied_s", setup=later(each.setup, "issued_s", "expires_s", sequence=2 * row + number))
            for number, (name, each) in enumerate(record.profiles.items())
        }
        passes = tuple(later(event, "bite_s", piece=row) for event in record.passes)
        ends = tuple(later(end, "seen_s", "decided_s") for end in record.ends)
        parts = {"profiles": profiles, "passes": passes, "ends": ends}
        return later(record, "created_s", "touched_s", "left_s", **parts, **identity(row))

    figures, first_whole = list(map(summarise, templates)), max(count - whole, 0) + 1
    insert = f"INSERT INTO pieces ({', '.join(figures[0])}) VALUES (:{', :'.join(figures[0])})"
    with closing(History(folder / "data")) as history:
        with history.writing():
            rows = (figures[row % TEMPLATES] | identity(row) for row in range(1, first_whole))
            history.connection.executemany(insert, rows)
        for start in range(first_whole, count + 1, 1000):
            history.save(map(copy, range(start, min(start + 1000, count + 1))))
            history.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


async def reply_times(port, count):
    rng, times_ms = np.random.default_rng(6), {name: [] for name in soak.REQUESTS}
    async with connect(port) as level2:
        await asyncio.wait_for(level2.take(Health, state="normal"), plant.PATIENCE_S)
        for number in range(count):
            order = plant.SIZING_MILL.order(rng, f"N{number}")
            for name, request_for in soak.REQUESTS.items():
                request, started_s = request_for(order), time.perf_counter()
                setup = await level2.request(request)
                times_ms[name].append(1000 * (time.perf_counter() - started_s))
                assert setup.code in ("recommended", "declined"), setup
                await asyncio.sleep(0.005)
    return {
        f"{name.capitalize()} request over TCP, median and 99th percentile": "{:.1f} and {:.1f} ms".format(
            *np.percentile(each, [50, 99])
        )
        for name, each in times_ms.items()
    }


def bare_flush_ms(folder):
    with (folder / "flush").open("wb", buffering=0) as file:
        return 1000 * median_seconds(lambda: (file.write(bytes(4096)), os.fdatasync(file.fileno())), 99)


def running(config, requests, metrics_port):
    results = {}
    for start in ("Start that learns again from the history", "Usual start"):
        started_s = time.perf_counter()
        with plant.ServiceProcess(config) as service:
            service.wait_for_log("running in")
            results[start] = f"{time.perf_counter() - started_s:.1f} s"
            results |= asyncio.run(reply_times(service.port(), requests if start == "Usual start" else 1))
            metrics_s = median_seconds(lambda: soak.metrics_page(metrics_port))
            memory_mb = psutil.Process(service.process.pid).memory_info().rss / 1e6
            service.stop()
    return results | {
        "Baseline: one bare flush to this disk": f"{bare_flush_ms(config.parent):.1f} ms",
        "The page of metrics": f"{1000 * metrics_s:.1f} ms",
        "Memory without cameras or OPC UA": f"{memory_mb:.0f} MB",
    }


def commands(config, other_bundle, count):
    folder, database = config.parent, config.parent / "data" / "history.sqlite"
    for name, share in SHARES.items():
        since = f"{datetime.fromtimestamp(time.time() - share * count * PIECE_EVERY_S):%Y-%m-%dT%H:%M}"
        yield f"`{name}` the latest {share:.0%}", time_command(name, config, "--since", since, "-o", folder / "out.csv")
    with closing(sqlite3.connect(database)) as connection:
        records = connection.execute("SELECT record FROM piece_records WHERE id > ?", [(1 - SHARES["export"]) * count])
        parsing_s = median_seconds(lambda: sum(len(json.loads(text)) for (text,) in records), 1)
    yield "Baseline: only parsing the exported records' JSON", f"{parsing_s:.2f} s"
    yield "`backup`", time_command("backup", config, "-o", folder / "backup")
    shutil.rmtree(folder / "backup")
    copy_s = median_seconds(lambda: shutil.copy(database, folder / "copy"), 1)
    yield "Baseline: copying the database, unchecked", f"{copy_s:.2f} s for {database.stat().st_size / 1e6:,.0f} MB"
    yield "`check --files-only`", time_command("check", config, "--files-only")
    for name, *rest in (("activate", other_bundle), ("rollback",), ("release",), ("log",)):
        yield f"`model {name}`", time_command("model", name, config, *rest)


def measure(bundles, count, requests):
    with tempfile.TemporaryDirectory() as scratch:
        fill_history(folder := Path(scratch), count, whole=count)
        keys = {"model": str(bundles[0]), "history": {"keep_free_gb": 0}, "metrics": {"port": soak.spare_port()}}
        config = plant.write_config(folder, EXAMPLE_LIMITS, mode="closed_loop", **keys)
        return running(config, requests, keys["metrics"]["port"]) | dict(commands(config, bundles[1], count))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pieces", type=int, default=3000)
    parser.add_argument("--requests", type=int, default=300, help="for each pass")
    arguments = parser.parse_args()
    counts = arguments.pieces, 10 * arguments.pieces
    with tempfile.TemporaryDirectory() as scratch:
        bundles = [plant.train_bundle(Path(scratch) / str(seed), seed, mill=plant.SIZING_MILL) for seed in range(2)]
        columns = [measure(bundles, count, arguments.requests) for count in counts]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_markdown("The service and its history", ["", *(f"{count:,} pieces" for count in counts)], rows)


if __name__ == "__main__":
    main()
