"""Frames here have 3.8 mm pixels, twice as coarse as a 5 MP camera's, to keep the tests quick."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from platevision import Gauge, InputError
from platevision.edge.gauge.gauge import outline_only
from platevision.simulator.frames import ImagingConditions, Renderer, mill_camera
from platevision.simulator.scenes import CONDITIONS, SHAPES, Scene, random_scene
from platevision.simulator.silhouettes import coverage

CLEAR = CONDITIONS["clear"]
# These move an edge by half a pixel, or leave it a few pixels of contrast. Finer frames test them.
TOO_HARD_ON_COARSE_PIXELS = ("thick steam", "saturated", "clipped early", "shimmer", "cold edges", "marked")


def assert_true_to(scene, end, contour_mm=0.5, width_mm=0.6):
    assert end.end == scene.end
    errors_mm = end.contour_mm - scene.contour_mm
    assert np.abs(errors_mm - np.median(errors_mm)).mean() < contour_mm
    assert np.abs(errors_mm).mean() < max(contour_mm, end.uncertainty_mm)  # one lane's noise moves the shear line
    assert end.width_mm == pytest.approx(scene.plate.width_mm, abs=width_mm)
    assert end.skew_deg == pytest.approx(scene.plate.skew_deg, abs=contour_mm / 10)


def head(rng, shape="tongue", **changes):
    plate = random_scene(rng, shape).plate
    return Scene(replace(plate, **{"head_x_mm": 0.0, "thickness_mm": 40.0, "width_mm": 2400.0, **changes}), "head")


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "necked"])  # necks have their own test
def test_every_shape_is_measured_and_none_is_smoothed_away(shape, renderer, gauge, rng):
    scene = random_scene(rng, shape)
    (end,) = gauge.measure(renderer.render([scene.plate], CLEAR, rng), scene.plate.thickness_mm).ends
    hidden_mm = 2 * scene.plate.bulge_mm  # under the top edge, where no camera above can see it
    assert_true_to(scene, end, contour_mm=0.5 + hidden_mm, width_mm=0.6 + hidden_mm)
    assert np.abs(end.contour_mm - scene.contour_mm).max() < 2 + hidden_mm
    assert end.contour_mm.min() == 0


def test_no_condition_gives_a_wrong_answer_and_the_uncertainty_holds(renderer, gauge, rng):
    due, errors_mm, covered = 0, [], []
    for name, conditions in CONDITIONS.items():
        for _ in range(5):
            scene = random_scene(rng)
            reading = gauge.measure(renderer.render([scene.plate], conditions, rng), scene.plate.thickness_mm)
            due += (is_due := name not in TOO_HARD_ON_COARSE_PIXELS)
            for end in reading.ends:
                assert_true_to(scene, end, contour_mm=5, width_mm=5)
                assert np.abs(end.contour_mm - scene.contour_mm).max() < 20, name
                covered.append((error_mm := np.abs(end.contour_mm - scene.contour_mm).mean()) < end.uncertainty_mm)
                errors_mm += [error_mm] * is_due
    assert len(errors_mm) >= 0.85 * due
    assert np.mean(errors_mm) < 0.45
    assert np.mean(covered) > 0.9


@settings(max_examples=8)
@given(spin_deg=st.floats(0, 360), x_mm=st.floats(-3000, 3000), y_mm=st.floats(-2500, 2500), seed=st.integers(0, 99))
def test_any_camera_gives_the_same_end(spin_deg, x_mm, y_mm, seed):
    rng, camera = np.random.default_rng(seed), mill_camera((1100, 1100), spin_deg, (x_mm, y_mm, 9000))
    scene = head(rng, "ears", thickness_mm=100.0)
    (end,) = Gauge(camera).measure(Renderer(camera).render([scene.plate], CLEAR, rng), 100).ends
    assert_true_to(scene, end, contour_mm=1)


@pytest.mark.parametrize("skew_deg", [-14.0, 8.0])
def test_skew_does_not_pass_for_asymmetry(skew_deg, renderer, gauge, rng):
    tongue_mm = 400 * (1 - np.linspace(-1, 1, 101) ** 2)
    scene = head(rng, head_mm=tongue_mm, skew_deg=skew_deg)
    (end,) = gauge.measure(renderer.render([scene.plate], CLEAR, rng), 40).ends
    assert_true_to(scene, end)
    assert end.symmetry_ratio == pytest.approx(1, abs=0.003)
    assert end.area_mm2 == pytest.approx(2 / 3 * 400 * 2350, rel=0.002)
    assert end.shear_point_mm == pytest.approx((0, scene.plate.offset_y_mm), abs=1.5)


def mosaic(frame):
    return (frame * np.tile([[1.0, 0.5], [0.5, 0.2]], (512, 612))).astype(np.uint8)


@pytest.mark.parametrize(
    ("bits", "convert"),
    [
        (10, lambda frame: frame),
        (12, lambda frame: frame),
        (16, lambda frame: frame),
        (8, lambda frame: frame[..., None]),
        (8, lambda frame: cv2.cvtColor(frame, cv2.COLOR_GRAY2BGRA)),
        (8, lambda frame: (frame[..., None] * [0.4, 0.9, 2.5]).clip(0, 255).astype(np.uint8)),
        (12, lambda frame: (frame[..., None] * [0.2, 0.5, 1.0]).astype(np.uint16)),
        (8, np.asfortranarray),
        (8, mosaic),
    ],
)
def test_any_pixel_format(bits, convert, renderer, gauge, rng):
    scene = head(rng)
    (end,) = gauge.measure(convert(renderer.render([scene.plate], ImagingConditions(bits=bits), rng)), 40).ends
    assert_true_to(scene, end)


def test_both_ends_of_a_short_plate(renderer, gauge, rng):
    plate = head(rng, length_mm=1500.0, head_x_mm=700.0).plate
    plate = replace(plate, tail_mm=plate.head_mm[::-1] / 2)
    found_head, found_tail = gauge.measure(renderer.render([plate], CLEAR, rng), 40).ends
    assert_true_to(Scene(plate, "head"), found_head)
    assert_true_to(Scene(plate, "tail"), found_tail)


def test_two_plates_and_a_region_that_holds_only_one(renderer, gauge, rng):
    behind, ahead = head(rng, head_x_mm=-900.0), Scene(head(rng, width_mm=1900.0, head_x_mm=12_900.0).plate, "tail")
    frame = renderer.render([behind.plate, ahead.plate], CLEAR, rng)
    found_head, found_tail = gauge.measure(frame, 40).ends
    assert_true_to(behind, found_head)
    assert_true_to(ahead, found_tail)
    (only,) = Gauge(gauge.calibration, region_px=(100, 520, 1100, 504)).measure(frame, 40).ends
    assert_true_to(behind, only)


def test_the_trim_moves_the_lanes(renderer, gauge, rng):
    scene = head(rng, head_mm=400 * (1 - np.linspace(-1, 1, 101) ** 2))
    (end,) = Gauge(gauge.calibration, trim_mm=260).measure(renderer.render([scene.plate], CLEAR, rng), 40).ends
    assert end.contour_mm.max() == pytest.approx(400 * (940 / 1175) ** 2, abs=0.7)


@pytest.mark.parametrize(
    "conditions", [CLEAR, ImagingConditions(steam=3, ambient=35), ImagingConditions(daylight=80), CONDITIONS["sparks"]]
)
def test_no_plate_no_answer(conditions, renderer, gauge, rng):
    assert gauge.measure(renderer.render([], conditions, rng), 40).ends == ()


def test_the_body_of_a_plate_has_no_end(renderer, gauge, rng):
    reading = gauge.measure(renderer.render([head(rng, head_x_mm=6000.0).plate], CONDITIONS["mixed"], rng), 40)
    assert (len(reading.outlines_px), reading.ends, reading.refusals) == (1, (), ())


@pytest.mark.parametrize(
    ("changes", "conditions", "code"),
    [
        ({"head_x_mm": 1350.0, "head_mm": 600 * (1 - np.linspace(-1, 1, 101) ** 4) ** 4}, CLEAR, "clipped"),
        ({"offset_y_mm": 1400.0}, CLEAR, "clipped"),
        ({}, ImagingConditions(steam=12), "hidden"),
        ({}, ImagingConditions(glow=2500, reflection=0), "hidden"),
    ],
)
def test_refusals_say_why(changes, conditions, code, renderer, gauge, rng):
    reading = gauge.measure(renderer.render([head(rng, **changes).plate], conditions, rng), 40)
    assert reading.ends == ()
    assert [(refusal.end, refusal.code) for refusal in reading.refusals] == [("head", code)]


def test_lanes_under_a_small_cloud_are_bridged_and_named(renderer, gauge, rng):
    scene = head(rng, skew_deg=0.0, offset_y_mm=0.0)
    frame = renderer.render([scene.plate], CLEAR, rng)
    ((x, y),) = gauge.calibration.pixels_from_table(np.array([[scene.contour_mm[70], 470, 20]]))
    rows, columns = np.ogrid[:1024, :1224]
    cloud = np.minimum(1.6 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 26**2), 1)
    (end,) = gauge.measure((frame * (1 - cloud) + cv2.blur(frame, (91, 91)) * cloud).astype(np.uint8), 40).ends
    assert_true_to(scene, end)
    assert 70 in end.bridged_lanes
    assert set(end.bridged_lanes) <= set(range(65, 76))


@pytest.mark.parametrize("taper_mm_per_m", [0.0, 1.0])
def test_a_beam_across_the_plate_makes_no_ends(taper_mm_per_m, renderer, gauge, rng):
    plate = head(rng, head_x_mm=4000.0, taper_mm_per_m=taper_mm_per_m).plate
    reading = gauge.measure(renderer.render([plate], ImagingConditions(beam_x_mm=(-100, 150)), rng), 40)
    assert reading.ends == ()
    assert [refusal.code for refusal in reading.refusals] == ["implausible"] * 2


def test_two_plates_of_one_width_in_line_are_both_measured(renderer, gauge, rng):
    behind = head(rng, head_x_mm=-900.0)
    ahead = Scene(replace(behind.plate, head_x_mm=12_900.0), "tail")
    found_head, found_tail = gauge.measure(renderer.render([behind.plate, ahead.plate], CLEAR, rng), 40).ends
    assert_true_to(behind, found_head)
    assert_true_to(ahead, found_tail)


@pytest.mark.parametrize(("neck_mm", "length_mm"), [(35, 400), (50, 400), (65, 250), (45, 700)])
def test_the_outer_lanes_of_a_necked_end_end_on_its_sides(neck_mm, length_mm, fine_renderer, rng):
    scene = head(rng, neck_mm=neck_mm, neck_length_mm=length_mm)
    (end,) = Gauge(fine_renderer.calibration).measure(fine_renderer.render([scene.plate], CLEAR, rng), 40).ends
    assert np.abs(scene.contour_mm - scene.plate.head_mm).mean() > 25
    assert_true_to(scene, end, contour_mm=1)


@pytest.mark.parametrize("conditions", [CONDITIONS["saturated"], CONDITIONS["clipped early"], CONDITIONS["shimmer"]])
def test_the_width_is_within_its_stated_uncertainty(conditions, fine_renderer, rng):
    gauge, plates = Gauge(fine_renderer.calibration), [head(rng, neck_mm=0.0).plate for _ in range(4)]
    ends = [end for each in plates for end in gauge.measure(fine_renderer.render([each], conditions, rng), 40).ends]
    assert sum(abs(end.width_mm - 2400) < end.width_uncertainty_mm for end in ends) >= 3


@pytest.mark.parametrize("condition", ["cold edges", "marked", "black side face", "soft lens"])
def test_dark_edges_and_a_soft_lens_are_measured(condition, fine_renderer, rng):
    scene = head(rng, "fishtail", thickness_mm=70.0)
    (end,) = (
        Gauge(fine_renderer.calibration)
        .measure(fine_renderer.render([scene.plate], CONDITIONS[condition], rng), 70)
        .ends
    )
    assert_true_to(scene, end, contour_mm=1)


@settings(max_examples=40)
@given(seed=st.integers(0, 10**6), cells=st.sampled_from([1, 2, 3, 5, 12, 60, 400]), bits=st.sampled_from([1, 8, 16]))
def test_random_patterns_raise_nothing(seed, cells, bits):
    rng, gauge = np.random.default_rng(seed), Gauge(mill_camera((640, 480), spin_deg=seed % 7))
    pattern = rng.integers(0, 2**bits, (cells, cells)).astype(np.uint16 if bits == 16 else np.uint8)
    frame = cv2.resize(pattern, (640, 480), interpolation=[cv2.INTER_NEAREST, cv2.INTER_CUBIC][seed % 2])
    with np.errstate(divide="raise", invalid="raise"):
        reading = gauge.measure(frame * 255 if bits == 1 else frame, 20)
    assert all(np.isfinite(end.contour_mm).all() for end in reading.ends)


def test_without_a_calibration_the_outline_follows_the_steel_and_not_its_glow():
    steel = np.zeros((540, 960), np.uint8)
    cv2.line(steel, (300, 100), (420, 539), 255, 30)
    glow = cv2.GaussianBlur(steel, (0, 0), 30)[..., None] * [0.6, 2.5, 9]
    (outline_px,) = outline_only(np.clip(70 + glow + steel[..., None], 0, 255).astype(np.uint8)).outlines_px
    assert cv2.contourArea(outline_px.astype(np.float32)) == pytest.approx(np.count_nonzero(steel), rel=0.15)


@pytest.mark.parametrize(
    ("frame", "thickness_mm", "cause"),
    [
        (np.zeros((100, 200), np.uint8), 40, "200x100 but the calibration is for 1224x1024"),
        (np.zeros((1024, 1224)), 40, "not float64"),
        (np.zeros((1024, 1224, 2), np.uint8), 40, "grey or BGR"),
        (None, 40, "not NoneType"),
        (np.zeros((1024, 1224), np.uint8), float("nan"), "thickness"),
        (np.zeros((1024, 1224), np.uint8), -1, "thickness"),
        (np.zeros((1024, 1224), np.uint8), 0.06, "not 0.06; is it in mm"),
        (np.zeros((1024, 1224), np.uint8), 600, "not 600; is it in mm"),
    ],
)
def test_bad_input_is_named(frame, thickness_mm, cause, gauge):
    with pytest.raises(InputError, match=cause):
        gauge.measure(frame, thickness_mm)


@pytest.mark.parametrize(("table", "steel"), [(0, 255), (20, 200)])
def test_a_drawn_plate_with_no_blur_or_noise(table, steel, gauge, rng):
    scene = head(rng, thickness_mm=0.0)
    top, _ = coverage(gauge.calibration, scene.plate, (-3000, 3000))
    (end,) = gauge.measure(np.rint(table + (steel - table) * top).astype(np.uint8), 0).ends
    assert_true_to(scene, end)


@pytest.mark.parametrize("lane", [8, 50])
def test_a_patch_of_sun_against_the_end_is_not_steel(lane, renderer, gauge, rng):
    scene = head(rng, skew_deg=0.0, offset_y_mm=0.0, thickness_mm=10.0)  # a thick wall as bright as the sun is a limit
    frame = renderer.render([scene.plate], CLEAR, rng)
    centre_mm = [scene.contour_mm[lane] + 60, (lane - 50) * 23.5, 0]
    sun = np.zeros(frame.shape, np.float32)
    cv2.circle(sun, gauge.calibration.pixels_from_table(np.array([centre_mm]))[0].astype(int).tolist(), 70, 70, -1)
    top, wall = coverage(gauge.calibration, scene.plate, (-3000, 3000))
    frame = (frame + cv2.GaussianBlur(sun * (1 - top - wall), (0, 0), 0.8)).astype(np.uint8)
    (end,) = gauge.measure(frame, 10).ends
    assert_true_to(scene, end)


@pytest.mark.parametrize("table", [15, 70])
@pytest.mark.parametrize("border_px", [60, 25, 8, 4, -20])
def test_a_plate_that_fills_the_view_is_seen(table, border_px, gauge, rng):
    """The border runs all round, except that the plate runs out of view where it is negative."""
    levels = np.full((1024, 1224), table, np.float32)
    levels[max(border_px, 0) : 1024 - border_px, abs(border_px) : -abs(border_px)] = 170
    frame = (cv2.GaussianBlur(levels, (0, 0), 0.8) + rng.normal(0, 1, levels.shape)).astype(np.uint8)
    for reading in (outline_only(frame), gauge.measure(frame, 0)):
        (outline_px,) = reading.outlines_px
        assert cv2.contourArea(outline_px.astype(np.float32)) == pytest.approx(np.sum(levels == 170), rel=0.04)


def test_steam_that_fills_the_view_is_no_plate(renderer, gauge, rng):
    for _ in range(4):
        assert gauge.measure(renderer.render([], ImagingConditions(steam=8), rng), 40).outlines_px == ()


def test_an_overexposed_plate_on_a_bright_table_is_refused_and_not_lost(renderer, gauge, rng):
    reading = gauge.measure(renderer.render([head(rng).plate], ImagingConditions(glow=3000, ambient=100), rng), 40)
    assert (reading.ends, [refusal.code for refusal in reading.refusals]) == ((), ["hidden"])
