"""Contours that are in another unit than mm. Drift can mimic that in size, but not in every detail of the shape."""

import numpy as np

from platevision.core.arrays import Array
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.estimator import prior
from platevision.models.plan_view.estimator.posterior import Posterior, natural_modes, profile_modes
from platevision.models.plan_view.estimator.responses import profile_responses
from platevision.models.plan_view.finishing import Finishing
from platevision.models.plan_view.shapes import MAX_CROP_MM, MODES, MODES_FROM_HALF, to_half

OUT_OF_SCALE = "the contours are not in mm"
UNJUDGED = "a setting is missing, so the contours' unit cannot be checked"
SLIPS = {10.0: "ten times as long", 0.1: "a tenth as long", 1000.0: "a thousand times as long"}
# In squared standard deviations, of which a piece usually has 2 x MODES.
FAR_BETTER, FAIR_FIT = 10.0, 8 * MODES
# How far the mill may have drifted: the natural shape's size, the profile's effect, and the first modes' shares of it.
SIZE_DRIFT, GAIN_DRIFT, SHAPE_DRIFTS = 0.3, 0.1, np.array([0.1, 0.06, 0.02])
LEAST_RIPPLE_MM = 0.4


def scale_faults(
    posterior: Posterior, finishing: Finishing, batch: Batch, intermediate_mm: Array, finished_mm: Array
) -> list[str]:
    """For each piece, why its ends seem to be in another unit; empty if they do not.

    Both kinds of contour are (pieces, 2, 101). Finished ones that are NaN are predicted from the intermediate ones.
    """
    factors = prior.weight_factors(batch, [None] * len(batch))
    for of_piece, share in zip(factors, batch.thickness_share, strict=True):
        of_piece[posterior.prior.levered_weights] *= posterior.leverage_factor(None if np.isnan(share) else share)
    coefficients = factors * posterior.mean @ posterior.prior.feeds.T
    natural = natural_modes(coefficients)
    responses = profile_responses(batch, batch.settings[:, None], posterior.conventions.addition)
    effect = profile_modes(coefficients, responses[:, 0])
    shapes = natural[..., :1, None] * SHAPE_DRIFTS[:, None] * np.eye(len(SHAPE_DRIFTS), MODES)
    drifts = np.concatenate([SIZE_DRIFT * natural[:, :, None], GAIN_DRIFT * effect[:, :, None], shapes], axis=2)
    ripples_mm = np.sqrt(posterior.ripple_variances + LEAST_RIPPLE_MM**2)
    is_known = np.isfinite(drifts).all(axis=(1, 2, 3))
    drifts = np.where(is_known[:, None, None, None], drifts, 0) / ripples_mm
    covariances = np.eye(MODES) + drifts.transpose(0, 1, 3, 2) @ drifts

    def misfits(rows: Array, factor: float) -> Array:
        """The squared Mahalanobis distance of these pieces' ends, scaled, from what the posterior expects."""
        contours_mm = factor * finished_mm[rows]
        if (waiting := np.isnan(contours_mm).any(axis=(1, 2))).any():
            contours_mm[waiting] = finishing(batch[rows[waiting]], factor * intermediate_mm[rows[waiting]])
        residuals = ((to_half(contours_mm) @ MODES_FROM_HALF - natural[rows] - effect[rows]) / ripples_mm)[..., None]
        return np.asarray((residuals * np.linalg.solve(covariances[rows], residuals)).sum(axis=(1, 2, 3)))

    faults, as_given = ["" if each else UNJUDGED for each in is_known], misfits(np.arange(len(batch)), 1.0)
    if (rows := np.flatnonzero(as_given > FAR_BETTER)).size:
        for factor, words in SLIPS.items():
            for row in rows[misfits(rows, factor) < np.minimum(as_given[rows] - FAR_BETTER, FAIR_FIT)]:
                faults[row] = f"{OUT_OF_SCALE}: they would fit the slab and its settings if {words}"
    for row in np.flatnonzero(np.ptp(finished_mm, axis=2).max(axis=1) > MAX_CROP_MM):
        faults[row] = f"{OUT_OF_SCALE}: no end is so long"
    return faults
