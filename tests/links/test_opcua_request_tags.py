"""Requests by tags: the service hears what the tags show, or the request is refused."""

import math
from itertools import count
from unittest.mock import patch

from asyncua import ua

from platevision.core import messages as m
from platevision.edge.links.opcua import request_tags
from tests.links.mill_side import ORDER, PASS, REQUESTS, SLAB, in_event_loop, reply_to, serving
from tests.links.opcua_client import call, read, request_values, tag, write
from tests.links.opcua_server import assert_carries, open_client, status_of, with_server

REQUEST_IDS = count(1)
MODEL_REQUEST = REQUESTS[-1]
OPTIONAL = request_values(ORDER).keys() - request_values(SLAB).keys()


async def send(client, request_type, values):
    """Write these tags and a new request_id in one Write. Returns the reply."""
    request_id = next(REQUEST_IDS)
    await write(client, f"{request_type}.In", {"request_id": request_id} | values)
    reply = await read(client, f"{request_type}.Reply")
    assert reply["request_id"] == request_id
    return reply


def blank_tags(reply):
    assert (reply["type"], reply["code"]) == ("refused", "malformed")
    return reply["reason"].partition("blank and must be written: ")[2].split(", ")


def assert_names_blank(reply, names):
    """All that are required. A list that is too long for a reason stops after a whole name, and says so."""
    required, named = [name for name in names if name not in OPTIONAL], blank_tags(reply)
    assert set(named) == set(required) or (len(named) > 10 and named == [*required[: len(named) - 1], "and more"])


def raw_write(client, path, value, variant_type=None, index_range=None, status=ua.StatusCodes.Good):
    data = ua.DataValue(ua.Variant(value, variant_type), ua.StatusCode(status))
    return ua.WriteValue(tag(client, path).nodeid, ua.AttributeIds.Value, index_range, data)


def new_request_id(client, request_type):
    return raw_write(client, f"{request_type}.In.request_id", next(REQUEST_IDS), ua.VariantType.UInt32)


async def statuses_of(client, *writes):
    return [status.name for status in await client.uaclient.write(ua.WriteParameters(list(writes)))]


@with_server
async def test_each_request_can_be_written_tag_by_tag(service, link, client):
    for sent, request in enumerate(REQUESTS):
        for name, value in request_values(request).items():
            await write(client, f"{request.type}.In", {name: value})
        assert len(service.requests) == sent
        reply = await send(client, request.type, {})
        assert reply["type"] == reply_to(request).type
        assert_carries(reply, reply_to(request))
    assert service.requests == REQUESTS


@with_server
async def test_a_gateway_may_write_only_what_changed(service, link, client):
    for request in REQUESTS:
        changed = {"model" if request is MODEL_REQUEST else "piece_id": "next"}
        await send(client, request.type, request_values(request))
        await send(client, request.type, changed)
        assert service.requests[-2:] == [request, request.model_copy(update=changed)]
        assert_carries(await read(client, f"{request.type}.In"), service.requests[-1])


@in_event_loop
async def test_after_a_start_no_tag_has_a_default():
    async with serving(opcua={}) as (service, link), open_client(link) as client:
        assert await tag(client, "pass.In.request_id").read_value() == 0
        for request in REQUESTS:
            values = request_values(request)
            assert_names_blank(await send(client, request.type, {}), values)
        for request, optional in [(PASS, ["turned_deg", "age_s"]), (m.PieceLeft(piece_id="A"), ["rejected"])]:
            values = {name: value for name, value in request_values(request).items() if name not in optional}
            assert blank_tags(await send(client, request.type, values)) == optional
            assert await status_of(client, f"{request.type}.In.{optional[0]}") == "BadWaitingForInitialData"
        assert service.requests == []


@in_event_loop
async def test_an_optional_tag_may_stay_blank_unless_the_client_may_have_a_value_for_it():
    slab, bare = request_values(SLAB), m.SlabOrder(**request_values(SLAB))
    async with serving(opcua={}) as (service, link):
        async with open_client(link) as client:
            await send(client, "slab_order", slab | {"trim_mm": 35.0, "route": ""})
            await send(client, "slab_order", {})
            assert service.requests == [bare.model_copy(update={"trim_mm": 35.0})] * 2
            await statuses_of(client, raw_write(client, "slab_order.In.temperature_c", 1180, ua.VariantType.Int16))
            assert blank_tags(await send(client, "slab_order", {})) == ["temperature_c"]
            await write(client, "slab_order.In", {"temperature_c": 0.0})
        async with open_client(link) as client:  # it may think that its trim still stands
            assert blank_tags(await send(client, "slab_order", slab)) == ["trim_mm"]
            await send(client, "slab_order", {"trim_mm": 0.0})
        async with open_client(link) as client:  # it writes only what changed, as it would after a restart
            await send(client, "slab_order", {"piece_id": "next"})
            assert set(blank_tags(await send(client, "slab_order", slab))) == OPTIONAL
        async with open_client(link) as client:
            await send(client, "slab_order", slab)
        assert service.requests[2:] == [bare, bare]


@with_server
async def test_no_request_mixes_the_values_of_two_sessions(service, link, client):
    for request in REQUESTS:
        values = request_values(request)
        first, *others = values
        await write(client, f"{request.type}.In", values)
        async with open_client(link) as second:  # another client, or the same after a lost connection
            assert_names_blank(await send(second, request.type, {first: "other"}), others)
            await write(second, f"{request.type}.In", values)
        assert_names_blank(await send(client, request.type, {}), values)
    assert service.requests == []


@with_server
async def test_a_resumed_session_writes_its_tags_again(service, link, client):
    await write(client, "left.In", {"piece_id": "A", "rejected": True})
    await client.activate_session()  # as after a lost connection, with which a Write may have been lost
    assert blank_tags(await send(client, "left", {"piece_id": "B"})) == ["rejected"]


@with_server
async def test_a_client_that_only_reads_or_calls_disturbs_nothing(service, link, client):
    await write(client, "pass.In", request_values(PASS))
    async with open_client(link) as second:
        assert_carries(await read(second, "pass.In"), PASS)
        await call(second, PASS, turned_deg=0)
    await send(client, "pass", {})
    assert [request.turned_deg for request in service.requests] == [0, 180]


@with_server
async def test_a_bad_tag_fails_alone_and_its_old_value_is_never_used(service, link, client):
    path = "slab.In.height_mm"
    for bad, status in [
        (raw_write(client, path, 5.0, ua.VariantType.Float), "BadTypeMismatch"),
        (raw_write(client, path, "5.0"), "BadTypeMismatch"),
        (raw_write(client, path, None), "BadTypeMismatch"),
        (raw_write(client, path, [5.0]), "BadTypeMismatch"),
        (raw_write(client, path, math.nan), "BadOutOfRange"),
        (raw_write(client, path, 5.0, status=ua.StatusCodes.BadSensorFailure), "BadWriteNotSupported"),
    ]:
        await write(client, "slab.In", request_values(SLAB))
        good = raw_write(client, "slab.In.ramp_mm", 600.0)
        assert await statuses_of(client, new_request_id(client, "slab"), bad, good) == ["Good", status, "Good"]
        assert blank_tags(await read(client, "slab.Reply")) == ["height_mm"]
        assert await status_of(client, path) == "BadWaitingForInitialData"
        assert blank_tags(await send(client, "slab", {})) == ["height_mm"]
        assert service.requests == []
    await send(client, "slab", {"height_mm": 5.0})
    assert service.requests == [SLAB.model_copy(update={"ramp_mm": 600.0, "height_mm": 5.0})]


@with_server
async def test_an_array_is_written_whole_or_not_at_all(service, link, client):
    path = "model_request.In.values"
    for bad, status in [
        (raw_write(client, path, [1.0], index_range="1"), "BadWriteNotSupported"),
        (raw_write(client, path, [1.0] * 501), "BadOutOfRange"),
        (raw_write(client, path, [[1.0], [2.0]]), "BadTypeMismatch"),
    ]:
        await write(client, "model_request.In", request_values(MODEL_REQUEST))
        assert await statuses_of(client, bad, new_request_id(client, "model_request")) == [status, "Good"]
        assert blank_tags(await read(client, "model_request.Reply")) == ["values"]
    assert service.requests == []


@with_server
async def test_a_failure_elsewhere_in_the_write_does_not_stop_a_request(service, link, client):
    await write(client, "pass.In", request_values(PASS))
    others = [raw_write(client, path, "x") for path in ("left.In.rejected", "setup.piece_id", "no.such.tag")]
    statuses = await statuses_of(client, *others, new_request_id(client, "pass"))
    assert statuses == ["BadTypeMismatch", "BadNotWritable", "BadNodeIdUnknown", "Good"]
    assert service.requests == [PASS]


@with_server
async def test_a_failed_request_id_sends_nothing(service, link, client):
    await send(client, "pass", request_values(PASS))
    assert await statuses_of(client, raw_write(client, "pass.In.request_id", 7, ua.VariantType.Int16)) == [
        "BadTypeMismatch"
    ]
    two_requests = [new_request_id(client, "pass"), new_request_id(client, "pass")]
    assert await statuses_of(client, *two_requests) == ["BadWriteNotSupported"] * 2
    assert service.requests == [PASS]


@with_server
async def test_an_old_request_id_repeats_its_request_but_sends_no_other(service, link, client):
    block = request_values(PASS) | {"request_id": next(REQUEST_IDS)}
    half_updated = block | {"piece_id": "next"}
    for values in [block, block, half_updated, half_updated]:
        await write(client, "pass.In", values)
    assert "was sent with other values" in (await read(client, "pass.Reply"))["reason"]
    assert service.requests == [PASS, PASS]
    await write(client, "pass.In", {"request_id": 0})
    await write(client, "pass.In", half_updated)
    assert [request.piece_id for request in service.requests[2:]] == ["next"]


@with_server
async def test_a_gateway_that_writes_its_block_in_every_cycle_sends_no_old_request_again(service, link, client):
    block = request_values(PASS) | {"request_id": next(REQUEST_IDS)}
    with patch.object(request_tags, "REPEAT_WITHIN_S", 0):
        await write(client, "pass.In", block)
        await write(client, "pass.In", block)
        async with open_client(link) as reconnected:
            await write(reconnected, "pass.In", block)
    assert service.requests == [PASS]


@with_server
async def test_padding_is_taken_off_in_tags_and_methods(service, link, client):
    first, second = MODEL_REQUEST.values
    names = [first.ljust(60), "", second + "\0old", None, "   "]
    for request, padded in [
        (PASS, {"piece_id": PASS.piece_id.ljust(40), "stand": "finishing ", "direction": "forward\0\0\0"}),
        (MODEL_REQUEST, {"model": "oxygen  ", "names": names, "values": [210.5, 9.0, 0.4, 0.0, 0.0]}),
        (MODEL_REQUEST, {"names": [first, second, *[""] * 498]}),
    ]:
        service.requests.clear()
        await send(client, request.type, request_values(request) | padded)
        await call(client, request, **padded)
        assert service.requests == [request, request]
    for piece_id in ["    ", " 0042"]:
        assert (await call(client, PASS, piece_id=piece_id))["reason"].startswith("piece_id")
