"""Training the oxygen model, from a table to a bundle and its report."""

from pathlib import Path

import numpy as np
from sklearn.base import clone

from platevision.core.arrays import Array
from platevision.models import metrics
from platevision.models.oxygen.training.division import Condition, DividedRegressor, meets
from platevision.models.oxygen.training.part_search import describe_model
from platevision.models.tabular.training.contest import MEAN, Contest, Progress, Tuner, hold_contest
from platevision.models.tabular.training.dataset import Choices, build_dataset, for_training, read_targets
from platevision.models.tabular.training.saving import save_winner
from platevision.models.tabular.training.summary import (
    Metric,
    Summary,
    TextTable,
    begin_report,
    draw_parity,
    end_report,
    figure,
    summarise,
)
from platevision.reports.page import GREY
from platevision.tables.reading import Table

UNDIVIDED, DIVIDED = "Undivided", "Divided"
NEAR_ZERO_SHARE = 0.01  # of the median
TOLERANCES_DRAWN = 2.5  # the chart's reach, in units of the user's tolerance
BLOWING = ("blown", "heat", "tap", "tapped", "tapping")  # in the name of the time of a heat


def train_oxygen(
    table: Table,
    target: str,
    folder: Path,
    method: DividedRegressor,
    tolerance: float,
    choices: Choices,
    progress: Progress,
) -> tuple[Summary, TextTable]:
    target = table.columns[table.index(target)]
    table = for_training(table, [target], choices)
    data = build_dataset(table, read_targets(table, [target]), {target: "the target"}, choices, BLOWING)
    tuners = {UNDIVIDED: _tuner(clone(method).set_params(max_depth=0)), DIVIDED: _tuner(method)}
    contest = hold_contest(data, tuners, choices, progress)
    progress("Writing the model and its report", 0.85)
    measures: dict[str, Metric] = {
        f"Within ±{tolerance:g} (%)": lambda truth, predicted: 100 * metrics.share_within(truth, predicted, tolerance),
        "MAE": metrics.mae,
        "RMSE": metrics.rmse,
        "MAPE (%)": metrics.mape_percent,
        "R²": metrics.r_squared,
    }
    summary, parts = summarise(contest, measures), _parts_table(contest)
    sizes = np.abs(contest.truth)
    if near_zero := (sizes < NEAR_ZERO_SHARE * np.median(sizes)).sum():
        summary.warnings.append(
            f"MAPE means little here: the target is almost 0 in {near_zero:,} of the held-out rows."
        )
    if metrics.share_within(contest.truth, contest.entry(MEAN).predicted, tolerance) == 1:
        summary.warnings.append(
            f"Even the mean is always within ±{tolerance:g}; set a --tolerance that suits {target}."
        )
    save_winner(contest, summary, "oxygen", folder, _report(contest, summary, parts, tolerance))
    return summary, parts


def _tuner(method: DividedRegressor) -> Tuner:
    return lambda x, y: clone(method).set_params(parts=method.plan(x, y[:, 0]))


def _parts_table(contest: Contest) -> TextTable:
    data, standardise = contest.data, contest.scaling.inputs.standardise
    training_x, held_out_x = standardise(data.x[contest.kept]), standardise(data.x[data.held_out])

    def rmse_within(inside: Array, name: str) -> str:
        predicted = contest.entry(name).predicted
        return figure(metrics.rmse(contest.truth[inside], predicted[inside])) if inside.any() else "-"

    rows = []
    for part in contest.entry(DIVIDED).estimators[0].parts_:
        targets = data.y[contest.kept][meets(training_x, part.conditions)]
        errors = [rmse_within(meets(held_out_x, part.conditions), name) for name in (DIVIDED, UNDIVIDED)]
        where = _in_words(part.conditions, contest)
        rows.append([where, f"{len(targets):,}", figure(targets.mean()), *errors, describe_model(part.model)])
    return TextTable(["Part", "Rows", "Mean", "RMSE", "RMSE, undivided", "Model"], rows)


def _in_words(conditions: tuple[Condition, ...], contest: Contest) -> str:
    """In the user's units. A later condition on the same side of the same input makes the earlier one needless."""
    inputs, data, phrases = contest.scaling.inputs, contest.data, {}
    for feature, threshold, above in conditions:
        name, value = data.inputs[feature], threshold * inputs.scale[feature] + inputs.mean[feature]
        phrases[feature, above] = f"{name} {'>' if above else '<='} {value:.5g} {data.units.get(name, '')}".strip()
    return " and ".join(phrases.values()) or "all rows (not divided)"


def _report(contest: Contest, summary: Summary, parts: TextTable, tolerance: float) -> str:
    page = begin_report(f"Converter oxygen model: {contest.data.targets[0]}", contest, summary)
    caption = "Held-out rows: the saved model, and the share that each model gets within a tolerance."
    with page.chart(caption, columns=2, height_in=3.8) as (parity, shares):
        draw_parity(parity, contest, 0)
        tolerances = np.linspace(0, TOLERANCES_DRAWN * tolerance, 200)
        for entry in contest.entries:
            within = [100 * metrics.share_within(contest.truth, entry.predicted, each) for each in tolerances]
            shares.plot(tolerances, within, label=entry.name, linewidth=2.2 if entry is contest.winner else 1)
        shares.axvline(tolerance, color=GREY, linestyle="--", linewidth=1)
        shares.set(xlabel="tolerance (±)", ylabel="rows within it (%)")
        shares.legend()
    page.heading("The division")
    whole = contest.entry(UNDIVIDED).estimators[0].parts_[0].model
    page.paragraph(
        "Rows and mean are of the training rows in each part, and the errors of its held-out rows. "
        f"The undivided model is this one: {describe_model(whole)}."
    )
    page.table(*parts)
    return end_report(page, contest, summary)
