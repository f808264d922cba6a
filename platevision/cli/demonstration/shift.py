"""Starts the real service, with a trained model or with nothing, and has the simulated line roll against it."""

import asyncio
import logging
import secrets
import signal
import tempfile
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from pathlib import Path

from platevision.calibration.camera import Calibration
from platevision.cli.demonstration.scoreboard import Scoreboard
from platevision.cli.options import CONFIG_FILE, LIMITS_FILE
from platevision.cli.terminal import CHECK_FAILED, INTERRUPTED, progress, say
from platevision.core.errors import InputError
from platevision.core.frame_feed import FrameFeed
from platevision.core.messages import Mode
from platevision.edge.dashboard.config import DashboardConfig
from platevision.edge.dashboard.logins import Logins
from platevision.edge.dashboard.server import served
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.service import Service
from platevision.edge.status.alarms import Alarms
from platevision.files.yaml_files import write_yaml
from platevision.simulator.control_room import LineStoppedError
from platevision.simulator.examples import example_history, write_examples, write_line_files
from platevision.simulator.filming import Camera
from platevision.simulator.layouts import LAYOUTS, Layout
from platevision.simulator.level2 import connect
from platevision.simulator.line import PATIENCE_S, SimulatedLine
from platevision.simulator.rolling import EXAMPLE_LIMITS

LATEST_DRIFT = 12  # the mill drifts half-way, or after this many slabs
FIRST_DAY_DRIFT, FIRST_DAY_HOLD_OUT = 100, 0.1  # so that the learning is seen first, on most slabs
LOGIN_NAME = "demo"
CONFIG = {
    "data_folder": "data",
    "limits": LIMITS_FILE,
    "hold_out_share": 0.3,  # more than a mill would choose, so that the proof comes within minutes
    "links": {"tcp": {"json_port": 0, "telegram_port": 0}, "opcua": {"port": 0}},
    "tracking": {"clearing_s": 0, "least_gap_s": 60},  # slabs follow within a second, and Level 2 is never late
    "history": {"max_gb": 0.5},
}


def run_demo(
    mill: str, plates: int | None, keep: Path | None, seed: int, first_day: bool, mode: Mode, hold_out: float | None
) -> int:
    """Run the demo on one of LAYOUTS, and return the exit code. On the `first_day`, the service starts with nothing."""
    logging.basicConfig(level=logging.WARNING, format="service: %(message)s")
    # On a busy computer the links are up before the cameras. The line waits for them, so that alarm is no news.
    logging.getLogger(Alarms.__module__).addFilter(lambda record: "camera: starting" not in record.getMessage())
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C does, it lets the folder be removed
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    board = Scoreboard(LAYOUTS[mill], first_day)
    try:
        with _workplace(keep, seed) as folder:
            config = _prepare(folder, board.layout, seed, first_day, mode, hold_out)
            ran_to_end = asyncio.run(_roll(config, plates, seed, board))
    except (LineStoppedError, ConnectionResetError) as error:
        say(f"failed: {error}")
        return CHECK_FAILED
    board.summarise()
    if keep:
        say(f"Kept in {keep}. Try: platevision export {keep / CONFIG_FILE} -o pieces.csv")
    if not ran_to_end:
        return INTERRUPTED
    for problem in board.problems():
        say(f"failed: {problem}")
    return CHECK_FAILED if board.problems() else 0


@contextmanager
def _workplace(keep: Path | None, seed: int) -> Iterator[Path]:
    if keep is None:
        with tempfile.TemporaryDirectory(prefix="platevision-demo-") as scratch:
            write_line_files(Path(scratch), LIMITS_FILE)
            yield Path(scratch)
    elif keep.exists() and any(keep.iterdir()):
        raise InputError(f"{keep}: is not empty; name a new folder")
    else:
        write_examples(keep, seed, LIMITS_FILE)
        yield keep


def _prepare(
    folder: Path, layout: Layout, seed: int, first_day: bool, mode: Mode, hold_out: float | None
) -> ServiceConfig:
    cameras = {
        name: {"calibration": "camera.yaml", "feed": f"feeds/{name}", "timeout_s": PATIENCE_S}
        | {"stands": list(place.stands), "side": place.side}
        for name, place in layout.cameras.items()
    }
    start = {"hold_out_share": FIRST_DAY_HOLD_OUT} if first_day else {"model": "model"}
    share = {} if hold_out is None else {"hold_out_share": hold_out}
    write_yaml(folder / CONFIG_FILE, CONFIG | {"mode": mode, "cameras": cameras} | start | share)
    if not first_day:
        _train(folder, layout, seed)
    return ServiceConfig.load(folder / CONFIG_FILE)


def _train(folder: Path, layout: Layout, seed: int) -> None:
    from platevision.models.plan_view.training.train import train  # slow to import, and a first day has no use for it

    history = example_history(layout.mill, seed)
    with progress() as report:

        def on_progress(_step: str, share_done: float) -> None:
            report(f"Training on {len(history)} simulated plates", share_done)

        train(history, EXAMPLE_LIMITS, folder / "model", seed=seed, report=False, quick=True, progress=on_progress)


async def _roll(config: ServiceConfig, plates: int | None, seed: int, board: Scoreboard) -> bool:
    """False if a signal cut it short."""
    service = Service(config.model_copy(update={"dashboard": None}), simulated_mill=True, seed=seed)
    service.stop_on_signals()
    say(f"Starting the service in {config.mode.replace('_', '-')} mode...")
    async with service, AsyncExitStack() as exits:
        say("It listens on 127.0.0.1: " + ", ".join(f"{link.name} port {link.port}" for link in service.links))
        await _open_dashboard(service, exits)
        rolling = asyncio.create_task(_play_the_mill(service, plates, seed, board))
        stopped = asyncio.create_task(service.run_until_stopped())
        await asyncio.wait([rolling, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        rolling.cancel()
        await asyncio.wait([rolling])
        return not rolling.cancelled() and rolling.result()


async def _open_dashboard(service: Service, exits: AsyncExitStack) -> None:
    try:
        address = await exits.enter_async_context(served(service, DashboardConfig()))
    except InputError:  # the usual port is taken
        address = await exits.enter_async_context(served(service, DashboardConfig(port=0)))
    password = secrets.token_hex(6)
    await asyncio.to_thread(Logins(service.config.data_folder).set, LOGIN_NAME, password)
    say(f"\nDashboard: {address}\nTo change the mode there, log in as {LOGIN_NAME} with the password {password}")


async def _play_the_mill(service: Service, plates: int | None, seed: int, board: Scoreboard) -> bool:
    cameras = {
        name: Camera(Calibration.load(camera.calibration), FrameFeed(feed), partial(_has_reported, service, name))
        for name, camera in service.config.cameras.items()
        if (feed := camera.feed)
    }
    drift_after = min((plates + 1) // 2, LATEST_DRIFT) if plates else LATEST_DRIFT
    if board.first_day:
        drift_after = FIRST_DAY_DRIFT
    async with connect(next(link.port for link in service.links if link.name == "json")) as level2:
        board.introduce()
        async for outcome in SimulatedLine(level2, board.layout, cameras, seed).roll(plates, drift_after):
            board.add(outcome)
    return True


def _has_reported(service: Service, camera: str, time_s: float) -> bool:
    """A camera's status follows the ends from the same frame, which by then are stored and published."""
    last_frame_s = service.stations[camera].camera.status.last_frame_s
    return last_frame_s is not None and last_frame_s >= time_s
