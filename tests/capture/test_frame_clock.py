import numpy as np
import pytest

from platevision.edge.capture.sources.frame_clock import FrameClock


def dated(taken_s, busy_s, lost=()):
    """The times that frames get from a process which spends so long on each."""
    clock, free_s, times_s, last = FrameClock(), 0.0, [], -1
    for number in (each for each in range(len(taken_s)) if each not in lost):
        now_s = max(free_s, taken_s[number])
        times_s.append(clock.time_s(now_s, number - last - 1, np.count_nonzero(taken_s <= now_s) - number - 1))
        free_s, last = now_s + busy_s[number], number
    return np.array(times_s)


def test_frames_that_waited_keep_the_pace_at_which_they_were_taken():
    taken_s, busy_s = 0.05 * np.arange(300), np.random.default_rng(1).uniform(0.005, 0.03, 300)
    busy_s[50::37] = 0.3
    times_s = dated(taken_s, busy_s, lost={100, 101, 102})
    assert times_s == pytest.approx(np.delete(taken_s, [100, 101, 102]), abs=0.01)


@pytest.mark.parametrize("period_s", [0.01, 0.2])
def test_the_times_follow_a_change_of_the_frame_rate(period_s):
    taken_s = np.cumsum([0.05] * 50 + [period_s] * 100)
    times_s = dated(taken_s, np.full(150, 0.005))
    assert (np.diff(times_s) > 0).all() and (times_s <= taken_s).all()
    assert times_s == pytest.approx(taken_s, abs=max(period_s, 0.05) * 1.1)
