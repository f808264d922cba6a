"""The dashboard over a long history: each page's answer, two commands, and what five viewers cost the service.

python -m benchmarks.dashboard [--pieces 20000] [--minutes 0.5]

Viewers make the pages' requests at the pages' pace but draw nothing, as a browser on another computer would.
Only the latest pieces have their contours stored, since no page reads those of more than a few.
"""

import argparse
import asyncio
import multiprocessing
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from benchmarks import soak
from benchmarks.service import fill_history
from benchmarks.timing import median_seconds, print_markdown, time_command
from platevision.edge.history.database import opened
from platevision.simulator.rolling import EXAMPLE_LIMITS
from tests.dashboard.visits import address_of, client_of
from tests.service import plant

WHOLE_PIECES = 300
LIVE = {"live": 1.0, "cameras/roughing": 0.4, "cameras/finishing": 0.4}  # the pause after each request, in s
# All five watch the cameras, and three keep a second window on the whole history.
VIEWERS = [
    LIVE,
    LIVE,
    LIVE | {"trends": 5.0},
    LIVE | {"proof": 5.0, "allowances": 5.0},
    LIVE | {"pieces": 5.0, "pieces/{count}": 5.0},
]
BUSY_HISTORY = """
    UPDATE pieces SET hold_out_share = 0.1, held_out = abs(random()) % 10 = 0;
    INSERT OR IGNORE INTO end_counts
    SELECT DISTINCT CAST(created_at / 3600 AS INTEGER), cameras.column1, codes.column1, 1 FROM pieces,
        (VALUES ('roughing'), ('finishing')) AS cameras,
        (VALUES ('attributed'), ('earlier_pass'), ('hidden'), ('clipped')) AS codes;
"""
PLAIN_TREND = """
    SELECT avg(area_mm2), avg(crop_kg), avg(prediction_error_mm), avg(head_symmetry), avg(tail_symmetry)
    FROM pieces GROUP BY CAST(created_at / 86400 AS INTEGER), followed
"""


def page_times(folder, bundle, count):
    fill_history(folder, count, WHOLE_PIECES)
    with opened(folder / "data") as connection:
        connection.executescript(BUSY_HISTORY)
        plain_s = median_seconds(lambda: connection.execute(PLAIN_TREND).fetchall(), 3)
    config = plant.write_config(folder, EXAMPLE_LIMITS, model=str(bundle), history={"keep_free_gb": 0})
    pages = {
        "Live": "live",
        "Piece": f"pieces/{count}",
        "Search by id": f"pieces?piece_id=H{count // 2:07d}",
        "Search by time": f"pieces?until={time.time() - 86400}",
        "Search at its worst: every id matches, no time does": "pieces?piece_id=H&until=1",
        "Trends, 8 hours": f"trends?since={time.time() - 8 * 3600}",
        "Trends, all": "trends",
        "Proof, all": "proof",
        "Allowances, all": "allowances",
        "Allowances as a workbook": "allowances.xlsx",
        "Learning, all": "learning",
        "Controls": "controls",
    }
    with plant.ServiceProcess(config) as service, client_of(service) as client:
        first_s = median_seconds(lambda: client.get("proof").raise_for_status(), 1)
        times_s = {
            name: median_seconds(lambda path=path: client.get(path).raise_for_status()) for name, path in pages.items()
        }
        memory_mb = psutil.Process(service.process.pid).memory_info().rss / 1e6
    times_s |= {"The first page, straight after a start": first_s, "Baseline: daily means in plain SQL": plain_s}
    return {name: f"{1000 * seconds:.0f} ms" for name, seconds in times_s.items()} | {
        "Memory without cameras or OPC UA": f"{memory_mb:.0f} MB",
        "`report`, all": time_command("report", config, "--since", "2000-01-01", "-o", folder / "report.html"),
        "`allowances`, all": time_command("allowances", config, "-o", folder / "allowances.xlsx"),
    }


def keep_asking(address, path, pause_s, stop):
    with httpx.Client(trust_env=False, timeout=plant.PATIENCE_S) as client:
        while not stop.wait(pause_s):
            client.get(f"{address}api/{path}").raise_for_status()


def view(address, viewers, count, stop):
    requests = [(path.format(count=count), pause_s) for viewer in viewers for path, pause_s in viewer.items()]
    with ThreadPoolExecutor(len(requests) + 1) as threads:
        list(threads.map(lambda request: keep_asking(address, *request, stop), requests))


@contextmanager
def watched(service, viewers, count):
    """The viewers have a process of their own, so that they do not delay the one that times the slab requests."""
    stop = multiprocessing.Event()
    process = multiprocessing.Process(target=view, args=(address_of(service), viewers, count, stop))
    process.start()
    try:
        yield
    finally:
        stop.set()
        process.join()
    assert process.exitcode == 0, "a viewer got no answer"


def viewers_cost(folder, bundle, count, plate_count):
    """The soak, on the history in `folder`: first unwatched, then with the viewers. Nothing is retrained."""
    pieces, metrics_port, columns = plant.rolled_pieces(2, mill=plant.SIZING_MILL), soak.spare_port(), []
    rig, config = soak.set_up(folder, pieces, metrics_port, model=str(bundle))
    for viewers in ([], VIEWERS):
        with opened(folder / "data") as connection:  # both runs use the same ids
            connection.execute("DELETE FROM pieces WHERE piece_id GLOB 'PLATE*' OR piece_id GLOB 'ASKED*'")
        with plant.ServiceProcess(config) as service, watched(service, viewers, count):
            record = asyncio.run(soak.soak(service, rig, pieces, plate_count))
            time.sleep(2)  # the counters are published once a second
            columns.append(soak.verdicts(record, soak.camera_counts(metrics_port), plate_count * soak.PLATE_EVERY_S))
    return [[alone[0], alone[1], seen[1]] for alone, seen in zip(*columns, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pieces", type=int, default=20_000)
    parser.add_argument("--minutes", type=float, default=0.5, help="of each soak")
    arguments = parser.parse_args()
    counts = (arguments.pieces, 10 * arguments.pieces)
    with tempfile.TemporaryDirectory() as scratch:
        bundle = plant.train_bundle(Path(scratch) / "bundle", mill=plant.SIZING_MILL)
        folders = [Path(scratch) / str(each) for each in counts]
        columns = [page_times(folder, bundle, count) for folder, count in zip(folders, counts, strict=True)]
        rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
        print_markdown("The dashboard's answers", ["Median", *(f"{count:,} pieces" for count in counts)], rows)
        rows = viewers_cost(folders[-1], bundle, counts[-1], max(1, round(arguments.minutes * 60 / soak.PLATE_EVERY_S)))
    title = f"Two simulated 5 MP cameras, with {counts[-1]:,} pieces stored"
    print_markdown(title, ["", "Baseline: no viewer", "Five viewers"], rows)


if __name__ == "__main__":
    main()
