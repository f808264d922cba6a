"""What each link adds to a request, in front of a handler that answers at once: python -m benchmarks.links [REQUESTS]

Client and server share one process, so each figure holds the work of both. The baseline is a bare asyncio server that
echoes the same JSON line. The soak benchmark times the whole service, with its model and its disk.
"""

import asyncio
import resource
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import partial
from itertools import count, product
from pathlib import Path

import numpy as np
from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

from benchmarks.timing import print_markdown
from platevision.core.messages import Request
from platevision.edge.links.certificates import CertificateFolder, application_uri, key_beside, make_certificate
from platevision.simulator.level2 import connect
from tests.links.mill_side import SIZING_ORDER, SLAB, serving
from tests.links.opcua_client import request_values, tag

UNLIMITED = {"max_requests_per_s": 1e9}

Ask = Callable[[], Awaitable[object]]


@asynccontextmanager
async def bare_echo(request: Request, clients: int) -> AsyncIterator[list[Ask]]:
    async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async for line in reader:
            writer.write(line)
        writer.close()

    async def ask(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bytes:
        writer.write(line)
        return await reader.readline()

    line = request.model_dump_json().encode() + b"\n"
    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
        streams = [await asyncio.open_connection(*server.sockets[0].getsockname()) for _ in range(clients)]
        yield [partial(ask, *stream) for stream in streams]
        for reader, writer in streams:
            writer.write_eof()
            await reader.read()


@asynccontextmanager
async def tcp(request: Request, clients: int, telegrams: bool) -> AsyncIterator[list[Ask]]:
    async with serving(tcp=UNLIMITED) as (_, *links), AsyncExitStack() as stack:
        level2s = [await stack.enter_async_context(connect(links[telegrams].port, telegrams)) for _ in range(clients)]
        yield [partial(level2.request, request) for level2 in level2s]


@asynccontextmanager
async def encrypted_opcua(request: Request, clients: int, by_tags: bool) -> AsyncIterator[list[Ask]]:
    async def by_method(client: Client) -> object:
        return await tag(client, request.type).call_method(tag(client, f"{request.type}.Send"), *values.values())

    async def write_and_read(client: Client) -> object:
        written = values | {"request_id": ua.Variant(next(request_ids), ua.VariantType.UInt32)}
        await client.write_values(
            [tag(client, f"{request.type}.In.{name}") for name in written], list(written.values())
        )
        return await client.read_values(reply_tags)

    values, request_ids = {name: ua.Variant(value) for name, value in request_values(request).items()}, count(1)
    async with AsyncExitStack() as stack:
        folder = CertificateFolder(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        make_certificate(folder.server_certificate, "server", [], timedelta(days=365))
        certificate = make_certificate(path := folder.path / "client.der", "client", [], timedelta(days=365))
        folder.trust(certificate, "level2")
        service, link = await stack.enter_async_context(serving(opcua=UNLIMITED | {"certificates": folder.path}))
        asks = []
        for _ in range(clients):
            client = Client(f"opc.tcp://127.0.0.1:{link.port}", timeout=60)
            client.application_uri = application_uri(certificate)
            await client.set_security(SecurityPolicyBasic256Sha256, path, key_beside(path))
            await stack.enter_async_context(client)
            asks.append(partial(write_and_read if by_tags else by_method, client))
        reply_tags = await tag(client, f"{request.type}.Reply").get_variables()
        yield asks
        assert service.requests[-1] == request


async def round_trips_ms(ask: Ask, requests: int) -> list[float]:
    times_ms = []
    for _ in range(requests):
        start_s = time.perf_counter()
        await ask()
        times_ms.append(1000 * (time.perf_counter() - start_s))
    return times_ms


async def main(requests: int) -> None:
    ways = {
        "bare echo (baseline)": bare_echo,
        "JSON lines": partial(tcp, telegrams=False),
        "telegrams": partial(tcp, telegrams=True),
        "OPC UA method, encrypted": partial(encrypted_opcua, by_tags=False),
        "OPC UA tags, encrypted": partial(encrypted_opcua, by_tags=True),
    }
    rows = []
    for (name, way), request, clients in product(ways.items(), (SLAB, SIZING_ORDER), (1, 10)):
        async with way(request, clients) as asks:
            times_ms = await asyncio.gather(*(round_trips_ms(ask, requests) for ask in asks))
        median_ms, p99_ms = np.percentile(times_ms, [50, 99])
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        rows.append([name, f"`{request.type}`", clients, f"{median_ms:.2f}", f"{p99_ms:.2f}", f"{peak_mb:.0f}"])
    header = ["Link", "Request", "Clients", "Median ms", "99th percentile ms", "Peak MB so far"]
    print_markdown(f"Round trips, {requests} from each client back to back", header, rows)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 200))
