"""Frames through a real GenTL producer."""

import re
import time
from itertools import islice
from pathlib import Path

import genicam
import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.edge.capture.driver_calls import discover
from platevision.edge.capture.sources.deliveries import Damaged, Dropped, Frame
from tests.capture.scenes import first, flat, opened, stream
from tests.gentl.rig import Fault


@pytest.mark.parametrize("row_padding", [0, 3])
def test_every_depth_and_packing_arrives_exactly(rig, row_padding):
    for name in ("Mono8", "Mono10", "Mono12", "Mono16", "Mono10p", "Mono12p", "Mono10Packed", "Mono12Packed"):
        bits = int(re.search(r"\d+", name)[0])
        picture = np.random.default_rng(0).integers(0, 2**bits, (10, 22))
        rig.camera(0).load([picture], 500, name, row_padding)
        with stream(rig) as deliveries:
            (frame,) = first(Frame, deliveries)
        np.testing.assert_array_equal(frame.pixels, picture if bits == 8 else picture << (16 - bits), name)


def test_a_bayer_mosaic_becomes_even_grey(rig):
    rig.camera(0).load([np.tile([[3600, 1000], [1000, 400]], (6, 8))], 500, "BayerRG12p")
    with stream(rig) as deliveries:
        assert np.all(first(Frame, deliveries)[0].pixels == 1500 * 16)


def test_the_serial_number_chooses_the_camera_and_frames_outlive_their_buffers(rig):
    rig.camera(0).load([flat(200)], 500)
    rig.camera(1).load(map(flat, range(41)), 500)
    rig.camera(1).play(range(1, 41))
    with stream(rig, 1) as deliveries:
        frames = first(Frame, deliveries, 40)
    np.testing.assert_array_equal([frame.pixels for frame in frames], [flat(level) for level in range(1, 41)])


@pytest.mark.parametrize(("fault", "reason"), [(Fault.SHORT_FRAMES, "short"), (Fault.INCOMPLETE_FRAMES, "incomplete")])
def test_damaged_frames_are_refused_once_each_and_cost_no_buffer(rig, fault, reason):
    camera = rig.camera(0)
    camera.load([flat(9)], 1000)
    with stream(rig) as deliveries:
        first(Frame, deliveries)
        camera.panel.fault = fault
        damaged = list(islice(filter(None, deliveries), 70))  # more than there are buffers
        camera.repair()
        assert all(isinstance(each, Damaged) and reason in each.reason for each in damaged)
        assert isinstance(next(filter(None, deliveries)), Frame)


def test_frames_missed_by_a_slow_consumer_are_counted(rig):
    camera = rig.camera(0)
    camera.load([flat(0)], 1000, drops_frames=True)
    dropped = 0
    with stream(rig) as deliveries:
        accounted = len(first(Frame, deliveries))
        time.sleep(0.2)
        for each in islice(deliveries, 100):
            accounted += isinstance(each, Frame)
            dropped += each.count if isinstance(each, Dropped) else 0
        assert dropped >= 200 - 33
        assert accounted + dropped <= camera.panel.frames_taken


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Fault.UNPLUGGED, "does not answer: .*the simulated camera refused"),
        (Fault.SILENT, "no whole frame for 1 s$"),
        (Fault.INCOMPLETE_FRAMES, "no whole frame for 1 s: a frame arrived incomplete"),
    ],
)
def test_a_camera_that_stops_delivering_is_given_up_with_the_cause(rig, fault, message):
    with stream(rig, timeout_s=1) as deliveries:
        first(Frame, deliveries)
        rig.camera(0).panel.fault = fault
        with pytest.raises(InputError, match=message):
            list(deliveries)


@pytest.mark.parametrize(("name", "pixel"), [("RGB8", [200, 0, 0]), ("BGRa8", [0, 0, 200, 255])])
def test_red_is_not_taken_for_blue(rig, name, pixel):
    rig.camera(0).load([np.full((12, 16, len(pixel)), pixel)], 500, name, row_padding=2)
    with stream(rig) as deliveries:
        np.testing.assert_array_equal(first(Frame, deliveries)[0].pixels, flat(60))


@pytest.mark.parametrize(
    ("name", "sent", "delivered"),
    [
        ("BayerGB8", np.tile([[120, 30], [255, 120]], (6, 8)), np.tile([[120, 30], [255, 120]], (6, 8))),
        ("RGB8", np.full((12, 16, 3), [255, 120, 30]), np.full((12, 16, 3), [30, 120, 255])),
    ],
)
def test_a_clipped_colour_is_not_mixed_away(rig, name, sent, delivered):
    rig.camera(0).load([sent], 500, name)
    with stream(rig) as deliveries:
        (frame,) = first(Frame, deliveries)
    np.testing.assert_array_equal(frame.pixels, delivered)
    assert np.all(frame.brightest == 255)


def test_an_unknown_format_is_refused_by_name(rig):
    rig.camera(0).load([flat(1)], 500, "YUV422_8")
    with stream(rig) as deliveries, pytest.raises(InputError, match="YUV422_8 is not supported"):
        list(deliveries)


def test_the_producer_bundled_with_genicam_delivers_frames():
    viky = Path(genicam.__file__).with_name("viky.cti")
    with opened(serial=discover(viky)[0].cameras[0].serial, producer=viky, exposure={"steer": False}) as deliveries:
        frames = first(Frame, deliveries, 2)
    assert [frame.pixels.shape[:2] for frame in frames] == [(400, 400)] * 2
    assert frames[0].pixels.std() > 0
