"""Sizing a finishing model's intervals, and scoring it on pieces that it has never seen."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from platevision.core.arrays import Array
from platevision.core.contours import LANES, symmetric
from platevision.models.metrics import mae, r_squared
from platevision.models.plan_view.answers import COVERAGE
from platevision.models.plan_view.batches import Batch
from platevision.models.plan_view.details import Intervals
from platevision.models.plan_view.finishing import error_causes
from platevision.models.plan_view.predictions import predicted_ends
from platevision.models.plan_view.training.history import TrainingPieces

Predictor = Callable[[Batch, Array], Array]  # intermediate contours to finished ones

WILD_FACTOR = 5  # times the median error: such ends must not shape the intervals of the rest
LEAST_ERROR_MM = 0.05
SAMPLE_PIECES = 2000


def calibrate(predictor: Predictor, training: TrainingPieces, calibration: TrainingPieces) -> Intervals:
    """Split conformal intervals: training pieces say which ends err most, and calibration pieces by how much."""
    causes, errors_mm = _errors(predictor, training[-SAMPLE_PIECES:])
    sizes_mm = np.abs(errors_mm).mean(axis=-1)
    usual = sizes_mm <= WILD_FACTOR * np.median(sizes_mm)
    terms = nnls(causes[usual], sizes_mm[usual])[0] + np.array([LEAST_ERROR_MM, 0, 0])

    causes, errors_mm = _errors(predictor, calibration)
    multiples = errors_mm / (causes @ terms)[..., None]
    level = min(1, COVERAGE * (1 + 1 / (2 * len(calibration))))  # allows for there being few ends
    return Intervals(
        error_terms=terms.tolist(),
        contour_multiple=float(np.quantile(np.abs(multiples), level)),
        area_multiple=float(np.quantile(np.abs(multiples.mean(axis=-1)), level, method="higher")),
    )


def accuracy(predictor: Predictor, test: TrainingPieces) -> dict[str, float]:
    """The mean and the median end's error of the symmetric contours in mm, and R² averaged over the lanes."""
    truth_mm = symmetric(test.finished_mm).reshape(-1, LANES)
    predicted_mm = predictor(test.batch, test.intermediate_mm).reshape(-1, LANES)
    return {
        "mae_mm": mae(truth_mm, predicted_mm),
        "median_mae_mm": float(np.median(np.abs(predicted_mm - truth_mm).mean(axis=1))),
        "r_squared": r_squared(truth_mm, predicted_mm),
    }


def coverage(predictor: Predictor, intervals: Intervals, test: TrainingPieces) -> dict[str, float]:
    """The shares of contour points and of areas that lie within their intervals."""
    predicted_mm, truth_mm = predictor(test.batch, test.intermediate_mm), symmetric(test.finished_mm)
    trim_mm = test.conventions.trim_mm
    _, low_mm, high_mm, _, low_mm2, high_mm2 = predicted_ends(test.batch, predicted_mm, intervals, trim_mm)
    truth_mm2 = test.areas_mm2(truth_mm)
    return {
        "contour_coverage": float(np.mean((low_mm <= truth_mm) & (truth_mm <= high_mm))),
        "area_coverage": float(np.mean((low_mm2 <= truth_mm2) & (truth_mm2 <= high_mm2))),
    }


def count_wild(predictor: Predictor, pieces: TrainingPieces) -> int:
    """How many pieces have a finished end that lies far further from its prediction than most do."""
    sizes_mm = np.abs(_errors(predictor, pieces)[1]).mean(axis=-1).max(axis=-1)
    return int(np.sum(sizes_mm > WILD_FACTOR * np.median(sizes_mm) + LEAST_ERROR_MM))


def _errors(predictor: Predictor, history: TrainingPieces) -> tuple[Array, Array]:
    predicted_mm = predictor(history.batch, history.intermediate_mm)
    return error_causes(history.batch, predicted_mm), predicted_mm - symmetric(history.finished_mm)
