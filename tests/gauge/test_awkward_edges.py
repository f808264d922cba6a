"""Sides that are not straight, and things beside or on an edge that look like it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import pytest

from benchmarks.gauge_accuracy import render_case
from platevision import Gauge
from platevision.simulator.frames import ImagingConditions, Plate, Renderer, mill_camera

LANES = np.linspace(-1, 1, 101)
TONGUE_MM = 300 * (1 - LANES**2)
PLATE = Plate(2400.0, 20.0, 12_000.0, TONGUE_MM, TONGUE_MM, head_x_mm=300.0)


@dataclass(frozen=True, eq=False)
class BentPlate(Plate):
    taper_mm: float = 0.0  # of each side, over the last 1.5 m
    camber_radius_mm: float = np.inf

    def outline_mm(self):
        x_mm, y_mm = super().outline_mm().T
        behind_mm = np.clip(self.head_x_mm - x_mm, 0, 4000)
        taper_mm = self.taper_mm * np.clip(1 - behind_mm / 1500, 0, 1) * np.sign(y_mm) * (np.abs(y_mm) > 1180)
        return np.c_[x_mm, y_mm - taper_mm + behind_mm**2 / (2 * self.camber_radius_mm)]


def area(gauge, corners_mm):
    """The share of each pixel that a polygon on the table covers."""
    corners_mm = np.array([*corners_mm, corners_mm[0]], float)
    outline_mm = np.concatenate(np.linspace(corners_mm[:-1], corners_mm[1:], 30, axis=1))
    outline_px = gauge.calibration.pixels_from_table(np.c_[outline_mm, np.zeros(len(outline_mm))])
    mask = cv2.fillPoly(np.zeros((1024, 1224), np.uint8), [(16 * outline_px).astype(np.int32)], 255, cv2.LINE_AA, 4)
    return cv2.GaussianBlur(mask / 255, (0, 0), 0.8)


def band(gauge, from_y_mm, to_y_mm):
    return area(gauge, [(-2600, from_y_mm), (1800, from_y_mm), (1800, to_y_mm), (-2600, to_y_mm)])


def assert_measured(gauge, frame, plate=PLATE, contour_mm=1.0, width_mm=1.5):
    reading = gauge.measure(frame.astype(np.uint8), plate.thickness_mm)
    assert reading.refusals == ()
    (end,) = reading.ends
    assert np.abs(end.contour_mm - plate.head_mm).mean() < contour_mm
    assert end.width_mm == pytest.approx(plate.width_mm, abs=width_mm)


@pytest.mark.parametrize("bend", [{"taper_mm": 12.0}, {"taper_mm": -12.0}, {"camber_radius_mm": 100_000.0}])
def test_bent_sides_give_the_width_of_the_body_and_the_axis_at_the_end(bend, renderer, gauge, rng):
    frame = renderer.render([BentPlate(**vars(PLATE), **bend)], ImagingConditions(), rng)
    assert_measured(gauge, frame, contour_mm=1.5)


@pytest.mark.parametrize(("gap_mm", "level"), [(-10, 80), (45, 150)])
def test_a_lit_guide_is_not_a_side(gap_mm, level, renderer, gauge, rng):
    frame = renderer.render([PLATE], ImagingConditions(), rng)
    assert_measured(gauge, np.maximum(frame, level * band(gauge, 1200 + gap_mm, 1290 + gap_mm)), width_mm=3)


def test_a_dark_streak_is_not_a_side(renderer, gauge, rng):
    frame = renderer.render([PLATE], ImagingConditions(), rng)
    streaks = band(gauge, 980, 1030) + band(gauge, 1140, 1230)
    assert_measured(gauge, frame * (1 - 0.5 * streaks))


@pytest.mark.parametrize("thickness_mm", [20.0, 100.0])
def test_a_side_that_is_only_the_edge_of_a_wide_dark_band_is_refused(thickness_mm, renderer, gauge, rng):
    frame = renderer.render([replace(PLATE, thickness_mm=thickness_mm)], ImagingConditions(), rng)
    reading = gauge.measure((frame * (1 - 0.55 * band(gauge, 1000, 1260))).astype(np.uint8), thickness_mm)
    assert reading.ends == ()
    assert "dark streak" in reading.refusals[0].reason


@pytest.mark.parametrize(("wall", "thickness_mm"), [(0.35, 75.0), (0.55, 55.0), (0.55, 75.0), (0.55, 100.0)])
def test_a_dark_wall_is_measured_at_its_foot(wall, thickness_mm, renderer, gauge, rng):
    plate = replace(PLATE, thickness_mm=thickness_mm, head_x_mm=-200.0)
    assert_measured(gauge, renderer.render([plate], ImagingConditions(side_face=wall), rng), plate)


def test_puddles_on_the_rim_of_a_clean_plate_are_not_notches(renderer, gauge, rng):
    frame, puddles = renderer.render([PLATE], ImagingConditions(), rng), np.zeros((1024, 1224))
    rim_mm = np.c_[PLATE.head_x_mm + TONGUE_MM, 1175 * LANES, np.zeros(101)][[20, 65]]
    for centre_px in gauge.calibration.pixels_from_table(rim_mm).astype(int).tolist():
        cv2.circle(puddles, centre_px, 17, 1.0, cv2.FILLED)
    assert_measured(gauge, frame - 0.75 * cv2.GaussianBlur(puddles, (0, 0), 1) * np.maximum(frame - 25.0, 0))


def test_sun_across_the_end_is_not_its_rim(renderer, gauge, rng):
    sun = area(gauge, [(250, -1200), (1050, -1200), (1300, 1500), (250, 1230)])
    frame = np.maximum(renderer.render([PLATE], ImagingConditions(), rng), 125 * sun).astype(np.uint8)
    reading = gauge.measure(frame, PLATE.thickness_mm)
    assert (reading.ends, [refusal.code for refusal in reading.refusals]) == ((), ["implausible"])


@pytest.mark.parametrize("gap_mm", [110.0, 150.0])
def test_a_lit_roll_between_two_close_plates_does_not_join_them(gap_mm, renderer, gauge, rng):
    fishtail_mm = TONGUE_MM.max() - TONGUE_MM
    ahead = Plate(2500.0, 20.0, 12_000.0, fishtail_mm, fishtail_mm, head_x_mm=12_600.0 + gap_mm)
    roll = area(gauge, [(620, -1500), (680, -1500), (680, 1500), (620, 1500)])
    frame = np.maximum(renderer.render([PLATE, ahead], ImagingConditions(), rng), 65 * roll).astype(np.uint8)
    assert [end.width_mm for end in gauge.measure(frame, 20).ends] == pytest.approx([2400, 2500], abs=1.5)


def assert_right_or_refused(gauge, frame, plate):
    for end in gauge.measure(frame, plate.thickness_mm).ends:
        assert np.abs(end.contour_mm - plate.head_mm).mean() < max(end.uncertainty_mm, 1)
        assert end.width_mm == pytest.approx(plate.width_mm, abs=max(end.width_uncertainty_mm, 1))


@pytest.mark.parametrize("beam_x_mm", [(560, 900), (450, 750), (-200, 4000)])
def test_a_beam_over_an_end_is_not_that_end(beam_x_mm, renderer, gauge, rng):
    reading = gauge.measure(renderer.render([PLATE], ImagingConditions(beam_x_mm=beam_x_mm), rng), 20)
    assert reading.ends == ()
    assert "something in front" in reading.refusals[0].reason


def test_a_black_side_face_on_a_black_table_is_right_or_refused(rng):
    camera, dark = mill_camera(spin_deg=183, position_mm=(-1500, 1800, 8500)), ImagingConditions(ambient=3)
    for head_x_mm in (-900.0, 0.0, 900.0):
        plate = replace(PLATE, thickness_mm=100.0, head_x_mm=head_x_mm)
        frame = Renderer(camera).render([plate], replace(dark, side_face=0.05, reflection=0.02), rng)
        assert_right_or_refused(Gauge(camera), frame, plate)


@pytest.mark.parametrize(
    ("conditions", "in_the_camera"),
    [
        (ImagingConditions(glow=650, white_level=220), lambda levels: levels * np.linspace(1, 1.1, 1224)),
        (ImagingConditions(ambient=3, reflection=0.05), lambda levels: 255 * (levels / 255) ** (1 / 2.2)),
    ],
    ids=["flat field after clipping", "gamma"],
)
def test_a_camera_that_is_not_linear_is_right_or_refused(conditions, in_the_camera, renderer, gauge, rng):
    frame = np.rint(in_the_camera(renderer.render([PLATE], conditions, rng))).astype(np.uint8)
    assert_right_or_refused(gauge, frame, PLATE)


def test_a_colour_frame_at_night_shows_nothing(gauge, rng):
    assert gauge.measure(rng.poisson(1, (1024, 1224, 3)).astype(np.uint8), 20).ends == ()


@pytest.mark.parametrize(
    "case",
    [
        ("sparks", "necked", 471100213),  # a spark lies across a side, just where it crosses the outer lane
        ("sparks", "necked", 963300708),
        ("sparks", "rounded", 880300680),
        ("water", "necked", 471100141),  # water lies on a neck, above a thin, bright face
        ("mixed", "notched", 974401192),  # a faint roll's edge closes a notch
        ("dark side face", "ears", 471100353),  # its top edge makes the higher step on one ear alone
        ("black side face", "ears", 880301811),  # too narrow to tell, beside a steep shear line
        ("dark side face", "bulged", 880401087),  # the face hides the bottom of a notch
        ("mixed", "tongue", 880401269),  # a roll glints a face's width beyond the tip
        ("dim", "bulged", 880500097),  # a roll's edge closes a notch
        ("water", "notched", 880500418),  # water covers a corner
        ("sparks", "fishtail", 880500721),  # a spark as dim as steel draws out a horn
        ("sparks", "rounded", 880600716),  # the table's pattern suggests a dark face, but a bright one shows
        ("daylight", "square", 880900768),  # a patch of sun adjoins the end
        ("daylight", "ears", 905900002),  # another squares off a corner
        ("daylight", "fishtail", 914700010),  # a third is as bright as the steel
        ("daylight", "ears", 910000254),  # a roll's edge crosses a sunlit hollow
        ("daylight", "tongue", 920600027),  # and a sunlit corner
        ("daylight", "bulged", 910000052),  # a notch is lit so brightly that its edge is lost
        ("daylight", "ears", 910000380),  # a sliver of sun draws out the outer lane
        ("daylight", "fishtail", 931000001),  # a round patch of sun is nearly half as wide as the plate
        ("shimmer", "tapered", 880801475),  # a taper that is too slight to carry on, beside a steep shear line
        ("water", "rounded", 910100032),  # the pattern says that the face is dark, but its second step shows
        ("sparks", "notched", 880800715),  # one point lies on a spark, at the outer lane
        ("clipped early", "rounded", 881001589),  # glare hides the table's pattern, as a dark face would
        ("scale", "rounded", 880700356),  # a glint all along the end passes for a dim face
        ("dark side face", "necked", 880701068),  # a roll's edge carries the end on past its corner
        ("sparks", "rounded", 882100680),  # a spark hides a corner, and pulls at the last point before it
        ("daylight", "tapered", 883100782),  # a patch of sun joins at a sharp kink, with few doubtful points
        ("daylight", "tongue", 883100774),  # another is nearly as bright as the steel, and draws out a corner
        ("daylight", "necked", 890300249),
        ("dark side face", "ears", 883101037),  # only a few points show that the face is dark
        ("water", "tongue", 884200414),  # the path rounds a puddle's corner, and then jumps out to the side
        ("water", "ears", 884200407),  # a sliver of water lies along a steep edge
        ("water", "rounded", 890700122),
        ("cold edges", "tongue", 890800432),  # a glint is as bright as a cold corner
        ("marked", "necked", 884201383),  # a cold stripe runs beside the neck, and not beside the body
        ("shimmer", "necked", 883101536),
        ("reflections", "bulged", 951100475),  # a glint fills a notch
        ("black side face", "rounded", 951101769),  # the lens blurs the table's pattern on to a narrow face
        ("black side face", "necked", 952201761),
        ("scale", "rounded", 3000100024),  # a bridged corner may set the shear line, though it seems not to
    ],
)
def test_an_awkward_end_is_right_or_refused(case):
    scene, camera, frame = render_case(*case)
    reading = Gauge(camera).measure(frame, scene.plate.thickness_mm)
    assert len(reading.ends + reading.refusals) == 1
    assert all(np.abs(end.contour_mm - scene.contour_mm).max() < 5 for end in reading.ends)


@pytest.mark.parametrize("case", [("saturated", "bulged", 883100232), ("clipped early", "bulged", 883101609)])
def test_clipping_through_a_sharp_lens_takes_no_more_off_the_width_than_a_bulge_does(case):
    scene, camera, frame = render_case(*case)
    (end,) = Gauge(camera).measure(frame, scene.plate.thickness_mm).ends
    assert -2 * scene.plate.bulge_mm - 1 < end.width_mm - scene.plate.width_mm < 1


def test_a_roll_across_a_patch_of_sun_is_not_a_second_end():
    scene, camera, frame = render_case("daylight", "fishtail", 2001700001)
    assert [end.end for end in Gauge(camera).measure(frame, scene.plate.thickness_mm).ends] == [scene.end]


def test_a_short_sheared_piece_has_two_ends(renderer, gauge, rng):
    piece = replace(PLATE, length_mm=650.0, head_mm=np.zeros(101), tail_mm=np.zeros(101))
    ends = gauge.measure(renderer.render([piece], ImagingConditions(), rng), 20).ends
    assert [end.width_mm for end in ends] == pytest.approx([2400, 2400], abs=2)


def test_a_cold_stripe_along_a_side_gives_no_false_width():
    scene, camera, frame = render_case("marked", "notched", 882101444)
    reading = Gauge(camera).measure(frame, scene.plate.thickness_mm)
    assert len(reading.ends + reading.refusals) == 1
    assert all(abs(end.width_mm - scene.plate.width_mm) < 2 * end.width_uncertainty_mm for end in reading.ends)
