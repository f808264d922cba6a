"""What the model is told of the time that has passed, whatever the clocks did."""

import math
import time
from dataclasses import replace

import pytest

from platevision.edge.service import clock
from platevision.models.plan_view.controller import Controller
from tests.service import plant

HOUR_S, DAY_S = 3600, 86_400


@pytest.fixture
def ask(desk, piece, monkeypatch):
    """Announces a slab. Gives the ages in hours, as the controller sees them, of its pieces and its bundle."""
    recommend, told = Controller.recommend, []
    monkeypatch.setattr(Controller, "recommend", lambda *given: told.append(given[1]) or recommend(*given))

    def ask():
        desk.request(replace(piece, piece_id=f"asked {len(told)}"))
        memory, now_s = desk.adviser.controller.memory(), told[-1].time_s
        times_s = sorted(each.piece.time_s for each in memory.pieces.values())
        settled_s = memory.settled["broadsiding"].posterior.time_s
        return [round((now_s - each) / HOUR_S) for each in times_s], round((now_s - settled_s) / HOUR_S, 0)

    return ask


def test_old_pieces_stay_and_are_given_their_age(desk, ask):
    for piece in plant.rolled_pieces(3):
        desk.roll(piece)
        desk.wait(2 * HOUR_S)
    assert ask() == ([6, 4, 2], 6)
    desk.wait(3 * DAY_S)
    assert ask() == ([78, 76, 74], 78)
    assert "the newest 74 h old" in desk.published[-1].reason


@pytest.mark.parametrize(("step_s", "age_h"), [(3 * DAY_S, 77), (-3 * DAY_S, 5)], ids=["paused machine", "set back"])
def test_the_clock_that_says_longer_is_believed(desk, piece, ask, step_s, age_h):
    desk.roll(piece)
    desk.wait(5 * HOUR_S)
    desk.step_clock(step_s)
    desk.restart()
    assert ask() == ([age_h], age_h)
    desk.roll(replace(piece, piece_id="after"))
    assert ask()[0] == [age_h, 0]


def test_a_history_that_ends_in_the_future_is_of_unknown_age(desk, ask):
    desk.step_clock(-DAY_S)
    assert ask()[1] == math.inf
    assert "of unknown age" in desk.published[-1].reason


@pytest.mark.parametrize(
    ("boot", "step_s", "gap_h"),
    [("same", 3 * DAY_S, 0), ("new", 3 * DAY_S, 72), ("new", 180, 8), ("new", -50 * 365 * DAY_S, 8)],
    ids=["restart", "three days off", "the clock stopped too", "the clock was lost"],
)
def test_the_steady_clock_over_a_reboot(desk, piece, tmp_path, monkeypatch, boot, step_s, gap_h):
    monkeypatch.setattr(clock, "BOOT_ID", tmp_path / "boot_id")
    clock.BOOT_ID.write_text("same")
    desk.now = clock.SteadyClock(desk.history).now()
    desk.wait(-0.1)
    desk.request(piece)
    clock.BOOT_ID.write_text(boot)
    monkeypatch.setattr(time, "time", lambda: desk.now.wall_s + step_s)
    assert round((clock.SteadyClock(desk.history).now().steady_s - desk.now.steady_s) / HOUR_S) == gap_h


def test_the_steady_clock_counts_a_suspend(desk, monkeypatch):
    steady, read = clock.SteadyClock(desk.history), time.clock_gettime
    before_s = steady.now().steady_s
    monkeypatch.setattr(time, "clock_gettime", lambda which: read(which) + DAY_S * (which == time.CLOCK_BOOTTIME))
    assert round((steady.now().steady_s - before_s) / HOUR_S) == 24
    assert round((steady.at(time.monotonic()).steady_s - before_s) / HOUR_S) == 24
