"""Simulated trials whose true saving is known: each slab has its losses on the table, and those with advice."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from platevision.core.contours import irregular_area_mm2
from platevision.edge.history.summaries import HOT_STEEL_KG_MM3
from platevision.edge.results.columns import PRODUCT_MIX
from platevision.edge.results.saving import ENDS, TOGETHER, prove
from platevision.simulator.passes import trim_of
from platevision.simulator.plates import uneven_area_mm2
from platevision.simulator.rolling import RollingMill


def sizes_and_losses(piece):
    """A rolled piece's sizes, in the order of PRODUCT_MIX, and then its true crop and side loss in kg."""
    slab, contours_mm = piece.slab, np.array([piece.finished.head_mm, piece.finished.tail_mm])
    crop_mm2 = irregular_area_mm2(contours_mm, slab.plate_width_mm, trim_of(piece)).sum()
    losses_mm2 = np.array([crop_mm2, uneven_area_mm2(piece.widths_mm, slab.plate_length_mm)])
    sizes = slab.thickness_mm, slab.target_thickness_mm, slab.plate_width_mm, slab.plate_length_mm, slab.width_ratio
    return [*sizes, *losses_mm2 * slab.target_thickness_mm * HOT_STEEL_KG_MM3]


@cache
def slabs(count):
    """Their sizes, and their losses on the simulated mill's own table."""
    mill, rng = RollingMill(has_sizing=True), np.random.default_rng(11)
    return np.array([sizes_and_losses(mill.roll(mill.order(rng, "T"), rng)) for _ in range(count)])


def columns_of(rows, share, held_out, followed, losses_kg):
    """What the proof reads of the slabs in `rows`. `followed` and `losses_kg` are (2, slabs): ends, then sides."""
    drawn = dict(zip(TOGETHER.followed + TOGETHER.weights, [*followed, *losses_kg], strict=True))
    drawn |= {"hold_out_share": share, "held_out": held_out, "simulated": np.ones(len(rows))}
    columns = dict(zip(PRODUCT_MIX, rows.T, strict=False)) | drawn | {"sizing_outcome": np.zeros(len(rows))}
    return {name: values.astype("f4") for name, values in columns.items()}


def true_percent(loss, held_out, losses_kg, table_kg):
    """The saving on the advised plates that were measured."""
    parts = [TOGETHER.weights.index(name) for name in loss.weights]
    rolled_kg, own_kg = losses_kg[parts].sum(axis=0), table_kg[parts].sum(axis=0)
    counted = np.isfinite(rolled_kg) & ~held_out
    return 100 * (1 - rolled_kg[counted].sum() / own_kg[counted].sum())


def judged(found, truth):
    """Whether an interval holds the truth, its estimate's error, and half its width."""
    return [found.low <= truth <= found.high, found.estimate - truth, (found.high - found.low) / 2]


@dataclass(frozen=True)
class Trial:
    plates: int = 600
    saving: float = 0.0  # on average; it scatters from slab to slab
    shares: tuple[float, float] = (0.2, 0.2)  # in the first and the second half
    later_crop: float = 1.0  # the mill's drift in the second half, which no size explains
    followed: float = 1.0
    unmeasured: float = 0.0  # wide plates are lost more often than narrow ones, and a third as many only their outline
    sorted_by_size: bool = False  # thin plates first, as in a campaign

    def run(self, rng, pool=1500, loss=ENDS):
        """The pieces' columns, and the true saving of that loss in percent."""
        rows = rng.choice(slabs(pool), self.plates)
        rows = rows[rows[:, 1].argsort()] if self.sorted_by_size else rows
        later = np.arange(self.plates) >= self.plates / 2
        share, table_kg = np.array(self.shares)[later * 1], rows[:, -2:].T * np.where(later, self.later_crop, 1)
        held_out = rng.random(self.plates) < share
        followed = ~held_out & (rng.random(table_kg.shape) < self.followed)
        losses_kg = table_kg * (1 - followed * self.saving * rng.uniform(0.3, 1.7, table_kg.shape))
        losses_kg[rng.random(self.plates) < self.unmeasured * (rows[:, 2] / 2600) ** 2 * [[1], [4 / 3]]] = np.nan
        return columns_of(rows, share, held_out, followed, losses_kg), true_percent(loss, held_out, losses_kg, table_kg)

    def coverage(self, repeats, pool=1500, loss=ENDS):
        """Of the trials that gave an interval: the share that hold the truth, the mean error and half width."""
        rng, results = np.random.default_rng([3, round(100 * self.saving)]), []
        for _ in range(repeats):
            columns, truth = self.run(rng, pool, loss)
            if found := prove(columns, loss=loss).percent:
                results.append(judged(found, truth))
        return np.mean(results, axis=0)


USUAL = Trial()
TRIALS = {
    "One shift: 120 plates, 20% held out": replace(USUAL, plates=120),
    "600 plates, 20% held out": USUAL,
    "5,000 plates, 5% held out": replace(USUAL, plates=5000, shares=(0.05, 0.05)),
    "Share falls from 50% to 10% as crop rises by half": replace(USUAL, shares=(0.5, 0.1), later_crop=1.5),
    "Share falls from 50% to 10% as plates get thicker": replace(USUAL, shares=(0.5, 0.1), sorted_by_size=True),
    "60% of the advice followed, 15% unmeasured": replace(USUAL, followed=0.6, unmeasured=0.15),
}
