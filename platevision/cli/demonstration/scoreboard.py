"""The demo's table, its summary, and its verdict on whether the chain really worked."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import typer

from platevision.core.arrays import Array
from platevision.core.contours import END_NAMES, irregular_area_mm2, symmetric
from platevision.core.pieces import Piece, Route
from platevision.models.plan_view.control import EXPLORING
from platevision.simulator.control_room import SimulatedPiece
from platevision.simulator.layouts import Layout
from platevision.simulator.passes import trim_of
from platevision.simulator.rolling import BROADSIDING_LIMITS, DRIFTED_MILL

LEARNING_PLATES = 10  # on the first day, these need have neither a prediction nor advice
SAVING_PLATES = 30  # a run of this many must save crop; a shorter one may be unlucky
MM2_PER_M2 = 1e6
LEAST_SHARE_COMPLETE = 0.5  # steam may hide an end, and the model may decline a slab; but not most of the time
WORST_MEASUREMENT_MM = 2.0  # mean distance of a contour from the simulated truth
WORST_OUTLINE_MM = 30.0, 15.0  # the errors of the whole plate's length and camber
WORST_PREDICTION_MM = 10.0  # the same, averaged over all plates
SKEWED_ABOVE = 1.4  # the crop over that of the same ends made symmetric

FIRST_DAY = """
The first day: the service has no history and no model, and learns from each plate."""
HEADER = """
Simulated mill: {description}
"Table" is the crop that the same slab would have had on the mill's own table.
Predictions are of symmetric ends. Skew adds to the crop; * marks much of it.
"held" slabs stay on the table, drawn at random for the dashboard's proof.

                    Settings rolled, mm      Crop of both ends, m²
Slab    Plate, mm  L1_b  L2_b  Dh_b   G_b  Predicted  Measured   Table  Saving"""
ROW = "{:6}  {:>9}  {:22}  {:>9}  {:>9}  {:>5}  {:>6}"
SETTINGS = "{:4.0f}  {:4.0f}  {:4.2f}  {:4.2f}"
ORDER_WORDS = {
    "fits": "makes its order",
    "marginal": "may just miss its order",
    "short": "MISSES its order",
    "unknown": "no order",
}
UNPROFILED: dict[Route, str] = {"straight": "rolled straight", "cross": "cross-rolled"}


@dataclass(frozen=True)
class _Score:
    """Of a plate whose finished ends were both measured."""

    drifted: bool
    spared: bool  # or not broadsided: it has no part in the saving
    skewed: bool
    crop_mm2: float
    table_crop_mm2: float
    plate_mm2: float
    thickness_mm: float
    measurement_error_mm: float
    prediction_error_mm: float | None


class Scoreboard:
    """Prints each plate beside the simulator's truth, and keeps the totals."""

    def __init__(self, layout: Layout, first_day: bool = False) -> None:
        self.layout = layout
        self.first_day = first_day  # the service starts with nothing
        self._scores: list[_Score] = []
        self._routes: Counter[Route] = Counter()
        self._applied_count = self._spared_count = self._off_width_count = self._flagged_count = 0
        self._drifted = False
        self._faults: list[str] = []
        self._outline_errors_mm: list[tuple[float, float]] = []

    def introduce(self) -> None:
        """Print the legend and the headings of the table."""
        typer.echo(FIRST_DAY * self.first_day + HEADER.format(description=self.layout.description))

    def add(self, outcome: SimulatedPiece) -> None:
        """Print and count one finished plate."""
        if outcome.drifted and not self._drifted:
            self._drifted = True
            shrink = 1 - DRIFTED_MILL.tongue_drift
            typer.echo(f"--- the mill drifts: tongues shrink by {shrink:.0%}, and only the cameras can tell ---")
        self._routes[outcome.rolled.route] += 1
        self._applied_count += outcome.setup.apply
        self._spared_count += _is_broadsided(outcome) and _is_spared(outcome)
        self._off_width_count += bool(outcome.off_width_mm)
        self._flagged_count += bool(outcome.off_width_mm and outcome.flagged)
        if score := _score(outcome):
            self._scores.append(score)
        self._outline_errors_mm += filter(None, [_outline_errors_mm(outcome)])
        self._faults += _faults(outcome, score)
        typer.echo(_row(outcome, score))
        for note in _notes(outcome, self.first_day):
            typer.echo(f"        {note}")

    def summarise(self) -> None:
        """Print the saving and the mean errors, if any plate was measured at both ends."""
        if not self._scores:
            return
        scores = self._scores
        typer.echo(f"\nSimulated result: {self._routes.total()} rolled, {len(scores)} measured at both ends")
        for route, words in UNPROFILED.items():
            if self._routes[route]:
                typer.echo(f"  {words.capitalize():37}{self._routes[route]}, left out of the saving")
        if self._off_width_count:
            typer.echo(
                f"  Off their width                      {self._off_width_count}, with {self._flagged_count} flagged"
            )
        if self._spared_count:
            typer.echo(f"  Kept on the table by draw or mode    {self._spared_count}, left out of the saving")
        if advised := self._advised():
            saved_mm2 = sum(score.table_crop_mm2 - score.crop_mm2 for score in advised)
            steel = saved_mm2 / sum(score.plate_mm2 for score in advised)
            typer.echo(f"  Crop saved against the mill's table  {_saving(advised):.0%}, or {steel:.2%} of the steel")
            by_weight = _saving(advised, by_weight=True)
            typer.echo(f"  The same by weight, not by area      {by_weight:.0%}, which the dashboard's Proof estimates")
        before, after = ([score for score in advised if score.drifted == drifted] for drifted in (False, True))
        if before and after:
            typer.echo(f"  Before and after the drift           {_saving(before):.0%} and {_saving(after):.0%}")
        if self.first_day and len(advised) > LEARNING_PLATES:
            first, later = _saving(advised[:LEARNING_PLATES]), _saving(advised[LEARNING_PLATES:])
            typer.echo(f"  In the first {LEARNING_PLATES} plates, and after    {first:.0%} and {later:.0%}")
        measurement_error_mm = np.mean([score.measurement_error_mm for score in scores])
        typer.echo(f"  Measured contour against the truth   {measurement_error_mm:.2f} mm off on average")
        if outlines := self._outline_errors_mm:
            length_mm, camber_mm = np.mean(outlines, axis=0)
            errors = f"length {length_mm:.1f} mm and camber {camber_mm:.1f} mm off"
            typer.echo(f"  Whole outlines against the truth     {len(outlines)}, with {errors}")
        if errors_mm := self._prediction_errors_mm():
            typer.echo(f"  Predicted contour against measured   {np.mean(errors_mm):.2f} mm off on average")

    def problems(self) -> list[str]:
        """Each way in which the run fell short, in words."""
        errors_mm, problems = self._prediction_errors_mm(), list(self._faults)
        plate_count, taught = self._routes.total(), self._routes["broadsided"] - LEARNING_PLATES * self.first_day
        predictable = taught - self._off_width_count if self.layout.sees_roughing else 0
        counts = {
            "were measured at both ends": (len(self._scores), plate_count),
            "had their whole outline measured": (len(self._outline_errors_mm), plate_count),
            "were predicted and measured": (len(errors_mm), predictable),
            "were rolled with recommended settings": (self._applied_count, taught - self._spared_count),
        }
        for what, (count, due) in counts.items():
            if count < LEAST_SHARE_COMPLETE * due:
                problems.append(f"only {count} of {due} plates {what}")
        if errors_mm and np.mean(errors_mm) > WORST_PREDICTION_MM:
            problems.append(f"predictions were {np.mean(errors_mm):.1f} mm off")
        if plate_count - self._spared_count >= SAVING_PLATES and (advised := self._advised()) and _saving(advised) <= 0:
            problems.append(f"{plate_count} plates saved no crop against the mill's table")
        return problems

    def _advised(self) -> list[_Score]:
        return [score for score in self._scores if not score.spared]

    def _prediction_errors_mm(self) -> list[float]:
        return [score.prediction_error_mm for score in self._scores if score.prediction_error_mm is not None]


def _is_spared(outcome: SimulatedPiece) -> bool:
    """Held out, or rolled while someone had left closed loop on the dashboard: no fault of the chain."""
    return outcome.setup.code == "held_out" or outcome.setup.mode != "closed_loop"


def _is_broadsided(outcome: SimulatedPiece) -> bool:
    return outcome.rolled.route == "broadsided"


def _faults(outcome: SimulatedPiece, score: _Score | None) -> Iterator[str]:
    """What must not happen even once."""
    rolled, name = outcome.rolled, outcome.rolled.piece_id
    yield from outcome.wrong_ends
    if _is_broadsided(outcome):
        planned_mm = rolled.slab.plate_width_mm - outcome.off_width_mm
        for limit in BROADSIDING_LIMITS.violations(rolled.broadsiding, outcome.twin.broadsiding, planned_mm):
            yield f"{name}: {limit}"
    elif outcome.setup.valid:
        yield f"{name} was advised, though it is {UNPROFILED[rolled.route]}"
    if score and score.measurement_error_mm > WORST_MEASUREMENT_MM:
        yield f"{name} was measured {score.measurement_error_mm:.1f} mm off"
    if (errors_mm := _outline_errors_mm(outcome)) and np.greater(errors_mm, WORST_OUTLINE_MM).any():
        yield f"{name} was measured {errors_mm[0]:.0f} mm off in length, and {errors_mm[1]:.0f} mm in camber"
    if outcome.off_width_mm and outcome.measured and outcome.flagged != set(END_NAMES):
        yield f"{name} was {abs(outcome.off_width_mm):.0f} mm off its width, and was published without a flag"
    if outcome.flagged and not outcome.off_width_mm:
        yield f"{name} was flagged, though it had its width"


def _notes(outcome: SimulatedPiece, first_day: bool) -> Iterator[str]:
    setup = outcome.setup
    if setup.apply and (first_day or setup.reason.startswith(EXPLORING)):
        yield setup.reason
    elif not setup.apply and setup.code != "held_out" and _is_broadsided(outcome):
        reason = "in advisory mode, nobody here takes the advice" if setup.mode == "advisory" else setup.reason
        yield f"kept the mill's own settings: {reason}"
    if off_mm := outcome.off_width_mm:
        verdict = "flagged, and not learned from" if outcome.flagged else "not flagged"
        yield f"came out {abs(off_mm):.0f} mm too {'wide' if off_mm > 0 else 'narrow'}: {verdict}"
    if (outline := outcome.outline) and outline.valid:
        size = f"{outline.length_mm / 1000:.2f} m long, camber {outline.camber_mm:+z.0f} mm"
        yield f"{size}, yield {outline.yield_share:.1%}; {ORDER_WORDS[outcome.cuts.fit if outcome.cuts else 'unknown']}"
    elif outline:
        yield f"no outline: {outline.reason}"
    yield from (f"WRONG PIECE: {mistake}" for mistake in outcome.wrong_ends)


def _row(outcome: SimulatedPiece, score: _Score | None) -> str:
    rolled, prediction = outcome.rolled, outcome.prediction
    size = f"{rolled.slab.target_thickness_mm:.0f} x {rolled.slab.plate_width_mm:.0f}"
    predicted = _m2(prediction.head_area_mm2 + prediction.tail_area_mm2) if prediction else "-"
    measured, saving = "refused ", "-"
    if score:
        measured, saving = _m2(score.crop_mm2) + ("*" if score.skewed else " "), f"{_saving([score]):z.0%}"
    if outcome.setup.code == "held_out":
        saving = "held"
    settings, table = SETTINGS.format(*rolled.broadsiding.as_array()), _m2(_true_crop_mm2(outcome.twin))
    if not _is_broadsided(outcome):
        settings, table, saving = f"none: {UNPROFILED[rolled.route]}", "-", "-"
    return ROW.format(rolled.piece_id, size, settings, predicted, measured, table, saving)


def _score(outcome: SimulatedPiece) -> _Score | None:
    if outcome.measured is None:
        return None
    measured_mm = np.array([outcome.measured[end].contour_mm for end in END_NAMES])
    prediction, slab = outcome.prediction, outcome.rolled.slab
    missed_mm = np.abs(symmetric(measured_mm) - [prediction.head_mm, prediction.tail_mm]) if prediction else None
    crop_mm2 = sum(end.area_mm2 for end in outcome.measured.values())
    return _Score(
        drifted=outcome.drifted,
        spared=_is_spared(outcome) or not _is_broadsided(outcome),
        skewed=crop_mm2 > SKEWED_ABOVE * _crop_mm2(symmetric(measured_mm), outcome.rolled),
        crop_mm2=crop_mm2,
        table_crop_mm2=_true_crop_mm2(outcome.twin),
        plate_mm2=slab.plate_width_mm * slab.plate_length_mm,
        thickness_mm=slab.target_thickness_mm,
        measurement_error_mm=float(np.abs(measured_mm - _true_contours_mm(outcome.rolled)).mean()),
        prediction_error_mm=None if missed_mm is None else float(missed_mm.mean()),
    )


def _outline_errors_mm(outcome: SimulatedPiece) -> tuple[float, float] | None:
    """Of the length and of the camber, if the whole plate was measured."""
    if not ((outline := outcome.outline) and outline.valid and (true := outcome.shown)):
        return None
    return abs(outline.length_mm - true.own_outline_mm()[:, 0].max()), abs(outline.camber_mm - true.camber_mm)


def _true_contours_mm(piece: Piece) -> Array:
    assert piece.finished
    return np.array([piece.finished.head_mm, piece.finished.tail_mm])


def _true_crop_mm2(piece: Piece) -> float:
    return _crop_mm2(_true_contours_mm(piece), piece)


def _crop_mm2(contours_mm: Array, piece: Piece) -> float:
    return float(irregular_area_mm2(contours_mm, piece.slab.plate_width_mm, trim_of(piece)).sum())


def _saving(scores: list[_Score], by_weight: bool = False) -> float:
    weights = [score.thickness_mm if by_weight else 1.0 for score in scores]
    crop, table_crop = np.dot(weights, [(score.crop_mm2, score.table_crop_mm2) for score in scores])
    return float(1 - crop / table_crop)


def _m2(area_mm2: float) -> str:
    return f"{area_mm2 / MM2_PER_M2:.3f}"
