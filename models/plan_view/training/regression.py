"""Bayesian linear regression for one end's modes, which knows how sure it is.

    modes[piece, m] = free[piece] @ weights[:, m] + tied[piece, m] @ gains + scatter

*Free* features have a weight for each mode. *Tied* features are whole shapes with one gain each, so a few pieces
suffice to learn them. The prior of each group of weights, and of each gain, is set by the evidence (MacKay, 1992):
what the data does not need fades away. Scatter is far from white, so the fit works along its principal axes, where
a small change of shape stands out beside a large one of size.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array

EVIDENCE_ROUNDS = 12
LEAST_PRIOR_SHARE = 1e-5  # of a prior's first variance: no group is ever ruled out for good


class Design(NamedTuple):
    free: Array  # (pieces, features)
    groups: Array  # (features,): which share a prior
    sources: Array  # (pieces, blocks, modes): the shapes that tied features are made from
    filters: Array  # (filters, modes, modes); there is a tied feature for each block and filter


@dataclass(frozen=True, eq=False)
class Posterior:
    """A Gaussian over gains and weights, with the weights along `axes`."""

    axes: Array  # (modes, directions)
    gains: Array
    gain_precision: Array  # the inverse of their covariance
    weights: Array  # (directions, features)
    weight_precision: Array  # (directions, features, features), were the gains known
    coupling: Array  # (directions, features, gains): how the weights give way as the gains rise

    def mean(self) -> tuple[Array, Array]:
        """Weights, (features, modes), and gains."""
        return self.weights.T @ self.axes.T, self.gains

    def draw_offset(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """How one plausible model differs from the mean."""
        gains = _draw(self.gain_precision, rng)
        weights = _draw(self.weight_precision, rng)
        return (weights - self.coupling @ gains).T @ self.axes.T, gains


def tied_matrix(filters: Array, gains: Array) -> Array:
    """The matrix, (blocks x modes, modes), that takes flattened sources to what the tied features add."""
    return np.asarray(np.einsum("bf,fij->bij", gains.reshape(-1, len(filters)), filters).reshape(-1, filters.shape[-1]))


def regress(design: Design, modes: Array, axes: Array, precision: Array, gain_spreads: Array) -> Posterior:
    """`precision`, (pieces, directions), is one over the scatter's variance along `axes`."""
    count = design.free.shape[1]
    moments = np.array([_moments(design, modes, axis, each) for axis, each in zip(axes.T, precision.T, strict=True)])
    free_free, free_rest, rest_rest = moments[:, :count, :count], moments[:, :count, count:], moments[:, count:, count:]
    membership = np.eye(design.groups.max() + 1)[design.groups]
    # At first, any one feature could explain all of a direction.
    first = (
        rest_rest[:, -1, -1:] / (np.einsum("dff->df", free_free) @ membership / membership.sum(axis=0) + 1e-9) + 1e-9
    )
    variances, gain_variances = first, gain_spreads**2
    for _ in range(EVIDENCE_ROUNDS):
        priors = variances @ membership.T
        weight_precision = free_free + np.eye(count) / priors[:, None]
        covariance = np.linalg.inv(weight_precision)
        solved = covariance @ free_rest
        reduced = (rest_rest - free_rest.transpose(0, 2, 1) @ solved).sum(axis=0)
        gain_precision = reduced[:-1, :-1] + np.diag(1 / gain_variances)
        gain_covariance = np.linalg.inv(gain_precision)
        gains, coupling = gain_covariance @ reduced[:-1, -1], solved[..., :-1]
        weights = solved[..., -1] - coupling @ gains

        posterior_variances = np.einsum("dff->df", covariance) + (coupling @ gain_covariance * coupling).sum(axis=-1)
        variances = _by_evidence(
            weights**2 @ membership, (1 - posterior_variances / priors) @ membership, variances, first
        )
        gain_shares_left = np.diag(gain_covariance) / gain_variances
        gain_variances = _by_evidence(gains**2, 1 - gain_shares_left, gain_variances, gain_spreads**2)
    return Posterior(axes, gains, gain_precision, weights, weight_precision, coupling)


def _moments(design: Design, modes: Array, axis: Array, precision: Array) -> Array:
    """The weighted products of free features, tied features and target, along one axis."""
    tied = design.sources.reshape(-1, len(axis)) @ (design.filters @ axis).T
    columns = np.column_stack([design.free, tied.reshape(len(modes), -1), modes @ axis]) * np.sqrt(precision)[:, None]
    return np.asarray(columns.T @ columns)


def _by_evidence(sum_of_squares: Array, determined: Array, last: Array, first: Array) -> Array:
    """MacKay's update. It leans a little on the last value, which thus stays where the data says nothing."""
    lean = 0.05
    return np.clip((sum_of_squares + lean * last) / (np.maximum(determined, 0) + lean), LEAST_PRIOR_SHARE * first, None)


def _draw(precision: Array, rng: np.random.Generator) -> Array:
    """One sample, (..., n), of each Gaussian with mean 0 and this `precision`, (..., n, n).

    The Cholesky factor is unique, and as exact for a well-known weight as for an unknown one beside it. Eigenvectors
    are neither: with them, the processor's rounding would choose the sample.
    """
    factor = np.linalg.cholesky(precision, upper=True)
    return np.asarray(np.linalg.solve(factor, rng.standard_normal((*precision.shape[:-1], 1)))[..., 0])
