"""From a plant table to inputs and targets, with an account of all that was left out."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.models.tabular import columns
from platevision.models.tabular.categories import InputLayout
from platevision.models.tabular.inputs import too_few_usable
from platevision.models.tabular.intervals import bound_names
from platevision.models.tabular.training.input_choice import choose_inputs
from platevision.models.tabular.unit_errors import part_in_another_unit
from platevision.tables.layout import named_lines
from platevision.tables.pieces import simulated_rows
from platevision.tables.reading import Table
from platevision.tables.time_columns import ROLLING
from platevision.tables.time_order import oldest_first
from platevision.tables.times import Times, read_times

MIN_ROWS = 30
MAX_ROWS = 60_000  # of a longer table, the last ones
MAX_TARGETS = 64
HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class TrainingOptions:
    """The command-line options that flatness and oxygen training share."""

    inputs: str | None = None  # names or patterns, with commas
    ignore: str | None = None
    shuffle: bool = False  # hold out random rows in place of the last
    sigmas: float | None = None  # the outlier limit; by default, chosen by validation
    model: str | None = None  # the one to save; by default, the average
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Dataset:
    """The usable rows and columns of a table, split into training and held-out rows, in the user's units."""

    path: Path
    layout: InputLayout
    targets: list[str]
    units: dict[str, str]
    x: Array  # (rows, the layout's columns), NaN for gaps
    y: Array  # (rows, targets)
    lines: Array  # each row's line in the file
    held_out: Array  # a flag for each row
    labels: list[str]  # id and time columns
    remarks: list[str]  # what was left out, and why
    simulated: bool

    @property
    def inputs(self) -> list[str]:
        """The inputs' names."""
        return self.layout.inputs


def settle_decimal_mark(table: Table, results: list[str], options: TrainingOptions) -> Table:
    """Return the table with its decimal mark to be settled by the `results` columns and the possible inputs."""
    ignored, named = _matching(table, options.ignore), _matching(table, options.inputs) or table.columns
    inputs = [name for name in named if not (name in ignored or columns.is_named_as_code(name))]
    return table.with_numbers_in([*results, *inputs])


def read_targets(table: Table, names: list[str]) -> dict[str, Array]:
    """Read the target columns by name, each (rows,) with NaN for gaps."""
    if len(names) > MAX_TARGETS:
        raise InputError(f"{table.path}: {len(names)} targets are more than the limit of {MAX_TARGETS}")
    if taken := [name for name in bound_names(names) if name in names]:
        raise InputError(f"{table.path}, column {taken[0]}: has the name of another target's interval; rename it")
    targets = dict(zip(names, columns.required_numbers(table, names).T, strict=True))
    for name, values in targets.items():
        if np.isnan(values).all():
            raise InputError(f"{table.path}, column {name}: holds no numbers, so it cannot be a target")
    return targets


def build_dataset(
    table: Table,
    targets: Mapping[str, Array],
    reserved: Mapping[str, str],
    options: TrainingOptions,
    event: Collection[str] = ROLLING,
) -> Dataset:
    """Choose the inputs and usable rows, put the rows in time order, and hold out a fifth.

    `targets` holds a value for each of the table's rows. `reserved` holds the columns that may not be inputs, each with
    the reason. `event` is as in `read_times`.
    """
    y = np.column_stack(list(targets.values()))
    remarks: list[str] = []
    lines = np.array(table.lines)

    def without(rows: Array, unwanted: Array, reason: str) -> Array:
        if unwanted.any():
            remarks.append(rows_remark(lines[rows[unwanted]], reason))
        if (left := (~unwanted).sum()) < MIN_ROWS:
            causes = "".join(f". {remark}" for remark in remarks)
            raise InputError(f"{table.path}: has {left} usable rows, and training needs {MIN_ROWS}{causes}")
        return np.asarray(rows[~unwanted])

    rows = without(np.arange(len(y)), np.isnan(y).any(axis=1), "no number for a target")
    ignored = _matching(table, options.ignore)
    if times := _times(table, ignored, reserved, event):
        rows = rows[oldest_first(times.seconds[rows], [table.place(row) for row in rows])]
        if (np.diff(rows) < 0).any():
            remarks.append(f"Rows put in time order by {' and '.join(times.columns)}")
    rows = without(rows, np.arange(len(rows)) < len(rows) - MAX_ROWS, f"before the last {MAX_ROWS:,}")
    reserved = {**dict.fromkeys(ignored, "named in --ignore"), **reserved}
    chosen = choose_inputs(table, rows, y, reserved, _matching(table, options.inputs), times.columns if times else [])
    remarks += chosen.remarks
    layout = InputLayout(list(chosen.numbers), chosen.categories)
    numbers = np.reshape(list(chosen.numbers.values()), (-1, len(y))).T
    x = layout.encode(numbers, {name: table.text(name) for name in layout.categories})
    rows = without(rows, too_few_usable(layout.by_input(np.isnan(x[rows]))), "most inputs missing")
    rows = without(rows, _totals(np.hstack([numbers, y])[rows]), "a total of the other rows")
    # A row on both sides of the split would be scored on what was memorised.
    rows = without(rows, _repeats(np.hstack([x, y])[rows]), "the same numbers as an earlier row")
    for name, values in {**chosen.numbers, **targets}.items():
        if part := part_in_another_unit(values[rows], y[rows]):
            raise InputError(
                f"{table.path}, column {name}: is about {part[1]:g} times as large as in the other rows, as if in "
                f"another unit, in {named_lines(lines[rows[part[0]]].tolist())}; give the whole column in one unit"
            )

    order = np.random.default_rng(options.seed).permutation(len(rows)) if options.shuffle else np.arange(len(rows))
    held_out = order >= round((1 - HELD_OUT_SHARE) * len(rows))
    if not np.ptp(y[rows][~held_out], axis=0).any():
        raise InputError(f"{table.path}: {columns.listed(list(targets))} never varies in the training rows")
    units = {name: unit for name in [*layout.numbers, *targets] if name in table and (unit := table.unit(name))}
    simulated = any(simulated_rows(table))
    x, y, lines = x[rows], y[rows], lines[rows]
    return Dataset(table.path, layout, [*targets], units, x, y, lines, held_out, chosen.labels, remarks, simulated)


def rows_remark(lines: Array, reason: str) -> str:
    """Word the remark that the rows on these lines of the file were left out."""
    rows = "1 row" if len(lines) == 1 else f"{len(lines):,} rows"
    return f"Left out {rows} ({reason}): {named_lines(lines.tolist())}"


def _matching(table: Table, patterns: str | None) -> list[str]:
    return columns.match_columns(table, patterns) if patterns else []


def _times(table: Table, ignored: list[str], reserved: Mapping[str, str], event: Collection[str]) -> Times | None:
    """Read the rows' times. An ignored column never stops training, but still gives the order if no other does."""
    if (times := read_times(table, [*ignored, *reserved], event)) is None and ignored:
        with suppress(InputError):
            return read_times(table, reserved, event)
    return times


def _totals(values: Array) -> Array:
    """Flag rows that are, in most columns, the sum of all the others."""
    is_half_of_all = np.isclose(2 * values, np.nansum(values, axis=0), rtol=1e-3, atol=0) & (values != 0)
    return np.asarray(is_half_of_all.mean(axis=1) > 0.5)


def _repeats(values: Array) -> Array:
    first_seen: dict[bytes, int] = {}
    return np.array([first_seen.setdefault(row.tobytes(), index) != index for index, row in enumerate(values)])
