"""Putting rows in time order, when some of their times are equal or missing."""

from collections.abc import Sequence

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.files.text import natural_sort_key

MIN_SORTED_SHARE = 0.9  # of the steps from one row to the next, for a table to count as running one way


def direction(times_s: Array) -> int:
    """Which way the times (rows,) run: +1 if nearly always up, -1 if down, and else 0. Ties and NaN do not count."""
    return direction_of_steps(np.diff(times_s[~np.isnan(times_s)]))


def direction_of_steps(steps: Array) -> int:
    """+1 if nearly all steps other than 0 are positive, -1 if nearly all are negative, and else 0."""
    rising, falling = (steps > 0).sum(), (steps < 0).sum()
    return int(np.sign(rising - falling)) if max(rising, falling) >= MIN_SORTED_SHARE * (rising + falling) else 0


def counts_up(ids: Sequence[str]) -> bool:
    """Whether there are several ids, and each is greater than the one before it."""
    return len(ids) > 1 and bool((_id_steps(ids) > 0).all())


def oldest_first(times_s: Array, names: Sequence[str], ids: Sequence[str] = ()) -> Array:
    """The rows' numbers in time order, for `times_s` of shape (rows,) with NaN for gaps.

    Rows of equal time follow the direction in which the table runs, and a row with no time stays beside its
    neighbour. `names` open an error message about a row. `ids`, where they count along, settle that direction.
    """
    rows = np.arange(len(times_s))
    timed = rows[~np.isnan(times_s)]
    if not len(timed):
        return rows
    steps = np.sign(np.diff(times_s[timed]))
    if len(timed) < len(rows) and steps.any() and not direction(times_s):
        raise InputError(
            f"{names[int(np.isnan(times_s).argmax())]}: has no time, and the other rows are not in time order, "
            "so its place is unknown; give it a time or delete it"
        )
    by_ids = _direction_of_ties(steps, [ids[row] for row in timed]) if ids else 0
    if (by_ids or steps.sum()) < 0:
        rows = rows[::-1]
    times_s = times_s[rows]
    has_time = ~np.isnan(times_s)
    neighbour = np.maximum.accumulate(np.where(has_time, np.arange(len(rows)), has_time.argmax()))
    return np.asarray(rows[np.argsort(times_s[neighbour], kind="stable")])


def _id_steps(ids: Sequence[str]) -> Array:
    """The sign of the step from each id to the next, (ids - 1,)."""
    _, ranks = np.unique([natural_sort_key(each) for each in ids], return_inverse=True)
    return np.asarray(np.sign(np.diff(ranks)))


def _direction_of_ties(time_steps: Array, ids: list[str]) -> int:
    """+1 or -1 if the ids count with the time, and all count up or all count down among equal times; else 0.

    A spreadsheet that sorts by the date alone, newest first, leaves each day's rows oldest first.
    """
    tied = time_steps == 0
    if not tied.any():
        return 0
    id_steps = _id_steps(ids)
    ids_follow_time = (id_steps[~tied] == time_steps[~tied]).all() and np.ptp(id_steps[tied]) == 0
    return int(id_steps[tied][0]) if ids_follow_time else 0
