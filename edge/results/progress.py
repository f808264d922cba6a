"""One pass's saving over time: as the hold-out measures it, and as the controller expected it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from platevision.core.profiles import ProfiledPass
from platevision.edge.history.summaries import HOT_STEEL_KG_MM3, PROFILE_COLUMNS
from platevision.edge.results.columns import Columns, Selection
from platevision.edge.results.saving import ENDS, SIDES, Interval, Loss, prove

HELD_OUT_A_STRETCH, MOST_STRETCHES = 30, 12
PLATES_A_POINT, MOST_POINTS = 5, 40
LOSS_OF: dict[ProfiledPass, Loss] = {"sizing": SIDES, "broadsiding": ENDS}


@dataclass(frozen=True)
class Stretch:
    """The proof's result for the slabs that were announced in a part of the period."""

    from_at: float
    until_at: float
    percent: Interval


def measured_savings(pieces: Columns, profiled_pass: ProfiledPass) -> list[Stretch]:
    """Split the period into stretches with equally many held-out plates, and give those that have a sound figure."""
    times_at, in_trial, loss = pieces["created_at"], pieces["hold_out_share"] > 0, LOSS_OF[profiled_pass]
    held_out_at = np.sort(times_at[in_trial & (pieces["held_out"] == 1) & np.isfinite(loss.weights_kg(pieces))])
    if not len(held_out_at):
        return []
    parts = np.array_split(held_out_at, np.clip(len(held_out_at) // HELD_OUT_A_STRETCH, 1, MOST_STRETCHES))
    bounds_at = [times_at[in_trial].min(), *(part[0] for part in parts[1:]), times_at[in_trial].max() + 1e-3]
    stretches = []
    for from_at, until_at in pairwise(bounds_at):
        proof = prove(Selection(pieces, (times_at >= from_at) & (times_at < until_at)), loss=loss)
        if proof.percent and proof.verdict != "doubtful":
            stretches.append(Stretch(float(from_at), float(until_at), proof.percent))
    return stretches


def expected_savings(pieces: Columns, profiled_pass: ProfiledPass) -> list[tuple[float, float]]:
    """The mean time and the expected saving in percent, for runs of measured broadsided plates that were not held out.

    The saving is the weight that the advice was expected to save, over that and the measured loss together. A plate
    that was not rolled with the advice saves nothing.
    """
    *_, followed, expected = PROFILE_COLUMNS[profiled_pass]
    lost_kg = LOSS_OF[profiled_pass].weights_kg(pieces)
    counts = (pieces["broadsided"] == 1) & (pieces["held_out"] == 0) & (lost_kg > 0)
    counted, lost_kg = Selection(pieces, counts), lost_kg[counts].astype(float)
    saved_mm3 = np.where(counted[followed] == 1, counted[expected] * counted["plate_thickness_mm"], 0)
    times_at, saved_kg = counted["created_at"], saved_mm3 * HOT_STEEL_KG_MM3
    if len(times_at) < PLATES_A_POINT:
        return []
    runs = np.array_split(times_at.argsort(), min(len(times_at) // PLATES_A_POINT, MOST_POINTS))
    table_kg = saved_kg + lost_kg
    return [(float(times_at[run].mean()), float(100 * saved_kg[run].sum() / table_kg[run].sum())) for run in runs]
