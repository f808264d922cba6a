"""Predictions, recommendations and trial plans as tables."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np

from platevision.core.pieces import Piece
from platevision.core.profiles import SETTING_COLUMNS, ThicknessProfile
from platevision.models.plan_view.answers import PredictedPlate, Recommendation
from platevision.tables.pieces import contour_columns
from platevision.tables.rows import Cell, write_table

AREA_COLUMNS = ("Sh", "St", "Sh_low", "Sh_high", "St_low", "St_high")
CURVE_COLUMNS = tuple(f"curve_{name}_{point}" for point in range(1, 8) for name in ("at", "extra"))
NOT_PREDICTED = "not predicted: a size, Mid_thk or a contour point is missing or impossible"


def write_predictions(path: Path, pieces: Sequence[Piece], predictions: Iterable[PredictedPlate | None]) -> None:
    """Write a row for each piece: its areas, margins and contours, or a warning where its prediction is None."""
    header = ["piece_id", *AREA_COLUMNS, "head_margin", "tail_margin", "warning", *contour_columns()]

    def row(piece: Piece, prediction: PredictedPlate | None) -> list[Cell]:
        if prediction is None:
            return [piece.piece_id, *[None] * 8, NOT_PREDICTED, *[None] * len(contour_columns())]
        head, tail = ends = prediction.head, prediction.tail
        bounds = [bound for end in ends for bound in (end.area_low_mm2, end.area_high_mm2)]
        margins = [round(float(end.high_mm[0] - end.contour_mm[0]), 2) for end in ends]
        warning = prediction.unfamiliar and f"unfamiliar: {prediction.unfamiliar}"
        points = np.concatenate([head.contour_mm, tail.contour_mm]).round(2).tolist()
        return [piece.piece_id, *map(round, [head.area_mm2, tail.area_mm2, *bounds]), *margins, warning, *points]

    write_table(path, header, map(row, pieces, predictions))


def write_recommendations(path: Path, recommendations: Iterable[Recommendation]) -> None:
    """Write a row for each slab: its settings, the reason, the expected saving and the curve's seven points."""
    header = [
        "piece_id",
        *SETTING_COLUMNS["broadsiding"],
        "declined",
        "reason",
        "saving_mm2",
        "saving_percent",
        *CURVE_COLUMNS,
    ]

    def row(each: Recommendation) -> list[Cell]:
        saving = [round(each.expected_saving_mm2), round(100 * each.expected_saving_share, 1)]
        curve = [round(value, 2) + 0.0 for point in each.curve for value in point]  # adding 0 turns -0 into 0
        return [each.piece_id, *astuple(each.settings), int(each.declined), each.reason, *saving, *curve]

    write_table(path, header, map(row, recommendations))


def write_trials(path: Path, pieces: Sequence[Piece], planned: Sequence[ThicknessProfile]) -> None:
    """Write a row for each slab: the settings to try, and then the mill's own."""
    header = ["piece_id", *SETTING_COLUMNS["broadsiding"], *(f"own_{name}" for name in SETTING_COLUMNS["broadsiding"])]
    pairs = zip(pieces, planned, strict=True)
    write_table(
        path, header, ([piece.piece_id, *astuple(trial), *astuple(piece.broadsiding)] for piece, trial in pairs)
    )
