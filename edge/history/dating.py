"""Times of day that sort into rolling order, even where the computer's clock was stepped."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from platevision.core.records.setups import Moment


def rising_times_s(moments: Sequence[Moment]) -> list[float]:
    """Seconds since 1970 for `moments`, which are in the order of the steady clock.

    The last keeps its time of day, and so do as many others as can. The rest are dated from those by the steady clock.
    """
    if not moments:
        return []
    steady_s, wall_s = np.array(moments).T
    kept = _longest_rise(wall_s.tolist())
    return list((steady_s + np.interp(steady_s, steady_s[kept], (wall_s - steady_s)[kept])).round(3).tolist())


def _longest_rise(values: list[float]) -> list[int]:
    """The positions of the longest increasing subsequence that ends with the last value, by patience sorting."""
    pile_tops: list[int] = []
    previous: list[int | None] = []
    for position, value in enumerate(values):
        pile = bisect_left(pile_tops, value, key=values.__getitem__)
        previous.append(pile_tops[pile - 1] if pile else None)
        pile_tops[pile : pile + 1] = [position]
    rise = [len(values) - 1]
    while (earlier := previous[rise[-1]]) is not None:
        rise.append(earlier)
    return rise[::-1]
