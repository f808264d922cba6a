"""What a replay shows: each piece as recorded and as replayed, and the means of both."""

from collections import defaultdict
from dataclasses import astuple
from datetime import datetime
from statistics import fmean

from platevision.core.profiles import SETTING_COLUMNS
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
PAIRED = (*FIGURES, *SETTING_COLUMNS["broadsiding"], "reason")
HEADER = (
    *("piece_id", "time", *(f"{run}_{name}" for name in PAIRED for run in RUNS), "note"),
    *(f"{run}_{name}" for name in WHOLE_PLATE for run in RUNS),
)


class ReplayTable:
    """Makes the rows, and keeps count of what they show."""

    def __init__(self) -> None:
        self.pieces = self.changed_advice = self.with_notes = 0
        self._values: dict[str, list[tuple[Cell, Cell]]] = defaultdict(list)

    def row(self, replayed: Replayed) -> list[Cell]:
        """One piece's cells, in the order of HEADER."""
        record = replayed.recorded
        old = _figures(record, record.broadsiding.advice)
        new = _figures(replayed.again, replayed.advice)
        self.pieces += 1
        self.changed_advice += any(old[name] != new[name] for name in SETTING_COLUMNS["broadsiding"])
        self.with_notes += bool(replayed.note)
        for name in FIGURES | WHOLE_PLATE:
            self._values[name].append((old[name], new[name]))
        when = datetime.fromtimestamp(record.created_at).astimezone().isoformat(timespec="seconds")
        paired, whole = ([run[name] for name in names for run in (old, new)] for names in (PAIRED, WHOLE_PLATE))
        return [record.piece_id, when, *paired, replayed.note, *whole]

    def means(self) -> list[list[str]]:
        """For each figure: its name, a count of pieces, and both means, which cover the same pieces if they can."""
        rows = []
        for name, title in (FIGURES | WHOLE_PLATE).items():
            values = self._values[name]
            pairs = [pair for pair in values if None not in pair] or [pair for pair in values if pair != (None, None)]
            runs = [[float(value) for pair in pairs if (value := pair[run]) is not None] for run in range(2)]
            digits = 0 if name.endswith("mm2") else 2
            rows.append([title, str(len(pairs)), *(f"{fmean(run):,.{digits}f}" if run else "-" for run in runs)])
        return rows


def _figures(record: PieceRecord, advice: Advice | None) -> dict[str, Cell]:
    widths_mm = [shape.width_mm for shape in record.shapes("finishing").values()]
    settings = astuple(advice.settings) if advice and advice.settings else (None,) * len(SETTING_COLUMNS["broadsiding"])
    row = summarise(record)
    return {
        **row,
        "yield_percent": None if (share := row["yield_share"]) is None else round(100 * float(share), 3),
        **dict(zip(SETTING_COLUMNS["broadsiding"], settings, strict=True)),
        "width_mm": round(fmean(widths_mm), 2) if widths_mm else None,
        "expected_saving_mm2": round(advice.expected_saving_mm2) if advice else None,
        "reason": advice.reason if advice else None,
    }
