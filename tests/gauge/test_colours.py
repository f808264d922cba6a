"""Glowing steel of any colour is measured rightly or refused, and never lost."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from platevision import Gauge
from platevision.edge.gauge.bayer import grey_from_bayer
from platevision.edge.gauge.gauge import outline_only
from platevision.simulator.frames import ImagingConditions, Renderer, mill_camera
from platevision.simulator.scenes import random_scene
from platevision.simulator.silhouettes import coverage

CAMERA = mill_camera((816, 682))
HUES = {  # blue, green, red
    "dull red": (0.02, 0.08, 1),
    "orange": (0.12, 0.5, 1),
    "yellow": (0.25, 0.85, 1),
    "white": (0.92, 0.96, 1),
    "pink": (0.8, 0.55, 1),
    "violet": (1, 0.45, 0.8),
}
COOLING = np.array([1.3, 0.9, 0.45], np.float32)  # as steel cools, blue fades fastest
SURFACES = ("even", "streaked", "white end")


class Slab:
    """One head, to be photographed in any colour."""

    def __init__(self):
        rng = np.random.default_rng(4)
        scene = random_scene(rng, "tongue")
        plate = replace(scene.plate, head_x_mm=0.0, thickness_mm=20.0, width_mm=2200.0)
        self.scene = replace(scene, plate=plate, end="head")
        self.share = np.add(*coverage(CAMERA, plate, (-3000, 3000)))[..., None]
        self.is_steel = self.share[..., 0] > 0.5
        self.depth_px = cv2.distanceTransform(self.is_steel.astype(np.uint8), cv2.DIST_L2, 5)[..., None]
        self.table = Renderer(CAMERA).render([], ImagingConditions(ambient=8), rng)[..., None]
        self.noise = rng.standard_normal((*self.is_steel.shape, 3), np.float32)

    def photograph(self, hue, exposure, surface):
        """BGR levels up to 255. At an exposure of 1 the brightest channel is about to clip."""
        rows, columns = (each[..., None] for each in np.indices(self.is_steel.shape, np.float32))
        steel = np.array(HUES[hue], np.float32)
        if surface == "streaked":
            steel = steel * np.exp(-0.5 * COOLING * np.sin(columns / 9) ** 8)
        elif surface == "white end":
            steel = steel * np.exp(-COOLING * np.exp(-((self.depth_px / 20) ** 2)))
            near_end = np.clip((rows[self.is_steel].min() + 130 - rows) / 8, 0, 1)
            steel += (1 - steel) * near_end * np.clip((self.depth_px - 15) / 12, 0, 1)
        light = 255 * exposure * steel * self.share
        glow = 0.12 * cv2.blur(light, (61, 61))
        levels = cv2.GaussianBlur(light + (1 - self.share) * (self.table + glow), (0, 0), 0.8)
        return np.clip(levels + self.noise, 0, 255)

    def overlap(self, reading):
        outlined = np.zeros(self.is_steel.shape, np.uint8)
        for outline_px in reading.outlines_px:
            cv2.fillPoly(outlined, [outline_px.round().astype(np.int32)], 1)
        return np.count_nonzero(outlined & self.is_steel) / np.count_nonzero(outlined | self.is_steel)

    def measure(self, frame):
        """The reading, checked to hold this head or its refusal, and nothing else."""
        reading = Gauge(CAMERA).measure(frame, self.scene.plate.thickness_mm)
        assert [each.end for each in reading.ends + reading.refusals] == ["head"]
        for end in reading.ends:
            assert end.width_mm == pytest.approx(self.scene.plate.width_mm, abs=5)
            assert np.abs(end.contour_mm - self.scene.contour_mm).mean() < 5
        return reading


@pytest.fixture(scope="module")
def slab():
    return Slab()


def raw_bayer(levels, red_row=0, red_column=0):
    raw = levels[..., 1].copy()
    for channel, row, column in ((2, red_row, red_column), (0, 1 - red_row, 1 - red_column)):
        raw[row::2, column::2] = levels[row::2, column::2, channel]
    return raw.round().astype(np.uint8)


@pytest.mark.parametrize("kind", ["grey", "colour", "Bayer"])
def test_sparks_and_a_lamp_that_outshine_a_plate_do_not_hide_it(kind, slab, rng):
    levels = slab.photograph("orange", 0.6, "even")
    for start in rng.integers((0, 0), (816, 150), (60, 2)):
        cv2.line(levels, start.tolist(), (start + rng.integers(-15, 15, 2)).tolist(), (255, 255, 255), 2)
    cv2.circle(levels, (60, 60), 25, (255, 255, 255), cv2.FILLED)
    frames = {"grey": levels[..., 2], "colour": levels, "Bayer": raw_bayer(levels)}
    assert slab.measure(frames[kind].round().astype(np.uint8)).ends


def test_a_patch_of_sun_that_is_larger_than_a_clipping_plate_does_not_hide_it(slab):
    levels = slab.photograph("orange", 1.3, "even")
    levels[:200, 8:-8] += 180
    assert slab.overlap(slab.measure(levels.clip(0, 255).round().astype(np.uint8))) > 0.85


@pytest.mark.parametrize("hue", HUES)
def test_no_colour_hides_a_plate(hue, slab, rng):
    for exposure in (0.6, 1.3, 2.5, 5):
        for surface in SURFACES:
            levels = slab.photograph(hue, exposure, surface)
            frame = (
                levels.round().astype(np.uint8),
                (257 * levels).round().astype(np.uint16),
                raw_bayer(levels, *rng.integers(2, size=2)),
            )[rng.integers(3)]
            if not slab.measure(
                frame
            ).ends:  # the shift of a clipped edge is too uncertain on pixels as coarse as these
                assert exposure > 1, surface
            assert slab.overlap(outline_only(frame)) > 0.85, (exposure, surface)


@pytest.mark.parametrize("surface", ["even", "streaked"])
def test_dull_red_steel_that_a_live_camera_has_mixed_to_grey(surface, slab):
    frame = grey_from_bayer(raw_bayer(slab.photograph("dull red", 0.45, surface)))
    assert np.median(frame[slab.is_steel]) < 0.15 * 255
    assert slab.measure(frame).ends


def test_a_white_end_does_not_hide_the_dull_steel_round_it_in_grey(slab):
    frame = grey_from_bayer(raw_bayer(slab.photograph("dull red", 0.6, "white end")))
    assert slab.overlap(slab.measure(frame)) > 0.85


def test_a_white_core_is_not_taken_for_the_plate(slab):
    core = np.clip(slab.depth_px - 7, 0, 1)
    levels = 255 * core + (slab.share - core) * np.array([60, 255, 255]) + (1 - slab.share) * slab.table
    frame = np.clip(cv2.GaussianBlur(levels, (0, 0), 0.8) + slab.noise, 0, 255).astype(np.uint8)
    assert slab.overlap(slab.measure(frame)) > 0.85


def test_raw_bayer_is_measured_in_a_channel_that_does_not_clip(slab):
    (end,) = slab.measure(raw_bayer(slab.photograph("orange", 1.8, "even"))).ends
    assert end.width_mm == pytest.approx(slab.scene.plate.width_mm, abs=1)


def test_raw_bayer_that_clips_under_every_filter_is_refused(slab):
    (refusal,) = slab.measure(raw_bayer(slab.photograph("yellow", 6, "even"))).refusals
    assert "overexposed" in refusal.reason
