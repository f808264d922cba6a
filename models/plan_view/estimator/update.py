"""Taking in one piece: an extended Kalman filter, made robust by a mixture of explanations.

Each explanation of the piece (it is usual, it is odd, the mill has changed, ...) gives its own Gaussian update. They
are weighted by marginal likelihood and merged into one Gaussian (the GPB1 method). So one odd piece moves the estimate
little, and a second one like it moves it all the way.
"""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Piece
from platevision.models.plan_view.answers import COVERAGE
from platevision.models.plan_view.estimator.evidence import Evidence, FinishingEvidence, ShapeEvidence
from platevision.models.plan_view.estimator.posterior import (
    Posterior,
    designs,
    natural_modes,
    other_strength,
    sized_modes,
    slot_names,
    widening_mm,
)
from platevision.models.plan_view.estimator.prior import FINISHING, LOG_SIZE, NATURAL, UNSIZED, Prior
from platevision.models.plan_view.estimator.responses import TONGUE_SHAPES

LEAST_RIPPLE_SHARE = 0.006  # of the profile's effect; see Prior.least_ripple_mm
LEAST_SCATTER = 0.02
NOISE_MEMORY_PIECES = 100
UNEXPLAINED_MEMORY_PIECES = 4
FIRST_OF_MANY = 0.3  # the chance that an odd piece is the first of a changed mill
NEGLIGIBLE_CHANCE = 1e-3
REACH_GAIN = 3.0  # the quickest for normal errors, at the 90% point


class _Explanation(NamedTuple):
    chance: float = 0.0  # if the mill has not changed
    share_of_change: float = 0.0  # of the chance that it has
    ripples: float = 1.0  # times their usual variance
    scatter: float = 1.0


_EXPLANATIONS = np.array(
    [
        _Explanation(chance=0.87),
        _Explanation(chance=0.09, ripples=4),
        _Explanation(chance=0.02, scatter=12),  # ODD: as a slab that waited, and cooled
        _Explanation(share_of_change=0.47),  # RESIZE
        _Explanation(share_of_change=0.5),  # JUMP
        _Explanation(share_of_change=0.03, ripples=2),  # REVERSAL
        _Explanation(chance=1e-4),  # UPHEAVAL
        _Explanation(chance=0.02, ripples=30),  # WILD: as another piece's contour. It looks like an upheaval.
    ]
)
ODD, RESIZE, JUMP, REVERSAL, UPHEAVAL, WILD = range(2, 8)
_CHANGED = np.isin(np.arange(len(_EXPLANATIONS)), [RESIZE, JUMP, REVERSAL, UPHEAVAL])
_RIPPLE_SCALES, _SCATTER_SCALES = _EXPLANATIONS.T[2:, :, None, None]


@cache
def _changes(prior: Prior) -> Array:
    """What each explanation adds to the weights' variances, (explanations, weights)."""
    changes = np.zeros((len(_EXPLANATIONS), len(prior.means)))
    changes[RESIZE, prior.size_weight] = prior.jump_variances[prior.size_weight]
    changes[JUMP:WILD] = prior.jump_variances, prior.reversal_variances, prior.upheaval_variances
    return changes


def update(posterior: Posterior, evidence: Evidence) -> Posterior:
    """The posterior after one more view of a piece. First views come in rolling order."""
    if isinstance(evidence, FinishingEvidence):
        return _from_finishing(posterior, evidence)
    piece, chance_of_change = evidence.piece, posterior.chance_of_change(evidence.piece.time_s)
    chances = _EXPLANATIONS[:, :2] @ [1 - chance_of_change, chance_of_change]
    # One piece that fits nothing is wild, even after a stop. A run of them means an upheaval.
    chances[UPHEAVAL:] = _EXPLANATIONS[UPHEAVAL:, 0] + [0.3 * posterior.unexplained**3, 0]
    if (strength := other_strength(posterior.conventions, piece)) is not None:
        count, usual = posterior.coupled_pieces + 1, posterior.usual_strength
        posterior = replace(posterior, coupled_pieces=count, usual_strength=usual + (strength - usual) / count)
    learned = _size_into_shape(_from_shape(_one_piece_later(posterior, piece), evidence, chances))
    if share := piece.thickness_share:
        count, usual = posterior.stated_pieces + 1, posterior.usual_log_share
        learned = replace(learned, stated_pieces=count, usual_log_share=usual + (math.log(share) - usual) / count)
    time_s = posterior.time_s if piece.time_s is None else piece.time_s
    return replace(
        learned, time_s=time_s, pieces=posterior.pieces + 1, simulated=posterior.simulated or piece.simulated
    )


class Linearised(NamedTuple):
    """The filter's model of one piece's two halves, near given coefficients."""

    modes: Array  # (2 x MODES,): as expected
    jacobian: Array  # (2 x MODES, coefficients)
    ripples: Array  # (2 x MODES,): the variance of each mode
    scatter: Array  # (2 x MODES, 2 x MODES): the covariance that comes from the natural shape's size


def linearised(posterior: Posterior, evidence: ShapeEvidence, coefficients: Array) -> Linearised:
    """Expected halves, their derivatives and their noise."""
    natural, jacobian, added = natural_modes(coefficients), evidence.linear.copy(), evidence.linear @ coefficients
    jacobian[NATURAL, NATURAL] = np.exp(coefficients[LOG_SIZE, None])
    jacobian[NATURAL, LOG_SIZE[:, None]] = sized_modes(coefficients)
    jacobian[NATURAL, UNSIZED] = 1
    # These shapes are made of the very ends that they would explain, so their gains could shrink the noise away.
    jacobian[:, FINISHING[TONGUE_SHAPES:]] = 0
    floor = posterior.prior.least_ripple_mm**2 + LEAST_RIPPLE_SHARE**2 * (added @ added) / 2
    of_size = jacobian[:, LOG_SIZE]
    scatter = posterior.scatter_variance * of_size @ posterior.prior.scatter_correlations @ of_size.T
    return Linearised(natural.ravel() + added, jacobian, np.tile(posterior.ripple_variances + floor, 2), scatter)


def _one_piece_later(posterior: Posterior, piece: Piece) -> Posterior:
    """One step of the random walk. A new grade or product takes the slot that has gone unused the longest."""
    mean, covariance, slots = posterior.mean.copy(), posterior.covariance.copy(), list(posterior.slots)
    covariance[np.diag_indices(len(mean))] += posterior.prior.walk_variances
    for name, allowed in slot_names(piece).items():
        *_, slot = min((slots[each][0] != name, slots[each][1], each) for each in allowed)
        if slots[slot][0] != name:
            mean[slot] = covariance[slot] = covariance[:, slot] = 0
            covariance[slot, slot] = posterior.prior.variances[slot]
        slots[slot] = name, posterior.pieces + 1
    return replace(posterior, mean=mean, covariance=covariance, slots=tuple(slots))


def _from_shape(posterior: Posterior, evidence: ShapeEvidence, chances: Array) -> Posterior:
    design = designs(posterior, [evidence.piece], evidence.factors[None])[0][0]
    expected, changes, least_mm = design @ posterior.mean, _changes(posterior.prior), posterior.prior.least_ripple_mm
    # The derivatives are taken where the piece has no say. Otherwise size and shape, of which only the product shows,
    # would creep apart with every piece.
    model = linearised(posterior, evidence, expected)
    residual, observation = evidence.modes - model.modes, model.jacobian @ design
    cross = observation @ posterior.covariance  # between the residual and the weights, if the mill has not changed
    known = cross @ observation.T + _RIPPLE_SCALES * np.diag(model.ripples)
    known[_CHANGED] += (observation * changes[_CHANGED, None]) @ observation.T
    known[WILD] += known[UPHEAVAL] - known[0]

    def steps_of(fit: _Fit) -> Array:
        return np.asarray(fit.pulls @ cross + (fit.pulls @ observation) * changes)

    # The scatter lies along the natural shape, which for the first pieces, or after a change, only this piece shows.
    fit = _weigh(residual, known + _SCATTER_SCALES * model.scatter, chances)
    step = design @ (fit.chances @ steps_of(fit))
    model = model._replace(scatter=linearised(posterior, evidence, expected + step).scatter)
    fit = _weigh(residual, known + _SCATTER_SCALES * model.scatter, chances)
    # A step of expectation-maximisation for the noise. A wild piece says nothing of it.
    surprises = (fit.chances[:, None, None] * (fit.pulls[:, :, None] * fit.pulls[:, None] - fit.inverses))[:WILD]
    of_ripples = (model.ripples * np.diag((_RIPPLE_SCALES[:WILD] * surprises).sum(axis=0))).reshape(2, -1).mean(axis=0)
    of_scatter = (_SCATTER_SCALES[:WILD] * surprises * model.scatter).sum() / 2
    jump, wild = float(fit.chances[RESIZE:UPHEAVAL].sum()), float(fit.chances[WILD])
    # The running median of each lane's lopsidedness, which the few skewed pieces hardly move.
    usual_mm = posterior.lopsided_mm if posterior.pieces else evidence.lopsided_mm
    lopsided_mm = (usual_mm + least_mm) * _growth(posterior, np.sign(evidence.lopsided_mm - usual_mm)) - least_mm
    narrowing = [_narrowing(fit, ~_CHANGED, cross)] if fit.chances[~_CHANGED].any() else []
    for each in np.flatnonzero(fit.chances * _CHANGED):
        narrowing.append(_narrowing(fit, slice(each, each + 1), cross + observation * changes[each]))
    return replace(
        _merged(posterior, fit.chances, steps_of(fit), np.vstack(narrowing), fit.chances @ changes),
        ripple_variances=posterior.ripple_variances * _growth(posterior, of_ripples),
        scatter_variance=max(float(posterior.scatter_variance * _growth(posterior, of_scatter)), LEAST_SCATTER**2),
        unexplained=posterior.unexplained + (wild - posterior.unexplained) / UNEXPLAINED_MEMORY_PIECES,
        lopsided_mm=np.maximum(lopsided_mm, 0),
        suspicion=jump * (1 - jump) + FIRST_OF_MANY * float(fit.chances[ODD]),  # merging dulls an uncertain change
    )


def _size_into_shape(posterior: Posterior) -> Posterior:
    """Move the drift of the size into the natural shape's weights, in place, which changes no prediction.

    Only their product is ever measured, so apart they would wander without bound.
    """
    mean, covariance = posterior.mean, posterior.covariance
    shape, size = posterior.prior.shape_weights, posterior.prior.size_weight
    for values in (covariance, covariance.T):
        values[shape] += mean[shape, None] * values[size]
        values[shape] *= np.exp(mean[size])
        values[size] = 0
    mean[shape] *= np.exp(mean[size])
    mean[size] = 0
    return posterior


def _from_finishing(posterior: Posterior, evidence: FinishingEvidence) -> Posterior:
    chances, scales = np.array([0.85, 0.1, 0.03, 0.02]), np.array([1, 4, 30, 1000])  # the last is for a wild piece
    prior, reach_mm = posterior.prior, posterior.width_reach_mm
    variances, weights = np.tile(posterior.finishing_variances + prior.least_ripple_mm**2, 2), prior.finishing_weights
    cross = evidence.responses @ posterior.covariance[weights]
    covariances = cross[:, weights] @ evidence.responses.T + scales[:, None, None] * np.diag(variances)
    fit = _weigh(evidence.added - evidence.responses @ posterior.mean[weights], covariances, chances)
    surprises = fit.pulls**2 - np.einsum("emm->em", fit.inverses)
    surprise = ((fit.chances * scales)[:-1] @ surprises[:-1] * variances).reshape(2, -1).mean(axis=0)
    if evidence.widened_mm is not None:
        # A running quantile of each station's error, which holds its share whatever the errors' distribution.
        expected_mm, interval_mm = widening_mm(posterior, evidence.responses.T.reshape(len(weights), 2, -1))
        is_outside = np.abs(evidence.widened_mm - expected_mm) > interval_mm
        reach_mm = np.maximum(
            reach_mm * _growth(posterior, REACH_GAIN * (is_outside - (1 - COVERAGE))), prior.least_ripple_mm
        )
    return replace(
        _merged(posterior, fit.chances, fit.pulls @ cross, _narrowing(fit, slice(None), cross), 0.0),
        finishing_variances=posterior.finishing_variances * _growth(posterior, surprise),
        finished_pieces=posterior.finished_pieces + 1,
        width_reach_mm=reach_mm,
    )


class _Fit(NamedTuple):
    chances: Array  # (explanations,), now that the piece is known
    inverses: Array  # of the residual's covariance under each
    pulls: Array  # those times the residual


def _weigh(residual: Array, covariances: Array, chances: Array) -> _Fit:
    inverses = np.linalg.inv(covariances)
    pulls = inverses @ residual
    log_chances = np.log(chances + 1e-300) - (pulls @ residual + np.linalg.slogdet(covariances)[1]) / 2
    chances = np.exp(log_chances - log_chances.max())
    chances[chances < NEGLIGIBLE_CHANCE] = 0
    return _Fit(chances / chances.sum(), inverses, pulls)


def _narrowing(fit: _Fit, explanations: Array | slice, cross: Array) -> Array:
    """Rows N, (modes, weights), such that these explanations together take NᵀN off the weights' covariance.

    They share `cross`, the covariance between the residual and the weights, so one product serves them all.
    """
    precision = (fit.chances[:, None, None] * fit.inverses)[explanations].sum(axis=0)
    return np.asarray(np.linalg.cholesky(precision, upper=True) @ cross)


def _merged(
    posterior: Posterior, chances: Array, steps: Array, narrowing: Array, added_variances: Array | float
) -> Posterior:
    """The Gaussian with the mean and covariance of the mixture of each explanation's Kalman update.

    `steps`, (explanations, weights), is how far each moves the mean. `narrowing` stacks the rows of `_narrowing`.
    """
    apart = ((steps - chances @ steps) * np.sqrt(chances)[:, None])[chances > 0]
    covariance = np.vstack([apart, narrowing]).T @ np.vstack([apart, -narrowing])
    covariance += posterior.covariance
    covariance[np.diag_indices(len(covariance))] += added_variances
    return replace(posterior, mean=posterior.mean + chances @ steps, covariance=covariance)


def _growth(posterior: Posterior, surprise: Array | float) -> Array:
    """The factor on a noise variance, for a piece whose squared residual was 1 + `surprise` times what it expects."""
    return np.asarray(1 + np.minimum(surprise, 10) / min(posterior.pieces / 2 + 4, NOISE_MEMORY_PIECES))
