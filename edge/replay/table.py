"""What a replay shows: each piece as recorded and as replayed, and the means of both."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import astuple, fields
from datetime import datetime
from statistics import fmean

from platevision.core.profiles import SETTING_COLUMNS, ProfiledPass, ThicknessProfile
from platevision.core.records.pieces import PieceRecord
from platevision.core.records.setups import Advice
from platevision.edge.history.summaries import summarise
from platevision.edge.replay.run import Replayed
from platevision.tables.rows import Cell

RUNS = ("recorded", "replayed")
FIGURES = {
    "width_mm": "Finished width, mm",
    "intermediate_area_mm2": "Intermediate crop, mm²",
    "area_mm2": "Finished crop, mm²",
    "predicted_area_mm2": "Predicted crop, mm²",
    "prediction_error_mm": "Prediction error, mm",
    "expected_saving_mm2": "Expected saving, mm²",
}
WHOLE_PLATE = {"length_mm": "Finished length, mm", "camber_mm": "Camber, mm", "yield_percent": "Yield, %"}
# The columns of each pass's advice: its four settings, its reason and its expected saving.
ADVICE_COLUMNS: dict[ProfiledPass, tuple[str, ...]] = {
    "sizing": (*SETTING_COLUMNS["sizing"], "sizing_reason", "sizing_saving_mm2"),
    "broadsiding": (*SETTING_COLUMNS["broadsiding"], "reason", "expected_saving_mm2"),
}
SIDES = {
    "sizing_saving_mm2": "Expected saving by sizing, mm²",
    "width_prediction_error_mm": "Width prediction error, mm",
}


class ReplayTable:
    """Makes the rows, and keeps count of what they show. Only a mill that `has_sizing` limits gets its columns."""

    def __init__(self, has_sizing: bool) -> None:
        self.pieces = self.changed_advice = self.with_notes = 0
        self._values: dict[str, list[tuple[Cell, Cell]]] = defaultdict(list)
        self._titles = FIGURES | WHOLE_PLATE | (SIDES if has_sizing else {})
        self._before_note = list(dict.fromkeys([*FIGURES, *ADVICE_COLUMNS["broadsiding"]]))
        self._after_note = list(dict.fromkeys([*WHOLE_PLATE, *([*ADVICE_COLUMNS["sizing"], *SIDES] * has_sizing)]))
        shown = self._before_note + self._after_note
        self._settings = [name for names in SETTING_COLUMNS.values() for name in names if name in shown]

    @property
    def header(self) -> list[str]:
        before, after = (
            [f"{run}_{name}" for name in names for run in RUNS] for names in (self._before_note, self._after_note)
        )
        return ["piece_id", "time", *before, "note", *after]

    def row(self, replayed: Replayed) -> list[Cell]:
        """One piece's cells, in the order of `header`."""
        record = replayed.recorded
        old = _figures(record, {name: profile.advice for name, profile in record.profiles.items()})
        new = _figures(replayed.again, replayed.advice)
        self.pieces += 1
        self.changed_advice += any(old[name] != new[name] for name in self._settings)
        self.with_notes += bool(replayed.note)
        for name in self._titles:
            self._values[name].append((old[name], new[name]))
        when = datetime.fromtimestamp(record.created_at).astimezone().isoformat(timespec="seconds")
        before, after = (
            [run[name] for name in names for run in (old, new)] for names in (self._before_note, self._after_note)
        )
        return [record.piece_id, when, *before, replayed.note, *after]

    def means(self) -> list[list[str]]:
        """For each figure: its name, a count of pieces, and both means, which cover the same pieces if they can."""
        rows = []
        for name, title in self._titles.items():
            values = self._values[name]
            pairs = [pair for pair in values if None not in pair] or [pair for pair in values if pair != (None, None)]
            runs = [[float(value) for pair in pairs if (value := pair[run]) is not None] for run in range(2)]
            digits = 0 if name.endswith("mm2") else 2
            rows.append([title, str(len(pairs)), *(f"{fmean(run):,.{digits}f}" if run else "-" for run in runs)])
        return rows


def _figures(record: PieceRecord, advice: Mapping[ProfiledPass, Advice | None]) -> dict[str, Cell]:
    widths_mm = [shape.width_mm for shape in record.shapes("finishing").values()]
    row = summarise(record)
    figures: dict[str, Cell] = {
        **row,
        "yield_percent": None if (share := row["yield_share"]) is None else round(100 * float(share), 3),
        "width_mm": round(fmean(widths_mm), 2) if widths_mm else None,
    }
    for name, columns in ADVICE_COLUMNS.items():
        figures |= zip(columns, _advice_cells(advice.get(name)), strict=True)
    return figures


def _advice_cells(advice: Advice | None) -> list[Cell]:
    settings = astuple(advice.settings) if advice and advice.settings else (None,) * len(fields(ThicknessProfile))
    return [*settings, advice.reason, round(advice.expected_saving_mm2)] if advice else [*settings, None, None]
