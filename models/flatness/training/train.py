"""Training the flatness model, from a table to a bundle."""

from pathlib import Path

import numpy as np

from platevision.core.arrays import Array
from platevision.models.flatness.channels import numbered_families
from platevision.models.flatness.training.report import flatness_report
from platevision.models.flatness.training.search import ComponentRule, FlatnessSearch
from platevision.models.tabular.columns import read_numbers, required_numbers
from platevision.models.tabular.legendre import DESCRIPTORS, FlatnessGauge
from platevision.models.tabular.training import dataset
from platevision.models.tabular.training.dataset import Dataset, TrainingOptions
from platevision.models.tabular.training.model_selection import ProgressCallback, select_model
from platevision.models.tabular.training.saving import save_model
from platevision.models.tabular.training.summary import METRICS, SelectionSummary, TextTable, by_target, summarise
from platevision.tables.reading import Table

CHANNEL, DESCRIPTOR = "a gauge channel", "describes the flatness"
SOURCE_CORRELATION = 0.99  # leaves room for rounding, and for another way of fitting the modes


def train_flatness(
    table: Table,
    columns: list[str],
    gauge: FlatnessGauge | None,
    folder: Path,
    rule: ComponentRule,
    options: TrainingOptions,
    progress: ProgressCallback,
) -> tuple[SelectionSummary, TextTable]:
    """Train the flatness candidates, and write the chosen one's bundle to `folder`.

    `columns` are the channels of `gauge`, or without a gauge the targets themselves. Returns the summary and the scores
    for each target.
    """
    data = flatness_dataset(table, columns, gauge, options)
    search = FlatnessSearch(rule, options.seed)
    selection = select_model(data, search.tuners(), options, progress)
    progress("Writing the model and its report", 0.85)
    summary = summarise(selection, METRICS)
    report = flatness_report(selection, summary, search, gauge)
    save_model(selection, summary, "flatness", folder, report, gauge)
    return summary, by_target(selection)


def flatness_dataset(
    table: Table, columns: list[str], gauge: FlatnessGauge | None, options: TrainingOptions
) -> Dataset:
    """Build the dataset, keeping columns that measure the flatness out of the inputs. See `train_flatness`."""
    table = dataset.settle_decimal_mark(table, columns, options)
    described = [table.columns[index] for name in DESCRIPTORS for index in table.indices(name)]
    if gauge:
        targets = dict(zip(gauge.descriptors, gauge.describe(required_numbers(table, columns)).T, strict=True))
        reserved = dict.fromkeys(described, DESCRIPTOR) | dict.fromkeys(columns, CHANNEL)
    else:
        targets = dataset.read_targets(table, columns)
        reserved = _leaking_columns(table, targets, described) | dict.fromkeys(columns, "a target")
    return dataset.build_dataset(table, targets, reserved, options)


def _leaking_columns(table: Table, targets: dict[str, Array], described: list[str]) -> dict[str, str]:
    """Find columns that would leak targets among c1..c4 and PLA: the rest of these, and their channels."""
    flatness = [values for name, values in targets.items() if name in described]
    if not flatness:
        return {}
    leaking = dict.fromkeys(described, DESCRIPTOR)
    others = [name for name in table.columns if name not in described and len(table.indices(name)) == 1]
    for family in numbered_families(others):
        if len(family) >= len(DESCRIPTORS):
            gauge = FlatnessGauge(positions=np.linspace(-1, 1, len(family)).tolist())
            candidates = gauge.describe(read_numbers(table, list(family))).T
            if any(dataset.is_copy(each, target, SOURCE_CORRELATION) for each in candidates for target in flatness):
                leaking |= dict.fromkeys(family, CHANNEL)
    return leaking
