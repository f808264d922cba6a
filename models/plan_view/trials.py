"""A plan of small trials, for a mill whose history never varied its settings."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from platevision.core.pieces import Piece
from platevision.core.profiles import Limits, ThicknessProfile
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.search import AllowedRegion

_CORNERS = np.array(list(product([-1, 1], repeat=4)))


def plan_trials(
    pieces: Sequence[Piece], limits: Limits, size: float, rng: np.random.Generator
) -> list[ThicknessProfile]:
    """Settings for each slab: the mill's own, each moved up or down by `size` times its range.

    Every 16 slabs try all combinations in a random order, so that no effect is confounded with another setting's,
    with the product or with drift. Where the limits leave no room, the slab keeps the mill's own settings.
    """
    batch = Batch.of(pieces)
    blocks = [rng.permutation(_CORNERS) for _ in range(1 + len(batch) // len(_CORNERS))]
    spans_mm = np.ptp(limits.ranges_mm(), axis=0)
    wanted = batch.settings + size * spans_mm * np.concatenate(blocks)[: len(batch)]
    planned = AllowedRegion.within([limits], batch).nearest(wanted[:, None])[0][:, 0].round(10)
    allowed = limits.allows(planned, batch.settings, batch.plate_width_mm)
    return [ThicknessProfile(*row) for row in np.where(allowed[:, None], planned, batch.settings).tolist()]
