"""The demo's table, its summary, and its verdict on whether the chain really worked."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import typer

from platevision.cli.demonstration.scores import Loss, faults, is_skewed, is_spared, outline_errors_mm, whole_outline
from platevision.core.arrays import Array
from platevision.core.pieces import Route
from platevision.core.profiles import PROFILED_PASSES, ProfiledPass
from platevision.models.plan_view.control import EXPLORING
from platevision.simulator.control_room import SimulatedPiece
from platevision.simulator.layouts import Layout
from platevision.simulator.rolling import DRIFTED_MILL

LEARNING_PLATES = 10  # on the first day, these need have neither a prediction nor advice
SAVING_PLATES = 30  # a run of this many must save steel; a shorter one may be unlucky
MM2_PER_M2 = 1e6
LEAST_SHARE_COMPLETE = 0.5  # steam may hide an end, and the model may decline a slab; but not most of the time
WORST_PREDICTION_MM = 10.0  # mean distance from what was measured, averaged over all plates

SHAPED: dict[ProfiledPass, str] = {"sizing": "sides", "broadsiding": "ends"}
MEASURED: dict[ProfiledPass, str] = {"broadsiding": "contour", "sizing": "widths"}
TOTALS: dict[str, tuple[ProfiledPass, ...]] = {
    "Lost at the ends": ("broadsiding",),
    "Lost at the sides": ("sizing",),
    "Lost together": PROFILED_PASSES,
}
FIRST_DAY = """
The first day: the service has no history and no model, and learns from each plate."""
HEADER = """
Simulated mill: {description}
The sizing profile shapes the sides, and the broadsiding profile the ends.
"Table" is what the same slab would have lost on the mill's own table.
Predictions are of symmetric ends. Skew adds to the crop; * marks much of it.
"held" slabs stay on the table, drawn at random for the dashboard's proof.

                          Settings rolled, mm    Steel lost, m²
Slab    Plate, mm          L1   L2     Dh     G  Predicted Measured  Table Saved"""
ROW = "{:6}  {:>9}  {:5}  {:21}  {:>9} {:>9} {:>5} {:>5}"
SETTINGS = "{:3.0f}  {:3.0f}  {:z5.2f}  {:4.2f}"
TOTAL = "  {:29}{:>8}{:>8}{:>8}{:>11}"
FIGURE = "  {:37}{}"
ORDER_WORDS = {
    "fits": "makes its order",
    "marginal": "may just miss its order",
    "short": "MISSES its order",
    "unknown": "no order",
}
UNPROFILED: dict[Route, str] = {"straight": "rolled straight", "cross": "cross-rolled"}


@dataclass(frozen=True)
class _Score:
    """What the totals need of one plate."""

    drifted: bool
    losses: Mapping[ProfiledPass, Loss]
    thickness_mm: float
    areas_mm2: tuple[float, float]  # on the mill's table, and as rolled
    usable_mm2: tuple[float, float]


class Scoreboard:
    """Prints each plate beside the simulator's truth, and keeps the totals."""

    def __init__(self, layout: Layout, first_day: bool = False) -> None:
        self.layout = layout
        self.first_day = first_day  # the service starts with nothing
        self._scores: list[_Score] = []
        self._advised: list[_Score] = []  # broadsided and not spared: only these have a part in the saving
        self._routes: Counter[Route] = Counter()
        self._applied: Counter[ProfiledPass] = Counter()
        self._off_width_count = self._flagged_count = 0
        self._faults: list[str] = []
        self._outline_errors_mm: list[tuple[float, float, float]] = []

    def introduce(self) -> None:
        """Print the legend and the headings of the table."""
        typer.echo(FIRST_DAY * self.first_day + HEADER.format(description=self.layout.description))

    def add(self, outcome: SimulatedPiece) -> None:
        """Print and count one finished plate."""
        if outcome.drifted and not (self._scores and self._scores[-1].drifted):
            shrink = 1 - DRIFTED_MILL.tongue_drift
            typer.echo(f"--- the mill drifts: tongues shrink by {shrink:.0%}, and only the cameras can tell ---")
        self._scores.append(score := _score(outcome))
        if outcome.rolled.route == "broadsided" and not is_spared(outcome):
            self._advised.append(score)
        self._routes[outcome.rolled.route] += 1
        self._applied.update(name for name, setup in outcome.setups.items() if setup.apply)
        self._off_width_count += bool(outcome.off_width_mm)
        self._flagged_count += bool(outcome.off_width_mm and outcome.flagged)
        self._outline_errors_mm += filter(None, [outline_errors_mm(outcome)])
        self._faults += faults(outcome)
        for name, loss in score.losses.items():
            typer.echo(_row(outcome, name, loss))
        for note in _notes(outcome, self.first_day):
            typer.echo(f"        {note}")

    def summarise(self) -> None:
        """Print the saving and the mean errors, if any plate was rolled."""
        if not self._scores:
            return
        measured = f"{len(self._errors_mm('broadsiding'))} measured at both ends, {len(self._outline_errors_mm)} whole"
        typer.echo(f"\nSimulated result: {len(self._scores)} rolled, {measured}")
        for label, figure in self._figures():
            typer.echo(FIGURE.format(label, figure))
        if self._advised:
            typer.echo(f"\nThe {len(self._advised)} advised, against the mill's table, on the simulator's truth:")
            typer.echo("\n".join(self._totals()))

    def problems(self) -> list[str]:
        """Each way in which the run fell short, in words."""
        problems, plate_count, learning = list(self._faults), len(self._scores), LEARNING_PLATES * self.first_day
        predictable = (self._routes["broadsided"] - learning - self._off_width_count) * self.layout.sees_roughing
        counts = {
            "were measured at both ends": (len(self._errors_mm("broadsiding")), plate_count),
            "had their whole outline measured": (len(self._outline_errors_mm), plate_count),
        }
        for name, shaped in SHAPED.items():
            errors_mm = self._errors_mm(name, predicted=True)
            counts[f"had their {shaped} predicted and measured"] = len(errors_mm), predictable
            counts[f"were rolled with recommended {name} settings"] = self._applied[name], len(self._advised) - learning
            if errors_mm and np.mean(errors_mm) > WORST_PREDICTION_MM:
                problems.append(f"predictions of the {shaped} were {np.mean(errors_mm):.1f} mm off")
            is_long = plate_count - self._spared_count() >= SAVING_PLATES
            if is_long and self._advised and _saving(self._advised, [name]) <= 0:
                problems.append(f"{plate_count} plates saved nothing at the {shaped} against the mill's table")
        few = {what: (count, due) for what, (count, due) in counts.items() if count < LEAST_SHARE_COMPLETE * due}
        return problems + [f"only {count} of {due} plates {what}" for what, (count, due) in few.items()]

    def _figures(self) -> Iterator[tuple[str, str]]:
        for route, words in UNPROFILED.items():
            if self._routes[route]:
                yield words.capitalize(), f"{self._routes[route]}, left out of the saving"
        if self._off_width_count:
            yield "Off their width", f"{self._off_width_count}, with {self._flagged_count} flagged"
        if self._spared_count():
            yield "Kept on the table by draw or mode", f"{self._spared_count()}, left out of the saving"
        for name, shape in MEASURED.items():
            for label, predicted in (("Measured {} against the truth", False), ("Predicted {} against measured", True)):
                if errors_mm := self._errors_mm(name, predicted):
                    yield label.format(shape), f"{np.mean(errors_mm):.2f} mm off on average"
        if self._outline_errors_mm:
            length_mm, camber_mm, _ = np.mean(self._outline_errors_mm, axis=0)
            yield "Length and camber against the truth", f"{length_mm:.1f} and {camber_mm:.1f} mm off on average"

    def _totals(self) -> Iterator[str]:
        advised = self._advised
        areas_mm2 = np.sum([score.areas_mm2 for score in advised], axis=0)
        yield TOTAL.format("Share of the steel", "Table", "Rolled", "Saved", "By weight")
        for label, names in TOTALS.items():
            shares = (f"{share:.2%}" for share in _lost_mm2(advised, names) / areas_mm2)
            savings = (f"{_saving(advised, names, by_weight):z.0%}" for by_weight in (False, True))
            yield TOTAL.format(label, *shares, *savings)
        yields = np.sum([score.usable_mm2 for score in advised], axis=0) / areas_mm2
        yield TOTAL.format("Yield, after camber and trim", *(f"{share:.2%}" for share in yields), "", "").rstrip()
        yield "  The dashboard's Proof estimates the saving by weight."
        before, after = ([score for score in advised if score.drifted == drifted] for drifted in (False, True))
        if before and after:
            yield f"  Together, {_saving(before):z.0%} was saved before the drift and {_saving(after):z.0%} after it."
        if self.first_day and len(advised) > LEARNING_PLATES:
            first, later = _saving(advised[:LEARNING_PLATES]), _saving(advised[LEARNING_PLATES:])
            yield f"  Together, the first {LEARNING_PLATES} plates saved {first:z.0%} and the rest {later:z.0%}."

    def _spared_count(self) -> int:
        return self._routes["broadsided"] - len(self._advised)

    def _errors_mm(self, profiled_pass: ProfiledPass, predicted: bool = False) -> list[float]:
        losses = (score.losses[profiled_pass] for score in self._scores)
        errors_mm = (loss.prediction_error_mm if predicted else loss.measurement_error_mm for loss in losses)
        return [error_mm for error_mm in errors_mm if error_mm is not None]


def _score(outcome: SimulatedPiece) -> _Score:
    twin, plate = outcome.twin, outcome.plate
    return _Score(
        outcome.drifted,
        {"sizing": Loss.at_sides(outcome), "broadsiding": Loss.at_ends(outcome)},
        outcome.rolled.slab.target_thickness_mm,
        (float(twin.area_mm2), float(plate.area_mm2)),
        (float(twin.usable_mm2), float(plate.usable_mm2)),
    )


def _row(outcome: SimulatedPiece, profiled_pass: ProfiledPass, loss: Loss) -> str:
    rolled = outcome.rolled
    size = f"{rolled.slab.target_thickness_mm:.0f} x {rolled.slab.plate_width_mm:.0f}"
    names = (rolled.piece_id, size) if profiled_pass == PROFILED_PASSES[0] else ("", "")
    mark = "*" if profiled_pass == "broadsiding" and is_skewed(outcome.plate) else " "
    measured = "refused " if loss.measured_mm2 is None else _m2(loss.measured_mm2) + mark
    settings, table = SETTINGS.format(*rolled.profiles[profiled_pass].as_array()), _m2(loss.table_mm2)
    saving = (
        "held" if outcome.setups[profiled_pass].code == "held_out" else f"{1 - loss.true_mm2 / loss.table_mm2:z.0%}"
    )
    if rolled.route != "broadsided":
        settings, table, saving = f"none: {UNPROFILED[rolled.route]}", "-", "-"
    return ROW.format(*names, SHAPED[profiled_pass], settings, _m2(loss.predicted_mm2), measured, table, saving)


def _notes(outcome: SimulatedPiece, first_day: bool) -> Iterator[str]:
    remarks: dict[str, list[str]] = {}  # what each is about, so that one for both profiles is said once
    for name, setup in outcome.setups.items():
        if setup.apply and (first_day or setup.reason.startswith(EXPLORING)):
            remarks.setdefault(setup.reason, []).append(SHAPED[name])
        elif not setup.apply and setup.code != "held_out" and outcome.rolled.route == "broadsided":
            reason = "in advisory mode, nobody here takes the advice" if setup.mode == "advisory" else setup.reason
            remarks.setdefault(f"kept the mill's own settings: {reason}", []).append(SHAPED[name])
    yield from (f"{' and '.join(shapes)}: {remark}" for remark, shapes in remarks.items())
    if off_mm := outcome.off_width_mm:
        verdict = "flagged, and not learned from" if outcome.flagged else "not flagged"
        yield f"came out {abs(off_mm):.0f} mm too {'wide' if off_mm > 0 else 'narrow'}: {verdict}"
    if outline := whole_outline(outcome):
        size = f"{outline.length_mm / 1000:.2f} m long, camber {outline.camber_mm:+z.0f} mm"
        yield f"{size}, yield {outline.yield_share:.1%}; {ORDER_WORDS[outcome.cuts.fit if outcome.cuts else 'unknown']}"
    else:
        yield f"no outline: {outcome.outline.reason if outcome.outline else 'none was published for this plate'}"
    yield from (f"WRONG PIECE: {mistake}" for mistake in outcome.wrong_ends)


def _lost_mm2(scores: list[_Score], names: Iterable[ProfiledPass], by_weight: bool = False) -> Array:
    """The loss under these profiles, (2,): on the mill's table, and as rolled."""
    weights = [score.thickness_mm if by_weight else 1.0 for score in scores]
    each_mm2 = [[(score.losses[name].table_mm2, score.losses[name].true_mm2) for score in scores] for name in names]
    return np.asarray(weights @ np.sum(each_mm2, axis=0))


def _saving(scores: list[_Score], names: Iterable[ProfiledPass] = PROFILED_PASSES, by_weight: bool = False) -> float:
    table_mm2, rolled_mm2 = _lost_mm2(scores, names, by_weight)
    return float(1 - rolled_mm2 / table_mm2)


def _m2(area_mm2: float | None) -> str:
    return "-" if area_mm2 is None else f"{area_mm2 / MM2_PER_M2:.3f}"
