import shutil
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

from platevision.core.errors import InputError
from platevision.edge.links.certificates import (
    CertificateFolder,
    application_uri,
    key_beside,
    make_certificate,
    read_certificate,
)
from platevision.edge.links.config import OpcUaConfig
from platevision.edge.links.guards import Incidents
from platevision.edge.links.opcua.server import HardenedServer
from tests.links.mill_side import DEADLINE_S, SLAB, in_event_loop, serving
from tests.links.opcua_client import call, tag, write

YEAR, EXPIRED = timedelta(days=365), timedelta(hours=-1)


@pytest.fixture
def folder(tmp_path):
    folder = CertificateFolder(tmp_path / "certificates")
    make_certificate(folder.server_certificate, "platevision", ["127.0.0.1"], YEAR)
    return folder


def client_certificate(folder, name, role=None, valid_for=YEAR):
    path = folder.path.parent / f"{name}.der"
    certificate = make_certificate(path, name, [], valid_for)
    if role:
        folder.trust(certificate, role)
    return path


@asynccontextmanager
async def session(link, certificate=None, uri=None, chain=None):
    client = Client(f"opc.tcp://127.0.0.1:{link.port}", timeout=DEADLINE_S, watchdog_intervall=DEADLINE_S)
    if certificate:
        client.application_uri = uri or application_uri(read_certificate(certificate))
        await client.set_security(
            SecurityPolicyBasic256Sha256, certificate, key_beside(certificate), certificate_chain=chain
        )
    create_session = client.uaclient.create_session

    async def create_session_with_chain(parameters):  # as other stacks do
        parameters.ClientCertificate += b"".join(path.read_bytes() for path in chain)
        return await create_session(parameters)

    if chain:
        client.uaclient.create_session = create_session_with_chain
    async with client:
        yield client


async def assert_turned_away(error, *session_arguments):
    with pytest.raises(error):
        async with session(*session_arguments):
            pass


@in_event_loop
async def test_only_trusted_valid_certificates_connect(folder):
    stranger = client_certificate(folder, "stranger")
    async with serving(opcua={"certificates": folder.path}) as (_, link):
        plain = Client(f"opc.tcp://127.0.0.1:{link.port}", timeout=DEADLINE_S)
        [endpoint] = await plain.connect_and_get_server_endpoints()
        assert endpoint.SecurityMode == ua.MessageSecurityMode.SignAndEncrypt
        assert endpoint.SecurityPolicyUri == SecurityPolicyBasic256Sha256.URI
        await assert_turned_away(ua.UaError, link)
        await assert_turned_away(ua.uaerrors.BadCertificateUntrusted, link, stranger)
        assert [path.read_bytes() for path in folder.clients("rejected")] == [stranger.read_bytes()]
        old = client_certificate(folder, "old", "level2", EXPIRED)
        await assert_turned_away(ua.uaerrors.BadCertificateTimeInvalid, link, old)
        level2 = client_certificate(folder, "level2", "level2")
        await assert_turned_away(ua.uaerrors.BadCertificateUriInvalid, link, level2, "urn:someone:else")

        # The plain channel that discovery uses gives no session, though a client asks for one.
        await plain.connect_sessionless()
        parameters = ua.CreateSessionParameters(RequestedSessionTimeout=600_000, ClientNonce=bytes(32))
        created = await plain.uaclient.create_session(parameters)
        assert len(created.AuthenticationToken.Identifier) == 32
        with pytest.raises(ua.uaerrors.BadSecurityModeInsufficient):
            await plain.uaclient.activate_session(ua.ActivateSessionParameters())
        with pytest.raises(ua.uaerrors.BadSessionNotActivated):
            await tag(plain, "slab.Reply.apply").read_value()
        plain.disconnect_socket()


@in_event_loop
async def test_only_level_2_writes_and_distrust_takes_effect_at_once(folder):
    level2, viewer = client_certificate(folder, "level2", "level2"), client_certificate(folder, "scada", "viewer")
    async with serving(opcua={"certificates": folder.path}) as (service, link):
        async with session(link, viewer) as client:
            assert await tag(client, "slab.Reply.apply").read_value() is False
            with pytest.raises(ua.uaerrors.BadUserAccessDenied):
                await call(client, SLAB)
            with pytest.raises(ua.uaerrors.BadUserAccessDenied):
                await write(client, "slab.In", {"request_id": 1})
        assert service.requests == []
        async with session(link, level2) as client:
            assert (await call(client, SLAB))["apply"]
            folder.distrust(read_certificate(level2))
            with pytest.raises(ua.uaerrors.BadUserAccessDenied):
                await call(client, SLAB)
        assert service.requests == [SLAB]


@in_event_loop
async def test_a_client_may_send_its_issuers_certificate_after_its_own(folder):
    level2, issuer = client_certificate(folder, "level2", "level2"), client_certificate(folder, "issuer")
    async with (
        serving(opcua={"certificates": folder.path}) as (_, link),
        session(link, level2, chain=[issuer]) as client,
    ):
        assert (await call(client, SLAB))["apply"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: shutil.rmtree(folder.path), "holds no server.der"),
        (lambda folder: folder.server_key.unlink(), "No such file"),
        (lambda folder: folder.server_key.chmod(0o644), "every user may read"),
        (lambda folder: folder.server_key.write_text("oops"), "is not a PEM private key"),
        (lambda folder: client_certificate(folder, "other").replace(folder.server_certificate), "is not the key of"),
        (lambda folder: make_certificate(folder.server_certificate, "old", [], EXPIRED), "expired on"),
    ],
)
@in_event_loop
async def test_the_server_does_not_start_on_an_unfit_certificate(folder, spoil, cause):
    spoil(folder)
    with pytest.raises(InputError, match=cause):
        async with serving(opcua={"certificates": folder.path}):
            pass


@in_event_loop
async def test_a_near_expiry_is_logged_and_beyond_loopback_some_client_must_be_trusted(folder, caplog):
    make_certificate(folder.server_certificate, "platevision", [], timedelta(days=30))
    server = HardenedServer(OpcUaConfig(host="192.0.2.5", certificates=folder.path), Incidents("opcua"))
    with pytest.raises(InputError, match="trusts no client"):
        await server.prepare()  # which opens no socket
    assert "server.der expires on" in caplog.text
