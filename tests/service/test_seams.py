"""What the service's parts allow, beyond what the configuration and the mill's messages ask of them."""

import asyncio
from dataclasses import replace

import pytest

from platevision.core.frame_feed import FrameFeed
from platevision.core.messages import Measurement
from platevision.core.profiles import ThicknessProfile
from platevision.core.records.setups import Advice
from platevision.edge.service.config import PlacedCamera, ServiceConfig
from platevision.edge.service.service import Service
from platevision.simulator.level2 import connect, slab_request
from tests.service import plant


class FixedAdviser:
    def __init__(self, height_mm):
        self.height_mm, self.observed = height_mm, []

    def observe(self, record):
        self.observed.append(record)

    def advise(self, slab, limits, steady_s, context):
        return Advice(replace(slab.broadsiding, height_mm=self.height_mm), "fixed")

    def forecast(self, piece):
        return None


@pytest.mark.parametrize(("height_mm", "code"), [(4.5, "recommended"), (45.0, "out_of_limits")])
def test_any_adviser_can_advise_and_none_gets_past_the_limits(desk, piece, height_mm, code):
    desk.line.adviser = adviser = FixedAdviser(height_mm)
    setup = desk.request(piece)
    assert (setup.code, setup.height_mm == height_mm) == (code, code == "recommended")
    assert adviser.observed == [desk.record(piece)]


def test_a_piece_keeps_a_profile_for_each_pass(desk, piece):
    desk.roll(piece)
    before, sizing = desk.record(piece), ThicknessProfile(80, 300, -2.5, 0)
    setup = replace(before.broadsiding.setup, sequence=2)
    desk.history.save([before.with_profile("sizing", own=sizing, setup=setup, applied=sizing)])
    desk.restart()
    assert desk.record(piece).broadsiding == before.broadsiding
    assert desk.record(piece).as_piece().profiles == {"broadsiding": piece.broadsiding, "sizing": sizing}
    passes = desk.history.connection.execute("SELECT sequence, profiled_pass FROM setups").fetchall()
    assert passes == [(1, "broadsiding"), (2, "sizing")]


@pytest.mark.parametrize("stands", [("roughing", "finishing"), ("finishing",)], ids="+".join)
def test_one_camera_serves_whichever_stands_it_is_placed_at(tmp_path, piece, stands):
    class OneCamera(ServiceConfig):
        @property
        def placed_cameras(self):
            return [PlacedCamera("only", self.cameras["roughing"], stands)]

    async def story():
        config, feed = OneCamera.load(plant.write_config(tmp_path)), FrameFeed(tmp_path / "feed")
        async with Service(config) as service, connect(service.links[0].port) as level2:
            await level2.request(slab_request(piece.piece_id, piece.slab, piece.broadsiding))
            await level2.request(plant.applied(piece))
            for stand, number in zip(stands, (7, 3), strict=False):
                frames = plant.film([piece], stand)
                showing = asyncio.create_task(show(frames[0], feed))
                while not service.snapshot().cameras["only"].healthy:
                    await asyncio.sleep(0.02)
                await asyncio.sleep(0.3)
                await level2.request(plant.last_pass(piece, stand, number=number))
                showing.cancel()
                for index in plant.passage(0):
                    await asyncio.to_thread(feed.send, frames[index])
                    await asyncio.sleep(0.1)
                showing = asyncio.create_task(show(frames[0], feed))
                for end in ("head", "tail"):
                    measured = await level2.take(Measurement, stand=stand, end=end, valid=True)
                    assert measured.contour_mm == pytest.approx(
                        getattr(plant.ends_at(piece, stand), f"{end}_mm"), abs=5
                    )
                showing.cancel()
            return service.snapshot().pieces[0]

    async def show(frame, feed):
        while True:
            await asyncio.to_thread(feed.send, frame)
            await asyncio.sleep(0.1)

    record = asyncio.run(asyncio.wait_for(story(), plant.PATIENCE_S))
    assert {end.camera for end in record.ends} == {"only"}
    assert all(len(record.shapes(stand)) == 2 for stand in stands)
