"""What slabs would lose under any settings, by one posterior: end crop, or steel outside the least width."""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Piece
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator.leftover import Leftover
from platevision.models.plan_view.estimator.posterior import (
    Posterior,
    belief_about,
    natural_modes,
    other_strength,
    sized_modes,
)
from platevision.models.plan_view.estimator.prior import COUPLING, GAINS, LOG_SIZE, NATURAL, UNSIZED, plate_sizes
from platevision.models.plan_view.estimator.responses import BETWEEN_ENDS, Gain, coupling_strength, profile_responses
from platevision.models.plan_view.shapes import MODES, lanes_less_mean_mm, mean_loss_mm

# Equally likely slabs of one product: the size of each one's natural shape and its ripples, in standard deviations.
_SIZES = np.array([-1.34, -0.45, 0.45, 1.34])
_RIPPLES = np.array([[1, 1, -1], [-1, -1, -1], [-1, 1, 1], [1, -1, 1]])[:, np.arange(MODES) % 3][:, None] * BETWEEN_ENDS


@cache
def _sigma_points(count: int) -> Array:
    """Draws of so many standard normal values, (draws, count): in pairs, with exactly their mean and covariance."""
    draws = np.sqrt(2) * np.cos(np.outer(np.arange(count + 1) + 0.5, np.arange(1, count + 1)) * np.pi / (count + 1))
    return np.vstack([draws, -draws])


class _Mills(NamedTuple):
    """Mills that are as likely as each other. NumPy is quickest with this long axis last."""

    natural_mm: Array  # (sizes, lanes, slabs, 2, 1, mills)
    gains: Array  # (slabs, 2, 1, mills, gains)
    coefficients: Array  # (slabs, mills, coefficients)


class Outlook:
    """The loss in what the posterior's pass shapes, over each slab's own lanes, as that pass's settings vary.

    Settings are (slabs, candidates, 4). The other pass rolls the profile that each slab carries.
    """

    _DRAWN = int(UNSIZED[-1]) + 1  # so many of the coefficients matter

    def __init__(self, slabs: Sequence[Piece], batch: Batch, posterior: Posterior, leftover: Leftover) -> None:
        """`batch` holds the same slabs, with their settings for the posterior's pass."""
        belief, self.conventions = belief_about(posterior, slabs, batch, self._DRAWN), posterior.conventions
        self.batch, self._slabs, self._leftover, mean = batch, slabs, leftover, belief.mean[:, None]
        self._extents_mm = self.conventions.extents_mm(slabs)
        self._own_from_modes = self.conventions.own_from_modes(slabs)
        self.gain_std = np.sqrt(belief.covariance[:, GAINS[0, Gain.MAIN], GAINS[0, Gain.MAIN]])
        # The Cholesky factor is unique, so the processor's rounding cannot choose the draws.
        factor = np.linalg.cholesky(belief.covariance + 1e-8 * np.eye(self._DRAWN), upper=True)
        steps = _sigma_points(self._DRAWN) @ factor
        # To first order, as in the filter: size and shape trade against each other, and only their product is known.
        of_size = sized_modes(mean) * steps[..., LOG_SIZE, None]
        of_shape = np.exp(mean[..., LOG_SIZE, None]) * steps[..., NATURAL]
        natural = natural_modes(mean)
        drawn_natural = natural + of_size + of_shape + steps[..., None, UNSIZED]
        scatter, norms = math.sqrt(posterior.scatter_variance), np.linalg.norm(drawn_natural, axis=-1)
        size_std = np.hypot(scatter, norms.std(axis=1) / norms.mean(axis=1))[..., None]
        # Ripples and lopsidedness leave crop on the squarest end, and make a tongue a little safer than a fishtail.
        ripples_mm = lanes_less_mean_mm(_RIPPLES * np.sqrt(posterior.ripple_variances), batch.profiled_pass)
        lopsided_mm = np.outer(posterior.lopsided_mm[::2], plate_sizes(batch))[..., None]
        roughness_mm = (ripples_mm.swapaxes(0, 1)[:, :, None] - lopsided_mm).astype(np.float32)[..., None]

        def mills(modes: Array, std: Array | float, coefficients: Array) -> _Mills:
            sizes = (1 + _SIZES[:, None, None, None, None] * std).astype(np.float32)
            natural_mm = np.asarray(sizes * self._lanes_mm(modes.swapaxes(1, 2)) + roughness_mm)[..., None, :]
            gains = coefficients[..., GAINS].swapaxes(1, 2)[:, :, None].astype(np.float32)
            return _Mills(natural_mm, gains, coefficients)

        self._expected, self._drawn = mills(natural, size_std, mean), mills(drawn_natural, scatter, mean + steps)

    def expected_loss_mm2(self, settings: Array) -> Array:
        """A quick estimate, (slabs, candidates). Only the size is uncertain."""
        return self._losses_mm2(self._expected, self._added_mm(self._expected, settings))[..., 0]

    def drawn_losses_mm2(self, settings: Array) -> Array:
        """The expected loss on each of many mills that are as likely as each other: (slabs, candidates, draws)."""
        return self._losses_mm2(self._drawn, self._added_mm(self._drawn, settings))

    def _added_mm(self, mills: _Mills, settings: Array) -> Array:
        """What the settings add to the natural shape: (lanes, slabs, 2, candidates, mills)."""
        responses = profile_responses(self.batch, settings, self.conventions.addition)
        added = mills.gains @ responses.astype(np.float32)[:, None]
        if self._leftover.network:
            added += self._leftover(self.batch, settings).swapaxes(1, 2)[:, :, :, None]
        return self._lanes_mm(added)

    def _losses_mm2(self, mills: _Mills, added_mm: Array) -> Array:
        losses_mm = sum(mean_loss_mm(each_mm + added_mm, self.batch.profiled_pass) for each_mm in mills.natural_mm)
        return np.asarray(losses_mm * (self._extents_mm[:, None, None] / len(_SIZES)))

    def _lanes_mm(self, modes: Array) -> Array:
        """Like lanes_less_mean_mm, on each slab's own lanes. `modes` is (slabs, 2, ..., MODES), on the model's."""
        if self._own_from_modes is not None:
            modes = (modes.reshape(len(modes), -1, MODES) @ self._own_from_modes).reshape(modes.shape)
        return lanes_less_mean_mm(modes, self.batch.profiled_pass)


class CoupledOutlook(Outlook):
    """The same loss as the *other* pass's settings vary, while the posterior's pass rolls what each slab carries."""

    _DRAWN = int(COUPLING[-1]) + 1

    def _added_mm(self, mills: _Mills, settings: Array) -> Array:
        carried_mm, coupling_mm = self._of_expected if mills is self._expected else self._of_drawn
        strengths = coupling_strength(settings, self.batch.slabs[:, :1], self.conventions.addition) - self._strengths
        return np.asarray(carried_mm + strengths.astype(np.float32)[:, None, :, None] * coupling_mm)

    @cached_property
    def _strengths(self) -> Array:
        return np.array([[other_strength(self.conventions, slab)] for slab in self._slabs])

    @cached_property
    def _of_expected(self) -> tuple[Array, Array]:
        return self._carried_and_coupling_mm(self._expected)

    @cached_property
    def _of_drawn(self) -> tuple[Array, Array]:
        return self._carried_and_coupling_mm(self._drawn)

    def _carried_and_coupling_mm(self, mills: _Mills) -> tuple[Array, Array]:
        coupling = mills.coefficients[:, None, None][..., COUPLING].repeat(2, axis=1)
        return super()._added_mm(mills, self.batch.settings[:, None]), self._lanes_mm(coupling)
