"""All that the estimator has learned, and what follows from it for given slabs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.pieces import Piece
from platevision.core.profiles import OTHER_PASS, ProfiledPass
from platevision.models.plan_view.answers import COVERAGE_SIGMAS
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.conventions import Conventions
from platevision.models.plan_view.estimator.prior import (
    COEFFICIENTS,
    COUPLING,
    GAINS,
    GRADE_SLOTS,
    LOG_SIZE,
    NATURAL,
    PRIORS,
    PRODUCT_SLOTS,
    UNSIZED,
    Prior,
    weight_factors,
)
from platevision.models.plan_view.estimator.responses import coupling_strength
from platevision.models.plan_view.shapes import HALF_FROM_MODES, HALF_LANES, MODES

PAUSE_S = 1800.0  # unobserved time counts in whole steps of this: a shorter gap is ordinary rolling
BETWEEN_CHANGES_S = 3 * 3600.0  # of standing still; rolls are changed and furnaces cool in such stops
SUDDEN_CHANGE = 0.01  # the chance that the mill changes between one piece and the next, with no stop
PIECES_TO_KNOW_SIZING = 30  # after so many stated thicknesses, their mean counts as much as a slab's own
UNKNOWN_STRENGTH_STD = 0.5  # how far a profile that was not reported may lie from the usual one
FIRST_WIDENING_MM, FIRST_WIDTH_REACH_MM = 2.0, 4.0  # guesses at the scatter of what finishing adds, and its interval


@dataclass(frozen=True, eq=False)
class Posterior:
    """A Gaussian over the weights of prior.py, and the estimated noise, for the ends or for the sides.

    The defaults are those of the ends on the first day.
    """

    mean: Array = field(default_factory=PRIORS["broadsiding"].means.copy)
    covariance: Array = field(default_factory=lambda: np.diag(PRIORS["broadsiding"].variances))
    scatter_variance: float = 0.08**2  # of the natural shape's size, relative, between like slabs
    ripple_variances: Array = field(default_factory=PRIORS["broadsiding"].ripple_variances.copy)  # by mode, in mm²
    finishing_variances: Array = field(default_factory=lambda: (5 / np.arange(1, MODES + 1)) ** 2)
    # By lane of a half: how far a usual end lies from its symmetric contour, at a length ratio of 10.
    lopsided_mm: Array = field(default_factory=lambda: np.zeros(HALF_LANES))
    unexplained: float = 0.0  # the share of the latest pieces that fitted no mill like this one
    suspicion: float = 0.0  # the chance of a change that the last piece hinted at, and the next may confirm
    # By slot: the grade or product that it stands for, and the count of pieces when that was last seen.
    slots: tuple[tuple[str, int], ...] = (("", 0),) * (GRADE_SLOTS + PRODUCT_SLOTS)
    pieces: int = 0
    finished_pieces: int = 0  # those that both cameras saw
    time_s: float | None = None  # when the last piece was rolled; minus infinity if that is not known
    simulated: bool = False  # whether any piece was
    conventions: Conventions = field(default_factory=Conventions)
    stated_pieces: int = 0  # those that came with their broadsiding thickness
    usual_log_share: float = 0.0  # the mean logarithm of their thickness shares
    coupled_pieces: int = 0  # those that came with their profile in the other pass
    usual_strength: float = 0.0  # the mean coupling_strength of those
    # Of the sides, by half and station: how far most finished widths lie from their prediction, were the weights known.
    width_reach_mm: Array = field(default_factory=lambda: np.full((2, HALF_LANES), FIRST_WIDTH_REACH_MM))

    @classmethod
    def first_day(cls, conventions: Conventions) -> Self:
        """What is believed of the pass of `conventions` before any piece has been seen."""
        if conventions.profiled_pass == "broadsiding":
            return cls(conventions=conventions)
        prior = PRIORS["sizing"]
        return cls(
            prior.means.copy(),
            np.diag(prior.variances),
            ripple_variances=prior.ripple_variances,
            finishing_variances=(FIRST_WIDENING_MM / np.r_[1 : MODES + 1, 1]) ** 2,  # the last is of the mean width
            conventions=conventions,
        )

    @property
    def profiled_pass(self) -> ProfiledPass:
        """The pass whose profile it has learned of."""
        return self.conventions.profiled_pass

    @property
    def prior(self) -> Prior:
        """What its weights stand for."""
        return PRIORS[self.profiled_pass]

    def leverage_factor(self, thickness_share: float | None) -> float:
        """What puts a piece's Batch.leverage on the scale of the pieces that the gains were learned from.

        A guessed broadsiding thickness leaves out the sizing passes, and gains learned from guesses make up for that.
        So among guesses, a stated thickness counts only as far as it differs from the usual stated one; and among
        stated ones, a guess is corrected by the usual share. With only one kind of piece, the factor is 1.
        """
        guessed = 1 - self.stated_pieces / self.pieces if self.pieces else 0.0
        if thickness_share is None:
            return math.exp((guessed - 1) * self.usual_log_share)
        known = self.stated_pieces / (self.stated_pieces + PIECES_TO_KNOW_SIZING)
        return math.exp(guessed * (known * self.usual_log_share + (1 - known) * math.log(thickness_share)))

    def unobserved_s(self, time_s: float | None) -> float:
        """The time between the last piece and `time_s`, in whole pauses. An earlier time lies as far from it."""
        gap_s = 0.0 if time_s is None or self.time_s is None else abs(time_s - self.time_s)
        return gap_s if math.isinf(gap_s) else PAUSE_S * (gap_s // PAUSE_S)

    def chance_of_change(self, time_s: float | None) -> float:
        """The chance that the mill has changed between the last piece and `time_s`."""
        return 1 - (1 - SUDDEN_CHANGE) * (1 - self.suspicion) * math.exp(-self.unobserved_s(time_s) / BETWEEN_CHANGES_S)


class Belief(NamedTuple):
    """The Gaussian over each slab's coefficients, which prior.py lays out."""

    mean: Array  # (slabs, coefficients)
    covariance: Array  # (slabs, coefficients, coefficients)


def slot_names(piece: Piece) -> dict[str, range]:
    """The names of the piece's product and grade, each with the slots that it may take."""
    grade = " ".join(piece.grade.upper().split())
    sizes = " ".join(f"{size:.3g}" for size in vars(piece.slab).values())
    names = {f"product {grade} {sizes}": range(GRADE_SLOTS, GRADE_SLOTS + PRODUCT_SLOTS)}
    return names | ({f"grade {grade}": range(GRADE_SLOTS)} if grade else {})


def other_strength(conventions: Conventions, piece: Piece) -> float | None:
    """The coupling_strength of the piece's profile in the other pass; None if that is not known."""
    if (other := piece.profiles.get(OTHER_PASS[conventions.profiled_pass])) is None:
        return None
    return float(coupling_strength(other.as_array(), piece.slab.thickness_mm, conventions.addition))


def designs(posterior: Posterior, pieces: Sequence[Piece], factors: Array) -> tuple[Array, Array]:
    """For each piece, the matrix from weights to its coefficients, and the variances that it leaves out.

    Those are (pieces, slots), and stand for a grade or a product that has no slot yet. `factors` come from
    prior.weight_factors. The natural shape includes what the piece's other profile does to it, beyond what the usual
    one does. A profile that is not known is taken for the usual one.
    """
    prior, factors, strengths = posterior.prior, factors.copy(), np.zeros(len(pieces))
    slot_of_name = {name: slot for slot, (name, _) in enumerate(posterior.slots)}
    unseen = np.zeros((len(pieces), len(posterior.slots)))
    for row, piece in enumerate(pieces):
        factors[row, prior.levered_weights] *= posterior.leverage_factor(piece.thickness_share)
        for name, slots in slot_names(piece).items():
            if name in slot_of_name:
                factors[row, slot_of_name[name]] = 1
            else:
                unseen[row, slots[0]] = prior.variances[slots[0]]
        if (strength := other_strength(posterior.conventions, piece)) is not None:
            factors[row, prior.datum_weights], strengths[row] = 1, strength - posterior.usual_strength
    design = prior.feeds * factors[:, None]
    design[:, UNSIZED] += strengths[:, None, None] * design[:, COUPLING]
    return design, unseen


def belief_about(posterior: Posterior, pieces: Sequence[Piece], batch: Batch, count: int = COEFFICIENTS) -> Belief:
    """What is believed of these slabs' first `count` coefficients, each at its own time. `batch` holds the same."""
    design, unseen = designs(posterior, pieces, weight_factors(batch, [each.temperature_c for each in pieces]))
    mean, design = design @ posterior.mean, design[:, :count]
    jumps = np.outer([posterior.chance_of_change(piece.time_s) for piece in pieces], posterior.prior.jump_variances)
    cross = design @ posterior.covariance
    cross += design * jumps[:, None]
    covariance = cross @ design.transpose(0, 2, 1)
    of_slots = posterior.prior.feeds[:count, : len(posterior.slots)]
    covariance += (of_slots * unseen[:, None]) @ of_slots.T
    # Some of what passes for scatter in the tongue's height is shared by a batch. That matters where ends are short.
    covariance[:, UNSIZED[0], UNSIZED[0]] += posterior.ripple_variances[0] * unseen.any(axis=1)
    is_unknown = [[OTHER_PASS[posterior.profiled_pass] not in piece.profiles] for piece in pieces]
    unknown_mm = UNKNOWN_STRENGTH_STD * mean[:, COUPLING] * is_unknown
    covariance[:, UNSIZED[:, None], UNSIZED] += unknown_mm[:, :, None] * unknown_mm[:, None]
    return Belief(mean[:, :count], covariance)


def sized_modes(coefficients: Array) -> Array:
    """The part of `natural_modes` that grows with the size."""
    return np.asarray(np.exp(coefficients[..., LOG_SIZE, None]) * coefficients[..., NATURAL])


def natural_modes(coefficients: Array) -> Array:
    """Both halves with no profile of their own pass, (..., 2, MODES), for coefficients of shape (..., coefficients)."""
    return np.asarray(sized_modes(coefficients) + coefficients[..., None, UNSIZED])


def profile_modes(coefficients: Array, responses: Array) -> Array:
    """What a profile adds to both halves, (..., 2, MODES), for its `responses`, (..., gains, MODES)."""
    return np.asarray(coefficients[..., GAINS] @ responses)


def widening_mm(posterior: Posterior, responses: Array) -> tuple[Array, Array]:
    """What finishing adds to both halves of the widths, and how far its interval reaches: each (..., 2, 51).

    `responses`, (..., shapes, 2, MODES + 1), come from widening_responses.
    """
    weights = posterior.prior.finishing_weights
    by_station = np.moveaxis(responses[..., :MODES] @ HALF_FROM_MODES + responses[..., MODES:], -3, -1)
    variances = (by_station @ posterior.covariance[weights[:, None], weights] * by_station).sum(axis=-1)
    return by_station @ posterior.mean[weights], np.sqrt(posterior.width_reach_mm**2 + COVERAGE_SIGMAS**2 * variances)
