"""A child process that may load a camera driver, as its parent sees it. process.py is the other side.

A vendor's driver can hang or crash, and holds Python's lock while it waits. So it runs only where it can be killed.
"""

import asyncio
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Any, Self

from platevision.edge.capture import pipes

START_TIMEOUT_S = 60.0  # some drivers search the network for many seconds
STOP_TIMEOUT_S = 3.0
POLL_S = 0.01
OUTPUT_TAIL_BYTES = 1000
ONE_THREAD = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}

log = logging.getLogger(__name__)


class ChildProcess:
    """A child process that exchanges pickled messages over pipes. What it prints goes to the log under its name."""

    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._name, self._process = name, process
        self._requests, self._replies = process.stdin, process.stdout
        self._output_tail = b""
        self._logging = asyncio.create_task(self._log_output(process.stderr))

    @classmethod
    async def start(cls, name: str, module: str) -> Self:
        """Start a child that runs `serve(requests, replies)` of `module`. Only the child imports that module."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "platevision.edge.capture.process", str(os.getpid()), module),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=os.environ | ONE_THREAD,
            # Ctrl-C is for the parent, which stops its children in order. In a session of its own, a child would be
            # scheduled as the parent's equal, whatever its priority.
            process_group=0,
        )
        return cls(name, process)

    def lower_priority(self, niceness: int) -> None:
        """Make the child so much nicer than this process. Call it at once: only threads that start later inherit it."""
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + niceness)

    def send(self, message: object) -> None:
        """Queue a message for the child. It is dropped once the pipe is closing."""
        if not self._requests.is_closing():
            self._requests.write(pipes.pack(message))

    def ask_to_stop(self) -> None:
        """Close the child's input, which tells it to finish its work and exit."""
        self._requests.close()

    async def receive(self) -> Any:
        """Wait for the child's next message. Returns None once it has ended."""
        return await pipes.receive(self._replies)

    async def describe_exit(self) -> str:
        """Wait for the child to exit, and describe how, with the last line that it printed.

        Raises TimeoutError if it does not exit within STOP_TIMEOUT_S.
        """
        async with asyncio.timeout(STOP_TIMEOUT_S):
            while (code := self._process.returncode) is None:  # wait() would also wait for its helper programs
                await asyncio.sleep(POLL_S)
            self._kill_group()
            await self._logging
        ending = f"crashed ({signal.strsignal(-code)})" if code < 0 else f"ended with exit code {code}"
        lines = self._output_tail.decode(errors="backslashreplace").strip().splitlines()
        return f"{ending} after printing: {lines[-1].strip()}" if lines else ending

    async def kill(self) -> None:
        """Kill the child and its process group, and wait up to STOP_TIMEOUT_S for it to go."""
        self._kill_group()
        self._requests.close()
        # A process that is stuck in a kernel driver may outlast even this signal.
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_TIMEOUT_S):
                await asyncio.gather(self._replies.read(), self._process.wait())
        self._logging.cancel()

    def _kill_group(self) -> None:
        """Kill the whole group: a driver may have started other programs, which would keep the pipes open."""
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)

    async def _log_output(self, output: asyncio.StreamReader) -> None:
        while printed := await output.read(2**16):
            self._output_tail = (self._output_tail + printed)[-OUTPUT_TAIL_BYTES:]
            for line in filter(str.strip, printed.decode(errors="backslashreplace").splitlines()):
                log.info("%s: %s", self._name, line)
