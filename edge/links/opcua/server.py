"""An asyncua server with its unsafe defaults closed. Each override says what the library does without it."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any

from asyncua import Server, ua
from asyncua.common.connection import TransportLimits
from asyncua.common.utils import Buffer, ServiceError
from asyncua.crypto.permission_rules import User
from asyncua.crypto.uacrypto import der_from_x509, x509_from_der
from asyncua.server.binary_server_asyncio import BinaryServer, OPCUAProtocol
from asyncua.server.internal_server import InternalServer
from asyncua.server.internal_session import InternalSession

from platevision.core.errors import InputError
from platevision.edge.links import guards
from platevision.edge.links.certificates import ROLES, CertificateFolder, application_uri
from platevision.edge.links.config import OpcUaConfig
from platevision.edge.links.guards import MAX_CONNECTIONS_PER_PEER, Incidents
from platevision.edge.links.opcua.access import Authenticator, Permissions
from platevision.edge.links.opcua.server_object import describe_server
from platevision.edge.links.opcua.subscriptions import MAX_QUEUED_CHANGES, MAX_SUBSCRIPTIONS, Subscriptions

MAX_CHUNK_BYTES = 65_535
MAX_MESSAGE_BYTES = 262_144
MAX_CHUNKS = 64
MAX_CONNECTIONS = 256
MAX_WAITING_MESSAGES = 100  # on one connection
EXPIRY_NOTICE = timedelta(days=180)
_CLIENT_MESSAGE_STARTS = (b"HEL", b"OPN", b"MSG", b"CLO")
_HEADER_BYTES = 8  # three letters, one more for the chunk, and the size

WriteHandler = Callable[[list[ua.WriteValue], User], Awaitable[list[ua.StatusCode]]]

log = logging.getLogger(__name__)


class _Connection(OPCUAProtocol):
    incidents: Incidents

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.peer_name = transport.get_extra_info("peername") or ("a client that has gone",)
        if sum(client.peer_name[0] == self.peer_name[0] for client in self.clients) >= MAX_CONNECTIONS_PER_PEER:
            self.incidents.note("too_many", self.peer_name[0], f"it has {MAX_CONNECTIONS_PER_PEER} connections")
            transport.abort()
            return
        transport.set_write_buffer_limits(high=guards.MAX_UNSENT_BYTES + MAX_MESSAGE_BYTES)
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        """asyncua would buffer whatever size a header claims, up to 4 GB, before it looks at its limits."""
        super().data_received(data)
        if len(self._buffer) >= _HEADER_BYTES:
            claimed_bytes = int.from_bytes(self._buffer[4:_HEADER_BYTES], "little")
            if not self._buffer.startswith(_CLIENT_MESSAGE_STARTS) or claimed_bytes > MAX_CHUNK_BYTES:
                self._drop("malformed", "dropped: not OPC UA, or a chunk that is too large")

    def pause_writing(self) -> None:
        """asyncua would queue answers without end for a client that has stopped reading."""
        self._drop("stalled", "dropped: it does not read what is sent")

    async def _process_one_msg(self, header: Any, buf: Buffer) -> bool:
        """asyncua would carry on after a broken message, and work off a flood without letting anything else run."""
        try:
            goes_on = await super()._process_one_msg(header, buf)
        except Exception as error:
            self._drop("malformed", f"dropped: {error!r}"[:200])
            return False
        await asyncio.sleep(guards.FLOOD_PAUSE_S)
        return goes_on

    def _drop(self, code: str, reason: str) -> None:
        self.incidents.note(code, self.peer_name[0], reason)
        if self.transport:
            self.transport.abort()


class _Listener(BinaryServer):
    incidents: Incidents

    def _make_protocol(self) -> OPCUAProtocol:
        connection = _Connection(self.iserver, self._policies, self.clients, self.closing_tasks, self.limits)
        connection.incidents = self.incidents
        return connection


class _Session(InternalSession):
    iserver: "_Sessions"

    async def create_session(self, params: ua.CreateSessionParameters, sockname: Any = None) -> Any:
        """asyncua fails on a certificate that is followed by its issuer's, which the standard allows."""
        own_certificate = der_from_x509(x509_from_der(params.ClientCertificate))
        return await super().create_session(replace(params, ClientCertificate=own_certificate), sockname)

    async def write(self, params: ua.WriteParameters) -> list[ua.StatusCode]:
        """asyncua's own hook can only refuse a whole Write, not one value in it."""
        return await self.iserver.on_write(params.NodesToWrite, self.user)


class _Sessions(InternalServer):
    on_write: WriteHandler

    def __init__(self, authenticator: Authenticator) -> None:
        super().__init__(authenticator)
        self.subscription_service = self.isession.subscription_service = Subscriptions(self.aspace, iserver=self)

    def create_session(self, name: str, **options: Any) -> InternalSession:
        return _Session(self, self.aspace, self.subscription_service, name, **options)

    def register_external_session(self, session: InternalSession) -> None:
        """asyncua counts its tokens up from 1000, and hands a session to any channel that names its token."""
        session.auth_token = ua.ByteStringNodeId(secrets.token_bytes(32))
        # It also keeps for ever each session that a client creates and then leaves for another.
        unused = [each for each in self._external_sessions.values() if not each.is_activated()]
        for oldest in unused[:-MAX_CONNECTIONS]:
            self.unregister_external_session(oldest)
        super().register_external_session(session)

    def register_server(self, server: Any, conf: Any = None) -> None:
        """asyncua would list, and keep, any server that anyone announces to it."""
        raise ServiceError(ua.StatusCodes.BadServiceUnsupported)


class HardenedServer(Server):
    """An asyncua server with limits on sizes and connections, and clients identified by their certificates.

    Call `prepare`, add the nodes, and then `listen`.
    """

    iserver: _Sessions

    def __init__(self, config: OpcUaConfig, incidents: Incidents) -> None:
        self._config, self._incidents = config, incidents
        self._folder = CertificateFolder(config.certificates) if config.certificates else None
        authenticator = Authenticator(self._folder, incidents)
        super().__init__(_Sessions(authenticator))
        self.name = self.manufacturer_name = "platevision"
        self.product_uri = "urn:platevision"
        self.application_type = ua.ApplicationType.Server
        self.limits = TransportLimits(MAX_CHUNK_BYTES, MAX_CHUNK_BYTES, MAX_CHUNKS, MAX_MESSAGE_BYTES)
        self.iserver.max_connections = MAX_CONNECTIONS
        self.iserver.max_pending_messages_per_connection = MAX_WAITING_MESSAGES
        self.iserver.max_subscriptions = MAX_SUBSCRIPTIONS
        self.iserver.max_monitored_item_queue_size = MAX_QUEUED_CHANGES
        self.iserver.max_unacked_messages_per_subscription = MAX_QUEUED_CHANGES
        self.allow_remote_admin(False)
        # The channel's certificate names the client. A user certificate would also be taken over a plain channel.
        self.set_identity_tokens([ua.AnonymousIdentityToken])
        self.set_certificate_validator(authenticator.validate)
        policies = ua.SecurityPolicyType
        policy = policies.Basic256Sha256_SignAndEncrypt if self._folder else policies.NoSecurity
        self.set_security_policy([policy], Permissions())
        # It logs a line, often with a traceback, for each bad packet. `incidents` tells the same within bounds.
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)

    async def prepare(self) -> None:
        """Load the certificate and OPC UA's standard nodes."""
        uri = f"urn:{socket.gethostname()}:platevision"
        if self._folder:
            self.iserver.certificate, self.iserver.private_key = self._folder.load_server()
            uri = application_uri(self.iserver.certificate)
            if (expiry := self.iserver.certificate.not_valid_after_utc) < datetime.now(UTC) + EXPIRY_NOTICE:
                log.warning("%s expires on %s: make a new one", self._folder.server_certificate, expiry.date())
            if not self._config.host.is_loopback and not any(map(self._folder.clients, ROLES)):
                raise InputError(f"{self._folder.path}: trusts no client; add one with: platevision certificates trust")
        await self.init()
        await self.set_application_uri(uri)
        no_date = ua.get_win_epoch()  # OPC UA's way to say that the date of the build is unknown
        await self.set_build_info(self.product_uri, self.name, self.name, version("platevision"), "", no_date)
        await describe_server(self)

    async def listen(self, on_write: WriteHandler) -> int:
        """Start to serve, and return the port. asyncua's `start` cannot be given another kind of connection.

        Every client's Write is handed to `on_write`, which returns a status for each value.
        """
        self.iserver.on_write = on_write
        host, port = str(self._config.host), self._config.port
        self.bserver = _Listener(self.iserver, host, port, self.limits)
        self.bserver.incidents = self._incidents
        self.bserver.set_policies(self._policies)
        with guards.explaining_bind_errors("opcua", host, port):
            await self.bserver.start()
        self.set_endpoint(f"opc.tcp://{f'[{host}]' if ':' in host else host}:{self.bserver.port}")
        await self._setup_server_nodes()
        await self.iserver.start()
        return self.bserver.port

    async def stop(self) -> None:
        """Drop every connection and close every session, without waiting for any client."""
        for transport in self.iserver.asyncio_transports:
            transport.abort()  # a polite close would wait for a stalled client
        if clock := self.iserver.time_task:
            clock.cancel()  # asyncua would wait out its one-second sleep
            self.iserver.time_task = None
        for session in list(self.iserver._external_sessions.values()):
            await session.close_session()
        await super().stop()
