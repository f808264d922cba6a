"""The parts of the HTML report that the flatness and oxygen models share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from platevision.models.tabular.training.kernels import sample_rows
from platevision.models.tabular.training.model_selection import AVERAGE, LINEAR, TREES, ModelSelection
from platevision.models.tabular.training.summary import SelectionSummary, format_number
from platevision.reports.page import BLUE, GREY, KeyFigure, Page

MAX_TARGETS_DRAWN = 12
MAX_POINTS_DRAWN = 1500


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
        "that, on held-out rows, outliers included. Models are chosen by the validation error alone: the RMSE of "
        "cross-validation within the training rows, in standard deviations of the target. Time is tuning and one fit."
    )
    page.table(*summary.comparison, highlight=selection.candidates.index(selection.chosen))
    page.paragraph(
        f"{LINEAR} is ridge regression, {TREES} a forest of extremely randomised trees, and {AVERAGE} the mean of "
        f"{', '.join(selection.candidate(AVERAGE).members)}."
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
    """Plot predicted against measured values of target number `target`, for a sample of the held-out rows."""
    shown = sample_rows(len(selection.truth), MAX_POINTS_DRAWN)
    truth, predicted = selection.truth[shown, target], selection.chosen.predicted[shown, target]
    plot.plot(truth, predicted, ".", color=BLUE, markersize=3, alpha=0.5)
    plot.axline((np.median(truth),) * 2, slope=1, color=GREY, linewidth=1)
    plot.set(xlabel="measured", ylabel="predicted")


def end_report(page: Page, selection: ModelSelection, summary: SelectionSummary) -> str:
    """Add the account of the data to the report, and return its HTML."""
    page.heading("Data")
    page.bullets(summary.remarks)
    inputs = selection.preprocessing.inputs
    ranges = zip(selection.data.inputs, inputs.low, inputs.scaling.mean, inputs.high, strict=True)
    page.paragraph("The inputs in the training rows. Each must be known at the time of prediction.")
    rows = ([name, *map(format_number, values)] for name, *values in ranges)
    page.table(["Input", "Least", "Mean", "Greatest"], rows)
    return page.html()
