"""Lengths in another unit, and passes that cannot have happened when they say."""

from dataclasses import replace

import numpy as np
import pytest

from platevision.core.messages import Accepted
from platevision.core.pieces import Piece, Slab
from platevision.core.profiles import ThicknessProfile
from platevision.core.records.ends import EndShape
from platevision.core.records.setups import Advice
from platevision.edge.control.plausibility import scale_fault
from platevision.edge.tracking.tracker import Tracker
from platevision.edge.tracking.windows import SeenEnd, TrackingConfig
from platevision.simulator.level2 import slab_request
from tests.service import plant

PIECE = Piece("A", Slab(230, 1900, 2800, 20, 1.3, 8.846), {"broadsiding": ThicknessProfile(100, 420, 3.8, 0.4)}, 60)
MESSAGES = {
    "slab": slab_request("A", PIECE.slab, PIECE.broadsiding),
    "applied": plant.applied(PIECE),
    "roughing": plant.last_pass(PIECE, "roughing"),
    "finishing": plant.last_pass(PIECE, "finishing"),
}
SIZES = ("thickness_mm", "width_mm", "length_mm", "target_thickness_mm", "width_ratio", "length_ratio")
SETTINGS = ("plateau_mm", "ramp_mm", "height_mm", "addition_mm")
FIELDS = {"slab": SIZES, "applied": SETTINGS, "roughing": SIZES[:2], "finishing": SIZES[:2]}


def reported(record):
    return record and (record.slab, record.broadsiding.own, record.broadsiding.applied, record.passes, record.conflict)


def seen_ends(number, bite_s):
    shape = EndShape(60, 2470, [20.0 * number * (lane % 2) for lane in range(101)], 1, 1, 0.2, 0, (0, 0), ())
    ends = enumerate(("head", "tail"))
    return [SeenEnd(2 * number + order, end, bite_s + 1 + order, 900, lambda *_: shape) for order, end in ends]


def owners_of_ends(desk):
    verdicts = Tracker(TrackingConfig(clearing_s=0)).update(desk.tracked)
    return [each.piece for each in verdicts.values() if each.code == "attributed"]


@pytest.mark.parametrize("factor", [0.001, 0.1, 10, 1000])
def test_a_slipped_decimal_point_is_refused_in_every_field(desk, factor):
    for kind, message in MESSAGES.items():
        before = desk.record(PIECE)
        for name in FIELDS[kind]:
            reply = desk.send(message.model_copy(update={name: factor * getattr(message, name)}))
            assert (reply.type, reply.code) == ("refused", "malformed"), (kind, name)
            assert reported(desk.record(PIECE)) == reported(before)
            assert reply.reason in desk.line.screening.problem(desk.now)
        assert desk.send(message).type != "refused"
    desk.wait(601)
    assert not desk.line.screening.problem(desk.now)


@pytest.mark.parametrize("factor", [0.001, 0.1, 10, 1000])
@pytest.mark.parametrize("name", SETTINGS[:3])
def test_own_settings_in_another_unit_get_no_advice(desk, name, factor):
    reply = desk.send(MESSAGES["slab"].model_copy(update={name: factor * getattr(PIECE.broadsiding, name)}))
    assert reply.code in ("malformed", "declined")


@pytest.mark.parametrize(("kind", "name"), [("applied", "ramp_mm"), ("roughing", "width_mm")])
def test_a_refused_report_ends_the_set_and_a_refused_correction_spoils_the_piece(desk, piece, kind, name):
    message = plant.applied(piece) if kind == "applied" else plant.last_pass(piece, kind)
    slipped = message.model_copy(update={name: getattr(message, name) / 10})
    assert desk.request(piece).valid
    assert desk.send(slipped).code == "malformed"
    assert not desk.request(piece).valid
    desk.roll(piece)
    assert desk.record(piece).as_piece()
    assert desk.send(slipped).code == "malformed"
    assert desk.record(piece).as_piece() is None


def test_rounded_advice_a_narrow_plate_and_a_slab_sent_again_are_possible(desk):
    advised = ThicknessProfile(100, 420, 3.8, 1.03)
    desk.request(PIECE)
    record = desk.record(PIECE).with_profile("broadsiding", own=replace(advised, addition_mm=0.1))
    record = record.with_profile("broadsiding", setup=replace(record.broadsiding.setup, advice=Advice(advised, "")))
    assert not scale_fault(record, plant.applied(PIECE.with_profile("broadsiding", replace(advised, addition_mm=1.0))))
    narrow = Piece("B", Slab(230, 1200, 2800, 20, 1.1, 10.45), {"broadsiding": ThicknessProfile(150, 550, 3.8, 0.4)})
    assert desk.request(narrow).code == "declined"
    desk.wait(320)
    desk.request(PIECE)
    assert isinstance(desk.send(plant.last_pass(PIECE, "roughing", age_s=10.0)), Accepted)


def test_a_queue_sent_after_an_outage_costs_only_the_piece_whose_slab_was_in_it(desk):
    pieces, start_s = [replace(PIECE, piece_id=f"P{number}") for number in range(4)], desk.now.steady_s
    for piece in pieces[:3]:
        desk.request(piece)
    desk.wait(400)
    for number, piece in enumerate(pieces):
        bite_s = start_s + 100 + 80 * number
        desk.tracked += seen_ends(number, bite_s)
        desk.request(piece)
        desk.send(plant.last_pass(piece, "roughing", age_s=desk.now.steady_s - bite_s))
    assert owners_of_ends(desk) == [1, 1, 2, 2, 3, 3]


def test_a_mill_that_tries_other_settings_is_believed(desk):
    for piece in plant.MILL.history(40, np.random.default_rng(2)):
        desk.roll(piece)
        assert desk.record(piece).as_piece().finished


def test_a_pass_must_follow_its_slab_and_its_earlier_passes(desk):
    desk.request(PIECE)
    assert isinstance(desk.send(plant.last_pass(PIECE, "roughing", number=1, last=False, age_s=30.0)), Accepted)
    desk.wait(40)
    assert isinstance(desk.send(plant.last_pass(PIECE, "roughing", age_s=25.0)), Accepted)  # merely late
    assert "10 s before its roughing pass 5" in desk.send(plant.last_pass(PIECE, "finishing", age_s=35.0)).reason
    assert isinstance(desk.send(plant.last_pass(PIECE, "roughing", age_s=999.0)), Accepted)  # a repeat
    assert isinstance(desk.send(plant.last_pass(PIECE, "finishing")), Accepted)


@pytest.mark.parametrize(
    ("age_s", "ahead_s", "owners"),
    [
        (0.0, [1, 1, 1, 1], [1, 2, 3, 4]),
        (32.0, [1, 1, 1, 1], []),
        (32.0, [1, 300, 300, 300], []),
        (32.0, [300, 300, 300, 1], []),
    ],
    ids=["punctual", "all before their slabs", "only the first", "only the last"],
)
def test_nothing_is_attributed_on_a_false_age(desk, age_s, ahead_s, owners):
    """A piece is bitten every 20 s, `ahead_s` after its slab was announced, and passes the camera at once."""
    pieces, events = [replace(PIECE, piece_id=f"P{number}") for number in range(4)], []
    for number, piece in enumerate(pieces):
        bite_s = 2000 + 20 * number
        events += [(bite_s - ahead_s[number], slab_request(piece.piece_id, piece.slab, piece.broadsiding))]
        events += [(bite_s, plant.last_pass(piece, "roughing", age_s=age_s))]
        desk.tracked += seen_ends(number, bite_s)
    for time_s, message in sorted(events, key=lambda event: event[0]):
        desk.wait(time_s - desk.now.steady_s)
        desk.send(message)
    assert owners_of_ends(desk) == sorted(2 * owners)
