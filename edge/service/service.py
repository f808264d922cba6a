"""Puts the parts together, and keeps them running."""

import asyncio
import gc
import logging
import random
import signal
import sqlite3
import sys
import time
from collections.abc import Coroutine, Iterable
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

from threadpoolctl import threadpool_limits

from platevision.core import messages
from platevision.core.errors import errors_at
from platevision.core.messages import (
    Accepted,
    Health,
    Mode,
    ModelRequest,
    Publication,
    Reply,
    Request,
    Subscribe,
    refuse,
)
from platevision.core.records.ends import EndRecord
from platevision.edge.advice.model_adviser import Knowledge, ModelAdviser
from platevision.edge.capture.heap import return_large_blocks
from platevision.edge.capture.messages import Preview
from platevision.edge.control.setups import Conditions, Obstacle, reviewed
from platevision.edge.dashboard import server as dashboard
from platevision.edge.history import changes, database, reading
from platevision.edge.history.store import History
from platevision.edge.links.factory import ListeningLink, make_links
from platevision.edge.service import health, systemd
from platevision.edge.service.clock import SteadyClock
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.controls import Controls
from platevision.edge.service.housekeeper import Housekeeper
from platevision.edge.service.learning import Learning
from platevision.edge.service.line import Line
from platevision.edge.service.metrics import Metrics
from platevision.edge.service.quality import QualityWatch
from platevision.edge.service.recovery import open_controller
from platevision.edge.service.sisters import ask_sister
from platevision.edge.service.station import Station
from platevision.edge.status.alarms import Alarm, Alarms
from platevision.edge.status.snapshot import LearningState, Snapshot
from platevision.edge.tracking.tracker import Interruption, TrackingEvent
from platevision.models.tabular.predictor import TableModel

TICK_S = 0.25
TICKS_A_HEARTBEAT = 4
STUCK_S = 30.0  # a job that takes longer than this stops the watchdog's feed
UPGRADE_PATIENCE_S = 3600  # asked of systemd, for migrating a large history or learning from it again
THREAD_TURN_S = 0.001  # at Python's usual 5 ms, a few waits for other threads would use up a slab request's 20 ms

log = logging.getLogger(__name__)


class Service:
    """The whole service. `async with Service(config) as service` runs it; call its methods from its event loop.

    `simulated_mill` allows models trained on simulated data, and marks each piece as simulated.
    No configuration file can set it. `seed` makes the hold-out's draws repeatable, for the demo.
    """

    def __init__(self, config: ServiceConfig, simulated_mill: bool = False, seed: int | None = None) -> None:
        self.config, self.data_folder = config, config.data_folder
        self.hold_out_share, self.allowance_risk = config.hold_out_share, config.allowance_risk
        self.links: list[ListeningLink] = []
        self.stations: dict[str, Station] = {}  # by camera
        self._simulated_mill = simulated_mill
        self._draw = random.Random(seed).random
        self._metrics = Metrics()
        self._stop, self._exits = asyncio.Event(), AsyncExitStack()
        self._crash: BaseException | None = None

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            with errors_at(self.config.data_folder / database.DATABASE_FILE, sqlite3.Error):
                await self._open(exits)
            await self._start(exits)
            self._exits = exits.pop_all()
        log.info("running in %s mode, with its history in %s", self._controls.mode, self.config.data_folder)
        systemd.notify("READY=1")
        return self

    async def __aexit__(self, *_: object) -> None:
        systemd.notify("STOPPING=1")
        await self._exits.aclose()
        if self._crash:
            raise self._crash
        log.info("stopped")

    def stop_on_signals(self) -> None:
        """Let SIGTERM and SIGINT end `run_until_stopped`, even if they come before it."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)

    async def run_until_stopped(self) -> None:
        """Wait for SIGTERM or SIGINT, or for one of the service's tasks to fail."""
        self.stop_on_signals()
        await self._stop.wait()

    async def handle(self, request: Request) -> Reply:
        """Answer a message from any link. It never raises."""
        started_s, now = time.perf_counter(), self._clock.now()
        try:
            if isinstance(request, ModelRequest):
                reply: Reply = ask_sister(self._sisters, request, self._simulated_mill)
            elif isinstance(request, Subscribe):  # the link itself keeps the subscription
                reply = Accepted(request_id=request.request_id)
            else:
                reply = self._line.handle(request, now)
        except Exception:  # the mill is owed an answer, and a refusal is always a safe one
            log.exception("a %s message could not be handled", request.type)
            self._track(Interruption(now.steady_s))
            reply = refuse("unavailable", "the service failed on this message; see its log", request.request_id)
        self._metrics.count_reply(request, reply, time.perf_counter() - started_s)
        return reply

    def snapshot(self) -> Snapshot:
        controls, alarms = self._controls, self._alarms
        cameras = {name: station.camera.status for name, station in self.stations.items()}
        now, conditions = self._clock.now(), self._conditions()
        # A set that has just expired or become unfit is shown as ended, as a request would find it.
        pieces = tuple(reviewed(record, conditions, now) for record in self._line.latest.values())
        learning: LearningState = "off" if not self.config.learning else "pinned" if controls.is_pinned else "on"
        order = self._line.rolling_order
        slab = order.next_slab(now.steady_s) or order.latest_started
        state = controls.mode, controls.model_id, learning, alarms.state, tuple(alarms.active), cameras
        on_line = pieces, reviewed(slab, conditions, now) if slab else None, order.latest_finished
        return Snapshot(now, *state, *on_line, controls.limits)

    def knowledge(self) -> Knowledge:
        return self._adviser.knowledge(self.config.learning)

    def preview(self, camera: str) -> Preview | None:
        return self.stations[camera].camera.preview()

    def set_mode(self, mode: Mode, who: str) -> None:
        self._controls.set_mode(mode, who)
        self._line.review(self._clock.now())

    async def activate_model(self, bundle: Path, who: str) -> None:
        await self._controls.activate(bundle, who)
        self._line.review(self._clock.now())

    async def roll_back_model(self, who: str, to: str | None = None) -> None:
        await self._controls.roll_back(who, to)
        self._line.review(self._clock.now())

    async def release_model(self, who: str) -> None:
        await self._controls.release(who)

    def acknowledge_alarm(self, name: str, who: str) -> None:
        if not (alarm := self._alarms.acknowledge(name, who)):
            return
        log.info("alarm %s acknowledged by %s", name, who)
        with suppress(sqlite3.Error):  # the alarm may be that the disk is full
            changes.log_change(self._history.connection, "acknowledgement", f"{name}: {alarm.problem}", who)

    async def _open(self, exits: AsyncExitStack) -> None:
        config = self.config
        exits.enter_context(threadpool_limits(1))  # more threads only spin on the core that the cameras need
        config.load_limits(config.mode)  # before anything is written
        self._sisters = {name: TableModel.load(folder) for name, folder in config.sisters.items()}
        self._history = history = exits.enter_context(closing(History(config.data_folder, _ask_for_time)))
        self._housekeeper = exits.enter_context(closing(Housekeeper(config.data_folder, config.history, history.files)))
        self._clock, self._alarms = SteadyClock(history), Alarms(history)
        self._quality = QualityWatch(self._alarms.names_before_restart)
        self._suspended_s = self._clock.suspended_s
        self._controls = controls = Controls(config, history, self._simulated_mill)
        await controls.follow_changes()
        controller = open_controller(history, config.data_folder, controls.limits, controls.usable_model, _ask_for_time)
        self._adviser = ModelAdviser(controller, lambda: controls.usable_model)
        self._learning = Learning(config, history, controls, self._adviser)
        parts = self._conditions, self._adviser, self._publish, self._track
        self._line = Line(history, *parts, self._simulated_mill, self._draw)
        self._line.restore()
        frames = self._housekeeper.frames
        for name in config.cameras:
            self.stations[name] = Station(
                name, config, history, frames, self._clock, self._store, self._line.latest.get
            )
        self._calibrations = reading.calibrations_in_use(history.connection)
        self._watches = [health.CameraWatch(station) for station in self.stations.values()]

    async def _start(self, exits: AsyncExitStack) -> None:
        """Stopping runs the other way: links first, and then cameras, whose last ends are still stored."""
        sys.setswitchinterval(THREAD_TURN_S)
        if self.config.metrics:
            exits.enter_context(self._metrics.served(self.config.metrics))
        for work in (
            self._housekeeper.run(self._clock),
            self._learning.keep_storing(),
            self._learning.keep_retraining(),
        ):
            exits.push_async_callback(_cancel, self._spawn(work))
        for station in self.stations.values():
            tasks = self._spawn(station.follow_camera()), self._spawn(station.follow_level2())
            exits.push_async_callback(_stop_station, station, *tasks)
        for link in make_links(self.config.links, self.handle):
            await link.start()
            exits.push_async_callback(link.stop)
            self.links.append(link)
            log.info("the %s link listens on %s port %d", link.name, link.host, link.port)
        exits.callback(self.links.clear)
        if self.config.dashboard:
            await exits.enter_async_context(dashboard.served(self, self.config.dashboard))
        gc.freeze()  # a full collection over OPC UA's million objects would hold up a reply
        self._watch()
        exits.push_async_callback(_cancel, self._spawn(self._tick_for_ever()))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def stop_if_failed(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and task.exception():
                self._crash = self._crash or task.exception()
                self._stop.set()

        task = asyncio.create_task(work)
        task.add_done_callback(stop_if_failed)
        return task

    async def _tick_for_ever(self) -> None:
        heartbeat = 0
        while True:
            heartbeat = heartbeat % (2**32 - 1) + 1
            self._beat(heartbeat)
            with suppress(sqlite3.Error):  # a disk that cannot be read raises its alarm at the next write
                await self._controls.follow_changes()
                self._controls.save_mode()
            for _ in range(TICKS_A_HEARTBEAT):
                await asyncio.sleep(TICK_S)
                self._watch()

    def _watch(self) -> None:
        now = self._clock.now()
        if self._clock.suspended_s != self._suspended_s:
            self._suspended_s = self._clock.suspended_s
            self._track(Interruption(now.steady_s))
        self._line.review(now)
        self._line.probe_storage(now)
        for station in self.stations.values():
            station.save()
        is_starting = any(station.camera.status.state == "starting" for station in self.stations.values())
        self._alarms.update(self._present_alarms(), now, is_starting)

    def _beat(self, heartbeat: int) -> None:
        snapshot = self.snapshot()
        reason = snapshot.alarms[0].problem[: messages.MAX_REASON_LENGTH] if snapshot.alarms else ""
        self._publish(Health(heartbeat=heartbeat, state=snapshot.health, mode=snapshot.mode, reason=reason))
        self._metrics.show(snapshot, self.links)
        self._metrics.history_bytes.set(self._housekeeper.used_bytes)
        systemd.notify(f"STATUS={snapshot.mode}: {reason or 'normal'}")
        # Only a stuck job stops the watchdog's feed. A restart would not cure a lost camera or a full disk.
        jobs = [self._housekeeper.busy_since_s, *(station.busy_since_s for station in self.stations.values())]
        if all(since_s is None or time.monotonic() - since_s < STUCK_S for since_s in jobs):
            systemd.notify("WATCHDOG=1")

    def _present_alarms(self) -> Iterable[Alarm]:
        yield from health.storage_alarms(self._line.storage_problem, self._housekeeper)
        yield from health.message_alarms(self._line.screening.problem(self._clock.now()))
        yield from health.width_alarms(self._line.latest.values(), self._clock.now().steady_s)
        yield from health.order_alarms(self._line.latest.values(), self._clock.now().steady_s)
        for watch in self._watches:
            yield from watch.alarms(time.monotonic())
        yield from filter(None, [self._feedback_fault(), self._sizing_feedback_fault(), self._simulated_fault()])
        yield from health.model_alarms(self._controls)
        yield from health.fault_alarms(self._adviser.controller.faults)
        yield from health.learning_alarms(self._learning.problem)
        yield from self._quality.alarms(self._line.latest.values(), self._controls.model_id)

    def _feedback_fault(self) -> Alarm | None:
        pieces = self._adviser.without_feedback(self._line.latest.values(), "broadsiding")
        return health.feedback_fault(pieces, self.stations.values())

    def _sizing_feedback_fault(self) -> Alarm | None:
        if "sizing" not in self._controls.limits:
            return None
        return health.sizing_feedback_fault(self._adviser.without_feedback(self._line.latest.values(), "sizing"))

    def _conditions(self) -> Conditions:
        controls, config = self._controls, self.config
        sizing_fault = self._sizing_feedback_fault()
        return Conditions(
            mode=controls.mode,
            limits=controls.limits,
            lifetime_s=config.setup_lifetime_s,
            hold_out_share=config.hold_out_share,
            model=controls.model_id,
            obstacle=self._obstacle(),
            calibrations=self._calibrations,
            learning=config.learning,
            trusted_from_s=self._adviser.trusted_from_s,
            trim_mm=config.trim_mm,
            pass_obstacles={"sizing": ("no_feedback", sizing_fault.problem)} if sizing_fault else {},
        )

    def _simulated_fault(self) -> Alarm | None:
        if self._simulated_mill:
            return None
        return health.simulated_fault(self._controls.model, self._adviser.controller.posteriors.values())

    def _obstacle(self) -> Obstacle | None:
        if self._controls.model_id is None:
            return "no_model", "no model is active"
        if self._simulated_fault():
            return "simulated_model", "the model was trained on simulated data"
        for station in self.stations.values():
            if fault := health.camera_fault(station):
                return "camera_sick", fault.problem
        fault = self._feedback_fault()
        return ("no_feedback", fault.problem) if fault else None

    def _publish(self, message: Publication) -> None:
        for link in self.links:
            link.publish(message)

    def _track(self, event: TrackingEvent) -> None:
        for station in self.stations.values():
            station.tell(event)

    def _store(self, ends: list[EndRecord]) -> bool:
        stored = self._line.take_ends(ends, self._clock.now())
        for end in ends if stored else ():
            self._metrics.ends.labels(end.camera, end.attribution.code).inc()
            if end.attribution.code not in ("attributed", "repeat", "earlier_pass"):
                log.info("%s %s %d is not used: %s", end.camera, end.end, end.id, end.attribution.reason)
        return stored


async def serve(config: ServiceConfig, simulated_mill: bool = False) -> None:
    """Run until SIGTERM or SIGINT. One that comes during the start is honoured as soon as the start is over."""
    return_large_blocks()
    service = Service(config, simulated_mill)
    service.stop_on_signals()
    async with service:
        await service.run_until_stopped()


def _ask_for_time() -> None:
    systemd.notify(f"EXTEND_TIMEOUT_USEC={UPGRADE_PATIENCE_S * 10**6}", "STATUS=working through the history")


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


async def _stop_station(station: Station, camera_task: asyncio.Task[None], level2_task: asyncio.Task[None]) -> None:
    station.camera.stop()
    await asyncio.wait([camera_task])
    await _cancel(level2_task)
    await station.decide()
