"""From a plant table to inputs and targets, with an account of all that was left out."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.models.tabular import columns
from platevision.models.tabular.inputs import MIN_USABLE_SHARE
from platevision.models.tabular.unit_errors import part_in_another_unit
from platevision.tables.layout import named_lines
from platevision.tables.pieces import simulated_rows
from platevision.tables.reading import Table
from platevision.tables.time_columns import ROLLING
from platevision.tables.time_order import oldest_first
from platevision.tables.times import Times, read_times

MIN_ROWS = 30
MAX_ROWS = 60_000  # of a longer table, the last ones
MAX_INPUTS = 1000
MAX_TARGETS = 64
HELD_OUT_SHARE = 0.2
COPY_CORRELATION = 0.99999  # the target again, in another unit
SIMULATED = "simulated"


@dataclass(frozen=True)
class TrainingOptions:
    """The command-line options that flatness and oxygen training share."""

    inputs: str | None = None  # names or patterns, with commas
    ignore: str | None = None
    shuffle: bool = False  # hold out random rows in place of the last
    sigmas: float | None = None  # the outlier limit; by default, chosen by validation
    model: str | None = None  # the one to save; by default, the best on validation
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Dataset:
    """The usable rows and columns of a table, split into training and held-out rows, in the user's units."""

    path: Path
    inputs: list[str]
    targets: list[str]
    units: dict[str, str]
    x: Array  # (rows, inputs), NaN for gaps
    y: Array  # (rows, targets)
    lines: Array  # each row's line in the file
    held_out: Array  # a flag for each row
    labels: list[str]  # id and time columns
    remarks: list[str]  # what was left out, and why
    simulated: bool


def settle_decimal_mark(table: Table, results: list[str], options: TrainingOptions) -> Table:
    """Return the table with its decimal mark to be settled by the `results` columns and the possible inputs."""
    ignored, named = _matching(table, options.ignore), _matching(table, options.inputs) or table.columns
    inputs = [name for name in named if not (name in ignored or columns.is_named_as_code(name))]
    return table.with_numbers_in([*results, *inputs])


def read_targets(table: Table, names: list[str]) -> dict[str, Array]:
    """Read the target columns by name, each (rows,) with NaN for gaps."""
    if len(names) > MAX_TARGETS:
        raise InputError(f"{table.path}: {len(names)} targets are more than the limit of {MAX_TARGETS}")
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
    if times := _times(table, _matching(table, options.ignore), reserved, event):
        rows = rows[oldest_first(times.seconds[rows], [table.place(row) for row in rows])]
        if (np.diff(rows) < 0).any():
            remarks.append(f"Rows put in time order by {' and '.join(times.columns)}")
    rows = without(rows, np.arange(len(rows)) < len(rows) - MAX_ROWS, f"before the last {MAX_ROWS:,}")
    inputs, labels, column_remarks = _choose_inputs(table, rows, y, reserved, options, times)
    remarks += column_remarks
    x = np.column_stack(list(inputs.values()))
    rows = without(rows, np.isfinite(x[rows]).mean(axis=1) < MIN_USABLE_SHARE, "most inputs missing")
    rows = without(rows, _totals(np.hstack([x, y])[rows]), "a total of the other rows")
    # A row on both sides of the split would be scored on what was memorised.
    rows = without(rows, _repeats(np.hstack([x, y])[rows]), "the same numbers as an earlier row")
    for name, values in {**inputs, **targets}.items():
        if part := part_in_another_unit(values[rows], y[rows]):
            raise InputError(
                f"{table.path}, column {name}: is about {part[1]:g} times as large as in the other rows, as if in "
                f"another unit, in {named_lines(lines[rows[part[0]]].tolist())}; give the whole column in one unit"
            )

    order = np.random.default_rng(options.seed).permutation(len(rows)) if options.shuffle else np.arange(len(rows))
    held_out = order >= round((1 - HELD_OUT_SHARE) * len(rows))
    if not np.ptp(y[rows][~held_out], axis=0).any():
        raise InputError(f"{table.path}: {columns.listed(list(targets))} never varies in the training rows")
    units = {name: unit for name in [*inputs, *targets] if name in table and (unit := table.unit(name))}
    simulated = any(simulated_rows(table))
    return Dataset(
        table.path, [*inputs], [*targets], units, x[rows], y[rows], lines[rows], held_out, labels, remarks, simulated
    )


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


def _choose_inputs(
    table: Table, rows: Array, y: Array, reserved: Mapping[str, str], options: TrainingOptions, times: Times | None
) -> tuple[dict[str, Array], list[str], list[str]]:
    """Choose the input columns. Returns their values by name, the id and time columns, and remarks."""
    named, ignored = _matching(table, options.inputs), _matching(table, options.ignore)
    inputs, labels, gaps = {}, [], []
    left_out: dict[str, list[str]] = {}
    for name in dict.fromkeys(table.columns):
        reason = reserved.get(name) or ("named in --ignore" if name in ignored else "")
        is_eligible = not named or name in named
        if name.casefold() == SIMULATED:
            reason = "marks simulated data"
        if not reason and len(copies := table.indices(name)) > 1:
            if is_eligible and (named or any(np.isfinite(table.likely_numbers(each)).any() for each in copies)):
                raise InputError(f"{table.path}: has {len(copies)} columns named {name}; rename or --ignore them")
            reason = "the name is repeated"
        if not reason:
            values = columns.read_numbers(table, [name])[:, 0] if is_eligible else table.likely_numbers(name)
            kind = columns.TIME if times and name in times.columns else columns.label_kind(table, name, values)
            labels += [name] if kind not in ("", columns.TEXT) else []
            # The user's own list outranks the guess that a column of numbers is a label.
            reason = kind if not named else "" if is_eligible else "not named in --inputs"
            if (example := columns.malformed_number(table, name, values)) and is_eligible:
                reason = f"not plain numbers, such as '{example}'"
            reason = reason or _unusable_reason(values[rows], y[rows])
        if reason:
            left_out.setdefault(reason, []).append(name)
            continue
        inputs[name] = values
        if count := np.isnan(values[rows]).sum():
            words = columns.text_cells(table, name, values)
            gaps.append(f"{name} ({count:,}" + (f", with text such as '{words[0][:20]}')" if words else ")"))
        if len(inputs) > MAX_INPUTS:
            raise InputError(f"{table.path}: has more than {MAX_INPUTS:,} input columns; choose some with --inputs")
    remarks = [f"Not used as input ({reason}): {', '.join(names)}" for reason, names in left_out.items()]
    if not inputs:
        raise InputError(f"{table.path}: has no column to predict from. {'. '.join(remarks)}")
    return inputs, labels, remarks + ([f"Gaps estimated from the other inputs: {columns.listed(gaps)}"] if gaps else [])


def _unusable_reason(values: Array, y: Array) -> str:
    present = ~np.isnan(values)
    if present.mean() < MIN_USABLE_SHARE:
        return "mostly without numbers" if present.any() else "no numbers"
    if np.ptp(values[present]) == 0:
        return "constant"
    if any(is_copy(values, target) for target in y.T):
        return "a copy of a target"
    return ""


def is_copy(first: Array, second: Array, least_correlation: float = COPY_CORRELATION) -> bool:
    """Whether two columns, (rows,) with NaN for gaps, have an absolute correlation above `least_correlation`."""
    both = np.isfinite(first) & np.isfinite(second)
    if not both.any() or not (np.ptp(first[both]) and np.ptp(second[both])):
        return False
    return bool(abs(np.corrcoef(first[both], second[both])[0, 1]) > least_correlation)


def _totals(values: Array) -> Array:
    """Flag rows that are, in most columns, the sum of all the others."""
    is_half_of_all = np.isclose(2 * values, np.nansum(values, axis=0), rtol=1e-3, atol=0) & (values != 0)
    return np.asarray(is_half_of_all.mean(axis=1) > 0.5)


def _repeats(values: Array) -> Array:
    first_seen: dict[bytes, int] = {}
    return np.array([first_seen.setdefault(row.tobytes(), index) != index for index, row in enumerate(values)])
