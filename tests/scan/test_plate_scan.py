"""Whole plates, from rendered frames."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from platevision import InputError, PlateScan
from platevision.simulator.frames import Plate, Renderer
from platevision.simulator.passages import USUAL
from tests.scan.conftest import CAMERA, passage_of


def scanned(frames, thickness_mm=20):
    scan = PlateScan(CAMERA, thickness_mm)
    for frame, time_s in frames:
        scan.add(frame, time_s)
    return scan


def assert_true_to(plate, true):
    assert plate.reason == ""
    assert plate.hot.length_mm == pytest.approx(true.own_outline_mm()[:, 0].max(), abs=10)
    assert np.abs(plate.hot.widths_mm - true.widths_mm()).mean() < 1
    assert plate.hot.camber_mm == pytest.approx(true.camber_mm, abs=3)
    assert np.ptp(plate.outline_mm[:, 0]) == pytest.approx(plate.hot.length_mm, abs=0.1)
    assert [end.end for end in plate.ends] == ["head", "tail"]


@pytest.mark.parametrize("kind", ["backing up", "tail first", "lost frames", "smooth", "steam"])
def test_a_plate_is_followed_however_it_moves(kind, renderer, rng):
    passage = replace(passage_of(kind), wander=1.0)
    assert_true_to(scanned(passage.frames(renderer, rng)).finish(), passage.plate)


def test_a_slab_that_fits_in_the_view_needs_no_marks_on_its_surface(renderer, rng):
    passage = passage_of("featureless", length_mm=2200.0, thickness_mm=100.0, camber_mm=2.0)
    assert_true_to(scanned(passage.frames(renderer, rng), 100).finish(), passage.plate)


def test_a_barrel_deeper_than_the_trim_has_an_outline_with_its_shear_lines_on_the_sides(renderer, rng):
    passage = passage_of("steady", length_mm=2600.0, thickness_mm=60.0, camber_mm=2.0, neck_mm=28.0)
    passage = replace(passage, plate=replace(passage.plate, neck_length_mm=1300.0))
    plate = scanned(passage.frames(renderer, rng), 60).finish()
    assert plate.hot.length_mm == pytest.approx(passage.plate.own_outline_mm()[:, 0].max(), abs=10)
    assert max(plate.hot.widths_mm) == pytest.approx(passage.plate.widths_mm().max(), abs=2)
    assert np.ptp(plate.hot.widths_mm) == pytest.approx(2 * plate.hot.trim_mm, abs=6)


@pytest.mark.parametrize(("depth_mm", "seen_mm"), [(12, 0), (40, 40)])
def test_a_shallow_dent_in_a_side_is_taken_for_scale_and_a_deep_one_stays(depth_mm, seen_mm, renderer, rng):
    class Dented(Plate):
        def _side_mm(self, *arguments):
            side_mm = super()._side_mm(*arguments)
            return side_mm - [0, depth_mm] * np.exp(-(((side_mm[:, :1] + 3000) / 120) ** 2))

    passage = passage_of("steady", length_mm=6000.0, barrel_mm=0.0)
    plate = scanned(replace(passage, plate=Dented(**vars(passage.plate))).frames(renderer, rng)).finish()
    assert np.ptp(plate.hot.widths_mm) == pytest.approx(2 * seen_mm, rel=0.5, abs=4)


def test_a_featureless_plate_behind_a_dirty_window_keeps_only_its_ends(renderer, rng):
    passage = passage_of("featureless")
    plate = scanned(replace(passage, conditions=replace(passage.conditions, dirt=0.5)).frames(renderer, rng)).finish()
    assert (plate.outline_mm, plate.hot, plate.cold, plate.cuts(2000, 9000)) == (None,) * 4
    assert "motion was lost" in plate.reason
    assert [end.width_mm for end in plate.ends] == [pytest.approx(2400, abs=2)] * 2


@pytest.mark.parametrize("speed_mm_s", [2000, 4000])
def test_steam_over_a_smooth_plate_gives_no_wrong_length(speed_mm_s, renderer, rng):
    passage = replace(passage_of("smooth, in steam"), speed_mm_s=lambda _: speed_mm_s, frame_s=200 / speed_mm_s)
    plate = scanned(passage.frames(renderer, rng)).finish()
    true_mm = passage.plate.own_outline_mm()[:, 0].max()
    assert len(plate.ends) == 2
    assert plate.reason or abs(plate.hot.length_mm - true_mm) < plate.hot.length_uncertainty_mm


def test_water_that_slides_over_a_plate_does_not_give_its_length(rng):
    class Sliding(Renderer):
        def _surface_transmission(self, plate, conditions):
            return super()._surface_transmission(replace(plate, head_x_mm=0.99 * plate.head_x_mm), conditions)

    plate = scanned(passage_of("steady").frames(Sliding(CAMERA), rng)).finish()
    assert plate.outline_mm is None and len(plate.ends) == 2


def test_roll_marks_and_lost_frames_cannot_drop_a_turn_of_the_roll(rng):
    class Marked(Renderer):
        def _surface_transmission(self, plate, conditions):
            along_mm = self._x_mm * np.float32(1 - plate.thickness_mm / 9000) - np.float32(plate.head_x_mm)
            return 1 + 0.05 * self._texture[(along_mm % 1900 / 8).astype(int), (self._y_mm / 5).astype(int)]

    frames = list(passage_of("steady").frames(Marked(CAMERA), rng))
    middle = len(frames) // 2
    assert scanned(frames).finish().hot.length_mm == pytest.approx(10_515, abs=15)
    assert "motion was lost" in scanned(frames[:middle] + frames[middle + 5 :]).finish().reason


def test_two_slabs_that_follow_closely_are_measured_apart(renderer, rng):
    first = passage_of("steady", length_mm=3500.0, camber_mm=4.0).plate
    second = replace(first, length_mm=3800.0, width_mm=2200.0, camber_mm=-5.0)

    def frames():
        for index, head_x_mm in enumerate(range(-3000, 12_600, 400)):
            plates = [replace(first, head_x_mm=head_x_mm), replace(second, head_x_mm=head_x_mm - 5800)]
            yield renderer.render(plates, USUAL, rng), index / 10

    scan = scanned(frames())
    assert "2 plates went by" in scan.finish().reason
    for plate, true in zip(scan.finish_all(), (first, second), strict=True):
        assert_true_to(plate, true)


def test_a_plate_that_stands_and_swings_takes_no_more_memory(renderer, rng):
    passage = passage_of("steady")
    frames = [frame for frame, _ in passage.frames(renderer, rng)]
    middle = len(frames) // 2
    swing = [middle - step for step in (0, 0, 0, 1, 1, 1)]
    order = [*range(middle + 1), *swing * 12, *range(middle, len(frames))]
    scan, used = PlateScan(CAMERA, 20), []
    for count, index in enumerate(order):
        if count == middle + 3 * len(swing):
            tracemalloc.start()
        scan.add(frames[index], 0.3 * count)
        used.append(tracemalloc.get_traced_memory()[0])
        if count == middle + 12 * len(swing):
            tracemalloc.stop()
    assert used[middle + 12 * len(swing)] - used[middle + 5 * len(swing)] < 100_000  # each keyframe takes 10 kB
    assert_true_to(scan.finish(), passage.plate)


def test_what_cannot_be_scanned_is_named(renderer, rng):
    scan, empty = PlateScan(CAMERA, 20), renderer.render([], USUAL, rng)
    scan.add(empty, 1.0)
    for frame, time_s, cause in (
        (empty, 1.0, "later"),
        (empty, np.nan, "later"),
        (empty[1:], 2, "816x681"),
        (None, 2, "array"),
    ):
        with pytest.raises(InputError, match=cause):
            scan.add(frame, time_s)
    assert scan.finish().reason == "no end of a plate was seen to pass"
    for options, cause in (({"thickness_mm": 0.02}, "thickness"), ({"shrinkage_percent": 0.012}, "shrinkage")):
        with pytest.raises(InputError, match=cause):
            PlateScan(CAMERA, **{"thickness_mm": 20} | options)
