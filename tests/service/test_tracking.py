"""Each test is a short story at one stand. An end's contour tells which piece it truly is."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from platevision.core.contours import LANE_POSITIONS
from platevision.core.records.ends import Crossing, EndShape, PassEvent
from platevision.edge.gauge.readings import Refusal
from platevision.edge.tracking.tracker import KEPT_ENDS, Interruption, Tracker
from platevision.edge.tracking.windows import Departure, SeenEnd, TrackingConfig

END_IDS = itertools.count(1)
A, B = 1, 2


def bite(piece, time_s, number=5, last=True, width_mm=2400.0, direction="forward", thickness_mm=60.0, **more):
    stand = more.pop("stand", "roughing")
    return PassEvent(piece, stand, number, last, direction, thickness_mm, width_mm, 0, time_s, **more)


def seen(piece, end, time_s, travel_mm=2000.0, width_mm=2400.0, hidden=False, crossing=(), stretch=1.0):
    contour_mm = (20.0 * piece * stretch * (1 - LANE_POSITIONS**2)).tolist()

    def measure(thickness_mm, trim_mm):
        apparent_mm = width_mm * (1 + (60 - thickness_mm) / 6000)  # it is 60 mm thick, under a camera 6 m up
        shape = EndShape(thickness_mm, apparent_mm, contour_mm, piece, 1, 0.2, 0, (0, 0), ())
        return Refusal(end, "hidden", "steam") if hidden else shape

    return SeenEnd(next(END_IDS), end, time_s, travel_mm, measure, Crossing(*crossing))


def plate(piece, time_s, **options):
    return [seen(piece, "head", time_s, **options), seen(piece, "tail", time_s + 5, **options)]


def outcome(*events, tracker=None):
    """Feed events one by one. For each end: its piece if attributed, or else the verdict's code."""
    tracker, verdicts = tracker or Tracker(TrackingConfig()), {}
    for event in events:
        verdicts |= tracker.update([event])
    return [each.piece if each.code == "attributed" else each.code for _, each in sorted(verdicts.items())]


def test_six_slabs_leave_holding_in_another_order():
    order = [3, 1, 6, 2, 5, 4]
    events = [
        event for turn, piece in enumerate(order) for event in (bite(piece, 30 * turn), *plate(piece, 30 * turn + 2))
    ]
    assert outcome(*events) == np.repeat(order, 2).tolist()


def test_only_the_last_pass_counts():
    early = [bite(A, 0, 3, last=False), *plate(A, 1), bite(A, 10, 4, False, direction="reverse")]
    events = [*early, seen(A, "tail", 11, -2000), bite(A, 20), *plate(A, 21)]
    assert outcome(*events) == ["earlier_pass"] * 3 + [A, A]


def test_a_further_pass_takes_back_the_ends_of_the_one_called_last():
    assert outcome(bite(A, 0), *plate(A, 1), bite(A, 30, 7), *plate(A, 31)) == ["earlier_pass"] * 2 + [A, A]


def test_a_missed_end_does_not_shift_the_next_piece():
    assert outcome(bite(A, 0), seen(A, "head", 2), bite(B, 30), *plate(B, 32)) == [A, B, B]


def test_a_late_message_claims_its_ends():
    assert outcome(*plate(A, 2), bite(A, 0)) == [A, A]


def test_ends_that_could_be_the_next_piece_s_wait_for_its_bite():
    events = [bite(A, 0), *plate(B, 42)]
    assert outcome(*events) == ["unconfirmed"] * 2
    assert outcome(*events, bite(B, 30)) == [B, B]
    assert outcome(bite(A, 0), seen(A, "head", 2), seen(B, "tail", 40)) == [A, "unconfirmed"]
    assert outcome(bite(A, 0), *plate(A, 42), bite(B, 900)) == [A, A]


def test_a_tail_without_its_head_waits_too():
    assert outcome(bite(A, 0), seen(B, "tail", 1)) == ["unconfirmed"]
    assert outcome(bite(A, 0), seen(A, "tail", 7), bite(B, 30)) == [A]


def test_a_long_plate_does_not_wait():
    assert outcome(bite(A, 0), seen(A, "head", 12), seen(A, "tail", 25)) == [A, A]


def test_a_pass_from_before_the_camera_came_back_claims_nothing_however_late_it_is_reported():
    assert outcome(Interruption(20), bite(A, 0), *plate(B, 42)) == ["interrupted"] * 2


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        (lambda: plate(A, 70), ["no_pass"] * 2),
        (lambda: plate(B, 2, width_mm=2700), ["wrong_width"] * 2),
        (lambda: [seen(B, "tail", 2, width_mm=2460)], ["wrong_width"]),
        (lambda: plate(B, 2, travel_mm=-2000), ["wrong_direction"] * 2),
        (lambda: plate(B, 2, travel_mm=0), ["wrong_direction"] * 2),
        (lambda: plate(A, 2, hidden=True), ["hidden"] * 2),
        (lambda: [*plate(A, 2), *plate(B, 30)], ["ambiguous"] * 4),
        (lambda: [*plate(A, 2, hidden=True), *plate(B, 30)], ["ambiguous"] * 4),
        (lambda: [seen(A, "head", 2), *plate(B, 30)], ["ambiguous"] * 3),
        (lambda: [seen(B, "tail", 1), seen(A, "head", 2)], ["ambiguous"] * 2),
        (lambda: [seen(A, "head", 2), Interruption(3), seen(B, "tail", 30)], [A, "interrupted"]),
        (
            lambda: [seen(A, "head", 2), seen(B, "tail", 4, -900), seen(B, "tail", 6)],
            [A, "wrong_direction", "ambiguous"],
        ),
    ],
)
def test_doubtful_ends_are_not_attributed(story, expected):
    assert outcome(bite(A, 0), *story()) == expected


def test_an_oscillating_piece_keeps_its_ends():
    there_and_back = [seen(A, "head", 2), seen(A, "head", 4, -2000), *plate(A, 6), seen(A, "tail", 20, -2000)]
    assert outcome(bite(A, 0), *there_and_back, *plate(A, 30))[:4] == [A, "repeat", "repeat", A]


def test_a_held_piece_that_swings_into_view_spoils_nothing():
    assert outcome(bite(A, 0), *plate(A, 2), seen(B, "tail", 20, -900), seen(B, "tail", 24))[:2] == [A, A]


@pytest.mark.parametrize(("next_width_mm", "expected"), [(1900, A), (2400, "ambiguous")])
def test_a_tail_after_the_next_bite_is_told_apart_by_width_alone(next_width_mm, expected):
    next_piece = bite(B, 5, 1, last=False, width_mm=next_width_mm)
    assert outcome(bite(A, 0), seen(A, "head", 2), next_piece, seen(A, "tail", 8)) == [A, expected]


def test_width_is_judged_at_each_candidate_s_own_thickness():
    slab = bite(B, 5, 1, last=False, thickness_mm=220)
    assert outcome(bite(A, 0), seen(A, "head", 2), slab, seen(A, "tail", 8)) == [A, A]


def test_a_plate_off_its_width_is_flagged_unless_another_piece_on_the_table_has_that_width():
    verdicts = Tracker(TrackingConfig()).update([bite(A, 0), *plate(A, 2, width_mm=2450)]).values()
    assert [(each.code, each.piece, each.off_width) for each in verdicts] == [("attributed", A, True)] * 2
    waiting = bite(B, -200, 3, last=False, width_mm=2450)
    assert outcome(waiting, bite(A, 0), *plate(B, 2, width_mm=2450)) == ["wrong_width"] * 2
    assert outcome(waiting, Departure(B, -100), bite(A, 0), *plate(A, 2, width_mm=2450)) == [A, A]
    assert outcome(bite(A, 0), *plate(A, 2), *plate(B, 20, width_mm=2450)) == [A, A, "wrong_width", "wrong_width"]


def test_left_confirms_the_ends_that_were_seen_before_it():
    assert outcome(bite(A, 0), *plate(A, 42), Departure(A, 50)) == [A, A]
    assert outcome(bite(A, 0), *plate(B, 42), Departure(A, 20)) == ["unconfirmed"] * 2


@pytest.mark.parametrize(("length_mm", "expected"), [(50_000, A), (12_000, "unconfirmed")])
def test_a_tail_is_due_by_its_plate_s_length_and_speed(length_mm, expected):
    ends = [seen(A, "head", 2, crossing=[1.0]), seen(A, "tail", 27, crossing=[1.0])]
    assert outcome(bite(A, 0, length_mm=length_mm), *ends) == [A, expected]


class Camera:
    """Gives each end what a camera would have seen before it. Plates cross its view of 2 m one at a time."""

    def __init__(self):
        self.empty_since_s = -100.0

    def watch(self, piece, time_s, duration_s, forward=True, **options):
        empty_s, self.empty_since_s = time_s - self.empty_since_s, time_s + duration_s + 1
        names, travel_mm = (("head", "tail"), 2000) if forward else (("tail", "head"), -2000)
        return [
            seen(piece, name, time_s + after_s, travel_mm, crossing=(1.0, after_s, empty_s), **options)
            for name, after_s in zip(names, (0, duration_s), strict=True)
        ]


def test_a_head_that_is_the_first_steel_in_view_since_its_bite_does_not_wait():
    assert outcome(bite(A, 0), *Camera().watch(A, 40, 5)) == [A, A]
    camera = Camera()
    camera.watch(A, 3, 5)  # seen as a body, without its ends
    assert outcome(bite(A, 0), *camera.watch(B, 40, 5)) == ["unconfirmed"] * 2


def test_a_plate_that_stands_under_the_camera_keeps_its_tail_unless_another_has_caught_up():
    assert outcome(bite(A, 0), bite(B, 30, 1, last=False), *Camera().watch(A, 3, 90)) == [A, A]
    assert outcome(bite(A, 0), bite(B, 30), *Camera().watch(A, 3, 95)) == [A, "ambiguous"]
    camera = Camera()
    assert outcome(bite(A, 0), bite(B, 50), *camera.watch(A, 3, 65), *camera.watch(B, 72, 5)) == [A, A, B, B]


def test_like_pieces_in_line_on_a_long_table_are_told_apart_only_by_their_least_travel():
    camera = Camera()
    events = [
        each for piece in range(1, 7) for each in (bite(piece, 16 * piece), *camera.watch(piece, 16 * piece + 28, 5))
    ]
    events.sort(key=lambda event: getattr(event, "bite_s", None) or event.seen_s)
    assert outcome(*events)[:10] == ["ambiguous"] * 10
    assert outcome(*events, tracker=Tracker(TrackingConfig(), least_travel_s=25)) == np.repeat(range(1, 7), 2).tolist()


def test_a_piece_that_has_waited_short_of_the_camera_is_not_taken_for_the_one_that_pushes_it_on():
    camera = Camera()
    assert outcome(bite(A, 0), bite(B, 200), *camera.watch(A, 203, 5), *camera.watch(B, 212, 5)) == ["ambiguous"] * 4


def test_a_queue_short_of_the_camera_never_shifts_its_ends_to_the_next_pieces():
    camera, pieces = Camera(), range(2, KEPT_ENDS)
    events = [
        each for piece in pieces for each in (bite(piece, 70 * piece), *camera.watch(piece - 1, 70 * piece + 3, 5))
    ]
    assert set(outcome(bite(A, 70), *events)) == {"ambiguous"}


def test_a_piece_stays_awaited_through_another_s_swing_and_though_it_is_off_its_width():
    camera = Camera()
    parked, swing = camera.watch(3, -97, 5), seen(3, "tail", 30, 300, crossing=(2.0, 0.0, 121.0))
    camera.empty_since_s = 32
    events = [
        bite(3, -99),
        *parked,
        bite(A, 0),
        swing,
        bite(B, 75, width_mm=2460),
        *camera.watch(A, 78, 5, width_mm=2460),
    ]
    assert outcome(*events) == [3, 3, "repeat", "ambiguous", "ambiguous"]


def test_a_plate_off_its_width_is_flagged_though_a_pass_that_ran_away_is_still_open():
    assert outcome(bite(B, 0, direction="reverse", width_mm=2900), bite(A, 5), *plate(A, 7, width_mm=2460)) == [A, A]


def test_a_piece_that_waited_on_the_other_side_may_follow_through_the_open_stand():
    def story(missed):
        camera = Camera()
        own, following = camera.watch(B, 102, 3), camera.watch(A, 108, 3)
        return outcome(bite(A, 0, direction="reverse"), bite(B, 100), *own[missed:], *following, bite(A, 130, 7, False))

    assert story(missed=0) == [B, B, "ambiguous", "ambiguous"]
    assert story(missed=2) == ["ambiguous"] * 2


FATE = st.fixed_dictionaries(
    {
        "swings": st.integers(0, 12),
        "swing_mm": st.sampled_from([-900, 0, 300]),  # a tail that turns round in the view may seem to go either way
        "missed": st.sets(st.integers(0, 5)),  # of its ends: after roughing, on its return, and when finished
        "late_s": st.sampled_from([0, 0, 3, 200]),
    }
)


def batch_on_one_stand(fates, has_faults):
    """Each piece is roughed in five passes and parked past the camera. Then all come back, and are finished in turn."""
    camera, arrivals, wanted, time_s, heard_s = Camera(), [], {}, 0.0, 0.0

    def cross(piece, first, **options):
        nonlocal time_s
        ends = camera.watch(piece, time_s + 2, 4, **options)
        seen_ends = [end for at, end in enumerate(ends, first) if not (has_faults and at in fates[piece - 1]["missed"])]
        arrivals.extend((end.seen_s + 2, end) for end in seen_ends)
        time_s += 9
        return ends

    def roll(piece, stand, stretch):
        nonlocal heard_s
        for number in range(1, 6):
            heard_s = max(heard_s, time_s + has_faults * fates[piece - 1]["late_s"])
            direction = "forward" if number % 2 else "reverse"
            arrivals.append((heard_s, bite(piece, time_s, number, number == 5, direction=direction, stand=stand)))
            if number < 5:  # it runs out past the camera, and comes back for the next pass
                for forward in (True, False)[: 2 * (number % 2)]:
                    cross(piece, 10, forward=forward, stretch=stretch * (0.5 + number / 10) * np.pi / 3)
            advance(1)
        wanted.update({end.id: (piece, stand) for end in cross(piece, 4 * (stand == "finishing"), stretch=stretch)})

    def advance(seconds):
        nonlocal time_s
        time_s += seconds

    for piece, fate in enumerate(fates, 1):
        roll(piece, "roughing", 1)
        for swing in range(fate["swings"]):  # the later ones fall among the next piece's passes
            for after_s, travel_mm in ((0.1, fate["swing_mm"]), (0.2, -fate["swing_mm"])):
                end = seen(piece, "tail", time_s + 9 * swing + after_s, travel_mm)
                arrivals.append((end.seen_s + 2, end))
        advance(15)
    advance(120)
    for piece in range(len(fates), 0, -1):
        cross(piece, 2, forward=False)
    for piece in range(1, len(fates) + 1):
        roll(piece, "finishing", 7.3)
        advance(15)
    return [event for _, event in sorted(arrivals, key=lambda arrival: arrival[0])], wanted


@settings(max_examples=8)
@given(st.lists(FATE, min_size=2, max_size=4), st.booleans())
def test_a_batch_that_waits_and_swings_on_one_stand_gives_no_end_to_a_wrong_piece(fates, has_faults):
    events, wanted = batch_on_one_stand(fates, has_faults)
    tracker, verdicts = Tracker(TrackingConfig()), {}
    for event in events:
        verdicts |= tracker.update([event])
        owners = {key: (each.piece, each.stand) for key, each in verdicts.items() if each.code == "attributed"}
        assert all(owner[0] == round(verdicts[key].shape.area_mm2) for key, owner in owners.items())
    assert has_faults or owners == wanted


def test_a_camera_that_misses_piece_after_piece_is_noticed_and_forgiven():
    tracker = Tracker(TrackingConfig())
    outcome(*(bite(piece, 100 * piece) for piece in range(1, 8)), tracker=tracker)
    assert tracker.missed_in_a_row["roughing"] == 6
    outcome(*plate(7, 702), tracker=tracker)
    assert tracker.missed_in_a_row["roughing"] == 0


@pytest.mark.parametrize(("x_sign", "count"), [(1, 0), (-1, 3)], ids=["x downstream", "x upstream"])
def test_last_passes_that_keep_running_the_wrong_way_are_counted_but_return_passes_are_not(x_sign, count):
    tracker = Tracker(TrackingConfig())
    for piece, number in itertools.product(range(1, 4), range(1, 10)):
        time_s, way = 200 * piece + 15 * number, 1 if number % 2 else -1
        ends = ("head", "tail")[:: way * x_sign]
        sightings = (seen(piece, end, time_s + 2 + at, 2000 * way * x_sign, hidden=True) for at, end in enumerate(ends))
        direction = "forward" if way > 0 else "reverse"
        tracker.update([bite(piece, time_s, number, number == 9, direction=direction), *sightings])
    assert tracker.backwards_in_a_row["roughing"] == count


def test_with_x_upstream_a_piece_that_swings_back_is_not_taken_tail_first():
    leaving = [seen(A, "tail", 2, -2000), seen(A, "head", 7, -2000)]
    assert outcome(bite(A, 0), *leaving, *plate(A, 12)) == ["wrong_direction"] * 2 + ["ambiguous"] * 2


def test_pieces_that_level_2_does_not_report_are_counted_but_a_swinging_one_is_not():
    tracker = Tracker(TrackingConfig())
    outcome(*(seen(A, "tail", 10 * swing, 900 * (-1) ** swing) for swing in range(20)), tracker=tracker)
    assert tracker.unreported_in_a_row == 0
    outcome(*(end for piece in range(3, 15) for end in plate(piece, 100 * piece)), tracker=tracker)
    assert tracker.unreported_in_a_row == 12
    outcome(bite(B, 2000), *plate(B, 2002), tracker=tracker)
    assert tracker.unreported_in_a_row == 0


def test_forgetting_old_events_changes_no_verdict():
    pieces = range(1, 2 * KEPT_ENDS)
    events = [event for piece in pieces for event in (bite(piece, 20 * piece), *plate(piece, 20 * piece + 2))]
    assert outcome(*events) == np.repeat(pieces, 2).tolist()


PIECE = st.fixed_dictionaries(
    {
        "pause_s": st.floats(0, 80),
        "travel_s": st.floats(0.1, 9),  # from the stand to the camera, within clearing_s
        "missed": st.sets(st.sampled_from(["head", "tail"])),
        "hidden": st.booleans(),
        "late_s": st.sampled_from([0, 0, 3, 200]),
        "swings_back": st.booleans(),
    }
)


@given(st.lists(PIECE, min_size=2, max_size=8))
def test_pieces_of_one_width_are_never_mixed_up(pieces):
    arrivals, truth, time_s = [], {}, 0.0
    for piece, fate in enumerate(pieces, 1):
        arrivals.append((time_s + fate["late_s"], bite(piece, time_s)))
        ends = plate(piece, time_s + fate["travel_s"], hidden=fate["hidden"])
        if fate["swings_back"] and fate["pause_s"] > 20:
            ends += [seen(piece, "tail", time_s + 16, -900), seen(piece, "tail", time_s + 18)]
        truth |= {end.id: piece for end in ends}
        arrivals += [(end.seen_s + 1, end) for end in ends if end.end not in fate["missed"]]
        time_s += 5.1 + fate["pause_s"]
    tracker, verdicts = Tracker(TrackingConfig()), {}
    for _, event in sorted(arrivals, key=lambda arrival: arrival[0]):
        verdicts |= tracker.update([event])
    assert all(verdict.piece == truth[key] for key, verdict in verdicts.items() if verdict.code == "attributed")


@given(st.lists(PIECE, min_size=2, max_size=8), st.floats(0.1, 9))
def test_late_messages_never_give_an_end_to_the_wrong_piece_even_for_a_moment(pieces, travel_s):
    config, arrivals, truth, time_s, heard_s = TrackingConfig(), [], {}, 0.0, 0.0
    for piece, fate in enumerate(pieces, 1):
        heard_s = max(heard_s, time_s + fate["late_s"])
        ends = plate(piece, time_s + travel_s, hidden=fate["hidden"])
        truth |= {end.id: piece for end in ends}
        arrivals.append((heard_s, bite(piece, time_s)))
        arrivals += [(end.seen_s + 1, end) for end in ends if end.end not in fate["missed"]]
        time_s += config.least_gap_s + 0.1 + fate["pause_s"] / 4
    tracker = Tracker(config)
    for _, event in sorted(arrivals, key=lambda arrival: arrival[0]):
        verdicts = tracker.update([event])
        assert all(verdict.piece == truth[key] for key, verdict in verdicts.items() if verdict.code == "attributed")
