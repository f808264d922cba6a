"""The network for what the estimator leaves over: from a slab and its settings to a correction of both ends' modes."""

from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.models.bundles import Network
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator.prior import slab_logs
from platevision.models.plan_view.shapes import MODES


def leftover_inputs(batch: Batch, settings: Array) -> Array:
    """The slab's five scaled sizes and the settings in mm, (slabs, candidates, 9)."""
    return np.concatenate([slab_logs(batch)[:, None].repeat(settings.shape[1], axis=1), settings], axis=-1)


@dataclass(frozen=True)
class Leftover:
    """With no network, as before the first training, or where one gained nothing, the correction is 0."""

    network: Network | None = None

    def __call__(self, batch: Batch, settings: Array) -> Array:
        """The correction in mm, (slabs, candidates, 2, MODES), for `settings`, (slabs, candidates, 4)."""
        shape = (*settings.shape[:2], 2, MODES)
        return self.network(leftover_inputs(batch, settings)).reshape(shape) if self.network else np.zeros(shape)
