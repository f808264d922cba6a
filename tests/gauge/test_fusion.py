from dataclasses import replace

import numpy as np
import pytest

from platevision.edge.gauge.fusion import EndFollower
from platevision.edge.gauge.readings import Refusal
from platevision.simulator.frames import ImagingConditions
from platevision.simulator.scenes import CONDITIONS, Scene, random_scene


def follow(follower, renderer, scene, conditions, rng, count=12, thickness_mm=None, start_s=0.0):
    readings = []
    for index in range(count):
        frame = renderer.render([scene.moved((index - count / 2) * 800 / count).plate], conditions, rng)
        seen, sightings = follower.add(frame, start_s + index / 20, thickness_mm or scene.plate.thickness_mm)
        assert sightings == []
        readings.append(seen.reading)
    return readings


def error_mm(end, scene):
    return np.abs(end.contour_mm - scene.contour_mm).mean()


def test_fused_frames_beat_single_ones(renderer, gauge, rng):
    single_mm, fused_mm = [], []
    for _ in range(4):
        scene, follower = random_scene(rng, "tongue"), EndFollower(gauge)
        readings = follow(follower, renderer, scene, ImagingConditions(glow=70, steam=1), rng)
        single_mm += [error_mm(end, scene) for reading in readings for end in reading.ends]
        (sighting,) = follower.flush()
        fused_mm.append(error_mm(sighting.measure(gauge, scene.plate.thickness_mm), scene))
    assert np.mean(fused_mm) < 0.7 * np.mean(single_mm)


def test_steam_that_spoils_nearly_every_frame_still_yields_a_whole_contour(renderer, gauge, rng):
    scene, follower = random_scene(rng, "ears"), EndFollower(gauge)
    readings = follow(follower, renderer, scene, CONDITIONS["thick steam"], rng, count=30)
    assert sum(len(reading.ends) for reading in readings) <= 2
    (sighting,) = follower.flush()
    end = sighting.measure(gauge, scene.plate.thickness_mm)
    assert error_mm(end, scene) < 1
    assert end.width_mm == pytest.approx(scene.plate.width_mm, abs=1)


def test_an_end_is_handed_over_once_and_takes_its_thickness_later(renderer, gauge, rng):
    scene, follower = random_scene(rng, "fishtail"), EndFollower(gauge)
    scene = replace(scene, plate=replace(scene.plate, thickness_mm=90.0))
    follow(follower, renderer, scene, ImagingConditions(), rng, count=4, thickness_mm=50)
    empty = renderer.render([], ImagingConditions(), rng)
    (sighting,) = [each for time_s in (1, 2, 3, 4) for each in follower.add(empty, time_s, 50)[1]]
    assert (sighting.end, sighting.frame_count, sighting.first_seen_s) == (scene.end, 4, 0)
    assert sighting.travel_mm == pytest.approx(600, abs=40)
    end = sighting.measure(gauge, 90)
    assert end.width_mm == pytest.approx(scene.plate.width_mm, abs=0.5)
    assert error_mm(end, scene) < 0.5
    assert follower.flush() == []


def test_an_end_that_comes_to_a_stand_is_handed_over_once(renderer, gauge, rng):
    scene, follower = random_scene(rng), EndFollower(gauge)
    follower.add(renderer.render([scene.moved(-200).plate], ImagingConditions(), rng), -0.1, 30)
    frame = renderer.render([scene.plate], ImagingConditions(), rng)
    assert [len(follower.add(frame, time_s, 30)[1]) for time_s in (0, 6, 12, 18, 24)] == [0, 0, 1, 0, 0]
    assert follower.flush() == []


def test_what_never_moves_is_no_end(renderer, gauge, rng):
    frame, follower = renderer.render([random_scene(rng).plate], ImagingConditions(), rng), EndFollower(gauge)
    results = [follower.add(frame, time_s, 30) for time_s in (0, 6, 12, 18)]
    assert all(seen.reading.ends and not sightings for seen, sightings in results)
    assert follower.flush() == []


def test_a_beam_at_the_border_does_not_spoil_the_end_that_went_under_it(renderer, gauge, rng):
    scene, follower, beam = random_scene(rng, "tongue"), EndFollower(gauge), ImagingConditions(beam_x_mm=(900, 3000))
    scene = Scene(replace(scene.plate, head_x_mm=0.0), "head")
    for index, moved_mm in enumerate(range(-1000, 300, 160)):
        follower.add(renderer.render([scene.moved(moved_mm).plate], beam, rng), index / 20, 30)
    covered = renderer.render([scene.moved(2000).plate], beam, rng)
    (sighting,) = [each for index in range(20) for each in follower.add(covered, 0.5 + index / 20, 30)[1]]
    assert follower.flush() == []
    assert error_mm(sighting.measure(gauge, scene.plate.thickness_mm), scene) < 1


def test_sun_that_was_on_the_empty_table_is_not_steel(renderer, gauge, rng):
    sunny, measured = ImagingConditions(daylight=72), {True: 0, False: 0}
    empty = renderer.render([], sunny, rng)
    for _ in range(6):
        scene, follower = random_scene(rng, "tongue"), EndFollower(gauge)
        frame, thickness_mm = renderer.render([scene.plate], sunny, rng), scene.plate.thickness_mm
        for time_s in (0, 1):
            follower.add(empty, time_s, thickness_mm)
        for is_known, reading in {
            True: follower.add(frame, 2, thickness_mm)[0].reading,
            False: gauge.measure(frame, thickness_mm),
        }.items():
            measured[is_known] += sum(error_mm(end, scene) < 3 for end in reading.ends)
    assert measured[True] >= 4 > measured[False]  # the rest have a corner in the sun, and just as bright


def test_an_empty_table_seen_at_a_longer_exposure_hides_no_steel(renderer, gauge, rng):
    empty = renderer.render([], ImagingConditions(ambient=40, daylight=140), rng)
    for _ in range(6):
        scene = random_scene(rng, "tongue")
        frame = renderer.render([scene.plate], ImagingConditions(glow=150, ambient=4, daylight=14), rng)
        (end,) = gauge.inspect(frame, scene.plate.thickness_mm, empty).reading.ends
        assert error_mm(end, scene) < 1


def test_a_plate_that_creeps_in_does_not_become_a_part_of_the_table(renderer, gauge, rng):
    follower, plate = EndFollower(gauge), random_scene(rng, "tongue").plate
    for index, head_x_mm in enumerate([-9000] * 3 + list(range(-2700, -900, 90))):
        frame = renderer.render([replace(plate, head_x_mm=head_x_mm)], ImagingConditions(), rng)
        seen, _ = follower.add(frame, 0.4 * index, plate.thickness_mm)
    assert [end.width_mm for end in seen.reading.ends] == [pytest.approx(plate.width_mm, abs=1)]


def test_a_barrelled_end_has_one_width_however_much_of_its_sides_shows(renderer, gauge, rng):
    scene, follower = random_scene(rng, "ears"), EndFollower(gauge)
    plate = replace(scene.plate, width_mm=2900.0, taper_mm_per_m=15.0, neck_mm=0.0, head_x_mm=0.0, length_mm=20_000.0)
    for index, head_x_mm in enumerate(range(-1200, 1300, 300)):
        frame = renderer.render([replace(plate, head_x_mm=head_x_mm)], ImagingConditions(), rng)
        follower.add(frame, index / 20, plate.thickness_mm)
    (sighting,) = follower.flush()
    behind_mm = 2000 * 5 / 6 - plate.head_mm[[0, -1]].min()  # the shear line, of the middle of the rear third
    assert sighting.measure(gauge, plate.thickness_mm).width_mm == pytest.approx(2900 + 0.015 * behind_mm, abs=1.5)


def test_two_plates_taken_for_one_are_refused(renderer, gauge, rng):
    scene, follower = random_scene(rng, "tongue"), EndFollower(gauge)
    other = replace(scene, plate=replace(scene.plate, head_mm=scene.contour_mm / 2, tail_mm=scene.contour_mm / 2))
    follow(follower, renderer, scene, ImagingConditions(), rng, count=3)
    follow(follower, renderer, other.moved(130), ImagingConditions(), rng, count=3, start_s=0.2)
    (sighting,) = follower.flush()
    verdict = sighting.measure(gauge, scene.plate.thickness_mm)
    assert isinstance(verdict, Refusal)
    assert "disagree" in verdict.reason


def test_an_end_that_stops_where_it_cannot_be_measured_is_followed_on_when_it_moves(renderer, gauge, rng):
    scene, follower = random_scene(rng, "ears"), EndFollower(gauge)

    def half_hidden(moved_mm):
        frames = (renderer.render([scene.moved(moved_mm).plate], CONDITIONS["thick steam"], rng) for _ in range(30))
        views = ((frame, gauge.inspect(frame, 30).views) for frame in frames)
        return next(
            frame
            for frame, seen in views
            if [bool(v.silhouette) and isinstance(v.verdict, Refusal) for v in seen] == [True]
        )

    steamy = [half_hidden(-400), half_hidden(0)]
    assert not any(follower.add(steamy[time_s > 0], time_s, 30)[1] for time_s in (0, 1, 12))
    clear = renderer.render([scene.moved(300).plate], ImagingConditions(), rng)
    (sighting,) = follower.add(clear, 13, 30)[1]
    assert error_mm(sighting.measure(gauge, scene.plate.thickness_mm), scene) < 1


@pytest.mark.parametrize(("empty_at_s", "empty_s"), [([0, 1, 2, 3], 4), ([0, 3], 1), ([0], 0)])
def test_the_table_counts_as_empty_only_while_frames_show_it(renderer, gauge, rng, empty_at_s, empty_s):
    follower, empty = EndFollower(gauge), renderer.render([], ImagingConditions(), rng)
    for time_s in empty_at_s:
        follower.add(empty, time_s, 30)
    follower.add(renderer.render([random_scene(rng).plate], ImagingConditions(), rng), 4, 30)
    assert follower.flush()[0].crossing.empty_before_s == empty_s
