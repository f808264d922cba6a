"""A plan of small trials, for a mill whose history never varied its settings."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from platevision.core.pieces import Piece
from platevision.core.profiles import ADDITION, Limits, ThicknessProfile
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.search import AllowedRegion

_CORNERS = np.array(list(product([-1, 1], repeat=4)))


def plan_trials(
    pieces: Sequence[Piece], limits: Limits, size: float, rng: np.random.Generator
) -> list[ThicknessProfile]:
    """Settings for each slab in the pass of `limits`: the mill's own, each moved up or down by `size` times its range.

    Every 16 slabs try all combinations in a random order, so that no effect is confounded with another setting's,
    with the product or with drift. A slab keeps the mill's own settings if it is not broadsided, or if the limits
    leave no room.
    """
    rows = [row for row, piece in enumerate(pieces) if piece.route == "broadsided"]
    batch = Batch.of([pieces[row] for row in rows], limits.profiled_pass)
    blocks = [rng.permutation(_CORNERS) for _ in range(1 + len(batch) // len(_CORNERS))]
    spans_mm = np.ptp(limits.ranges_mm(), axis=0)
    wanted = batch.settings + size * spans_mm * np.concatenate(blocks)[: len(batch)]
    planned = AllowedRegion.within([limits], batch).nearest(wanted[:, None])[0][:, 0].round(10)
    if limits.addition == "unused":
        planned[:, ADDITION] = batch.settings[:, ADDITION]  # not even rounded
    allowed = limits.allows(planned, batch.settings, batch.span_mm)
    trials = {
        row: ThicknessProfile(*trial) for row, trial, ok in zip(rows, planned.tolist(), allowed, strict=True) if ok
    }
    return [trials.get(row, piece.profiles[limits.profiled_pass]) for row, piece in enumerate(pieces)]
