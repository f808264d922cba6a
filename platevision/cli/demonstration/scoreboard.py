"""The demo's table, its summary, and its verdict on whether the chain really worked."""

from dataclasses import dataclass

import numpy as np
import typer

from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, irregular_area_mm2, symmetric
from platevision.core.pieces import Piece
from platevision.models.plan_view.control import EXPLORING
from platevision.simulator.line import DRIFTED_MILL, HOLDING_SLABS, SimulatedPiece
from platevision.simulator.rolling import EXAMPLE_LIMITS

LEARNING_PLATES = 10  # on the first day, these need have neither a prediction nor advice
MM2_PER_M2 = 1e6
LEAST_SHARE_COMPLETE = 0.5  # steam may hide an end, and the model may decline a slab; but not most of the time
WORST_MEASUREMENT_MM = 2.0  # mean distance of a contour from the simulated truth
WORST_PREDICTION_MM = 10.0  # the same, averaged over all plates
SKEWED_ABOVE = 1.4  # the crop over that of the same ends made symmetric

FIRST_DAY = """
The first day: the service has no history and no model, and learns from each plate."""
HEADER = f"""
Simulated mill. Up to {HOLDING_SLABS} slabs wait between roughing and finishing.
"Table" is the crop that the same slab would have had on the mill's own table.
Predictions are of symmetric ends. Skew adds to the crop; * marks much of it.
"held" slabs stay on the table, drawn at random for the dashboard's proof.

                    Settings rolled, mm      Crop of both ends, m²
Slab    Plate, mm  L1_b  L2_b  Dh_b   G_b  Predicted  Measured   Table  Saving"""
ROW = "{:6}  {:>9}  {:4.0f}  {:4.0f}  {:4.2f}  {:4.2f}  {:>9}  {:>9}  {:>5}  {:>6}"


@dataclass(frozen=True)
class _Score:
    """Of a plate whose finished ends were both measured."""

    drifted: bool
    spared: bool
    skewed: bool
    crop_mm2: float
    table_crop_mm2: float
    plate_mm2: float
    measurement_error_mm: float
    prediction_error_mm: float | None


class Scoreboard:
    """Prints each plate beside the simulator's truth, and keeps the totals."""

    def __init__(self, first_day: bool = False) -> None:
        self.first_day = first_day  # the service starts with nothing
        self._scores: list[_Score] = []
        self._plate_count = self._applied_count = self._spared_count = 0
        self._drifted = False
        self._faults: list[str] = []

    def introduce(self) -> None:
        """Print the legend and the headings of the table."""
        typer.echo(FIRST_DAY * self.first_day + HEADER)

    def add(self, outcome: SimulatedPiece) -> None:
        """Print and count one finished plate."""
        rolled, setup = outcome.rolled, outcome.setup
        if outcome.drifted and not self._drifted:
            self._drifted = True
            shrink = 1 - DRIFTED_MILL.tongue_drift
            typer.echo(f"--- the mill drifts: tongues shrink by {shrink:.0%}, and only the cameras can tell ---")
        self._plate_count += 1
        self._applied_count += setup.apply
        self._spared_count += _is_spared(outcome)
        broken = EXAMPLE_LIMITS.violations(rolled.broadsiding, outcome.twin.broadsiding, rolled.slab.plate_width_mm)
        self._faults += [f"{rolled.piece_id}: {limit}" for limit in broken]
        if score := _score(outcome):
            self._scores.append(score)
            if score.measurement_error_mm > WORST_MEASUREMENT_MM:
                self._faults.append(f"{rolled.piece_id} was measured {score.measurement_error_mm:.1f} mm off")
        typer.echo(_row(outcome, score))
        if not setup.apply and setup.code != "held_out":
            reason = "in advisory mode, nobody here takes the advice" if setup.mode == "advisory" else setup.reason
            typer.echo(f"        kept the mill's own settings: {reason}")
        elif setup.apply and (self.first_day or setup.reason.startswith(EXPLORING)):
            typer.echo(f"        {setup.reason}")

    def summarise(self) -> None:
        """Print the saving and the mean errors, if any plate was measured at both ends."""
        if not self._scores:
            return
        scores = self._scores
        typer.echo(f"\nSimulated result: {self._plate_count} rolled, {len(scores)} measured at both ends")
        if self._spared_count:
            typer.echo(f"  Kept on the table by draw or mode    {self._spared_count}, left out of the saving")
        if advised := [score for score in scores if not score.spared]:
            saved_mm2 = sum(score.table_crop_mm2 - score.crop_mm2 for score in advised)
            steel = saved_mm2 / sum(score.plate_mm2 for score in advised)
            typer.echo(f"  Crop saved against the mill's table  {_saving(advised):.0%}, or {steel:.2%} of the steel")
        before, after = ([score for score in advised if score.drifted == drifted] for drifted in (False, True))
        if before and after:
            typer.echo(f"  Before and after the drift           {_saving(before):.0%} and {_saving(after):.0%}")
        if self.first_day and len(advised) > LEARNING_PLATES:
            first, later = _saving(advised[:LEARNING_PLATES]), _saving(advised[LEARNING_PLATES:])
            typer.echo(f"  In the first {LEARNING_PLATES} plates, and after    {first:.0%} and {later:.0%}")
        measurement_error_mm = np.mean([score.measurement_error_mm for score in scores])
        typer.echo(f"  Measured contour against the truth   {measurement_error_mm:.2f} mm off on average")
        if errors_mm := self._prediction_errors_mm():
            typer.echo(f"  Predicted contour against measured   {np.mean(errors_mm):.2f} mm off on average")

    def problems(self) -> list[str]:
        """Each way in which the run fell short, in words."""
        errors_mm, problems = self._prediction_errors_mm(), list(self._faults)
        taught = self._plate_count - LEARNING_PLATES * self.first_day
        counts = {
            "were measured at both ends": (len(self._scores), self._plate_count),
            "were predicted and measured": (len(errors_mm), taught),
            "were rolled with recommended settings": (self._applied_count, taught - self._spared_count),
        }
        for what, (count, due) in counts.items():
            if count < LEAST_SHARE_COMPLETE * due:
                problems.append(f"only {count} of {due} plates {what}")
        if errors_mm and np.mean(errors_mm) > WORST_PREDICTION_MM:
            problems.append(f"predictions were {np.mean(errors_mm):.1f} mm off")
        return problems

    def _prediction_errors_mm(self) -> list[float]:
        return [score.prediction_error_mm for score in self._scores if score.prediction_error_mm is not None]


def _is_spared(outcome: SimulatedPiece) -> bool:
    """Held out, or rolled while someone had left closed loop on the dashboard: no fault of the chain."""
    return outcome.setup.code == "held_out" or outcome.setup.mode != "closed_loop"


def _row(outcome: SimulatedPiece, score: _Score | None) -> str:
    rolled, prediction = outcome.rolled, outcome.prediction
    size = f"{rolled.slab.target_thickness_mm:.0f} x {rolled.slab.plate_width_mm:.0f}"
    predicted = _m2(prediction.head_area_mm2 + prediction.tail_area_mm2) if prediction else "-"
    measured, saving = "refused ", "-"
    if score:
        measured, saving = _m2(score.crop_mm2) + ("*" if score.skewed else " "), f"{_saving([score]):.0%}"
    if outcome.setup.code == "held_out":
        saving = "held"
    table = _m2(_true_crop_mm2(outcome.twin))
    return ROW.format(rolled.piece_id, size, *rolled.broadsiding.as_array(), predicted, measured, table, saving)


def _score(outcome: SimulatedPiece) -> _Score | None:
    if outcome.measured is None:
        return None
    measured_mm = np.array([outcome.measured[end].contour_mm for end in END_NAMES])
    prediction, slab = outcome.prediction, outcome.rolled.slab
    missed_mm = np.abs(symmetric(measured_mm) - [prediction.head_mm, prediction.tail_mm]) if prediction else None
    crop_mm2 = sum(end.area_mm2 for end in outcome.measured.values())
    return _Score(
        drifted=outcome.drifted,
        spared=_is_spared(outcome),
        skewed=crop_mm2 > SKEWED_ABOVE * irregular_area_mm2(symmetric(measured_mm), slab.plate_width_mm).sum(),
        crop_mm2=crop_mm2,
        table_crop_mm2=_true_crop_mm2(outcome.twin),
        plate_mm2=slab.plate_width_mm * slab.plate_length_mm,
        measurement_error_mm=float(np.abs(measured_mm - _true_contours_mm(outcome.rolled)).mean()),
        prediction_error_mm=None if missed_mm is None else float(missed_mm.mean()),
    )


def _true_contours_mm(piece: Piece) -> Array:
    assert piece.finished
    return np.array([piece.finished.head_mm, piece.finished.tail_mm])


def _true_crop_mm2(piece: Piece) -> float:
    return float(irregular_area_mm2(_true_contours_mm(piece), piece.slab.plate_width_mm).sum())


def _saving(scores: list[_Score]) -> float:
    return 1 - sum(score.crop_mm2 for score in scores) / sum(score.table_crop_mm2 for score in scores)


def _m2(area_mm2: float) -> str:
    return f"{area_mm2 / MM2_PER_M2:.3f}"
