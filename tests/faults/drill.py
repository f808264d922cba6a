"""Puts the real service, with GenTL cameras, through one fault after another while a mill rolls.

Every fault is confined to the process that the drill starts: its clock is shifted by a preloaded library, and its
disk is made full by a limit on its file sizes.
"""

import asyncio
import itertools
import os
import random
import resource
import signal
import socket
import struct
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from platevision.core.messages import STANDS, Acknowledge, Refused
from platevision.simulator.level2 import slab_request
from platevision.simulator.rolling import EXAMPLE_LIMITS
from platevision.wire.fields import parse_answer
from platevision.wire.json_lines import JsonLines
from platevision.wire.telegrams import HEADER, Telegrams
from tests.faults.ledger import SAME_CONTOUR_MM, Ledger, distance_mm
from tests.faults.mill import MILLS
from tests.gentl.rig import CameraRig
from tests.service import plant

LIFETIME_S = 3.0
DAY_S = 86_400


class Drill:
    FAULTS = ("kill", "unplug", "hang", "disk", "history", "clock", "stall", "telegrams")
    BOOKING_PAUSE_S = 0.05

    def __init__(self, folder, mill, kills, bad_telegrams):
        """`mill` is a name in MILLS."""
        self.ledger = Ledger(LIFETIME_S)
        self.outcomes = {}  # what the service did about each fault
        self._folder, self._kills, self._bad_telegrams = folder, kills, bad_telegrams
        self._random = random.Random(1)
        self._shapes = [self._as_rolled(piece) for piece in _distinct_shapes(5)]
        rig = CameraRig(folder / "rig")
        self._mill_kind, self._cameras, cameras = MILLS[mill], {}, {}
        for index, (name, stands) in enumerate(self._mill_kind.CAMERAS.items()):
            camera = rig.camera(index)
            camera.load(self._mill_kind.film(self._shapes, stands), frames_per_s=15)
            self._cameras |= dict.fromkeys(stands, camera)
            cameras[name] = {"calibration": "camera.yaml", "timeout_s": 3, "stands": list(stands), **camera.config}
        self.config = plant.write_config(
            folder,
            EXAMPLE_LIMITS,
            cameras=cameras,
            mode="closed_loop",
            setup_lifetime_s=LIFETIME_S,
            tracking={"clearing_s": 0},
            **self._model_keys(),
        )
        self._environment = self._with_steppable_clock()

    async def run(self, chosen=None, announce=lambda fault: None):
        """Drill the `chosen` ones of FAULTS, or all."""
        faults = dict(self._faults()[name] for name in chosen or self.FAULTS)
        self._mill = self._mill_kind(
            self._shapes, self._cameras, self.ledger, lambda: self._service.port(), self.BOOKING_PAUSE_S
        )
        self._start_service()
        try:
            async with asyncio.TaskGroup() as tasks:
                rolling = tasks.create_task(self._mill.run())
                for self.ledger.fault, fault in faults.items():
                    announce(self.ledger.fault)
                    self.outcomes[self.ledger.fault] = await fault()
                    await self._recovery()
                rolling.cancel()
            assert self._service.stop() == 0, self._service.log
        finally:
            self._service.stop(signal.SIGKILL)
        self.audit()

    def audit(self):
        self.ledger.audit(self._folder / "data" / "history.sqlite")

    def _as_rolled(self, piece):
        return piece

    def _model_keys(self):
        return {"model": str(plant.train_bundle(self._folder / "bundle", mill=plant.SIZING_MILL))}

    def _faults(self):
        return {
            "kill": (f"kill -9, {self._kills} times", self._kill_at_random),
            "unplug": ("camera unplugged", lambda: self._break_camera(self._cameras["roughing"].unplug)),
            "hang": ("camera hung", lambda: self._break_camera(self._cameras["finishing"].hang)),
            "disk": ("disk full", self._fill_disk),
            "history": ("history deleted", self._delete_history),
            "clock": ("clock stepped", self._step_clock),
            "stall": ("client stalled", self._stall_client),
            "telegrams": (f"{self._bad_telegrams:,} bad telegrams", self._send_bad_telegrams),
        }

    async def _kill_at_random(self):
        for _ in range(self._kills):
            if self._random.random() > 0.2:  # the others fall in the start
                await self._until(self._is_normal, "the service to be well")
            await asyncio.sleep(self._random.uniform(0, 4))
            assert self._service.stop(signal.SIGKILL) == -signal.SIGKILL, self._service.log
            self._start_service()
        return "kept all that it had acknowledged"

    async def _break_camera(self, break_it):
        break_it()
        await self._until(lambda: self._mill.health and self._mill.health.state == "failure", "a failure")
        await self._until_heard("camera_sick")
        for camera in self._cameras.values():
            camera.repair()
        return "reported failure, left the mill its own settings"

    async def _fill_disk(self):
        pid = self._service.process.pid
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
        await self._until_heard("unavailable", times=20)
        await self._until(lambda: "history cannot be written" in self._mill.health.reason, "the alarm")
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
        return "reported failure, refused what it could not store"

    async def _delete_history(self):
        data = self._folder / "data"
        for path in data.glob("history.sqlite*"):
            path.unlink()
        await self._until_heard("unavailable", times=20)
        await self._until(lambda: "deleted or moved" in self._mill.health.reason, "the alarm")
        assert self._service.stop() == 0, self._service.log
        (rescued,) = data.glob("rescued-*.sqlite")
        rescued.rename(data / "history.sqlite")
        self._start_service()
        return "reported failure, refused messages, saved a copy to restart on"

    async def _step_clock(self):
        for step_s in (-DAY_S, 400 * DAY_S, 0):
            with (self._folder / "clock-step").open("r+b") as file:
                file.write(struct.pack("q", step_s))
            await self._until(lambda step_s=step_s: abs(self._mill.clock_error_s - step_s) < 600, "the step to show")
            await self._until_heard("expired")
        return "kept expiry through -1 and +400 days"

    async def _stall_client(self):
        """It asks and asks, and never reads."""
        request = JsonLines().encode(Acknowledge(piece_id="nobody", sequence=1))
        with socket.socket() as client, suppress(ConnectionError):
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            client.settimeout(plant.PATIENCE_S)
            client.connect(("127.0.0.1", self._service.port()))
            for _ in range(100_000):
                await asyncio.to_thread(client.sendall, request * 100)
            raise AssertionError("the stalled client was never dropped")
        return "dropped it"

    async def _send_bad_telegrams(self):
        good = Telegrams().encode(slab_request("BAD", self._shapes[0].slab, self._shapes[0].broadsiding))
        left = self._bad_telegrams
        while left:
            reader, writer = await asyncio.open_connection("127.0.0.1", self._service.port("telegram"))
            batch = [self._spoil(good) for _ in range(min(left, 50) - 1)]
            broken_at = self._random.choice([0, 2, 4])  # marker, version or length: this ends the connection
            batch.append(good[:broken_at] + b"??" + good[broken_at + 2 : HEADER.size])
            writer.write(b"".join(batch))
            for _ in batch:
                while not (reply := await _next_reply(reader)):
                    pass
                assert isinstance(reply, Refused), reply
            writer.close()
            left -= len(batch)
        return "refused each one"

    def _spoil(self, good):
        marker, version, length, telegram_id, _ = HEADER.unpack(good[: HEADER.size])
        body = good[HEADER.size :]
        not_a_size = struct.pack(">f", self._random.choice([float("nan"), float("inf"), -1.0, 0.0, 1e30]))
        telegram_id, body = self._random.choice(
            [
                (telegram_id, body[:-4] + not_a_size),
                (telegram_id, b"\xff" + self._random.randbytes(len(body) - 1)),
                (self._random.randrange(200, 60_000), body),
            ]
        )
        return HEADER.pack(marker, version, length, telegram_id, 7) + body

    async def _recovery(self):
        """Each fault ends only when a piece again gets valid settings and has all four ends measured."""
        before = self._mill.whole_pieces
        await self._until(lambda: self._mill.whole_pieces > before and self._is_normal(), "a whole piece")

    def _is_normal(self):
        return self._mill.health and self._mill.health.state not in ("failure", "check_function")

    async def _until_heard(self, code, times=1):
        before = self._mill.heard[code]
        await self._until(lambda: self._mill.heard[code] >= before + times, code)

    async def _until(self, condition, what, pause_s=0.05):
        deadline_s = time.monotonic() + plant.PATIENCE_S
        while time.monotonic() < deadline_s:
            if condition():
                return
            assert self._service.process.poll() is None, self._service.log
            await asyncio.sleep(pause_s)
        raise TimeoutError(f"{self.ledger.fault}: waited in vain for {what}\n{self._service.log[-3000:]}")

    def _start_service(self):
        self._mill.health = None
        self._service = plant.ServiceProcess(self.config, self._environment)

    def _with_steppable_clock(self):
        library, step = self._folder / "stepped_clock.so", self._folder / "clock-step"
        source = Path(__file__).with_name("stepped_clock.c")
        subprocess.run(["gcc", "-shared", "-fPIC", "-Wall", "-Werror", "-o", library, source], check=True)
        step.write_bytes(struct.pack("q", 0))
        return os.environ | {"LD_PRELOAD": str(library), "CLOCK_STEP_FILE": str(step)}


async def _next_reply(reader):
    """None for what is published to everyone."""
    message = parse_answer(await asyncio.wait_for(Telegrams().read(reader), plant.PATIENCE_S))
    return message if message.request_id or isinstance(message, Refused) else None


def _distinct_shapes(count):
    """Pieces whose ends differ enough for the audit to notice a mix-up."""
    chosen = []
    for piece in plant.rolled_pieces(20 * count, mill=plant.SIZING_MILL):
        pairs = itertools.product(chosen, STANDS, ("head_mm", "tail_mm"))
        contours = [
            [getattr(plant.ends_at(each, stand), end) for each in (piece, other)] for other, stand, end in pairs
        ]
        if all(distance_mm(*pair) > 2 * SAME_CONTOUR_MM for pair in contours):
            chosen.append(piece)
        if len(chosen) == count:
            return chosen
    raise AssertionError("too few distinct shapes")
