"""The results of model selection, for the terminal and the HTML report. The flatness and oxygen models share this."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.models import metrics
from platevision.models.tabular.columns import listed
from platevision.models.tabular.inputs import OUT_OF_RANGE_SPANS
from platevision.models.tabular.intervals import COVERAGE
from platevision.models.tabular.training.dataset import rows_remark
from platevision.models.tabular.training.kernels import sample_rows
from platevision.models.tabular.training.model_selection import AVERAGE, LINEAR, MEAN, TREES, ModelSelection
from platevision.reports.page import BLUE, GREY, KeyFigure, Page
from platevision.tables.layout import named_lines

MAX_TARGETS_DRAWN = 12
MAX_POINTS_DRAWN = 1500

SUSPICIOUS_R_SQUARED = 0.9999
FAULTY_TARGET_SIGMAS = 10.0

Metric = Callable[[Array, Array], float]
METRICS: dict[str, Metric] = {"MAE": metrics.mae, "MSE": metrics.mse, "RMSE": metrics.rmse, "R²": metrics.r_squared}


class TextTable(NamedTuple):
    """A table whose cells are already formatted."""

    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class SelectionSummary:
    """What the user is told of a training: the model saved, its held-out scores, and how the candidates compare."""

    method: str
    scores: dict[str, float]  # the saved model's
    split: str  # a sentence on the training and held-out rows
    intervals: str  # a sentence on their widths
    remarks: list[str]  # what was left out, and why
    warnings: list[str]
    comparison: TextTable


def format_number(value: float) -> str:
    """Format to four significant digits, without an exponent at the sizes that a plant has; "-" for NaN."""
    return "-" if np.isnan(value) else f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}".rstrip(".")


def summarise(selection: ModelSelection, measures: Mapping[str, Metric]) -> SelectionSummary:
    """Score every candidate on the held-out rows by each of `measures`, and gather the remarks and warnings."""
    data, chosen = selection.data, selection.chosen
    scores, rows = {}, []
    for each in selection.candidates:
        scores[each.name] = {name: measure(selection.truth, each.predicted) for name, measure in measures.items()}
        numbers = [*scores[each.name].values(), each.validation_error]
        rows.append([each.name, *map(format_number, numbers), f"{each.seconds:.1f}"])
    held_out = np.flatnonzero(data.held_out)
    which = "the last" if held_out[0] + len(held_out) == len(data.y) else "a random"
    widths = zip(data.targets, selection.half_widths, strict=True)
    return SelectionSummary(
        f"{chosen.name} of {', '.join(chosen.members)}" if chosen.members else chosen.name,
        scores[chosen.name],
        f"Trained on {len(selection.kept):,} rows of {len(data.inputs)} inputs; scored on {which} {len(held_out):,}.",
        f"{COVERAGE:.0%} intervals: {', '.join(f'{name} ±{format_number(width)}' for name, width in widths)}.",
        data.remarks + _outlier_remarks(selection),
        _warnings(selection),
        TextTable(["Model", *measures, "Validation error", "Time (s)"], rows),
    )


def by_target(selection: ModelSelection) -> TextTable:
    """Tabulate the chosen model's held-out scores for each target, beside the baselines' RMSE."""
    unskilled, rows = selection.unskilled_targets(), []
    for index, (name, truth) in enumerate(zip(selection.data.targets, selection.truth.T, strict=True)):
        own = [measure(truth, selection.chosen.predicted[:, index]) for measure in METRICS.values()]
        others = [metrics.rmse(truth, selection.candidate(baseline).predicted[:, index]) for baseline in (LINEAR, MEAN)]
        rows.append([name, *map(format_number, own + others), "no skill" if name in unskilled else "yes"])
    return TextTable(["Target", *METRICS, "RMSE, linear", "RMSE, mean", "Beats the mean"], rows)


def _outlier_remarks(selection: ModelSelection) -> list[str]:
    data, inputs, remarks = selection.data, selection.preprocessing.inputs, []
    outliers = np.setdiff1d(np.flatnonzero(~data.held_out), selection.kept)
    rule, causes = selection.outlier_rule, []
    causes += [f"beyond {rule.sigmas:g} standard deviations"] if np.isfinite(rule.sigmas) else []
    causes += ["a target far from all others"] if rule.isolated else []
    if len(outliers):
        remarks.append(rows_remark(data.lines[outliers], f"outliers: {', or '.join(causes)}"))
    else:
        remarks.append("No training row was left out as an outlier")
    faults = np.isnan(selection.kept_x) & ~np.isnan(data.x[selection.kept])
    for column in np.flatnonzero(faults.any(axis=0)):
        lines = named_lines(data.lines[selection.kept][faults[:, column]].tolist())
        remarks.append(f"Far from all other values of {data.layout.columns[column]}, and estimated like a gap: {lines}")
    if outside := inputs.out_of_range(data.x[data.held_out], OUT_OF_RANGE_SPANS).any(axis=1).sum():
        remarks.append(f"Held-out rows outside the training range, which are scored all the same: {outside:,}")
    return remarks


def _warnings(selection: ModelSelection) -> list[str]:
    data, warnings = selection.data, []
    if data.simulated:
        warnings.append("The data is simulated: these figures say nothing about a real plant.")
    if unskilled := selection.unskilled_targets():
        warnings.append(f"No skill for {listed(unskilled)}: on held-out rows the model does no better than the mean.")
    linear = zip(data.targets, selection.truth.T, selection.candidate(LINEAR).predicted.T, strict=True)
    if exact := [name for name, *pair in linear if metrics.r_squared(*pair) > SUSPICIOUS_R_SQUARED]:
        warnings.append(
            f"A linear model gives {listed(exact)} almost exactly. If an input is worked out from the result, "
            "leave it out with --ignore."
        )
    residuals = np.abs(selection.truth - selection.chosen.predicted) / selection.preprocessing.targets.scale
    faulty = (residuals > FAULTY_TARGET_SIGMAS).any(axis=1)
    if 0 < faulty.mean() < 0.5:
        rest = metrics.rmse(selection.truth[~faulty], selection.chosen.predicted[~faulty])
        warnings.append(
            f"Held-out targets that look like faults spoil the scores (lines "
            f"{listed(data.lines[data.held_out][faulty].tolist())}). Without them the RMSE is {format_number(rest)}."
        )
    return warnings


def begin_report(title: str, selection: ModelSelection, summary: SelectionSummary) -> Page:
    """Start an HTML report with the warnings, the key figures and the comparison of models."""
    page = Page(title, f"{selection.data.path.name}. {summary.split}")
    for warning in summary.warnings:
        page.warning(warning)
    baseline = dict(zip(summary.comparison.header, summary.comparison.rows[1], strict=True))
    scores = {name: format_number(score) for name, score in summary.scores.items()}
    page.key_figures(*(KeyFigure(name, score, f"linear model: {baseline[name]}") for name, score in scores.items()))
    page.heading("Models compared")
    page.paragraph(
        f"Saved: {summary.method}, fitted again to the training and held-out rows together. The scores are from before "
        "that, on held-out rows, outliers included. The validation error is the RMSE of cross-validation within the "
        "training rows, in standard deviations of the target. Time is tuning and one fit."
    )
    page.table(*summary.comparison, highlight=selection.candidates.index(selection.chosen))
    page.paragraph(
        f"{LINEAR} is ridge regression, and {TREES} a forest of extremely randomised trees for each target. {AVERAGE} "
        "gives the models these weights, which come from the validation rows alone:"
    )
    average = selection.candidate(AVERAGE)
    weights = zip(selection.data.targets, average.model.weights.T, strict=True)
    page.table(["Target", *average.members], ([name, *(f"{each:.0%}" for each in own)] for name, own in weights))
    page.paragraph(
        f"{summary.intervals} They are sized on the errors for validation and held-out rows, each predicted by a model "
        "that was not fitted to it."
    )
    return page


@contextmanager
def target_charts(page: Page, selection: ModelSelection, caption: str, height_in: float) -> Iterator[list[Any]]:
    """Yield titled axes for the first targets, three to a row."""
    targets = selection.data.targets[:MAX_TARGETS_DRAWN]
    columns = min(3, len(targets))
    rows = math.ceil(len(targets) / columns)
    with page.chart(caption, columns, rows, height_in * rows) as axes:
        for name, plot in zip(targets, axes, strict=False):
            plot.set_title(name)
        for plot in axes[len(targets) :]:
            plot.remove()
        yield axes[: len(targets)]


def draw_parity(plot: Any, selection: ModelSelection, target: int) -> None:
    """Plot predicted against measured values of target number `target`, for some held-out rows, and its interval."""
    shown = sample_rows(len(selection.truth), MAX_POINTS_DRAWN)
    truth, predicted = selection.truth[shown, target], selection.chosen.predicted[shown, target]
    plot.plot(truth, predicted, ".", color=BLUE, markersize=3, alpha=0.5)
    middle, reach = np.median(truth), selection.half_widths[target]
    for offset, style in ((0, "-"), (-reach, ":"), (reach, ":")):
        plot.axline((middle, middle + offset), slope=1, color=GREY, linestyle=style, linewidth=1)
    plot.set(xlabel="measured", ylabel="predicted")


def end_report(page: Page, selection: ModelSelection, summary: SelectionSummary) -> str:
    """Add the account of the data to the report, and return its HTML."""
    page.heading("Data")
    page.bullets(summary.remarks)
    inputs, layout = selection.preprocessing.inputs, selection.data.layout
    ranges = zip(layout.columns, inputs.low, inputs.scaling.mean, inputs.high, strict=True)
    page.paragraph(
        "The inputs in the training rows. Each must be known at the time of prediction."
        + (" A category's mean is its share of the rows." if layout.categories else "")
    )
    rows = ([name, *map(format_number, values)] for name, *values in ranges)
    page.table(["Input", "Least", "Mean", "Greatest"], rows)
    return page.html()
