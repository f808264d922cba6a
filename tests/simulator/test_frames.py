"""The simulator draws what its truth says. Frames are small, to keep the tests quick."""

from dataclasses import replace

import numpy as np
import pytest

from platevision.core.contours import END_NAMES
from platevision.simulator.frames import ImagingConditions, Plate, Renderer, mill_camera
from platevision.simulator.scenes import CONDITIONS, END_SHAPES, random_scene, with_random_lens
from platevision.simulator.silhouettes import coverage
from platevision.simulator.temperatures import Temperatures

CAMERA = mill_camera((306, 256))
RENDERER = Renderer(CAMERA)
SQUARE = Plate(2400.0, 100.0, 12_000.0, np.zeros(101), np.zeros(101), head_x_mm=300.0)


def render(conditions, plate=SQUARE, seed=0):
    return RENDERER.render([plate], conditions, np.random.default_rng(seed))


def level_at(frame, x_mm, y_mm):
    ((u, v),) = CAMERA.pixels_from_table(np.array([[x_mm, y_mm, SQUARE.thickness_mm]])).round().astype(int)
    return frame[v - 1 : v + 2, u - 1 : u + 2].mean()


def test_an_edge_100_k_colder_is_a_quarter_as_bright_and_a_corner_darker_still():
    points_mm = np.array([[-3000, 0], [-3000, 1200], [300, 0], [300, -1200]])
    brightness = Temperatures(middle_c=900, edge_drop_k=100).brightness(SQUARE, points_mm)
    assert brightness == pytest.approx([1, 0.240, 0.240, 0.043], abs=0.001)


def test_frames_show_the_temperatures_on_the_top_face():
    temperatures = Temperatures(edge_drop_k=90, edge_depth_mm=200, skid_drop_k=50)
    frame = render(ImagingConditions(temperatures=temperatures))
    points_mm = np.array([[-1200, 0], [-500, 0], [-500, 1100], [200, 0], [200, -1100]])
    expected = 180 * temperatures.brightness(SQUARE, points_mm)
    assert [level_at(frame, *point) for point in points_mm] == pytest.approx(expected, abs=4)


def test_stripes_and_skid_marks_move_with_the_plate():
    marked, points_mm = CONDITIONS["marked"].temperatures, np.linspace([-4000, -800], [-500, 800], 300)
    brightness = marked.brightness(SQUARE, points_mm)
    moved = replace(SQUARE, head_x_mm=800.0)
    assert marked.brightness(moved, points_mm + np.array([500, 0])) == pytest.approx(brightness)
    assert brightness.min() < 0.35 < 0.95 < brightness.max()


@pytest.mark.parametrize("end", END_NAMES)
def test_the_outer_lanes_of_a_necked_end_stop_on_the_sides(end):
    contour_mm = replace(SQUARE, neck_mm=64.0, neck_length_mm=800.0).contour_mm(end)
    # Lanes lie 25, 48.5 and 72 mm inside the body's side, which draws in by 64 mm x (distance / 800 mm) squared.
    expected_mm = np.r_[0, 100 * np.sqrt(48.5) - 500, np.full(48, 300)]
    assert contour_mm[:50] == pytest.approx(expected_mm, abs=0.1)
    assert contour_mm[::-1] == pytest.approx(contour_mm)


def test_every_lane_of_the_true_contour_ends_on_the_outline():
    for seed in range(6):
        scene = random_scene(np.random.default_rng(seed), "necked")
        plate, lanes = scene.plate, np.linspace(-1, 1, 101) * (scene.plate.width_mm / 2 - 25)
        along, across = plate.plate_from_table(plate.outline_mm()).T
        outward, reach_mm = along if scene.end == "head" else -along, []
        for lane in lanes:
            at = np.flatnonzero(np.diff(across > lane))
            reach_mm.append(max(outward[at] + np.diff(outward)[at] * (lane - across[at]) / np.diff(across)[at]))
        assert scene.contour_mm == pytest.approx(reach_mm - min(reach_mm), abs=0.1)


@pytest.mark.parametrize("shape", END_SHAPES)
def test_a_plain_body_leaves_the_contour_whole(shape):
    scene = random_scene(np.random.default_rng(1), shape)
    assert np.array_equal(scene.contour_mm, scene.plate.head_mm)


def test_a_taper_changes_the_width_from_each_shear_line():
    x_mm, y_mm = replace(SQUARE, head_x_mm=0.0, taper_mm_per_m=1.5).outline_mm().T
    widths_mm = [2 * y_mm[np.abs(x_mm - station_mm) < 20].max() for station_mm in (0, -2000, -10_000, -12_000)]
    assert widths_mm == pytest.approx([2400, 2403, 2403, 2400], abs=0.05)


def test_a_bulged_plate_covers_what_its_slices_cover_together():
    top, side = coverage(CAMERA, replace(SQUARE, bulge_mm=15.0), (-3000, 3000))
    slices = []
    for level in np.linspace(-1, 1, 17):
        inset_mm = 15 * level**2
        prism = replace(SQUARE, width_mm=2400 - 2 * inset_mm, head_x_mm=300 - inset_mm, thickness_mm=50 * (1 + level))
        slices.append(coverage(CAMERA, prism, (-3000, 3000))[0])
    # Only a few pixels at the two corners may differ by a fiftieth, which is 0.3 mm.
    assert np.count_nonzero(np.abs(top - slices[-1]) > 0.02) <= 4
    assert np.count_nonzero(np.abs(top + side - np.max(slices, axis=0)) > 0.02) <= 8


def test_shimmer_moves_an_edge_as_far_as_it_says_and_anew_in_each_frame():
    def edge_px(shimmer_px, seed):
        frame = render(ImagingConditions(shimmer_px=shimmer_px, reflection=0), replace(SQUARE, thickness_mm=1.0), seed)
        strip = frame[90:125, 100:200].clip(40, 120) - 40.0
        return strip.sum(axis=0) / 80

    still, first, second = edge_px(0, 0), edge_px(1.0, 1), edge_px(1.0, 2)
    assert 0.6 < np.std([first - still, second - still]) < 1.4
    assert np.std(first - second) > 0.8


@pytest.mark.parametrize(("bits", "white"), [(8, 232), (12, 3712)])
def test_the_sensor_clips_at_its_white_level(bits, white):
    frame = render(replace(CONDITIONS["clipped early"], bits=bits))
    assert frame.max() == white
    assert np.mean(frame == white) > 0.2


def test_a_beam_hides_a_strip_of_the_plate():
    frame = render(CONDITIONS["beam"])
    assert level_at(frame, -1190, 0) < 15
    assert min(level_at(frame, -950, 0), level_at(frame, -1450, 0)) > 170


def test_random_lenses_span_their_range_and_a_soft_lens_stays_soft():
    rng = np.random.default_rng(0)
    usual, soft = (
        [with_random_lens(CONDITIONS[name], rng).defocus_px for _ in range(200)] for name in ("dim", "soft lens")
    )
    assert (min(usual), max(usual)) == pytest.approx((0.5, 1.6), abs=0.05)
    assert min(soft) > 1.8
