"""A simulated mill that rolls by a Controller's advice."""

from collections import deque
from dataclasses import astuple, replace

import numpy as np

from platevision import Controller
from platevision.core.profiles import SETTING_COLUMNS, ThicknessProfile
from platevision.simulator.rolling import ENDS_ONLY_LIMITS, RollingMill
from platevision.tables.pieces import SLAB_COLUMNS, contour_columns, width_columns

MILL = RollingMill()
SLAB_EVERY_S = 120.0


class AlteredMill(RollingMill):
    """A mill that adds `added_mm(slab)`, by strip, to each finished end, and as much to the roughed one."""

    def _stocks(self, piece, *arguments):
        stocks = super()._stocks(piece, *arguments)
        added_mm2 = self.added_mm(piece.slab) * piece.slab.target_thickness_mm
        passes = list(stocks.passes)
        for last in (stocks.roughed, -1):
            passes[last] = replace(passes[last], length_mm=passes[last].length_mm + added_mm2 / passes[last].gauge_mm)
        return replace(stocks, passes=passes)


def row_of(piece):
    """The piece as a mapping with the history table's names."""
    row = {"piece_id": piece.piece_id, "Mid_thk": piece.mid_thickness_mm, "time": piece.time_s}
    row |= zip(SLAB_COLUMNS, astuple(piece.slab), strict=True)
    for name, profile in piece.profiles.items():
        row |= zip(SETTING_COLUMNS[name], astuple(profile), strict=True)
    for prefix, ends in (("mid_", piece.intermediate), ("", piece.finished)):
        if ends:
            row |= dict(zip(contour_columns(prefix), np.r_[ends.head_mm, ends.tail_mm].tolist(), strict=True))
    for prefix, widths_mm in (("mid_", piece.mid_widths_mm), ("", piece.widths_mm)):
        if widths_mm is not None:
            row |= zip(width_columns(prefix), widths_mm.tolist(), strict=True)
    order = {"Route": piece.stated_route, "Broad_thk": piece.broadsiding_thickness_mm, "trim_mm": piece.trim_mm}
    return row | order | {"Grade": piece.grade, "Temp_c": piece.temperature_c}


def settings_of(advice, profiled_pass="broadsiding"):
    return ThicknessProfile(*(advice[name] for name in SETTING_COLUMNS[profiled_pass]))


class Shift:
    """Slabs in batches, each advised, rolled and observed. `copy.deepcopy` lets one start end in several ways."""

    def __init__(self, seed=0, folder=None, limits=ENDS_ONLY_LIMITS):
        self.controller, self.rng = Controller(limits, folder), np.random.default_rng(seed)
        orders = MILL.schedule(np.random.default_rng([seed, 1]), "S")
        self.waiting = deque(replace(next(orders), time_s=SLAB_EVERY_S * number) for number in range(400))
        self.slabs, self.advice, self.faults, self._finishing = [], [], [], deque()

    def roll(self, count, mill=MILL, *, obeyed=True, echoed=False, late=0, missing=0.0, spoil=lambda piece: piece):
        """Returns the slice of these slabs. Finished ends come `late` by so many, or with None not at all."""
        for _ in range(count):
            slab = self.waiting.popleft()
            advice = self.controller.advise(row_of(slab))
            piece = mill.roll(slab.with_profile("broadsiding", settings_of(advice)) if obeyed else slab, self.rng, 0.3)
            piece = spoil(piece.with_profile("broadsiding", slab.broadsiding) if echoed else piece)
            if self.rng.random() >= missing:
                self.controller.observe(row_of(replace(piece, finished=None)))
            if late is not None and self.rng.random() >= missing:
                self._finishing.append(piece)
            while late is not None and len(self._finishing) > late:
                self.controller.observe(row_of(self._finishing.popleft()))
            self.slabs.append(slab)
            self.advice.append(advice)
            self.faults.append(self.controller.fault.name if self.controller.fault else None)
        return slice(len(self.slabs) - count, len(self.slabs))

    def crop_ratios(self, rows, mill=MILL):
        """Each slab's true expected crop under the advice, over that under the mill's own settings."""
        pairs, area = zip(self.slabs[rows], self.advice[rows], strict=True), mill.expected_area_mm2
        return np.array([area(slab, settings_of(advice)) / area(slab, slab.broadsiding) for slab, advice in pairs])
