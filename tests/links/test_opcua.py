import asyncio
import math
import socket
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from asyncua import Client, ua

from platevision.core import messages as m
from platevision.core.errors import InputError
from platevision.edge.links.opcua import link as opcua_link
from tests.links.mill_side import (
    CONTOUR,
    DEADLINE_S,
    HEALTH,
    MEASUREMENT,
    PREDICTION,
    PUBLICATIONS,
    REQUESTS,
    SETUP,
    SLAB,
    reply_to,
    serving,
    until,
)
from tests.links.opcua_client import call, read, request_values, tag, write


@pytest.fixture(scope="module")
def shared():
    """One server for all the tests here: it takes over a second to load OPC UA's standard nodes."""

    @asynccontextmanager
    async def connected():
        async with serving(opcua={}) as (service, link), open_client(link) as client:
            yield service, link, client

    with asyncio.Runner() as runner:
        context = connected()
        yield runner, *runner.run(context.__aenter__())
        runner.run(context.__aexit__(None, None, None))


def open_client(link):
    return Client(f"opc.tcp://127.0.0.1:{link.port}", timeout=DEADLINE_S, watchdog_intervall=DEADLINE_S)


def with_server(test):
    def run(shared, monkeypatch):
        runner, service, link, client = shared
        monkeypatch.setattr(opcua_link, "SILENCE_S", DEADLINE_S)
        service.requests.clear()
        link.incidents.counts.clear()
        runner.run(asyncio.wait_for(test(service, link, client), DEADLINE_S))

    return run


async def status_of(client, path):
    return (await tag(client, path).read_data_value(raise_on_bad_status=False)).StatusCode.name


async def publish(link, client, *messages):
    """Return once the tags show them."""
    heartbeat = int(asyncio.get_running_loop().time() * 1e6) % 2**32
    for message in [*messages, HEALTH.model_copy(update={"heartbeat": heartbeat})]:
        link.publish(message)
    while (await tag(client, "health.heartbeat").read_data_value(raise_on_bad_status=False)).Value.Value != heartbeat:
        await asyncio.sleep(0.01)


def assert_carries(values, message):
    for name, value in request_values(message).items():
        assert name == "fresh" or values[name] == value


@with_server
async def test_tags_have_types_units_timestamps_and_status(service, link, client):
    assert await status_of(client, "measurement.finishing.head.width_mm") == "BadWaitingForInitialData"
    await publish(link, client, *PUBLICATIONS)
    for path, message in zip(["setup", "measurement.roughing.tail", "prediction"], PUBLICATIONS, strict=False):
        assert_carries(await read(client, path), message)
    assert (await read(client, "health"))["ne107"] == 3
    contour = tag(client, "measurement.roughing.tail.contour_mm")
    value = await contour.read_data_value()
    assert (value.Value.Value, value.Value.VariantType) == (CONTOUR, ua.VariantType.Double)
    assert value.SourceTimestamp and value.ServerTimestamp
    assert (await contour.read_value_rank(), await contour.read_array_dimensions()) == (1, [101])
    unit = await (await contour.get_child("0:EngineeringUnits")).read_value()
    assert (unit.DisplayName.Text, unit.UnitId) == ("mm", 5066068)  # UNECE's MMT
    await publish(link, client, MEASUREMENT.model_copy(update={"valid": False}))
    assert await status_of(client, "measurement.roughing.tail.area_mm2") == "UncertainSubNormal"


@with_server
async def test_each_request_is_one_method_call(service, link, client):
    for request in REQUESTS:
        outputs = await call(client, request)
        assert outputs["type"] == reply_to(request).type
        assert_carries(outputs, reply_to(request))
    assert service.requests == REQUESTS
    refused = await call(client, m.Acknowledge(piece_id="0042 A", sequence=6))
    assert refused == {"type": "refused", "code": "wrong_sequence", "reason": "the set is 7"}


@with_server
async def test_a_method_refuses_bad_values_by_name(service, link, client):
    for bad in [math.nan, [4.2, 4.2]]:
        outputs = await call(client, SLAB, height_mm=bad)
        assert (outputs["type"], outputs["code"], outputs["apply"]) == ("refused", "malformed", False)
        assert "height_mm" in outputs["reason"]
    for names in [["one"], ["same", "same"], "ab"]:
        assert (await call(client, REQUESTS[-1], names=names))["code"] == "malformed"
    assert service.requests == []


@with_server
async def test_each_request_can_be_written_tag_by_tag(service, link, client):
    for count, request in enumerate(REQUESTS, start=1):
        for name, value in request_values(request).items():
            await write(client, f"{request.type}.In", {name: value})
        assert len(service.requests) == count - 1
        await write(client, f"{request.type}.In", {"request_id": count})
        reply = await read(client, f"{request.type}.Reply")
        assert (reply["type"], reply["request_id"]) == (reply_to(request).type, count)
        assert_carries(reply, reply_to(request))
    assert service.requests == REQUESTS


@with_server
async def test_nothing_carries_over_from_the_slab_before(service, link, client):
    await write(client, "slab.In", {"request_id": 1} | request_values(SLAB))
    await write(client, "slab.In", {"piece_id": "next", "request_id": 2})
    reply = await read(client, "slab.Reply")
    assert (reply["type"], reply["request_id"], reply["apply"], reply["piece_id"]) == ("refused", 2, False, "")
    assert service.requests == [SLAB]


@with_server
async def test_a_bad_write_spoils_the_request_being_written(service, link, client):
    for bad, status in [(math.nan, ua.uaerrors.BadOutOfRange), ([4.2], ua.uaerrors.BadTypeMismatch)]:
        await write(client, "slab.In", request_values(SLAB))
        with pytest.raises(status):
            await write(client, "slab.In", {"height_mm": bad})
        await write(client, "slab.In", {"request_id": 3})
    with pytest.raises(ua.uaerrors.BadOutOfRange):
        await write(client, "model_request.In", {"values": [1.0] * 501})
    assert service.requests == []


@with_server
async def test_an_expired_set_leaves_the_reply_but_does_not_hide_a_newer_one(service, link, client):
    await write(client, "slab.In", request_values(SLAB) | {"request_id": 4})
    newer = SETUP.model_copy(update={"piece_id": "next", "sequence": 8})
    await publish(link, client, SETUP, newer)
    assert (await read(client, "slab.Reply"))["apply"]
    await publish(link, client, SETUP.model_copy(update={"valid": False, "apply": False}))
    reply = await read(client, "slab.Reply")
    assert (reply["apply"], reply["code"], reply["request_id"]) == (False, "expired", 4)
    assert_carries(await read(client, "setup"), newer)


@with_server
async def test_a_set_is_never_read_half_written(service, link, client):
    await publish(link, client, SETUP.model_copy(update={"sequence": 100, "ramp_mm": 100.0, "piece_id": "100"}))

    async def keep_publishing():
        for n in range(101, 300):
            link.publish(SETUP.model_copy(update={"sequence": n, "ramp_mm": float(n), "piece_id": str(n)}))
            await asyncio.sleep(0.001)

    publishing, seen = asyncio.create_task(keep_publishing()), set()
    nodes = [tag(client, f"setup.{name}") for name in ("piece_id", "ramp_mm", "sequence")]
    while not publishing.done():
        piece_id, ramp_mm, sequence = await client.read_values(nodes)
        assert int(piece_id) == ramp_mm == sequence
        seen.add(sequence)
    assert len(seen) > 5


@with_server
async def test_a_subscriber_hears_of_the_update_count_last(service, link, client):
    await publish(link, client, *PUBLICATIONS)
    changes = []
    listener = SimpleNamespace(datachange_notification=lambda node, *_: changes.append(node.nodeid.Identifier))
    subscription = await client.create_subscription(0.001, listener)
    assert (
        await subscription.update(ua.ModifySubscriptionParameters(subscription.subscription_id, 0.001))
    ).RevisedPublishingInterval == 20
    await subscription.subscribe_data_change([tag(client, "prediction.update"), tag(client, "prediction.piece_id")])
    await until(lambda: len(changes) == 2)
    link.publish(PREDICTION.model_copy(update={"piece_id": "next"}))
    await until(lambda: len(changes) == 4)
    assert changes[2:] == ["prediction.piece_id", "prediction.update"]
    await subscription.delete()


@with_server
async def test_a_silent_service_does_not_look_live(service, link, client):
    await publish(link, client, *PUBLICATIONS)
    opcua_link.SILENCE_S = 0.01
    link.publish(HEALTH)
    while await status_of(client, "health.state") != "BadNoCommunication":
        await asyncio.sleep(0.01)
    opcua_link.SILENCE_S = DEADLINE_S
    assert await status_of(client, "setup.apply") == "BadNoCommunication"
    kept = await tag(client, "prediction.head_mm").read_data_value(raise_on_bad_status=False)
    assert (kept.StatusCode.name, kept.Value.Value) == ("UncertainLastUsableValue", CONTOUR)


@with_server
async def test_no_client_can_change_outputs_or_the_address_space(service, link, client):
    with pytest.raises(ua.uaerrors.BadNotWritable):
        await write(client, "setup", {"height_mm": 9.0})
    with pytest.raises(ua.uaerrors.BadUserAccessDenied):
        await client.nodes.objects.add_variable(2, "mine", 1.0)
    admin = open_client(link)
    admin.set_user("admin")
    admin.set_password("any")
    with pytest.raises(ua.uaerrors.BadIdentityTokenRejected):
        await admin.connect()


@with_server
async def test_other_protocols_and_oversized_chunks_are_dropped(service, link, client):
    for data in [b"POST / HTTP/1.1\r\n\r\n", b"HELF" + (10**9).to_bytes(4, "little"), b"HELF\x0c\0\0\0oops"]:
        reader, writer = await asyncio.open_connection("127.0.0.1", link.port)
        writer.write(data)
        assert await reader.read() == b""
        writer.close()
    assert link.incidents.counts == {"malformed": 3}
    assert (await call(client, SLAB))["apply"]


@with_server
async def test_a_batch_of_calls_is_held_to_the_rate_limit(service, link, client):
    arguments = [ua.Variant("0042 A"), ua.Variant(False)]
    one = ua.CallMethodRequest(tag(client, "left").nodeid, tag(client, "left.Send").nodeid, arguments)
    results = await client.uaclient.call([one] * 3000)
    codes = [result.OutputArguments[1].Value for result in results]
    assert 0 < codes.count("too_many") == 3000 - len(service.requests)
    while (await call(client, SLAB))["type"] == "refused":
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.2)  # leaves some requests for the next test


@with_server
async def test_a_stalled_client_is_dropped(service, link, client):
    await publish(link, client, *PUBLICATIONS)
    stalled = open_client(link)
    await stalled.connect()
    transport = stalled.uaclient.protocol.transport
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    transport.pause_reading()
    reads = []
    while not link.incidents.counts["stalled"]:
        reads.append(asyncio.create_task(stalled.read_values([tag(stalled, "prediction.head_mm")] * 250)))
        assert await tag(client, "prediction.piece_id").read_value() == "0042 A"
    await until(lambda: link.connection_count == 1)
    transport.abort()
    await asyncio.gather(*reads, stalled.disconnect(), return_exceptions=True)


@with_server
async def test_a_taken_port_is_named(service, link, client):
    with pytest.raises(InputError, match=f"port {link.port}: another program has that port"):
        async with serving(opcua={"port": link.port}):
            pass
