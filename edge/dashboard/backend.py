"""The dashboard's two ways to its data, neither of which makes a slab request wait."""

import asyncio
import ctypes
import sqlite3
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

from fastapi import HTTPException

from platevision.core.messages import Mode
from platevision.edge.advice.model_adviser import Knowledge
from platevision.edge.capture.messages import Preview
from platevision.edge.history.database import DATABASE_FILE, connect
from platevision.edge.results.columns import ColumnCache
from platevision.edge.status.snapshot import Snapshot

SERVICE_PATIENCE_S = 20.0  # loading a model is the longest that is asked of it

Result = TypeVar("Result")


class Operable(Protocol):
    """All that the dashboard knows of the service. `who` is the name under which a change is logged."""

    data_folder: Path
    hold_out_share: float  # these two are the configuration's
    allowance_risk: float

    def snapshot(self) -> Snapshot: ...
    def knowledge(self) -> Knowledge: ...
    def preview(self, camera: str) -> Preview | None: ...
    def set_mode(self, mode: Mode, who: str) -> None: ...
    async def activate_model(self, bundle: Path, who: str) -> None: ...
    async def roll_back_model(self, who: str, to: str | None) -> None: ...
    async def release_model(self, who: str) -> None: ...
    def acknowledge_alarm(self, name: str, who: str) -> None: ...


class Backend:
    """The service and a reader of its history. Make it on the service's loop, and use it from the dashboard's."""

    def __init__(self, service: Operable) -> None:
        self.service = service
        self._service_loop = asyncio.get_running_loop()
        self._connection = connect(service.data_folder / DATABASE_FILE)
        self._connection.execute("PRAGMA query_only = ON")
        self._reader = ThreadPoolExecutor(1, "dashboard-queries")  # one, so that viewers never take two cores
        self.columns = ColumnCache(self._connection)  # for use inside `query`
        self._reader.submit(self.columns.refresh)
        self.release_memory()

    async def query(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """Run `work` on the history, in the reader's thread."""
        return await asyncio.wrap_future(self._reader.submit(work, self._connection))

    def release_memory(self) -> None:
        """Return freed memory to the system. glibc would keep the 10 MB that a pass over all pieces has used."""
        self._reader.submit(lambda: ctypes.CDLL(None).malloc_trim(0))

    async def ask(self, method: Callable[..., Result], *arguments: object) -> Result:
        """Call one of the service's methods on its own loop."""

        async def call() -> Result:
            return method(*arguments)

        return await self.run(call())

    async def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Await one of the service's coroutines on its own loop."""
        answer = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._service_loop))
        try:
            # A change that has begun must not be cut short.
            return await asyncio.wait_for(asyncio.shield(answer), SERVICE_PATIENCE_S)
        except TimeoutError:
            raise HTTPException(503, "The service does not answer.") from None

    def close(self) -> None:
        self._connection.interrupt()
        self._reader.shutdown(cancel_futures=True)
        self._connection.close()
