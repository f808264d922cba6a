"""Predictions, recommendations and trial plans as tables."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import astuple
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from platevision.core.outlines import STATIONS
from platevision.core.pieces import Piece
from platevision.core.profiles import PROFILED_PASSES, SETTING_COLUMNS, ProfiledPass
from platevision.models.plan_view.answers import PredictedPlate, PredictedWidths, Recommendation
from platevision.models.plan_view.recommending import NO_OWN_SIZING
from platevision.tables.pieces import contour_columns, width_columns
from platevision.tables.rows import Cell, write_table

AREA_COLUMNS = ("Sh", "St", "Sh_low", "Sh_high", "St_low", "St_high")
CURVE_COLUMNS = tuple(f"curve_{name}_{point}" for point in range(1, 8) for name in ("at", "extra"))
NOT_PREDICTED = "not predicted: a size, Mid_thk or a contour point is missing or impossible"
_PREFIXES: Mapping[ProfiledPass, str] = {"sizing": "sizing_", "broadsiding": ""}  # of all names but the settings'


def write_predictions(
    path: Path,
    pieces: Sequence[Piece],
    predictions: Iterable[PredictedPlate | None],
    widths: Sequence[PredictedWidths | None] | None = None,
) -> None:
    """Write a row for each piece: its areas, margins and contours, or a warning where its prediction is None.

    With `widths`, those follow, and then the margin of each.
    """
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

    def of_widths(each: PredictedWidths | None) -> list[Cell]:
        if each is None:
            return [None] * (2 * STATIONS)
        return list(np.concatenate([each.widths_mm, each.high_mm - each.widths_mm]).round(2).tolist())

    rows: Iterable[list[Cell]] = map(row, pieces, predictions)
    if widths is not None:
        header += [*width_columns(), *width_columns("margin_")]
        rows = (ends + of_widths(each) for ends, each in zip(rows, widths, strict=True))
    write_table(path, header, rows)


def advice_columns(profiled_pass: ProfiledPass, advice: Recommendation | None) -> dict[str, Any]:
    """One pass's part of what `Controller.advise` returns. With no `advice`, the slab had no settings for it."""
    settings = astuple(advice.settings) if advice else (None,) * 4
    said = (
        (advice.declined, advice.reason, advice.exploring, 100 * advice.expected_saving_share)
        if advice
        else (True, NO_OWN_SIZING, False, 0.0)
    )
    names = (_PREFIXES[profiled_pass] + name for name in ("declined", "reason", "exploring", "saving_percent"))
    return dict(zip((*SETTING_COLUMNS[profiled_pass], *names), settings + said, strict=True))


def write_recommendations(
    path: Path, recommendations: Iterable[Mapping[ProfiledPass, Recommendation]], passes: Collection[ProfiledPass]
) -> None:
    """Write a row for each slab, with each pass's settings, reason, expected saving and the curve's seven points."""
    said = ("declined", "reason", "saving_mm2", "saving_percent", *CURVE_COLUMNS)
    columns = {
        name: [*SETTING_COLUMNS[name], *(_PREFIXES[name] + each for each in said)] for name in in_columns(passes)
    }

    def cells(each: Recommendation | None) -> list[Cell]:
        if each is None:
            return [*[None] * 4, 1, NO_OWN_SIZING, 0, 0.0, *[None] * len(CURVE_COLUMNS)]
        saving = [round(each.expected_saving_mm2), round(100 * each.expected_saving_share, 1)]
        curve = [round(value, 2) + 0.0 for point in each.curve for value in point]  # adding 0 turns -0 into 0
        return [*astuple(each.settings), int(each.declined), each.reason, *saving, *curve]

    def row(answers: Mapping[ProfiledPass, Recommendation]) -> list[Cell]:
        return [answers["broadsiding"].piece_id, *chain(*(cells(answers.get(name)) for name in columns))]

    write_table(path, ["piece_id", *chain(*columns.values())], map(row, recommendations))


def write_trials(path: Path, pieces: Sequence[Piece], planned: Sequence[Piece]) -> None:
    """Write a row for each slab, with each pass's settings to try, and then the mill's own."""
    passes = in_columns({name for piece in pieces for name in piece.profiles} | {"broadsiding"})
    header = [prefix + column for name in passes for prefix in ("", "own_") for column in SETTING_COLUMNS[name]]

    def row(piece: Piece, trial: Piece) -> list[Cell]:
        profiles = (each.profiles.get(name) for name in passes for each in (trial, piece))
        return [piece.piece_id, *chain(*(astuple(each) if each else (None,) * 4 for each in profiles))]

    write_table(path, ["piece_id", *header], map(row, pieces, planned))


def in_columns(passes: Collection[ProfiledPass]) -> list[ProfiledPass]:
    """The passes in the order of their columns: the optional one comes last."""
    return [name for name in reversed(PROFILED_PASSES) if name in passes]
