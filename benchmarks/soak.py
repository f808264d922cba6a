"""Two 5 MP cameras at 20 frames a second, through a GenTL producer into the real service, while plates pass.

    python -m benchmarks.soak [--minutes 15] [--history 3000]

The service has no bundle at first. It retrains its networks on a history of so many pieces, and is made to start
again whenever it has finished. This needs gcc and 2 GB of temporary disk, and exits with 1 if a limit is passed.
The plates are simulated, and rolled with both profiles.
"""

import argparse
import asyncio
import itertools
import socket
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.timing import print_markdown
from platevision.core.messages import STANDS, Health, Measurement, Outline, PieceLeft, Subscribe
from platevision.edge.history.database import opened_as_stored
from platevision.edge.history.reading import read_fact
from platevision.edge.service.learning import TRAINER
from platevision.simulator.frames import ImagingConditions, Plate, Renderer, mill_camera
from platevision.simulator.level2 import connect, sizing_order, slab_order
from platevision.simulator.rolling import EXAMPLE_LIMITS
from tests.faults.past import roll_past
from tests.gentl.rig import CameraRig
from tests.service import plant

CAMERA = mill_camera((2448, 2048))
FRAMES_PER_S = 20
WEATHER = ImagingConditions(steam=0.4, scale=0.05, mottling=0.03)
STEP_MM, OUT_OF_VIEW_MM = 250, 2800  # 5 m/s
PLATE_EVERY_S = 10.0  # several times a real mill's pace, and under both cameras at once
REQUESTS_PER_S = 10
REQUESTS = {"sizing": sizing_order, "broadsiding": slab_order}  # for each slab, in turn

LEAST_SHARE_TRAINING = 0.5  # of the requests

MOST_MEMORY_MB = 700
COMPUTER_MB = 2000  # the least that the manual asks for
MOST_GROWTH_MB = 10
MOST_P99_MS = 20
MOST_ERROR_MM = 1.0  # the two plates that take turns differ by far more than this
MOST_LENGTH_ERROR_MM, MOST_DELAY_S = 15.0, 2.0  # of an outline


@dataclass
class Record:
    reply_ms: dict = field(default_factory=lambda: defaultdict(list))  # these two are by pass
    reply_codes: dict = field(default_factory=lambda: defaultdict(Counter))
    training_pid: int | None = None  # of the retraining process, as last seen
    training_reply_ms: list = field(default_factory=list)  # of the requests during which it ran
    total_memory_mb: list = field(default_factory=list)  # each second: resident, with the retraining process
    memory_mb: list = field(default_factory=list)  # without that process: resident, and with shared pages counted once
    end_errors_mm: list = field(default_factory=list)  # infinite for an end that never came
    outlines: list = field(default_factory=list)  # the error of each length in mm, and its delay after the tail in s
    # Counting memory walks each process's page tables, which no mill would have its service compete with.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


def poses(piece, stand):
    """The piece after a stand's last pass, in each frame that shows it."""
    event, ends = plant.last_pass(piece, stand), plant.ends_at(piece, stand)
    length_mm = (
        piece.slab.volume_mm3 / (event.width_mm * event.thickness_mm) - ends.head_mm.mean() - ends.tail_mm.mean()
    )
    plate = Plate(
        event.width_mm, event.thickness_mm, length_mm, ends.head_mm, ends.tail_mm, 0.0, camber_mm=length_mm / 2000
    )
    widths_mm = piece.mid_widths_mm if stand == "roughing" else piece.widths_mm
    plate = replace(plate, uneven_mm=widths_mm - event.width_mm)
    return [plate.at(x_mm) for x_mm in np.arange(-OUT_OF_VIEW_MM, length_mm + OUT_OF_VIEW_MM, STEP_MM)]


def film(pieces, stand):
    """The empty table, and then each piece going by."""
    renderer, rng = Renderer(CAMERA), np.random.default_rng(0)
    yield renderer.render([], WEATHER, rng)
    yield from (renderer.render([plate], WEATHER, rng) for piece in pieces for plate in poses(piece, stand))


def passage(pieces, index, stand):
    """The frames of `film` that show the piece of this index."""
    first = 1 + sum(len(poses(piece, stand)) for piece in pieces[:index])
    return range(first, first + len(poses(pieces[index], stand)))


async def await_outline(level2, piece, stand, record):
    """Call it as the piece's frames begin. The delay counts from when the tail's shear line leaves the view."""
    plate, *_ = shown = poses(piece, stand)
    view_ends_mm = CAMERA.table_from_pixels(np.array([[CAMERA.image_size[0] / 2, 0]]))[0, 0]
    gone_s = time.monotonic() + sum(each.head_x_mm - each.length_mm < view_ends_mm for each in shown) / FRAMES_PER_S
    record.outlines.append(result := [np.inf, np.inf])
    with suppress(TimeoutError):
        outline = await asyncio.wait_for(level2.take(Outline, piece_id=piece.piece_id, stand=stand), 2 * PLATE_EVERY_S)
        if not outline.valid:
            print(f"The outline of {piece.piece_id} after {stand} is refused: {outline.reason}", file=sys.stderr)
        result[:] = abs(outline.length_mm - plate.own_outline_mm()[:, 0].max()), time.monotonic() - gone_s


def set_up(folder, pieces, metrics_port, **keys):
    rig, cameras = CameraRig(folder / "rig"), {}
    CAMERA.save(folder / "5mp.yaml")
    for index, stand in enumerate(STANDS):
        print(f"Rendering the {stand} camera's frames...", file=sys.stderr)
        rig.camera(index).load(film(pieces, stand), FRAMES_PER_S, drops_frames=True)
        cameras[stand] = rig.camera(index).config | {"calibration": "5mp.yaml", "exposure": {"steer": True}}
    return rig, plant.write_config(
        folder,
        EXAMPLE_LIMITS,
        cameras=cameras,
        mode="closed_loop",
        links={"tcp": {"json_port": 0, "telegram_port": 0}, "opcua": {"port": 0}},
        tracking={"clearing_s": 0},
        metrics={"port": metrics_port},
        **keys,
    )


async def roll_plates(level2, rig, pieces, count, record):
    for number in range(count):
        index = number % len(pieces)
        piece = replace(pieces[index], piece_id=f"PLATE{number}")
        for profiled_pass, request_for in REQUESTS.items():
            await level2.request(request_for(piece))
            await level2.request(plant.applied(piece, profiled_pass))
        waits = [asyncio.sleep(PLATE_EVERY_S)]
        for camera, stand in enumerate(STANDS):
            await level2.request(plant.last_pass(piece, stand))
            rig.camera(camera).play(passage(pieces, index, stand))
            waits.append(asyncio.create_task(await_outline(level2, piece, stand, record)))
        await asyncio.gather(*waits)
        for stand, end in itertools.product(STANDS, ("head", "tail")):
            found = level2.take_if_here(Measurement, piece_id=piece.piece_id, stand=stand, end=end, valid=True)
            truth_mm = getattr(plant.ends_at(piece, stand), f"{end}_mm")
            record.end_errors_mm.append(np.abs(found.contour_mm - truth_mm).mean() if found else np.inf)
        await level2.request(PieceLeft(piece_id=piece.piece_id))
        level2.received.clear()
        if number % 6 == 5:
            print(f"{number + 1} of {count} plates, {record.memory_mb[-1][0]:.0f} MB", file=sys.stderr)


async def ask_for_settings(level2, record):
    rng = np.random.default_rng(5)
    for number in itertools.count():
        order = plant.SIZING_MILL.order(rng, f"ASKED{number}")
        for profiled_pass, request_for in REQUESTS.items():
            await asyncio.sleep(rng.uniform(0, 2 / REQUESTS_PER_S))  # at random, so as not to keep step with the frames
            request = request_for(order)
            async with record.turn:
                training_pid, began_s = record.training_pid, time.perf_counter()
                reply = await level2.request(request)
                record.reply_ms[profiled_pass].append(reply_ms := 1000 * (time.perf_counter() - began_s))
            if training_pid and psutil.pid_exists(training_pid):
                record.training_reply_ms.append(reply_ms)
            record.reply_codes[profiled_pass][reply.code] += 1
        await level2.request(PieceLeft(piece_id=order.piece_id, rejected=True))
        level2.received.clear()


async def watch_processes(service, record):
    def measure():
        sizes, training_pid = {}, None
        for process in (service, *service.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):  # a training has just ended
                training_pid = process.pid if TRAINER in process.cmdline() else training_pid
                sizes[process.pid] = process.memory_full_info()
        record.training_pid = training_pid
        record.total_memory_mb.append(sum(size.rss for size in sizes.values()) / 1e6)
        sizes.pop(training_pid, None)
        record.memory_mb.append(np.sum([(size.rss, size.pss) for size in sizes.values()], axis=0) / 1e6)

    while True:
        async with record.turn:
            await asyncio.to_thread(measure)
        await asyncio.sleep(1)


@contextmanager
def always_retraining(data_folder, history_pieces):
    """Make the service believe that the whole history has come since its last training, so that the next is due."""

    def forget():
        with opened_as_stored(data_folder) as connection:
            while not is_over.wait(0.5):
                if read_fact(connection, "retrained_row") != "0":
                    facts = "('retrained_row', 0), ('retrained_pieces', ?)"
                    connection.execute(f"INSERT OR REPLACE INTO facts VALUES {facts}", [history_pieces])

    is_over = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        forgetting = thread.submit(forget)
        try:
            yield
        finally:
            is_over.set()
        forgetting.result()


async def soak(service, rig, pieces, plate_count):
    record = Record()
    async with connect(service.port()) as level2, connect(service.port()) as asker:
        await asyncio.wait_for(level2.take(Health, state="normal"), plant.PATIENCE_S)
        await level2.request(Subscribe())
        async with asyncio.TaskGroup() as group:
            asking = group.create_task(ask_for_settings(asker, record))
            watching = group.create_task(watch_processes(psutil.Process(service.process.pid), record))
            await roll_plates(level2, rig, pieces, plate_count, record)
            asking.cancel()
            watching.cancel()
    return record


def spare_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def metrics_page(port):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        return page.read().decode()


def camera_counts(metrics_port):
    """The service's own counters, added up over both cameras."""
    families = {family.name: family for family in text_string_to_metric_families(metrics_page(metrics_port))}
    names = ("frames", "dropped_frames", "refused_frames", "restarts")
    return [int(sum(sample.value for sample in families[f"platevision_camera_{name}"].samples)) for name in names]


def verdicts(record, counts, seconds):
    """Rows of what was measured, its figure, its limit, and whether it keeps to that."""
    frames, dropped, refused, restarts = counts
    due_frames = round(len(STANDS) * FRAMES_PER_S * seconds)
    resident_mb, shared_once_mb = np.transpose(record.memory_mb)
    fifths_mb = [np.median(part) for part in np.array_split(resident_mb, 5)]
    growth_mb = fifths_mb[-1] - fifths_mb[1]  # the first fifth is for warming up
    peak = f"{resident_mb.max():.0f} MB ({shared_once_mb.max():.0f} with shared pages counted once)"
    right, ends = int(np.sum(np.less(record.end_errors_mm, MOST_ERROR_MM))), len(record.end_errors_mm)
    length_errors_mm, delays_s = np.transpose(record.outlines)
    whole = int(np.sum(length_errors_mm < MOST_LENGTH_ERROR_MM))
    return [
        ("Frames measured", frames, f"at least {due_frames}", frames >= due_frames),
        ("Frames dropped or refused", dropped + refused, 0, dropped + refused == 0),
        ("Camera restarts", restarts, 0, restarts == 0),
        (f"Ends on the right piece, within {MOST_ERROR_MM:g} mm", right, ends, right == ends),
        (
            f"Outlines on the right piece, within {MOST_LENGTH_ERROR_MM:g} mm in length",
            whole,
            len(delays_s),
            whole == len(delays_s),
        ),
        (
            "From the tail leaving the view to its outline, longest",
            f"{delays_s.max():.2f} s (median {np.median(delays_s):.2f})",
            f"at most {MOST_DELAY_S:g}",
            delays_s.max() <= MOST_DELAY_S,
        ),
        (
            "Memory of the service and cameras, peak",
            peak,
            f"under {MOST_MEMORY_MB}",
            resident_mb.max() < MOST_MEMORY_MB,
        ),
        (
            "Memory in each fifth of the run",
            ", ".join(f"{mb:.0f}" for mb in fifths_mb) + " MB",
            f"grows by under {MOST_GROWTH_MB} after the second",
            growth_mb < MOST_GROWTH_MB,
        ),
        *(reply_verdict(f"Request for {name} over TCP, 99th percentile", record.reply_ms[name]) for name in REQUESTS),
        *(answer_verdict(f"Answers for {name}", record.reply_codes[name]) for name in REQUESTS),
    ]


def answer_verdict(name, codes):
    modelled = codes["recommended"] + codes["declined"] == codes.total() and codes["recommended"] > codes["declined"]
    return name, ", ".join(f"{count} {code}" for code, count in codes.items()), "from the model", modelled


def reply_verdict(name, reply_ms):
    median_ms, p99_ms, longest_ms = np.percentile(reply_ms or [np.nan], [50, 99, 100])
    figures = f"{p99_ms:.1f} ms (median {median_ms:.1f}, longest {longest_ms:.1f})"
    return name, figures, f"at most {MOST_P99_MS}", p99_ms <= MOST_P99_MS


def training_verdicts(record, log):
    """More rows like those of `verdicts`, on the service's retraining."""
    requests = sum(map(len, record.reply_ms.values()))
    share, peak_mb = len(record.training_reply_ms) / requests, max(record.total_memory_mb)
    started, failed = log.count("retraining the networks"), log.count("retraining failed")
    return [
        (
            "Requests while a model trained",
            f"{share:.0%} of {requests:,}",
            f"over {LEAST_SHARE_TRAINING:.0%}",
            share > LEAST_SHARE_TRAINING,
        ),
        reply_verdict("Their 99th percentile", record.training_reply_ms),
        ("Trainings", f"{started} started, {failed} failed", "none fails", not failed),
        ("Memory with the training, peak", f"{peak_mb:.0f} MB", f"under {COMPUTER_MB:,}", peak_mb < COMPUTER_MB),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--history", type=int, default=3000, help="pieces; the service trains on 3,000 at the most")
    arguments = parser.parse_args()
    plate_count = max(1, round(arguments.minutes * 60 / PLATE_EVERY_S))
    pieces, metrics_port = plant.rolled_pieces(2, mill=plant.SIZING_MILL), spare_port()
    with tempfile.TemporaryDirectory() as folder:
        rig, config = set_up(Path(folder), pieces, metrics_port)
        print("Rolling the history...", file=sys.stderr)
        roll_past(data := Path(folder) / "data", arguments.history, CAMERA, mill=plant.SIZING_MILL)
        with plant.ServiceProcess(config) as service, always_retraining(data, arguments.history):
            service.wait_for_log("running in closed_loop mode")
            record = asyncio.run(soak(service, rig, pieces, plate_count))
            time.sleep(2)  # the counters are published once a second
            rows = verdicts(record, camera_counts(metrics_port), plate_count * PLATE_EVERY_S)
            rows += training_verdicts(record, service.log)
    title = f"Soak: two simulated 5 MP cameras for {plate_count * PLATE_EVERY_S / 60:.3g} minutes"
    print_markdown(title, ["", "Result", "Limit"], [row[:3] for row in rows])
    outside = [f"Outside its limit ({limit}): {name}: {figure}" for name, figure, limit, holds in rows if not holds]
    return "\n".join(outside) or None  # sys.exit prints a text, and exits with 1


if __name__ == "__main__":
    sys.exit(main())
