"""The best path through the edge candidates: the most score, less the cost of its bends and breaks.

Scale, water and patches of light have edges too, but those meet the silhouette at a junction, through which the
silhouette runs on. So the smooth path wins, and one that must bend wins only by steps that nothing but steel can make.
"""

import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.candidates import Candidates
from platevision.edge.gauge.parameters import PARAMETERS as P

LOOK_BACK = 12  # of so many candidates before it, each keeps links to the best two


def best_path(candidates: Candidates, scores: Array) -> Array:
    """The chosen candidates' indices, at most one for each profile, by dynamic programming."""
    earlier, costs = _links(candidates)
    # A break costs more where it leaves an edge that runs on, or joins one half way.
    is_smooth = costs[0] < P.smooth_link_cost
    joining, leaving = np.where(is_smooth, P.junction_cost, 0.0), np.full(len(is_smooth), P.break_cost)
    leaving[earlier[0, is_smooth]] = P.break_cost + P.junction_cost

    totals: list[float] = [0.0] * len(is_smooth)
    previous = [-1] * len(is_smooth)
    best, best_total, best_offset = -1, -P.break_cost, 0.0  # the best place to break off so far, and what that leaves
    settled, settled_total, settled_offset, at_profile = (
        best,
        best_total,
        best_offset,
        -1,
    )  # the same, before this profile
    columns = (
        candidates.profile,
        scores,
        joining,
        leaving,
        P.jump_cost * candidates.offset_cells,
        *earlier,
        *costs,
    )
    for own, row in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        profile, score, join_cost, leave_cost, offset, first, second, first_cost, second_cost = row
        if profile != at_profile:
            settled, settled_total, settled_offset, at_profile = best, best_total, best_offset, profile
        source, total = settled, settled_total - join_cost - abs(offset - settled_offset)
        if totals[first] - first_cost > total:
            source, total = first, totals[first] - first_cost
        if totals[second] - second_cost > total:
            source, total = second, totals[second] - second_cost
        totals[own], previous[own] = total + score, source
        if total + score - leave_cost > best_total:
            best, best_total, best_offset = own, total + score - leave_cost, offset
    path = []
    while best >= 0:
        path.append(best)
        best = previous[best]
    return np.array(path[::-1], int)


def _links(candidates: Candidates) -> tuple[Array, Array]:
    """For each candidate, the two earlier ones that it best follows on from, and what that costs: both (2, n)."""
    own = np.arange(len(candidates.profile))
    earlier = np.maximum(own - np.arange(1, LOOK_BACK + 1)[:, None], 0)
    # On a smooth arc, the chord is square to the mean of the two normals. That mean shortens as they turn apart.
    normals = 0.5 * (candidates.normals + candidates.normals[earlier])
    chords = (candidates.points[earlier] - candidates.points) * normals.conj()
    costs = (chords.real / (P.sideways_px + P.sideways_share * np.abs(chords.imag))) ** 2
    turns_outwards = (candidates.normals * normals.conj()).imag > 0  # as where light joins the edge
    costs += np.where(turns_outwards, 4 * P.outward_turn_cost, 4 * P.turn_cost) * (1 - np.abs(normals) ** 2)
    profiles_apart = candidates.profile - candidates.profile[earlier]
    costs[(profiles_apart == 0) | (chords.imag < -P.sideways_px)] = np.inf
    kept = (costs + profiles_apart).argsort(axis=0)[:2]
    return earlier[kept, own], costs[kept, own]
