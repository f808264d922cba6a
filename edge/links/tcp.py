"""A TCP server that speaks JSON lines or binary telegrams."""

import asyncio
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

from platevision.core.messages import BASIC_PUBLICATIONS, Handler, Publication, Refused, Reply, Subscribe, refuse
from platevision.edge.links import guards
from platevision.edge.links.config import TcpConfig
from platevision.edge.links.guards import MAX_CONNECTIONS_PER_PEER, Incidents, RateLimit
from platevision.wire.fields import parse_request
from platevision.wire.framing import FramingError, WireError, WireFormat
from platevision.wire.json_lines import MAX_LINE_BYTES

SOCKET_BUFFER_BYTES = 65_536  # left alone, Linux would hide megabytes of a stalled client's backlog from us
CLOSING_GRACE_S = 5.0  # for a closing connection's last answers to leave


@dataclass(eq=False)
class _Client:
    address: str
    writer: asyncio.StreamWriter
    may_write: bool
    rate: RateLimit
    subscribed: bool = False


class TcpLink:
    """A link that serves one wire format on one TCP port. Each client's requests are answered in order.

    A client that is silent for `life_timeout_s` is dropped; None allows any silence.
    """

    def __init__(
        self, name: str, wire: WireFormat, port: int, life_timeout_s: float | None, config: TcpConfig, handler: Handler
    ) -> None:
        self.name, self.host, self.port = name, str(config.host), port
        self.incidents = Incidents(name)
        self._wire, self._life_timeout_s, self._config, self._handler = wire, life_timeout_s, config, handler
        self._server: asyncio.Server | None = None
        self._clients: dict[_Client, asyncio.Task[None]] = {}

    @property
    def connection_count(self) -> int:
        return len(self._clients)

    async def start(self) -> None:
        with guards.explaining_bind_errors(self.name, self.host, self.port):
            self._server = await asyncio.start_server(self._accept, self.host, self.port, limit=MAX_LINE_BYTES)
        self.port = self._server.sockets[0].getsockname()[1]

    async def stop(self) -> None:
        """Stop listening, drop every client, and wait for the requests that are being handled."""
        if self._server:
            self._server.close()
        for client in self._clients:
            client.writer.transport.abort()
        await asyncio.gather(*self._clients.values())  # a request that is being stored runs to its end

    def publish(self, message: Publication) -> None:
        """Send a message to its listeners, without waiting. One that does not fit the format is an incident."""
        listeners = [client for client in self._clients if client.subscribed or type(message) in BASIC_PUBLICATIONS]
        if not listeners:
            return
        try:
            data = self._wire.encode(message)
        except WireError as error:
            self.incidents.note("unsendable", "all clients", f"a {message.type} {error}")
            return
        for client in listeners:
            self._send(client, data)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        if peer is None:  # gone before it was accepted
            writer.close()
            return
        config, address = self._config, peer[0]
        open_to_all = not config.level2_peers and not config.viewer_peers
        may_write = open_to_all or ip_address(address) in config.level2_peers
        if not may_write and ip_address(address) not in config.viewer_peers:
            refusal = refuse("not_allowed", f"{address} is not among the allowed peers")
        elif sum(client.address == address for client in self._clients) >= MAX_CONNECTIONS_PER_PEER:
            refusal = refuse("too_many", f"{address} already has {MAX_CONNECTIONS_PER_PEER} connections")
        else:
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER_BYTES)
            rate = RateLimit(config.max_requests_per_s, burst=config.max_requests_per_s)
            client = _Client(address, writer, may_write, rate)
            self._clients[client] = asyncio.create_task(self._serve(client, reader))
            return
        writer.write(self._wire.encode(self.incidents.refused(address, refusal)))
        writer.close()

    async def _serve(self, client: _Client, reader: asyncio.StreamReader) -> None:
        try:
            while not client.writer.is_closing():
                await self._serve_one(client, reader)
        except TimeoutError:
            self.incidents.note("silent", client.address, "dropped: no life signal")
        except (EOFError, OSError):
            pass  # the client has gone
        finally:
            client.writer.close()
            with suppress(OSError):
                await asyncio.wait_for(client.writer.wait_closed(), CLOSING_GRACE_S)
            client.writer.transport.abort()
            del self._clients[client]

    async def _serve_one(self, client: _Client, reader: asyncio.StreamReader) -> None:
        try:
            async with asyncio.timeout(self._life_timeout_s):
                values = await self._wire.read(reader)
        except WireError as error:
            await self._refuse(client, refuse("malformed", str(error), error.request_id))
            if isinstance(error, FramingError):
                client.writer.close()
            return None
        if values is None:
            return await asyncio.sleep(guards.FLOOD_PAUSE_S)
        request = parse_request(values)
        if isinstance(request, Refused):
            return await self._refuse(client, request)
        if not (client.may_write or isinstance(request, Subscribe)):
            return await self._refuse(client, refuse("not_allowed", "only Level 2 may write", request.request_id))
        if not client.rate.allows():
            reason = f"more than {self._config.max_requests_per_s:g} requests a second"
            return await self._refuse(client, refuse("too_many", reason, request.request_id))
        client.subscribed |= isinstance(request, Subscribe)
        self._reply(client, await self._handler(request))
        return await asyncio.sleep(0)  # reading what is already buffered would never give other clients a turn

    async def _refuse(self, client: _Client, refusal: Refused) -> None:
        self._reply(client, self.incidents.refused(client.address, refusal))
        await asyncio.sleep(guards.FLOOD_PAUSE_S)

    def _reply(self, client: _Client, reply: Reply) -> None:
        try:
            data = self._wire.encode(reply)
        except WireError as error:
            data = self._wire.encode(refuse("malformed", f"the answer {error}", reply.request_id))
        self._send(client, data)

    def _send(self, client: _Client, data: bytes) -> None:
        transport = client.writer.transport
        if transport.is_closing():
            return
        transport.write(data)
        if transport.get_write_buffer_size() > guards.MAX_UNSENT_BYTES:
            self.incidents.note("stalled", client.address, "dropped: it does not read what is sent")
            transport.abort()
