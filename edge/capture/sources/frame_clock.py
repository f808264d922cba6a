"""When each frame was taken. A camera's own timestamps may be ticks or 0, and a frame may wait before it is fetched."""

from collections import deque

REMEMBERED_FRAMES = 40
CATCHING_UP = 1.01  # so that the times keep close to those of the frames that were fetched at once


class FrameClock:
    """Dates frames by the camera's even pace. A plate's speed would seem to jump if they were dated on arrival."""

    def __init__(self) -> None:
        self._earlier: deque[tuple[int, float]] = deque(maxlen=REMEMBERED_FRAMES)  # each one's count and time

    def time_s(self, now_s: float, missed: int, waiting: int) -> float:
        """For a frame that is fetched now. `missed` frames were lost just before it, and `waiting` ones follow it."""
        count, time_s = 0, now_s
        if self._earlier:
            (first, first_s), (last, last_s) = self._earlier[0], self._earlier[-1]
            count = last + 1 + missed
            period_s = (last_s - first_s) / (last - first) if last > first else now_s - last_s
            by_pace_s = last_s + CATCHING_UP * period_s * (1 + missed)
            time_s = min(max(by_pace_s, now_s - period_s * (1 + waiting)), now_s)
        self._earlier.append((count, time_s))
        return time_s
