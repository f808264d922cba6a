import asyncio
import struct
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from platevision.core import messages as m
from platevision.edge.links.opcua.mailboxes import REPLIES
from platevision.wire.fields import parse_answer, parse_request
from platevision.wire.framing import WireError
from platevision.wire.json_lines import JsonLines
from platevision.wire.telegrams import HEADER, TELEGRAM_IDS, Telegrams, telegram_bytes
from tests.links.mill_side import REQUESTS, SETUP, SLAB

WIRES = st.sampled_from([JsonLines(), Telegrams()])
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


def decode(wire, data):
    async def read():
        reader = asyncio.StreamReader()
        reader.feed_data(data)
        reader.feed_eof()
        return await wire.read(reader)

    return asyncio.run(read())


def test_every_message_has_a_place_on_every_link():
    assert set(TELEGRAM_IDS) == set(get_args(m.Request | m.Reply | m.Publication))
    assert len(set(TELEGRAM_IDS.values())) == len(TELEGRAM_IDS)
    assert set(REPLIES) == set(get_args(m.Request)) - {m.Subscribe} == set(map(type, REQUESTS))
    assert all(telegram_bytes(message_class) % 4 == 0 for message_class in TELEGRAM_IDS)


def test_a_slab_telegram_as_a_plc_would_build_it():
    numbers = (100, 550, 4.2, 0.3, 220, 1600, 2800, 20, 1.55, 7.1)
    telegram = struct.pack(">2sHHHI32s10f", b"PV", 1, 84, 10, 9, b"0042 A".ljust(32), *numbers)
    assert parse_request(decode(Telegrams(), telegram)) == SLAB.model_copy(update={"request_id": 9})


def test_a_flag_is_zero_or_one_and_nothing_else():
    telegram = Telegrams().encode(m.PieceLeft(piece_id="A"))[:-4] + struct.pack("<I", 1)
    with pytest.raises(WireError, match="rejected: 16777216 is outside 0 to 1"):
        decode(Telegrams(), telegram)


@given(WIRES, st.from_regex(r"[!-~]{1,32}", fullmatch=True), st.integers(-999_999, 999_999), st.integers(0, 2**32 - 1))
def test_settings_in_hundredths_cross_exactly(wire, piece_id, hundredths, sequence):
    setup = SETUP.model_copy(update={"piece_id": piece_id, "height_mm": hundredths / 100, "sequence": sequence})
    assert parse_answer(decode(wire, wire.encode(setup))) == setup


def test_a_long_reason_is_cut_between_letters():
    telegram = Telegrams().encode(m.refuse("malformed", "a" + "°" * 199))
    assert len(telegram) == telegram_bytes(m.Refused)
    assert decode(Telegrams(), telegram)["reason"] == "a" + "°" * 99


@given(WIRES, st.sampled_from(REQUESTS), st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), min_size=1))
def test_damaged_bytes_give_a_valid_request_or_a_refusal(wire, request, damage):
    data = bytearray(wire.encode(request))
    for position, byte in damage[:3]:
        data[HEADER.size + position % (len(data) - HEADER.size)] = byte
    try:
        outcome = parse_request(decode(wire, bytes(data)))
    except WireError as error:
        outcome = m.refuse("malformed", str(error))
    assert type(outcome).model_validate(outcome.model_dump()) == decode_again(outcome)


@given(st.sampled_from(REQUESTS), st.data(), JSON_VALUES)
def test_any_value_in_any_field_gives_a_valid_request_or_a_refusal(request, data, value):
    values = request.model_dump()
    outcome = parse_request(values | {data.draw(st.sampled_from(sorted(values))): value})
    assert isinstance(outcome, type(request) | m.Refused)
    assert decode_again(outcome) == outcome


def decode_again(message):
    """Fails for NaN, and for text that cannot be sent."""
    return type(message).model_validate(decode(JsonLines(), JsonLines().encode(message)))
