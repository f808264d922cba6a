"""Running a trained flatness or oxygen model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.core.table_files import Cell
from platevision.core.tables import Table
from platevision.models.bundles import Bundle, load_bundle
from platevision.models.flatness.legendre import FlatnessGauge
from platevision.models.tabular.columns import listed, numbers_of
from platevision.models.tabular.inputs import FAULT_SPANS, OUT_OF_RANGE_SPANS, InputStatistics

BUNDLE_KIND = "plant-table"
NETWORK = "model"
ROWS_PER_BLOCK = 256  # keeps a block's kernel matrix in the processor's cache
MIN_USABLE_SHARE = 0.5  # of a row's inputs
NO_SKILL = "the model has no skill: on held-out rows it did no better than the mean"

Kind = Literal["flatness", "oxygen"]


class TableDetails(BaseModel):
    """The manifest's details. model.onnx maps (rows, inputs) to (rows, targets), as doubles in the user's units."""

    kind: Kind
    method: str
    inputs: list[str]
    targets: list[str]
    units: dict[str, str]
    labels: list[str]  # id and time columns, which predictions carry along
    unskilled_targets: list[str]
    gauge: FlatnessGauge | None
    mean: list[float]
    scale: list[float]
    precision: list[list[float]]


@dataclass(frozen=True)
class Answer:
    outputs: dict[str, float] = field(default_factory=dict)  # none when refused, and never a target with no skill
    out_of_range: list[str] = field(default_factory=list)  # inputs that make the outputs an extrapolation
    defect: str = ""
    refusal: str = ""


class TableModel:
    """Named inputs in, named outputs out. Any number of threads may use it."""

    def __init__(self, bundle: Bundle[TableDetails]) -> None:
        self.details = details = bundle.manifest.details
        self.kind, self.inputs, self.simulated = details.kind, details.inputs, bundle.manifest.simulated
        self.has_skill = len(details.unskilled_targets) < len(details.targets)
        channels = len(details.gauge.positions) if details.gauge else 0
        self.outputs = [*details.targets, *(f"profile_{channel + 1}" for channel in range(channels))]
        low, high = np.array([bundle.manifest.training_range[name] for name in self.inputs]).T
        self._statistics = InputStatistics(low, high, *map(np.array, (details.mean, details.scale, details.precision)))
        self._network = bundle.networks[NETWORK]

    @classmethod
    def load(cls, folder: Path, kind: Kind | None = None) -> Self:
        model = cls(load_bundle(folder, BUNDLE_KIND, TableDetails))
        if kind not in (None, model.kind):
            raise InputError(f"{folder}: holds a model for {model.kind}; use platevision {model.kind} predict")
        return model

    def predict(self, x: Array) -> Array:
        """From (rows, inputs) to (rows, outputs). Unusable values are estimated; a row with too many gives NaN."""
        statistics = self._statistics
        complete = statistics.standardise(x) * statistics.scale + statistics.mean
        blocks = (complete[first : first + ROWS_PER_BLOCK] for first in range(0, len(x), ROWS_PER_BLOCK))
        y = np.concatenate([self._network(block) for block in blocks])
        y[statistics.unusable(x).mean(axis=1) > 1 - MIN_USABLE_SHARE] = np.nan
        return np.hstack([y, self.details.gauge.profiles(y[:, :-1])]) if self.details.gauge else y

    def answer(self, values: Mapping[str, float]) -> Answer:
        """Answer a machine, which will not read remarks: so estimate no input, and refuse what is doubtful."""
        if not self.has_skill:
            return Answer(refusal=NO_SKILL)
        x = np.array([[values.get(name, math.nan) for name in self.inputs]], dtype=float)
        if missing := self._named(~np.isfinite(x[0])):
            return Answer(refusal=f"no number for {listed(missing)}")
        out_of_range = self._named(self._statistics.beyond(x[0], OUT_OF_RANGE_SPANS))
        if faulty := self._named(self._statistics.beyond(x[0], FAULT_SPANS)):
            return Answer(out_of_range=out_of_range, refusal=f"far outside the training range: {listed(faulty)}")
        y = self.predict(x)
        outputs = zip(self.outputs, y[0].tolist(), strict=True)
        skilled = {name: value for name, value in outputs if name not in self.details.unskilled_targets}
        return Answer(skilled, out_of_range, self._defects(y)[0])

    def predict_table(self, table: Table) -> dict[str, list[Cell]]:
        """Output columns by name, with a row for each of the table's."""
        self._check_columns(table)
        x = numbers_of(table, self.inputs)
        y = self.predict(x)
        beyond, unusable = self._statistics.beyond(x, OUT_OF_RANGE_SPANS), self._statistics.unusable(x)
        columns: dict[str, list[Cell]] = {name: [*table.text(name)] for name in self.details.labels if name in table}
        columns |= zip(self.outputs, y.T.tolist(), strict=True)
        if self.details.gauge:
            columns["defect"] = [*self._defects(y)]
        columns["out_of_range"] = beyond.any(axis=1).astype(int).tolist()
        columns["note"] = [self._note(*row) for row in zip(beyond, unusable, np.isnan(y[:, 0]), strict=True)]
        return columns

    def _check_columns(self, table: Table) -> None:
        if missing := [name for name in self.inputs if name not in table]:
            raise InputError(f"{table.path}: lacks columns that the model needs: {listed(missing)}")
        for name in self.inputs:
            trained, given = self.details.units.get(name), table.unit(name)
            if trained and given and trained.casefold() != given.casefold():
                raise InputError(f"{table.path}, column {name}: is in {given}, but the model was trained on {trained}")

    def _note(self, beyond: Array, unusable: Array, refused: bool) -> str:
        if refused:
            return "no prediction: most inputs are missing or far outside the training range"
        notes = [] if self.has_skill else [NO_SKILL]
        if beyond.any():
            notes.append(f"outside the training range: {listed(self._named(beyond))}")
        if unusable.any():
            notes.append(f"estimated from the other inputs: {listed(self._named(unusable))}")
        return "; ".join(notes)

    def _defects(self, y: Array) -> list[str]:
        gauge = self.details.gauge
        return gauge.defects(y[:, : gauge.mode_count]) if gauge else [""] * len(y)

    def _named(self, flags: Array) -> list[str]:
        return [self.inputs[index] for index in np.flatnonzero(flags)]
