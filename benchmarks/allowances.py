"""Whether orders are missed no more often than stated, in a simulated year with the allowances cut as advised.

python -m benchmarks.allowances [--seeds 3] [--first-seed 1] [--one-in 200]

It exits with 1 if any family misses more. One further year has a fault that the first period never showed, and is not
judged. There are no cameras, and for speed the settings come from a fit to the best ones, which ignores the drift.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

import numpy as np

from benchmarks.timing import print_markdown
from platevision.core.outlines import DEFAULT_SHRINKAGE_PERCENT, PlateShape, cold_over_hot
from platevision.core.pieces import Order
from platevision.core.profiles import ThicknessProfile
from platevision.core.records.plates import PlateRecord
from platevision.edge.history.summaries import ALLOWANCE_COLUMNS, HOT_STEEL_KG_MM3, allowance_columns
from platevision.edge.results.allowances import allowances
from platevision.edge.results.products import Product
from platevision.simulator.orders import ordered_size_mm, steel_of
from platevision.simulator.rolling import EXAMPLE_LIMITS, WIDTH_MISSES_MM, RollingMill

MILL = RollingMill(has_sizing=True, has_full_orders=True)
GRADES = ("S355", "S235")  # with two, a smaller mill has families as large as a big one's
PLATES_A_DAY, FIRST_DAYS, YEAR_DAYS, ROLL_LIFE_DAYS = 270, 90, 365, 7
LONGER_BATCHES = 5  # in the year, since long batches are quicker to simulate
HELD_OUT, DECLINED, OFF_WIDTH = 0.1, 0.03, 0.001
UNMEASURED, UNMEASURED_IF_SHORT = 0.05, 0.15  # the second is for a plate that is over 1.5% shorter than planned
UNCERTAINTIES_MM = {"length_uncertainty_mm": 10.0, "width_uncertainty_mm": 1.5, "camber_uncertainty_mm": 4.0}
SHRINKAGE_ERROR = 0.0007  # the plates shrink by this much more than the service believes
COLD = cold_over_hot(DEFAULT_SHRINKAGE_PERCENT)


@dataclass(frozen=True)
class Day:
    """The mill on one day, and by how much it then misses Level 2's sizes on average."""

    mill: RollingMill
    width_offset_mm: float
    length_offset: float


def days(rng, has_fault):
    """Each new pair of rolls has its own spread and response, and wears. The gauges drift with the season."""
    phases = rng.uniform(0, 2 * np.pi, 2)
    for day in range(FIRST_DAYS + YEAR_DAYS):
        if not (age := day % ROLL_LIFE_DAYS):
            factors, offsets = np.exp(rng.normal(0, 0.1, 4)), rng.normal(0, [1.0, 0.0005])
        tongue, barrel, response, sizing = factors * (1 + 0.01 * age * np.array([1, 1, -1, -1]))
        drifts = {"tongue_drift": tongue, "barrel_drift": barrel, "response_drift": response}
        width_mm, length = offsets + [1.5, 0.001] * np.sin(phases + 2 * np.pi * day / YEAR_DAYS)
        fault_mm = 15.0 * (has_fault and day >= FIRST_DAYS)
        yield Day(replace(MILL, **drifts, sizing_response_drift=sizing), width_mm - fault_mm, length)


def features(piece):
    slab, steel = piece.slab, steel_of(piece)
    sizes = slab.thickness_mm, slab.width_mm, slab.target_thickness_mm, slab.width_ratio, steel.lengthwise_spread
    return [1, *np.log(sizes), np.log(slab.width_ratio) ** 2]


@cache
def settings_fit():
    rng = np.random.default_rng(0)
    pieces = [MILL.order(rng, "") for _ in range(60)]
    best = [[each.as_array() for each in MILL.best_profiles(piece, EXAMPLE_LIMITS).values()] for piece in pieces]
    return np.linalg.lstsq([features(piece) for piece in pieces], np.reshape(best, (len(pieces), -1)), rcond=None)[0]


def advised(piece):
    fitted = (features(piece) @ settings_fit()).reshape(2, -1)
    for (name, limits), settings in zip(EXAMPLE_LIMITS.items(), fitted, strict=True):
        own = piece.profiles[name].as_array()
        if limits.allows(settings := np.clip(settings, *limits.box(own)), own, piece.slab.span_mm(name)):
            piece = piece.with_profile(name, ThicknessProfile(*settings))
    return piece


def batches(rng, calendar, longer=1):
    """Yield each batch's day, its first slab, and how many like it there are."""
    rolled = 0
    for _, alike in groupby(MILL.schedule(rng, ""), lambda piece: piece.slab):
        if (day := rolled / PLATES_A_DAY) >= len(calendar):
            return
        piece, *others = alike
        if piece.grade in GRADES:
            count = longer * (1 + len(others))
            yield day, piece, count
            rolled += count


def roll(day, piece, count, rng):
    """Yield the true plates that were rolled with the advice, then those on the mill's table, and which they are."""
    slab = piece.slab
    size_mm = COLD * slab.plate_width_mm - 2 * piece.trim_mm, COLD * slab.plate_length_mm
    # The slab weighs what it does, so a wider plate is shorter.
    shorter = day.length_offset - day.width_offset_mm / slab.plate_width_mm
    piece = replace(piece, slab=MILL.for_order(piece, size_mm, (day.width_offset_mm, shorter * size_mm[1])).slab)
    on_table = count if rng.random() < DECLINED else rng.binomial(count, HELD_OUT)
    for followed, each_count in ((True, count - on_table), (False, on_table)):
        if each_count:
            plates = day.mill.roll_plates(advised(piece) if followed else piece, each_count, rng)
            misses_mm = rng.choice([-1, 1], each_count) * rng.uniform(*WIDTH_MISSES_MM, each_count)
            misses_mm *= rng.random(each_count) < OFF_WIDTH
            length_mm = plates.length_mm / (1 + misses_mm / slab.plate_width_mm)
            yield replace(plates, widths_mm=plates.widths_mm + misses_mm[:, None], length_mm=length_mm), followed


def misses_order(plates, piece):
    width_mm, lengths_mm = ordered_size_mm(piece.slab, piece.trim_mm)
    grown = 1 + SHRINKAGE_ERROR
    return np.min(plates.margins_mm(grown * width_mm, grown * sum(lengths_mm)), axis=0) < 0


def measured(plates, piece, rng):
    """Yield each plate's allowances, as the history would keep them. Its rectangle spans the shear lines."""
    width_mm, lengths_mm = ordered_size_mm(piece.slab, piece.trim_mm)
    order = Order(ordered_width_mm=width_mm, ordered_length_mm=sum(lengths_mm))
    strips_mm = (plates.margins_mm(0, COLD * plates.length_mm)[1] + 2 * piece.trim_mm) / COLD
    length_within_mm, *across_mm = UNCERTAINTIES_MM.values()
    for true_mm in zip(plates.length_mm, strips_mm, strict=True):
        length_mm, strip_mm = rng.normal(true_mm, [length_within_mm / 2, np.hypot(*across_mm) / 2]).tolist()
        sizes = {"length_mm": length_mm, "shear_lines_mm": (0, length_mm), "widths_mm": [strip_mm], "centres_mm": [0]}
        rectangle = {"rectangle_length_mm": length_mm, "rectangle_width_mm": strip_mm, "trim_mm": piece.trim_mm}
        shape = PlateShape(**sizes, **rectangle, **UNCERTAINTIES_MM, area_mm2=0.0, side_loss_mm2=0.0)
        is_lost = rng.random() < (UNMEASURED_IF_SHORT if length_mm < 0.985 * piece.slab.plate_length_mm else UNMEASURED)
        yield allowance_columns(piece.slab, order, PlateRecord(shape=None if is_lost else shape)).values()


def first_period(rng, calendar):
    """The columns that the service would have after rolling on the mill's own allowances."""
    rows = []
    for day, piece, count in batches(rng, calendar):
        slab, batch = piece.slab, []
        for plates, followed in roll(calendar[int(day)], piece, count, rng):
            known = zip(misses_order(plates, piece), measured(plates, piece, rng), strict=True)
            batch += [[followed, followed, short, *values] for short, values in known]
        sizes = GRADES.index(piece.grade), slab.target_thickness_mm, slab.plate_width_mm, slab.plate_length_mm
        rows += [[86_400 * (day + n / PLATES_A_DAY), *sizes, *batch[i]] for n, i in enumerate(rng.permutation(count))]
    names = ("created_at", "grade", "plate_thickness_mm", "plate_width_mm", "plate_length_mm")
    names += ("followed", "sizing_followed", "short", *ALLOWANCE_COLUMNS)
    alike = {"rolled": 1, "broadsided": 1, "simulated": 1, "route": 0, "sizing_outcome": 0}
    columns = dict(zip(names, np.array(rows, float).T, strict=True))
    return columns | {name: np.full(len(rows), value) for name, value in alike.items()}


def year(rng, calendar, cuts):
    """For each family whose allowances are cut: its plates, its missed orders, and the tonnes of slab that it saved."""
    totals = defaultdict(lambda: np.zeros(3))
    for day, piece, count in batches(rng, calendar, LONGER_BATCHES):
        product = Product.of(piece.grade, piece.slab.target_thickness_mm, piece.slab.plate_width_mm)
        if family := cuts.get(product):
            width_mm, lengths_mm = ordered_size_mm(piece.slab, piece.trim_mm)
            enough_mm = family.width_mm.enough, family.length_percent.enough / 100 * sum(lengths_mm)
            lighter = MILL.for_order(piece, (width_mm, sum(lengths_mm)), enough_mm)
            rolled = roll(calendar[int(day)], lighter, count, rng)
            missed = sum(misses_order(plates, piece).sum() for plates, _ in rolled)
            saved_kg = (piece.slab.volume_mm3 - lighter.slab.volume_mm3) * HOT_STEEL_KG_MM3
            totals[product] += count, missed, count * saved_kg / 1000
    return totals


def run(seed, risk, has_fault=False):
    """Yield each family's advice, with what became of it if that is to cut."""
    rng = np.random.default_rng(seed)
    calendar = list(days(rng, has_fault))
    advice = allowances(first_period(rng, calendar[:FIRST_DAYS]), dict(enumerate(GRADES)), risk, HELD_OUT)
    totals = year(rng, calendar[FIRST_DAYS:], {each.product: each for each in advice.families if each.verdict == "cut"})
    return [(family, totals.get(family.product)) for family in advice.families]


def family_row(family, totals):
    sizes = (
        " to ".join(f"{each:g}" for each in (size.given, size.enough) if each is not None)
        for size in (family.length_percent, family.width_mm)
    )
    known = [family.name, f"{family.measured:,}", f"{family.missed:,}", *sizes]
    if totals is None:
        return [*known, family.statement, "", "", ""]
    plates, missed, tonnes = totals
    missed_words = f"{missed:,.0f} of {plates:,.0f}"
    return [*known, missed_words, f"{1000 * missed / plates:.1f}", f"{family.tonnes_a_year:,.0f}", f"{tonnes:,.0f}"]


def summary(results):
    """The families that were cut, the misses in 1,000 plates of all and of the worst, and the tonnes."""
    cut = [(*totals, family.tonnes_a_year) for family, totals in results if totals is not None]
    plates, missed, tonnes, promised = np.reshape(cut, (-1, 4)).T
    rates = 1000 * missed.sum() / max(plates.sum(), 1), 1000 * (missed / plates).max(initial=0)
    counts = f"{len(cut)} of {len(results)}", f"{plates.sum():,.0f}"
    return [*counts, *(f"{rate:.1f}" for rate in rates), f"{promised.sum():,.0f}", f"{tonnes.sum():,.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--one-in", type=float, default=200, help="plates may miss their order")
    arguments = parser.parse_args()
    risk, seeds = 1 / arguments.one_in, range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    header = ["Family", "Measured", "Short before", "Length, %", "Width, mm", "Missed in the year", "In 1,000"]
    years = {}
    for seed in seeds:
        years[f"Seed {seed}"] = results = run(seed, risk)
        print_markdown(f"Seed {seed}", [*header, "Promised, t", "Saved, t"], (family_row(*each) for each in results))
    totals = [each for results in years.values() for _, each in results if each is not None]
    years[f"Seed {seeds[0]}, rolled 15 mm too narrow all year"] = run(seeds[0], risk, has_fault=True)
    header = ["Year", "Families cut", "Plates", "Missed in 1,000", "In the worst family", "Promised, t", "Saved, t"]
    title = f"Simulated years. The stated risk is {1000 * risk:g} in 1,000"
    print_markdown(title, header, ([name, *summary(results)] for name, results in years.items()))
    if not totals or any(missed > risk * plates for plates, missed, _ in totals):
        raise SystemExit("A family missed its orders more often than stated." if totals else "Nothing was cut.")


if __name__ == "__main__":
    main()
