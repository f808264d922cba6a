"""The dashboard's two ways to its data, neither of which makes a slab request wait."""

import asyncio
import ctypes
import sqlite3
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from fastapi import HTTPException

from platevision.edge.history.database import DATABASE_FILE, connect
from platevision.edge.results.columns import ColumnCache

if TYPE_CHECKING:
    from platevision.edge.service.service import Service

SERVICE_PATIENCE_S = 20.0  # loading a model is the longest that is asked of it

Result = TypeVar("Result")


class Backend:
    """Make it on the service's event loop, and use it from the dashboard's."""

    def __init__(self, service: "Service") -> None:
        self.service, self.config = service, service.config
        self._service_loop = asyncio.get_running_loop()
        self._connection = connect(self.config.data_folder / DATABASE_FILE)
        self._connection.execute("PRAGMA query_only = ON")
        self._reader = ThreadPoolExecutor(1, "dashboard-queries")  # one, so that viewers never take two cores
        self.columns = ColumnCache(self._connection)  # for use inside `query`
        self._reader.submit(self.columns.refresh)
        self.release_memory()

    async def query(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        return await asyncio.wrap_future(self._reader.submit(work, self._connection))

    def release_memory(self) -> None:
        """glibc would keep the 10 MB that a pass over all pieces has freed."""
        self._reader.submit(lambda: ctypes.CDLL(None).malloc_trim(0))

    async def ask(self, method: Callable[..., Result], *arguments: object) -> Result:
        """Call one of the service's methods on its own loop."""

        async def call() -> Result:
            return method(*arguments)

        return await self.run(call())

    async def run(self, work: Coroutine[Any, Any, Result]) -> Result:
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
