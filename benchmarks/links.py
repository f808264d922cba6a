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
from pathlib import Path

import numpy as np
from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

from benchmarks.timing import print_markdown
from platevision.edge.links.certificates import CertificateFolder, application_uri, key_beside, make_certificate
from platevision.simulator.level2 import connect
from tests.links.mill_side import SLAB, serving
from tests.links.opcua_client import request_values, tag

UNLIMITED = {"max_requests_per_s": 1e9}

Ask = Callable[[], Awaitable[object]]


@asynccontextmanager
async def bare_echo(clients: int) -> AsyncIterator[list[Ask]]:
    async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async for line in reader:
            writer.write(line)
        writer.close()

    async def ask(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bytes:
        writer.write(line)
        return await reader.readline()

    line = SLAB.model_dump_json().encode() + b"\n"
    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
        streams = [await asyncio.open_connection(*server.sockets[0].getsockname()) for _ in range(clients)]
        yield [partial(ask, *stream) for stream in streams]
        for reader, writer in streams:
            writer.write_eof()
            await reader.read()


@asynccontextmanager
async def tcp(clients: int, telegrams: bool) -> AsyncIterator[list[Ask]]:
    async with serving(tcp=UNLIMITED) as (_, *links), AsyncExitStack() as stack:
        level2s = [await stack.enter_async_context(connect(links[telegrams].port, telegrams)) for _ in range(clients)]
        yield [partial(level2.request, SLAB) for level2 in level2s]


@asynccontextmanager
async def encrypted_opcua(clients: int) -> AsyncIterator[list[Ask]]:
    async with AsyncExitStack() as stack:
        folder = CertificateFolder(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        make_certificate(folder.server_certificate, "server", [], timedelta(days=1))
        certificate = make_certificate(path := folder.path / "client.der", "client", [], timedelta(days=1))
        folder.trust(certificate, "level2")
        _, link = await stack.enter_async_context(serving(opcua=UNLIMITED | {"certificates": folder.path}))
        arguments, asks = list(map(ua.Variant, request_values(SLAB).values())), []
        for _ in range(clients):
            client = Client(f"opc.tcp://127.0.0.1:{link.port}", timeout=60)
            client.application_uri = application_uri(certificate)
            await client.set_security(SecurityPolicyBasic256Sha256, path, key_beside(path))
            await stack.enter_async_context(client)
            asks.append(partial(tag(client, "slab").call_method, tag(client, "slab.Send"), *arguments))
        yield asks


async def round_trips_ms(ask: Ask, count: int) -> list[float]:
    times_ms = []
    for _ in range(count):
        start_s = time.perf_counter()
        await ask()
        times_ms.append(1000 * (time.perf_counter() - start_s))
    return times_ms


async def main(requests: int) -> None:
    ways = {
        "bare echo (baseline)": bare_echo,
        "JSON lines": partial(tcp, telegrams=False),
        "telegrams": partial(tcp, telegrams=True),
        "OPC UA method, encrypted": encrypted_opcua,
    }
    rows = []
    for name, way in ways.items():
        for clients in (1, 10):
            async with way(clients) as asks:
                times_ms = await asyncio.gather(*(round_trips_ms(ask, requests) for ask in asks))
            median_ms, p99_ms = np.percentile(times_ms, [50, 99])
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            rows.append([name, clients, f"{median_ms:.2f}", f"{p99_ms:.2f}", f"{peak_mb:.0f}"])
    header = ["Link", "Clients", "Median ms", "99th percentile ms", "Peak MB so far"]
    print_markdown(f"Round trips of a slab request, {requests} from each client back to back", header, rows)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000))
