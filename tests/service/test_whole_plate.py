"""A whole plate's way through the real service: from frames to all three links, the history, a replay and a table."""

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import replace

import numpy as np
import pytest
from asyncua import Client

from platevision import Gauge
from platevision.core.frame_feed import FrameFeed
from platevision.core.messages import CutPlan, Health, Measurement, Outline, PieceLeft, Subscribe
from platevision.core.records.plates import PlateRecord
from platevision.edge.history.database import opened
from platevision.edge.history.reading import ALL_TIME, pieces_in
from platevision.edge.replay.run import Replay
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.quality import QualityWatch
from platevision.edge.service.service import Service
from platevision.simulator.frames import ImagingConditions, Plate, Renderer
from platevision.simulator.level2 import connect, slab_order
from platevision.simulator.rolling import ENDS_ONLY_LIMITS
from platevision.tables.reading import read_table
from tests.links import opcua_client
from tests.service import plant

THICKNESS_MM, LENGTH_MM = 50.0, 8000.0


def thick_piece(name, volume_share=1.0):
    """A piece that comes out short enough to be filmed quickly, and the plate that the camera is shown."""
    (piece,) = plant.rolled_pieces(1)
    length_mm = volume_share * THICKNESS_MM * LENGTH_MM * piece.slab.width_ratio / piece.slab.thickness_mm
    slab = replace(piece.slab, length_mm=length_mm, target_thickness_mm=THICKNESS_MM)
    piece = replace(
        piece, piece_id=name, slab=replace(slab, length_ratio=volume_share * LENGTH_MM / length_mm), trim_mm=25.0
    )
    ends = piece.intermediate
    return piece, Plate(slab.plate_width_mm, THICKNESS_MM, LENGTH_MM, ends.head_mm, ends.tail_mm, 0.0, camber_mm=9.0)


async def show(feed, renderer, views):
    rng, start_s = np.random.default_rng(0), time.monotonic()
    for index, plates in enumerate(views):
        frame = renderer.render(plates, ImagingConditions(mottling=0.04), rng)
        await asyncio.sleep(start_s + index / 10 - time.monotonic())
        await asyncio.to_thread(feed.send, frame, start_s + index / 10)


async def roll(config):
    """One plate that is too short for its order, and one that is too short for its slab."""
    async with asyncio.timeout(plant.PATIENCE_S), Service(config) as service, AsyncExitStack() as exits:
        ports = {link.name: link.port for link in service.links}
        opcua = Client(f"opc.tcp://127.0.0.1:{ports['opcua']}", timeout=plant.PATIENCE_S, watchdog_intervall=60)
        await exits.enter_async_context(opcua)
        level2, plc, old_client = [
            await exits.enter_async_context(connect(ports[name], name == "telegram"))
            for name in ("json", "telegram", "json")
        ]
        for client in (level2, plc):
            await client.request(Subscribe())
        feed, renderer = FrameFeed(config.cameras["finishing"].feed), Renderer(plant.CAMERA)
        await show(feed, renderer, [[]])
        await level2.take(Health, state="normal")
        told = []
        for name, volume_share in (("SHORT", 1.0), ("WRONG", 1.25)):
            piece, plate = thick_piece(name, volume_share)
            await level2.request(
                slab_order(piece, ordered_width_mm=2350.0, ordered_length_mm=5000.0, further_lengths_mm=[3500.0])
            )
            await level2.request(plant.applied(piece))
            await level2.request(plant.last_pass(piece, "finishing"))
            poses = [[replace(plate, head_x_mm=x_mm)] for x_mm in range(-1800, 10_000, 700)]
            await show(feed, renderer, poses + [[]] * 9)
            told.append(
                [await client.take(kind, piece_id=name) for kind in (Outline, CutPlan) for client in (level2, plc)]
            )
            while (tags := await opcua_client.read(opcua, "cuts"))["piece_id"] != name:
                await asyncio.sleep(0.05)
            told[-1] += [await opcua_client.read(opcua, "outline.finishing"), tags] if name == "SHORT" else []
            if name == "SHORT":
                await level2.take(Health, state="off_spec")
            await level2.request(PieceLeft(piece_id=name))
        await old_client.take(Measurement, piece_id="WRONG", end="tail")
        assert not any(isinstance(message, Outline | CutPlan) for message in old_client.received)
        return told, service.snapshot().alarms


def test_a_whole_plate_is_published_stored_replayed_and_exported(tmp_path, platevision):
    cameras = {"finishing": {"calibration": "camera.yaml", "feed": "feed", "timeout_s": 60}}
    links = {"tcp": {"json_port": 0, "telegram_port": 0, "life_timeout_s": 60}, "opcua": {"port": 0}}
    path = plant.write_config(
        tmp_path, cameras=cameras, links=links, dashboard=None, tracking={"clearing_s": 0, "least_gap_s": 60}
    )
    (short, wrong), (alarm,) = asyncio.run(roll(ServiceConfig.load(path)))

    (outline, by_telegram, cuts, cuts_by_telegram, tags, cut_tags), true = short, thick_piece("SHORT")[1]
    assert outline.length_mm == pytest.approx(true.own_outline_mm()[:, 0].max(), abs=15)
    assert (outline.width_mm, outline.camber_mm) == pytest.approx((true.width_mm, 9), abs=3)
    assert outline.cold_length_mm == pytest.approx(0.988 * outline.length_mm, abs=0.1)
    assert by_telegram.widths_mm == tags["widths_mm"] == outline.widths_mm
    assert cuts == cuts_by_telegram and (cut_tags["fit"], cuts.fit, cuts.dividing_count) == ("short", "short", 1)
    assert cuts.length_margin_mm == pytest.approx(0.988 * LENGTH_MM - 8500, abs=30) and cuts.width_margin_mm > 0
    assert (alarm.name, alarm.subject) == ("misses_order", "SHORT") and "too short" in alarm.problem
    assert [message.valid for message in wrong] == [False] * 4
    assert "its slab's volume gives 10." in wrong[0].reason

    with opened(tmp_path / "data") as history:
        records = list(pieces_in(history, ALL_TIME))
    for camera, scale in ((plant.CAMERA, 1), (replace(plant.CAMERA, tvec_mm=1.002 * plant.CAMERA.tvec_mm), 1.002)):
        again = next(Replay(tmp_path / "data", ENDS_ONLY_LIMITS, None, {"finishing": Gauge(camera)}).run(records)).again
        assert again.plate("finishing").shape.length_mm == pytest.approx(scale * outline.length_mm, abs=0.5)

    platevision("export", path, "-o", tmp_path / "pieces.csv")
    widths_mm = read_table(tmp_path / "pieces.csv").numbers(["width_1", "width_101", "mid_width_1"], allow_gaps=True)
    assert widths_mm[0, :2].tolist() == [outline.widths_mm[0], outline.widths_mm[-1]]
    assert np.isnan(widths_mm[0, 2]) and np.isnan(widths_mm[1]).all()

    def alarms_with(cambers_mm, watch):
        tail, plate = records[0].ends[-1], records[0].plate("finishing")
        plates = (PlateRecord(shape=replace(plate.shape, centres_mm=[camber_mm] * 101)) for camber_mm in cambers_mm)
        ends = ((*records[0].ends[:-1], replace(tail, plate=each)) for each in plates)
        pieces = [replace(records[0], id=row, touched_s=sum(cambers_mm), ends=each) for row, each in enumerate(ends)]
        return [alarm.problem for alarm in watch.alarms(pieces, None) if alarm.name == "camber"]

    watch = QualityWatch()
    assert alarms_with([30, -30] * 10, watch) == alarms_with([3] * 20, watch) == []
    assert alarms_with([-30] * 18 + [30] * 2, watch) == ["18 of the last 20 plates bow to the right, usually by 30 mm"]
    assert alarms_with([-30] * 13 + [0] * 7, watch) and not alarms_with([-30] * 11 + [0] * 9, watch)
