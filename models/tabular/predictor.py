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
from platevision.models.tabular.columns import listed, required_numbers
from platevision.models.tabular.details import BUNDLE_KIND, NETWORK, ModelKind, TableDetails
from platevision.models.tabular.inputs import FAULT_SPANS, OUT_OF_RANGE_SPANS, InputStatistics
from platevision.models.tabular.legendre import FlatnessGauge
from platevision.models.tabular.unit_errors import UnitErrorDetector
from platevision.tables.quantities import conversion, converted
from platevision.tables.reading import Table
from platevision.tables.rows import Cell
from platevision.tables.units import split_suffix, unit_in_brackets, usual_spelling, without_remarks

ROWS_PER_BLOCK = 256  # keeps a block's kernel matrix in the processor's cache
NO_SKILL = "the model has no skill: on held-out rows it did no better than the mean"
NO_TRAINED_UNIT = "with no unit for it; if the values are as in training, take the unit off"
MISSCALED = "out by a power of ten, as if in another unit"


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
        channels = len(stored.positions) if stored else 0
        self.outputs = [*details.targets, *(f"profile_{channel + 1}" for channel in range(channels))]
        low, high = np.array([bundle.manifest.training_range[name] for name in self.inputs]).T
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
        """Predict (rows, outputs) from (rows, inputs), in the units of training.

        Unusable values are imputed, and a row with too many of them gives NaN.
        """
        statistics = self._statistics
        complete = statistics.scaling.inverse_transform(statistics.standardise(x))
        blocks = (complete[first : first + ROWS_PER_BLOCK] for first in range(0, len(x), ROWS_PER_BLOCK))
        y = np.concatenate([self._network(block) for block in blocks])
        y[statistics.mostly_unusable(x)] = np.nan
        return np.hstack([y, self._gauge.profiles(y[:, :-1])]) if self._gauge else y

    def answer(self, values: Mapping[str, float]) -> TableAnswer:
        """Predict one row for a machine. A machine reads no notes, so missing or faulty inputs are refused."""
        if not self.has_skill:
            return TableAnswer(refusal=NO_SKILL)
        x = np.array([[values.get(name, math.nan) for name in self.inputs]], dtype=float)
        if missing := self._named(~np.isfinite(x[0])):
            return TableAnswer(refusal=f"no number for {listed(missing)}")
        misscaled = self._unit_errors.misscaled(x)[0]
        out_of_range = self._named(self._out_of_range(x)[0] | misscaled)
        if faulty := self._named(self._statistics.out_of_range(x[0], FAULT_SPANS)):
            return TableAnswer(out_of_range=out_of_range, refusal=f"far outside the training range: {listed(faulty)}")
        if misscaled.any():
            return TableAnswer(out_of_range=out_of_range, refusal=f"{MISSCALED}: {listed(self._named(misscaled))}")
        y = self.predict(x)
        outputs = zip(self.outputs, y[0].tolist(), strict=True)
        skilled = {name: value for name, value in outputs if name not in self.details.unskilled_targets}
        return TableAnswer(skilled, out_of_range, self._defects(y)[0])

    def predict_table(self, table: Table) -> dict[str, list[Cell]]:
        """Predict every row of a table. Returns columns by name: labels, outputs, any defect, out_of_range, note."""
        x = self._read_inputs(table)
        misscaled, factors = self._unit_errors.misscaled(x), self._unit_errors.column_factors(x)
        trusted = np.where(misscaled, np.nan, x)
        y = self.predict(trusted)
        beyond, unusable = self._out_of_range(x), self._statistics.unusable(trusted)
        scaled = [f"{self.inputs[index]} ({factors[index]:.2g} times)" for index in np.flatnonzero(factors != 1)]
        labels = [name for name in self.details.labels if len(table.indices(name)) == 1]
        columns: dict[str, list[Cell]] = {name: [*table.text(name)] for name in labels}
        columns |= zip(self.outputs, y.T.tolist(), strict=True)
        if self._gauge:
            columns["defect"] = [*self._defects(y)]
        columns["out_of_range"] = (beyond | misscaled | (factors != 1)).any(axis=1).astype(int).tolist()
        columns["note"] = [self._note(scaled, *row) for row in zip(beyond, misscaled, unusable, y[:, 0], strict=True)]
        return columns

    def _out_of_range(self, x: Array) -> Array:
        return np.asarray(self._statistics.out_of_range(x, OUT_OF_RANGE_SPANS) | self._unit_errors.too_small(x))

    def _read_inputs(self, table: Table) -> Array:
        """Read the model's inputs, (rows, inputs), converted to the units of training."""
        found = {name: self._column_for(table, name) for name in self.inputs}
        if missing := [name for name, column in found.items() if column is None]:
            raise InputError(f"{table.path}: lacks columns that the model needs: {listed(missing)}")
        columns = [column for column in found.values() if column]
        factors = [self._unit_factor(table, name, column) for name, column in zip(found, columns, strict=True)]
        return converted(required_numbers(table, columns), factors)

    def _recorded_unit(self, name: str) -> str:
        return usual_spelling(without_remarks(self.details.units.get(name, "")))

    def _trained_unit(self, name: str) -> str:
        """An input's unit as the training table stated it, or else its name's suffix. A final `in` may mean 'entry'."""
        suffix = split_suffix(name)[1]
        return self._recorded_unit(name) or ("" if suffix == "in" else suffix)

    def _column_for(self, table: Table, name: str) -> str | None:
        """The column of that name, or else the one that differs from it only in stating another unit."""
        if name in table:
            return table.columns[table.index(name)]
        alike = table.columns_by_stem.get(split_suffix(name)[0], []) if self._trained_unit(name) else []
        stated = [column for column in alike if column not in self.inputs and _given_unit(table, column)]
        return stated[0] if len(stated) == 1 else None

    def _unit_factor(self, table: Table, name: str, column: str) -> float:
        trained = self._trained_unit(name)
        given = usual_spelling(table.unit(column)) if name in table else _given_unit(table, column)
        if (factor := conversion(given, trained)) is None:
            # A bundle without sizes recorded only some of the units that its training table stated.
            may_be_as_trained = self._recorded_unit(name) in ("", usual_spelling(unit_in_brackets(column)))
            if self.details.sizes is None and name in table and may_be_as_trained:
                return 1.0
            raise InputError(
                f"{table.path}, column {column}: is in {table.unit(column) or given}, but the model was trained "
                + (f"on {self.details.units.get(name, trained)}" if trained else NO_TRAINED_UNIT)
            )
        return factor

    def _note(self, scaled: list[str], beyond: Array, misscaled: Array, unusable: Array, output: float) -> str:
        if np.isnan(output):
            return "no prediction: most inputs are missing or far outside the training range"
        notes = [] if self.has_skill else [NO_SKILL]
        causes = {
            "the whole column's size is unlike that in training, so check its unit": scaled,
            "outside the training range": self._named(beyond),
            MISSCALED: self._named(misscaled),
            "estimated from the other inputs": self._named(unusable),
        }
        return "; ".join(notes + [f"{cause}: {listed(names)}" for cause, names in causes.items() if names])

    def _defects(self, y: Array) -> list[str]:
        return self._gauge.defects(y[:, : self._gauge.mode_count]) if self._gauge else [""] * len(y)

    def _named(self, flags: Array) -> list[str]:
        return [self.inputs[index] for index in np.flatnonzero(flags)]


def _given_unit(table: Table, column: str) -> str:
    return usual_spelling(table.unit(column)) or split_suffix(column)[1]
