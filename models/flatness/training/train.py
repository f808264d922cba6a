"""Training the flatness model, from a table to a bundle."""

from pathlib import Path

import numpy as np

from platevision.core.arrays import Array
from platevision.models.flatness.channels import numbered_families
from platevision.models.flatness.legendre import DESCRIPTORS, FlatnessGauge
from platevision.models.flatness.training.report import flatness_report
from platevision.models.flatness.training.search import ComponentRule, FlatnessSearch
from platevision.models.tabular.columns import numbers_of, results_of
from platevision.models.tabular.training.contest import Progress, hold_contest
from platevision.models.tabular.training.dataset import (
    Choices,
    Dataset,
    build_dataset,
    for_training,
    is_copy,
    read_targets,
)
from platevision.models.tabular.training.saving import save_winner
from platevision.models.tabular.training.summary import ERRORS, Summary, TextTable, by_target, summarise
from platevision.tables.reading import Table

CHANNEL, DESCRIPTOR = "a gauge channel", "describes the flatness"
SOURCE_CORRELATION = 0.99  # leaves room for rounding, and for another way of fitting the modes


def train_flatness(
    table: Table,
    columns: list[str],
    gauge: FlatnessGauge | None,
    folder: Path,
    rule: ComponentRule,
    choices: Choices,
    progress: Progress,
) -> tuple[Summary, TextTable]:
    """`columns` are the channels of `gauge`, or without a gauge the targets themselves."""
    data = flatness_dataset(table, columns, gauge, choices)
    search = FlatnessSearch(rule, choices.seed)
    contest = hold_contest(data, search.tuners(), choices, progress)
    progress("Writing the model and its report", 0.85)
    summary = summarise(contest, ERRORS)
    report = flatness_report(contest, summary, search, gauge)
    save_winner(contest, summary, "flatness", folder, report, gauge)
    return summary, by_target(contest)


def flatness_dataset(table: Table, columns: list[str], gauge: FlatnessGauge | None, choices: Choices) -> Dataset:
    table = for_training(table, columns, choices)
    described = [table.columns[index] for name in DESCRIPTORS for index in table.indices(name)]
    if gauge:
        targets = dict(zip(gauge.descriptors, gauge.describe(results_of(table, columns)).T, strict=True))
        reserved = dict.fromkeys(described, DESCRIPTOR) | dict.fromkeys(columns, CHANNEL)
    else:
        targets = read_targets(table, columns)
        reserved = _other_views(table, targets, described) | dict.fromkeys(columns, "a target")
    return build_dataset(table, targets, reserved, choices)


def _other_views(table: Table, targets: dict[str, Array], described: list[str]) -> dict[str, str]:
    """If the targets are among c1..c4 and PLA, the rest of these and their channels would give the answer away."""
    flatness = [values for name, values in targets.items() if name in described]
    if not flatness:
        return {}
    views = dict.fromkeys(described, DESCRIPTOR)
    others = [name for name in table.columns if name not in described and len(table.indices(name)) == 1]
    for family in numbered_families(others):
        if len(family) >= len(DESCRIPTORS):
            gauge = FlatnessGauge(positions=np.linspace(-1, 1, len(family)).tolist())
            candidates = gauge.describe(numbers_of(table, list(family))).T
            if any(is_copy(candidate, target, SOURCE_CORRELATION) for candidate in candidates for target in flatness):
                views |= dict.fromkeys(family, CHANNEL)
    return views
