"""Programs written for the first release, commit cecc91b, keep working on every link."""

import asyncio
from dataclasses import asdict, replace

import pytest

from platevision.core import messages as m
from platevision.core.frame_feed import FrameFeed
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.service import Service
from platevision.simulator.level2 import connect, slab_order
from tests.links.first_release_clients import clients_of
from tests.links.mill_side import DEADLINE_S, in_event_loop, serving
from tests.service import plant
from tests.service.conftest import bundle  # noqa: F401

LINKS = {"tcp": {"json_port": 0, "telegram_port": 0, "life_timeout_s": DEADLINE_S}, "opcua": {"port": 0}}
SETTINGS = ("plateau_mm", "ramp_mm", "height_mm", "addition_mm")


def ports_of(links):
    return {link.name: link.port for link in links}


async def take_a_set(client, piece):
    """Steps 1 to 3 of the handshake."""
    named = {"piece_id": piece.piece_id}
    setup = await client.request("slab", **named, **asdict(piece.slab), **asdict(piece.broadsiding))
    assert (setup["type"], setup["code"], setup["mode"]) == ("setup", "recommended", "closed_loop")
    assert setup["valid"] and setup["apply"] and setup.get("fresh", True) and setup["piece_id"] == piece.piece_id
    assert 0 < setup["valid_for_s"] <= 300 and setup["expires_at_s"] > 1e9
    assert (await client.request("acknowledge", **named, sequence=setup["sequence"] + 1))["code"] == "wrong_sequence"
    assert (await client.request("acknowledge", **named, sequence=setup["sequence"]))["type"] == "accepted"
    assert (await client.request("applied", **named, **{name: setup[name] for name in SETTINGS}))["type"] == "accepted"
    return setup


@in_event_loop
async def test_the_real_service_tells_old_clients_only_what_their_manual_describes(tmp_path, bundle):  # noqa: F811
    tracking = {"clearing_s": 0, "least_gap_s": 60}
    keys = {"mode": "closed_loop", "model": str(bundle), "links": LINKS, "dashboard": None, "tracking": tracking}
    config = ServiceConfig.load(plant.write_config(tmp_path, **keys))
    pieces, feed = plant.rolled_pieces(2), FrameFeed(tmp_path / "feed")
    frames = plant.film(pieces, "roughing")

    async with Service(config) as service:
        ports = ports_of(service.links)
        async with clients_of(ports, DEADLINE_S) as clients, connect(ports["json"]) as modern:
            await modern.request(m.Subscribe())
            for number, client in enumerate(clients):
                piece = pieces[0]
                await client.latest("health", state="normal", mode="closed_loop")
                setup = await take_a_set(client, replace(piece, piece_id=f"old {number}"))
                stored = next(each for each in service.snapshot().pieces if each.piece_id == f"old {number}")
                assert asdict(stored.slab) == pytest.approx(asdict(piece.slab))
                assert asdict(stored.broadsiding.applied) == pytest.approx({name: setup[name] for name in SETTINGS})
                assert (await client.request("left", piece_id=f"old {number}", rejected=True))["type"] == "accepted"

            # A newer program on the same service: it sends orders, and its first slab comes out 60 mm too wide.
            for index, (name, off_mm) in enumerate([("wide", 60), ("ordered", 0)]):
                piece = replace(pieces[index], piece_id=name)
                curve = await modern.request(slab_order(piece, grade="S355"))
                await modern.request(plant.applied(piece))
                report = plant.last_pass(piece, "roughing", width_mm=piece.slab.plate_width_mm - off_mm).model_dump(
                    exclude={"type", "request_id"}
                )
                for client in clients:  # a report that differed between the links would be a conflict
                    assert (await client.latest("setup", piece_id=name))["sequence"] == curve.sequence
                    assert (await client.request("pass", **report))["type"] == "accepted"
                for number in plant.passage(index):
                    feed.send(frames[number])
                while not (tail := modern.take_if_here(m.Measurement, piece_id=name, end="tail")):
                    feed.send(frames[0])
                    await asyncio.sleep(0.2)
                for client in clients:
                    seen = await client.latest("measurement", piece_id=name, stand="roughing", end="tail")
                    for field in ("valid", "width_mm", "area_mm2", "symmetry_ratio", "uncertainty_mm", "contour_mm"):
                        assert seen[field] == pytest.approx(getattr(tail, field))
                await modern.request(m.PieceLeft(piece_id=name))

            assert modern.take_if_here(m.WidthDeviation, piece_id="wide", end="tail")
            prediction = await modern.take(m.Prediction, piece_id="ordered")
            for client in clients:
                seen = await client.latest("prediction", piece_id="ordered")
                for field in ("head_area_mm2", "tail_area_mm2", "head_mm", "tail_mm"):
                    assert seen[field] == pytest.approx(getattr(prediction, field))
            assert not any(record.conflict for record in service.snapshot().pieces)


@in_event_loop
async def test_old_clients_read_a_sister_models_reply():
    async with serving(**LINKS) as (_, *links), clients_of(ports_of(links), DEADLINE_S) as clients:
        for client in clients:
            reply = await client.request("model_request", model="oxygen", values={"scrap_t": 40.5})
            assert (reply["model"], reply["values"], reply["in_range"]) == ("oxygen", {"twice scrap_t": 81}, True)
