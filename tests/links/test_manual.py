"""docs/mill-interface.md is what a PLC is programmed from, so its tables and examples must match the code."""

import json
import re
from itertools import takewhile
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from platevision.core import messages as m
from platevision.core.profiles import AdditionMeaning, mean_offset_mm
from platevision.edge.links import guards
from platevision.edge.links.config import LinksConfig
from platevision.edge.links.opcua import link, server, subscriptions
from platevision.edge.links.opcua.mailboxes import REPLIES, reply_tags
from platevision.edge.links.opcua.tags import tags_of
from platevision.wire import json_lines, telegrams
from platevision.wire.fields import fields_of, parse_answer, parse_request, type_name
from platevision.wire.telegrams import TELEGRAM_IDS, Telegrams, field_bytes, telegram_bytes

MANUAL = (Path(__file__).parents[2] / "docs" / "mill-interface.md").read_text(encoding="utf-8")


def table_under(heading):
    """The body of the first table, as cells without their backticks."""
    text = MANUAL.split(f"# {heading}\n")[1]
    lines = takewhile(lambda line: line.startswith("|"), text[text.index("\n|") + 1 :].splitlines())
    return [[cell.strip().replace("`", "") for cell in line.strip("|").split("|")] for line in lines][2:]


def plc_type(field):
    if field.name == telegrams.CLOCK_FIELD:
        return "UDINT"
    arrays = {
        "text": f"CHAR[{field.max_length}]",
        "numbers": f"REAL[{field.max_length}]",
        "named_values": f"{telegrams.NAMED_SLOTS} slots",
    }
    return (arrays | {"number": "REAL"}).get(field.kind, "UDINT")


def layout(message_class):
    tags = {tag.name: tag for tag in tags_of(message_class)}
    offset = telegrams.HEADER.size
    for field in fields_of(message_class):
        tag = tags[field.name]
        opcua_type = tag.data_type.name + (f"[{tag.max_items}]" if tag.max_items else "")
        yield [field.name, str(offset), plc_type(field), opcua_type]
        offset += field_bytes(field)


def rows_of(message_class):
    """A message that extends another has a table of its added fields alone."""
    base, name = message_class.__base__, type_name(message_class)
    if base not in TELEGRAM_IDS:
        return table_under(f"`{name}`")
    if fields_of(base) != fields_of(message_class):
        return rows_of(base) + table_under(f"`{name}`")
    (described,) = (row[4] for row in table_under("Messages") if row[0] == name)
    assert f"It has the fields of [{type_name(base)}]" in described
    return rows_of(base)


def test_the_list_of_messages():
    expected = {type_name(each): [str(number), str(telegram_bytes(each))] for each, number in TELEGRAM_IDS.items()}
    expected["life signal"] = [str(telegrams.LIFE_ID), str(len(Telegrams.life_signal))]
    assert {row[0]: row[1:3] for row in table_under("Messages")} == expected


@pytest.mark.parametrize("message_class", list(filter(fields_of, TELEGRAM_IDS)), ids=type_name)
def test_each_layout(message_class):
    rows = rows_of(message_class)
    assert [row[:4] for row in rows] == list(layout(message_class))
    for row, field in zip(rows, fields_of(message_class), strict=True):
        if field.choices and field.name not in ("code", "state"):  # these have tables of their own
            assert ", ".join(f"{number} {name}" for number, name in enumerate(field.choices)) in row[4]


@pytest.mark.parametrize(
    ("heading", "codes"),
    [("Setup codes", m.SetupCode), ("Refusal codes", m.RefusalCode), ("Health states", m.HealthState)],
)
def test_each_table_of_codes(heading, codes):
    assert [row[:2] for row in table_under(heading)] == [[str(n), code] for n, code in enumerate(get_args(codes))]


def test_the_methods_and_their_outputs():
    documented = {method: row[1].split(", ") for row in table_under("Methods") for method in row[0].split(", ")}
    assert documented == {f"{type_name(each)}.Send": [tag.name for tag in reply_tags(each)] for each in REPLIES}


def test_the_published_folders():
    assert {path for row in table_under("Published tags") for path in row[0].split(", ")} == set(link.PUBLISHED_TAGS)


def test_the_defaults():
    sections = LinksConfig().model_dump(mode="json").items()
    defaults = {f"{name}.{key}": value for name, section in sections for key, value in section.items()}
    rows = table_under("Configuration")
    documented = {key: row[1] if "host" in key else json.loads(row[1]) for row in rows for key in row[0].split(", ")}
    assert documented == defaults


def test_the_limits():
    numbers = [[int(n.replace(",", "")) for n in re.findall(r"\d[\d,]*", row[1])] for row in table_under("Limits")]
    assert numbers == [
        [guards.MAX_CONNECTIONS_PER_PEER],
        [LinksConfig().tcp.max_requests_per_s],
        [guards.MAX_UNSENT_BYTES, guards.MAX_UNSENT_BYTES + server.MAX_MESSAGE_BYTES],
        [json_lines.MAX_LINE_BYTES],
        [telegrams.MAX_TELEGRAM_BYTES],
        [server.MAX_MESSAGE_BYTES, server.MAX_CHUNK_BYTES],
        [server.MAX_WAITING_MESSAGES],
        [subscriptions.MAX_SUBSCRIPTIONS, subscriptions.MIN_PUBLISHING_MS],
        [m.MAX_NAMED_VALUES, telegrams.NAMED_SLOTS],
    ]


def examples():
    requests = [parse_request(json.loads(line)) for line in re.findall(r"^> (\{.*)", MANUAL, re.MULTILINE)]
    replies = [parse_answer(json.loads(line)) for line in re.findall(r"^< (\{.*)", MANUAL, re.MULTILINE)]
    return requests, replies


def test_the_worked_example_of_the_curve():
    (*_, order), (*_, reply) = examples()
    width_mm, flat_mm = order.slab.plate_width_mm, round(order.thickness_mm / order.width_ratio, 2)
    assert order.type == "slab_order" and f"to {flat_mm} mm thick" in MANUAL and f"{width_mm:g} mm wide" in MANUAL
    curve = reply.settings.curve(width_mm)
    assert np.allclose(np.transpose(curve), [reply.curve_position_mm, reply.curve_thickness_mm])
    assert reply.mean_offset_mm == round(mean_offset_mm(curve), 4)
    rows = table_under("A worked example")
    assert [row[0] for row in rows] == list(get_args(AdditionMeaning))
    for meaning, thicknesses, *figures in rows:
        positions_mm, extras_mm = np.transpose(curve := reply.settings.curve(width_mm, meaning))
        assert json.loads(f"[{thicknesses}]") == pytest.approx(extras_mm)
        offset_mm, narrow_mm, datum_mm = map(float, figures)
        assert offset_mm == round(mean_offset_mm(curve), 2)
        assert narrow_mm == round(width_mm * flat_mm / (flat_mm + mean_offset_mm(curve)))
        # The steel under the curve on that datum is the slab's whole section, to the table's rounding.
        assert np.trapezoid(datum_mm + extras_mm, positions_mm) / width_mm == pytest.approx(flat_mm, abs=0.005)


def test_the_example_of_the_sizing_curve():
    order, reply = next(pair for pair in zip(*examples(), strict=True) if pair[0].type == "sizing_order")
    curve = reply.settings.curve(order.slab.span_mm("sizing"))
    assert np.allclose(np.transpose(curve), [reply.curve_position_mm, reply.curve_thickness_mm])
    assert reply.mean_offset_mm == round(mean_offset_mm(curve), 4)
    *first, last = (f"{position_mm * order.thickness_mm / 211.6:.0f}" for position_mm, _ in curve)
    assert f"{', '.join(first)} and {last} mm, on a datum of {211.6 - reply.mean_offset_mm:.2f} mm" in MANUAL


def test_the_examples():
    requests, replies = examples()
    assert [request.type for request in requests[:5]] == ["slab", "acknowledge", "applied", "pass", "left"]
    assert [reply.request_id for reply in replies] == [request.request_id for request in requests]
    dump = "".join(re.findall(r"^((?:[0-9a-f]{2} )+)", MANUAL, re.MULTILINE))
    assert bytes.fromhex(dump) == Telegrams().encode(requests[1])
