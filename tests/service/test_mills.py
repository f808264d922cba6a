"""Mills of other layouts and habits, each through the real service, its sockets and its cameras."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from platevision.core.errors import InputError
from platevision.core.messages import Acknowledge, PieceLeft, Prediction, WidthDeviation
from platevision.core.pieces import Slab
from platevision.core.profiles import ThicknessProfile
from platevision.edge.history.reading import learnable_pieces
from platevision.edge.service.config import ServiceConfig
from platevision.simulator.level2 import slab_order, slab_request
from tests.service import plant
from tests.service.mill_in_time import plate_of, running

BOTH = {"stands": ["roughing", "finishing"]}
NO_PROFILE = ThicknessProfile(0, 0, 0, 0)


@pytest.fixture(scope="module")
def pieces():
    return plant.rolled_pieces(3)


async def announce(mill, piece):
    setup = await mill.send(slab_request(piece.piece_id, piece.slab, piece.broadsiding))
    await mill.send(plant.applied(piece))
    return setup


def test_a_batch_is_roughed_held_and_finished_on_one_stand_with_one_camera(tmp_path, pieces):
    roughed = [plate_of(piece, "roughing") for piece in pieces]

    async def story():
        async with running(tmp_path, {"stand": BOTH}) as mill:
            for at, piece in enumerate(pieces):
                await announce(mill, piece)
                await mill.send(plant.last_pass(piece, "roughing"))
                for speed_mm_s in (-1500, 1500) if at else ():  # the one before swings in, ahead of this one's head
                    await mill.show_end(roughed[at - 1], "tail", speed_mm_s)
                    await mill.show_body(roughed[at - 1], 1) if speed_mm_s < 0 else await mill.watch_empty_table(1)
                await mill.run_past(roughed[at])
                await mill.measured(piece, "roughing")
                mill.time_s += 20
            for plate in reversed(roughed):
                await mill.run_past(plate, -4000)
            for piece in pieces:
                await mill.send(plant.last_pass(piece, "finishing", number=1))
                await mill.run_past(plate_of(piece, "finishing"), 6000)
                await mill.measured(piece, "finishing")
                await mill.send(PieceLeft(piece_id=piece.piece_id))
                mill.time_s += 20
            assert mill.pieces_learned == 3 and not mill.alarms

    asyncio.run(story())
    assert [piece.piece_id for piece in learnable_pieces(tmp_path / "data")] == ["P0", "P1", "P2"]


def test_a_camera_on_each_side_takes_the_last_pass_that_runs_towards_it(tmp_path, pieces):
    piece = pieces[0]

    async def story():
        async with running(tmp_path, {"exit": BOTH, "entry": BOTH | {"side": "entry"}}) as mill:
            await announce(mill, piece)
            await mill.send(plant.last_pass(piece, "roughing", direction="reverse"))
            await mill.run_past(plate_of(piece, "roughing"), -4000, "entry")
            await mill.measured(piece, "roughing")
            await mill.run_past(plate_of(piece, "roughing"), 4000, "entry")  # back from its hold
            await mill.send(plant.last_pass(piece, "finishing", number=1))
            await mill.run_past(plate_of(piece, "finishing"), 6000, "exit")
            await mill.measured(piece, "finishing")
            return mill.service.snapshot().pieces[0]

    record = asyncio.run(story())
    assert [(end.camera, end.end) for end in record.ends] == [
        ("entry", "tail"),
        ("entry", "head"),
        ("exit", "head"),
        ("exit", "tail"),
    ]
    assert record.as_piece().intermediate and record.as_piece().finished


def test_a_finishing_camera_alone_on_a_long_table(tmp_path, pieces):
    """Ends are awaited a second after they have left the view, in the mill's time, with no further message."""
    long = replace(pieces[0], slab=Slab(260, 1900, 3500, 14, 1.3, 14.286))
    stopping, wide = pieces[1:]

    async def story():
        async with running(tmp_path, {"finishing": {}}) as mill:
            await announce(mill, long)
            await mill.send(plant.last_pass(long, "finishing"))
            await mill.watch_empty_table(55 / 2.5)
            await mill.run_past(plate_of(long, "finishing"), 2500)
            await mill.measured(long, "finishing")

            assert mill.pieces_learned == 1
            await announce(mill, stopping)
            await mill.send(plant.last_pass(stopping, "finishing"))
            await mill.show_end(plate := plate_of(stopping, "finishing"), "head", 2500)
            await mill.show_body(plate, 65)
            await mill.show_end(plate, "tail", 2500)
            await mill.watch_empty_table(1)
            await mill.measured(stopping, "finishing")

            # The camera has not watched the table since this bite, so only `left` can say whose the ends are.
            await announce(mill, wide)
            await mill.send(event := plant.last_pass(wide, "finishing"))
            mill.time_s += 30
            await mill.run_past(plate_of(wide, "finishing", off_width_mm=50), 6000)
            await mill.send(PieceLeft(piece_id=wide.piece_id))
            for end in ("head", "tail"):
                flag = await mill.level2.take(WidthDeviation, piece_id=wide.piece_id, end=end, valid=True)
                assert (flag.width_mm - event.width_mm, flag.expected_width_mm) == pytest.approx((50, 2470), abs=3)
            await mill.measured(wide, "finishing")
            await mill.wait_until(lambda: "off_width" in mill.alarms)
            assert f"piece {wide.piece_id} is off its width" in mill.alarms["off_width"].problem
            assert mill.pieces_learned == 2

    assert long.slab.plate_length_mm > 50_000
    asyncio.run(story())


def test_a_restart_takes_back_no_end_for_want_of_what_it_has_forgotten(tmp_path, pieces):
    piece, slab = pieces[0], replace(pieces[1], piece_id="next")

    async def story():
        async with running(tmp_path, {"stand": BOTH}, behind_s=100) as mill:
            await announce(mill, piece)
            await mill.send(plant.last_pass(piece, "finishing"))
            first_pass = plant.last_pass(slab, "roughing", number=1, last=False, width_mm=1900.0)
            await mill.send(first_pass.model_copy(update={"thickness_mm": 200.0}))  # only its width tells them apart
            await mill.run_past(plate_of(piece, "finishing"), 6000)
            await mill.measured(piece, "finishing")
        async with running(tmp_path, {"stand": BOTH}) as mill:
            await mill.service.stations["stand"].decide()
            assert mill.pieces_learned == 1

    asyncio.run(story())


def test_a_restart_does_not_take_a_piece_for_an_earlier_one_of_the_same_shape(tmp_path, pieces, monkeypatch):
    first, held = pieces[:2]

    async def story():
        async with running(tmp_path, {"stand": BOTH}, behind_s=200) as mill:
            for piece in (first, replace(first, piece_id="twin")):
                await announce(mill, piece)
                await mill.send(plant.last_pass(piece, "finishing"))
                await mill.run_past(plate_of(piece, "finishing"), 6000)
                await mill.measured(piece, "finishing")
                if piece is first:  # once its edges are forgotten, what comes back here could be the first piece
                    await mill.send(plant.last_pass(held, "roughing", last=False, width_mm=1900.0))
                    await mill.run_past(plate_of(held, "roughing"), -4000)
        async with running(tmp_path, {"stand": BOTH}) as mill:
            await mill.service.stations["stand"].decide()
            assert mill.pieces_learned == 2
        # Now the restored ends begin between the first piece's head and its tail.
        monkeypatch.setattr("platevision.edge.service.station.KEPT_ENDS", 5)
        async with running(tmp_path, {"stand": BOTH}) as mill:
            await mill.service.stations["stand"].decide()
            ends = {each.piece_id: len(each.final_ends("finishing")) for each in mill.service.snapshot().pieces}
            assert ends == {first.piece_id: 2, held.piece_id: 0, "twin": 2}

    asyncio.run(story())


def test_routes_orders_and_a_rejected_slab(tmp_path, pieces):
    piece = pieces[0]
    straight = replace(
        piece, slab=Slab(230, 2470, 2200, piece.slab.target_thickness_mm, 1.0, 230 / piece.slab.target_thickness_mm)
    )
    plate = plate_of(piece, "roughing")

    async def rough(mill, rolled, **pass_fields):
        await mill.send(plant.last_pass(rolled, "roughing", **pass_fields))
        await mill.run_past(plate)
        ends = await mill.measured(rolled, "roughing")
        await mill.send(PieceLeft(piece_id=rolled.piece_id))
        mill.time_s += 20
        return ends

    async def story():
        async with running(tmp_path, {"roughing": {}}) as mill:
            await announce(mill, piece)
            usual_head, _ = await rough(mill, piece)
            for number in range(12):  # more than would raise no_feedback
                rolled = replace(straight, piece_id=f"S{number}")
                setup = await mill.send(slab_request(rolled.piece_id, rolled.slab, NO_PROFILE))
                assert (setup.code, setup.settings, "rolled straight" in setup.reason) == ("declined", NO_PROFILE, True)
                await (rough(mill, rolled) if number == 0 else mill.send(PieceLeft(piece_id=rolled.piece_id)))
            crossed = replace(piece, piece_id="C", stated_route="cross")
            assert "cross-rolled" in (await mill.send(slab_order(crossed))).reason
            await mill.send(plant.applied(crossed))
            await rough(mill, crossed, turned_deg=90)
            assert not mill.level2.take_if_here(Prediction)

            trimmed = replace(piece, piece_id="T", trim_mm=120.0, grade="X70", temperature_c=1210.0)
            setup = await mill.send(slab_order(trimmed, ordered_width_mm=2200.0, ordered_length_mm=12_000.0))
            assert mill.pieces_learned == 1 and setup.code != "no_feedback"
            await mill.send(plant.applied(trimmed))
            head, _ = await rough(mill, trimmed)
            lanes = np.linspace(-1, 1, 101)
            inner_mm = np.interp(lanes * (2470 - 240) / (2470 - 50), lanes, usual_head.contour_mm)
            assert head.contour_mm == pytest.approx(inner_mm - inner_mm.min(), abs=1.5)
            learned = mill.service.snapshot().pieces[-1].as_piece()
            assert (learned.grade, learned.temperature_c, learned.trim_mm) == ("X70", 1210, 120)

            first = await mill.send(slab_request("R", piece.slab, piece.broadsiding))
            if first.valid:
                await mill.send(Acknowledge(piece_id="R", sequence=first.sequence))
            await mill.send(PieceLeft(piece_id="R", rejected=True))
            again = await mill.send(slab_request("R", pieces[1].slab, pieces[1].broadsiding))
            assert again.fresh and again.sequence > first.sequence and again.code in ("recommended", "declined")

    asyncio.run(story())


@pytest.mark.parametrize(
    ("cameras", "complaint"),
    [
        (
            {"roughing": {"feed": "a"}, "finishing": {"feed": "a"}},
            r"list it once, with `stands: \[roughing, finishing\]`",
        ),
        ({"north": {"feed": "a"}}, "north needs `stands`"),
        ({"north": {"feed": "a", **BOTH}, "finishing": {"feed": "b"}}, "both watch the exit side of finishing"),
        ({"../up": {"feed": "a", **BOTH}}, "should match pattern"),
        ({"finishing": {"feed": "a", "least_travel_s": 70}}, "least_travel_s must be under tracking.window_s"),
        ({}, "at least 1"),
    ],
)
def test_cameras_that_cannot_be_placed_are_refused_with_the_remedy(tmp_path, cameras, complaint):
    cameras = {name: {"calibration": "camera.yaml"} | keys for name, keys in cameras.items()}
    with pytest.raises(InputError, match=complaint):
        ServiceConfig.load(plant.write_config(tmp_path, cameras=cameras))
