"""The published system: a network for each end, and an inverse network from crop areas to settings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from platevision.core.arrays import Array
from platevision.core.contours import symmetric
from platevision.core.pieces import Piece
from platevision.core.profiles import PLATEAU
from platevision.models.bundles import Network
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.control import Proposal
from platevision.models.plan_view.search import AllowedRegion


def end_inputs(batch: Batch, intermediate_mm: Array) -> Array:
    """The 103 inputs, for one end's contours."""
    return np.column_stack([symmetric(intermediate_mm), batch.mid_thickness_mm, batch.target_thickness_mm])


@dataclass(frozen=True)
class PaperFinishing:
    """Call it like Finishing."""

    networks: Sequence[Network]  # of the head and of the tail

    def __call__(self, batch: Batch, intermediate_mm: Array) -> Array:
        ends = [network(end_inputs(batch, intermediate_mm[:, end])) for end, network in enumerate(self.networks)]
        return symmetric(np.stack(ends, axis=1, dtype=float))


@dataclass(frozen=True)
class PaperController:
    """The inverse network, and the crop areas that it is asked for."""

    network: Network
    asked_areas_mm2: tuple[float, float]

    def propose(self, slabs: list[Piece], batch: Batch, region: AllowedRegion) -> list[Proposal]:
        """The inverse network's settings for each slab. The method has no feedback."""
        answers = self.network(np.column_stack([batch.slabs, np.tile(self.asked_areas_mm2, (len(batch), 1))]))
        settings, _ = region.nearest(np.column_stack([batch.settings[:, PLATEAU], answers])[:, None])
        reason = "the paper's inverse network, asked for a low crop area; it cannot estimate the saving"
        return [Proposal(each, reason) for each in settings[:, 0]]
