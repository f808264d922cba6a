import asyncio
import socket
import struct
from contextlib import suppress

import pytest

from platevision.core import messages as m
from platevision.core.errors import InputError
from platevision.edge.links.guards import MAX_CONNECTIONS_PER_PEER
from platevision.simulator.level2 import connect
from platevision.wire.json_lines import JsonLines
from platevision.wire.telegrams import HEADER, Telegrams
from tests.links.mill_side import (
    DEVIATION,
    HEALTH,
    MEASUREMENT,
    PREDICTION,
    PUBLICATIONS,
    REQUESTS,
    SIZING_SETUP,
    SLAB,
    WIDTHS,
    in_event_loop,
    reply_to,
    serving,
    until,
)

SLAB_LINE = JsonLines().encode(SLAB.model_copy(update={"request_id": 5}))
SLAB_TELEGRAM = Telegrams().encode(SLAB.model_copy(update={"request_id": 5}))
both_formats = pytest.mark.parametrize("binary", [False, True], ids=["json", "telegram"])


async def exchange(link, data, source="127.0.0.1"):
    """Send bytes, and return every answer up to the end of the connection."""
    reader, writer = await asyncio.open_connection("127.0.0.1", link.port, local_addr=(source, 0))
    writer.write(data)
    with suppress(OSError):  # the link may have hung up already
        writer.write_eof()
    wire, answers = Telegrams() if link.name == "telegram" else JsonLines(), []
    try:
        while True:
            answers.append(await wire.read(reader))
    except (EOFError, ConnectionError):
        writer.close()
    return answers


def outcomes(answers):
    return [answer["code"] if answer["type"] == "refused" else answer["type"] for answer in answers]


@both_formats
@in_event_loop
async def test_every_message_crosses_unchanged(binary):
    async with serving(tcp={}) as (service, *links), connect(links[binary].port, binary) as level2:
        for count, request in enumerate(REQUESTS, start=1):
            assert await level2.request(request) == reply_to(request).model_copy(update={"request_id": count})
        assert service.requests == REQUESTS
        for message in PUBLICATIONS:
            links[binary].publish(message)
            assert await level2.take(type(message)) == message


@both_formats
@in_event_loop
async def test_only_a_connection_that_subscribed_gets_the_added_publications_and_a_viewer_may(binary):
    async with serving(tcp={"viewer_peers": ["127.0.0.1"]}) as (_, *links):
        link = links[binary]
        async with connect(link.port, binary) as subscriber, connect(link.port, binary) as other:
            assert await subscriber.request(m.Subscribe()) == m.Accepted(request_id=1)
            assert (await subscriber.request(SLAB)).code == (await other.request(SLAB)).code == "not_allowed"
            for message in (published := [SIZING_SETUP, WIDTHS, DEVIATION, MEASUREMENT]):
                link.publish(message)
            assert [await subscriber.take(m.Message) for _ in published] == published
            assert await other.take(m.Message) == MEASUREMENT


@both_formats
@in_event_loop
async def test_a_message_may_arrive_a_byte_at_a_time(binary):
    async with serving(tcp={}) as (service, *links):
        _, writer = await asyncio.open_connection("127.0.0.1", links[binary].port)
        for byte in SLAB_TELEGRAM if binary else SLAB_LINE:
            writer.write(bytes([byte]))
            await asyncio.sleep(0)
        await until(lambda: service.requests)
        assert service.requests == [SLAB]
        writer.close()


@pytest.mark.parametrize(
    ("line", "cause", "request_id"),
    [
        (SLAB_LINE.replace(b"4.2", b"NaN"), "height_mm: Input should be a finite number", 5),
        (SLAB_LINE.replace(b"4.2", b"1e999"), "height_mm", 5),
        (SLAB_LINE.replace(b"4.2", b'"4.2"'), "height_mm", 5),
        (SLAB_LINE.replace(b"220.0", b"-220.0"), "thickness_mm", 5),
        (SLAB_LINE.replace(b'"0042 A"', b"42"), "piece_id", 5),
        (SLAB_LINE.replace(b"ramp_mm", b"ramp"), "ramp_mm: Field required", 5),
        (SLAB_LINE.replace(b'"slab"', b'"setup"'), "expected tags", 5),
        (SLAB_LINE.replace(b'"slab"', b"[]"), "expected tags", 5),
        (SLAB_LINE.replace(b"0042", b"\xff\xfe"), "not valid JSON", 0),
        (SLAB_LINE[:40] + b"\n", "not valid JSON", 0),
        (b'{"a":' + b"[" * 30_000 + b"\n", "not valid JSON", 0),
        (b'{"request_id": -1}\n', "type", 0),
    ],
    ids=range(12),
)
@in_event_loop
async def test_a_bad_line_is_refused_with_its_cause_and_the_next_is_served(line, cause, request_id):
    async with serving(tcp={}) as (service, link, _):
        refusal, setup = await exchange(link, line + SLAB_LINE)
        assert (refusal["code"], refusal["request_id"]) == ("malformed", request_id)
        assert cause in refusal["reason"]
        assert (setup["type"], service.requests) == ("setup", [SLAB])


@in_event_loop
async def test_lines_as_windows_programs_write_them():
    async with serving(tcp={}) as (_, link, _):
        answers = await exchange(link, b"\xef\xbb\xbf" + SLAB_LINE.replace(b"\n", b"\r\n\r\n") + SLAB_LINE.strip())
        assert outcomes(answers) == ["setup", "setup"]


@in_event_loop
async def test_an_endless_line_ends_the_connection():
    async with serving(tcp={}) as (service, link, _):
        await exchange(link, b"{" + b" " * 70_000 + SLAB_LINE[1:] + SLAB_LINE)
        assert (link.incidents.counts, service.requests) == ({"malformed": 1}, [])


@in_event_loop
async def test_a_bad_telegram_is_refused_and_only_a_bad_header_ends_the_connection():
    not_a_number = SLAB_TELEGRAM.replace(struct.pack(">f", 4.2), struct.pack(">f", float("nan")))
    unknown = HEADER.pack(b"PV", 1, 16, 99, 5) + bytes(4)
    bad_headers = [
        HEADER.pack(b"PV", 1, 60_000, 10, 5),
        HEADER.pack(b"PV", 1, 4, 10, 5),
        HEADER.pack(b"PV", 1, 80, 10, 5),
        struct.pack("<2sHHHI", b"PV", 1, len(SLAB_TELEGRAM), 10, 5),
    ]
    async with serving(tcp={}) as (service, _, link):
        for header in bad_headers:
            assert outcomes(await exchange(link, header + SLAB_TELEGRAM)) == ["malformed"]
        assert service.requests == []
        answers = await exchange(link, not_a_number + unknown + Telegrams.life_signal + SLAB_TELEGRAM)
        assert outcomes(answers) == ["malformed", "malformed", "setup"]
        assert {answer["request_id"] for answer in answers} == {5}


@in_event_loop
async def test_an_answer_too_large_for_a_telegram_becomes_a_refusal():
    async with serving(tcp={}) as (_, _, link), connect(link.port, telegrams=True) as level2:
        reply = await level2.request(m.ModelRequest(model="flatness", values={"n" * 60: 1.0}))
        assert "does not fit a telegram" in reply.reason


@both_formats
@in_event_loop
async def test_an_http_request_cannot_carry_a_message(binary):
    body = b"\n" + (SLAB_TELEGRAM if binary else SLAB_LINE)
    post = b"POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    async with serving(tcp={}) as (service, *links):
        assert outcomes(await exchange(links[binary], post)) == ["malformed"]
        assert service.requests == []


@both_formats
@in_event_loop
async def test_only_listed_peers_connect_and_only_level_2_writes(binary):
    data = SLAB_TELEGRAM if binary else SLAB_LINE
    async with serving(tcp={"level2_peers": ["127.0.0.2"], "viewer_peers": ["127.0.0.1"]}) as (service, *links):
        link = links[binary]
        assert set(outcomes(await exchange(link, data, source="127.0.0.3"))) <= {"not_allowed"}
        assert link.incidents.counts == {"not_allowed": 1}
        async with connect(link.port, binary) as viewer:
            assert (await viewer.request(SLAB)).code == "not_allowed"
            link.publish(HEALTH)
            assert await viewer.take(m.Health) == HEALTH
        assert service.requests == []
        assert outcomes(await exchange(link, data, source="127.0.0.2")) == ["setup"]


@in_event_loop
async def test_a_flood_is_refused_while_another_client_is_served(caplog):
    async with serving(tcp={"max_requests_per_s": 2}) as (service, link, _), connect(link.port) as level2:
        flood = asyncio.create_task(exchange(link, SLAB_LINE * 1000))
        await until(lambda: link.incidents.counts["too_many"])
        assert (await level2.request(SLAB)).type == "setup"
        assert not flood.done()
        answers = outcomes(await flood)
        assert len(answers) == 1000
        assert answers.count("too_many") == link.incidents.counts["too_many"] > 800
        assert len(service.requests) == answers.count("setup") + 1
        assert len(caplog.records) < 100


@in_event_loop
async def test_one_address_cannot_take_every_connection():
    async with serving(tcp={}) as (_, link, _):
        idle = [await asyncio.open_connection("127.0.0.1", link.port) for _ in range(MAX_CONNECTIONS_PER_PEER)]
        await until(lambda: link.connection_count == MAX_CONNECTIONS_PER_PEER)
        assert outcomes(await exchange(link, b"")) == ["too_many"]
        assert outcomes(await exchange(link, SLAB_LINE, source="127.0.0.2")) == ["setup"]
        for _, writer in idle:
            writer.close()
        await until(lambda: link.connection_count == 0)


@both_formats
@in_event_loop
async def test_a_stalled_client_is_dropped_and_the_other_misses_nothing(binary):
    async with serving(tcp={}) as (_, *links), connect(links[binary].port, binary) as level2:
        link = links[binary]
        with socket.create_connection(("127.0.0.1", link.port)):
            await until(lambda: link.connection_count == 2)
            while not link.incidents.counts:
                link.publish(PREDICTION)
                assert await level2.take(m.Prediction) == PREDICTION
            await until(lambda: link.connection_count == 1)
        assert link.incidents.counts == {"stalled": 1}
        assert (await level2.request(SLAB)).type == "setup"


@in_event_loop
async def test_a_plc_without_a_life_signal_is_dropped():
    async with serving(tcp={"life_timeout_s": 0.05}) as (_, _, link):
        reader, writer = await asyncio.open_connection("127.0.0.1", link.port)
        assert await reader.read() == b""
        assert link.incidents.counts == {"silent": 1}
        writer.close()


@in_event_loop
async def test_stopping_ends_connections_and_frees_the_port():
    async with serving(tcp={}) as (_, link, _), connect(link.port) as level2:
        await level2.request(SLAB)
        with pytest.raises(InputError, match=f"port {link.port}: another program has that port"):
            async with serving(tcp={"json_port": link.port}):
                pass
        await link.stop()
        with pytest.raises(ConnectionError):
            await level2.request(SLAB)
        async with serving(tcp={"json_port": link.port}) as (_, again, _):
            assert outcomes(await exchange(again, SLAB_LINE)) == ["setup"]
