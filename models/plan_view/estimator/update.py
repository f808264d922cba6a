"""Taking in one piece: an extended Kalman filter, made robust by a mixture of explanations.

Each explanation of the piece (it is usual, it is odd, the mill has changed, ...) gives its own Gaussian update. They
are weighted by marginal likelihood and merged into one Gaussian (the GPB1 method). So one odd piece moves the estimate
little, and a second one like it moves it all the way.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Piece
from platevision.models.plan_view.estimator import prior
from platevision.models.plan_view.estimator.evidence import EndsEvidence, Evidence, FinishingEvidence
from platevision.models.plan_view.estimator.posterior import Posterior, designs, natural_modes, sized_modes, slot_names
from platevision.models.plan_view.estimator.prior import FINISHING, LOG_SIZE, NATURAL, UNSIZED
from platevision.models.plan_view.estimator.responses import TONGUE_SHAPES
from platevision.models.plan_view.shapes import MODES

ENDS_SCATTER_TOGETHER = 0.3  # the correlation between head and tail
# The fine modes scatter very little, but no model is right to that degree: they must not outvote the coarse ones.
LEAST_RIPPLE_MM, LEAST_RIPPLE_SHARE = 0.4, 0.006  # the share is of the profile's effect
LEAST_SCATTER = 0.02
NOISE_MEMORY_PIECES = 100
UNEXPLAINED_MEMORY_PIECES = 4
FIRST_OF_MANY = 0.3  # the chance that an odd piece is the first of a changed mill
NEGLIGIBLE_CHANCE = 1e-3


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
_CHANGES = np.zeros((len(_EXPLANATIONS), len(prior.MEANS)))  # what each adds to the weights' variances
_CHANGES[RESIZE, prior.SIZE_WEIGHT] = prior.JUMP_VARIANCES[prior.SIZE_WEIGHT]
_CHANGES[JUMP:WILD] = prior.JUMP_VARIANCES, prior.REVERSAL_VARIANCES, prior.UPHEAVAL_VARIANCES
_CHANGED = np.asarray(_CHANGES.any(axis=1))
_TOGETHER = np.array([[1, ENDS_SCATTER_TOGETHER], [ENDS_SCATTER_TOGETHER, 1]])
_RIPPLE_SCALES, _SCATTER_SCALES = _EXPLANATIONS.T[2:, :, None, None]
_DIAGONAL = np.diag_indices(len(prior.MEANS))


def update(posterior: Posterior, evidence: Evidence) -> Posterior:
    """The posterior after one more view of a piece. First views come in rolling order."""
    if isinstance(evidence, FinishingEvidence):
        return _from_finishing(posterior, evidence)
    piece, chance_of_change = evidence.piece, posterior.chance_of_change(evidence.piece.time_s)
    chances = _EXPLANATIONS[:, :2] @ [1 - chance_of_change, chance_of_change]
    # One piece that fits nothing is wild, even after a stop. A run of them means an upheaval.
    chances[UPHEAVAL:] = _EXPLANATIONS[UPHEAVAL:, 0] + [0.3 * posterior.unexplained**3, 0]
    learned = _size_into_shape(_from_ends(_one_piece_later(posterior, piece), evidence, chances))
    if share := piece.thickness_share:
        count, usual = posterior.stated_pieces + 1, posterior.usual_log_share
        learned = replace(learned, stated_pieces=count, usual_log_share=usual + (math.log(share) - usual) / count)
    time_s = posterior.time_s if piece.time_s is None else piece.time_s
    return replace(
        learned, time_s=time_s, pieces=posterior.pieces + 1, simulated=posterior.simulated or piece.simulated
    )


class Linearised(NamedTuple):
    """The filter's model of one piece's ends, near given coefficients."""

    modes: Array  # (2 x MODES,): as expected
    jacobian: Array  # (2 x MODES, coefficients)
    ripples: Array  # (2 x MODES,): the variance of each mode
    scatter: Array  # (2 x MODES, 2 x MODES): the covariance that comes from the natural shape's size


def linearised(posterior: Posterior, evidence: EndsEvidence, coefficients: Array) -> Linearised:
    """Expected ends, their derivatives and their noise."""
    natural, jacobian, added = natural_modes(coefficients), evidence.linear.copy(), evidence.linear @ coefficients
    jacobian[NATURAL, NATURAL] = np.exp(coefficients[LOG_SIZE, None])
    jacobian[NATURAL, LOG_SIZE[:, None]] = sized_modes(coefficients)
    jacobian[NATURAL, UNSIZED] = 1
    # These shapes are made of the very ends that they would explain, so their gains could shrink the noise away.
    jacobian[:, FINISHING[TONGUE_SHAPES:]] = 0
    floor = LEAST_RIPPLE_MM**2 + LEAST_RIPPLE_SHARE**2 * (added @ added) / 2
    scatter = posterior.scatter_variance * jacobian[:, LOG_SIZE] @ _TOGETHER @ jacobian[:, LOG_SIZE].T
    return Linearised(natural.ravel() + added, jacobian, np.tile(posterior.ripple_variances + floor, 2), scatter)


def _one_piece_later(posterior: Posterior, piece: Piece) -> Posterior:
    """One step of the random walk. A new grade or product takes the slot that has gone unused the longest."""
    mean, covariance, slots = posterior.mean.copy(), posterior.covariance.copy(), list(posterior.slots)
    covariance[_DIAGONAL] += prior.WALK_VARIANCES
    for name, allowed in slot_names(piece).items():
        *_, slot = min((slots[each][0] != name, slots[each][1], each) for each in allowed)
        if slots[slot][0] != name:
            mean[slot] = covariance[slot] = covariance[:, slot] = 0
            covariance[slot, slot] = prior.VARIANCES[slot]
        slots[slot] = name, posterior.pieces + 1
    return replace(posterior, mean=mean, covariance=covariance, slots=tuple(slots))


def _from_ends(posterior: Posterior, evidence: EndsEvidence, chances: Array) -> Posterior:
    design = designs(posterior, [evidence.piece], evidence.factors[None])[0][0]
    expected = design @ posterior.mean
    # The derivatives are taken where the piece has no say. Otherwise size and shape, of which only the product shows,
    # would creep apart with every piece.
    model = linearised(posterior, evidence, expected)
    residual, observation = evidence.modes - model.modes, model.jacobian @ design
    cross = observation @ posterior.covariance  # between the residual and the weights, if the mill has not changed
    known = cross @ observation.T + _RIPPLE_SCALES * np.diag(model.ripples)
    known[_CHANGED] += (observation * _CHANGES[_CHANGED, None]) @ observation.T
    known[WILD] += known[UPHEAVAL] - known[0]

    def steps_of(fit: _Fit) -> Array:
        return np.asarray(fit.pulls @ cross + (fit.pulls @ observation) * _CHANGES)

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
    lopsided_mm = (usual_mm + LEAST_RIPPLE_MM) * _growth(
        posterior, np.sign(evidence.lopsided_mm - usual_mm)
    ) - LEAST_RIPPLE_MM
    narrowing = [_narrowing(fit, ~_CHANGED, cross)] if fit.chances[~_CHANGED].any() else []
    for each in np.flatnonzero(fit.chances * _CHANGED):
        narrowing.append(_narrowing(fit, slice(each, each + 1), cross + observation * _CHANGES[each]))
    return replace(
        _merged(posterior, fit.chances, steps_of(fit), np.vstack(narrowing), fit.chances @ _CHANGES),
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
    mean, covariance, shape, size = posterior.mean, posterior.covariance, prior.SHAPE_WEIGHTS, prior.SIZE_WEIGHT
    for values in (covariance, covariance.T):
        values[shape] += mean[shape, None] * values[size]
        values[shape] *= np.exp(mean[size])
        values[size] = 0
    mean[shape] *= np.exp(mean[size])
    mean[size] = 0
    return posterior


def _from_finishing(posterior: Posterior, evidence: FinishingEvidence) -> Posterior:
    chances, scales = np.array([0.85, 0.1, 0.03, 0.02]), np.array([1, 4, 30, 1000])  # the last is for a wild piece
    variances, weights = np.tile(posterior.finishing_variances + LEAST_RIPPLE_MM**2, 2), prior.FINISHING_WEIGHTS
    cross = evidence.responses @ posterior.covariance[weights]
    covariances = cross[:, weights] @ evidence.responses.T + scales[:, None, None] * np.diag(variances)
    fit = _weigh(evidence.added - evidence.responses @ posterior.mean[weights], covariances, chances)
    surprises = fit.pulls**2 - np.einsum("emm->em", fit.inverses)
    surprise = ((fit.chances * scales)[:-1] @ surprises[:-1] * variances).reshape(2, MODES).mean(axis=0)
    return replace(
        _merged(posterior, fit.chances, fit.pulls @ cross, _narrowing(fit, slice(None), cross), 0.0),
        finishing_variances=posterior.finishing_variances * _growth(posterior, surprise),
        finished_pieces=posterior.finished_pieces + 1,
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
    covariance[_DIAGONAL] += added_variances
    return replace(posterior, mean=posterior.mean + chances @ steps, covariance=covariance)


def _growth(posterior: Posterior, surprise: Array | float) -> Array:
    """The factor on a noise variance, for a piece whose squared residual was 1 + `surprise` times what it expects."""
    return np.asarray(1 + np.minimum(surprise, 10) / min(posterior.pieces / 2 + 4, NOISE_MEMORY_PIECES))
