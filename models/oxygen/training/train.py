"""Training the oxygen model, from a table to a bundle and its report."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from platevision.core.arrays import Array
from platevision.models import metrics
from platevision.models.oxygen.training.division import Condition, DividedRegressor, satisfies
from platevision.models.oxygen.training.part_search import describe_model
from platevision.models.tabular.training import dataset, report
from platevision.models.tabular.training.dataset import TrainingOptions
from platevision.models.tabular.training.model_selection import (
    MEAN,
    ModelSelection,
    ProgressCallback,
    Tuner,
    select_model,
)
from platevision.models.tabular.training.report import Metric, SelectionSummary, TextTable, format_number
from platevision.models.tabular.training.saving import save_model
from platevision.reports.page import GREY
from platevision.tables.reading import Table

UNDIVIDED, DIVIDED = "Undivided", "Divided"
NEAR_ZERO_SHARE = 0.01  # of the median
TOLERANCES_DRAWN = 2.5  # the chart's reach, in units of the user's tolerance
BLOWING = ("blown", "heat", "tap", "tapped", "tapping")  # words that name a heat's own time column, as in blown_at


def train_oxygen(
    table: Table,
    target: str,
    folder: Path,
    method: DividedRegressor,
    tolerance: float,
    options: TrainingOptions,
    progress: ProgressCallback,
) -> tuple[SelectionSummary, TextTable]:
    """Train `method`, divided and undivided, beside the baselines, and write the chosen model's bundle to `folder`.

    `tolerance` is in the target's unit, and affects only the scores. Returns the summary and the table of parts.
    """
    target = table.columns[table.index(target)]
    table = dataset.settle_decimal_mark(table, [target], options)
    data = dataset.build_dataset(table, dataset.read_targets(table, [target]), {target: "the target"}, options, BLOWING)
    selection = select_model(data, oxygen_tuners(method), options, progress)
    progress("Writing the model and its report", 0.85)
    measures: dict[str, Metric] = {
        f"Within ±{tolerance:g} (%)": lambda truth, predicted: 100 * metrics.share_within(truth, predicted, tolerance),
        "MAE": metrics.mae,
        "RMSE": metrics.rmse,
        "MAPE (%)": metrics.mape_percent,
        "R²": metrics.r_squared,
    }
    summary, parts = report.summarise(selection, measures), _parts_table(selection)
    sizes = np.abs(selection.truth)
    if near_zero := (sizes < NEAR_ZERO_SHARE * np.median(sizes)).sum():
        summary.warnings.append(
            f"MAPE means little here: the target is almost 0 in {near_zero:,} of the held-out rows."
        )
    if metrics.share_within(selection.truth, selection.candidate(MEAN).predicted, tolerance) == 1:
        summary.warnings.append(
            f"Even the mean is always within ±{tolerance:g}; set a --tolerance that suits {target}."
        )
    save_model(selection, summary, "oxygen", folder, _report(selection, summary, parts, tolerance))
    return summary, parts


def oxygen_tuners(method: DividedRegressor) -> dict[str, Tuner]:
    """A tuner for `method` without its division and with it, by their names in the comparison."""
    return {UNDIVIDED: partial(_tune, clone(method).set_params(max_depth=0)), DIVIDED: partial(_tune, method)}


def _tune(method: DividedRegressor, x: Array, y: Array) -> Any:
    return clone(method).set_params(parts=method.plan(x, y[:, 0]))


def _parts_table(selection: ModelSelection) -> TextTable:
    data, standardise = selection.data, selection.preprocessing.inputs.standardise
    training_x, held_out_x = standardise(selection.kept_x), standardise(data.x[data.held_out])

    def rmse_within(inside: Array, name: str) -> str:
        predicted = selection.candidate(name).predicted
        return format_number(metrics.rmse(selection.truth[inside], predicted[inside])) if inside.any() else "-"

    rows = []
    for part in selection.candidate(DIVIDED).estimator.parts_:
        targets = data.y[selection.kept][satisfies(training_x, part.conditions)]
        errors = [rmse_within(satisfies(held_out_x, part.conditions), name) for name in (DIVIDED, UNDIVIDED)]
        where = _in_words(part.conditions, selection)
        rows.append([where, f"{len(targets):,}", format_number(targets.mean()), *errors, describe_model(part.model)])
    return TextTable(["Part", "Rows", "Mean", "RMSE", "RMSE, undivided", "Model"], rows)


def _in_words(conditions: tuple[Condition, ...], selection: ModelSelection) -> str:
    """Word the conditions in the user's units. A later one on the same side of the same input replaces the earlier."""
    inputs, data, phrases = selection.preprocessing.inputs.scaling, selection.data, {}
    for feature, threshold, above in conditions:
        name, value = data.layout.columns[feature], threshold * inputs.scale[feature] + inputs.mean[feature]
        if feature < len(data.layout.numbers):
            phrases[feature, above] = f"{name} {'>' if above else '<='} {value:.5g} {data.units.get(name, '')}".strip()
        else:
            phrases[feature, above] = name if above else name.replace("=", "!=", 1)
    return " and ".join(phrases.values()) or "all rows (not divided)"


def _report(selection: ModelSelection, summary: SelectionSummary, parts: TextTable, tolerance: float) -> str:
    page = report.begin_report(f"Converter oxygen model: {selection.data.targets[0]}", selection, summary)
    caption = "Held-out rows: the saved model and its interval, and the share that each model gets within a tolerance."
    with page.chart(caption, columns=2, height_in=3.8) as (parity, shares):
        report.draw_parity(parity, selection, 0)
        tolerances = np.linspace(0, TOLERANCES_DRAWN * tolerance, 200)
        for candidate in selection.candidates:
            within = [100 * metrics.share_within(selection.truth, candidate.predicted, each) for each in tolerances]
            shares.plot(tolerances, within, label=candidate.name, linewidth=2.2 if candidate is selection.chosen else 1)
        shares.axvline(tolerance, color=GREY, linestyle="--", linewidth=1)
        shares.set(xlabel="tolerance (±)", ylabel="rows within it (%)")
        shares.legend()
    page.heading("The division")
    whole = selection.candidate(UNDIVIDED).estimator.parts_[0].model
    page.paragraph(
        "Rows and mean are of the training rows in each part, and the errors of its held-out rows. "
        f"The undivided model is this one: {describe_model(whole)}."
    )
    page.table(*parts)
    return report.end_report(page, selection, summary)
