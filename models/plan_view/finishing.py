"""The finishing model: from an intermediate end to the finished one.

By constant volume a finished end is the intermediate one stretched. A linear path over the whole end corrects that,
and hidden layers, the same for every lane, add what is not linear.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.models.bundles import Network
from platevision.models.plan_view.batches import Batch, in_parts
from platevision.models.plan_view.shapes import (
    HALF_FROM_MODES,
    HALF_LANES,
    MODES_FROM_HALF,
    POSITIONS,
    blur,
    to_contour,
    to_half,
)

ENDS_AT_ONCE = 256  # the hidden layers take about 25 kB for each

_SURROUNDINGS = blur(0.18)


class FinishingInputs(NamedTuple):
    """A row for each end: head, tail, head, tail."""

    stretched: Array  # (ends, lanes)
    whole: Array  # (ends, features), for the linear path
    lanes: Array  # (ends, lanes, features), for the hidden layers


def finishing_inputs(batch: Batch, intermediate_mm: Array) -> FinishingInputs:
    """The finishing network's inputs, for intermediate contours of shape (pieces, 2, 101)."""
    stretched = batch.stretched(to_half(intermediate_mm)).reshape(-1, HALF_LANES)
    sizes = np.column_stack([batch.stretch, batch.target_thickness_mm / 20, batch.plate_width_mm / 2500])
    logs = np.log(sizes).repeat(2, axis=0)
    side = np.tile([[1.0], [-1.0]], (len(batch), 1))
    modes, log_stretch = stretched @ MODES_FROM_HALF, logs[:, :1]
    context = np.hstack([logs, side])
    mixed = (modes[:, :3, None] * context[:, None, 1:]).reshape(len(modes), -1)
    whole = np.hstack([modes, modes * log_stretch, mixed, context, context * log_stretch])

    smooth = modes @ HALF_FROM_MODES
    by_lane = [smooth, smooth - smooth @ _SURROUNDINGS, POSITIONS, modes[:, :1], *context.T[:, :, None]]
    return FinishingInputs(stretched, whole, np.stack(np.broadcast_arrays(*by_lane), axis=-1, dtype=np.float32))


def error_causes(batch: Batch, finished_mm: Array) -> Array:
    """What an end's error may grow with, (pieces, 2, 3): nothing, the stretch, and the predicted crop length."""
    return np.stack(np.broadcast_arrays(1.0, batch.stretch[:, None], finished_mm.max(axis=-1)), axis=-1)


@dataclass(frozen=True)
class Finishing:
    """The trained finishing model. Call it with a batch and its intermediate contours."""

    network: Network

    def __call__(self, batch: Batch, intermediate_mm: Array) -> Array:
        """The finished symmetric contours, (pieces, 2, 101)."""
        parts = (in_parts(each, ENDS_AT_ONCE) for each in finishing_inputs(batch, intermediate_mm))
        return to_contour(np.concatenate(list(map(self.network, *parts)), dtype=float).reshape(-1, 2, HALF_LANES))
