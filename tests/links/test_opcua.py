import asyncio
import math
import socket
from types import SimpleNamespace

import pytest
from asyncua import ua

from platevision.core import messages as m
from platevision.core.errors import InputError
from platevision.edge.links.opcua import link as opcua_link
from tests.links.mill_side import (
    CONTOUR,
    DEADLINE_S,
    DEVIATION,
    HEALTH,
    MEASUREMENT,
    ORDER,
    PREDICTION,
    PUBLICATIONS,
    REQUESTS,
    SETUP,
    SIZING_ORDER,
    SIZING_SETUP,
    SLAB,
    WIDTHS,
    reply_to,
    serving,
    until,
)
from tests.links.opcua_client import call, read, request_values, tag, write
from tests.links.opcua_server import assert_carries, open_client, publish, status_of, with_server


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
    for names in [["one"], ["same", "same  "], ["a", "b", "c"], ["a", "\udcff"], "ab"]:
        assert (await call(client, REQUESTS[-1], names=names))["code"] == "malformed"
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
async def test_each_pass_s_set_stands_and_goes_on_its_own(service, link, client):
    for request in (SIZING_ORDER, ORDER):
        await write(client, f"{request.type}.In", request_values(request) | {"request_id": 5})
    await publish(link, client, SETUP.model_copy(update={"sequence": 9, "valid": False}), SIZING_SETUP, WIDTHS)
    assert [(await read(client, f"{name}.Reply"))["apply"] for name in ("sizing_order", "slab_order")] == [True, False]
    assert_carries(await read(client, "sizing_setup"), SIZING_SETUP)
    assert_carries(await read(client, "width_prediction"), WIDTHS)
    await publish(link, client, SIZING_SETUP.model_copy(update={"valid": False, "apply": False}))
    assert (await read(client, "sizing_order.Reply"))["code"] == "expired"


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


async def watch(client, path, index_range=None, deadband=None):
    """Subscribe to a tag. Returns the subscription, and the list to which each status and value is added."""
    heard = []
    listener = SimpleNamespace(
        datachange_notification=lambda _, value, data: heard.append((data.monitored_item.Value.StatusCode.name, value))
    )
    subscription = await client.create_subscription(20, listener)
    wanted = ua.ReadValueId(tag(client, path).nodeid, ua.AttributeIds.Value, index_range)
    parameters = ua.MonitoringParameters(ClientHandle=1, QueueSize=10)
    if deadband:
        parameters.Filter = ua.DataChangeFilter(ua.DataChangeTrigger.StatusValue, ua.DeadbandType.Absolute, deadband)
    await subscription.create_monitored_items(
        [ua.MonitoredItemCreateRequest(wanted, ua.MonitoringMode.Reporting, parameters)]
    )
    await until(lambda: heard)
    return subscription, heard


def with_lanes(lanes, valid=True):
    contour = [lanes.get(lane, value) for lane, value in enumerate(CONTOUR)]
    return MEASUREMENT.model_copy(update={"contour_mm": contour, "valid": valid})


@with_server
async def test_a_subscription_to_an_index_range_gives_what_a_read_gives(service, link, client):
    await publish(link, client, MEASUREMENT)
    for name, index_range, expected in [
        ("contour_mm", "2", ("Good", [0.5])),
        ("contour_mm", "99:200", ("Good", [24.75, 25.0])),
        ("contour_mm", "101", ("BadIndexRangeNoData", None)),
        ("contour_mm", "5:2", ("BadIndexRangeInvalid", None)),
        ("piece_id", "0:3", ("Good", "0042")),
        ("width_mm", "0", ("BadIndexRangeNoData", None)),
    ]:
        path = f"measurement.roughing.tail.{name}"
        wanted = ua.ReadValueId(tag(client, path).nodeid, ua.AttributeIds.Value, index_range)
        [shown] = await client.uaclient.read(ua.ReadParameters(NodesToRead=[wanted]))
        subscription, heard = await watch(client, path, index_range)
        assert heard == [(shown.StatusCode.name, shown.Value.Value)] == [expected]
        await subscription.delete()


@with_server
async def test_a_subscriber_hears_only_of_changes_in_its_range(service, link, client):
    await publish(link, client, MEASUREMENT)
    subscription, heard = await watch(client, "measurement.roughing.tail.contour_mm", "2:3")
    await publish(link, client, with_lanes({4: 9.0}), with_lanes({3: 9.0}))
    await until(lambda: len(heard) > 1)
    assert heard == [("Good", [0.5, 0.75]), ("Good", [0.5, 9.0])]
    await subscription.delete()


@with_server
async def test_a_deadband_hides_neither_a_large_change_in_an_array_nor_a_change_of_status(service, link, client):
    await publish(link, client, MEASUREMENT)
    subscription, heard = await watch(client, "measurement.roughing.tail.contour_mm", "2:3", deadband=1.0)
    await publish(link, client, with_lanes({3: 1.0}), with_lanes({3: 9.0}), with_lanes({3: 9.0}, valid=False))
    await until(lambda: heard[-1][0] != "Good")
    assert heard == [("Good", [0.5, 0.75]), ("Good", [0.5, 9.0]), ("UncertainSubNormal", [0.5, 9.0])]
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


@with_server
async def test_a_width_deviation_flags_its_own_measurement_and_no_other(service, link, client):
    async def flag_after(*messages, end="tail"):
        await publish(link, client, *messages)
        shown = await read(client, f"measurement.roughing.{end}")
        return shown["piece_id"], shown["off_width"], shown["expected_width_mm"]

    following = MEASUREMENT.model_copy(update={"piece_id": "next"})
    assert await flag_after(following, DEVIATION) == ("next", False, 0)
    assert await flag_after(MEASUREMENT) == ("0042 A", True, 2430)
    assert await flag_after(MEASUREMENT.model_copy(update={"end": "head"}), end="head") == ("0042 A", False, 0)
    assert await flag_after(following) == ("next", False, 0)


@with_server
async def test_an_outdated_curve_is_taken_from_the_reply_tags(service, link, client):
    await write(client, "slab_order.In", request_values(ORDER) | {"request_id": 77})
    assert_carries(await read(client, "slab_order.Reply"), reply_to(ORDER))
    await publish(link, client, SETUP.model_copy(update={"valid": False}))
    reply = await read(client, "slab_order.Reply")
    assert (reply["type"], reply["code"], reply["request_id"], reply["apply"]) == ("refused", "expired", 77, False)
    assert (reply["curve_thickness_mm"], reply["mean_offset_mm"]) == ([0] * 7, 0)  # a PLC's array keeps its length
