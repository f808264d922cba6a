"""The service over a growing history: slab requests, its start, export and replay.

python -m benchmarks.service [--pieces 20000]
"""

import argparse
import asyncio
import os
import sqlite3
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil

from benchmarks.timing import median_seconds, print_markdown, time_command
from platevision.core.messages import Health
from platevision.edge.history.reading import ALL_TIME, find_pieces, pieces_in
from platevision.edge.history.store import History
from platevision.simulator.level2 import connect, slab_request
from tests.service import plant
from tests.service.desk import Desk

TEMPLATES = 50
PIECE_EVERY_S = 120
TRAINING_SHARE = 0.15  # of the history, for export and replay: 3,000 of 20,000 pieces


def fill_history(folder, bundle, count):
    """Roll a few pieces through the real decisions, and store copies of them as a long past."""
    desk, rng = Desk(folder / "templates", bundle, learning=True), np.random.default_rng(5)
    for number in range(TEMPLATES):
        desk.roll(plant.MILL.roll(plant.MILL.order(rng, f"T{number}"), rng))
    templates = list(pieces_in(desk.history.connection, ALL_TIME))
    now_at = time.time()

    def copy(row):
        record, shift_s = templates[row % TEMPLATES], row * PIECE_EVERY_S
        profile = record.broadsiding
        setup = replace(profile.setup, sequence=row, issued_s=profile.setup.issued_s + shift_s)
        return replace(
            record.with_profile("broadsiding", setup=setup, applied_s=profile.applied_s + shift_s),
            id=row,
            piece_id=f"H{row:07d}",
            created_at=now_at - (count - row) * PIECE_EVERY_S,
            **{name: getattr(record, name) + shift_s for name in ("created_s", "touched_s")},
            passes=tuple(replace(event, piece=row, bite_s=event.bite_s + shift_s) for event in record.passes),
            ends=tuple(replace(end, decided_s=end.decided_s + shift_s) for end in record.ends),
        )

    with closing(History(folder / "data")) as history:
        for start in range(1, count + 1, 1000):
            history.save(map(copy, range(start, min(start + 1000, count + 1))))
            history.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


async def reply_times_ms(port, count):
    rng, times_ms = np.random.default_rng(6), []
    async with connect(port) as level2:
        await level2.take(Health, state="normal")
        for number in range(count):
            order = plant.MILL.order(rng, f"N{number}")
            request, started_s = slab_request(order.piece_id, order.slab, order.broadsiding), time.perf_counter()
            setup = await level2.request(request)
            times_ms.append(1000 * (time.perf_counter() - started_s))
            assert setup.code in ("recommended", "declined"), setup
            await asyncio.sleep(0.01)
    return np.percentile(times_ms, [50, 99])


def bare_flush_ms(folder):
    with (folder / "flush").open("wb", buffering=0) as file:
        return 1000 * median_seconds(lambda: (file.write(bytes(4096)), os.fdatasync(file.fileno())), 99)


def measure(folder, bundle, count, requests):
    fill_history(folder, bundle, count)
    config = plant.write_config(folder, mode="closed_loop", model=str(bundle), history={"keep_free_gb": 0})
    database, started_s = folder / "data" / "history.sqlite", time.perf_counter()
    with plant.ServiceProcess(config) as service:
        service.wait_for_log("running in")
        start_s = time.perf_counter() - started_s
        median_ms, p99_ms = asyncio.run(reply_times_ms(service.port(), requests))
        memory_mb = psutil.Process(service.process.pid).memory_info().rss / 1e6
    with closing(sqlite3.connect(database)) as connection:
        search_s = median_seconds(lambda: list(find_pieces(connection, "piece_id = ?", f"H{count // 2:07d}")))
        sums = "SELECT held_out, total(crop_kg), avg(prediction_error_mm) FROM pieces GROUP BY held_out"
        sum_s = median_seconds(lambda: connection.execute(sums).fetchall())
    since = f"{datetime.fromtimestamp(time.time() - TRAINING_SHARE * count * PIECE_EVERY_S):%Y-%m-%dT%H:%M}"
    export = time_command("export", config, "--since", since, "-o", folder / "history.csv")
    replay = time_command("replay", config, "--since", since)
    return {
        "Slab request over TCP, median and 99th percentile": f"{median_ms:.1f} and {p99_ms:.1f} ms",
        "Baseline: one bare flush to this disk": f"{bare_flush_ms(folder):.1f} ms",
        "Start, and memory without cameras or OPC UA": f"{start_s:.1f} s, {memory_mb:.0f} MB",
        "Find a piece by its id": f"{1000 * search_s:.1f} ms",
        "Sum the crop of all pieces": f"{1000 * sum_s:.0f} ms",
        f"`export` the latest {TRAINING_SHARE:.0%}": f"{export.seconds:.1f} s, {export.peak_mb:.0f} MB",
        f"`replay` the latest {TRAINING_SHARE:.0%}": f"{replay.seconds:.1f} s, {replay.peak_mb:.0f} MB",
        "Database": f"{database.stat().st_size / 1e6:,.0f} MB",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pieces", type=int, default=20_000)
    parser.add_argument("--requests", type=int, default=1000)
    arguments = parser.parse_args()
    counts, columns = (arguments.pieces, 10 * arguments.pieces), []
    with tempfile.TemporaryDirectory() as scratch:
        bundle = plant.train_bundle(Path(scratch) / "bundle")
        for count in counts:
            columns.append(measure(Path(scratch) / str(count), bundle, count, arguments.requests))
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_markdown("The service and its history", ["", *(f"{count:,} pieces" for count in counts)], rows)


if __name__ == "__main__":
    main()
