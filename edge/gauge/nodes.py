"""Interpolates the silhouette of a prism at the nodes across one end.

Carried down to the table, a silhouette is too large wherever it was a top edge; carried to the top face, wherever it
was a foot. So the plate is what lies inside both.
"""

from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.parameters import PARAMETERS as P

_EITHER_SIDE = np.array([[-1], [0], [1]])


class Points(NamedTuple):
    """The n points of a silhouette that were found, in the plate's axes, in order from -y round the end to +y."""

    along_mm: Array  # (2, n): carried to the top face, and to the table
    across_mm: Array  # likewise
    errors_mm: Array
    shared_errors_mm: Array
    numbers: Array  # in the silhouette


class Nodes(NamedTuple):
    """The end's edge at each node."""

    reach_mm: Array
    errors_mm: Array  # infinite where points are missing
    slopes: Array
    nearest: Array  # the number of the nearest point in the silhouette
    foot_ahead_mm: Array  # of the top edge


def at_nodes(nodes_mm: Array, points: Points) -> Nodes | None:
    """None if the points do not cross the plate's axis."""
    along_mm, across_mm, errors_mm, _, numbers = points
    (crossings,) = ((across_mm[0, :-1] <= 0) & (across_mm[0, 1:] > 0)).nonzero()
    if not len(crossings):
        return None
    # A lane ends where the edge first reaches it, going either way from the tip.
    tip = crossings[along_mm[0, crossings].argmax()]
    right_mm = np.minimum.accumulate(across_mm[:, tip::-1], axis=1)[:, ::-1]
    across_mm = np.concatenate([right_mm, np.maximum.accumulate(across_mm[:, tip:], axis=1)[:, 1:]], axis=1)

    count, edges = len(numbers), list(zip(across_mm, along_mm, strict=True))
    top_mm, foot_mm = (np.interp(nodes_mm, *edge) for edge in edges)
    is_foot, reach_mm = foot_mm < top_mm, np.minimum(top_mm, foot_mm)
    link = np.where(is_foot, *(across_mm[face, 1:-1].searchsorted(nodes_mm) for face in (1, 0)))
    along_mm, across_mm, at = along_mm.ravel(), across_mm.ravel(), np.where(is_foot, link + count, link)
    slopes = (along_mm[1:] - along_mm[:-1]) / (np.abs(across_mm[1:] - across_mm[:-1]) + 1e-6)
    before, slope, after = slopes.take(at + _EITHER_SIDE, mode="clip")
    past_mm, short_mm = nodes_mm - across_mm[at], across_mm[at + 1] - nodes_mm
    # Between two points the edge bows out a little towards where the chords beside them lead; at a corner, fully.
    from_before_mm, from_after_mm = (before - slope) * past_mm, (slope - after) * short_mm
    is_before = np.abs(from_before_mm) < np.abs(from_after_mm)
    lead_mm = np.where(from_before_mm * from_after_mm > 0, np.where(is_before, from_before_mm, from_after_mm), 0)
    is_corner = np.arctan(before) - np.arctan(after) > P.least_lane_corner_rad
    reach_mm += np.where(is_corner, lead_mm, lead_mm / 4)
    slope = np.abs(np.where(is_corner, np.where(is_before, before, after), slope))
    # Errors lie square to the edge, and lanes do not.
    errors_mm = np.maximum(errors_mm[1:], errors_mm[:-1])[link]
    errors_mm = np.sqrt(errors_mm**2 * (1 + slope**2) + (lead_mm / 5) ** 2)
    if slope.max() >= P.steepest_end:  # where a side runs right along a lane, nothing can say where that ends
        before_mm, after_mm = np.minimum(*(np.interp(nodes_mm + _EITHER_SIDE[::2] / 2, *edge) for edge in edges))
        errors_mm += np.maximum(np.abs(after_mm - before_mm) - P.steepest_neck, 0)
    apart = (numbers[1:] - numbers[:-1])[link]
    most_apart = np.where(slope < P.steepest_end, 2, 5)  # a side has no detail
    errors_mm[(np.abs(apart) > most_apart) | (np.minimum(past_mm, short_mm) < 0)] = np.inf
    share = (past_mm / (past_mm + short_mm + 1e-6)).clip(0, 1)
    return Nodes(reach_mm, errors_mm, slope, (numbers[link] + share * apart + 0.5).astype(int), foot_mm - top_mm)
