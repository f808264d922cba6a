"""Serves the dashboard from a thread with its own event loop, so that no viewer stands in a slab request's queue."""

import asyncio
import logging
import socket
import ssl
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import uvicorn

from platevision.core.errors import InputError
from platevision.edge.dashboard.access import Access
from platevision.edge.dashboard.api import dashboard_app
from platevision.edge.dashboard.backend import Backend, Operable
from platevision.edge.dashboard.config import DashboardConfig, TlsConfig
from platevision.edge.dashboard.sessions import Sessions

MOST_CONNECTIONS = 200  # a browser opens up to six
STOP_PATIENCE_S = 2

log = logging.getLogger(__name__)


@asynccontextmanager
async def served(service: Operable, config: DashboardConfig) -> AsyncIterator[str]:
    """Serve the dashboard for as long as the block runs, and yield its address."""
    with listen(config) as listener, closing(Backend(service)) as backend:
        port, tls = listener.getsockname()[1], config.tls
        access = Access(Sessions(service.data_folder), config, port)
        options = uvicorn.Config(
            dashboard_app(backend, access, config),
            ssl_certfile=tls.certificate if tls else None,
            ssl_keyfile=tls.key if tls else None,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=STOP_PATIENCE_S,
            proxy_headers=False,  # else a client could name any address, and escape its limit on login attempts
            lifespan="off",
            loop="asyncio",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
        )
        options.load()
        server = uvicorn.Server(options)
        thread = threading.Thread(target=server.run, args=([listener],), name="dashboard", daemon=True)
        thread.start()
        address = f"{'https' if tls else 'http'}://{config.own_name}:{port}/"
        log.info("the dashboard is at %s", address)
        try:
            yield address
        finally:
            server.should_exit = True
            await asyncio.to_thread(thread.join)


def listen(config: DashboardConfig) -> socket.socket:
    """The listening socket. Raises an InputError that names what is wrong with the port or the certificate."""
    if config.tls:
        _check_tls(config.tls)
    family = socket.AF_INET6 if config.host.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(config.host), config.port), family=family)
    except OSError as error:
        place = f"{config.host} port {config.port}"
        raise InputError(
            f"the dashboard cannot listen on {place}: {error.strerror}; change its host or port"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each body waits 40 ms behind its headers
    return listener


def _check_tls(tls: TlsConfig) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.certificate, tls.key, password="")
    except OSError as error:
        wrong = "are not a PEM certificate and its key, without a password"
        cause = wrong if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"{tls.certificate} and {tls.key}: {cause}") from error
