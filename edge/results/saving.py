"""The steel saved at the ends, at the sides and at both, judged against the slabs that stayed on the mill's own table.

The advised plates' loss was measured. Only what they would have lost on the table is estimated, from the plates that
were held out at random. Whichever loss is judged goes by "crop" here. docs/dashboard.md gives the method and its
simulated coverage.
"""

from collections import ChainMap
from dataclasses import dataclass
from math import exp, sqrt
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from platevision.core.arrays import Array
from platevision.edge.results.columns import PRODUCT_MIX, Columns, has_sizing

CONFIDENCE = 0.95
LEAST_PLATES = 20  # measured, in each group
SHRINKAGE_PLATES = 2.0  # the product mix's slopes are pulled towards 0 as if by this many plates
LEAST_SPREAD = 0.01  # a size that varies by less than 1% explains nothing
MOST_UNMEASURED = 0.2  # of all plates in the draw; beyond this, the measured ones may not stand for them
UNEQUAL_LOSS_Z = 2.58  # chance alone sets the groups' measured shares this far apart once in a hundred times
HARMLESS_GAP = 0.02  # between those shares; over a year, even a trifling one is beyond chance

Verdict = Literal["no_trial", "too_few", "doubtful", "saving", "loss", "undecided"]


class Loss(NamedTuple):
    """Steel that the advice should save."""

    words: str
    weights: tuple[str, ...]  # the columns that add up to it. A plate is measured if it has them all
    followed: tuple[str, ...]  # a plate was rolled with the advice if one of these columns says so

    def weights_kg(self, pieces: Columns) -> Array:
        """What each piece lost; NaN if that was not measured."""
        return np.asarray(np.sum([pieces[name] for name in self.weights], axis=0))


ENDS = Loss("crop", ("crop_kg",), ("followed",))
SIDES = Loss("at their sides", ("side_kg",), ("sizing_followed",))
TOGETHER = Loss("at their ends and sides together", ENDS.weights + SIDES.weights, ENDS.followed + SIDES.followed)
LOSSES = {"ends": ENDS, "sides": SIDES, "together": TOGETHER}


@dataclass(frozen=True)
class Group:
    """The advised slabs, or the held-out ones."""

    drawn: int
    measured: int
    followed: int  # rolled with the recommended settings
    mean_crop_kg: float | None


@dataclass(frozen=True)
class Interval:
    """An estimate with its interval. In a Proof, that is a confidence interval at the level CONFIDENCE."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Proof:
    """What the hold-out trial shows for a period."""

    verdict: Verdict
    statement: str
    notes: list[str]
    advised: Group
    held_out: Group
    simulated: bool
    table_crop_kg: Interval | None = None  # what the mean advised plate would have lost on the mill's table
    percent: Interval | None = None
    tonnes: Interval | None = None  # over the advised plates that were measured
    least_plates: int = LEAST_PLATES


def prove_each(pieces: Columns, is_share_set: bool) -> dict[str, Proof]:
    """The proof for the `ends`; and at a mill with a sizing profile, also for the `sides` and for both `together`."""
    losses = LOSSES if has_sizing(pieces) else {"ends": ENDS}
    return {name: prove(pieces, is_share_set, loss) for name, loss in losses.items()}


def notes_on_all(proofs: dict[str, Proof]) -> list[str]:
    """Each note once. One that does not hold for every proof says which it is for."""
    whose = {
        note: [name for name in proofs if note in proofs[name].notes] for each in proofs.values() for note in each.notes
    }
    return [
        note if len(names) == len(proofs) else f"{', '.join(names).capitalize()}: {note}"
        for note, names in whose.items()
    ]


def _with_loss(pieces: Columns, loss: Loss) -> Columns:
    """The pieces, with this loss as their `crop_kg`, and its advice as what they `followed`."""
    followed = np.max([pieces[name] for name in loss.followed], axis=0)
    return ChainMap({"crop_kg": loss.weights_kg(pieces), "followed": followed}, pieces)  # type: ignore[arg-type]


def prove(pieces: Columns, is_share_set: bool = True, loss: Loss = ENDS) -> Proof:
    """Estimate the saving by intention to treat, with a regression adjustment for the product mix.

    Each slab counts in the group that it was drawn for, whatever the model then said or the mill then rolled.
    `is_share_set` says whether the configuration has a hold_out_share. Only the notes depend on it.
    """
    pieces = _with_loss(pieces, loss)
    in_trial, measured = pieces["hold_out_share"] > 0, np.isfinite(pieces["crop_kg"])
    is_held_out, is_advised = in_trial & (pieces["held_out"] == 1), in_trial & (pieces["held_out"] == 0)
    advised, held_out = _group(pieces, is_advised), _group(pieces, is_held_out)
    simulated = bool(pieces["simulated"][in_trial].any())
    if not in_trial.any():
        return Proof("no_trial", *_without_trial(len(in_trial), is_share_set), advised, held_out, simulated)
    warnings = _bias_warnings(advised, held_out)
    notes = warnings + _notes(pieces, in_trial, advised, held_out)
    if statement := _shortage(advised, held_out, _odds(pieces, is_held_out & measured)):
        return Proof("too_few", statement, notes, advised, held_out, simulated)
    assert advised.mean_crop_kg is not None
    crop_kg, table_kg = advised.mean_crop_kg, _crop_on_table(pieces, is_advised & measured, is_held_out & measured)
    if table_kg is None:
        statement = "The held-out plates say too little about the advised ones. Choose a longer period."
        return Proof("too_few", statement, notes, advised, held_out, simulated)
    bounds_kg = (table_kg.estimate, table_kg.low, table_kg.high)
    percent = Interval(*(100 * (1 - crop_kg / each_kg) for each_kg in bounds_kg))
    tonnes = Interval(*((each_kg - crop_kg) * advised.measured / 1000 for each_kg in bounds_kg))
    return Proof(*_verdict(percent, warnings, loss), notes, advised, held_out, simulated, table_kg, percent, tonnes)


def _without_trial(slabs: int, is_share_set: bool) -> tuple[str, list[str]]:
    """The statement and the notes for a period in which nothing was drawn."""
    what = "took part in the draw" if slabs else "was announced"
    if not is_share_set:
        note = "Set hold_out_share in the configuration, and run in advisory or closed-loop mode."
    elif slabs:
        note = "Only broadsided slabs are drawn, in advisory or closed-loop mode, and while no alarm stops advice."
    else:
        note = "Choose another period."
    return f"No slab {what} in this period, so there is nothing to compare with.", [note]


def _group(pieces: Columns, members: Array) -> Group:
    crop_kg = pieces["crop_kg"][members & np.isfinite(pieces["crop_kg"])]
    followed = np.count_nonzero(members & (pieces["followed"] == 1))
    mean_kg = float(crop_kg.mean(dtype=float)) if len(crop_kg) else None
    return Group(int(np.count_nonzero(members)), len(crop_kg), int(followed), mean_kg)


def _odds(pieces: Columns, held_out: Array) -> Array:
    """How many advised slabs each held-out one stands for, by the share in force when it was drawn."""
    share = pieces["hold_out_share"][held_out].astype(float)
    return np.asarray((1 - share) / share)


def _equal_plates(weights: Array) -> float:
    """Kish's effective sample size: how many plates of equal weight would tell as much."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def _shortage(advised: Group, held_out: Group, odds: Array) -> str:
    if min(advised.measured, held_out.measured) < LEAST_PLATES:
        counts = f"{advised.measured:,} advised and {held_out.measured:,} held out"
        return f"Too few plates to tell: {counts} have been measured, and each group needs {LEAST_PLATES}."
    if round(_equal_plates(odds)) < LEAST_PLATES:
        return "Too few plates to tell: part of this period rests on very few held-out ones. Choose another period."
    return ""


def _crop_on_table(pieces: Columns, advised: Array, held_out: Array) -> Interval | None:
    """Regress the held-out plates' crop on their sizes, and read the fit off at the advised plates' mean sizes."""
    crop_kg, odds = pieces["crop_kg"][held_out].astype(float), _odds(pieces, held_out)
    weights, plates = odds / odds.sum(), _equal_plates(odds)
    sizes, gaps = zip(*(_scaled(pieces[name], advised, held_out, weights) for name in PRODUCT_MIX), strict=True)
    mix = np.array(sizes)
    influence = np.linalg.inv((mix * weights) @ mix.T + np.eye(len(mix)) * SHRINKAGE_PLATES / plates) @ mix * weights
    shares = weights + np.array(gaps) @ influence  # each held-out plate's part in the estimate
    estimate_kg = float(shares @ crop_kg)
    leverage = weights + (mix * influence).sum(axis=0)
    # Leave-one-out residuals: in a small group the plain ones would understate the scatter.
    misses_kg = (crop_kg - weights @ crop_kg - (influence @ crop_kg) @ mix) / (1 - leverage)
    # The second term is the sampling variance of the advised plates' own mean.
    variances_kg2 = (shares**2 + weights / np.count_nonzero(advised)) * misses_kg**2
    error_kg = sqrt(variances_kg2.sum())
    if estimate_kg <= error_kg:
        return None
    # Where a few plates make most of the variance, it is itself less sure (Welch and Satterthwaite).
    freedom = min(plates - 1, _equal_plates(variances_kg2)) if error_kg else plates - 1
    # Crops have a long upper tail, so the interval is symmetric in the logarithm.
    factor = exp(stdtrit(freedom, (1 + CONFIDENCE) / 2) * error_kg / estimate_kg)
    return Interval(estimate_kg, estimate_kg / factor, estimate_kg * factor)


def _scaled(size: Array, advised: Array, held_out: Array, weights: Array) -> tuple[Array, float]:
    """The held-out plates' log sizes and the advised plates' mean one, in spreads from the held-out mean."""
    advised_logs, logs = np.log(size[advised]), np.log(size[held_out]).astype(float)
    centre = weights @ logs
    spread = max(float(advised_logs.std()), sqrt(weights @ (logs - centre) ** 2), LEAST_SPREAD)
    return (logs - centre) / spread, float(advised_logs.mean(dtype=float) - centre) / spread


def _verdict(percent: Interval, warnings: list[str], loss: Loss) -> tuple[Verdict, str]:
    if warnings:
        return "doubtful", "These figures prove nothing: the plates that were not measured could change them."
    if percent.low > 0:
        return "saving", f"The advised plates lost less {loss.words} than they would have on the mill's own table."
    if percent.high < 0:
        return "loss", f"The advised plates lost MORE {loss.words} than they would have on the mill's own table."
    return "undecided", "No saving is proven: the interval includes zero."


def _bias_warnings(advised: Group, held_out: Group) -> list[str]:
    if min(advised.drawn, held_out.drawn) < LEAST_PLATES:
        return []
    lost = [1 - group.measured / group.drawn for group in (advised, held_out)]
    pooled = 1 - (advised.measured + held_out.measured) / (advised.drawn + held_out.drawn)
    chance = sqrt(pooled * (1 - pooled) * (1 / advised.drawn + 1 / held_out.drawn))
    shares = f"{lost[0]:.0%} of the advised and {lost[1]:.0%} of the held-out plates were not measured"
    if abs(lost[0] - lost[1]) > max(UNEQUAL_LOSS_Z * chance, HARMLESS_GAP):
        return [f"{shares}, a gap that chance hardly explains. See the refusals by reason."]
    return [f"{shares}. See the refusals by reason."] if pooled > MOST_UNMEASURED else []


def _notes(pieces: Columns, in_trial: Array, advised: Group, held_out: Group) -> list[str]:
    notes, shares = [], pieces["hold_out_share"][in_trial]
    if unmeasured := advised.drawn + held_out.drawn - advised.measured - held_out.measured:
        notes.append(f"Not measured, or still on the line: {unmeasured:,}. No saving is claimed for these.")
    if others := advised.drawn - advised.followed:
        notes.append(f"Drawn for advice but not known to be rolled with it: {others:,}. These still count as advised.")
    if shares.min() < shares.max():
        span = f"{shares.min():.0%} to {shares.max():.0%}"
        notes.append(f"The hold-out share ranged from {span}. Each plate is weighted by the share at its draw.")
    if outside := len(in_trial) - len(shares):
        notes.append(
            f"Outside the draw, as in shadow mode, in a fault or if not broadsided: {outside:,}. These are left out."
        )
    return notes
