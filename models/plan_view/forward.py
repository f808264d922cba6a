"""The forward model: from a slab and its settings to the modes of both finished ends.

Its linear path adds a natural shape, a polynomial in the slab's sizes, to the effect of the thickness profile, which
constant volume nearly fixes. Hidden layers add what is left.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.profiles import ADDITION, HEIGHT, PLATEAU, RAMP, flattened
from platevision.models.bundles import Network
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.details import Control
from platevision.models.plan_view.shapes import MODES, MODES_FROM_HALF, POSITIONS

# Each row picks three factors from (1, slab_logs): the constant first, then the terms of degree 1, 2 and 3.
MONOMIALS = np.array(list(combinations_with_replacement(range(6), 3)))
RAMP_FACTORS = 5  # what the ramp's effect may depend on, beyond constant volume
PROFILE_FEATURES = (RAMP_FACTORS + 3) * MODES

# These only bring features near 0 and 1. No result depends on them.
_TYPICAL_SETTINGS = np.array([100, 500, 4, 0.5], dtype=np.float32)
_SETTING_UNITS = np.array([200, 500, 8, 2], dtype=np.float32)
_TYPICAL_LENGTH_RATIO = 10

_FROM_SIDE = (1 - POSITIONS).astype(np.float32)
_MODES_FROM_HALF = MODES_FROM_HALF.astype(np.float32)


class SlabInputs(NamedTuple):
    """All that does not depend on the settings. Axis 1 has length 1, to broadcast over candidate settings."""

    natural: Array  # (slabs, 1, features)
    logs: Array  # (slabs, 1, 5)
    size: Array  # (slabs, 1, 1): ends grow with the length ratio
    leverage: Array
    half_width_mm: Array


def slab_logs(batch: Batch) -> Array:
    thickness_mm, _, length_mm, _, width_ratio, length_ratio = batch.slabs.T
    return np.asarray(np.log([batch.plate_width_mm, thickness_mm, length_ratio, width_ratio, length_mm]).T)


def slab_inputs(batch: Batch, typical_slab: Array) -> SlabInputs:
    # The length ratio spans about three times the range of the other four.
    logs = (slab_logs(batch) - typical_slab) * [3, 3, 1, 3, 3]
    factors = np.column_stack([np.ones(len(batch)), logs])
    size = batch.length_ratio[:, None] / _TYPICAL_LENGTH_RATIO
    natural = np.hstack([size * factors[:, MONOMIALS].prod(axis=-1), factors])
    parts = [natural, logs, size, batch.leverage[:, None], batch.plate_width_mm[:, None] / 2]
    return SlabInputs(*(part[:, None].astype(np.float32) for part in parts))


def setting_inputs(slabs: SlabInputs, settings: Array) -> tuple[Array, Array]:
    """For `settings`, (slabs, candidates, 4): the inputs of the linear path and of the hidden layers.

    The first are 0 without a profile. They start with the modes that constant volume expects: of the ramp, times each
    of RAMP_FACTORS; of a bow in the ramp; and of the addition, were it at the sides or at the centre. Plain products
    follow, with which the data can overrule all of those curves.
    """
    settings = settings.astype(np.float32)
    plateau, ramp, height, addition = (settings[..., each, None] for each in (PLATEAU, RAMP, HEIGHT, ADDITION))
    foot, from_side_mm = plateau + ramp, _FROM_SIDE * slabs.half_width_mm
    inside_foot_mm = from_side_mm - foot
    ramp_shape = (inside_foot_mm / -np.maximum(ramp, 1)).clip(0, 1)
    centre_shape = np.maximum(inside_foot_mm, 0) / -np.maximum(slabs.half_width_mm - foot, 1)
    lift_mm, dip_mm = slabs.leverage * height, slabs.leverage * addition

    hidden, levels = np.empty((*settings.shape[:2], 9), np.float32), (settings - _TYPICAL_SETTINGS) / _SETTING_UNITS
    hidden[..., :5], hidden[..., 5:] = slabs.logs, levels
    one, width, ramp_level = np.ones_like(ramp), hidden[..., :1], levels[..., RAMP, None]
    factors = np.concatenate([one, hidden[..., :3], levels[..., HEIGHT, None]], axis=-1)
    ramp_modes = _modes(ramp_shape)
    parts = [
        ((lift_mm * factors)[..., None] * ramp_modes[..., None, :]).reshape(*settings.shape[:2], -1),
        lift_mm * _modes(ramp_shape * (1 - ramp_shape)),
        dip_mm * ramp_modes,
        dip_mm * _modes(centre_shape),
        lift_mm * np.concatenate([one, hidden, ramp_level * ramp_level, ramp_level * width], axis=-1),
        dip_mm * np.concatenate([factors, ramp_level], axis=-1),
    ]
    return np.concatenate(parts, axis=-1), hidden


def scatter_causes(size: Array, natural: Array, effect: Array) -> Array:
    """What an end's variance may grow with, (..., 4), for modes of shape (..., MODES)."""
    causes = [np.ones(1), size**2, (natural**2).sum(axis=-1), (effect**2).sum(axis=-1)]
    return np.stack(np.broadcast_arrays(*causes), axis=-1)


class Baseline(NamedTuple):
    """Slabs under the settings that they came with. Each array is (slabs, 2, MODES)."""

    natural: Array  # with no profile at all
    effect: Array  # what the settings add to that
    scatter: Array  # the standard deviation along each of Forward.axes


class Forward:
    def __init__(self, network: Network, draws: Network, control: Control) -> None:
        self._network, self._draws = network, draws
        self._typical_slab = np.array(control.typical_slab)
        self._variance_terms = np.array(control.scatter.variance_terms)
        self.axes = np.array(control.scatter.axes)
        self.natural_size_mm = control.natural_size_mm * _TYPICAL_LENGTH_RATIO

    def inputs(self, batch: Batch) -> SlabInputs:
        return slab_inputs(batch, self._typical_slab)

    def modes(self, slabs: SlabInputs, settings: Array) -> Array:
        """(slabs, candidates, 2, MODES)"""
        modes = self._network(slabs.natural, slabs.size, *setting_inputs(slabs, settings))
        return modes.reshape(*settings.shape[:2], 2, MODES)

    def posterior_draws(self, slabs: SlabInputs, settings: Array) -> Array:
        """How other models that fit history as well would differ: (slabs, candidates, draws, 2, MODES)."""
        offsets = self._draws(slabs.natural, setting_inputs(slabs, settings)[0])
        return offsets.reshape(*settings.shape[:2], -1, 2, MODES)

    def baseline(self, slabs: SlabInputs, settings: Array) -> Baseline:
        modes = self.modes(slabs, np.stack([flattened(settings), settings], axis=1))
        natural, effect = modes[:, 0], modes[:, 1] - modes[:, 0]
        causes = scatter_causes(slabs.size[:, 0], natural, effect)
        return Baseline(natural, effect, np.sqrt(np.einsum("sec,ecm->sem", causes, self._variance_terms)))


def _modes(halves: Array) -> Array:
    flat = halves.reshape(-1, halves.shape[-1]) @ _MODES_FROM_HALF
    return np.asarray(flat.reshape(*halves.shape[:-1], MODES))
