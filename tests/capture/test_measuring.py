"""From each kind of source, through a real camera process, to the events that the service gets."""

import asyncio
import time

import cv2
import numpy as np
import pytest

from platevision.core.frame_feed import SUFFIX, FrameFeed
from platevision.edge.capture import pipes
from platevision.edge.gauge.gauge import Gauge
from platevision.files.images import write_image
from tests.capture.scenes import (
    CALIBRATION,
    THICKNESS_MM,
    TONGUE_MM,
    WIDTH_MM,
    camera_config,
    head_crossing,
    picture,
    running,
)
from tests.capture.test_exposure import radiance


def assert_is_our_head(seen, within_mm=1.0):
    end = seen.sighting.measure(Gauge(CALIBRATION), THICKNESS_MM)
    assert (end.end, seen.distrust) == ("head", "")
    assert end.width_mm == pytest.approx(WIDTH_MM, abs=2 * within_mm)
    assert np.abs(end.contour_mm - TONGUE_MM).mean() < within_mm


def decoded(content):
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)


def test_a_feed_loses_no_frame_and_leaves_other_files_alone(tmp_path):
    feed = FrameFeed(tmp_path / "feed")
    (feed.folder / "notes.npy").write_text("not ours")
    (feed.folder / f"1{SUFFIX}").write_text("damaged")
    frames = [*head_crossing(), *[picture()] * 20]

    def send():
        for index, frame in enumerate(frames):
            feed.send(frame, 100 + index / 20)
        feed.drain()

    async def scenario():
        async with running(camera_config(tmp_path, feed=feed.folder), tmp_path) as camera:
            await asyncio.to_thread(send)
        return camera

    camera = asyncio.run(scenario())
    (seen,) = camera.ends
    assert_is_our_head(seen)
    assert (seen.sighting.frame_count, seen.sighting.first_seen_s) == (7, 100)
    assert (camera.status.frames, camera.status.refused_frames) == (len(frames), 1)
    assert [path.name for path in feed.folder.iterdir()] == ["notes.npy"]
    assert decoded(seen.key_frame).shape == frames[0].shape
    assert len(pipes.pack(seen.sighting)) < frames[0].nbytes


@pytest.mark.parametrize("name", ["frames", "shift.avi"])
def test_a_recording_is_played_to_its_end(tmp_path, name):
    if name == "frames":
        for index, frame in enumerate(head_crossing()):
            write_image(tmp_path / name / f"{5 * index}.png", frame.astype(np.uint16) << 8)
        (tmp_path / name / "7.png").write_text("damaged")
    else:
        video = cv2.VideoWriter(tmp_path / name, cv2.VideoWriter.fourcc(*"FFV1"), 20, CALIBRATION.image_size, False)
        for frame in head_crossing():
            video.write(frame)
        video.release()

    async def scenario():
        async with running(camera_config(tmp_path, recording=tmp_path / name), tmp_path) as camera:
            await camera.until(lambda: camera.status.state == "finished")
        return camera

    camera = asyncio.run(scenario())
    (seen,) = camera.ends
    assert_is_our_head(seen)
    assert seen.sighting.travel_mm == pytest.approx(1800, abs=50)
    assert (camera.status.frames, camera.status.refused_frames) == (7, int(name == "frames"))
    assert decoded(seen.key_frame).dtype == (np.uint16 if name == "frames" else np.uint8)


def test_previews_come_when_asked_for_and_a_stop_hands_over_the_end_in_view(tmp_path, rig):
    rig.camera(0).load([picture(0), picture(-300)])

    async def scenario():
        async with running(camera_config(tmp_path, **rig.camera(0).config), tmp_path) as camera:
            rig.camera(0).play([1])  # an end that has never moved would be taken for a beam
            await camera.until(lambda: camera.status.frames > 5)
            assert camera.preview() is None
            return camera, await camera.until(camera.preview)

    began_s = time.monotonic()
    camera, preview = asyncio.run(scenario())
    blue, green, _ = cv2.split(decoded(preview.jpeg).astype(int))
    assert np.sum(green - blue > 40) > 200
    assert preview.caption[0].startswith("head: ")
    assert len(preview.jpeg) < 100_000 and began_s < preview.time_s < time.monotonic()
    assert_is_our_head(camera.ends[0])
    assert not rig.camera(0).panel.acquiring


def test_a_frame_of_the_wrong_size_raises_an_alarm_until_the_size_is_right(tmp_path):
    feed = FrameFeed(tmp_path / "feed")

    async def scenario():
        async with running(camera_config(tmp_path, feed=feed.folder), tmp_path) as camera:
            feed.send(picture(0)[:500])
            await camera.until(lambda: camera.status.state == "wrong_size")
            assert "612x500" in camera.status.problem and not camera.status.healthy
            assert (camera.status.frames, camera.status.refused_frames) == (0, 1)
            feed.send(picture())
            await camera.until(lambda: camera.status.healthy)
        assert not camera.ends

    asyncio.run(scenario())


def test_a_knocked_camera_is_distrusted_at_once_and_stays_alarmed_after_a_restart(tmp_path):
    feed = FrameFeed(tmp_path / "feed")
    config = camera_config(tmp_path, feed=feed.folder)
    table = picture(ambient=60)
    knocked = [np.roll(frame, 3, axis=1) for frame in (picture(-900, ambient=60), picture(-600, ambient=60), table)]

    async def send(frames, times_s):
        for frame, time_s in zip(frames, times_s, strict=True):
            await asyncio.to_thread(feed.send, frame, time_s)
        await asyncio.to_thread(feed.drain)

    async def scenario():
        async with running(config, tmp_path) as camera:
            await send([table] * 9, range(9))
            # The whole sighting falls between two of the routine looks at the background.
            await send([*knocked, knocked[-1]], [8.05, 8.1, 8.8, 8.9])
            (seen,) = await camera.until(lambda: camera.ends)
            assert "moved" in seen.distrust and camera.status.healthy
            await send([knocked[-1]] * 4, range(10, 14))
            await camera.until(lambda: camera.status.state == "knocked")
        async with running(config, tmp_path) as camera:
            await send([np.zeros_like(table)], [20])
            await camera.until(lambda: camera.status.frames)
            assert camera.status.state == "knocked" and "calibrate" in camera.status.problem

    asyncio.run(scenario())


def test_steering_catches_the_head_of_the_hottest_plate_and_then_of_the_coldest(tmp_path, rig):
    head_positions_mm = range(-2100, 1500, 150)  # 3 m/s at 20 frames a second
    crossing = [picture(x_mm, glow=170, ambient=0, bits=16) / (170 * 256) for x_mm in head_positions_mm]
    hottest, coldest = ([255 * radiance(celsius) * frame for frame in crossing] for celsius in (1150, 700))
    rig.camera(0).load([0 * crossing[0], *hottest, *coldest], frames_per_s=100)
    panel, count = rig.camera(0).panel, len(crossing)

    async def scenario():
        async with running(camera_config(tmp_path, **rig.camera(0).config), tmp_path) as camera:
            await camera.until(lambda: camera.status.healthy)
            rig.camera(0).play(range(1, count + 1))
            await camera.until(lambda: camera.ends)
            assert min(status.exposure_us or np.inf for status in camera.statuses) < 5000
            await camera.until(lambda: panel.gain_db > 11.9)
            assert panel.exposure_us == pytest.approx(4 / 3 * 1000)  # the limit on blur
            rig.camera(0).play(range(count + 1, 2 * count + 1))
            await camera.until(lambda: len(camera.ends) == 2)
        return camera.ends

    for seen in asyncio.run(scenario()):
        assert_is_our_head(seen)
        assert seen.sighting.frame_count >= 10
        assert 50 < np.percentile(decoded(seen.key_frame), 99) < 245


@pytest.mark.parametrize("pixel_format", ["BayerRG8", "RGB8"])
def test_a_colour_camera_is_steered_on_its_brightest_channel(tmp_path, rig, pixel_format):
    def in_colour(head_x_mm):
        glow = picture(head_x_mm, glow=170, ambient=0, bits=16) / (170 * 256)
        rgb = 255 * radiance(950) * glow[..., None] * [1, 0.25, 0.05]
        if pixel_format == "RGB8":
            return rgb
        rows, columns = np.indices(glow.shape)
        return rgb[rows, columns, rows % 2 + columns % 2]

    crossing = [in_colour(x_mm) for x_mm in range(-2100, 1500, 150)]
    rig.camera(0).load([0 * crossing[0], *crossing], 100, pixel_format)

    async def scenario():
        async with running(camera_config(tmp_path, **rig.camera(0).config), tmp_path) as camera:
            await camera.until(lambda: camera.status.healthy)
            rig.camera(0).play(range(1, len(crossing) + 1))
            return (await camera.until(lambda: camera.ends))[0]

    seen = asyncio.run(scenario())
    assert_is_our_head(seen)
    grey_of_white_red = 255 * (0.45 if pixel_format == "RGB8" else 0.39)
    assert 0.3 < np.percentile(decoded(seen.key_frame), 99) / grey_of_white_red < 0.85
