"""Running a trained flatness or oxygen model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.models.bundles import Bundle, load_bundle
from platevision.models.scaling import Scaling
from platevision.models.tabular import intervals
from platevision.models.tabular.categories import InputLayout, are_given
from platevision.models.tabular.columns import listed
from platevision.models.tabular.details import BUNDLE_KIND, NETWORK, ModelKind, TableDetails
from platevision.models.tabular.inputs import (
    FAULT_SPANS,
    OUT_OF_RANGE_SPANS,
    InputStatistics,
    rows_by_pattern,
    too_few_usable,
)
from platevision.models.tabular.legendre import FlatnessGauge
from platevision.models.tabular.stated_units import read_inputs
from platevision.models.tabular.unit_errors import UnitErrorDetector
from platevision.tables.reading import Table
from platevision.tables.rows import Cell

ROWS_PER_BLOCK = 256  # keeps a block's kernel matrix in the processor's cache
NO_SKILL = "the model has no skill: on held-out rows it did no better than the mean"
MISSCALED = "out by a power of ten, as if in another unit"
UNSEEN = "a category that was rare or absent in training"


@dataclass(frozen=True)
class TableAnswer:
    """A model's outputs for one row of inputs, by name, or its reason for refusing."""

    outputs: dict[str, float] = field(default_factory=dict)  # none when refused, and never a target with no skill
    out_of_range: list[str] = field(default_factory=list)  # inputs that make the outputs an extrapolation
    defect: str = ""
    refusal: str = ""


class TableModel:
    """A trained flatness or oxygen model, with named inputs and outputs. Any number of threads may use it."""

    def __init__(self, bundle: Bundle[TableDetails]) -> None:
        self.details = details = bundle.manifest.details
        self.kind, self.inputs, self.simulated = details.kind, details.inputs, bundle.manifest.simulated
        self.has_skill = len(details.unskilled_targets) < len(details.targets)
        stored = details.gauge
        self._gauge = FlatnessGauge(stored.positions, stored.positive, stored.flat_below) if stored else None
        profile = [f"profile_{channel + 1}" for channel in range(len(stored.positions) if stored else 0)]
        bounds = intervals.bound_names(details.targets) if details.half_widths else []
        self.outputs = [*details.targets, *profile, *bounds]
        self._unskilled = {*details.unskilled_targets, *intervals.bound_names(details.unskilled_targets)}
        self._layout = InputLayout([name for name in self.inputs if name not in details.categories], details.categories)
        ranges = [bundle.manifest.training_range[name] for name in self._layout.numbers]
        low, high = np.array(ranges + [(0.0, 1.0)] * (len(details.mean) - len(ranges))).T
        scaling = Scaling(np.array(details.mean), np.array(details.scale))
        self._statistics = InputStatistics(low, high, scaling, np.array(details.precision))
        self._unit_errors = UnitErrorDetector(self._statistics, details.sizes)
        self._network = bundle.networks[NETWORK]

    @classmethod
    def load(cls, folder: Path, kind: ModelKind | None = None) -> Self:
        """Load the bundle in `folder`. Raises InputError if it is damaged, or is not of a given `kind`."""
        model = cls(load_bundle(folder, BUNDLE_KIND, TableDetails))
        if kind not in (None, model.kind):
            raise InputError(f"{folder}: holds a model for {model.kind}; use platevision {model.kind} predict")
        return model

    def predict(self, x: Array) -> Array:
        """Predict (rows, outputs) from (rows, columns), in the units of training and the columns of InputLayout.

        Unusable values are imputed, which widens the intervals, and a row with too many of them gives NaN.
        """
        blocks = (x[first : first + ROWS_PER_BLOCK] for first in range(0, len(x), ROWS_PER_BLOCK))
        y = np.concatenate([self._predict_block(block) for block in blocks])
        y[too_few_usable(self._layout.by_input(self._statistics.unusable(x)))] = np.nan
        return y

    def answer(self, values: Mapping[str, float | str]) -> TableAnswer:
        """Predict one row for a machine. A machine reads no notes, so missing or faulty inputs are refused."""
        if not self.has_skill:
            return TableAnswer(refusal=NO_SKILL)
        given = (values.get(name, math.nan) for name in self._layout.numbers)
        numbers = np.array([[math.nan if isinstance(value, str) else value for value in given]], dtype=float)
        if missing := self._named(~np.isfinite(numbers[0])):
            return TableAnswer(refusal=f"no number for {listed(missing)}")
        texts = {name: [values.get(name, "")] for name in self._layout.categories}
        if missing := [name for name, text in texts.items() if not are_given(text)[0]]:
            return TableAnswer(refusal=f"no category for {listed(missing)}")
        x, by_input = self._layout.encode(numbers, texts), self._layout.by_input
        misscaled = self._unit_errors.misscaled(x)
        out_of_range = self._named(by_input(self._out_of_range(x) | misscaled | np.isnan(x))[0])
        if faulty := self._named(by_input(self._statistics.out_of_range(x, FAULT_SPANS))[0]):
            return TableAnswer(out_of_range=out_of_range, refusal=f"far outside the training range: {listed(faulty)}")
        if faulty := self._named(by_input(misscaled)[0]):
            return TableAnswer(out_of_range=out_of_range, refusal=f"{MISSCALED}: {listed(faulty)}")
        if np.isnan(y := self.predict(x)).any():
            unseen = self._named(by_input(np.isnan(x))[0])
            return TableAnswer(out_of_range=out_of_range, refusal=f"{UNSEEN}: {listed(unseen)}")
        outputs = zip(self.outputs, y[0].tolist(), strict=True)
        skilled = {name: value for name, value in outputs if name not in self._unskilled}
        return TableAnswer(skilled, out_of_range, self._defects(y)[0])

    def predict_table(self, table: Table) -> dict[str, list[Cell]]:
        """Predict every row of a table. Returns columns by name: labels, outputs, any defect, out_of_range, note."""
        numbers, texts = read_inputs(table, self.details)
        x, by_input = self._layout.encode(numbers, texts), self._layout.by_input
        misscaled, factors = self._unit_errors.misscaled(x), self._unit_errors.column_factors(x)
        trusted = np.where(misscaled, np.nan, x)
        y = self.predict(trusted)
        is_given = np.column_stack([~np.isnan(numbers), *map(are_given, texts.values())])
        flags = {
            "outside the training range": by_input(self._out_of_range(x)),
            UNSEEN: by_input(np.isnan(x)) & is_given,
            MISSCALED: by_input(misscaled),
        }
        out_of_range = np.any(list(flags.values()), axis=(0, 2)) | (factors != 1).any()
        flags["estimated from the other inputs"] = by_input(self._statistics.unusable(trusted))
        labels = [name for name in self.details.labels if len(table.indices(name)) == 1]
        columns: dict[str, list[Cell]] = {name: [*table.text(name)] for name in labels}
        columns |= zip(self.outputs, y.T.tolist(), strict=True)
        if self._gauge:
            columns["defect"] = [*self._defects(y)]
        columns["out_of_range"] = out_of_range.astype(int).tolist()
        scaled = [f"{self.inputs[index]} ({factors[index]:.2g} times)" for index in np.flatnonzero(factors != 1)]
        columns["note"] = [self._note(scaled, flags, row, y[row, 0]) for row in range(len(y))]
        return columns

    def _predict_block(self, x: Array) -> Array:
        standardised = self._statistics.standardise(x)
        y = self._run(standardised)
        outputs = [y, self._gauge.profiles(y[:, :-1])] if self._gauge else [y]
        if not self.details.half_widths:  # a bundle of version 0.1.0
            return np.hstack(outputs)
        extra_std = np.zeros_like(y)
        for gaps, rows in rows_by_pattern(self._statistics.unusable(x)):
            if gaps.any():
                draws = standardised[rows] + self._statistics.imputation_errors(gaps)[:, None]
                changes = self._run(draws.reshape(-1, len(gaps))).reshape(len(draws), len(rows), -1) - y[rows]
                extra_std[rows] = np.sqrt(np.mean(changes**2, axis=0))
        half_widths = np.array(self.details.half_widths)
        floors = self._gauge.floors if self._gauge else np.full(len(half_widths), -np.inf)
        outputs.append(intervals.bounds(y, half_widths, extra_std, floors))
        # A profile is a sum of the modes, so it is as uncertain as the worst of them.
        of_profile = [half_widths[:-1].max()] * len(self._gauge.positions) if self._gauge else []
        return intervals.rounded(np.hstack(outputs), np.concatenate([half_widths, of_profile, half_widths.repeat(2)]))

    def _run(self, standardised: Array) -> Array:
        return self._network(self._statistics.scaling.inverse_transform(standardised))

    def _out_of_range(self, x: Array) -> Array:
        return np.asarray(self._statistics.out_of_range(x, OUT_OF_RANGE_SPANS) | self._unit_errors.too_small(x))

    def _note(self, scaled: list[str], flags: Mapping[str, Array], row: int, output: float) -> str:
        if np.isnan(output):
            return "no prediction: most inputs are missing or far outside the training range"
        notes = [] if self.has_skill else [NO_SKILL]
        causes = {"the whole column's size is unlike that in training, so check its unit": scaled}
        causes |= {cause: self._named(flagged[row]) for cause, flagged in flags.items()}
        return "; ".join(notes + [f"{cause}: {listed(names)}" for cause, names in causes.items() if names])

    def _defects(self, y: Array) -> list[str]:
        return self._gauge.defects(y[:, : self._gauge.mode_count]) if self._gauge else [""] * len(y)

    def _named(self, flags: Array) -> list[str]:
        return [self.inputs[index] for index in np.flatnonzero(flags)]
