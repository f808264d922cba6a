"""A wrong calibration and then a knock, each noticed by the running service and mended by calibrating again."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from platevision import Calibration, InputError
from platevision.calibration.knock.detector import KnockMonitor
from platevision.calibration.outputs import save_calibration
from platevision.calibration.picker.job import PickingJob
from platevision.calibration.picker.points import Point
from platevision.calibration.table.fit import fit_table
from platevision.calibration.table.survey import read_survey
from platevision.simulator.frames import ImagingConditions
from tests.calibration.scenes import lens_of, surveyed
from tests.service import plant
from tests.service.mill_in_time import RENDERER, Mill, plate_of, running

SURVEY = surveyed(plant.CAMERA, np.random.default_rng(0), 12, noise_px=0.05)
LENS = lens_of(plant.CAMERA)
LIT_TABLE = RENDERER.render([], ImagingConditions(ambient=60), np.random.default_rng(0))
KNOCK_PX = 5  # 38 mm
CAMERAS = {"roughing": {"calibration": "stand.yaml"}}


def knocked(frame):
    return np.roll(frame, KNOCK_PX, axis=1)


def save(job, points, downstream):
    return job.save(points, [point.digest for point in job.stored_points()], downstream)


def clicked(job, pixels, points_mm):
    rows = zip(pixels.tolist(), points_mm.tolist(), strict=True)
    return [Point(u=u, v=v, clicked_on=job.frame_id, x_mm=f"{x:.1f}", y_mm=f"{y:.1f}") for (u, v), (x, y, _) in rows]


def test_the_service_names_a_reversed_x_and_a_knock_and_only_fresh_clicks_mend_them(tmp_path, monkeypatch):
    output, pieces = tmp_path / "stand.yaml", plant.rolled_pieces(4)
    before = PickingJob(LIT_TABLE, "table.png", tmp_path / "survey.csv", output=output, lens=LENS)
    after = replace(before, frame=knocked(LIT_TABLE))
    assert save(before, clicked(before, SURVEY.pixels, -SURVEY.points_mm), "down").complete

    async def go_wrong():
        async with running(tmp_path, CAMERAS, behind_s=300) as mill:
            for piece in pieces[:3]:
                assert "roughing_wrong_way" not in mill.alarms
                await mill.send(plant.last_pass(piece, "roughing"))
                await mill.run_past(plate_of(piece, "roughing"))
                mill.time_s += 20
            await mill.wait_until(lambda: "roughing_wrong_way" in mill.alarms)
            assert "x probably points upstream" in mill.alarms["roughing_wrong_way"].problem
            await mill.show(after.frame, 7)
            await mill.wait_until(lambda: "roughing_camera" in mill.alarms)
            assert "the camera has moved" in mill.alarms["roughing_camera"].problem

    asyncio.run(go_wrong())

    # Neither the page nor the command takes the old pixels, even from a file that does not name their frame.
    files = {path: path.read_bytes() for path in tmp_path.glob("stand.*")}
    assert "No calibration was written" in save(after, after.stored_points(), "down").message
    old = read_survey(before.points_path)
    for survey, cause in ((old, "clicked on another frame"), (replace(old, clicked_on=""), "the view has moved")):
        with pytest.raises(InputError, match=cause):
            save_calibration(fit_table(survey, LENS.image_size, LENS), output, after.frame, {})
    assert {path: path.read_bytes() for path in tmp_path.glob("stand.*")} == files

    # With no frame to compare, other fits of the old pixels are written, but the knock still stands.
    for count in (11, 10):
        fit = fit_table(old.subset(np.arange(len(old)) < count), LENS.image_size, LENS)
        assert "keeps that one's background" in save_calibration(fit, output, None, {})
    (state,) = (tmp_path / "data").rglob("roughing.background.npz")
    assert KnockMonitor(Calibration.load(output), output, state).check(after.frame, [], 0).state == "knocked"

    pixels = SURVEY.pixels + np.array([KNOCK_PX, 0])
    assert save(after, clicked(after, pixels, SURVEY.points_mm), "up").complete
    assert Calibration.load(output).table_from_pixels(pixels) == pytest.approx(SURVEY.points_mm[:, :2], abs=2)

    async def go_on():
        async with running(tmp_path, CAMERAS) as mill:
            await mill.send(plant.last_pass(pieces[3], "roughing"))
            await mill.run_past(plate_of(pieces[3], "roughing"))
            await mill.measured(pieces[3], "roughing")
            await mill.show(LIT_TABLE, 7)
            camera = mill.service.stations["roughing"].camera
            await mill.wait_until(lambda: camera.status.mounting and camera.status.mounting.state == "steady")
            assert not mill.alarms

    show = Mill.show
    monkeypatch.setattr(Mill, "show", lambda mill, frame, *where: show(mill, knocked(frame), *where))
    asyncio.run(go_on())
