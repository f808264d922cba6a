"""The length and width allowances that each product family needs, and the steel that cutting down to them frees.

An allowance is by how much the cold size that Level 2 rolls to exceeds the order with its side trim. That in length is
a percentage, since crop and the errors of weight and thickness all grow with the length. A plate needed what its
largest rectangle falls short of the rolled size, so that both needs hold at once, whatever it was given.
This is advice for slab designers, and nothing here reaches the mill. docs/allowances.md gives the method.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import ceil
from typing import Literal

import numpy as np

from platevision.core.arrays import Array
from platevision.core.outlines import DEFAULT_SHRINKAGE_PERCENT, cold_over_hot
from platevision.core.pieces import Route
from platevision.edge.history.summaries import HOT_STEEL_KG_MM3
from platevision.edge.results.columns import ROUTES, Columns, Selection
from platevision.edge.results.products import Product, size_classes
from platevision.edge.results.saving import MOST_UNMEASURED
from platevision.edge.results.tolerance import CONFIDENCE, tolerance_limits
from platevision.edge.results.trends import DAY_S

LEAST_DAYS = 10  # on which a family was measured; fewer show too little of the mill's drift
UNMEASURED_RISKS = 5  # a plate whose outline is missing counts as this many times as likely to miss its order
LATEST_PLATES = 600  # of a family, which show what the mill gives now
LATEST_DAYS = 7  # which show how many plates are now rolled on the mill's own table
DECIMALS = {"length_percent": 2, "width_mm": 0}  # of each allowance
YEAR_S = 365 * DAY_S
ROUTE_WORDS: dict[Route, str] = {"broadsided": "", "straight": ", rolled straight", "cross": ", cross-rolled"}

Verdict = Literal["cut", "keep", "no_orders", "doubtful", "too_few"]


@dataclass(frozen=True)
class Allowance:
    """A family's allowance in length, for both ends together, or in width, beyond the trim."""

    given: float | None = None  # the median of the latest plates whose order is known
    median_need: float | None = None
    greatest_need: float | None = None
    enough: float | None = None  # at the risk, if the other size gets enough too
    cut: float | None = None  # below 0, it must grow so that the other may shrink


@dataclass(frozen=True)
class FamilyAllowances:
    """One product family, by one route."""

    name: str
    product: Product
    route: Route
    verdict: Verdict
    statement: str
    rolled: int
    measured: int
    least_plates: int  # that must be measured, as far as those so far show
    missed: int  # measured plates that did not make their order
    length_percent: Allowance  # of the ordered length
    width_mm: Allowance
    lighter_percent: float | None = None  # the mean slab, with both cuts
    tonnes_a_year: float | None = None


@dataclass(frozen=True)
class Allowances:
    """The advice from a period's plates."""

    risk: float
    statement: str
    notes: list[str]
    families: list[FamilyAllowances]  # those that free the most steel first, and then those with the most plates
    tonnes_a_year: float | None
    simulated: bool


def allowances(pieces: Columns, grades: Mapping[int, str], risk: float, hold_out_share: float) -> Allowances:
    """Advise so that at most the share `risk` of each family's plates miss their order, in length or in width.

    `grades` names the numbers in the column `grade`. `hold_out_share` is the one that is configured now.
    """
    is_rolled = pieces["rolled"] == 1
    outlined_at = pieces["created_at"][is_rolled & np.isfinite(pieces["needed_length_percent"])]
    if not len(outlined_at):
        return Allowances(risk, "No finished plate's whole outline was measured in this period.", [], [], None, False)
    # What was rolled before the first outline does not count as unmeasured.
    plates = Selection(pieces, is_rolled & (pieces["created_at"] >= outlined_at.min()))
    years = float(np.ptp(plates["created_at"])) / YEAR_S
    table_share, table_growth = _on_the_table(plates, hold_out_share)
    found = [_family(members, grades, risk / table_growth, years) for members in _by_family(plates)]
    found.sort(key=lambda family: (-(family.tonnes_a_year or 0), -family.measured, family.name))
    tonnes = sum(family.tonnes_a_year or 0 for family in found) or None
    notes = _notes(found, risk, table_share, years)
    return Allowances(risk, _statement(found, risk, tonnes), notes, found, tonnes, bool(plates["simulated"].any()))


def _on_the_table(plates: Columns, hold_out_share: float) -> tuple[float, float]:
    """The share of broadsided plates that may be wholly on the mill's own table, and how many times the risk may grow.

    Those plates need the most, so the risk may grow as much as their share has since the period as a whole. Each pass
    is judged apart too: one that is never advised would hide a change in the other.
    """
    if not (is_broadsided := plates["broadsided"] == 1).any():
        return 1.0, 1.0
    ends, sides = (plates[name][is_broadsided] != 1 for name in ("followed", "sizing_followed"))
    on_table, times_at = np.array([ends & sides, ends, sides, ends | sides]), plates["created_at"][is_broadsided]
    so_far = np.maximum(on_table.mean(axis=1), 1 / len(times_at))
    lately = on_table[:, times_at >= times_at.max() - LATEST_DAYS * DAY_S].mean(axis=1)
    growth = max(1.0, float((np.maximum(lately, hold_out_share) / so_far).max()))
    return growth * float(so_far[0]), growth


def _by_family(plates: Columns) -> Iterator[Columns]:
    """Each family's plates, in the order of their announcement."""
    keys = plates["grade"], plates["route"], size_classes(plates["plate_thickness_mm"], plates["plate_width_mm"])
    order = np.lexsort([plates["created_at"], *keys])
    starts = np.flatnonzero(np.any([np.diff(key[order]) != 0 for key in keys], axis=0)) + 1
    return (Selection(plates, rows) for rows in np.split(order, starts))


def _family(plates: Columns, grades: Mapping[int, str], risk: float, years: float) -> FamilyAllowances:
    is_measured = np.isfinite(plates["needed_length_percent"])
    measured, unmeasured_share = Selection(plates, is_measured), 1 - float(is_measured.mean())
    # Each need is taken at the top of its uncertainty, since an error in the shrinkage is the same for every plate.
    needs = [measured[f"needed_{size}"] + measured[f"uncertain_{size}"] for size in DECIMALS]
    measured_risk = risk / (1 + (UNMEASURED_RISKS - 1) * min(unmeasured_share, MOST_UNMEASURED))
    limits, least_plates = tolerance_limits(np.array(needs, float).T, measured_risk)
    product = Product.of(grades[int(plates["grade"][0])], plates["plate_thickness_mm"][0], plates["plate_width_mm"][0])
    route, count = ROUTES[plates["route"][0]], int(is_measured.sum())
    counts = len(is_measured), count, least_plates, int(measured["short"].sum())
    length, width = (_as_measured(measured, size) for size in DECIMALS)
    name = product.name + ROUTE_WORDS[route]
    statement = f"Too few plates to tell: it needs about {ceil(least_plates / 50) * 50:,}."
    family = FamilyAllowances(name, product, route, "too_few", statement, *counts, length, width)
    if unmeasured_share > MOST_UNMEASURED and len(is_measured) >= least_plates:
        statement = f"{unmeasured_share:.0%} of its plates have no outline, so the others may not stand for them."
        return replace(family, verdict="doubtful", statement=statement)
    if limits is None:
        return family
    if (days := len(np.unique(measured["created_at"] // DAY_S))) < LEAST_DAYS:
        return replace(family, statement=f"Too few days to see the mill drift: {days} of {LEAST_DAYS}.")
    return _advised(family, limits, plates, years)


def _as_measured(plates: Columns, size: str) -> Allowance:
    needs, given = plates[f"needed_{size}"], plates[f"given_{size}"]
    if not len(needs):
        return Allowance()
    latest = given[np.isfinite(given)][-LATEST_PLATES:]
    figures = np.median(latest) if len(latest) else None, np.median(needs), needs.max()
    return Allowance(*(None if each is None else round(float(each), DECIMALS[size]) + 0.0 for each in figures))


def _advised(family: FamilyAllowances, limits: Array, plates: Columns, years: float) -> FamilyAllowances:
    longer_percent, wider_mm = (
        ceil(limit * 10**decimals) / 10**decimals for limit, decimals in zip(limits, DECIMALS.values(), strict=True)
    )
    length, width = replace(family.length_percent, enough=longer_percent), replace(family.width_mm, enough=wider_mm)
    family = replace(family, length_percent=length, width_mm=width)
    if length.given is None or width.given is None:
        return replace(family, verdict="no_orders", statement="No ordered sizes were sent, so the cut is not known.")
    widths_mm = plates["plate_width_mm"].astype(float)
    slabs_kg = widths_mm * plates["plate_length_mm"] * plates["plate_thickness_mm"] * HOT_STEEL_KG_MM3
    # A slab that is rolled narrower comes out longer, so it loses the weight of both cuts.
    narrower = (width.given - wider_mm) / (cold_over_hot(DEFAULT_SHRINKAGE_PERCENT) * widths_mm)
    kept = (100 + longer_percent) / (100 + length.given) * (1 - narrower)
    if (tonnes := round(float(slabs_kg @ (1 - kept)) / 1000 / years, 1)) <= 0:
        return replace(family, verdict="keep", statement="Nothing can be cut at this risk.")
    return replace(
        family,
        verdict="cut",
        statement="Its slabs can be lighter.",
        length_percent=replace(length, cut=round(length.given - longer_percent, DECIMALS["length_percent"])),
        width_mm=replace(width, cut=width.given - wider_mm),
        lighter_percent=round(100 * float(np.average(1 - kept, weights=slabs_kg)), 2),
        tonnes_a_year=tonnes,
    )


def _one_in(risk: float) -> str:
    return f"1 in {1 / risk:,.0f}"


def _statement(families: list[FamilyAllowances], risk: float, tonnes: float | None) -> str:
    at_risk, verdicts = f"at a risk of {_one_in(risk)} that a plate misses its order", [f.verdict for f in families]
    if tonnes:
        where = f"{verdicts.count('cut')} of {len(families)} families"
        return f"Lighter slabs in {where} would free {tonnes:,.0f} t a year, {at_risk}."
    if set(verdicts) == {"too_few"}:
        return f"There are too few plates so far to tell what can be cut {at_risk}."
    return f"No cut can be advised {at_risk}."


def _notes(families: list[FamilyAllowances], risk: float, table_share: float, years: float) -> list[str]:
    notes = [
        "An allowance is by how much the cold size that Level 2 rolls to exceeds the order: in length for both ends "
        "together, and in width beyond the side trim. This is advice for slab designers, and is never sent to the mill."
    ]
    if any(family.width_mm.enough is not None for family in families):
        notes += [
            f"The risk holds for each family with {CONFIDENCE:.0%} confidence, if every plate gets enough in both "
            "sizes and the mill is no worse than in this period. Look again after a change to the mill.",
            "Change the slab's weight and the rolled width together. A lighter slab at the old width comes out short, "
            "and the old slab at a narrower width only comes out longer.",
            f"Tonnes are of slab, at the rate of rolling over these {365 * years:,.0f} days.",
        ]
        if risk < table_share < 1:
            notes.append(
                f"It allows for {table_share:.0%} of the broadsided plates being rolled on the mill's own table, as "
                f"when held out or declined. While all are, the risk may be as high as {_one_in(risk / table_share)}."
            )
    return notes
