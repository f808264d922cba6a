"""Choosing a table's inputs: its columns of measurements, and those of categories."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from platevision.core.arrays import Array
from platevision.core.errors import InputError
from platevision.models.tabular import columns
from platevision.models.tabular.categories import category_key
from platevision.models.tabular.inputs import MIN_USABLE_SHARE
from platevision.tables.reading import Table

MAX_INPUTS = 1000  # each category counts as one
MAX_CATEGORIES = 50  # in one column
MIN_CATEGORY_ROWS = 5
COPY_CORRELATION = 0.99999  # the target again, in another unit
SIMULATED = "simulated"


@dataclass
class ChosenInputs:
    """The columns to learn from, by name, and what became of the others."""

    numbers: dict[str, Array] = field(default_factory=dict)  # each (rows of the table,), with NaN for gaps
    categories: dict[str, list[str]] = field(default_factory=dict)  # those with rows enough to learn from
    labels: list[str] = field(default_factory=list)  # id and time columns
    remarks: list[str] = field(default_factory=list)


def choose_inputs(
    table: Table, rows: Array, y: Array, reserved: Mapping[str, str], named: Collection[str], times: Collection[str]
) -> ChosenInputs:
    """Choose the inputs by the table's usable `rows`. `y` holds the targets of all its rows.

    `reserved` holds the columns that may not be inputs, each with the reason. If any are `named`, no others are used.
    `times` are the columns that gave the rows' order.
    """
    chosen = ChosenInputs()
    left_out: dict[str, list[str]] = {}
    for name in dict.fromkeys(table.columns):
        is_eligible = not named or name in named
        reason = "marks simulated data" if name.casefold() == SIMULATED else reserved.get(name, "")
        if not reason and len(copies := table.indices(name)) > 1:
            if is_eligible and (named or any(np.isfinite(table.likely_numbers(each)).any() for each in copies)):
                raise InputError(f"{table.path}: has {len(copies)} columns named {name}; rename or --ignore them")
            reason = "the name is repeated"
        if not reason:
            values = table.likely_numbers(name)
            kind = columns.TIME if name in times else columns.label_kind(table, name, values)
            label = "" if kind == columns.TEXT else kind
            chosen.labels += [name] if label else []
            if not is_eligible:
                reason = "not named in --inputs"
            elif kind != columns.TIME and columns.holds_categories(table, name, values):
                cells = np.array(table.text(name), dtype=object)[rows].tolist()
                is_id = label and not named and not _come_back(cells)
                reason = label if is_id else _take_categories(chosen, name, cells)
            else:
                # The user's own list outranks the guess that a column of numbers is a label.
                reason = ("" if named else label) or _take_numbers(chosen, table, name, rows, y)
        if reason:
            left_out.setdefault(reason, []).append(name)
        if len(chosen.numbers) + sum(map(len, chosen.categories.values())) > MAX_INPUTS:
            raise InputError(f"{table.path}: has more than {MAX_INPUTS:,} input columns; choose some with --inputs")
    unused = [f"Not used as input ({reason}): {', '.join(names)}" for reason, names in left_out.items()]
    if not (chosen.numbers or chosen.categories):
        raise InputError(f"{table.path}: has no column to predict from. {'. '.join(unused)}")
    chosen.remarks = unused + chosen.remarks + _gap_remarks(table, chosen.numbers, rows)
    return chosen


def is_copy(first: Array, second: Array, least_correlation: float = COPY_CORRELATION) -> bool:
    """Whether two columns, (rows,) with NaN for gaps, have an absolute correlation above `least_correlation`."""
    both = np.isfinite(first) & np.isfinite(second)
    if not both.any() or not (np.ptp(first[both]) and np.ptp(second[both])):
        return False
    return bool(abs(np.corrcoef(first[both], second[both])[0, 1]) > least_correlation)


def _take_numbers(chosen: ChosenInputs, table: Table, name: str, rows: Array, y: Array) -> str:
    """Add a column to the numbers, or return why it cannot be learnt from."""
    values = columns.read_numbers(table, [name])[:, 0]
    present = ~np.isnan(values[rows])
    if example := columns.malformed_number(table, name, values):
        return f"not plain numbers, such as '{example}'"
    if present.mean() < MIN_USABLE_SHARE:
        return "mostly without numbers" if present.any() else "no numbers"
    if np.ptp(values[rows][present]) == 0:
        return "constant"
    if any(is_copy(values[rows], target) for target in y[rows].T):
        return "a copy of a target"
    chosen.numbers[name] = values
    return ""


def _take_categories(chosen: ChosenInputs, name: str, cells: list[str]) -> str:
    """Add a column's common values to the categories, or return why it cannot be learnt from."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}  # the commonest of each category
    for cell, count in Counter(cells).most_common():
        if key := category_key(cell):
            counts[key] += count
            spellings.setdefault(key, cell)
    common = {key: count for key, count in counts.most_common(MAX_CATEGORIES) if count >= MIN_CATEGORY_ROWS}
    if sum(common.values()) < MIN_USABLE_SHARE * len(cells):
        return "text that is mostly empty, or seldom the same"
    if len(common) == 1:
        return "constant" if len(counts) == 1 else "text with only one common value"
    chosen.categories[name] = [spellings[key] for key in sorted(common)]
    remark = f"Categories of {name}: {columns.listed([f'{spellings[key]} ({n:,})' for key, n in common.items()])}"
    if others := len(cells) - sum(common.values()):
        rare = [spellings[key] for key in counts if key not in common]
        remark += f". Rows in which it is empty or rare, and estimated from the other inputs: {others:,}"
        remark += f" ({columns.listed(rare)})" if rare else ""
    chosen.remarks.append(remark)
    return ""


def _come_back(cells: list[str]) -> bool:
    """Whether values return after others, as a furnace's id does. A lot's id is used once, and then never again."""
    keys = [key for key in map(category_key, cells) if key]
    return sum(1 for _ in groupby(keys)) > 2 * len(set(keys)) and len(set(keys)) <= columns.MIN_ROWS_FOR_COUNTER


def _gap_remarks(table: Table, numbers: Mapping[str, Array], rows: Array) -> list[str]:
    gaps = []
    for name, values in numbers.items():
        if count := np.isnan(values[rows]).sum():
            words = columns.text_cells(table, name, values)
            gaps.append(f"{name} ({count:,}" + (f", with text such as '{words[0][:20]}')" if words else ")"))
    return [f"Gaps estimated from the other inputs: {columns.listed(gaps)}"] if gaps else []
